/* Rows from the code itself. docs/unwinding.md describes the method. Each function gives STATUS_ABSENT when it has no
 * answer, and STATUS_OVER_BUDGET when it gave up. */
#pragma once

#include "unwind/sites.h"

struct emulator {
    struct code_reader *code;
    struct site_cache *cache;
    struct arena *scratch;
};
