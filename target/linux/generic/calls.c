/* System calls: naming one, making one, and hiding that a stop interrupted one. */
#include "target/linux/generic/port.h"

#include "arch/abi.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/map.h"
#include "target/linux/proc.h"
#include "target/linux/ptrace.h"

#include <string.h>

enum {
    LAST_ERROR = 4095,
    SYSTEM_CALL_STOP = SIGTRAP | 0x80,
};

static bool read_blocked_call(pid_t tid, struct proc_call *call)
{
    return proc_read_call(tid, call) && call->in_call;
}

/* Some CPUs have overwritten the number by the time that the call returns, but /proc still has it. */
bool host_system_call_number(struct regcache *registers, uint64_t *number)
{
    siginfo_t info;
    struct proc_call call;
    if (!ptrace_get_siginfo(registers->tid, &info) || info.si_code != SYSTEM_CALL_STOP ||
        !read_blocked_call(registers->tid, &call))
        return false;
    *number = call.number;
    return true;
}

/* What each thread was blocked in just before we interrupted it. */
static struct map interrupted_calls;

void host_before_interrupt(pid_t tid)
{
    if (!port_restarts_calls_early)
        return;
    free(map_remove(&interrupted_calls, (uint64_t)tid));
    struct proc_call *call = malloc(sizeof *call);
    if (call && !(read_blocked_call(tid, call) && map_put(&interrupted_calls, (uint64_t)tid, call)))
        free(call);
}

/* Whether the thread has a signal to take, which may be what ended its call. */
static bool has_pending_signal(pid_t tid)
{
    struct proc_status status;
    return !proc_read_status(tid, &status) || status.has_signal;
}

static bool has_just_failed(struct regcache *registers, const struct proc_call *call)
{
    const struct unspool_arch *arch = registers->cpu->arch;
    const struct call_convention *calls = &port_of(registers->cpu)->calls;
    uint64_t pc, sp;
    if (!regcache_get(registers, arch->pc, &pc) || !regcache_get(registers, arch->sp, &sp) || pc != call->pc ||
        sp != call->sp || port_word(registers, calls->number_word) != call->number)
        return false;
    for (size_t i = 1; i < COUNT_OF(call->arguments); i++)
        if (port_word(registers, calls->argument_words[i]) != arch_wrap(arch, call->arguments[i]))
            return false;
    return port_word(registers, calls->result_word) == arch_wrap(arch, (uint64_t)-EINTR);
}

/* The result has replaced the first argument, so the call can be made again only if we saw it beforehand. */
static void rewind_call(struct regcache *registers, bool signal_follows)
{
    const struct unspool_arch *arch = registers->cpu->arch;
    const struct port *port = port_of(registers->cpu);
    AUTO_FREE struct proc_call *call = map_remove(&interrupted_calls, (uint64_t)registers->tid);
    if (!call || signal_follows || call->number == arch->linux_abi->close_call || !has_just_failed(registers, call) ||
        has_pending_signal(registers->tid))
        return;
    if (regcache_set(registers, arch->pc, call->pc - port->call_length(registers)))
        port_set_word(registers, port->calls.argument_words[0], call->arguments[0]);
}

void host_system_call_retry(struct regcache *registers, bool signal_follows)
{
    const struct port *port = port_of(registers->cpu);
    if (port->retry_call)
        port->retry_call(registers);
    else
        rewind_call(registers, signal_follows);
}

void host_system_call_forget(struct regcache *registers)
{
    const struct port *port = port_of(registers->cpu);
    if (port->forget_call)
        port->forget_call(registers);
}

bool host_system_call_prepare(struct regcache *registers, enum host_call call, const uint64_t arguments[6],
                              uint64_t address, struct host_code *code)
{
    const struct unspool_arch *arch = registers->cpu->arch;
    const struct call_convention *calls = &port_of(registers->cpu)->calls;
    code->size = 0;
    for (size_t i = 0; i < COUNT_OF(calls->code) && calls->code[i]; i++, code->size += sizeof calls->code[i])
        bytes_store(code->bytes + code->size, sizeof calls->code[i], arch->big_endian, calls->code[i]);
    struct span trap = arch->breakpoint(arch, 0, 0);
    memcpy(code->bytes + code->size, trap.data, trap.size);
    code->size += trap.size;

    host_system_call_forget(registers);
    for (size_t i = 0; i < COUNT_OF(calls->argument_words); i++)
        if (!port_set_word(registers, calls->argument_words[i], arguments[i]))
            return false;
    return port_set_word(registers, calls->number_word, calls->numbers[call]) &&
           host_set_location(registers, (struct code_point){.address = address});
}

bool host_system_call_result(struct regcache *registers, uint64_t *result)
{
    const struct call_convention *calls = &port_of(registers->cpu)->calls;
    if (!regcache_fetch(registers, NT_PRSTATUS))
        return false;
    *result = port_word(registers, calls->result_word);
    int64_t value = sign_extend(*result, registers->cpu->arch->address_size * 8U);
    bool failed = calls->error_mask ? port_word(registers, calls->error_word) & calls->error_mask
                                    : value < 0 && value >= -LAST_ERROR;
    if (failed)
        errno = abs((int)value);
    return !failed;
}
