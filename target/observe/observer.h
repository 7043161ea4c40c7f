/* The ptrace loop of everything that only looks: it keeps traced threads running as they would alone, and stops those
 * that its client asks for. The thread that calls it is the tracer, and has SIGCHLD blocked, as every other must. There
 * can be one in a process, since it waits for any child.
 *
 * To detach from a thread takes a stop, which would wake it. The kernel needs none when the tracer exits, so that is
 * how most threads are let go. */
#pragma once

#include "base/map.h"
#include "target/linux/restart.h"

enum {
    OBSERVE_EVERYTHING = TRACEE_FOLLOW_THREADS | TRACEE_FOLLOW_FORKS | TRACEE_FOLLOW_EXEC,
    OBSERVER_HINTS = 16,
};

/* Why a thread is likely to have the next event. Each kind has its own list, so that none crowds another out. */
enum hint {
    HINT_DUE,    /* it is new, or has been asked to stop */
    HINT_PARENT, /* it has started a thread or a process */
    HINT_RECENT,
    HINT_KINDS,
};

/* A request for a thread has failed, and what was under way is taken up again at a later turn. */
enum stall {
    STALL_NONE,
    STALL_ARRIVING,
    STALL_DEPARTING,
};

struct observed_thread {
    pid_t tid;
    pid_t pid;
    struct ptrace_event event; /* its latest */
    bool is_held;
    bool is_wanted;     /* it has been asked to stop, and has yet to for that reason */
    bool is_stuck;      /* it was wanted, and nobody waits for it any more */
    bool watches_calls; /* the client sets this to hear of its system calls */
    void *context;      /* the client's */

    enum stall stall;
    unsigned failures;
    bool is_followed;
    bool is_in_call;
    bool is_bound_for_entry; /* it was resumed so that it stops on its way into a system call */
    bool has_leak_checker;
    bool is_dismissed; /* it is detached at its next stop, whatever it is doing */
    bool is_detaching;
    struct target_cpu cpu;
    struct regcache registers;
    struct restart restart;
};

/* Only the first function is required. */
struct observer_client {
    /* Hears of each stop, and gives true to keep the thread held. One that is wanted stops until it is kept or
     * `observed_thread_is_halted`. */
    bool (*keeps)(void *context, struct observed_thread *thread);
    /* The thread has ended or been detached, or its `event` is the exec that makes a new thread of it. */
    void (*loses)(void *context, struct observed_thread *thread);
    /* One of `awaited` has been sent to us. */
    void (*signalled)(void *context, const siginfo_t *info);
    void *context;
};

struct observer {
    struct observer_client client;
    sigset_t awaited; /* the client may add signals that it has blocked */
    struct map threads;
    pid_t root;      /* the client may name a process, whose end sets `exit_status` */
    int exit_status; /* as a shell gives it; -1 until then */
    int error;       /* the errno for which a thread could not be kept running; the client must then leave */
    pid_t refused;   /* the thread that could not be seized */

    pid_t hints[HINT_KINDS][OBSERVER_HINTS]; /* the latest first; 0 is a gap */
    bool is_sweep_owed;
    uint64_t sweep_ns;
    uint64_t deadline_ns;
    bool has_seen_leak_checker;
    bool has_starting_checker; /* some thread is held where it starts one */
    bool is_leaving;
};

void observer_init(struct observer *observer, struct observer_client client);

/* Begins to trace `only` those threads of a process, or for NULL all that it has and all that it starts, threads and
 * processes alike. None is stopped. False with errno. */
MUST_CHECK bool observer_attach(struct observer *observer, pid_t pid, const pid_array *only);

/* Takes in what has happened, or else sleeps until something does, a signal handler runs, or `until_ns` comes. */
void observer_serve(struct observer *observer, uint64_t until_ns);

/* Asks a thread to stop. False if it is held, or could not be asked. */
bool observer_want(struct observer *observer, struct observed_thread *thread);

struct stopped_thread {
    pid_t tid;
    bool is_stopped;                 /* else it has gone, or is stuck in the kernel */
    bool is_cut;                     /* it is in a call that will be made again */
    const struct unspool_arch *arch; /* NULL for a CPU that this build does not know */
    struct unspool_registers registers;
};

/* Stops the threads whose ids are given, which the client must keep, and fills in the rest. */
void observer_halt(struct observer *observer, struct stopped_thread *threads, size_t count);

/* Lets a held thread go on, with any signal that its `event` names. It may be freed. */
void observer_resume(struct observer *observer, struct observed_thread *thread);
void observer_resume_halted(struct observer *observer);

/* Lets go of held threads, and of others as they stop; the client hears of no more stops. It gives true once the tracer
 * can exit unnoticed, and false if at `until_ns` a thread is still in a call that we are finishing for it. */
bool observer_leave(struct observer *observer, uint64_t until_ns);

/* Ends such calls with the count that they have reached, and frees everything. */
void observer_finish(struct observer *observer);

static inline struct observed_thread *observer_thread(const struct observer *observer, pid_t tid)
{
    return map_get(&observer->threads, (uint64_t)tid);
}

/* Whether it has stopped for no reason of its own. */
static inline bool observed_thread_is_halted(const struct observed_thread *thread)
{
    return thread->event.kind == TRACEE_INTERRUPTED || thread->event.kind == TRACEE_GROUP_STOP;
}

static inline bool observed_thread_has_ended(const struct observed_thread *thread)
{
    return thread->event.kind == TRACEE_EXITED || thread->event.kind == TRACEE_KILLED;
}

/* Of a thread in a stop. Afterwards `cpu.arch` is NULL only for a CPU that this build does not know. */
MUST_CHECK bool observed_thread_registers(struct observed_thread *thread, struct unspool_registers *registers);
