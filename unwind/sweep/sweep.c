/* The passes of a sweep, from the strongest evidence to the weakest. */
#include "unwind/sweep/sweep.h"

#include "unwind/emulate/emulate.h"
#include "unwind/emulate/engine/call.h"
#include "unwind/sweep/functions.h"
#include "unwind/sweep/leftovers.h"

#include <stdlib.h>

enum {
    MOST_ROOM = 56 << 20, /* only a huge function touches much of it */
    LEAST_ROOM = 1 << 20,
    ROOM_PER_BYTE = 512,
    CACHE_SHARE = 7,
    PADDING_REACH = 64,
    NEAR_JUMP = 256,
    FAR_JUMP = 128 << 10,
    /* Guesses that fail are paid for by the code that was passed, so that no file takes more than linear time. */
    FIRST_CREDIT = 4000000,
    CREDIT_PER_BYTE = 8,
};

static bool function_at(struct emulator *emulator, struct code_point at, struct function *function)
{
    return sweep_given_function((struct sweep *)emulator->function_context, at, function);
}

/* Cold parts lie end to end, and many end with a call that nothing shows never to return. But they have no padding
 * inside, and a place that a long jump leads to is reached anyway if it is the run's own. */
static bool begins_other_code(struct run *run, struct code_point at)
{
    struct sweep *sweep = (struct sweep *)run->emulator->function_context;
    bool is_cold = run->kind == RUN_FROM_ENTRY &&
                   (run->address < run->function.start.address || run->address > run->highest) &&
                   (run->round == 0 || run->address - run->function.start.address > PADDING_REACH << 10);
    if (is_cold && run_is_padded(run, at))
        return true;
    uint64_t limit = at.address + PADDING_REACH;
    unsigned telling = BYTE_START | BYTE_LEAPT_BACK_TO | (is_cold ? BYTE_LEAPT_TO : 0);
    for (unsigned length = 1; !(sweep_marks(sweep, at.address) & telling); at.address += length)
        if (at.address >= limit || !(length = sweep_padding_at(sweep, at)))
            return false;
    return true;
}

static void note_leaps(struct sweep *sweep, struct range range)
{
    const struct instruction *instruction = &sweep->instruction;
    for (struct code_point at = {range.start, sweep->mode}; at.address < range.end;) {
        if (code_decode(&sweep->code, at, &sweep->instruction) != STATUS_OK) {
            at = (struct code_point){at.address + 1, sweep->mode};
            continue;
        }
        if (instruction->flow == FLOW_JUMP && instruction->target - at.address + NEAR_JUMP > 2U * NEAR_JUMP)
            sweep_mark(sweep, instruction->target, BYTE_LEAPT_TO);
        if (instruction->flow == FLOW_JUMP && instruction->target + FAR_JUMP < at.address)
            sweep_mark(sweep, instruction->target, BYTE_LEAPT_BACK_TO);
        at = (struct code_point){at.address + instruction->length, instruction->next_mode};
    }
}

/* Moves to the first byte before `end` that is neither claimed, data nor padding. */
static bool find_open(struct sweep *sweep, uint64_t *address, uint64_t end)
{
    unsigned alignment = sweep->arch->instruction_alignment;
    for (*address += -*address % alignment; *address < end;) {
        if (!sweep_is_open(sweep, *address)) {
            *address += alignment;
            sweep->credit += (int64_t)CREDIT_PER_BYTE * alignment;
            continue;
        }
        unsigned padding = sweep_padding_at(sweep, (struct code_point){*address, sweep->mode});
        if (!padding)
            return true;
        claims_mark(&sweep->claims, (struct range){*address, *address + padding}, BYTE_FILLER);
    }
    return false;
}

static void pass_over(struct sweep *sweep, uint64_t (*try)(struct sweep *sweep, uint64_t address))
{
    const struct sweep_options *options = sweep->options;
    sweep->credit = FIRST_CREDIT;
    claims_sort(&sweep->claims);
    for (const struct range *range = options->wanted; range < options->wanted + options->wanted_count; range++) {
        for (uint64_t address = range->start; !sweep->claims.failed && find_open(sweep, &address, range->end);) {
            uint64_t next = try(sweep, address);
            functions_follow_leads(sweep);
            sweep->credit += CREDIT_PER_BYTE * (int64_t)(MIN(next, range->end) - address);
            address = next;
        }
    }
}

static void sweep_free(struct sweep **guarded)
{
    struct sweep *sweep = *guarded;
    if (!sweep)
        return;
    claims_free(&sweep->claims);
    free(sweep->leads.items);
    free(sweep->doubts.items);
    free(sweep->blocks.items);
    free(sweep->scratch.memory);
    free(sweep);
}

static bool sweep_begin(struct sweep *sweep, struct unspool_space *space, struct range hull)
{
    sweep->arch = unspool_space_arch(space);
    sweep->claims.hull = hull;
    sweep->claims.marks = calloc((size_t)(hull.end - hull.start), 1);
    /* A small board may refuse the full size, and less only leaves out the largest functions. */
    uint64_t room = LEAST_ROOM + (hull.end - hull.start) * ROOM_PER_BYTE;
    for (size_t size = (size_t)MIN(room, (uint64_t)MOST_ROOM); !sweep->scratch.memory && size >= LEAST_ROOM; size /= 4)
        sweep->scratch = (struct arena){malloc(size), size, 0};
    if (!sweep->claims.marks || !sweep->scratch.memory)
        return false;
    for (size_t i = 0; i < sweep->options->wanted_count; i++)
        claims_mark(&sweep->claims, sweep->options->wanted[i], BYTE_WANTED);
    code_reader_begin(&sweep->code, space, sweep->options->memory ? sweep->options->memory : space_memory(space));
    site_cache_begin(&sweep->cache, &sweep->scratch, sweep->scratch.size / CACHE_SHARE);
    emulator_begin(&sweep->emulator, &sweep->code, &sweep->cache, &sweep->scratch);
    sweep->emulator.function_at = function_at;
    sweep->emulator.begins_other_code = begins_other_code;
    sweep->emulator.function_context = sweep;
    return true;
}

enum status sweep_module(struct unspool_space *space, struct unspool_module *module,
                         const struct sweep_options *options, struct chart *chart)
{
    if (options->wanted_count == 0)
        return STATUS_OK;
    struct range hull = {options->wanted[0].start, options->wanted[options->wanted_count - 1].end};
    if (hull.end - hull.start > UINT32_MAX)
        return STATUS_OVER_BUDGET;
    __attribute__((cleanup(sweep_free))) struct sweep *sweep = calloc(1, sizeof *sweep);
    if (!sweep)
        return STATUS_NO_MEMORY;
    sweep->options = options;
    sweep->chart = chart;
    if (!sweep_begin(sweep, space, hull))
        return STATUS_NO_MEMORY;
    const struct module_layout *layout = module_layout(module);
    sweep->mode = arch_code_pointer(sweep->arch, layout->entry ? layout->entry : layout->init, 0).mode;
    for (size_t i = 0; i < options->wanted_count; i++) {
        /* Fetched in one piece, the code is not also left mapped. */
        module_file_bytes(module, options->wanted[i].start, options->wanted[i].end - options->wanted[i].start);
        note_leaps(sweep, options->wanted[i]);
    }
    functions_follow_known(sweep, layout);
    pass_over(sweep, functions_try_whole);
    pass_over(sweep, functions_try_given);
    pass_over(sweep, leftovers_try_adoption);
    pass_over(sweep, leftovers_try_adoption);
    pass_over(sweep, leftovers_try_last_adoption);
    if (!options->wants_only_starts) {
        pass_over(sweep, leftovers_try_running_on);
        sweep->credit = FIRST_CREDIT + (int64_t)(hull.end - hull.start);
        leftovers_settle_doubts(sweep);
    }
    return claims_chart(&sweep->claims, chart);
}
