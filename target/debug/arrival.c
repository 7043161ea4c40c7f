#include "target/debug/arrival.h"

#include "target/debug/patching/patching.h"

#include <elf.h>
#include <errno.h>

/* The questions below answer "no" when the kernel fails them, and only errno tells that apart. */
static bool read_signals_ahead(const struct thread *thread, struct arrival *arrival)
{
    const struct process *process = thread->process;
    /* Left in the queue, our SIGTRAP would kill the program after a detach. */
    bool may_have_trapped = traps_of(process)->traps.count > 0 || traced_process(process)->point_generation > 0 ||
                            traced(thread)->resumed == TRACEE_STEP;
    /* An attach shows the signal that a thread was about to take, as it would if it had sent SIGSTOP. */
    bool shows_signal = process->phase == PROCESS_STARTING && process->attached &&
                        arrival->event.kind == TRACEE_INTERRUPTED && process->target->policy.report_signal_at_attach;
    /* A fault in a pad must be seen there, before the thread is taken out. */
    bool may_be_in_pad = HAS_PATCHES && traps_of(process)->patches;
    errno = 0;
    arrival->has_signal_ahead = (may_have_trapped && ptrace_has_queued_trap(lwp(thread))) ||
                                (may_be_in_pad && ptrace_has_queued_fault(lwp(thread))) ||
                                (shows_signal && ptrace_has_queued_signal(lwp(thread)));
    return errno == 0;
}

static bool read_point(const struct thread *thread, struct arrival *arrival)
{
    const struct process *process = thread->process;
    if (process->point_count == 0 ||
        host_classify_trap(&arrival->info, traced(thread)->resumed == TRACEE_STEP) != HOST_TRAP_DEBUG)
        return true;
    errno = 0;
    arrival->point = host_points_hit(&process->cpu, lwp(thread), &arrival->info, process->points, process->point_count,
                                     &arrival->point_address);
    return arrival->point || errno == 0;
}

/* A CPU that we cannot serve is no failure of the kernel's, and leaves the process as it was. */
static bool read_cpu(const struct thread *thread)
{
    struct target_cpu cpu;
    if (!host_describe(lwp(thread), &cpu))
        return errno == ENOEXEC;
    thread->process->cpu = cpu;
    return true;
}

bool arrival_read(struct thread *thread, struct arrival *arrival)
{
    struct process *process = thread->process;
    enum ptrace_event_kind kind = arrival->event.kind;
    regcache_invalidate(registers_of(thread));
    if ((kind == TRACEE_EXEC || !process->cpu.arch) && !read_cpu(thread))
        return false;
    if (process->cpu.arch && !regcache_fetch(registers_of(thread), NT_PRSTATUS))
        return false;
    switch (kind) {
    case TRACEE_SIGNAL:
        return ptrace_get_siginfo(lwp(thread), &arrival->info) && read_point(thread, arrival);
    case TRACEE_GROUP_STOP:
    case TRACEE_INTERRUPTED:
        return read_signals_ahead(thread, arrival);
    case TRACEE_CLONE:
    case TRACEE_FORK:
    case TRACEE_VFORK:
    case TRACEE_EXEC:
        return ptrace_event_message(lwp(thread), &arrival->other);
    default:
        return true;
    }
}
