#include "arch/abi.h"

#include "arch/aarch64/aarch64.h"
#include "arch/aarch64/sve.h"

#include <elf.h>

static const struct file_extension extensions[] = {
    {.mode = AARCH64_MODE_AARCH32, .refusal = "the CPU is in AArch32 state, which is not decoded in a 64-bit program"},
    {0},
};

const struct elf_abi aarch64_elf_abi = {
    .extensions = extensions, .sign_state_column = 34, .absolute_relocations = {R_AARCH64_ABS32, R_AARCH64_ABS64}};

const struct linux_abi aarch64_linux_abi = {
    .register_sets = &aarch64_register_sets,
    .tls = {.header_words = 2, .musl_vector = -1},
};

const struct gdb_facts aarch64_gdb_facts = {0};
