/* The state of traced threads, processes and targets, which the other files of this folder work on. */
#pragma once

#include "target/debug/pages/turn.h"
#include "target/debug/tracer_state.h"
#include "target/debug/trap_actions.h"
#include "target/debug/trap_table.h"
#include "target/linux/host.h"
#include "target/linux/ptrace.h"
#include "target/linux/restart.h"

enum {
    FOLLOW_EVERYTHING = TRACEE_FOLLOW_THREADS | TRACEE_FOLLOW_FORKS | TRACEE_FOLLOW_EXEC | TRACEE_FOLLOW_EXITS,
};

/* A signal that we took from the kernel, or the client asked for. It stays on its thread's list until it is delivered
 * or the client drops it. */
struct owed_signal {
    enum {
        SIGNAL_HELD,     /* it came while a trap was being passed, and is judged afterwards */
        SIGNAL_PENDING,  /* its stop is queued */
        SIGNAL_REPORTED, /* the client will say what becomes of it */
        SIGNAL_DUE,
        SIGNAL_SENT, /* sent again, since only a signal stop can deliver one */
    } state;
    siginfo_t info;
};

/* Getting past a trap whose hit has been dealt with. */
struct step_over {
    enum {
        STEP_OVER_NONE,
        STEP_OVER_OWED,
        STEP_OVER_IN_SLOT,  /* or since gone on from there */
        STEP_OVER_IN_PLACE, /* the trap is lifted, and every other thread is stopped */
    } stage;
    struct code_point at;
    uint64_t slot;
    struct code_point next;
};

/* What has been decided for a thread, and the kernel has yet to accept. */
struct orders {
    bool interrupt;
    bool leave; /* its stop, as `how` says */
    bool detach;
    enum ptrace_resume how;
    siginfo_t signal; /* to leave with, unless its number is 0 */
};

/* A thread is held where it is, for as long as a ptrace call that it needs fails. */
struct stall {
    int64_t since; /* by `clock_ms`; 0 if it is not held */
    bool has_event;
    struct ptrace_event event; /* of which we could not read enough to act */
};

enum signal_mask {
    MASK_OWN,
    MASK_BLOCKED, /* while it runs an instruction for us */
    MASK_OWED,    /* still blocked, until its own is put back */
};

/* All that the kernel must say about a stop before anything is done about it. */
struct arrival {
    struct ptrace_event event;
    siginfo_t info;                     /* for TRACEE_SIGNAL */
    const struct hardware_point *point; /* the one that raised that signal, or NULL */
    uint64_t point_address;
    pid_t other;           /* the child, or the id that a thread had before its exec */
    bool has_signal_ahead; /* one that must be taken before the thread counts as stopped */
};

/* The steps that a tracepoint's hit has yet to collect. */
struct trace_steps {
    unsigned run; /* of the experiment */
    size_t tracepoint;
    uint64_t left;
};

struct traced_thread {
    struct regcache registers;
    bool ready; /* on the schedule's list */
    struct thread *next_ready;
    unsigned pending;           /* its stops in the schedule's queue */
    enum stop_kind stop_as;     /* for INTENT_STOP */
    enum ptrace_event_kind at;  /* the kernel's stop that it is in */
    bool can_deliver;           /* that stop takes a signal */
    enum ptrace_resume resumed; /* how it last left one */
    bool was_moved;             /* a client has set its pc */
    bool in_system_call;
    uint64_t system_call;
    unsigned point_generation;
    bool has_points;     /* in its debug registers */
    bool enters_handler; /* it was resumed with a signal, to stop again before any code runs */
    uint64_t signalled_sp;
    unsigned withdrawals;      /* its trap table's, when it last left a stop */
    uint64_t withdrawals_seen; /* of patches, when it last left a stop */
    uint64_t blocked_faults;   /* its signal mask, when it last made a patch */
    unsigned range_steps;
    ARRAY(uint64_t) step_traps;
    ARRAY(struct trace_steps) trace_steps;
    ARRAY(struct owed_signal) signals;
    struct step_over step_over;
    struct restart restart;
    enum ptrace_resume wanted; /* how it would have been resumed, had it no call to finish */
    enum signal_mask mask_state;
    struct ptrace_signal_mask own_mask;
    pid_t cloned_for_us;
    struct orders orders;
    struct stall stall;
    struct page_turn turn;
};

enum job_control {
    JOB_RUNNING,
    JOB_STOPPED,
    JOB_OVERRIDDEN, /* stopped as far as its parent knows, but the client has resumed it */
};

struct traced_process {
    struct trap_table *traps;
    enum job_control job;
    size_t thread_counts[THREAD_STATE_COUNT];
    bool ending;             /* all its threads are going, by exit or exec */
    unsigned execs_to_start; /* the shell, the wrapper and the program */
    unsigned empty_looks;    /* at its threads during an attach, which found none to seize */
    int start_report;        /* where a launched child says why it could not exec, or -1 */
    unsigned point_generation;
    unsigned points_note; /* the watcher's, from the first hardware point on */
    struct trap_actions trap_actions;
    struct page_watch *pages;
    struct traced_space *space; /* what the unwinder's space reads through; NULL until it is needed */
};

/* The context of a target. */
struct schedule {
    struct tracer *tracer;
    ARRAY(struct stop) stops;
    struct thread *ready, *last_ready; /* stopped threads that may have to move */
    struct thread *in_place;           /* passes a trap in place as soon as the others have stopped */
    size_t resumed;                    /* the client's threads whose intent is not to stay */
    struct experiment *experiment;
    pid_t last_started;
    bool paused;
    bool interrupt_wanted;
    bool lost_resumed; /* a resumed thread has exited since the last report */
};

static inline struct traced_thread *traced(const struct thread *thread)
{
    return thread->context;
}

static inline struct regcache *registers_of(const struct thread *thread)
{
    return &traced(thread)->registers;
}

/* The kernel's id for it. */
static inline pid_t lwp(const struct thread *thread)
{
    return (pid_t)thread->tid;
}

static inline struct traced_process *traced_process(const struct process *process)
{
    return process->context;
}

static inline struct trap_table *traps_of(const struct process *process)
{
    return traced_process(process)->traps;
}

/* The same, set to reach memory by a thread of this process. */
static inline struct trap_table *traps_through(const struct process *process)
{
    traps_of(process)->memory.tid = process_live_tid(process);
    return traps_of(process);
}

static inline struct schedule *schedule_of(const struct target *target)
{
    return target->context;
}

static inline struct tracer *tracer_of(const struct target *target)
{
    return schedule_of(target)->tracer;
}

/* How a thread is to leave its stop. */
enum departure {
    DEPART_CONTINUE,
    DEPART_STEP,
    DEPART_TO_SYSTEM_CALL,
    DEPART_NOT_YET,
};

void schedule_ready(struct thread *thread);
void schedule_forget(struct thread *thread);
void thread_set_state(struct thread *thread, enum thread_state state);
void thread_set_intent(struct thread *thread, enum intent_kind kind);
bool process_is_still(const struct process *process);
struct thread *process_stopped_thread(const struct process *process);
struct process *target_any_process(const struct target *target, pid_t pid);

/* Whether it runs code with our traps in it. */
bool process_is_scheduled(const struct process *process);

bool target_is_still(const struct target *target);
struct thread *tracer_find_thread(const struct tracer *tracer, pid_t tid);

/* False for a zombie too. */
bool is_our_tracee(pid_t tid);

void tracer_wake_at(struct tracer *tracer, int64_t time);
void step_over_owe(struct thread *thread, struct code_point at);

/* When, by `clock_ms`, the time of a call that we have made again is up; or 0. */
int64_t thread_deadline(const struct thread *thread);
