/* Power ISA 3.1. Bits are numbered from the least significant here, unlike in the manual. An
 * instruction that reads or writes the condition register or XER is never complete: no operation gives their bits. */
#include "arch/opcode_table.h"
#include "arch/powerpc/powerpc.h"

enum {
    /* Where the register fields start. RT is also RS, the source of a store or of a logical operation. */
    RT = 21,
    RA = 16,
    RB = 11,

    /* With an operand size: how memory is addressed, and what is moved. */
    UPDATES = 0x100,
    INDEXED = 0x200,
    LOW_2_BITS_OFF = 0x400,
    LOW_4_BITS_OFF = 0x800,
    STORES = 0x1000,
    OPAQUE = 0x2000, /* a floating-point or vector register, or reversed bytes */

    /* With an `enum alu`. */
    ALU_MASK = 0xff,
    SHIFTED = 0x100,
    RECORDS = 0x200,

    PREFIX_OPCODE = 1,
    TRACEBACK_SIZE = 12, /* of the part that every such table has */
};

#define ALL_FLAGS (UINT64_C(0xff) << REGISTER_FLAGS)

static unsigned reg(const struct fetched *in, unsigned field)
{
    return fetched_bits(in, field + 4, field);
}

/* As a base, r0 means zero. */
static unsigned base(const struct fetched *in)
{
    return reg(in, RA) ? reg(in, RA) : REGISTER_NONE;
}

static int64_t immediate(const struct fetched *in)
{
    return sign_extend(in->word, 16);
}

static unsigned flags_field(const struct fetched *in)
{
    return REGISTER_FLAGS + fetched_bits(in, 25, 23);
}

static void record(const struct fetched *in, unsigned field)
{
    emit_compare(in->out, REGISTER_FLAGS, reg(in, field), 0, 0);
    fetched_incomplete(in);
}

/* The forms with a dot also compare their result with zero. */
static void record_if_dotted(const struct fetched *in, unsigned field)
{
    if (in->word & 1)
        record(in, field);
}

static void clobber(const struct fetched *in, unsigned field)
{
    emit_clobber(in->out, reg(in, field));
}

static void clobber_dotted(const struct fetched *in, unsigned field)
{
    clobber(in, field);
    record_if_dotted(in, field);
}

static void clobber_pair(const struct fetched *in, unsigned field)
{
    emit_clobber_mask(in->out, BIT(reg(in, field)) | BIT(reg(in, field) ^ 1));
}

/* The string loads wrap around after r31. */
static void clobber_all(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_clobber_mask(in->out, UINT32_MAX);
}

static void clobber_flags(const struct fetched *in, unsigned all)
{
    emit_clobber_mask(in->out, all ? ALL_FLAGS : BIT(flags_field(in)));
}

static void add_immediate(const struct fetched *in, unsigned shift)
{
    emit_add(in->out, reg(in, RT), base(in), immediate(in) * (1 << shift));
}

static void add_carrying(const struct fetched *in, unsigned records)
{
    emit_add(in->out, reg(in, RT), reg(in, RA), immediate(in));
    if (records)
        record(in, RT);
}

static void add_to_pc(const struct fetched *in, unsigned unused)
{
    (void)unused;
    uint32_t high = fetched_bits(in, 15, 6) << 6 | fetched_bits(in, 20, 16) << 1 | (in->word & 1);
    emit_set(in->out, reg(in, RT), fetched_relative(in, 4 + sign_extend(high, 16) * 0x10000));
}

static void add(const struct fetched *in, unsigned unused)
{
    (void)unused;
    with_index(emit_add(in->out, reg(in, RT), reg(in, RA), 0), reg(in, RB), 0);
    record_if_dotted(in, RT);
}

static void subtract_from(const struct fetched *in, unsigned negates)
{
    with_index(emit_alu(in->out, ALU_SUBTRACT, reg(in, RT), negates ? REGISTER_NONE : reg(in, RB), 0), reg(in, RA), 0);
    record_if_dotted(in, RT);
}

static void logic_immediate(const struct fetched *in, unsigned form)
{
    int64_t constant = (int64_t)fetched_bits(in, 15, 0) << (form & SHIFTED ? 16 : 0);
    if (constant == 0 && (form & ALU_MASK) != ALU_AND)
        emit_add(in->out, reg(in, RA), reg(in, RT), 0);
    else
        emit_alu(in->out, (enum alu)(form & ALU_MASK), reg(in, RA), reg(in, RT), constant);
    if (form & RECORDS)
        record(in, RA);
}

static void logic(const struct fetched *in, unsigned alu)
{
    if (alu == ALU_OR && reg(in, RT) == reg(in, RB))
        emit_add(in->out, reg(in, RA), reg(in, RT), 0);
    else
        with_index(emit_alu(in->out, (enum alu)alu, reg(in, RA), reg(in, RT), 0), reg(in, RB), 0);
    record_if_dotted(in, RA);
}

static void extend(const struct fetched *in, unsigned size)
{
    with_size(emit_add(in->out, reg(in, RA), reg(in, RT), 0), size, true);
    record_if_dotted(in, RA);
}

static void keep_bits(struct instruction *out, unsigned result, unsigned source, uint64_t mask)
{
    if (mask == UINT8_MAX || mask == UINT16_MAX || mask == UINT32_MAX)
        with_size(emit_add(out, result, source, 0), (unsigned)__builtin_popcountll(mask) / 8, false);
    else
        emit_alu(out, ALU_AND, result, source, (int64_t)mask);
}

/* A rotation under a mask is a shift, if the mask keeps only bits that wrapped or only bits that did not. */
static void rotate(const struct fetched *in, unsigned width, unsigned count, uint64_t mask)
{
    uint64_t wrapped = BIT(count) - 1;
    unsigned result = reg(in, RA);
    unsigned source = reg(in, RT);
    if (mask && (mask & wrapped) == 0) {
        if (count == 0 || mask != arch_wrap(in->arch, ~wrapped)) {
            keep_bits(in->out, result, source, mask >> count);
            source = result;
        }
        if (count)
            emit_alu(in->out, ALU_SHIFT_LEFT, result, source, count);
    } else if (mask && (mask & ~wrapped) == 0) {
        with_size(emit_alu(in->out, ALU_SHIFT_RIGHT, result, source, width - count), width / 8, false);
        if (mask != wrapped)
            keep_bits(in->out, result, result, mask);
    } else {
        clobber(in, RA);
        fetched_incomplete(in);
    }
    record_if_dotted(in, RA);
}

/* The manual's MASK, or 0 where that would wrap around. */
static uint64_t mask_between(unsigned first, unsigned last)
{
    return UINT64_MAX >> first & UINT64_MAX << (63 - last);
}

static void rotate_word(const struct fetched *in, unsigned unused)
{
    (void)unused;
    rotate(in, 32, reg(in, RB), mask_between(32 + fetched_bits(in, 10, 6), 32 + fetched_bits(in, 5, 1)));
}

static void rotate_doubleword(const struct fetched *in, unsigned unused)
{
    (void)unused;
    unsigned count = fetched_bits(in, 1, 1) << 5 | reg(in, RB);
    unsigned edge = fetched_bits(in, 5, 5) << 5 | fetched_bits(in, 10, 6);
    const uint64_t masks[] = {mask_between(edge, 63), mask_between(0, edge), mask_between(edge, 63 - count), 0};
    rotate(in, 64, count, masks[fetched_bits(in, 3, 2)]); /* rldicl, rldicr, rldic, rldimi */
}

static struct operation *compare(const struct fetched *in, int64_t constant, bool is_signed)
{
    unsigned size = fetched_bits(in, 21, 21) ? 8 : 4;
    return with_size(emit_compare(in->out, flags_field(in), reg(in, RA), constant, size), size, is_signed);
}

static void compare_immediate(const struct fetched *in, unsigned is_signed)
{
    compare(in, is_signed ? immediate(in) : fetched_bits(in, 15, 0), is_signed);
}

static void compare_register(const struct fetched *in, unsigned is_signed)
{
    with_index(compare(in, 0, is_signed), reg(in, RB), 0);
}

static void transfer_at(const struct fetched *in, unsigned form, unsigned from, int64_t offset)
{
    struct instruction *out = in->out;
    unsigned index = form & INDEXED ? reg(in, RB) : REGISTER_NONE;
    if (form & STORES) {
        enum operation_kind kind = form & OPAQUE ? OPERATION_SCRIBBLE : OPERATION_STORE;
        with_operand(with_index(emit(out, kind, form & OPAQUE ? REGISTER_NONE : reg(in, RT), from, offset), index, 0),
                     form);
    }
    if (form & UPDATES) {
        with_index(emit_add(out, from, from, offset), index, 0);
        index = REGISTER_NONE;
        offset = 0;
    }
    if (!(form & (STORES | OPAQUE)))
        with_operand(with_index(emit_load(out, reg(in, RT), from, offset), index, 0), form);
    if (form & OPAQUE || (form & UPDATES && from == REGISTER_NONE))
        fetched_incomplete(in);
}

static void transfer(const struct fetched *in, unsigned form)
{
    int64_t unit = form & LOW_4_BITS_OFF ? 16 : form & LOW_2_BITS_OFF ? 4 : 1;
    transfer_at(in, form, base(in), form & INDEXED ? 0 : immediate(in) & -unit);
}

/* Primary opcodes 32 to 55 come in pairs, of which the second updates its base. */
static unsigned transfer_form(unsigned number)
{
    static const uint16_t forms[] = {
        4,      1,      4 | STORES,          1 | STORES,          2, 2 | OPERAND_SIGNED, 2 | STORES, 0,
        OPAQUE, OPAQUE, 4 | STORES | OPAQUE, 8 | STORES | OPAQUE,
    };
    return forms[number / 2] | (number % 2 ? UPDATES : 0);
}

/* Their indexed forms are numbered in the same order. */
static void transfer_by_number(const struct fetched *in, unsigned indexed)
{
    transfer(in, transfer_form(indexed ? fetched_bits(in, 10, 6) : fetched_bits(in, 30, 26)) | indexed);
}

/* lmw and stmw, up to r31. Only 32-bit code has a use for them, and a load may not replace its own base. */
static void transfer_many(const struct fetched *in, unsigned stores)
{
    unsigned first = reg(in, RT);
    for (unsigned number = first; number < 32; number++) {
        int64_t offset = immediate(in) + 4 * (int64_t)(number - first);
        with_operand(emit(in->out, stores ? OPERATION_STORE : OPERATION_LOAD, number, base(in), offset), 4);
    }
    if (in->arch->address_size == 8 || (!stores && reg(in, RA) >= first)) {
        in->out->traits |= TRAIT_UNLIKELY;
        fetched_incomplete(in);
    }
}

static void store_conditional(const struct fetched *in, unsigned size)
{
    transfer(in, size | INDEXED | STORES | OPAQUE);
    emit_clobber(in->out, REGISTER_FLAGS);
}

static void move_from(const struct fetched *in, unsigned special)
{
    emit_add(in->out, reg(in, RT), special, 0);
}

static void move_to(const struct fetched *in, unsigned special)
{
    emit_add(in->out, special, reg(in, RT), 0);
}

static bool link_if_asked(const struct fetched *in)
{
    if (!(in->word & 1))
        return false;
    emit_set(in->out, POWERPC_LR, fetched_relative(in, 4));
    in->out->link = POWERPC_LR;
    in->out->traits |= TRAIT_USES_PC;
    return true;
}

/* The BO and BI fields. */
static void test_condition(const struct fetched *in)
{
    static const uint8_t when_set[] = {CONDITION_LESS, CONDITION_GREATER, CONDITION_EQUAL, CONDITION_OTHER};
    struct instruction *out = in->out;
    bool tests_bit = !fetched_bits(in, 25, 25);
    bool counts = !fetched_bits(in, 23, 23);
    if (counts) {
        emit_add(out, POWERPC_CTR, POWERPC_CTR, -1);
        emit_compare(out, REGISTER_LOCAL_FLAGS, POWERPC_CTR, 0, 0);
        out->flags = REGISTER_LOCAL_FLAGS;
        out->condition = fetched_bits(in, 22, 22) ? CONDITION_EQUAL : CONDITION_NOT_EQUAL;
    }
    if (tests_bit) {
        out->flags = (uint8_t)(REGISTER_FLAGS + fetched_bits(in, 20, 18));
        out->condition = counts ? CONDITION_OTHER : when_set[fetched_bits(in, 17, 16)] ^ !fetched_bits(in, 24, 24);
        fetched_incomplete(in);
    }
}

static void branch(const struct fetched *in, unsigned offset_bits)
{
    int64_t offset = sign_extend(in->word & ~3U, offset_bits);
    if (offset_bits == 16)
        test_condition(in);
    in->out->target = in->word & 2 ? arch_wrap(in->arch, (uint64_t)offset) : fetched_relative(in, offset);
    in->out->flow = link_if_asked(in) ? FLOW_CALL : FLOW_JUMP;
}

/* The manual sets this form of bcl aside for reading the pc, and the CPU predicts no return to it. It may jump
 * over data, whose address it so gets. */
static void read_pc(const struct fetched *in, unsigned distance)
{
    emit_set(in->out, POWERPC_LR, fetched_relative(in, 4));
    if (distance > 4) {
        in->out->flow = FLOW_JUMP;
        in->out->target = fetched_relative(in, distance);
    }
}

static void branch_register(const struct fetched *in, unsigned source)
{
    if (source == REGISTER_NONE)
        emit_clobber(in->out, REGISTER_TARGET);
    else
        emit_add(in->out, REGISTER_TARGET, source, 0);
    test_condition(in);
    if (link_if_asked(in))
        in->out->flow = FLOW_CALL_INDIRECT;
    else
        in->out->flow = source == POWERPC_LR ? FLOW_RETURN : FLOW_JUMP_INDIRECT;
}

/* Linux may change r0, r3 to r12, CTR and the flags; scv also takes LR. */
static void system_call(const struct fetched *in, unsigned vectored)
{
    in->out->flow = FLOW_SYSTEM_CALL;
    emit_clobber_mask(in->out, 0x1ff9 | BIT(POWERPC_CTR) | ALL_FLAGS | (vectored ? BIT(POWERPC_LR) : 0));
}

enum {
    BLIND_STORE = INDEXED | STORES | OPAQUE,
};

/* A row's mask and value. Opcode 31's ten-bit extended opcodes form columns by their low five bits, and the members of
 * a column write the same field. */
#define PRIMARY(code) 0xfc000000, (uint32_t)(code) << 26
#define UNDER(code, mask, value) 0xfc000000 | (mask), (uint32_t)(code) << 26 | (value)
#define EXTENDED(code) 0x7fe, (code) << 1
#define COLUMN(code) 0x3e, (code) << 1
#define SPECIAL_REGISTER(code, number) 0x1ffffe, (number) << 16 | (code) << 1

static const struct opcode opcode_31[] = {
    {EXTENDED(444), logic, ALU_OR, EXACT, 0},
    {EXTENDED(266), add, 0, EXACT, 0},
    {EXTENDED(40), subtract_from, false, EXACT, 0},
    {EXTENDED(104), subtract_from, true, EXACT, 0},
    {EXTENDED(0), compare_register, true, 0, 0},
    {EXTENDED(32), compare_register, false, 0, 0},
    {SPECIAL_REGISTER(339, 8), move_from, POWERPC_LR, EXACT, 0},
    {SPECIAL_REGISTER(339, 9), move_from, POWERPC_CTR, EXACT, 0},
    {SPECIAL_REGISTER(467, 8), move_to, POWERPC_LR, EXACT, 0},
    {SPECIAL_REGISTER(467, 9), move_to, POWERPC_CTR, EXACT, 0},
    {EXTENDED(986), extend, 4, EXACT, 0},
    {EXTENDED(922), extend, 2, EXACT, 0},
    {EXTENDED(954), extend, 1, EXACT, 0},
    {EXTENDED(28), logic, ALU_AND, EXACT, 0},
    {EXTENDED(316), logic, ALU_XOR, EXACT, 0},
    {0x3a, 0x30, clobber_dotted, RA, 0, 0}, /* columns 24 and 26: shifts and counts */
    {COLUMN(27), clobber_dotted, RA, 0, 0},
    {COLUMN(28), clobber_dotted, RA, 0, 0},
    {0x38, 0x10, clobber_dotted, RT, 0, 0}, /* columns 8 to 11: arithmetic */
    {COLUMN(15), clobber, RT, 0, 0},        /* isel */

    {EXTENDED(21), transfer, 8 | INDEXED, EXACT, 0},
    {EXTENDED(53), transfer, 8 | INDEXED | UPDATES, EXACT, 0},
    {EXTENDED(149), transfer, 8 | INDEXED | STORES, EXACT, 0},
    {EXTENDED(181), transfer, 8 | INDEXED | STORES | UPDATES, EXACT, 0},
    {EXTENDED(341), transfer, 4 | OPERAND_SIGNED | INDEXED, EXACT, 0},
    {EXTENDED(373), transfer, 4 | OPERAND_SIGNED | INDEXED | UPDATES, EXACT, 0},
    {0x77e, 533 << 1, clobber_all, 0, TRAIT_UNLIKELY, 0},   /* lswx, lswi */
    {0x13e, 0x12a, describe_nothing, 0, TRAIT_UNLIKELY, 0}, /* string and cache-inhibited stores */
    {COLUMN(21), clobber, RT, TRAIT_UNLIKELY, 0},
    {0x7be, 471 << 1, NULL, 0, 0, 0},
    {0x73e, 919 << 1, transfer, 4 | BLIND_STORE, 0, 0}, /* stfdpx, stfiwx */
    {0x73e, 791 << 1, describe_nothing, 0, 0, 0},       /* lfdpx, lfiwax, lfiwzx */
    {COLUMN(23), transfer_by_number, INDEXED, EXACT, 0},

    {0x73e, 20 << 1, clobber, RT, TRAIT_LOAD_LINKED, 0},
    {EXTENDED(276), clobber_pair, RT, TRAIT_LOAD_LINKED, 0},
    {EXTENDED(694), store_conditional, 1, TRAIT_STORE_CONDITIONAL, 0},
    {EXTENDED(726), store_conditional, 2, TRAIT_STORE_CONDITIONAL, 0},
    {EXTENDED(150), store_conditional, 4, TRAIT_STORE_CONDITIONAL, 0},
    {EXTENDED(214), store_conditional, 8, TRAIT_STORE_CONDITIONAL, 0},
    {EXTENDED(182), store_conditional, 16, TRAIT_STORE_CONDITIONAL, 0},
    {EXTENDED(532), clobber, RT, 0, 0}, /* with bytes reversed */
    {EXTENDED(534), clobber, RT, 0, 0},
    {EXTENDED(790), clobber, RT, 0, 0},
    {EXTENDED(660), transfer, 8 | BLIND_STORE, 0, 0},
    {EXTENDED(662), transfer, 4 | BLIND_STORE, 0, 0},
    {EXTENDED(918), transfer, 2 | BLIND_STORE, 0, 0},
    {COLUMN(22), describe_nothing, 0, 0, 0},      /* caches and barriers */
    {0x73e, 658 << 1, describe_nothing, 0, 0, 0}, /* hashst, hashchk */

    {0x5fe, 231 << 1, transfer, 16 | BLIND_STORE, 0, 0}, /* stvx */
    {EXTENDED(396), transfer, 16 | BLIND_STORE, 0, 0},   /* stxvx */
    {0x73e, 908 << 1, transfer, 16 | BLIND_STORE, 0, 0}, /* stxvd2x and its kin */
    {0x13c, 0x118, transfer, 1 | BLIND_STORE, 0, 0},     /* the other VSX stores */
    {0x13e, 0x10e, transfer, 1 | BLIND_STORE, 0, 0},     /* of one element */
    {0x3c, 0x18, describe_nothing, 0, 0, 0},             /* VSX loads */
    {COLUMN(7), describe_nothing, 0, 0, 0},
    {0x7be, 582 << 1, clobber, RT, 0, 0}, /* lwat, ldat */
    {0x7be, 6 << 1, describe_nothing, 0, 0, 0},
    {COLUMN(6), clobber_flags, true, 0, 0},
    {0x77e, 51 << 1, clobber, RA, 0, 0},       /* mfvsrd, mfvsrwz */
    {EXTENDED(307), clobber, RA, 0, 0},        /* mfvsrld */
    {0x53e, 0x126, describe_nothing, 0, 0, 0}, /* to a vector or special register */
    {COLUMN(19), clobber_dotted, RT, 0, 0},

    {0x3e0077e, 0x3e00008, describe_trap, 0, 0, 0}, /* trap */
    {0x77e, 4 << 1, describe_nothing, 0, 0, 0},     /* conditional traps */
    {0x5be, 128 << 1, clobber, RT, 0, 0},           /* setb, setbc */
    {0x7be, 448 << 1, clobber, RT, 0, 0},           /* setnbc */
    {COLUMN(0), clobber_flags, false, 0, 0},
    {EXTENDED(302), clobber, RT, 0, 0},         /* mfbhrbe */
    {COLUMN(14), clobber_flags, true, 0, 0},    /* transactions */
    {EXTENDED(144), clobber_flags, true, 0, 0}, /* mtcrf */
    {EXTENDED(177), describe_nothing, 0, 0, 0}, /* matrix accumulators */
    {EXTENDED(30), describe_nothing, 0, 0, 0},  /* wait */
    {COLUMN(18), describe_nothing, 0, TRAIT_UNLIKELY, 0},
};

static const struct opcode others[] = {
    {PRIMARY(14), add_immediate, 0, EXACT, 0},
    {UNDER(58, 3, 0), transfer, 8 | LOW_2_BITS_OFF, EXACT, 0},
    {UNDER(62, 3, 0), transfer, 8 | LOW_2_BITS_OFF | STORES, EXACT, 0},
    {0xffffffff, 0x429f0005, read_pc, 4, RELATIVE, 0},
    {0xffffffff, 0x429f0009, read_pc, 8, RELATIVE, 0},
    {PRIMARY(16), branch, 16, RELATIVE, 0},
    {PRIMARY(18), branch, 26, RELATIVE, 0},
    {0xffffffff, 0x60000000, describe_nothing, 0, EXACT | TRAIT_PADDING, 0},
    {0xffffffff, 0x60420000, describe_nothing, 0, EXACT | TRAIT_PADDING, 0}, /* the nop that ends a dispatch group */
    {0xffffffff, 0, describe_trap, 0, TRAIT_PADDING, 0},                     /* also opens a traceback table */
    {PRIMARY(11), compare_immediate, true, 0, 0},
    {PRIMARY(10), compare_immediate, false, 0, 0},
    {PRIMARY(15), add_immediate, 16, EXACT, 0},
    {PRIMARY(46), transfer_many, 0, EXACT, 0},
    {PRIMARY(47), transfer_many, STORES, EXACT, 0},
    {0xc0000000, 0x80000000, transfer_by_number, 0, EXACT, 0},
    {0xe0000000, 0xc0000000, transfer_by_number, 0, EXACT, 0},
    {UNDER(58, 3, 1), transfer, 8 | LOW_2_BITS_OFF | UPDATES, EXACT, 0},
    {UNDER(58, 3, 2), transfer, 4 | OPERAND_SIGNED | LOW_2_BITS_OFF, EXACT, 0},
    {UNDER(62, 3, 1), transfer, 8 | LOW_2_BITS_OFF | STORES | UPDATES, EXACT, 0},
    {UNDER(62, 3, 2), transfer, 16 | LOW_2_BITS_OFF | STORES | OPAQUE, 0, 0},
    {PRIMARY(56), clobber_pair, RT, 0, 0},

    {UNDER(30, 0x10, 0), rotate_doubleword, 0, EXACT, 0},
    {UNDER(30, 0x1c, 0x10), clobber_dotted, RA, 0, 0},
    {PRIMARY(21), rotate_word, 0, EXACT, 0},
    {PRIMARY(20), clobber_dotted, RA, 0, 0},
    {PRIMARY(23), clobber_dotted, RA, 0, 0},
    {PRIMARY(24), logic_immediate, ALU_OR, EXACT, 0},
    {PRIMARY(25), logic_immediate, ALU_OR | SHIFTED, EXACT, 0},
    {PRIMARY(26), logic_immediate, ALU_XOR, EXACT, 0},
    {PRIMARY(27), logic_immediate, ALU_XOR | SHIFTED, EXACT, 0},
    {PRIMARY(28), logic_immediate, ALU_AND | RECORDS, 0, 0},
    {PRIMARY(29), logic_immediate, ALU_AND | SHIFTED | RECORDS, 0, 0},
    {PRIMARY(12), add_carrying, false, 0, 0},
    {PRIMARY(13), add_carrying, true, 0, 0},
    {PRIMARY(7), clobber, RT, 0, 0}, /* mulli */
    {PRIMARY(8), clobber, RT, 0, 0}, /* subfic */

    {UNDER(19, 0x7fe, 16 << 1), branch_register, POWERPC_LR, EXACT, 0},
    {UNDER(19, 0x7fe, 528 << 1), branch_register, POWERPC_CTR, EXACT, 0},
    {UNDER(19, 0x7fe, 560 << 1), branch_register, REGISTER_NONE, 0, 0}, /* bctar */
    {UNDER(19, 0x3c, 0), clobber_flags, false, 0, 0},                   /* mcrf, and logic on condition bits */
    {UNDER(19, 0x3e, 2 << 1), add_to_pc, 0, RELATIVE, 0},
    {UNDER(19, 0x7fe, 150 << 1), describe_nothing, 0, 0, 0},              /* isync */
    {UNDER(19, 0x7fe, 370 << 1), describe_nothing, 0, TRAIT_UNLIKELY, 0}, /* stop */
    {UNDER(19, 0x3e, 18 << 1), describe_exception_return, 0, TRAIT_UNLIKELY, 0},
    {UNDER(17, 3, 2), system_call, false, 0, 0},
    {UNDER(17, 3, 1), system_call, true, 0, 0},
    {0xfbe00000, 0x0be00000, describe_trap, 0, 0, 0}, /* tdi and twi, on any outcome */
    {0xf8000000, 0x08000000, describe_nothing, 0, 0, 0},

    {UNDER(4, 0x3c, 48), clobber, RT, 0, 0},                /* maddld and its kin */
    {UNDER(4, 0x63f, 1549), clobber, RT, 0, 0},             /* vextu */
    {UNDER(4, 0x1e07ff, 1538), clobber, RT, 0, 0},          /* vclzlsbb, vctzlsbb */
    {UNDER(4, 0x807ff, 0x80000 | 1602), clobber, RT, 0, 0}, /* vextractbm, vcntmbb and their kin */
    {UNDER(4, 0x7ff, 1228), clobber, RT, 0, 0},             /* vgnb */
    {UNDER(60, 0x1e07fc, 347 << 2), clobber, RT, 0, 0},     /* xsxexpdp, xsxsigdp */
    {PRIMARY(4), clobber_flags, true, 0, 0},
    {PRIMARY(59), clobber_flags, true, 0, 0},
    {PRIMARY(60), clobber_flags, true, 0, 0},
    {PRIMARY(63), clobber_flags, true, 0, 0},
    {PRIMARY(57), describe_nothing, 0, 0, 0},
    {UNDER(61, 7, 1), describe_nothing, 0, 0, 0}, /* lxv */
    {UNDER(61, 7, 5), transfer, 16 | LOW_4_BITS_OFF | STORES | OPAQUE, 0, 0},
    {UNDER(61, 3, 3), transfer, 4 | LOW_2_BITS_OFF | STORES | OPAQUE, 0, 0},
    {PRIMARY(61), transfer, 8 | LOW_2_BITS_OFF | STORES | OPAQUE, 0, 0},
    {UNDER(6, 15, 0), describe_nothing, 0, 0, 0}, /* lxvp */
    {UNDER(6, 15, 1), transfer, 32 | LOW_4_BITS_OFF | STORES | OPAQUE, 0, 0},
};

/* Loads and stores that exist only with a prefix, by the opcode of their second word. */
static unsigned prefixed_form(unsigned opcode)
{
    static const uint16_t forms[64] = {
        [41] = 4 | OPERAND_SIGNED,   [46] = 8 | STORES | OPAQUE,  [47] = 4 | STORES | OPAQUE,
        [54] = 16 | STORES | OPAQUE, [55] = 16 | STORES | OPAQUE, [57] = 8,
        [60] = 16 | STORES | OPAQUE, [61] = 8 | STORES,           [62] = 32 | STORES | OPAQUE,
    };
    return forms[opcode] ? forms[opcode] : OPAQUE;
}

/* `in` holds the second word. The prefix has 18 more bits of offset, and may make it relative to the pc. */
static enum status describe_prefixed(const struct fetched *in, uint32_t prefix)
{
    unsigned opcode = fetched_bits(in, 31, 26);
    in->out->length = 8;
    if (bit_field(prefix, 24, 24))
        return STATUS_OK; /* between vector registers, or a no-op */
    int64_t offset = sign_extend((uint64_t)bit_field(prefix, 17, 0) << 16 | fetched_bits(in, 15, 0), 34);
    unsigned from = base(in);
    in->out->traits = TRAIT_COMPLETE;
    if (bit_field(prefix, 20, 20)) {
        in->out->traits |= TRAIT_USES_PC;
        from = REGISTER_NONE;
        offset = (int64_t)fetched_relative(in, offset);
    }
    if (!bit_field(prefix, 25, 25)) {
        transfer_at(in, prefixed_form(opcode), from, offset);
        if (opcode == 56)
            clobber_pair(in, RT); /* plq */
    } else if (opcode == 14) {
        emit(in->out, from == REGISTER_NONE ? OPERATION_SET : OPERATION_ADD, reg(in, RT), from, offset);
    } else if (opcode >= 32 && opcode < 56 && opcode % 2 == 0 && opcode != 46) {
        transfer_at(in, transfer_form(opcode - 32), from, offset);
    } else {
        return STATUS_CORRUPT;
    }
    return STATUS_OK;
}

/* A traceback table follows a function. After its zero word comes version 0, and flags that no instruction has. */
static bool is_traceback_table(const struct unspool_arch *arch, struct span code)
{
    uint64_t flags = code.size >= TRACEBACK_SIZE ? bytes_load(code.data + 4, 4, arch->big_endian) : 0;
    return flags && flags >> 26 == 0 && code.data[4] == 0;
}

/* Doubleword transfers, rotations and comparisons, sign extension of a word, and every prefix. */
static bool needs_64_bits(const struct fetched *in)
{
    unsigned primary = fetched_bits(in, 31, 26), extended = fetched_bits(in, 10, 1);
    bool compares = primary == 10 || primary == 11 || (primary == 31 && (extended & ~32U) == 0);
    if (compares)
        return fetched_bits(in, 21, 21);
    if (primary == 31)
        return (extended & ~0xa0U) == 21 || (extended & ~32U) == 341 || extended == 986;
    return primary == PREFIX_OPCODE || primary == 30 || primary == 58 || primary == 62;
}

enum status powerpc_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                           struct instruction *out)
{
    struct fetched in;
    if (at.mode & POWERPC_MODE_VLE)
        return STATUS_UNSUPPORTED;
    TRY(opcode_fetch_word(arch, code, at, out, &in));
    uint32_t first = in.word;
    if (arch->address_size == 4 && needs_64_bits(&in))
        return STATUS_CORRUPT;
    if (first == 0 && arch->address_size == 8 && is_traceback_table(arch, code))
        out->length = TRACEBACK_SIZE;
    if (first >> 26 == 31)
        return opcode_describe(opcode_31, COUNT_OF(opcode_31), &in);
    if (first >> 26 != PREFIX_OPCODE)
        return opcode_describe(others, COUNT_OF(others), &in);
    TRY(opcode_fetch_word(arch, (struct span){code.data + 4, code.size - 4}, at, out, &in));
    return describe_prefixed(&in, first);
}
