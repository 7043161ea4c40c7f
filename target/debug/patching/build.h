/* Finding or making the patch for a breakpoint as it now is. */
#pragma once

#include "target/debug/patching/patch.h"

/* NULL for a process of a CPU that has no code generator. */
const struct pad_cpu *patch_cpu_of(const struct process *process);

/* The one that was made from the same code and conditions, or NULL. */
struct patch *patch_find(const struct trap_table *table, uint64_t address, const bytecode_list *conditions);

/* The thread maps the pad. The patch has an obstacle instead if it cannot be made; NULL if there is no room for it. */
struct patch *patch_build(struct thread *thread, uint64_t address, const bytecode_list *conditions);

/* While no thread runs, drops the patches for `address` that are out, and one more if there is no room. */
void patches_drop_outdated(struct thread *thread, uint64_t address);
