/* Whose turn it is. The program's code runs only with the pages closed, or one instruction at a time. The kernel's work
 * for it, if that may touch them, runs only with them open. */
#include "target/debug/pages/watch.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "target/debug/orders.h"
#include "target/debug/stepping.h"

#include <errno.h>
#include <sched.h>

enum {
    RETRY_INTERVAL_MS = 10, /* for which code runs before a call that was cut has another turn */
    PATIENCE_MS = 50,       /* with a call that neither ends nor sleeps, and with a step that does not end */
    LOOK_INTERVAL_MS = 1,
    QUICK_LOOKS = 4,
};

enum need {
    NEEDS_NOTHING,
    NEEDS_OPEN,
    NEEDS_CLOSED,
    NEEDS_HOLE,
    NEED_COUNT,
};

struct census {
    struct thread *oldest[NEED_COUNT]; /* of those that wait */
    struct thread *alone;
    bool has_code_running;
    bool is_opening_urgent;
};

static void look_again(const struct process *process, int64_t delay)
{
    tracer_wake_at(tracer_of(process->target), clock_ms() + delay);
}

void turn_wait(struct thread *thread)
{
    turn_of(thread)->place = PLACE_WAITING;
    turn_of(thread)->ticket = watch_of(thread->process)->tickets++;
}

static bool call_needs_pages(const struct thread *thread)
{
    const struct page_call *call = &turn_of(thread)->call;
    return call->needs_pages || (call->reads && watch_of(thread->process)->has_atomics);
}

/* A signal's frame may go on a watched stack. A thread that is being stopped runs no code first. */
static enum need need_of(const struct thread *thread)
{
    const struct page_turn *turn = turn_of(thread);
    if (turn->signal != 0 || thread->state == THREAD_EXITING)
        return NEEDS_OPEN;
    if (turn->in_call)
        return call_needs_pages(thread) ? NEEDS_OPEN : NEEDS_NOTHING;
    if (thread->state == THREAD_STOPPING && !traced(thread)->orders.interrupt)
        return NEEDS_NOTHING;
    return turn->has_fault ? NEEDS_HOLE : NEEDS_CLOSED;
}

/* ESRCH means that the thread is dying. After any other failure it waits on. */
static void admit(struct thread *thread, enum page_place place, enum ptrace_resume how)
{
    struct page_turn *turn = turn_of(thread);
    if (!ptrace_resume(lwp(thread), how, turn->signal) && errno != ESRCH) {
        turn->place = PLACE_WAITING;
        look_again(thread->process, LOOK_INTERVAL_MS);
        return;
    }
    regcache_invalidate(registers_of(thread));
    traced(thread)->resumed = how == TRACEE_STEP ? how : turn->how;
    turn->place = place;
    turn->admitted_at = clock_ms();
    turn->signal = 0;
    turn->is_called_back = turn->is_stuck = turn->has_fault = false;
}

static enum ptrace_resume step_or_follow(const struct thread *thread)
{
    return turn_of(thread)->how == TRACEE_STEP ? TRACEE_STEP : TRACEE_TO_SYSTEM_CALL;
}

static void copy_if_open(struct process *process)
{
    struct page_watch *watch = watch_of(process);
    if (!watch->is_closed && !TAKE(watch->has_copies, true))
        points_copy(process, ALL_MEMORY);
}

/* An interrupt stops a thread as soon as its signal's frame is built. */
static void admit_to_pages(struct thread *thread)
{
    struct page_turn *turn = turn_of(thread);
    copy_if_open(thread->process);
    if (turn->signal != 0) {
        turn->call = (struct page_call){.may_change_point = true, .may_set_handler = turn->signal == SIGSEGV};
        ptrace_interrupt(lwp(thread));
    }
    admit(thread, PLACE_IN_PAGES, thread->state == THREAD_EXITING ? TRACEE_CONTINUE : step_or_follow(thread));
}

/* The kernel makes an interrupted call again without running any code. */
static bool restarts_call(struct thread *thread)
{
    struct proc_call call;
    int64_t result = 0;
    if (host_restarts_calls_early && turn_of(thread)->is_at_return)
        result = host_call_result(registers_of(thread));
    else if (!host_restarts_calls_early && host_call_returning(registers_of(thread), &call, &result) != HOST_RETURNING)
        return false;
    return result <= -HOST_RESTART_FIRST && result >= -HOST_RESTART_LAST;
}

/* A hardware step would hide the start of a system call, so it is taken up only from there. */
static void admit_to_code(struct thread *thread)
{
    struct page_turn *turn = turn_of(thread);
    bool steps = turn->how == TRACEE_STEP && !restarts_call(thread) && !thread_next_instruction(thread).is_call;
    (void)!ptrace_get_signal_mask(lwp(thread), &turn->mask);
    admit(thread, PLACE_IN_CODE, steps ? TRACEE_STEP : TRACEE_TO_SYSTEM_CALL);
}

/* Where the client expects to hear of an access before it happens, it takes its points out to get past it. */
static bool stops_before(struct thread *thread, struct page_hit hit)
{
    struct page_turn *turn = turn_of(thread);
    if (!hit.kind || !thread->process->cpu.watch_before_access) {
        turn->expected = turn->expected.kind ? turn->expected : hit;
        return false;
    }
    turn->hit = hit;
    thread_halt(thread);
    admit(thread, PLACE_IN_KERNEL, step_or_follow(thread));
    return true;
}

static void admit_alone(struct thread *thread, struct next_instruction next)
{
    bool steps = !(next.is_call && thread->process->cpu.hardware_step) &&
                 (next.reveals_step ? step_by_traps(thread) : step_one_instruction(thread)) == DEPART_STEP;
    copy_if_open(thread->process);
    admit(thread, PLACE_ALONE, steps ? TRACEE_STEP : TRACEE_TO_SYSTEM_CALL);
}

static void step(struct thread *thread)
{
    struct next_instruction next =
        restarts_call(thread) ? (struct next_instruction){.is_call = true} : thread_next_instruction(thread);
    turn_of(thread)->expected = (struct page_hit){0};
    if (!stops_before(thread, next.hit))
        admit_alone(thread, next);
}

/* Signals are blocked meanwhile, or a fast timer would keep the instruction from ever running. */
void turn_pass_fault(struct thread *thread)
{
    struct page_turn *turn = turn_of(thread);
    struct page_watch *watch = watch_of(thread->process);
    struct next_instruction next = thread_next_instruction(thread);
    if (next.stores_conditionally && !TAKE(watch->has_atomics, true))
        watch->has_plan = false;
    if (stops_before(thread, next.stores_conditionally ? (struct page_hit){0} : next.hit))
        return;
    guards_make_hole(thread->process, turn->fault);
    turn->is_masked = ptrace_block_more_signals(lwp(thread), &turn->mask);
    admit_alone(thread, next);
}

static struct census take_census(struct process *process)
{
    struct census census = {0};
    for (struct thread *thread = process->threads; thread; thread = thread->next) {
        struct page_turn *turn = turn_of(thread);
        /* Pages have since been closed to reads. */
        if (turn->place == PLACE_IN_KERNEL && turn->in_call && call_needs_pages(thread))
            turn->place = PLACE_IN_PAGES;
        census.has_code_running |= turn->place == PLACE_IN_CODE;
        census.alone = turn->place == PLACE_ALONE ? thread : census.alone;
        if (turn->place != PLACE_WAITING)
            continue;
        enum need need = need_of(thread);
        if (!census.oldest[need] || turn->ticket < turn_of(census.oldest[need])->ticket)
            census.oldest[need] = thread;
        census.is_opening_urgent |=
            need == NEEDS_OPEN && (!turn->is_retry || !turn->in_call || thread->state != THREAD_RUNNING);
    }
    return census;
}

static void admit_all(struct process *process, enum need need)
{
    for (struct thread *thread = process->threads; thread; thread = thread->next) {
        if (turn_of(thread)->place != PLACE_WAITING || need_of(thread) != need)
            continue;
        if (need == NEEDS_NOTHING)
            admit(thread, PLACE_IN_KERNEL, step_or_follow(thread));
        else if (need == NEEDS_OPEN)
            admit_to_pages(thread);
        else
            admit_to_code(thread);
    }
}

/* To a thread that has stopped already, perhaps as it entered a call, an interrupt would only cut that call. */
static void call_back(struct thread *thread)
{
    pid_t message;
    if (!turn_of(thread)->is_called_back && !ptrace_event_message(lwp(thread), &message))
        turn_of(thread)->is_called_back = ptrace_interrupt(lwp(thread));
}

static bool is_asleep(const struct thread *thread)
{
    struct proc_thread seen = {0};
    for (unsigned looks = 0; looks < QUICK_LOOKS && proc_read_thread(lwp(thread), &seen) && seen.state == 'R'; looks++)
        sched_yield();
    return seen.state == 'S';
}

/* Gets a thread out of the pages, or finds that it is stuck there. */
static void evict(struct thread *thread)
{
    struct page_turn *turn = turn_of(thread);
    bool sleeps = thread->state == THREAD_RUNNING && turn->in_call && is_asleep(thread);
    if (turn->call.blocked == BLOCKED_EXITS ? proc_is_dead(lwp(thread))
                                            : sleeps && turn->call.blocked == BLOCKED_IS_DONE) {
        turn->call.reads = turn->call.needs_pages = false;
        turn->place = PLACE_IN_KERNEL;
    } else if (sleeps && page_call_can_be_cut(thread)) {
        turn->was_cut = true;
        thread_halt(thread);
    } else if (sleeps) {
        turn->is_stuck = true;
        target_warn(thread->process->target,
                    "process %d is stepped while a thread waits in a system call that may use watched pages",
                    thread->process->pid);
    }
}

/* True if no thread is left in the pages. One that is only slow is looked at again each time, since it may yet fall
 * asleep in a call that can be cut. */
static bool evict_all(struct process *process, bool *is_stuck)
{
    bool are_in_use = false, is_slow = false;
    for (struct thread *thread = process->threads; thread; thread = thread->next)
        *is_stuck |= turn_of(thread)->place == PLACE_IN_PAGES && turn_of(thread)->is_stuck;
    for (struct thread *thread = process->threads; thread && !*is_stuck; thread = thread->next) {
        const struct page_turn *turn = turn_of(thread);
        if (turn->place == PLACE_IN_PAGES)
            evict(thread);
        if (turn->place != PLACE_IN_PAGES)
            continue;
        are_in_use = true;
        is_slow |= clock_ms() - turn->admitted_at > PATIENCE_MS;
        *is_stuck = turn->is_stuck;
    }
    *is_stuck |= is_slow;
    return !are_in_use && !*is_stuck;
}

static void serve_while_open(struct process *process, const struct census *census)
{
    struct page_watch *watch = watch_of(process);
    admit_all(process, NEEDS_OPEN);
    for (struct thread *thread = process->threads; census->oldest[NEEDS_HOLE] && thread; thread = thread->next)
        turn_of(thread)->has_fault = false;
    struct thread *next = census->oldest[NEEDS_CLOSED] ? census->oldest[NEEDS_CLOSED] : census->oldest[NEEDS_HOLE];
    if (!next || census->alone)
        return;
    const char *hazard = guards_hazard(process);
    bool is_stuck = false;
    if (!hazard && !evict_all(process, &is_stuck) && !is_stuck) {
        look_again(process, LOOK_INTERVAL_MS);
    } else if (!hazard && !is_stuck && guards_close(process)) {
        admit_all(process, NEEDS_CLOSED);
    } else {
        if (hazard || watch->hazard)
            target_warn(process->target, "process %d is stepped for its watchpoints, because %s", process->pid,
                        hazard ? hazard : watch->hazard);
        step(next);
    }
}

static bool must_open(struct process *process, const struct census *census)
{
    const struct page_watch *watch = watch_of(process);
    bool is_idle = !census->has_code_running && !census->oldest[NEEDS_CLOSED];
    if (census->is_opening_urgent || !watch->has_plan || guards_hazard(process))
        return true;
    if (!census->oldest[NEEDS_OPEN])
        return false;
    if (is_idle || clock_ms() >= watch->closed_at + RETRY_INTERVAL_MS)
        return true;
    tracer_wake_at(tracer_of(process->target), watch->closed_at + RETRY_INTERVAL_MS);
    return false;
}

/* True if it has opened the pages. */
static bool serve_while_closed(struct process *process, const struct census *census)
{
    struct thread *faulted = census->oldest[NEEDS_HOLE];
    if (!faulted && !must_open(process, census)) {
        if (census->oldest[NEEDS_CLOSED] && guards_close(process))
            admit_all(process, NEEDS_CLOSED);
        return !watch_of(process)->is_closed;
    }
    for (struct thread *thread = process->threads; census->has_code_running && thread; thread = thread->next)
        if (turn_of(thread)->place == PLACE_IN_CODE)
            call_back(thread);
    if (census->has_code_running)
        return false;
    if (faulted && watch_of(process)->helper.pid != 0 && guards_close(process)) {
        turn_of(faulted)->expected = (struct page_hit){0};
        turn_pass_fault(faulted);
        return false;
    }
    if (guards_open(process))
        return true;
    /* Nothing can open them yet. Any thread that stops outside a call will, and one that is inside must get out. */
    process_halt(process);
    admit_all(process, NEEDS_OPEN);
    admit_all(process, NEEDS_NOTHING);
    return false;
}

static void release_all(struct process *process)
{
    guards_open(process);
    for (struct thread *thread = process->threads; thread; thread = thread->next)
        if (turn_of(thread)->place == PLACE_WAITING)
            admit(thread, PLACE_NONE, turn_of(thread)->how);
}

void pages_advance(struct process *process)
{
    struct page_watch *watch = watch_of(process);
    if (!watch)
        return;
    if (watch->points.count == 0) {
        release_all(process);
        return;
    }
    struct census census = take_census(process);
    if (census.oldest[NEEDS_NOTHING])
        admit_all(process, NEEDS_NOTHING);
    if (census.alone && clock_ms() - turn_of(census.alone)->admitted_at >= PATIENCE_MS)
        call_back(census.alone);
    if (!watch->is_closed || (!census.alone && serve_while_closed(process, &census)))
        serve_while_open(process, &census);
    if (process->threads && process->threads->next && take_census(process).alone)
        look_again(process, PATIENCE_MS);
}
