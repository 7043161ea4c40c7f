/* The top of the ARM and Thumb decoders: lengths, conditions and IT blocks, and the instructions that move the pc. */
#include "arch/arm/decoder.h"
#include "arch/arm/flags.h"
#include "base/cursor.h"

void arm_dispatch(struct arm_decoder *decoder, const struct arm_encoding *table)
{
    while ((decoder->word & table->mask) != table->value)
        table++;
    if (table->decode)
        table->decode(decoder);
    if (table->writes & WRITES_0)
        arm_clobber(decoder, arm_field(decoder, 2, 0));
    FOR_EACH_BIT (field, table->writes & (WRITES_8 | WRITES_12 | WRITES_16))
        arm_clobber(decoder, arm_register(decoder, 4 + 4 * (unsigned)field));
    if (table->writes & WRITES_FLAGS || (table->writes & WRITES_FLAGS_IF_S && arm_bit(decoder, 20)))
        emit_clobber(decoder->out, REGISTER_FLAGS);
    if (table->writes & IS_UNLIKELY)
        decoder->out->traits |= TRAIT_UNLIKELY;
    if (table->writes & IS_INVALID)
        decoder->invalid = true;
}

void arm_branch(struct arm_decoder *decoder, int64_t offset)
{
    decoder->out->flow = FLOW_JUMP;
    decoder->out->target = (uint32_t)(arm_pc(decoder) + offset);
    decoder->out->traits |= TRAIT_USES_PC;
    decoder->complete = true;
}

static void link(struct arm_decoder *decoder, enum flow flow)
{
    struct instruction *out = decoder->out;
    out->flow = (uint8_t)flow;
    out->link = ARM_LR;
    out->traits |= TRAIT_USES_PC;
    emit_set(out, ARM_LR, (decoder->address + out->length) | decoder->thumb);
}

static void switch_set(struct arm_decoder *decoder)
{
    decoder->out->target_mode ^= ARM_MODE_THUMB;
    if (decoder->thumb)
        decoder->out->target &= ~UINT64_C(3);
    decoder->invalid = decoder->m_profile;
}

void arm_call(struct arm_decoder *decoder, int64_t offset, bool exchange)
{
    arm_branch(decoder, offset);
    link(decoder, FLOW_CALL);
    if (exchange)
        switch_set(decoder);
}

void arm_exchange(struct arm_decoder *decoder, unsigned rm, bool links)
{
    if (rm == ARM_PC && decoder->thumb && !links) {
        arm_branch(decoder, 0);
        switch_set(decoder);
        return;
    }
    emit_add(decoder->out, REGISTER_TARGET, arm_read(decoder, rm, REGISTER_TEMPORARY), 0);
    decoder->out->flow = rm == ARM_LR ? FLOW_RETURN : FLOW_JUMP_INDIRECT;
    decoder->complete = true;
    if (links)
        link(decoder, FLOW_CALL_INDIRECT);
}

void arm_exception_return(struct arm_decoder *decoder)
{
    emit_clobber(decoder->out, REGISTER_TARGET);
    decoder->out->flow = FLOW_RETURN;
    decoder->out->traits |= TRAIT_EXCEPTION_RETURN | TRAIT_UNLIKELY;
}

/* Each mode has its own. */
void arm_change_mode(struct arm_decoder *decoder)
{
    emit_clobber_mask(decoder->out, BIT(ARM_SP) | BIT(ARM_LR));
    decoder->out->traits |= TRAIT_UNLIKELY;
}

/* Linux answers in r0. A Cortex-M's handler may change any of the stacked argument registers. */
void arm_system_call(struct arm_decoder *decoder)
{
    decoder->out->flow = FLOW_SYSTEM_CALL;
    emit_clobber_mask(decoder->out, decoder->m_profile ? 0xf : 1);
}

void arm_trap(struct arm_decoder *decoder)
{
    decoder->out->flow = FLOW_TRAP;
}

void arm_padding(struct arm_decoder *decoder)
{
    decoder->out->traits |= TRAIT_PADDING;
    decoder->complete = true;
}

static void predicate(struct instruction *out, unsigned field)
{
    if (field < ARM_CONDITION_ALWAYS) {
        out->condition = (uint8_t)arm_condition(field);
        out->traits |= TRAIT_PREDICATED;
    }
}

static enum status decode_arm(struct arm_decoder *decoder, struct span code)
{
    if (decoder->m_profile || decoder->address % 4 != 0)
        return STATUS_CORRUPT;
    if (code.size < 4)
        return STATUS_UNREADABLE;
    decoder->word = (uint32_t)bytes_load(code.data, 4, false);
    unsigned condition = decoder->word >> 28;
    emit_begin(decoder->out, 4, 0);
    predicate(decoder->out, condition);
    arm_dispatch(decoder, condition == 15 ? arm_unconditional_encodings : arm_encodings);
    return STATUS_OK;
}

/* The IT state is a condition, then a mask that shifts into the condition's low bit until only its end mark is left. */
static enum status decode_thumb(struct arm_decoder *decoder, struct span code, uint32_t it)
{
    struct instruction *out = decoder->out;
    if (decoder->address % 2 != 0)
        return STATUS_CORRUPT;
    unsigned length = code.size >= 2 && code.data[1] >= 0xe8 ? 4 : 2;
    if (code.size < length)
        return STATUS_UNREADABLE;
    for (unsigned i = 0; i < length; i += 2)
        decoder->word = decoder->word << 16 | (uint32_t)bytes_load(code.data + i, 2, false);
    emit_begin(out, length, ARM_MODE_THUMB);
    decoder->in_it_block = it & 15;
    if (decoder->in_it_block)
        predicate(out, it >> 4);
    if (it & 7)
        out->next_mode |= ((it & 0xe0) | (it << 1 & 0x1f)) << ARM_MODE_IT_SHIFT;
    arm_dispatch(decoder, length == 4 ? thumb_wide_encodings : thumb_encodings);
    if (it & 7 && out->flow != FLOW_NEXT && out->flow < FLOW_SYSTEM_CALL)
        out->traits |= TRAIT_UNLIKELY; /* only a block's last instruction may branch */
    return STATUS_OK;
}

/* A COMPARE does not give the carry and overflow flags' values, so writing the real flags is never complete. */
static bool is_described(const struct instruction *out)
{
    for (const struct operation *step = out->operations; step < out->operations + out->operation_count; step++)
        if (step->kind == OPERATION_CLOBBER || step->kind == OPERATION_SCRIBBLE || step->reg == REGISTER_FLAGS)
            return false;
    return !(out->traits & TRAIT_UNLIKELY);
}

enum status arm_decode(const struct unspool_arch *arch, struct span code, struct code_point at, struct instruction *out)
{
    struct arm_decoder decoder = {.out = out,
                                  .address = (uint32_t)at.address,
                                  .thumb = at.mode & ARM_MODE_THUMB,
                                  .m_profile = arch->bare_metal_only};
    TRY(decoder.thumb ? decode_thumb(&decoder, code, bit_field(at.mode, ARM_MODE_IT_SHIFT + 7, ARM_MODE_IT_SHIFT))
                      : decode_arm(&decoder, code));
    if (decoder.complete && is_described(out))
        out->traits |= TRAIT_COMPLETE;
    return decoder.invalid ? STATUS_CORRUPT : STATUS_OK;
}
