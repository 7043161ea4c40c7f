#include "arch/abi.h"

#include "arch/mips/mips.h"

#include <elf.h>

/* clang-format off */
#define IN_EVERY_ABI \
    {NULL, MIPS_MODE_OCTEON, 0x00ff0000, 0x008b0000, NULL, 0}, \
    {NULL, MIPS_MODE_OCTEON, 0x00ff0000, 0x008d0000, NULL, 0}, \
    {NULL, MIPS_MODE_OCTEON, 0x00ff0000, 0x008e0000, NULL, 0}, \
    {NULL, MIPS_MODE_RELEASE_6, 0xf0000000, 0x90000000, NOT_DECODED("MIPS release 6"), 0}, \
    {NULL, MIPS_MODE_RELEASE_6, 0xf0000000, 0xa0000000, NOT_DECODED("MIPS release 6"), 0}
/* clang-format on */

static const struct file_extension narrow_extensions[] = {
    IN_EVERY_ABI,
    {NULL, MIPS_MODE_MICRO, 0x02000000, 0x02000000, NULL, 0},
    {NULL, MIPS_MODE_STANDARD_ONLY, 0x06000000, 0, NULL, 0},
    {NULL, MIPS_MODE_O64, 0x0000f000, 0x00002000, NOT_DECODED("MIPS64 with the o64 ABI"), 0},
    {NULL, MIPS_MODE_EABI_64, 0x0000f000, 0x00004000, NOT_DECODED("MIPS64 with the embedded ABI"), 0},
    {0},
};

static const struct file_extension wide_extensions[] = {
    IN_EVERY_ABI,
    {NULL, MIPS_MODE_MICRO_64, 0x02000000, 0x02000000, NOT_DECODED("64-bit microMIPS"), 0},
    {NULL, MIPS_MODE_MIPS16_64, 0x04000000, 0x04000000, NOT_DECODED("64-bit MIPS16"), 0},
    {0},
};

const struct elf_abi mips64_elf_abi = {
    .extensions = wide_extensions, .has_mips_dynamic_tags = true, .relocation_symbol_leads = true};
const struct elf_abi mipsn32_elf_abi = {.flag_mask = EF_MIPS_ABI2,
                                        .flags = EF_MIPS_ABI2,
                                        .has_wide_registers = true,
                                        .extensions = wide_extensions,
                                        .has_mips_dynamic_tags = true};
const struct elf_abi mips_elf_abi = {.flag_mask = EF_MIPS_ABI2,
                                     .extensions = narrow_extensions,
                                     .has_mips_dynamic_tags = true,
                                     .marks_compressed_code = true};

/* clang-format off */
#define MIPS_LINUX \
    .signals = SIGNALS_MIPS, \
    .code_precedes_errno = true, \
    .tls = {.pointer_bias = 0x7000, .glibc_vector = -2, .musl_vector = -1, .musl_entry_bias = 0x8000}
/* clang-format on */

const struct linux_abi mips64_linux_abi = {MIPS_LINUX};
const struct linux_abi mips_linux_abi = {MIPS_LINUX};

const struct gdb_facts mips_gdb_facts = {.widened_reply = 72 * 8};
