/* The ELFv1 and ELFv2 ABIs, and Linux's signal frame. */
#include "arch/powerpc/powerpc.h"

#include "arch/opcode_table.h"

#include <elf.h>

enum {
    REGISTERS_IN_UCONTEXT = 168 + 64, /* uc_mcontext, and its gp_regs */
    KERNEL_HANDLER_FRAME = 128,       /* what lies between a handler's entry SP and the ucontext */
    QEMU_HANDLER_FRAME = 144,
};

/* How far the ucontext is from SP, or -1 if `address` is in no trampoline. Since Linux 5.9 the trampoline starts by
 * calling the handler. QEMU's leaves the handler's frame where it is. */
static int32_t ucontext_offset(const struct unspool_arch *arch, const struct unspool_memory *code, uint64_t address)
{
    static const uint32_t trampoline[] = {
        0x4e800421, /* bctrl */
        0x38210080, /* addi r1,r1,128 */
        0x380000ac, /* li r0,172 */
        0x44000002, /* sc */
    };
    unsigned index;
    if (memory_matches_words(arch, code, address, trampoline + 1, 3, &index))
        return index == 0 ? KERNEL_HANDLER_FRAME : 0;
    if (memory_matches_words(arch, code, address, trampoline, 4, &index))
        return KERNEL_HANDLER_FRAME;
    return memory_matches_words(arch, code, address, trampoline + 2, 2, &index) ? QEMU_HANDLER_FRAME : -1;
}

static bool signal_row(const struct unspool_arch *arch, const struct unspool_memory *code, struct code_point at,
                       struct row *row)
{
    int32_t ucontext = ucontext_offset(arch, code, at.address);
    if (ucontext < 0)
        return false;
    int32_t slots = ucontext + REGISTERS_IN_UCONTEXT;
    row_begin(row, rule_saved(POWERPC_SP, slots + POWERPC_SP * 8), rule_saved(POWERPC_SP, slots + POWERPC_SLOT_PC * 8),
              ROW_SIGNAL_FRAME);
    for (int32_t reg = 0; reg < 32; reg++)
        row_set(row, (unsigned)reg, rule_saved(POWERPC_SP, slots + reg * 8));
    row_set(row, POWERPC_LR, rule_saved(POWERPC_SP, slots + POWERPC_SLOT_LR * 8));
    row_set(row, POWERPC_CTR, rule_saved(POWERPC_SP, slots + POWERPC_SLOT_CTR * 8));
    return true;
}

/* A branch through a register ignores the low two bits. */
static struct code_point code_pointer(uint64_t value, uint32_t mode)
{
    (void)mode;
    return (struct code_point){value & ~UINT64_C(3), 0};
}

static struct span breakpoint(const struct unspool_arch *arch, unsigned kind, uint32_t mode)
{
    static const uint8_t little[] = {0x08, 0x00, 0xe0, 0x7f};
    static const uint8_t big[] = {0x7f, 0xe0, 0x00, 0x08};
    (void)mode;
    return (struct span){arch->big_endian ? big : little, kind == 0 || kind == sizeof big ? sizeof big : 0};
}

/* A function saves LR in its caller's frame. */
static const struct frame_layout back_chain = {POWERPC_SP, .return_offset = 16, .back_chain = true};

/* clang-format off */
#define POWERPC_ARCH \
    .gdb_name = "powerpc:common64", \
    .elf_machine = EM_PPC64, \
    .address_size = 8, \
    .elf_abi = &powerpc_elf_abi, \
    .gdb = &powerpc_gdb_facts, \
    .linux_abi = &powerpc_linux_abi, \
    .feature_count = POWERPC_FEATURE_COUNT, \
    .register_count = POWERPC_REGISTER_COUNT, \
    .pc = POWERPC_PC, \
    .sp = POWERPC_SP, \
    .link = POWERPC_LR, \
    .global_pointer = POWERPC_TOC, \
    .trap_return_address = REGISTER_NONE, \
    .system_call_number = 0, \
    .system_call_result = 3, \
    .preserved = BIT(32) - BIT(POWERPC_FIRST_PRESERVED), \
    .ambient = BIT(POWERPC_THREAD), \
    .red_zone = 288, \
    .global_pointer_bias = 0x8000, \
    .exit_calls = {1, 234, 172}, \
    .clone_calls = {120, 435}, \
    .instruction_alignment = 4, \
    .call_lengths = {4}, \
    .decode = powerpc_decode, \
    .code_pointer = code_pointer, \
    .signal_row = signal_row, \
    .frame_layouts = &back_chain, \
    .frame_layout_count = 1, \
    .breakpoint = breakpoint
/* clang-format on */

const struct unspool_arch arch_ppc64le = {
    POWERPC_ARCH,
    .name = "ppc64le",
    .triple = "powerpc64le-unknown-linux-gnu",
    .features = ppc64le_features,
    .entry_address = POWERPC_ENTRY,
};

const struct unspool_arch arch_ppc64 = {
    POWERPC_ARCH,
    .name = "ppc64",
    .triple = "powerpc64-unknown-linux-gnu",
    .big_endian = true,
    .features = ppc64_features,
    .entry_address = REGISTER_NONE,
    .function_descriptors = true,
};
