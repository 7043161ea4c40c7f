#include "target/files/served.h"

#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/path.h"
#include "target/files/finder.h"
#include "target/link_map.h"
#include "target/linux/proc.h"
#include "unwind/elf/build_id.h"
#include "unwind/modules/files.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static const struct proc_maps *maps_of(struct process *process)
{
    const struct target_ops *ops = process->target->ops;
    return ops->mappings ? ops->mappings(process) : NULL;
}

/* gdb finds the vDSO there, and `info proc mappings` reads it. */
static bool names_the_map(const struct process *process, const char *path)
{
    char of_process[32], of_thread[64];
    snprintf(of_process, sizeof of_process, "/proc/%d/maps", process->pid);
    snprintf(of_thread, sizeof of_thread, "/proc/%d/task/%d/maps", process->pid, process->pid);
    return strcmp(path, of_process) == 0 || strcmp(path, of_thread) == 0;
}

static int open_map(const struct proc_maps *maps)
{
    int fd = maps ? memfd_create("maps", MFD_CLOEXEC) : -1;
    for (size_t i = 0; fd >= 0 && i < maps->mappings.count; i++) {
        const struct unspool_mapping *mapping = &maps->mappings.items[i];
        const char *path = mapping->path ? mapping->path : "";
        dprintf(fd, "%08" PRIx64 "-%08" PRIx64 " %c%c%cp %08" PRIx64 " 00:00 0 %.*s\n", mapping->start, mapping->end,
                mapping->permissions & UNSPOOL_READ ? 'r' : '-', mapping->permissions & UNSPOOL_WRITE ? 'w' : '-',
                mapping->permissions & UNSPOOL_EXECUTE ? 'x' : '-', mapping->offset, (int)strcspn(path, "\n"), path);
    }
    return fd;
}

/* The dynamic linker's name for a library may differ from the kernel's by a symbolic link. */
static struct unspool_module *module_named(struct process *process, const char *path)
{
    AUTO_BUFFER struct buffer name = {0};
    if (process_program_path(process, &name) && strcmp(buffer_string(&name), path) == 0) {
        uint64_t headers = process_auxv_value(process, AT_PHDR);
        return headers ? space_module_at(process->space, headers) : unspool_space_module(process->space, 0);
    }
    struct link_cursor cursor = {0};
    uint64_t slot;
    bool has_list = link_map_slot(process, &slot) == STATUS_OK && link_map_begin(&cursor, process, slot) == STATUS_OK;
    for (struct link_entry entry; has_list && link_map_next(&cursor, &entry, &name);)
        if (strcmp(name.data, path) == 0)
            return space_module_at(process->space, entry.dynamic);
    struct unspool_module *module;
    for (size_t i = 0; (module = unspool_space_module(process->space, i)); i++)
        if (strcmp(module_path(module), path) == 0)
            break;
    return module;
}

static int open_module(struct process *process, struct unspool_module *module)
{
    struct unspool_module_info info;
    unspool_module_describe(module, &info);
    struct unspool_mapping whole = {.start = info.start, .end = info.end, .path = info.path};
    if (!module_image(module) || info.path[0] == '[')
        return -1;
    return process->accessors.open_file ? process->accessors.open_file(process->accessors.context, &whole)
                                        : open_regular_file(info.path);
}

static int open_mapped_data(struct process *process, const char *path)
{
    const struct proc_maps *maps = maps_of(process);
    for (size_t i = 0; maps && path[0] == '/' && i < maps->mappings.count; i++)
        if (maps->mappings.items[i].path && strcmp(maps->mappings.items[i].path, path) == 0)
            return process->accessors.open_file(process->accessors.context, &maps->mappings.items[i]);
    return -1;
}

/* Whether a section that starts with a file's name gives that of `path`. The rest of it is left in `link`. */
static bool links_to(struct image *image, const char *section, const char *path, struct cursor *link)
{
    struct span bytes;
    if (!image || image_section_bytes(image, image_section_named(image, section), &bytes) != STATUS_OK)
        return false;
    *link = cursor_make(bytes, false);
    return strcmp(path_base_name(cursor_string(link)), path_base_name(path)) == 0 && !link->failed;
}

static bool is_named_by_id(const char *path, struct span id)
{
    AUTO_BUFFER struct buffer hex = {0}, tail = {0};
    build_id_add_hex(&hex, id);
    if (hex.size < 4)
        return false;
    buffer_printf(&tail, "/.build-id/%.2s/%s.debug", hex.data, hex.data + 2);
    size_t length = strlen(path);
    return !tail.failed && length >= tail.size && strcmp(path + length - tail.size, tail.data) == 0;
}

/* Whether `path` names the module's debug file, or the one that dwz has made it share; and that file's build id. */
static bool names_debug_file(struct unspool_module *module, const char *path, struct span *id)
{
    struct image *image = module_image(module);
    struct cursor link;
    *id = image ? image_build_id(image) : (struct span){0};
    if (is_named_by_id(path, *id) || links_to(image, ".gnu_debuglink", path, &link))
        return true;
    if (!links_to(image, ".gnu_debugaltlink", path, &link) &&
        !(strstr(path, "/.dwz/") && links_to(module_debug_image(module, false), ".gnu_debugaltlink", path, &link)))
        return false;
    *id = cursor_take(&link, cursor_left(&link));
    return true;
}

static int open_debug_file(struct process *process, const char *path)
{
    struct unspool_module *module;
    struct wanted_file wanted = {.path = path};
    for (size_t i = 0; (module = unspool_space_module(process->space, i)); i++) {
        AUTO_CLOSE int fd = names_debug_file(module, path, &wanted.build_id)
                                ? file_finder_open_for_names(process->target, &wanted)
                                : -1;
        if (fd >= 0 && file_has_build_id(fd, wanted.build_id))
            return TAKE(fd, -1);
    }
    return -1;
}

int process_open_own_file(struct process *process, const char *path)
{
    struct unspool_module *module = module_named(process, path);
    int fd = names_the_map(process, path) ? open_map(maps_of(process))
             : module                     ? open_module(process, module)
                                          : open_mapped_data(process, path);
    if (fd < 0 && !module)
        fd = open_debug_file(process, path);
    errno = ENOENT;
    return fd;
}
