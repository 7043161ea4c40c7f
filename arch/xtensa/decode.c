/* The Xtensa core instructions, and the narrow ones. Of the options that the ESP8266 lacks, only the windowed ABI's
 * calls and returns and the loops have their flow described: nothing is emulated on a chip that has them. */
#include "arch/opcode_table.h"
#include "arch/xtensa/xtensa.h"

enum {
    FIRST_NARROW = 8, /* values of the first four bits */
    LAST_NARROW = 13,
    ALL_VISIBLE = (1 << XTENSA_VISIBLE_COUNT) - 1,
};

/* The low bit of each register field, as an argument. */
enum {
    T = 4,
    S = 8,
    R = 12,
};

static unsigned field(const struct fetched *in, unsigned low)
{
    return fetched_bits(in, low + 3, low);
}

static int64_t signed_bits(const struct fetched *in, unsigned high, unsigned low)
{
    return (int64_t)sign_extend(fetched_bits(in, high, low), high - low + 1);
}

static void clobber(const struct fetched *in, unsigned low)
{
    emit_clobber(in->out, field(in, low));
}

static void clobber_all(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_clobber_mask(in->out, ALL_VISIBLE);
}

static void move(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_add(in->out, field(in, T), field(in, S), 0);
}

/* `or` of a register with itself is the wide form of a move. */
static void combine(const struct fetched *in, unsigned alu)
{
    if (alu == ALU_OR && field(in, S) == field(in, T))
        emit_add(in->out, field(in, R), field(in, S), 0);
    else
        with_index(emit_alu(in->out, alu, field(in, R), field(in, S), 0), field(in, T), 0);
}

static void add(const struct fetched *in, unsigned shift)
{
    if (shift)
        with_index(emit_add(in->out, field(in, R), field(in, T), 0), field(in, S), shift);
    else
        with_index(emit_add(in->out, field(in, R), field(in, S), 0), field(in, T), 0);
}

static void add_immediate(const struct fetched *in, unsigned scale)
{
    emit_add(in->out, field(in, T), field(in, S), signed_bits(in, 23, 16) * scale);
}

static void add_narrow(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_add(in->out, field(in, R), field(in, S), field(in, T) ? (int64_t)field(in, T) : -1);
}

static void set(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_set(in->out, field(in, T), (uint32_t)sign_extend(field(in, S) << 8 | fetched_bits(in, 23, 16), 12));
}

/* From -32 to 95. */
static void set_narrow(const struct fetched *in, unsigned unused)
{
    (void)unused;
    uint32_t value = fetched_bits(in, 6, 4) << 4 | field(in, R);
    emit_set(in->out, field(in, S), value >= 96 ? value - 128 : value);
}

static void shift_left(const struct fetched *in, unsigned unused)
{
    (void)unused;
    unsigned complement = fetched_bits(in, 20, 20) << 4 | field(in, T);
    if (complement)
        emit_alu(in->out, ALU_SHIFT_LEFT, field(in, R), field(in, S), 32 - complement);
    else
        clobber(in, R);
}

static void shift_right(const struct fetched *in, unsigned alu)
{
    emit_alu(in->out, alu, field(in, R), field(in, T), fetched_bits(in, 20, 20) << 4 | field(in, S));
}

static void extract(const struct fetched *in, unsigned unused)
{
    (void)unused;
    unsigned source = field(in, T), shift = fetched_bits(in, 16, 16) << 4 | field(in, S);
    if (shift)
        source = emit_alu(in->out, ALU_SHIFT_RIGHT, REGISTER_TEMPORARY, source, shift)->reg;
    emit_alu(in->out, ALU_AND, field(in, R), source, (int64_t)BIT(fetched_bits(in, 23, 20) + 1) - 1);
}

static int64_t displacement(const struct fetched *in, unsigned operand)
{
    return (int64_t)(in->out->length == 2 ? field(in, R) : fetched_bits(in, 23, 16)) * (operand & OPERAND_SIZE_MASK);
}

static void load(const struct fetched *in, unsigned operand)
{
    with_operand(emit_load(in->out, field(in, T), field(in, S), displacement(in, operand)), operand);
}

static void store(const struct fetched *in, unsigned operand)
{
    with_operand(emit_store(in->out, field(in, T), field(in, S), displacement(in, operand)), operand);
}

/* A literal always lies before its use. */
static void load_literal(const struct fetched *in, unsigned unused)
{
    (void)unused;
    uint32_t base = (uint32_t)(in->address + 3) & ~3U;
    emit_set(in->out, REGISTER_TEMPORARY, base + ((0xffff0000 | fetched_bits(in, 23, 8)) << 2));
    emit_load(in->out, field(in, T), REGISTER_TEMPORARY, 0);
}

static void exchange(const struct fetched *in, unsigned size)
{
    emit_scribble(in->out, field(in, S), displacement(in, size), size);
    clobber(in, T);
}

/* A windowed call links through a4, a8 or a12, and notes which in the top two bits. */
static void link_to(const struct fetched *in, enum flow flow)
{
    uint32_t size = fetched_bits(in, 5, 4), next = (uint32_t)fetched_relative(in, XTENSA_CALL_LENGTH);
    in->out->flow = (uint8_t)flow;
    in->out->link = (uint8_t)(4 * size);
    emit_set(in->out, in->out->link, size ? size << 30 | (next & 0x3fffffff) : next);
}

static void call(const struct fetched *in, unsigned unused)
{
    (void)unused;
    in->out->target = fetched_relative(in, signed_bits(in, 23, 6) * 4 + 4) & ~UINT64_C(3);
    link_to(in, FLOW_CALL);
}

static void jump_indirect(const struct fetched *in, unsigned flow)
{
    emit_add(in->out, REGISTER_TARGET, flow == FLOW_RETURN ? XTENSA_A0 : field(in, S), 0);
    if (flow == FLOW_CALL_INDIRECT)
        link_to(in, flow);
    else
        in->out->flow = (uint8_t)flow;
}

static void return_windowed(const struct fetched *in, unsigned unused)
{
    clobber_all(in, unused);
    emit_clobber(in->out, REGISTER_TARGET);
    in->out->flow = FLOW_RETURN;
}

static void go_to(const struct fetched *in, unsigned condition, int64_t offset)
{
    in->out->flow = FLOW_JUMP;
    in->out->condition = (uint8_t)condition;
    in->out->flags = REGISTER_LOCAL_FLAGS;
    in->out->target = fetched_relative(in, offset + 4);
}

static void jump(const struct fetched *in, unsigned condition)
{
    go_to(in, condition, signed_bits(in, 23, 6));
}

static void branch(const struct fetched *in, unsigned condition)
{
    if (condition != CONDITION_OTHER)
        with_index(emit_compare(in->out, REGISTER_LOCAL_FLAGS, field(in, S), 0, 0), field(in, T), 0);
    go_to(in, condition, signed_bits(in, 23, 16));
}

static void branch_on_zero(const struct fetched *in, unsigned condition)
{
    emit_compare(in->out, REGISTER_LOCAL_FLAGS, field(in, S), 0, 0);
    go_to(in, condition, in->out->length == 2 ? fetched_bits(in, 5, 4) << 4 | field(in, R) : signed_bits(in, 23, 12));
}

static void branch_on_constant(const struct fetched *in, unsigned condition)
{
    static const int16_t constants[] = {-1, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 32, 64, 128, 256};
    bool is_unsigned = condition == CONDITION_BELOW || condition == CONDITION_ABOVE_OR_EQUAL;
    unsigned index = field(in, R);
    emit_compare(in->out, REGISTER_LOCAL_FLAGS, field(in, S),
                 is_unsigned && index < 2 ? 32768 << index : constants[index], 0);
    go_to(in, condition, signed_bits(in, 23, 16));
}

static void skip_loop(const struct fetched *in, unsigned condition)
{
    go_to(in, condition, fetched_bits(in, 23, 16));
}

static void call_system(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_clobber_mask(in->out, BIT(2) | BIT(3));
    in->out->flow = FLOW_SYSTEM_CALL;
}

/* clang-format off */
static const struct opcode opcodes[] = {
    {0xffffff, 0x000000, describe_trap, 0, TRAIT_PADDING, 0},                     /* ill */
    {0xfff0ff, 0x000080, jump_indirect, FLOW_RETURN, 0, 0},                       /* ret */
    {0xfff0ff, 0x0000a0, jump_indirect, FLOW_JUMP_INDIRECT, 0, 0},                /* jx */
    {0xfff0ff, 0x0000c0, jump_indirect, FLOW_CALL_INDIRECT, TRAIT_USES_PC, 0},    /* callx0 */
    {0xffffff, 0x0020f0, describe_nothing, 0, TRAIT_PADDING, 0},                  /* nop */
    {0xffff0f, 0x002000, describe_nothing, 0, 0, 0},                              /* barriers */
    {0xfff0ef, 0x003000, describe_exception_return, 0, 0, 0},                     /* rfe, rfi */
    {0xfff00f, 0x004000, describe_trap, 0, 0, 0},                                 /* break */
    {0xfffeff, 0x005000, call_system, 0, 0, 0},                                   /* syscall, simcall */
    {0xfff00f, 0x006000, clobber, T, 0, 0},                                       /* rsil */
    {0xfff0ff, 0x007000, describe_nothing, 0, 0, 0},                              /* waiti */
    {0xff000f, 0x100000, combine, ALU_AND, 0, 0},
    {0xff000f, 0x200000, combine, ALU_OR, 0, 0},
    {0xff000f, 0x300000, combine, ALU_XOR, 0, 0},
    {0xffe00f, 0x40e000, clobber, T, 0, 0},                                       /* nsa, nsau */
    {0xfff00f, 0x406000, clobber, T, TRAIT_UNLIKELY, 0},                          /* rer */
    {0xff800f, 0x400000, describe_nothing, 0, 0, 0},                              /* they set the shift amount */
    {0xff000f, 0x500000, clobber, T, TRAIT_UNLIKELY, 0},                          /* the TLBs */
    {0xff0e0f, 0x600000, clobber, R, 0, 0},                                       /* neg, abs */
    {0xff000f, 0x800000, add, 0, 0, 0},
    {0xff000f, 0x900000, add, 1, 0, 0},
    {0xff000f, 0xa00000, add, 2, 0, 0},
    {0xff000f, 0xb00000, add, 3, 0, 0},
    {0xff000f, 0xc00000, combine, ALU_SUBTRACT, 0, 0},
    {0xcf000f, 0xc00000, clobber, R, 0, 0},                                       /* subx2 to subx8 */
    {0xef000f, 0x010000, shift_left, 0, 0, 0},
    {0xef000f, 0x210000, shift_right, ALU_SHIFT_RIGHT_SIGNED, 0, 0},
    {0xff000f, 0x410000, shift_right, ALU_SHIFT_RIGHT, 0, 0},
    {0xff000f, 0x610000, clobber, T, 0, 0},                                       /* xsr */
    {0xffe00f, 0xf1e000, describe_exception_return, 0, TRAIT_UNLIKELY, 0},        /* rfdo, rfdd */
    {0xcf000f, 0x810000, clobber, R, 0, 0},                                       /* shifts by the amount */
    {0xef000f, 0xc10000, clobber, R, 0, 0},                                       /* mul16u, mul16s */
    {0xff000f, 0x820000, combine, ALU_MULTIPLY, 0, 0},
    {0xff000f, 0x030000, clobber, T, 0, 0},                                       /* rsr */
    {0xff000f, 0x130000, describe_nothing, 0, 0, 0},                              /* wsr */
    {0xcf000f, 0x830000, clobber, R, 0, 0},                                       /* conditional moves */
    {0x0e000f, 0x040000, extract, 0, 0, 0},
    {0x00000f, 0x000001, load_literal, 0, TRAIT_USES_PC, 0},
    {0x00f00f, 0x000002, load, 1, 0, 0},
    {0x00f00f, 0x001002, load, 2, 0, 0},
    {0x00f00f, 0x002002, load, 4, 0, 0},
    {0x00f00f, 0x004002, store, 1, 0, 0},
    {0x00f00f, 0x005002, store, 2, 0, 0},
    {0x00f00f, 0x006002, store, 4, 0, 0},
    {0x00f00f, 0x009002, load, 2 | OPERAND_SIGNED, 0, 0},
    {0x00f00f, 0x00a002, set, 0, 0, 0},
    {0x00f00f, 0x00c002, add_immediate, 1, 0, 0},
    {0x00f00f, 0x00d002, add_immediate, 256, 0, 0},
    {0x00003f, 0x000005, call, 0, TRAIT_USES_PC, 0},
    {0x00003f, 0x000006, jump, CONDITION_ALWAYS, TRAIT_USES_PC, 0},
    {0x0000ff, 0x000016, branch_on_zero, CONDITION_EQUAL, TRAIT_USES_PC, 0},
    {0x0000ff, 0x000056, branch_on_zero, CONDITION_NOT_EQUAL, TRAIT_USES_PC, 0},
    {0x0000ff, 0x000096, branch_on_zero, CONDITION_LESS, TRAIT_USES_PC, 0},
    {0x0000ff, 0x0000d6, branch_on_zero, CONDITION_GREATER_OR_EQUAL, TRAIT_USES_PC, 0},
    {0x0000ff, 0x000026, branch_on_constant, CONDITION_EQUAL, TRAIT_USES_PC, 0},
    {0x0000ff, 0x000066, branch_on_constant, CONDITION_NOT_EQUAL, TRAIT_USES_PC, 0},
    {0x0000ff, 0x0000a6, branch_on_constant, CONDITION_LESS, TRAIT_USES_PC, 0},
    {0x0000ff, 0x0000e6, branch_on_constant, CONDITION_GREATER_OR_EQUAL, TRAIT_USES_PC, 0},
    {0x0000ff, 0x0000b6, branch_on_constant, CONDITION_BELOW, TRAIT_USES_PC, 0},
    {0x0000ff, 0x0000f6, branch_on_constant, CONDITION_ABOVE_OR_EQUAL, TRAIT_USES_PC, 0},
    {0x00f00f, 0x001007, branch, CONDITION_EQUAL, TRAIT_USES_PC, 0},
    {0x00f00f, 0x002007, branch, CONDITION_LESS, TRAIT_USES_PC, 0},
    {0x00f00f, 0x003007, branch, CONDITION_BELOW, TRAIT_USES_PC, 0},
    {0x00f00f, 0x009007, branch, CONDITION_NOT_EQUAL, TRAIT_USES_PC, 0},
    {0x00f00f, 0x00a007, branch, CONDITION_GREATER_OR_EQUAL, TRAIT_USES_PC, 0},
    {0x00f00f, 0x00b007, branch, CONDITION_ABOVE_OR_EQUAL, TRAIT_USES_PC, 0},
    {0x00000f, 0x000007, branch, CONDITION_OTHER, TRAIT_USES_PC, 0},              /* tests of bits */
    {0x000f, 0x0008, load, 4, 0, 0},
    {0x000f, 0x0009, store, 4, 0, 0},
    {0x000f, 0x000a, add, 0, 0, 0},
    {0x000f, 0x000b, add_narrow, 0, 0, 0},
    {0x008f, 0x000c, set_narrow, 0, 0, 0},
    {0x00cf, 0x008c, branch_on_zero, CONDITION_EQUAL, TRAIT_USES_PC, 0},
    {0x00cf, 0x00cc, branch_on_zero, CONDITION_NOT_EQUAL, TRAIT_USES_PC, 0},
    {0xf00f, 0x000d, move, 0, 0, 0},
    {0xf0ff, 0xf00d, jump_indirect, FLOW_RETURN, 0, 0},                           /* ret.n */
    {0xf0bf, 0xf02d, describe_trap, 0, 0, 0},                                     /* break.n, ill.n */
    {0xffff, 0xf03d, describe_nothing, 0, TRAIT_PADDING, 0},                      /* nop.n */
};

static const struct opcode options[] = {
    {0xfff0ff, 0x000090, return_windowed, 0, 0, 0},                               /* retw */
    {0x00f0ff, 0x00f01d, return_windowed, 0, 0, 0},                               /* retw.n */
    {0xfff0cf, 0x0000c0, jump_indirect, FLOW_CALL_INDIRECT, TRAIT_USES_PC, 0},    /* callx4 to callx12 */
    {0x00000f, 0x000005, call, 0, TRAIT_USES_PC, 0},                              /* call4 to call12 */
    {0x0000ff, 0x000036, clobber_all, 0, 0, 0},                                   /* entry */
    {0x00e0ff, 0x000076, branch, CONDITION_OTHER, TRAIT_USES_PC, 0},              /* bf, bt */
    {0x00f0ff, 0x008076, describe_nothing, 0, TRAIT_USES_PC, 0},                  /* loop */
    {0x00c0ff, 0x008076, skip_loop, CONDITION_OTHER, TRAIT_USES_PC, 0},           /* loopnez, loopgtz */
    {0x00f00f, 0x00e002, exchange, 4, 0, 0},                                      /* s32c1i */
    {0x00f00f, 0x00f002, store, 4, 0, 0},                                         /* s32ri */
    {0x000008, 0x000000, clobber_all, 0, 0, 0},                                   /* arithmetic, coprocessors */
};
/* clang-format on */

enum status xtensa_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                          struct instruction *out)
{
    unsigned group = code.size ? code.data[0] & 15U : 0, length = group < FIRST_NARROW ? 3 : 2;
    if (group > LAST_NARROW)
        return STATUS_CORRUPT;
    if (code.size < length)
        return STATUS_UNREADABLE;
    emit_begin(out, length, at.mode);
    struct fetched in = {arch, out, at.address, (uint32_t)bytes_load(code.data, length, false)};
    enum status status = opcode_describe(opcodes, COUNT_OF(opcodes), &in);
    return status != STATUS_OK && arch == &arch_xtensa ? opcode_describe(options, COUNT_OF(options), &in) : status;
}
