#include "arch/abi.h"

#include "arch/arm/arm.h"

#include <elf.h>

const struct elf_abi arm_elf_abi = {.has_exidx = true, .absolute_relocations = {R_ARM_ABS32}};

const struct linux_abi arm_linux_abi = {
    .tls = {.header_words = 2, .musl_vector = -1},
    .thumb_call = 0xdf00,
};

/* The gap is the FPA coprocessor's. */
const struct gdb_facts arm_gdb_facts = {.default_gap = {"cpsr", 9, 100, 168}, .numbered_prefix = 'r'};
const struct gdb_facts cortex_m_gdb_facts = {.default_gap = {"xpsr", 9, 100, 168}, .numbered_prefix = 'r'};

const struct firmware_abi arm_firmware_abi = {.microcontroller = &arch_cortex_m};
