#include "target/files/libraries.h"

#include "base/cursor.h"
#include "target/inspect.h"
#include "target/link_map.h"
#include "target/request.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

static const struct image_segment *segment_of(const struct image *image, uint32_t type)
{
    size_t count;
    const struct image_segment *segments = image_segments(image, &count);
    for (size_t i = 0; i < count; i++)
        if (segments[i].type == type)
            return &segments[i];
    return NULL;
}

static void add_library(struct process *process, const char *path, uint64_t load_bias)
{
    struct target *target = process->target;
    enum unspool_status status = unspool_space_add_file(process->space, path, load_bias);
    if (status == UNSPOOL_SYSTEM)
        target_warn(target, "cannot open %s: %s%s", path, strerror(errno),
                    target->request->sysroot ? "" : "; --sysroot says where the target's files are");
    else if (status != UNSPOOL_OK)
        target_warn(target, "cannot read %s: %s", path, unspool_status_text(status));
}

static enum status begin_lists(struct link_cursor *cursor, struct process *process, const struct image *executable,
                               uint64_t load_bias)
{
    const struct image_segment *dynamic = segment_of(executable, PT_DYNAMIC);
    if (!dynamic)
        return STATUS_ABSENT;
    struct loaded_segment loaded = {.address = load_bias + dynamic->address, .memory_size = dynamic->memory_size};
    uint64_t slot;
    TRY(link_map_slot_in(process, loaded, load_bias, &slot));
    TRY(link_map_begin(cursor, process, slot));
    return cursor->program ? STATUS_OK : STATUS_ABSENT;
}

void process_add_libraries(struct process *process, struct image *executable, uint64_t load_bias)
{
    const struct image_segment *interpreter = segment_of(executable, PT_INTERP);
    struct cursor bytes =
        cursor_make(interpreter ? image_segment_bytes(executable, interpreter) : (struct span){0}, false);
    const char *interpreter_path = cursor_string(&bytes);
    if (bytes.failed)
        return;
    uint64_t interpreter_base = process_auxv_value(process, AT_BASE);
    if (interpreter_base)
        add_library(process, interpreter_path, interpreter_base);

    struct link_cursor cursor;
    if (begin_lists(&cursor, process, executable, load_bias) != STATUS_OK) {
        target_warn(process->target, "the list of shared libraries cannot be read");
        return;
    }
    /* The vDSO's name has no slash. */
    AUTO_BUFFER struct buffer path = {0};
    for (struct link_entry entry; link_map_next(&cursor, &entry, &path);)
        if (strchr(path.data, '/') && !(interpreter_base && entry.load_bias == interpreter_base))
            add_library(process, path.data, entry.load_bias);
    if (cursor.trouble == STATUS_OVER_BUDGET)
        target_warn(process->target, "the target has more than %d libraries; the rest are left out", LIBRARY_LIMIT);
    else if (cursor.trouble != STATUS_OK)
        target_warn(process->target, "the list of shared libraries is damaged");
}
