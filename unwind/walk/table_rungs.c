/* The rungs that read tables, and what they do about the known ways in which tables are wrong. */
#include "unwind/tables/tables.h"
#include "unwind/walk/walker.h"

typedef enum status table_reader(const struct table_query *query, struct row *row, struct table_extent *extent);

static enum status read_table(struct unspool_walker *walker, const struct site *site, table_reader *read,
                              struct row *row, struct table_extent *extent)
{
    uint64_t address = location_lookup_address(site->location);
    struct table_query query = {walker->arch, space_module_at(walker->space, address), walker->code.memory,
                                &walker->scratch, address};
    size_t mark = walker->scratch.used;
    enum status status = query.module ? read(&query, row, extent) : STATUS_ABSENT;
    walker->scratch.used = mark;
    return status;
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

/* Tables go on naming a slot after it is popped. With no red zone it holds nothing, and the register is restored. */
static void forget_popped(const struct unspool_arch *arch, struct row *row)
{
    if (arch->red_zone || row->cfa.kind != RULE_VALUE || row->cfa.base != arch->sp || (row->flags & ROW_SIGNAL_FRAME))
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

enum status table_rung_propose(struct unspool_walker *walker, const struct site *site, enum rung rung, struct row *row)
{
    struct table_extent extent;
    if (rung != RUNG_CFI && site->location.exact != (rung == RUNG_EXIDX_INTERRUPTED))
        return STATUS_ABSENT;
    TRY(read_table(walker, site, rung == RUNG_CFI ? cfi_find_row : exidx_find_row, row, &extent));
    if (site->location.exact)
        forget_popped(walker->arch, row);
    if (walker->arch->noreturn_saves_only_link)
        forget_unsaved(walker, site, row);
    count_stub_words(walker->arch, row);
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

/* Exceptions keep tables right at calls. Nothing tests them anywhere else, so there the code is asked too. */
enum status table_rung_correct(struct unspool_walker *walker, const struct site *site, enum rung rung, struct row *row)
{
    (void)rung;
    struct row *table = &walker->table;
    struct table_extent extent;
    if (!site->location.exact || !(walker->rungs & UNSPOOL_RUNG_TABLES) ||
        read_table(walker, site, cfi_find_row, table, &extent) != STATUS_OK || (table->flags & ROW_SIGNAL_FRAME) ||
        table->return_address.kind == RULE_UNDEFINED || table->expression_size)
        return STATUS_ABSENT;
    if (emulate_forward(&walker->emulator, site->location, FORWARD_CERTAIN, row) == STATUS_OK &&
        (omits_epilogue(walker->arch, table, row) || judge_sees_context_switch(walker->arch, row)))
        return STATUS_OK;
    return emulate_against_table(&walker->emulator, site->location, extent.function, table, row);
}
