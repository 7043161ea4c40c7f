#include "unwind/symbols/line_table.h"

#include "base/sorted.h"

#include <stdlib.h>
#include <string.h>

#ifdef HAVE_LIBDWARF
#include <dwarf.h>

size_t addresses_lower_bound(const uint64_t *addresses, size_t count, uint64_t address)
{
    return address ? count_up_to_key(addresses, count, sizeof *addresses, address - 1) : 0;
}

struct header_reader {
    struct cursor cursor;
    struct line_table *table;
    const struct line_sections *sections;
};

/* A field of a DWARF 5 directory or file entry, as a string or a number. */
static uint64_t read_field(struct header_reader *reader, uint64_t form, const char **text)
{
    struct cursor *cursor = &reader->cursor;
    const struct line_sections *sections = reader->sections;
    switch (form) {
    case DW_FORM_string:
        *text = cursor_string(cursor);
        return 0;
    case DW_FORM_line_strp:
    case DW_FORM_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        *text = file_copy_string(form == DW_FORM_line_strp ? &sections->line_strings
                                 : form == DW_FORM_strp    ? &sections->strings
                                                           : &sections->supplement_strings,
                                 cursor_unsigned(cursor, reader->table->offset_size));
        return 0;
    case DW_FORM_udata:
        return cursor_uleb(cursor);
    case DW_FORM_data1:
        return cursor_u8(cursor);
    case DW_FORM_data2:
        return cursor_u16(cursor);
    case DW_FORM_data4:
        return cursor_u32(cursor);
    case DW_FORM_data8:
        return cursor_u64(cursor);
    case DW_FORM_data16:
    case DW_FORM_block:
        cursor_take(cursor, form == DW_FORM_block ? cursor_uleb(cursor) : 16);
        return 0;
    default:
        cursor->failed = true;
        return 0;
    }
}

static bool add_entry(struct line_table *table, bool is_file, struct line_file entry)
{
    return is_file ? ARRAY_ADD(&table->files, entry) : ARRAY_ADD(&table->directories, entry);
}

static enum status read_described_entries(struct header_reader *reader, bool are_files)
{
    struct cursor *cursor = &reader->cursor;
    unsigned field_count = cursor_u8(cursor);
    struct cursor description = *cursor;
    for (unsigned i = 0; i < 2 * field_count; i++)
        cursor_uleb(cursor);
    for (uint64_t count = cursor_uleb(cursor); count && field_count && !cursor->failed; count--) {
        struct line_file entry = {0};
        struct cursor fields = description;
        for (unsigned i = 0; i < field_count; i++) {
            uint64_t content = cursor_uleb(&fields);
            const char *text = NULL;
            uint64_t number = read_field(reader, cursor_uleb(&fields), &text);
            if (content == DW_LNCT_path)
                entry.name = text;
            else if (content == DW_LNCT_directory_index)
                entry.directory = number;
        }
        if (!add_entry(reader->table, are_files, entry))
            return STATUS_NO_MEMORY;
    }
    return STATUS_OK;
}

/* Before DWARF 5, number 0 is not in the list. */
static enum status read_listed_entries(struct header_reader *reader, bool are_files)
{
    struct cursor *cursor = &reader->cursor;
    for (struct line_file entry = {0}; add_entry(reader->table, are_files, entry);) {
        entry.name = cursor_string(cursor);
        if (!*entry.name)
            return STATUS_OK;
        if (are_files) {
            entry.directory = cursor_uleb(cursor);
            cursor_uleb(cursor); /* time */
            cursor_uleb(cursor); /* size */
        }
    }
    return STATUS_NO_MEMORY;
}

enum status line_table_open(struct line_table *table, const struct line_sections *sections)
{
    *table = (struct line_table){0};
    struct cursor section = cursor_make(sections->table, sections->big_endian);
    uint64_t length = cursor_u32(&section);
    table->offset_size = length == UINT32_MAX ? 8 : 4;
    if (length == UINT32_MAX)
        length = cursor_u64(&section);

    struct cursor *program = &table->program;
    *program = cursor_make(cursor_take(&section, length), sections->big_endian);
    table->version = cursor_u16(program);
    if (table->version >= 5)
        cursor_take(program, 2); /* the sizes of an address and a segment */
    struct span header = cursor_take(program, cursor_unsigned(program, table->offset_size));
    if (program->failed || table->version < 2 || table->version > 5)
        return STATUS_CORRUPT;

    struct header_reader reader = {cursor_make(header, sections->big_endian), table, sections};
    table->instruction_length = cursor_u8(&reader.cursor);
    cursor_take(&reader.cursor, table->version >= 4 ? 2 : 1); /* operations in an instruction; the default is_stmt */
    table->line_base = (int)cursor_signed(&reader.cursor, 1);
    table->line_range = cursor_u8(&reader.cursor);
    table->opcode_base = cursor_u8(&reader.cursor);
    table->operand_counts = cursor_take(&reader.cursor, table->opcode_base - 1);
    for (int are_files = 0; are_files <= 1; are_files++)
        TRY((table->version >= 5 ? read_described_entries : read_listed_entries)(&reader, are_files));
    return reader.cursor.failed || table->line_range == 0 ? STATUS_CORRUPT : STATUS_OK;
}

void line_table_free(struct line_table *table)
{
    free(table->directories.items);
    free(table->files.items);
    *table = (struct line_table){0};
}

struct machine {
    const struct line_table *table;
    struct cursor cursor;
    uint64_t address;
    struct line_row row;

    bool in_sequence;
    struct line_sequence sequence;
    uint64_t previous_address;
    struct line_row previous;

    const uint64_t *addresses;
    size_t count;
    size_t next; /* the first address that is not before `previous_address` */
    line_handler *found;
    void *context;
};

/* A row ends the range of the one before it. */
static void emit_row(struct machine *machine)
{
    if (!machine->in_sequence)
        machine->sequence = (struct line_sequence){machine->address, machine->row.line};
    if (!machine->in_sequence || machine->address < machine->previous_address)
        machine->next = addresses_lower_bound(machine->addresses, machine->count, machine->address);
    for (; machine->next < machine->count && machine->addresses[machine->next] < machine->address; machine->next++)
        machine->found(machine->context, machine->next, machine->previous, machine->sequence);
    machine->in_sequence = true;
    machine->previous_address = machine->address;
    machine->previous = machine->row;
}

static void begin_sequence(struct machine *machine)
{
    machine->in_sequence = false;
    machine->address = 0;
    machine->row = (struct line_row){.file = 1, .line = 1};
}

static void run_extended(struct machine *machine)
{
    struct cursor *cursor = &machine->cursor;
    struct cursor operands = cursor_make(cursor_take(cursor, cursor_uleb(cursor)), cursor->big_endian);
    uint8_t opcode = cursor_u8(&operands);
    if (opcode == DW_LNE_end_sequence) {
        emit_row(machine);
        begin_sequence(machine);
    } else if (opcode == DW_LNE_set_address) {
        machine->address = cursor_unsigned(&operands, MIN(cursor_left(&operands), sizeof machine->address));
    }
}

static void run_standard(struct machine *machine, unsigned opcode)
{
    const struct line_table *table = machine->table;
    struct cursor *cursor = &machine->cursor;
    switch (opcode) {
    case DW_LNS_copy:
        emit_row(machine);
        break;
    case DW_LNS_advance_pc:
        machine->address += cursor_uleb(cursor) * table->instruction_length;
        break;
    case DW_LNS_advance_line:
        machine->row.line += (uint32_t)cursor_sleb(cursor);
        break;
    case DW_LNS_set_file:
        machine->row.file = cursor_uleb(cursor);
        break;
    case DW_LNS_set_column:
        machine->row.column = (uint32_t)cursor_uleb(cursor);
        break;
    case DW_LNS_const_add_pc:
        machine->address += (255 - table->opcode_base) / table->line_range * table->instruction_length;
        break;
    case DW_LNS_fixed_advance_pc:
        machine->address += cursor_u16(cursor);
        break;
    default:
        for (unsigned i = 0; i < table->operand_counts.data[opcode - 1]; i++)
            cursor_uleb(cursor);
    }
}

enum status line_table_run(const struct line_table *table, const uint64_t *addresses, size_t count, line_handler *found,
                           void *context)
{
    struct machine machine = {.table = table,
                              .cursor = table->program,
                              .addresses = addresses,
                              .count = count,
                              .found = found,
                              .context = context};
    for (begin_sequence(&machine); cursor_left(&machine.cursor);) {
        unsigned opcode = cursor_u8(&machine.cursor);
        if (opcode >= table->opcode_base) {
            unsigned special = opcode - table->opcode_base;
            machine.address += special / table->line_range * table->instruction_length;
            machine.row.line += (uint32_t)table->line_base + special % table->line_range;
            emit_row(&machine);
        } else if (opcode == 0) {
            run_extended(&machine);
        } else {
            run_standard(&machine, opcode);
        }
    }
    return machine.cursor.failed ? STATUS_CORRUPT : STATUS_OK;
}

/* An absolute part replaces what came before it. */
static void add_part(struct buffer *out, size_t start, const char *part)
{
    while (part && part[0] == '.' && part[1] == '/')
        part += 2;
    if (!part || !*part || strcmp(part, ".") == 0)
        return;
    if (part[0] == '/')
        buffer_truncate(out, start);
    else if (out->size > start && out->data[out->size - 1] != '/')
        buffer_add_char(out, '/');
    buffer_add_string(out, part);
}

void line_table_path(const struct line_table *table, uint64_t file, const char *directory, struct buffer *out)
{
    if (file >= table->files.count || !table->files.items[file].name)
        return;
    const struct line_file *entry = &table->files.items[file];
    size_t start = out->size;
    /* In DWARF 5 the first directory is the compilation's own. */
    if (table->version >= 5 && table->directories.count)
        directory = table->directories.items[0].name;
    add_part(out, start, directory);
    if (entry->directory && entry->directory < table->directories.count)
        add_part(out, start, table->directories.items[entry->directory].name);
    add_part(out, start, entry->name);
}
#endif
