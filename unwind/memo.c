#include "unwind/memo.h"

#include <string.h>

static bool grow(struct memo *memo)
{
    struct memo grown = *memo;
    grown.capacity = memo->capacity ? memo->capacity * 4 : 128;
    grown.entries = ARENA_NEW(memo->arena, struct memo_entry, grown.capacity);
    if (!grown.entries)
        return false;
    memset(grown.entries, 0, grown.capacity * sizeof *grown.entries);
    for (uint32_t i = 0; i < memo->capacity; i++)
        if (memo->entries[i].value)
            *memo_entry_for(&grown, memo->entries[i].key) = memo->entries[i];
    *memo = grown;
    return true;
}

void memo_put(struct memo *memo, uint64_t key, uint32_t value)
{
    if (memo->count >= memo->capacity / 2 && !memo_get(memo, key) && !grow(memo)) {
        memo->full = true;
        return;
    }
    struct memo_entry *entry = memo_entry_for(memo, key);
    if (!entry->value)
        memo->count++;
    *entry = (struct memo_entry){key, value};
}
