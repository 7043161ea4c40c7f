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
    UNSPOOL_ABSENT,
    UNSPOOL_CORRUPT,
    UNSPOOL_UNREADABLE,
    UNSPOOL_OVER_BUDGET,
    UNSPOOL_UNSUPPORTED,
    UNSPOOL_NO_MEMORY,
    UNSPOOL_SYSTEM, /* see errno */
};

UNSPOOL_API const char *unspool_status_text(enum unspool_status status);

/* One CPU in one byte order and ABI. These are constants, and are never freed. */
struct unspool_arch;

/* NULL for a CPU that this build does not have. */
UNSPOOL_API const struct unspool_arch *unspool_arch_by_name(const char *name);
UNSPOOL_API const struct unspool_arch *unspool_arch_by_elf(unsigned machine, unsigned address_size, bool big_endian);
UNSPOOL_API const char *unspool_arch_name(const struct unspool_arch *arch);

enum {
    UNSPOOL_REGISTER_LIMIT = 40,
};

/* The registers that unwinding uses, indexed by `unspool_register_number`. */
struct unspool_registers {
    uint64_t known; /* bit n is set when value[n] is */
    uint64_t value[UNSPOOL_REGISTER_LIMIT];
};

/* Takes gdb's name for a register, or "pc" or "sp"; -1 if unwinding does not use it. */
UNSPOOL_API int unspool_register_number(const struct unspool_arch *arch, const char *name);

/* NULL for a number that the CPU does not use. */
UNSPOOL_API const char *unspool_register_name(const struct unspool_arch *arch, unsigned number);

/* Target memory. `read` returns how many leading bytes it could copy, and must not fault on a bad address. */
struct unspool_memory {
    size_t (*read)(void *context, uint64_t address, void *buffer, size_t size);
    void *context;
};

#endif
