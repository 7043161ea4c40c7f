/* The rungs: each proposes a row for a site from the code and its tables alone. */
#include "unwind/generated/generated.h"
#include "unwind/walk/walker.h"

enum {
    SYSTEM_CALL_LENGTH_LIMIT = 8, /* with a delay slot */
};

static enum status propose_signal(struct unspool_walker *walker, const struct site *site, enum rung rung,
                                  struct row *row)
{
    (void)rung;
    const struct unspool_arch *arch = walker->arch;
    if (!arch->signal_row || code_is_bare_metal(&walker->code) || site->code == CODE_ABSENT)
        return STATUS_ABSENT;
    struct unspool_memory code = code_as_memory(&walker->code);
    return arch->signal_row(arch, &code, site->location.at, row) ? STATUS_OK : STATUS_ABSENT;
}

/* The call has happened and nothing else has. */
static enum status propose_bad_call(struct unspool_walker *walker, const struct site *site, enum rung rung,
                                    struct row *row)
{
    const struct unspool_arch *arch = walker->arch;
    if (!site->location.exact || site->code == CODE_PRESENT)
        return STATUS_ABSENT;
    /* With no memory map, data that happens to decode is known as such only once emulation has made nothing of it. */
    bool may_be_code =
        site->code == CODE_POSSIBLE && code_decode(&walker->code, site->location.at, &walker->instruction) == STATUS_OK;
    if (may_be_code != (rung == RUNG_LIKELY_BAD_CALL))
        return STATUS_ABSENT;
    if (arch->link == REGISTER_NONE)
        row_begin(row, rule_value(arch->sp, arch->address_size), rule_saved(BASE_CFA, -arch->address_size), 0);
    else
        row_begin(row, rule_value(arch->sp, 0), rule_value(arch->link, 0), 0);
    return STATUS_OK;
}

static enum status propose_emulated(struct unspool_walker *walker, const struct site *site, enum rung rung,
                                    struct row *row)
{
    struct emulator *emulator = &walker->emulator;
    if (site->code == CODE_ABSENT)
        return STATUS_ABSENT;
    if (rung == RUNG_FROM_START)
        return emulate_from_start(emulator, site->location, row);
    if (rung == RUNG_FOUND_START)
        return emulate_from_found_start(emulator, site->location, row);
    return emulate_forward(emulator, site->location, rung == RUNG_FORWARD ? FORWARD_SURE : FORWARD_ANY, row);
}

/* A table treats a trap handler as a function, and so drops the frame that trapped. */
static enum status propose_trap_handler(struct unspool_walker *walker, const struct site *site, enum rung rung,
                                        struct row *row)
{
    (void)rung;
    if (walker->arch->trap_return_address == REGISTER_NONE || !code_is_bare_metal(&walker->code))
        return STATUS_ABSENT;
    /* One that never returns can be told from a function only by where traps go. */
    struct code_point vector = {walker->trap_vector, 0};
    if (vector.address && emulate_from_call(&walker->emulator, vector, walker->arch->trap_return_address,
                                            site->location, row) == STATUS_OK)
        return STATUS_OK;
    for (enum rung way = RUNG_FROM_START; way <= RUNG_FOUND_START; way++)
        if (propose_emulated(walker, site, way, row) == STATUS_OK)
            return row->flags & ROW_EXCEPTION_FRAME ? STATUS_OK : STATUS_ABSENT;
    return STATUS_ABSENT;
}

static bool follows_system_call(struct unspool_walker *walker, struct code_point at)
{
    for (unsigned length = walker->arch->instruction_alignment; length <= SYSTEM_CALL_LENGTH_LIMIT; length *= 2)
        if (code_decode(&walker->code, (struct code_point){at.address - length, at.mode}, &walker->instruction) ==
                STATUS_OK &&
            walker->instruction.flow == FLOW_SYSTEM_CALL &&
            instruction_end(at.address - length, &walker->instruction) == at.address)
            return true;
    return false;
}

/* A child that has yet to run holds its parent's link register, which any other rung would follow. */
static bool may_be_unstarted_thread(const struct unspool_arch *arch, const struct frame *frame)
{
    return arch->link != REGISTER_NONE && registers_has(&frame->registers, arch->system_call_result) &&
           frame->registers.value[arch->system_call_result] == 0;
}

/* Just after clone the two sides run the same code. The child is the one whose result is zero, or later, the one whose
 * stack leads nowhere. */
static enum status propose_new_thread(struct unspool_walker *walker, const struct site *site, enum rung rung,
                                      struct row *row)
{
    struct emulator *emulator = &walker->emulator;
    if (!site->location.exact || site->code == CODE_ABSENT)
        return STATUS_ABSENT;
    if (rung == RUNG_NEW_THREAD
            ? !emulate_follows_clone(emulator, site->location)
            : !follows_system_call(walker, site->location.at) || !emulate_starts_thread(emulator, site->location))
        return STATUS_ABSENT;
    row_begin(row, rule_undefined(), rule_undefined(), 0);
    return STATUS_OK;
}

/* makecontext plants a return address beneath a coroutine: no call comes before it, and no return after. Generated code
 * is left out, since interpreters push such addresses too. */
static enum status propose_coroutine(struct unspool_walker *walker, const struct site *site, enum rung rung,
                                     struct row *row)
{
    (void)rung;
    const struct unspool_module *module = code_module_at(&walker->code, site->location.at.address);
    struct code_point call;
    if (site->location.exact || !module || module_is_code_list(module) ||
        code_call_before(&walker->code, site->location.at, &call, &walker->instruction) != STATUS_ABSENT ||
        emulate_outlook(&walker->emulator, (struct location){site->location.at, true}) != OUTLOOK_DEAD_END)
        return STATUS_ABSENT;
    row_begin(row, rule_undefined(), rule_undefined(), 0);
    return STATUS_OK;
}

static enum status propose_frame_pointer(struct unspool_walker *walker, const struct site *site, enum rung rung,
                                         struct row *row)
{
    const struct unspool_arch *arch = walker->arch;
    if (rung - RUNG_FRAME_POINTER >= arch->frame_layout_count)
        return STATUS_ABSENT;
    const struct frame_layout *layout = &arch->frame_layouts[rung - RUNG_FRAME_POINTER];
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

static const struct rung_info rungs[] = {
    [RUNG_SIGNAL] = {"signal trampoline", 0, UNSPOOL_METHOD_SIGNAL, .is_firm = true, .propose = propose_signal},
    [RUNG_UNSTARTED_THREAD] = {"thread that has yet to run", UNSPOOL_RUNG_EMULATION, UNSPOOL_METHOD_EMULATION,
                               .applies = may_be_unstarted_thread, .propose = propose_new_thread},
    [RUNG_BAD_CALL] = {"bad call", 0, UNSPOOL_METHOD_BAD_CALL, .is_guess = true, .is_firm = true,
                       .propose = propose_bad_call},
    [RUNG_CFI] = {"cfi", UNSPOOL_RUNG_TABLES, UNSPOOL_METHOD_CFI, .is_firm = true,
                  .if_absent = "no table covers the address", .propose = table_rung_propose},
    [RUNG_EXIDX] = {"exidx", UNSPOOL_RUNG_TABLES, UNSPOOL_METHOD_EXIDX, .is_guess = true,
                    .propose = table_rung_propose},
    [RUNG_EXIDX_INTERRUPTED] = {"exidx, away from a call", UNSPOOL_RUNG_TABLES, UNSPOOL_METHOD_EXIDX, .is_guess = true,
                                .propose = table_rung_propose},
    [RUNG_COROUTINE] = {"start of a coroutine", UNSPOOL_RUNG_EMULATION, UNSPOOL_METHOD_EMULATION,
                        .propose = propose_coroutine},
    [RUNG_TRAP_HANDLER] = {"trap handler", 0, UNSPOOL_METHOD_EXCEPTION, .is_firm = true,
                           .propose = propose_trap_handler},
    [RUNG_CORRECTION] = {"emulation, which proves the table wrong here", UNSPOOL_RUNG_EMULATION,
                         UNSPOOL_METHOD_EMULATION, .is_guess = true, .propose = table_rung_correct},
    [RUNG_FROM_START] = {"emulation from the function's start", UNSPOOL_RUNG_EMULATION, UNSPOOL_METHOD_EMULATION,
                         .is_guess = true, .is_firm = true, .if_absent = "no known start leads here",
                         .propose = propose_emulated},
    [RUNG_FORWARD] = {"emulation on to a return", UNSPOOL_RUNG_EMULATION, UNSPOOL_METHOD_EMULATION, .is_guess = true,
                      .is_firm = true, .if_absent = "no return is sure to follow", .propose = propose_emulated},
    [RUNG_FOUND_START] = {"emulation from a start that was searched for", UNSPOOL_RUNG_EMULATION,
                          UNSPOOL_METHOD_EMULATION, .is_guess = true, .is_firm = true,
                          .if_absent = "no start was found", .propose = propose_emulated},
    [RUNG_FORWARD_UNSURE] = {"emulation on to a likely return", UNSPOOL_RUNG_EMULATION, UNSPOOL_METHOD_EMULATION,
                             .is_guess = true, .propose = propose_emulated},
    [RUNG_NEW_THREAD] = {"new thread", UNSPOOL_RUNG_EMULATION, UNSPOOL_METHOD_EMULATION, .propose = propose_new_thread},
    [RUNG_LIKELY_BAD_CALL] = {"likely bad call", 0, UNSPOOL_METHOD_BAD_CALL, .is_guess = true,
                              .propose = propose_bad_call},
    [RUNG_FRAME_POINTER] = {"frame pointer", UNSPOOL_RUNG_FRAME_POINTER, UNSPOOL_METHOD_FRAME_POINTER, .is_guess = true,
                            .propose = propose_frame_pointer},
};

const struct rung_info *ladder_rung(enum rung rung)
{
    return &rungs[MIN(rung, RUNG_FRAME_POINTER)];
}

static struct site *site_at(struct unspool_walker *walker, struct location location)
{
    struct site *site = site_cache_find(&walker->cache, location);
    if (!site) {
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

const struct row *ladder_row(struct unspool_walker *walker, struct site *site, enum rung rung)
{
    if (!(site->asked & BIT(rung))) {
        const struct rung_info *info = ladder_rung(rung);
        bool wanted = !info->family || (info->family & walker->rungs);
        enum status status = wanted ? info->propose(walker, site, rung, &walker->proposed) : STATUS_ABSENT;
        site->status[rung] = (uint8_t)status;
        site->rows[rung] = status == STATUS_OK ? site_cache_keep_row(&walker->cache, &walker->proposed) : 0;
        site->asked |= (uint32_t)BIT(rung);
    }
    return site->rows[rung] ? site_cache_row(&walker->cache, site->rows[rung]) : NULL;
}
