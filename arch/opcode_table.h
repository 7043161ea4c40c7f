/* Decoding by a table of masks and values, for CPUs whose instructions fit in one word. */
#pragma once

#include "arch/arch.h"
#include "arch/emit.h"
#include "base/cursor.h"

/* The instruction that is being described. */
struct fetched {
    const struct unspool_arch *arch;
    struct instruction *out;
    uint64_t address;
    uint32_t word;
};

/* The first row that matches wins, so a group's conservative default follows its exact members. */
struct opcode {
    uint32_t mask;
    uint32_t value;
    void (*describe)(const struct fetched *in, unsigned argument); /* NULL for a reserved encoding */
    uint16_t argument;
    uint8_t traits;       /* `describe` may add to these, or take from them */
    uint8_t address_size; /* the row is only for CPUs of this size; 0 for all */
};

/* The usual `traits`. */
enum {
    EXACT = TRAIT_COMPLETE,
    RELATIVE = TRAIT_COMPLETE | TRAIT_USES_PC,
};

/* An `argument` that holds the bytes of an operand, and whether it is extended with its sign. */
enum {
    OPERAND_SIZE_MASK = 0x7f,
    OPERAND_SIGNED = 0x80,
};

static inline struct operation *with_operand(struct operation *operation, unsigned argument)
{
    return with_size(operation, argument & OPERAND_SIZE_MASK, argument & OPERAND_SIGNED);
}

static inline uint32_t fetched_bits(const struct fetched *in, unsigned high, unsigned low)
{
    return bit_field(in->word, high, low);
}

static inline uint64_t fetched_relative(const struct fetched *in, int64_t offset)
{
    return arch_wrap(in->arch, in->address + (uint64_t)offset);
}

/* Takes back the table's TRAIT_COMPLETE, for a form with an effect that the operations leave out. */
static inline void fetched_incomplete(const struct fetched *in)
{
    in->out->traits &= (uint8_t)~TRAIT_COMPLETE;
}

/* Reads one 4-byte instruction, and begins its description. */
MUST_CHECK enum status opcode_fetch_word(const struct unspool_arch *arch, struct span code, struct code_point at,
                                         struct instruction *out, struct fetched *in);

/* STATUS_CORRUPT if no row describes the instruction. */
MUST_CHECK enum status opcode_describe(const struct opcode *table, size_t count, const struct fetched *in);

/* Rows that any CPU needs: no effect on a numbered register or on memory; no way on; a return to an address that no
 * numbered register holds. */
void describe_nothing(const struct fetched *in, unsigned argument);
void describe_trap(const struct fetched *in, unsigned argument);
void describe_exception_return(const struct fetched *in, unsigned argument);

/* Whether `address` is one of the `count` 4-byte instructions in `words`, all in memory; `index` says which. */
bool memory_matches_words(const struct unspool_arch *arch, const struct unspool_memory *code, uint64_t address,
                          const uint32_t *words, unsigned count, unsigned *index);
