/* System calls: naming one, making one, and hiding that a stop interrupted one. */
#include "target/linux/generic/port.h"

#include "arch/abi.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/map.h"
#include "target/linux/memory.h"
#include "target/linux/ptrace.h"

#include <elf.h>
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
    if (!host_restarts_calls_early)
        return;
    free(map_remove(&interrupted_calls, (uint64_t)tid));
    struct proc_call *call = malloc(sizeof *call);
    if (call && !(read_blocked_call(tid, call) && map_put(&interrupted_calls, (uint64_t)tid, call)))
        free(call);
}

bool port_first_argument_from_proc(struct regcache *registers, uint64_t *value)
{
    struct proc_call call;
    if (!read_blocked_call(registers->tid, &call))
        return false;
    *value = arch_wrap(registers->cpu->arch, call.arguments[0]);
    return true;
}

static bool fails_by_flag(struct regcache *registers)
{
    const struct port *port = port_of(registers->cpu);
    return port->calls.error_mask && !(port->fails_by_sign && port->fails_by_sign(registers));
}

int64_t host_call_result(struct regcache *registers)
{
    const struct call_convention *calls = &port_of(registers->cpu)->calls;
    int64_t value = sign_extend(port_word(registers, calls->result_word), registers->cpu->arch->address_size * 8U);
    return fails_by_flag(registers) && port_word(registers, calls->error_word) & calls->error_mask ? -value : value;
}

static unsigned argument_word(const struct port *port, size_t index)
{
    return port->kept_word && index == port->kept_argument ? port->kept_word : port->calls.argument_words[index];
}

static bool follows_call_instruction(struct regcache *registers, uint64_t pc)
{
    const struct unspool_arch *arch = registers->cpu->arch;
    const struct port *port = port_of(registers->cpu);
    unsigned length = port->call_length(registers);
    uint8_t bytes[sizeof(uint32_t)];
    return tracee_memory_load(&(struct tracee_memory){registers->tid, -1}, pc - length, bytes, length) &&
           bytes_load(bytes, length, false) == (length == 2 ? arch->linux_abi->thumb_call : port->calls.code[0]);
}

static bool is_same_but_for_first(const struct unspool_arch *arch, const struct proc_call *seen,
                                  const struct proc_call *call)
{
    bool is_same = seen && seen->pc == call->pc && seen->sp == call->sp && seen->number == call->number;
    for (size_t i = 1; is_same && i < COUNT_OF(call->arguments); i++)
        is_same = arch_wrap(arch, seen->arguments[i]) == call->arguments[i];
    return is_same;
}

/* The result has replaced the first argument. What we saw before the interrupt may be an earlier call's from the same
 * place, so it serves only where the kernel will not give its own copy. */
static enum host_return find_forgotten_call(struct regcache *registers, struct proc_call *call, int64_t result)
{
    const struct port *port = port_of(registers->cpu);
    AUTO_FREE struct proc_call *seen = map_remove(&interrupted_calls, (uint64_t)registers->tid);
    call->number = port_word(registers, port->calls.number_word);
    if ((result != -EINTR && result <= 0) || !follows_call_instruction(registers, call->pc))
        return HOST_NOT_RETURNING;
    bool was_seen = is_same_but_for_first(registers->cpu->arch, seen, call) && seen->arguments[0] != (uint64_t)result;
    if (port->first_argument(registers, &call->arguments[0]))
        return was_seen ? HOST_RETURNING : HOST_PERHAPS_RETURNING;
    call->arguments[0] = was_seen ? arch_wrap(registers->cpu->arch, seen->arguments[0]) : 0;
    return was_seen ? HOST_RETURNING : HOST_FIRST_ARGUMENT_LOST;
}

enum host_return host_call_returning(struct regcache *registers, struct proc_call *call, int64_t *result)
{
    const struct unspool_arch *arch = registers->cpu->arch;
    const struct port *port = port_of(registers->cpu);
    *call = (struct proc_call){.in_call = true};
    if (!regcache_get(registers, arch->pc, &call->pc) || !regcache_get(registers, arch->sp, &call->sp))
        return HOST_NOT_RETURNING;
    for (size_t i = 0; i < COUNT_OF(call->arguments); i++)
        call->arguments[i] = port_word(registers, argument_word(port, i));
    *result = host_call_result(registers);
    if (port->call_length)
        return find_forgotten_call(registers, call, *result);
    bool is_found = port->complete_call && port->complete_call(registers, call);
    return port->restartable_call(registers, &call->number) ? HOST_RETURNING
           : is_found && *result > 0                        ? HOST_PERHAPS_RETURNING
                                                            : HOST_NOT_RETURNING;
}

bool host_call_again(struct regcache *registers, const struct proc_call *call)
{
    const struct port *port = port_of(registers->cpu);
    const struct call_convention *calls = &port->calls;
    unsigned number_word = port->kept_number_word ? port->kept_number_word : calls->number_word;
    if (port->reloads_number && call->number != port_word(registers, calls->number_word))
        return false;
    for (size_t i = 0; i < COUNT_OF(call->arguments); i++)
        if (!port_set_word(registers, argument_word(port, i), call->arguments[i]))
            return false;
    if (number_word != calls->result_word && !port_set_word(registers, number_word, call->number))
        return false;
    return port->call_length
               ? regcache_set(registers, registers->cpu->arch->pc, call->pc - port->call_length(registers))
               : host_call_return(registers, call, -HOST_RESTART_UNLESS_HANDLED);
}

bool host_call_return(struct regcache *registers, const struct proc_call *call, int64_t result)
{
    const struct port *port = port_of(registers->cpu);
    const struct call_convention *calls = &port->calls;
    if (port->call_length && !regcache_set(registers, registers->cpu->arch->pc, call->pc))
        return false;
    if (!fails_by_flag(registers))
        return port_set_word(registers, calls->result_word, (uint64_t)result);
    /* MIPS, whose result replaces the number, would take a count of 512 for a request to restart. */
    if (result >= 0 && calls->number_word == calls->result_word)
        host_system_call_forget(registers);
    uint64_t flags = port_word(registers, calls->error_word) & ~calls->error_mask;
    return port_set_word(registers, calls->error_word, flags | (result < 0 ? calls->error_mask : 0)) &&
           port_set_word(registers, calls->result_word, (uint64_t)llabs(result));
}

void host_system_call_forget(struct regcache *registers)
{
    const struct port *port = port_of(registers->cpu);
    if (port->forget_call)
        port->forget_call(registers);
}

bool host_system_call_prepare(struct regcache *registers, enum linux_call_kind call, const uint64_t arguments[6],
                              uint64_t address, struct host_code *code)
{
    const struct unspool_arch *arch = registers->cpu->arch;
    const struct port *port = port_of(registers->cpu);
    const struct call_convention *calls = &port->calls;
    if (port->fetch_clobbered && !port->fetch_clobbered(registers))
        return false;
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
    return port_set_word(registers, calls->number_word, (uint64_t)linux_call_number(registers->cpu->arch, call)) &&
           host_set_location(registers, (struct code_point){.address = address});
}

bool host_system_call_result(struct regcache *registers, uint64_t *result)
{
    if (!regcache_fetch(registers, NT_PRSTATUS))
        return false;
    int64_t value = host_call_result(registers);
    bool failed = value < 0 && value >= -LAST_ERROR;
    if (failed)
        errno = (int)-value;
    *result = arch_wrap(registers->cpu->arch, (uint64_t)value);
    return !failed;
}
