/* Sampling by ptrace, one thread at a time. A running thread is stopped for one walk. A blocked one is walked where it
 * lies, from what /proc says of it, because waking it could cut its system call short. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/profile/sampler.h"
#include "target/linux/process_view.h"
#include "target/observe/halt.h"
#include "target/observe/held_program.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

enum {
    FOLLOW_EVERYTHING = TRACEE_FOLLOW_THREADS | TRACEE_FOLLOW_FORKS | TRACEE_FOLLOW_EXEC,
    ATTACH_ROUND_LIMIT = 200,
    EVENTS_PER_TURN = 1024,
    SCHEDULE_TEXT_SIZE = 64,
    STOP_COST_NS = 50000, /* the CPU time that being stopped and resumed can charge to a thread */
    NAME_LIFETIME_NS = 100000000,
    FINISH_PATIENCE_NS = 1000000000,
    FINISH_PAUSE_NS = 200000,
};

/* When /proc's few registers do not unwind a blocked thread, it is woken once, and then followed into the call that
 * it makes again. Waking it at every tick would start a timeout afresh for ever. */
enum parking {
    PARKING_NONE,
    PARKING_WAKING,
    PARKING_ENTERING,
    PARKING_PARKED, /* until the call returns, which stops the thread */
};

struct task {
    pid_t tid;
    pid_t pid;
    struct target_cpu cpu; /* `arch` is NULL until the thread has stopped in its present program */
    const struct unspool_arch *arch;
    char name[PROC_NAME_SIZE];
    uint64_t named_ns;
    bool is_job_stopped;
    enum parking parking;
    uint64_t owed; /* samples that are waiting for the thread to stop */
    struct unspool_registers last_registers;
    uint64_t last_cpu_ns;

    bool is_blocked; /* with the stack `held`, for as long as its schedstat still reads `schedule` */
    struct walked_stack held;
    int schedule_fd;
    char schedule[SCHEDULE_TEXT_SIZE];
};

struct ptrace_sampler {
    struct sampler base;
    struct map tasks;
    uint64_t period_ns;
    uint64_t slot_ns; /* the start of the period in which the next tick falls */
    uint64_t tick_ns;
};

static struct task *add_task(struct ptrace_sampler *tracer, pid_t tid)
{
    struct proc_status status;
    AUTO_FREE struct task *task = calloc(1, sizeof *task);
    if (!task || !proc_read_status(tid, &status) || !map_put(&tracer->tasks, (uint64_t)tid, task))
        return NULL;
    *task = (struct task){.tid = tid, .pid = status.process, .schedule_fd = proc_open(tid, "schedstat", O_RDONLY)};
    return TAKE(task, NULL);
}

static void remove_task(struct ptrace_sampler *tracer, pid_t tid)
{
    AUTO_FREE struct task *task = map_remove(&tracer->tasks, (uint64_t)tid);
    if (task)
        cleanup_close(&task->schedule_fd);
}

static struct walked_stack walk(struct ptrace_sampler *tracer, struct task *task,
                                const struct unspool_registers *registers)
{
    if (tracer->slot_ns - task->named_ns > NAME_LIFETIME_NS) {
        proc_thread_name(task->pid, task->tid, task->name);
        task->named_ns = tracer->slot_ns;
    }
    struct sampled_thread thread = {task->pid, task->tid, task->name, task->arch, *registers, {0}, false, false};
    return tracer->base.sink.walk(tracer->base.sink.context, &thread);
}

static void count(struct ptrace_sampler *tracer, struct walked_stack stack, uint64_t samples)
{
    tracer->base.sink.count(tracer->base.sink.context, stack, samples);
}

/* On a crowded machine a thread can be stopped again before it has had a CPU, which would count one place twice. */
static bool has_moved(struct task *task, const struct unspool_registers *registers)
{
    char schedule[SCHEDULE_TEXT_SIZE] = "";
    uint64_t cpu_ns = pread(task->schedule_fd, schedule, sizeof schedule - 1, 0) > 0 ? strtoull(schedule, NULL, 10) : 0;
    bool moved = !cpu_ns || cpu_ns - task->last_cpu_ns > STOP_COST_NS ||
                 memcmp(registers, &task->last_registers, sizeof *registers) != 0;
    task->last_registers = *registers;
    task->last_cpu_ns = cpu_ns;
    return moved;
}

/* Does all that needs the registers of a stopped thread. */
static void examine(struct ptrace_sampler *tracer, struct task *task, const struct ptrace_event *event)
{
    bool was_woken = event->kind == TRACEE_INTERRUPTED || event->kind == TRACEE_SIGNAL;
    bool is_parking = event->kind == TRACEE_SYSTEM_CALL && task->parking == PARKING_ENTERING;
    if (!(was_woken || is_parking || task->owed) || (!task->cpu.arch && !host_describe(task->tid, &task->cpu)))
        return;
    task->arch = task->cpu.arch;
    struct regcache cache = {.tid = task->tid, .cpu = &task->cpu};
    struct unspool_registers registers = {0};
    if ((task->owed || is_parking) && regcache_get_all(&cache, &registers) &&
        (tracer->base.options.wall || has_moved(task, &registers))) {
        task->held = walk(tracer, task, &registers);
        count(tracer, task->held, task->owed);
    }
    if (was_woken) {
        host_system_call_retry(&cache, event->kind == TRACEE_SIGNAL);
        regcache_flush(&cache);
    }
    regcache_free(&cache);
}

static void take_exit(struct ptrace_sampler *tracer, const struct ptrace_event *event)
{
    const struct task *task = map_get(&tracer->tasks, (uint64_t)event->tid);
    /* A leader's exit is reported only after those of all its threads. */
    if (task && task->pid == event->tid)
        tracer->base.sink.forget(tracer->base.sink.context, event->tid);
    remove_task(tracer, event->tid);
    if (event->tid == tracer->base.options.pid) {
        tracer->base.has_ended = true;
        tracer->base.exit_status = event->value + (event->kind == TRACEE_KILLED ? EXIT_SIGNAL_BASE : 0);
    }
}

/* The thread that called exec goes on under its leader's id. */
static void take_exec(struct ptrace_sampler *tracer, pid_t pid)
{
    pid_t former;
    if (ptrace_event_message(pid, &former))
        remove_task(tracer, former);
    remove_task(tracer, pid);
    tracer->base.options.awaits_exec = false;
    tracer->base.sink.forget(tracer->base.sink.context, pid);
}

/* Returns the thread, if the event has left one stopped. */
static struct task *take_event(struct ptrace_sampler *tracer, const struct ptrace_event *event)
{
    if (event->kind == TRACEE_EXITED || event->kind == TRACEE_KILLED) {
        take_exit(tracer, event);
        return NULL;
    }
    if (event->kind == TRACEE_EXEC)
        take_exec(tracer, event->tid);
    struct task *task = map_get(&tracer->tasks, (uint64_t)event->tid);
    if (!task && !(task = add_task(tracer, event->tid))) {
        ptrace_detach(event->tid, event->kind == TRACEE_SIGNAL ? event->value : 0);
        return NULL;
    }
    examine(tracer, task, event);
    bool goes_on_parking = (task->parking == PARKING_WAKING && event->kind == TRACEE_INTERRUPTED) ||
                           (task->parking == PARKING_ENTERING && event->kind == TRACEE_SYSTEM_CALL);
    task->parking = goes_on_parking ? task->parking + 1 : PARKING_NONE;
    task->owed = 0;
    task->is_blocked = false;
    task->is_job_stopped = event->kind == TRACEE_GROUP_STOP;
    return task;
}

/* A thread that cannot be resumed would stay stopped for as long as we traced it. */
static void resume(struct ptrace_sampler *tracer, const struct task *task, int signal_number)
{
    enum ptrace_resume how = task->is_job_stopped ? TRACEE_LISTEN
                             : task->parking      ? TRACEE_TO_SYSTEM_CALL
                                                  : TRACEE_CONTINUE;
    if (!ptrace_resume(task->tid, how, signal_number) && errno != ESRCH) {
        tracer->base.error = errno;
        tracer->base.has_ended = true;
    }
}

static void take_events(struct ptrace_sampler *tracer)
{
    struct ptrace_event event;
    for (int i = 0; i < EVENTS_PER_TURN && ptrace_wait(-1, false, &event); i++) {
        const struct task *task = take_event(tracer, &event);
        if (task)
            resume(tracer, task, event.kind == TRACEE_SIGNAL ? event.value : 0);
    }
}

/* Its times and count of time slices. Empty where the kernel keeps none, and then it always seems to have run. */
static bool has_run(struct task *task)
{
    char schedule[SCHEDULE_TEXT_SIZE] = "";
    bool is_same = pread(task->schedule_fd, schedule, sizeof schedule - 1, 0) > 0 && schedule[0] != '0' &&
                   strcmp(schedule, task->schedule) == 0;
    memcpy(task->schedule, schedule, sizeof schedule);
    return !is_same;
}

static void ask_to_stop(struct task *task, uint64_t samples, enum parking parking)
{
    if (ptrace_interrupt(task->tid)) {
        task->owed = samples;
        task->parking = parking;
    }
}

/* The walk counts only if the thread lay still throughout. */
static bool walk_in_place(struct ptrace_sampler *tracer, struct task *task, const struct unspool_registers *registers)
{
    struct unspool_registers after;
    task->held = walk(tracer, task, registers);
    return task->held.is_complete && halt_peek_registers(task->tid, task->arch, &after) &&
           memcmp(&after, registers, sizeof after) == 0 && (task->schedule[0] <= '0' || !has_run(task));
}

static void sample_task(struct ptrace_sampler *tracer, struct task *task, uint64_t ticks)
{
    bool is_wall = tracer->base.options.wall;
    if (task->owed) {
        task->owed += is_wall ? ticks : 0;
        return;
    }
    if (task->parking == PARKING_PARKED || (!has_run(task) && task->is_blocked)) {
        count(tracer, task->held, is_wall ? ticks : 0);
        return;
    }
    struct unspool_registers registers;
    task->is_blocked = false;
    if (!task->arch && !(task->arch = process_arch(task->tid)))
        return;
    if (!halt_peek_registers(task->tid, task->arch, &registers)) {
        tracer->base.lost += ticks - 1;
        ask_to_stop(task, 1, PARKING_NONE);
    } else if (!is_wall || walk_in_place(tracer, task, &registers)) {
        task->is_blocked = true;
        count(tracer, task->held, is_wall ? ticks : 0);
    } else {
        ask_to_stop(task, ticks, PARKING_WAKING);
    }
}

/* Each tick falls at a random point of its period, so that it cannot keep step with the program. */
static void tick(struct ptrace_sampler *tracer, uint64_t now_ns)
{
    const struct sampler_options *options = &tracer->base.options;
    uint64_t ticks = MAX((now_ns - tracer->slot_ns) / tracer->period_ns, 1);
    tracer->slot_ns += ticks * tracer->period_ns;
    tracer->tick_ns = tracer->slot_ns + hash_u64(now_ns) % tracer->period_ns;
    size_t position = 0;
    for (struct task *task; !options->awaits_exec && (task = map_next(&tracer->tasks, &position));)
        if (!task->is_job_stopped && (!options->only_tid || task->tid == options->only_tid))
            sample_task(tracer, task, ticks);
}

static void serve(struct sampler *sampler, int timeout_ms)
{
    struct ptrace_sampler *tracer = (struct ptrace_sampler *)sampler;
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (uint64_t now = clock_ns(), end = now + (uint64_t)timeout_ms * 1000000; now < end; now = clock_ns()) {
        if (now >= tracer->tick_ns)
            tick(tracer, now);
        take_events(tracer);
        uint64_t wake = MIN(tracer->tick_ns, end);
        uint64_t left = wake - MIN(wake, clock_ns());
        struct timespec pause = {(time_t)(left / 1000000000), (long)(left % 1000000000)};
        if (sampler->has_ended || (sigtimedwait(&child, NULL, &pause) < 0 && errno == EINTR))
            return;
    }
}

/* Detaching needs a stop, which would wake every blocked thread. The kernel detaches without one when the tracer exits,
 * so only stops that are already asked for need seeing through. */
static uint64_t finish(struct sampler *sampler)
{
    struct ptrace_sampler *tracer = (struct ptrace_sampler *)sampler;
    size_t position = 0;
    for (uint64_t end = clock_ns() + FINISH_PATIENCE_NS; clock_ns() < end;) {
        take_events(tracer);
        const struct task *task;
        for (position = 0; (task = map_next(&tracer->tasks, &position)) && !task->owed;)
            continue;
        if (!task)
            break;
        nanosleep(&(struct timespec){.tv_nsec = FINISH_PAUSE_NS}, NULL);
    }
    position = 0;
    for (struct task *task; (task = map_next(&tracer->tasks, &position)); free(task))
        cleanup_close(&task->schedule_fd);
    map_free(&tracer->tasks);
    uint64_t lost = sampler->lost;
    free(tracer);
    return lost;
}

/* Gives 0, an errno, or EAGAIN if the thread is new to us or its seize was cut short. One that we trace already was
 * started by a thread that we had seized. */
static int seize_thread(struct ptrace_sampler *tracer, pid_t tid)
{
    struct proc_status status;
    int error = ptrace_seize(tid, FOLLOW_EVERYTHING) ? 0 : errno;
    if (error == EAGAIN)
        return EAGAIN;
    if (error && (proc_is_dead(tid) || !proc_read_status(tid, &status)))
        return 0;
    if (error && status.tracer != (pid_t)syscall(SYS_gettid))
        return error;
    return !map_get(&tracer->tasks, (uint64_t)tid) && add_task(tracer, tid) ? EAGAIN : 0;
}

/* The leader is always tried, since an exec may have given its id to a thread that we do not have. */
static int seize_threads(struct ptrace_sampler *tracer, pid_array *tids)
{
    pid_t pid = tracer->base.options.pid;
    if (!proc_list_threads(pid, tids))
        return errno == ENOENT ? ESRCH : errno;
    int result = 0;
    struct seize_limit limit;
    ptrace_limit_seizes(&limit);
    for (size_t i = 0; i < tids->count && (result == 0 || result == EAGAIN); i++) {
        bool is_known = tids->items[i] != pid && map_get(&tracer->tasks, (uint64_t)tids->items[i]);
        int error = is_known ? 0 : seize_thread(tracer, tids->items[i]);
        result = error ? error : result;
    }
    ptrace_unlimit_seizes(&limit);
    return result;
}

/* An exec waits for us to collect the threads that it has killed, and can look like a refusal. Gives an errno, or 0. */
static int attach(struct ptrace_sampler *tracer)
{
    pid_array tids = {0};
    int error = EAGAIN;
    for (int round = 0; round < ATTACH_ROUND_LIMIT && (error == EAGAIN || error == EPERM); round++) {
        take_events(tracer);
        error = seize_threads(tracer, &tids);
    }
    free(tids.items);
    return error && error != EAGAIN ? error : tracer->tasks.count ? 0 : ESRCH;
}

struct sampler *ptrace_sampler_open(const struct sampler_options *options, const struct sample_sink *sink)
{
    static const struct sampler_operations operations = {serve, finish};
    struct ptrace_sampler *tracer = calloc(1, sizeof *tracer);
    if (!tracer)
        return NULL;
    tracer->base = (struct sampler){.operations = &operations, .options = *options, .sink = *sink, .exit_status = -1};
    int error = attach(tracer);
    tracer->period_ns = 1000000000 / options->rate;
    tracer->slot_ns = tracer->tick_ns = clock_ns();
    if (!error)
        return &tracer->base;
    finish(&tracer->base);
    errno = error;
    return NULL;
}
