/* The registers that a crash log or a user can give: the unwinder's, and those that describe a trap or a fault. */
#pragma once

#include "arch/windows.h"
#include "target/firmware/privileged.h"

enum {
    CHIP_REGISTER_UNKNOWN = -2,
    CHIP_REGISTER_UNUSED = -1,        /* the CPU has it, but it says nothing about a stack */
    CHIP_EXC_RETURN = REGISTER_LIMIT, /* the unwinder's own numbers lie below */
    CHIP_FIRST_STATUS,
    CHIP_REGISTER_COUNT = CHIP_FIRST_STATUS + 9,
    CHIP_FIRST_PHYSICAL = SYSTEM_END, /* these are only for `chip_registers_set`. The system registers lie below */
};

struct chip_registers {
    uint64_t known;
    uint64_t value[CHIP_REGISTER_COUNT];
    struct system_registers system;
    struct window_file file;
};

/* Takes any of a register's names, in either case. */
int chip_register_named(const struct unspool_arch *arch, const char *name);

static inline bool chip_registers_has(const struct chip_registers *registers, int number)
{
    return number >= 0 && number < CHIP_REGISTER_COUNT && registers->known & BIT(number);
}

/* The same for a system register too, with its value. */
bool chip_registers_get(const struct chip_registers *registers, int number, uint64_t *value);

/* Does nothing for a negative number. */
static inline void chip_registers_set(struct chip_registers *registers, int number, uint64_t value)
{
    if (number >= CHIP_FIRST_PHYSICAL) {
        registers->file.value[number - CHIP_FIRST_PHYSICAL] = (uint32_t)value;
        registers->file.known |= BIT(number - CHIP_FIRST_PHYSICAL);
    } else if (number >= SYSTEM_FIRST) {
        registers->system.value[number - SYSTEM_FIRST] = value;
        registers->system.known |= system_bit((unsigned)number);
    } else if (number >= 0) {
        registers->value[number] = value;
        registers->known |= BIT(number);
    }
}

/* Each lays what `given` has over `registers`. */
void chip_registers_merge(struct chip_registers *registers, const struct chip_registers *given);
void chip_registers_apply(const struct unspool_arch *arch, struct unspool_registers *registers,
                          const struct chip_registers *given);

/* The number of the status register that a read is the whole of; CHIP_REGISTER_UNKNOWN for any other read. Reading one
 * changes nothing, so a guard must let these by, and widen none to a block. */
int chip_status_register_at(const struct unspool_arch *arch, uint64_t address, size_t size);
