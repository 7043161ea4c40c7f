/* Debug files from the servers in DEBUGINFOD_URLS, through libdebuginfod and its cache. */
#pragma once

#include "base/common.h"

#include <unspool/names.h>

enum debuginfod_kind {
    DEBUGINFOD_DEBUG_FILE,
    DEBUGINFOD_EXECUTABLE,
};

/* A descriptor, or -1. `name` is what `observer`, which may be NULL, is told is being fetched. */
int debuginfod_fetch(enum debuginfod_kind kind, struct span build_id, const char *name,
                     const struct unspool_download_observer *observer);
