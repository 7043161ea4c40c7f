/* The search beyond damage. A stack is full of old return addresses, so one counts only if the whole chain from it
 * passes the judge, with no doubt let through, up to a root. */
#include "base/cursor.h"
#include "unwind/modules/regions.h"
#include "unwind/walk/calls.h"
#include "unwind/walk/rivals.h"
#include "unwind/walk/windows.h"

enum {
    SEARCH_LIMIT = 64 << 20,    /* bytes of stack */
    UNMAPPED_LIMIT = 64 << 10,  /* where nothing says where the stack ends */
    BARE_METAL_LIMIT = 1 << 10, /* the next task's stack may be close behind */
    CHUNK_SIZE = 512,
    POPPED_REACH = 4096, /* how far from SP the word may lie that a return has jumped to */
    LINKAGE_AREA = 32,
    RIVAL_LIMIT = 32,
    OVERWRITTEN_WORDS = 3, /* in a row, for damage rather than a wild SP */
    PROVING_STEPS = 5,
    SMALL_NUMBER_LIMIT = 1 << 16,
};

struct search {
    struct unspool_walker *walker;
    struct frame last; /* the outermost frame that is certain */
    size_t steps;      /* the certain frames */
    bool trusts_sp;
    uint64_t slot; /* that is being tried */
    struct range chunk;
    uint8_t bytes[CHUNK_SIZE];
};

static uint64_t outward(const struct unspool_arch *arch, uint64_t address, int64_t distance)
{
    return address + (uint64_t)(arch->stack_grows_up ? -distance : distance);
}

static bool read_word(const struct search *search, uint64_t address, uint64_t *word)
{
    const struct unspool_arch *arch = search->walker->arch;
    return memory_read_integer(&search->walker->memory, arch, address, arch->address_size, word);
}

static bool read_in_chunks(struct search *search, uint64_t address, uint64_t *word)
{
    const struct unspool_memory *memory = &search->walker->memory;
    const struct unspool_arch *arch = search->walker->arch;
    if (!range_holds(search->chunk, address)) {
        uint64_t start = address - address % CHUNK_SIZE;
        search->chunk = (struct range){start, start + memory->read(memory->context, start, search->bytes, CHUNK_SIZE)};
    }
    if (address + arch->address_size > search->chunk.end)
        return read_word(search, address, word);
    *word = bytes_load(search->bytes + (address - search->chunk.start), arch->address_size, arch->big_endian);
    return true;
}

/* A pc outside code is damage to the stack only if a return took it from there. */
static bool find_popped_word(struct search *search, struct unspool_damage *damage)
{
    const struct unspool_arch *arch = search->walker->arch;
    uint64_t sp = search->last.registers.value[arch->sp], word;
    for (int64_t depth = LINKAGE_AREA; depth >= -POPPED_REACH; depth -= arch->address_size) {
        damage->start = outward(arch, sp, depth);
        if (read_word(search, damage->start, &word) &&
            arch_code_pointer(arch, word, search->last.location.at.mode).address ==
                arch_code_pointer(arch, search->last.location.at.address, search->last.location.at.mode).address &&
            (depth <= 0 || word)) {
            damage->value = word;
            return true;
        }
    }
    return false;
}

/* Sets the bad value, and as the start the place that held it. */
static bool find_damage(struct search *search, struct unspool_damage *damage)
{
    struct unspool_walker *walker = search->walker;
    const struct unspool_arch *arch = walker->arch;
    struct outcome outcome;
    walk_judge_current(walker, walker->next, &outcome);
    search->last = *walker->current;
    search->trusts_sp = !search->last.location.exact && walker->cycle.steps_without_memory == 0;
    const struct verdict *verdict = &outcome.firmest;
    if (!verdict->rung || !(search->last.usable & BIT(arch->sp)))
        return false;
    if (search->last.site->code != CODE_PRESENT && search->last.location.exact)
        return (search->trusts_sp = find_popped_word(search, damage));
    struct rule cfa = verdict->row->cfa, place = verdict->row->return_address;
    damage->start = search->last.registers.value[arch->sp];
    if (cfa.kind != RULE_UNDEFINED && cfa.base < REGISTER_LIMIT && cfa.base != arch->sp &&
        (search->last.usable & BIT(cfa.base)) &&
        (!verdict->blames_return_address || stack_depth(arch, damage->start, verdict->cfa) <= 0 ||
         stack_depth(arch, damage->start, verdict->cfa) > SEARCH_LIMIT)) {
        damage->is_frame_pointer = true;
        damage->value = search->last.registers.value[cfa.base];
        return true;
    }
    damage->value = verdict->return_address;
    if (place.kind == RULE_SAVED && place.base == BASE_CFA) {
        damage->start = verdict->cfa + (uint64_t)(int64_t)place.offset;
        if (!read_word(search, damage->start, &damage->value))
            return false;
    }
    return verdict->blames_return_address;
}

/* How many bytes of the stack lie beyond an address. The next mapping may be another thread's. */
static uint64_t room_beyond(const struct unspool_walker *walker, uint64_t address)
{
    struct unspool_mapping stack;
    if (code_is_bare_metal(&walker->code))
        return BARE_METAL_LIMIT;
    if (!space_region_at(walker->space, address, &stack))
        return UNMAPPED_LIMIT;
    return MIN(walker->arch->stack_grows_up ? address - stack.start : stack.end - address, (uint64_t)SEARCH_LIMIT);
}

/* Tries the slots from the search's own up to `end`. */
static bool find_chain(struct search *search, uint64_t end, const struct contest *contest, struct chain *chain)
{
    const struct unspool_arch *arch = search->walker->arch;
    uint64_t word;
    while (stack_depth(arch, search->slot, end) > 0 && read_in_chunks(search, search->slot, &word)) {
        chain->broke_at = 0;
        if (!contest_knows_slot(contest, search->slot) &&
            chain_try(search->walker, &search->last, search->slot, word, chain))
            return true;
        search->slot = chain->broke_at ? chain->broke_at : outward(arch, search->slot, arch->address_size);
    }
    return false;
}

static uint64_t sp_of(const struct search *search, const struct frame *frame)
{
    return frame->registers.value[search->walker->arch->sp];
}

static bool looks_intact(const struct search *search, uint64_t word, uint64_t bad_value)
{
    struct unspool_walker *walker = search->walker;
    uint64_t from_sp = word - sp_of(search, &search->last);
    struct unspool_mapping region;
    return word != bad_value && (word < SMALL_NUMBER_LIMIT || MIN(from_sp, -from_sp) < UNMAPPED_LIMIT ||
                                 (walker->arch->address_size == 8 && space_region_at(walker->space, word, &region)) ||
                                 space_module_at(walker->space, word));
}

/* The first word that a program might have stored, if one comes before the search's slot. */
static uint64_t end_of_overwriting(struct search *search, const struct unspool_damage *damage)
{
    const struct unspool_arch *arch = search->walker->arch;
    uint64_t address = damage->start, word;
    while (address != search->slot && read_in_chunks(search, address, &word) &&
           !looks_intact(search, word, damage->value))
        address = outward(arch, address, arch->address_size);
    return address;
}

static bool is_overwritten(const struct search *search, const struct unspool_damage *damage, uint64_t intact_from)
{
    const struct unspool_arch *arch = search->walker->arch;
    int64_t size = stack_depth(arch, damage->start, intact_from);
    uint64_t word;
    for (int64_t before = arch->address_size; size < OVERWRITTEN_WORDS * (int64_t)arch->address_size;
         before += arch->address_size, size += arch->address_size)
        if (!read_word(search, outward(arch, damage->start, -before), &word) ||
            looks_intact(search, word, damage->value))
            return false;
    return true;
}

/* Old frames can lead into the live ones, so each chain that starts among the first few frames is a rival. */
static void enter_rivals(struct search *search, struct contest *contest)
{
    const struct rival *best = &contest->best;
    struct chain chain;
    for (unsigned count = 0; count < RIVAL_LIMIT; count++) {
        search->slot = outward(search->walker->arch, search->slot, search->walker->arch->address_size);
        if (!find_chain(search, best->frames[best->count - 1].sp, contest, &chain))
            return;
        contest_enter(contest, &chain);
    }
}

static bool find_first_frame(struct search *search, const struct unspool_damage *damage, struct frame *first)
{
    const struct unspool_arch *arch = search->walker->arch;
    struct contest contest = {
        .walker = search->walker, .last = &search->last, .is_zeroed = !damage->value, .doubts_sp = !search->trusts_sp};
    struct chain chain;
    search->slot = outward(arch, damage->start, damage->is_frame_pointer ? 0 : arch->address_size);
    uint64_t end = outward(arch, search->slot, (int64_t)room_beyond(search->walker, search->slot));
    if (!find_chain(search, end, &contest, &chain))
        return false;
    contest.intact_from = end_of_overwriting(search, damage);
    /* A bad word or two is just what a wild SP would find, also after a few steps through old frames. */
    bool may_be_wild =
        !search->trusts_sp || (search->steps < PROVING_STEPS && looks_intact(search, damage->value, ~damage->value));
    if (may_be_wild && !is_overwritten(search, damage, contest.intact_from) && !damage->is_frame_pointer)
        return false;
    while (!contest_begin(&contest, &chain)) {
        search->slot = outward(arch, search->slot, arch->address_size);
        if (!find_chain(search, end, &contest, &chain))
            return false;
    }
    enter_rivals(search, &contest);
    return contest_result(&contest, first, &search->slot);
}

bool unspool_walk_recover(struct unspool_walker *walker, struct unspool_damage *damage)
{
    const struct unspool_arch *arch = walker->arch;
    enum unspool_end end = walker->end;
    const char *detail = walker->detail;
    size_t frames_left = walker->frames_left;
    struct search search = {.walker = walker, .steps = walker->frames_allowed - frames_left};
    struct frame first;
    *damage = (struct unspool_damage){0};
    if (arch_windows(arch))
        return windows_recover(walker, damage);
    /* With tables alone there is no call test, and any old chain would pass. */
    if ((end != UNSPOOL_END_NO_METHOD && end != UNSPOOL_END_UNREADABLE) || !walker->current->site || !frames_left ||
        !(walker->rungs & UNSPOOL_RUNG_EMULATION) || !find_damage(&search, damage))
        return false;
    walker->admits_no_doubt = true;
    walker->mend = chain_mend;
    damage->start -= damage->start % arch->address_size;
    if (!find_first_frame(&search, damage, &first)) {
        walk_resume(walker, &search.last, 0);
        *walker->current = *walker->next;
        walker->end = end;
        walker->detail = detail;
        return false;
    }
    damage->end = search.slot;
    if (arch->stack_grows_up)
        *damage = (struct unspool_damage){damage->value, search.slot + arch->address_size,
                                          damage->start + arch->address_size, damage->is_frame_pointer, 0};
    walk_resume(walker, &first, frames_left);
    return true;
}
