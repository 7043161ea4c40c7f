#include "arch/abi.h"

#include "arch/x86/operands.h"
#include "arch/x86/xsave.h"
#include "base/build_size.h"

#include <elf.h>

const struct elf_abi x86_64_elf_abi = {.absolute_relocations = {R_X86_64_32, R_X86_64_64}};
const struct elf_abi i386_elf_abi = {.aligns_64_bits_to_4 = true, .absolute_relocations = {R_386_32}};

const struct linux_abi x86_64_linux_abi = {
    .register_sets = &x86_register_sets,
    .thread_pointer_is_handle = true,
    .tls = {.below = true, .glibc_vector = 1, .musl_vector = 1},
    .argument_count = 6,
    .arguments = {X86_DI, X86_SI, X86_DX, X86_R10, X86_R8, X86_R9},
    .list_operands = IS_SMALL_BUILD ? NULL : x86_list_operands,
};

/* The fast way into the kernel passes ebp on the stack, but the kernel puts it back in its place. */
const struct linux_abi i386_linux_abi = {
    .register_sets = &x86_register_sets,
    .thread_pointer_is_handle = true,
    .tls = {.below = true, .glibc_vector = 1, .musl_vector = 1},
    .argument_count = 6,
    .arguments = {X86_BX, X86_CX, X86_DX, X86_SI, X86_DI, X86_BP},
    .list_operands = IS_SMALL_BUILD ? NULL : x86_list_operands,
};

const struct gdb_facts x86_gdb_facts = {.announces_xml = true};
