#include "target/dump/formats.h"

static const struct crash_format *const formats[] = {
    &esp_core_format,
    &esp_panic_format,
    &zephyr_format,
    &crash_catcher_format,
};

enum worth {
    WORTH_ABSENT,
    WORTH_UNREADABLE,
    WORTH_DAMAGED,
    WORTH_WHOLE,
};

struct candidate {
    struct crash crash;
    struct crash_origin origin;
    enum worth worth;
};

/* A device dumps its own stack while it runs on it, so pieces that overlap may well differ. */
static enum worth settle(struct crash *crash, bool was_read)
{
    uint64_t conflict;
    if (!was_read)
        return WORTH_UNREADABLE;
    if (regions_settle(&crash->memory, &conflict) == STATUS_NO_MEMORY)
        crash_fail(crash, "out of memory");
    else if (crash->threads.count == 0)
        crash_fail(crash, "it holds no registers%s%s", crash->damage.size ? ": " : "", buffer_string(&crash->damage));
    return crash->error.size ? WORTH_UNREADABLE : crash->damage.size ? WORTH_DAMAGED : WORTH_WHOLE;
}

static const struct crash_format *format_of_line(const char *line, bool summaries)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (formats[i]->is_summary == summaries && formats[i]->starts_line(line))
            return formats[i];
    return NULL;
}

static void keep_better(struct candidate *best, struct candidate *other, bool is_better)
{
    crash_free(is_better ? &best->crash : &other->crash);
    if (is_better)
        *best = *other;
}

static struct candidate search_log(const struct serial_log *log, bool summaries)
{
    struct candidate best = {0};
    unsigned count = 0;
    for (size_t index = 0; index < log->lines.count;) {
        const struct log_line *line = &log->lines.items[index];
        const struct crash_format *format = format_of_line(line->text, summaries);
        size_t next = index;
        if (format) {
            struct candidate found = {.origin = {format, line->number, ++count, 0}};
            found.worth = settle(&found.crash, format->read_lines(&found.crash, log, &next));
            keep_better(&best, &found, found.worth >= best.worth);
        }
        index = MAX(next, index + 1);
    }
    best.origin.count = count;
    return best;
}

static enum status search(struct span bytes, struct candidate *best)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (formats[i]->starts_file && formats[i]->starts_file(bytes)) {
            best->origin = (struct crash_origin){formats[i], 0, 1, 1};
            best->worth = settle(&best->crash, formats[i]->read_file(&best->crash, bytes));
            return STATUS_OK;
        }
    }
    if (bytes.size > SERIAL_LOG_SIZE_LIMIT)
        return STATUS_OVER_BUDGET;
    AUTO_LOG struct serial_log log = {0};
    if (!serial_log_read(&log, bytes))
        return STATUS_NO_MEMORY;
    *best = search_log(&log, false);
    if (best->worth <= WORTH_UNREADABLE) {
        struct candidate summary = search_log(&log, true);
        if (summary.worth > WORTH_UNREADABLE && best->worth == WORTH_UNREADABLE)
            crash_note_damage(&summary.crash, "the %s at line %u cannot be read: %s", best->origin.format->name,
                              best->origin.line, buffer_string(&best->crash.error));
        keep_better(best, &summary, summary.worth > best->worth);
    }
    return STATUS_OK;
}

enum status crash_read(struct crash *crash, struct span bytes, struct crash_origin *origin)
{
    struct candidate best = {0};
    enum status status = search(bytes, &best);
    *crash = best.crash;
    *origin = best.origin;
    TRY(status);
    return best.worth == WORTH_ABSENT ? STATUS_ABSENT : best.worth == WORTH_UNREADABLE ? STATUS_CORRUPT : STATUS_OK;
}
