/* What a remote target has loaded: from its memory map if its files can be read, or else as its loader recorded it. */
#include "target/remote/remote.h"

#include "base/cleanup.h"
#include "target/files/libraries.h"
#include "target/linux/proc.h"
#include "unwind/elf/elf_bytes.h"
#include "unwind/modules/files.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    MAP_TEXT_LIMIT = 64 << 20,
};

bool remote_add_mapping(struct remote *remote, const struct unspool_mapping *mapping)
{
    if (mapping->start >= mapping->end)
        return true;
    if (mapping->path && mapping->path[0] == '/' && mapping->offset == 0 &&
        !remote_add_module(remote, mapping->path, mapping->start))
        return false;
    enum unspool_status status = unspool_space_add_mapping(target_space(remote->target), mapping);
    return status == UNSPOOL_OK ||
           target_fail(remote->target, "the target's memory map: %s", unspool_status_text(status));
}

/* An emulator's stub may serve its host's /proc, and then the program is not in the map. */
static bool fetch_memory_map(struct remote *remote, struct proc_maps *maps)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/%d/maps", remote->target->processes->pid);
    AUTO_CLOSE int fd = remote->target->processes->pid && remote->auxv.size ? remote_fetch_file(remote, path) : -1;
    char part[SMALLEST_PAGE];
    for (ssize_t size; fd >= 0 && maps->text.size < MAP_TEXT_LIMIT && (size = read(fd, part, sizeof part)) > 0;)
        buffer_add(&maps->text, part, (size_t)size);
    if (maps->text.failed || !proc_maps_parse(maps))
        return false;
    uint64_t headers = remote_auxv_value(remote, AT_PHDR);
    for (size_t i = 0; i < maps->mappings.count; i++) {
        const struct unspool_mapping *mapping = &maps->mappings.items[i];
        if (mapping->path && range_holds((struct range){mapping->start, mapping->end}, headers))
            return true;
    }
    return false;
}

static bool add_memory_map(struct remote *remote, const struct proc_maps *maps)
{
    if (!remote_create_space(remote, UNSPOOL_SPACE_ALL_MAPPED))
        return false;
    for (size_t i = 0; i < maps->mappings.count; i++)
        if (!remote_add_mapping(remote, &maps->mappings.items[i]))
            return false;
    uint64_t headers = remote_auxv_value(remote, AT_PHDR);
    for (size_t i = 0; i < remote->modules.count; i++)
        remote->modules.items[i].is_program = headers - remote->modules.items[i].header_address < SMALLEST_PAGE;
    return true;
}

bool remote_program_path(struct remote *remote, struct buffer *path)
{
    char annex[20] = "";
    if (remote->stop.thread.pid)
        snprintf(annex, sizeof annex, "%" PRIx64, remote->stop.thread.pid);
    if (rsp_read_object(&remote->client, "exec-file", annex, path) != STATUS_OK) {
        uint64_t address = remote_auxv_value(remote, AT_EXECFN);
        buffer_truncate(path, 0);
        if (!address || process_read_path(remote->target->processes, address, path) != STATUS_OK)
            return false;
    }
    return path->size > 0 && !path->failed;
}

/* Where the file's first byte is linked to lie. */
static uint64_t linked_base(const struct elf_headers *headers)
{
    const struct image_segment *first = elf_headers_find(headers, PT_LOAD);
    return first ? first->address - first->offset : 0;
}

uint64_t remote_program_bias(struct remote *remote)
{
    unsigned type = image_header(remote->exe)->type;
    uint64_t first_page = executable_start(remote->exe, remote->is_bare_metal);
    uint64_t entry = remote_auxv_value(remote, AT_ENTRY), offset;
    bool is_address;
    if (remote->request->load_address.is_given)
        return remote->request->load_address.value - first_page;
    if (entry && type == ET_EXEC)
        return 0;
    if (entry)
        return (remote_auxv_value(remote, AT_PHDR) & ~(uint64_t)(SMALLEST_PAGE - 1)) - first_page;
    if (rsp_text_offset(&remote->client, &offset, &is_address) == STATUS_OK)
        return is_address ? offset - first_page : offset;
    if (type == ET_DYN && !remote->is_bare_metal)
        target_warn(remote->target,
                    "%s is position-independent and the stub does not say where it lies: give --load-address",
                    remote->request->exe);
    return 0;
}

/* A library that cannot be found costs only its own frames. */
static bool add_library(struct remote *remote, const char *path, uint64_t bias)
{
    struct unspool_space *space = target_space(remote->target);
    if (!path[0] || remote_module_at(remote, bias))
        return true;
    if (!remote_add_module(remote, path, bias))
        return false;
    if (unspool_space_add_loaded(space, path, bias) != UNSPOOL_OK && path[0] != '[' &&
        unspool_space_add_file(space, path, bias) != UNSPOOL_OK)
        target_warn(remote->target, "cannot find %s; give the target's files with --sysroot", path);
    return true;
}

/* Returns whether the stub listed any. */
static bool add_listed_libraries(struct remote *remote, bool *ok)
{
    rsp_libraries libraries = {0};
    enum status status = rsp_list_libraries(&remote->client, &libraries);
    if (status == STATUS_OVER_BUDGET)
        target_warn(remote->target, "some of the target's libraries are left out: %s", remote->client.excess);
    bool is_listed = (status == STATUS_OK || status == STATUS_OVER_BUDGET) && libraries.count > 0;
    for (size_t i = 0; i < libraries.count; i++) {
        *ok = *ok && add_library(remote, libraries.items[i].path, libraries.items[i].load_bias);
        free(libraries.items[i].path);
    }
    free(libraries.items);
    return is_listed;
}

static bool add_libraries(struct remote *remote, const struct elf_headers *headers, uint64_t bias)
{
    uint64_t vdso = remote_auxv_value(remote, AT_SYSINFO_EHDR);
    bool ok = !vdso || add_library(remote, "[vdso]", vdso);
    if (!ok || !elf_headers_find(headers, PT_DYNAMIC) || add_listed_libraries(remote, &ok))
        return ok;
    uint64_t start = arch_wrap(remote->arch, elf_headers_extent(headers).start + bias);
    struct unspool_module *module = remote->exe ? NULL : unspool_space_module_at(target_space(remote->target), start);
    struct image *program = module ? module_image(module) : remote->exe;
    if (program)
        process_add_libraries(remote->target->processes, program, bias);
    return true;
}

static bool add_program_from_file(struct remote *remote, struct elf_headers *headers, uint64_t *bias)
{
    const char *path = remote->request->exe;
    elf_headers_of_image(remote->exe, headers);
    *bias = remote_program_bias(remote);
    struct remote_module *module =
        remote_add_module(remote, path, arch_wrap(remote->arch, linked_base(headers) + *bias));
    if (!module)
        return false;
    module->is_program = true;
    if (remote->is_bare_metal)
        return true;
    enum unspool_status status = unspool_space_add_file(target_space(remote->target), path, *bias);
    return status == UNSPOOL_OK || target_fail(remote->target, "cannot load %s: %s", path, unspool_status_text(status));
}

static bool add_program_from_memory(struct remote *remote, struct elf_headers *headers, uint64_t *bias)
{
    struct unspool_memory memory = remote_memory(remote);
    uint64_t address = remote->request->load_address.is_given
                           ? remote->request->load_address.value
                           : remote_auxv_value(remote, AT_PHDR) & ~(uint64_t)(SMALLEST_PAGE - 1);
    if (!address || elf_headers_read(&memory, address, headers) != STATUS_OK) {
        target_warn(remote->target, "the stub does not say what it is running: give --exe for names and tables");
        headers->count = 0;
        return true;
    }
    *bias = address - linked_base(headers);
    AUTO_BUFFER struct buffer path = {0};
    return add_library(remote, remote_program_path(remote, &path) ? path.data : "[program]", address);
}

bool remote_find_modules(struct remote *remote)
{
    __attribute__((cleanup(proc_maps_free))) struct proc_maps map = {0};
    if (fetch_memory_map(remote, &map))
        return add_memory_map(remote, &map);
    if (!remote_create_space(remote, remote->is_bare_metal ? UNSPOOL_SPACE_BARE_METAL : 0))
        return false;
    struct elf_headers headers;
    uint64_t bias = 0;
    return (remote->exe ? add_program_from_file : add_program_from_memory)(remote, &headers, &bias) &&
           (remote->is_bare_metal ? firmware_load(&remote->firmware, remote->exe, bias)
                                  : add_libraries(remote, &headers, bias));
}
