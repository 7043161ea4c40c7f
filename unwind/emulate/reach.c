#include "unwind/emulate/reach.h"

#include "unwind/emulate/engine/block.h"
#include "unwind/emulate/engine/entry.h"
#include "unwind/emulate/engine/graph.h"
#include "unwind/emulate/engine/linkage.h"
#include "unwind/emulate/engine/unreached_blocks.h"
#include "unwind/emulate/starts/known.h"

enum {
    LANDING_REACH = 256,
};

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
         function_holds(&function, address)))
        return REACH_YES;
    struct run *run = known_call_target(emulator, target, link);
    if (!run || !run->settled)
        return REACH_PERHAPS;
    /* Checking in this order keeps the answer the same however far the run had already gone. */
    if (entry_reaches(run, location, EFFORT_NEAR))
        return REACH_YES;
    if (through_stub && linkage_follow_stub(run, location, &target))
        return reach_from(emulator, target, link, location, false);
    if (run->first_impression.open || run->first_impression.contradicted)
        return REACH_PERHAPS;
    if (entry_reaches(run, location, EFFORT_TRAILING))
        return REACH_PERHAPS;
    if (run->evidence.open || run->exhausted || run->evidence.contradicted || run->pushes_label ||
        follows_last_call(run, location))
        return REACH_PERHAPS;
    unreached_enter_near(run, location, NULL);
    return entry_reaches(run, location, EFFORT_TRAILING) ? REACH_PERHAPS : REACH_NO;
}

enum reach reach_from_call(struct emulator *emulator, struct code_point target, unsigned link, struct location location)
{
    return reach_from(emulator, target, link, location, true);
}

bool reach_from_entry_points(struct emulator *emulator, struct location location)
{
    struct unspool_space *space = emulator->code->space;
    struct unspool_module_info info;
    struct unspool_module *module;
    for (size_t i = 0; (module = unspool_space_module(space, i)) && emulator->fuel >= 0; i++) {
        unspool_module_describe(module, &info);
        struct run *run = known_entry_point(emulator, space_module_at(space, info.start), location.at.mode);
        if (run && entry_reaches(run, location, EFFORT_JUMPS))
            return true;
    }
    return false;
}
