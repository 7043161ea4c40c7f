#include "target/debug/inject.h"

#include "base/clock.h"
#include "target/debug/await.h"
#include "target/debug/orders.h"
#include "target/debug/signals.h"
#include "target/inspect.h"
#include "target/linux/proc.h"
#include "target/ops.h"

#include <elf.h>
#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STRAY_STOP_LIMIT = 1000,
};

/* Some ABIs on a CPU with descriptors have none. */
static bool is_code(struct process *process, uint64_t address)
{
    const struct proc_maps *maps = process->target->ops->mappings(process);
    for (size_t i = 0; maps && i < maps->mappings.count; i++)
        if (address < maps->mappings.items[i].end)
            return maps->mappings.items[i].permissions & UNSPOOL_EXECUTE;
    return false;
}

static bool find_site(struct thread *thread, uint64_t *site)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    struct unspool_memory memory = process_memory(thread->process);
    *site = process_auxv_value(thread->process, AT_ENTRY);
    bool is_descriptor = arch->function_descriptors && !is_code(thread->process, *site);
    if (*site == 0 || (is_descriptor && !memory_read_integer(&memory, arch, *site, arch->address_size, site)))
        return false;
    *site &= ~UINT64_C(3);
    return true;
}

/* A client also sends threads to the entry point: to run an instruction that it has displaced, or to return from a
 * function that it has called. One that has been interrupted runs no more code once it has left its CPU. */
static bool hold_moved_threads(struct process *process)
{
    for (struct thread *thread = process->threads; thread; thread = thread->next) {
        if (!traced(thread)->was_moved || (thread->state != THREAD_RUNNING && thread->state != THREAD_STOPPING))
            continue;
        thread_halt(thread);
        if (traced(thread)->orders.interrupt)
            return false;
        for (struct proc_status status; proc_read_status(lwp(thread), &status) && status.state == 'R';)
            sched_yield();
    }
    return true;
}

/* A thread that is dying is left to the loop. */
static bool run_to_stop(struct thread *thread, struct ptrace_event *event)
{
    struct tracer *tracer = tracer_of(thread->process->target);
    if (!ptrace_resume(lwp(thread), TRACEE_CONTINUE, 0))
        return false;
    bool has_stopped = tracer_await(tracer, lwp(thread), event);
    if (!has_stopped || event->kind == TRACEE_EXITING) {
        thread_set_state(thread, THREAD_STOPPING);
        if (has_stopped)
            thread_keep_event(thread, *event);
        tracer_wake_at(tracer, clock_ms());
        errno = ESRCH;
        return false;
    }
    traced(thread)->at = event->kind;
    traced(thread)->can_deliver = event->kind == TRACEE_SIGNAL;
    return true;
}

static bool is_outside_calls(const struct thread *thread)
{
    enum ptrace_event_kind at = traced(thread)->at;
    return at == TRACEE_SIGNAL || at == TRACEE_INTERRUPTED || at == TRACEE_GROUP_STOP;
}

static bool is_inside_call(const struct thread *thread)
{
    const struct traced_thread *own = traced(thread);
    return own->at == TRACEE_VFORK || (own->at == TRACEE_SYSTEM_CALL && own->in_system_call);
}

bool thread_is_free_to_call(const struct thread *thread)
{
    return thread->state == THREAD_STOPPED && !is_inside_call(thread);
}

/* In the stop of a fork, an exec or a system call, the kernel has yet to store that call's result. */
static bool leave_system_call(struct thread *thread)
{
    struct traced_thread *own = traced(thread);
    if (is_outside_calls(thread))
        return true;
    if (is_inside_call(thread)) {
        errno = EBUSY;
        return false;
    }
    struct ptrace_event event;
    regcache_invalidate(registers_of(thread));
    if (!ptrace_interrupt(lwp(thread)) || !run_to_stop(thread, &event))
        return false;
    own->in_system_call = false;
    return true;
}

/* Only faults and SIGSTOP are unblocked, so a signal's number is enough where its siginfo cannot be read. */
static bool run_to_breakpoint(struct thread *thread)
{
    for (unsigned stops = 0; stops < STRAY_STOP_LIMIT; stops++) {
        struct ptrace_event event;
        siginfo_t info;
        if (!run_to_stop(thread, &event))
            return false;
        if (event.kind == TRACEE_CLONE)
            (void)!ptrace_event_message(lwp(thread), &traced(thread)->cloned_for_us);
        if (event.kind != TRACEE_SIGNAL)
            continue;
        if (!ptrace_get_siginfo(lwp(thread), &info))
            info = (siginfo_t){.si_signo = event.value, .si_code = SI_KERNEL};
        if (host_classify_trap(&info, false) == HOST_TRAP_BREAKPOINT)
            return true;
        if (signal_is_fault(&info))
            break;
        signal_hold(thread, &info);
    }
    errno = EPERM;
    return false;
}

/* `call` holds the prepared registers. The thread's own cache keeps the values from before, as changes to be flushed,
 * so they come back however the call ends. */
static bool run_prepared(struct thread *thread, struct regcache *call, uint64_t *result)
{
    for (const struct regset *set = call->sets; set < call->sets + REGCACHE_SET_LIMIT; set++) {
        struct regset *saved = set->valid ? regcache_fetch(registers_of(thread), set->note) : NULL;
        if (saved)
            saved->dirty = true;
        else if (set->valid)
            return false;
    }
    siginfo_t info;
    bool has_info = traced(thread)->at == TRACEE_SIGNAL;
    if ((has_info && !ptrace_get_siginfo(lwp(thread), &info)) || !thread_block_signals(thread))
        return false;
    bool done = regcache_flush(call) && run_to_breakpoint(thread);
    regcache_invalidate(call);
    done = done && host_system_call_result(call, result);
    int error = errno;
    thread_unblock_signals(thread);
    if (thread->state == THREAD_STOPPED && has_info)
        ptrace_set_siginfo(lwp(thread), &info);
    errno = error;
    return done;
}

/* A filter that we do not share could kill the program for a call that it never made. */
bool thread_may_call_kernel(const struct thread *thread)
{
    struct proc_status theirs;
    struct proc_status ours;
    if (!proc_read_status(lwp(thread), &theirs))
        return false;
    return theirs.seccomp_mode == 0 || (theirs.seccomp_filters > 0 && proc_read_status(getpid(), &ours) &&
                                        theirs.seccomp_filters == ours.seccomp_filters);
}

bool thread_call_kernel(struct thread *thread, enum linux_call_kind which, const uint64_t arguments[6],
                        uint64_t *result)
{
    const struct tracee_memory *memory = &traps_of(thread->process)->memory;
    __attribute__((cleanup(regcache_free))) struct regcache call = {.tid = lwp(thread), .cpu = &thread->process->cpu};
    struct host_code code;
    uint8_t original[HOST_CODE_LIMIT];
    uint64_t site;
    if (!thread_may_call_kernel(thread)) {
        errno = EPERM;
        return false;
    }
    thread->process->target->epoch++;
    if (!thread_settle(thread) || !leave_system_call(thread) || !find_site(thread, &site) ||
        !hold_moved_threads(thread->process) || !host_system_call_prepare(&call, which, arguments, site, &code) ||
        tracee_memory_read(memory, site, original, code.size) != code.size ||
        !tracee_memory_write(memory, site, code.bytes, code.size))
        return false;
    bool done = run_prepared(thread, &call, result);
    int error = errno;
    thread_settle(thread);
    errno = error;
    return tracee_memory_write(memory, site, original, code.size) && done;
}

bool thread_map_memory(struct thread *thread, uint64_t hint, uint64_t size, int protection, uint64_t *address)
{
    const uint64_t arguments[6] = {hint, size, (uint64_t)protection, MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX, 0};
    return thread_call_kernel(thread, CALL_MMAP, arguments, address);
}

bool thread_unmap_memory(struct thread *thread, uint64_t address, uint64_t size)
{
    uint64_t result;
    return thread_call_kernel(thread, CALL_MUNMAP, (const uint64_t[6]){address, size}, &result);
}

/* The action passes through memory just off the stack, which then gets its bytes back. */
bool thread_transfer_action(struct thread *thread, int signal, void *action, bool sets)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    struct tracee_memory memory = {lwp(thread), -1};
    uint64_t place, result;
    uint8_t saved[ACTION_SIZE];
    if (!regcache_get(registers_of(thread), arch->sp, &place))
        return false;
    place = (arch->stack_grows_up ? place + ACTION_SIZE : place - arch->red_zone - ACTION_SIZE) & ~UINT64_C(7);
    if (!tracee_memory_load(&memory, place, saved, sizeof saved))
        return false;
    const uint64_t arguments[6] = {(uint64_t)signal, sets ? place : 0, sets ? 0 : place, _NSIG / 8};
    bool is_done = tracee_memory_store(&memory, place, action, ACTION_SIZE) &&
                   thread_call_kernel(thread, CALL_SIGACTION, arguments, &result) &&
                   tracee_memory_load(&memory, place, action, ACTION_SIZE);
    return tracee_memory_store(&memory, place, saved, sizeof saved) && is_done;
}

bool thread_clone(struct thread *thread, int flags, pid_t *child, pid_t *inner_id)
{
    uint64_t result = 0;
    traced(thread)->cloned_for_us = 0;
    bool done = thread_call_kernel(thread, CALL_CLONE, (const uint64_t[6]){(uint64_t)flags}, &result);
    *child = traced(thread)->cloned_for_us;
    *inner_id = (pid_t)result;
    return done && *child != 0;
}

void thread_reap(struct thread *thread, pid_t inner_id)
{
    uint64_t result;
    (void)!thread_call_kernel(thread, CALL_WAITPID, (const uint64_t[6]){(uint64_t)inner_id, 0, __WALL | WNOHANG},
                              &result);
}

/* The new stop takes the old one's siginfo, which a client may read. */
bool thread_stop_afresh(struct thread *thread)
{
    struct ptrace_event event;
    siginfo_t info;
    if (!is_outside_calls(thread) || !ptrace_get_siginfo(lwp(thread), &info) || !ptrace_interrupt(lwp(thread)) ||
        !run_to_stop(thread, &event))
        return false;
    ptrace_set_siginfo(lwp(thread), &info);
    return true;
}
