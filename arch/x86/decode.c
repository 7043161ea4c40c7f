/* The x86 decoder: the tables of general-purpose opcodes, control flow, and the system instructions. */
#include "arch/x86/integer.h"

static void jump_if(struct x86_decoding *decoding, enum condition condition)
{
    const struct x86_fields *fields = &decoding->fields;
    struct instruction *out = decoding->out;
    out->flow = FLOW_JUMP;
    out->condition = (uint8_t)condition;
    out->target = zero_extend(fields->next + (uint64_t)fields->immediate, fields->word_size * 8U);
    out->traits |= TRAIT_USES_PC;
    if (fields->operand_size == 2) /* Intel and AMD disagree on these */
        out->traits |= TRAIT_UNLIKELY;
    else if (condition < CONDITION_OTHER)
        x86_complete(decoding);
    if (fields->operand_size != 2 && (fields->map == MAP_0F || fields->opcode == 0xe9))
        out->displacement_offset = fields->length - 4;
}

static void jump(struct x86_decoding *decoding)
{
    jump_if(decoding, CONDITION_ALWAYS);
}

static void branch(struct x86_decoding *decoding)
{
    static const uint8_t conditions[] = {CONDITION_OVERFLOW, CONDITION_BELOW, CONDITION_EQUAL, CONDITION_BELOW_OR_EQUAL,
                                         CONDITION_NEGATIVE, CONDITION_OTHER, CONDITION_LESS,  CONDITION_LESS_OR_EQUAL};
    unsigned code = decoding->fields.opcode & 0xf;
    jump_if(decoding, conditions[code >> 1] ^ (code & 1));
}

static void branch_on_counter(struct x86_decoding *decoding)
{
    jump_if(decoding, CONDITION_OTHER);
}

static void push_return_address(struct x86_decoding *decoding, enum flow flow)
{
    emit_set(decoding->out, REGISTER_TEMPORARY_2, decoding->fields.next);
    x86_push(decoding, REGISTER_TEMPORARY_2);
    decoding->out->flow = (uint8_t)flow;
    decoding->out->traits |= TRAIT_USES_PC;
    decoding->out->displacement_offset = 0;
}

static void call(struct x86_decoding *decoding)
{
    jump(decoding);
    push_return_address(decoding, FLOW_CALL);
}

static void take_target(struct x86_decoding *decoding, enum flow flow)
{
    const struct x86_fields *fields = &decoding->fields;
    decoding->out->flow = (uint8_t)flow;
    if (fields->operand_size == 2) {
        emit_clobber(decoding->out, REGISTER_TARGET);
        decoding->out->traits |= TRAIT_UNLIKELY;
        return;
    }
    if (flow == FLOW_RETURN)
        emit_load(decoding->out, REGISTER_TARGET, X86_SP, 0);
    else if (fields->has_memory && x86_has_plain_address(fields))
        with_index(emit_load(decoding->out, REGISTER_TARGET, fields->base, fields->displacement), fields->index,
                   fields->scale);
    else
        emit_add(decoding->out, REGISTER_TARGET, x86_read_rm(decoding, fields->word_size), 0);
    x86_complete(decoding);
}

static void near_return(struct x86_decoding *decoding)
{
    take_target(decoding, FLOW_RETURN);
    emit_add(decoding->out, X86_SP, X86_SP, x86_stack_size(&decoding->fields) + (decoding->fields.immediate & 0xffff));
}

/* A transfer to another segment or privilege level. */
static void go_far(struct x86_decoding *decoding, enum flow flow)
{
    emit_clobber_mask(decoding->out, BIT(REGISTER_TARGET) | (flow == FLOW_JUMP_INDIRECT ? 0 : BIT(X86_SP)));
    decoding->out->flow = (uint8_t)flow;
    decoding->out->traits |= TRAIT_UNLIKELY | TRAIT_USES_PC;
    decoding->out->displacement_offset = 0;
}

static void far_direct(struct x86_decoding *decoding)
{
    go_far(decoding, decoding->fields.opcode == 0x9a ? FLOW_CALL_INDIRECT : FLOW_JUMP_INDIRECT);
}

static void far_return(struct x86_decoding *decoding)
{
    go_far(decoding, FLOW_RETURN);
}

static void group_ff(struct x86_decoding *decoding)
{
    enum {
        CALL = 2,
        CALL_FAR,
        JUMP,
        JUMP_FAR,
        PUSH
    };
    unsigned selector = decoding->fields.reg & 7;
    if (selector == CALL) {
        take_target(decoding, FLOW_CALL_INDIRECT);
        push_return_address(decoding, FLOW_CALL_INDIRECT);
    } else if (selector == JUMP) {
        take_target(decoding, FLOW_JUMP_INDIRECT);
    } else if (selector == CALL_FAR || selector == JUMP_FAR) {
        decoding->is_invalid = !decoding->fields.has_memory;
        go_far(decoding, selector == CALL_FAR ? FLOW_CALL_INDIRECT : FLOW_JUMP_INDIRECT);
    } else if (selector == PUSH) {
        x86_push_register(decoding);
    } else {
        x86_increment(decoding);
    }
}

/* A trap's signal shows its address. */
static void trap(struct x86_decoding *decoding)
{
    decoding->out->flow = FLOW_TRAP;
    decoding->out->traits |= TRAIT_USES_PC | (decoding->fields.opcode == 0xcc ? TRAIT_PADDING : 0);
    decoding->out->displacement_offset = 0;
}

/* The kernel restarts a call, and starts a child, at the address that it came from. */
static void system_call(struct x86_decoding *decoding)
{
    const struct x86_fields *fields = &decoding->fields;
    uint64_t lost = fields->map == MAP_PRIMARY ? 0 : BIT(X86_CX) | BIT(fields->word_size == 8 ? X86_R11 : X86_DX);
    emit_clobber_mask(decoding->out, BIT(X86_AX) | lost);
    decoding->out->flow = FLOW_SYSTEM_CALL;
    decoding->out->traits |= TRAIT_USES_PC;
}

static void interrupt(struct x86_decoding *decoding)
{
    if ((uint8_t)decoding->fields.immediate == 0x80) {
        system_call(decoding);
    } else {
        trap(decoding);
        decoding->out->traits |= TRAIT_UNLIKELY;
    }
}

/* mov of an immediate, xabort and xbegin. */
static void group_c6(struct x86_decoding *decoding)
{
    const struct x86_fields *fields = &decoding->fields;
    if (fields->modrm != 0xf8) {
        decoding->is_invalid = fields->reg & 7;
        x86_move_immediate(decoding);
    } else if (fields->opcode == 0xc7) {
        emit_clobber(decoding->out, X86_AX);
        jump_if(decoding, CONDITION_OTHER);
    }
}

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

static void store_selector(struct x86_decoding *decoding)
{
    decoding->fields.operand_size = 2;
    if (decoding->fields.map == MAP_PRIMARY || (decoding->fields.reg & 7) < 2)
        x86_clobber_rm(decoding);
}

/* Descriptor tables, and the many instructions with no operand that share their opcode. */
static void group_0f01(struct x86_decoding *decoding)
{
    enum {
        STORE_MACHINE_STATUS = 4
    };
    static const uint8_t written[0x40] = {
        [0xc1 & 0x3f] = BIT(X86_AX),                                           /* vmcall */
        [0xd0 & 0x3f] = BIT(X86_AX) | BIT(X86_DX),                             /* xgetbv */
        [0xd7 & 0x3f] = BIT(X86_AX) | BIT(X86_BX) | BIT(X86_CX) | BIT(X86_DX), /* enclu */
        [0xd9 & 0x3f] = BIT(X86_AX),                                           /* vmmcall */
        [0xee & 0x3f] = BIT(X86_AX) | BIT(X86_DX),                             /* rdpkru */
        [0xf9 & 0x3f] = BIT(X86_AX) | BIT(X86_CX) | BIT(X86_DX),               /* rdtscp */
        [0xfd & 0x3f] = BIT(X86_AX) | BIT(X86_DX),                             /* rdpru */
    };
    const struct x86_fields *fields = &decoding->fields;
    if ((fields->reg & 7) == STORE_MACHINE_STATUS && fields->has_memory)
        x86_scribble(fields, 2, decoding->out);
    else if ((fields->reg & 7) == STORE_MACHINE_STATUS)
        x86_clobber_rm(decoding);
    else if (!fields->has_memory)
        emit_clobber_mask(decoding->out, written[fields->modrm & 0x3f]);
    else if ((fields->reg & 7) < 2)
        x86_scribble(fields, fields->word_size + 2U, decoding->out);
}

/* endbr and the other reserved no-ops, or rdssp. */
static void group_0f1e(struct x86_decoding *decoding)
{
    const struct x86_fields *fields = &decoding->fields;
    if (fields->prefix == PREFIX_F3 && !fields->has_memory && (fields->reg & 7) == 1)
        x86_clobber_rm(decoding);
    else
        x86_complete(decoding);
}

static void long_nop(struct x86_decoding *decoding)
{
    decoding->out->traits = TRAIT_PADDING | TRAIT_COMPLETE;
    decoding->out->displacement_offset = 0;
}

enum {
    FXSAVE_SIZE = 512, /* the least that any of the xsave family writes */
};

/* State saves, fences, and the segment bases. */
static void group_0fae(struct x86_decoding *decoding)
{
    static const uint16_t store_sizes[8] = {[0] = FXSAVE_SIZE, [3] = 4, [4] = FXSAVE_SIZE, [6] = FXSAVE_SIZE};
    const struct x86_fields *fields = &decoding->fields;
    if (fields->prefix == PREFIX_NONE || (fields->has_memory && (fields->reg & 7) < 4))
        x86_scribble(fields, store_sizes[fields->reg & 7], decoding->out);
    else if (fields->prefix == PREFIX_F3 && !fields->has_memory && (fields->reg & 7) < 2)
        x86_clobber_rm(decoding);
    else
        emit_clobber(decoding->out, REGISTER_FLAGS);
}

/* Bit tests, of which only the first leaves its operand alone. */
static void group_0fba(struct x86_decoding *decoding)
{
    decoding->is_invalid = (decoding->fields.reg & 7) < 4;
    if ((decoding->fields.reg & 7) > 4)
        x86_clobber_rm(decoding);
}

/* cmpxchg8b, the compacted state saves, and random numbers. */
static void group_0fc7(struct x86_decoding *decoding)
{
    const struct x86_fields *fields = &decoding->fields;
    unsigned selector = fields->reg & 7;
    if (!fields->has_memory) {
        x86_clobber_rm(decoding);
    } else if (selector == 1) {
        x86_scribble(fields, fields->rex & REX_W ? 16 : 8, decoding->out);
        emit_clobber_mask(decoding->out, BIT(X86_AX) | BIT(X86_DX));
    } else if (selector == 4 || selector == 5) {
        x86_scribble(fields, FXSAVE_SIZE, decoding->out);
    }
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
    [0x70 ... 0x7f] = {branch, 0},
    BOTH_SIZES(0x80, x86_arithmetic_immediate, LOCKABLE),
    [0x82] = {x86_arithmetic_immediate, BYTE | LOCKABLE | OBSOLETE},
    [0x83] = {x86_arithmetic_immediate, LOCKABLE},
    BOTH_SIZES(0x84, x86_test, 0),
    BOTH_SIZES(0x86, x86_exchange, LOCKABLE),
    BOTH_SIZES(0x88, x86_move, 0),
    BOTH_SIZES(0x8a, x86_move, 0),
    [0x8c] = {store_selector, 0},
    [0x8d] = {x86_load_address, 0},
    [0x8e] = {NULL, INERT},                          /* mov to a segment register */
    [0x8f] = {x86_pop_rm, 0},
    [0x90 ... 0x97] = {x86_exchange_accumulator, 0},
    [0x98] = {x86_widen_accumulator, 0},
    [0x99] = {NULL, DX},                             /* cltd */
    [0x9a] = {far_direct, ONLY_32},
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
    [0xc2 ... 0xc3] = {near_return, 0},
    [0xc4 ... 0xc5] = {NULL, REG | OBSOLETE},        /* les, lds */
    BOTH_SIZES(0xc6, group_c6, 0),
    [0xc8] = {x86_enter, 0},
    [0xc9] = {x86_leave, 0},
    [0xca ... 0xcb] = {far_return, 0},
    [0xcc] = {trap, 0},
    [0xcd] = {interrupt, 0},
    [0xce] = {NULL, OBSOLETE},                       /* into */
    [0xcf] = {far_return, FLAGS},
    BOTH_SIZES(0xd0, x86_shift, 0),
    BOTH_SIZES(0xd2, x86_shift, 0),
    [0xd4 ... 0xd5] = {NULL, AX | FLAGS | OBSOLETE}, /* aam, aad */
    [0xd7] = {NULL, AX | UNLIKELY},                  /* xlat */
    [0xd8 ... 0xdf] = {x87, 0},
    [0xe0 ... 0xe2] = {branch_on_counter, CX},
    [0xe3] = {branch_on_counter, 0},
    [0xe4 ... 0xe5] = {NULL, AX | UNLIKELY}, [0xe6 ... 0xe7] = {NULL, UNLIKELY}, /* in, out */
    [0xe8] = {call, 0},
    [0xe9] = {jump, 0}, [0xeb] = {jump, 0},
    [0xea] = {far_direct, ONLY_32},
    [0xec ... 0xed] = {NULL, AX | UNLIKELY}, [0xee ... 0xef] = {NULL, UNLIKELY}, /* in, out */
    [0xf1] = {trap, UNLIKELY},                       /* int1 */
    [0xf4] = {trap, 0},                              /* hlt */
    [0xf5] = {NULL, FLAGS},                          /* cmc */
    BOTH_SIZES(0xf6, x86_unary, LOCKABLE),
    [0xf8 ... 0xf9] = {NULL, FLAGS},                 /* clc, stc */
    [0xfa ... 0xfb] = {NULL, UNLIKELY},              /* cli, sti */
    [0xfc ... 0xfd] = {NULL, INERT},                 /* cld, std */
    [0xfe] = {x86_increment, BYTE | LOCKABLE},
    [0xff] = {group_ff, LOCKABLE},
};

/* After 0f. An opcode with no entry is a vector instruction. */
static const struct opcode escaped_opcodes[256] = {
    [0x00] = {store_selector, FLAGS | UNLIKELY},
    [0x01] = {group_0f01, FLAGS},
    [0x02 ... 0x03] = {NULL, REG | FLAGS},           /* lar, lsl */
    [0x05] = {system_call, 0},
    [0x06] = {NULL, UNLIKELY},                       /* clts */
    [0x07] = {far_return, FLAGS},                    /* sysret */
    [0x08 ... 0x09] = {NULL, UNLIKELY},              /* invd, wbinvd */
    [0x0b] = {trap, 0},                              /* ud2 */
    [0x1e] = {group_0f1e, 0},
    [0x1f] = {long_nop, 0},
    [0x20 ... 0x21] = {NULL, RM | FLAGS | UNLIKELY}, /* mov from a control or debug register */
    [0x22 ... 0x23] = {NULL, FLAGS | UNLIKELY},
    [0x30] = {NULL, UNLIKELY},                       /* wrmsr */
    [0x31] = {NULL, AX | DX}, [0x33] = {NULL, AX | DX}, /* rdtsc, rdpmc */
    [0x32] = {NULL, AX | DX | UNLIKELY},             /* rdmsr */
    [0x34] = {system_call, 0},                       /* sysenter */
    [0x35] = {far_return, 0},                        /* sysexit */
    [0x37] = {NULL, AX | BX | CX | FLAGS | UNLIKELY}, /* getsec */
    [0x40 ... 0x4f] = {NULL, REG},                   /* cmov */
    [0x80 ... 0x8f] = {branch, 0},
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
    [0xae] = {group_0fae, 0},
    [0xaf] = {NULL, REG | FLAGS},                    /* imul */
    BOTH_SIZES(0xb0, NULL, RM | AX | FLAGS | LOCKABLE), /* cmpxchg */
    [0xb2] = {NULL, REG | UNLIKELY},                 /* lss */
    [0xb3] = {NULL, RM | FLAGS | LOCKABLE},          /* btr */
    [0xb4 ... 0xb5] = {NULL, REG | UNLIKELY},        /* lfs, lgs */
    [0xb6 ... 0xb7] = {x86_move_extending, 0},
    [0xb8] = {NULL, REG | FLAGS},                    /* popcnt */
    [0xb9] = {trap, 0},                              /* ud1 */
    [0xba] = {group_0fba, FLAGS | LOCKABLE},
    [0xbb] = {NULL, RM | FLAGS | LOCKABLE},          /* btc */
    [0xbc ... 0xbd] = {NULL, REG | FLAGS},           /* bsf, bsr */
    [0xbe ... 0xbf] = {x86_move_extending, 0},
    BOTH_SIZES(0xc0, NULL, REG | RM | FLAGS | LOCKABLE), /* xadd */
    [0xc3] = {NULL, RM},                             /* movnti */
    [0xc7] = {group_0fc7, FLAGS | LOCKABLE},
    [0xc8 ... 0xcf] = {NULL, RM},                    /* bswap */
    [0xff] = {trap, UNLIKELY},                       /* ud0 */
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
