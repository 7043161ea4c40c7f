/* AArch64: register numbers, the mode, and the description of SVE, whose size is known only at run time. */
#pragma once

#include "arch/arch.h"

/* x0 to x30 are 0 to 30. */
enum {
    AARCH64_FP = 29,
    AARCH64_LR,
    AARCH64_SP,
    AARCH64_PC,
    AARCH64_CPSR,
    AARCH64_VG,        /* the vector length in 64-bit granules */
    AARCH64_CODE_MASK, /* the bits of a code pointer that hold its authentication code */
    AARCH64_REGISTER_COUNT,
};

/* The mode. Zero in either field means that the target did not say. */
enum {
    AARCH64_MODE_GRANULES = 0x3f,
    AARCH64_MODE_AARCH32 = 0x40,
    AARCH64_MODE_ADDRESS_BITS_SHIFT = 8,
};

/* Indexes into `features`. A target has FPU or SVE, never both. */
enum {
    AARCH64_FEATURE_CORE,
    AARCH64_FEATURE_FPU,
    AARCH64_FEATURE_SVE,
    AARCH64_FEATURE_PAUTH,
    AARCH64_FEATURE_TLS,
    AARCH64_FEATURE_GCS,
    AARCH64_FEATURE_GCS_LINUX,
    AARCH64_FEATURE_COUNT,
};

enum {
    NOTE_ARM_GCS = 0x410, /* the guarded control stack */
    AARCH64_MAX_GRANULES = 32,
    AARCH64_SVE_REGISTER_COUNT = 52,
};

/* `feature` points into the rest, so this must not be moved. */
struct aarch64_sve_description {
    struct register_feature feature;
    struct register_info registers[AARCH64_SVE_REGISTER_COUNT];
    char types[2048];
};

extern const struct unspool_arch arch_aarch64;
extern const struct elf_abi aarch64_elf_abi;
extern const struct linux_abi aarch64_linux_abi;
extern const struct gdb_facts aarch64_gdb_facts;
extern const struct register_feature aarch64_features[AARCH64_FEATURE_COUNT];

/* The SVE feature for a vector length (an even number of granules, up to the maximum). Offsets are into NT_ARM_SVE in
 * its SVE form, header included. `vg` is in no note: it is the header's length over 8. */
void aarch64_describe_sve(unsigned granules, struct aarch64_sve_description *out);
