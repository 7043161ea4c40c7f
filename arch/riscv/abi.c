#include "arch/abi.h"

#include "arch/riscv/riscv.h"

const struct elf_abi riscv_elf_abi = {0};

const struct linux_abi riscv_linux_abi = {
    .tls = {.glibc_vector = -2, .musl_vector = -1, .musl_entry_bias = 0x800},
};

const struct gdb_facts riscv_gdb_facts = {.numbered_prefix = 'x', .frame_pointer_alias = "s0"};

const struct firmware_abi riscv_firmware_abi = {0};
