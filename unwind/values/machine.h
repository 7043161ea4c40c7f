/* DWARF's stack machine for locations (DWARF 5, sections 2.5 and 2.6). Unlike the one for CFI it has types, and goes on
 * past what is not known, since another piece of the variable may be. */
#pragma once

#include "unwind/values/value.h"

enum {
    MACHINE_STACK_LIMIT = 64,
};

enum operand_kind {
    OPERAND_GENERIC,
    OPERAND_SIGNED,
    OPERAND_UNSIGNED,
    OPERAND_FLOAT,
};

struct operand {
    uint64_t bits;
    uint8_t size; /* 1 to 8, or 0 if it is not known */
    uint8_t kind;
};

struct machine {
    const struct activation *activation;
    struct unit *unit;
    struct cursor code;
    struct operand stack[MACHINE_STACK_LIMIT];
    unsigned depth;
};

/* The contents of a DWARF register as `size` bytes in the CPU's order, where that is more than 0. */
bool activation_register(const struct activation *activation, uint64_t dwarf, uint8_t *bytes, size_t size);

/* Runs an operation that computes. One that is malformed or of another kind fails the machine's cursor. */
void machine_compute(struct machine *machine, unsigned op);

struct operand machine_pop(struct machine *machine);

/* The register that an operation names as a location, after reading its operand; or false. */
bool read_register_location(struct cursor *code, unsigned op, uint64_t *dwarf);
