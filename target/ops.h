/* What each kind of target can do. A member is NULL where the target cannot, or does not know. Inside a group, all are
 * there unless they say otherwise. A function that gives false or -1 sets errno. */
#pragma once

#include "target/target.h"

struct breakpoint_script;
struct launch_settings;
struct proc_maps;

/* Changing a stopped program. */
struct write_ops {
    bool (*memory)(struct process *process, uint64_t address, const void *bytes, size_t size);

    /* Sets `count` registers from number `first` of the target description on, with bytes as `read_register` gives
     * them. With `ends_call`, moving the pc also keeps the kernel from restarting a system call. */
    bool (*registers)(struct thread *thread, unsigned first, unsigned count, const uint8_t *bytes, bool ends_call);
    bool (*pc)(struct thread *thread, uint64_t address);

    /* The whole state of the registers, in a form that only the same target understands. */
    bool (*save_registers)(struct thread *thread, struct buffer *state);
    bool (*restore_registers)(struct thread *thread, struct span state);
    bool (*siginfo)(struct thread *thread, struct span siginfo);

    /* Anonymous memory, got by making a stopped thread call the kernel. `protection` is as for mmap, and `hint` may be
     * 0. */
    bool (*map_memory)(struct thread *thread, uint64_t hint, uint64_t size, int protection, uint64_t *address);
    bool (*unmap_memory)(struct thread *thread, uint64_t address, uint64_t size);
};

/* Running and stopping single threads for a debugger. Nothing here waits for the program: a request records an intent,
 * `reconcile` acts on it, and stops queue up for `take_stop`. All-stop and non-stop are two policies over those. */
struct run_ops {
    /* Records what the client wants of a thread that it knows to be stopped. `signal` is delivered first, unless 0. */
    void (*resume)(struct thread *thread, struct intent intent, int signal);

    /* Lets every thread go on as if there were no debugger: with its signals, and subject to job control. */
    void (*run_on)(struct process *process);

    /* Non-stop mode: stops a thread that the client has resumed, which then reports `reason`. */
    void (*request_stop)(struct thread *thread, enum stop_kind reason);

    /* The user's ^C. It works whatever the program does with SIGINT, which is never sent. */
    void (*interrupt)(struct target *target);

    /* Stops and resumes threads until their states agree with their intents. Call it on every turn of the loop. */
    void (*reconcile)(struct target *target);

    /* The next stop to tell the client of. In all-stop mode there is none until every thread has stopped, and taking
     * it ends every intent. */
    bool (*take_stop)(struct target *target, struct stop *stop);

    /* Whether a stop is queued, or can come without the client resuming anything more. */
    bool (*expects_stop)(const struct target *target);

    /* Non-stop mode: queues again the stop of every thread that the client is meant to know as stopped. */
    void (*repeat_stops)(struct target *target);

    /* Non-stop mode: in a process that has not run since the attach, resumes the threads with nothing to report. */
    void (*resume_bystanders)(struct target *target);

    /* Stops every thread without changing its intent, until `unpause`. True once they have all stopped. */
    bool (*pause)(struct target *target);
    void (*unpause)(struct target *target);

    /* In a paused target: ends every intent, as taking a stop would. */
    void (*stay)(struct target *target);

    /* Takes back the traps, debug registers and scratch pages of a process in a paused target, and lets it go with the
     * signals that it is owed. */
    void (*detach)(struct process *process);

    /* If that process (any, for 0) has ended and the client has yet to hear of it, it now never will. */
    bool (*forget_ended)(struct target *target, pid_t pid);

    /* The process goes away later, without a stop. */
    void (*kill)(struct process *process);

    /* The client has gone: every breakpoint goes too, and whatever was running or attached runs on. */
    void (*abandon)(struct target *target);
};

/* The client's breakpoints and watchpoints. Inserting one twice, or removing one that is not there, is no error. */
struct point_ops {
    /* Takes over the script on success. `kind` is the Z0 packet's. */
    enum status (*insert_breakpoint)(struct process *process, uint64_t address, unsigned kind,
                                     struct breakpoint_script *script);
    void (*remove_breakpoint)(struct process *process, uint64_t address);

    /* These apply to every thread, present and future. The target must be paused. STATUS_UNSUPPORTED is for a kind
     * that the CPU lacks, and STATUS_OVER_BUDGET for a point that does not fit. */
    enum status (*check_hardware)(const struct target_cpu *cpu, const struct hardware_point *points, size_t count);
    enum status (*insert_hardware)(struct process *process, struct hardware_point point);
    void (*remove_hardware)(struct process *process, struct hardware_point point);
};

/* Getting more processes from this machine, whose files are then the client's too. Both ways give the id of a process
 * in PROCESS_STARTING, or 0. It later becomes PROCESS_DEBUGGED with every thread stopped, or goes away. The reason for
 * a failure is in the target's `failure`. */
struct start_ops {
    pid_t (*launch)(struct target *target, const struct launch_settings *settings, char *const *command);
    pid_t (*attach)(struct target *target, pid_t pid);
    bool (*is_starting)(const struct target *target, pid_t pid);
};

/* Running and stopping the whole target for the command, which waits. These set the target's `state`, and on false its
 * `failure`. */
struct follow_ops {
    bool (*resume)(struct target *target);

    /* Leads to TARGET_STOPPED, with fresh threads and mappings, or else to TARGET_GONE. */
    bool (*interrupt)(struct target *target);

    /* Serves a running target until it stops or ends by itself (then as `interrupt`), until `timeout_ms` has passed
     * (-1: never), or until a signal handler has run. NULL if it never stops by itself. */
    bool (*wait)(struct target *target, int timeout_ms);

    /* Stops a thread that was looked at where it lay, if it can, so that its snapshot has every register. May be NULL.
     */
    void (*complete)(struct thread *thread);

    /* Ends a program that we started. NULL for any other. */
    void (*kill)(struct target *target);
};

/* Call these through inspect.h and space.h, which know what to do without them. */
struct target_ops {
    const char *noun; /* for a refusal, as in "a core cannot run" */

    /* Memory as the program has it without our traps. Gives the count of leading bytes that it got. */
    size_t (*read)(struct process *process, uint64_t address, void *bytes, size_t size);

    /* `info->bits / 8` bytes in the CPU's order. */
    bool (*read_register)(struct thread *thread, const struct register_info *info, void *bytes);

    /* The same for those that a snapshot leaves out, where there is no `read_register`. */
    bool (*read_other_register)(struct thread *thread, const struct register_info *info, void *bytes);

    /* These two are required of a target whose threads have no snapshots. */
    bool (*registers)(struct thread *thread, struct unspool_registers *registers);
    void (*thread_name)(const struct thread *thread, char name[THREAD_NAME_SIZE]);

    /* The value from which the ABI finds thread-local storage, as the program's own code would read it. */
    bool (*thread_pointer)(struct thread *thread, uint64_t *pointer);

    /* These append. The first two are laid out as the program would see them. */
    bool (*siginfo)(const struct thread *thread, struct buffer *out);
    bool (*auxv)(const struct process *process, struct buffer *out);
    bool (*program_path)(const struct process *process, struct buffer *out);

    /* The map as it is now, which lasts until the program runs; or NULL. */
    const struct proc_maps *(*mappings)(struct process *process);

    /* For a target with no `start`: opens for reading the file that its program knows by `path`. */
    int (*open_path)(struct process *process, const char *path);

    /* Makes the process's space, or applies to it what the program has mapped and unmapped since. */
    bool (*update_space)(struct process *process);

    /* Leaves the program as it was found. It is called once, in any state. */
    void (*release)(struct target *target);

    /* Frees what the contexts hold, after the spaces were destroyed. It is also called when opening failed. */
    void (*close)(struct target *target);

    const struct write_ops *write;
    const struct run_ops *run;
    const struct point_ops *points;
    const struct start_ops *start;
    const struct follow_ops *follow;
};
