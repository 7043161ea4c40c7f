/* compare FILE [--memory]: checks our CFI rows against libdwarf's, at both ends of every row of every FDE. With
 * --memory we are denied the file, and read its segments as a target's memory.
 *
 * We turn simple expressions into plain rules, so two rules are equal when they give the same value in a made-up frame.
 */
#include "base/cursor.h"
#include "unwind/modules/files.h"
#include "unwind/tables/tables.h"

#include <dwarf.h>
#include <elf.h>
#include <inttypes.h>
#include <libdwarf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef DW_LIBDWARF_VERSION_MAJOR
#define OPEN_DWARF(path, debug) dwarf_init_path(path, NULL, 0, DW_GROUPNUMBER_ANY, NULL, NULL, debug, &error)
#define CLOSE_DWARF(debug) dwarf_finish(debug)
#define FREE_FDES dwarf_dealloc_fde_cie_list
#define OFFSET_OF(entry) ((uint64_t)(entry)->dw_offset)
#define BLOCK_OF(entry) ((struct span){(entry)->dw_block.bl_data, (size_t)(entry)->dw_block.bl_len})
#else
#define OPEN_DWARF(path, debug) \
    dwarf_init_path(path, NULL, 0, DW_DLC_READ, DW_GROUPNUMBER_ANY, NULL, NULL, debug, NULL, 0, NULL, &error)
#define CLOSE_DWARF(debug) dwarf_finish(debug, &error)
#define FREE_FDES dwarf_fde_cie_list_dealloc
#define OFFSET_OF(entry) ((uint64_t)(entry)->dw_offset_or_block_len)
#define BLOCK_OF(entry) ((struct span){(entry)->dw_block_ptr, (size_t)(entry)->dw_offset_or_block_len})
#endif

enum {
    COLUMN_LIMIT = 128,
    REPORT_LIMIT = 20,
};

static const uint64_t undefined = 0xdeadbeefdeadbeef;
static const struct unspool_arch *arch;
static struct unspool_registers registers;
static struct unspool_space *space;
static struct image *image;
static uint64_t bias;
static Dwarf_Error error;
static size_t fde_count, row_count, difference_count;

static uint64_t scramble(uint64_t value)
{
    value = (value + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return arch_wrap(arch, value ^ (value >> 29));
}

static size_t read_made_up(void *context, uint64_t address, void *buffer, size_t size)
{
    (void)context;
    bytes_store(buffer, size, arch->big_endian, scramble(address));
    return size;
}

static size_t read_segments(void *context, uint64_t address, void *buffer, size_t size)
{
    (void)context;
    size_t count;
    const struct image_segment *segments = image_segments(image, &count);
    for (size_t i = 0; i < count; i++) {
        struct span bytes = image_segment_bytes(image, &segments[i]);
        uint64_t offset = address - bias - segments[i].address;
        if (segments[i].type == PT_LOAD && offset < bytes.size) {
            size = MIN(size, bytes.size - (size_t)offset);
            memcpy(buffer, bytes.data + offset, size);
            return size;
        }
    }
    return 0;
}

static int open_nothing(void *context, const struct unspool_mapping *mapping)
{
    (void)context, (void)mapping;
    return -1;
}

static uint64_t evaluate(struct span expression, const uint64_t *cfa)
{
    uint64_t value;
    const struct unspool_memory memory = {read_made_up, NULL};
    return cfi_evaluate(arch, expression, &registers, &memory, cfa, &value) == STATUS_OK ? value : undefined;
}

static uint64_t our_value(const struct row *row, struct rule rule, const uint64_t *cfa)
{
    if (rule.kind == RULE_UNDEFINED)
        return undefined;
    if (rule.kind == RULE_VALUE_EXPRESSION || rule.kind == RULE_SAVED_EXPRESSION) {
        uint64_t value = evaluate((struct span){row->expressions + rule.offset, (size_t)rule.addend}, cfa);
        return rule.kind == RULE_VALUE_EXPRESSION ? value : scramble(value);
    }
    uint64_t base = rule.base == BASE_CFA && cfa ? *cfa : registers.value[rule.base];
    uint64_t value = arch_wrap(arch, base + (uint64_t)rule.offset);
    return rule.kind == RULE_VALUE ? value : arch_wrap(arch, scramble(value) + (uint64_t)rule.addend);
}

static uint64_t column_value(uint64_t column)
{
    unsigned number = arch_register_from_dwarf(arch, column);
    return number == REGISTER_NONE ? undefined : registers.value[number];
}

static uint64_t their_cfa(const Dwarf_Regtable_Entry3 *entry)
{
    if (entry->dw_value_type == DW_EXPR_EXPRESSION)
        return evaluate(BLOCK_OF(entry), NULL);
    return arch_wrap(arch, column_value(entry->dw_regnum) + OFFSET_OF(entry));
}

static uint64_t their_value(const Dwarf_Regtable_Entry3 *entry, unsigned column, uint64_t cfa)
{
    if (entry->dw_value_type == DW_EXPR_EXPRESSION)
        return scramble(evaluate(BLOCK_OF(entry), &cfa));
    if (entry->dw_value_type == DW_EXPR_VAL_EXPRESSION)
        return evaluate(BLOCK_OF(entry), &cfa);
    uint64_t address = arch_wrap(arch, cfa + OFFSET_OF(entry));
    if (entry->dw_value_type == DW_EXPR_VAL_OFFSET)
        return address;
    if (entry->dw_regnum == DW_FRAME_UNDEFINED_VAL)
        return undefined;
    if (entry->dw_regnum == DW_FRAME_SAME_VAL)
        return column_value(column);
    return entry->dw_offset_relevant ? scramble(address) : column_value(entry->dw_regnum);
}

static void expect(bool equal, uint64_t address, const char *what, unsigned column)
{
    if (!equal && difference_count++ < REPORT_LIMIT)
        printf("%#" PRIx64 ": %s (%u) differs\n", address, what, column);
}

static void compare_at(uint64_t address, const Dwarf_Regtable3 *theirs, unsigned return_column, struct range function,
                       struct range their_row)
{
    static uint8_t memory[1 << 16] __attribute__((aligned(16)));
    struct arena scratch = {memory, sizeof memory, 0};
    struct table_query query = {.arch = arch,
                                .module = space_module_at(space, address + bias),
                                .memory = space_memory(space),
                                .scratch = &scratch,
                                .address = address + bias};
    struct row row;
    struct table_extent extent;
    enum status status = cfi_find_row(&query, &row, &extent);
    expect(status == STATUS_OK, address, status_text(status), 0);
    if (status != STATUS_OK)
        return;
    expect(extent.function.start == function.start + bias && extent.function.end == function.end + bias, address,
           "the function", 0);
    expect(extent.row.start == their_row.start + bias && extent.row.end == their_row.end + bias, address, "the extent",
           0);
    uint64_t cfa = their_cfa(&theirs->rt3_cfa_rule);
    expect(cfa != undefined && our_value(&row, row.cfa, NULL) == cfa, address, "the CFA", 0);
    for (unsigned column = 0; column < COLUMN_LIMIT; column++) {
        unsigned number = arch_register_from_dwarf(arch, column);
        if (column != return_column && number == REGISTER_NONE)
            continue;
        struct rule rule = column == return_column       ? row.return_address
                           : row.described & BIT(number) ? row.rules[number]
                                                         : rule_value(number, 0);
        expect(our_value(&row, rule, &cfa) == their_value(&theirs->rt3_rules[column], column, cfa), address, "a column",
               column);
    }
}

static void require(int result, const char *what)
{
    if (result != DW_DLV_OK) {
        fprintf(stderr, "%s: %s\n", what, result == DW_DLV_ERROR ? dwarf_errmsg(error) : "there is none");
        exit(1);
    }
}

static unsigned return_column_of(Dwarf_Fde fde)
{
    Dwarf_Cie cie;
    Dwarf_Unsigned size, code_alignment, instruction_size;
    Dwarf_Small version;
    char *augmentation;
    Dwarf_Signed data_alignment;
    Dwarf_Half column, offset_size;
    void *instructions;
    require(dwarf_get_cie_of_fde(fde, &cie, &error), "the CIE");
    require(dwarf_get_cie_info_b(cie, &size, &version, &augmentation, &code_alignment, &data_alignment, &column,
                                 (void *)&instructions, &instruction_size, &offset_size, &error),
            "the CIE's fields");
    return column;
}

/* libdwarf gives the start of the row that holds an address, so the rows are visited from the last. */
static void compare_fde(Dwarf_Fde fde)
{
    Dwarf_Addr start, row_start;
    Dwarf_Unsigned length, size;
    Dwarf_Off cie_offset, offset;
    Dwarf_Signed cie_index;
    void *bytes;
    require(dwarf_get_fde_range(fde, &start, &length, (void *)&bytes, &size, &cie_offset, &cie_index, &offset, &error),
            "the FDE's range");
    if (start == 0)
        return;
    fde_count++;
    struct range function = {start, start + length};
    for (uint64_t end = function.end; end > start; end = row_start) {
        Dwarf_Regtable_Entry3 rules[COLUMN_LIMIT];
        Dwarf_Regtable3 table = {.rt3_reg_table_size = COLUMN_LIMIT, .rt3_rules = rules};
        require(dwarf_get_fde_info_for_all_regs3(fde, end - 1, &table, &row_start, &error), "a row");
        struct range row = {row_start, end};
        compare_at(row.start, &table, return_column_of(fde), function, row);
        compare_at(row.end - 1, &table, return_column_of(fde), function, row);
        row_count++;
    }
}

static bool open_ours(const char *path, bool from_memory)
{
    if (image_open_path(path, &image) != STATUS_OK)
        return false;
    const struct image_header *header = image_header(image);
    arch = arch_by_elf(header->machine, header->address_size, header->big_endian);
    bias = header->type == ET_DYN ? 0x40000000 : 0;
    struct unspool_accessors accessors = {.memory.read = read_segments, .open_file = open_nothing};
    if (unspool_space_create(arch, from_memory ? &accessors : NULL, NULL, &space) != UNSPOOL_OK)
        return false;
    for (unsigned i = 0; i < arch->register_count; i++)
        registers_set(&registers, i, scramble(i));
    return (from_memory ? unspool_space_add_loaded : unspool_space_add_file)(space, path, bias) == UNSPOOL_OK;
}

int main(int argc, char **argv)
{
    Dwarf_Debug debug;
    Dwarf_Cie *cies;
    Dwarf_Fde *fdes;
    Dwarf_Signed cie_total, fde_total;
    require(argc > 1 && open_ours(argv[1], argc > 2) ? DW_DLV_OK : DW_DLV_NO_ENTRY, "a file that we can read");
    require(OPEN_DWARF(argv[1], &debug), argv[1]);
    dwarf_set_frame_rule_table_size(debug, COLUMN_LIMIT);
    dwarf_set_frame_rule_initial_value(debug, DW_FRAME_SAME_VAL);
    dwarf_set_frame_cfa_value(debug, DW_FRAME_CFA_COL3);
    require((image_section_named(image, ".debug_frame") ? dwarf_get_fde_list : dwarf_get_fde_list_eh)(
                debug, &cies, &cie_total, &fdes, &fde_total, &error),
            "the FDEs");
    for (Dwarf_Signed i = 0; i < fde_total; i++)
        compare_fde(fdes[i]);
    printf("%zu FDEs, %zu rows, %zu differences\n", fde_count, row_count, difference_count);
    FREE_FDES(debug, cies, cie_total, fdes, fde_total);
    CLOSE_DWARF(debug);
    unspool_space_destroy(space);
    image_close(image);
    return difference_count > 0;
}
