/* One thread of a capture: copying its stacks, and trying the walk to learn whether that was enough. */
#pragma once

#include "target/linux/process_view.h"
#include "target/observe/blocked.h"
#include "target/observe/errand.h"
#include "target/observe/stack_copies.h"
#include "target/snapshot.h"

enum {
    SUBJECT_STACK_LIMIT = 4, /* its own, a signal's, a coroutine's */
};

/* What the threads of a capture share. */
struct setting {
    const struct unspool_arch *arch;
    struct unspool_space *space;
    const struct process_view *view;
    struct unspool_memory live_memory;
    struct unspool_walk_options walk;
};

/* Set the first two members and a `stack_count` of 1, and zero the rest. */
struct subject {
    struct thread_snapshot *snapshot;
    pid_t tid;
    char state; /* as /proc gave it */
    enum {
        SUBJECT_PENDING,
        SUBJECT_COPIED,
        SUBJECT_DONE,
        SUBJECT_GONE,
    } progress;
    bool must_stop;
    bool was_stopped;
    bool has_all_registers; /* that a walk can use */
    bool is_blocked;        /* it was last seen in `call` */
    struct proc_call call;
    uint64_t turns;
    size_t stack_count;
    struct wanted_stack {
        uint64_t sp;
        bool is_whole;
        struct stack_copy copy;
    } stacks[SUBJECT_STACK_LIMIT];
};

/* The addresses from a stack pointer to the end of its mapping. */
struct range setting_stack_at(const struct setting *setting, uint64_t sp);

/* Copies the stacks of a thread whose snapshot has its registers. False when out of memory. */
MUST_CHECK bool subject_copy(struct subject *subject, const struct setting *setting);
void subject_drop_copies(struct subject *subject);

/* Moves the copies from a tracer's subject to ours. */
MUST_CHECK bool subject_carry_copies(struct subject *subject, struct courier courier);

/* Hands them over. False when out of memory. */
MUST_CHECK bool subject_keep_copies(struct subject *subject, struct stack_copies *copies);

enum rehearsal {
    WALK_WHOLE,
    WALK_SHORT,
    WALK_LACKS_REGISTERS,
    WALK_LACKS_STACK, /* the next copy will have more */
};

enum rehearsal subject_rehearse(struct subject *subject, const struct setting *setting, struct unspool_walker *walker);
