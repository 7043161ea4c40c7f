/* One line for each distinct stack: its names from the root, joined by semicolons, and its count. */
#include "base/text.h"
#include "cli/output/profile_formats.h"
#include "cli/profile/flame.h"

#include <stdlib.h>

/* A semicolon in a name, as Java's and Rust's have, would start another frame. */
static void add_name(struct buffer *line, const char *name)
{
    size_t start = line->size;
    text_escape_terminal(line, name);
    for (size_t i = start; i < line->size; i++)
        if (line->data[i] == ';')
            line->data[i] = ':';
}

bool output_folded(struct printer *printer, const struct tally *tally)
{
    flame_list flames = {0};
    ARRAY(size_t) ends = {0}; /* of each caller's name in the line */
    AUTO_BUFFER struct buffer line = {0};
    bool ok = flame_lay_out(tally, &flames);
    for (size_t i = 0; ok && i < flames.count && printer_drain(printer); i++) {
        const struct flame *flame = &flames.items[i];
        ends.count = flame->depth;
        buffer_truncate(&line, ends.count ? ends.items[ends.count - 1] : 0);
        buffer_add_string(&line, ends.count ? ";" : "");
        add_name(&line, flame->name);
        if (!(ok = !line.failed && ARRAY_PUSH(&ends)))
            break;
        ends.items[ends.count - 1] = line.size;
        if (flame->own > 0)
            buffer_printf(&printer->text, "%s %llu\n", line.data, (unsigned long long)flame->own);
    }
    free(flames.items);
    free(ends.items);
    return ok;
}
