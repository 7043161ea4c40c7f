/* The two Xtensa ABIs. */
#include "arch/xtensa/xtensa.h"

#include "arch/abi.h"

#include <elf.h>

static struct span breakpoint(const struct unspool_arch *arch, unsigned kind, uint32_t mode)
{
    static const uint8_t wide[] = {0x00, 0x40, 0x00};
    static const uint8_t narrow[] = {0x2d, 0xf0};
    (void)arch;
    (void)mode;
    if (kind == sizeof wide)
        return (struct span){wide, sizeof wide};
    return (struct span){narrow, kind == 0 || kind == sizeof narrow ? sizeof narrow : 0};
}

static const struct elf_abi elf_abi = {0};
static const struct gdb_facts gdb_facts = {0};
static const struct firmware_abi firmware_abi = {0};

/* clang-format off */
#define XTENSA_COMMON \
    .gdb_name = "xtensa", \
    .triple = "xtensa-none-elf", \
    .elf_machine = EM_XTENSA, \
    .address_size = 4, \
    .elf_abi = &elf_abi, \
    .gdb = &gdb_facts, \
    .firmware = &firmware_abi, \
    .pc = XTENSA_PC, \
    .sp = XTENSA_SP, \
    .link = XTENSA_A0, \
    .global_pointer = REGISTER_NONE, \
    .entry_address = REGISTER_NONE, \
    .trap_return_address = REGISTER_NONE, \
    .trap_vector = REGISTER_NONE, \
    .system_call_number = REGISTER_NONE, \
    .system_call_result = REGISTER_NONE, \
    .instruction_alignment = 1, \
    .call_lengths = {XTENSA_CALL_LENGTH}, \
    .decode = xtensa_decode, \
    .breakpoint = breakpoint
/* clang-format on */

const struct unspool_arch arch_xtensa = {
    XTENSA_COMMON,
    .name = "xtensa",
    .features = xtensa_features,
    .feature_count = XTENSA_FEATURE_COUNT,
    .register_count = XTENSA_REGISTER_COUNT,
};

const struct unspool_arch arch_xtensa_call0 = {
    XTENSA_COMMON,
    .name = "xtensa-call0",
    .features = &xtensa_call0_feature,
    .feature_count = 1,
    .register_count = XTENSA_CALL0_REGISTER_COUNT,
    .preserved = BIT(12) | BIT(13) | BIT(14) | BIT(XTENSA_FP),
};
