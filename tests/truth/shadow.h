/* The shadow call stack: the calls that really ran and have not returned, told from what each instruction did. */
#pragma once

#include "tests/truth/recording.h"

/* Where a call has returned to, as setjmp will again. */
struct landing {
    uint64_t pc;
    uint64_t sp;
    size_t depth;
};

struct shadow {
    struct true_stack stack;
    struct landing landings[1 << 14];   /* by a hash of the pc */
    struct true_frame sigsetjmp_caller; /* of the latest function that popped its own return address and made a call */
    /* With a delay slot a transfer takes two steps. These describe the first while its delay slot is still to run. */
    bool in_delay_slot;
    struct step branch;
    uint64_t branch_pc;
};

/* Notes one instruction. `top_word` is what SP points at after it, and matters only where calls push. */
void shadow_step(struct shadow *shadow, const struct cpu *cpu, struct step step, const struct machine_state *before,
                 const struct machine_state *after, uint64_t top_word);

/* Notes a signal's delivery. `at_entry` is false if the handler's first instruction has run too. */
void shadow_signal(struct shadow *shadow, const struct cpu *cpu, const struct machine_state *before,
                   const struct machine_state *after, uint64_t top_word, bool at_entry);

/* The interrupted frame that a signal trampoline is about to resume, or NULL. */
const struct true_frame *shadow_resumable(const struct shadow *shadow);

/* False in the last instructions of a longjmp or a throw, where SP has left frames that the pc has not. */
bool shadow_is_defined(const struct shadow *shadow, const struct cpu *cpu, const struct machine_state *state);
