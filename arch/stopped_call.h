/* The system call that a stopped thread was blocked in, from its registers as ptrace, a core or an emulator has them.
 */
#pragma once

#include "arch/linux_calls.h"

/* What the kernel keeps of a call in registers of its own, because the result overwrites it. */
struct kept_call {
    bool has_number;
    bool has_first;
    uint64_t number;
    uint64_t first; /* argument */
};

/* Those registers; NULL where the CPU has none. */
struct kept_call_names {
    const char *number;
    const char *first;
};

struct kept_call_names stopped_call_names(const struct unspool_arch *arch);

/* CALL_OTHER if it was in none. A first argument that is lost has all its bits set. `memory` must give code too. */
struct linux_call stopped_call_recover(const struct unspool_arch *arch, const struct unspool_memory *memory,
                                       const struct unspool_registers *registers, struct kept_call kept);
