#include "target/dump/register_block.h"

#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    WORD_LIMIT = 32,
    PADDED_DIGITS = 8,
};

static size_t word_length(const char *text)
{
    size_t length = 0;
    while (isalnum(text[length]) || text[length] == '_')
        length++;
    return length;
}

/* Passes a second name or a width: "r14/lr", "(r15/pc)", "LR [R14]", "SP(R13)", "r0 (/32)". */
static const char *skip_aliases(const char *at)
{
    if (*at == '/')
        at += 1 + word_length(at + 1);
    at += *at == ')' || *at == ']' || *at == '"';
    at += strspn(at, " ");
    size_t inside = *at == '(' || *at == '[' ? strcspn(at, ")]") : 0;
    return inside && inside < WORD_LIMIT && at[inside] ? at + inside + 1 : at;
}

/* The value that follows a name, and where it ends; NULL if there is none. With nothing but blanks before it, a value
 * must look like one, and must not be part of a sentence such as "abort() was called at PC 0x42009351". */
static const char *take_value(const struct register_block *block, const char *name, const char *at, bool in_sentence,
                              uint64_t *value)
{
    at = skip_aliases(at);
    size_t gap = strspn(at, " :=\"");
    bool is_assigned = strcspn(at, ":=") < gap;
    char text[WORD_LIMIT];
    size_t length = word_length(at += gap);
    snprintf(text, sizeof text, "%.*s", (int)MIN(length, sizeof text), at);
    bool has_prefix = strncasecmp(text, "0x", 2) == 0;
    size_t digits = length - (has_prefix ? 2 : 0);
    if (digits < block->least_digits || (!is_assigned && (in_sentence || (!has_prefix && digits < PADDED_DIGITS))))
        return NULL;
    /* Zephyr prints "mcause: 11, Environment call from M-mode". */
    bool is_decimal = strcasecmp(name, "mcause") == 0 && !has_prefix && digits < 3 && at[length] == ',';
    return text_parse_number(text, is_decimal ? 10 : 16, value) ? at + length : NULL;
}

static bool assign(struct register_block *block, const char *name, uint64_t value, unsigned line, struct buffer *error)
{
    int number = chip_register_named(block->arch, name);
    if (number < 0)
        return true;
    if (arch_wrap(block->arch, value) != value) {
        buffer_printf(error, "line %u: the value for %s does not fit in %u bits", line, name,
                      block->arch->address_size * 8U);
        return false;
    }
    uint64_t earlier;
    if (chip_registers_get(&block->registers, number, &earlier) && earlier != value) {
        buffer_printf(error,
                      "line %u gives %s as 0x%" PRIx64 ", and line %u as 0x%" PRIx64 ": keep one set of registers",
                      block->lines[number], name, earlier, line, value);
        return false;
    }
    chip_registers_set(&block->registers, number, value);
    if (number < CHIP_FIRST_PHYSICAL)
        block->lines[number] = line;
    return true;
}

bool register_block_add_line(struct register_block *block, const struct log_line *line, struct buffer *error)
{
    bool in_sentence = false;
    for (const char *at = line->text; *at;) {
        size_t length = word_length(at);
        char name[WORD_LIMIT];
        snprintf(name, sizeof name, "%.*s", (int)MIN(length, sizeof name), at);
        uint64_t value;
        const char *end = length && chip_register_named(block->arch, name) != CHIP_REGISTER_UNKNOWN
                              ? take_value(block, name, at + length, in_sentence, &value)
                              : NULL;
        if (end && !assign(block, name, value, line->number, error))
            return false;
        if (*at != ' ')
            in_sentence = !end && isalpha(*at);
        at = end ? end : at + MAX(length, 1U);
    }
    return true;
}

bool register_block_read(struct register_block *block, struct span text, struct buffer *error)
{
    AUTO_LOG struct serial_log log = {0};
    if (text.size > SERIAL_LOG_SIZE_LIMIT || !serial_log_read(&log, text)) {
        buffer_add_string(error, "it is too large");
        return false;
    }
    for (size_t i = 0; i < log.lines.count; i++)
        if (!register_block_add_line(block, &log.lines.items[i], error))
            return false;
    bool has_any = block->registers.known || block->registers.system.known;
    if (!has_any)
        buffer_printf(error, "it gives no register of %s a value, as in \"pc = 0x1a6\"", block->arch->name);
    return has_any;
}
