/* What the files of the x86 port share, and what the server needs to know of its tables. */
#pragma once

#include "arch/arch.h"

/* The unwinder numbers general registers as instructions encode them. i386 has the first eight. */
enum {
    X86_AX,
    X86_CX,
    X86_DX,
    X86_BX,
    X86_SP,
    X86_BP,
    X86_SI,
    X86_DI,
    X86_R8,
    X86_R9,
    X86_R10,
    X86_R11,
    X86_R12,
    X86_R13,
    X86_R14,
    X86_R15,
    X86_64_PC,
    X86_64_EFLAGS,
    I386_PC = 8,
    I386_EFLAGS,
};

/* Indexes into x86-64's `features`. i386 has the same in the same order, less the segment bases. */
enum x86_feature {
    X86_FEATURE_CORE,
    X86_FEATURE_SSE,
    X86_FEATURE_LINUX,
    X86_FEATURE_SEGMENTS,
    X86_FEATURE_AVX,
    X86_FEATURE_MPX,
    X86_FEATURE_AVX512,
    X86_FEATURE_PKEYS,
    X86_FEATURE_SHADOW_STACK, /* absent from i386 too */
    X86_FEATURE_COUNT,
};

enum {
    NOTE_X86_SHADOW_STACK = 0x204,
};

/* Where the tables put each part of NT_X86_XSTATE. This is Intel's layout; CPUID leaf 0xd gives a host's own. */
enum {
    XSAVE_YMM_HIGH = 576,
    XSAVE_BOUNDS = 960,
    XSAVE_BOUND_CONTROL = 1024,
    XSAVE_OPMASK = 1088,
    XSAVE_ZMM_HIGH = 1152,
    XSAVE_UPPER_ZMM = 1664,
    XSAVE_PKRU = 2688,
};

extern const struct unspool_arch arch_x86_64, arch_i386;
extern const struct elf_abi x86_64_elf_abi, i386_elf_abi;
extern const struct linux_abi x86_64_linux_abi, i386_linux_abi;
extern const struct gdb_facts x86_gdb_facts;
extern const struct register_feature x86_64_features[X86_FEATURE_COUNT], i386_features[X86_FEATURE_COUNT - 2];

enum status x86_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                       struct instruction *out);
bool x86_signal_row(const struct unspool_arch *arch, const struct unspool_memory *code, struct code_point at,
                    struct row *row);
