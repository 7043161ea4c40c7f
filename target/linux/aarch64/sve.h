/* The SVE registers, whose size is the thread's own. */
#pragma once

#include "target/linux/generic/port.h"

enum {
    NOTE_ARM_SVE = 0x405,
};

/* AArch64 with SVE at the thread's present vector length, or NULL if it has no SVE. It is never freed. */
const struct unspool_arch *sve_describe(pid_t tid);

/* For `target_cpu`'s `lldb_aliases`; NULL when out of memory. */
const char *sve_lldb_aliases(void);

/* NT_ARM_SVE as `cpu`'s table has it, whatever form and vector length the kernel now holds it in. */
bool sve_read(const struct target_cpu *cpu, pid_t tid, uint8_t *bytes, size_t *size);
bool sve_write(const struct target_cpu *cpu, pid_t tid, const uint8_t *bytes);
