/* The rungs that read tables, and what they do about the known ways in which tables are wrong. */
#include "unwind/emulate/stack_pointer.h"
#include "unwind/tables/tables.h"
#include "unwind/walk/walker.h"

enum {
    LINKAGE_AREA = 32, /* some ABIs let a function save a few things just inside its caller's frame */
};

typedef enum status table_reader(const struct table_query *query, struct row *row, struct table_extent *extent);

static enum status read_table(struct unspool_walker *walker, const struct site *site, table_reader *read,
                              struct row *row, struct table_extent *extent)
{
    uint64_t address = location_lookup_address(site->location);
    struct table_query query = {walker->arch, space_module_at(walker->space, address), walker->code.memory,
                                &walker->scratch, address};
    if (!query.module && walker->late_module_at)
        query.module = walker->late_module_at(walker->late_context, address);
    size_t mark = walker->scratch.used;
    enum status status = query.module ? read(&query, row, extent) : STATUS_ABSENT;
    walker->scratch.used = mark;
    return status;
}

static enum status find_row_for_any_instruction(const struct table_query *query, struct row *row,
                                                struct table_extent *extent)
{
    enum status status = cfi_find_row(query, row, extent);
    return status == STATUS_ABSENT ? sframe_find_row(query, row, extent) : status;
}

/* A table cannot say that a function used a register without saving it. */
static void forget_unsaved(struct unspool_walker *walker, const struct site *site, struct row *row)
{
    uint64_t optional = arch_optional_saves(walker->arch);
    if (!(row->described & optional) && row->return_address.kind == RULE_SAVED &&
        emulate_outlook(&walker->emulator, site->location) != OUTLOOK_MAY_RETURN)
        FOR_EACH_BIT (reg, optional)
            row_set(row, (unsigned)reg, rule_undefined());
}

static bool is_at_return(struct unspool_walker *walker, const struct site *site)
{
    const struct instruction *next = &walker->instruction;
    return code_decode(&walker->code, site->location.at, &walker->instruction) == STATUS_OK &&
           next->flow == FLOW_RETURN && next->condition == CONDITION_ALWAYS && next->delay == DELAY_NONE;
}

/* Tables go on naming a slot after it is popped, and the register is restored. With no red zone the slot holds nothing.
 * At a return it may never have been filled, since a path that saved nothing can share that. */
static void forget_popped(const struct unspool_arch *arch, struct row *row)
{
    if (row->cfa.kind != RULE_VALUE || row->cfa.base != arch->sp || (row->flags & ROW_SIGNAL_FRAME))
        return;
    FOR_EACH_BIT (reg, row->described & arch->preserved) {
        struct rule rule = row->rules[reg];
        if (rule.kind == RULE_SAVED && rule.base == BASE_CFA &&
            stack_depth(arch, 0, (uint64_t)((int64_t)row->cfa.offset + rule.offset)) < 0)
            row->described &= ~BIT(reg);
    }
}

/* glibc's lazy resolver for AArch64 counts from below the words that the PLT pushed, the link among them. */
static void count_stub_words(const struct unspool_arch *arch, struct row *row)
{
    int32_t pushed = arch->resolver_words * arch->address_size;
    struct rule place = row->return_address;
    if (arch->link != REGISTER_NONE && place.kind == RULE_SAVED && place.base == BASE_CFA && place.offset > 0 &&
        place.offset < pushed && !(row->described & BIT(arch->sp)))
        row_set(row, arch->sp, rule_value(BASE_CFA, pushed));
}

static void repair(struct unspool_walker *walker, const struct site *site, struct row *row)
{
    if (site->location.exact && (!walker->arch->red_zone || is_at_return(walker, site)))
        forget_popped(walker->arch, row);
    if (walker->arch->noreturn_saves_only_link)
        forget_unsaved(walker, site, row);
    count_stub_words(walker->arch, row);
}

/* Whether an address lies past the start of a function whose size is known. */
static bool cuts_function(struct unspool_walker *walker, struct code_point at, struct function *function)
{
    return function_by_symbol(&walker->emulator, at, function) && function->end &&
           function->start.address != at.address;
}

/* A tool that moves code, such as BOLT, may bring the symbols up to date and leave .debug_frame as it was. An entry for
 * a part of a function, or for several whole ones, is only what an assembler's directives can make. */
static bool is_stale(struct unspool_walker *walker, const struct site *site, struct range entry)
{
    struct function function;
    return cuts_function(walker, (struct code_point){entry.start, site->location.at.mode}, &function) &&
           location_lookup_address(site->location) >= function.end;
}

/* longjmp, setcontext and the end of a throw describe where they are going: a buffer that an argument points to, or a
 * frame further out that they have written into. */
static bool gives_destination(const struct unspool_arch *arch, const struct row *row)
{
    if (!row_counts_from_scratch(arch, row) || (row->flags & ROW_SIGNAL_FRAME))
        return false;
    FOR_EACH_BIT (reg, row->described & arch->preserved)
        if (row->rules[reg].kind == RULE_SAVED && row->rules[reg].base == BASE_CFA &&
            stack_depth(arch, 0, (uint64_t)(int64_t)row->rules[reg].offset) >= LINKAGE_AREA)
            return true;
    return (row->described & BIT(arch->sp)) || row_saves_scratch(arch, row);
}

/* Go's assembler counts pushes and pops, and so goes on counting from SP after it has been pointed elsewhere. */
static bool ignores_switch(struct unspool_walker *walker, const struct site *site, const struct row *row,
                           const struct table_extent *extent)
{
    return !extent->is_for_exceptions && row->cfa.kind == RULE_VALUE && row->cfa.base == walker->arch->sp &&
           row->return_address.kind != RULE_UNDEFINED &&
           emulate_has_left_stack(&walker->emulator, site->location, &extent->function);
}

enum status table_rung_propose_cfi(struct unspool_walker *walker, struct site *site, struct row *row)
{
    struct table_extent extent;
    TRY(read_table(walker, site, find_row_for_any_instruction, row, &extent));
    /* RISC-V's vDSO marks its trampoline, and restores nothing. */
    if ((row->flags & ROW_SIGNAL_FRAME) && row->return_address.kind <= RULE_VALUE)
        return STATUS_ABSENT;
    if (!extent.is_for_exceptions && is_stale(walker, site, extent.function))
        return STATUS_CORRUPT;
    site->switches_stacks = gives_destination(walker->arch, row) || ignores_switch(walker, site, row, &extent);
    if (site->switches_stacks)
        return STATUS_ABSENT;
    site->table_start = extent.function.start;
    site->table_is_tested = extent.is_for_exceptions && !site->location.exact;
    repair(walker, site, row);
    return STATUS_OK;
}

enum status table_rung_propose_exidx(struct unspool_walker *walker, struct site *site, struct row *row)
{
    struct table_extent extent;
    TRY(read_table(walker, site, exidx_find_row, row, &extent));
    repair(walker, site, row);
    return STATUS_OK;
}

/* Some compilers' tables describe a frame as whole while it is being taken down. The few instructions that are left
 * before a return leave no room for doubt. */
static bool omits_epilogue(const struct unspool_arch *arch, const struct row *table, const struct row *row)
{
    if (table->cfa.kind != RULE_VALUE || row->cfa.kind != RULE_VALUE || row->cfa.base != arch->sp)
        return false;
    /* A frame pointer that is still to be restored is still good. */
    if (table->cfa.base != arch->sp)
        return arch->preserved & ~row->described & BIT(table->cfa.base);
    return table->cfa.offset != row->cfa.offset && stack_depth(arch, 0, (uint64_t)(int64_t)row->cfa.offset) >= 0;
}

/* A helper that restores its caller's registers has a way in for each number of them, and one row for all. */
static bool restores_too_much(const struct unspool_arch *arch, const struct row *table, const struct row *row)
{
    return arch->link != REGISTER_NONE && row_counts_from_scratch(arch, table) &&
           (table->described & ~row->described & arch->preserved);
}

static bool moves_return_address(const struct row *table, const struct row *row)
{
    return table->cfa.kind == RULE_VALUE && row->cfa.kind == RULE_VALUE && table->cfa.base == row->cfa.base &&
           table->cfa.offset != row->cfa.offset;
}

/* Exceptions keep a compiler's .eh_frame right at calls. Nothing tests it anywhere else, or other tables at all, so
 * there the code is asked too. */
enum status table_rung_correct(struct unspool_walker *walker, struct site *site, struct row *row)
{
    struct row *table = &walker->compared;
    struct table_extent extent;
    if (!ladder_row(walker, site, RUNG_CFI) || site->table_is_tested ||
        read_table(walker, site, find_row_for_any_instruction, table, &extent) != STATUS_OK ||
        (table->flags & ROW_SIGNAL_FRAME) || table->return_address.kind == RULE_UNDEFINED || table->expression_size)
        return STATUS_ABSENT;
    if (site->location.exact && emulate_forward(&walker->emulator, site->location, FORWARD_CERTAIN, row) == STATUS_OK &&
        (omits_epilogue(walker->arch, table, row) || restores_too_much(walker->arch, table, row) ||
         judge_sees_context_switch(walker->arch, row)))
        return STATUS_OK;
    TRY(emulate_against_table(&walker->emulator, site->location, extent.function, table, row));
    return site->location.exact || moves_return_address(table, row) ? STATUS_OK : STATUS_ABSENT;
}
