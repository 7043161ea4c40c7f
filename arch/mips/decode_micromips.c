/* microMIPS32, releases 3 and 5. A long instruction is two halfwords, the upper one first. */
#include "arch/mips/decoder.h"

enum {
    /* Where the register fields of a long instruction start. */
    RT = 21,
    RS = 16,
    RD = 11,

    /* With an `enum condition`, or for a jump. */
    CONDITION_MASK = 0xff,
    TWO_REGISTERS = 0x100,
    LINKS = 0x200,       /* with a slot of four bytes */
    LINKS_SHORT = 0x400, /* of two */
    COMPACT = 0x800,
    SWITCHES_MODE = 0x1000,

    /* With a memory operand. */
    STORES = 0x100,
    FROM_SP = 0x200,
};

static unsigned reg(const struct fetched *in, unsigned field)
{
    return mips_register(fetched_bits(in, field + 4, field));
}

static unsigned short_reg(const struct fetched *in, unsigned field)
{
    return mips_short_register(fetched_bits(in, field + 2, field));
}

static int64_t immediate(const struct fetched *in)
{
    return sign_extend(in->word, 16);
}

/* Unless the form says otherwise, the slot is as long as the instruction that happens to be in it. */
static void set_slot(const struct fetched *in, unsigned form)
{
    mips_set_slot(in, form & COMPACT ? 0 : form & LINKS ? 4 : form & LINKS_SHORT ? 2 : in->out->slot_length);
}

static unsigned link_of(unsigned form)
{
    return form & (LINKS | LINKS_SHORT) ? MIPS_RA : REGISTER_NONE;
}

static void access_memory(const struct fetched *in, unsigned operand, unsigned data, unsigned base, int64_t offset)
{
    with_operand((operand & STORES ? emit_store : emit_load)(in->out, data, base, offset), operand);
}

/* s0 upwards, with s8 as the ninth, and then perhaps ra. The base is loaded last. */
static void access_list(const struct fetched *in, unsigned operand, unsigned list, unsigned base, int64_t offset)
{
    unsigned count = list & 15;
    emit_add(in->out, REGISTER_TEMPORARY, base, 0);
    for (unsigned i = 0; i < count + (list >> 4); i++)
        access_memory(in, operand,
                      i == count ? MIPS_RA
                      : i == 8   ? MIPS_FP
                                 : MIPS_S0 + i,
                      base == MIPS_SP ? MIPS_SP : REGISTER_TEMPORARY, offset + 4 * (int64_t)i);
}

/* Short instructions */

static void short_move(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_add(in->out, reg(in, 5), reg(in, 0), 0);
}

static void move_pair(const struct fetched *in, unsigned unused)
{
    static const uint8_t firsts[] = {5, 5, 6, 4, 4, 4, 4, 4}, seconds[] = {6, 7, 7, 21, 22, 5, 6, 7};
    static const uint8_t sources[] = {REGISTER_NONE, 17, 2, 3, 16, 18, 19, 20};
    (void)unused;
    emit_add(in->out, firsts[fetched_bits(in, 9, 7)], sources[fetched_bits(in, 3, 1)], 0);
    emit_add(in->out, seconds[fetched_bits(in, 9, 7)], sources[fetched_bits(in, 6, 4)], 0);
}

static void short_constant(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_set(in->out, short_reg(in, 7), fetched_bits(in, 6, 0) == 127 ? UINT32_MAX : fetched_bits(in, 6, 0));
}

static void short_add(const struct fetched *in, unsigned subtracts)
{
    unsigned result = short_reg(in, 7), left = short_reg(in, 1);
    with_index(subtracts ? emit_alu(in->out, ALU_SUBTRACT, result, left, 0) : emit_add(in->out, result, left, 0),
               short_reg(in, 4), 0);
}

static void short_shift(const struct fetched *in, unsigned alu)
{
    emit_alu(in->out, (enum alu)alu, short_reg(in, 7), short_reg(in, 4), (fetched_bits(in, 3, 1) + 7) % 8 + 1);
}

static void short_mask(const struct fetched *in, unsigned unused)
{
    static const uint16_t masks[] = {128, 1, 2, 3, 4, 7, 8, 15, 16, 31, 32, 63, 64, 255, 32768, 65535};
    (void)unused;
    emit_alu(in->out, ALU_AND, short_reg(in, 7), short_reg(in, 4), masks[fetched_bits(in, 3, 0)]);
}

static void short_combine(const struct fetched *in, unsigned alu)
{
    with_index(emit_alu(in->out, (enum alu)alu, short_reg(in, 3), short_reg(in, 3), 0), short_reg(in, 0), 0);
}

static void short_not(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_clobber(in->out, short_reg(in, 3));
}

static void add_in_place(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_add(in->out, reg(in, 5), reg(in, 5), sign_extend(in->word >> 1, 4));
}

/* The four codes around zero stand for the next sizes at either end of the range. */
static void add_to_sp(const struct fetched *in, unsigned unused)
{
    (void)unused;
    int64_t words = sign_extend(in->word >> 1, 9);
    emit_add(in->out, MIPS_SP, MIPS_SP, 4 * (words < -2 || words > 1 ? words : words + (words < 0 ? -256 : 256)));
}

static void add_small(const struct fetched *in, unsigned unused)
{
    (void)unused;
    int64_t code = fetched_bits(in, 3, 1);
    emit_add(in->out, short_reg(in, 7), short_reg(in, 4), code == 0 ? 1 : code == 7 ? -1 : 4 * code);
}

static void address_in_frame(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_add(in->out, short_reg(in, 7), MIPS_SP, 4 * (int64_t)fetched_bits(in, 6, 1));
}

/* A store names zero in place of s0. */
static void short_access(const struct fetched *in, unsigned operand)
{
    int64_t offset = fetched_bits(in, 3, 0);
    if (operand & FROM_SP)
        access_memory(in, operand, reg(in, 5), MIPS_SP, 4 * (int64_t)fetched_bits(in, 4, 0));
    else
        access_memory(in, operand, (operand & STORES) && !fetched_bits(in, 9, 7) ? REGISTER_NONE : short_reg(in, 7),
                      short_reg(in, 4), operand == 1 && offset == 15 ? -1 : offset * (operand & OPERAND_SIZE_MASK));
}

static void load_global(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_load(in->out, short_reg(in, 7), MIPS_GP, 4 * sign_extend(in->word, 7));
}

static void short_list(const struct fetched *in, unsigned operand)
{
    access_list(in, operand, 0x11 + fetched_bits(in, 5, 4), MIPS_SP, 4 * (int64_t)fetched_bits(in, 3, 0));
}

static void short_branch(const struct fetched *in, unsigned condition)
{
    set_slot(in, 0);
    if (condition == CONDITION_ALWAYS)
        mips_branch(in, CONDITION_EQUAL, REGISTER_NONE, REGISTER_NONE, 2 * sign_extend(in->word, 10));
    else
        mips_branch(in, condition, short_reg(in, 7), REGISTER_NONE, 2 * sign_extend(in->word, 7));
}

static void short_jump(const struct fetched *in, unsigned form)
{
    set_slot(in, form);
    mips_jump_register(in, reg(in, 0), link_of(form));
}

static void pop_and_return(const struct fetched *in, unsigned unused)
{
    (void)unused;
    mips_jump_register(in, MIPS_RA, REGISTER_NONE);
    emit_add(in->out, MIPS_SP, MIPS_SP, 4 * (int64_t)fetched_bits(in, 4, 0));
}

/* Long instructions */

static void clobber(const struct fetched *in, unsigned field)
{
    mips_clobber(in, reg(in, field));
}

/* For what is not told apart here, and may write any register that it names. */
static void clobber_named(const struct fetched *in, unsigned third)
{
    clobber(in, RT);
    clobber(in, third);
}

static void add_immediate(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_add(in->out, reg(in, RT), reg(in, RS), immediate(in));
}

static void alu_immediate(const struct fetched *in, unsigned alu)
{
    emit_alu(in->out, (enum alu)alu, reg(in, RT), reg(in, RS),
             alu == ALU_LESS_UNSIGNED ? immediate(in) : fetched_bits(in, 15, 0));
}

static void load_upper(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_set(in->out, reg(in, RS), fetched_bits(in, 15, 0) << 16);
}

static void take_address(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_set(in->out, short_reg(in, 23), fetched_relative(in, 4 * sign_extend(in->word, 23)) & ~UINT64_C(3));
}

static void add(const struct fetched *in, unsigned unused)
{
    (void)unused;
    with_index(emit_add(in->out, reg(in, RD), reg(in, RS), 0), reg(in, RT), 0);
}

static void alu_register(const struct fetched *in, unsigned alu)
{
    with_index(emit_alu(in->out, (enum alu)alu, reg(in, RD), reg(in, RS), 0), reg(in, RT), 0);
}

static void shift(const struct fetched *in, unsigned alu)
{
    emit_alu(in->out, (enum alu)alu, reg(in, RT), reg(in, RS), fetched_bits(in, 15, 11));
}

static void extend(const struct fetched *in, unsigned operand)
{
    with_operand(emit_add(in->out, reg(in, RT), reg(in, RS), 0), operand);
}

static void load_scaled(const struct fetched *in, unsigned unused)
{
    (void)unused;
    with_index(emit_load(in->out, reg(in, RD), reg(in, RS), 0), reg(in, RT), 2);
}

static void long_access(const struct fetched *in, unsigned operand)
{
    access_memory(in, operand, reg(in, RT), reg(in, RS), immediate(in));
}

static void access_pair(const struct fetched *in, unsigned operand)
{
    emit_add(in->out, REGISTER_TEMPORARY, reg(in, RS), 0);
    for (unsigned i = 0; i < 2; i++)
        access_memory(in, operand, mips_register((fetched_bits(in, 25, 21) + i) % 32),
                      reg(in, RS) == MIPS_SP ? MIPS_SP : REGISTER_TEMPORARY,
                      sign_extend(in->word, 12) + 4 * (int64_t)i);
}

static void long_list(const struct fetched *in, unsigned operand)
{
    access_list(in, operand, fetched_bits(in, 25, 21), reg(in, RS), sign_extend(in->word, 12));
}

static void scribble(const struct fetched *in, unsigned size)
{
    emit_scribble(in->out, reg(in, RS), immediate(in), size);
}

static void scribble_near(const struct fetched *in, unsigned size)
{
    emit_scribble(in->out, reg(in, RS), sign_extend(in->word, 12), size);
    if (in->out->traits & TRAIT_STORE_CONDITIONAL)
        clobber(in, RT);
}

static void scribble_indexed(const struct fetched *in, unsigned size)
{
    with_index(emit_scribble(in->out, reg(in, RS), 0, size), reg(in, RT), 0);
}

static void branch(const struct fetched *in, unsigned form)
{
    set_slot(in, form);
    mips_branch(in, form & CONDITION_MASK, reg(in, RS), form & TWO_REGISTERS ? reg(in, RT) : REGISTER_NONE,
                2 * immediate(in));
    if (link_of(form) != REGISTER_NONE)
        mips_link(in, MIPS_RA);
}

static void jump(const struct fetched *in, unsigned form)
{
    unsigned shift = form & SWITCHES_MODE ? 2 : 1;
    set_slot(in, form);
    mips_jump(in, fetched_bits(in, 25, 0) << shift, 26 + shift, form & SWITCHES_MODE);
    if (link_of(form) != REGISTER_NONE)
        mips_link(in, MIPS_RA);
}

static void jump_register(const struct fetched *in, unsigned form)
{
    set_slot(in, reg(in, RT) == REGISTER_NONE ? 0 : form);
    mips_jump_register(in, reg(in, RS), reg(in, RT));
}

static void trap_if_equal(const struct fetched *in, unsigned unused)
{
    if (reg(in, RS) == reg(in, RT))
        describe_trap(in, unused);
}

#define SHORT(code) 0xfc00, (code) << 10

static const struct opcode short_opcodes[] = {
    {0xffff, 0x0c00, describe_nothing, 0, TRAIT_PADDING, 0},
    {SHORT(0x03), short_move, 0, 0, 0},
    {SHORT(0x12), short_access, 4 | FROM_SP, 0, 0},
    {SHORT(0x32), short_access, 4 | FROM_SP | STORES, 0, 0},
    {SHORT(0x1a), short_access, 4, 0, 0},
    {SHORT(0x0a), short_access, 2, 0, 0},
    {SHORT(0x02), short_access, 1, 0, 0},
    {SHORT(0x3a), short_access, 4 | STORES, 0, 0},
    {SHORT(0x2a), short_access, 2 | STORES, 0, 0},
    {SHORT(0x22), short_access, 1 | STORES, 0, 0},
    {SHORT(0x19), load_global, 0, 0, 0},
    {SHORT(0x3b), short_constant, 0, 0, 0},
    {SHORT(0x0b), short_mask, 0, 0, 0},
    {SHORT(0x33), short_branch, CONDITION_ALWAYS, 0, 0},
    {SHORT(0x23), short_branch, CONDITION_EQUAL, 0, 0},
    {SHORT(0x2b), short_branch, CONDITION_NOT_EQUAL, 0, 0},
    {0xfc01, 0x0400, short_add, false, 0, 0},
    {0xfc01, 0x0401, short_add, true, 0, 0},
    {0xfc01, 0x2400, short_shift, ALU_SHIFT_LEFT, 0, 0},
    {0xfc01, 0x2401, short_shift, ALU_SHIFT_RIGHT, 0, 0},
    {0xfc01, 0x4c00, add_in_place, 0, 0, 0},
    {0xfc01, 0x4c01, add_to_sp, 0, 0, 0},
    {0xfc01, 0x6c00, add_small, 0, 0, 0},
    {0xfc01, 0x6c01, address_in_frame, 0, 0, 0},
    {0xfc01, 0x8400, move_pair, 0, 0, 0},
    {0xffc0, 0x4400, short_not, 0, 0, 0},
    {0xffc0, 0x4440, short_combine, ALU_XOR, 0, 0},
    {0xffc0, 0x4480, short_combine, ALU_AND, 0, 0},
    {0xffc0, 0x44c0, short_combine, ALU_OR, 0, 0},
    {0xffc0, 0x4500, short_list, 4, 0, 0},
    {0xffc0, 0x4540, short_list, 4 | STORES, 0, 0},
    {0xffe0, 0x4580, short_jump, 0, 0, 0},
    {0xffe0, 0x45a0, short_jump, COMPACT, 0, 0},
    {0xffe0, 0x45c0, short_jump, LINKS, 0, 0},
    {0xffe0, 0x45e0, short_jump, LINKS_SHORT, 0, 0},
    {0xffa0, 0x4600, clobber, 0, 0, 0},       /* mfhi, mflo */
    {0xffb0, 0x4680, describe_trap, 0, 0, 0}, /* break, sdbbp */
    {0xffe0, 0x4700, pop_and_return, 0, 0, 0},
};

/* By major opcode; by the low bits under one; and by the rt field of the pool of branches. */
#define MAJOR(code) 0xfc000000, (uint32_t)(code) << 26
#define MINOR(major, mask, code) 0xfc000000 | (mask), (uint32_t)(major) << 26 | (code)
#define BY_RT(code) 0xffe00000, 0x40000000 | (code) << 21

static const struct opcode long_opcodes[] = {
    {0xffffffff, 0, describe_nothing, 0, TRAIT_PADDING, 0},
    {MAJOR(0x3f), long_access, 4, 0, 0},
    {MAJOR(0x3e), long_access, 4 | STORES, 0, 0},
    {MAJOR(0x0c), add_immediate, 0, 0, 0},
    {MAJOR(0x04), add_immediate, 0, 0, 0},
    {MAJOR(0x05), long_access, 1, 0, 0},
    {MAJOR(0x07), long_access, 1 | OPERAND_SIGNED, 0, 0},
    {MAJOR(0x0d), long_access, 2, 0, 0},
    {MAJOR(0x0f), long_access, 2 | OPERAND_SIGNED, 0, 0},
    {MAJOR(0x06), long_access, 1 | STORES, 0, 0},
    {MAJOR(0x0e), long_access, 2 | STORES, 0, 0},
    {MAJOR(0x14), alu_immediate, ALU_OR, 0, 0},
    {MAJOR(0x1c), alu_immediate, ALU_XOR, 0, 0},
    {MAJOR(0x34), alu_immediate, ALU_AND, 0, 0},
    {MAJOR(0x2c), alu_immediate, ALU_LESS_UNSIGNED, 0, 0},
    {MAJOR(0x24), clobber, RT, 0, 0}, /* slti */
    {MAJOR(0x1e), take_address, 0, TRAIT_USES_PC, 0},
    {BY_RT(0x0d), load_upper, 0, 0, 0},

    {MAJOR(0x25), branch, CONDITION_EQUAL | TWO_REGISTERS, 0, 0},
    {MAJOR(0x2d), branch, CONDITION_NOT_EQUAL | TWO_REGISTERS, 0, 0},
    {BY_RT(0x00), branch, CONDITION_LESS, 0, 0},
    {BY_RT(0x02), branch, CONDITION_GREATER_OR_EQUAL, 0, 0},
    {BY_RT(0x04), branch, CONDITION_LESS_OR_EQUAL, 0, 0},
    {BY_RT(0x06), branch, CONDITION_GREATER, 0, 0},
    {BY_RT(0x05), branch, CONDITION_NOT_EQUAL | COMPACT, 0, 0},
    {BY_RT(0x07), branch, CONDITION_EQUAL | COMPACT, 0, 0},
    {BY_RT(0x01), branch, CONDITION_LESS | LINKS, 0, 0},
    {BY_RT(0x03), branch, CONDITION_GREATER_OR_EQUAL | LINKS, 0, 0},
    {BY_RT(0x11), branch, CONDITION_LESS | LINKS_SHORT, 0, 0},
    {BY_RT(0x13), branch, CONDITION_GREATER_OR_EQUAL | LINKS_SHORT, 0, 0},
    {0xfec00000, 0x42800000, branch, CONDITION_OTHER, 0, 0}, /* on a coprocessor's condition */
    {BY_RT(0x1b), branch, CONDITION_OTHER, 0, 0},            /* bposge */
    {0xff000000, 0x41000000, describe_nothing, 0, 0, 0},     /* conditional traps */
    {BY_RT(0x10), describe_nothing, 0, 0, 0},                /* synci */
    {MAJOR(0x35), jump, 0, 0, 0},
    {MAJOR(0x3d), jump, LINKS, 0, 0},
    {MAJOR(0x1d), jump, LINKS_SHORT, 0, 0},
    {MAJOR(0x3c), jump, LINKS | SWITCHES_MODE, 0, 0},
    {MINOR(0, 0xefff, 0x0f3c), jump_register, LINKS, 0, 0},
    {MINOR(0, 0xefff, 0x4f3c), jump_register, LINKS_SHORT, 0, 0},

    {MINOR(0, 0x7bf, 0x110), add, 0, 0, 0},
    {MINOR(0, 0x03e007ff, 0x290), add, 0, 0, 0}, /* or, with zero */
    {MINOR(0, 0x7bf, 0x190), alu_register, ALU_SUBTRACT, 0, 0},
    {MINOR(0, 0x7ff, 0x250), alu_register, ALU_AND, 0, 0},
    {MINOR(0, 0x7ff, 0x290), alu_register, ALU_OR, 0, 0},
    {MINOR(0, 0x7ff, 0x310), alu_register, ALU_XOR, 0, 0},
    {MINOR(0, 0x7ff, 0x390), alu_register, ALU_LESS_UNSIGNED, 0, 0},
    {MINOR(0, 0x7ff, 0x118), load_scaled, 0, 0, 0},
    {MINOR(0, 0x437, 0x010), clobber, RD, 0, 0},
    {MINOR(0, 0x7ff, 0x000), shift, ALU_SHIFT_LEFT, 0, 0},
    {MINOR(0, 0x7ff, 0x040), shift, ALU_SHIFT_RIGHT, 0, 0},
    {MINOR(0, 0x7ff, 0x080), shift, ALU_SHIFT_RIGHT_SIGNED, 0, 0},
    {MINOR(0, 0x7ff, 0x0c0), clobber, RT, 0, 0}, /* rotr */
    {MINOR(0, 0x01f, 0x00c), clobber, RT, 0, 0}, /* ins, ext */
    {MINOR(0, 0x03f, 0x007), describe_trap, 0, 0, 0},
    {MINOR(0, 0xffff, 0x2b3c), extend, 1 | OPERAND_SIGNED, 0, 0},
    {MINOR(0, 0xffff, 0x3b3c), extend, 2 | OPERAND_SIGNED, 0, 0},
    {MINOR(0, 0xcfff, 0x4b3c), clobber, RT, 0, 0},         /* clo, clz, rdhwr, wsbh */
    {MINOR(0, 0x8fff, 0x8b3c), describe_nothing, 0, 0, 0}, /* into hi and lo */
    {MINOR(0, 0xefff, 0x0d7c), clobber, RS, 0, 0},         /* mfhi, mflo */
    {MINOR(0, 0xefff, 0x2d7c), describe_nothing, 0, 0, 0},
    {MINOR(0, 0xffff, 0x6b7c), describe_nothing, 0, 0, 0}, /* sync */
    {MINOR(0, 0xffff, 0x8b7c), mips_system_call, 0, 0, 0},
    {MINOR(0, 0xffff, 0xdb7c), describe_trap, 0, 0, 0},
    {MINOR(0, 0xefff, 0xe37c), describe_exception_return, 0, TRAIT_UNLIKELY, 0},
    {MINOR(0, 0xfff, 0x03c), trap_if_equal, 0, 0, 0},
    {MINOR(0, 0x1ff, 0x03c), describe_nothing, 0, 0, 0},
    {MINOR(0, 0x03f, 0x03c), clobber_named, RS, TRAIT_UNLIKELY, 0},
    {MINOR(0, 0x007, 0x005), clobber_named, RD, TRAIT_UNLIKELY, 0}, /* the DSP module */

    {MINOR(0x08, 0xf000, 0x1000), access_pair, 4, 0, 0},
    {MINOR(0x08, 0xf000, 0x9000), access_pair, 4 | STORES, 0, 0},
    {0xfd807000, 0x21805000, NULL, 0, 0, 0}, /* a list of more than nine */
    {0xfd407000, 0x21405000, NULL, 0, 0, 0},
    {MINOR(0x08, 0xf000, 0x5000), long_list, 4, 0, 0},
    {MINOR(0x08, 0xf000, 0xd000), long_list, 4 | STORES, 0, 0},
    {MINOR(0x08, 0xf000, 0x6000), describe_nothing, 0, TRAIT_UNLIKELY, 0}, /* cache */
    {MINOR(0x18, 0xe000, 0x0000), clobber, RT, 0, 0},                      /* lwl, lwr */
    {MINOR(0x18, 0xf000, 0x2000), describe_nothing, 0, 0, 0},              /* pref */
    {MINOR(0x18, 0xf000, 0x3000), clobber, RT, TRAIT_LOAD_LINKED, 0},
    {MINOR(0x18, 0xe000, 0x8000), scribble_near, 1, 0, 0}, /* swl, swr */
    {MINOR(0x18, 0xf000, 0xb000), scribble_near, 4, TRAIT_STORE_CONDITIONAL, 0},

    {0xdc000000, 0x9c000000, describe_nothing, 0, 0, 0}, /* lwc1, ldc1 */
    {MAJOR(0x26), scribble, 4, 0, 0},
    {MAJOR(0x2e), scribble, 8, 0, 0},
    {MINOR(0x15, 0x7ff, 0x088), scribble_indexed, 4, 0, 0},
    {MINOR(0x15, 0x77f, 0x108), scribble_indexed, 8, 0, 0},
    {MINOR(0x15, 0xffff, 0x103b), clobber, RT, 0, 0}, /* cfc1 */
    {MINOR(0x15, 0xefff, 0x203b), clobber, RT, 0, 0}, /* mfc1, mfhc1 */
    {MINOR(0x15, 0x17ff, 0x017b), clobber, RT, 0, 0}, /* movf, movt */
    {MAJOR(0x15), describe_nothing, 0, 0, 0},
};

static unsigned length_at(const struct unspool_arch *arch, const uint8_t *code)
{
    return (bytes_load(code, 2, arch->big_endian) >> 10 & 7) - 1 < 3 ? 2 : 4;
}

enum status micromips_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                             struct instruction *out)
{
    unsigned length = code.size >= 2 ? length_at(arch, code.data) : 2;
    if (code.size < length)
        return STATUS_UNREADABLE;
    uint32_t word = (uint32_t)bytes_load(code.data, 2, arch->big_endian);
    if (length == 4)
        word = word << 16 | (uint32_t)bytes_load(code.data + 2, 2, arch->big_endian);
    emit_begin(out, length, at.mode);
    out->slot_length = (uint8_t)(code.size >= length + 2 ? length_at(arch, code.data + length) : 2);
    struct fetched in = {arch, out, at.address, word};
    enum status status = length == 2 ? opcode_describe(short_opcodes, COUNT_OF(short_opcodes), &in)
                                     : opcode_describe(long_opcodes, COUNT_OF(long_opcodes), &in);
    out->slot_length = out->delay == DELAY_NONE ? 0 : out->slot_length;
    return status;
}
