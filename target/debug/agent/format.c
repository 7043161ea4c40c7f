#include "target/debug/agent/format.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One % conversion. Only checked parts of it reach the C library. */
struct conversion {
    char flags[8];
    int width;
    int precision; /* -1 if there is none */
    unsigned bits;
    char letter;
};

static const char *put_escape(struct buffer *out, const char *text)
{
    static const char letters[] = "abefnrtv", meanings[] = "\a\b\033\f\n\r\t\v";
    const char *letter = strchr(letters, *text);
    unsigned octal = 0, digits = 0;
    for (; digits < 3 && text[digits] >= '0' && text[digits] <= '7'; digits++)
        octal = octal * 8 + (unsigned)(text[digits] - '0');
    if (!*text)
        return text;
    buffer_add_char(out, (char)(digits ? (char)octal : letter ? meanings[letter - letters] : *text));
    return text + MAX(digits, 1U);
}

static int parse_count(const char **text)
{
    int count = 0;
    for (; **text >= '0' && **text <= '9'; (*text)++)
        count = MIN(count * 10 + (**text - '0'), AGENT_STRING_LIMIT);
    return count;
}

static unsigned parse_length(const char **text, unsigned address_size)
{
    static const struct {
        char spelling[3];
        uint8_t bits; /* 0 for the target's word */
    } lengths[] = {{"hh", 8}, {"h", 16}, {"ll", 64}, {"j", 64}, {"l", 0}, {"z", 0}, {"t", 0}};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        size_t size = strlen(lengths[i].spelling);
        if (strncmp(*text, lengths[i].spelling, size) == 0) {
            *text += size;
            return lengths[i].bits ? lengths[i].bits : address_size * 8;
        }
    }
    return 32;
}

static struct conversion parse_conversion(const char **text, unsigned address_size)
{
    struct conversion conversion = {.precision = -1};
    size_t flags = strspn(*text, "-+ #0");
    memcpy(conversion.flags, *text, MIN(flags, sizeof conversion.flags - 1));
    *text += flags;
    conversion.width = parse_count(text);
    if (**text == '.') {
        (*text)++;
        conversion.precision = parse_count(text);
    }
    conversion.bits = parse_length(text, address_size);
    conversion.letter = **text;
    *text += **text != 0;
    return conversion;
}

static void put_padded(struct buffer *out, const struct conversion *conversion, const char *text)
{
    buffer_printf(out, "%*s", strchr(conversion->flags, '-') ? -conversion->width : conversion->width, text);
}

static enum status put_string(const struct agent_target *target, const struct conversion *conversion, uint64_t address)
{
    AUTO_BUFFER struct buffer text = {0};
    size_t limit = conversion->precision < 0 ? AGENT_STRING_LIMIT : (size_t)conversion->precision;
    char piece[256];
    while (address && text.size < limit && !text.failed) {
        size_t size = target->memory.read(target->memory.context, address + text.size, piece,
                                          MIN(sizeof piece, limit - text.size));
        if (size == 0)
            return STATUS_UNREADABLE;
        buffer_add(&text, piece, size);
        if (memchr(piece, 0, size))
            break;
    }
    put_padded(target->output, conversion, address ? buffer_string(&text) : "(null)");
    return text.failed ? STATUS_NO_MEMORY : STATUS_OK;
}

static enum status put_conversion(const struct agent_target *target, const struct conversion *conversion,
                                  uint64_t value)
{
    char text[32] = {(char)value};
    if (conversion->letter == 's')
        return put_string(target, conversion, zero_extend(value, target->address_size * 8U));
    if (conversion->letter == 'p')
        snprintf(text, sizeof text, value ? "%#llx" : "(nil)",
                 (unsigned long long)zero_extend(value, target->address_size * 8U));
    if (conversion->letter == 'p' || conversion->letter == 'c') {
        put_padded(target->output, conversion, text);
        return STATUS_OK;
    }
    /* The bytecode has no floating point. */
    if (!conversion->letter || !strchr("diouxX", conversion->letter))
        return STATUS_UNSUPPORTED;
    bool is_signed = conversion->letter == 'd' || conversion->letter == 'i';
    snprintf(text, sizeof text, "%%%s*.*ll%c", conversion->flags, conversion->letter);
    buffer_printf(target->output, text, conversion->width, conversion->precision,
                  is_signed ? (long long)sign_extend(value, conversion->bits)
                            : (long long)zero_extend(value, conversion->bits));
    return STATUS_OK;
}

enum status agent_format(const struct agent_target *target, const char *format, const uint64_t *arguments, size_t count)
{
    struct buffer *out = target->output;
    while (*format) {
        char c = *format++;
        if (out->size > AGENT_OUTPUT_LIMIT)
            return STATUS_OVER_BUDGET;
        if (c == '\\') {
            format = put_escape(out, format);
        } else if (c != '%' || *format == '%') {
            buffer_add_char(out, c);
            format += c == '%';
        } else {
            struct conversion conversion = parse_conversion(&format, target->address_size);
            if (count-- == 0)
                return STATUS_CORRUPT;
            TRY(put_conversion(target, &conversion, *arguments++));
        }
    }
    return out->failed ? STATUS_NO_MEMORY : STATUS_OK;
}
