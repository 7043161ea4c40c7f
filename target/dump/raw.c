/* A field dump: the firmware's ELF file, copies of RAM (--memory) and register values (--set-register). */
#include "arch/arm/cortex_m.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "target/files/executable.h"
#include "target/firmware/firmware.h"
#include "target/kinds.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct region {
    uint64_t address;
    struct span bytes;
    const char *path;
};

struct dump {
    struct target *target;
    const struct target_request *request;
    const struct unspool_arch *arch;
    struct image *exe;
    ARRAY(struct region) regions;
};

/* From `address` to the end of the --memory file that holds it. */
static struct span bytes_at(const struct dump *dump, uint64_t address)
{
    for (size_t i = 0; i < dump->regions.count; i++) {
        const struct region *region = &dump->regions.items[i];
        uint64_t offset = address - region->address;
        if (offset < region->bytes.size)
            return (struct span){region->bytes.data + offset, region->bytes.size - (size_t)offset};
    }
    return (struct span){0};
}

static size_t read_dump(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct dump *dump = context;
    uint64_t status;
    if (firmware_is_status_register(dump->arch, address, size) &&
        firmware_given_status(dump->request, address, &status)) {
        bytes_store(buffer, size, false, status);
        return size;
    }
    size_t done = 0;
    for (struct span bytes; done < size && (bytes = bytes_at(dump, address + done)).size > 0;) {
        size_t count = MIN(bytes.size, size - done);
        memcpy((uint8_t *)buffer + done, bytes.data, count);
        done += count;
    }
    return done;
}

static void destroy_dump(struct target *target)
{
    struct dump *dump = target->context;
    for (size_t i = 0; i < dump->regions.count; i++)
        munmap((void *)dump->regions.items[i].bytes.data, dump->regions.items[i].bytes.size);
    free(dump->regions.items);
    image_close(dump->exe);
    free(dump);
}

static bool check_place(const struct dump *dump, const struct memory_option *option, uint64_t size)
{
    uint64_t last = option->address + size - 1;
    if (size == 0)
        return target_fail(dump->target, "%s is empty", option->path);
    if (last < option->address || arch_wrap(dump->arch, last) != last)
        return target_fail(dump->target, "%s does not fit in %s's memory at 0x%" PRIx64, option->path, dump->arch->name,
                           option->address);
    for (size_t i = 0; i < dump->regions.count; i++) {
        const struct region *other = &dump->regions.items[i];
        if (other->address <= last && option->address <= other->address + (other->bytes.size - 1))
            return target_fail(dump->target, "%s and %s overlap at 0x%" PRIx64, other->path, option->path,
                               MAX(other->address, option->address));
    }
    return true;
}

static bool add_region(struct dump *dump, const struct memory_option *option)
{
    struct stat facts;
    AUTO_CLOSE int fd = open_regular_file(option->path);
    if (fd < 0 || fstat(fd, &facts) != 0)
        return target_fail(dump->target, "cannot read %s: %s", option->path, strerror(errno));
    if (!check_place(dump, option, (uint64_t)facts.st_size))
        return false;
    void *bytes = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return target_fail(dump->target, "cannot read %s: %s", option->path, strerror(errno));
    if (ARRAY_ADD(&dump->regions, (struct region){option->address, {bytes, (size_t)facts.st_size}, option->path}))
        return true;
    munmap(bytes, (size_t)facts.st_size);
    return target_fail(dump->target, "out of memory");
}

static bool open_firmware(struct dump *dump)
{
    const struct target_request *request = dump->request;
    if (!executable_open(dump->target, request->exe, &dump->exe))
        return false;
    struct cpu cpu = cpu_of_image(dump->exe);
    dump->arch = request->arch ? request->arch : firmware_arch(dump->exe);
    if (!dump->arch && !(dump->arch = cpu_arch(cpu)))
        return target_fail(dump->target, "%s is for %s, which unspool cannot unwind", request->exe, cpu_name(cpu).text);
    return cpu_is(cpu, dump->arch) ||
           target_fail(dump->target, "%s is for %s, not %s", request->exe, cpu_name(cpu).text, dump->arch->name);
}

/* A crash log may give only the banked stack pointers, and a handler runs on the main one. */
static bool take_registers(const struct dump *dump, struct unspool_registers *registers)
{
    const struct unspool_arch *arch = dump->arch;
    if (!firmware_set_registers(dump->target, arch, registers))
        return false;
    if (arch == &arch_cortex_m && cortex_m_exception(registers) && !registers_has(registers, ARM_SP) &&
        registers_has(registers, CORTEX_M_MSP))
        registers_set(registers, ARM_SP, registers->value[CORTEX_M_MSP]);
    const char *missing = !registers_has(registers, arch->pc)   ? "pc"
                          : !registers_has(registers, arch->sp) ? "sp"
                                                                : NULL;
    return !missing || target_fail(dump->target, "a dump needs --set-register %s=VALUE", missing);
}

bool dump_target_open(struct target *target)
{
    static const struct target_ops ops = {.noun = "a dump", .close = destroy_dump};
    const struct target_request *request = target->request;
    struct dump *dump = target->context = calloc(1, sizeof *dump);
    if (!dump)
        return target_fail(target, "out of memory");
    target->ops = &ops;
    dump->target = target;
    dump->request = request;
    if (!open_firmware(dump))
        return false;
    for (size_t i = 0; i < request->memory.count; i++)
        if (!add_region(dump, &request->memory.items[i]))
            return false;
    struct thread_snapshot *thread = process_add_snapshot(target->processes, 1);
    struct unspool_accessors accessors = {.memory = {read_dump, dump}};
    if (!thread || !take_registers(dump, &thread->registers) ||
        !process_create_space(target->processes, dump->arch, &accessors, UNSPOOL_SPACE_BARE_METAL))
        return false;
    uint64_t bias =
        request->load_address.is_given ? request->load_address.value - executable_start(dump->exe, true) : 0;
    enum unspool_status status = unspool_space_add_file(target_space(target), request->exe, bias);
    if (status != UNSPOOL_OK)
        return target_fail(dump->target, "cannot load %s: %s", request->exe, unspool_status_text(status));
    if (!bytes_at(dump, thread->registers.value[dump->arch->sp]).size)
        target_warn(target, "no --memory file holds the stack at 0x%" PRIx64, thread->registers.value[dump->arch->sp]);
    firmware_examine(target, thread);
    return true;
}
