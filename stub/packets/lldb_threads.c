/* lldb keeps memory that comes with a stop until the process runs again. Sending the parts of each stack that hold
 * saved registers and arguments lets it unwind without asking for anything. */
#include "stub/packets/lldb_threads.h"

#include "base/text.h"
#include "rsp/fields.h"
#include "stub/packets/stop_reply.h"
#include "target/space.h"

#include <inttypes.h>

enum {
    STOP_REPLY_FRAMES = 3, /* enough for stepping, when lldb asks for nothing more */
    THREAD_FRAMES = 256,
    STOP_REPLY_BYTES = 1024,
    THREAD_BYTES = 16 << 10,
    PROCESS_BYTES = 256 << 10,
    FRAME_TOP = 128,   /* of a large frame, the part next to its CFA */
    FRAME_BOTTOM = 32, /* and the part next to its stack pointer */
    SIGNAL_CONTEXT = 640,
    PIECE_LIMIT = 64,
};

struct stack_pieces {
    struct range ranges[PIECE_LIMIT];
    size_t count;
    size_t budget; /* bytes that may still be added */
};

static void add_piece(struct stack_pieces *pieces, uint64_t start, uint64_t end)
{
    struct range *last = pieces->count ? &pieces->ranges[pieces->count - 1] : NULL;
    bool joins = last && start >= last->start && start <= last->end + FRAME_BOTTOM;
    if (joins)
        start = last->end;
    if (end <= start || end - start > pieces->budget || (!joins && pieces->count == PIECE_LIMIT))
        return;
    pieces->budget -= (size_t)(end - start);
    if (joins)
        last->end = end;
    else
        pieces->ranges[pieces->count++] = (struct range){start, end};
}

/* False if the walk was cut short, as it is by a library that the unwinder has yet to hear of. */
static bool walk_pieces(struct thread *thread, size_t frames, struct stack_pieces *pieces)
{
    struct unspool_walker *walker = shared_walker();
    struct unspool_registers registers;
    if (!walker || thread->state != THREAD_STOPPED || !thread_registers(thread, &registers))
        return true;
    unspool_walk_begin(walker, thread->process->space, &registers,
                       &(struct unspool_walk_options){.max_frames = frames});
    /* A leaf with no frame to speak of keeps its arguments below the stack pointer. */
    const struct unspool_arch *arch = thread->process->cpu.arch;
    uint64_t below = MIN(arch->red_zone, (unsigned)FRAME_BOTTOM * 2);
    bool known = true;
    for (struct unspool_frame frame; unspool_walk_step(walker, &frame); below = 0) {
        known &= frame.method != UNSPOOL_METHOD_BAD_CALL;
        if (!frame.has_sp || !frame.has_cfa)
            continue;
        uint64_t size = frame.cfa - frame.sp;
        if (frame.is_trampoline) {
            add_piece(pieces, frame.sp, frame.sp + SIGNAL_CONTEXT);
        } else if (frame.cfa >= frame.sp) {
            add_piece(pieces, frame.sp - (size <= 2U * arch->address_size ? below : 0),
                      frame.sp + MIN(size, (uint64_t)FRAME_BOTTOM));
            add_piece(pieces, frame.cfa - MIN(size, (uint64_t)FRAME_TOP), frame.cfa);
        }
    }
    enum unspool_end end = unspool_walk_end(walker, NULL);
    return known && (end == UNSPOOL_END_OUTERMOST || end == UNSPOOL_END_FRAME_LIMIT);
}

/* The bytes are right wherever they are from, so the memory map is reread only when it seems out of date. */
static struct stack_pieces choose_pieces(struct thread *thread, size_t frames, size_t budget)
{
    struct stack_pieces pieces = {.budget = budget};
    struct process *process = thread->process;
    bool will_do =
        budget == 0 || (process->space && (walk_pieces(thread, frames, &pieces) || process_space_is_current(process)));
    if (!will_do && process_update_space(process)) {
        pieces = (struct stack_pieces){.budget = budget};
        walk_pieces(thread, frames, &pieces);
    }
    return pieces;
}

static void put_memory(struct buffer *out, struct process *process, struct range range)
{
    uint8_t bytes[THREAD_BYTES];
    rsp_put_hex(out, bytes, process_read(process, range.start, bytes, (size_t)(range.end - range.start)));
}

static void write_stack_top(struct buffer *out, const struct connection *connection, struct thread *thread)
{
    size_t budget = MIN((size_t)STOP_REPLY_BYTES, connection_packet_size(connection) / 8);
    struct stack_pieces pieces = choose_pieces(thread, STOP_REPLY_FRAMES, budget);
    for (size_t i = 0; i < pieces.count; i++) {
        buffer_printf(out, "memory:0x%" PRIx64 "=", pieces.ranges[i].start);
        put_memory(out, thread->process, pieces.ranges[i]);
        buffer_add_char(out, ';');
    }
}

/* Returns the bytes of stack that it wrote. */
static size_t write_stack(struct buffer *out, struct thread *thread, size_t budget)
{
    struct stack_pieces pieces = choose_pieces(thread, THREAD_FRAMES, budget);
    for (size_t i = 0; i < pieces.count; i++) {
        buffer_printf(out, "%s{\"address\":%" PRIu64 ",\"bytes\":\"", i ? "," : ",\"memory\":[",
                      pieces.ranges[i].start);
        put_memory(out, thread->process, pieces.ranges[i]);
        buffer_add_string(out, i + 1 < pieces.count ? "\"}" : "\"}]");
    }
    return budget - pieces.budget;
}

/* The arguments of outer frames are often still in the registers that calls preserve. */
static bool starts_a_backtrace(const struct unspool_arch *arch, const struct register_info *info)
{
    unsigned number = info->number;
    return number != REGISTER_NONE &&
           (number == arch->pc || number == arch->sp || number == arch->link || (arch->preserved & BIT(number)));
}

static void write_registers(struct buffer *out, struct thread *thread)
{
    const char *separator = "";
    buffer_add_string(out, ",\"registers\":{");
    const struct register_info *info;
    for (unsigned number = 0; (info = process_register(thread->process, number)); number++) {
        uint8_t bytes[REGISTER_SIZE_LIMIT];
        if (!starts_a_backtrace(thread->process->cpu.arch, info) || !thread_read_register(thread, info, bytes))
            continue;
        buffer_printf(out, "%s\"%u\":\"", separator, number);
        rsp_put_hex(out, bytes, info->bits / 8U);
        buffer_add_char(out, '"');
        separator = ",";
    }
    buffer_add_char(out, '}');
}

static void write_text(struct buffer *out, const char *key, const char *text)
{
    if (!text || !*text)
        return;
    buffer_printf(out, ",\"%s\":\"", key);
    text_escape_json(out, text);
    buffer_add_char(out, '"');
}

static void write_identity(struct buffer *out, const struct connection *connection, const struct thread *thread)
{
    char name[THREAD_NAME_SIZE];
    AUTO_BUFFER struct buffer description = {0};
    thread_name(thread, name);
    buffer_printf(out, "\"tid\":%" PRIu64, thread->tid);
    write_text(out, "name", name);
    write_text(out, "reason", stop_reason_for_lldb(thread, &thread->stop, &description));
    write_text(out, "description", description.data);
    int signal = stop_signal(connection, &thread->stop);
    if (signal)
        buffer_printf(out, ",\"signal\":%d", signal);
}

/* Without this list, lldb asks each thread in turn why it stopped, at every step. */
static void write_stop_reasons(struct buffer *out, const struct connection *connection, const struct thread *reported)
{
    AUTO_BUFFER struct buffer list = {0};
    size_t count = 0;
    for (const struct thread *thread = NULL; (thread = process_next_thread(reported->process, thread)); count++) {
        if (thread->stop.kind == STOP_NONE)
            continue;
        buffer_add_string(&list, list.size ? "},{" : "[{");
        write_identity(&list, connection, thread);
    }
    buffer_add_string(&list, list.size ? "}]" : "[]");
    if (count > 1 && !list.failed)
        reply_put_text(out, "jstopinfo", list.data);
}

void lldb_stop_memory_write(struct buffer *out, struct connection *connection, struct thread *thread)
{
    if (connection->features.threads_in_stop_reply)
        write_stop_reasons(out, connection, thread);
    write_stack_top(out, connection, thread);
}

static void describe_threads(struct request *request)
{
    struct buffer *out = request->reply;
    size_t budget = MIN((size_t)PROCESS_BYTES, connection_packet_size(request->connection) / 4);
    buffer_add_char(out, '[');
    for (struct thread *thread = NULL; (thread = process_next_thread(request->process, thread));) {
        buffer_add_string(out, out->size > 1 ? ",{" : "{");
        write_identity(out, request->connection, thread);
        write_registers(out, thread);
        budget -= write_stack(out, thread, MIN(budget, (size_t)THREAD_BYTES));
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ']');
}

const struct packet lldb_thread_packets[] = {
    {"jThreadsInfo", describe_threads, NEEDS_PROCESS | NEEDS_LLDB, false, NULL},
    {0},
};
