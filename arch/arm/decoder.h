/* What the ARM and Thumb decoders share. The two sets encode nearly the same instructions, so each only picks out the
 * fields, and effects.c says what they do. */
#pragma once

#include "arch/arm/arm.h"
#include "arch/emit.h"

struct arm_decoder {
    struct instruction *out;
    uint32_t word; /* a 32-bit Thumb instruction has its first halfword on top */
    uint32_t address;
    bool thumb;
    bool in_it_block;
    bool m_profile;
    bool complete; /* set by an instruction that is wholly described; a CLOBBER or UNLIKELY overrides it */
    bool invalid;
};

/* For an instruction that a table row describes without code. */
enum arm_writes {
    WRITES_0 = 1 << 0, /* the register in bits 2 to 0 */
    WRITES_8 = 1 << 1, /* in bits 11 to 8, and so on */
    WRITES_12 = 1 << 2,
    WRITES_16 = 1 << 3,
    WRITES_FLAGS = 1 << 4,
    WRITES_FLAGS_IF_S = 1 << 5, /* bit 20 */
    IS_UNLIKELY = 1 << 6,
    IS_INVALID = 1 << 7,
};

/* One row of a table, where the first match wins and the last row matches anything. */
struct arm_encoding {
    uint32_t mask;
    uint32_t value;
    void (*decode)(struct arm_decoder *decoder); /* may be NULL */
    uint8_t writes;                              /* enum arm_writes */
};

/* Numbered as in the ARM set. */
enum arm_opcode {
    OP_AND,
    OP_EOR,
    OP_SUB,
    OP_RSB,
    OP_ADD,
    OP_ADC,
    OP_SBC,
    OP_RSC,
    OP_TST,
    OP_TEQ,
    OP_CMP,
    OP_CMN,
    OP_ORR,
    OP_MOV,
    OP_BIC,
    OP_MVN,
    OP_ORN,
};

enum arm_shift {
    SHIFT_LSL,
    SHIFT_LSR,
    SHIFT_ASR,
    SHIFT_ROR
};

/* (reg << shift) + immediate, where `reg` may be REGISTER_NONE or a temporary. */
struct arm_operand {
    unsigned reg;
    unsigned shift;
    int64_t immediate;
};

/* A load or store of one register, or of two if `size` is 8. */
struct arm_transfer {
    unsigned rt, rt2, rn;
    struct arm_operand offset;
    unsigned size;
    bool load, is_signed, subtract, post_index, write_back;
};

/* An ldm or stm. */
struct arm_block {
    unsigned rn;
    uint32_t list;
    bool load, decrement, before, write_back;
};

extern const struct arm_encoding arm_encodings[], arm_unconditional_encodings[], thumb_encodings[],
    thumb_wide_encodings[];

enum status arm_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                       struct instruction *out);
void arm_dispatch(struct arm_decoder *decoder, const struct arm_encoding *table);

static inline uint32_t arm_field(const struct arm_decoder *decoder, unsigned high, unsigned low)
{
    return bit_field(decoder->word, high, low);
}

static inline bool arm_bit(const struct arm_decoder *decoder, unsigned bit)
{
    return (decoder->word >> bit) & 1;
}

/* The four-bit register field at bit `low`. */
static inline unsigned arm_register(const struct arm_decoder *decoder, unsigned low)
{
    return arm_field(decoder, low + 3, low);
}

/* What reading the pc gives. Literals, and Thumb's adr, take it down to a word. */
static inline uint32_t arm_pc(const struct arm_decoder *decoder)
{
    return decoder->address + (decoder->thumb ? 4 : 8);
}

static inline struct arm_operand arm_constant(uint32_t value)
{
    return (struct arm_operand){REGISTER_NONE, 0, (int32_t)value};
}

static inline uint32_t arm_rotate_right(uint32_t value, unsigned amount)
{
    return value >> amount | value << (-amount & 31);
}

/* Operands. `amount` is as encoded, where 0 means 32 for a right shift and "through the carry" for a rotation. */
unsigned arm_read(struct arm_decoder *decoder, unsigned reg, unsigned temporary);
struct arm_operand arm_shifted(struct arm_decoder *decoder, unsigned rm, enum arm_shift shift, unsigned amount);
struct arm_operand arm_plain(struct arm_decoder *decoder, unsigned rm);
struct arm_operand arm_unknown(struct arm_decoder *decoder);

/* Arithmetic. Writing the pc is a jump where the instruction set allows it. */
void arm_clobber(struct arm_decoder *decoder, unsigned reg);
void arm_compute(struct arm_decoder *decoder, enum arm_opcode opcode, unsigned rd, unsigned rn,
                 struct arm_operand operand, bool sets_flags);
void arm_address(struct arm_decoder *decoder, unsigned rd, int32_t offset);
void arm_move_half(struct arm_decoder *decoder, unsigned rd, uint32_t value, bool top);
void arm_extend(struct arm_decoder *decoder, unsigned rd, unsigned rm, unsigned size, bool is_signed);
void arm_extract(struct arm_decoder *decoder, unsigned rd, unsigned rn, unsigned low, unsigned width);

/* Memory. `status` is the register where an exclusive store reports, or REGISTER_NONE for an access that is only
 * ordered; an exclusive load passes anything else. */
void arm_transfer(struct arm_decoder *decoder, struct arm_transfer transfer);
void arm_synchronize(struct arm_decoder *decoder, struct arm_transfer transfer, unsigned status);
void arm_block(struct arm_decoder *decoder, struct arm_block block);
void arm_preload(struct arm_decoder *decoder);
void arm_vector_structure(struct arm_decoder *decoder);
void arm_coprocessor(struct arm_decoder *decoder);

/* Flow. */
void arm_branch(struct arm_decoder *decoder, int64_t offset);
void arm_call(struct arm_decoder *decoder, int64_t offset, bool exchange);
void arm_exchange(struct arm_decoder *decoder, unsigned rm, bool links);
void arm_exception_return(struct arm_decoder *decoder);
void arm_change_mode(struct arm_decoder *decoder);
void arm_system_call(struct arm_decoder *decoder);
void arm_trap(struct arm_decoder *decoder);
void arm_padding(struct arm_decoder *decoder);
