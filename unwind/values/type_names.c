/* The names of C++ types. gcc and clang each spell template arguments their own way; these are as the demangler and gdb
 * spell them. */
#include "unwind/values/value.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"
#include "unwind/symbols/function_name.h"

#include <ctype.h>
#include <dwarf.h>
#include <string.h>

enum {
    NESTING_LIMIT = 64,
};

/* A spelling comes before those that it starts with. */
static const char *const integers[][2] = {
    {"long long unsigned int", "unsigned long long"}, {"long long int", "long long"},
    {"long unsigned int", "unsigned long"},           {"long int", "long"},
    {"short unsigned int", "unsigned short"},         {"short int", "short"},
    {"__int128 unsigned", "unsigned __int128"},
};

static bool take_words(const char **text, const char *words)
{
    size_t length = strlen(words);
    if (strncmp(*text, words, length) != 0 || isalnum((unsigned char)(*text)[length]) || (*text)[length] == '_')
        return false;
    *text += length;
    return true;
}

static void add_type(const char **text, unsigned depth, struct buffer *out);

/* From an opening bracket to just past the one that closes it. */
static void add_list(const char **text, unsigned depth, struct buffer *out)
{
    buffer_add_char(out, *(*text)++);
    for (add_type(text, depth + 1, out); **text == ','; add_type(text, depth + 1, out)) {
        buffer_add_string(out, ", ");
        *text += 1 + strspn(*text + 1, " ");
    }
    if (**text == '>' && out->size && out->data[out->size - 1] == '>')
        buffer_add_char(out, ' ');
    if (**text)
        buffer_add_char(out, *(*text)++);
}

/* A leading `const` moves behind the type that it qualifies, and a star joins that. */
static void add_type(const char **text, unsigned depth, struct buffer *out)
{
    bool owes_const = take_words(text, "const");
    *text += owes_const && **text == ' ';
    for (size_t i = 0; i < COUNT_OF(integers); i++)
        if (take_words(text, integers[i][0]))
            buffer_add_string(out, integers[i][1]);
    if (isdigit((unsigned char)(*text)[**text == '-']))
        for (; isalnum((unsigned char)**text) || **text == '-'; ++*text)
            buffer_add_char(out, (char)tolower((unsigned char)**text));
    for (bool is_first = true;; is_first = false) {
        const char *next = *text + strspn(*text, " ");
        bool ends = !*next || strchr(",>)", *next), is_suffix = ends || strchr("*&[", *next);
        if ((is_suffix || (*next == '(' && !is_first)) && TAKE(owes_const, false))
            buffer_add_string(out, " const");
        *text = is_suffix && *next != '[' ? next : *text;
        if (ends)
            return;
        if (strchr("<(", **text) && depth < NESTING_LIMIT)
            add_list(text, depth, out);
        else
            buffer_add_char(out, *(*text)++);
        if ((*text)[-1] == '*' && isalpha((unsigned char)**text))
            buffer_add_char(out, ' ');
    }
}

/* The scopes are found by a search from the root of the unit, and so are kept. */
const char *type_name(struct reading *reading, struct type type, bool is_whole)
{
    uint64_t key = hash_bytes(hash_bytes(is_whole, &type.offset, sizeof type.offset), &type.unit, sizeof(void *));
    const char *kept = map_get(&reading->scopes, key);
    if (kept)
        return kept;
    AUTO_DIE struct die die = unit_die_at(type.unit, type.offset), declaration = die_origin(die);
    AUTO_BUFFER struct buffer given = {0}, text = {0};
    const char *name = is_whole ? die_inherited(die, DW_AT_name).string : NULL;
    scopes_of(declaration.handle ? declaration : die, &given);
    buffer_add_string(&given, name ? name : "");
    const char *rest = buffer_string(&given);
    add_type(&rest, 0, &text);
    buffer_add_string(&text, rest);
    return !text.failed && map_put(&reading->scopes, key, text.data) ? TAKE(text.data, NULL) : "";
}
#endif
