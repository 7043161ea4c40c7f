#include "stub/packets/replaced.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "stub/host/system.h"
#include "target/debug/tracer.h"
#include "target/inspect.h"
#include "target/link_map.h"
#include "target/linux/process_view.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

enum {
    NO_SUCH_PID = 1000000000, /* above any that Linux gives, and leaves the real one legible */
};

/* A client reads each library when it first hears of it, so only those of its first list can have been replaced. */
struct suspects {
    pid_t pid;
    ARRAY(uint64_t) addresses;
    pid_t disguised; /* the process whose id lldb must not learn */
    bool owes_program;
};

static void release_suspects(void *state)
{
    free(((struct suspects *)state)->addresses.items);
}

static bool identify(pid_t viewer, const char *path, struct stat *status)
{
    AUTO_CLOSE int fd = system_open(viewer, path, O_PATH, 0);
    return fd >= 0 && fstat(fd, status) == 0;
}

/* A deploy may keep the old file and move a link. Under chroot, the two paths have different roots. */
static bool leads_elsewhere(pid_t tid, const char *path, const char *mapped_path)
{
    struct stat named, mapped;
    AUTO_BUFFER struct buffer root = {0};
    if (path[0] != '/' || strcmp(path, mapped_path) == 0 || !identify(tid, mapped_path, &mapped))
        return false;
    return (!identify(tid, path, &named) || named.st_ino != mapped.st_ino || named.st_dev != mapped.st_dev) &&
           proc_read_link(tid, "root", &root) && strcmp(root.data, "/") == 0;
}

static const struct unspool_mapping *find_replaced(pid_t tid, struct proc_maps *maps, uint64_t address,
                                                   const char *path)
{
    if (maps->mappings.count == 0 && !proc_read_maps(tid, maps))
        return NULL;
    const struct unspool_mapping *mapping = process_mapping_at(maps, address);
    bool is_replaced = mapping && mapping->path && mapping->path[0] == '/' &&
                       (path_is_deleted(mapping->path) || leads_elsewhere(tid, path, mapping->path));
    return is_replaced ? mapping : NULL;
}

static void warn(struct request *request, const char *path)
{
    AUTO_BUFFER struct buffer shown = {0};
    text_escape_terminal(&shown, path);
    target_warn(request->target,
                "the program runs %s, which is no longer the file of its name; a debugger can get it only "
                "from this server",
                buffer_string(&shown));
}

void program_check_path(struct request *request, const char *path)
{
    if (request->ops->start && path_is_deleted(path))
        warn(request, path);
}

static struct suspects *suspects_of(struct connection *connection)
{
    return connection_state(connection, sizeof(struct suspects), release_suspects);
}

static bool has_successor(const struct process *process)
{
    AUTO_BUFFER struct buffer name = {0};
    return proc_program_path(process_live_tid(process), &name) && access(name.data, F_OK) == 0;
}

bool program_disguise(struct request *request)
{
    struct connection *connection = request->connection;
    struct suspects *suspects = suspects_of(connection);
    AUTO_BUFFER struct buffer path = {0};
    if (suspects && !suspects->disguised && connection->dialect == DIALECT_LLDB && connection_is_local(connection) &&
        request->ops->start && request->process && process_program_path(request->process, &path) &&
        path_is_deleted(path.data) && has_successor(request->process)) {
        suspects->disguised = request->process->pid;
        suspects->owes_program = true;
        warn(request, path.data);
    }
    return suspects && suspects->disguised;
}

pid_t program_shown_pid(const struct request *request)
{
    const struct suspects *suspects = suspects_of(request->connection);
    pid_t pid = request->process->pid;
    return suspects && suspects->disguised == pid ? NO_SUCH_PID + pid : pid;
}

bool program_is_owed(struct connection *connection)
{
    const struct suspects *suspects = suspects_of(connection);
    return suspects && suspects->owes_program;
}

/* lldb takes the entry of a PIE for a library, and if it went would unload the addresses that it shares with a file
 * from the user. Any other becomes lldb's program, which unloads everything each time that it is listed. */
bool program_list_if_disguised(struct request *request, struct buffer *list)
{
    struct suspects *suspects = suspects_of(request->connection);
    struct loaded_headers headers;
    if (!suspects || suspects->disguised != request->process->pid)
        return false;
    if (loaded_program_headers(request->process, &headers) == STATUS_OK &&
        (suspects->owes_program || headers.load_bias))
        buffer_printf(list, "<library name=\"/proc/%d/exe\" lm=\"0x0\" l_addr=\"0x%" PRIx64 "\" l_ld=\"0x0\"/>",
                      process_live_tid(request->process), headers.load_bias);
    return TAKE(suspects->owes_program, false);
}

static bool is_suspect(const struct suspects *suspects, uint64_t address)
{
    for (size_t i = 0; i < suspects->addresses.count; i++)
        if (suspects->addresses.items[i] == address)
            return true;
    return false;
}

void library_check_path(struct library_check *check, uint64_t address, struct buffer *path)
{
    struct request *request = check->request;
    struct suspects *suspects = suspects_of(request->connection);
    if (!request->ops->start || !suspects)
        return;
    if (!TAKE(check->has_begun, true) && TAKE(suspects->pid, request->process->pid) != request->process->pid) {
        check->checks_all = true;
        suspects->addresses.count = 0;
    }
    const struct unspool_mapping *mapping =
        check->checks_all || is_suspect(suspects, address)
            ? find_replaced(process_live_tid(request->process), &check->maps, address, path->data)
            : NULL;
    if (!mapping)
        return;
    if (check->checks_all)
        request->reply->failed |= !ARRAY_ADD(&suspects->addresses, address);
    warn(request, mapping->path);
    buffer_truncate(path, 0);
    if (suspects->disguised == request->process->pid && path_is_deleted(mapping->path))
        buffer_printf(path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, process_live_tid(request->process),
                      mapping->start, mapping->end);
    else
        buffer_add_string(path, mapping->path);
}

void library_check_end(struct library_check *check)
{
    proc_maps_free(&check->maps);
}

/* lldb's platform asks on a connection of its own, so every client's processes count. */
static int open_deleted(const struct tracer *tracer, const char *path)
{
    __attribute__((cleanup(proc_maps_free))) struct proc_maps maps = {0};
    int fd = -1;
    for (size_t i = 0; i < tracer->targets.count; i++) {
        for (const struct process *process = tracer->targets.items[i]->processes; process; process = process->next) {
            pid_t tid = process_live_tid(process);
            bool is_read = fd < 0 && proc_read_maps(tid, &maps);
            for (size_t n = 0; is_read && fd < 0 && n < maps.mappings.count; n++)
                if (maps.mappings.items[n].path && strcmp(maps.mappings.items[n].path, path) == 0)
                    fd = process_open_mapped_file(tid, &maps.mappings.items[n]);
        }
    }
    return fd;
}

/* gdb opens the dynamic linker by the name in the program's headers, to put its own breakpoint there. */
static bool is_interpreter(struct process *process, const char *path)
{
    struct loaded_headers headers;
    struct loaded_segment segment;
    char name[PATH_MAX];
    size_t size = strlen(path) + 1;
    return loaded_program_headers(process, &headers) == STATUS_OK &&
           loaded_segment(process, &headers, PT_INTERP, &segment) == STATUS_OK && segment.file_size == size &&
           size <= sizeof name && process_read(process, segment.address, name, size) == size &&
           memcmp(name, path, size) == 0;
}

/* A gdb with no XML support reads the link map by itself, and so asks for each library by its old name. */
static uint64_t find_unlisted_library(const struct request *request, const char *path)
{
    const struct suspects *suspects = suspects_of(request->connection);
    struct link_cursor at;
    uint64_t slot;
    if (!suspects || suspects->pid != 0 || request->connection->dialect != DIALECT_GDB ||
        link_map_slot(request->process, &slot) != STATUS_OK || link_map_begin(&at, request->process, slot) != STATUS_OK)
        return 0;
    AUTO_BUFFER struct buffer name = {0};
    for (struct link_entry entry; link_map_next(&at, &entry, &name);)
        if (strcmp(name.data, path) == 0)
            return entry.dynamic;
    return 0;
}

bool replaced_file_open(const struct request *request, const char *path, int *fd)
{
    if (path_is_deleted(path))
        return (*fd = open_deleted(request->connection->server->tracer, path)) >= 0;
    struct process *process = request->process;
    if (!process)
        return false;
    uint64_t address =
        is_interpreter(process, path) ? process_auxv_value(process, AT_BASE) : find_unlisted_library(request, path);
    if (address == 0)
        return false;
    __attribute__((cleanup(proc_maps_free))) struct proc_maps maps = {0};
    pid_t tid = process_live_tid(process);
    const struct unspool_mapping *mapping = find_replaced(tid, &maps, address, path);
    *fd = mapping ? process_open_mapped_file(tid, mapping) : -1;
    if (mapping && *fd < 0)
        *fd = system_open(tid, mapping->path, O_RDONLY, 0);
    return mapping != NULL;
}
