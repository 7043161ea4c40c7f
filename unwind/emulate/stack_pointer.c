#include "unwind/emulate/stack_pointer.h"

#include "unwind/emulate/engine/entry.h"

enum {
    SWITCH_REACH = 1024, /* from its start: a function that switches stacks is short, and written by hand */
};

bool emulate_frame_size(struct emulator *emulator, struct location location, int32_t *size)
{
    const struct run *run = emulate_state_at(emulator, location);
    if (!run || run->is_root || !value_based_on(run_sp(run), run->arch->sp))
        return false;
    int64_t distance = run_pushed(run) - (int64_t)run_sp(run).offset;
    *size = (int32_t)distance;
    return *size == distance;
}

bool emulate_is_in_frame(struct emulator *emulator, struct location location)
{
    const struct run *run = emulate_state_at(emulator, location);
    return run && value_based_on(run_sp(run), run->arch->sp) && run_outward(run, run_sp(run)) < 0 &&
           run->first_impression.calls_soundly;
}

static bool is_frame_register(const struct unspool_arch *arch, unsigned reg)
{
    for (unsigned i = 0; i < arch->frame_layout_count; i++)
        if (arch->frame_layouts[i].frame_pointer == reg)
            return true;
    return reg == arch->sp;
}

/* That the engine has lost track of SP proves nothing, unless the code plainly replaces it. */
static bool replaces_sp_before(struct code_reader *code, struct code_point at, uint64_t end)
{
    struct instruction next;
    if (end - at.address > SWITCH_REACH)
        return false;
    for (; at.address < end && code_decode(code, at, &next) == STATUS_OK;
         at = (struct code_point){at.address + next.length, next.next_mode})
        for (const struct operation *step = next.operations; step < next.operations + next.operation_count; step++)
            if (step->reg == code->arch->sp && (step->kind == OPERATION_LOAD || step->kind == OPERATION_ADD) &&
                !is_frame_register(code->arch, step->base))
                return true;
    return false;
}

static struct run *state_within(struct emulator *emulator, struct location location, struct range bounds)
{
    const struct unspool_arch *arch = emulator->code->arch;
    struct function function = {
        .start = {bounds.start, arch_start_mode(arch, location.at.mode)}, .end = bounds.end, .link = arch->link};
    if (!replaces_sp_before(emulator->code, function.start, location.at.address))
        return NULL;
    struct run *run = emulate_function(emulator, &function);
    return run && entry_reaches(run, location, EFFORT_NEAR) && entry_replay(run, location) ? run : NULL;
}

bool emulate_has_left_stack(struct emulator *emulator, struct location location, const struct range *bounds)
{
    const struct run *run = bounds ? state_within(emulator, location, *bounds) : emulate_state_at(emulator, location);
    return run && !run->is_root && !value_based_on(run_sp(run), run->arch->sp) &&
           (bounds || replaces_sp_before(emulator->code, run->function.start, location.at.address));
}
