/* Finding the file behind a module: --exe, the sysroot, this machine's copy if it is the same, or the board's own. */
#include "target/remote/remote.h"

#include "base/cleanup.h"
#include "base/path.h"
#include "target/files/finder.h"
#include "unwind/elf/build_id.h"

#include <string.h>
#include <sys/mman.h>

struct remote_module *remote_add_module(struct remote *remote, const char *path, uint64_t header_address)
{
    AUTO_FREE char *copy = strdup(path);
    struct remote_module *module = copy ? ARRAY_PUSH(&remote->modules) : NULL;
    if (module)
        *module = (struct remote_module){.path = TAKE(copy, NULL), .header_address = header_address};
    else
        target_fail(remote->target, "out of memory");
    return module;
}

struct remote_module *remote_module_at(const struct remote *remote, uint64_t header_address)
{
    for (size_t i = 0; i < remote->modules.count; i++)
        if (remote->modules.items[i].header_address == header_address)
            return &remote->modules.items[i];
    return NULL;
}

void remote_forget_modules(struct remote *remote)
{
    while (remote->modules.count > 0)
        free(remote->modules.items[--remote->modules.count].path);
}

static int open_in_sysroot(const struct remote *remote, const char *path)
{
    AUTO_BUFFER struct buffer full = {0};
    errno = ENOENT;
    if (!remote->request->sysroot)
        return -1;
    buffer_printf(&full, "%s/%s", remote->request->sysroot, path);
    int fd = open_regular_file(buffer_string(&full));
    if (fd >= 0 || !strstr(path, ".so"))
        return fd;
    /* A cross compiler's sysroot keeps in one folder what a board spreads over several. */
    buffer_truncate(&full, 0);
    buffer_printf(&full, "%s/lib/%s", remote->request->sysroot, path_base_name(path));
    return open_regular_file(buffer_string(&full));
}

int remote_open_local_copy(struct remote *remote, const struct remote_module *module)
{
    struct wanted_file wanted = {module->path, build_id_span(&module->build_id), remote->request->exe, NULL};
    AUTO_CLOSE int fd = module->build_id.size ? file_finder_open(remote->target, &wanted) : -1;
    if (fd < 0 || !file_has_build_id(fd, wanted.build_id))
        return -1;
    remote->has_local_module = true;
    return TAKE(fd, -1);
}

int remote_fetch_file(struct remote *remote, const char *path)
{
    errno = ENOENT;
    if (remote->lacks_file_access)
        return -1;
    AUTO_CLOSE int copy = memfd_create("remote file", MFD_CLOEXEC);
    if (copy < 0)
        return -1;
    enum status status = rsp_fetch_file(&remote->client, path, copy);
    if (status == STATUS_UNSUPPORTED)
        remote_do_without_files(remote);
    if (status == STATUS_OVER_BUDGET)
        target_warn(remote->target, "cannot fetch %s: %s", path, remote->client.excess);
    remote_report_loss(remote);
    errno = status == STATUS_ABSENT || status == STATUS_UNSUPPORTED ? ENOENT : EIO;
    return status == STATUS_OK && lseek(copy, 0, SEEK_SET) == 0 ? TAKE(copy, -1) : -1;
}

static int fetch_from_process(struct remote *remote, const char *path)
{
    if (!remote->lacks_file_access && remote->target->processes->pid && !TAKE(remote->has_chosen_file_system, true))
        rsp_use_files_of(&remote->client, (uint64_t)remote->target->processes->pid);
    return remote_fetch_file(remote, path);
}

/* Whether --exe was meant for this module. */
static bool is_program(struct remote *remote, const struct remote_module *module)
{
    if (!remote->exe || module->is_program)
        return remote->exe;
    struct span id = image_build_id(remote->exe);
    for (const struct remote_module *other = remote->modules.items;
         other < remote->modules.items + remote->modules.count; other++)
        if (other->is_program || build_ids_are_equal(id, build_id_span(&other->build_id)))
            return other == module;
    AUTO_BUFFER struct buffer path = {0};
    return remote_program_path(remote, &path) && strcmp(path.data, module->path) == 0;
}

/* A file that the user gave is opened even if it is another build, so that the space says so. */
static int open_module(struct remote *remote, struct remote_module *module)
{
    struct unspool_memory memory = remote_memory(remote);
    if (!remote->is_bare_metal && !module->build_id.size)
        module->build_id = build_id_of_loaded(&memory, module->header_address);
    if (is_program(remote, module))
        return open_regular_file(remote->request->exe);
    int fd = remote_open_local_copy(remote, module);
    if (fd >= 0)
        return fd;
    if ((fd = open_in_sysroot(remote, module->path)) >= 0)
        return fd;
    if ((fd = fetch_from_process(remote, module->path)) >= 0) {
        remote->has_fetched_module = true;
        return fd;
    }
    /* With a build id, this machine's file was tried already. */
    return module->build_id.size == 0 && remote->lacks_file_access ? open_regular_file(module->path) : -1;
}

int remote_open_file(void *context, const struct unspool_mapping *mapping)
{
    struct remote *remote = context;
    for (size_t i = 0; i < remote->modules.count; i++)
        if (strcmp(remote->modules.items[i].path, mapping->path) == 0)
            return open_module(remote, &remote->modules.items[i]);
    /* A perf map can only be the target's. Any other file is checked against the target before it is used. */
    if (strncmp(mapping->path, "/tmp/perf-", strlen("/tmp/perf-")) == 0)
        return fetch_from_process(remote, mapping->path);
    int fd = open_in_sysroot(remote, mapping->path);
    if (fd < 0 && (remote->has_fetched_module || !remote->has_local_module))
        fd = fetch_from_process(remote, mapping->path);
    return fd >= 0 ? fd : open_regular_file(mapping->path);
}
