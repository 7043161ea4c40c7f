#include "unwind/sweep/claims.h"

#include "base/cleanup.h"
#include "base/sorted.h"

static uint32_t offset_of(const struct claim *claim)
{
    return (uint32_t)(claim->key >> 32);
}

static uint32_t end_of(const struct claim *claim)
{
    return offset_of(claim) + claim->size;
}

static uint32_t rank_of(const struct claim *claim)
{
    return (uint32_t)claim->key;
}

static uint32_t owner_of(const struct claim *claim)
{
    return rank_of(claim) >> 1;
}

void claims_mark(struct claims *claims, struct range bytes, unsigned marks)
{
    uint64_t end = MIN(bytes.end, claims->hull.end);
    for (uint64_t address = MAX(bytes.start, claims->hull.start); address < end; address++)
        claims->marks[address - claims->hull.start] |= (uint8_t)marks;
}

void claims_add(struct claims *claims, struct range bytes, uint32_t owner, uint32_t row, bool is_amendment)
{
    uint64_t offset = bytes.start - claims->hull.start;
    struct claim claim = {offset << 32 | owner << 1 | is_amendment, (uint32_t)(bytes.end - bytes.start), row};
    struct claim *last = claims->list.count > claims->sorted_count ? &claims->list.items[claims->list.count - 1] : NULL;
    claims_mark(claims, bytes, BYTE_CLAIMED);
    if (last && last->row == row && end_of(last) == offset && rank_of(last) == rank_of(&claim))
        last->size += claim.size;
    else
        claims->failed |= !ARRAY_ADD(&claims->list, claim);
}

static int by_key(const void *a, const void *b)
{
    const struct claim *first = a, *second = b;
    return (first->key > second->key) - (first->key < second->key);
}

void claims_sort(struct claims *claims)
{
    if (claims->list.count > claims->sorted_count)
        qsort(claims->list.items, claims->list.count, sizeof(struct claim), by_key);
    claims->sorted_count = claims->list.count;
}

static size_t count_before(const struct claims *claims, uint64_t address)
{
    return count_up_to_key(claims->list.items, claims->sorted_count, sizeof(struct claim),
                           (address - claims->hull.start) << 32);
}

bool claims_owner_before(const struct claims *claims, uint64_t address, uint32_t *owner)
{
    size_t count = count_before(claims, address);
    *owner = count ? owner_of(&claims->list.items[count - 1]) : 0;
    return count > 0;
}

bool claims_owner_after(const struct claims *claims, uint64_t address, uint32_t *owner)
{
    size_t count = count_before(claims, address);
    *owner = count < claims->sorted_count ? owner_of(&claims->list.items[count]) : 0;
    return count < claims->sorted_count;
}

struct charting {
    const struct claims *claims;
    struct chart *chart;
    uint32_t family; /* of the last function */
    uint64_t bridged;
    bool failed;
};

static bool is_filler(const struct claims *claims, struct range bytes)
{
    for (uint64_t address = bytes.start; address < bytes.end; address++)
        if (!(claims_marks(claims, address) & BYTE_FILLER))
            return false;
    return true;
}

/* Adds bytes that come after all the earlier ones, and among which no function starts. */
static void chart_bytes(struct charting *charting, struct range bytes, const struct claim *claim)
{
    const struct claims *claims = charting->claims;
    struct chart *chart = charting->chart;
    const struct owner *owner = &claims->owners.items[owner_of(claim)];
    struct charted_function *function =
        chart->functions.count ? &chart->functions.items[chart->functions.count - 1] : NULL;
    if (!function || owner->family != charting->family || (claims_marks(claims, bytes.start) & BYTE_START) ||
        !is_filler(claims, (struct range){function->range.end, bytes.start})) {
        function = ARRAY_PUSH(&chart->functions);
        charting->failed |= !function;
        if (!function)
            return;
        *function = (struct charted_function){bytes, owner->function.start.mode, (uint32_t)chart->changes.count, 0,
                                              owner->is_trampoline};
    } else {
        charting->bridged += bytes.start - function->range.end;
    }
    /* Padding that follows a call is run, and with the row of what comes next. */
    uint64_t from = function->change_count ? function->range.end : bytes.start;
    charting->family = owner->family;
    function->range.end = bytes.end;
    if (function->change_count && chart->changes.items[chart->changes.count - 1].row == claim->row)
        return;
    bool added = ARRAY_ADD(&chart->changes, (struct row_change){(uint32_t)(from - function->range.start), claim->row});
    function->change_count += added;
    charting->failed |= !added;
}

static void chart_piece(struct charting *charting, uint32_t from, uint32_t to, const struct claim *claim)
{
    const struct claims *claims = charting->claims;
    for (uint32_t end = from + 1; end <= to; end++) {
        if (end < to && !(claims->marks[end] & BYTE_START))
            continue;
        chart_bytes(charting, (struct range){claims->hull.start + from, claims->hull.start + end}, claim);
        from = end;
    }
}

/* Claims that overlap one another, up to `end`. */
static void chart_contest(struct charting *charting, const struct claim *first, size_t count, uint32_t end)
{
    uint32_t start = offset_of(first);
    AUTO_FREE uint32_t *winners = calloc(end - start, sizeof *winners); /* counted from 1 */
    charting->failed |= !winners;
    if (!winners)
        return;
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t *byte = winners + (offset_of(first + i) - start); byte < winners + (end_of(first + i) - start);
             byte++)
            if (!*byte || rank_of(first + *byte - 1) <= rank_of(first + i))
                *byte = i + 1;
    for (uint32_t from = 0, to = 1; to <= end - start; to++) {
        if (to < end - start && winners[to] == winners[from])
            continue;
        chart_piece(charting, start + from, start + to, first + winners[from] - 1);
        from = to;
    }
}

enum status claims_chart(struct claims *claims, struct chart *chart)
{
    struct charting charting = {claims, chart, .failed = claims->failed};
    claims_sort(claims);
    for (size_t i = 0, next; i < claims->list.count && !charting.failed; i = next) {
        const struct claim *all = claims->list.items;
        uint32_t end = end_of(&all[i]);
        for (next = i + 1; next < claims->list.count && offset_of(&all[next]) < end; next++)
            end = MAX(end, end_of(&all[next]));
        if (next == i + 1)
            chart_piece(&charting, offset_of(&all[i]), end, &all[i]);
        else
            chart_contest(&charting, &all[i], next - i, end);
    }
    const unsigned spare = BYTE_WANTED | BYTE_FILLER;
    for (size_t i = 0; i < claims->hull.end - claims->hull.start; i++)
        chart->filler += (claims->marks[i] & (spare | BYTE_CLAIMED)) == spare;
    chart->filler -= MIN(chart->filler, charting.bridged);
    return charting.failed || chart->rows.bytes.failed ? STATUS_NO_MEMORY : STATUS_OK;
}

void claims_free(struct claims *claims)
{
    free(claims->marks);
    free(claims->owners.items);
    free(claims->list.items);
}
