#include "arch/arch.h"

#include "arch/abi.h"
#include "base/cursor.h"

#include <string.h>
#include <strings.h>

_Static_assert((int)UNSPOOL_REGISTER_LIMIT == (int)REGISTER_LIMIT, "the public register file holds every port's");

const struct unspool_arch *arch_by_name(const char *name)
{
    for (const struct unspool_arch *const *arch = arch_registry; *arch; arch++)
        if (strcasecmp((*arch)->name, name) == 0)
            return *arch;
    return NULL;
}

const struct unspool_arch *arch_by_elf(unsigned machine, unsigned address_size, bool big_endian)
{
    return machine <= UINT16_MAX && address_size <= UINT8_MAX
               ? cpu_arch((struct cpu){(uint16_t)machine, (uint8_t)address_size, big_endian, 0})
               : NULL;
}

const struct register_info *arch_register_by_number(const struct unspool_arch *arch, unsigned number)
{
    FOR_EACH_REGISTER (info, arch)
        if (info->number == number && number != REGISTER_NONE)
            return info;
    return NULL;
}

const struct register_info *arch_register_by_name(const struct unspool_arch *arch, const char *name)
{
    FOR_EACH_REGISTER (info, arch)
        if (strcasecmp(info->name, name) == 0)
            return info;
    return NULL;
}

unsigned arch_register_from_dwarf(const struct unspool_arch *arch, uint64_t dwarf)
{
    FOR_EACH_REGISTER (info, arch)
        if (info->dwarf != DWARF_NONE && (uint64_t)info->dwarf == dwarf)
            return info->number;
    return REGISTER_NONE;
}

void arch_registers_from_note(const struct unspool_arch *arch, uint32_t note, struct span bytes,
                              struct unspool_registers *registers)
{
    FOR_EACH_REGISTER (info, arch) {
        size_t size = info->stored_size ? info->stored_size : info->bits / 8U;
        if (info->note == note && info->number != REGISTER_NONE && info->offset + size <= bytes.size)
            registers_set(registers, info->number,
                          arch_wrap(arch, bytes_load(bytes.data + info->offset, size, arch->big_endian)));
    }
}

struct code_point arch_code_pointer(const struct unspool_arch *arch, uint64_t value, uint32_t mode)
{
    value = arch_wrap(arch, value);
    return arch->code_pointer ? arch->code_pointer(value, mode & MODE_DECODER_MASK) : (struct code_point){value, 0};
}

struct code_point arch_interrupted_at(const struct unspool_arch *arch, const struct unspool_registers *registers)
{
    return arch->interrupted_at ? arch->interrupted_at(registers)
                                : arch_code_pointer(arch, registers->value[arch->pc], 0);
}

bool memory_read_integer(const struct unspool_memory *memory, const struct unspool_arch *arch, uint64_t address,
                         unsigned size, uint64_t *value)
{
    uint8_t bytes[8];
    if (size > sizeof bytes || !memory_read(memory, address, bytes, size))
        return false;
    *value = bytes_load(bytes, size, arch->big_endian);
    return true;
}

bool memory_matches_sequence(const struct unspool_memory *code, uint64_t address, struct span sequence, uint64_t starts,
                             unsigned *offset)
{
    uint8_t found[64];
    if (sequence.size > sizeof found)
        return false;
    FOR_EACH_BIT (start, starts) {
        if (memory_read(code, address - start, found, sequence.size) &&
            memcmp(found, sequence.data, sequence.size) == 0) {
            *offset = (unsigned)start;
            return true;
        }
    }
    return false;
}
