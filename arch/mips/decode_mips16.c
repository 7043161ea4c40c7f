/* MIPS16e, for 32-bit programs. An EXTEND prefix is the upper half of the word, and gives a wider, unscaled immediate.
 */
#include "arch/mips/decoder.h"

enum {
    MAJOR_JAL = 0x03,
    MAJOR_EXTEND = 0x1e,
    MIPS_A0 = 4,
    MIPS_T = 24, /* comparisons leave their result here */

    /* With a memory operand: its base, if that is no register field. */
    FROM_SP = 0x100,
    FROM_PC = 0x200,

    ON_T = 0x100, /* with an `enum condition` or an `enum alu` */
    CODE_MASK = 0xff,
};

static bool is_extended(const struct fetched *in)
{
    return in->out->length == 4;
}

static unsigned rx(const struct fetched *in)
{
    return mips_short_register(fetched_bits(in, 10, 8));
}

static unsigned ry(const struct fetched *in)
{
    return mips_short_register(fetched_bits(in, 7, 5));
}

static int64_t extension(const struct fetched *in)
{
    return sign_extend(fetched_bits(in, 20, 16) << 11 | fetched_bits(in, 26, 21) << 5 | fetched_bits(in, 4, 0), 16);
}

static int64_t unsigned_field(const struct fetched *in, unsigned bits, unsigned scale)
{
    return is_extended(in) ? extension(in) : (int64_t)fetched_bits(in, bits - 1, 0) * scale;
}

static int64_t signed_field(const struct fetched *in, unsigned bits, unsigned scale)
{
    return is_extended(in) ? extension(in) : sign_extend(in->word, bits) * scale;
}

static uint64_t from_pc(const struct fetched *in)
{
    in->out->traits |= TRAIT_USES_PC;
    return fetched_relative(in, unsigned_field(in, 8, 4) - (int64_t)(in->address % 4));
}

static void take_address(const struct fetched *in, unsigned base)
{
    if (base == FROM_PC)
        emit_set(in->out, rx(in), from_pc(in));
    else
        emit_add(in->out, rx(in), MIPS_SP, unsigned_field(in, 8, 4));
}

static void load(const struct fetched *in, unsigned operand)
{
    if (operand & FROM_PC)
        emit_load(in->out, rx(in), REGISTER_NONE, (int64_t)from_pc(in));
    else if (operand & FROM_SP)
        emit_load(in->out, rx(in), MIPS_SP, unsigned_field(in, 8, 4));
    else
        with_operand(emit_load(in->out, ry(in), rx(in), unsigned_field(in, 5, operand & OPERAND_SIZE_MASK)), operand);
}

static void store(const struct fetched *in, unsigned size)
{
    with_operand(emit_store(in->out, ry(in), rx(in), unsigned_field(in, 5, size)), size);
}

static void store_in_frame(const struct fetched *in, unsigned reg)
{
    emit_store(in->out, reg ? reg : rx(in), MIPS_SP, unsigned_field(in, 8, 4));
}

static void add_immediate(const struct fetched *in, unsigned reg)
{
    emit_add(in->out, reg ? reg : rx(in), reg ? reg : rx(in), signed_field(in, 8, reg ? 8 : 1));
}

static void add_to_another(const struct fetched *in, unsigned unused)
{
    (void)unused;
    uint32_t wide = fetched_bits(in, 19, 16) << 11 | fetched_bits(in, 26, 20) << 4 | fetched_bits(in, 3, 0);
    emit_add(in->out, ry(in), rx(in), sign_extend(wide, is_extended(in) ? 15 : 4));
}

static void load_constant(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_set(in->out, rx(in), (uint16_t)unsigned_field(in, 8, 1));
}

static void shift(const struct fetched *in, unsigned alu)
{
    unsigned count = is_extended(in) ? fetched_bits(in, 26, 22) : (fetched_bits(in, 4, 2) + 7) % 8 + 1;
    emit_alu(in->out, (enum alu)alu, rx(in), ry(in), count);
}

static void compare_immediate(const struct fetched *in, unsigned alu)
{
    int64_t value = unsigned_field(in, 8, 1);
    emit_alu(in->out, (enum alu)alu, MIPS_T, rx(in), alu == ALU_XOR ? (uint16_t)value : value);
}

static void combine(const struct fetched *in, unsigned alu)
{
    with_index(emit_alu(in->out, (enum alu)(alu & CODE_MASK), alu & ON_T ? MIPS_T : rx(in), rx(in), 0), ry(in), 0);
}

static void add_or_subtract(const struct fetched *in, unsigned subtracts)
{
    unsigned result = mips_short_register(fetched_bits(in, 4, 2));
    with_index(subtracts ? emit_alu(in->out, ALU_SUBTRACT, result, rx(in), 0) : emit_add(in->out, result, rx(in), 0),
               ry(in), 0);
}

static void negate(const struct fetched *in, unsigned unused)
{
    (void)unused;
    with_index(emit_alu(in->out, ALU_SUBTRACT, rx(in), REGISTER_NONE, 0), ry(in), 0);
}

static void extend(const struct fetched *in, unsigned operand)
{
    with_operand(emit_add(in->out, rx(in), rx(in), 0), operand);
}

/* The argument is the lowest bit of the result's field, or 0 for T. */
static void clobber(const struct fetched *in, unsigned field)
{
    emit_clobber(in->out, field ? mips_short_register(fetched_bits(in, field + 2, field)) : MIPS_T);
}

static void move_out(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_add(in->out, mips_register(fetched_bits(in, 4, 3) << 3 | fetched_bits(in, 7, 5)),
             mips_short_register(fetched_bits(in, 2, 0)), 0);
}

static void move_in(const struct fetched *in, unsigned unused)
{
    (void)unused;
    emit_add(in->out, ry(in), mips_register(fetched_bits(in, 4, 0)), 0);
}

static void branch(const struct fetched *in, unsigned form)
{
    if (form == CONDITION_ALWAYS)
        mips_branch(in, CONDITION_EQUAL, REGISTER_NONE, REGISTER_NONE, 2 * signed_field(in, 11, 1));
    else
        mips_branch(in, form & CODE_MASK, form & ON_T ? MIPS_T : rx(in), REGISTER_NONE, 2 * signed_field(in, 8, 1));
}

static void jump_register(const struct fetched *in, unsigned unused)
{
    (void)unused;
    mips_set_slot(in, fetched_bits(in, 7, 7) ? 0 : 2);
    mips_jump_register(in, fetched_bits(in, 5, 5) ? MIPS_RA : rx(in), fetched_bits(in, 6, 6) ? MIPS_RA : REGISTER_NONE);
}

static void call(const struct fetched *in)
{
    uint32_t target = fetched_bits(in, 20, 16) << 21 | fetched_bits(in, 25, 21) << 16 | fetched_bits(in, 15, 0);
    mips_set_slot(in, 2);
    mips_jump(in, target << 2, 28, fetched_bits(in, 26, 26));
    mips_link(in, MIPS_RA);
}

/* The registers of a `save` or `restore`, from the top of the frame down. Some argument registers may be kept there
 * too, and `arguments` gets how many others go to the caller's frame. */
static unsigned list_frame(const struct fetched *in, uint8_t *list, unsigned *arguments)
{
    unsigned count = 0, more = fetched_bits(in, 26, 24), code = fetched_bits(in, 19, 16);
    unsigned statics = code == 0xb ? 4 : code == 0xe ? 0 : code & 3;
    *arguments = code == 0xb ? 0 : code == 0xe ? 4 : code >> 2;
    if (fetched_bits(in, 6, 6))
        list[count++] = MIPS_RA;
    for (; more > 0; more--)
        list[count++] = (uint8_t)(more == 7 ? MIPS_FP : MIPS_S0 + 1 + more);
    if (fetched_bits(in, 4, 4))
        list[count++] = MIPS_S0 + 1;
    if (fetched_bits(in, 5, 5))
        list[count++] = MIPS_S0;
    for (unsigned i = 0; i < statics; i++)
        list[count++] = (uint8_t)(MIPS_A0 + 3 - i);
    return count;
}

static void save_or_restore(const struct fetched *in, unsigned saves)
{
    uint8_t list[14];
    unsigned arguments, count = list_frame(in, list, &arguments);
    int64_t size = 8 * (int64_t)(fetched_bits(in, 23, 20) << 4 | fetched_bits(in, 3, 0));
    size = size || is_extended(in) ? size : 128;
    if (saves)
        emit_add(in->out, MIPS_SP, MIPS_SP, -size);
    for (unsigned i = 0; saves && i < arguments; i++)
        emit_store(in->out, MIPS_A0 + i, MIPS_SP, size + 4 * (int64_t)i);
    for (unsigned i = 0; i < count; i++)
        (saves ? emit_store : emit_load)(in->out, list[i], MIPS_SP, size - 4 - 4 * (int64_t)i);
    if (!saves)
        emit_add(in->out, MIPS_SP, MIPS_SP, size);
}

/* A row's mask and value. With a prefix, the bits of the short immediate that it does not use must be zero; MIPS16e2
 * gives them other meanings. */
#define MAJOR(code) 0xf800, (code) << 11
#define UNEXTENDED(mask, value) 0xffff0000 | (mask), (value)
#define TWO_REGISTERS(code) UNEXTENDED(0xf81f, 0xe800 | (code))

static const struct opcode any_extension[] = {
    {0x000fff00, 0x000f6400, NULL, 0, 0, 0},
    {0xff80, 0x6480, save_or_restore, true, 0, 0},
    {0xff80, 0x6400, save_or_restore, false, 0, 0},
    {MAJOR(0x13), load, 4, 0, 0},
    {MAJOR(0x1b), store, 4, 0, 0},
    {MAJOR(0x10), load, 1 | OPERAND_SIGNED, 0, 0},
    {MAJOR(0x11), load, 2 | OPERAND_SIGNED, 0, 0},
    {MAJOR(0x14), load, 1, 0, 0},
    {MAJOR(0x15), load, 2, 0, 0},
    {MAJOR(0x18), store, 1, 0, 0},
    {MAJOR(0x19), store, 2, 0, 0},
    {0xf810, 0x4000, add_to_another, 0, 0, 0},
    {0xf000f804, 0xf0003004, NULL, 0, 0, 0},
    {0xf000f808, 0xf0003008, NULL, 0, 0, 0},
    {0xf000f810, 0xf0003010, NULL, 0, 0, 0},
    {0xf803, 0x3000, shift, ALU_SHIFT_LEFT, 0, 0},
    {0xf803, 0x3002, shift, ALU_SHIFT_RIGHT, 0, 0},
    {0xf803, 0x3003, shift, ALU_SHIFT_RIGHT_SIGNED, 0, 0},
};

static const struct opcode others[] = {
    {UNEXTENDED(0xffff, 0x6500), describe_nothing, 0, TRAIT_PADDING, 0},
    {UNEXTENDED(0xff00, 0x6500), move_out, 0, 0, 0},
    {UNEXTENDED(0xff00, 0x6700), move_in, 0, 0, 0},
    {MAJOR(0x12), load, FROM_SP, 0, 0},
    {MAJOR(0x16), load, FROM_PC, 0, 0},
    {MAJOR(0x1a), store_in_frame, 0, 0, 0},
    {0xff00, 0x6200, store_in_frame, MIPS_RA, 0, 0},
    {MAJOR(0x00), take_address, FROM_SP, 0, 0},
    {MAJOR(0x01), take_address, FROM_PC, 0, 0},
    {MAJOR(0x09), add_immediate, 0, 0, 0},
    {0xff00, 0x6300, add_immediate, MIPS_SP, 0, 0},
    {MAJOR(0x0d), load_constant, 0, 0, 0},
    {MAJOR(0x0a), clobber, 0, 0, 0}, /* slti */
    {MAJOR(0x0b), compare_immediate, ALU_LESS_UNSIGNED, 0, 0},
    {MAJOR(0x0e), compare_immediate, ALU_XOR, 0, 0},
    {MAJOR(0x02), branch, CONDITION_ALWAYS, 0, 0},
    {MAJOR(0x04), branch, CONDITION_EQUAL, 0, 0},
    {MAJOR(0x05), branch, CONDITION_NOT_EQUAL, 0, 0},
    {0xff00, 0x6000, branch, CONDITION_EQUAL | ON_T, 0, 0},
    {0xff00, 0x6100, branch, CONDITION_NOT_EQUAL | ON_T, 0, 0},
    {UNEXTENDED(0xf803, 0xe001), add_or_subtract, false, 0, 0},
    {UNEXTENDED(0xf803, 0xe003), add_or_subtract, true, 0, 0},
    {UNEXTENDED(0xf83f, 0xe800), jump_register, 0, 0, 0},
    {UNEXTENDED(0xff7f, 0xe820), jump_register, 0, 0, 0},
    {UNEXTENDED(0xf81b, 0xe801), describe_trap, 0, 0, 0}, /* sdbbp, break */
    {TWO_REGISTERS(0x02), clobber, 0, 0, 0},              /* slt */
    {TWO_REGISTERS(0x03), combine, ALU_LESS_UNSIGNED | ON_T, 0, 0},
    {TWO_REGISTERS(0x0a), combine, ALU_XOR | ON_T, 0, 0},
    {TWO_REGISTERS(0x0b), negate, 0, 0, 0},
    {TWO_REGISTERS(0x0c), combine, ALU_AND, 0, 0},
    {TWO_REGISTERS(0x0d), combine, ALU_OR, 0, 0},
    {TWO_REGISTERS(0x0e), combine, ALU_XOR, 0, 0},
    {TWO_REGISTERS(0x0f), clobber, 8, 0, 0},        /* not */
    {UNEXTENDED(0xf81c, 0xe804), clobber, 5, 0, 0}, /* shifts by a register */
    {UNEXTENDED(0xf8fd, 0xe810), clobber, 8, 0, 0}, /* mfhi, mflo */
    {UNEXTENDED(0xf8ff, 0xe811), extend, 1, 0, 0},
    {UNEXTENDED(0xf8ff, 0xe831), extend, 2, 0, 0},
    {UNEXTENDED(0xf8ff, 0xe891), extend, 1 | OPERAND_SIGNED, 0, 0},
    {UNEXTENDED(0xf8ff, 0xe8b1), extend, 2 | OPERAND_SIGNED, 0, 0},
    {UNEXTENDED(0xf81c, 0xe818), describe_nothing, 0, 0, 0}, /* multiplication and division */
};

enum status mips16_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                          struct instruction *out)
{
    if (code.size < 2)
        return STATUS_UNREADABLE;
    uint32_t word = (uint32_t)bytes_load(code.data, 2, arch->big_endian), major = word >> 11;
    unsigned length = major == MAJOR_JAL || major == MAJOR_EXTEND ? 4 : 2;
    if (code.size < length)
        return STATUS_UNREADABLE;
    if (length == 4)
        word = word << 16 | (uint32_t)bytes_load(code.data + 2, 2, arch->big_endian);
    emit_begin(out, length, at.mode);
    struct fetched in = {arch, out, at.address, word};
    if (major == MAJOR_JAL) {
        call(&in);
        return STATUS_OK;
    }
    if (opcode_describe(any_extension, COUNT_OF(any_extension), &in) == STATUS_OK)
        return STATUS_OK;
    return length == 4 && fetched_bits(&in, 7, 5) ? STATUS_CORRUPT : opcode_describe(others, COUNT_OF(others), &in);
}
