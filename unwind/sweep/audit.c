#include "unwind/sweep/audit.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/sorted.h"
#include "unwind/emulate/compare.h"
#include "unwind/emulate/emulate.h"
#include "unwind/emulate/engine/graph.h"
#include "unwind/sweep/sweep.h"
#include "unwind/tables/tables.h"

#include <unspool/walk.h>

enum {
    ENGINE_SIZE = 2 * UNSPOOL_WALKER_DEFAULT_SIZE,
};

struct audit {
    const struct unspool_arch *arch;
    struct unspool_module *module;
    const struct audit_options *options;
    ARRAY(struct range) functions;
    struct range hull;   /* of the code */
    uint8_t *agreements; /* two bits for each byte of the hull: 0, or one more than an `enum agreement` */
    struct chart chart;
    struct row table;
    struct table_extent extent; /* of `table` */

    /* An engine that knows the functions' bounds, for a second opinion where the sweep and the table disagree. */
    struct code_reader code;
    struct site_cache cache;
    struct arena scratch;
    struct emulator emulator;
};

static uint32_t mode_at(const struct audit *audit, uint64_t address)
{
    struct module_function symbol;
    uint64_t next_start;
    bool has_symbol = module_function_before(audit->module, address, &symbol, &next_start);
    return arch_code_pointer(audit->arch, has_symbol ? symbol.pointer : module_layout(audit->module)->entry, 0).mode;
}

static bool function_by_table(const struct audit *audit, struct emulator *emulator, struct code_point at,
                              struct function *function)
{
    size_t count = ARRAY_COUNT_UP_TO(&audit->functions, at.address);
    if (count == 0 || !range_holds(audit->functions.items[count - 1], at.address))
        return false;
    struct range range = audit->functions.items[count - 1];
    struct function named;
    bool has_name = function_by_symbol(emulator, at, &named) && named.start.address == range.start;
    *function = (struct function){{range.start, has_name ? named.start.mode : arch_start_mode(audit->arch, at.mode)},
                                  range.end,
                                  has_name ? named.name : NULL,
                                  audit->arch->link,
                                  false};
    return true;
}

static bool function_for_engine(struct emulator *emulator, struct code_point at, struct function *function)
{
    return function_by_table(emulator->function_context, emulator, at, function);
}

static bool function_for_sweep(void *context, struct emulator *emulator, struct code_point at,
                               struct function *function)
{
    const struct audit *audit = context;
    return audit->options->starts_known && function_by_table(audit, emulator, at, function);
}

/* An expression in SP and the pc alone, as a PLT has, is a constant at any one instruction. */
static struct rule plain_cfa(struct audit *audit, const struct row *row, uint64_t address)
{
    const uint64_t sp = 1 << 28;
    if (row->cfa.kind != RULE_VALUE_EXPRESSION)
        return row->cfa;
    struct unspool_registers registers = {0};
    registers_set(&registers, audit->arch->sp, sp);
    registers_set(&registers, audit->arch->pc, address);
    uint64_t cfa;
    struct span expression = {row->expressions + row->cfa.offset, (size_t)row->cfa.addend};
    if (cfi_evaluate(audit->arch, expression, &registers, audit->code.memory, NULL, &cfa) != STATUS_OK)
        return row->cfa;
    return rule_value(audit->arch->sp, (int32_t)(cfa - sp));
}

/* Leaves the table's row for an address in `audit->table`. */
static bool find_table_row(struct audit *audit, uint64_t address)
{
    if (range_holds(audit->extent.row, address))
        return true;
    size_t mark = audit->scratch.used;
    struct table_query query = {audit->arch, audit->module, audit->code.memory, &audit->scratch, address};
    bool is_found = cfi_find_row(&query, &audit->table, &audit->extent) == STATUS_OK;
    audit->scratch.used = mark;
    if (is_found && audit->table.cfa.kind == RULE_VALUE_EXPRESSION)
        audit->table.cfa = plain_cfa(audit, &audit->table, address);
    if (!is_found || audit->table.expression_size)
        audit->extent.row = (struct range){0};
    return is_found;
}

static bool is_chosen(const struct audit *audit, size_t index)
{
    const struct audit_options *options = audit->options;
    struct range function = audit->functions.items[index];
    return function.start < options->range.end && options->range.start < function.end &&
           memo_mix(options->seed, index) % options->one_in == 0;
}

/* Two rules can come to the same thing, which only the state at the instruction shows. */
static void observe(void *context, struct run *run, const struct sighting *sighting)
{
    struct audit *audit = context;
    uint64_t address = sighting->bytes.start;
    if (!range_holds(audit->extent.function, address)) {
        size_t count = ARRAY_COUNT_UP_TO(&audit->functions, address);
        if (count == 0 || !is_chosen(audit, count - 1))
            return;
    }
    unsigned verdict = 0;
    if (sighting->row && find_table_row(audit, address))
        verdict = 1 + rows_compare(audit->arch, run, &audit->table, sighting->row);
    uint64_t offset = address - audit->hull.start;
    uint8_t *byte = &audit->agreements[offset / 4];
    *byte = (uint8_t)((*byte & ~(3U << offset % 4 * 2)) | verdict << offset % 4 * 2);
}

static bool is_table_wrong(struct audit *audit, struct location location, struct range function,
                           const struct row *emulated)
{
    struct row proven;
    site_cache_make_room(&audit->cache);
    return emulate_against_table(&audit->emulator, location, function, &audit->table, &proven) == STATUS_OK &&
           rows_compare(audit->arch, emulate_state_at(&audit->emulator, location), &proven, emulated) == ROWS_AGREE;
}

/* Subroutines in assembly often leave it to their callers to save registers, and their tables do not say so. */
static bool is_table_silent(struct audit *audit, struct location location, const struct row *emulated)
{
    struct function function;
    site_cache_make_room(&audit->cache);
    emulator_begin_question(&audit->emulator);
    return function_for_engine(&audit->emulator, location.at, &function) &&
           compare_refutes_silence(&audit->emulator, location, &function, &audit->table, emulated);
}

static void audit_instruction(struct audit *audit, struct location location, struct audited_instruction result)
{
    uint64_t offset = result.address - audit->hull.start;
    unsigned verdict = audit->agreements[offset / 4] >> offset % 4 * 2 & 3;
    bool agrees = verdict == 1 + ROWS_AGREE;
    uint32_t number = agrees ? NO_ROW : chart_row_at(&audit->chart, result.address);
    struct row emulated;
    result.finding = agrees ? FINDING_AGREE : FINDING_DECLINED;
    if (!agrees && !find_table_row(audit, result.address))
        return;
    if (number != NO_ROW) {
        row_pool_get(&audit->chart.rows, number, &emulated);
        result.emulated = &emulated;
        enum agreement agreement = verdict ? verdict - 1 : rows_compare(audit->arch, NULL, &audit->table, &emulated);
        if (agreement == ROWS_AGREE)
            result.finding = FINDING_AGREE;
        else if (agreement == ROWS_DISAGREE)
            result.finding =
                is_table_wrong(audit, location, result.function, &emulated) ? FINDING_TABLE_WRONG : FINDING_DISAGREE;
        else if (is_table_silent(audit, location, &emulated))
            result.finding = FINDING_TABLE_WRONG;
    }
    audit->options->report(audit->options->context, &result);
}

static bool is_data(struct audit *audit, struct code_point start, uint64_t address)
{
    struct function function;
    if (audit->arch->link == REGISTER_NONE || !function_for_engine(&audit->emulator, start, &function))
        return false;
    site_cache_make_room(&audit->cache);
    const struct run *run = emulate_function(&audit->emulator, &function);
    return run && run_node_at(run, address, TAG_DATA) && !run_node_at(run, address, CONDITION_ALWAYS);
}

/* An Xtensa's assembler fills a gap with zeros, which are too few for an instruction of their own. */
static bool overlaps_code(struct audit *audit, struct code_point start, uint64_t address, unsigned length)
{
    struct function function;
    if (audit->arch->link == REGISTER_NONE || audit->arch->instruction_alignment > 1 ||
        !function_for_engine(&audit->emulator, start, &function))
        return false;
    const struct run *run = emulate_function(&audit->emulator, &function);
    for (unsigned i = 1; run && i < length && !run_node_at(run, address, CONDITION_ALWAYS); i++)
        if (address + i == function.end || run_node_at(run, address + i, CONDITION_ALWAYS))
            return true;
    return false;
}

static void audit_function(struct audit *audit, struct range function)
{
    const struct code_point start = {function.start, mode_at(audit, function.start)};
    if (!find_table_row(audit, function.start))
        return;
    bool is_trampoline = audit->table.flags & ROW_SIGNAL_FRAME;
    struct instruction instruction;
    bool is_after_exit = false;
    bool is_in_slot = false;
    for (struct code_point at = start; at.address < function.end;) {
        struct audited_instruction result = {at.address, function, FINDING_SET_ASIDE, &audit->table, NULL};
        bool is_code = !is_data(audit, start, at.address) && code_decode(&audit->code, at, &instruction) == STATUS_OK &&
                       !(is_after_exit && overlaps_code(audit, start, at.address, instruction.length));
        bool is_filler = !is_code || ((is_after_exit || instruction.flow == FLOW_TRAP) && !is_in_slot &&
                                      (instruction.traits & (TRAIT_PADDING | TRAIT_UNLIKELY)));
        struct location location = {{at.address, at.mode | (is_in_slot ? MODE_IN_DELAY_SLOT : 0)}, true};
        if (is_filler || is_trampoline)
            audit->options->report(audit->options->context, &result);
        else
            audit_instruction(audit, location, result);
        if (!is_filler && !is_in_slot)
            is_after_exit = instruction.flow != FLOW_NEXT && instruction.flow != FLOW_SYSTEM_CALL &&
                            instruction.condition == CONDITION_ALWAYS;
        is_after_exit |= !is_code;
        is_in_slot = !is_filler && instruction.delay != DELAY_NONE;
        at = is_code ? (struct code_point){at.address + instruction.length, instruction.next_mode}
                     : (struct code_point){at.address + audit->arch->instruction_alignment, start.mode};
    }
}

static enum status list_functions(struct audit *audit)
{
    struct table_query query = {audit->arch, audit->module, audit->code.memory, &audit->scratch, 0};
    size_t mark = query.scratch->used;
    for (struct range function; cfi_next_function(&query, &function) == STATUS_OK; query.scratch->used = mark) {
        bool is_in_code = function.start >= audit->hull.start && function.end <= audit->hull.end;
        if (is_in_code && !ARRAY_ADD(&audit->functions, function))
            return STATUS_NO_MEMORY;
        query.address = MAX(function.end, function.start + 1);
    }
    return STATUS_OK;
}

bool audit_has_tables(struct unspool_space *space, struct unspool_module *module, struct range range)
{
    _Alignas(16) uint8_t memory[32 << 10];
    struct arena scratch = {memory, sizeof memory, 0};
    struct table_query query = {unspool_space_arch(space), module, space_memory(space), &scratch, range.start};
    struct row row;
    struct table_extent extent;
    return module && (cfi_find_row(&query, &row, &extent) == STATUS_OK ||
                      (cfi_next_function(&query, &extent.function) == STATUS_OK && extent.function.start < range.end));
}

static enum status sweep_and_compare(struct audit *audit, struct unspool_space *space)
{
    TRY(list_functions(audit));
    struct sweep_options options = {.wanted = &audit->hull,
                                    .wanted_count = 1,
                                    .function_at = function_for_sweep,
                                    .observe = observe,
                                    .context = audit};
    TRY(sweep_module(space, audit->module, &options, &audit->chart));
    for (size_t i = 0; i < audit->functions.count; i++)
        if (is_chosen(audit, i))
            audit_function(audit, audit->functions.items[i]);
    return STATUS_OK;
}

enum status audit_module(struct unspool_space *space, struct unspool_module *module,
                         const struct audit_options *options)
{
    struct range text = module_layout(module)->text;
    if (text.end - text.start > UINT32_MAX)
        return STATUS_OVER_BUDGET;
    AUTO_FREE uint8_t *memory = malloc(ENGINE_SIZE);
    AUTO_FREE uint8_t *agreements = calloc((size_t)((text.end - text.start) / 4 + 1), 1);
    if (!memory || !agreements)
        return STATUS_NO_MEMORY;
    struct audit audit = {.arch = unspool_space_arch(space),
                          .module = module,
                          .options = options,
                          .hull = text,
                          .agreements = agreements,
                          .scratch = {memory, ENGINE_SIZE, 0}};
    code_reader_begin(&audit.code, space, space_memory(space));
    site_cache_begin(&audit.cache, &audit.scratch, ENGINE_SIZE / 2);
    emulator_begin(&audit.emulator, &audit.code, &audit.cache, &audit.scratch);
    audit.emulator.function_at = function_for_engine;
    audit.emulator.function_context = &audit;
    audit.emulator.needs_two_methods = true;
    enum status status = sweep_and_compare(&audit, space);
    chart_free(&audit.chart);
    free(audit.functions.items);
    return status;
}
