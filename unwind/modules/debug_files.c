#include "unwind/modules/debug_files.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "unwind/elf/build_id.h"
#include "unwind/modules/debuginfod.h"
#include "unwind/modules/internal.h"

#include <elf.h>
#include <string.h>

#if defined(HAVE_LIBDEFLATE)
#include <libdeflate.h>
#define CRC32 libdeflate_crc32
#elif defined(HAVE_ZLIB)
#include <zlib.h>
#define CRC32 crc32_z
#endif

enum {
    CRC_STEP = 256 << 10,
};

static const char system_directory[] = "/usr/lib/debug";

enum verdict {
    VERDICT_MATCH,
    VERDICT_MISMATCH,
    VERDICT_USELESS,
};

struct search {
    struct unspool_module *module;
    enum verdict (*judge)(const struct search *search, struct image *image);
    struct span id; /* a build id, or a supplement's checksum */
    bool has_crc;
    uint32_t crc;
    bool (*accept)(void *context, struct image *image);
    void *context;

    struct image *found;
    struct buffer path; /* of the latest candidate */
    enum side side;
};

void debug_files_observe(struct unspool_module *module, const struct unspool_download_observer *observer)
{
    module->download_observer = observer;
}

static const char *const *debug_directories(const struct search *search)
{
    return search->module->access->options.debug_dirs;
}

static struct cursor section_cursor(struct image *image, const char *name)
{
    struct span bytes = {0};
    if (!image || image_section_bytes(image, image_section_named(image, name), &bytes) != STATUS_OK)
        return (struct cursor){.failed = true};
    return cursor_make(bytes, image_header(image)->big_endian);
}

static int directory_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

static void consider(struct search *search, int descriptor)
{
    AUTO_CLOSE int fd = descriptor;
    struct image *image;
    if (fd < 0 || image_open(fd, &image) != STATUS_OK)
        return;
    module_use_image(search->module, image);
    enum verdict verdict = search->judge(search, image);
    if (verdict == VERDICT_MATCH) {
        search->found = image;
        return;
    }
    if (verdict == VERDICT_MISMATCH)
        module_warn(search->module, "%s does not match the build of %s, so it is not used", search->path.data,
                    search->module->path);
    image_close(image);
}

/* Does nothing once a file has been found. */
PRINTF_LIKE(3) static void try_path(struct search *search, enum side side, const char *format, ...)
{
    if (search->found)
        return;
    buffer_truncate(&search->path, 0);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&search->path, format, arguments);
    va_end(arguments);
    if (search->path.failed || !search->path.size)
        return;
    search->side = side;
    consider(search, side == SIDE_HOST ? open_regular_file(search->path.data)
                                       : access_open_path(search->module->access, search->path.data));
}

static void try_build_id(struct search *search)
{
    AUTO_BUFFER struct buffer hex = {0};
    build_id_add_hex(&hex, (struct span){search->id.data, MIN(search->id.size, IMAGE_BUILD_ID_LIMIT)});
    if (hex.failed || hex.size < 4)
        return;
    for (const char *const *directory = debug_directories(search); *directory; directory++) {
        try_path(search, SIDE_HOST, "%s/.build-id/%.2s/%s.debug", *directory, hex.data, hex.data + 2);
        try_path(search, SIDE_HOST, "%s/.build-id/%.2s/%s", *directory, hex.data, hex.data + 2);
        try_path(search, SIDE_HOST, "%s/%s/debuginfo", *directory, hex.data);
    }
    try_path(search, SIDE_TARGET, "%s/.build-id/%.2s/%s.debug", system_directory, hex.data, hex.data + 2);
    try_path(search, SIDE_HOST, "%s/.build-id/%.2s/%s.debug", system_directory, hex.data, hex.data + 2);
}

static void try_debug_directories(struct search *search, const char *name, const char *suffix)
{
    for (const char *const *directory = debug_directories(search); *directory; directory++)
        try_path(search, SIDE_HOST, "%s/%s%s", *directory, name + directory_length(name), suffix);
}

/* Tries `name` relative to the module, and to its debug file. */
static void try_beside(struct search *search, const char *name)
{
    const char *debug_path = search->module->debug_path;
    if (debug_path)
        try_path(search, search->module->debug_side, "%.*s%s", directory_length(debug_path), debug_path, name);
    try_path(search, SIDE_TARGET, "%.*s%s", directory_length(search->module->path), search->module->path, name);
    try_path(search, SIDE_HOST, "%.*s%s", directory_length(search->module->path), search->module->path, name);
}

static void try_download(struct search *search)
{
    if (search->found)
        return;
    buffer_truncate(&search->path, 0);
    buffer_add_string(&search->path, "the download");
    search->side = SIDE_HOST;
    if (!search->path.failed)
        consider(search, debuginfod_fetch(DEBUGINFOD_DEBUG_FILE, search->id, search->module->path,
                                          search->module->download_observer));
}

static struct search search_begin(struct unspool_module *module)
{
    return (struct search){.module = module, .id = {module->build_id, module->build_id_size}};
}

static struct image *search_end(struct search *search)
{
    buffer_free(&search->path);
    return search->found;
}

static enum verdict judge_crc(const struct search *search, const struct image *image)
{
#ifdef CRC32
    AUTO_FREE uint8_t *bytes = malloc(CRC_STEP);
    uint32_t crc = 0;
    for (uint64_t done = 0, step; done < image_file_size(image); done += step) {
        step = MIN(image_file_size(image) - done, CRC_STEP);
        if (!bytes || !image_read(image, done, bytes, (size_t)step))
            return VERDICT_USELESS;
        crc = (uint32_t)CRC32(crc, bytes, (size_t)step);
    }
    return crc == search->crc ? VERDICT_MATCH : VERDICT_MISMATCH;
#else
    (void)search, (void)image;
    return VERDICT_USELESS;
#endif
}

static enum verdict judge_debug_file(const struct search *search, struct image *image)
{
    /* A link may lead back to the module's own file. */
    struct image *own = module_image(search->module);
    bool adds_symbols = image_section_of_type(image, SHT_SYMTAB) && !(own && image_section_of_type(own, SHT_SYMTAB));
    if (!adds_symbols && !image_section_named(image, ".debug_info") && !image_section_named(image, ".debug_frame"))
        return VERDICT_USELESS;
    if (search->id.size)
        return build_ids_are_equal(image_build_id(image), search->id) ? VERDICT_MATCH : VERDICT_MISMATCH;
    return search->has_crc ? judge_crc(search, image) : VERDICT_USELESS;
}

/* .gnu_debuglink holds a file name, padding to four bytes, and a CRC of that file. */
static void try_debug_link(struct search *search)
{
    struct cursor link = section_cursor(module_image(search->module), ".gnu_debuglink");
    const char *name = cursor_string(&link);
    cursor_take(&link, -link.offset % 4);
    search->crc = cursor_u32(&link);
    if (link.failed)
        return;
    search->has_crc = true;
    const char *path = search->module->path;
    int length = directory_length(path);
    try_debug_directories(search, name, "");
    for (const char *const *directory = debug_directories(search); *directory; directory++)
        try_path(search, SIDE_HOST, "%s/%.*s%s", *directory, length, path, name);
    try_beside(search, name);
    try_path(search, SIDE_TARGET, "%.*s.debug/%s", length, path, name);
    try_path(search, SIDE_TARGET, "%s/%.*s%s", system_directory, length, path, name);
}

static void find_debug_file(struct unspool_module *module, bool download)
{
    struct search search = search_begin(module);
    search.judge = judge_debug_file;
    try_build_id(&search);
    try_debug_link(&search);
    try_debug_directories(&search, module->path, ".debug");
    try_debug_directories(&search, module->path, "");
    if (download)
        try_download(&search);
    if (search.found) {
        module->debug_path = TAKE(search.path.data, NULL);
        module->debug_side = search.side;
    }
    module->debug_image = search_end(&search);
}

/* Whichever of two modules of one file has the debug file lends it to the other. */
static void share_debug_file(const struct unspool_module *from, struct unspool_module *to)
{
    if (!from || !to || !from->debug_image || to->debug_image || to->prepared)
        return;
    to->debug_image = image_retain(from->debug_image);
    to->debug_path = from->debug_path ? strdup(from->debug_path) : NULL;
    to->debug_side = from->debug_side;
}

struct image *module_debug_image(struct unspool_module *module, bool download)
{
    bool *searched = download ? &module->searched_remotely : &module->searched_locally;
    if (!module->debug_image && !*searched && module->origin != HEADERS_NONE) {
        *searched = module->searched_locally = true;
        struct unspool_module *twin = module_twin(module);
        share_debug_file(twin, module);
        if (!module->debug_image)
            find_debug_file(module, download);
        share_debug_file(module, twin);
    }
    return module->debug_image;
}

/* DWARF 5's .debug_sup: a version, a flag, a file name, and a checksum that both files carry. */
static const char *read_standard_link(struct image *image, struct span *checksum)
{
    struct cursor link = section_cursor(image, ".debug_sup");
    cursor_take(&link, 3);
    const char *name = cursor_string(&link);
    *checksum = cursor_take(&link, cursor_uleb(&link));
    return link.failed ? NULL : name;
}

/* .gnu_debugaltlink: a file name and that file's build id. */
static const char *read_gnu_link(struct image *image, struct span *build_id)
{
    struct cursor link = section_cursor(image, ".gnu_debugaltlink");
    const char *name = cursor_string(&link);
    *build_id = cursor_take(&link, cursor_left(&link));
    return link.failed ? NULL : name;
}

static enum verdict judge_supplement(const struct search *search, struct image *image)
{
    struct span id;
    if (!read_standard_link(image, &id))
        id = image_build_id(image);
    return build_ids_are_equal(id, search->id) ? VERDICT_MATCH : VERDICT_MISMATCH;
}

struct image *debug_files_find_supplement(struct unspool_module *module, struct image *image, bool download)
{
    struct search search = search_begin(module);
    search.judge = judge_supplement;
    const char *name = read_gnu_link(image, &search.id);
    if (!name && !(name = read_standard_link(image, &search.id)))
        return NULL;
    try_build_id(&search);
    if (name[0] == '/') {
        try_path(&search, SIDE_TARGET, "%s", name);
        try_path(&search, SIDE_HOST, "%s", name);
    } else {
        try_beside(&search, name);
    }
    try_beside(&search, name + directory_length(name));
    try_debug_directories(&search, name, "");
    if (strncmp(name, system_directory, strlen(system_directory)) == 0)
        for (const char *const *directory = debug_directories(&search); *directory; directory++)
            try_path(&search, SIDE_HOST, "%s%s", *directory, name + strlen(system_directory));
    if (download)
        try_download(&search);
    if (!search.found)
        module_warn(module, "%s: %s was not found, so some inlined calls have no names", module->path, name);
    return search_end(&search);
}

static enum verdict judge_split(const struct search *search, struct image *image)
{
    return search->accept(search->context, image) ? VERDICT_MATCH : VERDICT_USELESS;
}

struct image *debug_files_find_split(struct unspool_module *module, const char *directory, const char *name,
                                     bool (*accept)(void *context, struct image *image), void *context)
{
    struct search search = search_begin(module);
    search.judge = judge_split;
    search.accept = accept;
    search.context = context;
    AUTO_BUFFER struct buffer package = {0};
    buffer_printf(&package, "%s.dwp", module->path + directory_length(module->path));
    try_beside(&search, buffer_string(&package));
    try_debug_directories(&search, module->path, ".dwp");

    bool is_absolute = name[0] == '/' || !directory;
    for (enum side side = SIDE_TARGET; side <= SIDE_HOST; side++)
        try_path(&search, side, "%s%s%s", is_absolute ? "" : directory, is_absolute ? "" : "/", name);
    try_beside(&search, name);
    try_beside(&search, name + directory_length(name));
    try_debug_directories(&search, name, "");
    return search_end(&search);
}
