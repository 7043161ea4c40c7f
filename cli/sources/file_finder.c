#include "cli/sources/file_finder.h"

#include "base/cleanup.h"
#include "cli/download.h"
#include "unwind/symbols/debuginfod.h"

#include <string.h>

struct finder {
    struct span build_id;
    int found;
    int fallback;
    int error;
};

bool file_has_build_id(int fd, struct span build_id)
{
    struct image *image;
    if (image_open(fd, &image) != STATUS_OK)
        return false;
    struct span id = image_build_id(image);
    bool matches = id.size && id.size == build_id.size && memcmp(id.data, build_id.data, id.size) == 0;
    image_close(image);
    return matches;
}

PRINTF_LIKE(2) static void try_path(struct finder *finder, const char *format, ...)
{
    if (finder->found >= 0)
        return;
    AUTO_BUFFER struct buffer path = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&path, format, arguments);
    va_end(arguments);
    AUTO_CLOSE int fd = path.failed ? -1 : open_regular_file(buffer_string(&path));
    if (fd < 0)
        finder->error = finder->error == ENOENT ? errno : finder->error;
    else if (!finder->build_id.size || file_has_build_id(fd, finder->build_id))
        finder->found = TAKE(fd, -1);
    else if (finder->fallback < 0)
        finder->fallback = TAKE(fd, -1);
}

static void try_by_build_id(struct finder *finder, struct source *source, const char *name)
{
    AUTO_BUFFER struct buffer hex = {0};
    for (size_t i = 0; i < finder->build_id.size; i++)
        buffer_printf(&hex, "%02x", finder->build_id.data[i]);
    if (hex.failed || hex.size < 4)
        return;
    for (size_t i = 0; i < source->options->debug_dirs.count; i++)
        try_path(finder, "%s/.build-id/%.2s/%s", source->options->debug_dirs.items[i], hex.data, hex.data + 2);
    struct unspool_download_observer observer = download_observer(source);
    if (finder->found < 0 && !source->options->no_source)
        finder->found = debuginfod_fetch(DEBUGINFOD_EXECUTABLE, finder->build_id, name, &observer);
}

int file_finder_open(struct source *source, const struct wanted_file *wanted)
{
    const struct options *options = source->options;
    const char *name = basename(wanted->path);
    struct finder finder = {.build_id = wanted->build_id, .found = -1, .fallback = -1, .error = ENOENT};
    if (wanted->preferred)
        try_path(&finder, "%s", wanted->preferred);
    if (options->sysroot)
        try_path(&finder, "%s/%s", options->sysroot, wanted->path);
    try_path(&finder, "%s", wanted->path);
    if (wanted->beside)
        try_path(&finder, "%.*s%s", (int)(basename(wanted->beside) - wanted->beside), wanted->beside, name);
    if (options->sysroot)
        try_path(&finder, "%s/%s", options->sysroot, name);
    for (size_t i = 0; i < options->debug_dirs.count; i++)
        try_path(&finder, "%s/%s", options->debug_dirs.items[i], name);
    try_by_build_id(&finder, source, wanted->path);

    if (finder.found >= 0)
        cleanup_close(&finder.fallback);
    errno = finder.error;
    return finder.found >= 0 ? finder.found : finder.fallback;
}
