#include "arch/abi.h"

#include "arch/parisc/parisc.h"

const struct elf_abi parisc_elf_abi = {.got_section = ".data"};

const struct linux_abi parisc_linux_abi = {
    .signals = SIGNALS_PARISC,
    .tls = {.header_words = 2},
};

const struct gdb_facts parisc_gdb_facts = {0};
