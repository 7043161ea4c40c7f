/* What the files of target/debug share. */
#pragma once

#include "target/debug/run.h"
#include "target/debug/tracer.h"
#include "target/debug/trap_table.h"
#include "target/linux/ptrace.h"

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
struct passage {
    enum {
        PASSAGE_NONE,
        PASSAGE_OWED,
        PASSAGE_IN_SLOT,  /* or since gone on from there */
        PASSAGE_IN_PLACE, /* the trap is lifted, and every other thread is stopped */
    } stage;
    struct code_point at;
    uint64_t slot;
    struct code_point next;
    bool masked;
    struct ptrace_signal_mask mask;
};

struct motion {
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
    struct passage passage;
};

struct schedule {
    ARRAY(struct stop) stops;
    struct thread *ready, *last_ready; /* stopped threads that may have to move */
    struct thread *passer;             /* passes a trap in place as soon as the others have stopped */
    size_t resumed;                    /* the client's threads whose intent is not to stay */
    pid_t last_started;
    bool paused;
    bool interrupt_wanted;
    bool lost_resumed; /* a resumed thread has exited since the last report */
};

/* How a thread is to leave its stop. */
enum departure {
    DEPART_CONTINUE,
    DEPART_STEP,
    DEPART_TO_SYSTEM_CALL,
    DEPART_NOT_YET,
};

/* process.c. The constructors give NULL when out of memory; a process takes over `space` either way. */
struct process *process_create(struct target *target, pid_t pid, struct address_space *space);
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

/* tracer.c: waits for a thread that is bound to stop at once. False if it has died instead. */
MUST_CHECK bool tracer_await(struct tracer *tracer, pid_t tid, struct ptrace_event *event);
MUST_CHECK bool tracer_take_early(struct tracer *tracer, pid_t tid, struct ptrace_event *event);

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

/* passage.c */
void passage_owe(struct thread *thread, struct code_point at);
enum departure passage_begin(struct thread *thread);

/* Call at every stop, first. True if the stop, or the signal in `info` (which may be NULL), needs nothing more. */
bool passage_end(struct thread *thread, siginfo_t *info);
void passage_cancel(struct thread *thread);

/* scratch.c */
const struct detour *detour_decode(struct process *process, struct trap *trap, struct code_point at);
bool detour_place(struct thread *thread, struct trap *trap, struct code_point at);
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
void process_advance_stowaway(struct process *process);

/* Makes stowaways of the process's guests, or of the process if it is one. */
void process_dismiss_guests(struct process *process);
