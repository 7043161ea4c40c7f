/* The SVE registers, whose size is the thread's own. */
#pragma once

#include "arch/aarch64/sve.h"
#include "target/linux/generic/port.h"

/* AArch64 with SVE at the thread's present vector length, or NULL if it has no SVE. It is never freed. */
const struct unspool_arch *sve_describe(pid_t tid, const char **lldb_aliases);

/* NT_ARM_SVE as `cpu`'s table has it, whatever form and vector length the kernel now holds it in. */
bool sve_read(const struct target_cpu *cpu, pid_t tid, uint8_t *bytes, size_t *size);
bool sve_write(const struct target_cpu *cpu, pid_t tid, const uint8_t *bytes);

/* A system call keeps only the low 128 bits of each vector, and ends streaming mode. False, with EBUSY, in that mode.
 */
bool sve_fetch_before_call(struct regcache *registers);
