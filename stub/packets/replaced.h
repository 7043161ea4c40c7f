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

/* True if `path` must not be opened as it stands. `fd` is then the mapped file, or -1. */
MUST_CHECK bool replaced_file_open(const struct request *request, const char *path, int *fd);
