/* What the files of target/debug share. */
#pragma once

#include "target/debug/launch.h"
#include "target/debug/tracer.h"
#include "target/debug/trap_table.h"
#include "target/inspect.h"
#include "target/linux/host.h"
#include "target/linux/process_view.h"
#include "target/linux/ptrace.h"
#include "target/space.h"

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
    bool masked;
    struct ptrace_signal_mask mask;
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
    bool in_system_call;
    uint64_t system_call;
    unsigned point_generation;
    unsigned range_steps;
    ARRAY(uint64_t) step_traps;
    ARRAY(struct owed_signal) signals;
    struct step_over step_over;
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
    struct traced_space *space; /* what the unwinder's space reads through; NULL until it is needed */
};

/* The context of a target. */
struct schedule {
    struct tracer *tracer;
    ARRAY(struct stop) stops;
    struct thread *ready, *last_ready; /* stopped threads that may have to move */
    struct thread *in_place;           /* passes a trap in place as soon as the others have stopped */
    size_t resumed;                    /* the client's threads whose intent is not to stay */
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

/* process.c. The constructors give NULL when out of memory; a process takes over `table` either way. */
struct process *process_create(struct target *target, pid_t pid, struct trap_table *table);
void traced_target_close(struct target *target);
void process_destroy(struct process *process);
void process_forget_program(struct process *process);
bool process_is_still(const struct process *process);
void process_halt(struct process *process);
struct thread *process_stopped_thread(const struct process *process);
struct process *target_any_process(const struct target *target, pid_t pid);
struct thread *thread_create(struct process *process, pid_t tid, enum thread_state state);
void thread_destroy(struct thread *thread);
void thread_set_state(struct thread *thread, enum thread_state state);
void thread_set_intent(struct thread *thread, enum intent_kind kind);
void thread_halt(struct thread *thread);

/* tracer.c */
struct thread *tracer_find_thread(const struct tracer *tracer, pid_t tid);

/* Waits for a thread that is bound to stop at once. False if it has died instead. */
MUST_CHECK bool tracer_await(struct tracer *tracer, pid_t tid, struct ptrace_event *event);
MUST_CHECK bool tracer_take_early(struct tracer *tracer, pid_t tid, struct ptrace_event *event);

/* The members of `struct target_ops` and its groups, which ops.h describes. */
extern const struct target_ops debug_ops;
extern const struct write_ops debug_write_ops;
size_t traced_process_read(struct process *process, uint64_t address, void *bytes, size_t size);
MUST_CHECK bool traced_process_write(struct process *process, uint64_t address, const void *bytes, size_t size);
const struct proc_maps *traced_process_mappings(struct process *process);
bool traced_process_update_space(struct process *process);
MUST_CHECK bool thread_map_memory(struct thread *thread, uint64_t hint, uint64_t size, int protection,
                                  uint64_t *address);
bool thread_unmap_memory(struct thread *thread, uint64_t address, uint64_t size);
void thread_resume(struct thread *thread, struct intent intent, int signal);
void process_run_on(struct process *process);
void thread_request_stop(struct thread *thread, enum stop_kind reason);
void target_interrupt(struct target *target);
void target_reconcile(struct target *target);
MUST_CHECK bool target_take_stop(struct target *target, struct stop *stop);
bool target_expects_stop(const struct target *target);
void target_repeat_stops(struct target *target);
void target_resume_bystanders(struct target *target);
bool target_pause(struct target *target);
void target_unpause(struct target *target);
void target_stay(struct target *target);
void process_detach(struct process *process);
bool target_forget_ended(struct target *target, pid_t pid);
void process_kill(struct process *process);
void target_abandon(struct target *target);
enum status breakpoint_insert(struct process *process, uint64_t address, unsigned kind,
                              struct breakpoint_script *script);
void breakpoint_remove(struct process *process, uint64_t address);
enum status hardware_point_insert(struct process *process, struct hardware_point point);
void hardware_point_remove(struct process *process, struct hardware_point point);
pid_t target_launch(struct target *target, const struct launch_settings *settings, char *const *command);
pid_t target_attach(struct target *target, pid_t pid);
bool target_is_starting(const struct target *target, pid_t pid);

/* space.c */
void traced_process_forget_space(struct process *process);

/* events.c */
void thread_handle_event(struct thread *thread, struct ptrace_event event);

/* hits.c: whether a signal was raised by one of our traps, steps or debug registers, and so has been dealt with. */
bool thread_handle_trap(struct thread *thread, const siginfo_t *info);
void thread_finish_step(struct thread *thread);

/* family.c */
void thread_handle_child(struct thread *parent, enum ptrace_event_kind kind);
void thread_handle_exec(struct thread *leader);
void process_release_orphans(struct process *process);

/* schedule.c */
void schedule_ready(struct thread *thread);
void schedule_forget(struct thread *thread);
bool target_is_still(const struct target *target);

/* stops.c */
void thread_queue_stop(struct thread *thread, enum stop_kind kind, int value, uint64_t address);
void target_queue_stop(struct target *target, struct stop stop);
void thread_drop_stops(struct thread *thread);
void target_drop_stale_stops(struct target *target);
bool target_has_stop(const struct target *target);
struct thread *target_thread_to_interrupt(const struct target *target);

/* resume.c */
void thread_depart(struct thread *thread);
void thread_go(struct thread *thread, enum ptrace_resume how, int signal);

/* signals.c */
void signal_arrive(struct thread *thread, const siginfo_t *info);
void signal_hold(struct thread *thread, const siginfo_t *info);
void signal_judge_held(struct thread *thread);
void signal_report_held(struct thread *thread);
void signal_mark_reported(struct thread *thread, int signal);
void signal_pass_pending(struct thread *thread, int signal);
void signal_answer(struct thread *thread, int signal);
void signal_release_all(struct thread *thread);
bool signal_is_waiting(const struct thread *thread);
bool signal_is_fault(const siginfo_t *info);

/* The signal to leave this stop with, or 0. Any others that are due are sent. */
int signal_take_due(struct thread *thread);

/* stepping.c */
enum departure step_begin(struct thread *thread);
enum departure step_one_instruction(struct thread *thread);
bool step_ends_at(const struct thread *thread, uint64_t address);
void step_end(struct thread *thread);

/* step_over.c */
void step_over_owe(struct thread *thread, struct code_point at);
enum departure step_over_begin(struct thread *thread);

/* Call at every stop, first. True if the stop, or the signal in `info` (which may be NULL), needs nothing more. */
bool step_over_end(struct thread *thread, siginfo_t *info);
void step_over_cancel(struct thread *thread);

/* scratch.c */
const struct displaced_instruction *displaced_decode(struct process *process, struct trap *trap, struct code_point at);
bool displaced_copy(struct thread *thread, struct trap *trap, struct code_point at);
void scratch_unmap(struct process *process);

/* breakpoints.c: evaluates conditions and runs commands. True if the client is to hear of the hit. */
bool breakpoint_judge(struct thread *thread, const struct trap *trap);
void thread_update_points(struct thread *thread);
void process_clear_points(struct process *process);

/* attach.c: true once every thread is ours, and stopped. */
bool process_advance_attach(struct process *process);

/* launch.c */
struct process *process_create_starting(struct target *target, pid_t pid);
void process_advance_start(struct process *process);
void process_fail_start(struct process *process, struct ptrace_event end);

/* leave.c */
void process_release(struct process *process);
void process_advance_sharing(struct process *process);

/* The client no longer sees the process's clone children, or the process if it is one. */
void process_dismiss_clone_children(struct process *process);
