/* The RISC-V psABI, and Linux's signal frame. */
#include "arch/riscv/riscv.h"

#include "arch/opcode_table.h"

#include <elf.h>

enum {
    SIGINFO_SIZE = 128,
    MCONTEXT_OFFSET_64 = 176, /* in a ucontext, after the flags, link, stack and a 1024-bit mask */
    MCONTEXT_OFFSET_32 = 160,
    LARGEST_VLENB = 8192,
};

/* The vDSO's FDE for the trampoline restores nothing, so its code is what identifies it. */
static bool signal_row(const struct unspool_arch *arch, const struct unspool_memory *code, struct code_point at,
                       struct row *row)
{
    /* Only a kernel that checks indirect jumps has the landing pad. */
    static const uint32_t trampoline[] = {0x00000017 /* lpad 0 */, 0x08b00893 /* li a7,139 */, 0x00000073 /* ecall */};
    unsigned index;
    if (!memory_matches_words(arch, code, at.address, trampoline + 1, 2, &index) &&
        !memory_matches_words(arch, code, at.address, trampoline, 3, &index))
        return false;
    int32_t size = arch->address_size;
    int32_t context = SIGINFO_SIZE + (size == 8 ? MCONTEXT_OFFSET_64 : MCONTEXT_OFFSET_32);
    row_begin(row, rule_saved(RISCV_SP, context + RISCV_SP * size), rule_saved(RISCV_SP, context), ROW_SIGNAL_FRAME);
    for (int32_t reg = RISCV_RA; reg < 32; reg++)
        row_set(row, (unsigned)reg, rule_saved(RISCV_SP, context + reg * size));
    return true;
}

/* jalr ignores the low bit. */
static struct code_point code_pointer(uint64_t value, uint32_t mode)
{
    return (struct code_point){value & ~UINT64_C(1), mode & RISCV_MODE_VECTOR_SHIFT};
}

static struct code_point interrupted_at(const struct unspool_registers *registers)
{
    uint64_t vlenb = registers_has(registers, RISCV_VLENB) ? registers->value[RISCV_VLENB] : 0;
    bool is_valid = vlenb && vlenb <= LARGEST_VLENB && !(vlenb & (vlenb - 1));
    return (struct code_point){registers->value[RISCV_PC], is_valid ? (uint32_t)__builtin_ctzll(vlenb) : 0};
}

/* The short form fits over any instruction, and every CPU that runs Linux has it. */
static struct span breakpoint(const struct unspool_arch *arch, unsigned kind, uint32_t mode)
{
    static const uint8_t ebreak[] = {0x73, 0x00, 0x10, 0x00};
    static const uint8_t compressed_ebreak[] = {0x02, 0x90};
    (void)arch;
    (void)mode;
    if (kind == sizeof ebreak)
        return (struct span){ebreak, sizeof ebreak};
    return (struct span){compressed_ebreak, kind == 0 || kind == 2 ? sizeof compressed_ebreak : 0};
}

/* The frame pointer is the CFA, with the return address and the caller's pointer just below it. */
static const struct frame_layout layout_64 = {RISCV_FP, .return_offset = -8, .saved_pointer_offset = -16};
static const struct frame_layout layout_32 = {RISCV_FP, .return_offset = -4, .saved_pointer_offset = -8};

/* clang-format off */
#define RISCV_ARCH(bits) { \
    .name = "riscv" #bits, \
    .gdb_name = "riscv:rv" #bits, \
    .triple = "riscv" #bits "-unknown-linux-gnu", \
    .elf_machine = EM_RISCV, \
    .address_size = (bits) / 8, \
    .elf_abi = &riscv_elf_abi, \
    .gdb = &riscv_gdb_facts, \
    .linux_abi = &riscv_linux_abi, \
    .firmware = &riscv_firmware_abi, \
    .features = riscv##bits##_features, \
    .feature_count = RISCV_FEATURE_COUNT, \
    .register_count = RISCV_REGISTER_COUNT, \
    .pc = RISCV_PC, \
    .sp = RISCV_SP, \
    .link = RISCV_RA, \
    .global_pointer = REGISTER_NONE, \
    .entry_address = REGISTER_NONE, \
    .trap_return_address = RISCV_MEPC, \
    .trap_vector = RISCV_MTVEC, \
    .system_call_number = RISCV_A7, \
    .system_call_result = RISCV_A0, \
    .preserved = BIT(RISCV_FP) | BIT(RISCV_S1) | (BIT(10) - 1) << RISCV_S2, \
    .ambient = BIT(RISCV_GP) | BIT(RISCV_TP) | BIT(RISCV_MEPC) | BIT(RISCV_MCAUSE) | BIT(RISCV_MTVAL) | BIT(RISCV_MTVEC) | \
               BIT(RISCV_VLENB), \
    .exit_calls = {93, 94, 139}, \
    .clone_calls = {220, 435}, \
    .instruction_alignment = 2, \
    .call_lengths = {4, 2}, \
    .decode = riscv_decode, \
    .code_pointer = code_pointer, \
    .interrupted_at = interrupted_at, \
    .signal_row = signal_row, \
    .frame_layouts = &layout_##bits, \
    .frame_layout_count = 1, \
    .breakpoint = breakpoint}
/* clang-format on */

const struct unspool_arch arch_riscv64 = RISCV_ARCH(64);
const struct unspool_arch arch_riscv32 = RISCV_ARCH(32);
