/* CrashCatcher's dump of a Cortex-M: a signature, flags, registers, and regions of memory. It is saved as binary, or
 * printed in hex. */
#include "arch/arm/cortex_m.h"
#include "target/dump/crash.h"

#include <inttypes.h>
#include <string.h>

enum {
    FLAG_FLOATING_POINT = 1,
    FLOAT_SIZE = 33 * 4,
    REGION_HEADER_SIZE = 8,
    FULL_LINE = 16,
    OLDEST_VERSION = 2, /* it lacks msp and psp */
    NEWEST_VERSION = 3,
};

#define OVERFLOW_MARK 0xed55ceacU

struct reader {
    struct crash *crash;
    struct cursor cursor;
    const struct log_stream *lines; /* NULL for a binary file */
};

static bool starts_file(struct span bytes)
{
    return bytes.size >= 4 && memcmp(bytes.data, "cC", 2) == 0 && bytes.data[2] >= OLDEST_VERSION &&
           bytes.data[2] <= NEWEST_VERSION && bytes.data[3] == 0;
}

static struct range region_at(const struct reader *reader, size_t offset)
{
    struct cursor cursor = reader->cursor;
    cursor_seek(&cursor, offset);
    struct range range = {.start = cursor_u32(&cursor)};
    range.end = cursor_u32(&cursor);
    return cursor.failed || range.end < range.start ? (struct range){0} : range;
}

/* A region's header is a line of its own, and its bytes fill every line but their last. */
static bool starts_region(const struct reader *reader, size_t offset)
{
    return log_stream_has_line(reader->lines, offset, REGION_HEADER_SIZE) && region_at(reader, offset).end;
}

/* Text that was made from the binary form, as by xxd, has lines that say nothing. */
static bool has_structure(const struct reader *reader)
{
    return reader->lines && log_stream_has_line(reader->lines, 0, 4);
}

static bool lost_lines(const struct reader *reader, uint64_t size)
{
    size_t start = reader->cursor.offset, left = cursor_left(&reader->cursor);
    if (!has_structure(reader))
        return false;
    for (size_t done = 0; done < MIN(size, left); done += FULL_LINE)
        if (!log_stream_has_line(reader->lines, start + done, (size_t)MIN(size - done, (uint64_t)FULL_LINE)))
            return reader->lines->has_end_mark || left - done >= FULL_LINE;
    return size > left && reader->lines->has_end_mark;
}

static void pass_damage(struct reader *reader)
{
    while (cursor_left(&reader->cursor) > 0 && !starts_region(reader, reader->cursor.offset))
        cursor_u8(&reader->cursor);
}

static bool read_region(struct reader *reader)
{
    struct cursor *cursor = &reader->cursor;
    struct range range = region_at(reader, cursor->offset);
    uint64_t size = range.end - range.start;
    bool is_placed = !has_structure(reader) || starts_region(reader, cursor->offset);
    cursor_take(cursor, REGION_HEADER_SIZE);
    if (!is_placed || lost_lines(reader, size)) {
        if (is_placed)
            crash_note_damage(reader->crash, "the memory at 0x%" PRIx64 " lost lines, and is left out", range.start);
        else
            crash_note_damage(reader->crash, "lines that belong to no region are left out");
        pass_damage(reader);
        return true;
    }
    if (size > cursor_left(cursor) || cursor->failed)
        crash_note_damage(reader->crash, "it is cut short");
    return crash_add_memory(reader->crash, range.start, cursor_take(cursor, MIN(size, cursor_left(cursor))));
}

/* The writer's own layout of lines: r0 to r3, r4 to r11, r12, sp, lr to psr, and the rest. */
static bool has_register_lines(const struct reader *reader)
{
    static const uint8_t sizes[] = {4, 4, 16, 16, 16, 4, 4, 12};
    size_t offset = 0;
    for (size_t i = 0; i < COUNT_OF(sizes); offset += sizes[i++])
        if (!log_stream_has_line(reader->lines, offset, sizes[i]))
            return false;
    return log_stream_has_line(reader->lines, offset, reader->cursor.offset - offset);
}

static bool read_dump(struct crash *crash, struct span bytes, const struct log_stream *lines)
{
    struct reader reader = {crash, cursor_make(bytes, false), lines};
    struct cursor *cursor = &reader.cursor;
    crash->arch = arch_by_name("cortex-m");
    struct crash_thread *thread = crash_add_thread(crash, 0);
    if (!thread)
        return false;
    cursor_seek(cursor, 4);
    uint32_t flags = cursor_u32(cursor);
    crash_take_registers(crash, cursor, "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 sp lr pc xpsr", &thread->registers);
    crash_take_registers(crash, cursor, bytes.data[2] > OLDEST_VERSION ? "- psp" : "", &thread->registers);
    crash->exception = cursor_u32(cursor) & CORTEX_M_XPSR_EXCEPTION;
    if (cursor->failed || (has_structure(&reader) && !has_register_lines(&reader)))
        return crash_fail(crash, "its registers are cut short or have lost a line");
    cursor_take(cursor, flags & FLAG_FLOATING_POINT ? FLOAT_SIZE : 0);
    if (cursor->failed || (lines && !lines->has_end_mark && cursor_left(cursor) == 0))
        crash_note_damage(crash, "it is cut short");
    /* Erased flash follows a dump that was kept there. */
    while (cursor_left(cursor) > 0 && region_at(&reader, cursor->offset).start != UINT32_MAX) {
        if (cursor_left(cursor) >= 4 && bytes_load(bytes.data + cursor->offset, 4, false) == OVERFLOW_MARK) {
            crash_note_damage(crash, "CrashCatcher overflowed its own stack, so memory near that may be wrong");
            break;
        }
        if (!read_region(&reader))
            return false;
    }
    return true;
}

static bool read_file(struct crash *crash, struct span bytes)
{
    return read_dump(crash, bytes, NULL);
}

static bool starts_line(const char *line)
{
    AUTO_STREAM struct log_stream first = {0};
    const char *payload = log_payload(line, HEX_DIGITS);
    return (payload == line || payload[-1] != 'x') && log_stream_add_hex(&first, payload) &&
           starts_file(buffer_span(&first.bytes));
}

static bool read_lines(struct crash *crash, const struct serial_log *log, size_t *index)
{
    AUTO_STREAM struct log_stream stream = {0};
    const char *model = log->lines.items[*index].text;
    for (size_t first = *index; *index < log->lines.count && !stream.has_end_mark; ++*index) {
        const char *line = log->lines.items[*index].text, *payload = log_payload_like(line, model, HEX_DIGITS);
        if (*index > first && (strstr(line, " ENCOUNTERED") || (payload && strlen(payload) == 8 && starts_line(line))))
            break;
        stream.has_end_mark = strstr(line, "End of dump");
        if (payload)
            log_stream_add_hex(&stream, payload);
    }
    return stream.bytes.failed ? crash_fail(crash, "out of memory")
                               : read_dump(crash, buffer_span(&stream.bytes), &stream);
}

const struct crash_format crash_catcher_format = {"CrashCatcher dump", starts_file, read_file,
                                                  starts_line,         read_lines,  false};
