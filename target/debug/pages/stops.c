/* What passes between run control and the kernel while pages are watched: resumes one way, and stops the other. */
#include "target/debug/pages/watch.h"

#include "base/cleanup.h"
#include "target/debug/orders.h"
#include "target/debug/stop_queue.h"

static const unsigned long fault_bit = 1UL << (SIGSEGV - 1);

static void enter_call(struct thread *thread)
{
    struct page_turn *turn = turn_of(thread);
    turn->call = page_call_read(thread);
    turn->is_retry = TAKE(turn->was_cut, false);
}

bool pages_take_resume(struct thread *thread, enum ptrace_resume how, int signal)
{
    struct page_turn *turn = turn_of(thread);
    enum ptrace_event_kind at = traced(thread)->at;
    if (!HAS_PAGE_WATCHPOINTS || !pages_are_watched(thread->process) || how == TRACEE_LISTEN)
        return false;
    /* A call of ours may have taken it out of the one that it had stopped in. */
    turn->in_call &= at >= TRACEE_SYSTEM_CALL;
    turn->is_at_return &= at == TRACEE_SYSTEM_CALL;
    turn->how = how;
    turn->signal = signal;
    if (thread->state == THREAD_EXITING)
        turn->call = (struct page_call){.needs_pages = true, .blocked = BLOCKED_EXITS};
    else if (turn->in_call && at == TRACEE_SYSTEM_CALL)
        enter_call(thread);
    else if (turn->in_call)
        turn->call = page_call_unknown();
    thread_pins_pages(thread);
    turn_wait(thread);
    return true;
}

/* The stop has taken the place of any interrupt that run control is waiting for. */
static bool keep_stop(struct thread *thread)
{
    if (thread->state == THREAD_STOPPING)
        ptrace_interrupt(lwp(thread));
    turn_wait(thread);
    return true;
}

static void note_hit(struct thread *thread, struct page_hit hit)
{
    turn_of(thread)->hit = turn_of(thread)->hit.kind ? turn_of(thread)->hit : hit;
}

static void look_for_change(struct thread *thread)
{
    struct page_watch *watch = watch_of(thread->process);
    if (!watch->is_closed && watch->has_copies)
        note_hit(thread, points_find_change(thread, ALL_MEMORY));
    for (size_t i = 0; i < watch->holes.count; i++)
        note_hit(thread, points_find_change(thread, watch->holes.items[i]));
}

static void leave_pages(struct thread *thread)
{
    struct page_watch *watch = watch_of(thread->process);
    struct page_turn *turn = turn_of(thread);
    watch->has_plan &= !turn->call.may_remap;
    watch->has_saved_handler &= !turn->call.may_set_handler;
    if (turn->call.may_remap) {
        turn->generation = watch->generation - 1;
        thread_pins_pages(thread);
    }
    if (turn->call.may_change_point)
        look_for_change(thread);
}

/* A call's own stops are no place for a client to find a thread, and only an interrupt's stop can mend a cut call. */
static bool take_call_stop(struct thread *thread)
{
    struct page_turn *turn = turn_of(thread);
    if (turn->in_call) {
        turn->may_be_cut = turn->is_called_back;
    } else {
        if (turn->call.hit.kind && host_call_result(registers_of(thread)) > (int64_t)turn->call.count_to_it)
            note_hit(thread, turn->call.hit);
        if (TAKE(turn->may_be_cut, false) || turn->hit.kind)
            thread_halt(thread);
    }
    if (turn->how == TRACEE_TO_SYSTEM_CALL)
        return false;
    if (turn->in_call)
        enter_call(thread);
    return keep_stop(thread);
}

/* Some faults come with no address, as when the kernel emulates an unaligned access. */
static bool is_our_fault(const struct thread *thread, enum page_place was, const siginfo_t *info)
{
    const struct page_watch *watch = watch_of(thread->process);
    uint64_t address = without_tag((uintptr_t)info->si_addr);
    if (info->si_signo != SIGSEGV || info->si_code <= 0 || (was != PLACE_IN_CODE && was != PLACE_ALONE))
        return false;
    if (was == PLACE_ALONE && (!watch->is_closed || guards_have_hole(watch, address)))
        return false;
    return info->si_code == SI_KERNEL || guards_find(watch, address);
}

/* The kernel has unblocked SIGSEGV to deliver it, and reset its handler if it had to. */
static bool take_fault(struct thread *thread, enum page_place was, const siginfo_t *info)
{
    struct page_watch *watch = watch_of(thread->process);
    struct page_turn *turn = turn_of(thread);
    if (turn->mask.words[0] & fault_bit)
        ptrace_set_signal_mask(lwp(thread), &turn->mask);
    if (turn->mask.words[0] & fault_bit || watch->ignores_faults)
        guards_restore_handler(thread->process);
    turn->has_fault = true;
    turn->fault = info->si_code == SI_KERNEL ? 0 : without_tag((uintptr_t)info->si_addr);
    keep_stop(thread);
    if (was == PLACE_ALONE && thread->state == THREAD_RUNNING)
        turn_pass_fault(thread);
    return true;
}

/* A fault of the program's own leaves SIGSEGV unblocked, as it would have. */
static void unmask(struct thread *thread, bool has_own_fault)
{
    struct page_turn *turn = turn_of(thread);
    if (!TAKE(turn->is_masked, false))
        return;
    turn->mask.words[0] &= has_own_fault ? ~fault_bit : ~0UL;
    ptrace_set_signal_mask(lwp(thread), &turn->mask);
}

static bool take_signal(struct thread *thread, enum page_place was)
{
    siginfo_t info = {0};
    (void)!ptrace_get_siginfo(lwp(thread), &info);
    bool is_ours = is_our_fault(thread, was, &info);
    unmask(thread, !is_ours && info.si_signo == SIGSEGV && info.si_code > 0);
    if (is_ours)
        return take_fault(thread, was, &info);
    if (was == PLACE_ALONE && host_classify_trap(&info, traced(thread)->resumed == TRACEE_STEP) != HOST_TRAP_NONE)
        note_hit(thread, turn_of(thread)->expected);
    return false;
}

/* An interrupt can overtake a fault, which would kill the program if it were left in the queue. */
static bool has_stop_ahead(struct thread *thread, enum ptrace_event_kind kind)
{
    enum page_place place = turn_of(thread)->place;
    if ((kind != TRACEE_INTERRUPTED && kind != TRACEE_GROUP_STOP) || (place != PLACE_IN_CODE && place != PLACE_ALONE) ||
        !(ptrace_has_queued_fault(lwp(thread)) || (place == PLACE_ALONE && ptrace_has_queued_trap(lwp(thread)))))
        return false;
    if (kind == TRACEE_GROUP_STOP)
        thread_set_state(thread, THREAD_STOPPING);
    return ptrace_resume(lwp(thread), traced(thread)->resumed == TRACEE_STEP ? TRACEE_STEP : TRACEE_TO_SYSTEM_CALL, 0);
}

bool pages_take_event(struct thread *thread, struct ptrace_event event)
{
    struct page_turn *turn = turn_of(thread);
    if (!HAS_PAGE_WATCHPOINTS)
        return false;
    turn->is_at_return = event.kind == TRACEE_SYSTEM_CALL && turn->in_call;
    turn->in_call = event.kind >= TRACEE_SYSTEM_CALL && !turn->is_at_return;
    if (turn->place == PLACE_NONE)
        return false;
    if (has_stop_ahead(thread, event.kind))
        return true;
    enum page_place was = TAKE(turn->place, PLACE_NONE);
    turn->has_fault = false;
    if (event.kind <= TRACEE_KILLED || event.kind >= TRACEE_EXEC)
        return false;
    regcache_invalidate(registers_of(thread));
    if (was == PLACE_IN_PAGES)
        leave_pages(thread);
    else if (was == PLACE_ALONE)
        look_for_change(thread);
    if (event.kind == TRACEE_SIGNAL) {
        turn->was_cut = false;
        return take_signal(thread, was);
    }
    unmask(thread, false);
    return event.kind == TRACEE_SYSTEM_CALL && take_call_stop(thread);
}

/* gdb looks only at the watchpoints that hold a stop's address. Where it steps before it looks, it would forget the
 * earlier stops, and lldb looks at all that it has. */
static void report_other_changes(struct thread *thread, struct page_hit reported)
{
    const struct process *process = thread->process;
    bool wants_each = !process->cpu.watch_before_access && !process->target->policy.report_together;
    FOR_EACH_POINT (point, watch_of(process)) {
        if (point->changed_by != thread->tid)
            continue;
        point->changed_by = 0;
        if (wants_each && !range_holds(point->range, reported.address))
            thread_queue_stop(thread, STOP_WATCHPOINT, (int)point->kind, point->changed_at);
    }
}

/* It stands for the end of a step too, as a hardware point's stop does. */
void pages_report(struct thread *thread)
{
    struct target *target = thread->process->target;
    struct page_turn *turn = turn_of(thread);
    if (!HAS_PAGE_WATCHPOINTS || !turn->hit.kind || thread->state != THREAD_STOPPED)
        return;
    struct page_hit hit = TAKE(turn->hit, (struct page_hit){0});
    const struct page_point *point = points_find(watch_of(thread->process), hit);
    if (!point)
        return;
    /* lldb knows a point only by its start. */
    hit.address = target->policy.report_together ? point->range.start : hit.address;
    for (size_t i = schedule_of(target)->stops.count; i-- > 0;) {
        const struct stop *stop = &schedule_of(target)->stops.items[i];
        if (stop->kind == STOP_STEP && stop->tid == thread->tid)
            target_dequeue_stop(target, i);
    }
    thread_queue_stop(thread, STOP_WATCHPOINT, (int)hit.kind, hit.address);
    report_other_changes(thread, hit);
}
