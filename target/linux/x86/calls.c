/* System calls, and the few instructions that the server writes. */
#include "arch/x86/x86.h"
#include "base/cursor.h"
#include "target/linux/host.h"

#include <errno.h>

enum {
    LAST_ERROR = 4095,
};

const bool host_restarts_calls_early = false;

static const struct convention {
    uint8_t arguments[6];
    uint8_t code[3]; /* the call, then int3 */
} conventions[] = {
    {{X86_BX, X86_CX, X86_DX, X86_SI, X86_DI, X86_BP}, {0xcd, 0x80, 0xcc}},
    {{X86_DI, X86_SI, X86_DX, X86_R10, X86_R8, X86_R9}, {0x0f, 0x05, 0xcc}},
};

static const struct convention *convention_of(const struct regcache *registers)
{
    return &conventions[registers->cpu->arch == &arch_x86_64];
}

/* orig_rax: the number of the call by which the thread entered the kernel, or -1. */
static const struct register_info *entry_register(const struct regcache *registers)
{
    return registers->cpu->arch->features[X86_FEATURE_LINUX].registers;
}

bool host_system_call_number(struct regcache *registers, uint64_t *number)
{
    *number = 0;
    return regcache_read(registers, entry_register(registers), number) && (int32_t)*number >= 0;
}

static bool read_result(struct regcache *registers, int64_t *result)
{
    uint64_t value = 0;
    bool read = regcache_get(registers, X86_AX, &value);
    *result = sign_extend(value, registers->cpu->arch->address_size * 8U);
    return read;
}

void host_before_interrupt(pid_t tid)
{
    (void)tid;
}

enum host_return host_call_returning(struct regcache *registers, struct proc_call *call, int64_t *result)
{
    const struct unspool_arch *arch = registers->cpu->arch;
    *call = (struct proc_call){.in_call = true};
    bool is_read = host_system_call_number(registers, &call->number) && read_result(registers, result) &&
                   regcache_get(registers, arch->pc, &call->pc) && regcache_get(registers, arch->sp, &call->sp);
    for (size_t i = 0; i < COUNT_OF(call->arguments); i++)
        is_read = is_read && regcache_get(registers, convention_of(registers)->arguments[i], &call->arguments[i]);
    return is_read ? HOST_RETURNING : HOST_NOT_RETURNING;
}

int64_t host_call_result(struct regcache *registers)
{
    int64_t result;
    return read_result(registers, &result) ? result : -EINTR;
}

static bool set_arguments(struct regcache *registers, const uint64_t arguments[6])
{
    for (size_t i = 0; i < 6; i++)
        if (!regcache_set(registers, convention_of(registers)->arguments[i], arguments[i]))
            return false;
    return true;
}

/* The kernel decides about restarting only after the stop, by the result. */
bool host_call_again(struct regcache *registers, const struct proc_call *call)
{
    return set_arguments(registers, call->arguments) &&
           regcache_write(registers, entry_register(registers), &call->number) &&
           host_call_return(registers, call, -HOST_RESTART_UNLESS_HANDLED);
}

bool host_call_return(struct regcache *registers, const struct proc_call *call, int64_t result)
{
    (void)call;
    return regcache_set(registers, X86_AX, (uint64_t)result);
}

void host_system_call_forget(struct regcache *registers)
{
    int64_t none = -1;
    (void)!regcache_write(registers, entry_register(registers), &none);
}

bool host_system_call_prepare(struct regcache *registers, enum linux_call_kind call, const uint64_t arguments[6],
                              uint64_t address, struct host_code *code)
{
    const struct convention *convention = convention_of(registers);
    *code = (struct host_code){{convention->code[0], convention->code[1], convention->code[2]}, 3};
    host_system_call_forget(registers);
    return set_arguments(registers, arguments) &&
           regcache_set(registers, X86_AX, (uint64_t)linux_call_number(registers->cpu->arch, call)) &&
           host_set_location(registers, (struct code_point){.address = address});
}

bool host_system_call_result(struct regcache *registers, uint64_t *result)
{
    int64_t value;
    if (!read_result(registers, &value))
        return false;
    if (value < 0 && value >= -LAST_ERROR) {
        errno = (int)-value;
        return false;
    }
    *result = arch_wrap(registers->cpu->arch, (uint64_t)value);
    return true;
}

bool host_encode_jump(const struct target_cpu *cpu, uint64_t from, struct code_point to, struct host_code *code)
{
    if (cpu->arch == &arch_x86_64) {
        *code = (struct host_code){{0xff, 0x25}, 14}; /* jmp *0(%rip), then the address */
        bytes_store(code->bytes + 6, 8, false, to.address);
    } else {
        *code = (struct host_code){{0xe9}, 5};
        bytes_store(code->bytes + 1, 4, false, to.address - (from + code->size));
    }
    return true;
}

bool host_choose_trap(const struct target_cpu *cpu, const struct unspool_memory *memory, uint64_t address,
                      unsigned kind, struct trap_choice *choice)
{
    (void)cpu, (void)memory, (void)address, (void)kind, (void)choice;
    return true;
}
