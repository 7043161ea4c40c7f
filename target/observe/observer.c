#include "target/observe/observer.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "target/linux/host.h"
#include "target/linux/spawn.h"
#include "target/observe/leak_checker.h"

#include <elf.h>
#include <string.h>

enum {
    FEW_THREADS = 64,
    SWEEP_NS_PER_THREAD = 3000, /* over ten times what one costs */
    EVENTS_PER_SWEEP = 256,
    ATTACH_ROUND_LIMIT = 200,
    REFUSAL_PAUSE_NS = 500000,
    POLL_MS = 5,
    SLEEP_PATIENCE_MS = 30,      /* enough for most disk reads to finish */
    RUNNING_PATIENCE_MS = 10000, /* a runnable thread stops once it gets a CPU */
    FAILURE_LIMIT = 200,         /* in a row, one for each POLL_MS */
    ABANDON_PATIENCE_MS = 1000,
};

void observer_init(struct observer *observer, struct observer_client client)
{
    *observer = (struct observer){.client = client, .exit_status = -1, .is_sweep_owed = true};
    sigemptyset(&observer->awaited);
    sigaddset(&observer->awaited, SIGCHLD);
}

static void hint(struct observer *observer, enum hint kind, pid_t tid)
{
    pid_t moved = tid;
    for (pid_t *slot = observer->hints[kind]; moved && slot < observer->hints[kind] + OBSERVER_HINTS; slot++) {
        moved = TAKE(*slot, moved);
        moved = moved == tid ? 0 : moved;
    }
}

static struct observed_thread *add_thread(struct observer *observer, pid_t tid, pid_t pid)
{
    AUTO_FREE struct observed_thread *thread = calloc(1, sizeof *thread);
    if (!thread || !map_put(&observer->threads, (uint64_t)tid, thread)) {
        observer->error = errno = ENOMEM;
        return NULL;
    }
    thread->tid = thread->registers.tid = tid;
    thread->pid = pid;
    thread->event = (struct ptrace_event){tid, TRACEE_CLONE, 0};
    thread->registers.cpu = &thread->cpu;
    return TAKE(thread, NULL);
}

static void remove_thread(struct observer *observer, struct observed_thread *thread)
{
    map_remove(&observer->threads, (uint64_t)thread->tid);
    if (observer->client.loses)
        observer->client.loses(observer->client.context, thread);
    if (thread->tid == thread->pid)
        proc_close_kept(thread->pid);
    regcache_free(&thread->registers);
    free(thread);
}

static bool describe(struct observed_thread *thread)
{
    if (!thread->cpu.arch && !host_describe(thread->tid, &thread->cpu))
        thread->cpu.arch = NULL;
    return thread->cpu.arch;
}

bool observed_thread_registers(struct observed_thread *thread, struct unspool_registers *registers)
{
    *registers = (struct unspool_registers){0};
    return describe(thread) && regcache_get_all(&thread->registers, registers);
}

bool observer_want(struct observer *observer, struct observed_thread *thread)
{
    if (!thread->is_held && !thread->is_wanted) {
        thread->is_wanted = thread->stall || ptrace_interrupt(thread->tid);
        hint(observer, HINT_DUE, thread->tid);
    }
    return thread->is_wanted;
}

static bool can_be_detached(const struct observer *observer, const struct observed_thread *thread)
{
    if (!observer->is_leaving && !thread->is_dismissed)
        return false;
    /* Detaching wakes a thread as a signal would, which cuts the call that it is entering. The kernel makes the clone
     * of a leak checker again by itself. */
    if (thread->event.kind == TRACEE_SYSTEM_CALL)
        return thread->is_dismissed && !thread->is_wanted && !restart_is_unfinished(&thread->restart);
    return thread->is_dismissed || !restart_is_unfinished(&thread->restart);
}

static void expect_deadline(struct observer *observer, uint64_t deadline_ns)
{
    if (deadline_ns && (!observer->deadline_ns || deadline_ns < observer->deadline_ns))
        observer->deadline_ns = deadline_ns;
}

static int signal_of(const struct observed_thread *thread)
{
    return thread->event.kind == TRACEE_SIGNAL ? thread->event.value : 0;
}

/* After a request has failed. A thread that has been killed needs nothing more, and any other must not stay stopped for
 * as long as we trace it. */
static void stall(struct observer *observer, struct observed_thread *thread, enum stall where)
{
    if (errno == ESRCH)
        return;
    if (++thread->failures < FAILURE_LIMIT) {
        thread->stall = where;
        expect_deadline(observer, clock_ns() + (uint64_t)POLL_MS * NS_PER_MS);
        return;
    }
    observer->error = errno;
    ptrace_detach(thread->tid, signal_of(thread));
    remove_thread(observer, thread);
}

/* Every stop swallows an interrupt. */
static void depart(struct observer *observer, struct observed_thread *thread)
{
    bool is_watched = (thread->watches_calls || thread->has_leak_checker) && !observer->is_leaving;
    enum ptrace_resume how = thread->event.kind == TRACEE_GROUP_STOP ? TRACEE_LISTEN
                             : thread->is_followed || is_watched     ? TRACEE_TO_SYSTEM_CALL
                                                                     : TRACEE_CONTINUE;
    thread->is_in_call &= how == TRACEE_TO_SYSTEM_CALL;
    thread->is_bound_for_entry = how == TRACEE_TO_SYSTEM_CALL && !thread->is_in_call;
    thread->is_wanted |= observer->is_leaving && thread->is_bound_for_entry && !restart_is_unfinished(&thread->restart);
    bool interrupts = thread->is_wanted || restart_wants_interrupt(&thread->restart);
    bool has_gone = regcache_flush(&thread->registers) &&
                    (thread->is_detaching ? ptrace_detach(thread->tid, signal_of(thread))
                                          : (!interrupts || ptrace_interrupt(thread->tid)) &&
                                                ptrace_resume(thread->tid, how, signal_of(thread)));
    if (!has_gone) {
        stall(observer, thread, STALL_DEPARTING);
    } else if (thread->is_detaching) {
        remove_thread(observer, thread);
    } else {
        thread->failures = 0;
        expect_deadline(observer, restart_deadline(&thread->restart));
    }
}

/* A signal for the whole process wakes one thread, and is taken by the first to look. If that is the one that we
 * resume, the other comes out of its call with no stop at which to mend that, unless it is asked for one. */
static void stop_woken_siblings(struct observer *observer, const struct observed_thread *thread)
{
    struct proc_status status;
    if (observer->threads.count == 1 || !proc_read_status(thread->tid, &status) || !status.has_unhandled_signal)
        return;
    size_t position = 0;
    struct proc_thread facts;
    for (struct observed_thread *other; (other = map_next(&observer->threads, &position));)
        if (other->pid == thread->pid && other != thread && proc_read_thread(other->tid, &facts) && facts.state == 'R')
            observer_want(observer, other);
}

void observer_resume(struct observer *observer, struct observed_thread *thread)
{
    if (thread->event.kind == TRACEE_SIGNAL && !observer->is_leaving)
        stop_woken_siblings(observer, thread);
    thread->is_held = false;
    thread->is_detaching = can_be_detached(observer, thread);
    bool can_follow = thread->event.kind != TRACEE_GROUP_STOP && !thread->is_detaching;
    thread->is_followed =
        thread->cpu.arch && restart_before_resume(&thread->restart, &thread->registers, signal_of(thread), can_follow);
    depart(observer, thread);
}

/* The ids are copied, since the table changes as they are served. Running out of memory leaves some out. */
static void list_threads(const struct observer *observer, bool (*matches)(const struct observed_thread *),
                         pid_array *tids)
{
    size_t position = tids->count = 0;
    for (const struct observed_thread *thread; (thread = map_next(&observer->threads, &position));)
        if (matches(thread))
            (void)!ARRAY_ADD(tids, thread->tid);
}

static bool is_held(const struct observed_thread *thread)
{
    return thread->is_held;
}

static bool is_held_halted(const struct observed_thread *thread)
{
    return thread->is_held && observed_thread_is_halted(thread);
}

static void resume_each(struct observer *observer, bool (*matches)(const struct observed_thread *))
{
    pid_array tids = {0};
    do {
        list_threads(observer, matches, &tids);
        for (size_t i = 0; i < tids.count; i++)
            observer_resume(observer, observer_thread(observer, tids.items[i]));
    } while (tids.count);
    free(tids.items);
}

void observer_resume_halted(struct observer *observer)
{
    resume_each(observer, is_held_halted);
}

static void take_end(struct observer *observer, const struct ptrace_event *event)
{
    if (event->tid == observer->root)
        observer->exit_status = event->value + (event->kind == TRACEE_KILLED ? EXIT_SIGNAL_BASE : 0);
    struct observed_thread *thread = observer_thread(observer, event->tid);
    if (thread) {
        thread->event = *event;
        remove_thread(observer, thread);
    }
}

/* The thread that called exec goes on under its leader's id, and neither reports an exit. */
static bool take_exec(struct observer *observer, const struct ptrace_event *event)
{
    pid_t ids[] = {0, event->tid};
    (void)!ptrace_event_message(event->tid, &ids[0]);
    bool was_wanted = false;
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        struct observed_thread *thread = observer_thread(observer, ids[i]);
        if (thread) {
            was_wanted |= thread->is_wanted;
            thread->event = *event;
            remove_thread(observer, thread);
        }
    }
    return was_wanted;
}

/* What cannot be opened once a program has cleared its dumpable flag is opened while it still can. */
static void welcome(struct observer *observer, struct observed_thread *thread, bool is_new_program)
{
    if (thread->tid == thread->pid)
        proc_keep_open(thread->pid);
    if (is_new_program || observer->has_seen_leak_checker)
        observer->has_seen_leak_checker |= thread->has_leak_checker = leak_checker_is_in(thread->pid);
}

/* A child can stop before its parent has reported it, so it is known by its first stop. */
static struct observed_thread *take_newcomer(struct observer *observer, const struct ptrace_event *event)
{
    struct proc_status status;
    struct observed_thread *thread =
        add_thread(observer, event->tid, proc_read_status(event->tid, &status) ? status.process : event->tid);
    if (!thread) {
        ptrace_detach(event->tid, event->kind == TRACEE_SIGNAL ? event->value : 0);
        return NULL;
    }
    thread->restart.has_stopped = true;
    welcome(observer, thread, event->kind == TRACEE_EXEC);
    return thread;
}

/* Of a program for a CPU that we do not know, nothing can be mended. */
static void arrive(struct observer *observer, struct observed_thread *thread, bool may_be_cut)
{
    bool is_described = may_be_cut && describe(thread);
    if (is_described ? !regcache_fetch(&thread->registers, NT_PRSTATUS) : may_be_cut && errno != ENOEXEC) {
        stall(observer, thread, STALL_ARRIVING);
        return;
    }
    thread->is_held = true;
    thread->is_wanted &= !observed_thread_is_halted(thread);
    if (is_described)
        restart_take_stop(&thread->restart, &thread->registers, thread->event.kind);
    bool is_call = thread->event.kind == TRACEE_SYSTEM_CALL;
    bool is_shown = (!is_call || thread->watches_calls) && !observer->is_leaving && !thread->is_dismissed;
    if (is_call && is_described && thread->has_leak_checker && !thread->is_dismissed &&
        leak_checker_is_starting(&thread->registers)) {
        observer->has_starting_checker = thread->is_dismissed = true;
    } else if (!is_shown || !observer->client.keeps(observer->client.context, thread)) {
        observer_resume(observer, thread);
        return;
    }
    thread->is_wanted = false;
}

static void take_stop(struct observer *observer, const struct ptrace_event *event)
{
    bool was_wanted = event->kind == TRACEE_EXEC && take_exec(observer, event);
    struct observed_thread *thread = observer_thread(observer, event->tid);
    bool is_new = !thread;
    if (is_new && !(thread = take_newcomer(observer, event)))
        return;
    thread->event = *event;
    thread->is_in_call = event->kind == TRACEE_SYSTEM_CALL
                             ? !thread->is_in_call
                             : !observed_thread_is_halted(thread) && event->kind != TRACEE_SIGNAL;
    thread->is_stuck = false;
    thread->stall = STALL_NONE;
    thread->is_wanted |= was_wanted;
    regcache_invalidate(&thread->registers);

    pid_t child;
    bool has_child = event->kind == TRACEE_CLONE || event->kind == TRACEE_FORK || event->kind == TRACEE_VFORK;
    if (has_child && observer->threads.count > FEW_THREADS && ptrace_event_message(event->tid, &child))
        hint(observer, HINT_DUE, child);
    hint(observer, has_child ? HINT_PARENT : HINT_RECENT, event->tid);
    arrive(observer, thread, !is_new && !has_child);
}

static bool collect(struct observer *observer, pid_t tid)
{
    struct ptrace_event event;
    if (!ptrace_wait(tid, false, &event))
        return false;
    (event.kind == TRACEE_EXITED || event.kind == TRACEE_KILLED ? take_end : take_stop)(observer, &event);
    return true;
}

/* Taking an event changes the lists, so this goes through a copy. */
static bool collect_hinted(struct observer *observer, enum hint kind)
{
    pid_t tids[OBSERVER_HINTS];
    bool found = false;
    memcpy(tids, observer->hints[kind], sizeof tids);
    for (size_t i = 0; i < OBSERVER_HINTS; i++) {
        if (!tids[i])
            continue;
        bool has_event = collect(observer, tids[i]), has_gone = !has_event && errno == ECHILD;
        const struct observed_thread *thread = observer_thread(observer, tids[i]);
        bool is_spent = has_gone || (kind == HINT_DUE && thread && !thread->is_wanted);
        for (size_t slot = 0; is_spent && slot < OBSERVER_HINTS; slot++)
            if (observer->hints[kind][slot] == tids[i])
                observer->hints[kind][slot] = 0;
        found |= has_event;
    }
    return found;
}

/* waitpid(-1) visits every tracee, and one SIGCHLD may stand for many events. So among many threads we wait for the
 * likely ones by id, and sweep for the rest only as often as we can afford. */
static bool collect_events(struct observer *observer)
{
    bool is_crowded = observer->threads.count > FEW_THREADS, found = false;
    if (!observer->is_sweep_owed)
        return false;
    for (enum hint kind = HINT_KINDS; is_crowded && kind-- > 0;)
        found |= collect_hinted(observer, kind);
    if (is_crowded && clock_ns() < observer->sweep_ns)
        return found;
    int count = 0;
    while (count < EVENTS_PER_SWEEP && collect(observer, -1))
        count++;
    observer->is_sweep_owed = count == EVENTS_PER_SWEEP;
    observer->sweep_ns = observer->is_sweep_owed ? 0 : clock_ns() + observer->threads.count * SWEEP_NS_PER_THREAD;
    return found || count > 0;
}

/* Gives false if no signal came in time. */
static bool await_signal(struct observer *observer, uint64_t ns)
{
    siginfo_t info;
    struct timespec timeout = {(time_t)MIN(ns / NS_PER_SECOND, INT32_MAX), (long)(ns % NS_PER_SECOND)};
    if (sigtimedwait(&observer->awaited, &info, &timeout) < 0)
        return false;
    if (info.si_signo == SIGCHLD) {
        observer->is_sweep_owed = true;
        hint(observer, HINT_RECENT, info.si_pid);
    } else if (observer->client.signalled) {
        observer->client.signalled(observer->client.context, &info);
    }
    return true;
}

static bool has_deadline(const struct observed_thread *thread)
{
    return thread->stall || restart_deadline(&thread->restart);
}

static void keep_deadlines(struct observer *observer)
{
    uint64_t now = clock_ns();
    if (!observer->deadline_ns || observer->deadline_ns > now)
        return;
    observer->deadline_ns = 0;
    pid_array tids = {0};
    list_threads(observer, has_deadline, &tids);
    for (size_t i = 0; i < tids.count; i++) {
        struct observed_thread *thread = observer_thread(observer, tids.items[i]);
        uint64_t deadline_ns = restart_deadline(&thread->restart);
        enum stall stalled = TAKE(thread->stall, STALL_NONE);
        if (stalled == STALL_ARRIVING)
            arrive(observer, thread, true);
        else if (stalled == STALL_DEPARTING)
            depart(observer, thread);
        else if (deadline_ns > now || !observer_want(observer, thread))
            expect_deadline(observer, MAX(deadline_ns, now + NS_PER_MS));
    }
    free(tids.items);
}

static void serve_turn(struct observer *observer, uint64_t until_ns)
{
    uint64_t now = clock_ns();
    if (observer->deadline_ns)
        until_ns = MIN(until_ns, observer->deadline_ns);
    if (observer->is_sweep_owed)
        until_ns = observer->threads.count > FEW_THREADS ? MIN(until_ns, observer->sweep_ns) : 0;
    /* Our own signals come first: a program may already have stopped for the same Ctrl-Z. */
    bool has_more = await_signal(observer, until_ns - MIN(until_ns, now));
    for (int i = 0; has_more && observer->client.signalled && i < NSIG; i++)
        has_more = await_signal(observer, 0);
    collect_events(observer);
    keep_deadlines(observer);
}

/* Gives 0, the errno of a refusal, or EAGAIN if it is worth looking again: a thread that was not ours until now may
 * have started another. The leader is always tried, since an exec may have given its id to a thread that is not ours.
 */
static int seize_round(struct observer *observer, pid_t pid, const pid_array *only, pid_array *tids)
{
    pid_array listed = {0};
    int error = only || proc_list_threads(pid, &listed) ? 0 : errno == ENOENT ? ESRCH : errno;
    const pid_array *wanted = only ? only : &listed;
    tids->count = 0;
    for (size_t i = 0; !error && i < wanted->count; i++)
        if ((wanted->items[i] == pid || !observer_thread(observer, wanted->items[i])) &&
            !ARRAY_ADD(tids, wanted->items[i]))
            error = ENOMEM;
    free(listed.items);
    if (error)
        return error;
    error = ptrace_seize_threads(tids, only ? TRACEE_FOLLOW_EXEC : OBSERVE_EVERYTHING, &observer->refused);
    for (size_t i = 0; i < tids->count; i++) {
        if (observer_thread(observer, tids->items[i]))
            continue;
        struct observed_thread *thread = add_thread(observer, tids->items[i], pid);
        if (!thread)
            return ENOMEM;
        if (!only)
            welcome(observer, thread, i == 0);
        if (thread->has_leak_checker)
            observer_want(observer, thread);
        error = error || only ? error : EAGAIN;
    }
    return error;
}

/* An exec waits for us to collect the threads that it has killed, and can look like a refusal. So can another
 * tracer that is only taking a look. */
bool observer_attach(struct observer *observer, pid_t pid, const pid_array *only)
{
    pid_array tids = {0};
    size_t count = observer->threads.count;
    int error = seize_round(observer, pid, only, &tids);
    for (int round = 1; round < ATTACH_ROUND_LIMIT && (error == EAGAIN || error == EPERM); round++) {
        observer->sweep_ns = 0;
        observer->is_sweep_owed = error != EPERM;
        serve_turn(observer, clock_ns() + REFUSAL_PAUSE_NS);
        error = seize_round(observer, pid, only, &tids);
    }
    bool has_any = only || tids.count || observer->threads.count > count;
    free(tids.items);
    errno = error && error != EAGAIN ? error : has_any ? 0 : ESRCH;
    return errno == 0;
}

/* Decides about a thread that is slow to stop. A leader reports its exit only after every other thread, and none at all
 * if an exec has given its id to a thread that is not ours. */
static void examine(struct observed_thread *thread, uint64_t waited_ns)
{
    struct proc_status status;
    thread->is_stuck = proc_read_status(thread->tid, &status)
                           ? status.state == 'D' || status.state == 'Z' || status.state == 'X' || !status.tracer
                           : errno == ENOENT || errno == ESRCH;
    thread->is_stuck |= waited_ns > (uint64_t)RUNNING_PATIENCE_MS * NS_PER_MS;
}

static bool is_awaited(const struct observed_thread *thread)
{
    return thread->is_wanted && !thread->is_stuck;
}

static void await_wanted(struct observer *observer)
{
    pid_array tids = {0};
    for (uint64_t start = clock_ns(), examined = 0; list_threads(observer, is_awaited, &tids), tids.count;) {
        uint64_t waited = clock_ns() - start;
        bool is_due = waited > MAX(examined + (uint64_t)POLL_MS * NS_PER_MS, (uint64_t)SLEEP_PATIENCE_MS * NS_PER_MS);
        bool found = false;
        examined = is_due ? waited : examined;
        for (size_t i = 0; i < tids.count; i++) {
            struct observed_thread *thread = observer_thread(observer, tids.items[i]);
            if (thread && collect(observer, thread->tid))
                found = true;
            else if (thread && is_due)
                examine(thread, waited);
        }
        if (!found)
            serve_turn(observer, is_due ? 0 : clock_ns() + (uint64_t)POLL_MS * NS_PER_MS);
    }
    free(tids.items);
}

void observer_halt(struct observer *observer, struct stopped_thread *threads, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct observed_thread *thread = observer_thread(observer, threads[i].tid);
        if (thread)
            observer_want(observer, thread);
    }
    await_wanted(observer);
    for (size_t i = 0; i < count; i++) {
        struct observed_thread *thread = observer_thread(observer, threads[i].tid);
        threads[i].is_stopped = thread && thread->is_held && observed_thread_registers(thread, &threads[i].registers);
        threads[i].is_cut = thread && thread->restart.phase != RESTART_NONE;
        threads[i].arch = thread ? thread->cpu.arch : NULL;
    }
}

static bool is_held_dismissed(const struct observed_thread *thread)
{
    return thread->is_held && thread->is_dismissed;
}

/* Those of a process that is starting its leak checker, or else all that are in a call which we are finishing. */
static void dismiss_each(struct observer *observer, pid_t pid)
{
    size_t position = 0;
    for (struct observed_thread *thread; (thread = map_next(&observer->threads, &position));) {
        if (pid ? thread->pid == pid : restart_is_unfinished(&thread->restart)) {
            thread->is_dismissed = true;
            observer_want(observer, thread);
        }
    }
}

/* The thread that starts a leak checker goes on only when no other of its process is traced. */
static void see_off_dismissed(struct observer *observer)
{
    while (TAKE(observer->has_starting_checker, false)) {
        size_t position = 0;
        for (const struct observed_thread *thread; (thread = map_next(&observer->threads, &position));)
            if (is_held_dismissed(thread))
                dismiss_each(observer, thread->pid);
        await_wanted(observer);
    }
    resume_each(observer, is_held_dismissed);
}

void observer_serve(struct observer *observer, uint64_t until_ns)
{
    serve_turn(observer, observer->has_starting_checker ? 0 : until_ns);
    if (observer->has_starting_checker)
        see_off_dismissed(observer);
}

static bool has_unfinished_call(const struct observer *observer)
{
    size_t position = 0;
    for (const struct observed_thread *thread; (thread = map_next(&observer->threads, &position));)
        if (thread->stall || restart_is_unfinished(&thread->restart))
            return true;
    return false;
}

/* Our exit must not find a thread stopped on its way into a call, which it would cut. */
bool observer_leave(struct observer *observer, uint64_t until_ns)
{
    observer->is_leaving = true;
    resume_each(observer, is_held);
    size_t position = 0;
    for (struct observed_thread *thread; (thread = map_next(&observer->threads, &position));)
        if (thread->is_bound_for_entry && !restart_is_unfinished(&thread->restart))
            observer_want(observer, thread);
    observer->sweep_ns = 0;
    for (observer_serve(observer, 0); await_wanted(observer), has_unfinished_call(observer);
         observer_serve(observer, until_ns))
        if (clock_ns() >= until_ns)
            return false;
    return true;
}

void observer_finish(struct observer *observer)
{
    observer->is_leaving = true;
    dismiss_each(observer, 0);
    observer_leave(observer, clock_ns() + (uint64_t)ABANDON_PATIENCE_MS * NS_PER_MS);
    struct map threads = TAKE(observer->threads, (struct map){0});
    size_t position = 0;
    for (struct observed_thread *thread; (thread = map_next(&threads, &position));)
        remove_thread(observer, thread);
    map_free(&threads);
}
