#include "target/firmware/chip_registers.h"

#include "arch/aarch64/aarch64.h"
#include "arch/abi.h"
#include "arch/arm/cortex_m.h"
#include "arch/riscv/riscv.h"

#include <string.h>
#include <strings.h>

static const struct {
    const char *name;
    uint32_t address;
} status_registers[CHIP_REGISTER_COUNT - CHIP_FIRST_STATUS] = {
    {"vtor", CORTEX_M_VTOR},   {"cfsr", CORTEX_M_CFSR},   {"hfsr", CORTEX_M_HFSR},
    {"mmfar", CORTEX_M_MMFAR}, {"bfar", CORTEX_M_BFAR},   {"sfsr", CORTEX_M_SFSR},
    {"sfar", CORTEX_M_SFAR},   {"fpccr", CORTEX_M_FPCCR}, {"fpcar", CORTEX_M_FPCAR},
};

/* What crash logs call a register, where that is not gdb's name. */
struct alias {
    const char *name;
    const char *meaning; /* NULL for one that is of no use */
};

static const struct alias cortex_m_aliases[] = {
    {"psr", "xpsr"},
    {"ip", "r12"},
    {"fp", "r11"},
    {"sl", "r10"},
    {"sb", "r9"},
    {"mmar", "mmfar"},
    {"excreturn", "exc_return"},
    {"exc_ret", "exc_return"},
    {"return_address", "pc"},
    {"control", NULL},
    {"primask", NULL},
    {"basepri", NULL},
    {"faultmask", NULL},
    {"msplim", NULL},
    {"psplim", NULL},
    {"fpscr", NULL},
    {"dfsr", NULL},
    {"afsr", NULL},
    {"shcsr", NULL},
    {"icsr", NULL},
    {"cpuid", NULL},
    {NULL, NULL},
};

static const struct alias arm_aliases[] = {
    {"psr", "cpsr"}, {"ip", "r12"},  {"fp", "r11"},  {"sl", "r10"},
    {"sb", "r9"},    {"dfsr", NULL}, {"ifsr", NULL}, {NULL, NULL},
};

static const struct alias aarch64_aliases[] = {{"pstate", "cpsr"}, {"lr", "x30"}, {"fp", "x29"}, {NULL, NULL}};

static const struct alias riscv_aliases[] = {
    {"s0", "fp"},  {"s0/fp", "fp"},   {"x0", NULL},   {"mstatus", NULL}, {"mhartid", NULL}, {"mie", NULL},
    {"mip", NULL}, {"sstatus", NULL}, {"satp", NULL}, {"misa", NULL},    {NULL, NULL},
};

static const struct alias xtensa_aliases[] = {
    {"window_base", "windowbase"}, {"window_start", "windowstart"}, {NULL, NULL}};

static bool is_riscv(const struct unspool_arch *arch)
{
    return arch == &arch_riscv32 || arch == &arch_riscv64;
}

/* QEMU pads a register's number, as in R04. */
static int general_register(const struct unspool_arch *arch, const char *name)
{
    bool is_padded = strlen(name) == 3 && name[1] == '0';
    unsigned number = arch_register_number(arch, is_padded ? (char[]){name[0], name[2], '\0'} : name);
    int generic = unspool_register_number(arch, name);
    return number != REGISTER_NONE ? (int)number : generic >= 0 ? generic : CHIP_REGISTER_UNKNOWN;
}

static int fault_register(const char *name)
{
    for (int i = 0; i < (int)COUNT_OF(status_registers); i++)
        if (strcasecmp(status_registers[i].name, name) == 0)
            return CHIP_FIRST_STATUS + i;
    return strcasecmp(name, "exc_return") == 0 ? CHIP_EXC_RETURN : CHIP_REGISTER_UNKNOWN;
}

static const char *without_prefix(const char *name, const char *prefix)
{
    return strncasecmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : name;
}

int chip_register_named(const struct unspool_arch *arch, const char *name)
{
    name = without_prefix(without_prefix(name, "stacked_"), "scb_");
    const struct alias *alias = arch == &arch_cortex_m  ? cortex_m_aliases
                                : arch == &arch_arm     ? arm_aliases
                                : arch == &arch_aarch64 ? aarch64_aliases
                                : is_riscv(arch)        ? riscv_aliases
                                : arch_windows(arch)    ? xtensa_aliases
                                                        : NULL;
    while (alias && alias->name && strcasecmp(alias->name, name) != 0)
        alias++;
    if (alias && alias->name && !(name = alias->meaning))
        return CHIP_REGISTER_UNUSED;
    int number = window_file_index(arch_windows(arch), name);
    if (number >= 0)
        return CHIP_FIRST_PHYSICAL + number;
    unsigned system = privileged_register_named(privileged_cpu_of(arch), name);
    number = system != REGISTER_NONE ? (int)system : general_register(arch, name);
    if (number < 0 && arch == &arch_cortex_m)
        number = fault_register(name);
    return number < 0 && arch_register_by_name(arch, name) ? CHIP_REGISTER_UNUSED : number;
}

bool chip_registers_get(const struct chip_registers *registers, int number, uint64_t *value)
{
    bool is_system = registers->system.known & system_bit((unsigned)number);
    if (is_system || chip_registers_has(registers, number))
        *value = is_system ? registers->system.value[number - SYSTEM_FIRST] : registers->value[number];
    return is_system || chip_registers_has(registers, number);
}

void chip_registers_merge(struct chip_registers *registers, const struct chip_registers *given)
{
    FOR_EACH_BIT (number, given->known)
        chip_registers_set(registers, (int)number, given->value[number]);
    FOR_EACH_BIT (index, given->system.known)
        chip_registers_set(registers, SYSTEM_FIRST + (int)index, given->system.value[index]);
    FOR_EACH_BIT (index, given->file.known)
        chip_registers_set(registers, CHIP_FIRST_PHYSICAL + (int)index, given->file.value[index]);
}

void chip_registers_apply(const struct unspool_arch *arch, struct unspool_registers *registers,
                          const struct chip_registers *given)
{
    FOR_EACH_BIT (number, given->known & (BIT(REGISTER_LIMIT) - 1))
        registers_set(registers, (unsigned)number, given->value[number]);
    if (given->file.known)
        arch_windows(arch)->take_file(&given->file, registers);
}

int chip_status_register_at(const struct unspool_arch *arch, uint64_t address, size_t size)
{
    for (int i = 0; arch == &arch_cortex_m && size == 4 && i < (int)COUNT_OF(status_registers); i++)
        if (status_registers[i].address == address)
            return CHIP_FIRST_STATUS + i;
    return CHIP_REGISTER_UNKNOWN;
}
