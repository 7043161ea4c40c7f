/* Targets that exist only in a fuzzer's input. */
#pragma once

#include "arch/arch.h"

#include <unspool/space.h>

enum {
    MADE_UP_BASE = 0x10000,
};

/* One of the CPUs in the build, for any `choice`. */
const struct unspool_arch *made_up_arch(unsigned choice);

/* Every register known, and each pointing a little further past MADE_UP_BASE. */
struct unspool_registers made_up_registers(const struct unspool_arch *arch);

/* A memory reader. With a `struct span` as its context, those bytes lie at MADE_UP_BASE. With NULL, the first megabyte
 * holds a pattern. */
size_t made_up_read(void *context, uint64_t address, void *buffer, size_t size);

/* A descriptor of a file with these contents. */
int made_up_file(struct span bytes);

/* Asks everything of a space that a walk or a report may ask about one address. */
void made_up_inquire(struct unspool_space *space, uint64_t address);
