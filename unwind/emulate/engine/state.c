#include "unwind/emulate/engine/state.h"

#include <string.h>

void state_begin(struct state *state, const struct unspool_arch *arch)
{
    memset(state, 0, offsetof(struct state, slots));
    for (unsigned reg = 0; reg < arch->register_count; reg++)
        state->registers[reg] = value_symbolic(reg, 0);
}

static struct slot *kept_slots(const struct kept_state *kept, const struct unspool_arch *arch)
{
    return (struct slot *)(void *)(kept->registers + arch->register_count);
}

struct kept_state *state_keep(const struct state *state, const struct unspool_arch *arch, struct kept_state *kept,
                              struct arena *arena)
{
    size_t registers_size = arch->register_count * sizeof(struct value);
    size_t slots_size = state->slot_count * sizeof(struct slot);
    if (!kept || kept->slot_capacity < state->slot_count) {
        kept = arena_take(arena, 1, sizeof *kept + registers_size + slots_size);
        if (!kept)
            return NULL;
        kept->slot_capacity = state->slot_count;
    }
    kept->history = state->history;
    kept->slot_count = state->slot_count;
    memcpy(kept->registers, state->registers, registers_size);
    memcpy(kept_slots(kept, arch), state->slots, slots_size);
    return kept;
}

void state_restore(struct state *state, const struct unspool_arch *arch, const struct kept_state *kept)
{
    state->history = kept->history;
    state->slot_count = kept->slot_count;
    memcpy(state->registers, kept->registers, arch->register_count * sizeof(struct value));
    memcpy(state->slots, kept_slots(kept, arch), kept->slot_count * sizeof(struct slot));
}

const struct slot *state_find_slot(const struct state *state, uint32_t base, int64_t offset)
{
    for (const struct slot *slot = state->slots; slot < state->slots + state->slot_count; slot++)
        if (slot->offset == offset && slot->base == base)
            return slot;
    return NULL;
}

void state_remove_slot(struct state *state, unsigned index)
{
    state->slot_count--;
    memmove(&state->slots[index], &state->slots[index + 1], (state->slot_count - index) * sizeof(struct slot));
}

bool state_slot_is_beyond(const struct state *state, const struct unspool_arch *arch, const struct slot *slot,
                          unsigned margin)
{
    struct value sp = state->registers[arch->sp];
    if (!value_based_on(sp, slot->base))
        return false;
    int64_t above = (int64_t)((uint64_t)(int64_t)slot->offset - sp.offset);
    return arch->stack_grows_up ? above >= (int64_t)margin : above < -(int64_t)margin;
}

static bool join_history(struct history *kept, const struct history *other)
{
    struct history before = *kept;
    if (memcmp(&kept->comparison, &other->comparison, sizeof kept->comparison) != 0)
        kept->comparison = (struct comparison){0};
    /* A bound only ends the reading of a table, so one that is missing from a path that never gets there is kept. */
    kept->bound = MAX(kept->bound, other->bound);
    kept->marks |= other->marks & MARK_AFTER_CLONE;
    return kept->comparison.flags != before.comparison.flags || kept->marks != before.marks;
}

bool state_join_registers(struct kept_state *kept, const struct unspool_arch *arch, const struct state *state)
{
    bool changed = join_history(&kept->history, &state->history);
    for (unsigned reg = 0; reg < arch->register_count; reg++) {
        if (kept->registers[reg].kind != VALUE_UNKNOWN && !value_equal(kept->registers[reg], state->registers[reg]) &&
            reg != arch->sp) {
            kept->registers[reg] = (struct value){0};
            changed = true;
        }
    }
    return changed;
}

/* Code that moves SP in a loop carries the way back to its frame along, at a fixed distance from SP. */
static bool is_carried(const struct slot *slot, struct value kept_sp, const struct unspool_arch *arch,
                       const struct state *state)
{
    struct value sp = state->registers[arch->sp];
    if (slot->base != kept_sp.symbol || !value_based_on(slot->value, arch->sp))
        return false;
    const struct slot *other = state_find_slot(state, sp.symbol, slot->offset + (int64_t)(sp.offset - kept_sp.offset));
    return other && value_equal(other->value, slot->value);
}

bool state_join(struct kept_state *kept, const struct unspool_arch *arch, const struct state *state, struct value sp)
{
    struct value kept_sp = kept->registers[arch->sp];
    bool differ = !value_equal(kept_sp, state->registers[arch->sp]);
    bool changed = state_join_registers(kept, arch, state) || !value_equal(kept_sp, sp);
    kept->registers[arch->sp] = sp;
    struct slot *slots = kept_slots(kept, arch);
    unsigned count = 0;
    for (unsigned i = 0; i < kept->slot_count; i++) {
        const struct slot *other = &state->slots[count];
        if (count >= state->slot_count || other->offset != slots[i].offset || other->base != slots[i].base)
            other = state_find_slot(state, slots[i].base, slots[i].offset);
        if (differ && is_carried(&slots[i], kept_sp, arch, state))
            slots[count++] =
                (struct slot){sp.symbol, (int32_t)(slots[i].offset - (int64_t)kept_sp.offset), slots[i].value};
        else if (other && value_equal(other->value, slots[i].value) && !(differ && slots[i].base == sp.symbol))
            slots[count++] = slots[i];
    }
    changed |= count != kept->slot_count;
    kept->slot_count = count;
    return changed;
}

bool state_holds_frame(const struct state *state, const struct unspool_arch *arch, uint64_t registers)
{
    FOR_EACH_BIT (reg, registers & arch_all_registers(arch)) {
        const struct value *value = &state->registers[reg];
        if (value_based_on(*value, arch->sp))
            return true;
        for (const struct slot *slot = state->slots; slot < state->slots + state->slot_count; slot++)
            if (value_based_on(*value, slot->base) && value_based_on(slot->value, arch->sp))
                return true;
    }
    return false;
}

static uint64_t whose_initial(struct value value)
{
    return value_is_some_initial(value) ? BIT(value.symbol) : 0;
}

uint64_t state_join_losses(const struct kept_state *kept, const struct unspool_arch *arch, const struct state *state)
{
    uint64_t in_kept = 0;
    uint64_t in_state = 0;
    uint64_t in_both = 0;
    for (unsigned reg = 0; reg < arch->register_count; reg++) {
        in_kept |= whose_initial(kept->registers[reg]);
        in_state |= whose_initial(state->registers[reg]);
        in_both |= whose_initial(kept->registers[reg]) & whose_initial(state->registers[reg]);
    }
    const struct slot *slots = kept_slots(kept, arch);
    for (const struct slot *slot = slots; slot < slots + kept->slot_count; slot++) {
        const struct slot *other = state_find_slot(state, slot->base, slot->offset);
        in_kept |= whose_initial(slot->value);
        in_both |= other ? whose_initial(slot->value) & whose_initial(other->value) : 0;
    }
    for (const struct slot *slot = state->slots; slot < state->slots + state->slot_count; slot++)
        in_state |= whose_initial(slot->value);
    return in_kept & in_state & ~in_both;
}
