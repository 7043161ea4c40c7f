/* What watching by page protection must know of an x86 instruction, beyond what the decoder says. */
#include "arch/x86/fields.h"
#include "target/linux/host.h"

enum {
    PUSHF = 0x9c,
    OPERAND = 100, /* or a byte, by the opcode's lowest bit */
    DWORD_OR_QWORD,
    VECTOR,
    PACKED = PREFIX_NONE | PREFIX_66,
};

static const struct load {
    uint8_t map;
    uint8_t first_opcode;
    uint8_t last_opcode;
    uint8_t prefixes;
    uint8_t size;
} loads[] = {
    {MAP_PRIMARY, 0x00, 0x3f, PREFIX_ANY, OPERAND}, /* add to cmp */
    {MAP_PRIMARY, 0x80, 0x8b, PREFIX_ANY, OPERAND}, /* cmp, test, mov */
    {MAP_PRIMARY, 0xf6, 0xf7, PREFIX_ANY, OPERAND}, /* test, mul, div */
    {MAP_0F, 0x10, 0x10, PACKED, VECTOR},           /* movups */
    {MAP_0F, 0x10, 0x10, PREFIX_F3, 4},             /* movss */
    {MAP_0F, 0x10, 0x10, PREFIX_F2, 8},             /* movsd */
    {MAP_0F, 0x12, 0x12, PREFIX_ANY, 8},            /* movlps */
    {MAP_0F, 0x16, 0x16, PREFIX_ANY, 8},            /* movhps */
    {MAP_0F, 0x28, 0x28, PACKED, VECTOR},           /* movaps */
    {MAP_0F, 0x51, 0x59, PACKED, VECTOR},           /* sqrtps to mulps */
    {MAP_0F, 0x5c, 0x5f, PACKED, VECTOR},           /* subps to maxps */
    {MAP_0F, 0x51, 0x5f, PREFIX_F3, 4},             /* addss */
    {MAP_0F, 0x51, 0x5f, PREFIX_F2, 8},             /* addsd */
    {MAP_0F, 0x6e, 0x6e, PACKED, DWORD_OR_QWORD},   /* movd */
    {MAP_0F, 0x60, 0x76, PREFIX_66, VECTOR},        /* punpcklbw to pcmpeqd, movdqa */
    {MAP_0F, 0x6f, 0x70, PREFIX_REPEAT, VECTOR},    /* movdqu */
    {MAP_0F, 0x7e, 0x7e, PREFIX_F3, 8},             /* movq */
    {MAP_0F, 0xd4, 0xfe, PREFIX_66, VECTOR},        /* paddq to paddd */
    {MAP_0F, 0xf0, 0xf0, PREFIX_F2, VECTOR},        /* lddqu */
    {MAP_0F38, 0x00, 0x0b, PREFIX_66, VECTOR},      /* pshufb */
    {MAP_0F38, 0x26, 0x2b, PREFIX_ANY, VECTOR},     /* vptestmb, pcmpeqq, movntdqa */
    {MAP_0F38, 0x36, 0x40, PREFIX_66, VECTOR},      /* vpermd to pmulld */
    {MAP_0F3A, 0x0c, 0x0f, PREFIX_66, VECTOR},      /* palignr */
    {MAP_0F3A, 0x1e, 0x1f, PREFIX_66, VECTOR},      /* vpcmpd */
    {MAP_0F3A, 0x3e, 0x3f, PREFIX_66, VECTOR},      /* vpcmpb */
    {MAP_0F3A, 0x60, 0x63, PREFIX_66, VECTOR},      /* pcmpistri */
};

static unsigned size_of(const struct x86_fields *fields, unsigned size)
{
    switch (size) {
    case OPERAND:
        return fields->opcode & 1 ? fields->operand_size : 1;
    case DWORD_OR_QWORD:
        return MAX(fields->operand_size, 4U);
    case VECTOR:
        return fields->vector_size;
    default:
        return size;
    }
}

unsigned host_load_size(const struct target_cpu *cpu, struct span code, struct code_point at)
{
    struct x86_fields fields;
    if (x86_split(cpu->arch->address_size, code, at.address, &fields) != STATUS_OK || fields.is_masked)
        return 0;
    for (const struct load *load = loads; load < loads + COUNT_OF(loads); load++)
        if (load->map == fields.map && fields.opcode >= load->first_opcode && fields.opcode <= load->last_opcode &&
            (load->prefixes & fields.prefix))
            return size_of(&fields, load->size);
    return 0;
}

bool host_reveals_step(const struct unspool_arch *arch, struct span code)
{
    struct x86_fields fields;
    return x86_split(arch->address_size, code, 0, &fields) == STATUS_OK && fields.map == MAP_PRIMARY &&
           fields.opcode == PUSHF;
}
