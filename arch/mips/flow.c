/* Branches, jumps and calls, in any encoding. */
#include "arch/mips/decoder.h"

void mips_set_slot(const struct fetched *in, unsigned slot_length)
{
    in->out->delay = slot_length ? DELAY_ALWAYS : DELAY_NONE;
    in->out->slot_length = (uint8_t)slot_length;
}

/* What a comparison of a register with itself gives. */
static enum condition settled(enum condition condition)
{
    bool holds =
        condition == CONDITION_EQUAL || condition == CONDITION_GREATER_OR_EQUAL || condition == CONDITION_LESS_OR_EQUAL;
    return holds ? CONDITION_ALWAYS : CONDITION_NEVER;
}

void mips_branch(const struct fetched *in, enum condition condition, unsigned left, unsigned right, int64_t offset)
{
    struct instruction *out = in->out;
    if (condition != CONDITION_OTHER && left == right)
        condition = settled(condition);
    else if (condition != CONDITION_OTHER)
        with_index(emit_compare(out, REGISTER_LOCAL_FLAGS, left, 0, 0), right, 0);
    out->condition = (uint8_t)condition;
    out->flags = REGISTER_LOCAL_FLAGS;
    out->flow = FLOW_JUMP;
    out->target = fetched_relative(in, out->length + offset);
    out->traits |= TRAIT_USES_PC;
}

void mips_link(const struct fetched *in, unsigned link)
{
    struct instruction *out = in->out;
    emit_set(out, link, fetched_relative(in, out->length + out->slot_length) | out->next_mode);
    out->flow = out->flow == FLOW_JUMP ? FLOW_CALL : FLOW_CALL_INDIRECT;
    out->link = (uint8_t)link;
    out->traits |= TRAIT_USES_PC;
}

void mips_jump_register(const struct fetched *in, unsigned target, unsigned link)
{
    emit_add(in->out, REGISTER_TARGET, target, 0);
    in->out->flow = target == MIPS_RA ? FLOW_RETURN : FLOW_JUMP_INDIRECT;
    if (link != REGISTER_NONE)
        mips_link(in, link);
}

void mips_jump(const struct fetched *in, uint32_t low_bits, unsigned region_bits, bool switches_mode)
{
    in->out->flow = FLOW_JUMP;
    in->out->target = (fetched_relative(in, 4) & ~(BIT(region_bits) - 1)) | low_bits;
    in->out->target_mode ^= switches_mode ? MIPS_MODE_COMPRESSED : 0;
    in->out->traits |= TRAIT_USES_PC;
}

/* Linux may change at, v0, v1, a3 and the temporaries. */
void mips_system_call(const struct fetched *in, unsigned unused)
{
    (void)unused;
    in->out->flow = FLOW_SYSTEM_CALL;
    emit_clobber_mask(in->out, 0x0300ff8e);
}
