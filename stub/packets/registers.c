/* Reading, writing, saving and restoring registers. */
#include "stub/packets/dispatch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    SAVED_STATE_LIMIT = 1024,
};

/* A client that has not read the description expects only the default ones. */
unsigned request_register_count(const struct request *request)
{
    const struct target_cpu *cpu = &request->process->cpu;
    unsigned count = 0;
    FOR_EACH_BIT (index, cpu->features) {
        if (cpu->arch->features[index].optional && !request->connection->features.read_description)
            break;
        count += cpu->arch->features[index].count;
    }
    return count;
}

static void write_value(struct request *request, const struct register_info *info)
{
    uint8_t bytes[REGISTER_SIZE_LIMIT];
    char *unavailable;
    if (thread_read_register(request->thread, info, bytes))
        rsp_put_hex(request->reply, bytes, info->bits / 8U);
    else if ((unavailable = buffer_extend(request->reply, info->bits / 4U)))
        memset(unavailable, 'x', info->bits / 4U);
}

static bool is_readable(struct request *request)
{
    struct unspool_registers registers;
    if (thread_registers(request->thread, &registers))
        return true;
    reply_error(request, errno, "cannot read the registers: %s", strerror(errno));
    return false;
}

static void read_all(struct request *request)
{
    for (unsigned number = 0, count = is_readable(request) ? request_register_count(request) : 0; number < count;
         number++)
        write_value(request, process_register(request->process, number));
}

static unsigned scan_number(struct rsp_scan *scan)
{
    uint64_t number = rsp_scan_hex(scan);
    return (unsigned)MIN(number, UINT16_MAX);
}

static void read_one(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    const struct register_info *info = process_register(request->process, scan_number(&scan));
    if (!rsp_scan_done(&scan))
        reply_malformed(request);
    else if (!info)
        reply_error(request, EINVAL, "there is no such register");
    else if (is_readable(request))
        write_value(request, info);
}

static void reply_to_write(struct request *request, bool written)
{
    if (written)
        reply_ok(request);
    else
        reply_error(request, errno, "cannot write the registers: %s", strerror(errno));
}

static void write_one(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    unsigned number = scan_number(&scan);
    const struct register_info *info = process_register(request->process, number);
    uint8_t bytes[REGISTER_SIZE_LIMIT];
    rsp_scan_expect(&scan, "=");
    if (!info && !scan.failed) {
        reply_error(request, EINVAL, "there is no such register");
        return;
    }
    rsp_scan_hex_bytes(&scan, bytes, info ? info->bits / 8U : 0);
    /* gdb cancels the restart of a system call itself when it moves the pc, and lldb does not. */
    bool ends_call = request->connection->dialect == DIALECT_LLDB;
    if (info && rsp_scan_done(&scan))
        reply_to_write(request, request->ops->write->registers(request->thread, number, 1, bytes, ends_call));
    else
        reply_malformed(request);
}

/* The block may end early, but only between registers. */
static void write_all(struct request *request)
{
    AUTO_BUFFER struct buffer block = {0};
    struct rsp_scan scan = request_scan(request);
    rsp_scan_hex_buffer(&scan, &block);
    const struct register_info *info;
    unsigned count = 0;
    size_t size = 0;
    for (; size < block.size && (info = process_register(request->process, count)); count++)
        size += info->bits / 8U;
    if (!rsp_scan_done(&scan) || size != block.size || size == 0) {
        reply_malformed(request);
        return;
    }
    reply_to_write(request, request->ops->write->registers(request->thread, 0, count, (uint8_t *)block.data, false));
}

/* A state's number is one more than its index. A free entry is empty. */
typedef ARRAY(struct buffer) saved_states;

static void release_states(void *state)
{
    saved_states *states = state;
    for (size_t i = 0; i < states->count; i++)
        buffer_free(&states->items[i]);
    free(states->items);
}

static struct buffer *free_state(saved_states *states)
{
    for (size_t i = 0; i < states->count; i++)
        if (states->items[i].size == 0)
            return &states->items[i];
    return states->count < SAVED_STATE_LIMIT ? ARRAY_PUSH(states) : NULL;
}

static void save(struct request *request)
{
    saved_states *states = connection_state(request->connection, sizeof *states, release_states);
    struct buffer *state = states ? free_state(states) : NULL;
    if (!is_readable(request))
        return;
    if (state && request->ops->write->save_registers(request->thread, state))
        buffer_printf(request->reply, "%zu", (size_t)(state - states->items) + 1);
    else
        reply_error(request, ENOMEM, "too many register states are saved");
}

static void restore(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    uint64_t index = rsp_scan_decimal(&scan) - 1;
    saved_states *states = connection_state(request->connection, sizeof *states, release_states);
    if (!rsp_scan_done(&scan) || !states || index >= states->count || states->items[index].size == 0) {
        reply_error(request, EINVAL, "there is no such saved state");
        return;
    }
    reply_to_write(request,
                   request->ops->write->restore_registers(request->thread, buffer_span(&states->items[index])));
    buffer_free(&states->items[index]);
}

const struct packet register_packets[] = {
    {"g", read_all, NEEDS_THREAD, false, NULL},
    {"p", read_one, NEEDS_THREAD | NEEDS_NO_SEPARATOR, false, NULL},
    {"G", write_all, NEEDS_THREAD | NEEDS_NO_SEPARATOR | NEEDS_WRITE, true, NULL},
    {"P", write_one, NEEDS_THREAD | NEEDS_NO_SEPARATOR | NEEDS_WRITE, true, NULL},
    {"QSaveRegisterState", save, NEEDS_LLDB | NEEDS_THREAD | NEEDS_WRITE, false, NULL},
    {"QRestoreRegisterState", restore, NEEDS_LLDB | NEEDS_THREAD | NEEDS_WRITE, true, NULL},
    {0},
};
