/* What arithmetic, loads and stores do, whichever instruction set encoded them. A first operand or base that needs a
 * temporary takes the first, and a second operand takes the second. */
#include "arch/arm/decoder.h"

static void unpredictable(struct arm_decoder *decoder)
{
    decoder->out->traits |= TRAIT_UNLIKELY;
}

static unsigned hold_pc(struct arm_decoder *decoder, unsigned temporary, uint32_t value)
{
    decoder->out->traits |= TRAIT_USES_PC;
    emit_set(decoder->out, temporary, value);
    return temporary;
}

unsigned arm_read(struct arm_decoder *decoder, unsigned reg, unsigned temporary)
{
    return reg == ARM_PC ? hold_pc(decoder, temporary, arm_pc(decoder)) : reg;
}

static unsigned read_base(struct arm_decoder *decoder, unsigned reg)
{
    return reg == ARM_PC ? hold_pc(decoder, REGISTER_TEMPORARY, arm_pc(decoder) & ~3U) : reg;
}

struct arm_operand arm_plain(struct arm_decoder *decoder, unsigned rm)
{
    return (struct arm_operand){arm_read(decoder, rm, REGISTER_TEMPORARY_2), 0, 0};
}

struct arm_operand arm_unknown(struct arm_decoder *decoder)
{
    emit_clobber(decoder->out, REGISTER_TEMPORARY_2);
    return (struct arm_operand){REGISTER_TEMPORARY_2, 0, 0};
}

struct arm_operand arm_shifted(struct arm_decoder *decoder, unsigned rm, enum arm_shift shift, unsigned amount)
{
    unsigned reg = arm_read(decoder, rm, REGISTER_TEMPORARY_2);
    if (shift == SHIFT_LSL)
        return (struct arm_operand){reg, amount, 0};
    if (shift == SHIFT_ROR)
        return arm_unknown(decoder);
    if (shift == SHIFT_LSR && amount == 0)
        return arm_constant(0);
    emit_alu(decoder->out, shift == SHIFT_LSR ? ALU_SHIFT_RIGHT : ALU_SHIFT_RIGHT_SIGNED, REGISTER_TEMPORARY_2, reg,
             amount ? amount : 31);
    return (struct arm_operand){REGISTER_TEMPORARY_2, 0, 0};
}

static void combine(struct instruction *out, enum alu alu, unsigned rd, unsigned rn, struct arm_operand operand)
{
    with_index(emit_alu(out, alu, rd, rn, operand.immediate), operand.reg, operand.shift);
}

static void add(struct instruction *out, unsigned rd, unsigned rn, struct arm_operand operand)
{
    if (rn == REGISTER_NONE && operand.reg == REGISTER_NONE)
        emit_set(out, rd, (uint32_t)operand.immediate);
    else if (rn == REGISTER_NONE && operand.shift == 0)
        emit_add(out, rd, operand.reg, operand.immediate);
    else
        with_index(emit_add(out, rd, rn, operand.immediate), operand.reg, operand.shift);
}

/* -(operand + addend), which for 1 is the operand's complement. */
static struct arm_operand negated(struct instruction *out, struct arm_operand operand, int addend)
{
    operand.immediate += addend;
    if (operand.reg == REGISTER_NONE)
        return arm_constant((uint32_t)-operand.immediate);
    combine(out, ALU_SUBTRACT, REGISTER_TEMPORARY_2, REGISTER_NONE, operand);
    return (struct arm_operand){REGISTER_TEMPORARY_2, 0, 0};
}

/* None of the instructions that come here may write the pc. */
void arm_clobber(struct arm_decoder *decoder, unsigned reg)
{
    if (reg == ARM_PC)
        decoder->invalid = true;
    else
        emit_clobber(decoder->out, reg);
    if (reg == ARM_SP)
        unpredictable(decoder);
}

/* Adding a constant other than zero sets the flags as comparing with its negation does. */
static void set_flags(struct instruction *out, enum arm_opcode opcode, unsigned rn, struct arm_operand operand)
{
    if (opcode == OP_SUB || opcode == OP_CMP)
        with_index(emit_compare(out, REGISTER_FLAGS, rn, operand.immediate, 4), operand.reg, operand.shift);
    else if ((opcode == OP_ADD || opcode == OP_CMN) && operand.immediate != 0 && operand.immediate != INT32_MIN)
        emit_compare(out, REGISTER_FLAGS, rn, -operand.immediate, 4);
    else
        emit_clobber(out, REGISTER_FLAGS);
}

static void calculate(struct instruction *out, enum arm_opcode opcode, unsigned rd, unsigned rn,
                      struct arm_operand operand)
{
    if (opcode == OP_BIC || opcode == OP_MVN || opcode == OP_ORN)
        operand = negated(out, operand, 1);
    if (opcode == OP_ADD || opcode == OP_MOV || opcode == OP_MVN) {
        add(out, rd, rn, operand);
    } else if (opcode == OP_SUB && operand.reg == REGISTER_NONE) {
        add(out, rd, rn, negated(out, operand, 0));
    } else if (opcode == OP_RSB) {
        add(out, REGISTER_TEMPORARY_2, REGISTER_NONE, operand);
        combine(out, ALU_SUBTRACT, rd, REGISTER_TEMPORARY_2, (struct arm_operand){rn, 0, 0});
    } else if (opcode >= OP_ADC && opcode <= OP_RSC) {
        emit_clobber(out, rd);
    } else {
        static const uint8_t alus[] = {[OP_AND] = ALU_AND, [OP_BIC] = ALU_AND, [OP_EOR] = ALU_XOR,
                                       [OP_ORR] = ALU_OR,  [OP_ORN] = ALU_OR,  [OP_SUB] = ALU_SUBTRACT};
        combine(out, alus[opcode], rd, rn, operand);
    }
}

void arm_compute(struct arm_decoder *decoder, enum arm_opcode opcode, unsigned rd, unsigned rn,
                 struct arm_operand operand, bool sets_flags)
{
    struct instruction *out = decoder->out;
    bool only_tests = opcode >= OP_TST && opcode <= OP_CMN;
    rn = opcode == OP_MOV || opcode == OP_MVN ? REGISTER_NONE : arm_read(decoder, rn, REGISTER_TEMPORARY);
    decoder->complete = true;
    if (sets_flags)
        set_flags(out, opcode, rn, operand);
    if (opcode == OP_TST) /* its result is what the flags then tell of */
        calculate(out, OP_AND, REGISTER_TEMPORARY, rn, operand);
    if (only_tests)
        return;
    calculate(out, opcode, rd == ARM_PC ? REGISTER_TARGET : rd, rn, operand);
    if (rd != ARM_PC)
        return;
    bool returns = opcode == OP_MOV && operand.reg == ARM_LR && operand.shift == 0;
    out->flow = returns || sets_flags ? FLOW_RETURN : FLOW_JUMP_INDIRECT;
    if (sets_flags)
        out->traits |= TRAIT_EXCEPTION_RETURN | TRAIT_UNLIKELY;
    /* Thumb's mov and add stay in Thumb whatever the low bit is. A return address has it set already. */
    if (decoder->thumb && returns)
        decoder->complete = false;
    else if (decoder->thumb)
        emit_alu(out, ALU_OR, REGISTER_TARGET, REGISTER_TARGET, 1);
}

void arm_address(struct arm_decoder *decoder, unsigned rd, int32_t offset)
{
    hold_pc(decoder, rd, (arm_pc(decoder) & ~3U) + (uint32_t)offset);
    decoder->complete = true;
    decoder->invalid = rd == ARM_PC;
}

void arm_move_half(struct arm_decoder *decoder, unsigned rd, uint32_t value, bool top)
{
    if (top) {
        emit_alu(decoder->out, ALU_AND, REGISTER_TEMPORARY, rd, 0xffff);
        emit_alu(decoder->out, ALU_OR, rd, REGISTER_TEMPORARY, (int32_t)(value << 16));
    } else {
        emit_set(decoder->out, rd, value);
    }
    decoder->complete = true;
    decoder->invalid = rd == ARM_PC;
}

void arm_extend(struct arm_decoder *decoder, unsigned rd, unsigned rm, unsigned size, bool is_signed)
{
    with_size(emit_add(decoder->out, rd, rm, 0), size, is_signed);
    decoder->complete = true;
    decoder->invalid = rd == ARM_PC || rm == ARM_PC;
}

void arm_extract(struct arm_decoder *decoder, unsigned rd, unsigned rn, unsigned low, unsigned width)
{
    emit_alu(decoder->out, ALU_SHIFT_RIGHT, REGISTER_TEMPORARY, rn, low);
    emit_alu(decoder->out, ALU_AND, rd, REGISTER_TEMPORARY, sign_extend(BIT(width) - 1, 32));
    decoder->complete = true;
    decoder->invalid = rd == ARM_PC || rn == ARM_PC || low + width > 32;
}

/* One register to or from base + offset. Loading the pc jumps, and from the stack that is a return. */
static void move(struct arm_decoder *decoder, const struct arm_transfer *transfer, unsigned reg, unsigned base,
                 struct arm_operand offset)
{
    struct instruction *out = decoder->out;
    enum operation_kind kind = transfer->load ? OPERATION_LOAD : OPERATION_STORE;
    if (reg == ARM_PC && transfer->size != 4)
        decoder->invalid = true;
    if (reg == ARM_PC && transfer->load) {
        reg = REGISTER_TARGET;
        out->flow = transfer->rn == ARM_SP ? FLOW_RETURN : FLOW_JUMP_INDIRECT;
    } else if (reg == ARM_PC) { /* how far ahead a stored pc is depends on the core */
        kind = OPERATION_SCRIBBLE;
        reg = REGISTER_NONE;
        out->traits |= TRAIT_USES_PC;
        decoder->invalid |= decoder->thumb;
    }
    with_size(with_index(emit(out, kind, reg, base, offset.immediate), offset.reg, offset.shift),
              MIN(transfer->size, 4), transfer->is_signed);
}

static void move_pair(struct arm_decoder *decoder, const struct arm_transfer *transfer, unsigned base,
                      struct arm_operand offset)
{
    if (offset.reg != REGISTER_NONE || (transfer->load && transfer->rt == base)) {
        add(decoder->out, REGISTER_TEMPORARY, base, offset);
        base = REGISTER_TEMPORARY;
        offset = arm_constant(0);
    }
    if (transfer->load && transfer->rt == transfer->rt2)
        unpredictable(decoder);
    move(decoder, transfer, transfer->rt, base, offset);
    offset.immediate += 4;
    move(decoder, transfer, transfer->rt2, base, offset);
}

static bool transfers(const struct arm_transfer *transfer, unsigned reg)
{
    return reg == transfer->rt || (transfer->size == 8 && reg == transfer->rt2);
}

void arm_transfer(struct arm_decoder *decoder, struct arm_transfer transfer)
{
    struct instruction *out = decoder->out;
    unsigned base = read_base(decoder, transfer.rn);
    struct arm_operand offset = transfer.subtract ? negated(out, transfer.offset, 0) : transfer.offset;
    bool write_back = transfer.write_back || transfer.post_index;
    decoder->invalid |= write_back && transfer.rn == ARM_PC;
    if (write_back && transfers(&transfer, transfer.rn))
        unpredictable(decoder);
    if (transfer.post_index && transfer.load && transfers(&transfer, offset.reg)) {
        emit_add(out, REGISTER_TEMPORARY_2, offset.reg, 0);
        offset.reg = REGISTER_TEMPORARY_2;
    }
    if (write_back && !transfer.post_index)
        add(out, base, base, offset);
    if (transfer.size == 8)
        move_pair(decoder, &transfer, base, write_back ? arm_constant(0) : offset);
    else
        move(decoder, &transfer, transfer.rt, base, write_back ? arm_constant(0) : offset);
    if (transfer.post_index)
        add(out, base, base, offset);
    decoder->complete = true;
}

void arm_synchronize(struct arm_decoder *decoder, struct arm_transfer transfer, unsigned status)
{
    decoder->invalid = transfer.rt == ARM_PC || transfer.rn == ARM_PC;
    if (transfer.load || status == REGISTER_NONE) {
        arm_transfer(decoder, transfer);
    } else {
        emit_scribble(decoder->out, transfer.rn, transfer.offset.immediate, transfer.size);
        arm_clobber(decoder, status);
    }
    if (status != REGISTER_NONE)
        decoder->out->traits |= transfer.load ? TRAIT_LOAD_LINKED : TRAIT_STORE_CONDITIONAL;
    decoder->complete = false;
}

/* The base moves before a push and after a pop, so that no word in use is ever beyond it. */
void arm_block(struct arm_decoder *decoder, struct arm_block block)
{
    struct instruction *out = decoder->out;
    const struct arm_transfer each = {.rn = block.rn, .size = 4, .load = block.load};
    int32_t size = 4 * __builtin_popcount(block.list), step = block.decrement ? -size : size;
    int32_t offset = (block.decrement ? -size : 0) + (block.before != block.decrement ? 4 : 0);
    unsigned base = block.rn;
    bool lists_base = block.list & BIT(base), moves_first = block.write_back && !block.load && !lists_base;
    decoder->invalid = size == 0 || base == ARM_PC;
    if (lists_base && block.write_back && (block.load || block.list & (BIT(base) - 1)))
        unpredictable(decoder);
    if (lists_base && block.load) {
        emit_add(out, REGISTER_TEMPORARY, base, 0);
        base = REGISTER_TEMPORARY;
    }
    if (moves_first) {
        emit_add(out, base, base, step);
        offset -= step;
    }
    FOR_EACH_BIT (reg, block.list) {
        move(decoder, &each, (unsigned)reg, base, arm_constant((uint32_t)offset));
        offset += 4;
    }
    if (block.write_back && !moves_first)
        emit_add(out, base, base, step);
    if (out->flow == FLOW_JUMP_INDIRECT && block.rn == 11)
        out->flow = FLOW_RETURN; /* through an APCS frame */
    decoder->complete = true;
}

/* A hint that reads nothing, so it does the same anywhere. */
void arm_preload(struct arm_decoder *decoder)
{
    decoder->complete = true;
}

/* vld1 to vld4 and vst1 to vst4. Rm is the pc for no write-back, and SP for one by the size. */
void arm_vector_structure(struct arm_decoder *decoder)
{
    static const uint8_t vectors[16] = {4, 4, 4, 4, 3, 3, 3, 1, 2, 2, 2};
    unsigned rn = arm_register(decoder, 16), rm = arm_register(decoder, 0), scale = arm_field(decoder, 11, 10);
    unsigned size = 8U * vectors[arm_field(decoder, 11, 8)];
    if (arm_bit(decoder, 23))
        size = (arm_field(decoder, 9, 8) + 1) << (scale == 3 ? MIN(arm_field(decoder, 7, 6), 2) : scale);
    decoder->invalid = size == 0 || rn == ARM_PC;
    if (!arm_bit(decoder, 21))
        emit_scribble(decoder->out, rn, 0, size);
    if (rm != ARM_PC)
        add(decoder->out, rn, rn, rm == ARM_SP ? arm_constant(size) : arm_plain(decoder, rm));
}

static bool is_floating_point(const struct arm_decoder *decoder)
{
    return arm_field(decoder, 11, 9) == 5;
}

/* ldc and stc, which are also vldr, vstr, vldm, vstm, vpush and vpop. A literal's load is described because it shows
 * that those bytes are data. */
static void coprocessor_transfer(struct arm_decoder *decoder)
{
    struct instruction *out = decoder->out;
    bool before = arm_bit(decoder, 24), write_back = arm_bit(decoder, 21), load = arm_bit(decoder, 20);
    unsigned base = read_base(decoder, arm_register(decoder, 16)), distance = 4 * arm_field(decoder, 7, 0);
    unsigned size = before && !write_back ? 4U << arm_field(decoder, 8, 8) : distance;
    int64_t offset = arm_bit(decoder, 23) ? distance : -(int64_t)distance;
    decoder->invalid = write_back && base == REGISTER_TEMPORARY;
    if (write_back)
        emit_add(out, base, base, offset);
    if (!is_floating_point(decoder))
        return;
    if (load && base == REGISTER_TEMPORARY && size <= 8)
        with_size(emit_load(out, REGISTER_NONE, base, offset), size, false);
    int64_t start = (before ? offset : 0) - (write_back ? offset : 0);
    for (unsigned done = 0; !load && done < size; done += 128)
        emit_scribble(out, base, start + done, MIN(size - done, 128));
}

/* Bits 27 to 0 are the same in both instruction sets. */
void arm_coprocessor(struct arm_decoder *decoder)
{
    static const struct arm_encoding encodings[] = {
        {0x0ff00000, 0x0c500000, NULL, WRITES_12 | WRITES_16}, /* mrrc, vmov */
        {0x0ff00000, 0x0c400000, NULL, 0},
        {0xfe000b00, 0xfc000800, NULL, 0}, /* the vector extensions of ARMv8 */
        {0xfe000f00, 0xfc000d00, NULL, 0},
        {0xff000a00, 0xfe000800, NULL, 0},
        {0x0fa00000, 0x0c000000, NULL, IS_INVALID},
        {0x0e000000, 0x0c000000, coprocessor_transfer, 0},
        {0x0f10f010, 0x0e10f010, NULL, WRITES_FLAGS}, /* vmrs APSR_nzcv */
        {0x0f100010, 0x0e100010, NULL, WRITES_12},    /* mrc, vmov, vmrs */
        {0, 0, NULL, 0},
    };
    arm_dispatch(decoder, encodings);
    if (arm_field(decoder, 11, 8) < 8)
        unpredictable(decoder);
}
