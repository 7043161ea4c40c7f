#include "target/linux/tracee_call.h"

#include "target/linux/ptrace.h"

#include <errno.h>
#include <string.h>

enum {
    STRAY_STOP_LIMIT = 1000,
};

#define AUTO_REGCACHE __attribute__((cleanup(regcache_free)))

bool call_site_write(struct call_site *site, const struct tracee_memory *memory, const struct regcache *registers)
{
    AUTO_REGCACHE struct regcache unused = {.tid = registers->tid, .cpu = registers->cpu};
    return host_system_call_prepare(&unused, CALL_MPROTECT, (const uint64_t[6]){0}, site->code, &site->instructions) &&
           tracee_memory_write(memory, site->code, site->instructions.bytes, site->instructions.size);
}

bool call_site_is_intact(const struct call_site *site, const struct tracee_memory *memory)
{
    uint8_t bytes[HOST_CODE_LIMIT];
    size_t size = site->instructions.size;
    return size > 0 && tracee_memory_read(memory, site->code, bytes, size) == size &&
           memcmp(bytes, site->instructions.bytes, size) == 0;
}

/* `taken` gets a signal that came from elsewhere. A death is left for whoever waits for events. */
static bool run_to_breakpoint(pid_t tid, int *taken)
{
    struct ptrace_event event;
    siginfo_t info;
    for (unsigned stops = 0; stops < STRAY_STOP_LIMIT; stops++) {
        if (!ptrace_resume(tid, TRACEE_CONTINUE, 0) || !ptrace_await_stop(tid, &event))
            return false;
        if (event.kind != TRACEE_SIGNAL || !ptrace_get_siginfo(tid, &info))
            continue;
        if (host_classify_trap(&info, false) == HOST_TRAP_BREAKPOINT)
            return true;
        if (info.si_code > 0 && info.si_signo != SIGSTOP)
            break;
        *taken = info.si_signo;
    }
    errno = EPERM;
    return false;
}

static bool prepare(struct regcache *registers, const struct call_site *site, enum linux_call_kind which,
                    const uint64_t arguments[6])
{
    struct host_code code;
    return host_system_call_prepare(registers, which, arguments, site->code, &code) &&
           regcache_set(registers, registers->cpu->arch->sp, site->data + CALL_SITE_DATA_SIZE);
}

static bool run(struct regcache *registers, int *taken)
{
    uint64_t result;
    bool has_run = regcache_flush(registers) && run_to_breakpoint(registers->tid, taken);
    regcache_invalidate(registers);
    return has_run && host_system_call_result(registers, &result);
}

/* A crash of ours may have come in the middle of the last call. */
bool tracee_call(struct regcache *registers, const struct call_site *site, enum linux_call_kind which,
                 const uint64_t arguments[6])
{
    struct ptrace_event event;
    int taken;
    return (prepare(registers, site, which, arguments) ||
            (errno == ESRCH && ptrace_await_stop(registers->tid, &event) &&
             prepare(registers, site, which, arguments))) &&
           run(registers, &taken);
}

bool tracee_call_aside(pid_t tid, const struct target_cpu *cpu, const struct call_site *site,
                       enum linux_call_kind which, const uint64_t arguments[6])
{
    AUTO_REGCACHE struct regcache call = {.tid = tid, .cpu = cpu}, own = call;
    struct ptrace_signal_mask mask;
    int taken = 0;
    if (!prepare(&call, site, which, arguments))
        return false;
    for (const struct regset *set = call.sets; set < call.sets + REGCACHE_SET_LIMIT; set++) {
        struct regset *saved = set->valid ? regcache_fetch(&own, set->note) : NULL;
        if (saved)
            saved->dirty = true;
        else if (set->valid)
            return false;
    }
    if (!ptrace_block_signals(tid, &mask))
        return false;
    bool done = run(&call, &taken);
    regcache_flush(&own);
    ptrace_set_signal_mask(tid, &mask);
    if (taken != 0)
        kill(tid, taken);
    return done;
}
