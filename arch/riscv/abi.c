#include "arch/abi.h"

#include "arch/riscv/riscv.h"

static const struct file_extension extensions[] = {
    {"_zcmp", .mode = RISCV_MODE_ZCM}, {"_zcmt", .mode = RISCV_MODE_ZCM}, {"_zce", .mode = RISCV_MODE_ZCM}, {0}};

const struct elf_abi riscv_elf_abi = {
    .attributes_section = ".riscv.attributes", .jump_table_section = ".riscv.jvt", .extensions = extensions};

const struct linux_abi riscv_linux_abi = {
    .tls = {.glibc_vector = -2, .musl_vector = -1, .musl_entry_bias = 0x800},
};

const struct gdb_facts riscv_gdb_facts = {.numbered_prefix = 'x', .frame_pointer_alias = "s0"};

const struct firmware_abi riscv_firmware_abi = {0};
