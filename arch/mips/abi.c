#include "arch/abi.h"

#include "arch/mips/mips.h"

const struct elf_abi mips64_elf_abi = {.has_mips_dynamic_tags = true, .relocation_symbol_leads = true};
const struct elf_abi mips_elf_abi = {.has_mips_dynamic_tags = true};

/* clang-format off */
#define MIPS_LINUX \
    .signals = SIGNALS_MIPS, \
    .code_precedes_errno = true, \
    .tls = {.pointer_bias = 0x7000, .glibc_vector = -2, .musl_vector = -1, .musl_entry_bias = 0x8000}
/* clang-format on */

const struct linux_abi mips64_linux_abi = {MIPS_LINUX};
const struct linux_abi mips_linux_abi = {MIPS_LINUX};

const struct gdb_facts mips_gdb_facts = {.widened_reply = 72 * 8};
