#include "target/debug/tracing/experiment.h"

#include "base/cleanup.h"
#include "target/debug/vetting.h"
#include "target/inspect.h"

#include <errno.h>
#include <string.h>
#include <time.h>

static uint64_t microseconds_since_epoch(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

struct experiment *experiment_open(struct target *target)
{
    struct experiment **kept = &schedule_of(target)->experiment;
    if (*kept || !(*kept = calloc(1, sizeof **kept)))
        return *kept;
    struct experiment *experiment = *kept;
    experiment->buffer.limit = TRACE_BUFFER_DEFAULT;
    experiment->selected = -1;
    AUTO_FREE char *name = strdup(TRACE_CLOCK_NAME);
    if (name && ARRAY_ADD(&experiment->variables, (struct trace_variable){.number = 1, .name = name, .is_clock = true}))
        name = NULL;
    return experiment;
}

static void tracepoint_free(struct tracepoint *tracepoint)
{
    for (size_t i = 0; i < tracepoint->actions.count; i++)
        buffer_free(&tracepoint->actions.items[i].code);
    for (size_t i = 0; i < tracepoint->definition.count; i++)
        free(tracepoint->definition.items[i]);
    free(tracepoint->actions.items);
    free(tracepoint->definition.items);
    buffer_free(&tracepoint->condition);
}

void experiment_reset(struct experiment *experiment)
{
    experiment_stop(experiment, TRACE_STOPPED, NULL);
    while (experiment->tracepoints.count > 0)
        tracepoint_free(&experiment->tracepoints.items[--experiment->tracepoints.count]);
    while (experiment->variables.count > 0)
        free(experiment->variables.items[--experiment->variables.count].name);
    trace_buffer_clear(&experiment->buffer);
    experiment->state = TRACE_NOT_RUN;
    experiment->selected = -1;
}

void experiment_close(struct target *target)
{
    struct experiment *experiment = experiment_of(target);
    if (!experiment)
        return;
    experiment_reset(experiment);
    free(experiment->tracepoints.items);
    free(experiment->variables.items);
    buffer_free(&experiment->frame);
    free(experiment->user);
    free(experiment->notes);
    free(experiment->reason);
    free(TAKE(schedule_of(target)->experiment, NULL));
}

/* The newest comes first, since it is usually the one that is being defined. */
struct tracepoint *experiment_find_tracepoint(const struct experiment *experiment, uint64_t number, uint64_t address)
{
    for (size_t i = experiment->tracepoints.count; i-- > 0;)
        if (experiment->tracepoints.items[i].number == number && experiment->tracepoints.items[i].address == address)
            return &experiment->tracepoints.items[i];
    return NULL;
}

struct tracepoint *experiment_define(struct experiment *experiment, unsigned number, uint64_t address)
{
    struct tracepoint *tracepoint = experiment_find_tracepoint(experiment, number, address);
    if (!tracepoint && experiment->tracepoints.count < TRACEPOINT_LIMIT)
        tracepoint = ARRAY_PUSH(&experiment->tracepoints);
    if (!tracepoint)
        return NULL;
    tracepoint_free(tracepoint);
    *tracepoint =
        (struct tracepoint){.number = number, .address = address, .hits = tracepoint->hits, .usage = tracepoint->usage};
    return tracepoint;
}

struct trace_variable *experiment_find_variable(const struct experiment *experiment, uint64_t number)
{
    for (size_t i = 0; i < experiment->variables.count; i++)
        if (experiment->variables.items[i].number == number)
            return &experiment->variables.items[i];
    return NULL;
}

uint64_t trace_variable_value(const struct trace_variable *variable)
{
    return variable->is_clock ? microseconds_since_epoch() : variable->value;
}

static bool plant(struct process *process, uint64_t address)
{
    struct trap *trap = vet_and_plant(process, address, 0);
    if (trap)
        trap->for_tracing = true;
    return trap != NULL;
}

static void unplant(struct process *process, uint64_t address)
{
    struct trap *trap = trap_table_find(traps_of(process), address);
    if (trap && TAKE(trap->for_tracing, false))
        trap_update(traps_through(process), trap);
}

bool experiment_update_trap(struct experiment *experiment, const struct tracepoint *changed)
{
    if (!experiment->process)
        return true;
    for (size_t i = 0; i < experiment->tracepoints.count; i++) {
        const struct tracepoint *each = &experiment->tracepoints.items[i];
        if (each->address == changed->address && each->is_enabled && each->is_complete)
            return plant(experiment->process, changed->address);
    }
    unplant(experiment->process, changed->address);
    return true;
}

bool experiment_start(struct experiment *experiment, struct process *process, unsigned register_count)
{
    experiment_stop(experiment, TRACE_STOPPED, NULL);
    struct trace_buffer *buffer = &experiment->buffer;
    trace_buffer_clear(buffer);
    buffer->big_endian = process->cpu.arch->big_endian;
    buffer->registers_size = 0;
    for (unsigned number = 0; number < register_count; number++)
        buffer->registers_size += process_register(process, number)->bits / 8U;
    free(TAKE(experiment->reason, NULL));
    experiment->register_count = register_count;
    experiment->state = TRACE_RUNNING;
    experiment->process = process;
    experiment->run++;
    experiment->start_us = microseconds_since_epoch();
    experiment->stop_us = 0;
    experiment->culprit = 0;
    experiment->selected = -1;
    for (size_t i = 0; i < experiment->tracepoints.count; i++) {
        struct tracepoint *tracepoint = &experiment->tracepoints.items[i];
        tracepoint->hits = tracepoint->usage = 0;
        if (!tracepoint->is_enabled || plant(process, tracepoint->address))
            continue;
        int error = errno;
        experiment->culprit = tracepoint->number;
        experiment_stop(experiment, TRACE_FAILED, "its trap could not be inserted");
        errno = error;
        return false;
    }
    return true;
}

void experiment_stop(struct experiment *experiment, enum trace_state state, const char *reason)
{
    struct process *process = experiment ? TAKE(experiment->process, NULL) : NULL;
    if (!process)
        return;
    for (size_t i = 0; i < experiment->tracepoints.count; i++)
        unplant(process, experiment->tracepoints.items[i].address);
    experiment->state = state;
    experiment->stop_us = microseconds_since_epoch();
    if (reason)
        free(TAKE(experiment->reason, strdup(reason)));
}
