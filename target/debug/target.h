/* The processes that one client debugs, their threads, and what the client may ask of them. Nothing here waits for the
 * program: a request records an intent, `target_reconcile` acts on it, and stops queue up for `target_take_stop`. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "target/linux/host.h"
#include "target/linux/memory.h"

enum {
    SIGNAL_LIMIT = 129,
    HARDWARE_POINT_LIMIT = 32,
};

enum stop_kind {
    STOP_NONE,        /* stopped because the others were, or because the client asked */
    STOP_STARTED,     /* launched */
    STOP_ATTACHED,    /* or found running by a new client */
    STOP_INTERRUPT,   /* the user's ^C; the program gets no signal */
    STOP_SIGNAL,      /* `value` is the host's number */
    STOP_JOB_CONTROL, /* the stop signal in `value` has taken effect */
    STOP_STEP,
    STOP_BREAKPOINT, /* `address` is the pc, here and in the next */
    STOP_HARDWARE_BREAKPOINT,
    STOP_WATCHPOINT,        /* `value` is an `enum point_kind`, and `address` is inside the point */
    STOP_SYSTEM_CALL_ENTRY, /* `value` is the call, here and in the next */
    STOP_SYSTEM_CALL_RETURN,
    STOP_FORK, /* `value` is the child, here and in the next two */
    STOP_VFORK,
    STOP_CLONE,
    STOP_VFORK_DONE,
    STOP_EXEC,
    STOP_THREAD_CREATED,
    STOP_THREAD_EXITED, /* `value` is the exit code, here and in the next; from here on the thread is gone */
    STOP_EXITED,
    STOP_KILLED,      /* `value` is the signal */
    STOP_NONE_RESUMED /* every thread that the client resumed has exited */
};

struct stop {
    enum stop_kind kind;
    pid_t pid;
    pid_t tid;
    int value;
    uint64_t address;
};

/* Whether the thread is still there. */
static inline bool stop_has_thread(const struct stop *stop)
{
    return stop->kind < STOP_THREAD_EXITED;
}

static inline bool stop_names_child(const struct stop *stop)
{
    return stop->kind == STOP_FORK || stop->kind == STOP_VFORK || stop->kind == STOP_CLONE;
}

enum intent_kind {
    INTENT_STAY, /* the client knows that it is stopped */
    INTENT_CONTINUE,
    INTENT_STEP,
    INTENT_STOP, /* non-stop mode: stop, and say so */
};

struct intent {
    enum intent_kind kind;
    struct range range; /* keep stepping while the pc is in here */
};

enum thread_state {
    THREAD_STOPPED,
    THREAD_RUNNING,
    THREAD_STOPPING, /* interrupted, or new: a stop is on its way */
    THREAD_VFORKING, /* cannot be stopped, and runs no code, until its child lets go of their memory */
    THREAD_EXITING,
    THREAD_STATE_COUNT,
};

struct thread {
    pid_t tid;
    struct process *process;
    struct thread *next, *previous;
    enum thread_state state;
    struct intent intent;
    struct stop stop; /* what the client was last told; STOP_NONE once the thread is resumed */
    struct regcache registers;
    bool hidden;       /* the client has yet to hear of it, or it is exiting */
    bool report_clone; /* QThreadOptions */
    bool report_exit;
    struct motion *motion; /* private to target/debug */
};

enum process_phase {
    PROCESS_STARTING, /* being launched or attached */
    PROCESS_DEBUGGED,
    PROCESS_UNANNOUNCED, /* a child whose fork the client has yet to hear of */
    PROCESS_STOWAWAY,    /* not the client's, but it shares memory that has traps, so it is helped past them */
    PROCESS_LEAVING,     /* each thread is detached as it stops */
    PROCESS_DYING,
};

enum job_control {
    JOB_RUNNING,
    JOB_STOPPED,
    JOB_OVERRIDDEN, /* stopped as far as its parent knows, but the client has resumed it */
};

struct process {
    pid_t pid;
    pid_t shown_pid; /* the client's name for it; see `process_is_guest` */
    struct target *target;
    struct process *next;
    enum process_phase phase;
    enum job_control job;
    bool attached; /* not launched by us, so it is detached rather than killed in the end */
    struct host_cpu cpu;
    struct address_space *space;
    struct thread *threads, *last_thread; /* oldest first, hidden ones included */
    size_t thread_counts[THREAD_STATE_COUNT];
    bool ending;             /* all its threads are going, by exit or exec */
    unsigned execs_to_start; /* the shell, the wrapper and the program */
    unsigned empty_looks;    /* at its threads during an attach, which found none to seize */
    int start_report;        /* where a launched child says why it could not exec, or -1 */

    struct hardware_point points[HARDWARE_POINT_LIMIT];
    size_t point_count;
    unsigned point_generation;

    bool catch_system_calls;
    ARRAY(uint64_t) caught_calls; /* empty for all */

    /* What a higher layer knows about the program. It is released at exec and with the process. */
    void *annex;
    void (*release_annex)(void *annex);
};

/* What the client wants to hear of. Signals have the host's numbers. */
struct target_policy {
    bool non_stop;
    bool report_forks;
    bool report_vforks;
    bool report_execs;
    bool report_threads;
    bool report_none_resumed;
    bool report_signal_at_attach;
    bool children_inherit_points;
    bool shows_guests;
    bool report_together;              /* threads that stop at once all get their `stop` from one report */
    bool pass_signal[SIGNAL_LIMIT];    /* delivered without a stop */
    bool discard_signal[SIGNAL_LIMIT]; /* not delivered at detach */
};

struct target {
    struct tracer *tracer;
    struct target *next;
    struct process *processes; /* oldest first, in every phase */
    struct target_policy policy;
    bool has_client;
    int print_fd;              /* where a breakpoint's commands print */
    uint64_t epoch;            /* changes whenever a thread runs or memory is written, for caches */
    struct buffer failure;     /* why the last launch or attach failed, as one line */
    int terminal;              /* our end of the pty of a program whose output goes to the client, or -1 */
    struct schedule *schedule; /* private to target/debug */
};

/* A child of clone that is neither a thread nor a fork is a process of its own, which gdb expects to see as a thread of
 * its parent. */
static inline bool process_is_guest(const struct process *process)
{
    return process->shown_pid != process->pid;
}

/* Only what the client may know of: NULL for others, and for guests. A `pid` of 0 or -1 gives the first process. */
struct process *target_find_process(const struct target *target, pid_t pid);
struct thread *target_find_thread(const struct target *target, pid_t tid);

/* The visible thread after `thread`, or the first for NULL; NULL at the end. */
struct thread *target_next_thread(const struct target *target, const struct thread *thread);
struct thread *process_next_thread(const struct process *process, const struct thread *thread);

/* An id under which /proc still describes the process when its leader has exited. */
pid_t process_live_tid(const struct process *process);

/* Memory as the program has it without our traps. A read gives the count of leading bytes that it got. */
size_t process_read(struct process *process, uint64_t address, void *bytes, size_t size);
MUST_CHECK bool process_write(struct process *process, uint64_t address, const void *bytes, size_t size);
struct unspool_memory process_memory(struct process *process);

/* A process's registers in the order of its target description, which numbers them. NULL past the last. */
const struct register_info *process_register(const struct process *process, unsigned number);
