#include "arch/abi.h"

#include "base/cursor.h"
#include "base/text.h"

#include <ctype.h>
#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    GENERAL_REGISTER_LIMIT = 32,
    MACHINE_NANOMIPS = 249,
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

struct cpu cpu_of_header(const uint8_t header[CPU_HEADER_SIZE])
{
    bool is_wide = header[EI_CLASS] == ELFCLASS64, big_endian = header[EI_DATA] == ELFDATA2MSB;
    size_t flags = is_wide ? offsetof(Elf64_Ehdr, e_flags) : offsetof(Elf32_Ehdr, e_flags);
    if (memcmp(header, ELFMAG, SELFMAG) != 0)
        return (struct cpu){0};
    return (struct cpu){(uint16_t)bytes_load(header + offsetof(Elf32_Ehdr, e_machine), 2, big_endian), is_wide ? 8 : 4,
                        big_endian, (uint32_t)bytes_load(header + flags, 4, big_endian)};
}

bool cpu_is(struct cpu cpu, const struct unspool_arch *arch)
{
    return cpu.machine == arch->elf_machine && cpu.address_size == arch->address_size &&
           cpu.big_endian == arch->big_endian && (cpu.flags & arch->elf_abi->flag_mask) == arch->elf_abi->flags;
}

const struct unspool_arch *cpu_arch(struct cpu cpu)
{
    for (const struct unspool_arch *const *arch = arch_registry; *arch; arch++)
        if (cpu_is(cpu, *arch) && !(*arch)->bare_metal_only)
            return *arch;
    return NULL;
}

const struct unspool_arch *arch_with_wide_registers(const struct unspool_arch *arch)
{
    const struct unspool_arch *other =
        cpu_arch((struct cpu){arch->elf_machine, arch->address_size, arch->big_endian, arch->elf_abi->flag_mask});
    return other && other->elf_abi->has_wide_registers ? other : NULL;
}

static const char *machine_name(unsigned machine)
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
        {MACHINE_NANOMIPS, "nanoMIPS"},
        {EM_PPC64, "PowerPC64"},
        {EM_386, "i386"},
    };
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (families[i].machine == machine)
            return families[i].name;
    return NULL;
}

struct cpu_name cpu_name(struct cpu cpu)
{
    const char *abi = cpu.address_size == 8       ? ""
                      : cpu.machine == EM_X86_64  ? " (x32)"
                      : cpu.machine == EM_AARCH64 ? " (ILP32)"
                                                  : "";
    char family[24];
    snprintf(family, sizeof family, "ELF machine %u", cpu.machine);
    struct cpu_name name;
    if (cpu_arch(cpu))
        snprintf(name.text, sizeof name.text, "%s", cpu_arch(cpu)->name);
    else
        snprintf(name.text, sizeof name.text, "%u-bit %s-endian %s%s", cpu.address_size * 8U,
                 cpu.big_endian ? "big" : "little", machine_name(cpu.machine) ? machine_name(cpu.machine) : family,
                 abi);
    return name;
}
