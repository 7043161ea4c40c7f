#include "arch/abi.h"

#include "arch/aarch64/sve.h"

#include <elf.h>

const struct elf_abi aarch64_elf_abi = {.sign_state_column = 34,
                                        .absolute_relocations = {R_AARCH64_ABS32, R_AARCH64_ABS64}};

const struct linux_abi aarch64_linux_abi = {
    .register_sets = &aarch64_register_sets,
    .tls = {.header_words = 2, .musl_vector = -1},
};

const struct gdb_facts aarch64_gdb_facts = {0};
