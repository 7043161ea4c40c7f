/* gdb's tracepoints, state variables and one run of them. A target has one such experiment, which outlives its client.
 */
#pragma once

#include "base/build_size.h"
#include "target/debug/traced.h"
#include "target/debug/tracing/frames.h"

enum {
    TRACE_BUFFER_DEFAULT = 5 << 20,
    TRACE_BUFFER_LIMIT = 256 << 20,
    TRACEPOINT_LIMIT = 1 << 16, /* and as many variables */
    TRACEPOINT_ACTION_LIMIT = 1024,
};

#define TRACE_CLOCK_NAME "trace_timestamp"

struct trace_action {
    enum {
        COLLECT_REGISTERS,
        COLLECT_MEMORY,
        EVALUATE,
    } kind;
    bool is_for_steps;
    int64_t base; /* a register's number, or negative for none */
    uint64_t offset, size;
    struct buffer code;
};

/* One location. gdb gives each location of a tracepoint the same number. */
struct tracepoint {
    unsigned number;
    uint64_t address;
    bool is_enabled;
    bool is_complete; /* its definition had no error */
    uint64_t step_count, pass_count;
    struct buffer condition;
    ARRAY(struct trace_action) actions;
    ARRAY(char *) definition; /* the client's words for it, to be given to a later client */
    uint64_t hits, usage;
};

struct trace_variable {
    unsigned number;
    char *name;
    bool is_clock;
    uint64_t initial, value;
};

enum trace_state {
    TRACE_NOT_RUN,
    TRACE_RUNNING,
    TRACE_STOPPED,
    TRACE_FULL,
    TRACE_DISCONNECTED,
    TRACE_PASSED, /* `culprit` reached its pass count */
    TRACE_FAILED, /* in an expression of `culprit` */
};

struct experiment {
    ARRAY(struct tracepoint) tracepoints;
    ARRAY(struct trace_variable) variables;
    struct trace_buffer buffer;
    struct buffer frame; /* the one that is being collected */
    bool survives_client;
    char *user, *notes; /* these and `reason` may be NULL */

    enum trace_state state;
    struct process *process; /* while it runs */
    unsigned run;            /* counts the starts */
    unsigned register_count;
    uint64_t start_us, stop_us;
    char *reason;
    unsigned culprit;
    int64_t selected; /* the frame that the client looks at, or -1 */
};

/* NULL until a client has asked for it. */
static inline struct experiment *experiment_of(const struct target *target)
{
    return HAS_TRACEPOINTS ? schedule_of(target)->experiment : NULL;
}

/* Makes it on first use; NULL when out of memory. */
struct experiment *experiment_open(struct target *target);
void experiment_close(struct target *target);

/* Stops it, and forgets its tracepoints, variables and frames. */
void experiment_reset(struct experiment *experiment);

/* An empty definition, or NULL. It replaces any earlier one but for its counts: gdb defines each tracepoint again when
 * a library is loaded. */
struct tracepoint *experiment_define(struct experiment *experiment, unsigned number, uint64_t address);

struct tracepoint *experiment_find_tracepoint(const struct experiment *experiment, uint64_t number, uint64_t address);
struct trace_variable *experiment_find_variable(const struct experiment *experiment, uint64_t number);
uint64_t trace_variable_value(const struct trace_variable *variable);

/* Frames will hold the first `register_count` registers. False with errno set, and the tracepoint in `culprit`. */
MUST_CHECK bool experiment_start(struct experiment *experiment, struct process *process, unsigned register_count);

/* In a run, makes the trap at a tracepoint's address agree with a change to it. False with errno set. */
MUST_CHECK bool experiment_update_trap(struct experiment *experiment, const struct tracepoint *changed);

/* Does nothing unless it is running. It, and `reason`, may be NULL. */
void experiment_stop(struct experiment *experiment, enum trace_state state, const char *reason);

/* The experiment, if it is running in that process. */
static inline struct experiment *experiment_in(const struct process *process)
{
    struct experiment *experiment = experiment_of(process->target);
    return experiment && experiment->process == process ? experiment : NULL;
}
