/* 32-bit ARM, for Linux and for Cortex-M: register numbers and the mode. */
#pragma once

#include "arch/arch.h"

/* r0 to r12 are 0 to 12. */
enum {
    ARM_SP = 13,
    ARM_LR,
    ARM_PC,
    ARM_STATUS, /* cpsr, or xpsr */
    ARM_REGISTER_COUNT,
    CORTEX_M_MSP = ARM_REGISTER_COUNT,
    CORTEX_M_PSP,
    CORTEX_M_MSP_NONSECURE,
    CORTEX_M_PSP_NONSECURE,
    CORTEX_M_MSP_SECURE,
    CORTEX_M_PSP_SECURE,
    CORTEX_M_REGISTER_COUNT,
};

/* The mode: the instruction set, and the eight bits of IT state. */
enum {
    ARM_MODE_THUMB = 1,
    ARM_MODE_JAZELLE = 2,
    ARM_MODE_THUMB_EE = 4,
    ARM_MODE_IT_SHIFT = 8,
};

/* Indexes into `arch_arm`'s features. */
enum {
    ARM_FEATURE_CORE,
    ARM_FEATURE_VFP,
    ARM_FEATURE_NEON, /* has no registers: it tells gdb to offer q0 to q15 */
    ARM_FEATURE_TLS,
    ARM_FEATURE_COUNT,
    CORTEX_M_FEATURE_COUNT = 3,
};

extern const struct unspool_arch arch_arm, arch_cortex_m;
extern const struct elf_abi arm_elf_abi;
extern const struct linux_abi arm_linux_abi;
extern const struct gdb_facts arm_gdb_facts, cortex_m_gdb_facts;
extern const struct firmware_abi arm_firmware_abi;
extern const struct register_feature arm_features[ARM_FEATURE_COUNT], cortex_m_features[CORTEX_M_FEATURE_COUNT];

/* Stands in for ARM_FEATURE_VFP where the FPU has only d0 to d15. */
extern const struct register_feature arm_feature_vfp_d16;

/* A cpsr with its Thumb bit and IT state replaced by those of `mode`. */
uint32_t arm_status_with_mode(uint32_t cpsr, uint32_t mode);
