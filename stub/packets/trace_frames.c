/* Looking at what tracepoints have collected. While a frame is selected, it stands in for the program. */
#include "base/cursor.h"
#include "stub/connection.h"
#include "stub/packets/tracepoints.h"
#include "stub/packets/transfer.h"
#include "target/linux/process_view.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum {
    CONSTANT_CHUNK = 4096,
};

/* What QTFrame asks for, after the selected frame. */
struct search {
    bool by_tracepoint, is_inverted;
    uint64_t low, high;
};

static bool scan_search(struct rsp_scan *scan, struct search *search)
{
    search->by_tracepoint = rsp_scan_accept(scan, "tdp:");
    search->is_inverted = rsp_scan_accept(scan, "outside:");
    bool is_range = search->is_inverted || rsp_scan_accept(scan, "range:");
    if (!search->by_tracepoint && !is_range && !rsp_scan_accept(scan, "pc:"))
        return false;
    search->low = search->high = rsp_scan_hex(scan);
    if (is_range) {
        rsp_scan_expect(scan, ":");
        search->high = rsp_scan_hex(scan);
    }
    return true;
}

static bool matches(const struct search *search, const struct trace_frame *frame)
{
    uint64_t value = search->by_tracepoint ? frame->tracepoint : frame->pc;
    return (value >= search->low && value <= search->high) != search->is_inverted;
}

/* A search that fails leaves the selection as it was. Frame -1 is the program itself. */
TRACE_HANDLER(select_frame)
{
    struct search search;
    bool is_search = scan_search(&scan, &search);
    int64_t number = is_search ? experiment->selected + 1 : (int32_t)rsp_scan_signed_hex(&scan);
    if (!request_parsed(request, &scan))
        return;
    const struct trace_frame *frame;
    while ((frame = trace_buffer_frame(&experiment->buffer, (uint64_t)number)) && is_search && !matches(&search, frame))
        number++;
    if (frame || number == -1)
        experiment->selected = number;
    if (frame)
        buffer_printf(request->reply, "F%" PRIx64 "T%x", (uint64_t)number, frame->tracepoint);
    else
        buffer_add_string(request->reply, number == -1 ? "OK" : "F-1");
}

static const struct trace_frame *selected_frame(const struct experiment *experiment)
{
    return trace_buffer_frame(&experiment->buffer, (uint64_t)experiment->selected);
}

static bool next_block(const struct experiment *experiment, enum block_kind kind, size_t *position,
                       struct trace_block *block)
{
    const struct trace_frame *frame = selected_frame(experiment);
    while (frame && frame_next_block(&experiment->buffer, frame, position, block))
        if (block->kind == kind)
            return true;
    return false;
}

/* The pc is known even where no register was collected. */
static void write_register(struct request *request, const struct experiment *experiment, struct span collected,
                           const struct register_info *info, size_t offset)
{
    const struct unspool_arch *arch = request->process->cpu.arch;
    const struct trace_frame *frame = selected_frame(experiment);
    size_t size = info->bits / 8U;
    uint8_t pc[sizeof frame->pc];
    char *unavailable;
    if (offset + size <= collected.size) {
        rsp_put_hex(request->reply, collected.data + offset, size);
    } else if (frame && info->number == arch->pc && size <= sizeof pc) {
        bytes_store(pc, size, arch->big_endian, frame->pc);
        rsp_put_hex(request->reply, pc, size);
    } else if ((unavailable = buffer_extend(request->reply, 2 * size))) {
        memset(unavailable, 'x', 2 * size);
    }
}

TRACE_HANDLER(read_registers)
{
    bool is_all = request->packet->name[0] == 'g';
    uint64_t first = is_all ? 0 : rsp_scan_hex(&scan), last = is_all ? request_register_count(request) - 1 : first;
    struct trace_block block;
    struct span collected =
        next_block(experiment, BLOCK_REGISTERS, &(size_t){0}, &block) ? block.data : (struct span){0};
    const struct register_info *info;
    size_t offset = 0;
    for (unsigned number = 0; number <= last && (info = process_register(request->process, number)); number++) {
        if (number >= first)
            write_register(request, experiment, collected, info, offset);
        offset += info->bits / 8U;
    }
    if (!rsp_scan_done(&scan) || request->reply->size == 0)
        reply_malformed(request);
}

/* What was collected from an address to the end of its block. */
static struct span collected_at(const struct experiment *experiment, uint64_t address)
{
    size_t position = 0;
    for (struct trace_block block; next_block(experiment, BLOCK_MEMORY, &position, &block);)
        if (address - block.key < block.data.size)
            return (struct span){block.data.data + (address - block.key),
                                 block.data.size - (size_t)(address - block.key)};
    return (struct span){0};
}

/* Code and constants are as they were. The map says where, since gdb's own list is wrong for a PIE. */
static size_t read_constant(struct process *process, uint64_t address, uint8_t *bytes, size_t size)
{
    const struct proc_maps *maps = process->target->ops->mappings(process);
    const struct unspool_mapping *mapping = maps ? process_mapping_at(maps, address) : NULL;
    if (!mapping || !mapping->path || (mapping->permissions & UNSPOOL_WRITE))
        return 0;
    return process_read(process, address, bytes, (size_t)MIN((uint64_t)size, mapping->end - address));
}

/* A reply may be short, so one block is enough. */
TRACE_HANDLER(read_memory)
{
    uint64_t address = rsp_scan_hex(&scan);
    rsp_scan_expect(&scan, ",");
    uint64_t size = rsp_scan_hex(&scan);
    if (!request_parsed(request, &scan))
        return;
    uint8_t constants[CONSTANT_CHUNK];
    struct span found = collected_at(experiment, address);
    if (found.size == 0)
        found = (struct span){constants, read_constant(request->process, address, constants, sizeof constants)};
    size_t count = (size_t)MIN(size, (uint64_t)found.size);
    if (count == 0) {
        reply_error(request, EFAULT, "the memory at 0x%" PRIx64 " was not collected", address);
    } else if (request->packet->name[0] == 'm') {
        rsp_put_hex(request->reply, found.data, count);
    } else {
        buffer_add_char(request->reply, 'b');
        buffer_add(request->reply, found.data, count);
    }
}

static void refuse_change(struct request *request)
{
    reply_error(request, EROFS, "a trace frame cannot be changed");
}

/* In a frame, it has the last value that was collected there. */
TRACE_HANDLER(read_variable)
{
    uint64_t number = rsp_scan_hex(&scan);
    const struct trace_variable *variable = experiment_find_variable(experiment, number);
    bool is_known = experiment->selected < 0 && variable && experiment->state != TRACE_NOT_RUN;
    uint64_t value = is_known ? trace_variable_value(variable) : 0;
    size_t position = 0;
    for (struct trace_block block; next_block(experiment, BLOCK_VARIABLE, &position, &block);) {
        is_known |= block.key == number;
        value =
            block.key == number ? bytes_load(block.data.data, block.data.size, experiment->buffer.big_endian) : value;
    }
    if (is_known)
        buffer_printf(request->reply, "V%" PRIx64, value);
    else
        buffer_add_char(request->reply, 'U');
}

static bool contents_source(struct request *request, __attribute__((unused)) struct rsp_scan annex,
                            struct buffer *object)
{
    const struct experiment *experiment = experiment_of(request->target);
    const struct trace_frame *frame = experiment ? selected_frame(experiment) : NULL;
    if (!frame) {
        reply_error(request, ENOENT, "no trace frame is selected");
        return false;
    }
    buffer_add_string(object, "<traceframe-info>");
    size_t position = 0;
    for (struct trace_block block; frame_next_block(&experiment->buffer, frame, &position, &block);) {
        if (block.kind == BLOCK_MEMORY)
            buffer_printf(object, "<memory start=\"0x%" PRIx64 "\" length=\"0x%zx\"/>", block.key, block.data.size);
        else if (block.kind == BLOCK_VARIABLE)
            buffer_printf(object, "<tvar id=\"0x%" PRIx64 "\"/>", block.key);
    }
    buffer_add_string(object, "</traceframe-info>");
    return true;
}

static void read_contents(struct request *request)
{
    transfer_reply(request, contents_source);
}

TRACE_HANDLER(read_buffer)
{
    uint64_t offset = rsp_scan_hex(&scan);
    rsp_scan_expect(&scan, ",");
    uint64_t wanted = rsp_scan_hex(&scan);
    struct span bytes = trace_buffer_bytes(&experiment->buffer);
    size_t size = (size_t)MIN(wanted, (uint64_t)connection_packet_size(request->connection) / 2);
    if (!request_parsed(request, &scan))
        return;
    if (offset < bytes.size)
        rsp_put_hex(request->reply, bytes.data + offset, MIN(size, bytes.size - (size_t)offset));
    else
        buffer_add_char(request->reply, 'l');
}

enum {
    IN_FRAME = NEEDS_TRACING | NEEDS_TRACE_FRAME | NEEDS_PROCESS | NEEDS_NO_SEPARATOR,
};

const struct packet trace_frame_packets[] = {
    {"QTFrame", select_frame, NEEDS_TRACING, false, NULL},
    {"qTV", read_variable, NEEDS_TRACING, false, NULL},
    {"qTBuffer", read_buffer, NEEDS_TRACING, false, NULL},
    {"qXfer:traceframe-info:read", read_contents, NEEDS_TRACING, false, "qXfer:traceframe-info:read+"},
    {"g", read_registers, IN_FRAME, false, NULL},
    {"p", read_registers, IN_FRAME, false, NULL},
    {"m", read_memory, IN_FRAME, false, NULL},
    {"x", read_memory, IN_FRAME, false, NULL},
    {"G", refuse_change, IN_FRAME, true, NULL},
    {"P", refuse_change, IN_FRAME, true, NULL},
    {"M", refuse_change, IN_FRAME, true, NULL},
    {"X", refuse_change, IN_FRAME, true, NULL},
    {0},
};
