/* RISC-V, 64- and 32-bit. */
#pragma once

#include "arch/arch.h"

/* x1 to x31 keep their numbers. The pc takes that of x0, as it does in the kernel's register block. */
enum {
    RISCV_PC = 0,
    RISCV_RA = 1,
    RISCV_SP = 2,
    RISCV_GP = 3,
    RISCV_TP = 4,
    RISCV_T0 = 5,
    RISCV_FP = 8,
    RISCV_S1 = 9,
    RISCV_A0 = 10,
    RISCV_A7 = 17,
    RISCV_S2 = 18,
    RISCV_MEPC = 32,
    RISCV_MCAUSE,
    RISCV_MTVAL,
    RISCV_MTVEC,
    RISCV_VLENB, /* the bytes in a vector register */
    RISCV_REGISTER_COUNT,
    RISCV_FEATURE_COUNT = 3,
};

enum {
    RISCV_MODE_VECTOR_SHIFT = 0x1f, /* the logarithm of vlenb, or 0 if that is not known */
    RISCV_MODE_ZCM = 0x20,          /* the file is built for Zcmp or Zcmt */
};

extern const struct unspool_arch arch_riscv64, arch_riscv32;
extern const struct elf_abi riscv_elf_abi;
extern const struct linux_abi riscv_linux_abi;
extern const struct gdb_facts riscv_gdb_facts;
extern const struct firmware_abi riscv_firmware_abi;
extern const struct register_feature riscv64_features[RISCV_FEATURE_COUNT], riscv32_features[RISCV_FEATURE_COUNT];

enum status riscv_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                         struct instruction *out);

/* The 32-bit instruction that does what a compressed one does, or 0 for a reserved encoding. */
uint32_t riscv_expand(uint16_t half, bool rv64);

/* For the encodings of c.fsdsp, after `emit_begin`. */
enum status riscv_decode_zcm(const struct unspool_arch *arch, uint16_t half, uint64_t address, struct instruction *out);
