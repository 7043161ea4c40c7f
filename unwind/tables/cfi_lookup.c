/* Finds a module's FDE for an address: by the table in .eh_frame_hdr, or by an index that is built once. */
#include "unwind/tables/cfi.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/sorted.h"
#include "unwind/generated/generated.h"
#include "unwind/modules/files.h"

enum {
    HEADER_SIZE_LIMIT = 32,
    INDEXED_SECTION_LIMIT = 256 << 20, /* of a .debug_frame, or an .eh_frame that has to be copied from a target */
    EMPTY_FDE_LIMIT = 8,               /* entries for one address that cover nothing */
};

struct indexed_fde {
    uint64_t start;
    uint64_t offset;
};

struct fde_table {
    bool opened;
    struct cfi_section section;
    size_t count;
    /* Either the linker's table, of pairs of pointers... */
    struct cfi_section header;
    uint64_t pairs_offset;
    uint8_t pair_encoding;
    uint8_t pair_size;
    /* ...or ours. */
    ARRAY(struct indexed_fde) index;
    uint8_t *copy;
};

enum table_kind {
    TABLE_EH_FRAME,
    TABLE_DEBUG_FRAME,
    TABLE_COUNT,
};

struct cfi_tables {
    struct fde_table of_kind[TABLE_COUNT];
};

void cfi_tables_free(struct cfi_tables *tables)
{
    for (unsigned i = 0; tables && i < TABLE_COUNT; i++) {
        free(tables->of_kind[i].index.items);
        free(tables->of_kind[i].copy);
    }
    free(tables);
}

struct cfi_section cfi_loaded_section(const struct unspool_module *module, uint64_t address, uint64_t end)
{
    const struct module_layout *layout = module_layout(module);
    const struct module_segment *segment = module_segment_at(module, address);
    if (segment && (end == 0 || end > segment->range.end))
        end = segment->range.end;
    struct cfi_section section = {.address = address,
                                  .size = end > address ? end - address : 0,
                                  .text_base = layout->text.start,
                                  .data_base = layout->got};
    if (segment && address - segment->range.start < segment->file_size) {
        section.size = MIN(section.size, segment->file_size - (address - segment->range.start));
        section.is_in_file = true;
        section.bias = layout->load_bias;
    }
    return section;
}

unsigned cfi_pointer_size(const struct unspool_arch *arch, unsigned encoding)
{
    unsigned format = encoding & POINTER_FORMAT_MASK & ~(unsigned)POINTER_SIGNED;
    if (format == POINTER_ABSOLUTE)
        return arch->address_size;
    return format >= POINTER_U16 && format <= POINTER_U64 ? 1U << (format - 1) : 0;
}

/* Gives the address of .eh_frame, or 0, and sets `count` if the header has a table that can be searched. */
static uint64_t read_header(const struct table_query *query, struct fde_table *table)
{
    struct range range = module_layout(query->module)->eh_frame_header;
    if (range.start == range.end)
        return 0;
    table->header = cfi_loaded_section(query->module, range.start, range.end);
    table->header.data_base = range.start;
    struct cfi_bytes bytes = cfi_fetch(query, &table->header, 0, HEADER_SIZE_LIMIT);
    unsigned version = cursor_u8(&bytes.cursor);
    unsigned frame_encoding = cursor_u8(&bytes.cursor);
    unsigned count_encoding = cursor_u8(&bytes.cursor);
    table->pair_encoding = cursor_u8(&bytes.cursor);
    table->pair_size = (uint8_t)(2 * cfi_pointer_size(query->arch, table->pair_encoding));
    uint64_t frames = cfi_read_pointer(&bytes, frame_encoding);
    if (version != 1 || bytes.cursor.failed)
        return 0;
    uint64_t count = cfi_read_pointer(&bytes, count_encoding) - table->header.bias;
    count = arch_wrap(query->arch, count);
    table->pairs_offset = bytes.cursor.offset;
    if (!bytes.cursor.failed && table->pair_size > 0 &&
        count <= (table->header.size - table->pairs_offset) / table->pair_size)
        table->count = (size_t)count;
    return frames;
}

/* A linker leaves the entry of a discarded function at address 0, where firmware may have real code. */
static bool is_live(const struct table_query *query, struct range function)
{
    const struct module_layout *layout = module_layout(query->module);
    if (function.start == function.end || !range_holds(layout->text, function.start))
        return false;
    struct module_function symbol;
    uint64_t next;
    return function.start != layout->load_bias ||
           (module_function_before(query->module, function.start, &symbol, &next) &&
            (symbol.size == 0 || symbol.size == function.end - function.start));
}

static enum status build_index(const struct table_query *query, struct fde_table *table)
{
    struct fde fde = {0};
    uint64_t offset = 0, next;
    do {
        if (cfi_read_fde(query, &table->section, offset, &fde, &next) == STATUS_OK && is_live(query, fde.function) &&
            !ARRAY_ADD(&table->index, (struct indexed_fde){fde.function.start, offset}))
            return STATUS_NO_MEMORY;
        offset = next;
    } while (offset != 0);
    if (!ARRAY_SORT(&table->index))
        return STATUS_NO_MEMORY;
    table->count = table->index.count;
    return STATUS_OK;
}

static bool copy_from_target(const struct table_query *query, struct fde_table *table)
{
    struct cfi_section *section = &table->section;
    if (section->size == 0 || section->size > INDEXED_SECTION_LIMIT || !(table->copy = malloc((size_t)section->size)))
        return false;
    section->size = query->memory->read(query->memory->context, section->address, table->copy, (size_t)section->size);
    section->bytes = (struct span){table->copy, (size_t)section->size};
    return section->size > 0;
}

/* A section that is not loaded, or that only a generated object holds. */
static bool take_from_image(const struct table_query *query, struct image *image, const char *name,
                            struct cfi_section *section)
{
    const struct module_layout *layout = module_layout(query->module);
    const struct image_section *found = image ? image_section_named(image, name) : NULL;
    if (!found)
        return false;
    *section = (struct cfi_section){
        .address = found->address + layout->load_bias, .bias = layout->load_bias, .text_base = layout->text.start};
    enum status status =
        found->size > INDEXED_SECTION_LIMIT ? STATUS_OVER_BUDGET : image_section_bytes(image, found, &section->bytes);
    if (status != STATUS_OK)
        module_warn(query->module, "%s of %s is skipped: %s", name, module_path(query->module), status_text(status));
    section->size = section->bytes.size;
    return section->size > 0;
}

static enum status open_eh_frame(const struct table_query *query, struct fde_table *table)
{
    const struct module_layout *layout = module_layout(query->module);
    struct range frames = layout->eh_frame;
    uint64_t start = read_header(query, table);
    if (start != 0 && start != frames.start)
        frames = (struct range){start, 0};
    if (frames.start != 0)
        table->section = cfi_loaded_section(query->module, frames.start, frames.end);
    if (table->count > 0)
        return STATUS_OK;
    bool found = table->section.is_in_file || copy_from_target(query, table) ||
                 (layout->segment_count == 0 &&
                  take_from_image(query, module_image(query->module), ".eh_frame", &table->section));
    return found ? build_index(query, table) : STATUS_OK;
}

static enum status open_debug_frame(const struct table_query *query, struct fde_table *table)
{
    if (!take_from_image(query, module_image(query->module), ".debug_frame", &table->section) &&
        !take_from_image(query, module_debug_image(query->module, false), ".debug_frame", &table->section) &&
        !take_from_image(query, module_embedded_image(query->module), ".debug_frame", &table->section))
        return STATUS_OK;
    table->section.is_debug_frame = true;
    return build_index(query, table);
}

static enum status open_table(const struct table_query *query, enum table_kind kind, const struct fde_table **result)
{
    struct cfi_tables **tables = module_cfi_tables(query->module);
    if (!*tables && !(*tables = calloc(1, sizeof **tables)))
        return STATUS_NO_MEMORY;
    struct fde_table *table = &(*tables)->of_kind[kind];
    *result = table;
    if (table->opened)
        return STATUS_OK;
    table->opened = true;
    /* What is kept must not depend on one walk's view of memory. */
    struct table_query lasting = *query;
    lasting.memory = module_memory(query->module);
    return kind == TABLE_EH_FRAME ? open_eh_frame(&lasting, table) : open_debug_frame(&lasting, table);
}

static enum status entry_at(const struct table_query *query, const struct fde_table *table, size_t position,
                            struct indexed_fde *entry)
{
    if (table->index.count > 0) {
        *entry = table->index.items[position];
        return STATUS_OK;
    }
    size_t mark = query->scratch->used;
    struct cfi_bytes pair =
        cfi_fetch(query, &table->header, table->pairs_offset + (uint64_t)position * table->pair_size, table->pair_size);
    entry->start = cfi_read_pointer(&pair, table->pair_encoding);
    entry->offset = cfi_read_pointer(&pair, table->pair_encoding) - table->section.address;
    query->scratch->used = mark;
    return pair.cursor.failed ? STATUS_UNREADABLE : STATUS_OK;
}

/* How many entries start at or before `address`. */
static enum status count_up_to(const struct table_query *query, const struct fde_table *table, uint64_t address,
                               size_t *count)
{
    *count = 0;
    for (size_t high = table->count; *count < high;) {
        size_t middle = *count + (high - *count) / 2;
        struct indexed_fde entry;
        TRY(entry_at(query, table, middle, &entry));
        if (entry.start <= address)
            *count = middle + 1;
        else
            high = middle;
    }
    return STATUS_OK;
}

/* The nearest entry that covers anything, going from `position` by `direction`. */
static enum status nearest_fde(const struct table_query *query, const struct fde_table *table, size_t position,
                               int direction, struct fde *fde)
{
    fde->cie.valid = false;
    for (unsigned tries = 0; position < table->count && tries < EMPTY_FDE_LIMIT; tries++) {
        struct indexed_fde entry;
        uint64_t next;
        TRY(entry_at(query, table, position, &entry));
        TRY(cfi_read_fde(query, &table->section, entry.offset, fde, &next));
        if (fde->function.start < fde->function.end)
            return STATUS_OK;
        position += (size_t)direction;
    }
    return STATUS_ABSENT;
}

static enum status find_row_in(const struct table_query *query, enum table_kind kind, struct row *row,
                               struct table_extent *extent)
{
    const struct fde_table *table;
    size_t before;
    struct fde fde;
    TRY(open_table(query, kind, &table));
    TRY(count_up_to(query, table, query->address, &before));
    TRY(nearest_fde(query, table, before - 1, -1, &fde));
    return range_holds(fde.function, query->address) ? cfi_run(query, &fde, row, extent) : STATUS_ABSENT;
}

enum status cfi_find_row(const struct table_query *query, struct row *row, struct table_extent *extent)
{
    if (!query->module)
        return STATUS_ABSENT;
    if (module_is_code_list(query->module))
        return code_list_find_row(query, row, extent);
    enum status status = find_row_in(query, TABLE_EH_FRAME, row, extent);
    if (status == STATUS_OK) {
        extent->is_for_exceptions = module_layout(query->module)->segment_count > 0;
        return status;
    }
    enum status second = find_row_in(query, TABLE_DEBUG_FRAME, row, extent);
    return second == STATUS_ABSENT ? status : second;
}

static enum status next_function_in(const struct table_query *query, enum table_kind kind, struct range *function)
{
    const struct fde_table *table;
    size_t before = 0;
    struct fde fde;
    TRY(open_table(query, kind, &table));
    if (query->address > 0)
        TRY(count_up_to(query, table, query->address - 1, &before));
    TRY(nearest_fde(query, table, before, 1, &fde));
    *function = fde.function;
    return function->start >= query->address ? STATUS_OK : STATUS_CORRUPT;
}

enum status cfi_next_function(const struct table_query *query, struct range *function)
{
    struct range other;
    enum status status = next_function_in(query, TABLE_EH_FRAME, function);
    if (next_function_in(query, TABLE_DEBUG_FRAME, &other) != STATUS_OK)
        return status;
    if (status != STATUS_OK || other.start < function->start)
        *function = other;
    return STATUS_OK;
}

enum status cfi_eh_frame(const struct table_query *query, struct cfi_section *section)
{
    const struct fde_table *table;
    TRY(open_table(query, TABLE_EH_FRAME, &table));
    *section = table->section;
    return STATUS_OK;
}

enum status cfi_prepare(struct unspool_module *module)
{
    uint8_t memory[2 * HEADER_SIZE_LIMIT] __attribute__((aligned(16)));
    struct arena scratch = {memory, sizeof memory, 0};
    struct table_query query = {
        .arch = module_arch(module), .module = module, .memory = module_memory(module), .scratch = &scratch};
    const struct fde_table *table;
    TRY(open_table(&query, TABLE_EH_FRAME, &table));
    return open_table(&query, TABLE_DEBUG_FRAME, &table);
}

void cfi_prepare_again(struct unspool_module *module)
{
    uint8_t memory[2 * HEADER_SIZE_LIMIT] __attribute__((aligned(16)));
    struct arena scratch = {memory, sizeof memory, 0};
    struct table_query query = {
        .arch = module_arch(module), .module = module, .memory = module_memory(module), .scratch = &scratch};
    struct fde_table *table = &(*module_cfi_tables(module))->of_kind[TABLE_EH_FRAME];
    *table = (struct fde_table){.opened = true};
    table->section = cfi_loaded_section(module, read_header(&query, table), 0);
}
