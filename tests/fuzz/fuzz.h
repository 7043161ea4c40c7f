/* Each tests/fuzz/fuzz_NAME.c is one libFuzzer target, and defines these two functions. */
#pragma once

#include "base/common.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Calls `fuzz_seed` for each input that the search should start from. */
void fuzz_make_seeds(void);

void fuzz_seed(const void *bytes, size_t size);

/* A string literal, which may hold NULs. */
#define FUZZ_SEED_TEXT(literal) fuzz_seed(literal, sizeof(literal) - 1)

/* A property that must hold for any input. */
#define FUZZ_REQUIRE(condition) ((condition) ? (void)0 : abort())
