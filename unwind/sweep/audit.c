#include "unwind/sweep/audit.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/sorted.h"
#include "unwind/emulate/compare.h"
#include "unwind/emulate/emulate.h"
#include "unwind/emulate/engine/graph.h"
#include "unwind/tables/tables.h"

#include <unspool/walk.h>

enum {
    ENGINE_SIZE = 2 * UNSPOOL_WALKER_DEFAULT_SIZE,
};

struct engine {
    struct site_cache cache;
    struct arena scratch;
    struct emulator emulator;
};

struct audit {
    const struct unspool_arch *arch;
    struct unspool_module *module;
    const struct audit_options *options;
    ARRAY(struct range) functions;
    struct code_reader code;
    struct engine informed; /* knows the functions' bounds, and so can also tell when two rules are the same thing */
    struct engine blind;
    struct location location;
};

static uint32_t mode_at(const struct audit *audit, uint64_t address)
{
    struct module_function symbol;
    uint64_t next_start;
    bool has_symbol = module_function_before(audit->module, address, &symbol, &next_start);
    return arch_code_pointer(audit->arch, has_symbol ? symbol.pointer : module_layout(audit->module)->entry, 0).mode;
}

static bool function_by_table(struct emulator *emulator, struct code_point at, struct function *function)
{
    const struct audit *audit = emulator->function_context;
    size_t count = ARRAY_COUNT_UP_TO(&audit->functions, at.address);
    if (count == 0 || !range_holds(audit->functions.items[count - 1], at.address))
        return false;
    struct range range = audit->functions.items[count - 1];
    struct function named;
    bool has_name = function_by_symbol(emulator, at, &named) && named.start.address == range.start;
    *function = (struct function){{range.start, arch_start_mode(audit->arch, at.mode)},
                                  range.end,
                                  has_name ? named.name : NULL,
                                  audit->arch->link,
                                  false};
    return true;
}

static bool no_function(struct emulator *emulator, struct code_point at, struct function *function)
{
    (void)emulator, (void)at, (void)function;
    return false;
}

static void engine_begin(struct audit *audit, struct engine *engine, uint8_t *memory)
{
    engine->scratch = (struct arena){memory, ENGINE_SIZE, 0};
    site_cache_begin(&engine->cache, &engine->scratch, ENGINE_SIZE / 2);
    emulator_begin(&engine->emulator, &audit->code, &engine->cache, &engine->scratch);
    engine->emulator.function_at = engine == &audit->blind ? no_function : function_by_table;
    engine->emulator.function_context = audit;
    engine->emulator.needs_two_methods = true;
}

/* An expression in SP and the pc alone, as a PLT has, is a constant at any one instruction. */
static struct rule plain_cfa(struct audit *audit, const struct row *row)
{
    const uint64_t sp = 1 << 28;
    if (row->cfa.kind != RULE_VALUE_EXPRESSION)
        return row->cfa;
    struct unspool_registers registers = {0};
    registers_set(&registers, audit->arch->sp, sp);
    registers_set(&registers, audit->arch->pc, audit->location.at.address);
    uint64_t cfa;
    struct span expression = {row->expressions + row->cfa.offset, (size_t)row->cfa.addend};
    if (cfi_evaluate(audit->arch, expression, &registers, audit->code.memory, NULL, &cfa) != STATUS_OK)
        return row->cfa;
    return rule_value(audit->arch->sp, (int32_t)(cfa - sp));
}

/* The ladder's order. */
static bool emulate(struct emulator *emulator, struct location location, struct row *row)
{
    return emulate_from_start(emulator, location, row) == STATUS_OK ||
           emulate_forward(emulator, location, FORWARD_SURE, row) == STATUS_OK ||
           emulate_from_found_start(emulator, location, row) == STATUS_OK ||
           emulate_forward(emulator, location, FORWARD_ANY, row) == STATUS_OK;
}

static enum finding examine(struct audit *audit, struct row table, const struct row *emulated)
{
    struct emulator *informed = &audit->informed.emulator;
    table.cfa = plain_cfa(audit, &table);
    enum agreement agreement = rows_compare(audit->arch, NULL, &table, emulated);
    if (agreement == ROWS_DISAGREE)
        agreement = rows_compare(audit->arch, emulate_state_at(informed, audit->location), &table, emulated);
    if (agreement != ROWS_DISAGREE)
        return agreement == ROWS_AGREE ? FINDING_AGREE : FINDING_DECLINED;
    struct function function;
    struct row proven;
    bool is_refuted =
        function_by_table(informed, audit->location.at, &function) &&
        emulate_against_table(informed, audit->location, (struct range){function.start.address, function.end}, &table,
                              &proven) == STATUS_OK;
    return is_refuted && rows_compare(audit->arch, emulate_state_at(informed, audit->location), &proven, emulated) ==
                             ROWS_AGREE
               ? FINDING_TABLE_WRONG
               : FINDING_DISAGREE;
}

static void audit_instruction(struct audit *audit, struct audited_instruction result)
{
    struct engine *engine = audit->options->starts_known ? &audit->informed : &audit->blind;
    struct row emulated;
    site_cache_make_room(&audit->informed.cache);
    site_cache_make_room(&audit->blind.cache);
    result.emulated = emulate(&engine->emulator, audit->location, &emulated) ? &emulated : NULL;
    result.finding = result.emulated ? examine(audit, *result.table, &emulated) : FINDING_DECLINED;
    audit->options->report(audit->options->context, &result);
}

static enum status find_table_row(struct audit *audit, uint64_t address, struct row *row, struct table_extent *extent)
{
    struct arena *scratch = &audit->blind.scratch;
    size_t mark = scratch->used;
    enum status status = cfi_find_row(
        &(struct table_query){audit->arch, audit->module, audit->code.memory, scratch, address}, row, extent);
    scratch->used = mark;
    return status;
}

static bool is_data(struct audit *audit, struct code_point start, uint64_t address)
{
    struct function function;
    if (audit->arch->link == REGISTER_NONE || !function_by_table(&audit->informed.emulator, start, &function))
        return false;
    const struct run *run = emulate_function(&audit->informed.emulator, &function);
    return run && run_node_at(run, address, TAG_DATA) && !run_node_at(run, address, CONDITION_ALWAYS);
}

static void audit_function(struct audit *audit, struct range function)
{
    const struct code_point start = {function.start, mode_at(audit, function.start)};
    struct row table;
    struct table_extent extent = {0};
    struct instruction instruction;
    bool is_after_exit = false;
    bool is_in_slot = false;
    for (struct code_point at = start; at.address < function.end;) {
        if (!range_holds(extent.row, at.address) && find_table_row(audit, at.address, &table, &extent) != STATUS_OK)
            return;
        struct audited_instruction result = {at.address, function, FINDING_SET_ASIDE, &table, NULL};
        bool is_code = !is_data(audit, start, at.address) && code_decode(&audit->code, at, &instruction) == STATUS_OK;
        bool is_filler =
            !is_code || (is_after_exit && !is_in_slot && (instruction.traits & (TRAIT_PADDING | TRAIT_UNLIKELY)));
        audit->location = (struct location){{at.address, at.mode | (is_in_slot ? MODE_IN_DELAY_SLOT : 0)}, true};
        if (is_filler || (table.flags & ROW_SIGNAL_FRAME))
            audit->options->report(audit->options->context, &result);
        else
            audit_instruction(audit, result);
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
    struct table_query query = {audit->arch, audit->module, audit->code.memory, &audit->blind.scratch, 0};
    size_t mark = query.scratch->used;
    for (struct range function; cfi_next_function(&query, &function) == STATUS_OK; query.scratch->used = mark) {
        if (!ARRAY_ADD(&audit->functions, function))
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

enum status audit_module(struct unspool_space *space, struct unspool_module *module,
                         const struct audit_options *options)
{
    AUTO_FREE uint8_t *memory = malloc(2 * (size_t)ENGINE_SIZE);
    if (!memory)
        return STATUS_NO_MEMORY;
    struct audit audit = {.arch = unspool_space_arch(space), .module = module, .options = options};
    code_reader_begin(&audit.code, space, space_memory(space));
    engine_begin(&audit, &audit.informed, memory);
    engine_begin(&audit, &audit.blind, memory + ENGINE_SIZE);
    enum status status = list_functions(&audit);
    for (size_t i = 0; status == STATUS_OK && i < audit.functions.count; i++) {
        struct range function = audit.functions.items[i];
        if (function.start < options->range.end && options->range.start < function.end &&
            memo_mix(options->seed, i) % options->one_in == 0)
            audit_function(&audit, function);
    }
    free(audit.functions.items);
    return status;
}
