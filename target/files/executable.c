#include "target/files/executable.h"

#include "arch/abi.h"
#include "unwind/elf/elf_bytes.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

const char *image_failure_text(enum status status)
{
    return status == STATUS_SYSTEM        ? strerror(errno)
           : status == STATUS_UNSUPPORTED ? "this build has no libelf"
                                          : status_text(status);
}

bool executable_open(struct target *target, const char *path, struct image **image)
{
    enum status status = image_open_path(path, image);
    return status == STATUS_OK ||
           target_fail(target, "cannot read %s: %s", path,
                       status == STATUS_CORRUPT ? "it is not an ELF file" : image_failure_text(status));
}

uint64_t executable_start(const struct image *image, bool is_bare_metal)
{
    struct elf_headers headers;
    elf_headers_of_image(image, &headers);
    uint64_t start = elf_headers_extent(&headers).start;
    return is_bare_metal ? start : start - start % SMALLEST_PAGE;
}

struct cpu cpu_of_image(const struct image *image)
{
    const struct image_header *header = image_header(image);
    return (struct cpu){header->machine, header->address_size, header->big_endian};
}

const struct unspool_arch *cpu_arch(struct cpu cpu)
{
    return arch_by_elf(cpu.machine, cpu.address_size, cpu.big_endian);
}

bool cpu_is(struct cpu cpu, const struct unspool_arch *arch)
{
    return cpu.machine == arch->elf_machine && cpu.address_size == arch->address_size &&
           cpu.big_endian == arch->big_endian;
}

struct cpu_name cpu_name(struct cpu cpu)
{
    char family[24];
    snprintf(family, sizeof family, "ELF machine %u", cpu.machine);
    if (arch_machine_name(cpu.machine))
        snprintf(family, sizeof family, "%s", arch_machine_name(cpu.machine));
    struct cpu_name name;
    if (cpu_arch(cpu))
        snprintf(name.text, sizeof name.text, "%s", cpu_arch(cpu)->name);
    else
        snprintf(name.text, sizeof name.text, "%u-bit %s-endian %s", cpu.address_size * 8U,
                 cpu.big_endian ? "big" : "little", family);
    return name;
}
