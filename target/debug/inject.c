/* Making a stopped thread call the kernel for us. The call cannot block, so this is the one place where we run a
 * thread and wait for it. Its code goes over the program's entry point, which no other thread will reach. */
#include "target/debug/internal.h"
#include "target/linux/proc.h"

#include <elf.h>
#include <errno.h>
#include <sys/mman.h>

enum {
    STRAY_STOP_LIMIT = 1000,
};

static bool find_site(struct thread *thread, uint64_t *site)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    struct unspool_memory memory = process_memory(thread->process);
    *site = process_auxv_value(thread->process, AT_ENTRY);
    if (*site == 0 ||
        (arch->function_descriptors && !memory_read_integer(&memory, arch, *site, arch->address_size, site)))
        return false;
    *site &= ~UINT64_C(3);
    return true;
}

/* False if the thread is dying. */
static bool run_to_stop(struct thread *thread, struct ptrace_event *event)
{
    errno = ESRCH;
    if (!ptrace_resume(lwp(thread), TRACEE_CONTINUE, 0) ||
        !tracer_await(tracer_of(thread->process->target), lwp(thread), event))
        return false;
    if (event->kind == TRACEE_EXITING) {
        thread_handle_event(thread, *event);
        errno = ESRCH;
        return false;
    }
    traced(thread)->at = event->kind;
    traced(thread)->can_deliver = event->kind == TRACEE_SIGNAL;
    return true;
}

/* In the stop of a fork, an exec or a system call, the kernel has yet to store that call's result. */
static bool leave_system_call(struct thread *thread)
{
    struct traced_thread *own = traced(thread);
    if (own->at == TRACEE_SIGNAL || own->at == TRACEE_INTERRUPTED || own->at == TRACEE_GROUP_STOP)
        return true;
    if (own->at == TRACEE_VFORK || (own->at == TRACEE_SYSTEM_CALL && own->in_system_call)) {
        errno = EBUSY;
        return false;
    }
    struct ptrace_event event;
    regcache_invalidate(registers_of(thread));
    own->in_system_call = false;
    return ptrace_interrupt(lwp(thread)) && run_to_stop(thread, &event);
}

static bool run_to_breakpoint(struct thread *thread)
{
    for (unsigned stops = 0; stops < STRAY_STOP_LIMIT; stops++) {
        struct ptrace_event event;
        siginfo_t info;
        if (!run_to_stop(thread, &event))
            return false;
        if (event.kind != TRACEE_SIGNAL || !ptrace_get_siginfo(lwp(thread), &info))
            continue;
        if (host_classify_trap(&info, false) == HOST_TRAP_BREAKPOINT)
            return true;
        if (signal_is_fault(&info))
            break;
        signal_hold(thread, &info);
    }
    errno = EPERM;
    return false;
}

/* `call` holds the prepared registers. The thread's own cache keeps the values from before, and restores them. */
static bool run_prepared(struct thread *thread, struct regcache *call, uint64_t *result)
{
    struct regset *saved[REGCACHE_SET_LIMIT] = {0};
    for (size_t i = 0; i < REGCACHE_SET_LIMIT; i++)
        if (call->sets[i].valid && !(saved[i] = regcache_fetch(registers_of(thread), call->sets[i].note)))
            return false;
    siginfo_t info;
    struct ptrace_signal_mask mask;
    bool has_info = traced(thread)->at == TRACEE_SIGNAL && ptrace_get_siginfo(lwp(thread), &info);
    if (!ptrace_block_signals(lwp(thread), &mask))
        return false;
    bool done = regcache_flush(call) && run_to_breakpoint(thread);
    regcache_invalidate(call);
    done = done && host_system_call_result(call, result);
    int error = errno;
    for (size_t i = 0; i < REGCACHE_SET_LIMIT; i++)
        if (saved[i])
            saved[i]->dirty = true;
    if (thread->state == THREAD_STOPPED) {
        regcache_flush(registers_of(thread));
        ptrace_set_signal_mask(lwp(thread), &mask);
        if (has_info)
            ptrace_set_siginfo(lwp(thread), &info);
    }
    errno = error;
    return done;
}

static bool make_call(struct thread *thread, enum host_call which, const uint64_t arguments[6], uint64_t *result)
{
    const struct tracee_memory *memory = &traps_of(thread->process)->memory;
    __attribute__((cleanup(regcache_free))) struct regcache call = {.tid = lwp(thread), .cpu = &thread->process->cpu};
    struct host_code code;
    uint8_t original[HOST_CODE_LIMIT];
    uint64_t site;
    regcache_flush(registers_of(thread));
    thread->process->target->epoch++;
    if (!leave_system_call(thread) || !find_site(thread, &site) ||
        !host_system_call_prepare(&call, which, arguments, site, &code) ||
        tracee_memory_read(memory, site, original, code.size) != code.size ||
        !tracee_memory_write(memory, site, code.bytes, code.size))
        return false;
    bool done = run_prepared(thread, &call, result);
    return tracee_memory_write(memory, site, original, code.size) && done;
}

bool thread_map_memory(struct thread *thread, uint64_t hint, uint64_t size, int protection, uint64_t *address)
{
    const uint64_t arguments[6] = {hint, size, (uint64_t)protection, MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX, 0};
    return make_call(thread, HOST_CALL_MMAP, arguments, address);
}

bool thread_unmap_memory(struct thread *thread, uint64_t address, uint64_t size)
{
    uint64_t result;
    return make_call(thread, HOST_CALL_MUNMAP, (const uint64_t[6]){address, size}, &result);
}
