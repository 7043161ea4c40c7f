#include "unwind/sweep/functions.h"

#include "unwind/emulate/starts/known.h"
#include "unwind/sweep/harvest.h"

#include <string.h>

enum {
    LOOP_REACH = 1024,
};

static void accept_run(struct sweep *sweep, struct run *run, bool is_start, bool is_certain)
{
    uint32_t owner = sweep_add_owner(sweep, &run->function, false);
    sweep_mark(sweep, run->function.start.address, BYTE_QUEUED | (is_start ? BYTE_START : 0));
    sweep->mode = run->function.start.mode;
    harvest_run(sweep, run, owner, 0, is_certain);
}

static struct function guess_at(const struct sweep *sweep, struct code_point at)
{
    return (struct function){.start = at, .link = sweep->arch->link, .is_guess = true};
}

/* Whether the code just before a run's start is its own, as when a function begins by jumping into a loop. */
static bool reaches_back(struct run *run)
{
    for (const struct node *node = run->newest; node; node = node->previous)
        if (node->round == 0 && run->function.start.address - node->place.at.address - 1 < LOOP_REACH)
            return true;
    return false;
}

/* A run may have gone on from a call that never returns into a function that nothing calls directly. */
static void follow_suspicion(struct sweep *sweep, struct code_point at)
{
    struct function function = guess_at(sweep, at);
    struct run *run = sweep_marks(sweep, at.address) & BYTE_START ? NULL : sweep_run_on_credit(sweep, &function);
    if (run && evidence_is_sound(run->first_impression) && run->first_impression.calls_soundly &&
        !run->first_impression.suspect && !run->first_impression.unbalanced)
        accept_run(sweep, run, true, true);
}

static bool is_named_part(const struct function *function)
{
    return function->name && strstr(function->name, ".cold");
}

static void accept_if_whole(struct sweep *sweep, const struct function *function)
{
    struct run *run = is_named_part(function) ? NULL : sweep_run(sweep, function);
    if (run && known_is_whole(run))
        accept_run(sweep, run, true, true);
}

/* A cold part stays with its parent, and a whole function takes its code back. */
static void follow_trespass(struct sweep *sweep, struct code_point start)
{
    struct function function;
    if (sweep_given_function(sweep, start, &function))
        accept_if_whole(sweep, &function);
}

static void follow_lead(struct sweep *sweep, struct lead lead)
{
    bool is_called = sweep_marks(sweep, lead.start.address) & BYTE_START;
    struct function function;
    bool is_given = sweep_given_function(sweep, lead.start, &function);
    if (!is_given || function.start.address != lead.start.address) {
        if (is_given && function.end && !is_called)
            return;
        function = (struct function){.start = lead.start};
        is_given = false;
    }
    function.link = lead.link;
    struct run *run = is_called || sweep_is_open(sweep, lead.start.address) ? sweep_run(sweep, &function) : NULL;
    if (!run || run->first_impression.contradicted || (!is_called && evidence_is_odd(run->first_impression)))
        return;
    bool goes_on = !is_called && !is_given && reaches_back(run);
    accept_run(sweep, run, !goes_on, is_called);
    struct owner *owners = sweep->claims.owners.items;
    if (goes_on && !sweep->claims.failed)
        owners[sweep->claims.owners.count - 1].family = owners[lead.source].family;
}

void functions_follow_leads(struct sweep *sweep)
{
    while (sweep->leads.count && !sweep->claims.failed) {
        struct lead lead = sweep->leads.items[--sweep->leads.count];
        if (lead.kind == LEAD_SUSPICION)
            follow_suspicion(sweep, lead.start);
        else if (lead.kind == LEAD_TRESPASS)
            follow_trespass(sweep, lead.start);
        else
            follow_lead(sweep, lead);
    }
}

void functions_follow_known(struct sweep *sweep, const struct module_layout *layout)
{
    const uint64_t pointers[] = {layout->init, layout->fini, layout->entry};
    for (size_t i = 0; i < COUNT_OF(pointers); i++)
        if (pointers[i])
            harvest_add_lead(
                sweep, (struct lead){arch_code_pointer(sweep->arch, pointers[i], 0), sweep->arch->link, LEAD_CALL, 0});
    for (size_t i = 0; i < sweep->options->seed_count; i++) {
        struct run *run = sweep_run(sweep, &sweep->options->seeds[i]);
        if (run)
            accept_run(sweep, run, true, false);
    }
    functions_follow_leads(sweep);
}

static bool claim_trampoline(struct sweep *sweep, struct code_point at)
{
    const struct unspool_arch *arch = sweep->arch;
    struct unspool_memory code = code_as_memory(&sweep->code);
    struct row row;
    if (!arch->signal_row || code_is_bare_metal(&sweep->code) || !arch->signal_row(arch, &code, at, &row))
        return false;
    uint32_t owner = sweep_add_owner(sweep, &(struct function){.start = at, .link = arch->link}, true);
    while (sweep_is_open(sweep, at.address) && code_decode(&sweep->code, at, &sweep->instruction) == STATUS_OK &&
           arch->signal_row(arch, &code, at, &row)) {
        struct range bytes = {at.address, MIN(at.address + sweep->instruction.length, sweep->claims.hull.end)};
        uint32_t number = row.expression_size ? NO_ROW : row_pool_add(&sweep->chart->rows, &row);
        claims_add(&sweep->claims, bytes, owner, number, false);
        at.address = bytes.end;
        if (sweep->instruction.flow == FLOW_SYSTEM_CALL)
            break;
    }
    return true;
}

static bool try_guess(struct sweep *sweep, struct code_point at)
{
    if (code_decode(&sweep->code, at, &sweep->instruction) != STATUS_OK || (sweep->instruction.traits & TRAIT_UNLIKELY))
        return false;
    if (claim_trampoline(sweep, at))
        return true;
    struct function function = guess_at(sweep, at);
    struct run *run = sweep_run_on_credit(sweep, &function);
    if (!run || run->first_impression.contradicted || (evidence_is_odd(run->first_impression) && !run->is_root))
        return false;
    if (evidence_is_sound(run->first_impression) || run->is_root || run->has_clone)
        accept_run(sweep, run, true, false);
    else if (at.mode == sweep->mode)
        sweep_mark(sweep, at.address, BYTE_UNPROVEN);
    return !sweep_is_open(sweep, at.address);
}

uint64_t functions_try_whole(struct sweep *sweep, uint64_t address)
{
    struct function function;
    uint32_t modes[2];
    if (sweep_given_around(sweep, address, &function) && !claim_trampoline(sweep, function.start)) {
        bool is_done = (sweep_marks(sweep, function.start.address) & BYTE_QUEUED) &&
                       (sweep_marks(sweep, function.start.address) & BYTE_CLAIMED);
        if (!is_done)
            accept_if_whole(sweep, &function);
        if (function.end || !sweep_is_open(sweep, address))
            return MAX(function.end, address + 1);
    }
    for (size_t i = 0, count = sweep_list_modes(sweep, modes); i < count; i++)
        if (!sweep_is_open(sweep, address) || try_guess(sweep, (struct code_point){address, modes[i]}))
            return address + 1;
    return sweep_next_candidate(sweep, address);
}

uint64_t functions_try_given(struct sweep *sweep, uint64_t address)
{
    struct function function;
    if (!sweep_given_around(sweep, address, &function))
        return sweep_next_candidate(sweep, address);
    bool is_part = sweep_marks(sweep, function.start.address) & BYTE_CLAIMED;
    for (uint64_t byte = address; byte < function.end && !is_part; byte++)
        is_part = sweep_marks(sweep, byte) & BYTE_CLAIMED;
    struct run *run = is_part || !function.end ? NULL : sweep_run(sweep, &function);
    if (run && !run->first_impression.contradicted && (!is_named_part(&function) || run->first_impression.returns))
        accept_run(sweep, run, true, false);
    return MAX(function.end, address + 1);
}

bool functions_accept_linked(struct sweep *sweep, struct code_point at, unsigned link)
{
    struct function function = {.start = at, .link = link, .is_guess = true};
    struct run *run = sweep_run_on_credit(sweep, &function);
    if (!run || run->first_impression.contradicted || evidence_is_odd(run->first_impression))
        return false;
    accept_run(sweep, run, true, false);
    return true;
}

bool functions_accept_unproven(struct sweep *sweep, uint64_t address, uint32_t mode)
{
    return (sweep_marks(sweep, address) & BYTE_UNPROVEN) &&
           functions_accept_linked(sweep, (struct code_point){address, mode}, sweep->arch->link);
}
