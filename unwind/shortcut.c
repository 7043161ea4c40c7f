/* The warm step: a few loads and no call. It takes only steps that the judge would, and leaves the rest to the judge.
 */
#include "unwind/walker.h"

enum {
    LARGEST_OFFSET = 1 << 28,
};

static bool take_in_slot(struct rule rule, int32_t *lowest, int32_t *highest)
{
    *lowest = MIN(*lowest, rule.offset);
    *highest = MAX(*highest, rule.offset);
    return rule.kind == RULE_SAVED && rule.base == BASE_CFA && rule.addend == 0;
}

void shortcut_learn(const struct unspool_walker *walker, struct site *site, const struct outcome *outcome)
{
    const struct unspool_arch *arch = walker->arch;
    const struct row *row = outcome->row;
    if (site->shortcut.row || arch->big_endian != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) || arch->cross_exception)
        return;
    for (enum rung earlier = 0; earlier < outcome->rung; earlier++)
        if (site->rows[earlier])
            return;
    if ((row->flags & ~ROW_SIGNED_RETURN) || row->cfa.kind != RULE_VALUE || row->cfa.base >= REGISTER_LIMIT ||
        (row->described & (BIT(arch->sp) | BIT(arch->pc))))
        return;
    int32_t lowest = INT32_MAX;
    int32_t highest = INT32_MIN;
    bool simple = take_in_slot(row->return_address, &lowest, &highest);
    FOR_EACH_BIT (reg, row->described)
        simple &= take_in_slot(row->rules[reg], &lowest, &highest);
    if (!simple || lowest < -LARGEST_OFFSET || highest > LARGEST_OFFSET)
        return;
    const struct rung_info *rung = ladder_rung(outcome->rung);
    site->shortcut = (struct shortcut){.row = row,
                                       .cfa_offset = row->cfa.offset,
                                       .lowest = lowest,
                                       .extent = (uint32_t)(highest - lowest + arch->address_size),
                                       .cfa_base = row->cfa.base,
                                       .method = (uint8_t)rung->method,
                                       .checks_reach = judge_checks_reach(arch, outcome->rung, row)};
}

/* The site that a new return address leads to, if the judge has already found its code fit. */
static bool meet_caller(const struct unspool_walker *walker, struct site *site, uint64_t return_address)
{
    struct location location = {arch_code_pointer(walker->arch, return_address, site->location.at.mode), false};
    struct site *caller = site_cache_find(&walker->cache, location);
    if (!caller || caller->arrival < ARRIVAL_DIRECT_CALL ||
        (site->shortcut.checks_reach && !judge_remembers(walker, site, caller)))
        return false;
    site->shortcut.last_return = return_address;
    site->shortcut.last_caller = caller;
    return true;
}

typedef uint64_t __attribute__((may_alias, aligned(1))) stack_word64;
typedef uint32_t __attribute__((may_alias, aligned(1))) stack_word32;

#define LOAD_WORD(bytes) (word_size == 8 ? *(const stack_word64 *)(bytes) : *(const stack_word32 *)(bytes))

/* See apply.c for why a live stack is hidden from sanitizers. */
__attribute__((no_sanitize("address", "thread"))) size_t
shortcut_follow(const struct unspool_walker *walker, struct frame *frame, uint64_t *pcs, size_t capacity)
{
    const struct unspool_arch *arch = walker->arch;
    const struct unspool_stack_view view = walker->stack.view;
    const unsigned word_size = arch->address_size;
    const unsigned sp_number = arch->sp;
    const uint64_t inward = arch->stack_grows_up ? UINT64_MAX : 0;
    uint64_t *values = frame->registers.value;
    uint64_t sp = values[sp_number];
    uint64_t restored = 0;
    struct site *site = frame->site;
    const struct site *callee = NULL;
    size_t count = 0;
    uint8_t copy[256];
    if (frame->inexact_sp || !registers_has(&frame->registers, sp_number))
        return 0;
    for (const uint64_t usable = frame->usable; count < capacity && site->shortcut.row; count++) {
        const struct shortcut *shortcut = &site->shortcut;
        uint64_t base = sp;
        if (shortcut->cfa_base != sp_number) {
            if (!((usable | restored) & BIT(shortcut->cfa_base)))
                break;
            base = values[shortcut->cfa_base];
        }
        uint64_t cfa = base + (uint64_t)(int64_t)shortcut->cfa_offset;
        uint64_t first_slot = cfa + (uint64_t)(int64_t)shortcut->lowest - view.address;
        if ((cfa ^ inward) <= (sp ^ inward) || cfa % 4)
            break;
        const uint8_t *slots = copy;
        if (__builtin_expect(first_slot <= view.size && shortcut->extent <= view.size - first_slot, 1))
            slots = (const uint8_t *)view.bytes + first_slot;
        else if (shortcut->extent > sizeof copy || cfa != arch_wrap(arch, cfa) ||
                 !memory_read(&walker->memory, first_slot + view.address, copy, shortcut->extent))
            break;
        const struct row *row = shortcut->row;
        uint64_t return_address = LOAD_WORD(slots + (row->return_address.offset - shortcut->lowest));
        if ((return_address != shortcut->last_return || !shortcut->last_caller) &&
            !meet_caller(walker, site, return_address))
            break;
        FOR_EACH_BIT (reg, row->described)
            values[reg] = LOAD_WORD(slots + (row->rules[reg].offset - shortcut->lowest));
        restored |= row->described;
        sp = cfa;
        callee = site;
        site = shortcut->last_caller;
        pcs[count] = site->location.at.address;
    }
    if (!callee)
        return 0;
    frame->registers.known =
        ((frame->registers.known | restored) & (arch->preserved | arch->ambient)) | callee->shortcut.row->described;
    registers_set(&frame->registers, sp_number, sp);
    registers_set(&frame->registers, arch->pc, site->location.at.address);
    frame->usable |= restored | frame->registers.known;
    frame->location = site->location;
    frame->site = site;
    frame->method = callee->shortcut.method;
    return count;
}
