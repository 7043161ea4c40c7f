/* What floating-point, vector and VEX-encoded instructions do to general registers, flags and memory. Most do
 * nothing to them, so only the others are listed. */
#include "arch/x86/fields.h"

enum {
    TO_REG = 1 << 0,
    TO_RM = 1 << 1, /* where ModRM names a register, it is a general one */
    TO_THIRD = 1 << 2,
    TO_FLAGS = 1 << 3,
    TO_CX = 1 << 4,
};

/* The size of a store, where it is not a number of bytes. */
enum {
    OPERAND = 100,
    DWORD_OR_QWORD,
    VECTOR,
    HALF_VECTOR,
    QUARTER_VECTOR,
    EIGHTH_VECTOR,
};

enum {
    LEGACY = ENCODING_LEGACY,
    VEX = ENCODING_VEX,
    EVEX = ENCODING_EVEX,
    ALL = LEGACY | VEX | EVEX,
};

static const struct effect {
    uint8_t map;
    uint8_t first_opcode;
    uint8_t last_opcode;
    uint8_t prefixes;
    uint8_t encodings;
    uint8_t writes;
    uint8_t store_size;
} effects[] = {
    {MAP_0F, 0x11, 0x11, PREFIX_NONE | PREFIX_66, ALL, 0, VECTOR},               /* movups */
    {MAP_0F, 0x11, 0x11, PREFIX_F3, ALL, 0, 4},                                  /* movss */
    {MAP_0F, 0x11, 0x11, PREFIX_F2, ALL, 0, 8},                                  /* movsd */
    {MAP_0F, 0x13, 0x13, PREFIX_ANY, ALL, 0, 8},                                 /* movlps */
    {MAP_0F, 0x17, 0x17, PREFIX_ANY, ALL, 0, 8},                                 /* movhps */
    {MAP_0F, 0x29, 0x29, PREFIX_ANY, ALL, 0, VECTOR},                            /* movaps */
    {MAP_0F, 0x2b, 0x2b, PREFIX_NONE | PREFIX_66, ALL, 0, VECTOR},               /* movntps */
    {MAP_0F, 0x2b, 0x2b, PREFIX_F3, LEGACY, 0, 4},                               /* movntss */
    {MAP_0F, 0x2b, 0x2b, PREFIX_F2, LEGACY, 0, 8},                               /* movntsd */
    {MAP_0F, 0x2c, 0x2d, PREFIX_REPEAT, ALL, TO_REG, 0},                         /* cvtsd2si */
    {MAP_0F, 0x2e, 0x2f, PREFIX_ANY, ALL, TO_FLAGS, 0},                          /* comisd */
    {MAP_0F, 0x50, 0x50, PREFIX_ANY, ALL, TO_REG, 0},                            /* movmskps */
    {MAP_0F, 0x78, 0x78, PREFIX_NONE, LEGACY, TO_RM | TO_FLAGS, 4},              /* vmread */
    {MAP_0F, 0x78, 0x79, PREFIX_REPEAT, EVEX, TO_REG, 0},                        /* vcvtsd2usi */
    {MAP_0F, 0x7e, 0x7e, PREFIX_NONE | PREFIX_66, ALL, TO_RM, DWORD_OR_QWORD},   /* movd */
    {MAP_0F, 0x7f, 0x7f, PREFIX_NONE, LEGACY, 0, 8},                             /* movq from MMX */
    {MAP_0F, 0x7f, 0x7f, PREFIX_ANY, ALL, 0, VECTOR},                            /* movdqa */
    {MAP_0F, 0x91, 0x91, PREFIX_ANY, VEX, 0, 1},                                 /* kmov: at least a byte */
    {MAP_0F, 0x93, 0x93, PREFIX_ANY, VEX, TO_REG, 0},                            /* kmov */
    {MAP_0F, 0x98, 0x99, PREFIX_ANY, VEX, TO_FLAGS, 0},                          /* kortest */
    {MAP_0F, 0xc5, 0xc5, PREFIX_ANY, ALL, TO_REG, 0},                            /* pextrw */
    {MAP_0F, 0xd6, 0xd6, PREFIX_66, ALL, 0, 8},                                  /* movq */
    {MAP_0F, 0xd7, 0xd7, PREFIX_ANY, ALL, TO_REG, 0},                            /* pmovmskb */
    {MAP_0F, 0xe7, 0xe7, PREFIX_NONE, LEGACY, 0, 8},                             /* movntq */
    {MAP_0F, 0xe7, 0xe7, PREFIX_66, ALL, 0, VECTOR},                             /* movntdq */
    {MAP_0F38, 0x0e, 0x0f, PREFIX_66, VEX, TO_FLAGS, 0},                         /* vtestps */
    {MAP_0F38, 0x17, 0x17, PREFIX_66, ALL, TO_FLAGS, 0},                         /* ptest */
    {MAP_0F38, 0xd8, 0xdf, PREFIX_F3, LEGACY, TO_FLAGS, 0},                      /* aesenc128kl */
    {MAP_0F38, 0xe0, 0xef, PREFIX_66, VEX, TO_REG | TO_FLAGS, OPERAND},          /* cmpbexadd */
    {MAP_0F38, 0xf0, 0xf0, PREFIX_ANY, LEGACY, TO_REG, 0},                       /* movbe, crc32 */
    {MAP_0F38, 0xf1, 0xf1, PREFIX_F2, LEGACY, TO_REG, 0},                        /* crc32 */
    {MAP_0F38, 0xf1, 0xf1, PREFIX_ANY, LEGACY, 0, OPERAND},                      /* movbe */
    {MAP_0F38, 0xf2, 0xf2, PREFIX_ANY, VEX, TO_REG | TO_FLAGS, 0},               /* andn */
    {MAP_0F38, 0xf3, 0xf3, PREFIX_ANY, VEX, TO_THIRD | TO_FLAGS, 0},             /* blsr */
    {MAP_0F38, 0xf6, 0xf6, PREFIX_F2, VEX, TO_REG | TO_THIRD, 0},                /* mulx */
    {MAP_0F38, 0xf6, 0xf6, PREFIX_66 | PREFIX_F3, LEGACY, TO_REG | TO_FLAGS, 0}, /* adcx */
    {MAP_0F38, 0xf5, 0xf7, PREFIX_NONE, VEX, TO_REG | TO_FLAGS, 0},              /* bzhi, bextr */
    {MAP_0F38, 0xf5, 0xf7, PREFIX_ANY, VEX, TO_REG, 0},                          /* pdep, shlx */
    {MAP_0F38, 0xf8, 0xf8, PREFIX_REPEAT, LEGACY, TO_FLAGS, 0},                  /* enqcmd */
    {MAP_0F38, 0xf9, 0xf9, PREFIX_NONE, LEGACY, 0, DWORD_OR_QWORD},              /* movdiri */
    {MAP_0F38, 0xfa, 0xfb, PREFIX_F3, LEGACY, TO_REG | TO_FLAGS, 0},             /* encodekey128 */
    {MAP_0F38, 0xfc, 0xfc, PREFIX_ANY, LEGACY, 0, DWORD_OR_QWORD},               /* aadd */
    {MAP_0F3A, 0x14, 0x14, PREFIX_66, ALL, TO_RM, 1},                            /* pextrb */
    {MAP_0F3A, 0x15, 0x15, PREFIX_66, ALL, TO_RM, 2},                            /* pextrw */
    {MAP_0F3A, 0x16, 0x16, PREFIX_66, ALL, TO_RM, DWORD_OR_QWORD},               /* pextrd */
    {MAP_0F3A, 0x17, 0x17, PREFIX_66, ALL, TO_RM, 4},                            /* extractps */
    {MAP_0F3A, 0x19, 0x19, PREFIX_66, ALL, 0, 16},                               /* vextractf128 */
    {MAP_0F3A, 0x1b, 0x1b, PREFIX_66, EVEX, 0, 32},                              /* vextractf64x4 */
    {MAP_0F3A, 0x1d, 0x1d, PREFIX_66, ALL, 0, HALF_VECTOR},                      /* vcvtps2ph */
    {MAP_0F3A, 0x39, 0x39, PREFIX_66, ALL, 0, 16},                               /* vextracti128 */
    {MAP_0F3A, 0x3b, 0x3b, PREFIX_66, EVEX, 0, 32},                              /* vextracti64x4 */
    {MAP_0F3A, 0x61, 0x61, PREFIX_66, ALL, TO_CX | TO_FLAGS, 0},                 /* pcmpestri */
    {MAP_0F3A, 0x63, 0x63, PREFIX_66, ALL, TO_CX | TO_FLAGS, 0},                 /* pcmpistri */
    {MAP_0F3A, 0x60, 0x62, PREFIX_66, ALL, TO_FLAGS, 0},                         /* pcmpistrm */
    {MAP_0F3A, 0xf0, 0xf0, PREFIX_F2, VEX, TO_REG, 0},                           /* rorx */
    {MAP_HALF_5, 0x11, 0x11, PREFIX_F3, EVEX, 0, 2},                             /* vmovsh */
    {MAP_HALF_5, 0x2c, 0x2d, PREFIX_F3, EVEX, TO_REG, 0},                        /* vcvtsh2si */
    {MAP_HALF_5, 0x2e, 0x2f, PREFIX_ANY, EVEX, TO_FLAGS, 0},                     /* vcomish */
    {MAP_HALF_5, 0x78, 0x79, PREFIX_F3, EVEX, TO_REG, 0},                        /* vcvtsh2usi */
    {MAP_HALF_5, 0x7e, 0x7e, PREFIX_66, EVEX, TO_RM, 2},                         /* vmovw */
    {MAP_XOP_9, 0x01, 0x02, PREFIX_ANY, VEX, TO_THIRD | TO_FLAGS, 0},            /* blcfill */
    {MAP_XOP_9, 0x12, 0x12, PREFIX_ANY, VEX, TO_RM, 0},                          /* slwpcb */
    {MAP_XOP_A, 0x10, 0x10, PREFIX_ANY, VEX, TO_REG | TO_FLAGS, 0},              /* bextr */
    {MAP_XOP_A, 0x12, 0x12, PREFIX_ANY, VEX, TO_FLAGS, 0},                       /* lwpins */
};

static struct effect effect_of(const struct x86_fields *fields)
{
    static const uint8_t narrowed[] = {HALF_VECTOR, QUARTER_VECTOR, EIGHTH_VECTOR,
                                       HALF_VECTOR, QUARTER_VECTOR, HALF_VECTOR};
    unsigned opcode = fields->opcode;
    if (fields->map == MAP_0F38 && fields->prefix == PREFIX_F3 && opcode >= 0x10 && opcode < 0x40 &&
        (opcode & 0xf) < sizeof narrowed) /* vpmovqd and its kin */
        return (struct effect){.store_size = narrowed[opcode & 0xf]};
    if (fields->map == MAP_0F && opcode == 0xae && (fields->reg & 7) == 3) /* vstmxcsr */
        return (struct effect){.store_size = 4};
    for (const struct effect *effect = effects; effect < effects + COUNT_OF(effects); effect++)
        if (effect->map == fields->map && opcode >= effect->first_opcode && opcode <= effect->last_opcode &&
            (effect->prefixes & fields->prefix) && (effect->encodings & fields->encoding))
            return *effect;
    return (struct effect){0};
}

static unsigned store_size(const struct x86_fields *fields, unsigned size)
{
    if (size == OPERAND)
        return fields->operand_size;
    if (size == DWORD_OR_QWORD)
        return MAX(fields->operand_size, 4U);
    return size >= VECTOR ? (unsigned)fields->vector_size >> (size - VECTOR) : size;
}

void x86_describe_vector(const struct x86_fields *fields, struct instruction *out)
{
    struct effect effect = effect_of(fields);
    unsigned size = store_size(fields, effect.store_size);

    /* A masked store may span slots that it leaves alone. */
    if (size && !fields->is_masked) {
        struct x86_fields scaled = *fields;
        if (fields->encoding == ENCODING_EVEX && fields->modrm >> 6 == 1)
            scaled.displacement *= size; /* EVEX counts a one-byte displacement in operands */
        x86_scribble(&scaled, size, out);
    }
    uint64_t written = (effect.writes & TO_REG ? BIT(fields->reg) : 0) |
                       (effect.writes & TO_RM && !fields->has_memory ? BIT(fields->rm) : 0) |
                       (effect.writes & TO_THIRD ? BIT(fields->third) : 0) |
                       (effect.writes & TO_FLAGS ? BIT(REGISTER_FLAGS) : 0) | (effect.writes & TO_CX ? BIT(X86_CX) : 0);
    if (written)
        emit_clobber_mask(out, written);
}

void x86_describe_x87(const struct x86_fields *fields, struct instruction *out)
{
    /* The bytes that opcodes d9, db, dd and df store, by ModRM's `reg`. */
    static const uint8_t store_sizes[4][8] = {
        {0, 0, 4, 4, 0, 0, 28, 2},
        {0, 4, 4, 4, 0, 0, 0, 10},
        {0, 8, 8, 8, 0, 0, 108, 2},
        {0, 2, 2, 2, 0, 0, 10, 8},
    };
    unsigned opcode = fields->opcode, selector = fields->reg & 7;
    if (fields->has_memory && (opcode & 1))
        x86_scribble(fields, store_sizes[(opcode & 7) >> 1][selector], out);
    else if (opcode == 0xdf && fields->modrm == 0xe0) /* fnstsw %ax */
        emit_clobber(out, X86_AX);
    else if ((opcode == 0xdb || opcode == 0xdf) && (selector == 5 || selector == 6)) /* fcomi */
        emit_clobber(out, REGISTER_FLAGS);

    /* The FPU records the address of the instruction. */
    out->traits |= TRAIT_USES_PC;
    out->displacement_offset = 0;
}
