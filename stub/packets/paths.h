/* Paths in packets. */
#pragma once

#include "rsp/fields.h"
#include "stub/connection.h"

/* A hex-encoded path, for the caller to free, or NULL. lldb's are relative to the directory that it has set. */
char *path_scan(const struct request *request, struct rsp_scan *scan);
