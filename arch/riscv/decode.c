/* RV32 and RV64 with the standard extensions. Encodings are those of the RISC-V manual's opcode map. */
#include "arch/opcode_table.h"
#include "arch/riscv/riscv.h"

enum {
    ON_WORDS = 0x100, /* with an `enum alu`: an RV64 operation on 32 bits */
};

static unsigned register_at(const struct fetched *in, unsigned low)
{
    unsigned number = fetched_bits(in, low + 4, low);
    return number ? number : REGISTER_NONE;
}

static unsigned rd(const struct fetched *in)
{
    return register_at(in, 7);
}

static unsigned rs1(const struct fetched *in)
{
    return register_at(in, 15);
}

static unsigned rs2(const struct fetched *in)
{
    return register_at(in, 20);
}

static int64_t immediate(const struct fetched *in)
{
    return sign_extend(in->word >> 20, 12);
}

static int64_t store_offset(const struct fetched *in)
{
    return sign_extend(fetched_bits(in, 31, 25) << 5 | fetched_bits(in, 11, 7), 12);
}

static void clobber_result(const struct fetched *in, unsigned unused)
{
    (void)unused;
    if (rd(in) != REGISTER_NONE)
        emit_clobber(in->out, rd(in));
}

static void upper_immediate(const struct fetched *in, unsigned from_pc)
{
    int64_t value = sign_extend(in->word & 0xfffff000, 32);
    emit_set(in->out, rd(in), from_pc ? fetched_relative(in, value) : arch_wrap(in->arch, (uint64_t)value));
}

static void add_immediate(const struct fetched *in, unsigned operand)
{
    with_operand(emit_add(in->out, rd(in), rs1(in), immediate(in)), operand);
}

static void extend(const struct fetched *in, unsigned operand)
{
    with_operand(emit_add(in->out, rd(in), rs1(in), 0), operand);
}

static void add(const struct fetched *in, unsigned operand)
{
    bool is_move = rs1(in) == REGISTER_NONE;
    struct operation *sum = emit_add(in->out, rd(in), is_move ? rs2(in) : rs1(in), 0);
    with_operand(with_index(sum, is_move ? REGISTER_NONE : rs2(in), 0), operand);
}

/* Zba's shNadd, and its `.uw` forms, whose index is an unsigned word. */
static void add_scaled(const struct fetched *in, unsigned index_size)
{
    unsigned index = rs1(in);
    if (index_size) {
        with_size(emit_add(in->out, REGISTER_TEMPORARY, index, 0), index_size, false);
        index = REGISTER_TEMPORARY;
    }
    with_index(emit_add(in->out, rd(in), rs2(in), 0), index, fetched_bits(in, 14, 13));
}

static void shift_unsigned_word(const struct fetched *in, unsigned size)
{
    with_size(emit_add(in->out, REGISTER_TEMPORARY, rs1(in), 0), size, false);
    emit_alu(in->out, ALU_SHIFT_LEFT, rd(in), REGISTER_TEMPORARY, fetched_bits(in, 25, 20));
}

static struct operation *compute(const struct fetched *in, unsigned alu, int64_t constant)
{
    struct operation *operation = emit_alu(in->out, (enum alu)(alu & ~(unsigned)ON_WORDS), rd(in), rs1(in), constant);
    return alu & ON_WORDS ? with_size(operation, 4, true) : operation;
}

static void alu_immediate(const struct fetched *in, unsigned alu)
{
    compute(in, alu, immediate(in));
}

static void shift_immediate(const struct fetched *in, unsigned alu)
{
    compute(in, alu, fetched_bits(in, 25, 20));
}

static void alu_register(const struct fetched *in, unsigned alu)
{
    with_index(compute(in, alu, 0), rs2(in), 0);
}

static void load(const struct fetched *in, unsigned operand)
{
    with_operand(emit_load(in->out, rd(in), rs1(in), immediate(in)), operand);
}

static void store(const struct fetched *in, unsigned operand)
{
    with_operand(emit_store(in->out, rs2(in), rs1(in), store_offset(in)), operand);
}

static void store_float(const struct fetched *in, unsigned size)
{
    emit_scribble(in->out, rs1(in), store_offset(in), size);
}

static void store_vector(const struct fetched *in, unsigned least_size)
{
    emit_scribble(in->out, rs1(in), 0, least_size);
}

static void atomic(const struct fetched *in, unsigned unused)
{
    emit_scribble(in->out, rs1(in), 0, 1U << fetched_bits(in, 14, 12));
    clobber_result(in, unused);
}

static void branch(const struct fetched *in, unsigned condition)
{
    uint32_t offset = fetched_bits(in, 31, 31) << 12 | fetched_bits(in, 7, 7) << 11 | fetched_bits(in, 30, 25) << 5 |
                      fetched_bits(in, 11, 8) << 1;
    with_index(emit_compare(in->out, REGISTER_LOCAL_FLAGS, rs1(in), 0, 0), rs2(in), 0);
    in->out->flow = FLOW_JUMP;
    in->out->condition = (uint8_t)condition;
    in->out->flags = REGISTER_LOCAL_FLAGS;
    in->out->target = fetched_relative(in, sign_extend(offset, 13));
}

static bool link(const struct fetched *in)
{
    if (rd(in) == REGISTER_NONE)
        return false;
    emit_set(in->out, rd(in), fetched_relative(in, in->out->length));
    in->out->link = (uint8_t)rd(in);
    in->out->traits |= TRAIT_USES_PC;
    return true;
}

static void jump(const struct fetched *in, unsigned unused)
{
    (void)unused;
    uint32_t offset = fetched_bits(in, 31, 31) << 20 | fetched_bits(in, 19, 12) << 12 | fetched_bits(in, 20, 20) << 11 |
                      fetched_bits(in, 30, 21) << 1;
    in->out->target = fetched_relative(in, sign_extend(offset, 21));
    in->out->flow = link(in) ? FLOW_CALL : FLOW_JUMP;
}

/* The manual names ra and t0 as link registers: a jump through either is a return. */
static void jump_register(const struct fetched *in, unsigned unused)
{
    (void)unused;
    bool returns = (rs1(in) == RISCV_RA || rs1(in) == RISCV_T0) && immediate(in) == 0;
    emit_add(in->out, REGISTER_TARGET, rs1(in), immediate(in));
    if (link(in))
        in->out->flow = FLOW_CALL_INDIRECT;
    else
        in->out->flow = returns ? FLOW_RETURN : FLOW_JUMP_INDIRECT;
}

static void system_call(const struct fetched *in, unsigned result)
{
    in->out->flow = FLOW_SYSTEM_CALL;
    emit_clobber(in->out, result);
}

static void trap_return(const struct fetched *in, unsigned saved_pc)
{
    in->out->flow = FLOW_RETURN;
    if (saved_pc == REGISTER_NONE)
        emit_clobber(in->out, REGISTER_TARGET);
    else
        emit_add(in->out, REGISTER_TARGET, saved_pc, 0);
}

static void control_read(const struct fetched *in, unsigned control)
{
    emit_add(in->out, rd(in), control, 0);
}

static void read_vector_length(const struct fetched *in, unsigned unused)
{
    unsigned shift = in->out->next_mode & RISCV_MODE_VECTOR_SHIFT;
    if (shift)
        emit_set(in->out, rd(in), BIT(shift));
    else
        clobber_result(in, unused);
}

static void control_swap(const struct fetched *in, unsigned control)
{
    emit_add(in->out, REGISTER_TEMPORARY, control, 0);
    emit_add(in->out, control, rs1(in), 0);
    emit_add(in->out, rd(in), REGISTER_TEMPORARY, 0);
}

/* The other numbered control registers belong to no frame, so nothing follows their values. */
static void control_other(const struct fetched *in, unsigned control)
{
    clobber_result(in, 0);
    if (rs1(in) != REGISTER_NONE || fetched_bits(in, 13, 12) == 1)
        emit_clobber(in->out, control);
}

static void control_change(const struct fetched *in, unsigned control)
{
    control_read(in, control);
    emit_clobber(in->out, control);
}

enum {
    MAJOR = 0x7f,
    FUNCT3 = 0x707f,
    WORD = 4 | OPERAND_SIGNED,
};
#define FUNCT6 0xfc00707fU
#define FUNCT7 0xfe00707fU
#define FUNCT12 0xfff0707fU
#define WHOLE 0xffffffffU

static const struct opcode opcodes[] = {
    {WHOLE, 0x00000013, describe_nothing, 0, EXACT | TRAIT_PADDING, 0}, /* nop */
    {FUNCT3, 0x0013, add_immediate, 0, EXACT, 0},                       /* addi */
    {FUNCT3, 0x3003, load, 8, EXACT, 8},                                /* ld */
    {FUNCT3, 0x3023, store, 8, EXACT, 8},                               /* sd */
    {FUNCT3, 0x2003, load, WORD, EXACT, 0},                             /* lw */
    {FUNCT3, 0x2023, store, 4, EXACT, 0},                               /* sw */
    {FUNCT7, 0x0033, add, 0, EXACT, 0},                                 /* add */
    {MAJOR, 0x6f, jump, 0, RELATIVE, 0},                                /* jal */
    {FUNCT3, 0x0067, jump_register, 0, EXACT, 0},                       /* jalr */
    {FUNCT3, 0x0063, branch, CONDITION_EQUAL, RELATIVE, 0},
    {FUNCT3, 0x1063, branch, CONDITION_NOT_EQUAL, RELATIVE, 0},
    {FUNCT3, 0x4063, branch, CONDITION_LESS, RELATIVE, 0},
    {FUNCT3, 0x5063, branch, CONDITION_GREATER_OR_EQUAL, RELATIVE, 0},
    {FUNCT3, 0x6063, branch, CONDITION_BELOW, RELATIVE, 0},
    {FUNCT3, 0x7063, branch, CONDITION_ABOVE_OR_EQUAL, RELATIVE, 0},
    {MAJOR, 0x17, upper_immediate, true, RELATIVE, 0}, /* auipc */
    {MAJOR, 0x37, upper_immediate, false, EXACT, 0},   /* lui */

    {FUNCT3, 0x0003, load, 1 | OPERAND_SIGNED, EXACT, 0}, /* lb */
    {FUNCT3, 0x1003, load, 2 | OPERAND_SIGNED, EXACT, 0}, /* lh */
    {FUNCT3, 0x4003, load, 1, EXACT, 0},                  /* lbu */
    {FUNCT3, 0x5003, load, 2, EXACT, 0},                  /* lhu */
    {FUNCT3, 0x6003, load, 4, EXACT, 8},                  /* lwu */
    {FUNCT3, 0x0023, store, 1, EXACT, 0},                 /* sb */
    {FUNCT3, 0x1023, store, 2, EXACT, 0},                 /* sh */

    {0x0200307f, 0x02001013, NULL, 0, 0, 4}, /* a shift by 32 or more */
    {FUNCT6, 0x00001013, shift_immediate, ALU_SHIFT_LEFT, EXACT, 0},
    {FUNCT6, 0x00005013, shift_immediate, ALU_SHIFT_RIGHT, EXACT, 0},
    {FUNCT6, 0x40005013, shift_immediate, ALU_SHIFT_RIGHT_SIGNED, EXACT, 0},
    {FUNCT3, 0x3013, alu_immediate, ALU_LESS_UNSIGNED, EXACT, 0},
    {FUNCT3, 0x4013, alu_immediate, ALU_XOR, EXACT, 0},
    {FUNCT3, 0x6013, alu_immediate, ALU_OR, EXACT, 0},
    {FUNCT3, 0x7013, alu_immediate, ALU_AND, EXACT, 0},
    {FUNCT12, 0x60401013, extend, 1 | OPERAND_SIGNED, EXACT, 0}, /* sext.b */
    {FUNCT12, 0x60501013, extend, 2 | OPERAND_SIGNED, EXACT, 0}, /* sext.h */
    {MAJOR, 0x13, clobber_result, 0, 0, 0},

    {FUNCT7, 0x40000033, alu_register, ALU_SUBTRACT, EXACT, 0},
    {FUNCT7, 0x00003033, alu_register, ALU_LESS_UNSIGNED, EXACT, 0},
    {FUNCT7, 0x00004033, alu_register, ALU_XOR, EXACT, 0},
    {FUNCT7, 0x00006033, alu_register, ALU_OR, EXACT, 0},
    {FUNCT7, 0x00007033, alu_register, ALU_AND, EXACT, 0},
    {FUNCT7, 0x02000033, alu_register, ALU_MULTIPLY, 0, 0},
    {FUNCT7, 0x20002033, add_scaled, 0, EXACT, 0}, /* sh1add */
    {FUNCT7, 0x20004033, add_scaled, 0, EXACT, 0}, /* sh2add */
    {FUNCT7, 0x20006033, add_scaled, 0, EXACT, 0}, /* sh3add */
    {FUNCT12, 0x08004033, extend, 2, EXACT, 4},    /* zext.h */
    {MAJOR, 0x33, clobber_result, 0, 0, 0},

    {FUNCT3, 0x001b, add_immediate, WORD, EXACT, 8}, /* addiw */
    {FUNCT7, 0x0000101b, shift_immediate, ALU_SHIFT_LEFT | ON_WORDS, EXACT, 8},
    {FUNCT7, 0x0000501b, shift_immediate, ALU_SHIFT_RIGHT | ON_WORDS, EXACT, 8},
    {FUNCT7, 0x4000501b, shift_immediate, ALU_SHIFT_RIGHT_SIGNED | ON_WORDS, EXACT, 8},
    {FUNCT6, 0x0800101b, shift_unsigned_word, 4, EXACT, 8}, /* slli.uw */
    {0x307f, 0x101b, clobber_result, 0, 0, 8},
    {FUNCT7, 0x0000003b, add, WORD, EXACT, 8}, /* addw */
    {FUNCT7, 0x4000003b, alu_register, ALU_SUBTRACT | ON_WORDS, EXACT, 8},
    {FUNCT7, 0x0800003b, add_scaled, 4, EXACT, 8}, /* add.uw */
    {FUNCT7, 0x2000203b, add_scaled, 4, EXACT, 8}, /* sh1add.uw */
    {FUNCT7, 0x2000403b, add_scaled, 4, EXACT, 8}, /* sh2add.uw */
    {FUNCT7, 0x2000603b, add_scaled, 4, EXACT, 8}, /* sh3add.uw */
    {FUNCT12, 0x0800403b, extend, 2, EXACT, 8},    /* zext.h */
    {MAJOR, 0x3b, clobber_result, 0, 0, 8},

    {0xf800607f, 0x1000202f, clobber_result, 0, TRAIT_LOAD_LINKED, 0}, /* lr */
    {0xf800607f, 0x1800202f, atomic, 0, TRAIT_STORE_CONDITIONAL, 0},   /* sc */
    {0x407f, 0x002f, atomic, 0, 0, 0},
    {0x407f, 0x000f, describe_nothing, 0, 0, 0}, /* fences and cache blocks */

    {MAJOR, 0x07, describe_nothing, 0, 0, 0}, /* floating-point and vector loads */
    {FUNCT3, 0x1027, store_float, 2, 0, 0},
    {FUNCT3, 0x2027, store_float, 4, 0, 0},
    {FUNCT3, 0x3027, store_float, 8, 0, 0},
    {FUNCT3, 0x4027, store_float, 16, 0, 0},
    {MAJOR, 0x27, store_vector, 1, 0, 0},
    {0x73, 0x43, describe_nothing, 0, 0, 0},           /* fused multiply-adds */
    {0xf800007f, 0xa0000053, clobber_result, 0, 0, 0}, /* feq, flt, fle */
    {0xd800007f, 0xc0000053, clobber_result, 0, 0, 0}, /* to an integer: fcvt, fmv, fclass */
    {MAJOR, 0x53, describe_nothing, 0, 0, 0},
    {FUNCT3, 0x7057, clobber_result, 0, 0, 0},     /* vsetvl */
    {FUNCT6, 0x40002057, clobber_result, 0, 0, 0}, /* vmv.x.s, vcpop, vfirst */
    {0x5f, 0x57, describe_nothing, 0, 0, 0},       /* vector arithmetic and cryptography */

    {WHOLE, 0x00000073, system_call, RISCV_A0, 0, 0},
    {WHOLE, 0x00100073, describe_trap, 0, 0, 0},                                /* ebreak */
    {WHOLE, 0xc0001073, describe_trap, 0, 0, 0},                                /* unimp */
    {WHOLE, 0x30200073, trap_return, RISCV_MEPC, TRAIT_EXCEPTION_RETURN, 0},    /* mret */
    {WHOLE, 0x10200073, trap_return, REGISTER_NONE, TRAIT_EXCEPTION_RETURN, 0}, /* sret */
    {WHOLE, 0x70200073, trap_return, REGISTER_NONE, TRAIT_EXCEPTION_RETURN, 0}, /* mnret */
    {WHOLE, 0x7b200073, trap_return, REGISTER_NONE, TRAIT_EXCEPTION_RETURN, 0}, /* dret */
    {0x7fff, 0x0073, describe_nothing, 0, 0, 0}, /* wfi, and address-translation fences */
    {FUNCT3, 0x0073, NULL, 0, 0, 0},
    {0xfffff07f, 0x34102073, control_read, RISCV_MEPC, 0, 0}, /* csrr */
    {0xfffff07f, 0xc2202073, read_vector_length, 0, 0, 0},
    {FUNCT12, 0x34101073, control_swap, RISCV_MEPC, 0, 0}, /* csrrw */
    {0xfff0007f, 0x34100073, control_change, RISCV_MEPC, 0, 0},
    {0xfff0007f, 0x34200073, control_other, RISCV_MCAUSE, 0, 0},
    {0xfff0007f, 0x34300073, control_other, RISCV_MTVAL, 0, 0},
    {0xfff0007f, 0x30500073, control_other, RISCV_MTVEC, 0, 0},
    {MAJOR, 0x73, clobber_result, 0, 0, 0},

    /* The four opcodes that are kept for vendors, who put a result where the standard formats do. */
    {0x5f, 0x0b, clobber_result, 0, TRAIT_UNLIKELY, 0},
    {0x5f, 0x5b, clobber_result, 0, TRAIT_UNLIKELY, 0},
};

enum status riscv_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                         struct instruction *out)
{
    if (code.size < 2)
        return STATUS_UNREADABLE;
    uint16_t half = (uint16_t)bytes_load(code.data, 2, false);
    struct fetched in = {arch, out, at.address, 0};
    bool is_zcm = (at.mode & RISCV_MODE_ZCM) && (half & 0xe003) == 0xa002;
    at.mode &= ~(uint32_t)RISCV_MODE_ZCM;
    if ((half & 3) == 3) {
        TRY(opcode_fetch_word(arch, code, at, out, &in));
    } else {
        emit_begin(out, 2, at.mode);
        in.word = riscv_expand(half, arch->address_size == 8);
    }
    if (is_zcm)
        return riscv_decode_zcm(arch, half, at.address, out);
    if (half == 0) {
        out->flow = FLOW_TRAP;
        out->traits = TRAIT_PADDING;
        return STATUS_OK;
    }
    return opcode_describe(opcodes, COUNT_OF(opcodes), &in);
}
