/* The rungs: each proposes a row for a site from the code and its tables alone. */
#include "unwind/emulate/stack_pointer.h"
#include "unwind/walk/luajit.h"
#include "unwind/walk/roots.h"

enum {
    SIGNAL_FRAME_LIMIT = 96 << 10, /* with the largest vector and matrix registers */
    SIGNAL_FRAME_ALIGNMENT = 16,
};

static enum status propose_signal(struct unspool_walker *walker, struct site *site, struct row *row)
{
    const struct unspool_arch *arch = walker->arch;
    if (!arch->signal_row || code_is_bare_metal(&walker->code))
        return STATUS_ABSENT;
    struct unspool_memory code = code_as_memory(&walker->code);
    return arch->signal_row(arch, &code, site->location.at, row) ? STATUS_OK : STATUS_ABSENT;
}

static bool read_at(const struct unspool_walker *walker, uint64_t base, int32_t offset, uint64_t *value)
{
    return memory_read_integer(&walker->memory, walker->arch, base + (uint64_t)(int64_t)offset,
                               walker->arch->address_size, value);
}

static bool holds_at(const struct unspool_walker *walker, uint64_t base, int32_t offset, uint64_t expected)
{
    uint64_t value;
    return read_at(walker, base, offset, &value) && value == expected;
}

/* A handler that was left by its frame pointer gives only a bound on SP. But the kernel has put a frame record above
 * the signal's frame, and the same two registers inside it. */
static bool find_signal_frame(struct unspool_walker *walker, const struct frame *frame, const struct row *row,
                              uint64_t *sp)
{
    const struct unspool_arch *arch = walker->arch;
    *sp = frame->registers.value[arch->sp];
    if (!frame->inexact_sp)
        return true;
    unsigned pointer = arch->frame_layouts->frame_pointer;
    uint64_t record = frame->registers.value[pointer], saved_pointer, saved_link;
    if (!registers_has(&frame->registers, pointer) || !read_at(walker, record, 0, &saved_pointer) ||
        !read_at(walker, record, arch->address_size, &saved_link))
        return false;
    /* SP and the pc come next and may hold the same two values, so the search goes upward. */
    uint64_t size = MIN(record - frame->registers.value[arch->sp], (uint64_t)SIGNAL_FRAME_LIMIT);
    for (*sp = record - size + size % SIGNAL_FRAME_ALIGNMENT; *sp + (uint64_t)row->return_address.offset < record;
         *sp += SIGNAL_FRAME_ALIGNMENT) {
        uint64_t interrupted_sp;
        if (holds_at(walker, *sp, row->rules[pointer].offset, saved_pointer) &&
            holds_at(walker, *sp, row->rules[arch->link].offset, saved_link) &&
            read_at(walker, *sp, row->cfa.offset, &interrupted_sp) && interrupted_sp &&
            interrupted_sp % SIGNAL_FRAME_ALIGNMENT == 0)
            return true;
    }
    return false;
}

static bool may_be_code(struct unspool_walker *walker, const struct site *site)
{
    return site->code == CODE_POSSIBLE &&
           code_decode(&walker->code, site->location.at, &walker->instruction) == STATUS_OK;
}

/* The call has happened and nothing else has. */
static enum status propose_entry_row(const struct unspool_arch *arch, bool applies, struct row *row)
{
    if (arch->link == REGISTER_NONE)
        row_begin(row, rule_value(arch->sp, arch->address_size), rule_saved(BASE_CFA, -arch->address_size), 0);
    else
        row_begin(row, rule_value(arch->sp, 0), rule_value(arch->link, 0), 0);
    return applies ? STATUS_OK : STATUS_ABSENT;
}

static enum status propose_bad_call(struct unspool_walker *walker, struct site *site, struct row *row)
{
    return propose_entry_row(walker->arch, site->code != CODE_PRESENT && !may_be_code(walker, site), row);
}

/* With no memory map, data that happens to decode is known as such only once emulation has made nothing of it. */
static enum status propose_likely_bad_call(struct unspool_walker *walker, struct site *site, struct row *row)
{
    return propose_entry_row(walker->arch, may_be_code(walker, site), row);
}

static enum status propose_from_start(struct unspool_walker *walker, struct site *site, struct row *row)
{
    return emulate_from_start(&walker->emulator, site->location, row);
}

static enum status propose_forward(struct unspool_walker *walker, struct site *site, struct row *row)
{
    return emulate_forward(&walker->emulator, site->location, FORWARD_SURE, row);
}

static enum status propose_found_start(struct unspool_walker *walker, struct site *site, struct row *row)
{
    return emulate_from_found_start(&walker->emulator, site->location, row);
}

static enum status propose_forward_unsure(struct unspool_walker *walker, struct site *site, struct row *row)
{
    return emulate_forward(&walker->emulator, site->location, FORWARD_ANY, row);
}

/* A frame of fixed size can be found from SP as well as from a frame pointer, which may have been overwritten. */
static enum status propose_from_sp(struct unspool_walker *walker, struct site *site, struct row *row)
{
    const struct row *first = NULL;
    for (enum rung rung = RUNG_CFI; !first && rung < RUNG_FROM_SP; rung++)
        first = ladder_row(walker, site, rung);
    int32_t size;
    if (!first || first->cfa.kind != RULE_VALUE || first->cfa.base == walker->arch->sp ||
        first->return_address.base != BASE_CFA || !emulate_frame_size(&walker->emulator, site->location, &size))
        return STATUS_ABSENT;
    *row = *first;
    row->cfa = rule_value(walker->arch->sp, size);
    return STATUS_OK;
}

/* Its frame pointer is some other function's, and would skip a frame or lead into a stack that has moved on. */
static enum status propose_other_stack(struct unspool_walker *walker, struct site *site, struct row *row)
{
    row_begin(row, rule_undefined(), rule_value(walker->arch->pc, 0), 0);
    bool emulates = walker->rungs & UNSPOOL_RUNG_EMULATION;
    return site->switches_stacks || (emulates && emulate_has_left_stack(&walker->emulator, site->location, NULL))
               ? STATUS_OK
               : STATUS_ABSENT;
}

/* A frame pointer would lead past the caller, or to what an earlier call left behind. */
static enum status propose_lost_return(struct unspool_walker *walker, struct site *site, struct row *row)
{
    row_begin(row, rule_undefined(), rule_value(walker->arch->pc, 0), 0);
    return emulate_has_lost_return_address(&walker->emulator, site->location) ? STATUS_OK : STATUS_ABSENT;
}

/* A table treats a trap handler as a function, and so drops the frame that trapped. */
static enum status propose_trap_handler(struct unspool_walker *walker, struct site *site, struct row *row)
{
    if (walker->arch->trap_return_address == REGISTER_NONE || !code_is_bare_metal(&walker->code))
        return STATUS_ABSENT;
    /* One that never returns can be told from a function only by where traps go. */
    struct code_point vector = {walker->trap_vector, 0};
    if (vector.address && emulate_from_call(&walker->emulator, vector, walker->arch->trap_return_address,
                                            site->location, row) == STATUS_OK)
        return STATUS_OK;
    bool has_row = propose_from_start(walker, site, row) == STATUS_OK ||
                   propose_forward(walker, site, row) == STATUS_OK ||
                   propose_found_start(walker, site, row) == STATUS_OK;
    return has_row && (row->flags & ROW_EXCEPTION_FRAME) ? STATUS_OK : STATUS_ABSENT;
}

/* A function that a trap handler jumps to is part of that handler, unless it was called this time. */
static enum status propose_called_in_handler(struct unspool_walker *walker, struct site *site, struct row *row)
{
    bool has_row = ladder_row(walker, site, RUNG_TRAP_HANDLER) && (propose_from_start(walker, site, row) == STATUS_OK ||
                                                                   propose_found_start(walker, site, row) == STATUS_OK);
    return has_row && !(row->flags & ROW_EXCEPTION_FRAME) ? STATUS_OK : STATUS_ABSENT;
}

static enum status propose_frame_pointer(const struct unspool_arch *arch, const struct site *site, unsigned index,
                                         struct row *row)
{
    if (index >= arch->frame_layout_count)
        return STATUS_ABSENT;
    const struct frame_layout *layout = &arch->frame_layouts[index];
    unsigned pointer = layout->frame_pointer;
    if ((site->location.at.mode & layout->mode_mask) != layout->mode)
        return STATUS_ABSENT;
    if (layout->back_chain)
        row_begin(row, rule_saved(pointer, 0), rule_saved(BASE_CFA, layout->return_offset), 0);
    else
        row_begin(row, rule_value(pointer, layout->cfa_offset),
                  rule_saved(BASE_CFA, layout->return_offset - layout->cfa_offset),
                  layout->inexact_cfa ? ROW_INEXACT_CFA : 0);
    /* The chain does not say what became of the other registers. */
    FOR_EACH_BIT (reg, arch->preserved & ~arch->ambient)
        row_set(row, (unsigned)reg, rule_undefined());
    if (!layout->back_chain)
        row_set(row, pointer, rule_saved(BASE_CFA, layout->saved_pointer_offset - layout->cfa_offset));
    return STATUS_OK;
}

#define EMULATED UNSPOOL_RUNG_EMULATION, UNSPOOL_METHOD_EMULATION

static const struct rung_info rungs[] = {
    [RUNG_SIGNAL] = {"signal trampoline", 0, UNSPOOL_METHOD_SIGNAL, propose_signal, .is_firm = true,
                     .find_sp = find_signal_frame},
    [RUNG_UNSTARTED_THREAD] = {"thread that has yet to run", EMULATED, root_propose_unstarted_thread, HOLDS_AT_EXACT_PC,
                               .root = ROOT_UNSTARTED_THREAD, .applies = root_may_be_unstarted_thread},
    [RUNG_CALLED_IN_HANDLER] = {"function that a trap handler also jumps to", EMULATED, propose_called_in_handler,
                                .is_guess = true, .is_last_resort = true, .needs_direct_call = true},
    [RUNG_TRAP_HANDLER] = {"trap handler", 0, UNSPOOL_METHOD_EXCEPTION, propose_trap_handler, .is_firm = true},
    [RUNG_BAD_CALL] = {"bad call", 0, UNSPOOL_METHOD_BAD_CALL, propose_bad_call, HOLDS_OUTSIDE_CODE, .is_guess = true,
                       .is_firm = true},
    [RUNG_PLANTED] = {"end of a coroutine", 0, UNSPOOL_METHOD_EMULATION, root_propose_planted, HOLDS_AT_CALLS,
                      .root = ROOT_PLANTED},
    [RUNG_CORRECTION] = {"emulation, which proves the table wrong here", EMULATED, table_rung_correct, .is_guess = true,
                         .refutes_table = true},
    [RUNG_CFI] = {"cfi", UNSPOOL_RUNG_TABLES, UNSPOOL_METHOD_CFI, table_rung_propose_cfi,
                  .if_absent = "no table covers the address", .is_table = true, .is_firm = true, .marks_roots = true},
    [RUNG_EXIDX] = {"exidx", UNSPOOL_RUNG_TABLES, UNSPOOL_METHOD_EXIDX, table_rung_propose_exidx, HOLDS_AT_CALLS,
                    .is_guess = true, .marks_roots = true},
    [RUNG_FROM_START] = {"emulation from the function's start", EMULATED, propose_from_start,
                         .if_absent = "no known start leads here", .is_guess = true, .is_firm = true,
                         .marks_roots = true, .knows_whole_frame = true},
    [RUNG_FORWARD] = {"emulation on to a return", EMULATED, propose_forward, .if_absent = "no return is sure to follow",
                      .is_guess = true, .is_firm = true, .knows_whole_frame = true},
    [RUNG_FOUND_START] = {"emulation from a start that was searched for", EMULATED, propose_found_start,
                          .if_absent = "no start was found", .is_guess = true, .is_firm = true},
    [RUNG_FROM_SP] = {"emulation of the frame's size, in place of its frame pointer", EMULATED, propose_from_sp,
                      .is_guess = true, .is_last_resort = true, .doubts_frame_pointer = true},
    [RUNG_LUAJIT] = {"the frame of LuaJIT's interpreter", EMULATED, luajit_propose, .is_guess = true,
                     .is_last_resort = true, .find_sp = luajit_find_frame},
    [RUNG_OTHER_STACK] = {"another stack", 0, UNSPOOL_METHOD_EMULATION, propose_other_stack,
                          .barrier = "the code is switching stacks, and nothing leads back to its caller"},
    [RUNG_LOST_RETURN] = {"lost return address", EMULATED, propose_lost_return,
                          .barrier = "the function never returns, and has overwritten its return address"},
    [RUNG_FORWARD_UNSURE] = {"emulation on to a likely return", EMULATED, propose_forward_unsure, .is_guess = true},
    [RUNG_EXIDX_INTERRUPTED] = {"exidx, away from a call", UNSPOOL_RUNG_TABLES, UNSPOOL_METHOD_EXIDX,
                                table_rung_propose_exidx, HOLDS_AT_EXACT_PC, .is_guess = true},
    [RUNG_NEW_THREAD] = {"new thread", EMULATED, root_propose_new_thread, HOLDS_AT_EXACT_PC, .root = ROOT_NEW_THREAD},
    [RUNG_LIKELY_BAD_CALL] = {"likely bad call", 0, UNSPOOL_METHOD_BAD_CALL, propose_likely_bad_call, HOLDS_AT_EXACT_PC,
                              .is_guess = true, .is_last_resort = true, .needs_pointer_call = true},
    [RUNG_FRAME_POINTER] = {"frame pointer", UNSPOOL_RUNG_FRAME_POINTER, UNSPOOL_METHOD_FRAME_POINTER, NULL,
                            .is_guess = true, .is_last_resort = true, .knows_whole_frame = true, .reads_no_code = true},
};

const struct rung_info *ladder_rung(enum rung rung)
{
    return &rungs[MIN(rung, RUNG_FRAME_POINTER)];
}

static struct site *site_at(struct unspool_walker *walker, struct location location)
{
    struct site *site = site_cache_find(&walker->cache, location);
    /* Code that is mapped where there was none leaves the cache as it is. */
    if (!site ||
        (site->code == CODE_ABSENT && space_code_at(walker->space, location.at.address, NULL) != CODE_ABSENT)) {
        site = site_cache_add(&walker->cache, location);
        site->code = (uint8_t)space_code_at(walker->space, location_lookup_address(location), NULL);
        /* A trampoline is returned to without a call, so it may be the first thing in its mapping. */
        if (site->code == CODE_ABSENT)
            site->code = (uint8_t)space_code_at(walker->space, location.at.address, NULL);
        site->is_predicated = location.exact && walker->arch->condition_holds &&
                              code_decode(&walker->code, location.at, &walker->instruction) == STATUS_OK &&
                              (walker->instruction.traits & TRAIT_PREDICATED);
    }
    return site;
}

struct site *ladder_site(struct unspool_walker *walker, struct location location)
{
    /* The flags matter only at a predicated instruction, so elsewhere one site serves for all of their values. */
    struct location plain = location;
    plain.at.mode &= ~(uint32_t)(MODE_CONDITION_KNOWN | 15 << MODE_CONDITION_SHIFT);
    struct site *site = site_at(walker, plain);
    return site->is_predicated ? site_at(walker, location) : site;
}

/* A return or a call whose pointer fails authentication faults with the signature still in the pc. */
struct location ladder_interrupted_at(struct unspool_walker *walker, const struct unspool_registers *registers)
{
    struct code_point at = arch_interrupted_at(walker->arch, registers);
    uint64_t plain =
        walker->arch->code_pointer ? arch_code_pointer(walker->arch, at.address, at.mode).address : at.address;
    if (plain != at.address && space_code_at(walker->space, plain, NULL) == CODE_PRESENT)
        at.address = plain;
    return (struct location){at, true};
}

static bool is_in_scope(enum rung_scope scope, const struct site *site)
{
    if (scope == HOLDS_OUTSIDE_CODE)
        return site->location.exact;
    return site->code != CODE_ABSENT &&
           (scope == HOLDS_ANYWHERE || site->location.exact == (scope == HOLDS_AT_EXACT_PC));
}

static enum status propose(struct unspool_walker *walker, struct site *site, enum rung rung, struct row *row)
{
    const struct rung_info *info = ladder_rung(rung);
    if (info->family && !(info->family & walker->rungs))
        return STATUS_ABSENT;
    if (!info->propose)
        return propose_frame_pointer(walker->arch, site, rung - RUNG_FRAME_POINTER, row);
    return is_in_scope(info->scope, site) ? info->propose(walker, site, row) : STATUS_ABSENT;
}

const struct row *ladder_row(struct unspool_walker *walker, struct site *site, enum rung rung)
{
    if (!(site->asked & BIT(rung))) {
        enum status status = propose(walker, site, rung, &walker->proposed);
        site->status[rung] = (uint8_t)status;
        site->rows[rung] = status == STATUS_OK ? site_cache_keep_row(&walker->cache, &walker->proposed) : 0;
        site->asked |= (uint32_t)BIT(rung);
    }
    return site->rows[rung] ? site_cache_row(&walker->cache, site->rows[rung]) : NULL;
}

bool ladder_is_trampoline(struct unspool_walker *walker, struct site *site)
{
    return ladder_row(walker, site, RUNG_SIGNAL);
}

bool ladder_has_left_stack(struct unspool_walker *walker, struct site *site)
{
    return ladder_row(walker, site, RUNG_OTHER_STACK);
}
