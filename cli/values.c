#include "cli/values.h"

#include "arch/arch.h"
#include "base/cleanup.h"
#include "cli/diagnostic.h"

#include <elf.h>
#include <string.h>

enum {
    CALLER_LIMIT = 64, /* frames beyond those, which may know what they passed */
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
    const struct register_info *info;
    for (unsigned i = 0; thread && count < COUNT_OF(all) && (info = process_register(thread->process, i)); i++) {
        all[count] = (struct other_register){(unsigned)info->dwarf, .size = info->bits / 8U};
        if (info->dwarf != DWARF_NONE && info->number == REGISTER_NONE && info->bits / 8U <= sizeof all->bytes &&
            thread_read_register(thread, info, all[count].bytes))
            count++;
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
        if ((number == 0 && !add_other_registers(gathering, thread_of(trace, stack), &values)) ||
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

/* The variables that DWARF has for folded code are those of just one of its functions. */
static bool is_twin(const struct trace_site *site)
{
    return site->call && site->call->is_twin;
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
