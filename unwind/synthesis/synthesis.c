#include "unwind/synthesis/synthesis.h"
#include "unwind/code.h"
#include "unwind/modules/bridges.h"

#include "base/sorted.h"
#include "unwind/modules/files.h"
#include "unwind/tables/tables.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <unspool/names.h>

enum {
    TABLE_SCRATCH_SIZE = 32 << 10,
    PROGRESS_INTERVAL = 4096,
};

/* A question to the module's own tables, with its room. */
struct lookup {
    struct table_query query;
    struct arena scratch;
    _Alignas(16) uint8_t memory[TABLE_SCRATCH_SIZE];
};

static const struct table_query *query_at(const struct synthesis *synthesis, struct lookup *lookup, uint64_t address)
{
    lookup->scratch = (struct arena){lookup->memory, sizeof lookup->memory, 0};
    lookup->query = (struct table_query){synthesis->arch, synthesis->module, space_memory(synthesis->space),
                                         &lookup->scratch, address};
    return &lookup->query;
}

/* Keeps the array sorted and disjoint, given ranges in the order of their starts. */
static bool add_range(range_array *ranges, struct range range)
{
    range.start = MAX(range.start, ranges->count ? ranges->items[ranges->count - 1].end : 0);
    return range.start >= range.end || ARRAY_ADD(ranges, range);
}

static bool list_code(const struct synthesis *synthesis, range_array *code)
{
    const struct module_layout *layout = module_layout(synthesis->module);
    size_t count = 0;
    const struct image_section *sections = synthesis->image ? image_sections(synthesis->image, &count) : NULL;
    for (size_t i = 0; i < count; i++) {
        const struct image_section *section = &sections[i];
        uint64_t start = arch_wrap(synthesis->arch, section->address + synthesis->bias);
        if ((section->flags & SHF_ALLOC) && (section->flags & SHF_EXECINSTR) && section->type != SHT_NOBITS &&
            !ARRAY_ADD(code, (struct range){start, start + section->size}))
            return false;
    }
    bool has_sections = code->count > 0;
    for (unsigned i = 0; !has_sections && i < layout->segment_count; i++)
        if ((layout->segments[i].permissions & UNSPOOL_EXECUTE) && !ARRAY_ADD(code, layout->segments[i].range))
            return false;
    return ARRAY_SORT(code);
}

/* Headers can claim any size, and only what the file holds is code. */
static bool find_code(struct synthesis *synthesis)
{
    range_array claimed = {0};
    bool is_listed = list_code(synthesis, &claimed);
    for (size_t i = 0; is_listed && i < claimed.count; i++) {
        struct range range = claimed.items[i];
        const struct module_segment *segment = module_segment_at(synthesis->module, range.start);
        if (synthesis->image)
            range.end = segment ? MIN(range.end, segment->range.start + segment->file_size) : 0;
        is_listed = add_range(&synthesis->code, range);
    }
    free(claimed.items);
    return is_listed;
}

static bool find_tabled(struct synthesis *synthesis)
{
    struct lookup lookup;
    struct range function;
    for (uint64_t from = 0; cfi_next_function(query_at(synthesis, &lookup, from), &function) == STATUS_OK;) {
        if (!add_range(&synthesis->tabled, function))
            return false;
        from = MAX(function.end, function.start + 1);
    }
    return true;
}

/* Adds the parts of a range that the module's CFI leaves out. */
static bool add_gaps(const struct synthesis *synthesis, struct range range, range_array *gaps)
{
    const range_array *tabled = &synthesis->tabled;
    size_t i = ARRAY_COUNT_UP_TO(tabled, range.start);
    for (i -= i > 0; i < tabled->count && tabled->items[i].start < range.end; i++) {
        if (!add_range(gaps, (struct range){range.start, tabled->items[i].start}))
            return false;
        range.start = MAX(range.start, tabled->items[i].end);
    }
    return add_range(gaps, range);
}

static struct range overlap(struct range a, struct range b)
{
    return (struct range){MAX(a.start, b.start), MIN(a.end, b.end)};
}

struct progress {
    const struct synthesis_scope *scope;
    unsigned instructions;
};

static void count_instruction(void *context, struct run *run, const struct sighting *sighting)
{
    struct progress *progress = context;
    (void)run, (void)sighting;
    if (++progress->instructions % PROGRESS_INTERVAL == 0)
        progress->scope->progress(progress->scope->context);
}

static enum status sweep_gaps(struct synthesis *synthesis, const struct synthesis_scope *scope)
{
    range_array gaps = {0};
    bool is_listed = true;
    for (size_t i = 0; i < synthesis->code.count; i++)
        for (size_t n = 0; n < scope->range_count; n++)
            is_listed &= add_gaps(synthesis, overlap(synthesis->code.items[i], scope->ranges[n]), &gaps);
    struct sweep_options options = {.wanted = gaps.items,
                                    .wanted_count = gaps.count,
                                    .seeds = scope->seeds,
                                    .seed_count = scope->seed_count,
                                    .observe = scope->progress ? count_instruction : NULL,
                                    .context = &(struct progress){scope, 0}};
    enum status status =
        is_listed ? sweep_module(synthesis->space, synthesis->module, &options, &synthesis->chart) : STATUS_NO_MEMORY;
    free(gaps.items);
    return status;
}

static bool discover(struct synthesis *synthesis, struct range range, uint32_t mode, bool is_trampoline)
{
    struct unspool_symbol symbol;
    if (unspool_space_symbol(synthesis->space, range.start, &symbol) == UNSPOOL_OK ||
        unspool_space_symbol(synthesis->space, range.end - 1, &symbol) == UNSPOOL_OK)
        return true;
    uint64_t pointer = arch_pointer_to(synthesis->arch, (struct code_point){range.start, mode});
    return ARRAY_ADD(&synthesis->discoveries, (struct discovery){range, pointer, is_trampoline});
}

/* Where calls do not push, debuggers know a signal frame better than a table could tell them, by its bare code. */
static bool is_left_bare(const struct synthesis *synthesis, const struct charted_function *function)
{
    return function->is_trampoline && synthesis->arch->link != REGISTER_NONE;
}

static bool discover_charted(struct synthesis *synthesis)
{
    const struct chart *chart = &synthesis->chart;
    for (size_t i = 0; i < chart->functions.count; i++) {
        const struct charted_function *function = &chart->functions.items[i];
        if (!is_left_bare(synthesis, function) &&
            !discover(synthesis, function->range, function->mode, function->is_trampoline))
            return false;
    }
    return true;
}

/* A table bounds a function, but does not say its mode; and a name on a trampoline would hide it. */
static bool discover_tabled(struct synthesis *synthesis)
{
    struct lookup lookup;
    struct row row;
    struct table_extent extent;
    if (arch_code_pointer(synthesis->arch, 1, 0).mode != arch_code_pointer(synthesis->arch, 0, 0).mode)
        return true;
    for (size_t i = 0; i < synthesis->tabled.count; i++) {
        struct range function = synthesis->tabled.items[i];
        if (range_holds(module_layout(synthesis->module)->text, function.start) &&
            cfi_find_row(query_at(synthesis, &lookup, function.start), &row, &extent) == STATUS_OK &&
            !(row.flags & ROW_SIGNAL_FRAME) && !discover(synthesis, function, 0, false))
            return false;
    }
    return true;
}

enum status synthesis_make(struct unspool_space *space, struct unspool_module *module,
                           const struct synthesis_scope *scope, struct synthesis *synthesis)
{
    *synthesis = (struct synthesis){.arch = unspool_space_arch(space),
                                    .space = space,
                                    .module = module,
                                    .headers = module_headers(module),
                                    .image = module_image(module),
                                    .bias = module_layout(module)->load_bias};
    if (!synthesis->headers)
        return STATUS_ABSENT;
    if (!find_code(synthesis) || !find_tabled(synthesis))
        return STATUS_NO_MEMORY;
    struct synthesis_scope whole = *scope;
    whole.ranges = &(struct range){0, UINT64_MAX};
    whole.range_count = 1;
    return sweep_gaps(synthesis, scope->ranges ? scope : &whole);
}

enum status synthesis_discover(struct synthesis *synthesis)
{
    bool is_listed = discover_charted(synthesis) && discover_tabled(synthesis) && ARRAY_SORT(&synthesis->discoveries);
    return is_listed ? STATUS_OK : STATUS_NO_MEMORY;
}

void synthesis_free(struct synthesis *synthesis)
{
    free(synthesis->code.items);
    free(synthesis->tabled.items);
    free(synthesis->discoveries.items);
    chart_free(&synthesis->chart);
}

static bool find_indexed_row(const struct synthesis *synthesis, const struct charted_function *function,
                             struct row *row)
{
    struct lookup lookup;
    struct table_extent extent;
    return module_layout(synthesis->module)->exidx.end &&
           exidx_find_row(query_at(synthesis, &lookup, function->range.start), row, &extent) == STATUS_OK;
}

static bool returns_from_trap(struct code_reader *code, struct range bytes, uint32_t mode)
{
    struct instruction instruction;
    for (struct code_point at = {bytes.start, mode};
         at.address < bytes.end && code_decode(code, at, &instruction) == STATUS_OK;
         at = (struct code_point){at.address + instruction.length, instruction.next_mode}) {
        if (instruction.traits & TRAIT_EXCEPTION_RETURN)
            return true;
    }
    return false;
}

/* Its link register and its stack are not those of a caller, and no row can tell the interrupted code's. One that never
 * returns is known only while it runs. A Cortex-M's handlers are plain functions. */
static bool is_trap_handler(const struct synthesis *synthesis, const struct charted_function *function)
{
    if (synthesis->arch->cross_exception || !synthesis->image || !image_is_firmware(synthesis->image))
        return false;
    const struct bridges *bridges = space_bridges(synthesis->space);
    for (unsigned i = 0; bridges && i < bridges->count; i++)
        if (bridges->items[i].interrupted.known && bridges->items[i].pc >= function->range.start &&
            bridges->items[i].pc <= function->range.end)
            return true;
    struct code_reader code;
    code_reader_begin(&code, synthesis->space, space_memory(synthesis->space));
    for (uint32_t i = 0; i < function->change_count; i++)
        if (synthesis->chart.changes.items[function->first_change + i].row != NO_ROW &&
            returns_from_trap(&code, chart_change_range(&synthesis->chart, function, i), function->mode))
            return true;
    return false;
}

static void list_charted_rows(const struct synthesis *synthesis, const struct charted_function *function,
                              struct row_sink sink)
{
    const struct chart *chart = &synthesis->chart;
    struct row row;
    for (uint32_t i = 0; i < function->change_count; i++) {
        uint32_t number = chart->changes.items[function->first_change + i].row;
        struct range bytes = chart_change_range(chart, function, i);
        if (number == NO_ROW)
            continue;
        row_pool_get(&chart->rows, number, &row);
        /* A return address is looked up less one, even a trampoline's. */
        if (function->is_trampoline && i == 0 && !chart_function_at(chart, bytes.start - 1))
            bytes.start--;
        if (!(row.flags & ROW_EXCEPTION_FRAME))
            sink.take(sink.context, bytes, &row, i == 0);
    }
}

static void list_tabled_rows(const struct synthesis *synthesis, struct range function, struct row_sink sink)
{
    struct lookup lookup;
    struct row row;
    struct table_extent extent;
    for (uint64_t address = function.start;
         address < function.end && cfi_find_row(query_at(synthesis, &lookup, address), &row, &extent) == STATUS_OK;
         address = MAX(extent.row.end, address + 1)) {
        sink.take(sink.context, (struct range){address, MIN(extent.row.end, function.end)}, &row,
                  address == function.start);
    }
}

void synthesis_list_rows(const struct synthesis *synthesis, struct row_sink sink)
{
    struct row row;
    for (size_t i = 0; i < synthesis->given_count; i++)
        sink.take(sink.context, synthesis->given[i].range, synthesis->given[i].row, true);
    for (size_t i = 0; sink.wants_own && i < synthesis->tabled.count; i++)
        if (sink.wants_own(sink.context, synthesis->tabled.items[i].start))
            list_tabled_rows(synthesis, synthesis->tabled.items[i], sink);
    for (size_t i = 0; i < synthesis->chart.functions.count; i++) {
        const struct charted_function *function = &synthesis->chart.functions.items[i];
        bool is_indexed = find_indexed_row(synthesis, function, &row);
        if (is_indexed && sink.wants_own && sink.wants_own(sink.context, function->range.start))
            sink.take(sink.context, function->range, &row, true);
        else if (!is_indexed && !is_left_bare(synthesis, function) && !is_trap_handler(synthesis, function))
            list_charted_rows(synthesis, function, sink);
    }
}

static void count_synthesized(void *context, struct range bytes, const struct row *row, bool begins)
{
    struct coverage *coverage = context;
    (void)row;
    coverage->synthesized += bytes.end - bytes.start;
    coverage->functions += begins;
}

struct coverage synthesis_coverage(const struct synthesis *synthesis)
{
    struct coverage coverage = {0};
    struct row row;
    for (size_t i = 0; i < synthesis->code.count; i++) {
        struct range code = synthesis->code.items[i];
        coverage.code += code.end - code.start;
        for (size_t n = 0; n < synthesis->tabled.count; n++) {
            struct range common = overlap(code, synthesis->tabled.items[n]);
            coverage.tabled += common.start < common.end ? common.end - common.start : 0;
        }
    }
    for (size_t i = 0; i < synthesis->chart.functions.count; i++) {
        const struct charted_function *function = &synthesis->chart.functions.items[i];
        if (find_indexed_row(synthesis, function, &row))
            coverage.tabled += function->range.end - function->range.start;
    }
    synthesis_list_rows(synthesis, (struct row_sink){count_synthesized, NULL, &coverage});
    coverage.code = MAX(coverage.code - synthesis->chart.filler, coverage.tabled + coverage.synthesized);
    return coverage;
}

void discovery_name(const struct synthesis *synthesis, const struct discovery *discovery,
                    char name[static DISCOVERED_NAME_SIZE])
{
    /* Debuggers know a trampoline by the name that the C libraries give it. */
    if (discovery->is_trampoline)
        snprintf(name, DISCOVERED_NAME_SIZE, "__restore_rt");
    else
        discovered_name(arch_wrap(synthesis->arch, discovery->range.start - synthesis->bias), name);
}

bool image_is_firmware(const struct image *image)
{
    size_t count;
    bool loads_header = false, is_moved = false;
    const struct image_segment *segments = image_segments(image, &count);
    for (const struct image_segment *segment = segments; segment < segments + count; segment++) {
        if (segment->type == PT_DYNAMIC)
            return false;
        loads_header |= segment->type == PT_LOAD && segment->offset == 0 && segment->file_size > 0;
        is_moved |= segment->type == PT_LOAD && segment->load_address != segment->address;
    }
    return !loads_header || is_moved;
}
