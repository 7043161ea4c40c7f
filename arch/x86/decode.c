/* The x86 decoder, by tables of the general-purpose opcodes. */
#include "arch/x86/describers.h"

/* movsxd, which is arpl in 32-bit code. */
static void opcode_63(struct x86_decoding *decoding)
{
    if (decoding->fields.word_size == 8) {
        x86_move_extending(decoding);
        return;
    }
    decoding->fields.operand_size = 2;
    x86_clobber_rm(decoding);
    emit_clobber(decoding->out, REGISTER_FLAGS);
    decoding->out->traits |= TRAIT_UNLIKELY;
}

static void x87(struct x86_decoding *decoding)
{
    x86_describe_x87(&decoding->fields, decoding->out);
}

/* The low eight bits are the general registers that an instruction writes without naming them. */
enum property {
    AX = BIT(X86_AX),
    CX = BIT(X86_CX),
    DX = BIT(X86_DX),
    BX = BIT(X86_BX),
    SI = BIT(X86_SI),
    DI = BIT(X86_DI),
    IMPLIED_REGISTERS = 0xff,
    REG = 1 << 8, /* it writes ModRM's register, */
    RM = 1 << 9,  /* its other operand, */
    FLAGS = 1 << 10,
    BYTE = 1 << 11, /* its operands are bytes */
    LOCKABLE = 1 << 12,
    UNLIKELY = 1 << 13,
    ONLY_32 = 1 << 14,
    INERT = 1 << 15, /* it writes nothing that is described */
    OBSOLETE = UNLIKELY | ONLY_32,
};

struct opcode {
    x86_describer *describe;
    uint16_t properties; /* enum property, applied after `describe` */
};

/* clang-format off */
#define ARITHMETIC(first) \
    [(first) ... (first) + 1] = {x86_arithmetic, LOCKABLE}, [(first) + 2 ... (first) + 5] = {x86_arithmetic, 0}
#define BOTH_SIZES(first, describe, properties) \
    [first] = {describe, (properties) | BYTE}, [(first) + 1] = {describe, properties}

static const struct opcode primary_opcodes[256] = {
    ARITHMETIC(0x00), ARITHMETIC(0x08), ARITHMETIC(0x10), ARITHMETIC(0x18),
    ARITHMETIC(0x20), ARITHMETIC(0x28), ARITHMETIC(0x30), ARITHMETIC(0x38),
    [0x06] = {x86_push_other, OBSOLETE}, [0x07] = {x86_pop_other, OBSOLETE}, [0x0e] = {x86_push_other, OBSOLETE},
    [0x16] = {x86_push_other, OBSOLETE}, [0x17] = {x86_pop_other, OBSOLETE},
    [0x1e] = {x86_push_other, OBSOLETE}, [0x1f] = {x86_pop_other, OBSOLETE},
    [0x27] = {NULL, AX | FLAGS | OBSOLETE}, [0x2f] = {NULL, AX | FLAGS | OBSOLETE}, /* daa, das */
    [0x37] = {NULL, AX | FLAGS | OBSOLETE}, [0x3f] = {NULL, AX | FLAGS | OBSOLETE}, /* aaa, aas */
    [0x40 ... 0x4f] = {x86_increment, 0},
    [0x50 ... 0x57] = {x86_push_register, 0},
    [0x58 ... 0x5f] = {x86_pop_register, 0},
    [0x60] = {x86_push_all, ONLY_32},
    [0x61] = {x86_pop_all, ONLY_32},
    [0x62] = {NULL, OBSOLETE},                       /* bound */
    [0x63] = {opcode_63, 0},
    [0x68] = {x86_push_immediate, 0}, [0x6a] = {x86_push_immediate, 0},
    [0x69] = {NULL, REG | FLAGS}, [0x6b] = {NULL, REG | FLAGS}, /* imul */
    [0x6c ... 0x6d] = {x86_string, DI | UNLIKELY},   /* ins */
    [0x6e ... 0x6f] = {x86_string, SI | UNLIKELY},   /* outs */
    [0x70 ... 0x7f] = {x86_branch, 0},
    BOTH_SIZES(0x80, x86_arithmetic_immediate, LOCKABLE),
    [0x82] = {x86_arithmetic_immediate, BYTE | LOCKABLE | OBSOLETE},
    [0x83] = {x86_arithmetic_immediate, LOCKABLE},
    BOTH_SIZES(0x84, x86_test, 0),
    BOTH_SIZES(0x86, x86_exchange, LOCKABLE),
    BOTH_SIZES(0x88, x86_move, 0),
    BOTH_SIZES(0x8a, x86_move, 0),
    [0x8c] = {x86_store_selector, 0},
    [0x8d] = {x86_load_address, 0},
    [0x8e] = {NULL, INERT},                          /* mov to a segment register */
    [0x8f] = {x86_pop_rm, 0},
    [0x90 ... 0x97] = {x86_exchange_accumulator, 0},
    [0x98] = {x86_widen_accumulator, 0},
    [0x99] = {NULL, DX},                             /* cltd */
    [0x9a] = {x86_far_direct, ONLY_32},
    [0x9b] = {NULL, INERT},                          /* fwait */
    [0x9c] = {x86_push_other, 0},
    [0x9d] = {x86_pop_other, FLAGS},
    [0x9e] = {NULL, FLAGS},                          /* sahf */
    [0x9f] = {NULL, AX},                             /* lahf */
    BOTH_SIZES(0xa0, x86_move_absolute, 0),
    BOTH_SIZES(0xa2, x86_move_absolute, 0),
    [0xa4 ... 0xa5] = {x86_string, SI | DI},         /* movs */
    [0xa6 ... 0xa7] = {x86_string, SI | DI | FLAGS}, /* cmps */
    [0xa8 ... 0xa9] = {NULL, FLAGS},                 /* test */
    [0xaa ... 0xab] = {x86_string, DI},              /* stos */
    [0xac ... 0xad] = {x86_string, AX | SI},         /* lods */
    [0xae ... 0xaf] = {x86_string, DI | FLAGS},      /* scas */
    [0xb0 ... 0xb7] = {x86_move_immediate, BYTE},
    [0xb8 ... 0xbf] = {x86_move_immediate, 0},
    BOTH_SIZES(0xc0, x86_shift, 0),
    [0xc2 ... 0xc3] = {x86_near_return, 0},
    [0xc4 ... 0xc5] = {NULL, REG | OBSOLETE},        /* les, lds */
    BOTH_SIZES(0xc6, x86_group_c6, 0),
    [0xc8] = {x86_enter, 0},
    [0xc9] = {x86_leave, 0},
    [0xca ... 0xcb] = {x86_far_return, 0},
    [0xcc] = {x86_trap, 0},
    [0xcd] = {x86_interrupt, 0},
    [0xce] = {NULL, OBSOLETE},                       /* into */
    [0xcf] = {x86_far_return, FLAGS},
    BOTH_SIZES(0xd0, x86_shift, 0),
    BOTH_SIZES(0xd2, x86_shift, 0),
    [0xd4 ... 0xd5] = {NULL, AX | FLAGS | OBSOLETE}, /* aam, aad */
    [0xd7] = {NULL, AX | UNLIKELY},                  /* xlat */
    [0xd8 ... 0xdf] = {x87, 0},
    [0xe0 ... 0xe2] = {x86_branch_on_counter, CX},
    [0xe3] = {x86_branch_on_counter, 0},
    [0xe4 ... 0xe5] = {NULL, AX | UNLIKELY}, [0xe6 ... 0xe7] = {NULL, UNLIKELY}, /* in, out */
    [0xe8] = {x86_call, 0},
    [0xe9] = {x86_jump, 0}, [0xeb] = {x86_jump, 0},
    [0xea] = {x86_far_direct, ONLY_32},
    [0xec ... 0xed] = {NULL, AX | UNLIKELY}, [0xee ... 0xef] = {NULL, UNLIKELY}, /* in, out */
    [0xf1] = {x86_trap, UNLIKELY},                   /* int1 */
    [0xf4] = {x86_trap, 0},                          /* hlt */
    [0xf5] = {NULL, FLAGS},                          /* cmc */
    BOTH_SIZES(0xf6, x86_unary, LOCKABLE),
    [0xf8 ... 0xf9] = {NULL, FLAGS},                 /* clc, stc */
    [0xfa ... 0xfb] = {NULL, UNLIKELY},              /* cli, sti */
    [0xfc ... 0xfd] = {NULL, INERT},                 /* cld, std */
    [0xfe] = {x86_increment, BYTE | LOCKABLE},
    [0xff] = {x86_group_ff, LOCKABLE},
};

/* After 0f. An opcode with no entry is a vector instruction. */
static const struct opcode escaped_opcodes[256] = {
    [0x00] = {x86_store_selector, FLAGS | UNLIKELY},
    [0x01] = {x86_group_0f01, FLAGS},
    [0x02 ... 0x03] = {NULL, REG | FLAGS},           /* lar, lsl */
    [0x05] = {x86_system_call, 0},
    [0x06] = {NULL, UNLIKELY},                       /* clts */
    [0x07] = {x86_far_return, FLAGS},                /* sysret */
    [0x08 ... 0x09] = {NULL, UNLIKELY},              /* invd, wbinvd */
    [0x0b] = {x86_trap, 0},                          /* ud2 */
    [0x1e] = {x86_group_0f1e, 0},
    [0x1f] = {x86_long_nop, 0},
    [0x20 ... 0x21] = {NULL, RM | FLAGS | UNLIKELY}, /* mov from a control or debug register */
    [0x22 ... 0x23] = {NULL, FLAGS | UNLIKELY},
    [0x30] = {NULL, UNLIKELY},                       /* wrmsr */
    [0x31] = {NULL, AX | DX}, [0x33] = {NULL, AX | DX}, /* rdtsc, rdpmc */
    [0x32] = {NULL, AX | DX | UNLIKELY},             /* rdmsr */
    [0x34] = {x86_system_call, 0},                   /* sysenter */
    [0x35] = {x86_far_return, 0},                    /* sysexit */
    [0x37] = {NULL, AX | BX | CX | FLAGS | UNLIKELY}, /* getsec */
    [0x40 ... 0x4f] = {NULL, REG},                   /* cmov */
    [0x80 ... 0x8f] = {x86_branch, 0},
    [0x90 ... 0x9f] = {NULL, RM | BYTE},             /* set */
    [0xa0] = {x86_push_other, 0}, [0xa1] = {x86_pop_other, 0},
    [0xa2] = {NULL, AX | BX | CX | DX},              /* cpuid */
    [0xa3] = {NULL, FLAGS},                          /* bt */
    [0xa4 ... 0xa5] = {NULL, RM | FLAGS},            /* shld */
    [0xa6 ... 0xa7] = {NULL, AX | CX | DX | SI | DI | FLAGS}, /* PadLock */
    [0xa8] = {x86_push_other, 0}, [0xa9] = {x86_pop_other, 0},
    [0xaa] = {NULL, FLAGS | UNLIKELY},               /* rsm */
    [0xab] = {NULL, RM | FLAGS | LOCKABLE},          /* bts */
    [0xac ... 0xad] = {NULL, RM | FLAGS},            /* shrd */
    [0xae] = {x86_group_0fae, 0},
    [0xaf] = {NULL, REG | FLAGS},                    /* imul */
    BOTH_SIZES(0xb0, NULL, RM | AX | FLAGS | LOCKABLE), /* cmpxchg */
    [0xb2] = {NULL, REG | UNLIKELY},                 /* lss */
    [0xb3] = {NULL, RM | FLAGS | LOCKABLE},          /* btr */
    [0xb4 ... 0xb5] = {NULL, REG | UNLIKELY},        /* lfs, lgs */
    [0xb6 ... 0xb7] = {x86_move_extending, 0},
    [0xb8] = {NULL, REG | FLAGS},                    /* popcnt */
    [0xb9] = {x86_trap, 0},                          /* ud1 */
    [0xba] = {x86_group_0fba, FLAGS | LOCKABLE},
    [0xbb] = {NULL, RM | FLAGS | LOCKABLE},          /* btc */
    [0xbc ... 0xbd] = {NULL, REG | FLAGS},           /* bsf, bsr */
    [0xbe ... 0xbf] = {x86_move_extending, 0},
    BOTH_SIZES(0xc0, NULL, REG | RM | FLAGS | LOCKABLE), /* xadd */
    [0xc3] = {NULL, RM},                             /* movnti */
    [0xc7] = {x86_group_0fc7, FLAGS | LOCKABLE},
    [0xc8 ... 0xcf] = {NULL, RM},                    /* bswap */
    [0xff] = {x86_trap, UNLIKELY},                   /* ud0 */
};
/* clang-format on */

static void apply_properties(struct x86_decoding *decoding, unsigned properties)
{
    const struct x86_fields *fields = &decoding->fields;
    uint64_t written = (properties & IMPLIED_REGISTERS) | (properties & FLAGS ? BIT(REGISTER_FLAGS) : 0) |
                       (properties & REG ? BIT(x86_holder(fields, fields->reg, fields->operand_size)) : 0);
    if (properties & RM)
        x86_clobber_rm(decoding);
    if (written)
        emit_clobber_mask(decoding->out, written);
    if (properties & UNLIKELY)
        decoding->out->traits |= TRAIT_UNLIKELY;
    if (properties & ONLY_32 && fields->word_size == 8)
        decoding->is_invalid = true;
    if (fields->is_locked) {
        decoding->is_invalid |= !(properties & LOCKABLE) || !fields->has_memory;
        decoding->out->traits &= (uint8_t)~TRAIT_COMPLETE;
    }
}

enum status x86_decode(const struct unspool_arch *arch, struct span code, struct code_point at, struct instruction *out)
{
    struct x86_decoding decoding = {.out = out};
    struct x86_fields *fields = &decoding.fields;
    TRY(x86_split(arch->address_size, code, at.address, fields));
    emit_begin(out, fields->length, 0);
    out->displacement_offset = fields->address_size == 8 ? fields->pc_displacement_offset : 0;
    out->traits = fields->pc_displacement_offset ? TRAIT_USES_PC : 0;

    struct opcode opcode = {0};
    if (fields->encoding == ENCODING_LEGACY && fields->map <= MAP_0F)
        opcode = (fields->map == MAP_0F ? escaped_opcodes : primary_opcodes)[fields->opcode];
    if (opcode.properties & BYTE)
        fields->operand_size = 1;
    if (opcode.describe)
        opcode.describe(&decoding);
    else if (!opcode.properties)
        x86_describe_vector(fields, out);
    apply_properties(&decoding, opcode.properties);
    return decoding.is_invalid ? STATUS_CORRUPT : STATUS_OK;
}
