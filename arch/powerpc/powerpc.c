/* The ABIs, and Linux's signal frames. */
#include "arch/powerpc/powerpc.h"

#include "arch/opcode_table.h"

#include <elf.h>

enum {
    REGISTERS_IN_UCONTEXT = 168 + 64, /* uc_mcontext, and its gp_regs */
    KERNEL_HANDLER_FRAME = 128,       /* what lies between a handler's entry SP and the ucontext */
    QEMU_HANDLER_FRAME = 144,

    /* From a 32-bit handler's entry SP: its own frame, then a sigcontext; or a siginfo and the head of a ucontext. */
    REGISTERS_OF_PLAIN_SIGNAL = 64 + 32,
    REGISTERS_OF_RT_SIGNAL = 80 + 128 + 192,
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

static int32_t slots_64(const struct unspool_arch *arch, const struct unspool_memory *code, uint64_t address)
{
    int32_t ucontext = ucontext_offset(arch, code, address);
    return ucontext < 0 ? -1 : ucontext + REGISTERS_IN_UCONTEXT;
}

static int32_t slots_32(const struct unspool_arch *arch, const struct unspool_memory *code, uint64_t address)
{
    static const uint32_t plain[] = {0x38000077 /* li r0,119 */, 0x44000002 /* sc */};
    static const uint32_t real_time[] = {0x380000ac /* li r0,172 */, 0x44000002};
    unsigned index;
    if (memory_matches_words(arch, code, address, plain, 2, &index))
        return REGISTERS_OF_PLAIN_SIGNAL;
    return memory_matches_words(arch, code, address, real_time, 2, &index) ? REGISTERS_OF_RT_SIGNAL : -1;
}

static bool signal_row(const struct unspool_arch *arch, const struct unspool_memory *code, struct code_point at,
                       struct row *row)
{
    int32_t word = arch->address_size;
    int32_t slots = (word == 8 ? slots_64 : slots_32)(arch, code, at.address);
    if (slots < 0)
        return false;
    row_begin(row, rule_saved(POWERPC_SP, slots + POWERPC_SP * word),
              rule_saved(POWERPC_SP, slots + POWERPC_SLOT_PC * word), ROW_SIGNAL_FRAME);
    for (int32_t reg = 0; reg < 32; reg++)
        row_set(row, (unsigned)reg, rule_saved(POWERPC_SP, slots + reg * word));
    row_set(row, POWERPC_LR, rule_saved(POWERPC_SP, slots + POWERPC_SLOT_LR * word));
    row_set(row, POWERPC_CTR, rule_saved(POWERPC_SP, slots + POWERPC_SLOT_CTR * word));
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
static const struct frame_layout back_chain_32 = {POWERPC_SP, .return_offset = 4, .back_chain = true};

/* clang-format off */
#define POWERPC_ARCH \
    .linux_abi = &powerpc_linux_abi, \
    .feature_count = POWERPC_FEATURE_COUNT, \
    .register_count = POWERPC_REGISTER_COUNT, \
    .pc = POWERPC_PC, \
    .sp = POWERPC_SP, \
    .link = POWERPC_LR, \
    .trap_return_address = REGISTER_NONE, \
    .system_call_number = 0, \
    .system_call_result = 3, \
    .preserved = BIT(32) - BIT(POWERPC_FIRST_PRESERVED), \
    .exit_calls = {1, 234, 172, 119}, \
    .clone_calls = {120, 435}, \
    .instruction_alignment = 4, \
    .call_lengths = {4}, \
    .decode = powerpc_decode, \
    .code_pointer = code_pointer, \
    .signal_row = signal_row, \
    .frame_layout_count = 1, \
    .breakpoint = breakpoint

#define POWERPC64_ARCH \
    POWERPC_ARCH, \
    .gdb_name = "powerpc:common64", \
    .elf_machine = EM_PPC64, \
    .address_size = 8, \
    .elf_abi = &powerpc_elf_abi, \
    .gdb = &powerpc_gdb_facts, \
    .global_pointer = POWERPC_TOC, \
    .ambient = BIT(POWERPC_THREAD), \
    .red_zone = 288, \
    .global_pointer_bias = 0x8000, \
    .frame_layouts = &back_chain
/* clang-format on */

const struct unspool_arch arch_ppc64le = {
    POWERPC64_ARCH,
    .name = "ppc64le",
    .triple = "powerpc64le-unknown-linux-gnu",
    .features = ppc64le_features,
    .entry_address = POWERPC_ENTRY,
};

const struct unspool_arch arch_ppc64 = {
    POWERPC64_ARCH,
    .name = "ppc64",
    .triple = "powerpc64-unknown-linux-gnu",
    .big_endian = true,
    .features = ppc64_features,
    .entry_address = REGISTER_NONE,
    .function_descriptors = true,
};

const struct unspool_arch arch_ppc = {
    POWERPC_ARCH,
    .name = "ppc",
    .gdb_name = "powerpc:common",
    .triple = "powerpc-unknown-linux-gnu",
    .elf_machine = EM_PPC,
    .address_size = 4,
    .big_endian = true,
    .elf_abi = &powerpc32_elf_abi,
    .gdb = &powerpc32_gdb_facts,
    .profiling_hook = {"_mcount", 0, REGISTER_NONE, 4},
    .features = ppc_features,
    .global_pointer = REGISTER_NONE,
    .entry_address = REGISTER_NONE,
    .ambient = BIT(POWERPC32_THREAD) | BIT(POWERPC32_SMALL_DATA),
    .frame_layouts = &back_chain_32,
};
