#include "target/debug/attach.h"

#include "base/cleanup.h"
#include "target/debug/leave.h"
#include "target/debug/orders.h"
#include "target/debug/process.h"
#include "target/linux/front.h"
#include "target/linux/proc.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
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

static bool is_known(const struct tracer *tracer, pid_t tid)
{
    return tracer_find_thread(tracer, tid) || map_get(&tracer->early, (uint64_t)tid);
}

/* Each thread's record is made first, since one that was seized without would freeze at its first event. */
static int seize_unknown(struct process *process, pid_array *tids, pid_t *refused)
{
    struct thread *last_known = process->last_thread;
    size_t listed = TAKE(tids->count, 0), next_seized = 0;
    int error = 0;
    for (size_t i = 0; i < listed && error == 0; i++) {
        if (is_known(tracer_of(process->target), tids->items[i]))
            continue;
        if (thread_create(process, tids->items[i], THREAD_RUNNING))
            tids->items[tids->count++] = tids->items[i];
        else
            error = ENOMEM;
    }
    if (error != 0)
        tids->count = 0;
    else
        error = ptrace_seize_threads(tids, FOLLOW_EVERYTHING, refused);
    for (struct thread *thread = last_known ? last_known->next : process->threads, *next; thread; thread = next) {
        next = thread->next;
        bool is_seized = next_seized < tids->count && tids->items[next_seized] == lwp(thread);
        next_seized += is_seized;
        if (is_seized)
            thread_halt(thread);
        else
            thread_destroy(thread);
    }
    return error;
}

static enum progress seize_listed(struct process *process, pid_array *tids)
{
    pid_t refused = process->pid;
    int error = seize_unknown(process, tids, &refused);
    if (error != 0)
        return error == EAGAIN ? LOOK_AGAIN : refuse(process->target, process->pid, refused, error);
    if (process->threads)
        return SEIZED;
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

/* A process that we are still leaving, because a thread's transfer goes on, is ours already. */
static bool attach_again(struct target *target, pid_t pid)
{
    struct process *process = target_any_process(target, pid);
    if (!process || process->phase != PROCESS_LEAVING)
        return false;
    process->phase = PROCESS_STARTING;
    process->attached = true;
    process_halt(process);
    return true;
}

/* Neither tracees nor children can be handed to another process. The new name, which is as long as the server's, keeps
 * the child from what is aimed at the front by name. SIGCHLD wakes the loop, which then finds that the front has gone.
 */
static void split_if_free(struct tracer *tracer)
{
    static const char name[] = "unspool-attach";
    siginfo_t child;
    if (!tracer->may_split || front_pid() || waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0)
        return;
    sigset_t relayed;
    sigfillset(&relayed);
    sigdelset(&relayed, SIGTSTP);
    sigdelset(&relayed, SIGTTIN);
    if (!front_split(&relayed))
        return;
    prctl(PR_SET_NAME, name);
    strncpy(program_invocation_name, name, strlen(program_invocation_name));
    prctl(PR_SET_PDEATHSIG, SIGCHLD);
    raise(SIGCHLD);
    if (!tracer->reads_terminal)
        front_leave_job();
}

pid_t target_attach(struct target *target, pid_t pid)
{
    struct proc_status status;
    struct process *process = NULL;
    buffer_truncate(&target->failure, 0);
    if (attach_again(target, pid))
        return pid;
    if (pid <= 0 || !proc_read_status(pid, &status))
        refuse(target, pid, pid, pid <= 0 || errno == ENOENT ? ESRCH : errno);
    else if (status.process != pid)
        buffer_printf(&target->failure, "cannot attach to process %d: it is a thread of process %d", pid,
                      status.process);
    else if (pid == getpid() || pid == front_pid())
        refuse(target, pid, getpid(), EPERM);
    else if (status.tracer != 0 && ptrace_is_held(pid, true))
        refuse(target, pid, pid, EPERM);
    else
        process = process_create_starting(target, pid, true);
    if (!process)
        return 0;
    split_if_free(tracer_of(target));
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
    if ((leader->state == THREAD_EXITING && !traced(leader)->orders.leave) ||
        (is_awaited_alone && !is_our_tracee(lwp(leader))))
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
