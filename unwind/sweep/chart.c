#include "unwind/sweep/chart.h"

#include "base/sorted.h"

#include <stdlib.h>

const struct charted_function *chart_function_at(const struct chart *chart, uint64_t address)
{
    size_t count = ARRAY_COUNT_UP_TO(&chart->functions, address);
    return count && address < chart->functions.items[count - 1].range.end ? &chart->functions.items[count - 1] : NULL;
}

struct range chart_change_range(const struct chart *chart, const struct charted_function *function, uint32_t index)
{
    const struct row_change *change = &chart->changes.items[function->first_change + index];
    uint64_t start = function->range.start;
    return (struct range){start + change->offset,
                          index + 1 < function->change_count ? start + change[1].offset : function->range.end};
}

uint32_t chart_row_at(const struct chart *chart, uint64_t address)
{
    const struct charted_function *function = chart_function_at(chart, address);
    if (!function)
        return NO_ROW;
    const struct row_change *changes = &chart->changes.items[function->first_change];
    uint32_t low = 0;
    for (uint32_t high = function->change_count; high - low > 1;) {
        uint32_t middle = low + (high - low) / 2;
        *(changes[middle].offset <= address - function->range.start ? &low : &high) = middle;
    }
    return changes[low].row;
}

void chart_free(struct chart *chart)
{
    free(chart->functions.items);
    free(chart->changes.items);
    row_pool_free(&chart->rows);
    *chart = (struct chart){0};
}
