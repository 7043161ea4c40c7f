/* What the three encodings share: the standard one, MIPS16e and microMIPS. */
#pragma once

#include "arch/mips/mips.h"
#include "arch/opcode_table.h"

/* Each gets a mode without the file's bits. */
enum status mips16_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                          struct instruction *out);
enum status micromips_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                             struct instruction *out);

static inline unsigned mips_register(unsigned number)
{
    return number ? number : REGISTER_NONE;
}

/* Three bits name s0, s1 and v0 to a3. */
static inline unsigned mips_short_register(unsigned number)
{
    return number < 2 ? MIPS_S0 + number : number;
}

static inline void mips_clobber(const struct fetched *in, unsigned reg)
{
    if (reg != REGISTER_NONE)
        emit_clobber(in->out, reg);
}

/* A slot of 0 bytes is none. */
void mips_set_slot(const struct fetched *in, unsigned slot_length);

/* These go after `mips_set_slot`. A branch's offset is from the end of the instruction itself. */
void mips_branch(const struct fetched *in, enum condition condition, unsigned left, unsigned right, int64_t offset);
void mips_link(const struct fetched *in, unsigned link);
void mips_jump_register(const struct fetched *in, unsigned target, unsigned link);

/* To `low_bits` within the region of `region_bits` that holds the slot. */
void mips_jump(const struct fetched *in, uint32_t low_bits, unsigned region_bits, bool switches_mode);

void mips_system_call(const struct fetched *in, unsigned unused);
