/* Copies of threads' stacks, through which a process reads as it was when each thread was still. */
#pragma once

#include "base/buffer.h"

#include <unspool/target.h>

struct stack_copy {
    uint64_t start;
    size_t size;
    uint8_t *bytes;
};

/* Set `rest`, which serves for all other memory, and zero the others. */
struct stack_copies {
    struct unspool_memory rest;
    ARRAY(struct stack_copy) copies;
    struct stack_copy latest;
};

/* Takes over the copy's bytes, which are from malloc, even on failure. After adding, settle before anything else. */
MUST_CHECK bool stack_copies_add(struct stack_copies *copies, struct stack_copy copy);
MUST_CHECK bool stack_copies_settle(struct stack_copies *copies);

/* A memory reader, whose context is a struct stack_copies. */
size_t stack_copies_read(void *copies, uint64_t address, void *bytes, size_t size);

/* Leaves it empty, and fit to use. */
void stack_copies_free(struct stack_copies *copies);
