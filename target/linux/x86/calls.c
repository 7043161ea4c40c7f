/* System calls, and the few instructions that the server writes. */
#include "arch/x86/x86.h"
#include "base/cursor.h"
#include "target/linux/host.h"

#include <errno.h>

enum {
    RESTART_UNLESS_HANDLED = 514, /* the kernel's ERESTARTNOHAND */
    LAST_ERROR = 4095,
};

static const struct convention {
    uint8_t arguments[6];
    uint8_t code[3]; /* the call, then int3 */
    uint16_t numbers[2];
    uint16_t close;
} conventions[] = {
    {{X86_BX, X86_CX, X86_DX, X86_SI, X86_DI, X86_BP}, {0xcd, 0x80, 0xcc}, {192, 91}, 6},
    {{X86_DI, X86_SI, X86_DX, X86_R10, X86_R8, X86_R9}, {0x0f, 0x05, 0xcc}, {9, 11}, 3},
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

/* The kernel decides about restarting only after the stop, so it is enough to change the result. */
void host_system_call_retry(struct regcache *registers, bool signal_follows)
{
    (void)signal_follows;
    uint64_t number;
    int64_t result;
    if (host_system_call_number(registers, &number) && number != convention_of(registers)->close &&
        read_result(registers, &result) && result == -EINTR)
        (void)!regcache_set(registers, X86_AX, (uint64_t)-RESTART_UNLESS_HANDLED);
}

void host_system_call_forget(struct regcache *registers)
{
    int64_t none = -1;
    (void)!regcache_write(registers, entry_register(registers), &none);
}

bool host_system_call_prepare(struct regcache *registers, enum host_call call, const uint64_t arguments[6],
                              uint64_t address, struct host_code *code)
{
    const struct convention *convention = convention_of(registers);
    *code = (struct host_code){{convention->code[0], convention->code[1], convention->code[2]}, 3};
    for (size_t i = 0; i < 6; i++)
        if (!regcache_set(registers, convention->arguments[i], arguments[i]))
            return false;
    host_system_call_forget(registers);
    return regcache_set(registers, X86_AX, convention->numbers[call]) &&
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
