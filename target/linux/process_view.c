#include "target/linux/process_view.h"

#include "base/cleanup.h"
#include "unwind/elf/image.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static int compare_address(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct unspool_mapping *mapping = item;
    return address < mapping->start ? -1 : address >= mapping->end;
}

const struct unspool_mapping *process_mapping_at(const struct proc_maps *maps, uint64_t address)
{
    if (!maps->mappings.count)
        return NULL;
    return bsearch(&address, maps->mappings.items, maps->mappings.count, sizeof *maps->mappings.items, compare_address);
}

/* Reading ahead stops at the end of a mapping, so as to touch nothing else of the process. */
static size_t fetch(void *context, uint64_t address, void *bytes, size_t size)
{
    const struct process_view *view = context;
    const struct unspool_mapping *mapping = process_mapping_at(&view->maps, address);
    return tracee_memory_read(&view->memory, address, bytes,
                              mapping ? (size_t)MIN(size, mapping->end - address) : size);
}

bool process_view_open(struct process_view *view, pid_t tid)
{
    *view = (struct process_view){.cache.fetch = fetch};
    return tracee_memory_open(&view->memory, tid);
}

void process_view_close(struct process_view *view)
{
    tracee_memory_close(&view->memory);
    proc_maps_free(&view->maps);
    read_ahead_free(&view->cache);
}

void process_view_forget(struct process_view *view)
{
    read_ahead_forget(&view->cache);
}

PRINTF_LIKE(1) static int open_formatted(const char *format, ...)
{
    AUTO_BUFFER struct buffer path = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&path, format, arguments);
    va_end(arguments);
    return path.failed ? -1 : open_regular_file(path.data);
}

/* map_files needs a capability, and exe does not. */
int process_open_mapped_file(pid_t tid, const struct unspool_mapping *mapping)
{
    int fd = open_formatted("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start, mapping->end);
    AUTO_BUFFER struct buffer executable = {0};
    if (fd < 0 && proc_read_link(tid, "exe", &executable) && strcmp(executable.data, mapping->path) == 0)
        fd = open_formatted("/proc/%d/exe", tid);
    return fd;
}

static int open_file(void *context, const struct unspool_mapping *wanted)
{
    const struct process_view *view = context;
    const struct unspool_mapping *mapping =
        wanted->start < wanted->end ? process_mapping_at(&view->maps, wanted->start) : NULL;
    bool is_mapped = mapping && mapping->path;
    int fd = is_mapped ? process_open_mapped_file(view->memory.tid, mapping) : -1;
    if (fd < 0 && view->sysroot)
        fd = open_formatted("%s/%s", view->sysroot, wanted->path);

    /* A deleted file's path keeps its suffix here, so that its replacement is not taken for it. */
    const char *path = is_mapped ? mapping->path : wanted->path;
    if (fd < 0)
        fd = open_formatted("/proc/%d/root/%s", view->memory.tid, path);
    /* The map of a process under chroot has our own paths. */
    return fd < 0 && is_mapped ? open_regular_file(path) : fd;
}

struct unspool_accessors process_view_accessors(struct process_view *view)
{
    view->cache.context = view;
    return (struct unspool_accessors){
        .memory = {read_ahead_read, &view->cache}, .open_file = open_file, .context = view};
}

static bool has_mapping(const struct proc_maps *maps, const struct unspool_mapping *wanted)
{
    const struct unspool_mapping *found = process_mapping_at(maps, wanted->start);
    return found && found->start == wanted->start && found->end == wanted->end && found->offset == wanted->offset &&
           found->permissions == wanted->permissions &&
           strcmp(found->path ? found->path : "", wanted->path ? wanted->path : "") == 0;
}

/* A runtime names its map after its id in its own pid namespace, which is the last on the line. */
enum status process_add_perf_map(pid_t pid, struct unspool_space *space)
{
    AUTO_BUFFER struct buffer file = {0};
    const char *status = proc_read(pid, "status", &file) ? buffer_string(&file) : "";
    const char *label = strstr(status, "\nNStgid:") ? "\nNStgid:" : "\nTgid:";
    char *field = strstr(status, label);
    long id = pid;
    for (field = field ? field + strlen(label) : ""; *field == '\t';)
        id = strtol(field + 1, &field, 10);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%ld.map", id);
    return (enum status)unspool_space_add_perf_map(space, path);
}

static enum status apply_changes(const struct proc_maps *old, const struct proc_maps *new, struct unspool_space *space)
{
    for (size_t i = 0; i < old->mappings.count; i++) {
        const struct unspool_mapping *mapping = &old->mappings.items[i];
        if (!has_mapping(new, mapping))
            TRY((enum status)unspool_space_remove(space, mapping->start, mapping->end));
    }
    for (size_t i = 0; i < new->mappings.count; i++)
        if (!has_mapping(old, &new->mappings.items[i]))
            TRY((enum status)unspool_space_add_mapping(space, &new->mappings.items[i]));
    return STATUS_OK;
}

enum status process_view_update(struct process_view *view, struct unspool_space *space)
{
    process_view_forget(view);
    struct proc_maps fresh = {0};
    bool is_read = proc_read_maps(view->memory.tid, &fresh);
    if (!is_read || !fresh.mappings.count) {
        enum status status = is_read || errno == ENOENT || errno == ESRCH ? STATUS_ABSENT : STATUS_SYSTEM;
        proc_maps_free(&fresh);
        return status;
    }
    struct proc_maps old = view->maps;
    view->maps = fresh;
    enum status status = apply_changes(&old, &view->maps, space);
    if (status == STATUS_OK && !old.mappings.count)
        status = process_add_perf_map(view->memory.tid, space);
    proc_maps_free(&old);
    if (status != STATUS_OK)
        proc_maps_free(&view->maps); /* so that the next update adds everything again */
    return status;
}

bool process_view_still_has(const struct process_view *view, uint64_t address)
{
    const struct unspool_mapping *mapping = process_mapping_at(&view->maps, address);
    if (!mapping || !mapping->path || mapping->path[0] != '/')
        return true;
    char link[64];
    snprintf(link, sizeof link, "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
    AUTO_BUFFER struct buffer path = {0};
    return proc_read_link(view->memory.tid, link, &path) ? strcmp(path.data, mapping->path) == 0 : errno != ENOENT;
}

void process_view_distrust(struct process_view *view, struct range range)
{
    for (size_t i = 0; i < view->maps.mappings.count; i++)
        if (range_holds(range, view->maps.mappings.items[i].start))
            view->maps.mappings.items[i].permissions = UNSPOOL_AS_IN_FILE;
}

/* It then reads as empty, where address 0 would otherwise be an error. */
bool process_memory_is_stale(int fd)
{
    char byte;
    return pread(fd, &byte, 1, 0) == 0;
}

struct cpu file_cpu(int fd)
{
    uint8_t header[CPU_HEADER_SIZE];
    return fd >= 0 && pread(fd, header, sizeof header, 0) == sizeof header ? cpu_of_header(header) : (struct cpu){0};
}

struct cpu process_cpu(pid_t tid)
{
    AUTO_CLOSE int fd = proc_open(tid, "exe", O_RDONLY);
    return file_cpu(fd);
}

const struct unspool_arch *process_arch(pid_t tid)
{
    return cpu_arch(process_cpu(tid));
}

bool path_is_deleted(const char *path)
{
    static const char suffix[] = " (deleted)";
    size_t length = strlen(path);
    return length >= sizeof suffix && strcmp(path + length - strlen(suffix), suffix) == 0;
}
