/* x86's jumps, calls, returns and traps. */
#include "arch/x86/describers.h"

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

void x86_jump(struct x86_decoding *decoding)
{
    jump_if(decoding, CONDITION_ALWAYS);
}

void x86_branch(struct x86_decoding *decoding)
{
    static const uint8_t conditions[] = {CONDITION_OVERFLOW, CONDITION_BELOW, CONDITION_EQUAL, CONDITION_BELOW_OR_EQUAL,
                                         CONDITION_NEGATIVE, CONDITION_OTHER, CONDITION_LESS,  CONDITION_LESS_OR_EQUAL};
    unsigned code = decoding->fields.opcode & 0xf;
    jump_if(decoding, conditions[code >> 1] ^ (code & 1));
}

void x86_branch_on_counter(struct x86_decoding *decoding)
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

void x86_call(struct x86_decoding *decoding)
{
    x86_jump(decoding);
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

void x86_near_return(struct x86_decoding *decoding)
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

void x86_far_direct(struct x86_decoding *decoding)
{
    go_far(decoding, decoding->fields.opcode == 0x9a ? FLOW_CALL_INDIRECT : FLOW_JUMP_INDIRECT);
}

void x86_far_return(struct x86_decoding *decoding)
{
    go_far(decoding, FLOW_RETURN);
}

void x86_group_ff(struct x86_decoding *decoding)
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
void x86_trap(struct x86_decoding *decoding)
{
    decoding->out->flow = FLOW_TRAP;
    decoding->out->traits |= TRAIT_USES_PC | (decoding->fields.opcode == 0xcc ? TRAIT_PADDING : 0);
    decoding->out->displacement_offset = 0;
}

/* The kernel restarts a call, and starts a child, at the address that it came from. */
void x86_system_call(struct x86_decoding *decoding)
{
    const struct x86_fields *fields = &decoding->fields;
    uint64_t lost = fields->map == MAP_PRIMARY ? 0 : BIT(X86_CX) | BIT(fields->word_size == 8 ? X86_R11 : X86_DX);
    emit_clobber_mask(decoding->out, BIT(X86_AX) | lost);
    decoding->out->flow = FLOW_SYSTEM_CALL;
    decoding->out->traits |= TRAIT_USES_PC;
}

void x86_interrupt(struct x86_decoding *decoding)
{
    if ((uint8_t)decoding->fields.immediate == 0x80) {
        x86_system_call(decoding);
    } else {
        x86_trap(decoding);
        decoding->out->traits |= TRAIT_UNLIKELY;
    }
}

/* mov of an immediate, xabort and xbegin. */
void x86_group_c6(struct x86_decoding *decoding)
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
