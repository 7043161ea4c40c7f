#include "unwind/emulate/compare.h"

#include "unwind/emulate/engine/entry.h"
#include "unwind/emulate/engine/forward.h"
#include "unwind/emulate/engine/graph.h"
#include "unwind/emulate/engine/rows.h"
#include "unwind/tables/tables.h"

enum {
    PROLOGUE_REACH = 512,
};

/* What a rule yields in the reference state. */
static struct value value_of(const struct run *run, struct rule rule)
{
    struct value base = {0};
    if (rule.kind != RULE_VALUE && rule.kind != RULE_SAVED)
        return base;
    if (rule.base == BASE_CFA)
        base = value_symbolic(run->arch->sp, run_pushed(run));
    else if (rule.base < run->arch->register_count)
        base = run->state.registers[rule.base];
    base = run_plus(run, base, (uint64_t)(int64_t)rule.offset);
    if (rule.kind == RULE_VALUE)
        return base;
    const struct slot *slot = rule.kind == RULE_SAVED && base.kind == VALUE_SYMBOLIC
                                  ? state_find_slot(&run->state, base.symbol, (int64_t)base.offset)
                                  : NULL;
    return slot ? run_plus(run, slot->value, (uint64_t)(int64_t)rule.addend) : (struct value){0};
}

static bool is_same_rule(struct rule a, struct rule b)
{
    return a.kind == b.kind && a.base == b.base && a.offset == b.offset && a.addend == b.addend;
}

/* Two rules can differ and both be right: SP or the frame pointer, a register or the slot that it was just saved in. */
static bool rules_agree(const struct run *run, struct rule table, struct rule emulated)
{
    if (is_same_rule(table, emulated))
        return true;
    return run && value_of(run, table).kind == VALUE_SYMBOLIC &&
           value_equal(value_of(run, table), value_of(run, emulated));
}

static size_t read_made_up(void *context, uint64_t address, void *buffer, size_t size)
{
    (void)context;
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)buffer)[i] = (uint8_t)(memo_mix(0, address + i) >> 32);
    return size;
}

/* What a CFA's expression yields on registers and memory that are all different. 0 if it fails. */
static uint64_t sample_cfa(const struct unspool_arch *arch, const struct row *row)
{
    struct unspool_registers registers = {0};
    for (unsigned reg = 0; reg < arch->register_count; reg++)
        registers_set(&registers, reg, arch_wrap(arch, memo_mix(1, reg)));
    struct span expression = {row->expressions + row->cfa.offset, (size_t)row->cfa.addend};
    uint64_t cfa;
    return cfi_evaluate(arch, expression, &registers, &(struct unspool_memory){read_made_up, NULL}, NULL, &cfa) ==
                   STATUS_OK
               ? cfa
               : 0;
}

static bool cfas_agree(const struct unspool_arch *arch, const struct run *run, const struct row *table,
                       const struct row *emulated)
{
    if (table->cfa.kind != RULE_VALUE_EXPRESSION || emulated->cfa.kind != RULE_VALUE_EXPRESSION)
        return rules_agree(run, table->cfa, emulated->cfa);
    return sample_cfa(arch, table) == sample_cfa(arch, emulated);
}

/* Where the run has lost track of SP, a table may know a second way to the frame. But none can count from an SP that an
 * instruction has aligned, or moved by a variable. */
static bool is_beyond_proof(const struct run *run, struct rule cfa)
{
    if (cfa.kind == RULE_VALUE && cfa.base == run->arch->sp && run_has_varied_sp(run))
        return false;
    return !value_based_on(run_sp(run), run->arch->sp) && !value_based_on(value_of(run, cfa), run->arch->sp);
}

static struct rule rule_of(const struct row *row, unsigned reg)
{
    return row->described & BIT(reg) ? row->rules[reg] : rule_value(reg, 0);
}

/* Tables go on naming a slot after the register is popped from it. Where prologues store into the red zone, a slot
 * there may instead be one that the table names too early. */
static bool is_popped(const struct unspool_arch *arch, struct rule rule, struct rule cfa)
{
    int64_t from_sp = (int64_t)cfa.offset + rule.offset;
    return rule.kind == RULE_SAVED && rule.base == BASE_CFA && cfa.kind == RULE_VALUE && cfa.base == arch->sp &&
           (arch->stack_grows_up ? from_sp >= 0
                                 : from_sp < (arch->link == REGISTER_NONE ? 0 : -(int64_t)arch->red_zone));
}

enum agreement rows_compare(const struct unspool_arch *arch, const struct run *reference, const struct row *table,
                            const struct row *emulated)
{
    bool is_root = table->return_address.kind == RULE_UNDEFINED;
    if (is_root || emulated->return_address.kind == RULE_UNDEFINED)
        return is_root == (emulated->return_address.kind == RULE_UNDEFINED) ? ROWS_AGREE : ROWS_DISAGREE;
    if (!cfas_agree(arch, reference, table, emulated))
        return reference && is_beyond_proof(reference, table->cfa) ? ROWS_INCOMPLETE : ROWS_DISAGREE;
    if (!rules_agree(reference, table->return_address, emulated->return_address))
        return ROWS_DISAGREE;
    enum agreement agreement = ROWS_AGREE;
    FOR_EACH_BIT (reg, arch->preserved & ~arch->ambient & (table->described | emulated->described)) {
        struct rule expected = rule_of(table, (unsigned)reg);
        struct rule found = rule_of(emulated, (unsigned)reg);
        if (expected.kind == RULE_UNDEFINED ||
            (!(emulated->described & BIT(reg)) && is_popped(arch, expected, emulated->cfa)))
            continue;
        if (found.kind == RULE_UNDEFINED)
            agreement = ROWS_INCOMPLETE;
        else if (!rules_agree(reference, expected, found))
            return ROWS_DISAGREE;
    }
    return agreement;
}

static bool is_early(struct location location, const struct function *function)
{
    return location.at.address - function->start.address < PROLOGUE_REACH;
}

static struct run *replay_from_start(struct emulator *emulator, struct location location,
                                     const struct function *function)
{
    struct run *run = entry_run(emulator, function);
    if (!run || run->is_root || run->first_impression.contradicted || !entry_reaches(run, location, EFFORT_INTERIOR))
        return NULL;
    return entry_replay(run, location) ? run : NULL;
}

static uint64_t lost_by(const struct unspool_arch *arch, const struct row *row)
{
    uint64_t lost = 0;
    FOR_EACH_BIT (reg, row->described & arch->preserved & ~arch->ambient)
        lost |= (uint64_t)(row->rules[reg].kind == RULE_UNDEFINED) << reg;
    return lost;
}

/* A longjmp loads its destination's registers over its caller's, and its table may not say so. */
static bool overwrites_in_silence(const struct run *run, const struct row *table, const struct row *row)
{
    return value_is_initial(run_sp(run), run->arch->sp) && !run->evidence.returns &&
           (lost_by(run->arch, row) & ~table->described & ~BIT(run->arch->global_pointer));
}

/* Some compilers describe a whole prologue at one of its instructions. Before the first call of a function that is
 * plainly one, the run from its start needs no second opinion. */
static bool refutes_in_prologue(struct emulator *emulator, struct location location, const struct function *function,
                                const struct row *table, struct row *row)
{
    const struct run *run = replay_from_start(emulator, location, function);
    if (!run || run->state.history.outer_call || run_invert(run, row) != STATUS_OK)
        return false;
    enum agreement agreement = rows_compare(run->arch, run, table, row);
    return agreement == ROWS_DISAGREE ? evidence_is_sound(run->first_impression)
                                      : agreement == ROWS_INCOMPLETE && overwrites_in_silence(run, table, row);
}

static bool start_confirms(struct emulator *emulator, struct location location, const struct function *function,
                           const struct row *table, const struct row *forward)
{
    const struct run *run = replay_from_start(emulator, location, function);
    size_t mark = emulator->scratch->used;
    struct row *from_start = run ? ARENA_NEW(emulator->scratch, struct row, 1) : NULL;
    bool confirms = from_start && run_invert(run, from_start) == STATUS_OK &&
                    rows_compare(run->arch, run, from_start, forward) == ROWS_AGREE &&
                    rows_compare(run->arch, run, table, from_start) == ROWS_DISAGREE;
    emulator->scratch->used = mark;
    return confirms;
}

bool compare_refutes_table(struct emulator *emulator, struct location location, const struct function *function,
                           const struct row *table, struct row *row)
{
    /* Nearly always the table is right, and one short run shows that. */
    bool is_sure = forward_row(emulator, location, FORWARD_SURE, row) == STATUS_OK;
    if (is_sure && rows_compare(emulator->code->arch, NULL, table, row) != ROWS_DISAGREE)
        return false;
    if ((is_sure || forward_row(emulator, location, FORWARD_ANY, row) == STATUS_OK) &&
        rows_compare(emulator->code->arch, NULL, table, row) != ROWS_AGREE &&
        start_confirms(emulator, location, function, table, row))
        return true;
    return !emulator->needs_two_methods && is_early(location, function) &&
           refutes_in_prologue(emulator, location, function, table, row);
}

bool compare_refutes_silence(struct emulator *emulator, struct location location, const struct function *function,
                             const struct row *table, const struct row *emulated)
{
    const struct unspool_arch *arch = emulator->code->arch;
    uint64_t lost = lost_by(arch, emulated) & ~lost_by(arch, table);
    struct row row;
    if ((lost & table->described) || forward_row(emulator, location, FORWARD_ANY, &row) != STATUS_OK)
        return false;
    lost &= row.described;
    const struct run *run = lost ? replay_from_start(emulator, location, function) : NULL;
    return run && run_invert(run, &row) == STATUS_OK && (lost & lost_by(arch, &row));
}
