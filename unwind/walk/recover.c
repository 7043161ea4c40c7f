/* The search beyond damage. A stack is full of old return addresses, so one counts only if the whole chain from it
 * passes the judge, with no doubt let through, up to a root. */
#include "base/cursor.h"
#include "unwind/emulate/stack_pointer.h"
#include "unwind/modules/regions.h"
#include "unwind/walk/calls.h"
#include "unwind/walk/windows.h"

#include <stdlib.h>

enum {
    SEARCH_LIMIT = 64 << 20,    /* bytes of stack */
    UNMAPPED_LIMIT = 64 << 10,  /* where nothing says where the stack ends */
    BARE_METAL_LIMIT = 1 << 10, /* the next task's stack may be close behind */
    CHUNK_SIZE = 512,
    PROLOGUE_LIMIT = 96, /* instructions before a function's first call */
    POPPED_REACH = 4096, /* how far from SP the word may lie that a return has jumped to */
    LINKAGE_AREA = 32,
    LONG_CHAIN = 8,   /* frames; a chain of this many that breaks has met more damage, and is not tried again */
    STALE_REACH = 16, /* frames that returned calls may have left intact beyond the top of the stack */
    SHORT_CHAIN = 3,
    RIVAL_FRAMES = 8,
    RIVAL_LIMIT = 32,
    PUSHED_REACH = 80,
    OVERWRITTEN_WORDS = 3, /* in a row, for damage rather than a wild SP */
    PLACING_LIMIT = 4,
    SMALL_NUMBER_LIMIT = 1 << 16,
};

enum border {
    BORDER_MISSES,
    BORDER_UNKNOWN,
    BORDER_MEETS,
};

struct search {
    struct unspool_walker *walker;
    struct frame last; /* the outermost frame that is certain */
    uint64_t last_table_start;
    bool trusts_sp;
    uint64_t slot;       /* that is being tried */
    uint64_t skip_to;    /* 0, or where a long chain broke */
    size_t length;       /* of the last chain, in frames */
    uint64_t rivals_end; /* where its first few end */
    struct range chunk;
    uint8_t bytes[CHUNK_SIZE];
};

/* Where the frame lies that a saved return address belongs to. */
struct placing {
    uint64_t sp;
    bool inexact_sp;
    unsigned pointer;      /* the frame pointer, or REGISTER_NONE */
    uint64_t pointer_slot; /* where it was saved; 0 if it still holds its value */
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

static const struct frame_layout *layout_in_mode(const struct unspool_arch *arch, uint32_t mode)
{
    for (unsigned i = 0; i < arch->frame_layout_count; i++)
        if ((mode & arch->frame_layouts[i].mode_mask) == arch->frame_layouts[i].mode)
            return &arch->frame_layouts[i];
    return NULL;
}

/* The row of the function that was called, at the first call that it makes; or NULL. */
static const struct row *callee_row(struct unspool_walker *walker, struct site *site, struct location *location)
{
    const struct instruction *next = &walker->instruction;
    struct row *row = &walker->compared;
    bool is_call = false;
    if (site->location.exact || call_arrival(walker, site) != ARRIVAL_DIRECT_CALL)
        return NULL;
    *location = (struct location){site->call_target, false};
    for (unsigned count = 0; !is_call; count++) {
        if (count == PROLOGUE_LIMIT || code_decode(&walker->code, location->at, &walker->instruction) != STATUS_OK)
            return NULL;
        is_call = instruction_is_call(next) && next->link == walker->arch->link;
        location->at = (struct code_point){instruction_end(location->at.address, next), next->next_mode};
    }
    return emulate_from_call(&walker->emulator, site->call_target, site->call_link, *location, row) == STATUS_OK &&
                   row->return_address.kind == RULE_SAVED && row->return_address.base == BASE_CFA
               ? row
               : NULL;
}

/* The callee shows how far from its CFA it saves the link. */
static bool place_by_callee(struct search *search, struct site *site, struct placing *placing)
{
    struct location location;
    const struct row *row = callee_row(search->walker, site, &location);
    if (!row)
        return false;
    placing->sp = search->slot - (uint64_t)(int64_t)row->return_address.offset;
    if (placing->pointer != REGISTER_NONE && (row->described & BIT(placing->pointer)))
        placing->pointer_slot = placing->sp + (uint64_t)(int64_t)row->rules[placing->pointer].offset;
    return true;
}

/* Most functions save the link where a frame record has it, or else in the outermost word of their frame. */
static unsigned list_placings(struct search *search, struct site *site, struct placing placings[PLACING_LIMIT])
{
    const struct unspool_arch *arch = search->walker->arch;
    const struct frame_layout *layout = layout_in_mode(arch, site->location.at.mode);
    struct placing plain = {.pointer = layout && !layout->back_chain ? layout->frame_pointer : REGISTER_NONE};
    unsigned count = 0;
    placings[0] = plain;
    if (arch->link != REGISTER_NONE && place_by_callee(search, site, placings))
        count++;
    bool is_fixed = layout && !layout->inexact_cfa;
    plain.sp =
        search->slot + (uint64_t)(int64_t)(is_fixed ? layout->cfa_offset - layout->return_offset : arch->address_size);
    if (plain.pointer != REGISTER_NONE) {
        placings[count] = plain;
        placings[count].inexact_sp = layout->inexact_cfa;
        placings[count++].pointer_slot =
            search->slot + (uint64_t)(int64_t)(layout->saved_pointer_offset - layout->return_offset);
    }
    if (plain.pointer != REGISTER_NONE && !is_fixed) {
        placings[count] = placings[count - 1];
        placings[count++].inexact_sp = false;
    }
    placings[count++] = plain;
    return count;
}

/* The other registers were saved in frames that are lost. */
static void make_frame(const struct search *search, struct location location, struct placing placing,
                       struct frame *frame)
{
    const struct unspool_arch *arch = search->walker->arch;
    *frame = (struct frame){.registers = search->last.registers,
                            .location = location,
                            .method = UNSPOOL_METHOD_SEARCH,
                            .inexact_sp = placing.inexact_sp};
    uint64_t pointer;
    frame->registers.known &= arch->ambient | (placing.pointer_slot ? 0 : BIT(placing.pointer));
    if (placing.pointer_slot && read_word(search, placing.pointer_slot, &pointer))
        registers_set(&frame->registers, placing.pointer, pointer);
    registers_set(&frame->registers, arch->sp, arch_wrap(arch, placing.sp));
    registers_set(&frame->registers, arch->pc, location.at.address);
    frame->usable = frame->registers.known;
}

static bool leads_to_root(struct search *search, const struct frame *first)
{
    struct unspool_walker *walker = search->walker;
    struct unspool_frame frame = {0};
    size_t count = 0;
    walk_resume(walker, first, SIZE_MAX);
    while (unspool_walk_step(walker, &frame)) {
        /* Nothing has borne the first frame out, so its caller has to be an ordinary one. */
        if (++count == 2 && frame.exact_pc && frame.method != UNSPOOL_METHOD_SIGNAL)
            return false;
        if (count <= RIVAL_FRAMES)
            search->rivals_end = frame.sp;
    }
    search->length = count;
    if (count >= LONG_CHAIN && frame.has_sp && stack_depth(walker->arch, search->slot, frame.sp) > 0)
        search->skip_to = frame.sp;
    if (walker->end != UNSPOOL_END_OUTERMOST || count >= SHORT_CHAIN)
        return walker->end == UNSPOOL_END_OUTERMOST;
    /* Two zeros in old data are enough to end a back chain. */
    struct outcome outcome;
    walk_judge_current(walker, walker->next, &outcome);
    return outcome.verdict.root != ROOT_BACK_CHAIN;
}

/* A live frame's callee has made a call of its own. One that runs straight to its return, as a pc thunk does, is over.
 */
static bool calls_a_leaf(struct unspool_walker *walker, const struct site *site)
{
    const struct instruction *next = &walker->instruction;
    struct code_point at = site->call_target;
    for (unsigned count = 0; site->arrival == ARRIVAL_DIRECT_CALL && count < PROLOGUE_LIMIT; count++) {
        if (code_decode(&walker->code, at, &walker->instruction) != STATUS_OK)
            return false;
        if (next->flow != FLOW_NEXT)
            return next->flow == FLOW_RETURN && next->condition == CONDITION_ALWAYS;
        at = (struct code_point){at.address + next->length, next->next_mode};
    }
    return false;
}

static bool try_slot(struct search *search, uint64_t word, struct frame *first)
{
    struct unspool_walker *walker = search->walker;
    struct location location = {arch_code_pointer(walker->arch, word, search->last.location.at.mode), false};
    if (space_code_at(walker->space, location.at.address, NULL) != CODE_PRESENT)
        return false;
    site_cache_make_room(&walker->cache);
    struct site *site = ladder_site(walker, location);
    if (call_arrival(walker, site) < ARRIVAL_DIRECT_CALL && !ladder_is_trampoline(walker, site))
        return false;
    if (calls_a_leaf(walker, site))
        return false;
    struct placing placings[PLACING_LIMIT];
    unsigned count = list_placings(search, site, placings);
    for (unsigned i = 0; i < count; i++) {
        make_frame(search, location, placings[i], first);
        if (leads_to_root(search, first))
            return true;
    }
    return false;
}

static bool is_called_from(struct search *search, struct site *site)
{
    struct unspool_walker *walker = search->walker;
    return !site->location.exact && call_arrival(walker, site) == ARRIVAL_DIRECT_CALL &&
           emulate_reach(&walker->emulator, site->call_target, site->call_link, search->last.location) == REACH_YES;
}

/* Zeros may be what a wild SP finds, beneath what returned calls have left. Such a chain runs through the running
 * function, and only the frames beyond that are live. */
static void drop_stale_frames(struct search *search, struct frame *first)
{
    struct unspool_walker *walker = search->walker;
    struct unspool_frame frame;
    bool has_passed = false;
    walk_resume(walker, first, STALE_REACH);
    while (unspool_walk_step(walker, &frame)) {
        if (has_passed || is_called_from(search, walker->current->site)) {
            *first = *walker->current;
            first->method = UNSPOOL_METHOD_SEARCH;
            return;
        }
        has_passed = search->last_table_start && walker->current->site->table_start == search->last_table_start;
    }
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
    search->last_table_start = walker->current->site->table_start;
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
static bool find_chain(struct search *search, uint64_t end, struct frame *first)
{
    const struct unspool_arch *arch = search->walker->arch;
    uint64_t word;
    while (stack_depth(arch, search->slot, end) > 0 && read_in_chunks(search, search->slot, &word)) {
        search->skip_to = 0;
        if (try_slot(search, word, first))
            return true;
        search->slot = search->skip_to ? search->skip_to : outward(arch, search->slot, arch->address_size);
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

/* The first live frame has called the function in whose frame the damage ends. Any other return address in that frame
 * is an old one, left among its locals. */
static enum border border_of(struct search *search, const struct frame *frame, uint64_t intact_from)
{
    struct unspool_walker *walker = search->walker;
    const struct unspool_arch *arch = walker->arch;
    struct location location;
    int32_t size;
    site_cache_make_room(&walker->cache);
    if (frame->inexact_sp || !callee_row(walker, ladder_site(walker, frame->location), &location) ||
        !emulate_frame_size(&walker->emulator, location, &size))
        return BORDER_UNKNOWN;
    int64_t beyond = stack_depth(arch, intact_from, sp_of(search, frame)) - abs(size);
    /* Where arguments are pushed, a later call may have taken more than the first. */
    return beyond <= 0 ? BORDER_MEETS : arch->callee_pops && beyond <= PUSHED_REACH ? BORDER_UNKNOWN : BORDER_MISSES;
}

/* Old frames can lead into the live ones, so each chain that starts among the first few frames is a rival. */
static void choose_among_rivals(struct search *search, uint64_t intact_from, struct frame *first)
{
    const struct unspool_arch *arch = search->walker->arch;
    uint64_t slot = search->slot, end = search->rivals_end;
    size_t length = search->length;
    enum border border = border_of(search, first, intact_from);
    struct frame rival;
    for (unsigned count = 0; count < RIVAL_LIMIT; count++) {
        search->slot = outward(arch, search->slot, arch->address_size);
        if (!find_chain(search, end, &rival))
            break;
        enum border other = border_of(search, &rival, intact_from);
        /* A callee may have jumped to one with a larger frame, so to miss costs a chain only its first frame. */
        if (other > border ? other == BORDER_MEETS || search->length + 1 >= length
                           : other == border && search->length > length) {
            *first = rival;
            border = other;
            slot = search->slot;
            length = search->length;
        }
    }
    search->slot = slot;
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

static bool find_first_frame(struct search *search, const struct unspool_damage *damage, struct frame *first)
{
    const struct unspool_arch *arch = search->walker->arch;
    search->slot = outward(arch, damage->start, damage->is_frame_pointer ? 0 : arch->address_size);
    if (!find_chain(search, outward(arch, search->slot, (int64_t)room_beyond(search->walker, search->slot)), first))
        return false;
    uint64_t intact_from = end_of_overwriting(search, damage);
    /* A bad word or two is just what a wild SP would find. */
    if (!search->trusts_sp && !is_overwritten(search, damage, intact_from) && !damage->is_frame_pointer)
        return false;
    choose_among_rivals(search, intact_from, first);
    if (!search->trusts_sp && damage->value == 0)
        drop_stale_frames(search, first);
    return true;
}

bool unspool_walk_recover(struct unspool_walker *walker, struct unspool_damage *damage)
{
    const struct unspool_arch *arch = walker->arch;
    enum unspool_end end = walker->end;
    const char *detail = walker->detail;
    size_t frames_left = walker->frames_left;
    struct search search = {.walker = walker};
    struct frame first;
    *damage = (struct unspool_damage){0};
    if (arch_windows(arch))
        return windows_recover(walker, damage);
    /* With tables alone there is no call test, and any old chain would pass. */
    if ((end != UNSPOOL_END_NO_METHOD && end != UNSPOOL_END_UNREADABLE) || !walker->current->site || !frames_left ||
        !(walker->rungs & UNSPOOL_RUNG_EMULATION) || !find_damage(&search, damage))
        return false;
    walker->admits_no_doubt = true;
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
