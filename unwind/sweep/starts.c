#include "unwind/sweep/starts.h"

#include "unwind/emulate/emulate.h"
#include "unwind/emulate/engine/run.h"
#include "unwind/sweep/sweep.h"
#include "unwind/tables/tables.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    CACHE_SIZE = 2 << 20,
    SCRATCH_SIZE = 16 << 20, /* touched only as it is needed */
    LEAF_REACH = 2048,
};

struct start_finder {
    struct unspool_memory memory;
    struct code_reader code;
    struct site_cache cache;
    struct arena scratch;
    struct emulator emulator;
    uint32_t mode; /* of the last start */
    struct range swept;
    struct chart chart;
    _Alignas(16) uint8_t room[];
};

static size_t read_files(void *space, uint64_t address, void *buffer, size_t size)
{
    const struct unspool_module *module = space_module_at(space, address);
    struct span bytes = module ? module_file_bytes(module, address, size) : (struct span){0};
    size = MIN(size, bytes.size);
    if (size)
        memcpy(buffer, bytes.data, size);
    return size;
}

struct start_finder *start_finder_create(struct unspool_space *space, const struct unspool_memory *memory)
{
    struct start_finder *finder = malloc(sizeof *finder + CACHE_SIZE + SCRATCH_SIZE);
    if (!finder)
        return NULL;
    *finder = (struct start_finder){.memory = memory ? *memory : (struct unspool_memory){read_files, space},
                                    .scratch = {finder->room, CACHE_SIZE + SCRATCH_SIZE, 0}};
    code_reader_begin(&finder->code, space, &finder->memory);
    site_cache_begin(&finder->cache, &finder->scratch, CACHE_SIZE);
    emulator_begin(&finder->emulator, &finder->code, &finder->cache, &finder->scratch);
    finder->mode = arch_code_pointer(finder->code.arch, 1, 0).mode;
    return finder;
}

void start_finder_destroy(struct start_finder *finder)
{
    if (finder)
        chart_free(&finder->chart);
    free(finder);
}

static bool find_by_table(struct start_finder *finder, struct unspool_module *module, uint64_t address,
                          struct function *function)
{
    struct table_query query = {finder->code.arch, module, &finder->memory, &finder->scratch, address};
    struct table_extent extent;
    struct row row;
    size_t mark = finder->scratch.used;
    bool is_found = cfi_find_row(&query, &row, &extent) == STATUS_OK;
    finder->scratch.used = mark;
    if (is_found)
        *function =
            (struct function){{extent.function.start, finder->mode}, extent.function.end, .link = query.arch->link};
    return is_found;
}

/* Any block of a function that has no frame behaves like a function itself. A sweep comes to the real start first. */
static void look_further_back(struct start_finder *finder, struct function *function)
{
    uint64_t start = function->start.address;
    struct unspool_module *module = space_module_at(finder->code.space, start);
    struct range text = module ? module_layout(module)->text : (struct range){0};
    if (!range_holds(text, start))
        return;
    uint64_t from = start - MIN(start - text.start, (uint64_t)LEAF_REACH);
    if (from < finder->swept.start || start >= finder->swept.end) {
        finder->swept = (struct range){from, MIN(start + LEAF_REACH, text.end)};
        struct sweep_options options = {
            .wanted = &finder->swept, .wanted_count = 1, .memory = &finder->memory, .wants_only_starts = true};
        chart_free(&finder->chart);
        if (sweep_module(finder->code.space, module, &options, &finder->chart) != STATUS_OK)
            chart_free(&finder->chart);
    }
    const struct charted_function *charted = chart_function_at(&finder->chart, start);
    if (charted)
        function->start = (struct code_point){charted->range.start, charted->mode};
}

static bool find_at(struct start_finder *finder, struct location location, struct function *function)
{
    site_cache_make_room(&finder->cache);
    const struct run *run = emulate_state_at(&finder->emulator, location);
    if (run)
        *function = run->function;
    if (run && function->is_guess && !run->first_impression.calls_soundly)
        look_further_back(finder, function);
    return run;
}

static bool find_in_mode(struct start_finder *finder, uint64_t address, struct function *function)
{
    struct code_point after = {address + 1, finder->mode}, call;
    struct instruction instruction;
    if (code_call_before(&finder->code, after, &call, &instruction) == STATUS_OK &&
        find_at(finder, (struct location){after, false}, function))
        return true;
    return address % finder->code.arch->instruction_alignment == 0 &&
           find_at(finder, (struct location){{address, finder->mode}, true}, function);
}

bool start_finder_find(struct start_finder *finder, uint64_t address, struct function *function)
{
    const struct unspool_arch *arch = finder->code.arch;
    struct unspool_module *module = space_module_at(finder->code.space, address);
    if (!module || !memory_read(&finder->memory, address, &(uint8_t){0}, 1))
        return false;
    if (find_by_table(finder, module, address, function) || find_in_mode(finder, address, function))
        return true;
    /* A code pointer's low bit chooses between the modes. */
    uint32_t even = arch_code_pointer(arch, 0, 0).mode, odd = arch_code_pointer(arch, 1, 0).mode;
    finder->mode = finder->mode == even ? odd : even;
    if (even != odd && find_in_mode(finder, address, function))
        return true;
    finder->mode = finder->mode == even ? odd : even;
    return false;
}

void discovered_name(uint64_t start, char name[static DISCOVERED_NAME_SIZE])
{
    snprintf(name, DISCOVERED_NAME_SIZE, "sub_%" PRIx64, start);
}
