#include "unwind/walk/jumps.h"

#include "unwind/emulate/call_values.h"
#include "unwind/tables/tables.h"

enum {
    FUNCTION_LIMIT = 8,
    INSTRUCTION_LIMIT = 100000,
    LOOKUP_COST = 100, /* of a row, in instructions */
};

struct pursuit {
    struct unspool_walker *walker;
    struct range goal;
    struct code_point functions[FUNCTION_LIMIT]; /* the one that was called, and those that its tail calls lead to */
    unsigned count;
    int fuel;
};

/* Leaves the row in `walker->proposed`. */
static bool look_up(struct pursuit *pursuit, uint64_t address, struct table_extent *extent)
{
    struct unspool_walker *walker = pursuit->walker;
    struct table_query query = {walker->arch, space_module_at(walker->space, address), walker->code.memory,
                                &walker->scratch, address};
    size_t mark = walker->scratch.used;
    bool is_found = query.module && cfi_find_row(&query, &walker->proposed, extent) == STATUS_OK;
    walker->scratch.used = mark;
    pursuit->fuel -= LOOKUP_COST;
    return is_found && extent->is_for_exceptions;
}

/* Whether the function has no frame at the address, as at a tail call. `row` gets the extent of that row. */
static bool has_no_frame(struct pursuit *pursuit, uint64_t address, struct range *row)
{
    const struct unspool_arch *arch = pursuit->walker->arch;
    const struct rule *cfa = &pursuit->walker->proposed.cfa;
    struct table_extent extent;
    if (!look_up(pursuit, address, &extent))
        return false;
    *row = extent.row;
    return cfa->kind == RULE_VALUE && cfa->base == arch->sp && cfa->offset == arch_call_pushes(arch);
}

static void add_function(struct pursuit *pursuit, struct code_point start)
{
    for (unsigned i = 0; i < pursuit->count; i++)
        if (pursuit->functions[i].address == start.address)
            return;
    if (pursuit->count < FUNCTION_LIMIT)
        pursuit->functions[pursuit->count++] = start;
}

static bool loads_member(const struct instruction *jump)
{
    return jump->operations->kind == OPERATION_LOAD && jump->operations->index == REGISTER_NONE;
}

/* Of the instruction in the walker. A jump through a register, with no epilogue before it, may be a switch. */
static bool may_jump_to_goal(struct pursuit *pursuit, uint64_t address, struct range function)
{
    const struct instruction *jump = &pursuit->walker->instruction;
    struct range row;
    if (jump->flow == FLOW_JUMP_INDIRECT)
        return has_no_frame(pursuit, address, &row) && (row.start > function.start || loads_member(jump));
    if (jump->flow != FLOW_JUMP || range_holds(function, jump->target))
        return false;
    if (range_holds(pursuit->goal, jump->target))
        return true;
    if (has_no_frame(pursuit, address, &row))
        add_function(pursuit, (struct code_point){jump->target, jump->target_mode});
    return false;
}

static bool may_lead_to_goal(struct pursuit *pursuit, struct code_point at)
{
    struct unspool_walker *walker = pursuit->walker;
    const struct instruction *next = &walker->instruction;
    struct table_extent extent;
    if (range_holds(pursuit->goal, at.address))
        return true;
    if (emulate_peek_through_stub(&walker->emulator, &at)) {
        add_function(pursuit, at);
        return false;
    }
    if (!look_up(pursuit, at.address, &extent))
        return false;
    while (at.address < extent.function.end && --pursuit->fuel > 0 &&
           code_decode(&walker->code, at, &walker->instruction) == STATUS_OK) {
        if (may_jump_to_goal(pursuit, at.address, extent.function))
            return true;
        at = (struct code_point){at.address + next->length, next->next_mode};
    }
    return false;
}

bool jumps_lead_to(struct unspool_walker *walker, struct code_point called, uint64_t entry)
{
    struct pursuit pursuit = {walker, {entry, entry + 1}, {called}, 1, INSTRUCTION_LIMIT};
    struct table_extent extent;
    if (look_up(&pursuit, entry, &extent))
        pursuit.goal = extent.function;
    for (unsigned i = 0; i < pursuit.count; i++)
        if (may_lead_to_goal(&pursuit, pursuit.functions[i]))
            return true;
    return false;
}
