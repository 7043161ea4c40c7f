/* MIPS64 with the n64 and n32 ABIs, and MIPS32 with o32, in both byte orders. */
#pragma once

#include "arch/arch.h"

/* r1 to r31 keep their numbers, and the pc takes that of r0. */
enum {
    MIPS_PC = 0,
    MIPS_AT = 1,
    MIPS_V0 = 2,
    MIPS_S0 = 16,
    MIPS_T9 = 25,
    MIPS_GP = 28,
    MIPS_SP = 29,
    MIPS_FP = 30,
    MIPS_RA = 31,
    MIPS_REGISTER_COUNT,
    MIPS_FEATURE_COUNT = 8,
};

/* The mode. An odd code pointer leads to compressed code, and the file's header says the rest. */
enum {
    MIPS_MODE_COMPRESSED = 1 << 0,
    MIPS_MODE_MICRO = 1 << 1, /* compressed code is microMIPS, not MIPS16e; no CPU has both */
    MIPS_MODE_OCTEON = 1 << 2,
    MIPS_MODE_STANDARD_ONLY = 1 << 3, /* the file has no compressed code, so a search need not look for any */
    MIPS_MODE_RELEASE_6 = 1 << 4,     /* this and the rest are not decoded */
    MIPS_MODE_O64 = 1 << 5,
    MIPS_MODE_EABI_64 = 1 << 6,
    MIPS_MODE_MICRO_64 = 1 << 7,
    MIPS_MODE_MIPS16_64 = 1 << 8,
};

extern const struct unspool_arch arch_mips64el, arch_mips64, arch_mipsn32el, arch_mipsn32, arch_mipsel, arch_mips;
extern const struct elf_abi mips64_elf_abi, mipsn32_elf_abi, mips_elf_abi;
extern const struct linux_abi mips64_linux_abi, mips_linux_abi;
extern const struct gdb_facts mips_gdb_facts;
extern const struct register_feature mips64_features[MIPS_FEATURE_COUNT], mipsel_features[MIPS_FEATURE_COUNT],
    mips_features[MIPS_FEATURE_COUNT];

enum status mips_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                        struct instruction *out);
enum status mips_n32_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                            struct instruction *out);
