/* x86's system instructions, and the groups that share their opcodes. */
#include "arch/x86/describers.h"

void x86_store_selector(struct x86_decoding *decoding)
{
    decoding->fields.operand_size = 2;
    if (decoding->fields.map == MAP_PRIMARY || (decoding->fields.reg & 7) < 2)
        x86_clobber_rm(decoding);
}

/* Descriptor tables, and the many instructions with no operand that share their opcode. */
void x86_group_0f01(struct x86_decoding *decoding)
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
void x86_group_0f1e(struct x86_decoding *decoding)
{
    const struct x86_fields *fields = &decoding->fields;
    if (fields->prefix == PREFIX_F3 && !fields->has_memory && (fields->reg & 7) == 1)
        x86_clobber_rm(decoding);
    else
        x86_complete(decoding);
}

void x86_long_nop(struct x86_decoding *decoding)
{
    decoding->out->traits = TRAIT_PADDING | TRAIT_COMPLETE;
    decoding->out->displacement_offset = 0;
}

enum {
    FXSAVE_SIZE = 512, /* the least that any of the xsave family writes */
};

/* State saves, fences, and the segment bases. */
void x86_group_0fae(struct x86_decoding *decoding)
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
void x86_group_0fba(struct x86_decoding *decoding)
{
    decoding->is_invalid = (decoding->fields.reg & 7) < 4;
    if ((decoding->fields.reg & 7) > 4)
        x86_clobber_rm(decoding);
}

/* cmpxchg8b, the compacted state saves, and random numbers. */
void x86_group_0fc7(struct x86_decoding *decoding)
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
