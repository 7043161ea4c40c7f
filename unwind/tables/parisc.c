/* .PARISC.unwind: a sorted array of 16-byte descriptors. Each holds the offsets of a region's first and last
 * instructions from the text segment, and two words of flags. */
#include "unwind/tables/tables.h"

#include "base/cursor.h"

enum {
    DESCRIPTOR_SIZE = 16,
    INSTRUCTION_SIZE = 4,
    FLAG_MILLICODE = 1 << 30,
    RETURN_POINTER = 2,
    MILLICODE_RETURN_POINTER = 31,
};

struct descriptor {
    struct range region;
    uint32_t flags;
};

static uint64_t text_segment_start(const struct module_layout *layout)
{
    for (unsigned i = 0; i < layout->segment_count; i++)
        if (range_holds(layout->segments[i].range, layout->parisc_unwind.start))
            return layout->segments[i].range.start;
    return layout->load_bias;
}

static enum status descriptor_read(const struct table_query *query, uint64_t index, struct descriptor *descriptor)
{
    const struct module_layout *layout = module_layout(query->module);
    uint64_t address = layout->parisc_unwind.start + index * DESCRIPTOR_SIZE;
    uint8_t copy[DESCRIPTOR_SIZE];
    struct span bytes = module_constant_bytes(query->module, address, DESCRIPTOR_SIZE);
    if (bytes.size < DESCRIPTOR_SIZE) {
        if (!memory_read(query->memory, address, copy, sizeof copy))
            return STATUS_UNREADABLE;
        bytes = (struct span){copy, sizeof copy};
    }
    struct cursor cursor = cursor_make(bytes, true);
    uint64_t base = text_segment_start(layout);
    descriptor->region.start = base + cursor_u32(&cursor);
    descriptor->region.end = base + cursor_u32(&cursor) + INSTRUCTION_SIZE;
    descriptor->flags = cursor_u32(&cursor);
    return STATUS_OK;
}

enum status parisc_find_function(const struct table_query *query, struct range *function, unsigned *link)
{
    struct range table = module_layout(query->module)->parisc_unwind;
    uint64_t low = 0;
    uint64_t high = table.end > table.start ? (table.end - table.start) / DESCRIPTOR_SIZE : 0;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        struct descriptor descriptor;
        TRY(descriptor_read(query, middle, &descriptor));
        if (query->address < descriptor.region.start) {
            high = middle;
        } else if (query->address >= descriptor.region.end) {
            low = middle + 1;
        } else {
            *function = descriptor.region;
            *link = descriptor.flags & FLAG_MILLICODE ? MILLICODE_RETURN_POINTER : RETURN_POINTER;
            return STATUS_OK;
        }
    }
    return STATUS_ABSENT;
}
