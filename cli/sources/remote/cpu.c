/* Which CPU is behind a stub, and whether the user's ELF file is for it. */
#include "cli/sources/remote/remote.h"

#include "base/cursor.h"
#include "cli/diagnostic.h"
#include "cli/sources/firmware/firmware.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

enum {
    HIGHEST_AUXV_TYPE = 255,
};

static uint64_t find_in_auxv(const struct buffer *auxv, struct cpu cpu, uint64_t wanted)
{
    struct cursor cursor = cursor_make((struct span){(const uint8_t *)auxv->data, auxv->size}, cpu.big_endian);
    for (uint64_t type; (type = cursor_unsigned(&cursor, cpu.address_size)) != AT_NULL && type <= HIGHEST_AUXV_TYPE;) {
        uint64_t value = cursor_unsigned(&cursor, cpu.address_size);
        if (type == wanted)
            return value;
    }
    return 0;
}

uint64_t remote_auxv_value(const struct remote *remote, uint64_t type)
{
    return find_in_auxv(&remote->auxv, (struct cpu){0, remote->arch->address_size, remote->arch->big_endian}, type);
}

static struct cpu cpu_at(struct remote *remote, uint64_t address)
{
    uint8_t header[offsetof(Elf32_Ehdr, e_version)];
    struct unspool_memory memory = remote_memory(remote);
    if (!memory_read(&memory, address, header, sizeof header) || memcmp(header, ELFMAG, SELFMAG) != 0)
        return (struct cpu){0};
    bool big_endian = header[EI_DATA] == ELFDATA2MSB;
    return (struct cpu){(uint16_t)bytes_load(header + offsetof(Elf32_Ehdr, e_machine), 2, big_endian),
                        header[EI_CLASS] == ELFCLASS64 ? 8 : 4, big_endian};
}

/* From the header of the running program: where the auxiliary vector says, in whichever word size and byte order that
 * makes sense, or else where --exe would have it. */
static struct cpu cpu_of_target(struct remote *remote)
{
    for (unsigned layout = 0; layout < 4; layout++) {
        uint64_t headers = find_in_auxv(&remote->auxv, (struct cpu){0, layout & 1 ? 4 : 8, layout & 2}, AT_PHDR);
        struct cpu found = headers ? cpu_at(remote, headers - headers % SMALLEST_PAGE) : (struct cpu){0};
        if (found.machine)
            return found;
    }
    size_t count = 0;
    const struct image_segment *segments = remote->exe ? image_segments(remote->exe, &count) : NULL;
    for (size_t i = 0; i < count && !remote->is_bare_metal && image_header(remote->exe)->type == ET_EXEC; i++)
        if (segments[i].type == PT_LOAD && segments[i].offset == 0)
            return cpu_at(remote, segments[i].address);
    return (struct cpu){0};
}

/* The first CPU that a description fits, which says nothing of its byte order; NULL if it is not telling. */
static const struct unspool_arch *described_arch(const struct rsp_description *description)
{
    if (description->registers.count == 0 && !description->architecture[0])
        return NULL;
    const struct unspool_arch *found = NULL;
    for (const struct unspool_arch *const *arch = arch_registry; *arch; arch++)
        if (!found && rsp_description_fits(description, *arch))
            found = *arch;
    return found;
}

static struct cpu_name name_of_stub(const struct rsp_description *description, struct cpu target)
{
    if (target.machine)
        return cpu_name(target);
    const struct unspool_arch *described = described_arch(description);
    const char *said = description->architecture[0] ? description->architecture : NULL;
    if (described && (described->bare_metal_only || !said))
        said = described->name;
    struct cpu_name name;
    snprintf(name.text, sizeof name.text, "%s", said ? said : "a CPU that it does not name");
    return name;
}

/* Blames --exe, unless that is for the stub's CPU or there is none. */
static bool complain_of_mismatch(const struct remote *remote, const char *stub)
{
    const struct options *options = remote->options;
    struct cpu exe = remote->exe ? cpu_of_image(remote->exe) : (struct cpu){0};
    if (!remote->exe || (options->arch && strcmp(cpu_name(exe).text, stub) == 0))
        return complain("--arch says %s, but the stub at %s is for %s", options->arch->name, options->remote, stub);
    return complain("%s is for %s, %s the stub at %s is for %s", options->exe, cpu_name(exe).text,
                    cpu_arch(exe) ? "but" : "which unspool cannot unwind;", options->remote, stub);
}

bool remote_complain_of_registers(struct remote *remote)
{
    return complain("%s is for %s, but the stub at %s names no CPU and sends only %zu bytes of registers",
                    remote->exe ? remote->options->exe : "--arch", remote->arch->name, remote->options->remote,
                    remote->client.reply.size / 2);
}

bool remote_accept_cpu(struct remote *remote, const struct unspool_arch *arch)
{
    const struct unspool_arch *named = remote->options->arch;
    remote->arch = arch;
    return ((!remote->exe || cpu_is(cpu_of_image(remote->exe), arch)) && (!named || named == arch)) ||
           complain_of_mismatch(remote, arch->name);
}

/* Only a stub in front of a whole machine shows its privileged registers or has a map of its flash. */
static bool looks_like_bare_metal(const struct remote *remote, const struct unspool_arch *arch)
{
    return remote->auxv.size == 0 && ((arch && arch->bare_metal_only) || remote->options->readable.count > 0 ||
                                      rsp_client_offers(&remote->client, "qXfer:memory-map:read") ||
                                      rsp_description_has_feature(&remote->description, "org.gnu.gdb.riscv.csr"));
}

/* What the user's options and the description say, before any memory is read. */
static const struct unspool_arch *presumed_arch(struct remote *remote)
{
    const struct unspool_arch *described = described_arch(&remote->description);
    if (remote->options->arch)
        return remote->options->arch;
    if (described && described->bare_metal_only && (!remote->exe || cpu_is(cpu_of_image(remote->exe), described)))
        return described;
    if (!remote->exe)
        return described;
    const struct unspool_arch *firmware = firmware_arch(remote->exe);
    return firmware && rsp_description_fits(&remote->description, firmware) ? firmware
                                                                            : cpu_arch(cpu_of_image(remote->exe));
}

bool remote_choose_cpu(struct remote *remote)
{
    const struct options *options = remote->options;
    const struct unspool_arch *arch = presumed_arch(remote);
    remote->is_bare_metal = looks_like_bare_metal(remote, arch);
    struct cpu target = cpu_of_target(remote);
    struct cpu_name stub = name_of_stub(&remote->description, target);
    if (!remote->exe && !options->arch && target.machine && !(arch && cpu_is(target, arch)))
        arch = cpu_arch(target);
    if (!remote->exe && !arch)
        return complain(target.machine || remote->description.architecture[0]
                            ? "the stub at %s is for %s, which unspool cannot unwind"
                            : "the stub at %s is for %s; give its program with --exe, or the CPU with --arch",
                        options->remote, stub.text);
    if (!arch || (target.machine && !cpu_is(target, arch)) || !rsp_description_fits(&remote->description, arch))
        return remote->exe || options->arch
                   ? complain_of_mismatch(remote, stub.text)
                   : complain("the stub at %s does not describe the registers of %s", options->remote, stub.text);
    return remote_accept_cpu(remote, arch);
}
