/* The top of the A64 decoder, with branches and system instructions. */
#include "arch/aarch64/decoder.h"
#include "arch/arm/flags.h"
#include "base/cursor.h"

A64_DECODER(a64_unallocated)
{
    return false;
}

A64_DECODER(a64_no_effect)
{
    return true;
}

A64_DECODER(a64_writes_rd)
{
    a64_clobber(out, a64_register(word, 0));
    return true;
}

A64_DECODER(a64_writes_flags)
{
    emit_clobber(out, REGISTER_FLAGS);
    return true;
}

A64_DECODER(a64_writes_rd_and_flags)
{
    return a64_writes_rd(word, at, out) && a64_writes_flags(word, at, out);
}

static void jump(struct instruction *out, struct code_point at, uint32_t words, unsigned bits)
{
    out->flow = FLOW_JUMP;
    out->target = at.address + (uint64_t)(sign_extend(words, bits) * 4);
    out->traits |= TRAIT_USES_PC | TRAIT_COMPLETE;
}

static void link(struct instruction *out, struct code_point at, enum flow flow)
{
    out->flow = (uint8_t)flow;
    out->link = AARCH64_LR;
    out->traits |= TRAIT_USES_PC;
    emit_set(out, AARCH64_LR, at.address + 4);
}

static A64_DECODER(branch)
{
    jump(out, at, word, 26);
    if (a64_bit(word, 31))
        link(out, at, FLOW_CALL);
    return true;
}

static A64_DECODER(branch_on_flags)
{
    jump(out, at, word >> 5, 19);
    out->condition = (uint8_t)arm_condition(word & 15);
    return true;
}

static void jump_if_zero(uint32_t word, struct instruction *out, unsigned reg, unsigned size)
{
    emit_compare(out, REGISTER_LOCAL_FLAGS, reg, 0, size);
    out->flags = REGISTER_LOCAL_FLAGS;
    out->condition = a64_bit(word, 24) ? CONDITION_NOT_EQUAL : CONDITION_EQUAL;
}

static A64_DECODER(branch_on_zero)
{
    jump(out, at, word >> 5, 19);
    jump_if_zero(word, out, a64_register(word, 0), a64_size(word));
    return true;
}

static A64_DECODER(branch_on_bit)
{
    unsigned bit = (word >> 31) << 5 | bit_field(word, 23, 19);
    jump(out, at, word >> 5, 14);
    emit_alu(out, ALU_AND, REGISTER_TEMPORARY, a64_register(word, 0), (int64_t)BIT(bit));
    jump_if_zero(word, out, REGISTER_TEMPORARY, 8);
    return true;
}

/* br, blr and ret. Their authenticating forms may fault, so they are not complete. */
static A64_DECODER(branch_to_register)
{
    unsigned kind = bit_field(word, 22, 21);
    bool authenticates = a64_bit(word, 11);
    if (kind == 3)
        return false;
    emit_add(out, REGISTER_TARGET, authenticates && kind == 2 ? AARCH64_LR : a64_register(word, 5), 0);
    out->flow = kind == 2 ? FLOW_RETURN : FLOW_JUMP_INDIRECT;
    if (kind == 1)
        link(out, at, FLOW_CALL_INDIRECT);
    if (!authenticates)
        out->traits |= TRAIT_COMPLETE;
    return true;
}

static A64_DECODER(exception_return)
{
    emit_clobber(out, REGISTER_TARGET);
    out->flow = FLOW_RETURN;
    out->traits |= TRAIT_EXCEPTION_RETURN | TRAIT_UNLIKELY;
    return true;
}

static A64_DECODER(system_call)
{
    out->flow = FLOW_SYSTEM_CALL;
    emit_clobber(out, 0);
    return true;
}

/* hvc and smc, whose calling convention returns results in x0 to x17. */
static A64_DECODER(firmware_call)
{
    out->traits |= TRAIT_UNLIKELY;
    emit_clobber_mask(out, BIT(18) - 1);
    return true;
}

static A64_DECODER(trap)
{
    out->flow = FLOW_TRAP;
    if (word == 0)
        out->traits |= TRAIT_PADDING;
    return true;
}

static A64_DECODER(nop)
{
    out->traits |= TRAIT_PADDING | TRAIT_COMPLETE;
    return true;
}

static A64_DECODER(select_stack)
{
    emit_clobber(out, AARCH64_SP);
    out->traits |= TRAIT_UNLIKELY;
    return true;
}

static A64_DECODER(check_feature)
{
    emit_clobber(out, 16);
    return true;
}

/* The pointer means what it did, so only a written table has to know. */
static A64_DECODER(sign_return_address)
{
    out->signing = word & 0x80 ? SIGNING_REMOVED : word & 0x40 ? SIGNING_ADDED_BY_SECOND_KEY : SIGNING_ADDED;
    return true;
}

static const struct a64_encoding control_encodings[] = {
    {0x7c000000, 0x14000000, branch},
    {0xff000000, 0x54000000, branch_on_flags},
    {0x7e000000, 0x34000000, branch_on_zero},
    {0x7e000000, 0x36000000, branch_on_bit},
    {0xff9ffc1f, 0xd61f0000, branch_to_register},
    {0xff9ff81f, 0xd61f081f, branch_to_register}, /* braaz, blraaz, retaa */
    {0xffdff800, 0xd71f0800, branch_to_register}, /* braa, blraa */
    {0xffdff000, 0xd69f0000, exception_return},
    {0xffffffff, 0xd503201f, nop},
    {0xffffffff, 0xd503251f, check_feature},
    {0xffffff3f, 0xd503233f, sign_return_address}, /* paciasp, pacibsp, autiasp, autibsp */
    {0xfffff01f, 0xd503201f, a64_no_effect},       /* bti and the other hints */
    {0xfffff01f, 0xd503301f, a64_no_effect},       /* barriers */
    {0xffe0001f, 0xd4000001, system_call},
    {0xffe0001e, 0xd4000002, firmware_call},
    {0xffe0001f, 0xd4200000, trap},             /* brk */
    {0xffe0001f, 0xd4400000, trap},             /* hlt */
    {0xffe0001f, 0xd4600000, a64_no_effect},    /* tcancel */
    {0xffe0001c, 0xd4a00000, trap},             /* dcps */
    {0xfffffeff, 0xd50040bf, select_stack},     /* msr spsel */
    {0xffe00000, 0xd5000000, a64_writes_flags}, /* msr, sys */
    {0xffe00000, 0xd5200000, a64_writes_rd},    /* mrs, sysl */
    {0, 0, a64_unallocated},
};

static const struct a64_encoding reserved_encodings[] = {
    {0xffff0000, 0x00000000, trap},          /* udf */
    {0x80000000, 0x80000000, a64_no_effect}, /* SME */
    {0, 0, a64_unallocated},
};

/* By bits 28 to 25. */
static const struct a64_encoding *const groups[16] = {
    reserved_encodings,      NULL,
    a64_sve_encodings,       NULL,
    a64_memory_encodings,    a64_register_encodings,
    a64_memory_encodings,    a64_float_encodings,
    a64_immediate_encodings, a64_immediate_encodings,
    control_encodings,       control_encodings,
    a64_memory_encodings,    a64_register_encodings,
    a64_memory_encodings,    a64_float_encodings,
};

enum status aarch64_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                           struct instruction *out)
{
    (void)arch;
    if (code.size < 4)
        return STATUS_UNREADABLE;
    uint32_t word = (uint32_t)bytes_load(code.data, 4, false);
    const struct a64_encoding *encoding = groups[bit_field(word, 28, 25)];
    if (!encoding || at.address % 4 != 0)
        return STATUS_CORRUPT;
    while ((word & encoding->mask) != encoding->value)
        encoding++;
    emit_begin(out, 4, at.mode);
    return encoding->decode(word, at, out) ? STATUS_OK : STATUS_CORRUPT;
}
