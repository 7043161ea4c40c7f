/* A system call that cannot block, made by a stopped tracee from code that stays in place for that. This waits for the
 * tracee itself, and needs no run control. A function that gives false leaves the cause in errno. */
#pragma once

#include "target/linux/host.h"
#include "target/linux/memory.h"

enum {
    CALL_SITE_DATA_SIZE = 4096, /* the end of it is the stack, which MIPS needs */
};

struct call_site {
    uint64_t code, data;
    struct host_code instructions;
};

/* Puts the instructions at `code`. `registers` are any stopped thread's, and are not changed. */
MUST_CHECK bool call_site_write(struct call_site *site, const struct tracee_memory *memory,
                                const struct regcache *registers);
bool call_site_is_intact(const struct call_site *site, const struct tracee_memory *memory);

/* For a tracee that runs nothing else: it loses its registers, and any signal that it takes. */
MUST_CHECK bool tracee_call(struct regcache *registers, const struct call_site *site, enum linux_call_kind which,
                            const uint64_t arguments[6]);

/* For a program's thread that is outside any call. It keeps its registers and its signals. */
bool tracee_call_aside(pid_t tid, const struct target_cpu *cpu, const struct call_site *site,
                       enum linux_call_kind which, const uint64_t arguments[6]);
