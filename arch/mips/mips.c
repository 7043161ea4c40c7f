/* The n64, n32 and o32 ABIs, and Linux's signal frames. No ABI has a frame-pointer chain: s8 points to the bottom of a
 * frame, at no fixed distance from what was saved. */
#include "arch/mips/mips.h"

#include "arch/opcode_table.h"

#include <elf.h>

enum {
    LOAD_V0 = 0x24020000, /* li v0,N */
    SYSCALL = 0x0000000c,
    SLOT_SIZE = 8, /* of each register in a sigcontext, even in o32 */
};

/* Offsets are from SP. Every frame starts with 24 bytes for arguments and padding, and a real-time one goes on with a
 * siginfo and the head of a ucontext. */
static const struct signal_frame {
    const struct elf_abi *abi;
    uint16_t system_call;
    int16_t registers;
    int16_t pc;
} signal_frames[] = {
    {&mips_elf_abi, 4119, 24 + 16, 24 + 8},
    {&mips_elf_abi, 4193, 24 + 128 + 24 + 16, 24 + 128 + 24 + 8},
    {&mips64_elf_abi, 5211, 24 + 128 + 40, 24 + 128 + 40 + 576},
    {&mipsn32_elf_abi, 6211, 24 + 128 + 24, 24 + 128 + 24 + 576},
};

static bool signal_row(const struct unspool_arch *arch, const struct unspool_memory *code, struct code_point at,
                       struct row *row)
{
    for (const struct signal_frame *frame = signal_frames; frame < signal_frames + COUNT_OF(signal_frames); frame++) {
        const uint32_t trampoline[] = {LOAD_V0 | frame->system_call, SYSCALL};
        unsigned index;
        if (frame->abi != arch->elf_abi ||
            !memory_matches_words(arch, code, at.address, trampoline, COUNT_OF(trampoline), &index))
            continue;
        int32_t low_half = arch->big_endian ? SLOT_SIZE - arch->address_size : 0;
        int32_t registers = frame->registers + low_half;
        row_begin(row, rule_saved(MIPS_SP, registers + MIPS_SP * SLOT_SIZE), rule_saved(MIPS_SP, frame->pc + low_half),
                  ROW_SIGNAL_FRAME);
        for (int32_t reg = 1; reg <= MIPS_RA; reg++)
            row_set(row, (unsigned)reg, rule_saved(MIPS_SP, registers + reg * SLOT_SIZE));
        return true;
    }
    return false;
}

static struct code_point code_pointer(uint64_t value, uint32_t mode)
{
    (void)mode;
    return (struct code_point){value & ~UINT64_C(1), value & 1 ? MIPS_MODE_COMPRESSED : 0};
}

/* `break 5`, the code that the kernel sets aside for debuggers. gdb's kinds are 2 for MIPS16, 3 and 5 for short and
 * long microMIPS, and 4. */
static struct span breakpoint(const struct unspool_arch *arch, unsigned kind, uint32_t mode)
{
    static const uint8_t codes[][2][4] = {
        {{0xa5, 0xe8}, {0xe8, 0xa5}},
        {{0x85, 0x46}, {0x46, 0x85}},
        {{0x0d, 0x00, 0x05, 0x00}, {0x00, 0x05, 0x00, 0x0d}},
        {{0x05, 0x00, 0x07, 0x00}, {0x00, 0x05, 0x00, 0x07}},
    };
    if (kind == 0)
        kind = !(mode & MIPS_MODE_COMPRESSED) ? 4 : mode & MIPS_MODE_MICRO ? 3 : 2;
    return kind - 2 < COUNT_OF(codes) ? (struct span){codes[kind - 2][arch->big_endian], kind & 6} : (struct span){0};
}

/* clang-format off */
#define MIPS_ARCH(arch_name, big, table) \
    .name = arch_name, \
    .elf_machine = EM_MIPS, \
    .big_endian = big, \
    .gdb = &mips_gdb_facts, \
    .features = table, \
    .feature_count = MIPS_FEATURE_COUNT, \
    .register_count = MIPS_REGISTER_COUNT, \
    .pc = MIPS_PC, \
    .sp = MIPS_SP, \
    .link = MIPS_RA, \
    .global_pointer = MIPS_GP, \
    .entry_address = MIPS_T9, \
    .trap_return_address = REGISTER_NONE, \
    .system_call_number = MIPS_V0, \
    .system_call_result = MIPS_V0, \
    .global_pointer_bias = 0x7ff0, \
    .signal_row = signal_row, \
    .breakpoint = breakpoint

#define N64_ARCH(arch_name, big) { \
    MIPS_ARCH(arch_name, big, mips64_features), \
    .gdb_name = "mips", \
    .triple = arch_name "-unknown-linux-gnuabi64", \
    .address_size = 8, \
    .instruction_alignment = 4, \
    .call_lengths = {8}, \
    .decode = mips_decode, \
    .elf_abi = &mips64_elf_abi, \
    .linux_abi = &mips64_linux_abi, \
    .preserved = (BIT(8) - 1) << MIPS_S0 | BIT(MIPS_FP) | BIT(MIPS_GP), \
    .exit_calls = {5058, 5205, 5211}, \
    .profiling_hook = {"_mcount", 0, MIPS_AT, 0}, \
    .clone_calls = {5055, 5435}}

#define N32_ARCH(arch_name, big, cpu_name) { \
    MIPS_ARCH(arch_name, big, mips64_features), \
    .gdb_name = "mips", \
    .triple = cpu_name "-unknown-linux-gnuabin32", \
    .address_size = 4, \
    .instruction_alignment = 4, \
    .call_lengths = {8}, \
    .decode = mips_n32_decode, \
    .elf_abi = &mipsn32_elf_abi, \
    .linux_abi = &mips64_linux_abi, \
    .preserved = (BIT(8) - 1) << MIPS_S0 | BIT(MIPS_FP) | BIT(MIPS_GP), \
    .exit_calls = {6058, 6205, 6211}, \
    .profiling_hook = {"_mcount", 0, MIPS_AT, 0}, \
    .clone_calls = {6055, 6435}}

#define O32_ARCH(arch_name, big, table) { \
    MIPS_ARCH(arch_name, big, table), \
    .gdb_name = "mips", \
    .triple = arch_name "-unknown-linux-gnu", \
    .address_size = 4, \
    .instruction_alignment = 2, \
    .call_lengths = {8, 6, 4, 2}, \
    .code_pointer = code_pointer, \
    .decode = mips_decode, \
    .elf_abi = &mips_elf_abi, \
    .linux_abi = &mips_linux_abi, \
    .preserved = (BIT(8) - 1) << MIPS_S0 | BIT(MIPS_FP), \
    .exit_calls = {4001, 4246, 4119, 4193}, \
    .profiling_hook = {"_mcount", 8, MIPS_AT, 0}, \
    .clone_calls = {4120, 4435}}
/* clang-format on */

const struct unspool_arch arch_mips64el = N64_ARCH("mips64el", false);
const struct unspool_arch arch_mips64 = N64_ARCH("mips64", true);
const struct unspool_arch arch_mipsn32el = N32_ARCH("mipsn32el", false, "mips64el");
const struct unspool_arch arch_mipsn32 = N32_ARCH("mipsn32", true, "mips64");
const struct unspool_arch arch_mipsel = O32_ARCH("mipsel", false, mipsel_features);
const struct unspool_arch arch_mips = O32_ARCH("mips", true, mips_features);
