/* The trace buffer. A frame is laid out as in gdb's trace files, in the target's byte order: the tracepoint's number in
 * two bytes and the size of the rest in four, and then blocks of registers, memory and variables. */
#pragma once

#include "base/buffer.h"

enum {
    FRAME_HEADER_SIZE = 6,
    FRAME_MEMORY_LIMIT = UINT16_MAX, /* in one block */
};

enum block_kind {
    BLOCK_REGISTERS = 'R', /* as in a `g` packet */
    BLOCK_MEMORY = 'M',    /* an address in eight bytes, a size in two, and the bytes */
    BLOCK_VARIABLE = 'V',  /* its number in four bytes, and its value in eight */
};

struct trace_frame {
    uint64_t pc;
    uint32_t offset;
    uint32_t tracepoint;
};

/* Set the first four members, and zero the rest. */
struct trace_buffer {
    size_t limit;
    bool is_circular;
    bool big_endian;
    size_t registers_size;

    struct buffer bytes;
    ARRAY(struct trace_frame) frames;
    size_t dropped; /* frames at the front that a circular buffer has given up, and has yet to move out */
    uint64_t created;
};

struct trace_block {
    enum block_kind kind;
    uint64_t key; /* the address, or the variable's number */
    struct span data;
};

/* A frame is built in a buffer of its own. `frame_begin` comes first. */
void frame_begin(struct buffer *frame);
void frame_add_block(const struct trace_buffer *buffer, struct buffer *frame, struct trace_block block);

/* False if it does not fit. */
MUST_CHECK bool trace_buffer_add(struct trace_buffer *buffer, struct buffer *frame, unsigned tracepoint, uint64_t pc);
void trace_buffer_clear(struct trace_buffer *buffer);

/* Frames are numbered from the oldest that is kept. NULL past the newest. */
size_t trace_buffer_count(const struct trace_buffer *buffer);
const struct trace_frame *trace_buffer_frame(const struct trace_buffer *buffer, uint64_t number);
struct span trace_buffer_bytes(const struct trace_buffer *buffer);

/* The frame's next block. `position` starts at 0. */
MUST_CHECK bool frame_next_block(const struct trace_buffer *buffer, const struct trace_frame *frame, size_t *position,
                                 struct trace_block *block);
