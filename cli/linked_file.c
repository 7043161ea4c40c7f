#include "cli/linked_file.h"

#include "arch/abi.h"
#include "cli/diagnostic.h"
#include "target/files/executable.h"
#include "target/firmware/firmware.h"
#include "unwind/synthesis/synthesis.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

static size_t read_file(void *context, uint64_t address, void *buffer, size_t size)
{
    size_t count;
    const struct image_segment *segments = image_segments(context, &count);
    for (const struct image_segment *segment = segments; segment < segments + count; segment++) {
        uint64_t offset = address - segment->address;
        if (segment->type == PT_LOAD && offset < segment->file_size) {
            size = (size_t)MIN(size, segment->file_size - offset);
            struct span bytes = file_copy_get(image_segment_copy(context, segment), offset, size);
            if (bytes.size >= size)
                memcpy(buffer, bytes.data, size);
            return bytes.size >= size ? size : 0;
        }
    }
    return 0;
}

static bool open_image(struct linked_file *file, const char *path)
{
    enum status status = image_open_path(path, &file->image);
    return status == STATUS_OK || complain("cannot read %s: %s", path,
                                           status == STATUS_SYSTEM    ? strerror(errno)
                                           : status == STATUS_CORRUPT ? "it is not an ELF file"
                                                                      : status_text(status));
}

static bool check_segments(const struct image *image, const char *path)
{
    size_t count;
    const struct image_segment *segments = image_segments(image, &count);
    for (const struct image_segment *segment = segments; segment < segments + count; segment++) {
        if (segment->type != PT_LOAD)
            continue;
        if (!image_segment_copy(image, segment))
            return complain("cannot read %s: %s", path, status_text(STATUS_NO_MEMORY));
        if (image_segment_copy(image, segment)->room.size < segment->file_size)
            return complain("%s is truncated", path);
    }
    return true;
}

bool linked_file_open(struct linked_file *file, const char *path)
{
    *file = (struct linked_file){0};
    if (!open_image(file, path))
        return false;
    const struct image_header *header = image_header(file->image);
    const struct unspool_arch *arch = cpu_arch(cpu_of_image(file->image));
    if (firmware_noted_arch(file->image))
        arch = firmware_noted_arch(file->image);
    if (arch_windows(arch))
        return complain("%s uses register windows, which chain its frames with no table or emulation", path);
    if (!arch)
        return complain("%s is for an unsupported CPU (%s)", path, cpu_name(cpu_of_image(file->image)).text);
    if (header->type != ET_EXEC && header->type != ET_DYN)
        return complain("%s is not a linked program or library", path);
    if (!check_segments(file->image, path))
        return false;
    struct unspool_accessors accessors = {.memory = {read_file, file->image}};
    struct unspool_space_options options = {.flags = UNSPOOL_SPACE_ALL_MAPPED |
                                                     (image_is_firmware(file->image) ? UNSPOOL_SPACE_BARE_METAL : 0)};
    enum unspool_status status = unspool_space_create(arch, &accessors, &options, &file->space);
    status = status == UNSPOOL_OK ? unspool_space_add_file(file->space, path, 0) : status;
    struct unspool_module *module = status == UNSPOOL_OK ? unspool_space_module(file->space, 0) : NULL;
    struct unspool_module_info info;
    if (module) {
        unspool_module_describe(module, &info);
        file->module = space_module_at(file->space, info.start);
    }
    return file->module || complain("%s is not a linked program or library: %s", path, unspool_status_text(status));
}

void linked_file_close(struct linked_file *file)
{
    unspool_space_destroy(file->space);
    image_close(file->image);
}
