#include "unwind/emulate/starts/search.h"

#include "unwind/emulate/engine/entry.h"
#include "unwind/emulate/engine/unreached_blocks.h"
#include "unwind/emulate/starts/candidates.h"
#include "unwind/emulate/starts/references.h"

enum {
    FIRST_WINDOW = 1024,
    LAST_WINDOW = 1 << 20,
    FAR_SWITCH = 4096,
    UNMAPPED_WINDOW = 4096, /* code that is in no file may be slow to read */
    /* An early return reads as a whole function, so a few that miss may lie between the location and its own start. */
    MISS_LIMIT = 6,
    REFERENCE_LIMIT = 5,
    CLOSE_JUMP = 256,
};

/* What a look backwards turned up short of an answer. */
struct leads {
    uint64_t misses[MISS_LIMIT]; /* sound functions that did not reach the location, nearest first */
    unsigned miss_count;
    unsigned framed_misses;
    uint64_t unproven;   /* the farthest start that reaches it, with nothing for or against */
    uint64_t far_switch; /* a jump through a table that a false start led far back to; or 0 */
    bool has_leapt;      /* to such a jump, which is done once */
    uint32_t mode;
};

static struct run *run_from(struct emulator *emulator, uint64_t start, uint32_t mode)
{
    return entry_run(emulator,
                     &(struct function){.start = {start, mode}, .link = emulator->code->arch->link, .is_guess = true});
}

static struct run *try_start(struct emulator *emulator, uint64_t start, struct location location, struct leads *leads)
{
    struct site_cache *cache = emulator->cache;
    uint64_t key = site_cache_key(cache, FACT_NO_START, (struct code_point){start, leads->mode});
    uint32_t refusal = memo_get(&cache->memo, key); /* one more than the way back to a far switch */
    if (refusal) {
        leads->far_switch = refusal > 1 ? start - (refusal - 1) : 0;
        return NULL;
    }
    struct run *run = run_from(emulator, start, leads->mode);
    if (!run || !run->settled)
        return NULL;
    struct evidence evidence = run->first_impression;
    if (evidence.contradicted || (evidence_is_odd(evidence) && !run->is_root)) {
        leads->far_switch = run->first_switch && run->first_switch + FAR_SWITCH < start ? run->first_switch : 0;
        memo_put(&cache->memo, key, 1 + (leads->far_switch ? (uint32_t)(start - leads->far_switch) : 0));
        return NULL;
    }
    bool is_sound = evidence_is_sound(evidence) || run->is_root;
    if (entry_reaches(run, location, run->is_root ? EFFORT_NEAR : EFFORT_JUMPS)) {
        leads->unproven = start;
        return is_sound || run->has_clone ? run : NULL;
    }
    if (is_sound && leads->miss_count < MISS_LIMIT) {
        /* Of the frameless pieces only the nearest is kept, since a switch can have hundreds. */
        bool has_frame = run->body || run->lost_jump || evidence.open;
        if (has_frame || leads->miss_count == 0)
            leads->misses[leads->miss_count++] = start;
        leads->framed_misses += run->body != NULL;
    }
    return NULL;
}

static bool has_looked_enough(const struct leads *leads)
{
    return leads->framed_misses >= 2 || leads->miss_count == MISS_LIMIT || (leads->far_switch && !leads->has_leapt);
}

static struct run *look_backwards(struct emulator *emulator, uint64_t address, struct location location,
                                  struct leads *leads)
{
    const struct unspool_arch *arch = emulator->code->arch;
    const struct unspool_module *module = code_module_at(emulator->code, address);
    struct range limits = {0, UINT64_MAX};
    if (module && range_holds(module_layout(module)->text, address))
        limits = module_layout(module)->text;
    else if (space_code_at(emulator->code->space, address, &limits) == CODE_ABSENT)
        return NULL;
    uint64_t last_window = module && module_constant_bytes(module, address, 1).size ? LAST_WINDOW : UNMAPPED_WINDOW;
    uint64_t tried_from = address + 1, high = tried_from;
    for (uint64_t window = FIRST_WINDOW; window <= last_window && tried_from > limits.start;) {
        uint64_t low = address - limits.start > window ? address - window : limits.start;
        low -= low % MAX(arch->instruction_alignment, low == limits.start ? 1U : 4U);
        size_t count = candidates_find(emulator, (struct range){low, high}, leads->mode, emulator->candidates);
        /* The sweep needs a few instructions to fall into step, and takes its own start for a boundary. */
        uint64_t trusted_from = low == limits.start ? low : low + 64;
        for (size_t i = 0; i < count && emulator->fuel >= 0 && !has_looked_enough(leads); i++) {
            uint64_t start = emulator->candidates[i];
            struct run *run =
                start >= trusted_from && start < tried_from ? try_start(emulator, start, location, leads) : NULL;
            if (run)
                return run;
        }
        if (emulator->fuel < 0 || has_looked_enough(leads))
            break;
        bool has_more = count == CANDIDATE_LIMIT && emulator->candidates[count - 1] > trusted_from;
        tried_from = has_more ? MIN(tried_from, emulator->candidates[count - 1]) : trusted_from;
        high = has_more ? emulator->candidates[count - 1] : high;
        window *= has_more ? 1 : 4;
    }
    return NULL;
}

/* A switch in a loop can have thousands of cases. Each reads as a start, but the true one lies before the switch. */
static struct run *look_for_start(struct emulator *emulator, struct location location, struct leads *leads)
{
    uint64_t address = location_lookup_address(location);
    struct run *run = look_backwards(emulator, address, location, leads);
    if (run || !leads->far_switch)
        return run;
    struct leads afresh = {.mode = leads->mode, .has_leapt = true};
    uint64_t far_switch = leads->far_switch;
    *leads = afresh;
    run = look_backwards(emulator, far_switch, location, &afresh);
    return run ? run : look_backwards(emulator, address, location, leads);
}

static struct run *among_misses(struct emulator *emulator, struct location location, const struct leads *leads,
                                enum effort effort)
{
    for (unsigned i = 0; i < leads->miss_count; i++) {
        struct run *run = run_from(emulator, leads->misses[i], leads->mode);
        if (run && entry_reaches(run, location, effort))
            return run;
    }
    return NULL;
}

static struct run *search(struct emulator *emulator, struct location location, unsigned depth);

/* The run of the function that holds a jump. */
static struct run *run_around(struct emulator *emulator, struct code_point jump, unsigned depth)
{
    struct location location = {jump, true};
    struct function function;
    if (emulator->function_at(emulator, jump, &function) && function.end) {
        struct run *run = entry_run(emulator, &function);
        if (run && !run->first_impression.contradicted &&
            (run->first_impression.returns || evidence_is_sound(run->first_impression)))
            return entry_reaches(run, location, EFFORT_INTERIOR) ? run : NULL;
    }
    return search(emulator, location, depth + 1);
}

struct inquiry {
    struct emulator *emulator;
    struct location location;
    struct code_point at;        /* inside the instruction, in the mode of a function's start */
    const struct function *part; /* if set, only jumps into it count */
    unsigned depth;
};

static struct inquiry inquiry_at(struct emulator *emulator, struct location location, const struct function *part,
                                 unsigned depth)
{
    uint32_t mode = arch_start_mode(emulator->code->arch, location.at.mode);
    return (struct inquiry){emulator, location, {location_lookup_address(location), mode}, part, depth};
}

/* Linkers put cold parts before their parents, so a jump from well beyond the location is the most telling kind. */
static struct range close_or_earlier(const struct inquiry *inquiry)
{
    return (struct range){0, inquiry->at.address + CLOSE_JUMP};
}

/* A call's target is a start beyond doubt, and a jump's target belongs to the function that holds the jump. With
 * `lenient`, the location need only come shortly after the nearest such target. */
static struct run *by_references(const struct inquiry *inquiry, struct range ignored, bool lenient)
{
    struct emulator *emulator = inquiry->emulator;
    const struct function *part = inquiry->part;
    struct found_reference found[REFERENCE_LIMIT];
    size_t count = references_near(emulator, inquiry->at, ignored, found, COUNT_OF(found));
    for (const struct found_reference *reference = found; reference < found + count && emulator->fuel >= 0;
         reference++) {
        bool is_before = reference->target.address <= inquiry->at.address;
        bool is_into_part = part && !reference->is_call && function_holds(part, reference->target.address);
        if ((part && !is_into_part) || (!is_before && (reference->is_call || (lenient && !part))))
            continue;
        struct run *run = NULL;
        if (reference->is_call)
            run = entry_run(emulator, &(struct function){.start = reference->target, .link = reference->link});
        else if (inquiry->depth < 2)
            run = run_around(emulator, reference->source, inquiry->depth);
        if (!run || run->first_impression.contradicted)
            continue;
        if (lenient && !entry_reaches(run, inquiry->location, EFFORT_TRAILING))
            unreached_enter_near(run, inquiry->location, part);
        if (entry_reaches(run, inquiry->location, reference->is_call && !lenient ? EFFORT_INTERIOR : EFFORT_TRAILING))
            return run;
        if (lenient)
            break;
    }
    return NULL;
}

/* Whether some other function jumps to code between the nearest start and the location. */
static bool follows_cold_part(const struct inquiry *inquiry, const struct leads *leads)
{
    struct found_reference nearest[2];
    return references_near(inquiry->emulator, inquiry->at, close_or_earlier(inquiry), nearest, COUNT_OF(nearest)) &&
           !nearest->is_call && nearest->target.address <= inquiry->at.address &&
           (!leads->miss_count || nearest->target.address > leads->misses[0]);
}

static struct run *by_unproven_start(const struct inquiry *inquiry, const struct leads *leads)
{
    struct run *run = leads->unproven ? run_from(inquiry->emulator, leads->unproven, leads->mode) : NULL;
    return run && entry_reaches(run, inquiry->location, EFFORT_JUMPS) ? run : NULL;
}

/* Whether a reference shows that some other code begins between the run's own and the location. */
static bool begins_other_code(struct run *run, const struct found_reference *reference)
{
    if (!reference->is_call)
        return reference->target.address >= run->highest &&
               !entry_reaches(run, (struct location){reference->source, true}, EFFORT_TRAILING);
    /* A function that jumps to a variant of itself has other functions in between. */
    return reference->target.address >= run->highest ||
           (reference->target.address > run->function.start.address &&
            !entry_reaches(run, (struct location){reference->target, true}, EFFORT_JUMPS));
}

/* Landing pads follow their function, and nothing leads into them but jumps from one another. */
static struct run *by_own_landing_pads(const struct inquiry *inquiry, struct leads leads)
{
    leads.miss_count = leads.unproven ? 0 : MIN(leads.miss_count, 3U);
    struct run *run = among_misses(inquiry->emulator, inquiry->location, &leads, EFFORT_TRAILING);
    struct found_reference found[REFERENCE_LIMIT];
    size_t count = run ? references_near(inquiry->emulator, inquiry->at, (struct range){0}, found, COUNT_OF(found)) : 0;
    for (const struct found_reference *reference = found; reference < found + count; reference++)
        if (reference->target.address <= inquiry->at.address && begins_other_code(run, reference))
            return NULL;
    return run;
}

/* From the strongest evidence to the weakest. */
static struct run *search(struct emulator *emulator, struct location location, unsigned depth)
{
    struct inquiry inquiry = inquiry_at(emulator, location, NULL, depth);
    struct leads leads = {.mode = inquiry.at.mode};
    struct run *run = look_for_start(emulator, location, &leads);
    run = run ? run : by_own_landing_pads(&inquiry, leads);
    run = run ? run : by_references(&inquiry, close_or_earlier(&inquiry), false);
    run = run ? run : by_references(&inquiry, (struct range){0}, false);
    run = run ? run : among_misses(emulator, location, &leads, EFFORT_INTERIOR);
    run = run ? run : by_unproven_start(&inquiry, &leads);
    if (run)
        return run;
    /* What is left is a block that nothing leads to. It belongs with the nearest code before it that something does. */
    leads.miss_count = MIN(leads.miss_count, 3U);
    if (follows_cold_part(&inquiry, &leads))
        return by_references(&inquiry, close_or_earlier(&inquiry), true);
    run = among_misses(emulator, location, &leads, EFFORT_TRAILING);
    return run ? run : by_references(&inquiry, (struct range){0}, true);
}

struct run *search_run(struct emulator *emulator, struct location location)
{
    return search(emulator, location, 0);
}

struct run *search_parent_run(struct emulator *emulator, struct location location, const struct function *part)
{
    struct inquiry inquiry = inquiry_at(emulator, location, part, 0);
    struct range own = {part->start.address, part->end};
    struct run *run = by_references(&inquiry, own, false);
    return run ? run : by_references(&inquiry, own, true);
}
