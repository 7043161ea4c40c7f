/* Whether a call, or an entry point, can lead to a location. */
#include "unwind/emulate/run.h"

enum {
    LANDING_REACH = 256,
};

/* Where a PLT stub leads, if it is bound to another module and the location cannot be a part of binding it. */
static bool follow_stub(struct run *run, uint64_t address, struct code_point *target)
{
    struct unspool_space *space = run->emulator->code->space;
    const struct unspool_module *module = space_module_at(space, address);
    struct value bound = run_resolve(run, run->stub_slot);
    uint64_t resolver;
    if (run->node_count != 1 || bound.kind != VALUE_CONSTANT || !module || module == run->module ||
        run->arch->function_descriptors)
        return false;
    if (!run->arch->resolver_words ||
        !run_read_fixed(run, module_layout(run->module)->got + 2U * run->arch->address_size, run->arch->address_size,
                        false, &resolver) ||
        space_module_at(space, arch_wrap(run->arch, resolver)) == module)
        return false;
    *target = arch_code_pointer(run->arch, bound.offset, target->mode);
    return space_module_at(space, target->address) != run->module;
}

/* Whether the location lies straight after a call that the run took never to return, where a longjmp or an exception
 * can land. Such code is entered only in the run's own function, and this may be one that it jumped to. */
static bool follows_last_call(struct run *run, struct location location)
{
    uint64_t goal = location.at.address;
    struct code_point at = location.at;
    while (!run_node_at(run, at.address, TAG_RETURN_ADDRESS)) {
        at.address -= run->arch->instruction_alignment;
        if (goal - at.address > LANDING_REACH)
            return false;
    }
    if (run_node_at(run, at.address, TAG_RETURN_ADDRESS)->round == 0)
        return false;
    const struct instruction *next = &run->instruction;
    for (; at.address < goal; at = (struct code_point){instruction_end(at.address, next), next->next_mode})
        if (!run_decode(run, at, &run->instruction) || next->flow == FLOW_RETURN || (next->traits & TRAIT_PADDING))
            return false;
    return true;
}

static enum reach reach_from(struct emulator *emulator, struct code_point target, unsigned link,
                             struct location location, bool through_stub)
{
    struct function function;
    uint64_t address = location_lookup_address(location);
    if (target.address == location.at.address ||
        (emulator->function_at(emulator, target, &function) && function.start.address == target.address &&
         range_holds((struct range){target.address, function.end}, address)))
        return REACH_YES;
    struct run *run = emulate_call(emulator, target, link);
    if (!run || !run->settled)
        return REACH_PERHAPS;
    /* Checking in this order keeps the answer the same however far the run had already gone. */
    if (entry_reaches(run, location, EFFORT_NEAR))
        return REACH_YES;
    if (through_stub && run->module && follow_stub(run, address, &target))
        return reach_from(emulator, target, link, location, false);
    if (run->first_impression.open || run->first_impression.contradicted)
        return REACH_PERHAPS;
    if (entry_reaches(run, location, EFFORT_TRAILING))
        return REACH_PERHAPS;
    if (run->evidence.open || run->exhausted || run->evidence.contradicted || follows_last_call(run, location))
        return REACH_PERHAPS;
    orphans_enter_near(run, location, NULL);
    return entry_reaches(run, location, EFFORT_TRAILING) ? REACH_PERHAPS : REACH_NO;
}

enum reach emulate_reach(struct emulator *emulator, struct code_point target, unsigned link, struct location location)
{
    return reach_from(emulator, target, link, location, true);
}

bool emulate_is_under_entry_point(struct emulator *emulator, struct location location)
{
    struct unspool_space *space = emulator->code->space;
    struct unspool_module_info info;
    struct unspool_module *module;
    emulate_begin_question(emulator);
    for (size_t i = 0; (module = unspool_space_module(space, i)) && emulator->fuel >= 0; i++) {
        unspool_module_describe(module, &info);
        struct run *run = emulate_entry_point(emulator, space_module_at(space, info.start), location.at.mode);
        if (run && entry_reaches(run, location, EFFORT_JUMPS))
            return true;
    }
    return false;
}
