/* The rungs: each proposes a row for a site from the code and its tables alone. */
#include "unwind/tables/tables.h"
#include "unwind/walker.h"

static enum status propose_signal(struct unspool_walker *walker, const struct site *site, enum rung rung,
                                  struct row *row)
{
    (void)rung;
    const struct unspool_arch *arch = walker->arch;
    if (!arch->signal_row || (space_flags(walker->space) & UNSPOOL_SPACE_BARE_METAL) || site->code == CODE_ABSENT)
        return STATUS_ABSENT;
    struct unspool_memory code = code_as_memory(&walker->code);
    return arch->signal_row(arch, &code, site->location.at, row) ? STATUS_OK : STATUS_ABSENT;
}

/* The call has happened and nothing else has. */
static enum status propose_bad_call(struct unspool_walker *walker, const struct site *site, enum rung rung,
                                    struct row *row)
{
    (void)rung;
    const struct unspool_arch *arch = walker->arch;
    if (!site->location.exact || site->code == CODE_PRESENT)
        return STATUS_ABSENT;
    if (site->code == CODE_POSSIBLE && code_decode(&walker->code, site->location.at, &walker->instruction) == STATUS_OK)
        return STATUS_ABSENT;
    if (arch->link == REGISTER_NONE)
        row_begin(row, rule_value(arch->sp, arch->address_size), rule_saved(BASE_CFA, -arch->address_size), 0);
    else
        row_begin(row, rule_value(arch->sp, 0), rule_value(arch->link, 0), 0);
    return STATUS_OK;
}

static enum status propose_table(struct unspool_walker *walker, const struct site *site, enum rung rung,
                                 struct row *row)
{
    struct table_query query = {walker->arch, NULL, walker->code.memory, &walker->scratch,
                                location_lookup_address(site->location)};
    query.module = space_module_at(walker->space, query.address);
    if (!query.module || (rung != RUNG_CFI && site->location.exact != (rung == RUNG_EXIDX_INTERRUPTED)))
        return STATUS_ABSENT;
    size_t mark = walker->scratch.used;
    struct table_extent extent;
    enum status status = rung == RUNG_CFI ? cfi_find_row(&query, row, &extent) : exidx_find_row(&query, row, &extent);
    walker->scratch.used = mark;
    return status;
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
        row_set(row, (unsigned)reg, (struct rule){RULE_UNDEFINED});
    if (!layout->back_chain)
        row_set(row, pointer, rule_saved(BASE_CFA, layout->saved_pointer_offset - layout->cfa_offset));
    return STATUS_OK;
}

static const struct rung_info rungs[] = {
    [RUNG_SIGNAL] = {"signal trampoline", 0, UNSPOOL_METHOD_SIGNAL, .is_firm = true, .propose = propose_signal},
    [RUNG_BAD_CALL] = {"bad call", 0, UNSPOOL_METHOD_BAD_CALL, .is_guess = true, .is_firm = true,
                       .propose = propose_bad_call},
    [RUNG_CFI] = {"cfi", UNSPOOL_RUNG_TABLES, UNSPOOL_METHOD_CFI, .is_firm = true,
                  .if_absent = "no table covers the address", .propose = propose_table},
    [RUNG_EXIDX] = {"exidx", UNSPOOL_RUNG_TABLES, UNSPOOL_METHOD_EXIDX, .is_guess = true, .propose = propose_table},
    [RUNG_EXIDX_INTERRUPTED] = {"exidx, away from a call", UNSPOOL_RUNG_TABLES, UNSPOOL_METHOD_EXIDX, .is_guess = true,
                                .propose = propose_table},
    [RUNG_FRAME_POINTER] = {"frame pointer", UNSPOOL_RUNG_FRAME_POINTER, UNSPOOL_METHOD_FRAME_POINTER, .is_guess = true,
                            .propose = propose_frame_pointer},
};

const struct rung_info *ladder_rung(enum rung rung)
{
    return &rungs[MIN(rung, RUNG_FRAME_POINTER)];
}

struct site *ladder_site(struct unspool_walker *walker, struct location location)
{
    struct site *site = site_cache_find(&walker->cache, location);
    if (!site) {
        site = site_cache_add(&walker->cache, location);
        site->code = (uint8_t)space_code_at(walker->space, location_lookup_address(location), NULL);
        /* A trampoline is returned to without a call, so it may be the first thing in its mapping. */
        if (site->code == CODE_ABSENT)
            site->code = (uint8_t)space_code_at(walker->space, location.at.address, NULL);
    }
    return site;
}

const struct row *ladder_row(struct unspool_walker *walker, struct site *site, enum rung rung)
{
    if (!(site->asked & BIT(rung))) {
        const struct rung_info *info = ladder_rung(rung);
        bool wanted = info->propose && (!info->family || (info->family & walker->rungs));
        enum status status = wanted ? info->propose(walker, site, rung, &walker->proposed) : STATUS_ABSENT;
        site->status[rung] = (uint8_t)status;
        site->rows[rung] = status == STATUS_OK ? site_cache_keep_row(&walker->cache, &walker->proposed) : 0;
        site->asked |= (uint16_t)BIT(rung);
    }
    return site->rows[rung] ? site_cache_row(&walker->cache, site->rows[rung]) : NULL;
}
