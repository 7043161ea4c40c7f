/* The x86-64 and i386 System V ABIs. */
#include "arch/x86/x86.h"

#include <elf.h>

/* The four flags at MODE_CONDITION_SHIFT. */
enum {
    FLAG_OVERFLOW = 1 << 0,
    FLAG_CARRY = 1 << 1,
    FLAG_ZERO = 1 << 2,
    FLAG_SIGN = 1 << 3,
};

static struct code_point with_flags(const struct unspool_registers *registers, unsigned pc, unsigned eflags)
{
    struct code_point at = {registers->value[pc], 0};
    if (registers_has(registers, eflags)) {
        uint64_t value = registers->value[eflags];
        uint32_t flags = (value & BIT(0) ? FLAG_CARRY : 0U) | (value & BIT(6) ? FLAG_ZERO : 0U) |
                         (value & BIT(7) ? FLAG_SIGN : 0U) | (value & BIT(11) ? FLAG_OVERFLOW : 0U);
        at.mode = MODE_CONDITION_KNOWN | flags << MODE_CONDITION_SHIFT;
    }
    return at;
}

static struct code_point interrupted_at_64(const struct unspool_registers *registers)
{
    return with_flags(registers, X86_64_PC, X86_64_EFLAGS);
}

static struct code_point interrupted_at_32(const struct unspool_registers *registers)
{
    return with_flags(registers, I386_PC, I386_EFLAGS);
}

static bool condition_holds(enum condition condition, unsigned flags)
{
    bool overflow = flags & FLAG_OVERFLOW, carry = flags & FLAG_CARRY, zero = flags & FLAG_ZERO;
    bool sign = flags & FLAG_SIGN;
    const bool holds[CONDITION_NOT_OTHER] = {
        [CONDITION_ALWAYS] = true,           [CONDITION_EQUAL] = zero,
        [CONDITION_BELOW] = carry,           [CONDITION_BELOW_OR_EQUAL] = carry || zero,
        [CONDITION_LESS] = sign != overflow, [CONDITION_LESS_OR_EQUAL] = zero || sign != overflow,
        [CONDITION_NEGATIVE] = sign,         [CONDITION_OVERFLOW] = overflow,
    };
    return holds[condition & ~1U] != (condition & 1);
}

static struct span breakpoint(const struct unspool_arch *arch, unsigned kind, uint32_t mode)
{
    static const uint8_t int3[] = {0xcc};
    (void)arch;
    (void)mode;
    return kind <= sizeof int3 ? (struct span){int3, sizeof int3} : (struct span){0};
}

static const struct frame_layout frame_64 = {.frame_pointer = X86_BP, .cfa_offset = 16, .return_offset = 8};
static const struct frame_layout frame_32 = {.frame_pointer = X86_BP, .cfa_offset = 8, .return_offset = 4};

/* clang-format off */
#define X86_COMMON \
    .gdb = &x86_gdb_facts, \
    .sp = X86_SP, \
    .link = REGISTER_NONE, \
    .global_pointer = REGISTER_NONE, \
    .entry_address = REGISTER_NONE, \
    .trap_return_address = REGISTER_NONE, \
    .system_call_number = X86_AX, \
    .system_call_result = X86_AX, \
    .instruction_alignment = 1, \
    .call_alignment = 16, \
    .resolver_words = 2, \
    .long_branch_bytes = {0xe8, 0xe9, 0x0f}, \
    .decode = x86_decode, \
    .condition_holds = condition_holds, \
    .signal_row = x86_signal_row, \
    .frame_layout_count = 1, \
    .breakpoint = breakpoint, \
    .breakpoint_pc_advance = 1
/* clang-format on */

const struct unspool_arch arch_x86_64 = {
    X86_COMMON,
    .name = "x86_64",
    .gdb_name = "i386:x86-64",
    .triple = "x86_64-pc-linux-gnu",
    .elf_machine = EM_X86_64,
    .address_size = 8,
    .elf_abi = &x86_64_elf_abi,
    .linux_abi = &x86_64_linux_abi,
    .features = x86_64_features,
    .feature_count = COUNT_OF(x86_64_features),
    .register_count = X86_64_EFLAGS + 1,
    .pc = X86_64_PC,
    .preserved = BIT(X86_BX) | BIT(X86_BP) | BIT(X86_R12) | BIT(X86_R13) | BIT(X86_R14) | BIT(X86_R15),
    .red_zone = 128,
    .exit_calls = {60, 231, 15},
    .clone_calls = {56, 435},
    .call_lengths = {5, 2, 3, 6, 7, 4, 8},
    .interrupted_at = interrupted_at_64,
    .frame_layouts = &frame_64,
};

const struct unspool_arch arch_i386 = {
    X86_COMMON,
    .name = "i386",
    .gdb_name = "i386",
    .triple = "i386-pc-linux-gnu",
    .elf_machine = EM_386,
    .address_size = 4,
    .elf_abi = &i386_elf_abi,
    .linux_abi = &i386_linux_abi,
    .features = i386_features,
    .feature_count = COUNT_OF(i386_features),
    .register_count = I386_EFLAGS + 1,
    .pc = I386_PC,
    .preserved = BIT(X86_BX) | BIT(X86_BP) | BIT(X86_SI) | BIT(X86_DI),
    .callee_pops = true,
    .stub_got_registers = BIT(X86_BX),
    .exit_calls = {1, 252, 119, 173},
    .clone_calls = {120, 435},
    .call_lengths = {5, 2, 3, 6, 7, 4},
    .interrupted_at = interrupted_at_32,
    .frame_layouts = &frame_32,
};
