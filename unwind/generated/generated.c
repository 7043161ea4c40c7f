#include "unwind/generated/generator.h"

#include "base/cleanup.h"
#include "base/sorted.h"

#include <string.h>

enum {
    ENTRY_SIZE_LIMIT = 128,
};

/* The most informative first. */
static const struct generator *const generators[] = {&generator_blocks, &generator_gdb, &generator_libunwind,
                                                     &generator_perf_map};

struct generated {
    struct code_list lists[COUNT_OF(generators)];
};

static void release_detail(const struct code_list *list, const struct code_record *record)
{
    if (list->generator->release)
        list->generator->release(record->detail);
}

enum status code_list_add(struct code_list *list, struct code_record record)
{
    bool is_full = list->records.count == GENERATED_RECORD_LIMIT;
    if (record.start < record.end && !is_full && ARRAY_ADD(&list->records, record))
        return STATUS_OK;
    release_detail(list, &record);
    return record.start >= record.end ? STATUS_OK : is_full ? STATUS_OVER_BUDGET : STATUS_NO_MEMORY;
}

enum status code_list_spend(struct code_list *list, uint64_t size)
{
    if (size > GENERATED_BYTES_LIMIT - list->bytes_copied)
        return STATUS_OVER_BUDGET;
    list->bytes_copied += size;
    return STATUS_OK;
}

static size_t read_with_constants(void *context, uint64_t address, void *buffer, size_t size)
{
    struct unspool_space *space = context;
    size_t done = space_memory(space)->read(space_memory(space)->context, address, buffer, size);
    struct mapping *mapping = done < size ? space_mapping_at(space, address) : NULL;
    struct unspool_module *module = mapping ? mapping_module(space, mapping) : NULL;
    if (!module)
        return done;
    module_lay_out(module);
    struct span bytes = module_constant_bytes(module, address, size);
    size = MIN(size, bytes.size);
    if (size > done)
        memcpy((uint8_t *)buffer + done, bytes.data + done, size - done);
    return MAX(size, done);
}

struct cursor code_list_cursor(const struct code_list *list, uint64_t address, void *buffer, size_t size)
{
    struct cursor cursor = cursor_make((struct span){buffer, size}, list->access->arch->big_endian);
    cursor.failed = !memory_read(&list->memory, address, buffer, size);
    return cursor;
}

void *code_list_copy(const struct code_list *list, uint64_t address, size_t size)
{
    AUTO_FREE void *copy = malloc(MAX(size, 1));
    return copy && memory_read(&list->memory, address, copy, size) ? TAKE(copy, NULL) : NULL;
}

enum status code_list_follow(struct code_list *list, uint64_t first, size_t entry_size,
                             enum status (*visit)(struct code_list *list, struct cursor *entry, int64_t age))
{
    uint64_t marked = 0; /* Brent's method */
    for (uint64_t address = first, count = 1; address != 0; count++) {
        if (address == marked)
            return STATUS_CORRUPT;
        if (++list->entries_seen > GENERATED_RECORD_LIMIT)
            return STATUS_OVER_BUDGET;
        if ((count & (count - 1)) == 0)
            marked = address;
        uint8_t bytes[ENTRY_SIZE_LIMIT];
        struct cursor entry = code_list_cursor(list, address, bytes, entry_size);
        address = cursor_unsigned(&entry, list->access->arch->address_size);
        if (entry.failed)
            return STATUS_UNREADABLE;
        TRY(visit(list, &entry, (int64_t)count));
    }
    return STATUS_OK;
}

static void drop_replaced(struct code_list *list)
{
    struct code_record *all = list->records.items;
    size_t kept = 0;
    for (size_t i = 0; i < list->records.count; i++) {
        bool overlaps = kept > 0 && all[i].start < all[kept - 1].end;
        if (overlaps && all[i].age >= all[kept - 1].age) {
            release_detail(list, &all[i]);
            continue;
        }
        if (overlaps)
            release_detail(list, &all[--kept]);
        all[kept++] = all[i];
    }
    list->records.count = kept;
}

static void clear_records(struct code_list *list)
{
    while (list->records.count > 0)
        release_detail(list, &list->records.items[--list->records.count]);
}

static enum status collect(struct code_list *list, struct unspool_space *space)
{
    if (list->generator->collect)
        return list->generator->collect(list, space);
    enum status status = STATUS_OK;
    struct unspool_module *module;
    for (size_t i = 0; (module = unspool_space_module(space, i)); i++) {
        enum status found = list->generator->collect_from_module(list, module_registries(module));
        status = found == STATUS_OK ? status : found;
    }
    return status;
}

static enum status index_records(struct code_list *list)
{
    if (!ARRAY_SORT(&list->records))
        return STATUS_NO_MEMORY;
    drop_replaced(list);
    if (list->records.count == 0 || !list->generator->function_at)
        return STATUS_OK;
    struct unspool_mapping extent = {.start = list->records.items[0].start,
                                     .end = list->records.items[list->records.count - 1].end,
                                     .path = list->generator->title};
    if (!(list->module = module_create(list->access, &extent)))
        return STATUS_NO_MEMORY;
    list->module->opened = true;
    list->module->code_list = list;
    return STATUS_OK;
}

static const char *describe_trouble(enum status status)
{
    _Static_assert(GENERATED_RECORD_LIMIT == 4194304 && GENERATED_BYTES_LIMIT >> 20 == 512, "as is said below");
    switch (status) {
    case STATUS_CORRUPT:
        return "it is circular";
    case STATUS_UNREADABLE:
        return "it leads to memory that cannot be read";
    case STATUS_OVER_BUDGET:
        return "it has more than 4194304 entries or 512 MiB";
    case STATUS_UNSUPPORTED:
        return "its version is not known";
    default:
        return status_text(status);
    }
}

/* NULL when out of memory. */
static struct code_list *list_of(struct unspool_space *space, size_t index)
{
    if (!space->generated && !(space->generated = calloc(1, sizeof *space->generated)))
        return NULL;
    struct code_list *list = &space->generated->lists[index];
    if (list->generator)
        return list;
    *list = (struct code_list){
        .generator = generators[index], .access = space->access, .memory = {read_with_constants, space}};
    enum status status = collect(list, space);
    if (index_records(list) != STATUS_OK) {
        clear_records(list);
        status = STATUS_NO_MEMORY;
    }
    if (status != STATUS_OK)
        access_warn(space->access, "%s is incomplete: %s", list->generator->title, describe_trouble(status));
    return list;
}

static const struct code_record *record_at(const struct code_list *list, uint64_t address)
{
    size_t before = list ? ARRAY_COUNT_UP_TO(&list->records, address) : 0;
    return before > 0 && address < list->records.items[before - 1].end ? &list->records.items[before - 1] : NULL;
}

struct unspool_module *generated_module_at(struct unspool_space *space, uint64_t address)
{
    for (size_t i = 0; i < COUNT_OF(generators); i++) {
        const struct code_list *list = list_of(space, i);
        const struct code_record *record = record_at(list, address);
        if (record)
            return list->module ? list->module : record->detail;
    }
    return NULL;
}

static bool symbol_in(struct code_list *list, const struct code_record *record, uint64_t address,
                      struct unspool_symbol *symbol)
{
    if (!list->module)
        return module_symbol_at(record->detail, address, symbol);
    struct generated_function function;
    if (!list->generator->function_at(list, record, address, &function) || !function.name || !function.name[0])
        return false;
    *symbol = (struct unspool_symbol){.name = function.name, .start = function.range.start};
    return true;
}

bool generated_symbol_at(struct unspool_space *space, uint64_t address, struct unspool_symbol *symbol)
{
    for (size_t i = 0; i < COUNT_OF(generators); i++) {
        struct code_list *list = list_of(space, i);
        const struct code_record *record = record_at(list, address);
        if (record && symbol_in(list, record, address, symbol))
            return true;
    }
    return false;
}

enum status generated_prepare(struct unspool_space *space)
{
    for (size_t i = 0; i < COUNT_OF(generators); i++) {
        struct code_list *list = list_of(space, i);
        if (!list)
            return STATUS_NO_MEMORY;
        if (list->module)
            TRY(module_prepare(list->module));
        for (size_t n = 0; list->generator->prepare && n < list->records.count; n++)
            TRY(list->generator->prepare(list, &list->records.items[n]));
    }
    return STATUS_OK;
}

void generated_free(struct generated *generated)
{
    for (size_t i = 0; generated && i < COUNT_OF(generators); i++) {
        struct code_list *list = &generated->lists[i];
        clear_records(list);
        free(list->records.items);
        buffer_free(&list->text);
        module_release(list->module);
    }
    free(generated);
}

bool module_is_code_list(const struct unspool_module *module)
{
    return module->code_list != NULL;
}

bool code_list_function_before(struct unspool_module *module, uint64_t address, struct module_function *function,
                               uint64_t *next_start)
{
    struct code_list *list = module->code_list;
    const struct code_record *record = record_at(list, address);
    struct generated_function found;
    if (!record || !list->generator->function_at(list, record, address, &found) || !found.is_entry)
        return false;
    *function =
        (struct module_function){found.name ? found.name : "", found.pointer, found.range.end - found.range.start};
    *next_start = found.range.end;
    return true;
}

enum status code_list_find_row(const struct table_query *query, struct row *row, struct table_extent *extent)
{
    const struct code_list *list = query->module->code_list;
    const struct code_record *record = record_at(list, query->address);
    if (!record || !list->generator->find_row)
        return STATUS_ABSENT;
    /* Descriptions lie in ordinary writable memory, which the reader of a copied stack would refuse. */
    struct table_query in_target = *query;
    in_target.memory = &list->memory;
    return list->generator->find_row(&in_target, record, row, extent);
}
