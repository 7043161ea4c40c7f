/* The 32-bit Thumb instructions. */
#include "arch/arm/decoder.h"
#include "arch/arm/flags.h"

/* With the pc as Rd and the S bit, four opcodes only test; with it as Rn, two move. */
static void data_processing(struct arm_decoder *decoder, struct arm_operand operand)
{
    enum {
        NONE = 0xff
    };
    static const struct {
        uint8_t plain, without_rd, without_rn;
    } forms[16] = {
        {OP_AND, OP_TST, NONE}, {OP_BIC, NONE, NONE},   {OP_ORR, NONE, OP_MOV}, {OP_ORN, NONE, OP_MVN},
        {OP_EOR, OP_TEQ, NONE}, {NONE, NONE, NONE},     {NONE, NONE, NONE},     {NONE, NONE, NONE},
        {OP_ADD, OP_CMN, NONE}, {NONE, NONE, NONE},     {OP_ADC, NONE, NONE},   {OP_SBC, NONE, NONE},
        {NONE, NONE, NONE},     {OP_SUB, OP_CMP, NONE}, {OP_RSB, NONE, NONE},   {NONE, NONE, NONE},
    };
    unsigned kind = arm_field(decoder, 24, 21), rd = arm_register(decoder, 8), rn = arm_register(decoder, 16);
    unsigned opcode = rd == ARM_PC ? forms[kind].without_rd : rn == ARM_PC ? forms[kind].without_rn : forms[kind].plain;
    decoder->invalid = opcode == NONE || (rd == ARM_PC && !arm_bit(decoder, 20));
    if (!decoder->invalid)
        arm_compute(decoder, opcode, rd, rn, operand, arm_bit(decoder, 20));
}

static unsigned shift_amount(const struct arm_decoder *decoder)
{
    return arm_field(decoder, 14, 12) << 2 | arm_field(decoder, 7, 6);
}

static void shifted_register(struct arm_decoder *decoder)
{
    data_processing(decoder,
                    arm_shifted(decoder, arm_register(decoder, 0), arm_field(decoder, 5, 4), shift_amount(decoder)));
}

static uint32_t twelve_bits(const struct arm_decoder *decoder)
{
    return arm_field(decoder, 26, 26) << 11 | arm_field(decoder, 14, 12) << 8 | arm_field(decoder, 7, 0);
}

/* A byte, repeated in one of four patterns or rotated. */
static void modified_immediate(struct arm_decoder *decoder)
{
    static const uint32_t patterns[] = {0x00000001, 0x00010001, 0x01000100, 0x01010101};
    uint32_t bits = twelve_bits(decoder), byte = bits & 0xff;
    data_processing(decoder,
                    arm_constant(bits < 0x400 ? byte * patterns[bits >> 8] : arm_rotate_right(byte | 0x80, bits >> 7)));
}

static void add_wide(struct arm_decoder *decoder)
{
    unsigned rd = arm_register(decoder, 8), rn = arm_register(decoder, 16);
    uint32_t value = arm_bit(decoder, 23) ? -twelve_bits(decoder) : twelve_bits(decoder);
    if (rn == ARM_PC || rd == ARM_PC)
        arm_address(decoder, rd, (int32_t)value);
    else
        arm_compute(decoder, OP_ADD, rd, rn, arm_constant(value), false);
}

static void move_half(struct arm_decoder *decoder)
{
    arm_move_half(decoder, arm_register(decoder, 8), arm_field(decoder, 19, 16) << 12 | twelve_bits(decoder),
                  arm_bit(decoder, 23));
}

static void extract(struct arm_decoder *decoder)
{
    arm_extract(decoder, arm_register(decoder, 8), arm_register(decoder, 16), shift_amount(decoder),
                arm_field(decoder, 4, 0) + 1);
}

static void extend(struct arm_decoder *decoder)
{
    arm_extend(decoder, arm_register(decoder, 8), arm_register(decoder, 0), arm_bit(decoder, 22) ? 1 : 2,
               !arm_bit(decoder, 20));
}

static struct arm_transfer transfer_fields(const struct arm_decoder *decoder, unsigned size, uint32_t offset)
{
    return (struct arm_transfer){
        arm_register(decoder, 12),   arm_register(decoder, 8), arm_register(decoder, 16), arm_constant(offset), size,
        .load = arm_bit(decoder, 20)};
}

static void single(struct arm_decoder *decoder)
{
    struct arm_transfer transfer =
        transfer_fields(decoder, 1U << arm_field(decoder, 22, 21), arm_field(decoder, 11, 0));
    transfer.is_signed = arm_bit(decoder, 24);
    decoder->invalid =
        transfer.size == 8 || (transfer.is_signed && transfer.size == 4) || (transfer.rn == ARM_PC && !transfer.load);
    if (transfer.rn == ARM_PC || arm_bit(decoder, 23)) {
        transfer.subtract = !arm_bit(decoder, 23);
    } else if (arm_bit(decoder, 11)) {
        transfer.offset = arm_constant(arm_field(decoder, 7, 0));
        transfer.post_index = !arm_bit(decoder, 10);
        transfer.subtract = !arm_bit(decoder, 9);
        transfer.write_back = arm_bit(decoder, 8);
        decoder->invalid |= transfer.post_index && !transfer.write_back;
    } else {
        transfer.offset = arm_shifted(decoder, arm_register(decoder, 0), SHIFT_LSL, arm_field(decoder, 5, 4));
        decoder->invalid |= arm_field(decoder, 10, 6) != 0;
    }
    arm_transfer(decoder, transfer);
}

static void dual(struct arm_decoder *decoder)
{
    struct arm_transfer transfer = transfer_fields(decoder, 8, 4 * arm_field(decoder, 7, 0));
    transfer.post_index = !arm_bit(decoder, 24);
    transfer.subtract = !arm_bit(decoder, 23);
    transfer.write_back = arm_bit(decoder, 21);
    arm_transfer(decoder, transfer);
}

static void exclusive_word(struct arm_decoder *decoder)
{
    arm_synchronize(decoder, transfer_fields(decoder, 4, 4 * arm_field(decoder, 7, 0)), arm_register(decoder, 8));
}

static void synchronize(struct arm_decoder *decoder)
{
    arm_synchronize(decoder, transfer_fields(decoder, 1U << arm_field(decoder, 5, 4), 0),
                    arm_bit(decoder, 6) ? arm_register(decoder, 0) : REGISTER_NONE);
    decoder->invalid |= arm_field(decoder, 7, 6) == 0;
}

static void block(struct arm_decoder *decoder)
{
    bool decrement = arm_bit(decoder, 24);
    arm_block(decoder, (struct arm_block){arm_register(decoder, 16), arm_field(decoder, 15, 0), arm_bit(decoder, 20),
                                          decrement, .before = decrement, .write_back = arm_bit(decoder, 21)});
    if (arm_bit(decoder, ARM_SP) || (arm_bit(decoder, ARM_LR) && arm_bit(decoder, ARM_PC)))
        decoder->out->traits |= TRAIT_UNLIKELY;
}

/* tbb and tbh. */
static void table_branch(struct arm_decoder *decoder)
{
    struct instruction *out = decoder->out;
    unsigned scale = arm_field(decoder, 4, 4), table = arm_read(decoder, arm_register(decoder, 16), REGISTER_TEMPORARY);
    with_size(with_index(emit_load(out, REGISTER_TEMPORARY_2, table, 0), arm_register(decoder, 0), scale), 1U << scale,
              false);
    emit_set(out, REGISTER_TEMPORARY, arm_pc(decoder) | 1);
    with_index(emit_add(out, REGISTER_TARGET, REGISTER_TEMPORARY, 0), REGISTER_TEMPORARY_2, 1);
    out->flow = FLOW_JUMP_INDIRECT;
    out->traits |= TRAIT_USES_PC;
    decoder->complete = true;
    decoder->invalid = arm_register(decoder, 0) == ARM_PC;
}

/* The two J bits are stored relative to the sign, so that the old 22-bit range keeps its encoding. */
static int64_t long_offset(const struct arm_decoder *decoder)
{
    uint32_t sign = arm_field(decoder, 26, 26), flip = sign ^ 1;
    return sign_extend(sign << 24 | (arm_field(decoder, 13, 13) ^ flip) << 23 |
                           (arm_field(decoder, 11, 11) ^ flip) << 22 | arm_field(decoder, 25, 16) << 12 |
                           arm_field(decoder, 10, 0) << 1,
                       25);
}

static void call(struct arm_decoder *decoder)
{
    arm_call(decoder, long_offset(decoder), !arm_bit(decoder, 12));
}

static void branch(struct arm_decoder *decoder)
{
    arm_branch(decoder, long_offset(decoder));
}

static void branch_on_flags(struct arm_decoder *decoder)
{
    uint32_t offset = arm_field(decoder, 26, 26) << 20 | arm_field(decoder, 11, 11) << 19 |
                      arm_field(decoder, 13, 13) << 18 | arm_field(decoder, 21, 16) << 12 |
                      arm_field(decoder, 10, 0) << 1;
    arm_branch(decoder, sign_extend(offset, 21));
    decoder->out->condition = (uint8_t)arm_condition(arm_field(decoder, 25, 22));
    decoder->invalid = decoder->in_it_block;
}

/* A Cortex-M's special registers. */
enum {
    SPECIAL_LAST_STATUS = 7,
    SPECIAL_MSP = 8,
    SPECIAL_PSP = 9
};

static void read_special(struct arm_decoder *decoder)
{
    unsigned rd = arm_register(decoder, 8);
    if (decoder->m_profile && arm_field(decoder, 7, 0) == SPECIAL_PSP && rd < ARM_PC)
        emit_add(decoder->out, rd, CORTEX_M_PSP, 0);
    else
        arm_clobber(decoder, rd);
}

/* Handlers and start-up code, which are what may write these, run on the main stack. */
static void write_special(struct arm_decoder *decoder)
{
    unsigned special = arm_field(decoder, 7, 0), rn = arm_register(decoder, 16);
    decoder->invalid = rn == ARM_PC;
    if (!decoder->m_profile || special <= SPECIAL_LAST_STATUS)
        emit_clobber(decoder->out, REGISTER_FLAGS);
    else if (special == SPECIAL_MSP || special == SPECIAL_PSP)
        emit_add(decoder->out, special == SPECIAL_MSP ? ARM_SP : CORTEX_M_PSP, rn, 0);
}

static void sign_link(struct arm_decoder *decoder)
{
    emit_clobber(decoder->out, 12);
}

const struct arm_encoding thumb_wide_encodings[] = {
    {0xf800d000, 0xf000d000, call, 0},
    {0xf800d001, 0xf000c000, call, 0},
    {0xf800d000, 0xf0009000, branch, 0},
    {0xfa008000, 0xf0000000, modified_immediate, 0},
    {0xff100000, 0xf9000000, arm_vector_structure, 0},
    {0xfe50f000, 0xf810f000, arm_preload, 0},
    {0xfe000000, 0xf8000000, single, 0},
    {0xfff08010, 0xeac00000, NULL, WRITES_8}, /* pkh */
    {0xfe008000, 0xea000000, shifted_register, 0},

    {0xffffffff, 0xe97fe97f, NULL, 0}, /* sg */
    {0xffc00000, 0xe8800000, block, 0},
    {0xffc00000, 0xe9000000, block, 0},
    {0xfe50ffff, 0xe810c000, arm_exception_return, 0},
    {0xfe5fffe0, 0xe80dc000, NULL, WRITES_16}, /* srs */
    {0xfff0ffe0, 0xe8d0f000, table_branch, 0},
    {0xfff0f03f, 0xe840f000, NULL, WRITES_8}, /* tt */
    {0xffe00000, 0xe8400000, exclusive_word, 0},
    {0xffe00000, 0xe8c00000, synchronize, 0},
    {0xfe400000, 0xe8400000, dual, 0},
    {0xef000000, 0xef000000, NULL, 0}, /* Advanced SIMD */
    {0xec000000, 0xec000000, arm_coprocessor, 0},

    {0xfbf08000, 0xf2000000, add_wide, 0},
    {0xfbf08000, 0xf2a00000, add_wide, 0},
    {0xfb708000, 0xf2400000, move_half, 0},
    {0xfff08020, 0xf3c00000, extract, 0},
    {0xff108020, 0xf3000000, NULL, WRITES_8}, /* sbfx, bfi, ssat */

    {0xfff0f000, 0xf7f0a000, arm_trap, 0},                  /* udf */
    {0xffe0f000, 0xf7e08000, arm_system_call, IS_UNLIKELY}, /* hvc, smc */
    {0xffe0f000, 0xf3808000, write_special, 0},
    {0xffe0f000, 0xf3e08000, read_special, 0},
    {0xffffffff, 0xf3af8000, arm_padding, 0},
    {0xffffffef, 0xf3af800d, sign_link, 0}, /* pac, pacbti */
    {0xfffff900, 0xf3af8100, arm_change_mode, 0},
    {0xfffff800, 0xf3af8000, NULL, 0}, /* hints, cps */
    {0xffffff00, 0xf3bf8f00, NULL, 0}, /* barriers, clrex */
    {0xffffff00, 0xf3de8f00, arm_exception_return, 0},
    {0xfb80d000, 0xf3808000, NULL, IS_INVALID},
    {0xf800d000, 0xf0008000, branch_on_flags, 0},

    {0xff80f0f0, 0xfa00f000, NULL, WRITES_8 | WRITES_FLAGS_IF_S}, /* shifts by a register */
    {0xffaff0f0, 0xfa0ff080, extend, 0},
    {0xff00f000, 0xfa00f000, NULL, WRITES_8},             /* parallel arithmetic, rev, clz */
    {0xff8000c0, 0xfb000000, NULL, WRITES_8},             /* mul, mla */
    {0xffd0f0f0, 0xfb90f0f0, NULL, WRITES_8},             /* sdiv, udiv */
    {0xff800000, 0xfb800000, NULL, WRITES_8 | WRITES_12}, /* umull, smlal */
    {0, 0, NULL, IS_INVALID},
};
