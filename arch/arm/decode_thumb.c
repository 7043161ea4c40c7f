/* The 16-bit Thumb instructions. Those on low registers set the flags, except inside an IT block. */
#include "arch/arm/decoder.h"
#include "arch/arm/flags.h"

static unsigned low_register(const struct arm_decoder *decoder, unsigned low)
{
    return arm_field(decoder, low + 2, low);
}

static void compute(struct arm_decoder *decoder, enum arm_opcode opcode, unsigned rd, unsigned rn,
                    struct arm_operand operand)
{
    arm_compute(decoder, opcode, rd, rn, operand, !decoder->in_it_block || (opcode >= OP_TST && opcode <= OP_CMN));
}

static void shift(struct arm_decoder *decoder)
{
    compute(decoder, OP_MOV, low_register(decoder, 0), REGISTER_NONE,
            arm_shifted(decoder, low_register(decoder, 3), arm_field(decoder, 12, 11), arm_field(decoder, 10, 6)));
}

static void add_or_subtract(struct arm_decoder *decoder)
{
    unsigned third = low_register(decoder, 6);
    compute(decoder, arm_bit(decoder, 9) ? OP_SUB : OP_ADD, low_register(decoder, 0), low_register(decoder, 3),
            arm_bit(decoder, 10) ? arm_constant(third) : arm_plain(decoder, third));
}

static void with_immediate(struct arm_decoder *decoder)
{
    static const uint8_t opcodes[] = {OP_MOV, OP_CMP, OP_ADD, OP_SUB};
    unsigned reg = low_register(decoder, 8);
    compute(decoder, opcodes[arm_field(decoder, 12, 11)], reg, reg, arm_constant(arm_field(decoder, 7, 0)));
}

/* OP_MOV stands for the shifts by a register and for mul, whose results are not described. */
static void with_register(struct arm_decoder *decoder)
{
    static const uint8_t opcodes[] = {OP_AND, OP_EOR, OP_MOV, OP_MOV, OP_MOV, OP_ADC, OP_SBC, OP_MOV,
                                      OP_TST, OP_RSB, OP_CMP, OP_CMN, OP_ORR, OP_MOV, OP_BIC, OP_MVN};
    enum arm_opcode opcode = opcodes[arm_field(decoder, 9, 6)];
    unsigned rd = low_register(decoder, 0), rm = low_register(decoder, 3);
    if (opcode == OP_RSB)
        compute(decoder, opcode, rd, rm, arm_constant(0));
    else
        compute(decoder, opcode, rd, rd, opcode == OP_MOV ? arm_unknown(decoder) : arm_plain(decoder, rm));
}

static void with_high_register(struct arm_decoder *decoder)
{
    static const uint8_t opcodes[] = {OP_ADD, OP_CMP, OP_MOV};
    enum arm_opcode opcode = opcodes[arm_field(decoder, 9, 8)];
    unsigned rd = arm_field(decoder, 7, 7) << 3 | low_register(decoder, 0);
    arm_compute(decoder, opcode, rd, rd, arm_plain(decoder, arm_register(decoder, 3)), opcode == OP_CMP);
}

static void exchange(struct arm_decoder *decoder)
{
    arm_exchange(decoder, arm_register(decoder, 3), arm_bit(decoder, 7));
}

/* bxns and blxns. */
static void exchange_security(struct arm_decoder *decoder)
{
    exchange(decoder);
    decoder->complete = false;
    decoder->invalid |= !decoder->m_profile;
}

static void load_or_store(struct arm_decoder *decoder, unsigned rt, unsigned rn, uint32_t offset, unsigned size)
{
    arm_transfer(decoder,
                 (struct arm_transfer){rt, 0, rn, arm_constant(offset * size), size, .load = arm_bit(decoder, 11)});
}

static void pc_or_sp_relative(struct arm_decoder *decoder)
{
    load_or_store(decoder, low_register(decoder, 8), arm_bit(decoder, 15) ? ARM_SP : ARM_PC, arm_field(decoder, 7, 0),
                  4);
}

static void immediate_offset(struct arm_decoder *decoder)
{
    unsigned size = arm_bit(decoder, 15) ? 2 : arm_bit(decoder, 12) ? 1 : 4;
    load_or_store(decoder, low_register(decoder, 0), low_register(decoder, 3), arm_field(decoder, 10, 6), size);
}

static void register_offset(struct arm_decoder *decoder)
{
    static const uint8_t sizes[] = {4, 2, 1, 1, 4, 2, 1, 2};
    unsigned kind = arm_field(decoder, 11, 9);
    arm_transfer(decoder, (struct arm_transfer){low_register(decoder, 0), 0, low_register(decoder, 3),
                                                arm_plain(decoder, low_register(decoder, 6)), sizes[kind],
                                                .load = kind >= 3, .is_signed = kind % 4 == 3});
}

static void address(struct arm_decoder *decoder)
{
    uint32_t offset = 4 * arm_field(decoder, 7, 0);
    if (arm_bit(decoder, 11))
        arm_compute(decoder, OP_ADD, low_register(decoder, 8), ARM_SP, arm_constant(offset), false);
    else
        arm_address(decoder, low_register(decoder, 8), (int32_t)offset);
}

static void adjust_sp(struct arm_decoder *decoder)
{
    arm_compute(decoder, arm_bit(decoder, 7) ? OP_SUB : OP_ADD, ARM_SP, ARM_SP,
                arm_constant(4 * arm_field(decoder, 6, 0)), false);
}

static void extend(struct arm_decoder *decoder)
{
    arm_extend(decoder, low_register(decoder, 0), low_register(decoder, 3), arm_bit(decoder, 6) ? 1 : 2,
               !arm_bit(decoder, 7));
}

static void push_or_pop(struct arm_decoder *decoder)
{
    bool pops = arm_bit(decoder, 11);
    uint32_t list = arm_field(decoder, 7, 0) | arm_field(decoder, 8, 8) << (pops ? ARM_PC : ARM_LR);
    arm_block(decoder, (struct arm_block){ARM_SP, list, pops, .decrement = !pops, .before = !pops, .write_back = true});
}

static void block(struct arm_decoder *decoder)
{
    unsigned rn = low_register(decoder, 8);
    bool load = arm_bit(decoder, 11);
    arm_block(decoder,
              (struct arm_block){rn, arm_field(decoder, 7, 0), load, .write_back = !(load && arm_bit(decoder, rn))});
}

static void if_then(struct arm_decoder *decoder)
{
    decoder->out->next_mode = ARM_MODE_THUMB | arm_field(decoder, 7, 0) << ARM_MODE_IT_SHIFT;
    decoder->invalid = decoder->in_it_block || arm_field(decoder, 7, 4) == 15;
    decoder->complete = true;
}

static void branch_on_zero(struct arm_decoder *decoder)
{
    arm_branch(decoder, arm_field(decoder, 9, 9) << 6 | arm_field(decoder, 7, 3) << 1);
    emit_compare(decoder->out, REGISTER_LOCAL_FLAGS, low_register(decoder, 0), 0, 4);
    decoder->out->flags = REGISTER_LOCAL_FLAGS;
    decoder->out->condition = arm_bit(decoder, 11) ? CONDITION_NOT_EQUAL : CONDITION_EQUAL;
    decoder->invalid = decoder->in_it_block;
}

static void branch_on_flags(struct arm_decoder *decoder)
{
    arm_branch(decoder, sign_extend(decoder->word, 8) * 2);
    decoder->out->condition = (uint8_t)arm_condition(arm_field(decoder, 11, 8));
    decoder->invalid = decoder->in_it_block;
}

static void branch(struct arm_decoder *decoder)
{
    arm_branch(decoder, sign_extend(decoder->word, 11) * 2);
}

/* Firmware goes on after bkpt, whether it asked for semihosting or for the debugger's attention. */
static void breakpoint(struct arm_decoder *decoder)
{
    if (decoder->m_profile)
        emit_clobber(decoder->out, 0);
    else
        arm_trap(decoder);
}

static void zeros(struct arm_decoder *decoder)
{
    shift(decoder);
    arm_padding(decoder);
}

const struct arm_encoding thumb_encodings[] = {
    {0xffff, 0x0000, zeros, 0},       /* movs r0, r0 */
    {0xffff, 0x46c0, arm_padding, 0}, /* mov r8, r8 */
    {0xff07, 0x4700, exchange, 0},
    {0xff07, 0x4704, exchange_security, 0},
    {0xff00, 0x4700, NULL, IS_INVALID},
    {0xfc00, 0x4400, with_high_register, 0},
    {0xe000, 0x2000, with_immediate, 0},
    {0xe000, 0x6000, immediate_offset, 0},
    {0xf000, 0x9000, pc_or_sp_relative, 0},
    {0xf800, 0x4800, pc_or_sp_relative, 0},
    {0xff00, 0xde00, arm_trap, 0}, /* udf */
    {0xff00, 0xdf00, arm_system_call, 0},
    {0xf000, 0xd000, branch_on_flags, 0},
    {0xf800, 0xe000, branch, 0},
    {0xf800, 0x1800, add_or_subtract, 0},
    {0xe000, 0x0000, shift, 0},
    {0xfc00, 0x4000, with_register, 0},
    {0xf000, 0x5000, register_offset, 0},
    {0xf000, 0x8000, immediate_offset, 0},
    {0xf000, 0xa000, address, 0},
    {0xf000, 0xc000, block, 0},
    {0xff00, 0xb000, adjust_sp, 0},
    {0xf500, 0xb100, branch_on_zero, 0},
    {0xff00, 0xb200, extend, 0},
    {0xf600, 0xb400, push_or_pop, 0},
    {0xffff, 0xbf00, arm_padding, 0},
    {0xff0f, 0xbf00, NULL, 0}, /* hints */
    {0xff00, 0xbf00, if_then, 0},
    {0xff00, 0xbe00, breakpoint, 0},
    {0xffc0, 0xba80, arm_trap, 0},       /* hlt */
    {0xff00, 0xba00, NULL, WRITES_0},    /* rev */
    {0xffe8, 0xb660, NULL, 0},           /* cps */
    {0xffb7, 0xb610, NULL, IS_UNLIKELY}, /* setend, setpan */
    {0, 0, NULL, IS_INVALID},
};
