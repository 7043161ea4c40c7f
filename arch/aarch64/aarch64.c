/* The AArch64 port: the procedure call standard and Linux's signal frame. */
#include "arch/aarch64/decoder.h"
#include "arch/arm/flags.h"

#include <elf.h>

enum {
    AARCH32_BIT = 4, /* of PSTATE */
    DEFAULT_ADDRESS_BITS = 48,
    UPPER_HALF_BIT = 55,
    /* rt_sigframe: siginfo, the ucontext up to its aligned mcontext, and fault_address. Then x0 to x30, sp, pc and
     * pstate, which is the order of our numbers. */
    SIGNAL_REGISTERS = 128 + 176 + 8,
};

/* An authentication code replaces the bits above the address, except the one that tells the kernel's half. */
static struct code_point code_pointer(uint64_t value, uint32_t mode)
{
    unsigned bits = bit_field(mode, AARCH64_MODE_ADDRESS_BITS_SHIFT + 5, AARCH64_MODE_ADDRESS_BITS_SHIFT);
    uint64_t above = UINT64_MAX << (bits ? bits : DEFAULT_ADDRESS_BITS);
    return (struct code_point){value & BIT(UPPER_HALF_BIT) ? value | above : value & ~above, mode};
}

static struct code_point interrupted_at(const struct unspool_registers *registers)
{
    const uint64_t *value = registers->value;
    uint32_t mode = 0;
    if (registers_has(registers, AARCH64_VG) && value[AARCH64_VG] <= AARCH64_MAX_GRANULES)
        mode |= (uint32_t)value[AARCH64_VG];
    if (registers_has(registers, AARCH64_CODE_MASK) && value[AARCH64_CODE_MASK])
        mode |= (uint32_t)__builtin_ctzll(value[AARCH64_CODE_MASK]) << AARCH64_MODE_ADDRESS_BITS_SHIFT;
    if (registers_has(registers, AARCH64_CPSR))
        mode |= arm_mode_of_flags(value[AARCH64_CPSR]) |
                (value[AARCH64_CPSR] & BIT(AARCH32_BIT) ? AARCH64_MODE_AARCH32 : 0);
    return (struct code_point){value[AARCH64_PC], mode};
}

static bool signal_row(const struct unspool_arch *arch, const struct unspool_memory *code, struct code_point at,
                       struct row *row)
{
    static const uint8_t trampoline[] = {0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4}; /* mov x8, #139; svc #0 */
    unsigned offset;
    if (!memory_matches_sequence(code, at.address, (struct span){trampoline, sizeof trampoline}, BIT(0) | BIT(4),
                                 &offset))
        return false;
    row_begin(row, rule_saved(arch->sp, SIGNAL_REGISTERS + 8 * AARCH64_SP),
              rule_saved(arch->sp, SIGNAL_REGISTERS + 8 * AARCH64_PC), ROW_SIGNAL_FRAME);
    FOR_EACH_BIT (reg, (BIT(AARCH64_SP) - 1) | BIT(AARCH64_CPSR))
        row_set(row, (unsigned)reg, rule_saved(arch->sp, SIGNAL_REGISTERS + 8 * (int32_t)reg));
    return true;
}

static struct span breakpoint(const struct unspool_arch *arch, unsigned kind, uint32_t mode)
{
    static const uint8_t brk[] = {0x00, 0x00, 0x20, 0xd4};
    (void)arch, (void)mode;
    return (struct span){brk, kind == 0 || kind == sizeof brk ? sizeof brk : 0};
}

/* gcc puts the record at the bottom of the frame, and clang near the top. */
static const struct frame_layout frame_record = {
    .frame_pointer = AARCH64_FP, .cfa_offset = 16, .return_offset = 8, .inexact_cfa = true};

const struct unspool_arch arch_aarch64 = {
    .name = "aarch64",
    .gdb_name = "aarch64",
    .triple = "aarch64-unknown-linux-gnu",
    .elf_machine = EM_AARCH64,
    .address_size = 8,
    .elf_abi = &aarch64_elf_abi,
    .gdb = &aarch64_gdb_facts,
    .linux_abi = &aarch64_linux_abi,
    .features = aarch64_features,
    .feature_count = AARCH64_FEATURE_COUNT,
    .register_count = AARCH64_REGISTER_COUNT,
    .pc = AARCH64_PC,
    .sp = AARCH64_SP,
    .link = AARCH64_LR,
    .global_pointer = REGISTER_NONE,
    .entry_address = REGISTER_NONE,
    .trap_return_address = REGISTER_NONE,
    .system_call_number = 8,
    .system_call_result = 0,
    .resolver_words = 2,
    .preserved = BIT(AARCH64_LR) - BIT(19),
    .ambient = BIT(AARCH64_VG) | BIT(AARCH64_CODE_MASK),
    .exit_calls = {93, 94, 139},
    .clone_calls = {220, 435},
    .instruction_alignment = 4,
    .call_lengths = {4},
    .decode = aarch64_decode,
    .code_pointer = code_pointer,
    .interrupted_at = interrupted_at,
    .condition_holds = arm_condition_holds,
    .signal_row = signal_row,
    .frame_layouts = &frame_record,
    .frame_layout_count = 1,
    .breakpoint = breakpoint,
};
