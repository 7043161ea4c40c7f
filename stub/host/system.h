/* The machine around the processes being debugged: its other processes, accounts and file systems. */
#pragma once

#include "arch/arch.h"
#include "target/linux/proc.h"

/* Append a user's or a group's name; false if it has none. They read /etc alone, as a static program must. */
bool system_user_name(uid_t user, struct buffer *out);
bool system_group_name(gid_t group, struct buffer *out);

/* Opens a path as process `viewer` sees it from inside its container, or as we do for 0. The descriptor is
 * close-on-exec, never blocks and never becomes our terminal. -1 with errno set. */
int system_open(pid_t viewer, const char *path, int flags, mode_t mode);

/* Replaces `ids` with the other processes whose program has this name, as a whole path or its last part. */
MUST_CHECK bool system_find_processes(const char *name, pid_array *ids);
