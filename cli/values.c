#include "cli/values.h"

#include "arch/arch.h"
#include "base/cleanup.h"
#include "cli/diagnostic.h"

#include <elf.h>
#include <string.h>

enum {
    END_FRAME_LIMIT = 512, /* at each end of a stack, that get values */
    CALLER_LIMIT = 64,     /* frames beyond those, which may know what they passed */
    OTHER_REGISTER_LIMIT = 128,
};

struct gathering {
    const struct trace *trace;
    ARRAY(struct value_frame) frames;
    ARRAY(size_t) places; /* of each of those in the trace */
    ARRAY(struct other_register *) arrays;
};

static void gathering_free(struct gathering *gathering)
{
    for (size_t i = 0; i < gathering->arrays.count; i++)
        free(gathering->arrays.items[i]);
    free(gathering->arrays.items);
    free(gathering->places.items);
    free(gathering->frames.items);
}

static struct thread *thread_of(const struct trace *trace, const struct trace_stack *stack)
{
    struct thread *thread = target_find_thread(trace->target, stack->thread->tid);
    return thread && thread->snapshot == stack->thread ? thread : NULL;
}

/* Floats are in registers that no walk recovers, so only the innermost frame has them. */
static bool add_other_registers(struct gathering *gathering, struct thread *thread, struct value_frame *frame)
{
    struct other_register all[OTHER_REGISTER_LIMIT];
    size_t count = 0;
    FOR_EACH_REGISTER (info, unspool_space_arch(target_space(gathering->trace->target))) {
        struct other_register other = {(unsigned)info->dwarf, .size = info->bits / 8U};
        if (thread && count < COUNT_OF(all) && info->dwarf != DWARF_NONE && info->number == REGISTER_NONE &&
            info->note != NOTE_NONE && other.size <= sizeof other.bytes &&
            thread_read_register(thread, info, other.bytes))
            all[count++] = other;
    }
    struct other_register *kept = malloc(count * sizeof *kept + 1);
    if (!kept || !ARRAY_ADD(&gathering->arrays, kept)) {
        free(kept);
        return false;
    }
    frame->others = memcpy(kept, all, count * sizeof *kept);
    frame->other_count = count;
    return true;
}

/* Walks the stack again, for the registers of the frames in `wanted` and of their callers. */
static bool gather(struct gathering *gathering, const struct trace_stack *stack, struct range wanted)
{
    const struct trace *trace = gathering->trace;
    struct unspool_walker *walker = trace_walker();
    if (!walker)
        return false;
    const struct follow_ops *follow = trace->target->ops->follow;
    struct thread *thread = thread_of(trace, stack);
    if (thread && follow && follow->complete && trace->target->request->is_interactive)
        follow->complete(thread);
    struct unspool_walk_options options = trace->target->request->walk;
    options.skip_frames += (size_t)wanted.start;
    unspool_walk_begin(walker, target_space(trace->target), &stack->thread->registers, &options);
    struct unspool_frame frame;
    for (size_t number = (size_t)wanted.start; number < wanted.end + CALLER_LIMIT && unspool_walk_step(walker, &frame);
         number++) {
        if (number < stack->frame_count && frame.pc != trace_frames(trace, stack)[number].site->pc)
            break;
        if (number > wanted.start)
            gathering->frames.items[gathering->frames.count - 1].has_caller = !frame.exact_pc && !frame.is_trampoline;
        struct value_frame values = {frame.lookup_pc, frame.cfa, frame.has_cfa, .is_wanted = number < wanted.end,
                                     .registers = *unspool_walk_registers(walker)};
        if ((number == 0 && !add_other_registers(gathering, thread, &values)) ||
            !ARRAY_ADD(&gathering->frames, values) || !ARRAY_ADD(&gathering->places, stack->first_frame + number))
            return complain("out of memory");
    }
    return true;
}

static struct values_request request_for(const struct gathering *gathering)
{
    struct target *target = gathering->trace->target;
    return (struct values_request){.space = target_space(target),
                                   .memory = process_memory(target->processes),
                                   .flags = trace_names_flags(target->request) | UNSPOOL_NAMES_ISOLATE,
                                   .frames = gathering->frames.items,
                                   .frame_count = gathering->frames.count,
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

bool trace_hold_for_values(struct trace *trace)
{
    struct target *target = trace->target;
    if (target->request->kind != TARGET_PROCESS)
        return true;
    struct trace first = {.target = target, .options = trace->options};
    bool ok = trace_walk(&first);
    for (size_t i = 0; ok && i < first.sites.count; i++)
        values_prepare(target_space(target), first.sites.items[i]->lookup_pc, trace_names_flags(target->request));
    trace_free(&first);
    target->holds_all = true;
    return ok &&
           report_failure(target, target->ops->follow->resume(target) && target->ops->follow->interrupt(target)) &&
           (target->state == TARGET_STOPPED || complain("process %d has exited", target->processes->pid));
}

bool trace_read_values(struct trace *trace)
{
    struct gathering gathering = {.trace = trace};
    bool ok = true;
    for (size_t index = 0; ok && index < trace->stacks.count; index++) {
        const struct trace_stack *stack = &trace->stacks.items[index];
        size_t count = stack->frame_count;
        bool is_cut = count > 2 * END_FRAME_LIMIT;
        ok = gather(&gathering, stack, (struct range){0, is_cut ? END_FRAME_LIMIT : count}) &&
             (!is_cut || gather(&gathering, stack, (struct range){count - END_FRAME_LIMIT, count}));
    }
    struct values_request request = request_for(&gathering);
    request.wants_arguments = trace->options->show_arguments;
    request.wants_locals = trace->options->show_locals;
    trace->has_arguments = request.wants_arguments;
    trace->has_locals = request.wants_locals;
    ok = ok && read_variables(&request, &trace->variables);
    for (size_t i = 0; i < trace->variables.list.count; i++)
        trace->variables.list.items[i].frame = gathering.places.items[trace->variables.list.items[i].frame];
    gathering_free(&gathering);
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
           (gathering->frames.count > 0 || complain("this thread has no frame #%zu", number));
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
    bool ok = ARRAY_ADD(&gathering->frames, (struct value_frame){.lookup_pc = entry});
    for (size_t i = 0; ok && i < trace->sites.count; i++)
        ok = ARRAY_ADD(&gathering->frames, (struct value_frame){.lookup_pc = trace->sites.items[i]->lookup_pc});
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
