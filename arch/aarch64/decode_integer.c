/* A64 data processing, with immediates and with registers. */
#include "arch/aarch64/decoder.h"

/* A second operand: (index << shift) + immediate. */
struct operand {
    unsigned index;
    unsigned shift;
    int64_t immediate;
};

static bool complete(struct instruction *out)
{
    out->traits |= TRAIT_COMPLETE;
    return true;
}

static struct operation *sized(struct operation *operation, uint32_t word)
{
    return with_size(operation, a64_size(word), false);
}

static A64_DECODER(address)
{
    uint64_t offset = (uint64_t)sign_extend(bit_field(word, 23, 5) << 2 | bit_field(word, 30, 29), 21);
    uint64_t value = a64_bit(word, 31) ? (at.address & ~UINT64_C(0xfff)) + (offset << 12) : at.address + offset;
    emit_set(out, a64_register(word, 0), value);
    out->traits |= TRAIT_USES_PC;
    return complete(out);
}

/* Adding a constant other than zero sets the flags as comparing with its negation does. */
static bool add_or_subtract(uint32_t word, struct instruction *out, unsigned rd, unsigned rn, struct operand right)
{
    bool subtracts = a64_bit(word, 30), sets_flags = a64_bit(word, 29);
    if (sets_flags && (subtracts || right.immediate != 0))
        with_index(
            emit_compare(out, REGISTER_FLAGS, rn, subtracts ? right.immediate : -right.immediate, a64_size(word)),
            right.index, right.shift);
    else if (sets_flags)
        emit_clobber(out, REGISTER_FLAGS);
    if (rd == REGISTER_NONE || (sets_flags && rd == AARCH64_SP))
        return true;
    struct operation *operation = subtracts && right.index != REGISTER_NONE
                                      ? emit_alu(out, ALU_SUBTRACT, rd, rn, 0)
                                      : emit_add(out, rd, rn, subtracts ? -right.immediate : right.immediate);
    sized(with_index(operation, right.index, right.shift), word);
    return sets_flags || complete(out);
}

static A64_DECODER(add_immediate)
{
    struct operand right = {REGISTER_NONE, 0, (int64_t)bit_field(word, 21, 10) << (a64_bit(word, 22) ? 12 : 0)};
    return add_or_subtract(word, out, a64_register_or_sp(word, 0), a64_register_or_sp(word, 5), right);
}

static A64_DECODER(add_extended)
{
    if (bit_field(word, 12, 10) > 4)
        return false;
    struct operand right = {a64_extended_rm(word, out), bit_field(word, 12, 10), 0};
    return add_or_subtract(word, out, a64_register_or_sp(word, 0), a64_register_or_sp(word, 5), right);
}

enum shift {
    SHIFT_LEFT,
    SHIFT_RIGHT,
    SHIFT_RIGHT_SIGNED,
    SHIFT_ROTATE
};

/* Rm shifted as bits 23 to 22 and 15 to 10 say. Only the low half counts in a 32-bit instruction. */
static struct operand shifted_rm(uint32_t word, struct instruction *out)
{
    unsigned rm = a64_register(word, 16), kind = bit_field(word, 23, 22), amount = bit_field(word, 15, 10);
    if (kind == SHIFT_LEFT || amount == 0)
        return (struct operand){rm, amount, 0};
    if (a64_size(word) == 4) {
        with_size(emit_add(out, REGISTER_TEMPORARY_2, rm, 0), 4, kind == SHIFT_RIGHT_SIGNED);
        rm = REGISTER_TEMPORARY_2;
    }
    emit_alu(out, kind == SHIFT_RIGHT_SIGNED ? ALU_SHIFT_RIGHT_SIGNED : ALU_SHIFT_RIGHT, REGISTER_TEMPORARY, rm,
             amount);
    if (kind == SHIFT_ROTATE)
        with_index(emit_alu(out, ALU_OR, REGISTER_TEMPORARY, REGISTER_TEMPORARY, 0), rm, a64_size(word) * 8 - amount);
    return (struct operand){REGISTER_TEMPORARY, 0, 0};
}

static bool shift_fits(uint32_t word)
{
    return bit_field(word, 15, 10) < a64_size(word) * 8;
}

static A64_DECODER(add_shifted)
{
    return bit_field(word, 23, 22) != SHIFT_ROTATE && shift_fits(word) &&
           add_or_subtract(word, out, a64_register(word, 0), a64_register(word, 5), shifted_rm(word, out));
}

static bool logical(uint32_t word, struct instruction *out, unsigned rd, struct operand right)
{
    static const uint8_t alus[] = {ALU_AND, ALU_OR, ALU_XOR, ALU_AND};
    unsigned kind = bit_field(word, 30, 29), rn = a64_register(word, 5);
    bool moves = alus[kind] == ALU_OR && rn == REGISTER_NONE, sets_flags = kind == 3;
    if (sets_flags)
        emit_clobber(out, REGISTER_FLAGS);
    if (sets_flags && a64_register(word, 0) == REGISTER_NONE)
        return true;
    if (moves && right.index == REGISTER_NONE)
        emit_set(out, rd, zero_extend((uint64_t)right.immediate, a64_size(word) * 8));
    else if (moves && right.shift == 0)
        sized(emit_add(out, rd, right.index, 0), word);
    else
        sized(with_index(emit_alu(out, alus[kind], rd, rn, right.immediate), right.index, right.shift), word);
    return sets_flags || complete(out);
}

static A64_DECODER(logical_shifted)
{
    if (!shift_fits(word))
        return false;
    struct operand right = shifted_rm(word, out);
    if (a64_bit(word, 21)) {
        with_index(emit_alu(out, ALU_SUBTRACT, REGISTER_TEMPORARY, REGISTER_NONE, 1), right.index, right.shift);
        right = (struct operand){REGISTER_TEMPORARY, 0, 0};
    }
    return logical(word, out, a64_register(word, 0), right);
}

/* The immediate is a run of ones, rotated within an element of 2 to 64 bits, and repeated. */
static A64_DECODER(logical_immediate)
{
    unsigned selector = bit_field(word, 22, 22) << 6 | bit_field(~word, 15, 10);
    if (selector < 2)
        return false;
    unsigned width = 1U << (31 - __builtin_clz(selector));
    unsigned ones = (bit_field(word, 15, 10) & (width - 1)) + 1, rotation = bit_field(word, 21, 16) & (width - 1);
    if (ones == width || width > a64_size(word) * 8)
        return false;
    uint64_t value = BIT(ones) - 1;
    if (rotation)
        value = zero_extend(value >> rotation | value << (width - rotation), width);
    for (; width < 64; width *= 2)
        value |= value << width;
    return logical(word, out, a64_register_or_sp(word, 0),
                   (struct operand){REGISTER_NONE, 0, (int64_t)zero_extend(value, a64_size(word) * 8)});
}

static A64_DECODER(move_wide)
{
    enum {
        INVERTED,
        UNALLOCATED,
        ZEROED,
        KEPT
    };
    unsigned kind = bit_field(word, 30, 29), shift = bit_field(word, 22, 21) * 16, rd = a64_register(word, 0);
    uint64_t value = (uint64_t)bit_field(word, 20, 5) << shift;
    if (kind == UNALLOCATED || shift >= a64_size(word) * 8)
        return false;
    if (kind == KEPT) {
        emit_alu(out, ALU_AND, REGISTER_TEMPORARY, rd, (int64_t) ~(UINT64_C(0xffff) << shift));
        sized(emit_alu(out, ALU_OR, rd, REGISTER_TEMPORARY, (int64_t)value), word);
    } else {
        emit_set(out, rd, zero_extend(kind == INVERTED ? ~value : value, a64_size(word) * 8));
    }
    return complete(out);
}

/* Gives a register that holds `width` bits of `reg` from bit `low`, extended to 64. */
static unsigned extract(struct instruction *out, unsigned reg, unsigned low, unsigned width, bool is_signed)
{
    if (low == 0 && (width == 8 || width == 16 || width == 32)) {
        with_size(emit_add(out, REGISTER_TEMPORARY, reg, 0), width / 8, is_signed);
    } else if (is_signed) {
        emit_alu(out, ALU_SHIFT_LEFT, REGISTER_TEMPORARY, reg, 64 - low - width);
        emit_alu(out, ALU_SHIFT_RIGHT_SIGNED, REGISTER_TEMPORARY, REGISTER_TEMPORARY, 64 - width);
    } else {
        emit_alu(out, ALU_SHIFT_RIGHT, REGISTER_TEMPORARY, reg, low);
        emit_alu(out, ALU_AND, REGISTER_TEMPORARY, REGISTER_TEMPORARY, (int64_t)zero_extend(UINT64_MAX, width));
    }
    return REGISTER_TEMPORARY;
}

/* sbfm, bfm and ubfm, which are also the shifts by a constant and the extensions. */
static A64_DECODER(bit_field_move)
{
    enum {
        SIGNED,
        INSERT,
        UNSIGNED,
        UNALLOCATED
    };
    unsigned kind = bit_field(word, 30, 29), rotation = bit_field(word, 21, 16), top = bit_field(word, 15, 10);
    unsigned bits = a64_size(word) * 8, rd = a64_register(word, 0), source = a64_register(word, 5);
    if (kind == UNALLOCATED || a64_bit(word, 22) != a64_bit(word, 31) || rotation >= bits || top >= bits)
        return false;
    if (kind == INSERT)
        return a64_writes_rd(word, at, out);
    if (top >= rotation) {
        sized(emit_add(out, rd, extract(out, source, rotation, top - rotation + 1, kind == SIGNED), 0), word);
    } else {
        if (top + 1 != rotation)
            source = extract(out, source, 0, top + 1, kind == SIGNED);
        sized(with_index(emit_add(out, rd, REGISTER_NONE, 0), source, bits - rotation), word);
    }
    return complete(out);
}

static A64_DECODER(writes_rd_or_sp)
{
    emit_clobber(out, a64_register_or_sp(word, 0));
    return true;
}

const struct a64_encoding a64_immediate_encodings[] = {
    {0x1f800000, 0x11000000, add_immediate},
    {0x1f000000, 0x10000000, address},
    {0x1f800000, 0x12800000, move_wide},
    {0x1f800000, 0x12000000, logical_immediate},
    {0x1f800000, 0x13000000, bit_field_move},
    {0x7fa00000, 0x13800000, a64_writes_rd},   /* extr */
    {0xbfc00000, 0x91800000, writes_rd_or_sp}, /* addg, subg */
    {0x7ff00000, 0x11c00000, a64_writes_rd},   /* smax, umin */
    {0, 0, a64_unallocated},
};

const struct a64_encoding a64_register_encodings[] = {
    {0x1f000000, 0x0a000000, logical_shifted},
    {0x1f200000, 0x0b000000, add_shifted},
    {0x1fe00000, 0x0b200000, add_extended},
    {0x3fe00800, 0x1a800000, a64_writes_rd},           /* csel */
    {0x7f000000, 0x1b000000, a64_writes_rd},           /* multiplications */
    {0x3fe00410, 0x3a400000, a64_writes_flags},        /* ccmp */
    {0x3fe0fc00, 0x1a000000, a64_writes_rd},           /* adc, sbc */
    {0x3fe0fc00, 0x3a000000, a64_writes_rd_and_flags}, /* adcs, sbcs */
    {0x7fe00000, 0x3a000000, a64_writes_flags},        /* rmif, setf */
    {0xffff8000, 0xdac10000, a64_no_effect},           /* pac, aut, xpac: the pointer means what it did */
    {0xffe0fc00, 0x9ac01000, writes_rd_or_sp},         /* irg */
    {0xffe0fc00, 0xbac00000, a64_writes_rd_and_flags}, /* subps */
    {0x3fe00000, 0x1ac00000, a64_writes_rd},           /* one or two sources */
    {0, 0, a64_unallocated},
};
