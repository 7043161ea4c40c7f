/* The values of arguments, local variables and expressions, as text, from DWARF. Unlike a walk, this allocates and
 * opens files. In a build without libdwarf it finds nothing. */
#pragma once

#include "base/buffer.h"
#include "base/status.h"

#include <unspool/names.h>

/* A register that unwinding does not use, such as a vector register. */
struct other_register {
    unsigned dwarf;
    unsigned size;
    uint8_t bytes[16];
};

struct value_frame {
    uint64_t lookup_pc;
    uint64_t cfa;
    bool has_cfa;
    bool has_caller; /* the next frame in its array called it */
    bool is_wanted;  /* else it is there only for what it passed to its callee */
    struct unspool_registers registers;
    const struct other_register *others;
    size_t other_count;
};

struct values_request {
    struct unspool_space *space;
    struct unspool_memory memory;
    unsigned flags; /* enum unspool_names_flag */
    const struct value_frame *frames;
    size_t frame_count;
    bool wants_arguments;
    bool wants_locals;
};

struct variable {
    size_t frame;
    unsigned level; /* of inlined calls, from the innermost */
    bool is_argument;
    const char *name;
    const char *value; /* NULL if the program no longer holds it */
};

/* It starts zeroed. The variables are in the order of their frames and levels, with arguments first. */
struct variables {
    ARRAY(struct variable) list;
    ARRAY(void *) text;
};

/* Opens and decompresses what the module at an address has, so that the target need not be held for that. */
void values_prepare(struct unspool_space *space, uint64_t address, unsigned flags);

/* Trouble with a file goes to the space's `warn`. */
MUST_CHECK enum status values_read(const struct values_request *request, struct variables *variables);
void variables_free(struct variables *variables);

struct evaluation {
    struct buffer text; /* the value, or why there is none */
    bool has_address;   /* it is a pointer or a number, or else lies in memory */
    uint64_t address;
};

/* Evaluates a C expression with no side effects, in the request's first frame. */
MUST_CHECK bool values_evaluate(const struct values_request *request, const char *expression,
                                struct evaluation *evaluation);
