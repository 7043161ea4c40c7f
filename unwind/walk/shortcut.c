/* The warm step: a few loads and no call. It takes only steps that the judge would, and leaves it the rest. */
#include "unwind/walk/calls.h"

static bool take_in_slot(struct rule rule, int32_t *lowest, int32_t *highest)
{
    *lowest = MIN(*lowest, rule.offset);
    *highest = MAX(*highest, rule.offset);
    return rule.kind == RULE_SAVED && rule.base == BASE_CFA && rule.addend == 0;
}

static unsigned frame_pointer_of(const struct unspool_arch *arch)
{
    return arch->frame_layout_count ? arch->frame_layouts[0].frame_pointer : REGISTER_NONE;
}

static enum call_test call_test_of(const struct unspool_walker *walker, const struct verdict *verdict)
{
    if (judge_is_strict(walker->arch, verdict->rung, verdict->row))
        return CALL_TEST_REACHES;
    return walker->rungs & UNSPOOL_RUNG_EMULATION ? CALL_TEST_ENTERS : CALL_TEST_NONE;
}

void shortcut_learn(const struct unspool_walker *walker, struct site *site, const struct verdict *verdict)
{
    const struct unspool_arch *arch = walker->arch;
    const struct row *row = verdict->row;
    if (site->shortcut.extent || arch->big_endian != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) ||
        arch->cross_exception || code_is_bare_metal(&walker->code))
        return;
    enum rung first = 0;
    while (first < RUNG_COUNT && !site->rows[first])
        first++;
    if (verdict->rung->applies || verdict->rung->find_sp || first == RUNG_COUNT ||
        ladder_rung(first) != verdict->rung || site_cache_row(&walker->cache, site->rows[first]) != row)
        return;
    site->is_root = row->return_address.kind == RULE_UNDEFINED;
    if ((row->flags & ~ROW_SIGNED_RETURN) || row->cfa.kind != RULE_VALUE || row->cfa.base >= REGISTER_LIMIT ||
        (row->described & (BIT(arch->sp) | BIT(arch->pc))) || row_saves_scratch(arch, row))
        return;
    int32_t lowest = INT32_MAX;
    int32_t highest = INT32_MIN;
    bool simple = take_in_slot(row->return_address, &lowest, &highest);
    FOR_EACH_BIT (reg, row->described)
        simple &= take_in_slot(row->rules[reg], &lowest, &highest);
    int64_t extent = (int64_t)highest - lowest + arch->address_size;
    if (!simple || extent > SHORTCUT_EXTENT || __builtin_popcountll(row->described) > SHORTCUT_SAVES)
        return;
    struct shortcut *shortcut = &site->shortcut;
    *shortcut = (struct shortcut){.restored = row->described,
                                  .cfa_offset = row->cfa.offset,
                                  .first_slot = lowest,
                                  .extent = (uint16_t)extent,
                                  .return_slot = (uint8_t)(row->return_address.offset - lowest),
                                  .cfa_base = row->cfa.base,
                                  .method = (uint8_t)verdict->rung->method,
                                  .call_test = (uint8_t)call_test_of(walker, verdict)};
    unsigned pointer = frame_pointer_of(arch);
    shortcut->pointer_slot =
        row->described & BIT(pointer) ? (uint8_t)(row->rules[pointer].offset - lowest) : shortcut->return_slot;
    FOR_EACH_BIT (reg, row->described) {
        shortcut->saves[shortcut->save_count].reg = (uint8_t)reg;
        shortcut->saves[shortcut->save_count++].slot = (uint8_t)(row->rules[reg].offset - lowest);
    }
}

static bool passed_call_test(const struct unspool_walker *walker, const struct site *caller, const struct site *callee)
{
    enum call_test test = callee->shortcut.call_test;
    if (caller->arrival != ARRIVAL_DIRECT_CALL)
        return caller->arrival == ARRIVAL_INDIRECT_CALL;
    return test == CALL_TEST_NONE || (test == CALL_TEST_ENTERS && caller->call_enters == callee->table_start) ||
           call_is_remembered(walker, caller, callee, test == CALL_TEST_ENTERS);
}

/* The site that a new return address leads to, if the judge has already found its code fit. */
__attribute__((noinline)) static bool meet_caller(const struct unspool_walker *walker, struct site *site,
                                                  uint64_t return_address)
{
    struct location location = {arch_code_pointer(walker->arch, return_address, site->location.at.mode), false};
    struct site *caller = site_cache_find(&walker->cache, location);
    if (!caller || !passed_call_test(walker, caller, site))
        return false;
    site->shortcut.last_return = return_address;
    site->shortcut.last_caller = caller;
    return true;
}

typedef uint64_t __attribute__((may_alias, aligned(1))) stack_word64;
typedef uint32_t __attribute__((may_alias, aligned(1))) stack_word32;

/* See apply.c for why a live stack is hidden from sanitizers. */
#define READS_LIVE_STACK __attribute__((no_sanitize("address", "thread")))
#define SPECIALIZED __attribute__((always_inline)) READS_LIVE_STACK static inline

SPECIALIZED uint64_t load_word(const uint8_t *bytes, unsigned size)
{
    return size == 8 ? *(const stack_word64 *)bytes : *(const stack_word32 *)bytes;
}

static void arrive(const struct unspool_arch *arch, struct frame *frame, const struct shortcut *last, uint64_t sp,
                   uint64_t restored)
{
    frame->site = last->last_caller;
    frame->location = frame->site->location;
    frame->method = last->method;
    frame->registers.known = ((frame->registers.known | restored) & (arch->preserved | arch->ambient)) | last->restored;
    registers_set(&frame->registers, arch->sp, sp);
    registers_set(&frame->registers, arch->pc, frame->location.at.address);
    frame->usable = ((frame->usable | restored) & ~BIT(arch->link)) | frame->registers.known;
}

SPECIALIZED size_t follow(const struct unspool_walker *walker, struct frame *frame, uint64_t *restrict pcs,
                          size_t capacity, unsigned word_size, bool grows_up)
{
    const struct unspool_arch *arch = walker->arch;
    const struct unspool_stack_view view = walker->stack.view;
    const unsigned sp_number = arch->sp;
    uint64_t *restrict values = frame->registers.value;
    uint64_t sp = values[sp_number];
    uint64_t restored = 0;
    struct site *site = frame->site;
    const struct shortcut *last = NULL;
    uint64_t *pc = pcs;
    uint8_t copy[SHORTCUT_EXTENT];
    for (; pc < pcs + capacity && site->shortcut.extent; pc++) {
        const struct shortcut *shortcut = &site->shortcut;
        uint64_t cfa = sp;
        if (shortcut->cfa_base != sp_number) {
            if (!((frame->usable | restored) & BIT(shortcut->cfa_base)))
                break;
            cfa = values[shortcut->cfa_base];
        }
        cfa += (uint64_t)(int64_t)shortcut->cfa_offset;
        if ((grows_up ? cfa >= sp : cfa <= sp) || cfa % 4 || cfa != zero_extend(cfa, word_size * 8))
            break;
        uint64_t first_slot = cfa + (uint64_t)(int64_t)shortcut->first_slot;
        uint64_t offset = first_slot - view.address;
        const uint8_t *slots = copy;
        if (__builtin_expect(offset < view.size && shortcut->extent <= view.size - offset, 1))
            slots = (const uint8_t *)view.bytes + offset;
        else if (!memory_read(&walker->memory, first_slot, copy, shortcut->extent))
            break;
        uint64_t return_address = load_word(slots + shortcut->return_slot, word_size);
        if (__builtin_expect(return_address != shortcut->last_return || !return_address, 0) &&
            !meet_caller(walker, site, return_address))
            break;
        for (unsigned i = shortcut->save_count; i-- > 0;)
            values[shortcut->saves[i].reg] = load_word(slots + shortcut->saves[i].slot, word_size);
        restored |= shortcut->restored;
        sp = cfa;
        last = shortcut;
        site = shortcut->last_caller;
        *pc = site->location.at.address;
    }
    if (last)
        arrive(arch, frame, last, sp, restored);
    return (size_t)(pc - pcs);
}

READS_LIVE_STACK size_t shortcut_follow(const struct unspool_walker *walker, struct frame *frame, uint64_t *pcs,
                                        size_t capacity)
{
    const struct unspool_arch *arch = walker->arch;
    if (frame->inexact_sp || !registers_has(&frame->registers, arch->sp))
        return 0;
    if (arch->address_size == 8 && !arch->stack_grows_up)
        return follow(walker, frame, pcs, capacity, 8, false);
    return follow(walker, frame, pcs, capacity, arch->address_size, arch->stack_grows_up);
}

READS_LIVE_STACK size_t shortcut_skim(const struct unspool_walker *walker, const struct frame *frame, uint64_t *pcs,
                                      size_t capacity)
{
    const struct unspool_arch *arch = walker->arch;
    const struct unspool_stack_view view = walker->stack.view;
    const unsigned sp_number = arch->sp;
    const unsigned pointer_number = frame_pointer_of(arch);
    const uint64_t needed = BIT(sp_number) | BIT(pointer_number);
    if (arch->address_size != sizeof(void *) || arch->stack_grows_up || frame->inexact_sp ||
        (frame->registers.known & needed) != needed)
        return 0;
    uint64_t sp = frame->registers.value[sp_number];
    uint64_t pointer = frame->registers.value[pointer_number];
    struct site *site = frame->site;
    size_t count = 0;
    for (; count < capacity && site->shortcut.extent; count++) {
        const struct shortcut *shortcut = &site->shortcut;
        uint64_t cfa = sp;
        if (__builtin_expect(shortcut->cfa_base != sp_number, 0)) {
            if (shortcut->cfa_base != pointer_number)
                return 0;
            cfa = pointer;
        }
        cfa += (uint64_t)(int64_t)shortcut->cfa_offset;
        uint64_t offset = cfa + (uint64_t)(int64_t)shortcut->first_slot - view.address;
        if (cfa <= sp || cfa % 4 || offset >= view.size || shortcut->extent > view.size - offset)
            return 0;
        const uint8_t *slots = (const uint8_t *)view.bytes + offset;
        uint64_t return_address = load_word(slots + shortcut->return_slot, sizeof(void *));
        if (__builtin_expect(return_address != shortcut->last_return || !return_address, 0) &&
            !meet_caller(walker, site, return_address))
            return 0;
        if (shortcut->pointer_slot != shortcut->return_slot)
            pointer = load_word(slots + shortcut->pointer_slot, sizeof(void *));
        sp = cfa;
        site = shortcut->last_caller;
        pcs[count] = site->location.at.address;
    }
    return site->is_root ? count : 0;
}
