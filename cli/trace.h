/* The stacks of a target, as they are printed. A function here that returns false has printed the cause. */
#pragma once

#include "base/map.h"
#include "cli/report.h"
#include "target/inspect.h"
#include "target/ops.h"
#include "target/request.h"
#include "target/space.h"
#include "unwind/values/values.h"

#include <unspool/names.h>

struct trace_module {
    char *path;
    char *build_id; /* in hex; NULL if it has none */
    uint64_t load_bias;
    uint64_t shift; /* to the same file in the process whose names the trace shares */
};

/* A distinct code address. Names are found and formatted once for each, however many frames share it. */
struct trace_site {
    uint64_t pc;
    uint64_t lookup_pc;
    bool exact_pc;
    bool is_trampoline;
    bool has_start; /* no symbol names its function, but `function_start` is known */
    uint64_t function_start;
    size_t index;                      /* in `trace.sites` */
    const struct trace_module *module; /* may be NULL */
    const struct unspool_place *place; /* NULL until `trace_name` */
    const struct unspool_call *call;   /* if it stands only for frames whose caller has more to say of them */
    struct unspool_place own_place;    /* what `place` points to, with this process's addresses */
};

struct trace_frame {
    struct trace_site *site;
    uint64_t sp;
    uint64_t cfa;
    enum unspool_method method;
    bool has_sp;
    bool has_cfa;
};

/* A function that was left by a jump, as the code proves or a saved trace says. See tail_calls.h. */
struct trace_tail_call {
    uint64_t frame;                /* the one that it jumped to, in the trace's `frames` */
    const struct trace_site *site; /* its start; or NULL, and then the rest says what was saved */
    char *function;
    char *file;
    unsigned line;
};

/* What --explain and --registers add to a frame. */
struct trace_detail {
    char *explanation;
    struct unspool_registers registers;
};

struct trace_stack {
    const struct thread_snapshot *thread; /* the target's */
    size_t first_frame;
    size_t frame_count;
    enum unspool_end end;
    char *end_detail;       /* may be NULL */
    size_t recovered_count; /* of frames beyond `damage`, which follow the others in the trace's `frames` */
    struct unspool_damage damage;
    const struct trace *trace;
    struct trace_stack *next_alike; /* after `trace_group`, the next identical stack, or NULL */
    bool is_repeat;                 /* after `trace_group`, an earlier stack is identical */
};

/* Starts zeroed but for `target` and `options`. */
struct trace {
    struct target *target;
    const struct options *options;
    ARRAY(struct trace_stack) stacks;
    ARRAY(struct trace_frame) frames;
    ARRAY(struct trace_detail) details;       /* empty, or one for each frame */
    ARRAY(struct trace_tail_call) tail_calls; /* in order of frame */
    ARRAY(struct trace_site *) sites;
    ARRAY(struct trace_module *) modules;
    struct variables variables; /* their frames are places in `frames` */
    bool has_arguments;
    bool has_locals;
    struct map sites_by_address;
    struct map modules_by_handle;
    struct buffer command; /* the words of the process's command line, each with its NUL; empty if unknown */
    struct unspool_names *names;
    bool shares_names; /* `names` is another trace's */
};

/* The command's one walker, made on first use. NULL, after a complaint, when out of memory. */
struct unspool_walker *trace_walker(void);

/* Lines that explain the walker's current frame, for the caller to free. NULL when out of memory. */
char *trace_explain(struct unspool_walker *walker);

/* Walks the threads that the options select. The target must be stopped. */
MUST_CHECK bool trace_walk(struct trace *trace);

/* Says that the thread which was asked for does not exist. Returns false. */
bool trace_complain_of_thread(const struct options *options);

/* Records every module of the space, not only those that hold a frame. It may read the target's memory. */
MUST_CHECK bool trace_list_modules(struct trace *trace);

/* Finds each site's module and names. The target may be running. */
MUST_CHECK bool trace_name(struct trace *trace);

/* The first half of that, for while the process is sure to be there. */
MUST_CHECK bool trace_find_modules(struct trace *trace);

/* Names several processes' traces, reading debug information once for all that run the same files. */
MUST_CHECK bool trace_name_all(struct trace *const *traces, size_t count);

/* Links identical stacks, across all the traces. */
MUST_CHECK bool trace_group_all(struct trace *const *traces, size_t count);

static inline bool trace_group(struct trace *trace)
{
    return trace_group_all(&trace, 1);
}

/* What the threads of a group have in common. */
struct thread_condition trace_shared_condition(const struct trace_stack *stack);

void trace_free(struct trace *trace);

/* For building a trace from something other than a walk. A frame goes on the last stack. */
struct trace_stack *trace_add_stack(struct trace *trace, const struct thread_snapshot *thread);
struct trace_site *trace_add_frame(struct trace *trace, const struct unspool_frame *frame);
void trace_mark_recovered(struct trace_stack *stack, size_t certain_count); /* the frames after those */
struct trace_module *trace_add_module(struct trace *trace, const char *path, const char *build_id, uint64_t load_bias);

/* The flags of enum unspool_names_flag that the options ask for. */
unsigned trace_names_flags(const struct target_request *request);

static inline const struct trace_frame *trace_frames(const struct trace *trace, const struct trace_stack *stack)
{
    return stack->frame_count ? trace->frames.items + stack->first_frame : NULL;
}
