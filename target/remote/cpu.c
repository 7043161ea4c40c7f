/* Which CPU is behind a stub, and whether the user's ELF file is for it. */
#include "target/remote/remote.h"

#include "base/cursor.h"
#include "target/auxv.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

uint64_t remote_auxv_value(const struct remote *remote, uint64_t type)
{
    return auxv_value(remote->arch, buffer_span(&remote->auxv), type);
}

static struct cpu cpu_at(struct remote *remote, uint64_t address)
{
    uint8_t header[CPU_HEADER_SIZE];
    struct unspool_memory memory = remote_memory(remote);
    return memory_read(&memory, address, header, sizeof header) ? cpu_of_header(header) : (struct cpu){0};
}

/* From the header of the running program: where the auxiliary vector says, in whichever word size and byte order that
 * makes sense, or else where --exe would have it. */
static struct cpu cpu_of_target(struct remote *remote)
{
    for (unsigned layout = 0; layout < 4; layout++) {
        struct unspool_arch words = {.address_size = layout & 1 ? 4 : 8, .big_endian = layout & 2};
        uint64_t headers = auxv_value(&words, buffer_span(&remote->auxv), AT_PHDR);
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
static bool fail_for_mismatch(const struct remote *remote, const char *stub)
{
    const struct target_request *request = remote->request;
    struct cpu exe = remote->exe ? cpu_of_image(remote->exe) : (struct cpu){0};
    if (!remote->exe || (request->arch && strcmp(cpu_name(exe).text, stub) == 0))
        return target_fail(remote->target, "--arch says %s, but the stub at %s is for %s", request->arch->name,
                           request->remote, stub);
    return target_fail(remote->target, "%s is for %s, %s the stub at %s is for %s", request->exe, cpu_name(exe).text,
                       cpu_arch(exe) ? "but" : "which unspool cannot unwind;", request->remote, stub);
}

bool remote_fail_of_registers(struct remote *remote)
{
    return target_fail(remote->target,
                       "%s is for %s, but the stub at %s names no CPU and sends only %zu bytes of registers",
                       remote->exe ? remote->request->exe : "--arch", remote->arch->name, remote->request->remote,
                       remote->client.reply.size / 2);
}

bool remote_accept_cpu(struct remote *remote, const struct unspool_arch *arch)
{
    const struct unspool_arch *named = remote->request->arch;
    remote->arch = arch;
    return ((!remote->exe || cpu_is(cpu_of_image(remote->exe), arch)) && (!named || named == arch)) ||
           fail_for_mismatch(remote, arch->name);
}

static bool shows_system_registers(const struct rsp_description *description, const struct unspool_arch *arch)
{
    for (size_t i = 0; arch && i < description->registers.count; i++)
        if (privileged_register_named(privileged_cpu_of(arch), description->registers.items[i].name) != REGISTER_NONE)
            return true;
    return false;
}

/* Only a stub in front of a whole machine shows its privileged registers or has a map of its flash. */
static bool looks_like_bare_metal(const struct remote *remote, const struct unspool_arch *arch)
{
    return remote->auxv.size == 0 &&
           ((arch && !arch->linux_abi) || remote->request->readable.count > 0 || remote->probe != PROBE_NONE ||
            shows_system_registers(&remote->description, arch) ||
            rsp_client_offers(&remote->client, "qXfer:memory-map:read") ||
            rsp_description_has_feature(&remote->description, "org.gnu.gdb.riscv.csr"));
}

/* What the user's options and the description say, before any memory is read. */
static const struct unspool_arch *presumed_arch(struct remote *remote)
{
    const struct unspool_arch *described = described_arch(&remote->description);
    if (remote->request->arch)
        return remote->request->arch;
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
    const struct target_request *request = remote->request;
    const struct unspool_arch *arch = presumed_arch(remote);
    remote->is_bare_metal = looks_like_bare_metal(remote, arch);
    struct cpu target = cpu_of_target(remote);
    struct cpu_name stub = name_of_stub(&remote->description, target);
    if (!remote->exe && !request->arch && target.machine && !(arch && cpu_is(target, arch)))
        arch = cpu_arch(target);
    if (!remote->exe && !arch)
        return target_fail(remote->target,
                           target.machine || remote->description.architecture[0]
                               ? "the stub at %s is for %s, which unspool cannot unwind"
                               : "the stub at %s is for %s; give its program with --exe, or the CPU with --arch",
                           request->remote, stub.text);
    if (!arch || (target.machine && !cpu_is(target, arch)) || !rsp_description_fits(&remote->description, arch))
        return remote->exe || request->arch
                   ? fail_for_mismatch(remote, stub.text)
                   : target_fail(remote->target, "the stub at %s does not describe the registers of %s",
                                 request->remote, stub.text);
    return remote_accept_cpu(remote, arch);
}
