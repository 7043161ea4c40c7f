#include "unwind/walk/roots.h"

#include "unwind/emulate/stack_pointer.h"
#include "unwind/generated/generated.h"
#include "unwind/modules/bridges.h"
#include "unwind/walk/calls.h"

enum {
    SYSTEM_CALL_LENGTH_LIMIT = 8, /* with a delay slot */
    STUB_LENGTH_LIMIT = 24,       /* instructions, in the code that ends a coroutine */
    ENDING_CALLS = 2,             /* exit and exit_group, at the head of a port's `exit_calls` */
};

const char *root_text(enum root root)
{
    static const char *const texts[] = {
        [ROOT_TABLE] = "the table says that there is no caller",
        [ROOT_FIRST_CODE] = "the code runs from a program's entry point, or on the child's side of clone",
        [ROOT_UNSTARTED_THREAD] = "the thread has just been made by clone, and has yet to run",
        [ROOT_NEW_THREAD] = "the code follows clone, and the stack leads nowhere",
        [ROOT_PLANTED] = "the return address was planted beneath a coroutine, and the code there only ends it",
        [ROOT_TASK] = "the return address is the start of a function, as a scheduler leaves it beneath a task",
        [ROOT_UNDER_ENTRY_POINT] = "the return address is zero, and an entry point leads here by jumps",
        [ROOT_BACK_CHAIN] = "the return address is zero, and the back chain ends here",
        [ROOT_TASK_STACK] = "the return address is zero, and a task's stack starts here",
        [ROOT_RESET] = "the link register holds the value that reset gave it",
    };
    return texts[root];
}

static enum status propose_root(bool is_root, struct row *row)
{
    row_begin(row, rule_undefined(), rule_undefined(), 0);
    return is_root ? STATUS_OK : STATUS_ABSENT;
}

static bool follows_system_call(struct unspool_walker *walker, struct code_point at)
{
    for (unsigned length = walker->arch->instruction_alignment; length <= SYSTEM_CALL_LENGTH_LIMIT; length *= 2)
        if (code_decode(&walker->code, (struct code_point){at.address - length, at.mode}, &walker->instruction) ==
                STATUS_OK &&
            walker->instruction.flow == FLOW_SYSTEM_CALL &&
            instruction_end(at.address - length, &walker->instruction) == at.address)
            return true;
    return false;
}

/* A child that has yet to run holds its parent's link register, which any other rung would follow. */
bool root_may_be_unstarted_thread(const struct unspool_arch *arch, const struct frame *frame)
{
    return arch->link != REGISTER_NONE && registers_has(&frame->registers, arch->system_call_result) &&
           frame->registers.value[arch->system_call_result] == 0;
}

/* Just after clone the two sides run the same code. The child is the one whose result is zero... */
enum status root_propose_unstarted_thread(struct unspool_walker *walker, struct site *site, struct row *row)
{
    return propose_root(follows_system_call(walker, site->location.at) &&
                            emulate_starts_thread(&walker->emulator, site->location),
                        row);
}

/* ...or later, the one whose stack leads nowhere. */
enum status root_propose_new_thread(struct unspool_walker *walker, struct site *site, struct row *row)
{
    return propose_root(emulate_follows_clone(&walker->emulator, site->location), row);
}

static bool chooses_ending_call(const struct unspool_arch *arch, const struct instruction *instruction)
{
    const struct operation *operation = instruction->operations;
    bool is_constant =
        operation->kind == OPERATION_SET ||
        (operation->kind == OPERATION_ADD && operation->base == REGISTER_NONE && operation->index == REGISTER_NONE);
    if (!instruction->operation_count || !is_constant || operation->reg != arch->system_call_number)
        return false;
    for (unsigned i = 0; i < ENDING_CALLS; i++)
        if (operation->immediate == arch->exit_calls[i])
            return true;
    return false;
}

/* Whether the code soon runs straight into an exit, and belongs to no function that has a frame on this stack. What
 * branches off on the way resumes another coroutine. A trap, or code that cannot be read, is no exit: damage leads
 * there too. */
static bool only_ends_coroutine(struct unspool_walker *walker, struct code_point at, bool is_switched)
{
    const struct instruction *next = &walker->instruction;
    bool would_end = false;
    for (unsigned count = 0; count < STUB_LENGTH_LIMIT; count++) {
        if (code_decode(&walker->code, at, &walker->instruction) != STATUS_OK)
            return false;
        enum flow flow = next->condition == CONDITION_ALWAYS ? next->flow : FLOW_NEXT;
        struct location here = {at, true};
        would_end |= chooses_ending_call(walker->arch, next);
        at = (struct code_point){instruction_end(at.address, next), next->next_mode};
        if (flow == FLOW_RETURN || flow == FLOW_TRAP || (flow == FLOW_SYSTEM_CALL && !would_end))
            return false;
        if (flow != FLOW_NEXT && emulate_outlook(&walker->emulator, here) == OUTLOOK_DEAD_END)
            return is_switched || !emulate_is_in_frame(&walker->emulator, here);
        if (flow == FLOW_JUMP || flow == FLOW_JUMP_INDIRECT)
            return false;
    }
    return false;
}

/* PowerPC's makecontext gets the address by a call that jumps over the code. */
static bool begins_by_loading_sp(struct unspool_walker *walker, struct code_point at)
{
    const struct instruction *first = &walker->instruction;
    return code_decode(&walker->code, at, &walker->instruction) == STATUS_OK && first->operation_count == 1 &&
           first->operations->kind == OPERATION_LOAD && first->operations->reg == walker->arch->sp;
}

/* makecontext and Go plant a return address beneath a coroutine: no call comes before it, and no return after.
 * Generated code is left out, since interpreters push such addresses too. */
enum status root_propose_planted(struct unspool_walker *walker, struct site *site, struct row *row)
{
    enum arrival arrival = call_arrival(walker, site);
    if (arrival != ARRIVAL_NO_CALL &&
        (arrival != ARRIVAL_DIRECT_CALL || !begins_by_loading_sp(walker, site->location.at)))
        return STATUS_ABSENT;
    const struct unspool_module *module = code_module_at(&walker->code, site->location.at.address);
    return propose_root(module && !module_is_code_list(module) && only_ends_coroutine(walker, site->location.at, false),
                        row);
}

/* A weak rung's row may have found any pointer to a function that exits, unless the chain of frames ends with it. */
bool root_is_planted(struct unspool_walker *walker, const struct rung_info *rung, const struct frame *callee,
                     const struct frame *caller)
{
    const struct unspool_arch *arch = walker->arch;
    /* A function that never returns may read its own pc into the link register, and its table not say so. */
    uint64_t start = callee->site->table_start;
    if (start && range_holds((struct range){start, callee->location.at.address + 1}, caller->location.at.address))
        return false;
    unsigned pointer = arch->frame_layout_count ? arch->frame_layouts->frame_pointer : REGISTER_NONE;
    bool ends_chain = registers_has(&caller->registers, pointer) && caller->registers.value[pointer] == 0;
    return (rung->is_firm || rung->marks_roots || ends_chain) && ladder_row(walker, caller->site, RUNG_PLANTED);
}

enum root root_by_row(const struct rung_info *rung, const struct row *row)
{
    if (row->return_address.kind != RULE_UNDEFINED)
        return ROOT_NONE;
    return rung->root ? rung->root : rung->method == UNSPOOL_METHOD_EMULATION ? ROOT_FIRST_CODE : ROOT_TABLE;
}

/* One table entry may cover both sides of a clone, and so lead off the start of a new thread's stack. */
enum root root_by_unreadable_stack(struct unspool_walker *walker, const struct rung_info *rung,
                                   const struct frame *callee)
{
    const struct row *emulated = rung->is_table ? ladder_row(walker, callee->site, RUNG_FROM_START) : NULL;
    return emulated ? root_by_row(ladder_rung(RUNG_FROM_START), emulated) : ROOT_NONE;
}

/* Start-up code that jumps to its first function leaves it a return address of zero. */
static bool is_under_entry_point(struct unspool_walker *walker, struct location location)
{
    uint64_t key = site_cache_location_key(&walker->cache, FACT_UNDER_ENTRY_POINT, location);
    uint32_t known = memo_get(&walker->cache.memo, key);
    if (!known) {
        known = 1U + emulate_is_under_entry_point(&walker->emulator, location);
        memo_put(&walker->cache.memo, key, known);
    }
    return known > 1;
}

/* Where the ABI keeps a back chain, the first frame's link in it is null. */
static bool ends_back_chain(const struct unspool_walker *walker, const struct frame *callee, const struct frame *caller)
{
    const struct unspool_arch *arch = walker->arch;
    uint64_t first, beyond;
    return arch->frame_layout_count && arch->frame_layouts->back_chain &&
           memory_read_integer(&walker->memory, arch, callee->registers.value[arch->sp], arch->address_size, &first) &&
           first == caller->registers.value[arch->sp] &&
           memory_read_integer(&walker->memory, arch, first, arch->address_size, &beyond) && beyond == 0;
}

/* Anywhere else, a return address of zero is damage. */
static enum root root_by_zero(struct unspool_walker *walker, const struct frame *callee, const struct frame *caller)
{
    if (is_under_entry_point(walker, callee->location))
        return ROOT_UNDER_ENTRY_POINT;
    if (bridges_start_stack(space_bridges(walker->space), caller->registers.value[walker->arch->sp]))
        return ROOT_TASK_STACK;
    return ends_back_chain(walker, callee, caller) ? ROOT_BACK_CHAIN : ROOT_NONE;
}

/* An RTOS starts a task with the address of an exit function in its link register. */
static bool is_planted_by_scheduler(struct unspool_walker *walker, const struct frame *callee, struct site *site)
{
    struct function function;
    if (!code_is_bare_metal(&walker->code) || !function_by_symbol(&walker->emulator, site->location.at, &function) ||
        function.start.address != site->location.at.address)
        return false;
    enum arrival arrival = call_arrival(walker, site);
    return arrival == ARRIVAL_NO_CALL || (arrival == ARRIVAL_DIRECT_CALL && !call_reaches(walker, site, callee->site));
}

/* On RISC-V and PA-RISC the C library calls a coroutine, from code whose table leads nowhere on that stack. PA-RISC's
 * has a frame on another stack, and its table goes on counting from SP. */
static bool calls_coroutine(struct unspool_walker *walker, const struct frame *frame)
{
    if (frame->location.exact)
        return false;
    const struct row *table = ladder_row(walker, frame->site, RUNG_CFI);
    bool is_switched = table && table->cfa.kind == RULE_VALUE && table->cfa.base == walker->arch->sp &&
                       !emulate_frame_size(&walker->emulator, frame->location, &(int32_t){0});
    return only_ends_coroutine(walker, frame->location.at, is_switched);
}

enum root root_by_caller(struct unspool_walker *walker, const struct rung_info *rung, const struct frame *callee,
                         const struct frame *caller)
{
    if ((!caller->site || caller->site->code == CODE_ABSENT) && rung->is_table && calls_coroutine(walker, callee))
        return ROOT_PLANTED;
    if (!caller->site)
        return root_by_zero(walker, callee, caller);
    /* With no symbol to go by, the exit function is known as the end of a coroutine is. */
    bool is_planted = (rung->marks_roots && is_planted_by_scheduler(walker, callee, caller->site)) ||
                      (code_is_bare_metal(&walker->code) && root_is_planted(walker, rung, callee, caller));
    return is_planted ? ROOT_TASK : ROOT_NONE;
}
