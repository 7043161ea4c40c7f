#include "stub/companions/files.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/path.h"
#include "stub/log.h"
#include "unwind/modules/files.h"
#include "unwind/synthesis/formats.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
    PATIENCE_MS = 500, /* gdb waits two seconds for each byte of a reply */
    DOWNLOAD_LIMIT = 4096,
    TAIL_SIZE = 8 << 10,
};

/* lldb keeps what it downloads, so this outlives its connections. It holds the hashes of files' base names. */
static struct map downloads;

struct progress {
    struct connection *connection;
    int64_t deadline;
};

static void keep_client_waiting(void *context)
{
    struct progress *progress = context;
    if (clock_ms() < progress->deadline)
        return;
    connection_ask_for_patience(progress->connection);
    progress->deadline = clock_ms() + PATIENCE_MS;
}

static void note_covered(void *context, struct range bytes, const struct row *row, bool begins)
{
    struct companion *companion = context;
    range_array *covered = &companion->covered;
    (void)row, (void)begins;
    if (covered->count && covered->items[covered->count - 1].end == bytes.start)
        covered->items[covered->count - 1].end = bytes.end;
    else
        companion->bytes.failed |= !ARRAY_ADD(covered, bytes);
}

static bool write_all(int fd, const struct buffer *bytes)
{
    ssize_t count = 0;
    for (size_t done = 0; done < bytes->size && count >= 0; done += (size_t)count)
        count = write(fd, bytes->data + done, bytes->size - done);
    return fd >= 0 && count >= 0;
}

static bool make_directory(struct companions *companions)
{
    const char *temporary = getenv("TMPDIR");
    AUTO_BUFFER struct buffer pattern = {0};
    buffer_printf(&pattern, "%s/unspool-XXXXXX", temporary && temporary[0] == '/' ? temporary : "/tmp");
    if (!companions->directory && !pattern.failed && mkdtemp(pattern.data))
        companions->directory = TAKE(pattern.data, NULL);
    return companions->directory;
}

static void remove_parent(char *path)
{
    *strrchr(path, '/') = '\0';
    rmdir(path);
}

/* The file has its module's name, which is what lldb shows in a frame. */
static bool store_for_lldb(struct companions *companions, struct companion *companion)
{
    AUTO_BUFFER struct buffer path = {0};
    if (!make_directory(companions))
        return false;
    buffer_printf(&path, "%s/%zu", companions->directory, companions->list.count);
    if (path.failed || mkdir(path.data, 0700) != 0)
        return false;
    buffer_printf(&path, "/%s", path_base_name(companion->original));
    if (path.failed)
        return false;
    AUTO_CLOSE int fd = open(path.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (write_all(fd, &companion->bytes)) {
        buffer_free(&companion->bytes);
        return (companion->path = TAKE(path.data, NULL));
    }
    unlink(path.data);
    remove_parent(path.data);
    return false;
}

static bool store_for_gdb(const struct companions *companions, const struct synthesis *synthesis,
                          struct companion *companion)
{
    companion->load_bias = synthesis->bias;
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "/[unspool]/%s.tables.%zu", path_base_name(companion->original), companions->list.count + 1);
    companion->path = path.failed ? NULL : TAKE(path.data, NULL);
    return companion->path && write_companion(synthesis, companion->text_address, &companion->bytes) == STATUS_OK;
}

/* gdb takes two libraries whose code starts at one address to be the same. */
static void place(const struct companions *companions, struct unspool_module *module, struct companion *companion)
{
    companion->text_address = module_layout(module)->text.start + 1;
    for (size_t i = 0; i < companions->list.count; i++)
        companion->text_address += companions->list.items[i].module == companion->module;
}

bool companion_file_make(struct connection *connection, struct process *process, struct unspool_module *module,
                         const struct synthesis_scope *scope, const char *debug_path, struct companion *companion)
{
    struct companions *companions = companions_of(connection);
    struct progress progress = {connection, clock_ms() + PATIENCE_MS};
    struct synthesis_scope watched = scope ? *scope : (struct synthesis_scope){0};
    watched.progress = keep_client_waiting;
    watched.context = &progress;
    AUTO_SYNTHESIS struct synthesis synthesis;
    if (synthesis_make(process->space, module, &watched, &synthesis) != STATUS_OK)
        return false;
    synthesis_list_rows(&synthesis, (struct row_sink){note_covered, NULL, companion});
    companion->original = strdup(module_path(module));
    if (companion->covered.count == 0 || companion->bytes.failed || !companion->original)
        return false;
    place(companions, module, companion);
    if (debug_path)
        return synthesis_discover(&synthesis) == STATUS_OK &&
               write_debug_file(&synthesis, &companion->bytes) == STATUS_OK && (companion->path = strdup(debug_path));
    if (connection->dialect == DIALECT_LLDB)
        return synthesis_discover(&synthesis) == STATUS_OK &&
               write_stand_in(&synthesis, &companion->bytes) == STATUS_OK && store_for_lldb(companions, companion);
    return store_for_gdb(companions, &synthesis, companion);
}

bool companion_file_of_rows(struct connection *connection, struct unspool_module *module, const char *name,
                            const struct given_row *rows, size_t count, struct companion *companion)
{
    struct companions *companions = companions_of(connection);
    struct synthesis synthesis = {.arch = connection->target->processes->cpu.arch,
                                  .module = module,
                                  .headers = module_headers(module),
                                  .image = module_image(module),
                                  .given = rows,
                                  .given_count = count};
    companion->original = strdup("exceptions");
    place(companions, module, companion);
    if (!synthesis.headers || !companion->original)
        return false;
    if (connection->dialect == DIALECT_LLDB)
        return write_lone_function(&synthesis, name, &companion->bytes) == STATUS_OK &&
               store_for_lldb(companions, companion);
    return store_for_gdb(companions, &synthesis, companion);
}

void companion_free(struct companion *companion)
{
    free(companion->path);
    free(companion->original);
    free(companion->covered.items);
    buffer_free(&companion->bytes);
}

void companion_files_remove(struct companions *companions)
{
    for (size_t i = 0; companions->directory && i < companions->list.count; i++) {
        unlink(companions->list.items[i].path);
        remove_parent(companions->list.items[i].path);
    }
    if (companions->directory)
        rmdir(companions->directory);
    free(companions->directory);
}

/* Linkers and strip end a file with the names of its sections, and then their headers. */
bool module_names_section(struct unspool_module *module, const char *name)
{
    if (module_image(module))
        return image_section_named(module_image(module), name);
    char tail[TAIL_SIZE];
    struct stat status;
    AUTO_CLOSE int fd = module_open_file(module);
    if (fd < 0 || fstat(fd, &status) != 0)
        return false;
    ssize_t size = pread(fd, tail, sizeof tail, MAX(status.st_size - (off_t)sizeof tail, 0));
    return size > 0 && memmem(tail, (size_t)size, name, strlen(name) + 1);
}

struct unspool_module *program_module(struct process *process)
{
    uint64_t entry = process_auxv_value(process, AT_ENTRY);
    struct unspool_module_info info = {.start = entry};
    if (!entry && unspool_space_module(process->space, 0))
        unspool_module_describe(unspool_space_module(process->space, 0), &info);
    return space_module_at(process->space, info.start);
}

/* The link map and the memory map may reach one file by different directories, and by a link with a shorter name. */
static uint64_t name_key(const char *path)
{
    char real[PATH_MAX];
    const char *name = path_base_name(realpath(path, real) ? real : path);
    return hash_bytes(0, name, strlen(name));
}

void companion_note_download(const struct connection *connection, const char *path)
{
    if (connection->dialect == DIALECT_LLDB && downloads.count < DOWNLOAD_LIMIT &&
        !map_put(&downloads, name_key(path), &downloads))
        log_debug("out of memory");
}

/* lldb downloads only a file that it has no copy of, and so no debug information for. */
static bool was_downloaded(const char *path)
{
    return map_get(&downloads, name_key(path));
}

bool companion_suits_lldb(struct connection *connection, struct process *process, struct unspool_module *module,
                          bool is_small_enough)
{
    struct companions *companions = companions_of(connection);
    const char *path = module_path(module);
    if (module_debug_image(module, false) || module_names_section(module, ".debug_info") ||
        (module == program_module(process) && companions->inquiry != INQUIRY_CLIENT_HAS_NO_MORE))
        return false;
    if (is_small_enough && (connection_is_local(connection) || was_downloaded(path)))
        return true;
    uint64_t key = name_key(path);
    if (!map_get(&companions->verdicts, key) && map_put(&companions->verdicts, key, companions))
        log_notice("%s lacks unwind tables. After `unspool synthesize %s -o tables`, lldb loads them with: "
                   "target symbols add -s %s tables",
                   path, path_base_name(path), path_base_name(path));
    return false;
}

static int open_bytes(const struct buffer *bytes)
{
    AUTO_CLOSE int fd = memfd_create("tables", MFD_CLOEXEC);
    /* Linux before 3.17 has no such call. */
    char name[] = "/tmp/unspool-XXXXXX";
    if (fd < 0 && errno == ENOSYS && (fd = mkostemp(name, O_CLOEXEC)) >= 0)
        unlink(name);
    return fd >= 0 && write_all(fd, bytes) ? TAKE(fd, -1) : -1;
}

/* An lldb that has to fetch a stand-in is elsewhere, and may well have a better file. */
static int open_companion(const struct companion *companion, int flags)
{
    bool is_hidden = !companion->bytes.size && !was_downloaded(companion->original);
    errno = is_hidden ? ENOENT : EROFS;
    if (is_hidden || (flags & ~(O_NOFOLLOW | O_PATH)) != O_RDONLY)
        return -1;
    return companion->bytes.size ? open_bytes(&companion->bytes) : open_regular_file(companion->path);
}

bool companion_file_open(struct connection *asker, const char *path, int flags, int *fd)
{
    /* lldb's platform reads files over a connection of its own. */
    for (struct connection *connection = asker->server->connections; connection; connection = connection->next) {
        bool is_shared = asker->dialect == DIALECT_LLDB && connection->dialect == DIALECT_LLDB;
        const struct companions *companions = connection == asker || is_shared ? companions_of(connection) : NULL;
        for (size_t i = 0; companions && i < companions->list.count; i++) {
            if (strcmp(companions->list.items[i].path, path) == 0) {
                *fd = open_companion(&companions->list.items[i], flags);
                return true;
            }
        }
    }
    return false;
}
