#include "target/dump/memory_files.h"

#include "base/cleanup.h"
#include "base/sorted.h"
#include "target/dump/records.h"
#include "target/dump/whole_file.h"
#include "target/request.h"

#include <inttypes.h>

static bool read_records(struct target *target, const struct memory_option *option, const struct record_format *format,
                         struct span bytes, struct regions *regions)
{
    AUTO_BUFFER struct buffer problem = {0};
    if (!records_read(format, bytes, regions, &problem))
        return target_fail(target, "%s (%s): %s", option->path, format->name, buffer_string(&problem));
    if (problem.size)
        target_warn(target, "%s (%s): %s", option->path, format->name, problem.data);
    uint64_t start = regions->list.items[0].address;
    return !option->has_address || option->address == start ||
           target_fail(target, "%s is %s, and says itself that it starts at 0x%" PRIx64 ": give it without ADDRESS=",
                       option->path, format->name, start);
}

static bool read_file(struct target *target, const struct memory_option *option, struct regions *regions)
{
    AUTO_BUFFER struct buffer bytes = {0};
    if (!whole_file_read(target, option->path, &bytes))
        return false;
    if (bytes.size == 0)
        return target_fail(target, "%s is empty", option->path);
    const struct record_format *format = records_format(buffer_span(&bytes));
    if (format)
        return read_records(target, option, format, buffer_span(&bytes), regions);
    if (!option->has_address)
        return target_fail(target,
                           "%s is neither Intel HEX nor S-records: say where its bytes lie, with --memory ADDRESS=FILE",
                           option->path);
    return regions_adopt(regions, option->address, &bytes) == STATUS_OK || target_fail(target, "out of memory");
}

/* It must fit the CPU, and share no address with the files before `index`. */
static bool check_place(struct target *target, const struct unspool_arch *arch, const struct regions *files,
                        size_t index, const struct region *region)
{
    const struct memory_option *options = target->request->memory.items;
    uint64_t last = region->address + region->bytes.size - 1;
    if (last < region->address || last == UINT64_MAX || arch_wrap(arch, last) != last)
        return target_fail(target, "%s does not fit in %s's memory at 0x%" PRIx64, options[index].path, arch->name,
                           region->address);
    for (size_t i = 0; i < index; i++) {
        size_t count = ARRAY_COUNT_UP_TO(&files[i].list, last);
        const struct region *other = count ? &files[i].list.items[count - 1] : NULL;
        if (other && other->address + other->bytes.size > region->address)
            return target_fail(target, "%s and %s overlap at 0x%" PRIx64, options[i].path, options[index].path,
                               MAX(other->address, region->address));
    }
    return true;
}

/* A region may have lost its start to an earlier one with the same bytes, and is handed on whole. */
static bool gather(struct target *target, struct regions *files, struct regions *memory)
{
    uint64_t conflict;
    enum status status = STATUS_OK;
    for (size_t i = 0; i < target->request->memory.count; i++)
        for (struct region *region = files[i].list.items;
             region < files[i].list.items + files[i].list.count && status == STATUS_OK; region++)
            status = regions_adopt(memory, region->address - (region->copy.size - region->bytes.size), &region->copy);
    if (status == STATUS_OK)
        status = regions_settle(memory, &conflict);
    return status == STATUS_OK || target_fail(target, "the --memory files: %s", status_text(status));
}

bool memory_files_read(struct target *target, const struct unspool_arch *arch, struct regions *memory)
{
    const memory_list *options = &target->request->memory;
    AUTO_FREE struct regions *files = calloc(options->count + 1, sizeof *files);
    bool ok = files || target_fail(target, "out of memory");
    for (size_t i = 0; ok && i < options->count; i++) {
        ok = read_file(target, &options->items[i], &files[i]);
        for (size_t k = 0; ok && k < files[i].list.count; k++)
            ok = check_place(target, arch, files, i, &files[i].list.items[k]);
    }
    ok = ok && gather(target, files, memory);
    for (size_t i = 0; files && i < options->count; i++)
        regions_free(&files[i]);
    return ok;
}
