/* The open files of another process, as any of its threads has them. A failure leaves the cause in errno. */
#pragma once

#include "base/buffer.h"

#include <sys/stat.h>
#include <sys/types.h>

/* `flags` gets those of open. */
MUST_CHECK bool descriptor_describe(pid_t tid, int fd, struct stat *file, int *flags);

/* A descriptor of ours for the same open file, or -1. It needs Linux 5.6. */
int descriptor_copy(pid_t tid, int fd);

/* Appends a file's path, or what the kernel calls a pipe or the like; for a socket, its protocol and addresses. */
MUST_CHECK bool descriptor_name(pid_t tid, int fd, struct buffer *name);
