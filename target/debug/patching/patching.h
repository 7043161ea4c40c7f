/* Conditions in the target: a hot breakpoint's trap gives way to a jump, called a patch, to compiled code (pad.h).
 * The rest of run control goes on believing in the trap, because of three rules. A stopped thread is never in a pad.
 * Whatever needs the covered bytes first gets the trap back. Reads show the bytes as they would be with the trap.
 *
 * This is all that the other files see. They test HAS_PATCHES first, so a build can leave the folder out. */
#pragma once

#include "base/build_size.h"
#include "target/debug/traced.h"

#if HAS_COMPILED_CONDITIONS && defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
#define HAS_PATCHES 1
#else
#define HAS_PATCHES 0
#endif

/* Puts the trap back for each patch that covers any of these bytes. False, with errno, if one is left. */
bool patches_withdraw(struct trap_table *table, uint64_t address, uint64_t size);

/* Takes the patches out of bytes that were read. */
void patches_hide(const struct trap_table *table, uint64_t address, uint8_t *bytes, size_t size);

/* Leaves a forked child with traps in the place of its parent's patches. */
void patches_clean_child(const struct trap_table *parent, const struct tracee_memory *child);
void patches_inherit(struct trap_table *table, const struct trap_table *parent);

/* Unmaps the pads of a process whose threads have all stopped. */
void patches_unmap(struct process *process);
void patches_free(struct trap_table *table);

/* Call this before a thread leaves a stop. It makes and withdraws patches, and may send the thread into a pad. The
 * thread may die meanwhile. */
void patching_before_departure(struct thread *thread);

enum patch_stop {
    PATCH_STOP_PROGRAMS, /* the signal is not a patch's doing */
    PATCH_STOP_DEALT_WITH,
    PATCH_STOP_HIT, /* the thread is at the breakpoint, as if it had run into the trap */
};

/* Brings a thread that has stopped back to the program's own code. `info` is NULL for a stop with no signal. */
enum patch_stop patching_take_stop(struct thread *thread, siginfo_t *info);

/* A line for each condition that has been hot, which says where it is evaluated and why. */
void patching_describe(const struct process *process, struct buffer *out);
