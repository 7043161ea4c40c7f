#include "cli/values.h"

#include "base/cleanup.h"
#include "cli/diagnostic.h"
#include "cli/still_memory.h"
#include "target/value_frames.h"

#include <elf.h>
#include <string.h>

enum {
    BRIEF_STOPS = 3, /* after which a live process is held while its values are read */
};

struct gathering {
    const struct trace *trace;
    struct value_frames frames;
    ARRAY(size_t) places; /* of each of those in the trace */
};

static void gathering_free(struct gathering *gathering)
{
    value_frames_free(&gathering->frames);
    free(gathering->places.items);
}

static struct thread *thread_of(const struct trace *trace, const struct trace_stack *stack)
{
    struct thread *thread = target_find_thread(trace->target, stack->thread->tid);
    return thread && thread->snapshot == stack->thread ? thread : NULL;
}

/* Walks the stack again, for the registers of the frames with these numbers and of their callers. */
static bool gather(struct gathering *gathering, const struct trace_stack *stack, struct range numbers)
{
    const struct trace *trace = gathering->trace;
    const struct follow_ops *follow = trace->target->ops->follow;
    struct wanted_frames wanted = {trace->target->processes, thread_of(trace, stack), &stack->thread->registers,
                                   trace->target->request->walk, numbers};
    if (wanted.thread && follow && follow->complete && trace->target->request->is_interactive)
        follow->complete(wanted.thread);
    if (!value_frames_add(&gathering->frames, &wanted))
        return complain("out of memory");
    for (size_t number = (size_t)numbers.start, index; (index = gathering->places.count) < gathering->frames.list.count;
         number++) {
        struct value_frame *frame = &gathering->frames.list.items[index];
        if (number < stack->frame_count && frame->lookup_pc != trace_frames(trace, stack)[number].site->lookup_pc) {
            gathering->frames.list.count = index;
            if (index)
                frame[-1].has_caller = false;
        } else if (!ARRAY_ADD(&gathering->places, stack->first_frame + number)) {
            return complain("out of memory");
        }
    }
    return true;
}

static struct values_request request_for(const struct gathering *gathering)
{
    struct target *target = gathering->trace->target;
    return (struct values_request){.space = target_space(target),
                                   .memory = process_memory(target->processes),
                                   .flags = trace_names_flags(target->request) | UNSPOOL_NAMES_ISOLATE,
                                   .frames = gathering->frames.list.items,
                                   .frame_count = gathering->frames.list.count,
                                   .wants_arguments = true,
                                   .wants_locals = true};
}

static bool read_variables(const struct values_request *request, struct variables *variables)
{
    enum status status = values_read(request, variables);
    return status == STATUS_OK ||
           complain("cannot read values: %s",
                    status == STATUS_UNSUPPORTED ? "this build has no libdwarf" : status_text(status));
}

static bool gather_all(struct gathering *gathering)
{
    const struct trace *trace = gathering->trace;
    bool ok = true;
    for (size_t index = 0; ok && index < trace->stacks.count; index++) {
        const struct trace_stack *stack = &trace->stacks.items[index];
        size_t count = stack->frame_count;
        bool is_cut = count > 2 * VALUE_FRAME_LIMIT;
        ok = gather(gathering, stack, (struct range){0, is_cut ? VALUE_FRAME_LIMIT : count}) &&
             (!is_cut || gather(gathering, stack, (struct range){count - VALUE_FRAME_LIMIT, count}));
    }
    return ok;
}

static bool read_gathered(struct trace *trace, const struct gathering *gathering, struct unspool_memory memory)
{
    struct values_request request = request_for(gathering);
    request.memory = memory;
    trace->has_arguments = request.wants_arguments = trace->options->show_arguments;
    trace->has_locals = request.wants_locals = trace->options->show_locals;
    bool ok = read_variables(&request, &trace->variables);
    for (size_t i = 0; i < trace->variables.list.count; i++)
        trace->variables.list.items[i].frame = gathering->places.items[trace->variables.list.items[i].frame];
    return ok;
}

bool trace_read_values(struct trace *trace)
{
    struct gathering gathering = {.trace = trace};
    bool ok = gather_all(&gathering) && read_gathered(trace, &gathering, process_memory(trace->target->processes));
    gathering_free(&gathering);
    return ok;
}

/* Forgets the trace, and walks again with every thread stopped. */
static bool walk_held(struct trace *trace)
{
    struct target *target = trace->target;
    trace_free(trace);
    target->holds_all = true;
    return report_failure(target, target->ops->follow->resume(target) && target->ops->follow->interrupt(target)) &&
           (target->state == TARGET_STOPPED || complain("process %d has exited", target->processes->pid)) &&
           trace_walk(trace);
}

static bool read_from_copies(struct trace *trace, struct still_memory *still, unsigned depth)
{
    struct target *target = trace->target;
    struct gathering gathering = {.trace = trace};
    bool ok = gather_all(&gathering);
    still_memory_take(still, target->processes, gathering.frames.list.items, gathering.frames.list.count, depth);
    ok = ok && report_failure(target, target->ops->follow->resume(target)) &&
         read_gathered(trace, &gathering, (struct unspool_memory){still_memory_read, still});
    gathering_free(&gathering);
    return ok;
}

/* The first walk opens the files. Only DWARF can say what memory the values need, so a stop that proves to have copied
 * too little is followed by another. */
bool trace_walk_with_values(struct trace *trace)
{
    struct target *target = trace->target;
    bool ok = trace_walk(trace);
    if (!ok || target->request->kind != TARGET_PROCESS)
        return ok && trace_read_values(trace);
    for (size_t i = 0; i < trace->sites.count; i++)
        values_prepare(target_space(target), trace->sites.items[i]->lookup_pc, trace_names_flags(target->request));
    struct still_memory still = {.was_lacking = true};
    for (unsigned stops = 1; ok && still.was_lacking && stops <= BRIEF_STOPS; stops++)
        ok = walk_held(trace) && read_from_copies(trace, &still, MIN(stops, 2U));
    ok = ok && (!still.was_lacking || (walk_held(trace) && trace_read_values(trace)));
    still_memory_free(&still);
    return ok;
}

/* The variables that DWARF has for folded code are those of just one of its functions. */
static bool is_twin(const struct trace_site *site)
{
    return site->call && site->call->is_twin;
}

size_t trace_variables(const struct trace *trace, const struct trace_frame *frame, size_t level,
                       const struct variable **first)
{
    const struct variable *all = trace->variables.list.items;
    size_t count = trace->variables.list.count, index = count ? (size_t)(frame - trace->frames.items) : 0, start = 0;
    for (size_t high = count; start < high;) {
        size_t middle = start + (high - start) / 2;
        if (all[middle].frame < index || (all[middle].frame == index && all[middle].level < level))
            start = middle + 1;
        else
            high = middle;
    }
    size_t end = start;
    while (end < count && all[end].frame == index && all[end].level == level && !is_twin(frame->site))
        end++;
    *first = start < end ? all + start : NULL;
    return end - start;
}

static bool gather_one(struct gathering *gathering, const struct trace_stack *stack, size_t number)
{
    if (number < stack->frame_count && is_twin(trace_frames(gathering->trace, stack)[number].site))
        return complain("frame #%zu is in code that was folded with another function's, so its variables are not known",
                        number);
    return gather(gathering, stack, (struct range){number, number + 1}) &&
           (gathering->frames.list.count > 0 || complain("this thread has no frame #%zu", number));
}

bool frame_read_variables(const struct trace *trace, const struct trace_stack *stack, size_t number,
                          struct variables *variables)
{
    struct gathering gathering = {.trace = trace};
    bool ok = gather_one(&gathering, stack, number);
    struct values_request request = request_for(&gathering);
    ok = ok && read_variables(&request, variables);
    gathering_free(&gathering);
    return ok;
}

/* A global variable may be in any module that a thread runs in, or in the program itself. */
static bool add_modules_to_search(struct gathering *gathering)
{
    const struct trace *trace = gathering->trace;
    uint64_t entry = process_auxv_value(trace->target->processes, AT_ENTRY);
    bool ok = ARRAY_ADD(&gathering->frames.list, (struct value_frame){.lookup_pc = entry});
    for (size_t i = 0; ok && i < trace->sites.count; i++)
        ok = ARRAY_ADD(&gathering->frames.list, (struct value_frame){.lookup_pc = trace->sites.items[i]->lookup_pc});
    return ok || complain("out of memory");
}

bool frame_evaluate(const struct trace *trace, const struct trace_stack *stack, size_t number, const char *expression,
                    struct evaluation *evaluation)
{
    struct gathering gathering = {.trace = trace};
    bool ok = gather_one(&gathering, stack, number) && add_modules_to_search(&gathering);
    struct values_request request = request_for(&gathering);
    ok = ok && (values_evaluate(&request, expression, evaluation) || complain("%s", buffer_string(&evaluation->text)));
    gathering_free(&gathering);
    return ok;
}
