/* An ABI with register windows. It chains every frame to its caller by itself, so it needs no table and no emulation.
 */
#pragma once

#include "arch/arch.h"

#include <unspool/walk.h>

enum {
    WINDOW_FILE_LIMIT = 64,
    WINDOW_SPILL_SIZE = 16, /* bytes below SP, which hold the caller's window */
};

/* The physical registers, of which a function sees only its window. */
struct window_file {
    uint64_t known;
    uint32_t value[WINDOW_FILE_LIMIT];
};

struct window_view {
    const struct unspool_memory *stack;
    const struct unspool_memory *code; /* reads nothing where there is known to be no code */
};

struct window_step {
    enum unspool_end end; /* UNSPOOL_END_NONE if there is a caller */
    const char *why;      /* a constant sentence: where the caller was found, or why not; NULL at a root */
    enum unspool_method method;
    struct unspool_registers caller;
};

struct register_windows {
    const char *file_prefix; /* with a number, it names a physical register */

    /* Adds the window that a stopped CPU sees, and the callers that are still in its file. */
    void (*take_file)(const struct window_file *file, struct unspool_registers *registers);

    /* The reverse: a file, and the registers that turn it, as a CPU would have them. A caller gets only a0 and a1. */
    void (*give_file)(struct unspool_registers *registers, struct window_file *file);

    /* The registers that a kernel saved at the top of a task's stack. False if they cannot be read. */
    bool (*take_context)(const struct unspool_memory *stack, uint64_t top, struct unspool_registers *registers);

    struct window_step (*step)(const struct window_view *view, const struct unspool_registers *callee, bool exact_pc);

    /* For a frame whose return address is lost: the caller of its caller. */
    struct window_step (*skip)(const struct window_view *view, const struct unspool_registers *callee);
};

/* Which physical register a name such as "ar12" is; -1 for any other name, or if `windows` is NULL. */
int window_file_index(const struct register_windows *windows, const char *name);

/* A register as a debugger knows it, which may be a physical one. False if it is not known. */
bool window_register_value(const struct unspool_arch *arch, struct unspool_registers registers, const char *name,
                           uint64_t *value);

/* NULL for a CPU that has none. */
const struct register_windows *arch_windows(const struct unspool_arch *arch);
