#include "unwind/walk/bridging.h"

#include "unwind/modules/bridges.h"

static const struct bridge *current_bridge(const struct unspool_walker *walker)
{
    static const struct bridge root;
    const struct bridges *bridges = space_bridges(walker->space);
    const struct frame *frame = walker->current;
    if (!bridges)
        return NULL;
    return range_holds(bridges->root, location_lookup_address(frame->location))
               ? &root
               : bridges_find(bridges, frame->location.at.address, frame->registers.value[walker->arch->sp]);
}

void bridging_apply(struct unspool_walker *walker)
{
    const struct bridge *bridge = current_bridge(walker);
    if (!bridge)
        return;
    const struct unspool_registers *registers = &bridge->interrupted;
    walker->end = registers->known ? UNSPOOL_END_NONE : bridge->why_not ? UNSPOOL_END_NO_METHOD : UNSPOOL_END_OUTERMOST;
    walker->detail = bridge->why_not;
    if (!registers->known)
        return;
    /* The caller that the ladder gave is dropped, and may be the true one of the interrupted frame. */
    if (walker->cycle.pc == walker->next->location.at.address)
        walker->cycle.pc = 0;
    struct location location = {arch_interrupted_at(walker->arch, registers), true};
    *walker->next = (struct frame){.registers = *registers,
                                   .usable = registers->known,
                                   .location = location,
                                   .site = ladder_site(walker, location),
                                   .method = UNSPOOL_METHOD_EXCEPTION};
}

const char *bridging_text(const struct unspool_walker *walker)
{
    const struct bridge *bridge = current_bridge(walker);
    if (!bridge || bridge->why_not)
        return bridge ? bridge->why_not : NULL;
    return bridge->interrupted.known
               ? "exception: the interrupted registers were found by following the handler's code"
               : "outermost: the chip starts here, or a kernel starts its tasks here or waits here for one";
}
