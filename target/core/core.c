/* Opening a core, and finding the files that its program had loaded. */
#include "target/core/core.h"

#include "base/cleanup.h"
#include "base/path.h"
#include "target/auxv.h"
#include "target/core/spool.h"
#include "target/files/executable.h"
#include "target/files/finder.h"
#include "target/files/libraries.h"
#include "target/files/served.h"
#include "target/kinds.h"
#include "unwind/elf/build_id.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static uint64_t startup_value(const struct core *core, uint64_t type)
{
    return auxv_value(core->arch, core->notes.auxv, type);
}

static int compare_loads(const void *left, const void *right)
{
    const struct image_segment *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* The first page of each ELF file is in the core for this purpose. */
static struct build_id build_id_at(struct core *core, uint64_t header_address)
{
    return build_id_of_loaded(&(struct unspool_memory){read_ahead_read, &core->cache}, header_address);
}

/* The same build may be back at that path, and another will be found out by its id. For the caller to free. */
static char *without_deleted_mark(const char *path)
{
    static const char mark[] = " (deleted)";
    size_t length = strlen(path);
    bool is_marked = length > strlen(mark) && strcmp(path + length - strlen(mark), mark) == 0;
    return strndup(path, is_marked ? length - strlen(mark) : length);
}

static int open_file(void *context, const struct unspool_mapping *mapping)
{
    struct core *core = context;
    const struct target_request *request = core->target->request;
    AUTO_FREE char *path = without_deleted_mark(mapping->path);
    if (!path)
        return -1;
    bool is_executable = core->executable && strcmp(path, core->executable) == 0;
    struct build_id id = mapping->end ? build_id_at(core, mapping->start - mapping->offset) : (struct build_id){0};
    struct wanted_file wanted = {
        .path = path,
        .build_id = build_id_span(&id),
        .preferred = is_executable ? request->exe : NULL,
        .beside = request->core,
    };
    return file_finder_open(core->target, &wanted);
}

static bool open_image(struct core *core)
{
    enum status status = image_open(core->fd, &core->image);
    if (status == STATUS_CORRUPT)
        return target_fail(core->target, "%s is not a core: it is not an ELF file, or ends within its header",
                           core->name);
    if (status != STATUS_OK)
        return target_fail(core->target, "cannot read %s: %s", core->name, image_failure_text(status));
    const struct image_header *header = image_header(core->image);
    if (header->type != ET_CORE)
        return target_fail(core->target, "%s is not a core: it is %s", core->name,
                           header->type == ET_REL ? "an object file" : "an executable or a library");
    struct cpu cpu = cpu_of_image(core->image);
    core->arch = cpu_arch(cpu);
    return (core->arch && core->arch->linux_abi) ||
           target_fail(core->target, "%s is from %s, which unspool cannot unwind", core->name, cpu_name(cpu).text);
}

static bool read_segments(struct core *core)
{
    size_t count;
    const struct image_segment *segments = image_segments(core->image, &count);
    uint64_t size = image_file_size(core->image), whole_size = 0;
    enum status notes_status = STATUS_OK;
    for (const struct image_segment *segment = segments; count; segment++, count--) {
        if (segment->file_size)
            whole_size = MAX(whole_size, segment->offset + segment->file_size);
        if (segment->type == PT_NOTE && !core->notes.threads.count)
            core->arch = core_notes_arch(core->arch, image_segment_bytes(core->image, segment));
        if (segment->type == PT_NOTE && notes_status == STATUS_OK)
            notes_status = core_notes_read(&core->notes, core->arch, image_segment_bytes(core->image, segment));
        if (segment->type == PT_LOAD && segment->address + segment->memory_size > segment->address &&
            !ARRAY_ADD(&core->loads, *segment))
            return target_fail(core->target, "out of memory");
    }
    if (core->loads.count)
        qsort(core->loads.items, core->loads.count, sizeof *core->loads.items, compare_loads);

    if (notes_status == STATUS_NO_MEMORY)
        return target_fail(core->target, "out of memory");
    if (notes_status == STATUS_OVER_BUDGET)
        return target_fail(core->target, "%s has more than %d threads", core->name, TARGET_THREAD_LIMIT);
    if (!core->notes.threads.count && (size < whole_size || !whole_size))
        return target_fail(core->target, "%s is truncated: it ends before its list of threads", core->name);
    if (!core->notes.threads.count)
        return target_fail(core->target, "%s has no threads that can be read", core->name);
    if (size < whole_size)
        target_warn(core->target, "%s is truncated: it has %" PRIu64 " of %" PRIu64 " bytes", core->name, size,
                    whole_size);
    else if (notes_status != STATUS_OK)
        target_warn(core->target, "the notes of %s could not all be read: %s", core->name, status_text(notes_status));
    return true;
}

static bool add_mappings(struct core *core)
{
    struct unspool_space *space = target_space(core->target);
    enum unspool_status status = UNSPOOL_OK;
    for (size_t i = 0; i < core->loads.count && status == UNSPOOL_OK; i++) {
        const struct image_segment *load = &core->loads.items[i];
        bool is_vdso = load->address && load->address == startup_value(core, AT_SYSINFO_EHDR);
        status = unspool_space_add_mapping(space, &(struct unspool_mapping){.start = load->address,
                                                                            .end = load->address + load->memory_size,
                                                                            .permissions = core_permissions(load),
                                                                            .path = is_vdso ? "[vdso]" : NULL});
    }
    for (size_t i = 0; i < core->notes.files.count && status == UNSPOOL_OK; i++) {
        struct unspool_mapping file = core->notes.files.items[i];
        const struct image_segment *load = core_load_at(core, file.start);
        file.permissions = load ? core_permissions(load) : UNSPOOL_AS_IN_FILE;
        status = unspool_space_add_mapping(space, &file);
    }
    return status == UNSPOOL_OK ||
           target_fail(core->target, "cannot map %s: %s", core->name, unspool_status_text(status));
}

/* Whether the file could be what the kernel loaded, going by the auxiliary vector alone. */
static bool fits_startup(const struct core *core, const struct image *image)
{
    const struct image_header *header = image_header(image);
    uint64_t bias = startup_value(core, AT_ENTRY) - header->entry;
    size_t count;
    image_segments(image, &count);
    return cpu_is(cpu_of_image(image), core->arch) &&
           (!startup_value(core, AT_ENTRY) ||
            (count == startup_value(core, AT_PHNUM) && (header->type == ET_DYN ? bias % SMALLEST_PAGE : bias) == 0));
}

/* Another build of the same program is a matter for a warning, and leaves the rest of the trace worth having. */
static bool check_given_executable(struct core *core, uint64_t header_address)
{
    const char *path = core->target->request->exe;
    if (!path)
        return true;
    struct image *image;
    if (!executable_open(core->target, path, &image))
        return false;
    struct build_id id = build_id_at(core, header_address);
    bool matches = id.size ? build_ids_are_equal(image_build_id(image), build_id_span(&id)) : fits_startup(core, image);
    image_close(image);
    const char *own = core->executable ? core->executable : "another program";
    if (!matches && strcmp(path_base_name(path), path_base_name(own)) != 0)
        return target_fail(core->target, "%s does not match %s, which is a core of %s", path, core->name, own);
    if (!matches)
        target_warn(core->target, "%s does not match the build that made %s, so it is not used", path, core->name);
    return true;
}

/* After `ld.so PROGRAM` the kernel's records are of the linker, and the program is one more file that it mapped. */
static bool find_program_under_linker(struct core *core)
{
    const char *path = core->target->request->exe;
    struct image *image;
    if (!path || startup_value(core, AT_BASE) || image_open_path(path, &image) != STATUS_OK)
        return false;
    for (size_t i = 0; i < core->notes.files.count && !core->executable && image_section_named(image, ".interp"); i++) {
        const struct unspool_mapping *file = &core->notes.files.items[i];
        struct build_id id = file->offset == 0 ? build_id_at(core, file->start) : (struct build_id){0};
        if (image_build_id(image).size ? build_ids_are_equal(image_build_id(image), build_id_span(&id))
                                       : strcmp(path_base_name(path), path_base_name(file->path)) == 0)
            core->executable = without_deleted_mark(file->path);
    }
    image_close(image);
    return core->executable;
}

static bool use_file_list(struct core *core)
{
    if (find_program_under_linker(core))
        return true;
    uint64_t header_address = 0;
    for (size_t i = 0; i < core->notes.files.count && !core->executable; i++) {
        const struct unspool_mapping *file = &core->notes.files.items[i];
        if (!range_holds((struct range){file->start, file->end}, startup_value(core, AT_PHDR)))
            continue;
        core->executable = without_deleted_mark(file->path);
        header_address = file->start - file->offset;
    }
    return check_given_executable(core, header_address);
}

/* qemu-user lists no files, so the program's own records must lead to them. */
static bool use_link_map(struct core *core)
{
    struct target *target = core->target;
    const char *command = core->notes.command;
    AUTO_BUFFER struct buffer path = {0};
    if (process_read_path(target->processes, startup_value(core, AT_EXECFN), &path) == STATUS_OK)
        core->executable = strdup(buffer_string(&path));
    else
        core->executable =
            target->request->exe ? strdup(target->request->exe) : strndup(command, strcspn(command, " "));
    if (!core->executable)
        return target_fail(core->target, "out of memory");
    if (!check_given_executable(core, startup_value(core, AT_PHDR) - startup_value(core, AT_PHDR) % SMALLEST_PAGE))
        return false;

    struct image *image;
    AUTO_CLOSE int fd = open_file(core, &(struct unspool_mapping){.path = core->executable});
    if (fd < 0 || image_open(fd, &image) != STATUS_OK) {
        target_warn(target, "cannot find the executable '%s'; name it with --exe", core->executable);
        return true;
    }
    uint64_t bias = startup_value(core, AT_ENTRY) ? startup_value(core, AT_ENTRY) - image_header(image)->entry : 0;
    if (fits_startup(core, image) && unspool_space_add_file(target_space(target), core->executable, bias) == UNSPOOL_OK)
        process_add_libraries(target->processes, image, bias);
    else
        target_warn(target, "%s does not match the program that made %s, so it is not used", core->executable,
                    core->name);
    image_close(image);
    return true;
}

static bool read_auxv(const struct process *process, struct buffer *out)
{
    const struct core *core = process->target->context;
    buffer_add(out, core->notes.auxv.data, core->notes.auxv.size);
    errno = ENOENT;
    return core->notes.auxv.size > 0;
}

/* QEMU records the name that the program was started by, which may be relative. */
static bool read_program_path(const struct process *process, struct buffer *out)
{
    struct core *core = process->target->context;
    errno = ENOENT;
    if (!core->executable)
        return false;
    AUTO_CLOSE int fd =
        core->executable[0] == '/' ? -1 : open_file(core, &(struct unspool_mapping){.path = core->executable});
    char link[32];
    snprintf(link, sizeof link, "fd/%d", fd);
    if (fd < 0 || !proc_read_link(getpid(), link, out))
        buffer_add_string(out, core->executable);
    return true;
}

static void destroy(struct target *target)
{
    struct core *core = target->context;
    core_notes_free(&core->notes);
    read_ahead_free(&core->cache);
    image_close(core->image);
    cleanup_close(&core->fd);
    cleanup_close(&core->open_fd);
    proc_maps_free(&core->maps);
    free(core->loads.items);
    free(core->executable);
    free(core->variant);
    free(core);
}

/* One that was given, or NULL. */
static const char *firmware_option(const struct target_request *request)
{
    const struct {
        bool is_given;
        const char *name;
    } options[] = {
        {request->memory.count, "--memory"},
        {request->registers.count, "--set-register"},
        {request->register_file, "--registers FILE"},
        {request->roms.count, "--rom"},
        {request->rtos, "--rtos"},
        {request->arch, "--arch"},
        {request->load_address.is_given, "--load-address"},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (options[i].is_given)
            return options[i].name;
    return NULL;
}

bool core_target_open(struct target *target)
{
    static const struct target_ops ops = {
        .noun = "a core",
        .read = core_read,
        .read_register = core_read_register,
        .thread_pointer = core_thread_pointer,
        .siginfo = core_siginfo,
        .auxv = read_auxv,
        .program_path = read_program_path,
        .mappings = core_mappings,
        .open_path = process_open_own_file,
        .close = destroy,
    };
    const char *path = target->request->core, *name = strcmp(path, "-") == 0 ? "standard input" : path;
    AUTO_CLOSE int fd = spool_open(target, path, name);
    enum status crash = fd < 0 ? STATUS_SYSTEM : crash_target_open(target, fd, name);
    if (crash != STATUS_ABSENT)
        return crash == STATUS_OK;
    const char *misfit = firmware_option(target->request);
    if (misfit)
        return target_fail(target, "%s applies to a firmware's crash dump, and %s is none", misfit, name);
    struct core *core = calloc(1, sizeof *core);
    if (!core)
        return target_fail(target, "out of memory");
    *core = (struct core){.target = target,
                          .name = name,
                          .fd = TAKE(fd, -1),
                          .open_fd = -1,
                          .cache = {.fetch = core_fetch, .context = core}};
    target->context = core;
    target->ops = &ops;

    struct unspool_accessors accessors = {
        .memory = {read_ahead_read, &core->cache}, .open_file = open_file, .context = core};
    bool is_open = open_image(core) && read_segments(core) && core_add_threads(core) &&
                   process_create_space(target->processes, core->arch, &accessors, UNSPOOL_SPACE_ALL_MAPPED) &&
                   core_describe_cpu(core) && add_mappings(core) && process_name_generated_code(target->processes) &&
                   (core->notes.files.count ? use_file_list(core) : use_link_map(core));
    if (is_open && !core->notes.files.count)
        core_restore_modes(core);
    return is_open;
}
