/* 32-bit PA-RISC. */
#pragma once

#include "arch/arch.h"

/* r1 to r31 keep their numbers. The status word takes that of r0, as it does for gdb and the kernel. */
enum {
    PARISC_PSW = 0,
    PARISC_R1 = 1,
    PARISC_RP = 2,
    PARISC_FP = 3,
    PARISC_SYSTEM_CALL_NUMBER = 20,
    PARISC_DP = 27,
    PARISC_RET0 = 28,
    PARISC_SP = 30,
    PARISC_MILLICODE_RP = 31,
    PARISC_PC,      /* the front of the instruction address queue */
    PARISC_NEXT_PC, /* and its back */
    PARISC_REGISTER_COUNT,
    PARISC_FEATURE_COUNT = 1,
};

enum {
    PARISC_PRIVILEGE_MASK = 3, /* the low bits of a code address; all are set in user mode */
};

extern const struct unspool_arch arch_hppa;
extern const struct elf_abi parisc_elf_abi;
extern const struct linux_abi parisc_linux_abi;
extern const struct gdb_facts parisc_gdb_facts;
extern const struct register_feature hppa_features[PARISC_FEATURE_COUNT];

enum status parisc_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                          struct instruction *out);
