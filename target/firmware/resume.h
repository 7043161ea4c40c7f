/* Which registers would this code resume? It is run on paper, up to the return that leaves it. No table of saved
 * registers is needed then, for any kernel, port or build option. Nothing is written to the chip. */
#pragma once

#include "target/firmware/privileged.h"

#include <unspool/space.h>

/* A kernel's context switch, and the task to have it switch to. */
struct task_switch {
    uint64_t code;        /* a code pointer to where it starts */
    uint64_t task;        /* its control block */
    uint64_t variable;    /* the address of the pointer to the task that is to run next; 0 if that is an argument */
    bool is_set_by_call;  /* it names the outgoing task until the code has called the scheduler */
    uint64_t global_base; /* __global_pointer$, or 0 */
    unsigned cpu_mode;    /* that the CPU is in now */
};

/* The registers of a task that is not running. Only its control block, and what that points at, are read. On false,
 * `why` is a constant sentence. */
MUST_CHECK bool resume_task(struct unspool_space *space, const struct task_switch *request,
                            struct unspool_registers *registers, const char **why);

/* What a trap handler will return to, from a frame in its own function. False if it is none, or does not return. */
MUST_CHECK bool resume_from_trap(struct unspool_space *space, const struct unspool_memory *memory,
                                 const struct unspool_registers *handler, struct unspool_registers *registers);

/* The same, with the system registers. The result may lack its mode or its stack pointer. */
MUST_CHECK bool resume_from_state(struct unspool_space *space, const struct unspool_memory *memory,
                                  const struct cpu_state *handler, struct cpu_state *resumed);

/* The first places that a handler may still write to, from a frame in its own function. */
struct pending_stores {
    uint64_t addresses[32];
    size_t count;
};

struct pending_stores resume_list_stores(struct unspool_space *space, const struct unspool_registers *handler);
