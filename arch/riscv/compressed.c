/* The C and Zcb extensions. The manual defines each of their instructions by the full-sized one that it stands for. */
#include "arch/riscv/riscv.h"

/* Opcodes, with their funct3 and funct7 fields. */
enum {
    ADDI = 0x0013,
    SLLI = 0x1013,
    XORI = 0x4013,
    SRLI = 0x5013,
    SRAI = 0x40005013,
    ANDI = 0x7013,
    ADDIW = 0x001b,
    LUI = 0x0037,
    LH = 0x1003,
    LW = 0x2003,
    LD = 0x3003,
    LBU = 0x4003,
    LHU = 0x5003,
    FLW = 0x2007,
    FLD = 0x3007,
    SB = 0x0023,
    SH = 0x1023,
    SW = 0x2023,
    SD = 0x3023,
    FSW = 0x2027,
    FSD = 0x3027,
    ADD = 0x0033,
    SUB = 0x40000033,
    XOR = 0x4033,
    OR = 0x6033,
    AND = 0x7033,
    MUL = 0x02000033,
    ADDW = 0x003b,
    SUBW = 0x4000003b,
    BEQ = 0x0063,
    BNE = 0x1063,
    JALR = 0x0067,
    JAL = 0x006f,
    FENCE = 0x000f,
    EBREAK = 0x00100073,
    SEXT_B = 0x60401013,
    SEXT_H = 0x60501013,
    ZEXT_H_32 = 0x08004033,
    ZEXT_H_64 = 0x0800403b,
    ZEXT_W = 0x0800003b,
    RESERVED = 0,
};

static uint32_t i_type(uint32_t opcode, uint32_t rd, uint32_t rs1, uint32_t immediate)
{
    return opcode | rd << 7 | rs1 << 15 | immediate << 20;
}

static uint32_t r_type(uint32_t opcode, uint32_t rd, uint32_t rs1, uint32_t rs2)
{
    return i_type(opcode, rd, rs1, rs2);
}

static uint32_t s_type(uint32_t opcode, uint32_t rs2, uint32_t rs1, uint32_t offset)
{
    return r_type(opcode, offset & 31, rs1, rs2) | (offset >> 5) << 25;
}

/* Bits `high` to `low` of the instruction, moved so that the lowest is at `to`. */
static uint32_t moved(uint32_t half, unsigned high, unsigned low, unsigned to)
{
    return bit_field(half, high, low) << to;
}

/* Bit 12, the sign of every signed immediate, copied to bit `from` and all above it. */
static uint32_t sign_from(uint32_t half, unsigned from)
{
    return bit_field(half, 12, 12) ? UINT32_MAX << from : 0;
}

static uint32_t small_immediate(uint32_t half)
{
    return sign_from(half, 5) | bit_field(half, 6, 2);
}

static uint32_t expand_byte_access(uint32_t half, uint32_t data, uint32_t base)
{
    uint32_t even = moved(half, 5, 5, 1);
    uint32_t odd = bit_field(half, 6, 6);
    switch (bit_field(half, 12, 10)) {
    case 0:
        return i_type(LBU, data, base, even | odd);
    case 1:
        return i_type(odd ? LH : LHU, data, base, even);
    case 2:
        return s_type(SB, data, base, even | odd);
    case 3:
        return odd ? RESERVED : s_type(SH, data, base, even);
    default:
        return RESERVED;
    }
}

static uint32_t expand_quadrant_0(uint32_t half, bool rv64)
{
    uint32_t data = 8 + bit_field(half, 4, 2);
    uint32_t base = 8 + bit_field(half, 9, 7);
    uint32_t word = moved(half, 12, 10, 3) | moved(half, 6, 6, 2) | moved(half, 5, 5, 6);
    uint32_t doubleword = moved(half, 12, 10, 3) | moved(half, 6, 5, 6);
    uint32_t local = moved(half, 12, 11, 4) | moved(half, 10, 7, 6) | moved(half, 6, 6, 2) | moved(half, 5, 5, 3);
    switch (bit_field(half, 15, 13)) {
    case 0:
        return local ? i_type(ADDI, data, RISCV_SP, local) : RESERVED;
    case 1:
        return i_type(FLD, data, base, doubleword);
    case 2:
        return i_type(LW, data, base, word);
    case 3:
        return rv64 ? i_type(LD, data, base, doubleword) : i_type(FLW, data, base, word);
    case 4:
        return expand_byte_access(half, data, base);
    case 5:
        return s_type(FSD, data, base, doubleword);
    case 6:
        return s_type(SW, data, base, word);
    default:
        return rv64 ? s_type(SD, data, base, doubleword) : s_type(FSW, data, base, word);
    }
}

static uint32_t expand_unary(uint32_t half, uint32_t reg, bool rv64)
{
    const uint32_t opcodes[8] = {
        i_type(ANDI, 0, 0, 0xff), SEXT_B, rv64 ? ZEXT_H_64 : ZEXT_H_32, SEXT_H, ZEXT_W, i_type(XORI, 0, 0, 0xfff),
    };
    uint32_t opcode = opcodes[bit_field(half, 4, 2)];
    return opcode ? i_type(opcode, reg, reg, 0) : RESERVED;
}

static uint32_t expand_arithmetic(uint32_t half, bool rv64)
{
    static const uint32_t binary[] = {SUB, XOR, OR, AND, SUBW, ADDW, MUL};
    uint32_t reg = 8 + bit_field(half, 9, 7);
    uint32_t operation = moved(half, 12, 12, 2) | bit_field(half, 6, 5);
    switch (bit_field(half, 11, 10)) {
    case 0:
        return i_type(SRLI, reg, reg, small_immediate(half) & 63);
    case 1:
        return i_type(SRAI, reg, reg, small_immediate(half) & 63);
    case 2:
        return i_type(ANDI, reg, reg, small_immediate(half));
    default:
        return operation < COUNT_OF(binary) ? r_type(binary[operation], reg, reg, 8 + bit_field(half, 4, 2))
                                            : expand_unary(half, reg, rv64);
    }
}

static uint32_t expand_jump(uint32_t half, uint32_t link)
{
    uint32_t offset = sign_from(half, 11) | moved(half, 11, 11, 4) | moved(half, 10, 9, 8) | moved(half, 8, 8, 10) |
                      moved(half, 7, 7, 6) | moved(half, 6, 6, 7) | moved(half, 5, 3, 1) | moved(half, 2, 2, 5);
    return JAL | link << 7 | moved(offset, 19, 12, 12) | moved(offset, 11, 11, 20) | moved(offset, 10, 1, 21) |
           moved(offset, 20, 20, 31);
}

static uint32_t expand_branch(uint32_t half, uint32_t opcode)
{
    uint32_t offset = sign_from(half, 8) | moved(half, 11, 10, 3) | moved(half, 6, 5, 6) | moved(half, 4, 3, 1) |
                      moved(half, 2, 2, 5);
    return s_type(opcode, 0, 8 + bit_field(half, 9, 7), offset | bit_field(offset, 11, 11));
}

static uint32_t expand_upper_immediate(uint32_t half, uint32_t reg)
{
    if (small_immediate(half) == 0)
        return reg % 2 && reg < 16 ? FENCE : RESERVED; /* Zcmop, which writes no register either */
    if (reg != RISCV_SP)
        return LUI | reg << 7 | small_immediate(half) << 12;
    return i_type(ADDI, reg, reg,
                  sign_from(half, 9) | moved(half, 6, 6, 4) | moved(half, 5, 5, 6) | moved(half, 4, 3, 7) |
                      moved(half, 2, 2, 5));
}

static uint32_t expand_quadrant_1(uint32_t half, bool rv64)
{
    uint32_t reg = bit_field(half, 11, 7);
    switch (bit_field(half, 15, 13)) {
    case 0:
        return i_type(ADDI, reg, reg, small_immediate(half));
    case 1:
        if (!rv64)
            return expand_jump(half, RISCV_RA);
        return reg ? i_type(ADDIW, reg, reg, small_immediate(half)) : RESERVED;
    case 2:
        return i_type(ADDI, reg, 0, small_immediate(half));
    case 3:
        return expand_upper_immediate(half, reg);
    case 4:
        return expand_arithmetic(half, rv64);
    case 5:
        return expand_jump(half, 0);
    case 6:
        return expand_branch(half, BEQ);
    default:
        return expand_branch(half, BNE);
    }
}

static uint32_t expand_move_or_jump(uint32_t half, uint32_t reg, uint32_t source)
{
    bool second_form = bit_field(half, 12, 12);
    if (source)
        return r_type(ADD, reg, second_form ? reg : 0, source);
    if (reg)
        return i_type(JALR, second_form ? RISCV_RA : 0, reg, 0);
    return second_form ? EBREAK : RESERVED;
}

static uint32_t expand_quadrant_2(uint32_t half, bool rv64)
{
    uint32_t reg = bit_field(half, 11, 7);
    uint32_t source = bit_field(half, 6, 2);
    uint32_t load_word = moved(half, 12, 12, 5) | moved(half, 6, 4, 2) | moved(half, 3, 2, 6);
    uint32_t load_doubleword = moved(half, 12, 12, 5) | moved(half, 6, 5, 3) | moved(half, 4, 2, 6);
    uint32_t store_word = moved(half, 12, 9, 2) | moved(half, 8, 7, 6);
    uint32_t store_doubleword = moved(half, 12, 10, 3) | moved(half, 9, 7, 6);
    switch (bit_field(half, 15, 13)) {
    case 0:
        return i_type(SLLI, reg, reg, small_immediate(half) & 63);
    case 1:
        return i_type(FLD, reg, RISCV_SP, load_doubleword);
    case 2:
        return reg ? i_type(LW, reg, RISCV_SP, load_word) : RESERVED;
    case 3:
        if (!rv64)
            return i_type(FLW, reg, RISCV_SP, load_word);
        return reg ? i_type(LD, reg, RISCV_SP, load_doubleword) : RESERVED;
    case 4:
        return expand_move_or_jump(half, reg, source);
    case 5:
        return s_type(FSD, source, RISCV_SP, store_doubleword);
    case 6:
        return s_type(SW, source, RISCV_SP, store_word);
    default:
        return rv64 ? s_type(SD, source, RISCV_SP, store_doubleword) : s_type(FSW, source, RISCV_SP, store_word);
    }
}

uint32_t riscv_expand(uint16_t half, bool rv64)
{
    static uint32_t (*const quadrants[])(uint32_t, bool) = {expand_quadrant_0, expand_quadrant_1, expand_quadrant_2};
    return (half & 3) < COUNT_OF(quadrants) ? quadrants[half & 3](half, rv64) : RESERVED;
}
