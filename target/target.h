/* The one model of a program, under both the server and the command: a target has processes, and they have threads.
 * Each kind of target supplies the operations of ops.h. Nothing in this layer prints: a function that fails leaves its
 * reason in the target's `failure`. */
#pragma once

#include "base/map.h"
#include "target/cpu.h"
#include "target/snapshot.h"
#include "target/stop.h"

enum {
    SIGNAL_LIMIT = 129,
    HARDWARE_POINT_LIMIT = 32,
    TARGET_THREAD_LIMIT = 1 << 18, /* in a core, a saved trace or a stub's list */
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
    uint64_t tid; /* an RTOS uses addresses */
    struct process *process;
    struct thread *next, *previous;
    enum thread_state state;
    struct intent intent;
    struct stop stop;  /* what the client was last told; STOP_NONE once the thread is resumed */
    bool hidden;       /* the client has yet to hear of it, or it is exiting */
    bool report_clone; /* QThreadOptions */
    bool report_exit;
    struct thread_snapshot *snapshot; /* NULL where the target reads such things on demand */
    void *context;                    /* private to the kind of target, here and below */
};

enum process_phase {
    PROCESS_STARTING, /* being launched or attached */
    PROCESS_DEBUGGED,
    PROCESS_UNANNOUNCED,   /* a child whose fork the client has yet to hear of */
    PROCESS_SHARING_TRAPS, /* not the client's, but it shares memory that has traps, so it is helped past them */
    PROCESS_LEAVING,       /* each thread is detached as it stops */
    PROCESS_DYING,
};

struct process {
    pid_t pid;       /* 0 if there is none, as on a chip */
    pid_t shown_pid; /* the client's name for it; see `process_is_clone_child` */
    struct target *target;
    struct process *next;
    enum process_phase phase;
    bool attached; /* not launched by us, so it is detached rather than killed in the end */
    struct target_cpu cpu;
    struct thread *threads, *last_thread; /* hidden ones included */

    struct unspool_space *space;        /* see space.h; may be NULL */
    struct unspool_accessors accessors; /* what the space was made with */
    uint64_t space_epoch;

    struct hardware_point points[HARDWARE_POINT_LIMIT];
    size_t point_count;
    bool catch_system_calls;
    ARRAY(uint64_t) caught_calls; /* empty for all */

    void *context;
};

/* What the client wants to hear of. Signals have the target's numbers. */
struct target_policy {
    bool non_stop;
    bool report_forks;
    bool report_vforks;
    bool report_execs;
    bool report_threads;
    bool report_none_resumed;
    bool report_signal_at_attach;
    bool children_inherit_points;
    bool shows_clone_children;
    bool report_together;              /* threads that stop at once all get their `stop` from one report */
    bool pass_signal[SIGNAL_LIMIT];    /* delivered without a stop */
    bool discard_signal[SIGNAL_LIMIT]; /* not delivered at detach */
};

/* For a target that the command follows as a whole. */
enum target_state {
    TARGET_STOPPED,
    TARGET_RUNNING,
    TARGET_GONE, /* it exited or was released; its space still gives names */
};

/* How long a trace needs its target stopped. */
enum target_need {
    NEEDED_TO_THE_END,
    NEEDED_FOR_WALK, /* its memory stays readable afterwards */
    NEEDED_FOR_MODULES,
    NEEDED_FOR_NAMES, /* they may take the target's own files */
};

struct target {
    const struct target_ops *ops;
    const struct target_request *request; /* what it was opened with; never NULL */
    struct process *processes;            /* oldest first, in every phase */
    struct map threads;                   /* of all processes, by id */
    uint64_t epoch;                       /* changes whenever a thread runs or memory is written, for caches */
    struct buffer failure;                /* why the last operation failed, as one line */
    ARRAY(char *) warnings;
    size_t warnings_reported;

    enum target_state state;
    enum target_need need;
    bool released;
    bool lacks_exe;  /* a chip's --exe is another build, so the result is not the one that was asked for */
    bool holds_all;  /* from its next stop on, a live process has every thread stopped until it is released */
    int exit_status; /* of a program that ended, as a shell gives it; else -1 */

    struct target_policy policy;
    bool has_client;
    int print_fd; /* where a breakpoint's commands print */
    int terminal; /* our end of the pty of a program whose output goes to the client, or -1 */

    void *context;
};

/* The constructors give NULL when out of memory. Each `context` starts as `context_size` zeroed bytes, which are freed
 * with their owner. `ops` and `request` may be NULL, for a target that can do nothing and for the defaults. */
struct target *target_create(const struct target_ops *ops, const struct target_request *request, size_t context_size);
struct process *target_add_process(struct target *target, pid_t pid, size_t context_size);
struct thread *process_add_thread(struct process *process, uint64_t tid, size_t context_size);
void process_remove_thread(struct thread *thread);
void process_remove_threads(struct process *process);
void target_remove_process(struct process *process);

/* Gives a thread and its snapshot an id that no other has. */
void thread_renumber(struct thread *thread, uint64_t tid);

/* Moves a thread to the front, and keeps the order of the rest. */
void process_put_first(struct process *process, uint64_t tid);

/* Leaves the program as it was found. It happens once, at the latest when the target is destroyed. */
void target_release(struct target *target);

/* Releases the target if it was needed for no more than `done`. */
void target_release_after(struct target *target, enum target_need done);
void target_destroy(struct target *target);

/* Records the reason, unless there is one that has yet to be taken. Returns false, so that a failing function can end
 * with `return target_fail(...)`. */
PRINTF_LIKE(2) bool target_fail(struct target *target, const char *format, ...);

/* Records a line for the trace's warnings, unless it is there already. */
PRINTF_LIKE(2) void target_warn(struct target *target, const char *format, ...);

/* A child of clone that is neither a thread nor a fork is a process of its own, which gdb expects to see as a thread of
 * its parent. */
static inline bool process_is_clone_child(const struct process *process)
{
    return process->shown_pid != process->pid;
}

/* Only what the client may know of: NULL for others, and for clone children. A `pid` of 0 or -1 gives the first
 * process. */
struct process *target_find_process(const struct target *target, pid_t pid);
struct thread *target_find_thread(const struct target *target, uint64_t tid);

/* The visible thread after `thread`, or the first for NULL; NULL at the end. */
struct thread *target_next_thread(const struct target *target, const struct thread *thread);
struct thread *process_next_thread(const struct process *process, const struct thread *thread);

bool target_has_phase(const struct target *target, enum process_phase phase);

/* An id under which /proc still describes the process when its leader has exited. */
pid_t process_live_tid(const struct process *process);
