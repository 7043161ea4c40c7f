/* The questions that the walk asks of the emulator. */
#include "unwind/emulate/emulate.h"

#include "unwind/emulate/compare.h"
#include "unwind/emulate/engine/abi_checks.h"
#include "unwind/emulate/engine/entry.h"
#include "unwind/emulate/engine/forward.h"
#include "unwind/emulate/engine/graph.h"
#include "unwind/emulate/reach.h"
#include "unwind/emulate/starts/candidates.h"
#include "unwind/emulate/starts/known.h"
#include "unwind/emulate/starts/references.h"
#include "unwind/emulate/starts/search.h"

enum {
    QUESTION_FUEL = 2000000, /* instructions, over every run that one question starts */
    REFERENCE_CAPACITY = 8192,
};

void emulator_begin(struct emulator *emulator, struct code_reader *code, struct site_cache *cache,
                    struct arena *scratch)
{
    *emulator = (struct emulator){.code = code, .cache = cache, .scratch = scratch, .function_at = function_by_symbol};
    scratch->size = MIN(scratch->size, (size_t)UINT32_MAX);
    emulator->references.capacity =
        (uint32_t)MIN((size_t)REFERENCE_CAPACITY, scratch->size / 32 / sizeof(struct reference));
    emulator->references.items = ARENA_NEW(scratch, struct reference, emulator->references.capacity);
    emulator->older_references = emulator->references;
    emulator->older_references.items = ARENA_NEW(scratch, struct reference, emulator->references.capacity);
    emulator->candidates = ARENA_NEW(scratch, uint64_t, CANDIDATE_LIMIT);
    emulator->scratch_floor = scratch->used;
}

void emulator_begin_question(struct emulator *emulator)
{
    emulator->fuel = QUESTION_FUEL;
    /* A search for a return needs room of its own. */
    if (emulator->scratch->used - emulator->scratch_floor > (emulator->scratch->size - emulator->scratch_floor) / 4 * 3)
        entry_forget(emulator);
}

static enum status answer(struct emulator *emulator, struct run *run, struct location location, struct row *row)
{
    if (run)
        return entry_row(run, location, row);
    return emulator->fuel < 0 || (emulator->kept && !emulator->kept->settled) ? STATUS_OVER_BUDGET : STATUS_ABSENT;
}

enum status emulate_from_start(struct emulator *emulator, struct location location, struct row *row)
{
    emulator_begin_question(emulator);
    struct function function;
    struct run *run = known_start_up_code(emulator, location);
    if (!run && !emulator->function_at(
                    emulator, (struct code_point){location_lookup_address(location), location.at.mode}, &function))
        return STATUS_ABSENT;
    return answer(emulator, run ? run : known_function(emulator, location, &function), location, row);
}

struct run *emulate_state_at(struct emulator *emulator, struct location location)
{
    emulator_begin_question(emulator);
    struct function function;
    struct run *run =
        emulator->function_at(emulator, location.at, &function) ? known_function(emulator, location, &function) : NULL;
    run = run ? run : search_run(emulator, location);
    return run && entry_replay(run, location) ? run : NULL;
}

bool emulate_has_lost_return_address(struct emulator *emulator, struct location location)
{
    const struct run *run = emulator->code->arch->link == REGISTER_NONE ? NULL : emulate_state_at(emulator, location);
    return run && !run->is_root && !run->function.is_guess && !run->has_clone && !run->evidence.returns &&
           !run->evidence.open && value_based_on(run_sp(run), run->arch->sp) && !abi_holds_return_address(run);
}

bool emulate_follows_clone(struct emulator *emulator, struct location location)
{
    const struct run *run = emulate_state_at(emulator, location);
    return run && (run->state.history.marks & MARK_AFTER_CLONE);
}

bool emulate_starts_thread(struct emulator *emulator, struct location location)
{
    struct run *run = emulate_state_at(emulator, location);
    if (!run || !(run->state.history.marks & MARK_AFTER_CLONE))
        return false;
    while (!run->starts_thread && run_follow_deferred(run))
        continue;
    /* A fork that runs its handlers calls through pointers too, but it also makes calls of its own. */
    return run->starts_thread && !run->evidence.calls_soundly;
}

struct run *emulate_function(struct emulator *emulator, const struct function *function)
{
    emulator_begin_question(emulator);
    return entry_run(emulator, function);
}

enum status emulate_forward(struct emulator *emulator, struct location location, enum forward_standard standard,
                            struct row *row)
{
    emulator_begin_question(emulator);
    return forward_row(emulator, location, standard, row);
}

enum status emulate_against_table(struct emulator *emulator, struct location location, struct range function,
                                  const struct row *table, struct row *row)
{
    const struct unspool_arch *arch = emulator->code->arch;
    struct function bounds = {
        .start = {function.start, arch_start_mode(arch, location.at.mode)}, .end = function.end, .link = arch->link};
    emulator_begin_question(emulator);
    return compare_refutes_table(emulator, location, &bounds, table, row) ? STATUS_OK : STATUS_ABSENT;
}

enum outlook emulate_outlook(struct emulator *emulator, struct location location)
{
    emulator_begin_question(emulator);
    return forward_outlook(emulator, location);
}

enum status emulate_from_found_start(struct emulator *emulator, struct location location, struct row *row)
{
    emulator_begin_question(emulator);
    return answer(emulator, search_run(emulator, location), location, row);
}

enum status emulate_from_call(struct emulator *emulator, struct code_point target, unsigned link,
                              struct location location, struct row *row)
{
    emulator_begin_question(emulator);
    struct run *run = known_call_target(emulator, target, link);
    return answer(emulator, run && entry_reaches(run, location, EFFORT_JUMPS) ? run : NULL, location, row);
}

enum reach emulate_reach(struct emulator *emulator, struct code_point target, unsigned link, struct location location)
{
    emulator_begin_question(emulator);
    return reach_from_call(emulator, target, link, location);
}

bool emulate_is_under_entry_point(struct emulator *emulator, struct location location)
{
    emulator_begin_question(emulator);
    return reach_from_entry_points(emulator, location);
}
