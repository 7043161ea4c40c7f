/* PowerPC: 64-bit with the ELFv2 ABI, or in big-endian also ELFv1; and 32-bit big-endian with the System V ABI. */
#pragma once

#include "arch/arch.h"

/* r0 to r31 keep their numbers. */
enum {
    POWERPC_SP = 1,
    POWERPC_TOC = 2,
    POWERPC_ENTRY = 12,
    POWERPC_THREAD = 13,
    POWERPC32_THREAD = 2,
    POWERPC32_SMALL_DATA = 13,
    POWERPC_FIRST_PRESERVED = 14,
    POWERPC_PC = 32,
    POWERPC_LR,
    POWERPC_CTR,
    POWERPC_REGISTER_COUNT,
    POWERPC_FEATURE_COUNT = 7,
};

enum {
    POWERPC_MODE_VLE = 1,
};

/* Where the special registers are in `struct pt_regs`, which is both NT_PRSTATUS and part of a signal's context. */
enum {
    POWERPC_SLOT_PC = 32,
    POWERPC_SLOT_CTR = 35,
    POWERPC_SLOT_LR = 36,
};

extern const struct unspool_arch arch_ppc64le, arch_ppc64, arch_ppc;
extern const struct elf_abi powerpc_elf_abi, powerpc32_elf_abi;
extern const struct linux_abi powerpc_linux_abi;
extern const struct gdb_facts powerpc_gdb_facts, powerpc32_gdb_facts;
extern const struct register_feature ppc64le_features[POWERPC_FEATURE_COUNT], ppc64_features[POWERPC_FEATURE_COUNT],
    ppc_features[POWERPC_FEATURE_COUNT];

enum status powerpc_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                           struct instruction *out);
