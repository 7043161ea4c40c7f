#include "unwind/symbols/range_index.h"

#include "base/sorted.h"

#include <stdlib.h>

bool range_index_add(struct range_index *index, struct range range, uint64_t value)
{
    return ARRAY_ADD(&index->ranges, (struct indexed_range){range.start, range.end, 0, value});
}

bool range_index_sort(struct range_index *index)
{
    if (!ARRAY_SORT(&index->ranges))
        return false;
    uint64_t reach = 0;
    for (size_t i = 0; i < index->ranges.count; i++)
        reach = index->ranges.items[i].reach = MAX(reach, index->ranges.items[i].end);
    return true;
}

void range_index_free(struct range_index *index)
{
    free(index->ranges.items);
    *index = (struct range_index){0};
}

const struct indexed_range *range_index_next(const struct range_index *index, uint64_t address,
                                             const struct indexed_range *previous)
{
    const struct indexed_range *all = index->ranges.items;
    size_t position = previous ? (size_t)(previous - all) : ARRAY_COUNT_UP_TO(&index->ranges, address);
    for (; position > 0 && all[position - 1].reach > address; position--)
        if (all[position - 1].end > address)
            return &all[position - 1];
    return NULL;
}
