/* A second process that outlives a server which is killed, and takes our traps and watchpoints out of the programs
 * that it had attached to. It starts with the first note, and reads the notes from memory that the two share. */
#pragma once

#include "target/linux/tracee_call.h"

enum {
    TRAP_SIZE_LIMIT = 4,
    COVER_LIMIT = 24, /* the bytes that a jump replaces */
    WATCHER_NOTE_LIMIT = 1 << 16,
};

/* Hands over a process's memory, before the first note of a trap in it: the watcher may not be allowed to open it. */
void watcher_share_memory(const struct tracee_memory *memory);

/* These give a handle, or 0 if the note cannot be kept. Take a note before the change that it describes. */
unsigned watcher_note_trap(const struct tracee_memory *memory, uint64_t address, struct span code,
                           const uint8_t *saved);
unsigned watcher_note_jump(const struct tracee_memory *memory, uint64_t address, struct span code, const uint8_t *saved,
                           struct span trap);
unsigned watcher_note_points(pid_t pid);
unsigned watcher_note_call(pid_t pid, const struct call_site *site, enum linux_call_kind which,
                           const uint64_t arguments[3]);

/* Takes back the note, unless the handle is 0, which it then becomes. */
void watcher_forget(unsigned *handle);

/* Call this before the server exits. The watcher acts on any note that is left, and otherwise ends now. */
void watcher_dismiss(void);
