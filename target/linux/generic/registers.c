#include "target/linux/generic/port.h"

#include "arch/abi.h"
#include "base/cursor.h"
#include "target/linux/ptrace.h"

#include <elf.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint8_t *find_word(struct regcache *registers, unsigned word, bool to_change)
{
    size_t size = arch_register_size(registers->cpu->arch);
    struct regset *set = regcache_fetch(registers, NT_PRSTATUS);
    if (!set || (word + 1) * size > set->size)
        return NULL;
    set->dirty |= to_change;
    return set->bytes + word * size;
}

uint64_t port_word(struct regcache *registers, unsigned word)
{
    const struct unspool_arch *arch = registers->cpu->arch;
    const uint8_t *bytes = find_word(registers, word, false);
    return bytes ? bytes_load(bytes, arch_register_size(arch), arch->big_endian) : 0;
}

bool port_set_word(struct regcache *registers, unsigned word, uint64_t value)
{
    const struct unspool_arch *arch = registers->cpu->arch;
    uint8_t *bytes =
        find_word(registers, word, port_word(registers, word) != zero_extend(value, arch_register_size(arch) * 8));
    if (bytes)
        bytes_store(bytes, arch_register_size(arch), arch->big_endian, value);
    return bytes != NULL;
}

bool port_request(int request, pid_t tid, uintptr_t address, uintptr_t data)
{
    return syscall(SYS_ptrace, (long)request, (long)tid, address, data) >= 0;
}

size_t port_regset_size(pid_t tid, uint32_t note)
{
    uint64_t bytes[REGSET_SIZE_LIMIT / sizeof(uint64_t)];
    size_t size = sizeof bytes;
    return ptrace_get_regset(tid, note, bytes, &size) ? size : 0;
}

uint32_t port_present_features(const struct target_cpu *cpu, pid_t tid)
{
    struct regcache probe = {.tid = tid, .cpu = cpu};
    uint32_t present = 0;
    for (unsigned i = 0; i < cpu->arch->feature_count; i++) {
        const struct register_feature *feature = &cpu->arch->features[i];
        if (!feature->optional || regcache_fetch(&probe, feature->registers[feature->count - 1].note))
            present |= 1U << i;
    }
    regcache_free(&probe);
    return present;
}

bool host_regset_read(const struct target_cpu *cpu, pid_t tid, uint32_t note, void *bytes, size_t *size)
{
    const struct port *port = port_of(cpu);
    return port->read_regset ? port->read_regset(cpu, tid, note, bytes, size)
                             : ptrace_get_regset(tid, note, bytes, size);
}

bool host_regset_write(const struct target_cpu *cpu, pid_t tid, uint32_t note, const void *bytes, size_t size)
{
    const struct port *port = port_of(cpu);
    return port->write_regset ? port->write_regset(cpu, tid, note, bytes, size)
                              : ptrace_set_regset(tid, note, bytes, size);
}

bool host_set_location(struct regcache *registers, struct code_point at)
{
    const struct port *port = port_of(registers->cpu);
    return port->set_location ? port->set_location(registers, at)
                              : regcache_set(registers, registers->cpu->arch->pc, at.address);
}

bool host_thread_pointer(struct regcache *registers, uint64_t *pointer)
{
    return port_of(registers->cpu)->thread_pointer(registers, pointer);
}

bool host_encode_jump(const struct target_cpu *cpu, uint64_t from, struct code_point to, struct host_code *code)
{
    const struct port *port = port_of(cpu);
    return port->encode_jump && port->encode_jump(from, to, code);
}

bool host_choose_trap(const struct target_cpu *cpu, const struct unspool_memory *memory, uint64_t address,
                      unsigned kind, struct trap_choice *choice)
{
    const struct port *port = port_of(cpu);
    return !port->choose_trap || port->choose_trap(cpu, memory, address, kind, choice);
}
