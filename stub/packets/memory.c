/* Reading, writing and allocating memory. */
#include "stub/companions/crossings.h"
#include "stub/companions/watched.h"
#include "stub/packets/backtrace.h"
#include "stub/packets/dispatch.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    READ_LIMIT = 4 << 20, /* a client takes a shorter reply as a partial read */
    HEX_CHUNK = 32 << 10, /* small enough to stay in the cache between the read and its encoding */
};

static struct range scan_extent(struct rsp_scan *scan)
{
    uint64_t address = rsp_scan_hex(scan);
    rsp_scan_expect(scan, ",");
    return (struct range){address, address + rsp_scan_hex(scan)};
}

static bool parse_read(struct request *request, uint64_t *address, size_t *size)
{
    struct rsp_scan scan = request_scan(request);
    struct range extent = scan_extent(&scan);
    *address = extent.start;
    *size = (size_t)MIN(extent.end - extent.start, (uint64_t)READ_LIMIT);
    return request_parsed(request, &scan);
}

static void refuse_access(struct request *request, const char *verb, uint64_t address)
{
    reply_error(request, EFAULT, "cannot %s memory at 0x%" PRIx64, verb, address);
}

static size_t read_memory(struct request *request, uint64_t address, void *bytes, size_t size)
{
    if (crossings_own(request->connection, address))
        return crossings_read(request->connection, request->thread, address, bytes, size);
    size_t count = backtrace_or_memory_read(request, address, bytes, size);
    watched_show(request->connection, request->process, address, bytes, count);
    return count;
}

static void read_as_hex(struct request *request)
{
    uint64_t address;
    size_t size;
    if (!parse_read(request, &address, &size))
        return;
    uint8_t chunk[HEX_CHUNK];
    size_t done = 0;
    for (size_t count = sizeof chunk; done < size && count == sizeof chunk; done += count) {
        count = read_memory(request, address + done, chunk, MIN(size - done, sizeof chunk));
        rsp_put_hex(request->reply, chunk, count);
    }
    if (done == 0 && size > 0)
        refuse_access(request, "read", address);
}

/* gdb's reply starts with a marker. lldb's is bare, and it probes for the packet with a read of nothing. */
static void read_as_binary(struct request *request)
{
    uint64_t address;
    size_t size;
    if (!parse_read(request, &address, &size))
        return;
    if (request->connection->dialect == DIALECT_GDB)
        buffer_add_char(request->reply, 'b');
    else if (size == 0)
        reply_ok(request);
    size_t start = request->reply->size;
    char *room = buffer_extend(request->reply, size);
    if (!room || size == 0)
        return;
    size_t count = read_memory(request, address, room, size);
    buffer_truncate(request->reply, start + count);
    if (count == 0)
        refuse_access(request, "read", address);
}

static void write_memory(struct request *request)
{
    AUTO_BUFFER struct buffer decoded = {0};
    struct rsp_scan scan = request_scan(request);
    struct range extent = scan_extent(&scan);
    rsp_scan_expect(&scan, ":");
    struct span bytes;
    if (request->packet->name[0] == 'X') {
        bytes = rsp_scan_rest(&scan);
    } else {
        rsp_scan_hex_buffer(&scan, &decoded);
        bytes = (struct span){(const uint8_t *)decoded.data, decoded.size};
    }
    if (!rsp_scan_done(&scan) || bytes.size != extent.end - extent.start)
        reply_malformed(request);
    else if (bytes.size == 0 || request->ops->write->memory(request->process, extent.start, bytes.data, bytes.size))
        reply_ok(request);
    else
        refuse_access(request, "write", extent.start);
}

struct allocation {
    pid_t pid;
    uint64_t address;
    uint64_t size;
};

typedef ARRAY(struct allocation) allocation_list;

static void release_allocations(void *state)
{
    free(((allocation_list *)state)->items);
}

static int scan_protection(struct rsp_scan *scan)
{
    int protection = rsp_scan_accept(scan, "r") ? PROT_READ : 0;
    protection |= rsp_scan_accept(scan, "w") ? PROT_WRITE : 0;
    return protection | (rsp_scan_accept(scan, "x") ? PROT_EXEC : 0);
}

/* After a refusal lldb evaluates nothing more. If the packet is unknown, it goes on to interpret expressions. */
static void allocate(struct request *request)
{
    if (!request->ops->write)
        return;
    struct rsp_scan scan = request_scan(request);
    struct allocation made = {.pid = request->process->pid, .size = rsp_scan_hex(&scan)};
    rsp_scan_expect(&scan, ",");
    int protection = scan_protection(&scan);
    if (!request_parsed(request, &scan))
        return;
    if (!request->ops->write->map_memory(request->thread, 0, made.size, protection, &made.address)) {
        reply_error(request, errno, "cannot allocate memory in the program: %s", strerror(errno));
        return;
    }
    allocation_list *allocations = connection_state(request->connection, sizeof *allocations, release_allocations);
    if (allocations)
        (void)!ARRAY_ADD(allocations, made);
    rsp_put_number(request->reply, made.address);
}

static void deallocate(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    uint64_t address = rsp_scan_hex(&scan);
    allocation_list *allocations = connection_state(request->connection, sizeof *allocations, release_allocations);
    for (size_t i = allocations && rsp_scan_done(&scan) ? allocations->count : 0; i-- > 0;) {
        struct allocation *allocation = &allocations->items[i];
        if (allocation->pid == request->process->pid && allocation->address == address &&
            request->ops->write->unmap_memory(request->thread, address, allocation->size)) {
            *allocation = allocations->items[--allocations->count];
            reply_ok(request);
            return;
        }
    }
    reply_error(request, EINVAL, "cannot free memory at 0x%" PRIx64, address);
}

const struct packet memory_packets[] = {
    {"m", read_as_hex, NEEDS_PROCESS | NEEDS_NO_SEPARATOR, false, NULL},
    {"x", read_as_binary, NEEDS_GDB | NEEDS_PROCESS | NEEDS_NO_SEPARATOR, false, "binary-upload+"},
    {"x", read_as_binary, NEEDS_LLDB | NEEDS_PROCESS | NEEDS_NO_SEPARATOR, false, NULL},
    {"M", write_memory, NEEDS_PROCESS | NEEDS_NO_SEPARATOR | NEEDS_WRITE, true, NULL},
    {"X", write_memory, NEEDS_PROCESS | NEEDS_NO_SEPARATOR | NEEDS_WRITE, true, NULL},
    {"_M", allocate, NEEDS_LLDB | NEEDS_THREAD | NEEDS_NO_SEPARATOR, true, NULL},
    {"_m", deallocate, NEEDS_LLDB | NEEDS_THREAD | NEEDS_NO_SEPARATOR | NEEDS_WRITE, true, NULL},
    {0},
};
