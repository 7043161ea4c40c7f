#include "arch/abi.h"

#include "base/text.h"

#include <ctype.h>
#include <elf.h>
#include <strings.h>

enum {
    GENERAL_REGISTER_LIMIT = 32,
    MACHINE_LOONGARCH = 258,
};

unsigned arch_register_number(const struct unspool_arch *arch, const char *name)
{
    const struct register_info *info = arch_register_by_name(arch, name);
    if (info)
        return info->number;
    const struct gdb_facts *gdb = arch->gdb;
    if (gdb->frame_pointer_alias && strcasecmp(name, gdb->frame_pointer_alias) == 0)
        return arch->frame_layouts->frame_pointer;
    uint64_t index;
    if (gdb->numbered_prefix && tolower((unsigned char)name[0]) == gdb->numbered_prefix &&
        text_parse_number(name + 1, 10, &index) && index < GENERAL_REGISTER_LIMIT)
        return arch_register_from_dwarf(arch, index);
    return REGISTER_NONE;
}

const char *arch_machine_name(unsigned machine)
{
    static const struct {
        uint16_t machine;
        const char *name;
    } families[] = {
        {EM_SPARC, "SPARC"},
        {EM_68K, "m68k"},
        {EM_MIPS, "MIPS"},
        {EM_PARISC, "PA-RISC"},
        {EM_PPC, "PowerPC"},
        {EM_S390, "s390"},
        {EM_ARM, "ARM"},
        {EM_SH, "SuperH"},
        {EM_SPARCV9, "SPARC"},
        {EM_IA_64, "IA-64"},
        {EM_X86_64, "x86-64"},
        {EM_AVR, "AVR"},
        {EM_XTENSA, "Xtensa"},
        {EM_MSP430, "MSP430"},
        {EM_AARCH64, "AArch64"},
        {EM_RISCV, "RISC-V"},
        {MACHINE_LOONGARCH, "LoongArch"},
        {EM_ALPHA, "Alpha"},
        {EM_OPENRISC, "OpenRISC"},
        {EM_MICROBLAZE, "MicroBlaze"},
    };
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (families[i].machine == machine)
            return families[i].name;
    return NULL;
}
