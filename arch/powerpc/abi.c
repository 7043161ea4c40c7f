#include "arch/abi.h"

#include "arch/powerpc/powerpc.h"

#include <elf.h>

const struct elf_abi powerpc_elf_abi = {.pltgot_is_not_got = true,
                                        .absolute_relocations = {R_PPC64_ADDR32, R_PPC64_ADDR64}};

static const struct file_extension extensions[] = {
    {.mode = POWERPC_MODE_VLE, .segment_flag = 0x10000000, .refusal = NOT_DECODED("PowerPC VLE")},
    {0},
};

const struct elf_abi powerpc32_elf_abi = {
    .extensions = extensions, .pltgot_is_not_got = true, .absolute_relocations = {R_PPC_ADDR32}};

const struct linux_abi powerpc_linux_abi = {
    .tls = {.pointer_bias = 0x7000, .glibc_vector = -1, .musl_vector = -1, .musl_entry_bias = 0x8000},
};

/* The gap is the floating-point registers'. */
const struct gdb_facts powerpc_gdb_facts = {.default_gap = {"pc", 32, 256, 548}};
const struct gdb_facts powerpc32_gdb_facts = {.default_gap = {"pc", 32, 256, 408}};
