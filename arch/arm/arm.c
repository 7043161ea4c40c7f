/* The two 32-bit ARM ports: the procedure call standard, interworking, and Linux's signal frames. */
#include "arch/arm/cortex_m.h"
#include "arch/arm/decoder.h"
#include "arch/arm/flags.h"

#include <elf.h>

enum {
    CPSR_THUMB = 1 << 5,
    CPSR_JAZELLE = 1 << 24, /* with the Thumb bit, ThumbEE */
    STATUS_IT_BITS = 0x0600fc00,
    /* The ucontext up to its mcontext, then trap_no, error_code and oldmask. r0 to pc and cpsr follow. */
    SIGNAL_REGISTERS = 20 + 12,
    SIGINFO_SIZE = 128,
    SIGRETURN = 119,
    RT_SIGRETURN = 173,
};

static struct code_point code_pointer(uint64_t value, uint32_t mode)
{
    (void)mode;
    return (struct code_point){value & ~UINT64_C(1), value & 1 ? ARM_MODE_THUMB : 0};
}

/* Where the low four IT bits are zero there is no block; a Cortex-M keeps an interrupted ldm's progress in the rest. */
static struct code_point stopped_in(const struct unspool_registers *registers, bool thumb)
{
    struct code_point at = {registers->value[ARM_PC] & ~UINT64_C(1), thumb ? ARM_MODE_THUMB : 0};
    if (!registers_has(registers, ARM_STATUS))
        return at;
    uint32_t status = (uint32_t)registers->value[ARM_STATUS];
    uint32_t it = bit_field(status, 15, 10) << 2 | bit_field(status, 26, 25);
    at.mode |= arm_mode_of_flags(status) | (thumb && it & 15 ? it << ARM_MODE_IT_SHIFT : 0);
    return at;
}

static struct code_point interrupted_at(const struct unspool_registers *registers)
{
    bool thumb =
        registers_has(registers, ARM_STATUS) ? registers->value[ARM_STATUS] & CPSR_THUMB : registers->value[ARM_PC] & 3;
    struct code_point at = stopped_in(registers, thumb);
    if (registers_has(registers, ARM_STATUS) && registers->value[ARM_STATUS] & CPSR_JAZELLE)
        at.mode |= thumb ? ARM_MODE_THUMB_EE : ARM_MODE_JAZELLE;
    return at;
}

static struct code_point cortex_m_interrupted_at(const struct unspool_registers *registers)
{
    return stopped_in(registers, true);
}

uint32_t arm_status_with_mode(uint32_t cpsr, uint32_t mode)
{
    uint32_t it = bit_field(mode, ARM_MODE_IT_SHIFT + 7, ARM_MODE_IT_SHIFT);
    return (cpsr & ~(uint32_t)(CPSR_THUMB | STATUS_IT_BITS)) | (mode & ARM_MODE_THUMB ? CPSR_THUMB : 0) |
           (it >> 2) << 10 | (it & 3) << 25;
}

/* Each loads r7 and makes the call. The kernel's own ARM form also carries the old ABI's number. */
/* clang-format off */
#define TRAMPOLINES(number, prefix) \
    {ARM_MODE_THUMB, 6, 4, prefix, {0x4f, 0xf0, number, 0x07, 0x00, 0xdf}}, \
    {ARM_MODE_THUMB, 4, 2, prefix, {number, 0x27, 0x00, 0xdf}}, \
    {0, 8, 4, prefix, {number, 0x70, 0xa0, 0xe3, 0x00, 0x00, 0x00, 0xef}}, \
    {0, 8, 4, prefix, {number, 0x70, 0xa0, 0xe3, number, 0x00, 0x90, 0xef}}
/* clang-format on */

static const struct trampoline {
    uint8_t mode;
    uint8_t size;
    uint8_t second_instruction;
    uint8_t context_offset;
    uint8_t bytes[8];
} trampolines[] = {TRAMPOLINES(SIGRETURN, 0), TRAMPOLINES(RT_SIGRETURN, SIGINFO_SIZE)};

static bool signal_row(const struct unspool_arch *arch, const struct unspool_memory *code, struct code_point at,
                       struct row *row)
{
    for (const struct trampoline *form = trampolines; form < trampolines + COUNT_OF(trampolines); form++) {
        unsigned offset;
        if (form->mode != (at.mode & ARM_MODE_THUMB) ||
            !memory_matches_sequence(code, at.address, (struct span){form->bytes, form->size},
                                     BIT(0) | BIT(form->second_instruction), &offset))
            continue;
        int32_t saved = form->context_offset + SIGNAL_REGISTERS;
        row_begin(row, rule_saved(arch->sp, saved + 4 * ARM_SP), rule_saved(arch->sp, saved + 4 * ARM_PC),
                  ROW_SIGNAL_FRAME);
        FOR_EACH_BIT (reg, (BIT(ARM_SP) - 1) | BIT(ARM_LR) | BIT(ARM_STATUS))
            row_set(row, (unsigned)reg, rule_saved(arch->sp, saved + 4 * (int32_t)reg));
        return true;
    }
    return false;
}

/* The undefined instructions that Linux turns into SIGTRAP. Unlike bkpt, they obey an IT block. Kind 3 covers a 32-bit
 * Thumb instruction, whose second half would otherwise run when the condition fails. */
static struct span breakpoint(const struct unspool_arch *arch, unsigned kind, uint32_t mode)
{
    static const uint8_t thumb[] = {0x01, 0xde}, thumb_wide[] = {0xf0, 0xf7, 0x00, 0xa0},
                         arm[] = {0xf0, 0x01, 0xf0, 0xe7};
    (void)arch;
    if (kind == 2 || (kind == 0 && mode & ARM_MODE_THUMB))
        return (struct span){thumb, sizeof thumb};
    return kind == 3 ? (struct span){thumb_wide, 4} : (struct span){arm, kind == 0 || kind == 4 ? 4 : 0};
}

static struct span cortex_m_breakpoint(const struct unspool_arch *arch, unsigned kind, uint32_t mode)
{
    static const uint8_t bkpt[] = {0x00, 0xbe};
    (void)arch, (void)mode;
    return (struct span){bkpt, kind == 0 || kind == 2 || kind == 3 ? sizeof bkpt : 0};
}

/* gcc's Thumb code points r7 below its locals, so it has no chain. A variadic function has arguments above its
 * record. */
static const struct frame_layout frame_layouts[] = {
    {7, ARM_MODE_THUMB, ARM_MODE_THUMB, 8, 4, 0, true, false}, /* clang, Thumb */
    {11, ARM_MODE_THUMB, 0, 4, 0, -4, true, false},            /* gcc */
    {11, 0, 0, 8, 4, 0, true, false},                          /* clang, and the AAPCS frame chain */
    {11, ARM_MODE_THUMB, 0, 4, -4, -12, true, false},          /* gcc -mapcs-frame */
};

/* clang-format off */
#define ARM_COMMON \
    .gdb_name = "arm", \
    .elf_machine = EM_ARM, \
    .address_size = 4, \
    .elf_abi = &arm_elf_abi, \
    .firmware = &arm_firmware_abi, \
    .pc = ARM_PC, \
    .sp = ARM_SP, \
    .link = ARM_LR, \
    .global_pointer = REGISTER_NONE, \
    .entry_address = REGISTER_NONE, \
    .trap_return_address = REGISTER_NONE, \
    .preserved = BIT(12) - BIT(4), \
    .noreturn_saves_only_link = true, \
    .profiling_hook = {"__gnu_mcount_nc", 4, REGISTER_NONE, 0}, \
    .transient_mode = 0xff << ARM_MODE_IT_SHIFT, \
    .instruction_alignment = 2, \
    .call_lengths = {4, 2}, \
    .decode = arm_decode, \
    .code_pointer = code_pointer, \
    .condition_holds = arm_condition_holds, \
    .frame_layouts = frame_layouts, \
    .frame_layout_count = COUNT_OF(frame_layouts)
/* clang-format on */

const struct unspool_arch arch_arm = {
    ARM_COMMON,
    .name = "arm",
    .triple = "arm-unknown-linux-gnueabihf",
    .gdb = &arm_gdb_facts,
    .linux_abi = &arm_linux_abi,
    .features = arm_features,
    .feature_count = ARM_FEATURE_COUNT,
    .register_count = ARM_REGISTER_COUNT,
    .system_call_number = 7,
    .system_call_result = 0,
    .resolver_words = 1,
    .exit_calls = {1, 248, SIGRETURN, RT_SIGRETURN},
    .clone_calls = {120, 435},
    .interrupted_at = interrupted_at,
    .signal_row = signal_row,
    .breakpoint = breakpoint,
};

const struct unspool_arch arch_cortex_m = {
    ARM_COMMON,
    .name = "cortex-m",
    .triple = "thumbv7m-none-eabi",
    .bare_metal_only = true,
    .gdb = &cortex_m_gdb_facts,
    .features = cortex_m_features,
    .feature_count = CORTEX_M_FEATURE_COUNT,
    .register_count = CORTEX_M_REGISTER_COUNT,
    .system_call_number = REGISTER_NONE,
    .system_call_result = REGISTER_NONE,
    .ambient = BIT(CORTEX_M_REGISTER_COUNT) - BIT(CORTEX_M_MSP),
    .interrupted_at = cortex_m_interrupted_at,
    .cross_exception = cortex_m_cross_exception,
    .breakpoint = cortex_m_breakpoint,
};
