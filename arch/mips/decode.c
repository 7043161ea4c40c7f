/* MIPS32 and MIPS64 up to release 5, with the DSP and MSA modules, and Octeon's additions. */
#include "arch/mips/decoder.h"

enum {
    WORD = 4 | OPERAND_SIGNED,

    /* With an `enum alu`. */
    ALU_MASK = 0xff,
    ON_WORDS = 0x100,
    PLUS_32 = 0x200,

    /* With an `enum condition`. */
    CONDITION_MASK = 0xff,
    LIKELY = 0x100,
    LINKS = 0x200,
    TWO_REGISTERS = 0x400,
    SWITCHES_MODE = 0x800,

    /* Where the register fields start. */
    RS = 21,
    RT = 16,
    RD = 11,
    SA = 6,

    /* Bit fields whose size or position is 32 more than is written. */
    LONG_FIELD = 1,
    HIGH_FIELD = 2,
    WORD_FIELD = 4,
};

static unsigned reg(const struct fetched *in, unsigned field)
{
    return mips_register(fetched_bits(in, field + 4, field));
}

static int64_t immediate(const struct fetched *in)
{
    return sign_extend(in->word, 16);
}

/* A 32-bit result is extended only where registers are wider. */
static struct operation *sized(const struct fetched *in, struct operation *operation, unsigned operand)
{
    return (operand & OPERAND_SIZE_MASK) == in->arch->address_size ? operation : with_operand(operation, operand);
}

static void clobber(const struct fetched *in, unsigned field)
{
    mips_clobber(in, reg(in, field));
}

static void add_immediate(const struct fetched *in, unsigned operand)
{
    sized(in, emit_add(in->out, reg(in, RT), reg(in, RS), immediate(in)), operand);
}

static void add(const struct fetched *in, unsigned operand)
{
    sized(in, with_index(emit_add(in->out, reg(in, RD), reg(in, RS), 0), reg(in, RT), 0), operand);
}

static void move(const struct fetched *in, unsigned source_field)
{
    emit_add(in->out, reg(in, RD), reg(in, source_field), 0);
}

static void extend(const struct fetched *in, unsigned operand)
{
    sized(in, emit_add(in->out, reg(in, RD), reg(in, RT), 0), operand);
}

static void load_constant(const struct fetched *in, unsigned shift)
{
    emit_set(in->out, reg(in, RT), arch_wrap(in->arch, (uint64_t)sign_extend(fetched_bits(in, 15, 0) << shift, 32)));
}

static struct operation *compute(const struct fetched *in, unsigned alu, unsigned result, unsigned source,
                                 int64_t constant)
{
    struct operation *operation = emit_alu(in->out, (enum alu)(alu & ALU_MASK), result, source, constant);
    return alu & ON_WORDS ? sized(in, operation, WORD) : operation;
}

static void alu_immediate(const struct fetched *in, unsigned alu)
{
    compute(in, alu, reg(in, RT), reg(in, RS), alu == ALU_LESS_UNSIGNED ? immediate(in) : fetched_bits(in, 15, 0));
}

static void alu_register(const struct fetched *in, unsigned alu)
{
    with_index(compute(in, alu, reg(in, RD), reg(in, RS), 0), reg(in, RT), 0);
}

static void shift(const struct fetched *in, unsigned alu)
{
    compute(in, alu, reg(in, RD), reg(in, RT), fetched_bits(in, 10, 6) + (alu & PLUS_32 ? 32 : 0));
}

static void extract(const struct fetched *in, unsigned form)
{
    unsigned position = fetched_bits(in, 10, 6) + (form & HIGH_FIELD ? 32 : 0);
    unsigned size = fetched_bits(in, 15, 11) + (form & LONG_FIELD ? 33 : 1);
    unsigned source = reg(in, RS);
    if (position + size > (form & WORD_FIELD ? 32U : 64U))
        fetched_incomplete(in);
    if (position) {
        emit_alu(in->out, ALU_SHIFT_RIGHT, reg(in, RT), source, position);
        source = reg(in, RT);
    }
    if (size == 8 || size == 16 || size == 32)
        sized(in, emit_add(in->out, reg(in, RT), source, 0), size == 32 && form & WORD_FIELD ? WORD : size / 8);
    else
        emit_alu(in->out, ALU_AND, reg(in, RT), source, (int64_t)zero_extend(UINT64_MAX, size));
}

/* Inserting zeros at bit 0 rounds an address down. */
static void clear_low_bits(const struct fetched *in, unsigned on_words)
{
    compute(in, ALU_AND | on_words, reg(in, RT), reg(in, RT), -(int64_t)BIT(fetched_bits(in, 15, 11) + 1));
}

static void load(const struct fetched *in, unsigned operand)
{
    with_operand(emit_load(in->out, reg(in, RT), reg(in, RS), immediate(in)), operand);
}

static void store(const struct fetched *in, unsigned operand)
{
    with_operand(emit_store(in->out, reg(in, RT), reg(in, RS), immediate(in)), operand);
}

static void scribble(const struct fetched *in, unsigned size)
{
    emit_scribble(in->out, reg(in, RS), immediate(in), size);
}

static void scribble_indexed(const struct fetched *in, unsigned size)
{
    with_index(emit_scribble(in->out, reg(in, RS), 0, size), reg(in, RT), 0);
}

static void store_vector(const struct fetched *in, unsigned size)
{
    int64_t offset = sign_extend(in->word >> 16, 10) * (1 << fetched_bits(in, 1, 0));
    emit_scribble(in->out, reg(in, RD), offset, size);
}

static void store_conditional(const struct fetched *in, unsigned size)
{
    scribble(in, size);
    clobber(in, RT);
}

static void branch(const struct fetched *in, unsigned form)
{
    mips_set_slot(in, 4);
    in->out->delay = form & LIKELY ? DELAY_IF_TAKEN : DELAY_ALWAYS;
    mips_branch(in, form & CONDITION_MASK, reg(in, RS), form & TWO_REGISTERS ? reg(in, RT) : REGISTER_NONE,
                immediate(in) * 4);
    if (form & LINKS)
        mips_link(in, MIPS_RA);
}

/* nal: a branch and link that is never taken, and so acts as a call to the end of its slot. */
static void read_pc(const struct fetched *in, unsigned link)
{
    mips_set_slot(in, 4);
    mips_branch(in, CONDITION_EQUAL, REGISTER_NONE, REGISTER_NONE, 4);
    mips_link(in, link);
}

static void jump(const struct fetched *in, unsigned form)
{
    mips_set_slot(in, 4);
    mips_jump(in, fetched_bits(in, 25, 0) << 2, 28, form & SWITCHES_MODE);
    if (form & LINKS)
        mips_link(in, MIPS_RA);
}

static void jump_register(const struct fetched *in, unsigned form)
{
    mips_set_slot(in, 4);
    mips_jump_register(in, reg(in, RS), form & LINKS ? reg(in, RD) : REGISTER_NONE);
}

static void trap_if_equal(const struct fetched *in, unsigned unused)
{
    if (reg(in, RS) == reg(in, RT))
        describe_trap(in, unused);
}

/* A row's mask and value: by major opcode, by a function code under one, by REGIMM's rt field, and by rs. */
#define MAJOR(code) 0xfc000000, (uint32_t)(code) << 26
#define FUNCTION(major, code, zeros) 0xfc00003f | (zeros), (uint32_t)(major) << 26 | (code)
#define REGIMM(code) 0xfc1f0000, 0x04000000 | (code) << 16
#define FORMAT(major, code) 0xffe00000, (uint32_t)(major) << 26 | (code) << 21
#define THREE_REGISTERS(code) FUNCTION(0, code, 0x7c0)
#define SHIFT(code) FUNCTION(0, code, 0x03e00000)

static const struct opcode special[] = {
    {0xffffffff, 0, describe_nothing, 0, EXACT | TRAIT_PADDING, 0},
    {0xfc1f07ff, 0x00000025, move, RS, EXACT, 0}, /* or, with zero */
    {0xffe007ff, 0x00000025, move, RT, EXACT, 0},
    {FUNCTION(0, 0x08, 0x001ff800), jump_register, 0, EXACT, 0},
    {FUNCTION(0, 0x09, 0x001f0000), jump_register, LINKS, EXACT, 0},
    {THREE_REGISTERS(0x21), add, WORD, EXACT, 0},
    {THREE_REGISTERS(0x2d), add, 0, EXACT, 8},
    {THREE_REGISTERS(0x23), alu_register, ALU_SUBTRACT | ON_WORDS, EXACT, 0},
    {THREE_REGISTERS(0x2f), alu_register, ALU_SUBTRACT, EXACT, 8},
    {THREE_REGISTERS(0x24), alu_register, ALU_AND, EXACT, 0},
    {THREE_REGISTERS(0x25), alu_register, ALU_OR, EXACT, 0},
    {THREE_REGISTERS(0x26), alu_register, ALU_XOR, EXACT, 0},
    {THREE_REGISTERS(0x2b), alu_register, ALU_LESS_UNSIGNED, EXACT, 0},
    {0xffe0f83f, 0, describe_nothing, 0, 0, 0}, /* ssnop, ehb, pause */
    {0xffe007ff, 0, extend, WORD, EXACT, 0},    /* sll by 0 */
    {SHIFT(0x00), shift, ALU_SHIFT_LEFT | ON_WORDS, EXACT, 0},
    {SHIFT(0x02), shift, ALU_SHIFT_RIGHT | ON_WORDS, EXACT, 0},
    {SHIFT(0x03), shift, ALU_SHIFT_RIGHT_SIGNED | ON_WORDS, EXACT, 0},
    {SHIFT(0x38), shift, ALU_SHIFT_LEFT, EXACT, 8},
    {SHIFT(0x3a), shift, ALU_SHIFT_RIGHT, EXACT, 8},
    {SHIFT(0x3b), shift, ALU_SHIFT_RIGHT_SIGNED, EXACT, 8},
    {SHIFT(0x3c), shift, ALU_SHIFT_LEFT | PLUS_32, EXACT, 8},
    {SHIFT(0x3e), shift, ALU_SHIFT_RIGHT | PLUS_32, EXACT, 8},
    {SHIFT(0x3f), shift, ALU_SHIFT_RIGHT_SIGNED | PLUS_32, EXACT, 8},
    /* These trap on overflow. */
    {THREE_REGISTERS(0x20), add, WORD, 0, 0},
    {THREE_REGISTERS(0x2c), add, 0, 0, 8},
    {THREE_REGISTERS(0x22), alu_register, ALU_SUBTRACT | ON_WORDS, 0, 0},
    {THREE_REGISTERS(0x2e), alu_register, ALU_SUBTRACT, 0, 8},
    {FUNCTION(0, 0x0c, 0), mips_system_call, 0, 0, 0},
    {FUNCTION(0, 0x0d, 0), describe_trap, 0, 0, 0}, /* break */
    {FUNCTION(0, 0x34, 0), trap_if_equal, 0, 0, 0},
    {0x38, 0x30, describe_nothing, 0, 0, 0}, /* the other conditional traps */
    {0x3f, 0x0f, describe_nothing, 0, 0, 0}, /* sync */
    {0x3d, 0x11, describe_nothing, 0, 0, 0}, /* mthi, mtlo */
    {0x38, 0x18, describe_nothing, 0, 0, 0}, /* multiplication and division, into hi and lo */
    {0x3e, 0x08, NULL, 0, 0, 0},
    {0x3f, 0x00, NULL, 0, 0, 0},
    {0, 0, clobber, RD, 0, 0},
};

static const struct opcode others[] = {
    {MAJOR(0x23), load, WORD, EXACT, 0},
    {MAJOR(0x37), load, 8, EXACT, 8},
    {MAJOR(0x09), add_immediate, WORD, EXACT, 0},
    {MAJOR(0x19), add_immediate, 0, EXACT, 8},
    {MAJOR(0x2b), store, 4, EXACT, 0},
    {MAJOR(0x3f), store, 8, EXACT, 8},
    {MAJOR(0x04), branch, CONDITION_EQUAL | TWO_REGISTERS, RELATIVE, 0},
    {MAJOR(0x05), branch, CONDITION_NOT_EQUAL | TWO_REGISTERS, RELATIVE, 0},
    {REGIMM(0x11), branch, CONDITION_GREATER_OR_EQUAL | LINKS, RELATIVE, 0},
    {FORMAT(0x0f, 0), load_constant, 16, EXACT, 0}, /* lui */
    {FORMAT(0x0d, 0), load_constant, 0, EXACT, 0},  /* ori, with zero */
    {MAJOR(0x0b), alu_immediate, ALU_LESS_UNSIGNED, EXACT, 0},
    {MAJOR(0x0c), alu_immediate, ALU_AND, EXACT, 0},
    {MAJOR(0x0d), alu_immediate, ALU_OR, EXACT, 0},
    {MAJOR(0x0e), alu_immediate, ALU_XOR, EXACT, 0},
    {MAJOR(0x0a), clobber, RT, 0, 0},         /* slti */
    {MAJOR(0x08), add_immediate, WORD, 0, 0}, /* addi and daddi trap on overflow */
    {MAJOR(0x18), add_immediate, 0, 0, 8},

    {MAJOR(0x20), load, 1 | OPERAND_SIGNED, EXACT, 0},
    {MAJOR(0x21), load, 2 | OPERAND_SIGNED, EXACT, 0},
    {MAJOR(0x24), load, 1, EXACT, 0},
    {MAJOR(0x25), load, 2, EXACT, 0},
    {MAJOR(0x27), load, 4, EXACT, 8},
    {MAJOR(0x28), store, 1, EXACT, 0},
    {MAJOR(0x29), store, 2, EXACT, 0},
    {0xec000000, 0x88000000, clobber, RT, 0, 0}, /* lwl, lwr */
    {0xf8000000, 0x68000000, clobber, RT, 0, 8}, /* ldl, ldr */
    {0xec000000, 0xa8000000, scribble, 1, 0, 0}, /* swl, swr */
    {0xf8000000, 0xb0000000, scribble, 1, 0, 8}, /* sdl, sdr */
    {MAJOR(0x30), load, WORD, TRAIT_LOAD_LINKED, 0},
    {MAJOR(0x34), load, 8, TRAIT_LOAD_LINKED, 8},
    {MAJOR(0x38), store_conditional, 4, TRAIT_STORE_CONDITIONAL, 0},
    {MAJOR(0x3c), store_conditional, 8, TRAIT_STORE_CONDITIONAL, 8},
    {MAJOR(0x33), describe_nothing, 0, 0, 0},              /* pref */
    {MAJOR(0x2f), describe_nothing, 0, TRAIT_UNLIKELY, 0}, /* cache */

    {MAJOR(0x02), jump, 0, RELATIVE, 0},
    {MAJOR(0x03), jump, LINKS, RELATIVE, 0},
    {MAJOR(0x1d), jump, LINKS | SWITCHES_MODE, 0, 4},
    {0xfc1f0000, 0x18000000, branch, CONDITION_LESS_OR_EQUAL, RELATIVE, 0},
    {0xfc1f0000, 0x1c000000, branch, CONDITION_GREATER, RELATIVE, 0},
    {MAJOR(0x14), branch, CONDITION_EQUAL | TWO_REGISTERS | LIKELY, RELATIVE, 0},
    {MAJOR(0x15), branch, CONDITION_NOT_EQUAL | TWO_REGISTERS | LIKELY, RELATIVE, 0},
    {0xfc1f0000, 0x58000000, branch, CONDITION_LESS_OR_EQUAL | LIKELY, RELATIVE, 0},
    {0xfc1f0000, 0x5c000000, branch, CONDITION_GREATER | LIKELY, RELATIVE, 0},
    {REGIMM(0x00), branch, CONDITION_LESS, RELATIVE, 0},
    {REGIMM(0x01), branch, CONDITION_GREATER_OR_EQUAL, RELATIVE, 0},
    {REGIMM(0x02), branch, CONDITION_LESS | LIKELY, RELATIVE, 0},
    {REGIMM(0x03), branch, CONDITION_GREATER_OR_EQUAL | LIKELY, RELATIVE, 0},
    {0xffff0000, 0x04100000, read_pc, MIPS_RA, RELATIVE, 0},
    {REGIMM(0x10), branch, CONDITION_LESS | LINKS, RELATIVE, 0},
    {REGIMM(0x12), branch, CONDITION_LESS | LINKS | LIKELY, RELATIVE, 0},
    {REGIMM(0x13), branch, CONDITION_GREATER_OR_EQUAL | LINKS | LIKELY, RELATIVE, 0},
    {0xfffe0000, 0x041c0000, branch, CONDITION_OTHER, TRAIT_USES_PC, 0}, /* bposge */
    {0xfc180000, 0x04080000, describe_nothing, 0, 0, 0},                 /* conditional traps */
    {REGIMM(0x1f), describe_nothing, 0, 0, 0},                           /* synci */

    {FUNCTION(0x1f, 0x00, 0), extract, WORD_FIELD, EXACT, 0},
    {FUNCTION(0x1f, 0x01, 0), extract, LONG_FIELD, EXACT, 8},
    {FUNCTION(0x1f, 0x02, 0), extract, HIGH_FIELD, EXACT, 8},
    {FUNCTION(0x1f, 0x03, 0), extract, 0, EXACT, 8},
    {FUNCTION(0x1f, 0x04, 0x03e007c0), clear_low_bits, ON_WORDS, EXACT, 0},
    {FUNCTION(0x1f, 0x07, 0x03e007c0), clear_low_bits, 0, EXACT, 8},
    {0xfc00003c, 0x7c000004, clobber, RT, 0, 0},                    /* ins */
    {0xffe007ff, 0x7c000420, extend, 1 | OPERAND_SIGNED, EXACT, 0}, /* seb */
    {0xffe007ff, 0x7c000620, extend, 2 | OPERAND_SIGNED, EXACT, 0}, /* seh */
    {FUNCTION(0x1f, 0x3b, 0), clobber, RT, 0, 0},                   /* rdhwr */
    {FUNCTION(0x1f, 0x0c, 0), clobber, RT, 0, 0},                   /* insv */
    {FUNCTION(0x1f, 0x30, 0), describe_nothing, 0, 0, 0},           /* into an accumulator */
    {FUNCTION(0x1f, 0x31, 0), clobber, RT, 0, 0},                   /* append */
    {0xfc0007ff, 0x7c0004b8, clobber, RD, 0, 0},                    /* rddsp */
    {FUNCTION(0x1f, 0x38, 0), clobber, RT, 0, 0},                   /* from an accumulator */
    {0xfc0007bf, 0x7c000791, clobber, RT, 0, 0},                    /* precr_sra */
    {MAJOR(0x1f), clobber, RD, 0, 0},
    {FUNCTION(0x1c, 0x3f, 0), describe_trap, 0, 0, 0},   /* sdbbp */
    {0xfc00003a, 0x70000000, describe_nothing, 0, 0, 0}, /* madd, msub */
    {0xfc00003e, 0x70000032, clobber, RT, 0, 8},         /* Octeon's cins */
    {0xfc00003e, 0x7000003a, clobber, RT, 0, 8},         /* exts */
    {0xfc00003e, 0x7000002e, clobber, RT, 0, 8},         /* seqi, snei */
    {MAJOR(0x1c), clobber, RD, 0, 0},

    {0xec000000, 0xc4000000, describe_nothing, 0, 0, 0}, /* lwc1, ldc1 */
    {MAJOR(0x39), scribble, 4, 0, 0},
    {MAJOR(0x3d), scribble, 8, 0, 0},
    {0xff800000, 0x44000000, clobber, RT, 0, 0}, /* from the FPU */
    {0xffe20000, 0x45020000, branch, CONDITION_OTHER | LIKELY, TRAIT_USES_PC, 0},
    {0xfd000000, 0x45000000, branch, CONDITION_OTHER, TRAIT_USES_PC, 0}, /* bc1, and MSA's bz and bnz */
    {MAJOR(0x11), describe_nothing, 0, 0, 0},
    {FUNCTION(0x13, 0x08, 0), scribble_indexed, 4, 0, 0},
    {0xfc00003b, 0x4c000009, scribble_indexed, 8, 0, 0},
    {MAJOR(0x13), describe_nothing, 0, 0, 0},
    {0xfc00003c, 0x78000024, store_vector, 16, 0, 0},
    {0xff80003f, 0x78800019, clobber, SA, 0, 0}, /* copy_s, copy_u, move.v */
    {0xffff003f, 0x787e0019, clobber, SA, 0, 0}, /* cfcmsa */
    {MAJOR(0x1e), describe_nothing, 0, 0, 0},

    /* The system's coprocessor, and the vendor's. */
    {0xffffffbf, 0x42000018, describe_exception_return, 0, TRAIT_UNLIKELY, 0},
    {0xf7800000, 0x40000000, clobber, RT, TRAIT_UNLIKELY, 0},
    {FORMAT(0x10, 0x0b), clobber, RT, TRAIT_UNLIKELY, 0}, /* di, ei */
    {0xffe20000, 0x49020000, branch, CONDITION_OTHER | LIKELY, TRAIT_USES_PC | TRAIT_UNLIKELY, 0},
    {0xffe20000, 0x49000000, branch, CONDITION_OTHER, TRAIT_USES_PC | TRAIT_UNLIKELY, 0},
    {0xf4000000, 0x40000000, describe_nothing, 0, TRAIT_UNLIKELY, 0},
    {0xec000000, 0xc8000000, describe_nothing, 0, TRAIT_UNLIKELY, 0},
    {MAJOR(0x3a), scribble, 4, TRAIT_UNLIKELY, 0},
    {MAJOR(0x3e), scribble, 8, TRAIT_UNLIKELY, 0},
};

/* bbit0 and bbit1 take the place of the second coprocessor's loads and stores. */
static const struct opcode octeon_bit_test = {0xcc000000, 0xc8000000, branch, CONDITION_OTHER, 0, 0};

/* A stub through which MIPS16 code calls a floating-point function keeps its return address in s2. It ends with `jr
 * s2`, whose slot moves the result from the FPU. */
static bool ends_float_stub(const struct fetched *in, struct span code)
{
    if (in->word != 0x02400008 || code.size < 8)
        return false;
    uint64_t slot = bytes_load(code.data + 4, 4, in->arch->big_endian) & 0xfff807ff;
    return slot == 0x44000000 /* mfc1 */ || slot == 0x44600000 /* mfhc1 */;
}

enum status mips_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                        struct instruction *out)
{
    uint32_t file_mode = at.mode;
    at.mode &= MIPS_MODE_COMPRESSED;
    if (file_mode >= MIPS_MODE_RELEASE_6)
        return STATUS_UNSUPPORTED;
    if (at.mode && (file_mode & MIPS_MODE_STANDARD_ONLY))
        return STATUS_CORRUPT;
    if (at.mode)
        return (file_mode & MIPS_MODE_MICRO ? micromips_decode : mips16_decode)(arch, code, at, out);
    if (at.address % 4)
        return STATUS_CORRUPT;
    struct fetched in;
    TRY(opcode_fetch_word(arch, code, at, out, &in));
    if (fetched_bits(&in, 31, 26) == 0) {
        TRY(opcode_describe(special, COUNT_OF(special), &in));
        out->flow = ends_float_stub(&in, code) ? FLOW_RETURN : out->flow;
        return STATUS_OK;
    }
    if ((file_mode & MIPS_MODE_OCTEON) && opcode_describe(&octeon_bit_test, 1, &in) == STATUS_OK)
        return STATUS_OK;
    return opcode_describe(others, COUNT_OF(others), &in);
}
