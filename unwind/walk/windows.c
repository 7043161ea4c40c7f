#include "unwind/walk/windows.h"

static size_t read_code(void *context, uint64_t address, void *buffer, size_t size)
{
    struct unspool_walker *walker = context;
    struct unspool_memory code = code_as_memory(&walker->code);
    return space_code_at(walker->space, address, NULL) == CODE_ABSENT ? 0
                                                                      : code.read(code.context, address, buffer, size);
}

static struct frame frame_of(struct unspool_walker *walker, const struct window_step *step)
{
    struct location location = {{step->caller.value[walker->arch->pc], 0}, step->method == UNSPOOL_METHOD_EXCEPTION};
    return (struct frame){.registers = step->caller,
                          .usable = step->caller.known,
                          .location = location,
                          .site = ladder_site(walker, location),
                          .method = step->method};
}

struct verdict windows_find_caller(struct unspool_walker *walker, const struct frame *callee, struct frame *caller)
{
    static const struct rung_info rung = {.name = "register windows", .method = UNSPOOL_METHOD_FRAME_POINTER};
    static const struct row row = {.return_address = {.kind = RULE_SAVED}}; /* tells the guard on cycles of progress */
    struct window_view view = {&walker->memory, &(struct unspool_memory){read_code, walker}};
    struct window_step step = arch_windows(walker->arch)->step(&view, &callee->registers, callee->location.exact);
    if (step.end)
        return (struct verdict){RULING_END, .end = step.end, .reason = step.why};
    *caller = frame_of(walker, &step);
    return (struct verdict){RULING_ACCEPT,
                            .reason = step.why,
                            .rung = &rung,
                            .row = &row,
                            .has_cfa = !caller->location.exact,
                            .cfa = step.caller.value[walker->arch->sp]};
}

bool windows_recover(struct unspool_walker *walker, struct unspool_damage *damage)
{
    if (walker->end != UNSPOOL_END_UNREADABLE || !walker->current->site || !walker->frames_left)
        return false;
    struct window_view view = {&walker->memory, &(struct unspool_memory){read_code, walker}};
    struct window_step step = arch_windows(walker->arch)->skip(&view, &walker->current->registers);
    if (step.end)
        return false;
    damage->start = walker->current->registers.value[walker->arch->sp];
    damage->end = step.caller.value[walker->arch->sp];
    struct frame first = frame_of(walker, &step);
    walk_resume(walker, &first, walker->frames_left);
    return true;
}
