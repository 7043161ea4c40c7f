/* This folder implements target/linux/host.h for every CPU but x86. A port adds `host_describe`, `port_of` and a table.
 */
#pragma once

#include "target/linux/host.h"

enum {
    SLOT_LIMIT = 16,
};

/* What one debug register watches: a power of two of bytes, aligned to that. */
struct slot {
    const struct hardware_point *point;
    uint64_t address;
    unsigned length;
};

struct slots {
    struct slot items[SLOT_LIMIT];
    size_t count;
};

/* How to make a system call. Registers are given as words of NT_PRSTATUS. */
struct call_convention {
    uint8_t number_word;
    uint8_t result_word;
    uint8_t argument_words[6];
    uint32_t code[5]; /* 0 ends it */
    /* Where a failure gives a positive result and sets a flag, that flag. Elsewhere a failure is a negative result. */
    uint8_t error_word;
    uint64_t error_mask;
};

/* A hook that is NULL means that the CPU has no such quirk or feature. */
struct port {
    struct call_convention calls;
    bool (*read_regset)(const struct target_cpu *cpu, pid_t tid, uint32_t note, void *bytes, size_t *size);
    bool (*write_regset)(const struct target_cpu *cpu, pid_t tid, uint32_t note, const void *bytes, size_t size);
    bool (*set_location)(struct regcache *registers, struct code_point at);
    bool (*thread_pointer)(struct regcache *registers, uint64_t *pointer); /* required */
    bool (*encode_jump)(uint64_t from, struct code_point to, struct host_code *code);
    bool (*choose_trap)(const struct target_cpu *cpu, const struct unspool_memory *memory, uint64_t address,
                        unsigned kind, struct trap_choice *choice);
    void (*forget_call)(struct regcache *registers);
    /* Fetches the other registers that a call destroys. False if they could not be put back. */
    bool (*fetch_clobbered)(struct regcache *registers);

    /* Where the kernel decides about restarting after the stop: whether it still would, and that call's number. */
    bool (*restartable_call)(struct regcache *registers, uint64_t *number);
    uint8_t kept_argument;                             /* which the call's outcome overwrites, */
    uint8_t kept_word;                                 /* so that the kernel keeps it here, if this is not 0 */
    uint8_t kept_number_word;                          /* the same for the number */
    bool reloads_number;                               /* a restart takes the number from the code */
    bool (*fails_by_sign)(struct regcache *registers); /* in spite of `error_mask` */
    /* Adds arguments that no register has, and says if it has found the number of a call that has just succeeded. */
    bool (*complete_call)(struct regcache *registers, struct proc_call *call);

    /* Where it has decided before: the length of the call instruction that the thread may have just passed, and the
     * first argument of the last call that it made. */
    unsigned (*call_length)(struct regcache *registers);
    bool (*first_argument)(struct regcache *registers, uint64_t *value);

    uint8_t load_bits[2]; /* each of which makes some kind of vector store a load; 0 ends them */

    unsigned (*breakpoint_slots)(void);
    uint8_t watch_size;       /* the most that one slot covers */
    bool watches_whole_words; /* a slot covers no less than that either */
    bool (*write_slots)(pid_t tid, const struct slots *breakpoints, const struct slots *watchpoints);
    /* The watchpoint slot that fired, where the signal carries no address. */
    size_t (*fired_slot)(pid_t tid);
};

const struct port *port_of(const struct target_cpu *cpu);

/* A `first_argument` for a kernel whose /proc still knows the call. */
bool port_first_argument_from_proc(struct regcache *registers, uint64_t *value);

/* A word of NT_PRSTATUS; 0 if the thread has gone. */
uint64_t port_word(struct regcache *registers, unsigned word);
bool port_set_word(struct regcache *registers, unsigned word, uint64_t value);

/* The kernel's own ptrace, whose PEEK requests store through `data`. */
bool port_request(int request, pid_t tid, uintptr_t address, uintptr_t data);

/* The size of a register set, or 0 if the thread has none. */
size_t port_regset_size(pid_t tid, uint32_t note);

/* The features of `arch` whose register sets the kernel gives for this thread. */
uint32_t port_present_features(const struct target_cpu *cpu, pid_t tid);
