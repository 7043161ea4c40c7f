/* Reading, writing, saving and restoring registers. */
#include "stub/packets/dispatch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    SAVED_STATE_LIMIT = 1024,
};

/* How many registers `g` has. A client that has not read the description expects only the default ones. */
static unsigned block_count(const struct request *request)
{
    const struct host_cpu *cpu = &request->process->cpu;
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
    if (regcache_read(&request->thread->registers, info, bytes))
        rsp_put_hex(request->reply, bytes, info->bits / 8U);
    else if ((unavailable = buffer_extend(request->reply, info->bits / 4U)))
        memset(unavailable, 'x', info->bits / 4U);
}

static bool is_readable(struct request *request)
{
    uint64_t pc;
    if (regcache_get(&request->thread->registers, request->process->cpu.arch->pc, &pc))
        return true;
    reply_error(request, errno, "cannot read the registers: %s", strerror(errno));
    return false;
}

static void read_all(struct request *request)
{
    for (unsigned number = 0, count = is_readable(request) ? block_count(request) : 0; number < count; number++)
        write_value(request, process_register(request->process, number));
}

static const struct register_info *scan_register(const struct request *request, struct rsp_scan *scan)
{
    uint64_t number = rsp_scan_hex(scan);
    return process_register(request->process, (unsigned)MIN(number, UINT16_MAX));
}

static void read_one(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    const struct register_info *info = scan_register(request, &scan);
    if (!rsp_scan_done(&scan))
        reply_malformed(request);
    else if (!info)
        reply_error(request, EINVAL, "there is no such register");
    else if (is_readable(request))
        write_value(request, info);
}

/* Writes go to the kernel at once, so that the client hears of a refusal, and reads back what the kernel kept. */
static void commit(struct request *request, bool written)
{
    struct regcache *registers = &request->thread->registers;
    request->target->epoch++;
    if (written && regcache_flush(registers))
        reply_ok(request);
    else
        reply_error(request, errno, "cannot write the registers: %s", strerror(errno));
    regcache_invalidate(registers);
}

/* gdb cancels the restart of a system call itself when it moves the pc, and lldb does not. */
static bool store(struct request *request, const struct register_info *info, const uint8_t *bytes)
{
    struct regcache *registers = &request->thread->registers;
    uint8_t current[REGISTER_SIZE_LIMIT];
    if (request->connection->dialect == DIALECT_LLDB && info->number == request->process->cpu.arch->pc &&
        regcache_read(registers, info, current) && memcmp(current, bytes, info->bits / 8U) != 0)
        host_system_call_forget(registers);
    return regcache_write(registers, info, bytes);
}

static void write_one(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    const struct register_info *info = scan_register(request, &scan);
    uint8_t bytes[REGISTER_SIZE_LIMIT];
    rsp_scan_expect(&scan, "=");
    if (!info && !scan.failed) {
        reply_error(request, EINVAL, "there is no such register");
        return;
    }
    rsp_scan_hex_bytes(&scan, bytes, info ? info->bits / 8U : 0);
    if (info && rsp_scan_done(&scan))
        commit(request, regcache_flush(&request->thread->registers) && store(request, info, bytes));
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
    bool written = regcache_flush(&request->thread->registers);
    const uint8_t *bytes = (const uint8_t *)block.data;
    for (unsigned number = 0; number < count && written; number++, bytes += info->bits / 8U) {
        info = process_register(request->process, number);
        written = regcache_write(&request->thread->registers, info, bytes);
    }
    commit(request, written);
}

/* A state's number is one more than its index. A free entry has no `cpu`. */
typedef ARRAY(struct regcache) saved_states;

static void release_states(void *state)
{
    saved_states *states = state;
    for (size_t i = 0; i < states->count; i++)
        regcache_free(&states->items[i]);
    free(states->items);
}

static struct regcache *free_state(saved_states *states)
{
    for (size_t i = 0; i < states->count; i++)
        if (!states->items[i].cpu)
            return &states->items[i];
    return states->count < SAVED_STATE_LIMIT ? ARRAY_PUSH(states) : NULL;
}

static void save(struct request *request)
{
    struct regcache *registers = &request->thread->registers;
    saved_states *states = connection_state(request->connection, sizeof *states, release_states);
    struct regcache *state = states ? free_state(states) : NULL;
    if (!is_readable(request))
        return;
    const struct register_info *info;
    for (unsigned number = 0; (info = process_register(request->process, number)); number++)
        regcache_fetch(registers, info->note);
    if (!state || !regcache_copy(state, registers)) {
        reply_error(request, ENOMEM, "too many register states are saved");
        return;
    }
    state->tid = registers->tid;
    state->cpu = registers->cpu;
    buffer_printf(request->reply, "%zu", (size_t)(state - states->items) + 1);
}

static void restore(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    uint64_t index = rsp_scan_decimal(&scan) - 1;
    saved_states *states = connection_state(request->connection, sizeof *states, release_states);
    if (!rsp_scan_done(&scan) || !states || index >= states->count || !states->items[index].cpu) {
        reply_error(request, EINVAL, "there is no such saved state");
        return;
    }
    commit(request, regcache_copy(&request->thread->registers, &states->items[index]));
    regcache_free(&states->items[index]);
    states->items[index].cpu = NULL;
}

const struct packet register_packets[] = {
    {"g", read_all, NEEDS_THREAD, false, NULL},
    {"p", read_one, NEEDS_THREAD | NEEDS_NO_SEPARATOR, false, NULL},
    {"G", write_all, NEEDS_THREAD | NEEDS_NO_SEPARATOR, true, NULL},
    {"P", write_one, NEEDS_THREAD | NEEDS_NO_SEPARATOR, true, NULL},
    {"QSaveRegisterState", save, NEEDS_LLDB | NEEDS_THREAD, false, NULL},
    {"QRestoreRegisterState", restore, NEEDS_LLDB | NEEDS_THREAD, true, NULL},
    {0},
};
