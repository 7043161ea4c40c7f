/* A program that we launch. Each stop may be of another of its processes. */
#include "target/observe/program.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "target/kinds.h"
#include "target/observe/capture.h"
#include "target/observe/follow.h"
#include "target/observe/more_registers.h"
#include "target/ops.h"
#include "target/request.h"
#include "target/signals.h"
#include "target/space.h"

#include <stdio.h>
#include <string.h>

enum {
    TRANSFER_PATIENCE_MS = 1000, /* for a descendant's, after which we say why we wait */
};

struct observed_program {
    struct follow follow;
    struct capture capture;
    pid_t focus;        /* the thread whose own stop this is, or 0 */
    uint64_t dump_ns;   /* when the timeout is up; UINT64_MAX for never */
    pid_array undumped; /* the processes that a dump has yet to show, last first */
    char dump_note[64];
};

static bool stop_threads(struct target *target, struct stopped_thread *threads, size_t count)
{
    struct observed_program *program = target->context;
    program->follow.halted_pid = target->processes->pid;
    observer_halt(&program->follow.observer, threads, count);
    return true;
}

static void let_go(struct target *target)
{
    struct observed_program *program = target->context;
    follow_resume(&program->follow, 0);
}

static bool leaves_soon(struct observer *observer)
{
    return observer_leave(observer, clock_ns() + (uint64_t)TRANSFER_PATIENCE_MS * NS_PER_MS);
}

static bool note_state(struct target *target)
{
    struct observed_program *program = target->context;
    struct observer *observer = &program->follow.observer;
    target->state = follow_has_ended(&program->follow) ? TARGET_GONE : TARGET_RUNNING;
    if (target->state == TARGET_GONE) {
        target->exit_status = observer->exit_status;
        target->processes->pid = observer->root;
        if (!observer->is_leaving && !leaves_soon(observer))
            target_warn(target, "waiting for a descendant to finish a transfer, which Ctrl-C would cut short");
    }
    return !observer->error ||
           target_fail(target, "lost track of %s: %s", target->request->program[0], strerror(observer->error));
}

static bool resume(struct target *target)
{
    struct observed_program *program = target->context;
    follow_resume(&program->follow, TAKE(program->focus, 0));
    return note_state(target);
}

/* A process that cannot be looked at, or was killed meanwhile, goes its way, and so may the program as a whole. */
static enum capture_result look_at(struct target *target, pid_t pid, pid_t only_tid)
{
    struct observed_program *program = target->context;
    program->capture.stops_all = program->focus || target->request->needs_registers || target->request->needs_values;
    program->capture.let_go =
        program->focus || target->request->is_interactive || target->request->needs_values ? NULL : let_go;
    enum capture_result result = capture_process(&program->capture, pid, only_tid);
    if (result == CAPTURE_FAILED) {
        target_warn(target, "%s", buffer_string(&target->failure));
        buffer_truncate(&target->failure, 0);
    }
    if (result != CAPTURE_TAKEN)
        resume(target);
    return result;
}

static void set_signal(const struct process *process, struct thread_snapshot *snapshot, const siginfo_t *info)
{
    snapshot_set_signal(snapshot, process->cpu.arch,
                        (struct signal_facts){info->si_signo, true, info->si_code, (uintptr_t)info->si_addr,
                                              (uint32_t)info->si_pid, info->si_uid});
}

/* A signal that its own handler raises waits until that has returned, to the very place. */
static bool is_handling(const struct process *process, const struct thread_snapshot *snapshot,
                        const struct caught_fault *fault, const siginfo_t *fatal)
{
    struct unspool_walker *walker = shared_walker();
    if (!walker)
        return false;
    unspool_walk_begin(walker, process->space, &snapshot->registers,
                       &(struct unspool_walk_options){.max_frames = TARGET_FRAME_LIMIT});
    for (struct unspool_frame frame; unspool_walk_step(walker, &frame);)
        if (frame.exact_pc && frame.pc == fault->pc && frame.sp == fault->sp)
            return frame.method != UNSPOOL_METHOD_REGISTERS ||
                   (fatal && fatal->si_signo == fault->info.si_signo && fatal->si_code <= 0);
    return false;
}

/* Puts first the thread whose handler has led to this end, which is by the signal `fatal` or else by exit. */
static bool show_first_fault(struct target *target, const siginfo_t *fatal)
{
    struct observed_program *program = target->context;
    struct process *process = target->processes;
    for (struct thread *thread = process->threads; thread; thread = thread->next) {
        const struct observed_thread *observed = observer_thread(&program->follow.observer, (pid_t)thread->tid);
        const struct caught_fault *fault = observed ? observed->context : NULL;
        struct thread_snapshot *snapshot = thread->snapshot;
        if (!fault || !is_handling(process, snapshot, fault, fatal))
            continue;
        snprintf(snapshot->note, sizeof snapshot->note, "a handler caught this signal, and then %s%s",
                 fatal ? "came " : "exited", fatal ? process->threads->snapshot->signal : "");
        set_signal(process, snapshot, &fault->info);
        snapshot->is_handling_signal = true;
        process_put_first(process, thread->tid);
        return true;
    }
    return false;
}

/* When a thread exits for its process, the others are already being killed. */
static void show_death(struct target *target, const struct observed_thread *thread)
{
    struct observed_program *program = target->context;
    pid_t tid = program->focus = thread->tid;
    bool exits = thread->event.kind == TRACEE_EXITING;
    siginfo_t fatal;
    if (!exits && !ptrace_get_siginfo(tid, &fatal)) {
        resume(target);
        return;
    }
    if (look_at(target, thread->pid, exits ? tid : 0) != CAPTURE_TAKEN)
        return;
    struct process *process = target->processes;
    process_put_first(process, (uint64_t)tid);
    if (!exits)
        set_signal(process, process->threads->snapshot, &fatal);
    if (process->threads->tid != (uint64_t)tid || (!show_first_fault(target, exits ? NULL : &fatal) && exits))
        resume(target);
}

static int compare_descending(const void *one, const void *other)
{
    return *(const pid_t *)other - *(const pid_t *)one;
}

static void plan_dump(struct target *target)
{
    struct observed_program *program = target->context;
    const struct observer *observer = &program->follow.observer;
    if (TAKE(program->follow.is_dump_wanted, false)) {
        snprintf(program->dump_note, sizeof program->dump_note, "shown for SIGQUIT; the program runs on");
    } else if (clock_ns() >= program->dump_ns) {
        snprintf(program->dump_note, sizeof program->dump_note, "shown after %g s; the program runs on",
                 target->request->timeout);
        program->dump_ns = UINT64_MAX;
    } else {
        return;
    }
    pid_array *pids = &program->undumped;
    size_t position = pids->count = 0;
    for (const struct observed_thread *thread; (thread = map_next(&observer->threads, &position));)
        if (thread->tid == thread->pid && thread->pid != observer->root)
            (void)!ARRAY_ADD(pids, thread->pid);
    if (pids->count)
        qsort(pids->items, pids->count, sizeof *pids->items, compare_descending);
    (void)!ARRAY_ADD(pids, observer->root);
}

static void show_next_of_dump(struct target *target)
{
    struct observed_program *program = target->context;
    if (look_at(target, program->undumped.items[--program->undumped.count], 0) != CAPTURE_TAKEN)
        return;
    struct thread_snapshot *first = target->processes->threads->snapshot;
    if (!first->note[0])
        snprintf(first->note, sizeof first->note, "%s", program->dump_note);
}

static bool wait_for_stop(struct target *target, int timeout_ms)
{
    struct observed_program *program = target->context;
    uint64_t until_ns = timeout_ms < 0 ? UINT64_MAX : clock_ns() + (uint64_t)timeout_ms * NS_PER_MS;
    do {
        const struct observed_thread *dying =
            follow_serve(&program->follow, program->undumped.count ? 0 : MIN(until_ns, program->dump_ns));
        if (!note_state(target))
            return false;
        plan_dump(target);
        if (dying && target->state == TARGET_RUNNING)
            show_death(target, dying);
        else if (program->undumped.count && target->state == TARGET_RUNNING)
            show_next_of_dump(target);
    } while (timeout_ms < 0 && target->state == TARGET_RUNNING);
    return true;
}

/* It may be on its way out, or into another program. */
static bool interrupt(struct target *target)
{
    struct observed_program *program = target->context;
    for (int pause_ms = 0; wait_for_stop(target, pause_ms); pause_ms = 1) {
        enum capture_result result =
            target->state == TARGET_RUNNING ? look_at(target, program->follow.observer.root, 0) : CAPTURE_TAKEN;
        if (result != CAPTURE_OVERTAKEN)
            return result == CAPTURE_TAKEN || target_fail(target, "cannot stop %s", target->request->program[0]);
    }
    return false;
}

static void lose_patience(void *context, const siginfo_t *info)
{
    ((struct follow *)context)->is_impatient |= info->si_signo == SIGINT || info->si_signo == SIGTERM;
}

/* Nobody else could give a transfer that we are finishing its whole count. */
static void release(struct target *target)
{
    struct follow *follow = &((struct observed_program *)target->context)->follow;
    struct observer *observer = &follow->observer;
    observer->client.signalled = lose_patience;
    sigaddset(&observer->awaited, SIGINT);
    sigaddset(&observer->awaited, SIGTERM);
    sigset_t usual;
    sigprocmask(SIG_BLOCK, &observer->awaited, &usual);
    while (!leaves_soon(observer) && !follow->is_impatient && !observer->error)
        continue;
    observer_finish(observer);
    sigprocmask(SIG_SETMASK, &usual, NULL);
}

static void end_program(struct target *target)
{
    struct observed_program *program = target->context;
    if (program->follow.observer.root && !follow_has_ended(&program->follow))
        kill(program->follow.observer.root, SIGKILL);
}

static void destroy(struct target *target)
{
    struct observed_program *program = target->context;
    capture_free(&program->capture);
    free(program->undumped.items);
    free(program);
}

static void complete(struct thread *thread)
{
    capture_complete_thread(&((struct observed_program *)thread->process->target->context)->capture, thread);
}

static bool read_other_register(struct thread *thread, const struct register_info *info, void *bytes)
{
    struct observed_program *program = thread->process->target->context;
    struct observed_thread *held = observer_thread(&program->follow.observer, (pid_t)thread->tid);
    return held && held->is_held && held->cpu.arch && info->note != NOTE_NONE &&
           regcache_read(&held->registers, info, bytes);
}

static const struct follow_ops follow_ops = {
    .complete = complete, .resume = resume, .interrupt = interrupt, .wait = wait_for_stop, .kill = end_program};
static const struct target_ops ops = {.noun = "a program",
                                      .read_other_register = read_other_register,
                                      .release = release,
                                      .close = destroy,
                                      .follow = &follow_ops};

int program_refuse(struct target *target, const char *name, int error)
{
    bool lacks_interpreter = error == ENOENT && strchr(name, '/') && access(name, F_OK) == 0;
    target_fail(target, "cannot run %s: %s", name, lacks_interpreter ? "its interpreter is missing" : strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}

static bool refuse(struct target *target, bool cannot_execute, int error)
{
    const struct observed_program *program = target->context;
    const char *name = target->request->program[0];
    if (cannot_execute) {
        target->exit_status = program_refuse(target, name, error);
        return false;
    }
    AUTO_BUFFER struct buffer cause = {0};
    ptrace_explain_refusal(program->follow.observer.root, error, &cause);
    end_program(target);
    return target_fail(target, "cannot trace %s: %s", name, buffer_string(&cause));
}

bool program_target_open(struct target *target)
{
    const struct target_request *request = target->request;
    struct observed_program *program = calloc(1, sizeof *program);
    if (!program)
        return target_fail(target, "out of memory");
    capture_init(&program->capture, target, stop_threads, NULL);
    program->capture.stays_attached = true;
    program->follow.is_transparent = !request->is_interactive;
    program->dump_ns = request->timeout > 0 ? clock_ns() + (uint64_t)(MIN(request->timeout, 1e9) * 1e9) : UINT64_MAX;
    target->context = program;
    target->ops = &ops;

    /* Without a terminal, our commands are on standard input. */
    struct spawn_plan plan = {.command = request->program,
                              .stream_paths = {request->is_interactive && !isatty(STDIN_FILENO) ? "/dev/null" : NULL},
                              .spare_output = request->reserves_output,
                              .shares_our_job = true};
    bool cannot_execute;
    if (!follow_launch(&program->follow, &plan, &cannot_execute))
        return refuse(target, cannot_execute, errno);
    program->focus = program->follow.observer.root;
    if (request->is_interactive && !follow_has_ended(&program->follow) &&
        look_at(target, program->focus, 0) == CAPTURE_TAKEN)
        return true;
    return resume(target);
}
