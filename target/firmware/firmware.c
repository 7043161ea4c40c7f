#include "target/firmware/firmware.h"

#include "arch/abi.h"
#include "arch/arm/cortex_m.h"
#include "base/cursor.h"
#include "target/firmware/fault.h"
#include "target/firmware/process_stack.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    TAG_FILE = 1,
    TAG_CPU_RAW_NAME = 4,
    TAG_CPU_NAME = 5,
    TAG_PROFILE = 7,
    TAG_COMPATIBILITY = 32,
};

/* A tag's value is a string or a number, and past 32 its parity says which. */
static bool has_m_profile(struct cursor attributes)
{
    while (cursor_left(&attributes) > 0) {
        uint64_t tag = cursor_uleb(&attributes);
        bool is_string = tag == TAG_CPU_RAW_NAME || tag == TAG_CPU_NAME || (tag > TAG_COMPATIBILITY && tag % 2);
        uint64_t value = is_string ? 0 : cursor_uleb(&attributes);
        if (tag == TAG_PROFILE)
            return value == 'M';
        if (is_string || tag == TAG_COMPATIBILITY)
            cursor_string(&attributes);
    }
    return false;
}

const struct unspool_arch *firmware_arch(struct image *exe)
{
    struct span bytes;
    const struct image_header *header = image_header(exe);
    const struct unspool_arch *usual = arch_by_elf(header->machine, header->address_size, header->big_endian);
    if (!usual || !usual->firmware || !usual->firmware->microcontroller ||
        image_section_bytes(exe, image_section_of_type(exe, SHT_ARM_ATTRIBUTES), &bytes) != STATUS_OK)
        return NULL;
    struct cursor section = cursor_make(bytes, false);
    if (cursor_u8(&section) != 'A')
        return NULL;
    while (cursor_left(&section) > 0) {
        struct cursor vendor = cursor_make(cursor_take(&section, cursor_u32(&section) - UINT64_C(4)), false);
        if (strcmp(cursor_string(&vendor), "aeabi") == 0 && cursor_u8(&vendor) == TAG_FILE &&
            has_m_profile(cursor_make(cursor_take(&vendor, cursor_u32(&vendor) - UINT64_C(5)), false)))
            return usual->firmware->microcontroller;
    }
    return NULL;
}

static const struct status_register {
    const char *name;
    uint32_t address;
} status_registers[] = {
    {"vtor", CORTEX_M_VTOR},   {"cfsr", CORTEX_M_CFSR},   {"hfsr", CORTEX_M_HFSR},
    {"mmfar", CORTEX_M_MMFAR}, {"bfar", CORTEX_M_BFAR},   {"sfsr", CORTEX_M_SFSR},
    {"sfar", CORTEX_M_SFAR},   {"fpccr", CORTEX_M_FPCCR}, {"fpcar", CORTEX_M_FPCAR},
};

static const struct status_register *status_register_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(status_registers); i++)
        if (strcasecmp(status_registers[i].name, name) == 0)
            return &status_registers[i];
    return NULL;
}

bool firmware_is_status_register(const struct unspool_arch *arch, uint64_t address, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(status_registers); i++)
        if (status_registers[i].address == address)
            return arch == &arch_cortex_m && size == 4;
    return false;
}

bool firmware_given_status(const struct target_request *request, uint64_t address, uint64_t *value)
{
    for (size_t i = request->registers.count; i-- > 0;) {
        const struct status_register *status = status_register_named(request->registers.items[i].name);
        if (status && status->address == address) {
            *value = request->registers.items[i].value;
            return true;
        }
    }
    return false;
}

/* A crash log lists these, though unwinding has no use for them. */
static bool is_idle_register(const struct unspool_arch *arch, const char *name)
{
    static const char *const cortex_m[] = {"control", "primask", "basepri", "faultmask", "msplim", "psplim", "fpscr"};
    for (size_t i = 0; arch == &arch_cortex_m && i < COUNT_OF(cortex_m); i++)
        if (strcasecmp(cortex_m[i], name) == 0)
            return true;
    return arch_register_by_name(arch, name) || (arch == &arch_cortex_m && status_register_named(name));
}

static int register_number(const struct unspool_arch *arch, const char *name)
{
    unsigned number = arch_register_number(arch, name);
    return number == REGISTER_NONE ? unspool_register_number(arch, name) : (int)number;
}

bool firmware_set_registers(struct target *target, const struct unspool_arch *arch, struct unspool_registers *registers)
{
    const struct target_request *request = target->request;
    for (size_t i = 0; i < request->registers.count; i++) {
        const struct register_option *given = &request->registers.items[i];
        int number = register_number(arch, given->name);
        if (number < 0 && !is_idle_register(arch, given->name) && strcasecmp(given->name, "x0") != 0)
            return target_fail(target, "--set-register: %s has no register named '%s'", arch->name, given->name);
        if ((number >= 0 || status_register_named(given->name)) && arch_wrap(arch, given->value) != given->value)
            return target_fail(target, "--set-register: the value for %s does not fit in %u bits", given->name,
                               arch->address_size * 8U);
        if (number >= 0)
            registers_set(registers, (unsigned)number, given->value);
    }
    return true;
}

void firmware_examine(struct target *target, struct thread_snapshot *thread)
{
    firmware_describe_fault(target, thread);
    if (unspool_space_arch(target_space(target)) == &arch_cortex_m && !registers_has(&thread->registers, CORTEX_M_PSP))
        process_stack_recover(target, &thread->registers);
}
