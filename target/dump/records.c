#include "target/dump/records.h"

#include <inttypes.h>
#include <string.h>

enum {
    SAMPLE_SIZE = 4096,
    SAMPLE_LINES = 16, /* a title or comments may come first */
};

/* `bytes` gets the line's, and `record` points into them. */
static bool parse_line(const struct record_format *format, const char *line, struct log_stream *bytes,
                       struct record *record)
{
    buffer_truncate(&bytes->bytes, 0);
    bytes->line_ends.count = 0;
    if (line[0] != format->mark || strlen(line) <= format->type_digits ||
        !log_stream_add_hex(bytes, line + 1 + format->type_digits) || bytes->bytes.failed)
        return false;
    struct span all = buffer_span(&bytes->bytes);
    uint8_t sum = 0;
    for (size_t i = 0; i < all.size; i++)
        sum = (uint8_t)(sum + all.data[i]);
    *record = (struct record){.base = record->base};
    return sum == format->checksum && format->parse(line, (struct span){all.data, all.size - 1}, record);
}

/* RAM can hold a line of either, so the file must start as text. */
static bool is_text(struct span bytes)
{
    bool is_utf16 = bytes.size > 1 && bytes.data[0] >= 0xfe && (bytes.data[0] ^ bytes.data[1]) == 1;
    return is_utf16 || (bytes.size > 0 && !memchr(bytes.data, 0, bytes.size));
}

const struct record_format *records_format(struct span file)
{
    static const struct record_format *const formats[] = {&intel_hex_format, &s_record_format};
    struct span sample = {file.data, MIN(file.size, (size_t)SAMPLE_SIZE)};
    AUTO_LOG struct serial_log log = {0};
    AUTO_STREAM struct log_stream bytes = {0};
    if (!is_text(sample) || !serial_log_read(&log, sample))
        return NULL;
    for (size_t line = 0; line < MIN(log.lines.count, (size_t)SAMPLE_LINES); line++)
        for (size_t i = 0; i < COUNT_OF(formats); i++)
            if (parse_line(formats[i], log.lines.items[line].text, &bytes, &(struct record){0}))
                return formats[i];
    return NULL;
}

static bool fail(struct buffer *problem, const char *reason)
{
    buffer_truncate(problem, 0);
    buffer_add_string(problem, reason);
    return false;
}

static bool settle(struct regions *regions, struct buffer *problem)
{
    uint64_t conflict;
    enum status status = regions_settle(regions, &conflict);
    if (status == STATUS_OK)
        return regions->list.count > 0 || fail(problem, "it holds no data");
    fail(problem, status == STATUS_CORRUPT ? "" : "out of memory");
    if (status == STATUS_CORRUPT)
        buffer_printf(problem, "it gives two different contents for the memory at 0x%" PRIx64, conflict);
    return false;
}

/* A line as short as one that sets the base may have been one, and then what follows it has no sure address. */
static bool may_have_set_base(const struct record_format *format, const char *line)
{
    return format == &intel_hex_format && strlen(line) <= strlen(":020000040000FA");
}

bool records_read(const struct record_format *format, struct span file, struct regions *regions, struct buffer *problem)
{
    AUTO_LOG struct serial_log log = {0};
    AUTO_STREAM struct log_stream bytes = {0};
    if (file.size > SERIAL_LOG_SIZE_LIMIT || !serial_log_read(&log, file))
        return fail(problem, "it is too large");
    struct record record = {0};
    unsigned bad_count = 0, first_bad = 0;
    bool has_last = false, has_base = true;
    for (const struct log_line *line = log.lines.items; line && line < log.lines.items + log.lines.count; line++) {
        if (parse_line(format, line->text, &bytes, &record)) {
            has_last = record.is_last;
            has_base |= record.sets_base;
            enum status status = has_base ? regions_copy(regions, record.address, record.data) : STATUS_OK;
            if (status != STATUS_OK)
                return fail(problem,
                            status == STATUS_OVER_BUDGET ? "it has too many separate pieces" : "out of memory");
        } else if (line->text[0] == format->mark && strspn(line->text + 1, HEX_DIGITS) > 0) {
            first_bad = bad_count++ ? first_bad : line->number;
            has_base &= !may_have_set_base(format, line->text);
        }
    }
    if (bad_count)
        buffer_printf(problem, "line %u has a wrong checksum or length, and is left out", first_bad);
    if (bad_count > 1)
        buffer_printf(problem, ", as are %u more", bad_count - 1);
    if (format->needs_last && !has_last)
        buffer_printf(problem, "%sit is cut short", bad_count ? "; " : "");
    return settle(regions, problem);
}
