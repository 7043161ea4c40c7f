/* What /proc says about a process. Any thread's id serves as `pid`, and only a live thread's does once the leader has
 * exited. A function that gives false leaves the cause in errno. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>
#include <unspool/space.h>

enum {
    PROC_NAME_SIZE = 64,
    PROC_FILE_LIMIT = 256 << 20,
};

/* Opens /proc/PID/NAME, close-on-exec; -1 on failure. */
int proc_open(pid_t pid, const char *name, int flags);

/* Append the contents of /proc/PID/NAME, or where that link leads ("exe", "cwd"). */
MUST_CHECK bool proc_read(pid_t pid, const char *name, struct buffer *out);
MUST_CHECK bool proc_read_link(pid_t pid, const char *name, struct buffer *out);

/* Appends the path of the program, without any " (deleted)". */
MUST_CHECK bool proc_program_path(pid_t pid, struct buffer *out);

/* A process that clears its dumpable flag can no longer have its memory, map or program opened, even by its tracer. So
 * these are opened now, and `proc_open` falls back on them. Call it after each exec. */
void proc_keep_open(pid_t pid);
void proc_close_kept(pid_t pid);

/* Bit n - 1 stands for signal n. */
struct proc_signals {
    uint64_t words[2];
};

static inline bool proc_signals_hold(const struct proc_signals *signals, int signal)
{
    return signal > 0 && signal <= 128 && signals->words[(signal - 1) / 64] >> (signal - 1) % 64 & 1;
}

struct proc_status {
    char state; /* R, S, D, T, t, Z or X */
    pid_t process;
    pid_t parent;
    pid_t tracer;
    pid_t inner_id; /* the thread's, in its own pid namespace */
    uid_t uid, effective_uid;
    gid_t gid, effective_gid;
    unsigned seccomp_mode;
    unsigned seccomp_filters;
    unsigned thread_count;
    unsigned sleeps;      /* how often it has left a CPU of its own accord, */
    unsigned preemptions; /* and otherwise */
    struct proc_signals blocked, ignored, caught;
    struct proc_signals pending; /* for the whole process */
    bool has_unhandled_signal;   /* one with no handler is pending for any thread, and this one does not block it */
    bool has_caught_signal;      /* one is pending whose handler the thread would run */
};

MUST_CHECK bool proc_read_status(pid_t tid, struct proc_status *status);

/* What one cheap read says of a thread. */
struct proc_thread {
    char state;
    pid_t parent;
    char name[PROC_NAME_SIZE];
    bool is_kernel_thread;
    bool is_kernel_worker; /* it belongs to a program, but runs only the kernel's code, as for io_uring */
};

MUST_CHECK bool proc_read_thread(pid_t tid, struct proc_thread *thread);

/* Keeps a process's directory of threads open, or none for 0. That only makes reading about each of them faster. */
void proc_focus_on(pid_t pid);

/* A number that changes whenever a blocked thread runs; 0 if it is not known. `schedule` is its schedstat, or -1. */
int proc_open_schedule(pid_t tid);
uint64_t proc_count_turns(pid_t tid, int schedule);

/* The time that a process's threads have spent on a CPU, but for turns that are not yet over. It is 0 where that is not
 * known, or the kernel's clock is too coarse to show every turn. */
uint64_t proc_cpu_time(pid_t pid);

/* The kernel's function in which the thread sleeps; empty if it is not known. */
void proc_wait_channel(pid_t tid, char *name, size_t size);

/* The child of a process that has one thread and one child; else 0. */
pid_t proc_only_child(pid_t pid);

/* Where a blocked or stopped thread entered the kernel. */
struct proc_call {
    bool in_call; /* else only `sp` and `pc` are known */
    uint64_t number;
    uint64_t arguments[6];
    uint64_t sp;
    uint64_t pc;
};

/* False for a thread that is running, too. */
MUST_CHECK bool proc_read_call(pid_t tid, struct proc_call *call);

/* True for a zombie too. */
bool proc_is_dead(pid_t tid);

/* A thread of `pid` that has not exited, as its leader may have; or 0. */
pid_t proc_live_thread(pid_t pid);

/* Empty if the thread has gone. */
void proc_thread_name(pid_t pid, pid_t tid, char name[PROC_NAME_SIZE]);

typedef ARRAY(pid_t) pid_array;

/* These replace the contents of `ids`. The leader is the first thread. */
MUST_CHECK bool proc_list_threads(pid_t pid, pid_array *ids);
MUST_CHECK bool proc_list_processes(pid_array *ids);
MUST_CHECK bool proc_list_descriptors(pid_t pid, pid_array *ids); /* but for 0 */

/* Appends the live descendants of those processes, each after its parent. We and ours are left out. */
MUST_CHECK bool proc_add_descendants(pid_array *ids);

/* The memory map in address order. Paths point into `text`, and keep any " (deleted)". Starts zeroed. */
struct proc_maps {
    ARRAY(struct unspool_mapping) mappings;
    struct buffer text;
};

MUST_CHECK bool proc_read_maps(pid_t pid, struct proc_maps *maps);

/* Fills `mappings` from `text`, which it changes. */
MUST_CHECK bool proc_maps_parse(struct proc_maps *maps);
void proc_maps_free(struct proc_maps *maps);
