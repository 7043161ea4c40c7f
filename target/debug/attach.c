/* Seizing every thread of a process that goes on creating them, ending them and even calling exec. */
#include "target/debug/internal.h"
#include "target/debug/launch.h"
#include "target/linux/proc.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    EMPTY_LOOK_LIMIT = 100,
};

enum progress {
    SEIZED,
    LOOK_AGAIN, /* after the kernel's events have been collected */
    REFUSED,    /* the reason is in the target's `failure` */
};

static enum progress refuse(struct target *target, pid_t pid, pid_t tid, int error)
{
    buffer_printf(&target->failure, "cannot attach to process %d: ", pid);
    ptrace_explain_refusal(tid, error, &target->failure);
    return REFUSED;
}

static bool is_ours(pid_t tid)
{
    struct proc_status status;
    return proc_read_status(tid, &status) && status.tracer == getpid() && status.state != 'Z' && status.state != 'X';
}

/* A thread may be ours already. The leader is so if we seized it under the id that it had before its exec. Any other
 * was born to a thread of ours, which will report it. */
static enum progress seize(struct process *process, pid_t tid)
{
    struct thread *thread = thread_create(process, tid, THREAD_STOPPING);
    if (!thread)
        return refuse(process->target, process->pid, tid, ENOMEM);
    int error = ptrace_seize(tid, FOLLOW_EVERYTHING) ? 0 : errno;
    bool was_ours = error != 0 && is_ours(tid);
    if (error == 0 || (was_ours && (error == EAGAIN || tid == process->pid)))
        error = ptrace_interrupt(tid) ? 0 : EAGAIN;
    if (error == 0)
        return SEIZED;
    thread_destroy(thread);
    if (error == EAGAIN)
        return LOOK_AGAIN;
    return error == ESRCH || was_ours ? SEIZED : refuse(process->target, process->pid, tid, error);
}

static enum progress seize_listed(struct process *process, const pid_array *tids)
{
    enum progress progress = SEIZED;
    const struct tracer *tracer = tracer_of(process->target);
    struct seize_limit limit;
    ptrace_limit_seizes(&limit);
    for (size_t i = 0; i < tids->count && progress == SEIZED; i++)
        if (!tracer_find_thread(tracer, tids->items[i]) && !map_get(&tracer->early, (uint64_t)tids->items[i]))
            progress = seize(process, tids->items[i]);
    ptrace_unlimit_seizes(&limit);
    if (progress != SEIZED || process->threads)
        return progress;
    if (proc_is_dead(process->pid))
        return refuse(process->target, process->pid, process->pid, EPERM);
    /* Either an exec has just replaced every thread, or /proc is that of another PID namespace. */
    return ++traced_process(process)->empty_looks < EMPTY_LOOK_LIMIT
               ? LOOK_AGAIN
               : refuse(process->target, process->pid, process->pid, ESRCH);
}

/* After a refusal, the process is on its way out. */
static enum progress seize_new_threads(struct process *process)
{
    pid_array tids = {0};
    enum progress progress = proc_list_threads(process->pid, &tids)
                                 ? seize_listed(process, &tids)
                                 : refuse(process->target, process->pid, process->pid, errno == ENOENT ? ESRCH : errno);
    free(tids.items);
    tracer_of(process->target)->sweep_owed |= progress == LOOK_AGAIN;
    if (progress == REFUSED)
        process_release(process);
    return progress;
}

pid_t target_attach(struct target *target, pid_t pid)
{
    struct proc_status status;
    struct process *process = NULL;
    buffer_truncate(&target->failure, 0);
    if (pid <= 0 || !proc_read_status(pid, &status))
        refuse(target, pid, pid, pid <= 0 || errno == ENOENT ? ESRCH : errno);
    else if (status.process != pid)
        buffer_printf(&target->failure, "cannot attach to process %d: it is a thread of process %d", pid,
                      status.process);
    else if (status.tracer != 0)
        refuse(target, pid, pid, EPERM);
    else
        process = process_create_starting(target, pid);
    if (!process)
        return 0;
    process->attached = true;
    return seize_new_threads(process) == REFUSED ? 0 : pid;
}

/* A leader that has died may never be heard of again, and an exec gives its id to a thread that is not ours. */
static void forget_lost_leader(struct process *process)
{
    struct thread *leader = tracer_find_thread(tracer_of(process->target), process->pid);
    if (!leader || leader->process != process)
        return;
    bool is_awaited_alone =
        leader->state == THREAD_STOPPING && traced_process(process)->thread_counts[THREAD_STOPPING] == 1;
    if (leader->state == THREAD_EXITING || (is_awaited_alone && !is_ours(lwp(leader))))
        thread_destroy(leader);
}

/* A thread that was in the middle of a clone when it was seized leaves a child that only another look finds. */
bool process_advance_attach(struct process *process)
{
    forget_lost_leader(process);
    if (!process_is_still(process) || seize_new_threads(process) != SEIZED || !process_is_still(process) ||
        !process->cpu.arch)
        return false;
    struct trap_table *table = traps_of(process);
    tracee_memory_close(&table->memory);
    (void)!tracee_memory_open(&table->memory, process_live_tid(process));
    return process_next_thread(process, NULL) != NULL;
}
