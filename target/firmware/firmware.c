#include "target/firmware/firmware.h"

#include "arch/abi.h"
#include "arch/arm/cortex_m.h"
#include "arch/xtensa/xtensa.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "target/dump/register_block.h"
#include "target/dump/whole_file.h"
#include "target/files/executable.h"
#include "target/firmware/code_check.h"
#include "target/firmware/fault.h"
#include "target/firmware/handlers.h"
#include "target/firmware/process_stack.h"
#include "target/firmware/rtos.h"
#include "target/firmware/tasks.h"
#include "target/firmware/traps.h"
#include "unwind/modules/files.h"
#include "unwind/modules/module.h"

#include <elf.h>
#include <string.h>
#include <strings.h>

enum {
    TAG_FILE = 1,
    TAG_CPU_RAW_NAME = 4,
    TAG_CPU_NAME = 5,
    TAG_PROFILE = 7,
    TAG_COMPATIBILITY = 32,
    BANK_SIZE = 16 << 20, /* no chip has memory and devices within one of these */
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

const struct unspool_arch *firmware_noted_arch(struct image *exe)
{
    static const char call0[] = "\nABI=1";
    struct span note;
    if (!cpu_is(cpu_of_image(exe), &arch_xtensa) ||
        image_section_bytes(exe, image_section_named(exe, ".xtensa.info"), &note) != STATUS_OK || !note.size)
        return NULL;
    return memmem(note.data, note.size, call0, strlen(call0)) ? &arch_xtensa_call0 : &arch_xtensa;
}

const struct unspool_arch *firmware_arch(struct image *exe)
{
    struct span bytes;
    if (firmware_noted_arch(exe))
        return firmware_noted_arch(exe);
    const struct unspool_arch *arch = cpu_arch(cpu_of_image(exe));
    if (!arch || !arch->firmware || !arch->firmware->microcontroller ||
        image_section_bytes(exe, image_section_of_type(exe, SHT_ARM_ATTRIBUTES), &bytes) != STATUS_OK)
        return NULL;
    struct cursor section = cursor_make(bytes, false);
    if (cursor_u8(&section) != 'A')
        return NULL;
    while (cursor_left(&section) > 0) {
        struct cursor vendor = cursor_make(cursor_take(&section, cursor_u32(&section) - UINT64_C(4)), false);
        if (strcmp(cursor_string(&vendor), "aeabi") == 0 && cursor_u8(&vendor) == TAG_FILE &&
            has_m_profile(cursor_make(cursor_take(&vendor, cursor_u32(&vendor) - UINT64_C(5)), false)))
            return arch->firmware->microcontroller;
    }
    return NULL;
}

static bool read_register_file(struct firmware *firmware, const char *path)
{
    AUTO_BUFFER struct buffer text = {0}, error = {0};
    struct register_block block = {.arch = firmware->arch};
    if (!whole_file_read(firmware->target, path, &text))
        return false;
    if (!register_block_read(&block, buffer_span(&text), &error))
        return target_fail(firmware->target, "%s: %s", whole_file_name(path), buffer_string(&error));
    chip_registers_merge(&firmware->given, &block.registers);
    return true;
}

bool firmware_begin(struct firmware *firmware, struct target *target, const struct unspool_arch *arch)
{
    const struct target_request *request = target->request;
    bool is_first = !firmware->target;
    firmware->target = target;
    firmware->arch = arch;
    if (is_first && request->register_file && !read_register_file(firmware, request->register_file))
        return false;
    for (size_t i = 0; i < request->registers.count; i++) {
        const struct register_option *given = &request->registers.items[i];
        int number = chip_register_named(arch, given->name);
        if (number == CHIP_REGISTER_UNKNOWN)
            return target_fail(target, "--set-register: %s has no register named '%s'", arch->name, given->name);
        if (number >= 0 && arch_wrap(arch, given->value) != given->value)
            return target_fail(target, "--set-register: the value for %s does not fit in %u bits", given->name,
                               arch->address_size * 8U);
        chip_registers_set(&firmware->given, number, given->value);
    }
    return true;
}

static bool add_roms(const struct firmware *firmware)
{
    struct target *target = firmware->target;
    for (size_t i = 0; i < target->request->roms.count; i++) {
        const char *path = target->request->roms.items[i];
        struct image *rom;
        if (!executable_open(target, path, &rom))
            return false;
        struct cpu cpu = cpu_of_image(rom);
        image_close(rom);
        if (!cpu_is(cpu, firmware->arch))
            return target_fail(target, "%s is for %s, not %s", path, cpu_name(cpu).text, firmware->arch->name);
        enum unspool_status status = unspool_space_add_file(target_space(target), path, 0);
        if (status != UNSPOOL_OK)
            return target_fail(target, "cannot load %s: %s", path, unspool_status_text(status));
    }
    return true;
}

static bool find_kernel(struct firmware *firmware)
{
    const char *name = firmware->target->request->rtos;
    const struct kernel *named = name ? kernel_named(name) : NULL;
    rtos_close(TAKE(firmware->rtos, NULL));
    if (name && !named)
        return strcasecmp(name, "none") == 0 ||
               target_fail(firmware->target, "--rtos takes freertos, threadx, zephyr or none, not '%s'", name);
    const struct kernel *kernel = firmware->exe ? kernel_in(firmware->exe, named) : NULL;
    if (!kernel)
        return !named || target_fail(firmware->target, "--rtos: %s needs an --exe file with the symbols %s and %s",
                                     named->name, named->variables[0], named->variables[1]);
    firmware->rtos = rtos_open(kernel, firmware->arch, firmware->exe, firmware->bias);
    return firmware->rtos || target_fail(firmware->target, "out of memory");
}

/* A ROM's file may describe the RAM that the firmware also uses, and there the firmware's own file counts. */
bool firmware_load(struct firmware *firmware, struct image *exe, uint64_t bias)
{
    struct target *target = firmware->target;
    const char *path = target->request->exe;
    firmware->exe = exe;
    firmware->bias = bias;
    firmware->has_checked_code = target->lacks_exe = false;
    space_use_bridges(target_space(target), &firmware->bridges);
    if (!add_roms(firmware))
        return false;
    enum unspool_status status = exe ? unspool_space_add_file(target_space(target), path, bias) : UNSPOOL_OK;
    return status == UNSPOOL_OK ? find_kernel(firmware)
                                : target_fail(target, "cannot load %s: %s", path, unspool_status_text(status));
}

/* The space has already refused, in its own words, a file whose build id is not the chip's. */
static bool is_same_build(const struct firmware *firmware, const struct unspool_registers *running)
{
    struct unspool_module *module =
        space_module_at(target_space(firmware->target), executable_start(firmware->exe, true) + firmware->bias);
    return (!module || module_image(module)) && code_matches_chip(firmware, running);
}

static bool drop_exe(struct firmware *firmware)
{
    firmware->exe = NULL;
    firmware->target->lacks_exe = true;
    rtos_close(TAKE(firmware->rtos, NULL));
    return (unspool_space_remove(target_space(firmware->target), 0, UINT64_MAX) == UNSPOOL_OK ||
            target_fail(firmware->target, "out of memory")) &&
           add_roms(firmware);
}

bool firmware_examine(struct firmware *firmware)
{
    struct thread_snapshot *running = firmware->target->processes->threads->snapshot;
    firmware->bridges = (struct bridges){0};
    firmware->trap = (struct trap_taken){0};
    if (firmware->exe && !TAKE(firmware->has_checked_code, true) && !is_same_build(firmware, &running->registers) &&
        !drop_exe(firmware))
        return false;
    if (firmware->rtos) {
        firmware->bridges.root = firmware->rtos->root;
        firmware->rtos->cpu_mode =
            cpu_state_of_frame(firmware->arch, &running->registers, &firmware->given.system, CPU_MODE_UNKNOWN).mode;
        rtos_begin(firmware->rtos, target_space(firmware->target),
                   firmware->arch == &arch_cortex_m ? handler_of_exception(firmware, CORTEX_M_PENDSV) : 0);
    }
    firmware->follows_pointers = true;
    handlers_bridge(firmware, &running->registers);
    for (const struct thread *cpu = firmware->target->processes->threads; cpu; cpu = cpu->next)
        if (cpu->snapshot == running || cpu->tid < LOWEST_TASK_ID)
            traps_bridge(firmware, cpu);
    /* The fault registers are the chip's, and so the running thread's. */
    if (firmware->target->request->task_detail != TASKS_RUNNING)
        firmware_describe_fault(firmware, running);
    bool ok = !firmware->rtos || tasks_present(firmware);
    firmware->follows_pointers = false;
    return ok;
}

bool firmware_given_status(const struct firmware *firmware, uint64_t address, uint64_t *value)
{
    int number = chip_status_register_at(firmware->arch, address, 4);
    if (chip_registers_has(&firmware->given, number))
        *value = firmware->given.value[number];
    return chip_registers_has(&firmware->given, number);
}

uint32_t firmware_status(const struct firmware *firmware, uint32_t address)
{
    uint64_t value;
    return memory_read_integer(space_memory(target_space(firmware->target)), &arch_cortex_m, address, 4, &value)
               ? (uint32_t)value
               : 0;
}

bool firmware_may_be_ram(const struct firmware *firmware, uint64_t address)
{
    static const struct range cortex_m_ram = {0x20000000, 0x40000000};
    size_t count = 0;
    const struct image_segment *segments = firmware->exe ? image_segments(firmware->exe, &count) : NULL;
    for (size_t i = 0; i < count; i++) {
        uint64_t start = segments[i].address + firmware->bias;
        if (segments[i].type == PT_LOAD && segments[i].memory_size && address / BANK_SIZE >= start / BANK_SIZE &&
            address / BANK_SIZE <= (start + segments[i].memory_size - 1) / BANK_SIZE)
            return true;
    }
    return firmware->arch == &arch_cortex_m && range_holds(cortex_m_ram, address);
}

void firmware_end(struct firmware *firmware)
{
    free(firmware->stack_starts.items);
    rtos_close(TAKE(firmware->rtos, NULL));
}
