/* What the ways to trace a program share: reading its memory and keeping its stops. */
#pragma once

#include "tests/truth/shadow.h"

#include <sys/types.h>

struct recorder {
    struct recording *recording;
    const struct cpu *cpu;
    int register_count;
    uint64_t entry_offset; /* of the entry point, from the program's first mapping */
    uint64_t steps;
    struct range window; /* where the program's address space lies in the process that runs it */
    pid_t pid;
    int memory;
    struct buffer map_text;
    struct map seen;
};

int recorder_open_proc(pid_t pid, const char *name, int flags);
void recorder_attach(struct recorder *recorder, pid_t pid, struct range window);
uint64_t recorder_entry(struct recorder *recorder);
uint64_t recorder_top_word(const struct recorder *recorder, const struct machine_state *state);
struct step recorder_classify(const struct recorder *recorder, const struct machine_state *state);

void recorder_keep(struct recorder *recorder, const struct machine_state *state, const struct true_stack *stack);

/* Counts a step, and keeps the stop if the program has not been at this instruction before. */
void recorder_visit(struct recorder *recorder, const struct machine_state *state, const struct shadow *shadow);

/* These run `command` to its end and give its exit status. */
int record_native(struct recorder *recorder, char **command);
int record_emulated(struct recorder *recorder, char **command);

ssize_t recorder_read(const struct recorder *recorder, uint64_t address, void *bytes, size_t size);
