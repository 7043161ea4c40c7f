#include "cli/tail_calls.h"

#include "base/sorted.h"
#include "unwind/sweep/starts.h"

_Static_assert(sizeof((struct tail_call *)0)->made_up_name >= DISCOVERED_NAME_SIZE, "a name has room");

static void name_by_site(const struct trace *trace, const struct trace_site *site, struct tail_call *call)
{
    call->function = site->place->levels[site->place->level_count - 1].function;
    if (call->function)
        return;
    uint64_t start = site->pc - (site->module ? site->module->load_bias : 0);
    discovered_name(arch_wrap(unspool_space_arch(target_space(trace->target)), start), call->made_up_name);
    call->function = call->made_up_name;
}

bool trace_tail_call(const struct trace *trace, size_t frame, size_t nth, struct tail_call *call)
{
    const struct unspool_call *described = trace->frames.items[frame].site->call;
    if (described && described->tail_call_count) {
        if (nth >= described->tail_call_count)
            return false;
        const struct unspool_place *place = unspool_names_place(trace->names, described->tail_calls[nth]);
        const struct unspool_level *level = &place->levels[place->level_count - 1];
        *call = (struct tail_call){.function = level->function, .file = level->file, .line = level->line};
        return true;
    }
    size_t index = (frame && trace->tail_calls.count ? ARRAY_COUNT_UP_TO(&trace->tail_calls, frame - 1) : 0) + nth;
    if (index >= trace->tail_calls.count || trace->tail_calls.items[index].frame != frame)
        return false;
    const struct trace_tail_call *found = &trace->tail_calls.items[index];
    *call = (struct tail_call){.function = found->function, .file = found->file, .line = found->line};
    if (found->site)
        name_by_site(trace, found->site, call);
    return true;
}
