/* Questions about memory whose answers are much smaller than the memory, and reads in batches. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "rsp/fields.h"
#include "stub/connection.h"
#include "stub/log.h"
#include "stub/packets/backtrace.h"
#include "stub/packets/digest.h"
#include "target/linux/proc.h"

#include <inttypes.h>
#include <string.h>

enum {
    CHUNK_SIZE = 256 << 10,
    SLICE_SIZE = 4 << 20, /* of a long job, after which the loop gets a turn */
    CHECKSUM_LIMIT_GIB = 1,
    SEARCH_LIMIT_GIB = 4,
    BATCH_LIMIT = 1 << 20,
};

static void reply_unreadable(struct request *request, uint64_t address)
{
    reply_error(request, EIO, "cannot read memory at 0x%" PRIx64, address);
}

static void go_on_later(struct request *request, void (*handler)(struct request *request), uint64_t memo)
{
    request->memo = (int64_t)memo;
    connection_wake_at(request->connection, clock_ms());
    request_defer(request, handler);
}

/* gdb shows no text from the errors of these packets. */
static void reply_too_long(struct request *request, unsigned limit)
{
    log_error("%s gives up: its limit is %u GiB", request->packet->name, limit);
    reply_error(request, E2BIG, "the limit is %u GiB", limit);
}

static size_t read_chunk(struct request *request, uint64_t address, uint8_t *chunk, uint64_t size)
{
    return chunk && request->process ? process_read(request->process, address, chunk, (size_t)size) : 0;
}

/* The memo holds the count so far, above the complement of its checksum. */
static void checksum_memory(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    uint64_t address = rsp_scan_hex(&scan);
    rsp_scan_expect(&scan, ",");
    uint64_t total = rsp_scan_hex(&scan), done = (uint64_t)request->memo >> 32;
    if (!request_parsed(request, &scan))
        return;
    if (total > (uint64_t)CHECKSUM_LIMIT_GIB << 30) {
        reply_too_long(request, CHECKSUM_LIMIT_GIB);
        return;
    }
    AUTO_FREE uint8_t *chunk = malloc(CHUNK_SIZE);
    uint32_t crc = ~(uint32_t)request->memo;
    for (uint64_t end = MIN(total, done + SLICE_SIZE); done < end;) {
        size_t size = read_chunk(request, address + done, chunk, MIN(end - done, (uint64_t)CHUNK_SIZE));
        if (size == 0) {
            reply_unreadable(request, address + done);
            return;
        }
        crc = digest_crc(crc, chunk, size);
        done += size;
    }
    if (done < total)
        go_on_later(request, checksum_memory, done << 32 | (uint32_t)~crc);
    else
        buffer_printf(request->reply, "C%08" PRIx32, crc);
}

/* Chunks overlap by one byte less than the pattern. The memo is how far the search has come. */
static void search_memory(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    uint64_t address = rsp_scan_hex(&scan);
    rsp_scan_expect(&scan, ";");
    uint64_t total = rsp_scan_hex(&scan), done = (uint64_t)request->memo;
    rsp_scan_expect(&scan, ";");
    struct span pattern = rsp_scan_rest(&scan);
    if (pattern.size == 0) {
        reply_malformed(request);
        return;
    }
    if (done == 0 && backtrace_answer_search(request, address, pattern))
        return;
    uint64_t room = CHUNK_SIZE + pattern.size - 1;
    AUTO_FREE uint8_t *chunk = malloc((size_t)room);
    for (uint64_t end = done + SLICE_SIZE; total - done >= pattern.size && done < end;) {
        size_t size = read_chunk(request, address + done, chunk, MIN(total - done, room));
        if (size < pattern.size) {
            reply_unreadable(request, address + done + size);
            return;
        }
        const uint8_t *found = memmem(chunk, size, pattern.data, pattern.size);
        if (found) {
            buffer_printf(request->reply, "1,%" PRIx64, address + done + (uint64_t)(found - chunk));
            return;
        }
        done += size - pattern.size + 1;
    }
    if (total - done < pattern.size)
        buffer_add_char(request->reply, '0');
    else if (done >= (uint64_t)SEARCH_LIMIT_GIB << 30)
        reply_too_long(request, SEARCH_LIMIT_GIB);
    else
        go_on_later(request, search_memory, done);
}

/* The reply lists how much of each range could be read, and then has those bytes. */
static void read_ranges(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    AUTO_BUFFER struct buffer bytes = {0};
    rsp_scan_expect(&scan, "ranges:");
    do {
        uint64_t address = rsp_scan_hex(&scan);
        rsp_scan_expect(&scan, ",");
        uint64_t wanted = rsp_scan_hex(&scan);
        size_t before = bytes.size, size = (size_t)MIN(wanted, BATCH_LIMIT - before);
        char *room = buffer_extend(&bytes, size);
        size = room ? process_read(request->process, address, room, size) : 0;
        buffer_truncate(&bytes, before + size);
        buffer_printf(request->reply, "%s%zx", request->reply->size ? "," : "", size);
    } while (rsp_scan_accept(&scan, ",") && !rsp_scan_is(&scan, ";"));
    buffer_add_char(request->reply, ';');
    buffer_add(request->reply, bytes.data, bytes.size);
    if (!rsp_scan_is(&scan, ";"))
        reply_malformed(request);
}

static void write_region(struct buffer *out, const struct unspool_mapping *mapping)
{
    buffer_printf(out, "start:%" PRIx64 ";size:%" PRIx64 ";permissions:%s%s%s;", mapping->start,
                  mapping->end - mapping->start, mapping->permissions & UNSPOOL_READ ? "r" : "",
                  mapping->permissions & UNSPOOL_WRITE ? "w" : "", mapping->permissions & UNSPOOL_EXECUTE ? "x" : "");
    if (mapping->path)
        reply_put_text(out, "name", mapping->path);
}

/* A gap is a region without permissions, from the address to the next mapping. */
static void describe_region(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    uint64_t address = rsp_scan_hex(&scan);
    if (!request->ops->mappings)
        return;
    const struct proc_maps *maps = request->ops->mappings(request->process);
    if (!rsp_scan_done(&scan) || !maps) {
        reply_error(request, EINVAL, "cannot describe that address");
        return;
    }
    uint64_t gap_end = UINT64_MAX;
    for (size_t i = 0; i < maps->mappings.count && gap_end == UINT64_MAX; i++) {
        const struct unspool_mapping *mapping = &maps->mappings.items[i];
        if (address < mapping->start) {
            gap_end = mapping->start;
        } else if (address < mapping->end) {
            write_region(request->reply, mapping);
            return;
        }
    }
    buffer_printf(request->reply, "start:%" PRIx64 ";size:%" PRIx64 ";", address, gap_end - address);
}

const struct packet memory_query_packets[] = {
    {"qCRC", checksum_memory, NEEDS_PROCESS, false, NULL},
    {"qSearch:memory", search_memory, NEEDS_PROCESS, false, NULL},
    {"MultiMemRead", read_ranges, NEEDS_PROCESS | NEEDS_LLDB, false, "MultiMemRead+"},
    {"qMemoryRegionInfo", describe_region, NEEDS_PROCESS, false, NULL},
    {0},
};
