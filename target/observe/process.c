/* A live process. It is traced only while threads of it have to be held. */
#include "target/kinds.h"
#include "target/observe/capture.h"
#include "target/observe/freeze.h"
#include "target/ops.h"
#include "target/request.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    GENTLE_ATTEMPTS = 8, /* after which a process that keeps calling exec is stopped whole */
    ATTEMPT_LIMIT = 1000,
};

struct observed_process {
    struct capture capture;
    ARRAY(struct freeze) freezes;
    sigset_t usual_mask;
};

/* Ctrl-Z would leave the threads held. */
static bool stop_threads(struct target *target, struct stopped_thread *threads, size_t count)
{
    struct observed_process *process = target->context;
    pid_t pid = target->processes->pid;
    struct freeze *freeze = ARRAY_PUSH(&process->freezes);
    if (!freeze)
        return target_fail(target, "out of memory");
    freeze->wants_floats = target->holds_all || target->request->is_interactive;
    freeze->errand = process->capture.errand;
    sigset_t suspend;
    sigemptyset(&suspend);
    sigaddset(&suspend, SIGTSTP);
    if (!target->request->is_interactive)
        sigprocmask(SIG_BLOCK, &suspend, NULL);
    AUTO_BUFFER struct buffer refusal = {0};
    if (freeze_begin(freeze, pid, threads, count, &refusal))
        return true;
    process->freezes.count--;
    return target_fail(target, "cannot attach to process %d: %s", pid, buffer_string(&refusal));
}

static void let_go(struct target *target)
{
    struct observed_process *process = target->context;
    while (process->freezes.count)
        freeze_end(&process->freezes.items[--process->freezes.count]);
    if (!target->request->is_interactive)
        sigprocmask(SIG_SETMASK, &process->usual_mask, NULL);
}

/* Under a debugger the code may hold traps, and any thread be in the middle of something. */
static bool is_free(struct target *target, pid_t tid)
{
    return !ptrace_is_held(tid, false) || capture_refuse(target, target->processes->pid, tid, EPERM);
}

static bool take_snapshot(struct target *target)
{
    const struct target_request *request = target->request;
    struct observed_process *process = target->context;
    pid_t pid = target->processes->pid, only_tid = request->is_interactive ? 0 : (pid_t)request->thread.value;
    enum capture_result result = CAPTURE_OVERTAKEN;
    for (int attempt = 0; result == CAPTURE_OVERTAKEN; attempt++) {
        let_go(target);
        pid_t tid = only_tid ? only_tid : proc_live_thread(pid);
        if (attempt == ATTEMPT_LIMIT || !tid || (only_tid && proc_is_dead(tid)))
            return target_fail(target, "%s %d has exited", only_tid ? "thread" : "process", only_tid ? only_tid : pid);
        process->capture.let_go = request->is_interactive || target->holds_all ? NULL : let_go;
        process->capture.stops_all = request->needs_registers || target->holds_all || attempt >= GENTLE_ATTEMPTS;
        result = is_free(target, tid) ? capture_process(&process->capture, pid, only_tid) : CAPTURE_FAILED;
    }
    if (result == CAPTURE_FAILED)
        let_go(target);
    else
        process_put_first(target->processes, (uint64_t)request->pid);
    return result == CAPTURE_TAKEN;
}

static bool resume(struct target *target)
{
    let_go(target);
    target->state = TARGET_RUNNING;
    return true;
}

static bool interrupt(struct target *target)
{
    if (proc_live_thread(target->processes->pid))
        return take_snapshot(target);
    target->state = TARGET_GONE;
    return true;
}

static void destroy(struct target *target)
{
    struct observed_process *process = target->context;
    capture_free(&process->capture);
    free(process->freezes.items);
    free(process);
}

static void complete(struct thread *thread)
{
    capture_complete_thread(&((struct observed_process *)thread->process->target->context)->capture, thread);
}

static bool read_other_register(struct thread *thread, const struct register_info *info, void *bytes)
{
    const struct observed_process *process = thread->process->target->context;
    for (size_t i = 0; i < process->freezes.count; i++)
        if (float_registers_find(&process->freezes.items[i].floats, thread->tid, info, bytes))
            return true;
    return false;
}

static const struct follow_ops follow_ops = {.resume = resume, .interrupt = interrupt, .complete = complete};
static const struct target_ops ops = {.noun = "a process",
                                      .read_other_register = read_other_register,
                                      .release = let_go,
                                      .close = destroy,
                                      .follow = &follow_ops};

static bool find_process(struct target *target)
{
    const struct target_request *request = target->request;
    struct proc_status status;
    struct proc_thread thread;
    if (!proc_read_status(request->pid, &status))
        return capture_refuse(target, request->pid, request->pid, errno == ENOENT ? ESRCH : errno);
    pid_t pid = target->processes->pid = status.process;
    if (!proc_live_thread(pid) || pid == getpid() || (proc_read_thread(pid, &thread) && thread.is_kernel_thread))
        return capture_refuse(target, pid, pid, EPERM);
    return !request->thread.is_given ||
           (proc_read_status((pid_t)MIN(request->thread.value, INT_MAX), &status) && status.process == pid) ||
           target_fail(target, "process %d has no thread %" PRIu64, pid, request->thread.value);
}

bool process_target_open(struct target *target)
{
    if (!find_process(target))
        return false;
    struct observed_process *process = calloc(1, sizeof *process);
    if (!process)
        return target_fail(target, "out of memory");
    capture_init(&process->capture, target, stop_threads, let_go);
    sigprocmask(SIG_BLOCK, NULL, &process->usual_mask);
    target->context = process;
    target->ops = &ops;
    target->need = NEEDED_FOR_WALK;
    return take_snapshot(target);
}
