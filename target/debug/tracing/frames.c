#include "target/debug/tracing/frames.h"

#include "base/cursor.h"

#include <stdlib.h>
#include <string.h>

static void add_number(const struct trace_buffer *buffer, struct buffer *frame, size_t size, uint64_t value)
{
    uint8_t bytes[sizeof value];
    bytes_store(bytes, size, buffer->big_endian, value);
    buffer_add(frame, bytes, size);
}

void frame_begin(struct buffer *frame)
{
    buffer_truncate(frame, 0);
    buffer_extend(frame, FRAME_HEADER_SIZE);
}

void frame_add_block(const struct trace_buffer *buffer, struct buffer *frame, struct trace_block block)
{
    buffer_add_char(frame, (char)block.kind);
    if (block.kind == BLOCK_MEMORY) {
        add_number(buffer, frame, 8, block.key);
        add_number(buffer, frame, 2, block.data.size);
    } else if (block.kind == BLOCK_VARIABLE) {
        add_number(buffer, frame, 4, block.key);
    }
    buffer_add(frame, block.data.data, block.data.size);
}

size_t trace_buffer_count(const struct trace_buffer *buffer)
{
    return buffer->frames.count - buffer->dropped;
}

const struct trace_frame *trace_buffer_frame(const struct trace_buffer *buffer, uint64_t number)
{
    return number < trace_buffer_count(buffer) ? &buffer->frames.items[buffer->dropped + number] : NULL;
}

struct span trace_buffer_bytes(const struct trace_buffer *buffer)
{
    const struct trace_frame *oldest = trace_buffer_frame(buffer, 0);
    if (!oldest)
        return (struct span){0};
    return (struct span){(const uint8_t *)buffer->bytes.data + oldest->offset, buffer->bytes.size - oldest->offset};
}

/* Done only once as much has been dropped as is kept, so that each byte moves once on average. */
static void move_out_dropped(struct trace_buffer *buffer)
{
    size_t kept = trace_buffer_bytes(buffer).size, gone = buffer->bytes.size - kept;
    if (gone == 0 || gone < kept)
        return;
    buffer_consume(&buffer->bytes, gone);
    buffer->frames.count -= buffer->dropped;
    for (size_t i = 0; i < buffer->frames.count; i++) {
        buffer->frames.items[i] = buffer->frames.items[i + buffer->dropped];
        buffer->frames.items[i].offset -= (uint32_t)gone;
    }
    buffer->dropped = 0;
}

bool trace_buffer_add(struct trace_buffer *buffer, struct buffer *frame, unsigned tracepoint, uint64_t pc)
{
    if (frame->failed || frame->size > buffer->limit)
        return false;
    while (buffer->is_circular && trace_buffer_bytes(buffer).size + frame->size > buffer->limit)
        buffer->dropped++;
    move_out_dropped(buffer);
    if (trace_buffer_bytes(buffer).size + frame->size > buffer->limit ||
        !ARRAY_ADD(&buffer->frames, (struct trace_frame){pc, (uint32_t)buffer->bytes.size, tracepoint}))
        return false;
    bytes_store((uint8_t *)frame->data, 2, buffer->big_endian, tracepoint);
    bytes_store((uint8_t *)frame->data + 2, 4, buffer->big_endian, frame->size - FRAME_HEADER_SIZE);
    buffer_add(&buffer->bytes, frame->data, frame->size);
    buffer->frames.count -= buffer->bytes.failed;
    buffer->created += !buffer->bytes.failed;
    return !buffer->bytes.failed;
}

void trace_buffer_clear(struct trace_buffer *buffer)
{
    buffer_free(&buffer->bytes);
    free(buffer->frames.items);
    memset(&buffer->frames, 0, sizeof buffer->frames);
    buffer->dropped = 0;
    buffer->created = 0;
}

bool frame_next_block(const struct trace_buffer *buffer, const struct trace_frame *frame, size_t *position,
                      struct trace_block *block)
{
    const uint8_t *header = (const uint8_t *)buffer->bytes.data + frame->offset;
    struct span blocks = {header + FRAME_HEADER_SIZE, (size_t)bytes_load(header + 2, 4, buffer->big_endian)};
    if (*position >= blocks.size)
        return false;
    struct cursor cursor =
        cursor_make((struct span){blocks.data + *position, blocks.size - *position}, buffer->big_endian);
    block->kind = cursor_u8(&cursor);
    block->key = cursor_unsigned(&cursor, block->kind == BLOCK_MEMORY ? 8 : block->kind == BLOCK_VARIABLE ? 4 : 0);
    size_t size = block->kind == BLOCK_MEMORY     ? cursor_u16(&cursor)
                  : block->kind == BLOCK_VARIABLE ? sizeof(uint64_t)
                                                  : buffer->registers_size;
    block->data = cursor_take(&cursor, size);
    *position = blocks.size - cursor_left(&cursor);
    return !cursor.failed;
}
