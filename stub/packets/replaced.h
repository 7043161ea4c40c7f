/* Files that were replaced while a program runs them. A breakpoint that is placed by the new build corrupts the old
 * one. So a client is given the kernel's name for the mapped file, "PATH (deleted)", which no sysroot of its own has,
 * and which opens the mapped file here. */
#pragma once

#include "stub/connection.h"
#include "target/linux/proc.h"

/* One pass over a process's libraries. Set `request`, and zero the rest. */
struct library_check {
    struct request *request;
    struct proc_maps maps;
    bool has_begun, checks_all;
};

/* Changes `path` if it no longer leads to the library that is mapped at `address`. */
void library_check_path(struct library_check *check, uint64_t address, struct buffer *path);
void library_check_end(struct library_check *check);

/* Warns if the path that the target gives for its program is such a name. */
void program_check_path(struct request *request, const char *path);

/* An lldb on this machine looks a process up in its own /proc, and opens what now has the program's name. So if that is
 * another file, it is given an id that no process has, and the mapped file as the only entry of its first list of
 * libraries. The first function decides that, as a client opens, and says whether ids must be kept from it. */
bool program_disguise(struct request *request);
pid_t program_shown_pid(const struct request *request);
bool program_is_owed(struct connection *connection);
bool program_list_if_disguised(struct request *request, struct buffer *list); /* true if the list must end there */

/* True if `path` must not be opened as it stands. `fd` is then the mapped file, or -1. */
MUST_CHECK bool replaced_file_open(const struct request *request, const char *path, int *fd);
