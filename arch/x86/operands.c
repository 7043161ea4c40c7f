#include "arch/x86/operands.h"

#include "arch/x86/fields.h"

static bool is_among(const struct x86_fields *fields, enum x86_map map, unsigned first, unsigned last)
{
    return fields->map == map && fields->opcode >= first && fields->opcode <= last;
}

/* lea, hints and prefetches touch nothing, and the index of a gather or a scatter is a vector. */
static bool has_real_operand(const struct x86_fields *fields)
{
    return fields->has_memory && !is_among(fields, MAP_PRIMARY, 0x8d, 0x8d) && !is_among(fields, MAP_0F, 0x0d, 0x0d) &&
           !is_among(fields, MAP_0F, 0x18, 0x1f) && !is_among(fields, MAP_0F38, 0x90, 0x93) &&
           !is_among(fields, MAP_0F38, 0xa0, 0xa3);
}

/* The moves and comparisons that string functions and copies are made of. */
static bool takes_whole_vector(const struct x86_fields *fields)
{
    return ((is_among(fields, MAP_0F, 0x10, 0x11) || is_among(fields, MAP_0F, 0x54, 0x5f)) &&
            !(fields->prefix & PREFIX_REPEAT)) ||
           is_among(fields, MAP_0F, 0x28, 0x29) || is_among(fields, MAP_0F, 0x2b, 0x2b) ||
           (fields->prefix != PREFIX_NONE &&
            (is_among(fields, MAP_0F, 0x60, 0x6d) || is_among(fields, MAP_0F, 0x6f, 0x70) ||
             is_among(fields, MAP_0F, 0x74, 0x76) || is_among(fields, MAP_0F, 0x7f, 0x7f) ||
             is_among(fields, MAP_0F, 0xd7, 0xe5) || is_among(fields, MAP_0F, 0xe7, 0xfe) ||
             is_among(fields, MAP_0F3A, 0x3e, 0x3f)));
}

static void list_string_operands(const struct x86_fields *fields, struct instruction *out)
{
    enum {
        MOVE = 0xa5,
        COMPARE = 0xa7,
        STORE = 0xab,
        LOAD = 0xad,
        SCAN = 0xaf,
    };
    unsigned opcode = fields->opcode | 1U;
    if (opcode == MOVE || opcode == COMPARE || opcode == LOAD)
        emit_load(out, REGISTER_NONE, X86_SI, 0);
    if (opcode == COMPARE || opcode == SCAN)
        emit_load(out, REGISTER_NONE, X86_DI, 0);
    if (opcode == MOVE || opcode == STORE)
        emit_scribble(out, X86_DI, 0, 0);
}

void x86_list_operands(const struct unspool_arch *arch, struct span code, uint64_t address, struct instruction *out)
{
    struct x86_fields fields;
    out->operation_count = 0;
    if (x86_split(arch->address_size, code, address, &fields) != STATUS_OK || !x86_has_plain_address(&fields))
        return;
    if (fields.map == MAP_PRIMARY)
        list_string_operands(&fields, out);
    bool is_vector = takes_whole_vector(&fields),
         is_scaled = fields.encoding == ENCODING_EVEX && fields.modrm >> 6 == 1;
    if (!has_real_operand(&fields) || (is_scaled && !is_vector))
        return;
    fields.is_masked = false;
    if (fields.map != MAP_PRIMARY)
        x86_describe_vector(&fields, out);
    bool stores = out->operation_count && out->operations->kind == OPERATION_SCRIBBLE;
    out->operation_count = 1;
    out->operations[0] = (struct operation){stores ? OPERATION_SCRIBBLE : OPERATION_LOAD,
                                            .reg = REGISTER_NONE,
                                            .base = fields.base,
                                            .index = fields.index,
                                            .shift = fields.scale,
                                            .size = is_vector ? fields.vector_size : 0,
                                            .immediate = fields.displacement * (is_scaled ? fields.vector_size : 1)};
}
