/* PA-RISC 1.1, and 2.0 in narrow mode. Bits are numbered from the least significant here, unlike in the manual. The
 * plain additions and subtractions set carry bits that no operation gives, so they are never complete. */
#include "arch/opcode_table.h"
#include "arch/parisc/parisc.h"

enum {
    /* Where the register fields start. */
    R2 = 21, /* also the base of an address */
    R1 = 16, /* also an index */
    RT = 0,

    /* With an operand size. */
    STORES = 0x100,
    OPAQUE = 0x200,

    /* When a load or store moves its base. */
    KEEPS_BASE = 0,
    MOVES_BEFORE,
    MOVES_AFTER,

    /* With a branch. */
    NEGATED = 1,
    IMMEDIATE = 2,
    DOUBLEWORD = 4,

    GATEWAY_SPACE = 4, /* sr2, as the split space field writes it */
    GATEWAY_SIZE = 0x1000,
};

/* What the three-bit condition fields test. */
static const uint8_t comparison_conditions[] = {
    CONDITION_NEVER, CONDITION_EQUAL,          CONDITION_LESS,  CONDITION_LESS_OR_EQUAL,
    CONDITION_BELOW, CONDITION_BELOW_OR_EQUAL, CONDITION_OTHER, CONDITION_OTHER,
};
static const uint8_t reversed_conditions[] = {
    CONDITION_NEVER, CONDITION_EQUAL,          CONDITION_GREATER, CONDITION_GREATER_OR_EQUAL,
    CONDITION_ABOVE, CONDITION_ABOVE_OR_EQUAL, CONDITION_OTHER,   CONDITION_OTHER,
};
static const uint8_t shift_conditions[] = {
    CONDITION_NEVER,
    CONDITION_EQUAL,
    CONDITION_LESS,
    CONDITION_OTHER,
    CONDITION_ALWAYS,
    CONDITION_NOT_EQUAL,
    CONDITION_GREATER_OR_EQUAL,
    CONDITION_NOT_OTHER,
};

static unsigned reg(const struct fetched *in, unsigned field)
{
    unsigned number = fetched_bits(in, field + 4, field);
    return number ? number : REGISTER_NONE;
}

/* An immediate keeps its sign in its lowest bit. */
static int64_t low_signed(const struct fetched *in, unsigned high, unsigned low)
{
    return (int64_t)fetched_bits(in, high, low + 1) - (int64_t)(fetched_bits(in, low, low) << (high - low));
}

static unsigned condition_field(const struct fetched *in)
{
    return fetched_bits(in, 15, 13);
}

static void clobber(const struct fetched *in, unsigned field)
{
    if (reg(in, field) != REGISTER_NONE)
        emit_clobber(in->out, reg(in, field));
}

static void set_condition(const struct fetched *in, unsigned condition)
{
    in->out->condition = (uint8_t)condition;
    in->out->flags = REGISTER_LOCAL_FLAGS;
    if (condition >= CONDITION_OTHER)
        fetched_incomplete(in);
}

static void skip_next_if(const struct fetched *in, unsigned condition)
{
    if (condition == CONDITION_NEVER)
        return;
    set_condition(in, condition);
    in->out->flow = FLOW_JUMP;
    in->out->target = fetched_relative(in, 8);
    in->out->traits |= TRAIT_USES_PC;
}

/* For an instruction whose result is not described: only "never" and "always" can be told. */
static unsigned blind_condition(const struct fetched *in)
{
    return (condition_field(in) ? CONDITION_OTHER : CONDITION_NEVER) ^ fetched_bits(in, 12, 12);
}

/* Where a result goes. One that is only tested still needs a place. */
static unsigned result(const struct fetched *in, unsigned field)
{
    return reg(in, field) == REGISTER_NONE ? REGISTER_TEMPORARY : reg(in, field);
}

static unsigned test_result(const struct fetched *in, unsigned field, unsigned condition)
{
    if (condition > CONDITION_NEVER && condition < CONDITION_OTHER)
        emit_compare(in->out, REGISTER_LOCAL_FLAGS, result(in, field), 0, 0);
    return condition;
}

/* Whether a sum or a logical result is zero shows in the result; the other conditions may need the carry. */
static void skip_by_result(const struct fetched *in, unsigned field)
{
    unsigned condition = condition_field(in) == 1 ? CONDITION_EQUAL ^ fetched_bits(in, 12, 12) : blind_condition(in);
    skip_next_if(in, test_result(in, field, condition));
}

static void opaque_arithmetic(const struct fetched *in, unsigned field)
{
    clobber(in, field);
    skip_next_if(in, blind_condition(in));
}

static void opaque_shift(const struct fetched *in, unsigned field)
{
    clobber(in, field);
    fetched_incomplete(in);
    unsigned condition = shift_conditions[condition_field(in)];
    skip_next_if(in, condition > CONDITION_NEVER ? CONDITION_OTHER : condition);
}

static void load_offset(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_add(in->out, reg(in, R1), reg(in, R2), low_signed(in, 13, 0));
}

static void left_immediate(const struct fetched *in, unsigned adds)
{
    uint32_t left = fetched_bits(in, 0, 0) << 31 | fetched_bits(in, 11, 1) << 20 | fetched_bits(in, 15, 14) << 18 |
                    fetched_bits(in, 20, 16) << 13 | fetched_bits(in, 13, 12) << 11;
    if (adds)
        emit_add(in->out, PARISC_R1, reg(in, R2), sign_extend(left, 32));
    else
        emit_set(in->out, reg(in, R2), left);
}

static void add(const struct fetched *in, unsigned unused)
{
    (void)unused;
    with_index(emit_add(in->out, result(in, RT), reg(in, R2), 0), reg(in, R1), fetched_bits(in, 7, 6));
    skip_by_result(in, RT);
}

static void add_immediate(const struct fetched *in, unsigned traps)
{
    emit_add(in->out, result(in, R1), reg(in, R2), low_signed(in, 10, 0));
    if (!traps)
        skip_by_result(in, R1);
    else if (blind_condition(in) == CONDITION_ALWAYS)
        describe_trap(in, 0);
}

static void compute(const struct fetched *in, unsigned alu)
{
    if (alu == ALU_OR && reg(in, R2) == REGISTER_NONE)
        emit_add(in->out, result(in, RT), reg(in, R1), 0);
    else
        with_index(emit_alu(in->out, (enum alu)alu, result(in, RT), reg(in, R1), 0), reg(in, R2), 0);
    skip_by_result(in, RT);
}

/* An immediate is the left side of the manual's comparison, and the right side of ours. */
static unsigned compare(const struct fetched *in, bool with_immediate, int64_t constant)
{
    if (condition_field(in) == 0)
        return CONDITION_NEVER;
    if (with_immediate) {
        emit_compare(in->out, REGISTER_LOCAL_FLAGS, reg(in, R2), constant, 0);
        return reversed_conditions[condition_field(in)];
    }
    with_index(emit_compare(in->out, REGISTER_LOCAL_FLAGS, reg(in, R1), 0, 0), reg(in, R2), 0);
    return comparison_conditions[condition_field(in)];
}

static void compare_and_clear(const struct fetched *in, unsigned field)
{
    skip_next_if(in, compare(in, field == R1, low_signed(in, 10, 0)) ^ fetched_bits(in, 12, 12));
    emit_set(in->out, reg(in, field), 0);
}

static uint32_t field_mask(const struct fetched *in)
{
    return UINT32_MAX >> fetched_bits(in, 4, 0);
}

static void extract(const struct fetched *in, unsigned is_signed)
{
    unsigned shift = 31 - fetched_bits(in, 9, 5);
    unsigned length = 32 - fetched_bits(in, 4, 0);
    unsigned target = result(in, R1);
    if (shift + length > 32) {
        opaque_shift(in, R1);
        return;
    }
    if (shift == 0 && (length == 8 || length == 16)) {
        with_size(emit_add(in->out, target, reg(in, R2), 0), length / 8, is_signed);
    } else if (is_signed) {
        emit_alu(in->out, ALU_SHIFT_LEFT, target, reg(in, R2), 32 - shift - length);
        emit_alu(in->out, ALU_SHIFT_RIGHT_SIGNED, target, target, 32 - length);
    } else {
        emit_alu(in->out, ALU_SHIFT_RIGHT, target, reg(in, R2), shift);
        emit_alu(in->out, ALU_AND, target, target, field_mask(in));
    }
    skip_next_if(in, test_result(in, R1, shift_conditions[condition_field(in)]));
}

static void deposit_in_zeros(const struct fetched *in, unsigned with_immediate)
{
    unsigned shift = fetched_bits(in, 9, 5);
    unsigned target = result(in, R2);
    if (with_immediate) {
        emit_set(in->out, target, (uint32_t)(((uint32_t)low_signed(in, 20, 16) & field_mask(in)) << shift));
    } else if (field_mask(in) >= UINT32_MAX >> shift) {
        emit_alu(in->out, ALU_SHIFT_LEFT, target, reg(in, R1), shift);
    } else {
        emit_alu(in->out, ALU_AND, target, reg(in, R1), field_mask(in));
        emit_alu(in->out, ALU_SHIFT_LEFT, target, target, shift);
    }
    skip_next_if(in, test_result(in, R2, shift_conditions[condition_field(in)]));
}

static void deposit_immediate(const struct fetched *in, unsigned unused)
{
    (void)unused;
    uint32_t mask = field_mask(in) << fetched_bits(in, 9, 5);
    uint32_t bits = (uint32_t)low_signed(in, 20, 16) << fetched_bits(in, 9, 5) & mask;
    emit_alu(in->out, ALU_AND, result(in, R2), reg(in, R2), sign_extend(~mask, 32));
    if (bits)
        emit_alu(in->out, ALU_OR, result(in, R2), result(in, R2), sign_extend(bits, 32));
    skip_next_if(in, test_result(in, R2, shift_conditions[condition_field(in)]));
}

/* One load or store. `step` is what is added to the base: an index, an offset, or both zero. */
static void transfer(const struct fetched *in, unsigned form, unsigned data, unsigned moves, struct operation step)
{
    struct instruction *out = in->out;
    unsigned base = reg(in, R2);
    if (form & OPAQUE || fetched_bits(in, 15, 14))
        fetched_incomplete(in); /* or it names a space */
    if (form & STORES || !(form & OPAQUE)) {
        enum operation_kind kind = form & OPAQUE   ? OPERATION_SCRIBBLE
                                   : form & STORES ? OPERATION_STORE
                                                   : OPERATION_LOAD;
        struct operation *access = with_operand(emit(out, kind, form & OPAQUE ? REGISTER_NONE : data, base, 0), form);
        if (moves != MOVES_AFTER)
            with_index(access, step.index, step.shift)->immediate = step.immediate;
    }
    if (moves != KEEPS_BASE)
        with_index(emit_add(out, base, base, step.immediate), step.index, step.shift);
    if (moves != KEEPS_BASE && !(form & STORES) && data != REGISTER_NONE && (data == base || data == step.index)) {
        emit_clobber_mask(out, BIT(base) | BIT(data));
        fetched_incomplete(in);
    }
}

static struct operation by_offset(int64_t offset)
{
    return (struct operation){.index = REGISTER_NONE, .immediate = offset};
}

static void transfer_long(const struct fetched *in, unsigned form)
{
    transfer(in, form, reg(in, R1), KEEPS_BASE, by_offset(low_signed(in, 13, 0)));
}

/* The sign of the offset says when the base moves. */
static void transfer_modifying(const struct fetched *in, unsigned form)
{
    transfer(in, form, reg(in, R1), in->word & 1 ? MOVES_BEFORE : MOVES_AFTER, by_offset(low_signed(in, 13, 0)));
}

/* 2.0's second form of that, in which the sign means the opposite. */
static void transfer_modifying_reversed(const struct fetched *in, unsigned form)
{
    transfer(in, form, reg(in, R1), in->word & 1 ? MOVES_AFTER : MOVES_BEFORE, by_offset(low_signed(in, 13, 0) & -4));
}

static void transfer_float_long(const struct fetched *in, unsigned form)
{
    unsigned moves = fetched_bits(in, 26, 26) ? KEEPS_BASE : fetched_bits(in, 2, 2) ? MOVES_BEFORE : MOVES_AFTER;
    transfer(in, form, REGISTER_NONE, moves, by_offset(low_signed(in, 13, 0) & -4));
}

static void transfer_doubleword_long(const struct fetched *in, unsigned form)
{
    unsigned moves = !fetched_bits(in, 3, 3) ? KEEPS_BASE : fetched_bits(in, 2, 2) ? MOVES_BEFORE : MOVES_AFTER;
    transfer(in, form, REGISTER_NONE, moves, by_offset(low_signed(in, 13, 0) & -8));
    if (!(form & STORES) && !fetched_bits(in, 1, 1))
        clobber(in, R1);
}

/* The forms with an index or a five-bit offset. Only a store of a general register has its offset at the low end. */
static void transfer_short(const struct fetched *in, unsigned form)
{
    bool swapped = form & STORES && fetched_bits(in, 31, 26) == 3;
    bool scaled_or_before = fetched_bits(in, 13, 13);
    unsigned moves = fetched_bits(in, 5, 5) ? MOVES_AFTER : KEEPS_BASE;
    struct operation step = by_offset(swapped ? low_signed(in, 4, 0) : low_signed(in, 20, 16));
    if (!fetched_bits(in, 12, 12)) {
        step = (struct operation){.index = (uint8_t)reg(in, R1)};
        step.shift = scaled_or_before ? (uint8_t)__builtin_ctz(form) : 0;
    } else if (moves && scaled_or_before) {
        moves = MOVES_BEFORE;
    }
    transfer(in, form, form & OPAQUE ? REGISTER_NONE : reg(in, swapped ? R1 : RT), moves, step);
}

static void load_opaque(const struct fetched *in, unsigned size)
{
    transfer_short(in, size | OPAQUE);
    clobber(in, RT);
}

/* stby, which also rounds a base that it moves, and the cache and TLB instructions. */
static void clobber_moved_base(const struct fetched *in, unsigned also_result)
{
    if (fetched_bits(in, 5, 5))
        clobber(in, R2);
    if (also_result)
        clobber(in, RT);
}

/* The word offsets of 12, 17 and 22 bits share their low part, and have their sign in bit 0. */
static int64_t branch_offset(const struct fetched *in, unsigned bits)
{
    uint32_t words = fetched_bits(in, 25, 16) << 11 | fetched_bits(in, 2, 2) << 10 | fetched_bits(in, 12, 3);
    return 4 * ((int64_t)zero_extend(words, bits - 1) - (int64_t)((in->word & 1) << (bits - 1)));
}

static bool nullifies(const struct fetched *in)
{
    return fetched_bits(in, 1, 1);
}

/* With nullification, a forward branch skips its slot when it is taken, so it acts as if it had none. A backward one
 * skips its slot when it is not taken. */
static void branch_if(const struct fetched *in, unsigned condition)
{
    int64_t offset = branch_offset(in, 12);
    set_condition(in, condition);
    in->out->flow = FLOW_JUMP;
    in->out->target = fetched_relative(in, 8 + offset);
    in->out->delay = !nullifies(in) ? DELAY_ALWAYS : offset < 0 ? DELAY_IF_TAKEN : DELAY_NONE;
}

static void compare_and_branch(const struct fetched *in, unsigned form)
{
    if (form & DOUBLEWORD)
        branch_if(in, CONDITION_OTHER);
    else
        branch_if(in, compare(in, form & IMMEDIATE, low_signed(in, 20, 16)) ^ (form & NEGATED));
}

static void add_and_branch(const struct fetched *in, unsigned form)
{
    static const uint8_t conditions[] = {CONDITION_NEVER, CONDITION_EQUAL, CONDITION_OTHER};
    struct operation *sum =
        emit_add(in->out, result(in, R2), reg(in, R2), form & IMMEDIATE ? low_signed(in, 20, 16) : 0);
    if (!(form & IMMEDIATE))
        with_index(sum, reg(in, R1), 0);
    branch_if(in, test_result(in, R2, conditions[MIN(condition_field(in), 2)] ^ (form & NEGATED)));
}

static void move_and_branch(const struct fetched *in, unsigned form)
{
    emit_add(in->out, result(in, R2), form & IMMEDIATE ? REGISTER_NONE : reg(in, R1),
             form & IMMEDIATE ? low_signed(in, 20, 16) : 0);
    branch_if(in, test_result(in, R2, shift_conditions[condition_field(in)]));
}

/* Ends any unconditional branch. What follows a nullifying jump is not its slot, and may be the next function. A link
 * holds the privilege level too. */
static void leave(const struct fetched *in, enum flow flow, unsigned link)
{
    bool comes_back = link != REGISTER_NONE || flow == FLOW_SYSTEM_CALL;
    in->out->delay = !nullifies(in) ? DELAY_ALWAYS : comes_back ? DELAY_SKIPPED : DELAY_NONE;
    in->out->flow = (uint8_t)flow;
    if (link == REGISTER_NONE)
        return;
    in->out->flow = flow == FLOW_JUMP ? FLOW_CALL : FLOW_CALL_INDIRECT;
    in->out->link = (uint8_t)link;
    in->out->traits |= TRAIT_USES_PC;
    emit_set(in->out, link, fetched_relative(in, 8) | PARISC_PRIVILEGE_MASK);
}

static void branch_and_link(const struct fetched *in, unsigned bits)
{
    in->out->target = fetched_relative(in, 8 + branch_offset(in, bits));
    leave(in, FLOW_JUMP, bits == 22 ? PARISC_RP : reg(in, R2));
}

/* blr: to one of the pairs of instructions that follow. */
static void branch_into_table(const struct fetched *in, unsigned unused)
{
    (void)unused;
    in->out->target = fetched_relative(in, 8);
    if (reg(in, R1) != REGISTER_NONE)
        with_index(emit_add(in->out, REGISTER_TARGET, REGISTER_NONE, (int64_t)in->out->target), reg(in, R1), 3);
    leave(in, reg(in, R1) == REGISTER_NONE ? FLOW_JUMP : FLOW_JUMP_INDIRECT, reg(in, R2));
}

static void branch_through(const struct fetched *in, unsigned index, int64_t offset, unsigned link)
{
    unsigned base = reg(in, R2);
    bool returns = (base == PARISC_RP || base == PARISC_MILLICODE_RP) && index == REGISTER_NONE && offset == 0;
    with_index(emit_add(in->out, REGISTER_TARGET, base, offset), index, index == REGISTER_NONE ? 0 : 3);
    leave(in, returns ? FLOW_RETURN : FLOW_JUMP_INDIRECT, link);
}

static void branch_vectored(const struct fetched *in, unsigned link)
{
    branch_through(in, reg(in, R1), 0, link);
}

/* A system call is a call into the kernel's gateway page, whose slot usually loads the call's number. */
static void branch_external(const struct fetched *in, unsigned link)
{
    int64_t offset = branch_offset(in, 17);
    bool to_gateway =
        reg(in, R2) == REGISTER_NONE && condition_field(in) == GATEWAY_SPACE && offset >= 0 && offset < GATEWAY_SIZE;
    if (!to_gateway || link == REGISTER_NONE) {
        branch_through(in, REGISTER_NONE, offset, link);
        return;
    }
    leave(in, FLOW_SYSTEM_CALL, REGISTER_NONE);
    emit_clobber_mask(in->out, BIT(1) | BIT(20) | BIT(21) | BIT(22) | BIT(28) | BIT(29) | BIT(link));
}

static void read_pc(const struct fetched *in, unsigned field)
{
    emit_set(in->out, reg(in, field), in->address | PARISC_PRIVILEGE_MASK);
}

/* A row's mask and value. */
#define MAJOR(code) 0xfc000000, (uint32_t)(code) << 26
#define UNDER(code, mask, value) 0xfc000000 | (mask), (uint32_t)(code) << 26 | (value)

static const struct opcode opcodes[] = {
    {MAJOR(0x12), transfer_long, 4, EXACT, 0},
    {MAJOR(0x1a), transfer_long, 4 | STORES, EXACT, 0},
    {MAJOR(0x0d), load_offset, 0, EXACT, 0},
    {0xffffffff, 0x08000240, describe_nothing, 0, EXACT | TRAIT_PADDING, 0},
    {UNDER(0x02, 0xfe0, 0x240), compute, ALU_OR, EXACT, 0},
    {UNDER(0x3a, 0xe000, 0x0000), branch_and_link, 17, RELATIVE, 0},
    {MAJOR(0x20), compare_and_branch, 0, RELATIVE, 0},
    {MAJOR(0x21), compare_and_branch, IMMEDIATE, RELATIVE, 0},
    {MAJOR(0x22), compare_and_branch, NEGATED, RELATIVE, 0},
    {MAJOR(0x23), compare_and_branch, NEGATED | IMMEDIATE, RELATIVE, 0},
    {MAJOR(0x08), left_immediate, false, EXACT, 0},
    {MAJOR(0x0a), left_immediate, true, EXACT, 0},

    {UNDER(0x03, 0x3c0, 0x000), transfer_short, 1, EXACT, 0},
    {UNDER(0x03, 0x3c0, 0x040), transfer_short, 2, EXACT, 0},
    {UNDER(0x03, 0x3c0, 0x080), transfer_short, 4, EXACT, 0},
    {UNDER(0x03, 0x3c0, 0x0c0), load_opaque, 8, 0, 0},
    {UNDER(0x03, 0x380, 0x100), load_opaque, 8, 0, 0}, /* ldda, ldcd */
    {UNDER(0x03, 0x380, 0x180), load_opaque, 4, 0, 0}, /* ldwa, ldcw */
    {UNDER(0x03, 0x13c0, 0x1200), transfer_short, 1 | STORES, EXACT, 0},
    {UNDER(0x03, 0x13c0, 0x1240), transfer_short, 2 | STORES, EXACT, 0},
    {UNDER(0x03, 0x13c0, 0x1280), transfer_short, 4 | STORES, EXACT, 0},
    {UNDER(0x03, 0x13c0, 0x12c0), transfer_short, 8 | STORES | OPAQUE, 0, 0},
    {UNDER(0x03, 0x1300, 0x1300), clobber_moved_base, false, 0, 0},
    {MAJOR(0x10), transfer_long, 1, EXACT, 0},
    {MAJOR(0x11), transfer_long, 2, EXACT, 0},
    {MAJOR(0x18), transfer_long, 1 | STORES, EXACT, 0},
    {MAJOR(0x19), transfer_long, 2 | STORES, EXACT, 0},
    {MAJOR(0x13), transfer_modifying, 4, EXACT, 0},
    {MAJOR(0x1b), transfer_modifying, 4 | STORES, EXACT, 0},
    {UNDER(0x17, 6, 4), transfer_modifying_reversed, 4, EXACT, 0},
    {UNDER(0x1f, 6, 4), transfer_modifying_reversed, 4 | STORES, EXACT, 0},
    {0xf8000000, 0x58000000, transfer_float_long, 4 | OPAQUE, 0, 0},
    {0xf8000000, 0x78000000, transfer_float_long, 4 | OPAQUE | STORES, 0, 0},
    {MAJOR(0x14), transfer_doubleword_long, 8 | OPAQUE, 0, 0},
    {MAJOR(0x1c), transfer_doubleword_long, 8 | OPAQUE | STORES, 0, 0},
    {UNDER(0x09, 0x200, 0), transfer_short, 4 | OPAQUE, 0, 0},
    {UNDER(0x0b, 0x200, 0), transfer_short, 8 | OPAQUE, 0, 0},
    {MAJOR(0x09), transfer_short, 4 | OPAQUE | STORES, 0, 0},
    {MAJOR(0x0b), transfer_short, 8 | OPAQUE | STORES, 0, 0},

    {UNDER(0x02, 0xf20, 0xa00), add, 0, EXACT, 0}, /* add,l and shladd,l */
    {UNDER(0x02, 0x720, 0x600), add, 0, 0, 0},
    {UNDER(0x02, 0x7e0, 0x400), compute, ALU_SUBTRACT, 0, 0},
    {UNDER(0x02, 0xfe0, 0x200), compute, ALU_AND, EXACT, 0},
    {UNDER(0x02, 0xfe0, 0x280), compute, ALU_XOR, EXACT, 0},
    {UNDER(0x02, 0xfe0, 0x880), compare_and_clear, RT, EXACT, 0},
    {UNDER(0x02, 0x7c0, 0x4c0), clobber, RT, 0, 0}, /* these two trap on their condition, and skip nothing */
    {UNDER(0x02, 0xfc0, 0x9c0), clobber, RT, 0, 0},
    {MAJOR(0x02), opaque_arithmetic, RT, 0, 0},
    {UNDER(0x24, 0x800, 0), compare_and_clear, R1, EXACT, 0},
    {0xf8000000, 0x90000000, opaque_arithmetic, R1, 0, 0}, /* subi, and cmpiclr of a doubleword */
    {MAJOR(0x2c), add_immediate, true, 0, 0},
    {MAJOR(0x2d), add_immediate, false, 0, 0},

    {UNDER(0x34, 0x1c00, 0x1800), extract, false, EXACT, 0},
    {UNDER(0x34, 0x1c00, 0x1c00), extract, true, EXACT, 0},
    {UNDER(0x34, 0x1000, 0), opaque_shift, RT, 0, 0}, /* shrpw */
    {MAJOR(0x34), opaque_shift, R1, 0, 0},
    {MAJOR(0x36), opaque_shift, R1, 0, 0},
    {UNDER(0x35, 0x1c00, 0x0800), deposit_in_zeros, false, EXACT, 0},
    {UNDER(0x35, 0x1c00, 0x1800), deposit_in_zeros, true, EXACT, 0},
    {UNDER(0x35, 0x1c00, 0x1c00), deposit_immediate, 0, EXACT, 0},
    {MAJOR(0x35), opaque_shift, R2, 0, 0},
    {0xf8000000, 0xf0000000, opaque_shift, R2, 0, 0},
    {MAJOR(0x3e), clobber, RT, 0, 0}, /* on halfwords */

    {UNDER(0x3a, 0xfffd, 0xc000), branch_vectored, REGISTER_NONE, EXACT, 0},
    {UNDER(0x3a, 0x1ffffc, 0xd000), branch_vectored, REGISTER_NONE, 0, 0}, /* bve */
    {UNDER(0x3a, 0x1ffffc, 0xf000), branch_vectored, PARISC_RP, 0, 0},
    {UNDER(0x3a, 0xfffd, 0x4000), branch_into_table, 0, RELATIVE, 0},
    {UNDER(0x3a, 0xe001, 0x4001), describe_nothing, 0, 0, 0}, /* the branch target stack */
    {UNDER(0x3a, 0xe000, 0xa000), branch_and_link, 22, RELATIVE, 0},
    {UNDER(0x3a, 0xe000, 0x8000), branch_and_link, 22, TRAIT_USES_PC, 0},                  /* b,l,push */
    {UNDER(0x3a, 0xe000, 0x2000), branch_and_link, 17, TRAIT_USES_PC | TRAIT_UNLIKELY, 0}, /* gate */
    {MAJOR(0x38), branch_external, REGISTER_NONE, 0, 0},
    {MAJOR(0x39), branch_external, PARISC_MILLICODE_RP, TRAIT_USES_PC, 0},
    {MAJOR(0x28), add_and_branch, 0, RELATIVE, 0},
    {MAJOR(0x29), add_and_branch, IMMEDIATE, RELATIVE, 0},
    {MAJOR(0x2a), add_and_branch, NEGATED, RELATIVE, 0},
    {MAJOR(0x2b), add_and_branch, NEGATED | IMMEDIATE, RELATIVE, 0},
    {MAJOR(0x32), move_and_branch, 0, RELATIVE, 0},
    {MAJOR(0x33), move_and_branch, IMMEDIATE, RELATIVE, 0},
    {0xf8004000, 0xc0004000, branch_if, CONDITION_OTHER, TRAIT_USES_PC, 0}, /* bb */
    {0xdc000000, 0x9c000000, compare_and_branch, DOUBLEWORD, TRAIT_USES_PC, 0},
    {MAJOR(0x3b), compare_and_branch, DOUBLEWORD, TRAIT_USES_PC, 0},

    {0xffff1fe0, 0x30000420, skip_next_if, CONDITION_OTHER, 0, 0}, /* ftest */
    {0xffff1fff, 0x30000420, skip_next_if, CONDITION_OTHER, 0, 0},
    {0xf4000000, 0x30000000, describe_nothing, 0, 0, 0}, /* floating-point arithmetic */
    {0x7c000000, 0x18000000, describe_nothing, 0, 0, 0},
    {MAJOR(0x2e), describe_nothing, 0, 0, 0},

    {0xffffffff, 0, describe_trap, 0, TRAIT_PADDING, 0},
    {UNDER(0, 0x1fe0, 0), describe_trap, 0, 0, 0},    /* break */
    {0xffffffff, 0x04000000, describe_trap, 0, 0, 0}, /* iitlbp r0,(sr0,r0), with which glibc aborts */
    {0xffffffe0, 0x000014a0, read_pc, RT, RELATIVE, 0},
    {UNDER(0, 0xe0, 0xa0), clobber, RT, 0, 0},             /* mfsp, mfctl, ldsid */
    {UNDER(0, 0x1f1f, 0x1800), describe_nothing, 0, 0, 0}, /* mtsp, mtctl */
    {0xffefffff, 0x00000400, describe_nothing, 0, 0, 0},   /* sync */
    {0xffffffff, 0x00000c00, describe_exception_return, 0, TRAIT_UNLIKELY, 0},
    {UNDER(0, 0xfce0, 0x0c60), clobber, RT, TRAIT_UNLIKELY, 0}, /* ssm, rsm */
    {UNDER(0x01, 0x1fa0, 0x1180), clobber, RT, 0, 0},           /* probe */
    {UNDER(0x01, 0x1f80, 0x1300), clobber_moved_base, true, TRAIT_UNLIKELY, 0},
    {UNDER(0x01, 0x0e9f, 0x0280), clobber_moved_base, false, 0, 0}, /* cache flushes */
    {UNDER(0x01, 0x1f, 0), clobber_moved_base, false, TRAIT_UNLIKELY, 0},
};

enum status parisc_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                          struct instruction *out)
{
    struct fetched in;
    TRY(opcode_fetch_word(arch, code, at, out, &in));
    return opcode_describe(opcodes, COUNT_OF(opcodes), &in);
}
