/* The describers of x86's general-purpose instructions, which decode.c's opcode tables name. */
#pragma once

#include "arch/x86/fields.h"

struct x86_decoding {
    struct x86_fields fields;
    struct instruction *out;
    bool is_inexact; /* an operand could not be described */
    bool is_invalid;
};

typedef void x86_describer(struct x86_decoding *decoding);

/* The general register that holds operand register `reg`: without REX, bytes 4 to 7 are ah, ch, dh and bh. */
static inline unsigned x86_holder(const struct x86_fields *fields, unsigned reg, unsigned size)
{
    return size == 1 && !fields->rex ? reg & 3 : reg;
}

/* The size of a push, a pop or a near branch. */
static inline unsigned x86_stack_size(const struct x86_fields *fields)
{
    return fields->operand_size == 2 ? 2 : fields->word_size;
}

/* The register whose low `size` bytes are ModRM's second operand, after loading a temporary if need be. */
unsigned x86_read_rm(struct x86_decoding *decoding, unsigned size);
void x86_clobber_rm(struct x86_decoding *decoding);
void x86_push(struct x86_decoding *decoding, unsigned reg);

/* Marks the instruction TRAIT_COMPLETE, unless an operand was inexact. */
void x86_complete(struct x86_decoding *decoding);

/* integer.c: moves, arithmetic and the stack. */
x86_describer x86_move, x86_move_absolute, x86_move_immediate, x86_move_extending, x86_widen_accumulator,
    x86_load_address, x86_exchange, x86_exchange_accumulator, x86_arithmetic, x86_arithmetic_immediate, x86_test,
    x86_shift, x86_unary, x86_increment, x86_string, x86_push_register, x86_push_immediate, x86_push_other,
    x86_push_all, x86_pop_register, x86_pop_rm, x86_pop_other, x86_pop_all, x86_enter, x86_leave;

/* flow.c */
x86_describer x86_jump, x86_branch, x86_branch_on_counter, x86_call, x86_near_return, x86_far_direct, x86_far_return,
    x86_group_ff, x86_trap, x86_system_call, x86_interrupt, x86_group_c6;

/* system.c */
x86_describer x86_store_selector, x86_group_0f01, x86_group_0f1e, x86_long_nop, x86_group_0fae, x86_group_0fba,
    x86_group_0fc7;
