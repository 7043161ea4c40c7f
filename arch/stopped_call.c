#include "arch/stopped_call.h"

#include <elf.h>

enum {
    INTERRUPTED = 4,     /* EINTR on every CPU */
    RESTART_FIRST = 512, /* the kernel's ERESTARTSYS */
    RESTART_LAST = 516,
    LIKELY_RESULT_LIMIT = 4,   /* the numbers of x86's read and write are also what they often return */
    MIPS_LOAD_NUMBER = 0x2402, /* the upper half of `li v0, N` */
    MIPS_FIRST_ARGUMENT = 4,
    PARISC_FIRST_ARGUMENT = 26,
    PARISC_CALL_RETURN = 31,
    PARISC_GATEWAY_END = 0x1000,
};

struct kept_call_names stopped_call_names(const struct unspool_arch *arch)
{
    switch (arch->elf_machine) {
    case EM_X86_64:
        return (struct kept_call_names){.number = "orig_rax"};
    case EM_386:
        return (struct kept_call_names){.number = "orig_eax"};
    case EM_MIPS:
        return (struct kept_call_names){.number = "restart"};
    case EM_PPC64:
        return (struct kept_call_names){.first = "orig_r3"};
    default:
        return (struct kept_call_names){0};
    }
}

static unsigned argument_register(const struct unspool_arch *arch, unsigned index)
{
    return arch->linux_abi->argument_count  ? arch->linux_abi->arguments[index]
           : arch->elf_machine == EM_MIPS   ? MIPS_FIRST_ARGUMENT + index
           : arch->elf_machine == EM_PARISC ? PARISC_FIRST_ARGUMENT - index
                                            : arch->system_call_result + index;
}

/* Gives the length of the system-call instruction at that place, with any delay slot; or 0. */
static unsigned call_length_at(const struct unspool_arch *arch, const struct unspool_memory *memory,
                               struct code_point at)
{
    uint8_t bytes[8];
    struct instruction instruction;
    struct span code = {bytes, memory->read(memory->context, at.address, bytes, sizeof bytes)};
    if (arch->decode(arch, code, at, &instruction) != STATUS_OK || instruction.flow != FLOW_SYSTEM_CALL)
        return 0;
    return arch->elf_machine == EM_PARISC ? 8 : instruction.length;
}

static bool follows_call(const struct unspool_arch *arch, const struct unspool_memory *memory, struct code_point at)
{
    for (unsigned length = 2; length <= 8; length *= 2)
        if (length >= arch->instruction_alignment &&
            call_length_at(arch, memory, (struct code_point){at.address - length, at.mode & MODE_DECODER_MASK}) ==
                length)
            return true;
    return false;
}

static bool is_restart_code(int64_t result)
{
    uint64_t error = result < 0 ? -(uint64_t)result : (uint64_t)result; /* some CPUs flag an error instead */
    return error >= RESTART_FIRST && error <= RESTART_LAST;
}

/* A MIPS core does not keep the number, but the C libraries load it just before. */
static uint64_t mips_number_before(const struct unspool_arch *arch, const struct unspool_memory *memory, uint64_t pc)
{
    uint64_t word;
    return memory_read_integer(memory, arch, pc - 8, 4, &word) && word >> 16 == MIPS_LOAD_NUMBER ? (uint16_t)word
                                                                                                 : UINT64_MAX;
}

/* ARM and RISC-V have put the thread back on the instruction. Other kernels leave it past that, with a result that asks
 * for a restart. An emulator leaves it past that with no result yet. */
struct linux_call stopped_call_recover(const struct unspool_arch *arch, const struct unspool_memory *memory,
                                       const struct unspool_registers *registers, struct kept_call kept)
{
    const uint64_t *value = registers->value;
    if (arch->system_call_number == REGISTER_NONE || !registers_has(registers, arch->system_call_number))
        return (struct linux_call){0};
    struct code_point at = arch_interrupted_at(arch, registers);
    if (arch->elf_machine == EM_PARISC && at.address < PARISC_GATEWAY_END)
        at = arch_code_pointer(arch, value[PARISC_CALL_RETURN], 0);
    bool is_past = follows_call(arch, memory, at);
    if (!is_past && !call_length_at(arch, memory, at))
        return (struct linux_call){0};

    uint64_t number = value[arch->system_call_number], arguments[LINUX_CALL_ARGUMENTS] = {0};
    for (unsigned i = 0; i < LINUX_CALL_ARGUMENTS; i++)
        if (registers_has(registers, argument_register(arch, i)))
            arguments[i] = value[argument_register(arch, i)];
    int64_t result = sign_extend(value[arch->system_call_result], arch->address_size * 8U);
    bool has_failed = is_past && (is_restart_code(result) || result == -INTERRUPTED);
    if (is_past && arch->system_call_number == arch->system_call_result) {
        bool is_mips = arch->elf_machine == EM_MIPS;
        if (has_failed || (is_mips && result == INTERRUPTED))
            number = kept.has_number && (kept.number || !is_mips) ? kept.number
                     : is_mips                                    ? mips_number_before(arch, memory, at.address)
                                                                  : UINT64_MAX;
        else if (!is_mips && !(kept.has_number && kept.number == number && number > LIKELY_RESULT_LIMIT))
            return (struct linux_call){0};
    }
    if (has_failed && argument_register(arch, 0) == arch->system_call_result)
        arguments[0] = kept.has_first ? kept.first : arch_wrap(arch, UINT64_MAX);
    return linux_call_decode(arch, memory, number, arguments);
}
