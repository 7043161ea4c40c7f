#include "stub/control/launch.h"

#include "base/cleanup.h"
#include "stub/control/internal.h"
#include "stub/linux/proc.h"
#include "stub/linux/spawn.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    FOLLOW_EVERYTHING = TRACE_FOLLOW_THREADS | TRACE_FOLLOW_FORKS | TRACE_FOLLOW_EXEC | TRACE_FOLLOW_EXITS,
    REPORT_SIZE = 8192,
};

void launch_settings_clear_environment(struct launch_settings *settings)
{
    while (settings->environment.count > 0)
        free(settings->environment.items[--settings->environment.count]);
}

void launch_settings_free(struct launch_settings *settings)
{
    launch_settings_clear_environment(settings);
    free(settings->environment.items);
    free(settings->directory);
    for (size_t i = 0; i < COUNT_OF(settings->stream_paths); i++)
        free(settings->stream_paths[i]);
}

static void add_quoted(struct buffer *line, const char *word)
{
    buffer_add_string(line, " '");
    for (; *word; word++) {
        if (*word == '\'')
            buffer_add_string(line, "'\\''");
        else
            buffer_add_char(line, *word);
    }
    buffer_add_char(line, '\'');
}

static void write_shell_line(struct buffer *line, const struct launch_settings *settings, const char *program,
                             char *const *arguments)
{
    buffer_add_string(line, "exec");
    for (char *const *word = settings->wrapper; word && *word; word++)
        buffer_printf(line, " %s", *word);
    add_quoted(line, program);
    for (; *arguments; arguments++) {
        if (settings->shell_expands)
            buffer_printf(line, " %s", *arguments);
        else
            add_quoted(line, *arguments);
    }
}

/* The words to execute. Those that are not the caller's point into `program` and `line`. */
struct invocation {
    ARRAY(char *) words;
    char *program;
    struct buffer line;
    unsigned execs;
    bool failed;
};

static void invocation_free(struct invocation *invocation)
{
    free(invocation->words.items);
    free(invocation->program);
    buffer_free(&invocation->line);
}

static void add_word(struct invocation *invocation, const char *word)
{
    char **slot = ARRAY_PUSH(&invocation->words);
    if (slot)
        *slot = (char *)word;
    invocation->failed |= !slot;
}

/* A bare name means the file in our directory if there is one, as it does for gdbserver, and else one on the PATH. */
static char *locate_program(const char *name)
{
    struct stat status;
    AUTO_FREE char *directory = getcwd(NULL, 0);
    char *path;
    if (strchr(name, '/') || !directory || stat(name, &status) != 0 || !S_ISREG(status.st_mode))
        return strdup(name);
    return asprintf(&path, "%s/%s", directory, name) < 0 ? NULL : path;
}

/* Plain words need no shell, which keeps errors exact and works where there is none. */
static bool invocation_make(struct invocation *invocation, const struct launch_settings *settings, char *const *command)
{
    invocation->program = locate_program(command[0]);
    if (!invocation->program)
        return false;
    invocation->execs = settings->wrapper ? 2 : 1;
    if (settings->use_shell && (settings->wrapper || settings->shell_expands)) {
        const char *shell = getenv("SHELL");
        write_shell_line(&invocation->line, settings, invocation->program, command + 1);
        add_word(invocation, shell && *shell ? shell : "/bin/sh");
        add_word(invocation, "-c");
        add_word(invocation, invocation->line.data);
        invocation->execs++;
    } else {
        for (char *const *word = settings->wrapper; word && *word; word++)
            add_word(invocation, *word);
        add_word(invocation, invocation->program);
        for (char *const *word = command + 1; *word; word++)
            add_word(invocation, *word);
    }
    add_word(invocation, NULL);
    return !invocation->failed && !invocation->line.failed;
}

static struct process *create_starting(struct target *target, pid_t pid, pid_t live_tid)
{
    struct address_space *space = space_open(live_tid);
    struct process *process = space ? process_create(target, pid, space) : NULL;
    if (!process)
        buffer_add_string(&target->failure, "out of memory");
    return process;
}

static bool open_terminal(struct target *target, struct buffer *path)
{
    if (target->terminal >= 0)
        close(target->terminal);
    target->terminal = spawn_open_terminal(path);
    return target->terminal >= 0;
}

pid_t target_launch(struct target *target, const struct launch_settings *settings, char *const *command)
{
    __attribute__((cleanup(invocation_free))) struct invocation invocation = {0};
    AUTO_BUFFER struct buffer terminal = {0};
    buffer_truncate(&target->failure, 0);
    if (!invocation_make(&invocation, settings, command)) {
        buffer_add_string(&target->failure, "out of memory");
        return 0;
    }
    char *const *paths = settings->stream_paths;
    bool wants_terminal = settings->use_terminal && !(paths[0] && paths[1] && paths[2]);
    struct spawn_plan plan = {.command = invocation.words.items,
                              .environment = settings->environment.items,
                              .environment_count = settings->environment.count,
                              .directory = settings->directory,
                              .stream_paths = {paths[0], paths[1], paths[2]},
                              .terminal = wants_terminal && open_terminal(target, &terminal) ? terminal.data : NULL,
                              .spare_stdio = settings->spare_stdio,
                              .disable_randomization = settings->disable_randomization,
                              .trace_options = FOLLOW_EVERYTHING | TRACE_KILL_WITH_US};
    AUTO_CLOSE int report = -1;
    pid_t pid = spawn_traced(&plan, &report, &target->failure);
    if (pid == 0)
        return 0;
    struct process *process = create_starting(target, pid, pid);
    if (!process || !thread_create(process, pid, THREAD_RUNNING)) {
        kill(pid, SIGKILL);
        if (process)
            process_destroy(process);
        return 0;
    }
    process->execs_to_start = invocation.execs;
    process->start_report = TAKE(report, -1);
    return pid;
}

/* A thread that we may not seize is no obstacle if it is dying, or is ours already because its parent was. */
static bool is_obstacle(pid_t tid, int error)
{
    struct proc_status status;
    return error != ESRCH && proc_read_status(tid, &status) && status.tracer != getpid() && status.state != 'Z' &&
           status.state != 'X';
}

static bool refuse_attach(struct target *target, pid_t pid, pid_t tid, int error)
{
    buffer_printf(&target->failure, "cannot attach to process %d: ", pid);
    trace_explain_refusal(tid, error, &target->failure);
    return false;
}

static bool seize_listed(struct process *process, const pid_array *tids)
{
    for (size_t i = 0; i < tids->count; i++) {
        pid_t tid = tids->items[i];
        if (map_get(&process->target->tracer->threads, (uint64_t)tid))
            continue;
        struct thread *thread = thread_create(process, tid, THREAD_RUNNING);
        if (!thread)
            return refuse_attach(process->target, process->pid, tid, ENOMEM);
        if (trace_seize(tid, FOLLOW_EVERYTHING)) {
            thread_halt(thread);
            continue;
        }
        int error = errno;
        thread_destroy(thread);
        if (is_obstacle(tid, error))
            return refuse_attach(process->target, process->pid, tid, error);
    }
    return true;
}

/* False, with the process on its way out, if the attach has failed. */
static bool seize_new_threads(struct process *process)
{
    pid_array tids = {0};
    bool listed = proc_list_threads(process->pid, &tids);
    bool seized = listed ? seize_listed(process, &tids)
                         : refuse_attach(process->target, process->pid, process->pid, errno == ENOENT ? ESRCH : errno);
    free(tids.items);
    if (seized && !process->threads)
        seized = refuse_attach(process->target, process->pid, process->pid, EPERM);
    if (!seized)
        process_release(process);
    return seized;
}

pid_t target_attach(struct target *target, pid_t pid)
{
    struct proc_status status;
    buffer_truncate(&target->failure, 0);
    if (pid <= 0 || !proc_read_status(pid, &status)) {
        refuse_attach(target, pid, pid, pid <= 0 || errno == ENOENT ? ESRCH : errno);
        return 0;
    }
    if (status.process != pid) {
        buffer_printf(&target->failure, "cannot attach to process %d: it is a thread of process %d", pid,
                      status.process);
        return 0;
    }
    if (status.tracer != 0) {
        refuse_attach(target, pid, pid, EPERM);
        return 0;
    }
    struct process *process = create_starting(target, pid, pid);
    if (!process)
        return 0;
    process->attached = true;
    return seize_new_threads(process) ? pid : 0;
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
        if (process->execs_to_start == 0 && thread->motion->at != TRACE_EXEC)
            return true;
        if (process->execs_to_start == 0)
            trace_interrupt(thread->tid);
        thread_go(thread, TRACE_CONTINUE, signal_take_due(thread));
    }
    return false;
}

/* A thread that was in the middle of a clone when it was seized leaves a child that only another look finds. */
static bool advance_attach(struct process *process)
{
    if (!process_is_still(process) || !seize_new_threads(process) || !process_is_still(process))
        return false;
    struct address_space *space = process->space;
    tracee_memory_close(&space->memory);
    (void)!tracee_memory_open(&space->memory, process_live_tid(process));
    return process_next_thread(process, NULL) != NULL;
}

static bool is_foreign(const struct process *process)
{
    const struct thread *thread = process_stopped_thread(process);
    struct host_cpu cpu;
    return thread && !process->cpu.arch && !host_describe(thread->tid, &cpu) && errno != ESRCH;
}

void process_advance_start(struct process *process)
{
    if (is_foreign(process)) {
        buffer_printf(&process->target->failure, "cannot debug process %d: this server was not built for its CPU",
                      process->pid);
        (process->attached ? process_release : process_kill)(process);
        return;
    }
    if (!process->cpu.arch || !(process->attached ? advance_attach(process) : advance_launch(process)))
        return;
    process->phase = PROCESS_DEBUGGED;
    for (struct thread *thread = process->threads; thread; thread = thread->next)
        thread_set_intent(thread, INTENT_STAY);
    struct thread *first = process_next_thread(process, NULL);
    first->stop.kind = process->attached ? STOP_ATTACHED : STOP_STARTED;
    signal_report_held(first);
}

void process_fail_start(struct process *process, struct trace_event end)
{
    struct buffer *failure = &process->target->failure;
    char report[REPORT_SIZE];
    ssize_t size = process->attached ? 0 : read(process->start_report, report, sizeof report);
    if (size > 0)
        buffer_add(failure, report, (size_t)size);
    else if (process->attached)
        buffer_printf(failure, "cannot attach to process %d: it exited meanwhile", process->pid);
    else if (end.kind == TRACE_EXITED)
        buffer_printf(failure, "During startup program exited with code %d.", end.value);
    else
        buffer_printf(failure, "During startup program terminated with signal %d (%s).", end.value,
                      strsignal(end.value));
}
