#include "unwind/sweep/sweeper.h"

#include "unwind/emulate/emulate.h"
#include "unwind/emulate/engine/entry.h"
#include "unwind/emulate/engine/linkage.h"
#include "unwind/emulate/starts/candidates.h"

enum {
    FIRST_WINDOW = 32,
};

void sweep_mark(struct sweep *sweep, uint64_t address, unsigned marks)
{
    claims_mark(&sweep->claims, (struct range){address, address + 1}, marks);
}

uint32_t sweep_add_owner(struct sweep *sweep, const struct function *function, bool is_trampoline)
{
    uint32_t number = (uint32_t)sweep->claims.owners.count;
    sweep->claims.failed |= !ARRAY_ADD(&sweep->claims.owners, (struct owner){*function, number, is_trampoline});
    return number;
}

bool sweep_given_function(struct sweep *sweep, struct code_point at, struct function *function)
{
    const struct sweep_options *options = sweep->options;
    return options->function_at ? options->function_at(options->context, &sweep->emulator, at, function)
                                : function_by_symbol(&sweep->emulator, at, function);
}

/* A symbol with no size speaks only for its own address. */
bool sweep_given_around(struct sweep *sweep, uint64_t address, struct function *function)
{
    return sweep_given_function(sweep, (struct code_point){address, sweep->mode}, function) &&
           (function_holds(function, address) || function->start.address == address);
}

struct run *sweep_run(struct sweep *sweep, const struct function *function)
{
    site_cache_make_room(&sweep->cache);
    emulator_begin_question(&sweep->emulator);
    struct run *run = entry_run(&sweep->emulator, function);
    /* Where calls push, the PLT's own entry is reached with one more word on the stack. */
    bool is_resolver_stub = run && run_pushed(run) && linkage_bytes_pushed_for(run, run->stub_slot);
    return run && run->settled && !is_resolver_stub ? run : NULL;
}

struct run *sweep_run_on_credit(struct sweep *sweep, const struct function *function)
{
    if (sweep->credit < 0)
        return NULL;
    emulator_begin_question(&sweep->emulator);
    int64_t fuel = sweep->emulator.fuel;
    struct run *run = sweep_run(sweep, function);
    sweep->credit -= fuel - sweep->emulator.fuel;
    return run;
}

unsigned sweep_padding_at(struct sweep *sweep, struct code_point at)
{
    const struct instruction *instruction = &sweep->instruction;
    bool is_padding =
        code_decode(&sweep->code, at, &sweep->instruction) == STATUS_OK && (instruction->traits & TRAIT_PADDING);
    return is_padding ? instruction->length : 0;
}

/* A code pointer's low bit chooses the mode. */
size_t sweep_list_modes(const struct sweep *sweep, uint32_t modes[static 2])
{
    size_t count = 0;
    modes[count++] = sweep->mode;
    for (uint64_t bit = 0; bit < 2 && count < 2; bit++) {
        modes[count] = arch_code_pointer(sweep->arch, bit, sweep->mode).mode;
        count += modes[count] != sweep->mode;
    }
    return count;
}

uint64_t sweep_end_of_open(const struct sweep *sweep, uint64_t address, uint64_t reach)
{
    uint64_t end = address + 1;
    while (end - address < reach && (sweep_marks(sweep, end) & (BYTE_WANTED | BYTE_CLAIMED)) == BYTE_WANTED)
        end++;
    return end;
}

uint64_t sweep_next_candidate(struct sweep *sweep, uint64_t address)
{
    uint32_t modes[2];
    uint64_t *candidates = sweep->emulator.candidates;
    uint64_t end = address;
    for (uint64_t window = FIRST_WINDOW; window <= CANDIDATE_LIMIT; window *= 2) {
        uint64_t next = end = sweep_end_of_open(sweep, address, window);
        for (size_t i = sweep_list_modes(sweep, modes); i-- > 0;) {
            emulator_begin_question(&sweep->emulator);
            for (size_t n = candidates_find(&sweep->emulator, (struct range){address, end}, modes[i], candidates); n--;)
                next = candidates[n] > address ? MIN(next, candidates[n]) : next;
        }
        if (next < end || end - address < window)
            return next;
    }
    return end;
}
