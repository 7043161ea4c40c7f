#include "target/observe/halt.h"

#include "arch/abi.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "target/linux/process_view.h"

enum {
    POLL_MS = 5,
    SLEEP_PATIENCE_MS = 30,      /* enough for most disk reads to finish */
    RUNNING_PATIENCE_MS = 10000, /* a runnable thread stops once it gets a CPU */
    ROUND_LIMIT = 1000,
    LOOK_LIMIT = 8,
};

/* An exec moves a thread to the leader's id, where one look can miss it. */
pid_t halt_live_thread(pid_t pid)
{
    pid_array tids = {0};
    pid_t live = 0;
    for (int look = 0; look < LOOK_LIMIT && !live; look++) {
        live = proc_is_dead(pid) ? 0 : pid;
        size_t count = !live && proc_list_threads(pid, &tids) ? tids.count : 0;
        for (size_t i = 0; i < count && !live; i++)
            live = proc_is_dead(tids.items[i]) ? 0 : tids.items[i];
    }
    free(tids.items);
    return live;
}

/* vfork keeps its return address in one of these, because the child may overwrite the stack. */
static void set_argument_registers(const struct unspool_arch *arch, const uint64_t *values,
                                   struct unspool_registers *registers)
{
    for (size_t i = 0; i < arch->linux_abi->argument_count; i++)
        registers_set(registers, arch->linux_abi->arguments[i], arch_wrap(arch, values[i]));
}

bool halt_peek_registers(pid_t tid, const struct unspool_arch *arch, struct unspool_registers *registers)
{
    struct proc_call call;
    if (!proc_read_call(tid, &call) || call.pc == 0)
        return false;
    *registers = (struct unspool_registers){0};
    if (call.in_call)
        set_argument_registers(arch, call.arguments, registers);
    registers_set(registers, arch->sp, arch_wrap(arch, call.sp));
    registers_set(registers, arch->pc, arch_wrap(arch, call.pc));
    return true;
}

static struct halted_thread *add_thread(struct halt *halt, pid_t tid)
{
    struct halted_thread *thread = map_put(&halt->known, (uint64_t)tid, halt) ? ARRAY_PUSH(&halt->threads) : NULL;
    if (!thread) {
        errno = ENOMEM;
        return NULL;
    }
    thread->tid = tid;
    thread->state = HALT_ABSENT;
    proc_thread_name(halt->pid, tid, thread->name);
    return thread;
}

static void take_event(struct halt *halt, struct halted_thread *thread, const struct ptrace_event *event)
{
    thread->event = *event;
    thread->state = event->kind == TRACEE_EXITED || event->kind == TRACEE_KILLED ? HALT_ENDED : HALT_STOPPED;
    if (thread->state == HALT_ENDED || (!halt->cpu.arch && !host_describe(thread->tid, &halt->cpu)))
        return;
    halt->arch = halt->cpu.arch;
    struct regcache cache = {.tid = thread->tid, .cpu = &halt->cpu};
    if (!regcache_get_all(&cache, &thread->registers))
        thread->registers.known = 0;
    if (event->kind == TRACEE_INTERRUPTED || event->kind == TRACEE_SIGNAL) {
        host_system_call_retry(&cache, event->kind == TRACEE_SIGNAL);
        regcache_flush(&cache);
    }
    regcache_free(&cache);
}

bool halt_add_stopped(struct halt *halt, const struct ptrace_event *event)
{
    struct halted_thread *thread = add_thread(halt, event->tid);
    if (thread)
        take_event(halt, thread, event);
    return thread;
}

static void give_up_on(struct halt *halt, struct halted_thread *thread)
{
    thread->state = HALT_STUCK;
    if (!halt->arch)
        halt->arch = process_arch(thread->tid);
    if (!halt->arch || !halt_peek_registers(thread->tid, halt->arch, &thread->registers))
        thread->registers.known = 0;
}

/* Decides about a thread that is slow to stop. */
static void examine(struct halt *halt, struct halted_thread *thread, int64_t waited_ms)
{
    struct proc_status status;
    bool is_known = proc_read_status(thread->tid, &status);
    if (is_known ? status.state == 'Z' || status.state == 'X' : errno == ENOENT || errno == ESRCH)
        thread->state = HALT_ABSENT; /* a leader reports its exit only after every other thread */
    else if ((is_known && status.state == 'D') || waited_ms > RUNNING_PATIENCE_MS)
        give_up_on(halt, thread);
}

static void await_stop(struct halt *halt, struct halted_thread *thread, int64_t start_ms)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    while (thread->state == HALT_RUNNING) {
        struct ptrace_event event;
        if (ptrace_wait(thread->tid, false, &event))
            take_event(halt, thread, &event);
        else if (errno != 0)
            thread->state = HALT_ABSENT;
        else if (clock_ms() - start_ms > SLEEP_PATIENCE_MS)
            examine(halt, thread, clock_ms() - start_ms);
        if (thread->state == HALT_RUNNING)
            sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = POLL_MS * 1000000L});
    }
}

/* Does all that can be done while the new threads still run. Returns an errno, or 0. */
static int add_new_threads(struct halt *halt, const pid_array *tids)
{
    size_t first = halt->threads.count;
    for (size_t i = 0; i < tids->count; i++) {
        pid_t tid = tids->items[i];
        if ((!halt->only_tid || tid == halt->only_tid) && !map_get(&halt->known, (uint64_t)tid) &&
            !add_thread(halt, tid))
            return errno;
    }
    for (size_t i = first; i < halt->threads.count; i++) {
        struct halted_thread *thread = &halt->threads.items[i];
        int error = !halt->seize || ptrace_seize(thread->tid, 0) ? 0 : errno;
        if (!error) {
            thread->state = HALT_RUNNING;
        } else if (error != ESRCH) {
            halt->refused = thread->tid;
            return error;
        }
    }
    return 0;
}

static void stop_threads_from(struct halt *halt, size_t first)
{
    for (size_t i = first; i < halt->threads.count; i++) {
        struct halted_thread *thread = &halt->threads.items[i];
        if (thread->state == HALT_RUNNING && !ptrace_interrupt(thread->tid) && errno != ESRCH)
            give_up_on(halt, thread);
    }
    int64_t start_ms = clock_ms();
    for (size_t i = first; i < halt->threads.count; i++)
        await_stop(halt, &halt->threads.items[i], start_ms);
}

/* Much cheaper than listing them again. */
static bool has_every_thread(const struct halt *halt)
{
    unsigned long held = 0;
    for (size_t i = 0; i < halt->threads.count; i++)
        held += halt->threads.items[i].state == HALT_STOPPED;
    struct proc_status status;
    return proc_read_status(halt->pid, &status) && status.thread_count == held;
}

bool halt_gather(struct halt *halt)
{
    pid_array tids = {0};
    int error = 0;
    /* A thread may start another before it stops, so look again until there are no more. */
    for (int round = 0; round < ROUND_LIMIT && !error; round++) {
        size_t first = halt->threads.count;
        if (!proc_list_threads(halt->pid, &tids))
            error = errno == ENOENT ? ESRCH : errno;
        else
            error = add_new_threads(halt, &tids);
        if (halt->threads.count == first)
            break;
        stop_threads_from(halt, first);
        if (halt->only_tid || has_every_thread(halt))
            break;
    }
    free(tids.items);
    errno = error;
    return !error;
}

void halt_detach(struct halt *halt)
{
    for (size_t i = 0; i < halt->threads.count; i++) {
        struct halted_thread *thread = &halt->threads.items[i];
        struct ptrace_event event;
        if (thread->state == HALT_STUCK && ptrace_wait(thread->tid, false, &event))
            take_event(halt, thread, &event);
        if (thread->state == HALT_STOPPED)
            ptrace_detach(thread->tid, thread->event.kind == TRACEE_SIGNAL ? thread->event.value : 0);
        thread->state = HALT_ABSENT;
    }
}

void halt_free(struct halt *halt)
{
    free(halt->threads.items);
    map_free(&halt->known);
    *halt = (struct halt){0};
}
