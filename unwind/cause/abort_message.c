/* glibc keeps what it last said before aborting in a mapping of its own: the mapping's size, and then the text. */
#include "unwind/cause/inquest.h"

#include "base/cursor.h"
#include "unwind/modules/files.h"

#include <string.h>

enum {
    PAGE_SIZE_UNIT = 4096,
    MAPPING_SIZE_LIMIT = 1 << 20,
    SIZE_FIELD = 4,
    DATA_SEARCH_LIMIT = 256 << 10, /* from each end of a segment, since the C library is linked last */
    CHUNK_SIZE = 512,
};

static bool take_message(struct inquest *inquest, uint64_t address)
{
    char *text = inquest->cause->text;
    uint64_t size;
    if (!address || address % PAGE_SIZE_UNIT ||
        !memory_read_integer(inquest->memory, inquest->arch, address, SIZE_FIELD, &size) || size == 0 ||
        size % PAGE_SIZE_UNIT || size > MAPPING_SIZE_LIMIT ||
        !inquest_string(inquest, address + SIZE_FIELD, (size_t)size - SIZE_FIELD, text, CAUSE_TEXT_SIZE))
        return false;
    inquest->cause->kind = strstr(text, "Assertion `") || strstr(text, "assertion failed") ? "assertion" : "abort";
    return true;
}

/* Without the variable's name, a message is known by its form alone, so it has to be a whole line. */
static bool take_unnamed_message(struct inquest *inquest, uint64_t address)
{
    const char *text = inquest->cause->text;
    uint64_t ending;
    if (!take_message(inquest, address) || strlen(text) < SIZE_FIELD)
        return false;
    for (const char *next = text; *next; next++)
        if ((unsigned char)*next < ' ' && *next != '\n' && *next != '\t')
            return false;
    return memory_read_integer(inquest->memory, inquest->arch, address + SIZE_FIELD + strlen(text), 1, &ending) &&
           ending == '\n';
}

static bool search_data(struct inquest *inquest, struct range data)
{
    const struct unspool_arch *arch = inquest->arch;
    uint8_t chunk[CHUNK_SIZE];
    for (uint64_t at = data.start - data.start % CHUNK_SIZE; at < data.end; at += CHUNK_SIZE) {
        if (at - data.start >= DATA_SEARCH_LIMIT && at > data.start && data.end - at > 2U * DATA_SEARCH_LIMIT)
            at += (data.end - at - DATA_SEARCH_LIMIT) / CHUNK_SIZE * CHUNK_SIZE;
        size_t size = inquest->memory->read(inquest->memory->context, at, chunk, sizeof chunk);
        for (size_t i = 0; i + arch->address_size <= size; i += arch->address_size)
            if (take_unnamed_message(inquest, bytes_load(chunk + i, arch->address_size, arch->big_endian)))
                return true;
    }
    return false;
}

/* The signal is raised by the C library, which in a static program is part of the program's own file. */
bool explain_abort_message(struct inquest *inquest)
{
    struct unspool_frame frame;
    inquest_walk(inquest, 2);
    for (uint64_t variable; unspool_walk_step(inquest->walker, &frame);) {
        struct unspool_module *module = space_module_at(inquest->space, frame.lookup_pc);
        if (module && module_any_symbol_named(module, "__abort_msg", &variable))
            return take_message(inquest, inquest_word(inquest, variable, 0));
    }
    struct unspool_module *module = space_module_at(inquest->space, inquest->walker->current->location.at.address);
    const struct module_layout *layout = module ? module_layout(module) : NULL;
    for (unsigned i = 0; layout && layout->entry && i < layout->segment_count; i++)
        if ((layout->segments[i].permissions & UNSPOOL_WRITE) && search_data(inquest, layout->segments[i].range))
            return true;
    return false;
}
