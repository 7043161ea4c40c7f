#include "target/debug/tracing/collect.h"

#include "base/cursor.h"
#include "target/debug/thread_agent.h"
#include "target/inspect.h"

#include <string.h>

enum {
    STEP_RUN_LIMIT = 64, /* of one thread at once */
};

struct collection {
    struct experiment *experiment;
    struct thread *thread;
    struct agent_tracing tracing;
    struct agent_target agent;
};

static void add_block(struct experiment *experiment, struct trace_block block)
{
    if (experiment->frame.size <= experiment->buffer.limit)
        frame_add_block(&experiment->buffer, &experiment->frame, block);
}

/* What cannot be read is left out, and gdb shows it as unavailable. */
static void record_memory(void *context, uint64_t address, uint64_t size, bool ends_at_zero)
{
    const struct collection *collection = context;
    struct experiment *experiment = collection->experiment;
    uint8_t bytes[FRAME_MEMORY_LIMIT];
    while (size > 0 && experiment->frame.size <= experiment->buffer.limit) {
        size_t count =
            process_read(collection->thread->process, address, bytes, (size_t)MIN(size, (uint64_t)sizeof bytes));
        const uint8_t *zero = ends_at_zero ? memchr(bytes, 0, count) : NULL;
        if (count > 0)
            add_block(experiment,
                      (struct trace_block){BLOCK_MEMORY, address, {bytes, zero ? (size_t)(zero - bytes) + 1 : count}});
        size = zero || count == 0 ? 0 : size - count;
        address += count;
    }
}

static bool use_variable(void *context, unsigned number, uint64_t *value, bool sets)
{
    const struct collection *collection = context;
    struct trace_variable *variable = experiment_find_variable(collection->experiment, number);
    if (variable && sets)
        variable->value = *value;
    else if (variable)
        *value = trace_variable_value(variable);
    return variable != NULL;
}

static bool record_variable(void *context, unsigned number)
{
    const struct collection *collection = context;
    uint64_t value;
    uint8_t bytes[sizeof value];
    if (!use_variable(context, number, &value, false))
        return false;
    bytes_store(bytes, sizeof bytes, collection->agent.big_endian, value);
    add_block(collection->experiment, (struct trace_block){BLOCK_VARIABLE, number, {bytes, sizeof bytes}});
    return true;
}

/* A block of registers cannot say that one is missing, so then there is none. */
static void record_registers(const struct collection *collection)
{
    struct experiment *experiment = collection->experiment;
    AUTO_BUFFER struct buffer block = {0};
    for (unsigned number = 0; number < experiment->register_count; number++) {
        const struct register_info *info = process_register(collection->thread->process, number);
        char *room = buffer_extend(&block, info->bits / 8U);
        if (!room || !regcache_read(registers_of(collection->thread), info, room))
            return;
    }
    add_block(experiment, (struct trace_block){.kind = BLOCK_REGISTERS, .data = buffer_span(&block)});
}

static enum status perform(struct collection *collection, const struct trace_action *action)
{
    uint64_t base = 0;
    if (action->kind == EVALUATE)
        return agent_evaluate(buffer_span(&action->code), &collection->agent, NULL);
    if (action->kind == COLLECT_REGISTERS)
        record_registers(collection);
    else if (action->base < 0 || collection->agent.read_register(collection->thread, (unsigned)action->base, &base))
        record_memory(collection, arch_wrap(collection->thread->process->cpu.arch, base + action->offset), action->size,
                      false);
    return STATUS_OK;
}

static void fail(struct experiment *experiment, const struct tracepoint *tracepoint, enum status status)
{
    experiment->culprit = tracepoint->number;
    experiment_stop(experiment, TRACE_FAILED,
                    status == STATUS_CORRUPT      ? "an expression divides by zero, or is malformed"
                    : status == STATUS_UNREADABLE ? "the condition reads memory that is not there"
                                                  : status_text(status));
}

static void begin(struct collection *collection, struct experiment *experiment, struct thread *thread)
{
    *collection = (struct collection){
        experiment, thread, {use_variable, record_variable, record_memory, collection}, thread_agent(thread)};
    collection->agent.tracing = &collection->tracing;
    frame_begin(&experiment->frame);
}

/* An expression that follows a bad pointer only collects less. */
static void collect(struct collection *collection, struct tracepoint *tracepoint, bool is_step, uint64_t pc)
{
    struct experiment *experiment = collection->experiment;
    frame_begin(&experiment->frame);
    for (size_t i = 0; i < tracepoint->actions.count; i++) {
        const struct trace_action *action = &tracepoint->actions.items[i];
        enum status status = action->is_for_steps == is_step ? perform(collection, action) : STATUS_OK;
        if (status != STATUS_OK && status != STATUS_UNREADABLE) {
            fail(experiment, tracepoint, status);
            return;
        }
    }
    if (trace_buffer_add(&experiment->buffer, &experiment->frame, tracepoint->number, pc))
        tracepoint->usage += experiment->frame.size - FRAME_HEADER_SIZE;
    else
        experiment_stop(experiment, TRACE_FULL, NULL);
}

/* A pass ends with its last step. */
static void end_pass(struct experiment *experiment, const struct tracepoint *tracepoint)
{
    if (!experiment->process || tracepoint->pass_count == 0 || tracepoint->hits < tracepoint->pass_count)
        return;
    experiment->culprit = tracepoint->number;
    experiment_stop(experiment, TRACE_PASSED, NULL);
}

static bool condition_holds(struct collection *collection, const struct tracepoint *tracepoint)
{
    uint64_t value = 1;
    enum status status = tracepoint->condition.size > 0
                             ? agent_evaluate(buffer_span(&tracepoint->condition), &collection->agent, &value)
                             : STATUS_OK;
    if (status != STATUS_OK)
        fail(collection->experiment, tracepoint, status);
    return status == STATUS_OK && value != 0;
}

void tracing_hit(struct thread *thread, uint64_t pc)
{
    struct experiment *experiment = experiment_in(thread->process);
    struct traced_thread *own = traced(thread);
    struct collection collection;
    for (size_t i = 0; experiment && experiment->process && i < experiment->tracepoints.count; i++) {
        struct tracepoint *tracepoint = &experiment->tracepoints.items[i];
        if (tracepoint->address != pc || !tracepoint->is_enabled || !tracepoint->is_complete)
            continue;
        begin(&collection, experiment, thread);
        if (!condition_holds(&collection, tracepoint))
            continue;
        tracepoint->hits++;
        collect(&collection, tracepoint, false, pc);
        if (tracepoint->step_count == 0 || own->trace_steps.count == STEP_RUN_LIMIT ||
            !ARRAY_ADD(&own->trace_steps, (struct trace_steps){experiment->run, i, tracepoint->step_count}))
            end_pass(experiment, tracepoint);
    }
}

void tracing_step(struct thread *thread)
{
    struct traced_thread *own = traced(thread);
    struct code_point at = {0};
    (void)!regcache_location(&own->registers, &at);
    size_t kept = 0;
    for (size_t i = 0; i < own->trace_steps.count; i++) {
        struct trace_steps steps = own->trace_steps.items[i];
        struct experiment *experiment = experiment_in(thread->process);
        if (!experiment || experiment->run != steps.run)
            continue;
        struct collection collection;
        struct tracepoint *tracepoint = &experiment->tracepoints.items[steps.tracepoint];
        begin(&collection, experiment, thread);
        collect(&collection, tracepoint, true, at.address);
        if (--steps.left > 0)
            own->trace_steps.items[kept++] = steps;
        else
            end_pass(experiment, tracepoint);
    }
    own->trace_steps.count = kept;
}
