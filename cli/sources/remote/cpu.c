/* Which CPU is behind a stub, and whether the user's ELF file is for it. */
#include "cli/sources/remote/remote.h"

#include "base/cursor.h"
#include "cli/diagnostic.h"
#include "cli/sources/firmware/firmware.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    NAME_SIZE = 96,
    SMALLEST_PAGE = 4096,
    HIGHEST_AUXV_TYPE = 255,
};

/* A CPU as an ELF header gives it. */
struct identity {
    uint16_t machine; /* 0 if it is not known */
    uint8_t address_size;
    bool big_endian;
};

static const struct {
    uint16_t machine;
    const char *name;
} machine_names[] = {
    {EM_SPARC, "SPARC"},   {EM_68K, "m68k"},      {EM_MIPS, "MIPS"},         {EM_PARISC, "PA-RISC"},
    {EM_PPC, "PowerPC"},   {EM_S390, "s390"},     {EM_ARM, "ARM"},           {EM_SH, "SuperH"},
    {EM_SPARCV9, "SPARC"}, {EM_IA_64, "IA-64"},   {EM_X86_64, "x86-64"},     {EM_AVR, "AVR"},
    {EM_XTENSA, "Xtensa"}, {EM_MSP430, "MSP430"}, {EM_AARCH64, "AArch64"},   {EM_RISCV, "RISC-V"},
    {258, "LoongArch"},    {EM_ALPHA, "Alpha"},   {EM_OPENRISC, "OpenRISC"}, {EM_MICROBLAZE, "MicroBlaze"},
};

static const struct unspool_arch *arch_of(struct identity cpu)
{
    return arch_by_elf(cpu.machine, cpu.address_size, cpu.big_endian);
}

static bool is_arch(struct identity cpu, const struct unspool_arch *arch)
{
    return cpu.machine == arch->elf_machine && cpu.address_size == arch->address_size &&
           cpu.big_endian == arch->big_endian;
}

static const char *name_of(struct identity cpu, char name[NAME_SIZE])
{
    if (arch_of(cpu))
        return arch_of(cpu)->name;
    int used = snprintf(name, NAME_SIZE, "%u-bit %s-endian ", cpu.address_size * 8U, cpu.big_endian ? "big" : "little");
    snprintf(name + used, NAME_SIZE - (size_t)used, "ELF machine %u", cpu.machine);
    for (size_t i = 0; i < COUNT_OF(machine_names); i++)
        if (machine_names[i].machine == cpu.machine)
            snprintf(name + used, NAME_SIZE - (size_t)used, "%s", machine_names[i].name);
    return name;
}

static struct identity identity_of_exe(const struct remote *remote)
{
    const struct image_header *header = image_header(remote->exe);
    return (struct identity){header->machine, header->address_size, header->big_endian};
}

static uint64_t find_in_auxv(const struct buffer *auxv, struct identity cpu, uint64_t wanted)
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
    return find_in_auxv(&remote->auxv, (struct identity){0, remote->arch->address_size, remote->arch->big_endian},
                        type);
}

static struct identity identity_at(struct remote *remote, uint64_t address)
{
    uint8_t header[offsetof(Elf32_Ehdr, e_version)];
    struct unspool_memory memory = remote_memory(remote);
    if (!memory_read(&memory, address, header, sizeof header) || memcmp(header, ELFMAG, SELFMAG) != 0)
        return (struct identity){0};
    bool big_endian = header[EI_DATA] == ELFDATA2MSB;
    return (struct identity){(uint16_t)bytes_load(header + offsetof(Elf32_Ehdr, e_machine), 2, big_endian),
                             header[EI_CLASS] == ELFCLASS64 ? 8 : 4, big_endian};
}

/* From the header of the running program: where the auxiliary vector says, in whichever word size and byte order that
 * makes sense, or else where --exe would have it. */
static struct identity identity_of_target(struct remote *remote)
{
    for (unsigned layout = 0; layout < 4; layout++) {
        uint64_t headers = find_in_auxv(&remote->auxv, (struct identity){0, layout & 1 ? 4 : 8, layout & 2}, AT_PHDR);
        struct identity found = headers ? identity_at(remote, headers - headers % SMALLEST_PAGE) : (struct identity){0};
        if (found.machine)
            return found;
    }
    size_t count = 0;
    const struct image_segment *segments = remote->exe ? image_segments(remote->exe, &count) : NULL;
    for (size_t i = 0; i < count && !remote->is_bare_metal && image_header(remote->exe)->type == ET_EXEC; i++)
        if (segments[i].type == PT_LOAD && segments[i].offset == 0)
            return identity_at(remote, segments[i].address);
    return (struct identity){0};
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

static const char *name_of_stub(const struct remote *remote, struct identity target, char name[NAME_SIZE])
{
    const struct unspool_arch *described = described_arch(&remote->description);
    if (target.machine)
        return name_of(target, name);
    if (described && (described->bare_metal_only || !remote->description.architecture[0]))
        return described->name;
    return remote->description.architecture[0] ? remote->description.architecture : "a CPU that it does not name";
}

static bool complain_of_mismatch(const struct remote *remote, const char *stub)
{
    const struct options *options = remote->options;
    char name[NAME_SIZE];
    if (!remote->exe)
        return complain("--arch says %s, but the stub at %s is for %s", options->arch, options->remote, stub);
    bool is_supported = arch_of(identity_of_exe(remote)) != NULL;
    return complain("%s is for %s, %s the stub at %s is for %s", options->exe, name_of(identity_of_exe(remote), name),
                    is_supported ? "but" : "which unspool cannot unwind;", options->remote, stub);
}

bool remote_complain_of_registers(struct remote *remote)
{
    return complain("%s is for %s, but the stub at %s names no CPU and sends only %zu bytes of registers",
                    remote->exe ? remote->options->exe : "--arch", remote->arch->name, remote->options->remote,
                    remote->client.reply.size / 2);
}

bool remote_open_exe(struct remote *remote)
{
    enum status status = image_open_path(remote->options->exe, &remote->exe);
    return status == STATUS_OK || complain("cannot read %s: %s", remote->options->exe,
                                           status == STATUS_SYSTEM    ? strerror(errno)
                                           : status == STATUS_CORRUPT ? "it is not an ELF file"
                                                                      : status_text(status));
}

bool remote_accept_cpu(struct remote *remote, const struct unspool_arch *arch)
{
    const char *named = remote->options->arch;
    remote->arch = arch;
    if (remote->exe && !is_arch(identity_of_exe(remote), arch))
        return complain_of_mismatch(remote, arch->name);
    return !named || arch_by_name(named) == arch ||
           complain("--arch says %s, but the stub at %s is for %s", named, remote->options->remote, arch->name);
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
        return arch_by_name(remote->options->arch);
    if (described && described->bare_metal_only && (!remote->exe || is_arch(identity_of_exe(remote), described)))
        return described;
    if (!remote->exe)
        return described;
    const struct unspool_arch *firmware = firmware_arch(remote->exe);
    return firmware && rsp_description_fits(&remote->description, firmware) ? firmware
                                                                            : arch_of(identity_of_exe(remote));
}

bool remote_choose_cpu(struct remote *remote)
{
    const struct options *options = remote->options;
    const struct unspool_arch *arch = presumed_arch(remote);
    if (options->arch && !arch)
        return complain("--arch: there is no CPU named '%s'", options->arch);
    remote->is_bare_metal = looks_like_bare_metal(remote, arch);
    struct identity target = identity_of_target(remote);
    char name[NAME_SIZE];
    const char *stub = name_of_stub(remote, target, name);
    if (!remote->exe && !options->arch && target.machine && !(arch && is_arch(target, arch)))
        arch = arch_of(target);
    if (!remote->exe && !arch)
        return complain(target.machine || remote->description.architecture[0]
                            ? "the stub at %s is for %s, which unspool cannot unwind"
                            : "the stub at %s is for %s; give its program with --exe, or the CPU with --arch",
                        options->remote, stub);
    if (!arch || (target.machine && !is_arch(target, arch)) || !rsp_description_fits(&remote->description, arch))
        return remote->exe || options->arch
                   ? complain_of_mismatch(remote, stub)
                   : complain("the stub at %s does not describe the registers of %s", options->remote, stub);
    return remote_accept_cpu(remote, arch);
}
