#include "arch/abi.h"

#include "arch/mips/mips.h"

static const char release_6[] = "the code is MIPS release 6, which is not decoded, and no table describes it";

static const struct file_extension extensions[] = {
    {NULL, MIPS_MODE_MICRO, 0x02000000, 0x02000000, NULL},
    {NULL, MIPS_MODE_OCTEON, 0x00ff0000, 0x008b0000, NULL},
    {NULL, MIPS_MODE_OCTEON, 0x00ff0000, 0x008d0000, NULL},
    {NULL, MIPS_MODE_OCTEON, 0x00ff0000, 0x008e0000, NULL},
    {NULL, MIPS_MODE_RELEASE_6, 0xf0000000, 0x90000000, release_6},
    {NULL, MIPS_MODE_RELEASE_6, 0xf0000000, 0xa0000000, release_6},
    {0},
};

const struct elf_abi mips64_elf_abi = {
    .extensions = extensions, .has_mips_dynamic_tags = true, .relocation_symbol_leads = true};
const struct elf_abi mips_elf_abi = {
    .extensions = extensions, .has_mips_dynamic_tags = true, .marks_compressed_code = true};

/* clang-format off */
#define MIPS_LINUX \
    .signals = SIGNALS_MIPS, \
    .code_precedes_errno = true, \
    .tls = {.pointer_bias = 0x7000, .glibc_vector = -2, .musl_vector = -1, .musl_entry_bias = 0x8000}
/* clang-format on */

const struct linux_abi mips64_linux_abi = {MIPS_LINUX};
const struct linux_abi mips_linux_abi = {MIPS_LINUX};

const struct gdb_facts mips_gdb_facts = {.widened_reply = 72 * 8};
