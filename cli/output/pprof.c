/* pprof's profile.proto, uncompressed. Its strings, mappings and locations are numbered as the tally's are. */
#include "base/text.h"
#include "cli/output/profile_formats.h"

#include <string.h>

enum field {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,

    ANY_ID = 1,
    VALUE_TYPE = 1,
    VALUE_UNIT = 2,
    SAMPLE_LOCATION = 1,
    SAMPLE_VALUE = 2,
    MAPPING_LIMIT = 3,
    MAPPING_FILE = 5,
    MAPPING_BUILD_ID = 6,
    MAPPING_HAS_FUNCTIONS = 7,
    MAPPING_HAS_INLINED_FRAMES = 10,
    LOCATION_MAPPING = 2,
    LOCATION_ADDRESS = 3,
    LOCATION_LINE = 4,
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2,
    FUNCTION_NAME = 2,
    FUNCTION_FILE = 4,
};

enum wire_type {
    WIRE_NUMBER = 0,
    WIRE_BYTES = 2,
};

/* These follow the tally's strings. */
enum word {
    WORD_SAMPLES,
    WORD_COUNT,
    WORD_CPU,
    WORD_WALL,
    WORD_NANOSECONDS,
};

static const char *const words[] = {"samples", "count", "cpu", "wall", "nanoseconds"};

static void put_varint(struct buffer *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        buffer_add_char(out, (char)(value | 0x80));
    buffer_add_char(out, (char)value);
}

static void put_number(struct buffer *out, enum field field, uint64_t value)
{
    put_varint(out, (uint64_t)field << 3 | WIRE_NUMBER);
    put_varint(out, value);
}

static void put_bytes(struct buffer *out, enum field field, const char *bytes, size_t size)
{
    put_varint(out, (uint64_t)field << 3 | WIRE_BYTES);
    put_varint(out, size);
    buffer_add(out, bytes, size);
}

/* Leaves `message` empty for the next. */
static void put_message(struct buffer *out, enum field field, struct buffer *message)
{
    out->failed |= message->failed;
    put_bytes(out, field, buffer_string(message), message->size);
    buffer_truncate(message, 0);
}

static void put_value_type(struct buffer *out, const struct tally *tally, enum field field, enum word type,
                           enum word unit)
{
    AUTO_BUFFER struct buffer message = {0};
    put_number(&message, VALUE_TYPE, tally->strings.strings.count + 1 + type);
    put_number(&message, VALUE_UNIT, tally->strings.strings.count + 1 + unit);
    put_message(out, field, &message);
}

static void put_samples(struct printer *printer, const struct tally *tally, uint64_t period)
{
    AUTO_BUFFER struct buffer message = {0};
    const struct call_node *nodes = tally->tree.nodes.items;
    for (size_t i = 1; i < tally->tree.nodes.count && printer_drain(printer); i++) {
        if (nodes[i].samples == 0)
            continue;
        for (size_t node = i; node != 0; node = nodes[node].parent)
            put_number(&message, SAMPLE_LOCATION, nodes[node].label);
        put_number(&message, SAMPLE_VALUE, nodes[i].samples);
        put_number(&message, SAMPLE_VALUE, nodes[i].samples * period);
        put_message(&printer->text, PROFILE_SAMPLE, &message);
    }
}

/* Addresses are offsets in their files, so each mapping starts at zero. */
static void put_mappings(struct buffer *out, const struct tally *tally)
{
    AUTO_BUFFER struct buffer message = {0};
    for (size_t i = 0; i < tally->modules.count; i++) {
        put_number(&message, ANY_ID, i + 1);
        put_number(&message, MAPPING_LIMIT, INT64_MAX);
        put_number(&message, MAPPING_FILE, tally->modules.items[i].path);
        put_number(&message, MAPPING_BUILD_ID, tally->modules.items[i].build_id);
        for (enum field flag = MAPPING_HAS_FUNCTIONS; flag <= MAPPING_HAS_INLINED_FRAMES; flag++)
            put_number(&message, flag, true);
        put_message(out, PROFILE_MAPPING, &message);
    }
}

/* A function is a name in a file, and its id holds both. It is written when it is first used. */
static uint64_t put_function(struct buffer *out, struct map *written, const struct profile_level *level)
{
    uint64_t id = (uint64_t)level->file << 32 | level->function;
    if (map_get(written, id))
        return id;
    AUTO_BUFFER struct buffer message = {0};
    out->failed |= !map_put(written, id, written);
    put_number(&message, ANY_ID, id);
    put_number(&message, FUNCTION_NAME, level->function);
    put_number(&message, FUNCTION_FILE, level->file);
    put_message(out, PROFILE_FUNCTION, &message);
    return id;
}

static void put_locations(struct printer *printer, const struct tally *tally)
{
    AUTO_BUFFER struct buffer message = {0};
    AUTO_BUFFER struct buffer line = {0};
    struct map written = {0};
    for (size_t i = 0; i < tally->sites.count && printer_drain(printer); i++) {
        const struct profile_site *site = &tally->sites.items[i];
        put_number(&message, ANY_ID, i + 1);
        put_number(&message, LOCATION_MAPPING, site->module);
        put_number(&message, LOCATION_ADDRESS, site->offset);
        for (uint32_t k = 0; k < site->level_count; k++) {
            const struct profile_level *level = &tally->levels.items[site->first_level + k];
            put_number(&line, LINE_FUNCTION, put_function(&printer->text, &written, level));
            put_number(&line, LINE_NUMBER, level->line);
            put_message(&message, LOCATION_LINE, &line);
        }
        put_message(&printer->text, PROFILE_LOCATION, &message);
    }
    map_free(&written);
}

bool output_pprof(struct printer *printer, const struct tally *tally)
{
    struct buffer *out = &printer->text;
    uint64_t period = 1000000000 / tally->rate;
    enum word clock = tally->is_wall ? WORD_WALL : WORD_CPU;
    put_value_type(out, tally, PROFILE_SAMPLE_TYPE, WORD_SAMPLES, WORD_COUNT);
    put_value_type(out, tally, PROFILE_SAMPLE_TYPE, clock, WORD_NANOSECONDS);
    put_value_type(out, tally, PROFILE_PERIOD_TYPE, clock, WORD_NANOSECONDS);
    put_number(out, PROFILE_PERIOD, period);
    put_number(out, PROFILE_DURATION, tally->duration_ns);
    put_samples(printer, tally, period);
    put_mappings(out, tally);
    put_locations(printer, tally);
    AUTO_BUFFER struct buffer text = {0};
    for (uint32_t i = 0; i <= tally->strings.strings.count; i++) {
        text_escape_terminal(&text, string_set_get(&tally->strings, i)); /* the format takes only UTF-8 */
        put_message(out, PROFILE_STRING, &text);
    }
    for (size_t i = 0; i < COUNT_OF(words); i++)
        put_bytes(out, PROFILE_STRING, words[i], strlen(words[i]));
    return !out->failed;
}
