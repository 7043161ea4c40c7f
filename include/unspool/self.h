/* Unwinding the calling process. Functions marked "signal-safe" may be called from any thread and any signal handler,
 * even one that interrupts another such call: they take no lock, allocate nothing, keep errno and never fault. */
#ifndef UNSPOOL_SELF_H
#define UNSPOOL_SELF_H

#include <unspool/walk.h>

/* The process's address space, kept prepared, and a pool of walkers. */
struct unspool_self;

/* A zero asks for the default. */
struct unspool_self_options {
    unsigned walkers;                          /* walks that may be under way at once; 64 */
    size_t walker_size;                        /* of each, in address space that is touched as needed; 2 MiB */
    unsigned rungs;                            /* enum unspool_rung; all */
    const struct unspool_accessors *accessors; /* those of `unspool_self_accessors` */
    const struct unspool_space_options *space; /* for debug directories */
    void *reserved[4];
};

/* Signal-safe. The CPU that this library runs on. */
UNSPOOL_API const struct unspool_arch *unspool_self_arch(void);

/* The ready-made accessors, to use as they are or with some replaced. They need no context. A reader that replaces this
 * one gets every read of a stack, and has to be as safe as the walks that use it. */
UNSPOOL_API void unspool_self_accessors(struct unspool_accessors *accessors);

/* Adds what is loaded in the calling process, and its perf map, to a space of the caller's own: one for walking copied
 * stacks, or for looking up lines. */
UNSPOOL_API enum unspool_status unspool_self_add_modules(struct unspool_space *space);

/* Signal-safe. The registers in a `ucontext_t`, as a handler's third argument or getcontext gives it. */
UNSPOOL_API void unspool_self_registers(const void *context, struct unspool_registers *registers);

/* Opens and indexes everything that is loaded. `options` may be NULL. */
UNSPOOL_API enum unspool_status unspool_self_create(const struct unspool_self_options *options,
                                                    struct unspool_self **self);

/* Catches up with dlopen, dlclose and generated code. Any thread may call it while others walk, but not a handler. */
UNSPOOL_API enum unspool_status unspool_self_refresh(struct unspool_self *self);

/* No walk may be under way. It takes NULL. */
UNSPOOL_API void unspool_self_destroy(struct unspool_self *self);

/* Signal-safe. Stores up to `capacity` pcs of the calling thread and returns how many; 0 if every walker is busy. It
 * starts at the instruction that `context` (a `ucontext_t`) interrupted or, if that is NULL, in the caller. */
UNSPOOL_API size_t unspool_self_backtrace(struct unspool_self *self, const void *context, uint64_t *pcs,
                                          size_t capacity);

/* A walk of the calling thread, for `unspool_walk_step`. Until it is finished no refresh frees its space, in which
 * `unspool_space_symbol`, `unspool_space_module_at` and `unspool_module_describe` are signal-safe too. */
struct unspool_self_walk {
    struct unspool_walker *walker;
    struct unspool_space *space;
    void *reserved;
};

/* Signal-safe. `context` is as above. False if every walker is busy. Step, and then finish, before the function that
 * began the walk returns. */
UNSPOOL_API bool unspool_self_begin(struct unspool_self *self, const void *context, struct unspool_self_walk *walk);
UNSPOOL_API void unspool_self_finish(struct unspool_self_walk *walk);

#endif
