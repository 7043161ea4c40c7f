#include "target/files/build_ids.h"

#include "rsp/fields.h"
#include "unwind/elf/build_id.h"
#include "unwind/elf/elf_bytes.h"

#include <elf.h>
#include <strings.h>

enum {
    NOTE_BYTES_LIMIT = 1024,
};

struct build_id build_id_of_loaded(const struct unspool_memory *memory, uint64_t address)
{
    struct build_id id = {0};
    struct elf_headers headers;
    if (elf_headers_read(memory, address, &headers) != STATUS_OK)
        return id;
    const struct image_segment *first = elf_headers_find(&headers, PT_LOAD);
    uint64_t bias = address - (first->address - first->offset);
    for (const struct image_segment *note = headers.segments; note < headers.segments + headers.count && !id.size;
         note++) {
        if (note->type != PT_NOTE)
            continue;
        uint8_t bytes[NOTE_BYTES_LIMIT];
        size_t size =
            memory->read(memory->context, note->address + bias, bytes, (size_t)MIN(note->file_size, sizeof bytes));
        struct span found = elf_notes_build_id((struct span){bytes, size}, note->alignment, headers.header.big_endian);
        if (found.size)
            memcpy(id.bytes, found.data, id.size = found.size);
    }
    return id;
}

struct build_id build_id_from_hex(const char *digits, size_t length)
{
    size_t prefix = length > 2 && strncasecmp(digits, "0x", 2) == 0 ? 2 : 0;
    struct rsp_scan scan = rsp_scan_make(digits + prefix, length - prefix);
    struct build_id id = {.size = MIN(rsp_scan_left(&scan) / 2, sizeof id.bytes)};
    rsp_scan_hex_bytes(&scan, id.bytes, id.size);
    return scan.failed || rsp_scan_left(&scan) ? (struct build_id){0} : id;
}

bool file_has_build_id(int fd, struct span build_id)
{
    struct image *image;
    if (image_open(fd, &image) != STATUS_OK)
        return false;
    bool matches = build_ids_are_equal(image_build_id(image), build_id);
    image_close(image);
    return matches;
}
