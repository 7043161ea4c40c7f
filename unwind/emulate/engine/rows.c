#include "unwind/emulate/engine/rows.h"

#include "unwind/tables/tables.h"

static struct rule make_rule(enum rule_kind kind, unsigned base, int64_t offset, int64_t addend)
{
    if (offset != (int32_t)offset || addend != (int16_t)addend)
        return rule_undefined();
    return (struct rule){(uint8_t)kind, (uint8_t)base, (int16_t)addend, (int32_t)offset};
}

/* The registers that a row speaks for. An exception leaves none to chance. */
static uint64_t recoverable(const struct unspool_arch *arch, bool is_exception)
{
    uint64_t all = arch_all_registers(arch) & ~BIT(arch->sp) & ~BIT(arch->pc);
    return (is_exception ? all : arch->preserved) & ~arch->ambient;
}

/* The register that is best trusted to hold `symbol` plus a constant, or REGISTER_NONE. */
static unsigned register_based_on(const struct run *run, uint32_t symbol)
{
    const struct unspool_arch *arch = run->arch;
    const struct state *state = &run->state;
    unsigned frame_pointer = REGISTER_NONE;
    for (unsigned i = 0; i < arch->frame_layout_count && frame_pointer == REGISTER_NONE; i++)
        if (value_based_on(state->registers[arch->frame_layouts[i].frame_pointer], symbol) &&
            arch->frame_layouts[i].frame_pointer != arch->sp)
            frame_pointer = arch->frame_layouts[i].frame_pointer;
    /* Where callees pop, a true frame pointer is safer than an SP that was followed across them. */
    if (frame_pointer != REGISTER_NONE && run_pushed(run)) {
        const struct slot *record = state_find_slot(state, symbol, (int64_t)state->registers[frame_pointer].offset);
        if (record && value_is_initial(record->value, frame_pointer))
            return frame_pointer;
    }
    if (value_based_on(state->registers[arch->sp], symbol))
        return arch->sp;
    if (frame_pointer != REGISTER_NONE)
        return frame_pointer;
    unsigned found = REGISTER_NONE;
    for (unsigned reg = arch->register_count; reg-- > 0;)
        if (value_based_on(state->registers[reg], symbol) && (found == REGISTER_NONE || (arch->preserved & BIT(reg))))
            found = reg;
    return found;
}

static struct rule rule_for_slot(const struct run *run, const struct slot *slot, bool has_cfa, int64_t addend)
{
    if (has_cfa && slot->base == run->arch->sp)
        return make_rule(RULE_SAVED, BASE_CFA, slot->offset - run_pushed(run), addend);
    unsigned base = register_based_on(run, slot->base);
    if (base == REGISTER_NONE)
        return rule_undefined();
    return make_rule(RULE_SAVED, base, (int64_t)((uint64_t)(int64_t)slot->offset - run->state.registers[base].offset),
                     addend);
}

static struct rule find_cfa(const struct run *run)
{
    const struct state *state = &run->state;
    uint64_t pushed = (uint64_t)run_pushed(run);
    unsigned base = register_based_on(run, run->arch->sp);
    if (base != REGISTER_NONE)
        return make_rule(RULE_VALUE, base, (int64_t)(pushed - state->registers[base].offset), 0);
    for (const struct slot *slot = state->slots; slot < state->slots + state->slot_count; slot++) {
        struct rule rule = rule_for_slot(run, slot, false, (int64_t)(pushed - slot->value.offset));
        if (value_based_on(slot->value, run->arch->sp) && rule.kind != RULE_UNDEFINED)
            return rule;
    }
    return rule_undefined();
}

/* No plain rule has an index, so this one is an expression, which is left in the row. */
static struct rule rule_for_indexed_cfa(const struct run *run, const struct slot *slot, struct row *row)
{
    const struct unspool_arch *arch = run->arch;
    const struct symbol *place = run_symbol_of(run, value_symbolic(slot->base, 0), SYMBOL_INDEXED);
    unsigned base = place ? register_based_on(run, place->base) : REGISTER_NONE;
    unsigned index = place ? register_based_on(run, (uint32_t)place->address) : REGISTER_NONE;
    if (base == REGISTER_NONE || index == REGISTER_NONE)
        return rule_undefined();
    const struct value *registers = run->state.registers;
    uint64_t offset =
        (uint64_t)(int64_t)slot->offset - registers[base].offset - registers[index].offset * arch->address_size;
    return cfi_indexed_word(
        arch,
        (struct indexed_word){base, index, (int64_t)offset, (int64_t)((uint64_t)run_pushed(run) - slot->value.offset)},
        row);
}

static struct rule find_in_slots(const struct run *run, unsigned symbol, bool beyond_sp)
{
    const struct state *state = &run->state;
    for (const struct slot *slot = state->slots; slot < state->slots + state->slot_count; slot++) {
        if (!value_is_initial(slot->value, symbol) || state_slot_is_beyond(state, run->arch, slot, 0) != beyond_sp)
            continue;
        struct rule rule = rule_for_slot(run, slot, true, 0);
        if (rule.kind != RULE_UNDEFINED)
            return rule;
    }
    return rule_undefined();
}

/* A slot inside the frame is the safest place, and one beyond SP the least safe: a copy of the stack lacks it, and the
 * child of vfork overwrites it. */
static struct rule find_initial(const struct run *run, unsigned symbol)
{
    const struct value *registers = run->state.registers;
    struct rule rule = find_in_slots(run, symbol, false);
    if (rule.kind != RULE_UNDEFINED)
        return rule;
    if (symbol != run->arch->pc && value_is_initial(registers[symbol], symbol))
        return rule_value(symbol, 0);
    for (unsigned reg = 0; reg < run->arch->register_count; reg++)
        if (reg != run->arch->pc && value_is_initial(registers[reg], symbol))
            return rule_value(reg, 0);
    return find_in_slots(run, symbol, true);
}

static void set_rule(struct row *row, unsigned reg, struct rule rule, bool is_exception)
{
    bool is_unchanged = rule.kind == RULE_VALUE && rule.base == reg && rule.offset == 0;
    if (!is_unchanged || is_exception)
        row_set(row, reg, rule);
}

enum status run_invert(const struct run *run, struct row *row)
{
    bool is_exception =
        run->returns_from_exception || (run->function.link == run->arch->trap_return_address && !run_pushed(run));
    struct rule cfa = find_cfa(run);
    for (unsigned i = 0; i < run->state.slot_count && cfa.kind == RULE_UNDEFINED; i++)
        cfa = rule_for_indexed_cfa(run, &run->state.slots[i], row);
    struct rule return_address =
        find_initial(run, run->other_link != REGISTER_NONE ? run->other_link : run_return_symbol(run));
    if (cfa.kind == RULE_UNDEFINED || return_address.kind == RULE_UNDEFINED)
        return STATUS_ABSENT;
    row_begin(row, cfa, return_address, is_exception ? ROW_EXCEPTION_FRAME : 0);
    row->expression_size = cfa.kind == RULE_VALUE_EXPRESSION ? (uint16_t)cfa.addend : 0;
    FOR_EACH_BIT (reg, recoverable(run->arch, is_exception))
        set_rule(row, (unsigned)reg, find_initial(run, (unsigned)reg), is_exception);
    /* A preserved register that brought the return address was something else before. */
    if (run->function.link != run->arch->link && (run->arch->preserved & BIT(run->function.link)))
        row_set(row, run->function.link, rule_undefined());
    /* As in its table, the scratch registers that it saves show that it may overwrite its own frame. */
    FOR_EACH_BIT (reg, run->throws ? recoverable(run->arch, true) & ~run->arch->preserved & ~BIT(run->arch->link) : 0) {
        struct rule rule = find_in_slots(run, (unsigned)reg, false);
        if (rule.kind != RULE_UNDEFINED)
            row_set(row, (unsigned)reg, rule);
    }
    /* A function that never returns may overwrite a register before the start that was found for it. */
    struct evidence evidence = run->first_impression;
    bool may_return = evidence.returns || evidence.tail_calls || evidence.jumps_soundly;
    if (run->arch->noreturn_saves_only_link && !run->function.end && !may_return && evidence.calls_soundly)
        FOR_EACH_BIT (reg, arch_optional_saves(run->arch))
            row_set(row, (unsigned)reg, rule_undefined());
    return STATUS_OK;
}

/* A value in terms of the registers and memory where the run began. `cfa` may be NULL. */
static struct rule rule_for_value(const struct run *run, struct value value, const struct value *cfa)
{
    if (value.kind != VALUE_SYMBOLIC)
        return rule_undefined();
    if (value.symbol < REGISTER_LIMIT)
        return make_rule(RULE_VALUE, value.symbol, (int64_t)value.offset, 0);
    const struct symbol *symbol = run_loaded_word(run, value);
    if (!symbol)
        return rule_undefined();
    if (cfa && symbol->base == cfa->symbol)
        return make_rule(RULE_SAVED, BASE_CFA, (int64_t)(symbol->address - cfa->offset), (int64_t)value.offset);
    return symbol->base < REGISTER_LIMIT
               ? make_rule(RULE_SAVED, symbol->base, (int64_t)symbol->address, (int64_t)value.offset)
               : rule_undefined();
}

enum status run_conclude(const struct run *run, struct value cfa, struct value return_address, bool is_exception,
                         struct row *row)
{
    row_begin(row, rule_for_value(run, cfa, NULL), rule_for_value(run, return_address, &cfa),
              is_exception ? ROW_EXCEPTION_FRAME : 0);
    if (row->cfa.kind == RULE_UNDEFINED || row->return_address.kind == RULE_UNDEFINED)
        return STATUS_ABSENT;
    /* A return address that is fetched from anywhere but the frame is a switch of context, and leads to no caller. */
    if (row->return_address.kind == RULE_SAVED && row->return_address.base < REGISTER_LIMIT &&
        !((run->arch->preserved | BIT(run->arch->sp)) & BIT(row->return_address.base)))
        return STATUS_ABSENT;
    FOR_EACH_BIT (reg, recoverable(run->arch, is_exception)) {
        /* A thunk that reads the pc returns it in a register, which was something else at the call. */
        bool is_result = run_pushed(run) && value_equal(run->state.registers[reg], return_address);
        set_rule(row, (unsigned)reg,
                 is_result ? rule_undefined() : rule_for_value(run, run->state.registers[reg], &cfa), is_exception);
    }
    return STATUS_OK;
}
