/* A live process. While it runs it is not traced at all. */
#include "target/kinds.h"
#include "target/observe/freeze.h"
#include "target/observe/local.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

enum {
    REHEARSAL_FRAMES = 256,
};

struct observed_process {
    struct process_view view;
    struct freeze freeze;
};

static bool refuse(struct target *target, pid_t pid, pid_t tid, int error)
{
    AUTO_BUFFER struct buffer cause = {0};
    ptrace_explain_refusal(tid, error, &cause);
    return target_fail(target, "cannot attach to process %d: %s", pid, buffer_string(&cause));
}

/* Walks a blocked thread while the process still runs, and discards the result. That opens the files and fills the row
 * cache, which is most of the work that would otherwise be done with the process stopped. */
static void rehearse(struct target *target, pid_t tid)
{
    struct observed_process *process = target->context;
    const struct unspool_arch *arch = process_arch(tid);
    struct unspool_walker *walker = shared_walker();
    struct unspool_registers registers;
    if (!arch || !walker || !halt_peek_registers(tid, arch, &registers) ||
        !local_create_space(target, &process->view, tid, arch) ||
        process_view_update(&process->view, target_space(target)) != STATUS_OK)
        return;
    uint64_t pcs[REHEARSAL_FRAMES];
    unspool_backtrace(walker, target_space(target), &registers, &target->request->walk, pcs, COUNT_OF(pcs));
}

static bool stop(struct target *target)
{
    const struct target_request *request = target->request;
    struct observed_process *process = target->context;
    pid_t only_tid = request->is_interactive ? 0 : (pid_t)request->thread.value;
    if (!freeze_begin(&process->freeze, target->processes->pid, only_tid))
        return refuse(target, target->processes->pid,
                      process->freeze.halt.refused ? process->freeze.halt.refused : target->processes->pid, errno);
    if (target_space(target) && process_memory_is_stale(process->view.memory.fd))
        process_drop_space(target->processes);
    if (!local_take_stop(target, &process->view, &process->freeze.halt))
        return false;
    process_put_first(target->processes, (uint64_t)request->pid);
    return true;
}

static bool resume(struct target *target)
{
    struct observed_process *process = target->context;
    freeze_end(&process->freeze);
    target->state = TARGET_RUNNING;
    return true;
}

static bool interrupt(struct target *target)
{
    if (!halt_live_thread(target->processes->pid)) {
        target->state = TARGET_GONE;
        return true;
    }
    if (target_space(target))
        unspool_space_refresh_generated(target_space(target));
    if (stop(target))
        return true;
    resume(target);
    return false;
}

static void release(struct target *target)
{
    struct observed_process *process = target->context;
    freeze_end(&process->freeze);
}

static void destroy(struct target *target)
{
    struct observed_process *process = target->context;
    process_view_close(&process->view);
    free(process);
}

static const struct follow_ops follow_ops = {.resume = resume, .interrupt = interrupt};
static const struct target_ops ops = {.noun = "a process", .release = release, .close = destroy, .follow = &follow_ops};

bool process_target_open(struct target *target)
{
    const struct target_request *request = target->request;
    struct proc_status status;
    if (!proc_read_status(request->pid, &status))
        return refuse(target, request->pid, request->pid, errno == ENOENT ? ESRCH : errno);
    target->processes->pid = status.process;
    pid_t tid = status.state == 'Z' ? halt_live_thread(target->processes->pid) : request->pid;
    if (!tid)
        return refuse(target, target->processes->pid, target->processes->pid, EPERM);
    if (request->thread.is_given) {
        tid = (pid_t)MIN(request->thread.value, INT_MAX);
        if (!proc_read_status(tid, &status) || status.process != target->processes->pid)
            return target_fail(target, "process %d has no thread %" PRIu64, target->processes->pid,
                               request->thread.value);
    }

    struct observed_process *process = calloc(1, sizeof *process);
    if (!process)
        return target_fail(target, "out of memory");
    process->view.memory.fd = -1;
    target->context = process;
    target->ops = &ops;
    target->need = NEEDED_FOR_WALK;
    rehearse(target, tid);
    return stop(target);
}
