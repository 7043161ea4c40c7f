/* Micro-operations for the x86 instructions that move pointers and bound jump tables. */
#include "arch/x86/describers.h"

/* The arithmetic group, in the order of its encoding. */
enum arithmetic {
    ADD,
    OR,
    ADD_WITH_CARRY,
    SUBTRACT_WITH_BORROW,
    AND,
    SUBTRACT,
    XOR,
    COMPARE,
};

static struct operation *sized(const struct x86_fields *fields, struct operation *operation, unsigned size)
{
    return with_size(operation, size == fields->word_size ? 0 : size, false);
}

static struct operation *emit_at_operand(struct x86_decoding *decoding, enum operation_kind kind, unsigned reg,
                                         unsigned size)
{
    const struct x86_fields *fields = &decoding->fields;
    struct operation *operation = emit(decoding->out, kind, reg, fields->base, fields->displacement);
    return sized(fields, with_index(operation, fields->index, fields->scale), size);
}

static void clobber(struct x86_decoding *decoding, unsigned reg, unsigned size)
{
    emit_clobber(decoding->out, x86_holder(&decoding->fields, reg, size));
    decoding->is_inexact = true;
}

void x86_clobber_rm(struct x86_decoding *decoding)
{
    const struct x86_fields *fields = &decoding->fields;
    if (fields->has_memory)
        x86_scribble(fields, fields->operand_size, decoding->out);
    else
        clobber(decoding, fields->rm, fields->operand_size);
    decoding->is_inexact = true;
}

void x86_complete(struct x86_decoding *decoding)
{
    if (!decoding->is_inexact)
        decoding->out->traits |= TRAIT_COMPLETE;
}

static unsigned read_register(struct x86_decoding *decoding, unsigned reg, unsigned size, unsigned temporary)
{
    unsigned holder = x86_holder(&decoding->fields, reg, size);
    if (holder == reg)
        return reg;
    emit_alu(decoding->out, ALU_SHIFT_RIGHT, temporary, holder, 8);
    return temporary;
}

static void load(struct x86_decoding *decoding, unsigned reg, unsigned size, bool is_signed)
{
    if (x86_has_plain_address(&decoding->fields))
        emit_at_operand(decoding, OPERATION_LOAD, reg, size)->is_signed = is_signed;
    else
        clobber(decoding, reg, 0);
}

unsigned x86_read_rm(struct x86_decoding *decoding, unsigned size)
{
    if (!decoding->fields.has_memory)
        return read_register(decoding, decoding->fields.rm, size, REGISTER_TEMPORARY);
    load(decoding, REGISTER_TEMPORARY, size, false);
    return REGISTER_TEMPORARY;
}

static unsigned read_reg(struct x86_decoding *decoding)
{
    return read_register(decoding, decoding->fields.reg, decoding->fields.operand_size, REGISTER_TEMPORARY_2);
}

static void copy(struct x86_decoding *decoding, unsigned to, unsigned from, unsigned size)
{
    if (size < 4)
        clobber(decoding, to, size);
    else
        sized(&decoding->fields, emit_add(decoding->out, to, from, 0), size);
}

static void write_rm(struct x86_decoding *decoding, unsigned from, unsigned size)
{
    if (!decoding->fields.has_memory)
        copy(decoding, decoding->fields.rm, from, size);
    else if (x86_has_plain_address(&decoding->fields))
        emit_at_operand(decoding, OPERATION_STORE, from, size);
    else
        decoding->is_inexact = true;
}

/* reg = ModRM's second operand, extended from `size` bytes. */
static void read_rm_into_reg(struct x86_decoding *decoding, unsigned size, bool is_signed)
{
    const struct x86_fields *fields = &decoding->fields;
    if (fields->operand_size < 4) {
        clobber(decoding, fields->reg, fields->operand_size);
        return;
    }
    if (fields->has_memory)
        load(decoding, fields->reg, size, is_signed);
    else
        sized(fields, emit_add(decoding->out, fields->reg, x86_read_rm(decoding, size), 0), size)->is_signed =
            is_signed;
    if (is_signed && fields->operand_size < fields->word_size)
        copy(decoding, fields->reg, fields->reg, fields->operand_size);
}

static void mark_if_padding(struct x86_decoding *decoding, bool copies_to_itself)
{
    if (copies_to_itself && decoding->fields.word_size == 4)
        decoding->out->traits |= TRAIT_PADDING;
}

void x86_move(struct x86_decoding *decoding)
{
    const struct x86_fields *fields = &decoding->fields;
    if (fields->opcode & 2)
        read_rm_into_reg(decoding, fields->operand_size, false);
    else
        write_rm(decoding, read_reg(decoding), fields->operand_size);
    mark_if_padding(decoding, fields->modrm == 0xf6 && fields->operand_size == 4);
    x86_complete(decoding);
}

/* The same moves between the accumulator and a bare address, with the direction bit the other way round. */
void x86_move_absolute(struct x86_decoding *decoding)
{
    decoding->fields.opcode ^= 2;
    x86_move(decoding);
}

void x86_move_immediate(struct x86_decoding *decoding)
{
    const struct x86_fields *fields = &decoding->fields;
    uint64_t value = zero_extend((uint64_t)fields->immediate, fields->operand_size * 8U);
    if (fields->has_memory) {
        emit_set(decoding->out, REGISTER_TEMPORARY, value);
        write_rm(decoding, REGISTER_TEMPORARY, fields->operand_size);
    } else if (fields->operand_size >= 4) {
        emit_set(decoding->out, fields->rm, value);
    } else {
        unsigned reg = x86_holder(fields, fields->rm, fields->operand_size), shift = reg == fields->rm ? 0 : 8;
        uint64_t replaced = zero_extend(UINT64_MAX, fields->operand_size * 8U) << shift;
        emit_alu(decoding->out, ALU_AND, reg, reg, (int64_t)~replaced);
        emit_alu(decoding->out, ALU_OR, reg, reg, (int64_t)(value << shift));
    }
    x86_complete(decoding);
}

void x86_move_extending(struct x86_decoding *decoding)
{
    const struct x86_fields *fields = &decoding->fields;
    if (fields->map == MAP_0F)
        read_rm_into_reg(decoding, fields->opcode & 1 ? 2 : 1, fields->opcode & 8);
    else
        read_rm_into_reg(decoding, 4, true);
    x86_complete(decoding);
}

void x86_widen_accumulator(struct x86_decoding *decoding)
{
    decoding->fields.rm = X86_AX;
    read_rm_into_reg(decoding, decoding->fields.operand_size / 2U, true);
    x86_complete(decoding);
}

void x86_load_address(struct x86_decoding *decoding)
{
    const struct x86_fields *fields = &decoding->fields;
    unsigned size = MIN(fields->operand_size, fields->address_size);
    decoding->is_invalid = !fields->has_memory;
    if (size < 4)
        clobber(decoding, fields->reg, size);
    else if (fields->base == REGISTER_NONE && fields->index == REGISTER_NONE)
        emit_set(decoding->out, fields->reg, zero_extend((uint64_t)fields->displacement, size * 8));
    else
        emit_at_operand(decoding, OPERATION_ADD, fields->reg, size);
    mark_if_padding(decoding, fields->base == fields->reg && fields->index == REGISTER_NONE && !fields->displacement);
    x86_complete(decoding);
}

void x86_exchange(struct x86_decoding *decoding)
{
    const struct x86_fields *fields = &decoding->fields;
    unsigned size = fields->operand_size;
    if (fields->has_memory)
        load(decoding, REGISTER_TEMPORARY, size, false);
    else
        emit_add(decoding->out, REGISTER_TEMPORARY, x86_read_rm(decoding, size), 0);
    write_rm(decoding, read_reg(decoding), size);
    copy(decoding, fields->reg, REGISTER_TEMPORARY, size);
    if (!fields->has_memory) /* with memory it is atomic, which a load and a store are not */
        x86_complete(decoding);
}

void x86_exchange_accumulator(struct x86_decoding *decoding)
{
    if (decoding->fields.opcode == 0x90 && decoding->fields.prefix == PREFIX_F3) /* pause */
        x86_complete(decoding);
    else if (decoding->fields.rm == X86_AX)
        decoding->out->traits |= TRAIT_COMPLETE | TRAIT_PADDING;
    else
        x86_exchange(decoding);
}

/* to = to <arithmetic> (from + immediate). Subtraction sets the flags just as comparison does. */
static void compute(struct x86_decoding *decoding, enum arithmetic arithmetic, unsigned to, unsigned from,
                    int64_t immediate)
{
    static const uint8_t alus[] = {[OR] = ALU_OR, [AND] = ALU_AND, [SUBTRACT] = ALU_SUBTRACT, [XOR] = ALU_XOR};
    const struct x86_fields *fields = &decoding->fields;
    struct instruction *out = decoding->out;
    unsigned size = fields->operand_size;
    bool subtracts_constant = arithmetic == SUBTRACT && from == REGISTER_NONE;

    if (subtracts_constant && size >= 4 && to != X86_SP)
        emit_compare(out, REGISTER_FLAGS, to, immediate, size == fields->word_size ? 0 : size);
    else
        emit_clobber(out, REGISTER_FLAGS);

    if (size < 4 || arithmetic == ADD_WITH_CARRY || arithmetic == SUBTRACT_WITH_BORROW)
        clobber(decoding, to, size);
    else if ((arithmetic == XOR || arithmetic == SUBTRACT) && to == from)
        emit_set(out, to, 0);
    else if (arithmetic == ADD || subtracts_constant)
        sized(fields, with_index(emit_add(out, to, to, subtracts_constant ? -immediate : immediate), from, 0), size);
    else
        sized(fields, with_index(emit_alu(out, alus[arithmetic], to, to, immediate), from, 0), size);
}

static void compare(struct x86_decoding *decoding, unsigned left, unsigned right, int64_t immediate)
{
    unsigned size = decoding->fields.operand_size == decoding->fields.word_size ? 0 : decoding->fields.operand_size;
    with_index(emit_compare(decoding->out, REGISTER_FLAGS, left, immediate, size), right, 0);
}

static void compute_into_rm(struct x86_decoding *decoding, enum arithmetic arithmetic, unsigned from, int64_t immediate)
{
    const struct x86_fields *fields = &decoding->fields;
    if (arithmetic == COMPARE) {
        compare(decoding, x86_read_rm(decoding, fields->operand_size), from, immediate);
    } else if (!fields->has_memory) {
        compute(decoding, arithmetic, fields->rm, from, immediate);
    } else {
        /* Fences and stack probes add or `or` zero to the top of the stack, which may hold the return address. */
        if (from != REGISTER_NONE || immediate != 0 || (arithmetic >= ADD_WITH_CARRY && arithmetic <= AND))
            x86_clobber_rm(decoding);
        emit_clobber(decoding->out, REGISTER_FLAGS);
    }
}

void x86_arithmetic(struct x86_decoding *decoding)
{
    struct x86_fields *fields = &decoding->fields;
    enum arithmetic arithmetic = fields->opcode >> 3;
    if (!(fields->opcode & 1))
        fields->operand_size = 1;
    if (fields->opcode & 4) {
        fields->rm = X86_AX;
        compute_into_rm(decoding, arithmetic, REGISTER_NONE, fields->immediate);
    } else if (!(fields->opcode & 2)) {
        compute_into_rm(decoding, arithmetic, read_reg(decoding), 0);
    } else {
        unsigned from = x86_read_rm(decoding, fields->operand_size);
        if (arithmetic == COMPARE)
            compare(decoding, read_reg(decoding), from, 0);
        else
            compute(decoding, arithmetic, fields->reg, from, 0);
    }
    if (fields->opcode == 0 && fields->modrm == 0) /* a run of zeros */
        decoding->out->traits |= TRAIT_UNLIKELY;
}

void x86_arithmetic_immediate(struct x86_decoding *decoding)
{
    compute_into_rm(decoding, decoding->fields.reg & 7, REGISTER_NONE, decoding->fields.immediate);
}

void x86_test(struct x86_decoding *decoding)
{
    if (!decoding->fields.has_memory && decoding->fields.reg == decoding->fields.rm)
        compare(decoding, read_reg(decoding), REGISTER_NONE, 0);
    else
        emit_clobber(decoding->out, REGISTER_FLAGS);
}

void x86_shift(struct x86_decoding *decoding)
{
    static const uint8_t alus[] = {ALU_SHIFT_LEFT, ALU_SHIFT_RIGHT, ALU_SHIFT_LEFT, ALU_SHIFT_RIGHT_SIGNED};
    const struct x86_fields *fields = &decoding->fields;
    unsigned size = fields->operand_size;
    bool rotates = !(fields->reg & 4), counts_in_cl = fields->opcode >= 0xd2;
    int64_t count = fields->opcode >= 0xd0 ? 1 : fields->immediate & (size == 8 ? 63 : 31);
    if (!fields->has_memory && size >= 4 && !rotates && !counts_in_cl)
        sized(fields, emit_alu(decoding->out, alus[fields->reg & 3], fields->rm, fields->rm, count), size);
    else if (count != 0 || !fields->has_memory)
        x86_clobber_rm(decoding);
    emit_clobber(decoding->out, REGISTER_FLAGS);
}

/* test, not, neg, and the multiplications and divisions of the accumulator. */
void x86_unary(struct x86_decoding *decoding)
{
    enum {
        NOT = 2,
        NEGATE
    };
    const struct x86_fields *fields = &decoding->fields;
    struct instruction *out = decoding->out;
    unsigned selector = fields->reg & 7, size = fields->operand_size, rm = fields->rm;
    if (selector > NEGATE)
        emit_clobber_mask(out, BIT(X86_AX) | (size > 1 ? BIT(X86_DX) : 0));
    else if (selector >= NOT && (fields->has_memory || size < 4))
        x86_clobber_rm(decoding);
    else if (selector == NOT)
        sized(fields, emit_alu(out, ALU_XOR, rm, rm, -1), size);
    else if (selector == NEGATE)
        sized(fields, with_index(emit_alu(out, ALU_SUBTRACT, rm, REGISTER_NONE, 0), rm, 0), size);
    if (selector == NOT)
        x86_complete(decoding);
    else
        emit_clobber(out, REGISTER_FLAGS);
}

void x86_increment(struct x86_decoding *decoding)
{
    const struct x86_fields *fields = &decoding->fields;
    unsigned selector = fields->opcode < 0x50 ? fields->opcode >> 3 & 1 : fields->reg & 7;
    decoding->is_invalid = selector > 1;
    compute_into_rm(decoding, ADD, REGISTER_NONE, selector ? -1 : 1);
}

/* The opcode table gives the pointers and flags that each string instruction changes. */
void x86_string(struct x86_decoding *decoding)
{
    const struct x86_fields *fields = &decoding->fields;
    bool stores = (fields->opcode | 1) == 0xa5 || (fields->opcode | 1) == 0xab;
    if (fields->prefix & PREFIX_REPEAT)
        emit_clobber(decoding->out, X86_CX);
    else if (stores && fields->address_size == fields->word_size)
        emit_scribble(decoding->out, X86_DI, 0, fields->opcode & 1 ? fields->operand_size : 1);
}

void x86_push(struct x86_decoding *decoding, unsigned reg)
{
    int size = (int)x86_stack_size(&decoding->fields);
    sized(&decoding->fields, emit_store(decoding->out, reg, X86_SP, -size), (unsigned)size);
    emit_add(decoding->out, X86_SP, X86_SP, -size);
}

static void pop(struct x86_decoding *decoding, unsigned reg)
{
    unsigned size = x86_stack_size(&decoding->fields);
    bool is_direct = reg != X86_SP && size != 2;
    sized(&decoding->fields, emit_load(decoding->out, is_direct ? reg : REGISTER_TEMPORARY, X86_SP, 0), size);
    emit_add(decoding->out, X86_SP, X86_SP, size);
    if (!is_direct && reg != REGISTER_TEMPORARY)
        copy(decoding, reg, REGISTER_TEMPORARY, size);
}

void x86_push_register(struct x86_decoding *decoding)
{
    x86_push(decoding, x86_read_rm(decoding, x86_stack_size(&decoding->fields)));
    x86_complete(decoding);
}

void x86_push_immediate(struct x86_decoding *decoding)
{
    const struct x86_fields *fields = &decoding->fields;
    emit_set(decoding->out, REGISTER_TEMPORARY, zero_extend((uint64_t)fields->immediate, fields->word_size * 8U));
    x86_push(decoding, REGISTER_TEMPORARY);
    x86_complete(decoding);
}

/* Of the flags or a segment register. */
void x86_push_other(struct x86_decoding *decoding)
{
    int size = (int)x86_stack_size(&decoding->fields);
    emit_scribble(decoding->out, X86_SP, -size, (unsigned)size);
    emit_add(decoding->out, X86_SP, X86_SP, -size);
}

void x86_push_all(struct x86_decoding *decoding)
{
    emit_add(decoding->out, REGISTER_TEMPORARY, X86_SP, 0);
    for (unsigned reg = X86_AX; reg <= X86_DI; reg++)
        x86_push(decoding, reg == X86_SP ? REGISTER_TEMPORARY : reg);
    x86_complete(decoding);
}

void x86_pop_register(struct x86_decoding *decoding)
{
    pop(decoding, decoding->fields.rm);
    x86_complete(decoding);
}

void x86_pop_rm(struct x86_decoding *decoding)
{
    decoding->is_invalid = decoding->fields.reg & 7;
    pop(decoding, REGISTER_TEMPORARY);
    write_rm(decoding, REGISTER_TEMPORARY, x86_stack_size(&decoding->fields));
    x86_complete(decoding);
}

void x86_pop_other(struct x86_decoding *decoding)
{
    emit_add(decoding->out, X86_SP, X86_SP, x86_stack_size(&decoding->fields));
}

void x86_pop_all(struct x86_decoding *decoding)
{
    for (unsigned reg = X86_DI + 1; reg-- > X86_AX;)
        pop(decoding, reg == X86_SP ? REGISTER_TEMPORARY : reg);
    x86_complete(decoding);
}

void x86_enter(struct x86_decoding *decoding)
{
    unsigned size = x86_stack_size(&decoding->fields);
    int64_t locals = decoding->fields.immediate & 0xffff, nesting = decoding->fields.immediate >> 16 & 31;
    x86_push(decoding, X86_BP);
    copy(decoding, X86_BP, X86_SP, size);
    emit_add(decoding->out, X86_SP, X86_SP, -locals - nesting * size);
}

void x86_leave(struct x86_decoding *decoding)
{
    emit_add(decoding->out, X86_SP, X86_BP, 0);
    pop(decoding, X86_BP);
    x86_complete(decoding);
}
