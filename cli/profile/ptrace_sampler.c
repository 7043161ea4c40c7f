/* Sampling by ptrace, one thread at a time. A blocked thread is walked where it lies. A running one is stopped while
 * its stack is copied, and does not wait for the files that the walk reads. Where a copy will not do, it is walked
 * while it is held too, by which time they have been read. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/profile/sampler.h"
#include "target/linux/process_view.h"
#include "target/observe/blocked.h"
#include "target/observe/observer.h"

#include <string.h>

enum {
    SCHEDULE_TEXT_SIZE = 64,
    STOP_COST_NS = 50000, /* the CPU time that being stopped and resumed can charge to a thread */
    NAME_LIFETIME_NS = 100 * NS_PER_MS,
    TASKS_PER_TURN = 8, /* between two looks for events, which have threads waiting */
    IDLE_VISITS = 128,  /* for each tick, among more threads than that */
    TRANSFER_PATIENCE_NS = 50 * NS_PER_MS,
    COPY_ROOM = 4096,       /* beyond the last root */
    COPY_LIMIT = 256 << 10, /* a held walk takes no longer */
    HELD_SAMPLES = 64,      /* after a copy that would not do; taking only that sample again would favour the others */
    YOUNG_SAMPLES = 8,      /* a new thread may well have gone before its copy is walked */
};

/* When /proc's few registers do not unwind a blocked thread, it is woken once, and then followed into the call that
 * it makes again. */
enum parking {
    PARKING_NONE,
    PARKING_WAKING,
    PARKING_ENTERING,
    PARKING_PARKED, /* until the call returns, which stops the thread */
};

struct task {
    struct observed_thread *thread;
    size_t index; /* in `tasks` */
    const struct unspool_arch *arch;
    struct proc_thread facts;
    uint64_t named_ns;
    /* A thread that has long lain still is visited less often, and each visit counts for more. */
    uint64_t visited_tick;
    uint64_t stride;
    enum parking parking;
    uint64_t owed; /* samples that are waiting for the thread to stop */
    struct unspool_registers last_registers;
    uint64_t last_cpu_ns;

    struct buffer copy; /* of its stack at `last_registers`, until that has been walked */
    uint64_t copy_address;
    uint64_t copy_samples; /* what it counts for */
    uint64_t root_sp;
    unsigned held_samples;

    bool is_blocked; /* with the stack `held`, for as long as its schedstat still reads `schedule` */
    struct walked_stack held;
    int schedule_fd;
    char schedule[SCHEDULE_TEXT_SIZE];
};

struct ptrace_sampler {
    struct sampler base;
    struct observer observer;
    ARRAY(struct task *) tasks;
    pid_array copied; /* the threads whose copies have yet to be walked */
    size_t awaited;   /* how many owe samples */
    size_t unvisited; /* the tasks before this one have yet to be sampled for the present tick */
    uint64_t tick;    /* its number */
    uint64_t missed;  /* the ticks just before it for which there was no time */
    uint64_t period_ns;
    uint64_t slot_ns; /* the start of the period in which the next tick falls */
    uint64_t tick_ns;
};

static struct task *task_of(struct ptrace_sampler *tracer, struct observed_thread *thread)
{
    AUTO_FREE struct task *task = thread->context ? NULL : malloc(sizeof *task);
    if (!task || !ARRAY_ADD(&tracer->tasks, task))
        return thread->context;
    *task = (struct task){thread, tracer->tasks.count - 1, .visited_tick = tracer->tick,
                          .schedule_fd = proc_open_schedule(thread->tid)};
    return thread->context = TAKE(task, NULL);
}

static void remove_task(struct ptrace_sampler *tracer, struct task *task)
{
    if (task->is_blocked && tracer->base.options.wall)
        tracer->base.sink.count(tracer->base.sink.context, task->held, tracer->tick - task->visited_tick);
    struct task *last = tracer->tasks.items[--tracer->tasks.count];
    tracer->tasks.items[last->index = task->index] = last;
    tracer->unvisited = MIN(tracer->unvisited, tracer->tasks.count);
    task->thread->context = NULL;
    tracer->awaited -= task->owed > 0;
    buffer_free(&task->copy);
    cleanup_close(&task->schedule_fd);
    free(task);
}

/* A leader's exit is reported only after those of all its threads. */
static void loses(void *context, struct observed_thread *thread)
{
    struct ptrace_sampler *tracer = context;
    if (thread->context)
        remove_task(tracer, thread->context);
    if (tracer->observer.is_leaving || (thread->tid != thread->pid && thread->event.kind != TRACEE_EXEC))
        return;
    tracer->base.sink.forget(tracer->base.sink.context, thread->pid);
}

static struct walked_stack walk(struct ptrace_sampler *tracer, struct task *task,
                                const struct unspool_registers *registers)
{
    const struct observed_thread *thread = task->thread;
    if (tracer->slot_ns - task->named_ns > NAME_LIFETIME_NS && proc_read_thread(thread->tid, &task->facts))
        task->named_ns = tracer->slot_ns;
    struct sampled_thread sampled = {thread->pid,
                                     thread->tid,
                                     task->facts.name,
                                     task->arch,
                                     .registers = *registers,
                                     .stack = buffer_span(&task->copy),
                                     .has_no_stack = task->facts.is_kernel_worker,
                                     .is_held = thread->is_held,
                                     .has_gone_on = task->copy.size > 0,
                                     .stack_address = task->copy_address};
    return tracer->base.sink.walk(tracer->base.sink.context, &sampled);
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

static bool copy_stack(struct ptrace_sampler *tracer, struct task *task, uint64_t sp)
{
    uint64_t start = sp - task->arch->red_zone;
    size_t size = task->root_sp - start < COPY_LIMIT ? (size_t)(task->root_sp - start) + COPY_ROOM : COPY_LIMIT;
    char *bytes = task->arch->stack_grows_up ? NULL : buffer_extend(&task->copy, size);
    size = bytes ? tracee_memory_read(&(struct tracee_memory){task->thread->tid, -1}, start, bytes, size) : 0;
    task->copy_address = start;
    buffer_truncate(&task->copy, size);
    if (!size || !ARRAY_ADD(&tracer->copied, task->thread->tid))
        buffer_free(&task->copy);
    return task->copy.size > 0;
}

static void sample_stopped(struct ptrace_sampler *tracer, struct task *task, const struct unspool_registers *registers,
                           uint64_t samples)
{
    uint64_t sp = registers->value[task->arch->sp];
    task->last_registers = *registers;
    task->copy_samples = samples;
    if (task->parking == PARKING_NONE && !task->held_samples && copy_stack(tracer, task, sp))
        return;
    task->held = walk(tracer, task, registers);
    count(tracer, task->held, TAKE(task->copy_samples, 0));
    task->held_samples -= task->held_samples > 0;
    if (task->parking == PARKING_NONE)
        copy_stack(tracer, task, sp);
}

static bool keeps(void *context, struct observed_thread *thread)
{
    struct ptrace_sampler *tracer = context;
    bool is_young = !thread->context && !tracer->base.options.awaits_exec;
    struct task *task = task_of(tracer, thread);
    if (thread->event.kind == TRACEE_EXEC)
        tracer->base.options.awaits_exec = false;
    if (!task)
        return false;
    task->held_samples = is_young ? YOUNG_SAMPLES : task->held_samples;
    bool is_parking = task->parking == PARKING_ENTERING && thread->event.kind == TRACEE_SYSTEM_CALL;
    uint64_t owed = thread->is_wanted ? 0 : TAKE(task->owed, 0);
    tracer->awaited -= owed > 0;
    struct unspool_registers registers;
    if ((owed || is_parking) && observed_thread_registers(thread, &registers) &&
        (tracer->base.options.wall || has_moved(task, &registers))) {
        task->arch = thread->cpu.arch;
        sample_stopped(tracer, task, &registers, owed);
    }
    if (!thread->is_wanted)
        task->parking = is_parking || (task->parking == PARKING_WAKING && owed) ? task->parking + 1 : PARKING_NONE;
    thread->watches_calls = task->parking >= PARKING_ENTERING;
    task->is_blocked = false;
    task->stride = 0;
    return false;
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

static void ask_to_stop(struct ptrace_sampler *tracer, struct task *task, uint64_t samples, enum parking parking)
{
    if (observer_want(&tracer->observer, task->thread)) {
        tracer->awaited += samples > 0 && !task->owed;
        task->owed += samples;
        task->parking = parking;
    }
}

static void walk_copies(struct ptrace_sampler *tracer)
{
    for (size_t i = 0; i < tracer->copied.count; i++) {
        const struct observed_thread *thread = observer_thread(&tracer->observer, tracer->copied.items[i]);
        struct task *task = thread ? thread->context : NULL;
        if (!task || !task->copy.size)
            continue;
        struct walked_stack stack = walk(tracer, task, &task->last_registers);
        buffer_free(&task->copy);
        task->root_sp = stack.root_sp;
        if (stack.root_sp || !stack.handle) {
            count(tracer, stack, task->copy_samples);
            continue;
        }
        task->held_samples = HELD_SAMPLES;
        if (task->copy_samples)
            ask_to_stop(tracer, task, task->copy_samples, PARKING_NONE);
    }
    tracer->copied.count = 0;
}

/* /proc does not show the call of a process that is not dumpable, so a thread there must be woken to be seen. */
static void sample_unseen(struct ptrace_sampler *tracer, struct task *task, uint64_t ticks)
{
    struct proc_thread facts;
    bool is_asleep = errno != EBUSY && proc_read_thread(task->thread->tid, &facts) && facts.state != 'R';
    if (is_asleep && tracer->base.options.wall) {
        ask_to_stop(tracer, task, ticks, PARKING_WAKING);
    } else if (is_asleep) {
        task->is_blocked = true;
    } else {
        uint64_t missed = MIN(tracer->missed, ticks - 1);
        tracer->base.lost += missed;
        ask_to_stop(tracer, task, ticks - missed, PARKING_NONE);
    }
}

/* The program's header is read once for all its threads. */
static const struct unspool_arch *find_arch(const struct ptrace_sampler *tracer, struct task *task)
{
    const struct observed_thread *leader = observer_thread(&tracer->observer, task->thread->pid);
    struct task *keeper = leader && leader->context ? leader->context : task;
    keeper->arch = keeper->arch ? keeper->arch : process_arch(task->thread->tid);
    return keeper->arch;
}

static void sample_task(struct ptrace_sampler *tracer, struct task *task)
{
    pid_t tid = task->thread->tid;
    uint64_t ticks = tracer->tick - TAKE(task->visited_tick, tracer->tick), stride = TAKE(task->stride, 0);
    uint64_t waited = tracer->base.options.wall ? ticks : 0;
    if (task->owed || task->copy.size) {
        *(task->owed ? &task->owed : &task->copy_samples) += waited;
        return;
    }
    if (task->parking == PARKING_PARKED || (!has_run(task) && task->is_blocked)) {
        task->stride = MIN(2 * stride + 1, tracer->tasks.count / IDLE_VISITS);
        count(tracer, task->held, waited);
        return;
    }
    task->is_blocked = false;
    if (!task->arch && !(task->arch = find_arch(tracer, task)) && errno != EACCES)
        return;
    struct blocked_thread blocked;
    uint64_t turns = waited ? proc_count_turns(tid, task->schedule_fd) : 0;
    if (!task->arch || !blocked_thread_take(tid, task->arch, &blocked)) {
        sample_unseen(tracer, task, ticks);
        return;
    }
    task->held = waited ? walk(tracer, task, &blocked.registers) : (struct walked_stack){0};
    if (waited && (!turns || proc_count_turns(tid, task->schedule_fd) != turns)) {
        ask_to_stop(tracer, task, waited, PARKING_NONE);
    } else if (task->held.lacks_registers) {
        ask_to_stop(tracer, task, waited, PARKING_WAKING);
    } else {
        task->is_blocked = true;
        count(tracer, task->held, waited);
    }
}

/* Each tick falls at a random point of its period, so that it cannot keep step with the program. */
static void begin_tick(struct ptrace_sampler *tracer, uint64_t now_ns)
{
    uint64_t ticks = MAX((now_ns - tracer->slot_ns) / tracer->period_ns, 1);
    tracer->missed = ticks - 1;
    tracer->tick += ticks;
    tracer->slot_ns += ticks * tracer->period_ns;
    tracer->tick_ns = tracer->slot_ns + hash_u64(now_ns) % tracer->period_ns;
    tracer->unvisited = tracer->base.options.awaits_exec ? 0 : tracer->tasks.count;
}

static void visit_some(struct ptrace_sampler *tracer)
{
    pid_t only_tid = tracer->base.options.only_tid;
    for (int visits = 0; visits < TASKS_PER_TURN && tracer->unvisited;) {
        struct task *task = tracer->tasks.items[--tracer->unvisited];
        if (task->thread->event.kind == TRACEE_GROUP_STOP || (only_tid && task->thread->tid != only_tid)) {
            task->visited_tick = tracer->tick;
        } else if (tracer->tick - task->visited_tick > task->stride) {
            sample_task(tracer, task);
            visits++;
        }
    }
}

static void serve(struct sampler *sampler, int timeout_ms)
{
    struct ptrace_sampler *tracer = (struct ptrace_sampler *)sampler;
    struct observer *observer = &tracer->observer;
    uint64_t now = clock_ns(), end = now + (uint64_t)timeout_ms * NS_PER_MS;
    for (; now < end && observer->exit_status < 0 && !observer->error; now = clock_ns()) {
        bool is_due = !tracer->unvisited && now >= tracer->tick_ns;
        /* A thread that stopped meanwhile would wait for the walks. */
        if (is_due || !tracer->awaited)
            walk_copies(tracer);
        if (is_due)
            begin_tick(tracer, clock_ns());
        visit_some(tracer);
        observer_serve(observer, tracer->unvisited ? 0 : MIN(tracer->tick_ns, end));
    }
    sampler->error = observer->error;
    sampler->exit_status = observer->exit_status;
}

static bool stop(struct sampler *sampler)
{
    struct ptrace_sampler *tracer = (struct ptrace_sampler *)sampler;
    walk_copies(tracer);
    while (tracer->tasks.count)
        remove_task(tracer, tracer->tasks.items[0]);
    return observer_leave(&tracer->observer, clock_ns() + TRANSFER_PATIENCE_NS);
}

static int destroy(struct sampler *sampler)
{
    AUTO_FREE struct ptrace_sampler *tracer = (struct ptrace_sampler *)sampler;
    observer_leave(&tracer->observer, UINT64_MAX);
    observer_finish(&tracer->observer);
    free(tracer->tasks.items);
    free(tracer->copied.items);
    return tracer->observer.exit_status;
}

static bool attach(struct sampler *sampler, pid_t pid)
{
    struct ptrace_sampler *tracer = (struct ptrace_sampler *)sampler;
    bool is_attached = observer_attach(&tracer->observer, pid, NULL);
    int error = errno;
    sampler->refused = TAKE(tracer->observer.refused, 0);
    size_t position = 0;
    for (struct observed_thread *thread; (thread = map_next(&tracer->observer.threads, &position));)
        task_of(tracer, thread);
    if (sampler->options.awaits_exec)
        tracer->observer.root = pid;
    tracer->slot_ns = tracer->tick_ns = clock_ns();
    errno = error;
    return is_attached;
}

struct sampler *ptrace_sampler_open(const struct sampler_options *options, const struct sample_sink *sink)
{
    static const struct sampler_operations operations = {attach, serve, stop, destroy};
    struct ptrace_sampler *tracer = calloc(1, sizeof *tracer);
    if (!tracer)
        return NULL;
    tracer->base = (struct sampler){.operations = &operations, .options = *options, .sink = *sink, .exit_status = -1};
    tracer->period_ns = NS_PER_SECOND / options->rate;
    observer_init(&tracer->observer, (struct observer_client){keeps, loses, NULL, tracer});
    return &tracer->base;
}
