/* What the parts of the A64 decoder share. Encodings follow the index in Arm's architecture reference manual. */
#pragma once

#include "arch/aarch64/aarch64.h"
#include "arch/emit.h"

/* One row of a table, where the first match wins and the last row matches anything. `decode` returns false for an
 * unallocated encoding. */
struct a64_encoding {
    uint32_t mask;
    uint32_t value;
    bool (*decode)(uint32_t word, struct code_point at, struct instruction *out);
};

/* Not every row needs the word, the address and the result. */
#define A64_DECODER(name)                                                                          \
    bool name(__attribute__((unused)) uint32_t word, __attribute__((unused)) struct code_point at, \
              __attribute__((unused)) struct instruction *out)

extern const struct a64_encoding a64_immediate_encodings[], a64_register_encodings[], a64_memory_encodings[],
    a64_float_encodings[], a64_sve_encodings[];

A64_DECODER(a64_unallocated);
A64_DECODER(a64_no_effect); /* on the registers that unwinding follows */
A64_DECODER(a64_writes_rd);
A64_DECODER(a64_writes_flags);
A64_DECODER(a64_writes_rd_and_flags);

enum status aarch64_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                           struct instruction *out);

/* The register field at bit `low`, where 31 is the stack pointer or the zero register. */
static inline unsigned a64_register_or_sp(uint32_t word, unsigned low)
{
    return bit_field(word, low + 4, low);
}

static inline unsigned a64_register(uint32_t word, unsigned low)
{
    unsigned reg = a64_register_or_sp(word, low);
    return reg == AARCH64_SP ? REGISTER_NONE : reg;
}

static inline bool a64_bit(uint32_t word, unsigned bit)
{
    return (word >> bit) & 1;
}

/* The operand size that bit 31 selects. */
static inline unsigned a64_size(uint32_t word)
{
    return a64_bit(word, 31) ? 8 : 4;
}

static inline void a64_clobber(struct instruction *out, unsigned reg)
{
    if (reg != REGISTER_NONE)
        emit_clobber(out, reg);
}

/* Applies the extension in bits 15 to 13 to Rm, and gives the register that then holds it. */
static inline unsigned a64_extended_rm(uint32_t word, struct instruction *out)
{
    unsigned size = 1U << bit_field(word, 14, 13);
    if (size == 8)
        return a64_register(word, 16);
    with_size(emit_add(out, REGISTER_TEMPORARY, a64_register(word, 16), 0), size, a64_bit(word, 15));
    return REGISTER_TEMPORARY;
}
