#include "target/debug/start.h"

#include "base/cleanup.h"
#include "target/debug/attach.h"
#include "target/debug/exec_line.h"
#include "target/debug/leave.h"
#include "target/debug/process.h"
#include "target/debug/resume.h"
#include "target/debug/signals.h"
#include "target/linux/spawn.h"

#include <string.h>

static bool open_terminal(struct target *target, struct buffer *path)
{
    if (target->terminal >= 0)
        close(target->terminal);
    target->terminal = spawn_open_terminal(path);
    return target->terminal >= 0;
}

pid_t target_launch(struct target *target, const struct launch_settings *settings, char *const *command)
{
    __attribute__((cleanup(exec_line_free))) struct exec_line line = {0};
    AUTO_BUFFER struct buffer terminal = {0};
    buffer_truncate(&target->failure, 0);
    if (!exec_line_make(&line, settings, command)) {
        buffer_add_string(&target->failure, "out of memory");
        return 0;
    }
    char *const *paths = settings->stream_paths;
    bool wants_terminal = settings->use_terminal && !(paths[0] && paths[1] && paths[2]);
    struct spawn_plan plan = {.command = line.words.items,
                              .environment = settings->environment.items,
                              .environment_count = settings->environment.count,
                              .directory = settings->directory,
                              .stream_paths = {paths[0], paths[1], paths[2]},
                              .terminal = wants_terminal && open_terminal(target, &terminal) ? terminal.data : NULL,
                              .spare_stdio = settings->spare_stdio,
                              .disable_randomization = settings->disable_randomization,
                              .trace_options = FOLLOW_EVERYTHING | TRACEE_KILL_WITH_US};
    AUTO_CLOSE int report = -1;
    pid_t pid = spawn_traced(&plan, &report, &target->failure);
    if (pid == 0)
        return 0;
    struct process *process = process_create_starting(target, pid, false);
    if (!process || !thread_create(process, pid, THREAD_RUNNING)) {
        kill(pid, SIGKILL);
        if (process)
            process_destroy(process);
        return 0;
    }
    traced_process(process)->execs_to_start = line.execs;
    traced_process(process)->start_report = TAKE(report, -1);
    return pid;
}

bool target_is_starting(const struct target *target, pid_t pid)
{
    const struct process *process = target_any_process(target, pid);
    return process && process->phase == PROCESS_STARTING;
}

/* Runs the child through its execs, and then out of the last one, so that its first step is a real instruction. */
static bool advance_launch(struct process *process)
{
    struct thread *thread;
    while ((thread = process_stopped_thread(process))) {
        if (traced_process(process)->execs_to_start == 0 && traced(thread)->at != TRACEE_EXEC)
            return true;
        traced(thread)->orders.interrupt = traced_process(process)->execs_to_start == 0;
        signal_take_due(thread);
        thread_go(thread, TRACEE_CONTINUE);
    }
    return false;
}

void process_advance_start(struct process *process)
{
    if (!process->cpu.arch && process_stopped_thread(process)) {
        buffer_printf(&process->target->failure, "cannot debug process %d: this server was not built for its CPU",
                      process->pid);
        (process->attached ? process_release : process_kill)(process);
        return;
    }
    if (!(process->attached ? process_advance_attach(process) : process->cpu.arch && advance_launch(process)))
        return;
    process->phase = PROCESS_DEBUGGED;
    proc_keep_open(process->pid);
    schedule_of(process->target)->last_started = process->pid;
    for (struct thread *thread = process->threads; thread; thread = thread->next)
        thread_set_intent(thread, INTENT_STAY);
    struct thread *first = process_next_thread(process, NULL);
    first->stop.kind = process->attached ? STOP_ATTACHED : STOP_STARTED;
    signal_report_held(first);
}

void process_fail_start(struct process *process, struct ptrace_event end)
{
    struct buffer *failure = &process->target->failure;
    if (!process->attached && spawn_read_failure(traced_process(process)->start_report, failure))
        return;
    if (process->attached)
        buffer_printf(failure, "cannot attach to process %d: it exited meanwhile", process->pid);
    else if (end.kind == TRACEE_EXITED)
        buffer_printf(failure, "During startup program exited with code %d.", end.value);
    else
        buffer_printf(failure, "During startup program terminated with signal %d (%s).", end.value,
                      strsignal(end.value));
}
