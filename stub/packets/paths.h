/* Paths in packets. */
#pragma once

#include "rsp/fields.h"
#include "stub/connection.h"

/* A hex-encoded path, for the caller to free, or NULL. lldb's are relative to the directory that it has set. */
char *path_scan(const struct request *request, struct rsp_scan *scan);

/* As `system_open` where the target is this machine. Any other target gives only its own files, and only to read. */
int path_open(const struct request *request, pid_t viewer, const char *path, int flags, mode_t mode);

/* The same for reading, if it is a regular file. */
int path_open_regular(const struct request *request, const char *path);
