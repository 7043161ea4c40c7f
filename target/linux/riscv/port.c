/* A RISC-V kernel. It has no single step, and gives ptrace no debug registers; gdb expects a watchpoint to
 * stop a thread before the access all the same. */
#include "target/linux/generic/port.h"
#include "arch/riscv/riscv.h"

#include <elf.h>

const bool host_restarts_calls_early = true;

static bool thread_pointer(struct regcache *registers, uint64_t *pointer)
{
    return regcache_get(registers, RISCV_TP, pointer);
}

static unsigned call_length(struct regcache *registers)
{
    (void)registers;
    return 4;
}

const struct port *port_of(const struct target_cpu *cpu)
{
    static const struct port port = {
        .calls = {.number_word = RISCV_A7,
                  .result_word = RISCV_A0,
                  .argument_words = {10, 11, 12, 13, 14, 15},
                  .code = {0x00000073} /* ecall */},
        .thread_pointer = thread_pointer,
        .call_length = call_length,
        .first_argument = port_first_argument_from_proc,
    };
    (void)cpu;
    return &port;
}

bool host_describe(pid_t tid, struct target_cpu *cpu)
{
    size_t size = port_regset_size(tid, NT_PRSTATUS);
    if (size == 0)
        return false;
    *cpu = (struct target_cpu){.arch = size == 32 * sizeof(uint64_t) ? &arch_riscv64 : &arch_riscv32,
                               .watch_before_access = true};
    cpu->features = port_present_features(cpu, tid);
    return true;
}
