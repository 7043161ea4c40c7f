#include "unwind/emulate/engine/operate.h"

#include "unwind/emulate/engine/abi_checks.h"
#include "unwind/emulate/engine/memory.h"

enum {
    LARGEST_BOUND = 32768, /* cases of one switch */
    LARGEST_MASK = 4096,   /* and of one whose index is only masked */
};

static struct value read_register(const struct run *run, unsigned reg)
{
    return reg < REGISTER_VALUE_LIMIT ? run->state.registers[reg] : value_constant(0);
}

/* A register as part of a sum. A global pointer's value is known from the module, however the register came by it. */
static struct value read_term(const struct run *run, unsigned reg)
{
    struct value value = read_register(run, reg);
    if (reg != run->arch->global_pointer || value.kind == VALUE_CONSTANT || !run->module)
        return value;
    uint64_t got = module_layout(run->module)->got;
    return got ? run_plus(run, value_constant(got), run->arch->global_pointer_bias) : value;
}

static struct value index_of(uint64_t count, unsigned shift)
{
    return (struct value){
        .kind = VALUE_INDEX, .count = count <= LARGEST_MASK ? (uint16_t)count : 0, .shift = (uint8_t)shift};
}

static struct value shift_left(const struct run *run, struct value value, unsigned amount)
{
    if (amount == 0)
        return value;
    if (value.kind != VALUE_CONSTANT && value.kind != VALUE_INDEX && value.kind != VALUE_ENTRY)
        return index_of(0, amount);
    if (value.shift + amount >= 64)
        return (struct value){0};
    value.shift = value.kind == VALUE_CONSTANT ? 0 : (uint8_t)(value.shift + amount);
    value.offset <<= amount;
    return run_plus(run, value, 0);
}

static struct value shift_right(const struct run *run, struct value value, unsigned amount, unsigned bits,
                                bool is_signed)
{
    if (value.kind == VALUE_CONSTANT)
        return run_constant(run, is_signed ? (uint64_t)(sign_extend(value.offset, bits) >> amount)
                                           : zero_extend(value.offset, bits) >> amount);
    /* A shift up and back is how some CPUs extend and scale. */
    if ((value.kind == VALUE_INDEX || value.kind == VALUE_ENTRY) && value.shift >= amount && value.offset == 0) {
        value.shift = (uint8_t)(value.shift - amount);
        return value;
    }
    return !is_signed && bits - amount < 16 ? index_of(BIT(bits - amount), 0) : (struct value){0};
}

/* The sum of two registers. An address in the module plus something unknown is a place in a table. */
static struct value add(struct run *run, struct value a, struct value b)
{
    if (a.kind == VALUE_GLOBAL && (b.kind == VALUE_INDEX || b.kind == VALUE_ENTRY))
        a = run_resolve(run, a);
    if (b.kind == VALUE_GLOBAL && (a.kind == VALUE_INDEX || a.kind == VALUE_ENTRY))
        b = run_resolve(run, b);
    struct value constant = a.kind == VALUE_CONSTANT ? a : b;
    struct value other = a.kind == VALUE_CONSTANT ? b : a;
    if (constant.kind != VALUE_CONSTANT)
        return a.kind == VALUE_ENTRY || b.kind == VALUE_ENTRY ? (struct value){.kind = VALUE_ENTRY, .offset = 1}
                                                              : (struct value){0};
    bool is_opaque = other.kind == VALUE_UNKNOWN || other.kind == VALUE_GLOBAL ||
                     (other.kind == VALUE_SYMBOLIC && !run_is_on_stack(run, other));
    if (is_opaque && run_is_near_code(run, constant.offset))
        other = index_of(0, 0);
    return run_plus(run, other, constant.offset);
}

/* A table whose entries are loaded plain and then extended with their sign is a signed table. */
static struct value extend_entry(struct run *run, struct value entry, unsigned size)
{
    struct symbol table = *run_symbol(run, entry.symbol);
    if (table.size == size && entry.shift == 0 && entry.offset == 0) {
        table.is_signed = true;
        entry.symbol = run_intern(run, table);
    }
    return entry;
}

static struct value make_entry_odd(struct run *run, struct value entry)
{
    struct symbol table = *run_symbol(run, entry.symbol);
    table.made_odd = true;
    entry.symbol = run_intern(run, table);
    entry.offset &= ~UINT64_C(1);
    return entry;
}

static struct value narrow(struct run *run, struct value value, unsigned size, bool is_signed)
{
    if (value.kind == VALUE_ENTRY && value.symbol && is_signed)
        return extend_entry(run, value, size);
    if (value.kind == VALUE_CONSTANT)
        return value_constant(is_signed ? (uint64_t)sign_extend(value.offset, size * 8)
                                        : zero_extend(value.offset, size * 8));
    if (value.kind == VALUE_ENTRY || (value.kind == VALUE_INDEX && (size >= 4 || (value.count && value.count <= 256))))
        return value;
    return (struct value){0};
}

static struct value subtract(const struct run *run, struct value left, struct value right)
{
    if (right.kind == VALUE_CONSTANT)
        return run_plus(run, left, -right.offset);
    if (left.kind == VALUE_SYMBOLIC && value_based_on(right, left.symbol))
        return run_plus(run, value_constant(left.offset), -right.offset);
    const struct symbol *move = run_symbol_of(run, right, SYMBOL_MOVE);
    if (move && value_based_on(left, move->base))
        return run_plus(run, value_symbolic(run->arch->sp, (int64_t)move->address), left.offset - right.offset);
    return (struct value){0};
}

static void note_bound(struct run *run, uint64_t bound)
{
    run->state.history.bound = (uint16_t)bound;
    run->state.history.bound_at = (uint16_t)run->address;
}

static struct value compute(struct run *run, const struct operation *operation, struct value left, struct value right)
{
    unsigned bits = (operation->size ? operation->size : run->arch->address_size) * 8U;
    bool both = left.kind == VALUE_CONSTANT && right.kind == VALUE_CONSTANT;
    if (operation->alu == ALU_SUBTRACT)
        return subtract(run, left, right);
    /* Code that is hardened against speculation masks SP, with bits that change it only on a path that is not taken. */
    bool is_mask = operation->alu == ALU_AND || operation->alu == ALU_OR;
    if (right.kind != VALUE_CONSTANT)
        return is_mask && value_equal(left, run_sp(run)) ? left : (struct value){0};
    unsigned amount = (unsigned)(right.offset % bits);
    switch (operation->alu) {
    case ALU_AND:
        if (both)
            return value_constant(left.offset & right.offset);
        if (right.offset == 0 || right.offset >= LARGEST_MASK)
            return (struct value){0};
        amount = (unsigned)__builtin_ctzll(right.offset);
        return index_of((right.offset >> amount) + 1, amount);
    case ALU_OR:
        /* Setting a mode bit in a table's even entry is an addition. */
        if (left.kind == VALUE_ENTRY && left.shift && right.offset == 1)
            return run_plus(run, left, ~left.offset & 1);
        if (left.kind == VALUE_ENTRY && left.symbol && right.offset == 1)
            return make_entry_odd(run, left);
        return both ? value_constant(left.offset | right.offset) : right.offset ? (struct value){0} : left;
    case ALU_XOR:
        return both ? value_constant(left.offset ^ right.offset) : (struct value){0};
    case ALU_MULTIPLY:
        return both ? run_constant(run, left.offset * right.offset) : (struct value){0};
    case ALU_SHIFT_LEFT:
        return shift_left(run, left, amount);
    case ALU_LESS_UNSIGNED:
        if (right.offset <= LARGEST_BOUND)
            note_bound(run, right.offset);
        return (struct value){0};
    default:
        return shift_right(run, left, amount, bits, operation->alu == ALU_SHIFT_RIGHT_SIGNED);
    }
}

void run_set_register(struct run *run, unsigned reg, struct value value)
{
    if (reg >= REGISTER_VALUE_LIMIT)
        return;
    struct comparison *comparison = &run->state.history.comparison;
    comparison->left = comparison->left == reg ? REGISTER_NONE : comparison->left;
    comparison->right = comparison->right == reg ? REGISTER_NONE : comparison->right;
    if (reg != run->arch->sp) {
        run->state.registers[reg] = value;
        return;
    }
    if (value.kind != VALUE_SYMBOLIC || sign_extend(value.offset, 31) != (int64_t)value.offset)
        value = run_fresh_base(run, run->address);
    run->state.registers[reg] = value;
}

void run_clobber(struct run *run, uint64_t mask)
{
    FOR_EACH_BIT (reg, mask & (BIT(REGISTER_VALUE_LIMIT) - 1))
        run_set_register(run, (unsigned)reg, (struct value){0});
    if (run->state.history.comparison.flags && (mask & BIT(run->state.history.comparison.flags)))
        run->state.history.comparison = (struct comparison){0};
}

static void compare(struct run *run, const struct operation *operation, struct value left, struct value right)
{
    abi_check_use(run, operation->base);
    bool is_left = right.kind != VALUE_CONSTANT;
    struct value limit = is_left ? left : right;
    uint64_t constant = operation->size ? zero_extend(limit.offset, operation->size * 8U) : limit.offset;
    bool has_limit = limit.kind == VALUE_CONSTANT && constant < LARGEST_BOUND;
    run->state.history.comparison = (struct comparison){
        .flags = operation->reg,
        .left = operation->base,
        .right = operation->shift || operation->immediate ? REGISTER_NONE : operation->index,
        .is_signed = operation->is_signed,
        .has_limit = has_limit,
        .limit_is_left = is_left,
        .limit = has_limit ? (uint16_t)constant : 0,
    };
}

/* A loop's switch may first be met with a constant, and has to be taken for all its cases even so. */
static void note_range_check(struct run *run, struct comparison comparison, unsigned bound)
{
    unsigned index = comparison.limit_is_left ? comparison.right : comparison.left;
    note_bound(run, bound);
    if (index < REGISTER_LIMIT && run->state.registers[index].kind == VALUE_CONSTANT &&
        run->state.registers[index].offset < bound)
        run->state.registers[index] = (struct value){0};
}

void run_assume(struct run *run, unsigned flags, enum condition condition)
{
    struct comparison comparison = run->state.history.comparison;
    unsigned sp = run->arch->sp;
    if (comparison.flags != flags)
        return;
    if (!comparison.is_signed && condition >= CONDITION_LESS && condition <= CONDITION_GREATER)
        condition = condition - CONDITION_LESS + CONDITION_BELOW;
    if (comparison.has_limit && condition == (comparison.limit_is_left ? CONDITION_ABOVE : CONDITION_BELOW))
        note_range_check(run, comparison, comparison.limit);
    if (comparison.has_limit &&
        condition == (comparison.limit_is_left ? CONDITION_ABOVE_OR_EQUAL : CONDITION_BELOW_OR_EQUAL))
        note_range_check(run, comparison, comparison.limit + 1U);
    /* A loop that probes the stack ends when SP meets a limit that was computed before it. */
    if (condition == CONDITION_EQUAL && (comparison.left == sp || comparison.right == sp)) {
        struct value other = read_register(run, comparison.left == sp ? comparison.right : comparison.left);
        if (other.kind == VALUE_SYMBOLIC)
            run->state.registers[sp] = other;
    }
}

static struct value sum_of(struct run *run, const struct operation *operation)
{
    bool is_move = operation->kind == OPERATION_ADD && operation->index == REGISTER_NONE && operation->immediate == 0;
    struct value sum = is_move ? read_register(run, operation->base) : read_term(run, operation->base);
    if (operation->index != REGISTER_NONE) {
        struct value index = shift_left(run, read_term(run, operation->index), operation->shift);
        sum = operation->base == REGISTER_NONE ? index : add(run, sum, index);
    }
    return run_plus(run, sum, (uint64_t)operation->immediate);
}

/* Code with an array on its stack may keep the way back to its frame just beyond that. The array's length then gets a
 * name, so that the word can be found for as long as some register holds the length. */
static struct value address_of(struct run *run, const struct operation *operation)
{
    const struct unspool_arch *arch = run->arch;
    if (operation->base != arch->sp || operation->index >= REGISTER_LIMIT || run->kind != RUN_FROM_ENTRY ||
        BIT(operation->shift) != arch->address_size || !run_symbol_of(run, run_sp(run), SYMBOL_FRESH))
        return sum_of(run, operation);
    struct value *index = &run->state.registers[operation->index];
    if (operation->kind == OPERATION_STORE && value_based_on(read_register(run, operation->reg), arch->sp) &&
        (index->kind == VALUE_UNKNOWN || index->kind == VALUE_INDEX))
        *index = run_new_value(run, (struct symbol){.kind = SYMBOL_NAMED, .address = run->address});
    if (index->kind != VALUE_SYMBOLIC)
        return sum_of(run, operation);
    struct symbol place = {.kind = SYMBOL_INDEXED, .base = run_sp(run).symbol, .address = index->symbol};
    return run_plus(run, run_new_value(run, place),
                    run_sp(run).offset + (index->offset << operation->shift) + (uint64_t)operation->immediate);
}

static struct value load(struct run *run, const struct operation *operation, unsigned size)
{
    struct value address = address_of(run, operation);
    bool is_stub = operation->reg == REGISTER_TARGET && (run->arch->stub_got_registers & BIT(operation->base)) &&
                   operation->index == REGISTER_NONE &&
                   value_is_initial(read_register(run, operation->base), operation->base);
    if (is_stub && run->instruction.flow == FLOW_JUMP_INDIRECT && run->module)
        address = run_plus(run, value_constant(module_layout(run->module)->got), (uint64_t)operation->immediate);
    else
        abi_check_use(run, operation->base);
    if (address.kind == VALUE_UNKNOWN && operation->index != REGISTER_NONE)
        return (struct value){.kind = VALUE_ENTRY};
    return run_load(run, address, size, operation->is_signed);
}

static void operate(struct run *run, const struct operation *operation)
{
    unsigned size = operation->size ? operation->size : run->arch->address_size;
    struct value result = run_constant(run, (uint64_t)operation->immediate);
    switch (operation->kind) {
    case OPERATION_ADD:
        result = sum_of(run, operation);
        break;
    case OPERATION_ALU:
    case OPERATION_COMPARE:
        result = run_plus(run, shift_left(run, read_register(run, operation->index), operation->shift), result.offset);
        if (operation->kind == OPERATION_COMPARE) {
            compare(run, operation, read_register(run, operation->base), result);
            return;
        }
        result = compute(run, operation, read_register(run, operation->base), result);
        break;
    case OPERATION_LOAD:
        run_set_register(run, operation->reg, load(run, operation, size));
        return;
    case OPERATION_STORE:
    case OPERATION_SCRIBBLE:
        abi_check_use(run, operation->base);
        run_store(run, address_of(run, operation), size,
                  operation->kind == OPERATION_STORE ? read_register(run, operation->reg) : (struct value){0});
        return;
    case OPERATION_CLOBBER:
        run_clobber(run, (uint64_t)operation->immediate);
        return;
    default:
        break;
    }
    /* A switch moves its lowest case to zero before it checks the range, so the index starts again from there. */
    if (result.kind == VALUE_INDEX && !result.shift && result.offset && !run_is_near_code(run, result.offset))
        result = (struct value){0};
    run_set_register(run, operation->reg,
                     size < run->arch->address_size ? narrow(run, result, size, operation->is_signed) : result);
}

static bool is_indexed_from_sp(const struct run *run, const struct operation *operation, enum operation_kind kind)
{
    return operation->kind == kind && operation->base == run->arch->sp && operation->index < REGISTER_LIMIT &&
           !operation->shift && !operation->immediate;
}

/* A store that also moves SP, by an amount that is not known, has put its word at the fresh base. The code may later
 * take the amount away again, to find where SP was. */
static void note_store_with_update(struct run *run, const struct instruction *instruction, struct value old_sp)
{
    const struct unspool_arch *arch = run->arch;
    const struct operation *store = instruction->operations;
    struct value sp = run_sp(run);
    if (instruction->operation_count != 2 || !is_indexed_from_sp(run, store, OPERATION_STORE) ||
        !is_indexed_from_sp(run, store + 1, OPERATION_ADD) || sp.symbol == old_sp.symbol)
        return;
    run_store(run, sp, arch->address_size, store->reg == arch->sp ? old_sp : read_register(run, store->reg));
    if (value_based_on(old_sp, arch->sp) && read_register(run, store->index).kind == VALUE_UNKNOWN)
        run->state.registers[store->index] =
            run_new_value(run, (struct symbol){.kind = SYMBOL_MOVE, .base = sp.symbol, .address = old_sp.offset});
}

void run_operate(struct run *run, const struct instruction *instruction)
{
    struct value sp = run_sp(run);
    for (unsigned i = 0; i < instruction->operation_count; i++)
        operate(run, &instruction->operations[i]);
    if (value_equal(sp, run_sp(run)))
        return;
    note_store_with_update(run, instruction, sp);
    run_drop_slots_beyond(run, run->arch->red_zone);
    if (instruction->flow != FLOW_RETURN && !instruction_is_call(instruction))
        abi_check_sp(run);
}
