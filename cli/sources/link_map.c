#include "cli/sources/link_map.h"

#include "base/cleanup.h"
#include "base/cursor.h"
#include "unwind/modules/module.h"

#include <elf.h>
#include <limits.h>
#include <string.h>

enum {
    LIBRARY_LIMIT = 1 << 14,
    PATH_PIECE = 256,
    MIPS_RLD_MAP_RELATIVE = 0x70000035, /* missing from older <elf.h> */

    /* Words of struct r_debug and struct link_map. */
    RENDEZVOUS_MAP = 1,
    LINK_BIAS = 0,
    LINK_NAME = 1,
    LINK_NEXT = 3,
    LINK_PREVIOUS = 4,
};

char *source_read_path(const struct source *source, uint64_t address)
{
    const struct unspool_memory *memory = space_memory(source->space);
    char path[PATH_MAX];
    for (size_t done = 0; done < sizeof path; done += PATH_PIECE) {
        size_t count = memory->read(memory->context, address + done, path + done, PATH_PIECE);
        if (memchr(path + done, '\0', count))
            return strdup(path);
        if (count < PATH_PIECE)
            break;
    }
    return NULL;
}

/* 0 if it cannot be read. */
static uint64_t word_at(const struct source *source, uint64_t address, unsigned index)
{
    const struct unspool_arch *arch = unspool_space_arch(source->space);
    uint64_t value;
    address = arch_wrap(arch, address + index * arch->address_size);
    return memory_read_integer(space_memory(source->space), arch, address, arch->address_size, &value) ? value : 0;
}

static struct cursor segment_of(const struct image *image, uint32_t type, uint64_t *address)
{
    size_t count;
    const struct image_segment *segments = image_segments(image, &count);
    for (size_t i = 0; i < count; i++) {
        if (segments[i].type == type) {
            *address = segments[i].address;
            return cursor_make(image_segment_bytes(image, &segments[i]), image_header(image)->big_endian);
        }
    }
    return (struct cursor){.failed = true};
}

/* Where the linker leaves the address of its r_debug, or 0. MIPS keeps its dynamic section read-only, so there a tag
 * points to the place, which elsewhere is DT_DEBUG's own value. */
static uint64_t rendezvous_slot(const struct image *executable, uint64_t load_bias)
{
    const struct image_header *header = image_header(executable);
    uint64_t address = 0, slot = 0;
    struct cursor dynamic = segment_of(executable, PT_DYNAMIC, &address);
    while (cursor_left(&dynamic)) {
        uint64_t entry = load_bias + address + dynamic.offset;
        uint64_t tag = cursor_unsigned(&dynamic, header->address_size);
        uint64_t value = cursor_unsigned(&dynamic, header->address_size);
        if (tag == DT_DEBUG && !slot)
            slot = entry + header->address_size;
        else if (header->machine == EM_MIPS && tag == MIPS_RLD_MAP_RELATIVE)
            slot = entry + value;
        else if (header->machine == EM_MIPS && tag == DT_MIPS_RLD_MAP)
            slot = load_bias + value;
    }
    return slot;
}

static void add_library(struct source *source, const char *path, uint64_t load_bias)
{
    enum unspool_status status = unspool_space_add_file(source->space, path, load_bias);
    if (status == UNSPOOL_SYSTEM)
        source_warn(source, "cannot open %s: %s%s", path, strerror(errno),
                    source->options->sysroot ? "" : "; --sysroot says where the target's files are");
    else if (status != UNSPOOL_OK)
        source_warn(source, "cannot read %s: %s", path, unspool_status_text(status));
}

void link_map_add_libraries(struct source *source, const struct image *executable, uint64_t load_bias,
                            uint64_t interpreter_base)
{
    uint64_t address;
    struct cursor interpreter = segment_of(executable, PT_INTERP, &address);
    const char *interpreter_path = cursor_string(&interpreter);
    if (interpreter.failed)
        return;
    if (interpreter_base)
        add_library(source, interpreter_path, interpreter_base);

    uint64_t slot = rendezvous_slot(executable, load_bias);
    uint64_t rendezvous = slot ? word_at(source, slot, 0) : 0;
    uint64_t link = rendezvous ? word_at(source, rendezvous, RENDEZVOUS_MAP) : 0;
    if (!link)
        source_warn(source, "the list of shared libraries cannot be read");
    /* The first entry is the executable, and the vDSO's name has no slash. */
    for (uint64_t count = 0, previous = 0; link; count++) {
        if (count == LIBRARY_LIMIT) {
            source_warn(source, "the target has more than %d libraries; the rest are left out", LIBRARY_LIMIT);
            return;
        }
        if (word_at(source, link, LINK_PREVIOUS) != previous) {
            source_warn(source, "the list of shared libraries is damaged");
            return;
        }
        uint64_t bias = word_at(source, link, LINK_BIAS);
        AUTO_FREE char *path = source_read_path(source, word_at(source, link, LINK_NAME));
        if (previous && path && strchr(path, '/') && !(interpreter_base && bias == interpreter_base))
            add_library(source, path, bias);
        previous = link;
        link = word_at(source, link, LINK_NEXT);
    }
}
