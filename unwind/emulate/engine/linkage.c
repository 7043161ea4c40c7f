#include "unwind/emulate/engine/linkage.h"

#include "unwind/emulate/engine/abi_checks.h"
#include "unwind/emulate/engine/exits.h"
#include "unwind/emulate/engine/graph.h"
#include "unwind/emulate/engine/memory.h"
#include "unwind/emulate/engine/noreturn.h"

#include <string.h>

enum {
    LAZY_PATH_LIMIT = 16, /* instructions */
};

uint64_t linkage_resolver_slot(const struct unspool_arch *arch, const struct unspool_module *module)
{
    return module_layout(module)->got + 2U * arch->address_size;
}

static uint64_t slot_of(const struct run *run, struct value global)
{
    return run_symbol(run, global.symbol)->address;
}

bool linkage_names_profiling_hook(const struct unspool_arch *arch, const char *name)
{
    return name && arch->profiling_hook.name && strcmp(name, arch->profiling_hook.name) == 0;
}

enum callee_kind linkage_kind_by_name(const struct unspool_arch *arch, const char *name)
{
    if (linkage_names_profiling_hook(arch, name))
        return CALLEE_PROFILING_HOOK;
    return name && noreturn_is_named(name) ? CALLEE_NEVER_RETURNS : 0;
}

struct value linkage_follow_slot(struct run *run, struct value target, enum callee_kind *named)
{
    struct unspool_space *space = run->emulator->code->space;
    struct unspool_module *module = space_module_at(space, slot_of(run, target));
    const char *name = module && !target.offset ? module_import_name(module, slot_of(run, target)) : NULL;
    struct value bound = run_resolve(run, target);
    /* An import that was never called is not yet bound, so only its name can say that it does not return. */
    *named = linkage_kind_by_name(run->arch, name);
    if (!name || (bound.kind == VALUE_CONSTANT && space_module_at(space, arch_wrap(run->arch, bound.offset)) != module))
        return bound;
    uint64_t own = module_import_definition(module, slot_of(run, target));
    return own ? run_constant(run, own) : target;
}

void linkage_jump(struct run *run, struct value target, uint32_t mode)
{
    enum callee_kind named;
    struct value bound = linkage_follow_slot(run, target, &named);
    if (run->kind == RUN_CALLEE && named) {
        /* Only the hook's own stub jumps to it. */
        if ((run->finished = named == CALLEE_PROFILING_HOOK))
            run->summary.kind = named;
        return;
    }
    if (run->kind == RUN_FROM_ENTRY) {
        run->evidence.open = true;
        run->evidence.returns |= run_is_as_on_entry(run) && !run->is_root;
        run->lost_frameless_jump |= run->round == 0;
        if (run->node_count == 1)
            run->stub_slot = target;
    } else if (run->kind == RUN_FORWARD || bound.kind != VALUE_CONSTANT) {
        exit_by_jump(run, target, true);
    }
    if (bound.kind == VALUE_CONSTANT && !run->finished && (run->kind != RUN_FROM_ENTRY || run->is_root))
        run_flow_to(run, arch_code_pointer(run->arch, bound.offset, mode), EDGE_DISTANT);
}

/* The return address stays in the link register, and the scratch one only tells the resolver which stub this is. */
static bool links_through_scratch(const struct run *run, unsigned link)
{
    const struct unspool_arch *arch = run->arch;
    return link != arch->link && arch->link != REGISTER_NONE && !arch->stack_grows_up &&
           value_is_initial(run->state.registers[arch->link], arch->link);
}

/* Where functions are called through a fixed register, the resolver is the GOT's first word, and a stub has moved the
 * return address aside before it calls that. */
static bool calls_resolver(const struct run *run, struct value target)
{
    return run->arch->entry_address != REGISTER_NONE && run->module &&
           slot_of(run, target) == module_layout(run->module)->got;
}

bool linkage_leave_by_call(struct run *run, struct value target, uint32_t mode, unsigned link)
{
    if (target.kind != VALUE_GLOBAL)
        return false;
    if (links_through_scratch(run, link)) {
        linkage_jump(run, target, mode);
        return true;
    }
    if (!calls_resolver(run, target))
        return false;
    run->evidence.open = true;
    for (unsigned reg = 0; reg < run->arch->register_count; reg++)
        run->evidence.returns |= value_is_initial(run->state.registers[reg], run->arch->link);
    return true;
}

unsigned linkage_bytes_pushed_for(const struct run *run, struct value target)
{
    bool is_resolver = target.kind == VALUE_GLOBAL && run->module &&
                       slot_of(run, target) == linkage_resolver_slot(run->arch, run->module);
    return is_resolver ? (unsigned)run->arch->resolver_words * run->arch->address_size : 0;
}

/* A stub, and the lazy path behind it, run straight to a jump through a pointer. */
static bool may_be_linkage(struct run *run, struct code_point at)
{
    const struct instruction *next = &run->other_instruction;
    if (space_module_at(run->emulator->code->space, at.address) != run->module)
        return false;
    for (unsigned count = 0; count < LAZY_PATH_LIMIT; count++) {
        if (code_decode(run->emulator->code, at, &run->other_instruction) != STATUS_OK)
            return true;
        if (next->condition != CONDITION_ALWAYS || (next->flow != FLOW_NEXT && next->flow != FLOW_JUMP))
            return next->flow == FLOW_JUMP_INDIRECT ||
                   (next->flow == FLOW_CALL_INDIRECT && next->link != REGISTER_NONE && next->link != run->arch->link);
        at = next->flow == FLOW_JUMP ? (struct code_point){next->target, next->target_mode}
                                     : (struct code_point){at.address + next->length, next->next_mode};
    }
    return false;
}

bool linkage_follow_stub(struct run *run, struct location goal, struct code_point *target)
{
    const struct unspool_arch *arch = run->arch;
    struct unspool_space *space = run->emulator->code->space;
    const struct unspool_module *module = space_module_at(space, location_lookup_address(goal));
    struct value bound = run_resolve(run, run->stub_slot);
    if (!run->module || run->node_count != 1 || bound.kind != VALUE_CONSTANT || !module || arch->function_descriptors ||
        !arch->resolver_words || (goal.exact && may_be_linkage(run, goal.at)))
        return false;
    uint64_t resolver;
    if (!run_read_fixed(run, linkage_resolver_slot(arch, run->module), arch->address_size, false, &resolver) ||
        space_module_at(space, arch_wrap(arch, resolver)) == module)
        return false;
    *target = arch_code_pointer(arch, bound.offset, target->mode);
    return !may_be_linkage(run, *target);
}
