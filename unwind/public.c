/* The public face of arch/ and base/status. */
#include "arch/arch.h"

#include <elf.h>
#include <strings.h>

_Static_assert((int)UNSPOOL_SYSTEM == (int)STATUS_SYSTEM, "the two statuses are numbered alike");

const char *unspool_status_text(enum unspool_status status)
{
    return status_text((enum status)status);
}

const struct unspool_arch *unspool_arch_by_name(const char *name)
{
    return arch_by_name(name);
}

const struct unspool_arch *unspool_arch_by_elf(unsigned machine, unsigned address_size, bool big_endian)
{
    return arch_by_elf(machine, address_size, big_endian);
}

const char *unspool_arch_name(const struct unspool_arch *arch)
{
    return arch->name;
}

int unspool_register_number(const struct unspool_arch *arch, const char *name)
{
    if (strcasecmp(name, "pc") == 0)
        return arch->pc;
    if (strcasecmp(name, "sp") == 0)
        return arch->sp;
    const struct register_info *info = arch_register_by_name(arch, name);
    return info && info->number != REGISTER_NONE ? info->number : -1;
}

const char *unspool_register_name(const struct unspool_arch *arch, unsigned number)
{
    const struct register_info *info = arch_register_by_number(arch, number);
    return info ? info->name : NULL;
}

bool unspool_registers_set(const struct unspool_arch *arch, struct unspool_registers *registers, const char *name,
                           uint64_t value)
{
    int number = unspool_register_number(arch, name);
    if (number >= 0)
        registers_set(registers, (unsigned)number, arch_wrap(arch, value));
    return number >= 0;
}

void unspool_registers_from_regset(const struct unspool_arch *arch, struct unspool_registers *registers,
                                   const void *regset, size_t size)
{
    *registers = (struct unspool_registers){0};
    arch_registers_from_note(arch, NT_PRSTATUS, (struct span){regset, size}, registers);
}
