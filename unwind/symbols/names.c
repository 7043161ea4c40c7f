#include <unspool/names.h>

#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/map.h"
#include "unwind/modules/debug_files.h"
#include "unwind/symbols/source_lookup.h"

#include <string.h>

struct entry {
    uint64_t address;
    struct unspool_module *module;
    struct unspool_place place;
    struct unspool_level only_level;
};

struct unspool_names {
    struct unspool_space *space;
    unsigned flags;
    struct unspool_download_observer observer;
    struct map entries; /* by address */
    ARRAY(struct entry *) pending;
    ARRAY(void *) owned; /* strings and levels */
    bool lacked_memory;
};

struct unspool_names *unspool_names_create(struct unspool_space *space, unsigned flags)
{
    struct unspool_names *names = calloc(1, sizeof *names);
    if (names)
        *names = (struct unspool_names){.space = space, .flags = flags};
    return names;
}

void unspool_names_destroy(struct unspool_names *names)
{
    if (!names)
        return;
    struct entry *entry;
    for (size_t position = 0; (entry = map_next(&names->entries, &position));)
        free(entry);
    for (size_t i = 0; i < names->owned.count; i++)
        free(names->owned.items[i]);
    map_free(&names->entries);
    free(names->pending.items);
    free(names->owned.items);
    free(names);
}

void unspool_names_observe(struct unspool_names *names, const struct unspool_download_observer *observer)
{
    names->observer = *observer;
}

enum unspool_status unspool_names_add(struct unspool_names *names, uint64_t address)
{
    if (map_get(&names->entries, address))
        return UNSPOOL_OK;
    struct entry *entry = calloc(1, sizeof *entry);
    if (entry && map_put(&names->entries, address, entry) && ARRAY_ADD(&names->pending, entry)) {
        entry->address = address;
        entry->place = (struct unspool_place){.levels = &entry->only_level, .level_count = 1};
        return UNSPOOL_OK;
    }
    map_remove(&names->entries, address);
    free(entry);
    return UNSPOOL_NO_MEMORY;
}

const struct unspool_place *unspool_names_place(const struct unspool_names *names, uint64_t address)
{
    static const struct unspool_level unknown_level;
    static const struct unspool_place unknown = {.levels = &unknown_level, .level_count = 1};
    const struct entry *entry = map_get(&names->entries, address);
    return entry ? &entry->place : &unknown;
}

/* Takes over memory from malloc, or NULL if that failed. */
static void *own(struct unspool_names *names, void *memory)
{
    if (memory && ARRAY_ADD(&names->owned, memory))
        return memory;
    free(memory);
    names->lacked_memory = true;
    return NULL;
}

static void name_from_symbols(struct unspool_names *names, struct entry **entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct unspool_symbol symbol;
        if (unspool_space_symbol(names->space, entries[i]->address, &symbol) != UNSPOOL_OK)
            continue;
        char *readable = unspool_demangle(symbol.name);
        entries[i]->only_level.function = own(names, readable ? readable : strdup(symbol.name));
        entries[i]->place.symbol_start = symbol.start;
        entries[i]->place.has_symbol = true;
    }
}

/* The symbol is the name that people know a function by: DWARF may have an internal alias. But a compiler's copy, such
 * as "parse.isra.0" or "parse() [clone .cold]", is better known by the name in the source. */
static void choose_physical_name(struct entry *entry, struct unspool_level *level)
{
    const char *symbol = entry->only_level.function;
    if (!symbol)
        return;
    size_t length = level->function ? strlen(level->function) : 0;
    const char *suffix = length && strncmp(symbol, level->function, length) == 0 ? symbol + length : "";
    if (suffix[0] != '.' && strncmp(suffix, " [clone .", strlen(" [clone .")) != 0)
        level->function = symbol;
    else if (strstr(suffix, ".cold") || strstr(suffix, ".part"))
        entry->place.has_symbol = false; /* an offset would not be from the start of that function */
}

static const char *optional_string(struct cursor *cursor)
{
    const char *text = cursor_string(cursor);
    return *text ? text : NULL;
}

static void read_place(struct unspool_names *names, struct cursor *answers, struct entry **entries, size_t entry_count)
{
    uint32_t index = cursor_u32(answers);
    uint32_t count = cursor_u32(answers);
    answers->failed |= index >= entry_count || count == 0 || count > INLINE_DEPTH_LIMIT;
    struct unspool_level *levels = answers->failed ? NULL : own(names, calloc(count, sizeof *levels));
    answers->failed |= !levels;
    for (uint32_t i = 0; levels && i < count; i++) {
        levels[i].line = cursor_u32(answers);
        levels[i].column = cursor_u32(answers);
        levels[i].function = optional_string(answers);
        levels[i].file = optional_string(answers);
    }
    if (!levels || answers->failed)
        return;
    choose_physical_name(entries[index], &levels[count - 1]);
    entries[index]->place.levels = levels;
    entries[index]->place.level_count = count;
}

/* The places keep pointers into `bytes`. False if those are cut short. */
static bool read_answers(struct unspool_names *names, struct span bytes, struct entry **entries, size_t count)
{
    struct cursor answers = cursor_make(bytes, false);
    while (cursor_left(&answers)) {
        if (cursor_u8(&answers) == ANSWER_PLACE)
            read_place(names, &answers, entries, count);
        else
            module_warn(entries[0]->module, "%s is missing or from another build, so inlined calls are left out",
                        cursor_string(&answers));
    }
    return !answers.failed;
}

static void name_from_dwarf(struct unspool_names *names, struct image *image, struct entry **entries, size_t count)
{
    struct unspool_module *module = entries[0]->module;
    AUTO_FREE uint64_t *addresses = calloc(count, sizeof *addresses);
    if (!addresses) {
        names->lacked_memory = true;
        return;
    }
    for (size_t i = 0; i < count; i++)
        addresses[i] = arch_wrap(module_arch(module), entries[i]->address - module_layout(module)->load_bias);

    struct image *supplement = debug_files_find_supplement(module, image, names->flags & UNSPOOL_NAMES_FETCH);
    struct source_request request = {module, image, supplement, addresses, count};
    struct answers answers = {.fd = -1};
    enum status status =
        (names->flags & UNSPOOL_NAMES_ISOLATE ? source_lookup_isolated : source_lookup)(&request, &answers);
    image_close(supplement);

    names->lacked_memory |= answers.bytes.failed;
    struct span bytes = {answers.bytes.data ? own(names, answers.bytes.data) : NULL, answers.bytes.size};
    if (bytes.data && !read_answers(names, bytes, entries, count) && status == STATUS_OK)
        status = STATUS_CORRUPT;
    if (status != STATUS_OK && !names->lacked_memory)
        module_warn(module, "%s: its debug information could not all be read (%s), so lines may be missing",
                    module_path(module), status_text(status));
}

static struct image *with_dwarf(struct image *image)
{
    return image && image_section_named(image, ".debug_info") ? image : NULL;
}

static bool wants_source(const struct unspool_names *names)
{
#ifdef HAVE_LIBDWARF
    return names->flags & UNSPOOL_NAMES_SOURCE;
#else
    (void)names;
    return false;
#endif
}

static void resolve_in_module(struct unspool_names *names, struct unspool_module *module, struct entry **entries,
                              size_t count)
{
    debug_files_observe(module, names->observer.progress ? &names->observer : NULL);
    /* This comes first, since a debug file that is downloaded has symbols too. */
    struct image *image = with_dwarf(module_image(module));
    if (!image)
        image = with_dwarf(module_debug_image(module, names->flags & UNSPOOL_NAMES_FETCH));
    name_from_symbols(names, entries, count);
    if (image && wants_source(names))
        name_from_dwarf(names, image, entries, count);
    debug_files_observe(module, NULL);
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = *(struct entry *const *)left;
    const struct entry *b = *(struct entry *const *)right;
    return (a->address > b->address) - (a->address < b->address);
}

enum unspool_status unspool_names_resolve(struct unspool_names *names)
{
    struct entry **entries = names->pending.items;
    size_t count = TAKE(names->pending.count, 0);
    if (count)
        qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t i = 0; i < count; i++)
        entries[i]->module = unspool_space_module_at(names->space, entries[i]->address);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && entries[end]->module == entries[first]->module)
            end++;
        if (entries[first]->module)
            resolve_in_module(names, entries[first]->module, entries + first, end - first);
        else
            name_from_symbols(names, entries + first, end - first);
    }
    return TAKE(names->lacked_memory, false) ? UNSPOOL_NO_MEMORY : UNSPOOL_OK;
}
