#include "target/files/finder.h"

#include "base/cleanup.h"
#include "base/path.h"
#include "unwind/elf/build_id.h"
#include "unwind/modules/debuginfod.h"

#include <string.h>

struct finder {
    struct span build_id;
    bool names_suffice;
    int found;
    int fallback;
    int error;
};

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

static void try_by_build_id(struct finder *finder, struct target *target, const struct wanted_file *wanted)
{
    AUTO_BUFFER struct buffer hex = {0};
    build_id_add_hex(&hex, finder->build_id);
    if (hex.failed || hex.size < 4)
        return;
    const struct target_request *request = target->request;
    const char *suffix = finder->names_suffice ? ".debug" : "";
    for (size_t i = 0; i < request->debug_dirs.count; i++) {
        try_path(finder, "%s/.build-id/%.2s/%s%s", request->debug_dirs.items[i], hex.data, hex.data + 2, suffix);
        try_path(finder, "%s/.build-id/%.2s/%s", request->debug_dirs.items[i], hex.data, hex.data + 2);
    }
    if (request->sysroot)
        try_path(finder, "%s/usr/lib/debug/.build-id/%.2s/%s%s", request->sysroot, hex.data, hex.data + 2, suffix);
    try_path(finder, "/usr/lib/debug/.build-id/%.2s/%s%s", hex.data, hex.data + 2, suffix);

    if (finder->found >= 0 || !request->downloads || wanted->path[0] == '[')
        return;
    struct unspool_download_observer observer = *request->downloads;
    observer.context = target;
    finder->found = debuginfod_fetch(finder->names_suffice ? DEBUGINFOD_DEBUG_FILE : DEBUGINFOD_EXECUTABLE,
                                     finder->build_id, wanted->path, &observer);
}

static int find(struct target *target, const struct wanted_file *wanted, bool names_suffice)
{
    const struct target_request *request = target->request;
    const char *name = path_base_name(wanted->path);
    struct finder finder = {
        .build_id = wanted->build_id, .names_suffice = names_suffice, .found = -1, .fallback = -1, .error = ENOENT};
    if (wanted->preferred)
        try_path(&finder, "%s", wanted->preferred);
    if (request->sysroot)
        try_path(&finder, "%s/%s", request->sysroot, wanted->path);
    try_path(&finder, "%s", wanted->path);
    if (wanted->beside)
        try_path(&finder, "%.*s%s", (int)(path_base_name(wanted->beside) - wanted->beside), wanted->beside, name);
    if (request->sysroot)
        try_path(&finder, "%s/%s", request->sysroot, name);
    for (size_t i = 0; i < request->debug_dirs.count; i++)
        try_path(&finder, "%s/%s", request->debug_dirs.items[i], name);
    try_by_build_id(&finder, target, wanted);

    if (finder.found >= 0)
        cleanup_close(&finder.fallback);
    errno = finder.error;
    return finder.found >= 0 ? finder.found : finder.fallback;
}

int file_finder_open(struct target *target, const struct wanted_file *wanted)
{
    return find(target, wanted, false);
}

int file_finder_open_for_names(struct target *target, const struct wanted_file *wanted)
{
    return find(target, wanted, true);
}
