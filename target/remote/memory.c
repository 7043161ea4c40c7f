/* A stub's memory, read in blocks and kept until the target runs. */
#include "target/remote/remote.h"

#include "base/cleanup.h"
#include "base/cursor.h"

#include <string.h>

enum {
    PAGE = 4096,
    READ_AHEAD_LIMIT = 64 << 10,
    PAGE_LIMIT = 1 << 17,
};

enum byte_state {
    BYTE_UNTRIED,
    BYTE_HELD,
    BYTE_UNREADABLE,
};

struct page {
    uint8_t bytes[PAGE];
    uint8_t states[PAGE]; /* enum byte_state */
    bool is_partial;      /* a block of it was refused: the stub serves parts of it, or none */
    size_t stride;        /* how much of a partial page to ask for; 0 until some of it was served */
};

static struct page *page_at(struct remote *remote, uint64_t address)
{
    struct page *page = map_get(&remote->pages, address / PAGE);
    if (page || !(page = calloc(1, sizeof *page)))
        return page;
    if (map_put(&remote->pages, address / PAGE, page))
        return page;
    free(page);
    return NULL;
}

void remote_memory_preload(struct remote *remote, uint64_t address, struct span bytes)
{
    struct page *page;
    for (size_t done = 0, part; done < bytes.size && (page = page_at(remote, address + done)); done += part) {
        size_t within = (size_t)((address + done) % PAGE);
        part = MIN(bytes.size - done, PAGE - within);
        memcpy(page->bytes + within, bytes.data + done, part);
        memset(page->states + within, BYTE_HELD, part);
    }
}

void remote_memory_forget(struct remote *remote)
{
    size_t position = 0;
    for (void *page; (page = map_next(&remote->pages, &position));)
        free(page);
    map_free(&remote->pages);
    remote->pages = (struct map){0};
}

/* Returns whether the one request brought the byte at `needed`. */
static bool fetch(struct remote *remote, struct range range, uint64_t needed)
{
    uint8_t bytes[READ_AHEAD_LIMIT];
    size_t size =
        rsp_read_memory(&remote->client, range.start, bytes, (size_t)MIN(range.end - range.start, sizeof bytes));
    if (!remote_confirms_read(remote, range.start, (struct span){bytes, size}))
        size = 0;
    remote_report_loss(remote);
    remote_memory_preload(remote, range.start, (struct span){bytes, size});
    remote->read_end = range.start + size;
    return needed - range.start < size;
}

/* As much of the page as one reply holds, or twice the last block if this one follows it. */
static struct range block_around(struct remote *remote, uint64_t address)
{
    size_t limit = MIN(rsp_read_limit(&remote->client), READ_AHEAD_LIMIT);
    size_t size = PAGE;
    while (size > limit)
        size /= 2;
    uint64_t start = address - address % size;
    if (start != remote->read_end || remote->read_ahead < size)
        remote->read_ahead = size;
    else if (remote->read_ahead * 2 <= limit)
        remote->read_ahead *= 2;
    return (struct range){start, start + MIN(remote->read_ahead, UINT64_MAX - start)};
}

static struct range clip(struct range range, struct range bounds)
{
    return (struct range){MAX(range.start, bounds.start), MIN(range.end, bounds.end)};
}

/* Some stubs fail a whole read that runs off what they can serve, so each failure asks for less. */
static void fetch_missing(struct remote *remote, struct page *page, struct range wanted, struct range allowed)
{
    uint64_t address = wanted.start;
    struct range in_page =
        clip(allowed, (struct range){address - address % PAGE, MIN(address | (PAGE - 1), UINT64_MAX - 1) + 1});
    if (!page->is_partial) {
        struct range block = clip(block_around(remote, address), allowed);
        if (fetch(remote, block, address) || (block.end > in_page.end && fetch(remote, clip(block, in_page), address)))
            return;
        page->is_partial = true;
        remote->read_ahead = 0;
    }
    bool was_served = page->stride > 0;
    for (; page->stride > wanted.end - address; page->stride /= 2)
        if (fetch(remote, clip((struct range){address, MAX(address + page->stride, wanted.end)}, in_page), address))
            return;
    if (!fetch(remote, clip(wanted, in_page), address))
        page->states[address % PAGE] = BYTE_UNREADABLE;
    else if (!was_served)
        page->stride = PAGE;
}

static size_t read_within(struct remote *remote, uint64_t address, uint8_t *bytes, size_t size, struct range allowed)
{
    size_t done = 0;
    for (struct page *page;
         done < size && range_holds(allowed, address + done) && (page = page_at(remote, address + done));) {
        size_t within = (size_t)((address + done) % PAGE);
        if (page->states[within] == BYTE_UNTRIED)
            fetch_missing(remote, page, (struct range){address + done, address + size}, allowed);
        if (page->states[within] != BYTE_HELD)
            break;
        while (done < size && within < PAGE && page->states[within] == BYTE_HELD)
            bytes[done++] = page->bytes[within++];
    }
    return done;
}

static size_t read_firmware(struct remote *remote, uint64_t address, void *buffer, size_t size)
{
    const struct unspool_arch *arch = remote->arch;
    uint64_t given;
    if (chip_status_register_at(arch, address, size) >= 0) {
        if (!firmware_given_status(&remote->firmware, address, &given))
            return rsp_read_memory(&remote->client, address, buffer, size);
        bytes_store(buffer, size, arch->big_endian, given);
        return size;
    }
    size_t done = 0;
    for (size_t part = 1; done < size && part > 0; done += part)
        part = read_within(remote, address + done, (uint8_t *)buffer + done, size - done,
                           remote_guard_allow(remote, address + done, size - done));
    if (done == arch->address_size)
        remote_guard_note_word(remote, bytes_load(buffer, done, arch->big_endian));
    return done;
}

static size_t read_remote(void *context, uint64_t address, void *buffer, size_t size)
{
    struct remote *remote = context;
    size = (size_t)MIN(size, UINT64_MAX - address);
    if (remote->pages.count >= PAGE_LIMIT)
        remote_memory_forget(remote);
    if (remote->is_bare_metal)
        return read_firmware(remote, address, buffer, size);
    bool is_narrow = remote->arch && remote->arch->address_size == 4;
    return read_within(remote, address, buffer, size, (struct range){0, is_narrow ? BIT(32) : UINT64_MAX});
}

struct unspool_memory remote_memory(struct remote *remote)
{
    return (struct unspool_memory){read_remote, remote};
}
