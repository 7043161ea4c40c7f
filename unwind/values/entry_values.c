/* What an argument was when its function was entered, from what the caller recorded of the call and still holds. */
#include "unwind/values/machine.h"

#ifdef HAVE_LIBDWARF
#include <dwarf.h>
#include <stdlib.h>

/* A deep stack asks about the same few calls again and again. */
static struct call_site site_at(struct reading *reading, uint64_t address)
{
    struct call_site *kept = map_get(&reading->sites, address);
    struct call_site site = kept ? *kept : call_site_at(reading->set, address);
    if (!kept && (kept = malloc(sizeof *kept))) {
        *kept = site;
        if (!map_put(&reading->sites, address, kept))
            free(kept);
    }
    return site;
}

static bool is_entered_once(struct reading *reading, uint64_t entry)
{
    static const bool verdicts[] = {false, true};
    const bool *kept = map_get(&reading->entered_once, entry);
    bool verdict = kept ? *kept : function_is_entered_once(reading->set, entry);
    return (kept || map_put(&reading->entered_once, entry, (void *)&verdicts[verdict])) && verdict;
}

static struct span either_block(struct die die, unsigned standard, unsigned gnu)
{
    struct span block = die_attribute(die, standard).block;
    return block.size ? block : die_attribute(die, gnu).block;
}

static bool is_parameter(struct die die, struct parameter parameter)
{
    if (!parameter.is_register) {
        struct attribute which = die_attribute(die, DW_AT_call_parameter);
        which = which.class ? which : die_attribute(die, DW_AT_abstract_origin);
        return which.class && which.number == parameter.key;
    }
    struct cursor location = cursor_make(die_attribute(die, DW_AT_location).block, false);
    uint64_t dwarf;
    return read_register_location(&location, cursor_u8(&location), &dwarf) && !cursor_left(&location) &&
           dwarf == parameter.key;
}

static bool passed_value(const struct activation *caller, struct call_site site, struct parameter parameter,
                         uint64_t *bits)
{
    AUTO_DIE struct die call = call_site_die(site);
    FOR_EACH_CHILD (child, call) {
        if (!is_parameter(child, parameter))
            continue;
        struct span expression = parameter.wants_data
                                     ? either_block(child, DW_AT_call_data_value, DW_AT_GNU_call_site_data_value)
                                     : either_block(child, DW_AT_call_value, DW_AT_GNU_call_site_value);
        return expression_number(caller, site.unit, expression, bits);
    }
    return false;
}

static bool target_of(const struct activation *caller, struct call_site site, uint64_t near, uint64_t *target)
{
    if (call_site_target(caller->reading->set, site, near, target))
        return true;
    AUTO_DIE struct die call = call_site_die(site);
    if (!expression_number(caller, site.unit, either_block(call, DW_AT_call_target, DW_AT_GNU_call_site_target),
                           target))
        return false;
    *target = arch_code_pointer(caller->reading->arch, *target, 0).address;
    return true;
}

/* A function that was left by a jump had given its caller's registers back, but not yet its stack pointer. */
static bool value_through_jumps(const struct activation *callee, const struct activation *caller, struct call_site site,
                                const struct tail_calls *jumps, struct parameter parameter, uint64_t *bits)
{
    struct value_frame frame = {
        .cfa = callee->frame->cfa, .has_cfa = callee->frame->has_cfa, .registers = caller->frame->registers};
    frame.registers.known &= callee->reading->arch->preserved & ~BIT(callee->reading->arch->sp);
    struct activation left[TAIL_CALL_LIMIT];
    if (jumps->has_gap)
        site = (struct call_site){0};
    for (size_t i = jumps->has_gap ? jumps->inner_count : jumps->count; i-- > 0;) {
        left[i] = activation_at(callee->reading, &frame, jumps->sites[i].address);
        left[i].was_left = true;
        left[i].arrival = site;
        left[i].arrived_from = caller;
        site = jumps->sites[i];
        caller = &left[i];
    }
    return passed_value(caller, site, parameter, bits);
}

bool entry_value(const struct activation *activation, struct parameter parameter, uint64_t *bits)
{
    struct reading *reading = activation->reading;
    if (!activation->unit || !(activation->was_left || activation->frame->has_caller) ||
        !is_entered_once(reading, activation->entry))
        return false;
    if (activation->was_left)
        return passed_value(activation->arrived_from, activation->arrival, parameter, bits);
    const struct value_frame *frame = activation->frame + 1;
    struct call_site site = site_at(reading, frame->lookup_pc);
    if (!site.dwarf)
        return false;
    struct activation caller = activation_at(reading, frame, frame->lookup_pc);
    struct tail_calls jumps;
    uint64_t target;
    return target_of(&caller, site, activation->entry, &target) &&
           tail_calls_between(reading->set, target, activation->entry, &jumps) &&
           value_through_jumps(activation, &caller, site, &jumps, parameter, bits);
}
#endif
