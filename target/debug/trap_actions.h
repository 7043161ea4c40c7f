/* A thread that meets a trap with its signal blocked has the program's handler reset by the kernel, before a tracer
 * hears of it. So an attached program's is noted before the first breakpoint, and put back when it is detached. */
#pragma once

#include "target/target.h"

enum {
    TRAP_SIGNAL_COUNT = 2,
    ACTION_WORDS = 8, /* room for any CPU's */
    ACTION_SIZE = ACTION_WORDS * sizeof(uint32_t),
};

/* It starts zeroed, and is zeroed again by an exec. */
struct trap_actions {
    bool is_noted[TRAP_SIGNAL_COUNT];
    uint32_t words[TRAP_SIGNAL_COUNT][ACTION_WORDS];
};

void trap_actions_note(struct process *process);
void trap_actions_restore(struct process *process);
