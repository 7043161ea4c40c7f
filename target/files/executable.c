#include "target/files/executable.h"

#include "unwind/elf/elf_bytes.h"

#include <errno.h>
#include <string.h>

const char *image_failure_text(enum status status)
{
    return status == STATUS_SYSTEM        ? strerror(errno)
           : status == STATUS_UNSUPPORTED ? "this build has no libelf"
                                          : status_text(status);
}

bool executable_open(struct target *target, const char *path, struct image **image)
{
    enum status status = image_open_path(path, image);
    return status == STATUS_OK ||
           target_fail(target, "cannot read %s: %s", path,
                       status == STATUS_CORRUPT ? "it is not an ELF file" : image_failure_text(status));
}

uint64_t executable_start(const struct image *image, bool is_bare_metal)
{
    struct elf_headers headers;
    elf_headers_of_image(image, &headers);
    uint64_t start = elf_headers_extent(&headers).start;
    return is_bare_metal ? start : start - start % SMALLEST_PAGE;
}

struct cpu cpu_of_image(const struct image *image)
{
    const struct image_header *header = image_header(image);
    return (struct cpu){header->machine, header->address_size, header->big_endian, header->flags};
}
