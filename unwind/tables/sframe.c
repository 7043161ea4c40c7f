/* SFrame, versions 1 to 3, as GNU binutils' "The SFrame Format" lays it out: a sorted index of functions, and for each
 * a list of rows that give the CFA, the return address and the frame pointer. */
#include "unwind/tables/cfi.h"

enum {
    SFRAME_MAGIC = 0xdee2,
    HEADER_SIZE = 28,
    ATTRIBUTES_SIZE = 5,
    WORD_LIMIT = 15,
    ROW_SIZE_LIMIT = 4 + 1 + 4 * WORD_LIMIT,
    ROW_COUNT_LIMIT = 1 << 16,
    VERSION_1_REPEAT = 16, /* it has no field for this, and only x86-64's PLT used it */

    HEADER_SORTED = 1 << 0,
    HEADER_STARTS_FROM_FIELD = 1 << 2,

    FUNCTION_REPEATS = 1 << 4,
    FUNCTION_SIGNAL_FRAME = 1 << 7,
    FUNCTION_TYPE_FLEXIBLE = 1,

    ROW_COUNTS_FROM_SP = 1 << 0,
    ROW_IS_SIGNED = 1 << 7,

    CONTROL_HAS_REGISTER = 1 << 0,
    CONTROL_LOADS = 1 << 1,
    CONTROL_REGISTER_SHIFT = 3,
};

struct sframe {
    const struct table_query *query;
    struct cfi_section section;
    unsigned version;
    unsigned flags;
    int32_t fixed_return_offset; /* 0 where each row gives it */
    uint32_t function_count;
    uint64_t functions; /* offsets in the section */
    uint64_t rows;
};

struct sframe_function {
    struct range range;
    uint64_t first_row;
    uint32_t row_count;
    unsigned info;
    unsigned type;
    unsigned repeat; /* the size of each stub, where the rows describe many alike */
};

struct sframe_row {
    uint64_t start;
    unsigned info;
    unsigned word_count;
    int32_t words[WORD_LIMIT];
    unsigned word_bits;
};

/* The bytes live until the next fetch. */
static struct cursor fetch(const struct sframe *table, uint64_t offset, size_t size)
{
    size_t mark = table->query->scratch->used;
    struct cursor cursor = cfi_fetch(table->query, &table->section, offset, size).cursor;
    table->query->scratch->used = mark;
    return cursor;
}

static enum status read_header(struct sframe *table)
{
    struct cursor header = fetch(table, 0, HEADER_SIZE);
    unsigned magic = cursor_u16(&header);
    table->version = cursor_u8(&header);
    table->flags = cursor_u8(&header);
    cursor_take(&header, 2); /* the CPU, which the ELF header has said, and an offset that no CPU fixes */
    table->fixed_return_offset = (int32_t)cursor_signed(&header, 1);
    uint64_t body = HEADER_SIZE + (uint64_t)cursor_u8(&header);
    table->function_count = cursor_u32(&header);
    cursor_take(&header, 8); /* the number and size of all rows */
    table->functions = body + cursor_u32(&header);
    table->rows = body + cursor_u32(&header);
    if (header.failed || magic != SFRAME_MAGIC)
        return STATUS_CORRUPT;
    bool is_known = table->version >= 1 && table->version <= 3 && table->query->arch->frame_layout_count;
    return is_known && (table->flags & HEADER_SORTED) ? STATUS_OK : STATUS_UNSUPPORTED;
}

static enum status read_function(const struct sframe *table, uint32_t index, struct sframe_function *function)
{
    static const uint8_t sizes[] = {[1] = 17, [2] = 20, [3] = 16};
    uint64_t offset = table->functions + (uint64_t)index * sizes[table->version];
    struct cursor entry = fetch(table, offset, sizes[table->version]);
    uint64_t start = table->section.address + (table->flags & HEADER_STARTS_FROM_FIELD ? offset : 0) +
                     (uint64_t)cursor_signed(&entry, table->version == 3 ? 8 : 4);
    *function = (struct sframe_function){.range = {start, start + cursor_u32(&entry)}};
    function->first_row = table->rows + cursor_u32(&entry);
    /* Version 3 has moved the rest to the head of the function's rows. */
    if (table->version == 3 && !entry.failed) {
        entry = fetch(table, function->first_row, ATTRIBUTES_SIZE);
        function->first_row += ATTRIBUTES_SIZE;
    }
    function->row_count = table->version == 3 ? cursor_u16(&entry) : cursor_u32(&entry);
    function->info = cursor_u8(&entry);
    function->type = table->version == 3 ? cursor_u8(&entry) & 0x1fU : 0;
    function->repeat = table->version == 1 ? VERSION_1_REPEAT : cursor_u8(&entry);
    return entry.failed ? STATUS_CORRUPT : STATUS_OK;
}

static enum status find_function(const struct sframe *table, struct sframe_function *function)
{
    uint32_t low = 0;
    for (uint32_t high = table->function_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        TRY(read_function(table, middle, function));
        if (function->range.start <= table->query->address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return STATUS_ABSENT;
    TRY(read_function(table, low - 1, function));
    return range_holds(function->range, table->query->address) ? STATUS_OK : STATUS_ABSENT;
}

static enum status read_row(const struct sframe *table, const struct sframe_function *function, uint64_t *offset,
                            struct sframe_row *row)
{
    struct cursor bytes = fetch(table, *offset, ROW_SIZE_LIMIT);
    unsigned start_width = function->info & 15;
    if (start_width > 2)
        return STATUS_CORRUPT;
    row->start = cursor_unsigned(&bytes, 1U << start_width);
    row->info = cursor_u8(&bytes);
    row->word_count = row->info >> 1 & 15;
    row->word_bits = 8U << (row->info >> 5 & 3);
    for (unsigned i = 0; i < row->word_count; i++)
        row->words[i] = (int32_t)cursor_signed(&bytes, row->word_bits / 8);
    *offset += bytes.offset;
    return bytes.failed || row->word_bits > 32 ? STATUS_CORRUPT : STATUS_OK;
}

static enum status find_row(const struct sframe *table, const struct sframe_function *function,
                            struct sframe_row *found, struct range *covered)
{
    uint64_t place = table->query->address - function->range.start, offset = function->first_row;
    if ((function->info & FUNCTION_REPEATS) && function->repeat == 0)
        return STATUS_CORRUPT;
    if (function->row_count > ROW_COUNT_LIMIT)
        return STATUS_OVER_BUDGET;
    place %= function->info & FUNCTION_REPEATS ? function->repeat : UINT64_MAX;
    uint64_t origin = table->query->address - place;
    *covered =
        (struct range){origin, function->info & FUNCTION_REPEATS ? origin + function->repeat : function->range.end};
    enum status status = STATUS_ABSENT;
    for (uint32_t i = 0; i < function->row_count; i++) {
        struct sframe_row row;
        TRY(read_row(table, function, &offset, &row));
        if (row.start > place) {
            covered->end = origin + row.start;
            break;
        }
        *found = row;
        covered->start = origin + row.start;
        status = STATUS_OK;
    }
    return status;
}

/* A control word and an offset; or a single zero, or nothing, which leave `rule` as it is. */
static void take_flexible_rule(const struct unspool_arch *arch, const struct sframe_row *from, unsigned *next,
                               struct rule *rule)
{
    uint64_t control = *next < from->word_count ? zero_extend((uint64_t)from->words[(*next)++], from->word_bits) : 0;
    if (control == 0 || *next == from->word_count)
        return;
    unsigned base =
        control & CONTROL_HAS_REGISTER ? arch_register_from_dwarf(arch, control >> CONTROL_REGISTER_SHIFT) : BASE_CFA;
    int32_t offset = from->words[(*next)++];
    *rule = base == REGISTER_NONE     ? rule_undefined()
            : control & CONTROL_LOADS ? rule_saved(base, offset)
                                      : rule_value(base, offset);
}

static enum status convert(const struct sframe *table, const struct sframe_function *function,
                           const struct sframe_row *from, struct row *row)
{
    const struct unspool_arch *arch = table->query->arch;
    unsigned pointer = arch->frame_layouts->frame_pointer, next = 0;
    row_begin(row, rule_undefined(), rule_undefined(), from->info & ROW_IS_SIGNED ? ROW_SIGNED_RETURN : 0);
    if (from->word_count == 0)
        return STATUS_OK;
    struct rule saved_pointer = rule_value(pointer, 0);
    row->return_address =
        table->fixed_return_offset ? rule_saved(BASE_CFA, table->fixed_return_offset) : rule_value(arch->link, 0);
    if (function->type == FUNCTION_TYPE_FLEXIBLE) {
        take_flexible_rule(arch, from, &next, &row->cfa);
        take_flexible_rule(arch, from, &next, &row->return_address);
        take_flexible_rule(arch, from, &next, &saved_pointer);
    } else {
        row->cfa = rule_value(from->info & ROW_COUNTS_FROM_SP ? arch->sp : pointer, from->words[next++]);
        if (!table->fixed_return_offset && next < from->word_count)
            row->return_address = rule_saved(BASE_CFA, from->words[next++]);
        if (next < from->word_count)
            saved_pointer = rule_saved(BASE_CFA, from->words[next]);
    }
    /* The format does not say what became of the other registers. */
    FOR_EACH_BIT (reg, arch->preserved & ~BIT(pointer))
        row_set(row, (unsigned)reg, rule_undefined());
    if (saved_pointer.kind != RULE_VALUE || saved_pointer.base != pointer || saved_pointer.offset)
        row_set(row, pointer, saved_pointer);
    bool is_whole = row->cfa.kind != RULE_UNDEFINED && row->cfa.base != BASE_CFA &&
                    row->return_address.kind != RULE_UNDEFINED && row->return_address.base != REGISTER_NONE;
    return is_whole ? STATUS_OK : STATUS_UNSUPPORTED;
}

enum status sframe_find_row(const struct table_query *query, struct row *row, struct table_extent *extent)
{
    struct range range = module_layout(query->module)->sframe;
    if (range.start == range.end)
        return STATUS_ABSENT;
    struct sframe table = {.query = query, .section = cfi_loaded_section(query->module, range.start, range.end)};
    struct sframe_function function;
    struct sframe_row found = {0};
    TRY(read_header(&table));
    TRY(find_function(&table, &function));
    /* The few registers that it names would not do to cross a signal's frame. */
    if (function.type > FUNCTION_TYPE_FLEXIBLE || (function.info & FUNCTION_SIGNAL_FRAME))
        return STATUS_UNSUPPORTED;
    *extent = (struct table_extent){.function = function.range};
    TRY(find_row(&table, &function, &found, &extent->row));
    extent->row.end = MIN(extent->row.end, function.range.end);
    return convert(&table, &function, &found, row);
}
