#include "cli/output/shorten.h"

#include <ctype.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum {
    DEEPEST_KEPT = 4, /* brackets nested more deeply are the first to go, all at once */
    NESTING_LIMIT = 64,
};

static const char ellipsis[] = "...";

/* A character that is not ASCII takes up to two columns, whatever our own locale. Its other bytes take none. */
static size_t wide_width(const char *text)
{
    static locale_t utf8;
    if ((*text & 0xc0) == 0x80)
        return 0;
    if (!utf8 && !(utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", 0)))
        return 1;
    locale_t usual = uselocale(utf8);
    wchar_t character;
    int width = mbtowc(&character, text, strnlen(text, MB_CUR_MAX)) > 0 ? wcwidth(character) : -1;
    uselocale(usual);
    return width < 0 ? 1 : (size_t)width;
}

size_t visible_width(const char *text)
{
    size_t width = 0;
    for (; *text; text++) {
        if (*text == '\033')
            text += strcspn(text + 1, "m") + (strchr(text, 'm') != NULL);
        else
            width += *text & 0x80 ? wide_width(text) : 1;
    }
    return width;
}

static size_t byte_width(const char *text)
{
    return *text & 0x80 ? wide_width(text) : 1;
}

/* The end of a name says more than its start, so it gets two thirds of the room. */
void shorten_text(struct buffer *out, const char *text, size_t width)
{
    if (visible_width(text) <= width) {
        buffer_add_string(out, text);
        return;
    }
    size_t room = width - MIN(width, strlen(ellipsis)), used = 0;
    const char *head = text, *tail = text + strlen(text);
    while (used + byte_width(head) <= room / 3)
        used += byte_width(head++);
    for (const char *at = tail - 1; at >= head && (used += byte_width(at)) <= room; at--)
        tail = (*at & 0xc0) == 0x80 ? tail : at;
    buffer_add(out, text, (size_t)(head - text));
    buffer_add_string(out, ellipsis);
    buffer_add_string(out, tail);
}

/* The length of what is no bracket, though it may look like one: an operator's name, or an arrow. */
static size_t symbol_length(const char *name, const char *at)
{
    static const char word[] = "operator";
    if (strncmp(at, "->", 2) == 0)
        return 2;
    if (strncmp(at, word, strlen(word)) != 0 || (at != name && (isalnum((unsigned char)at[-1]) || at[-1] == '_')))
        return 0;
    const char *symbol = at + strlen(word);
    return strlen(word) + (strncmp(symbol, "()", 2) == 0 ? 2 : strspn(symbol, "<>=-"));
}

/* Some brackets hold a part of the name itself: "(anonymous namespace)", Go's "main.(*T)", Rust's "<T as Trait>". */
static bool opens_a_list(const char *name, const char *at)
{
    return at != name && !strchr(*at == '(' ? " .:(" : " <(&", at[-1]);
}

/* Appends the name without the insides of the lists at `depth`, where the outermost are at 1. `brackets` says which. */
static void put_outline(struct buffer *out, const char *name, unsigned depth, const char *brackets)
{
    uint64_t is_list = 0; /* a bit for each open bracket, the innermost lowest */
    unsigned open = 0, lists = 0, hidden_from = 0;
    size_t list_start = 0;
    for (const char *at = name; *at;) {
        size_t length = symbol_length(name, at);
        if (!length && strchr(">)", *at) && open) {
            if (hidden_from == open) {
                if (out->size - list_start > strlen(ellipsis)) {
                    buffer_truncate(out, list_start);
                    buffer_add_string(out, ellipsis);
                }
                hidden_from = 0;
            }
            lists -= is_list & 1;
            is_list >>= 1;
            open--;
        } else if (!length && strchr("<(", *at) && open < NESTING_LIMIT) {
            is_list = is_list << 1 | opens_a_list(name, at);
            lists += is_list & 1;
            open++;
            if (!hidden_from && is_list & 1 && lists >= depth && strchr(brackets, *at)) {
                hidden_from = open;
                list_start = out->size + 1;
            }
        }
        buffer_add(out, at, MAX(length, 1));
        at += MAX(length, 1);
    }
}

static bool outline_fits(struct buffer *outline, const char *name, unsigned depth, const char *brackets, size_t width)
{
    buffer_truncate(outline, 0);
    put_outline(outline, name, depth, brackets);
    return visible_width(buffer_string(outline)) <= width;
}

/* Takes from an outline its emptied lists, and then a return type. */
static void strip_outline(struct buffer *outline)
{
    static const char *const extras[] = {"<...>", "(...) const", "(...)"};
    char *out = outline->data, *start = out;
    int open = 0;
    for (const char *in = outline->data; *in;) {
        size_t i = 0;
        while (i < COUNT_OF(extras) && strncmp(in, extras[i], strlen(extras[i])) != 0)
            i++;
        if (i < COUNT_OF(extras)) {
            in += strlen(extras[i]);
            continue;
        }
        open += (strchr("<({", *in) != NULL) - (strchr(">)}", *in) != NULL);
        if (*in == ' ' && open == 0 && strstr(in, ">(") && !memmem(start, (size_t)(out - start), "operator", 8))
            start = out + 1;
        *out++ = *in++;
    }
    size_t dropped = (size_t)(start - outline->data);
    buffer_truncate(outline, (size_t)(out - outline->data));
    buffer_consume(outline, dropped);
}

void shorten_function(struct buffer *out, const char *name, size_t width)
{
    AUTO_BUFFER struct buffer outline = {0};
    bool fits = outline_fits(&outline, name, 1, "", width);
    for (unsigned depth = DEEPEST_KEPT + 1; depth && !fits; depth--)
        fits = outline_fits(&outline, name, depth, "<", width) || outline_fits(&outline, name, depth, "<(", width);
    if (!fits && outline.size)
        strip_outline(&outline);
    shorten_text(out, buffer_string(&outline), width);
    out->failed |= outline.failed;
}

size_t function_outline_width(const char *name)
{
    AUTO_BUFFER struct buffer outline = {0};
    put_outline(&outline, name, 1, "<(");
    return visible_width(buffer_string(&outline));
}
