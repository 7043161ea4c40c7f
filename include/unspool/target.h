/* The vocabulary of libunspool: statuses, CPUs, registers and memory. */
#ifndef UNSPOOL_TARGET_H
#define UNSPOOL_TARGET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define UNSPOOL_API extern "C" __attribute__((visibility("default")))
#else
#define UNSPOOL_API __attribute__((visibility("default")))
#endif

enum unspool_status {
    UNSPOOL_OK,
    UNSPOOL_ABSENT,      /* nothing is wrong, but there is no such thing */
    UNSPOOL_CORRUPT,     /* a file, the target's memory or an argument breaks its own format */
    UNSPOOL_UNREADABLE,  /* target memory or a register could not be read */
    UNSPOOL_OVER_BUDGET, /* a stated limit was reached */
    UNSPOOL_UNSUPPORTED, /* well formed, but beyond this build */
    UNSPOOL_NO_MEMORY,
    UNSPOOL_SYSTEM, /* see errno */
};

/* A short constant phrase, such as "over budget". */
UNSPOOL_API const char *unspool_status_text(enum unspool_status status);

/* One CPU in one byte order and ABI. These are constants, and are never freed. */
struct unspool_arch;

/* NULL for a CPU that this build does not have. The names are x86_64, i386, aarch64, arm, cortex-m, riscv64, riscv32,
 * ppc64le, ppc64, ppc, mips64el, mips64, mipsel, mips, mipsn32el, mipsn32, hppa, xtensa and xtensa-call0. `machine` is
 * an EM_ value, and `address_size` is 4 or 8. MIPS n32 shares both with o32, so ask for it by name. */
UNSPOOL_API const struct unspool_arch *unspool_arch_by_name(const char *name);
UNSPOOL_API const struct unspool_arch *unspool_arch_by_elf(unsigned machine, unsigned address_size, bool big_endian);
UNSPOOL_API const char *unspool_arch_name(const struct unspool_arch *arch);

enum {
    UNSPOOL_REGISTER_LIMIT = 40,
};

/* The registers that unwinding uses, indexed by `unspool_register_number`. A walk needs the pc, the stack pointer and
 * any link register; the more of the others it has, the further it can go. */
struct unspool_registers {
    uint64_t known; /* bit n is set when value[n] is */
    uint64_t value[UNSPOOL_REGISTER_LIMIT];
};

/* Takes gdb's name for a register, or "pc" or "sp"; -1 if unwinding does not use it. */
UNSPOOL_API int unspool_register_number(const struct unspool_arch *arch, const char *name);

/* NULL for a number that the CPU does not use. */
UNSPOOL_API const char *unspool_register_name(const struct unspool_arch *arch, unsigned number);

/* Sets one register by its name, and marks it as known. False if unwinding does not use it. */
UNSPOOL_API bool unspool_registers_set(const struct unspool_arch *arch, struct unspool_registers *registers,
                                       const char *name, uint64_t value);

/* Replaces `registers` with the kernel's general register set, in the target's byte order: what PTRACE_GETREGSET gives
 * for NT_PRSTATUS, and `pr_reg` in a core. */
UNSPOOL_API void unspool_registers_from_regset(const struct unspool_arch *arch, struct unspool_registers *registers,
                                               const void *regset, size_t size);

/* Target memory. `read` returns how many leading bytes it could copy, and must not fault on a bad address. */
struct unspool_memory {
    size_t (*read)(void *context, uint64_t address, void *buffer, size_t size);
    void *context;
};

#endif
