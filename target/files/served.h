/* The only files that a debugger may read through a target that is not this machine. */
#pragma once

#include "target/target.h"

/* Opens a file that the process has mapped, a debug file of one, or its map in /proc, by the path that a debugger would
 * ask for. Any other path, and a file from another build, gives -1 with ENOENT. */
int process_open_own_file(struct process *process, const char *path);
