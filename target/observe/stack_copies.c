#include "target/observe/stack_copies.h"

#include "base/sorted.h"

#include <stdlib.h>
#include <string.h>

bool stack_copies_add(struct stack_copies *copies, struct stack_copy copy)
{
    bool is_added = ARRAY_ADD(&copies->copies, copy);
    if (!is_added)
        free(copy.bytes);
    return is_added;
}

/* Where stacks share a mapping, as on a heap, a copy runs on into the next thread's, which has a copy of its own. */
bool stack_copies_settle(struct stack_copies *copies)
{
    struct stack_copy *items = copies->copies.items;
    size_t kept = 0;
    for (size_t i = 0; i < copies->copies.count; i++)
        if (items[i].size)
            items[kept++] = items[i];
        else
            free(items[i].bytes);
    copies->copies.count = kept;
    copies->latest.size = 0;
    if (!ARRAY_SORT(&copies->copies))
        return false;
    for (size_t i = 1; i < kept; i++)
        items[i - 1].size = (size_t)MIN(items[i - 1].size, items[i].start - items[i - 1].start);
    return true;
}

static const struct stack_copy *copy_at(const struct stack_copies *copies, uint64_t address)
{
    size_t count = ARRAY_COUNT_UP_TO(&copies->copies, address);
    const struct stack_copy *copy = count ? &copies->copies.items[count - 1] : NULL;
    return copy && address - copy->start < copy->size ? copy : NULL;
}

static __attribute__((noinline)) size_t read_slowly(struct stack_copies *copies, uint64_t address, void *bytes,
                                                    size_t size)
{
    const struct stack_copy *copy = copy_at(copies, address);
    size_t done = 0;
    if (copy) {
        copies->latest = *copy;
        done = (size_t)MIN(size, copy->start + copy->size - address);
        memcpy(bytes, copy->bytes + (address - copy->start), done);
    }
    return done == size
               ? done
               : done + copies->rest.read(copies->rest.context, address + done, (char *)bytes + done, size - done);
}

size_t stack_copies_read(void *copies, uint64_t address, void *bytes, size_t size)
{
    const struct stack_copy *latest = &((struct stack_copies *)copies)->latest;
    uint64_t offset = address - latest->start;
    if (offset >= latest->size || latest->size - offset < size)
        return read_slowly(copies, address, bytes, size);
    memcpy(bytes, latest->bytes + offset, size);
    return size;
}

void stack_copies_free(struct stack_copies *copies)
{
    for (size_t i = 0; i < copies->copies.count; i++)
        free(copies->copies.items[i].bytes);
    free(copies->copies.items);
    *copies = (struct stack_copies){.rest = copies->rest};
}
