#include "base/fixed_text.h"

struct fixed_text fixed_text_begin(char *text, size_t size)
{
    text[0] = '\0';
    return (struct fixed_text){text, size, 0};
}

static void add_character(struct fixed_text *line, char character)
{
    if (line->length + 1 < line->size) {
        line->text[line->length++] = character;
        line->text[line->length] = '\0';
    }
}

static void add_number(struct fixed_text *line, uint64_t number, unsigned base, unsigned width)
{
    if (number >= base || width > 1)
        add_number(line, number / base, base, width - (width > 0));
    add_character(line, "0123456789abcdef"[number % base]);
}

void fixed_text_add_list(struct fixed_text *line, const char *format, va_list arguments)
{
    for (; *format; format++) {
        if (*format != '%') {
            add_character(line, *format);
            continue;
        }
        unsigned width = 0;
        while (*++format >= '0' && *format <= '9')
            width = width * 10 + (unsigned)(*format - '0');
        bool is_wide = *format == 'l';
        while (*format == 'l')
            format++;
        if (*format == 's')
            for (const char *text = va_arg(arguments, const char *); *text; text++)
                add_character(line, *text);
        else if (*format == 'c')
            add_character(line, (char)va_arg(arguments, int));
        else
            add_number(line, is_wide ? va_arg(arguments, uint64_t) : va_arg(arguments, unsigned),
                       *format == 'x' ? 16 : 10, width);
    }
}

void fixed_text_add(struct fixed_text *line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fixed_text_add_list(line, format, arguments);
    va_end(arguments);
}
