#include "unwind/emulate/engine/memory.h"

#include "base/cursor.h"
#include "unwind/emulate/engine/graph.h"
#include "unwind/emulate/engine/linkage.h"

enum {
    MODULE_REACH = 256 << 20, /* how far from the code a table of its own can be */
    LITERAL_REACH = 4096,     /* the same where no file says what is constant */
    LABEL_REACH = 16 << 10,
    GOT_REACH = 64 << 10,
};

uint32_t run_intern(struct run *run, struct symbol symbol)
{
    uint64_t shape = (uint64_t)symbol.base << 32 | (uint64_t)symbol.count << 16 | (uint64_t)symbol.size << 8 |
                     (uint64_t)symbol.is_signed << 7 | (uint64_t)symbol.made_odd << 6 | (symbol.kind + 8U);
    uint64_t key = memo_mix(memo_mix(0, shape), symbol.address);
    uint32_t place = memo_get(&run->memo, key);
    struct symbol *kept = place ? NULL : ARENA_NEW(run->emulator->scratch, struct symbol, 1);
    if (kept) {
        *kept = symbol;
        place = run_place_of(run, kept);
        memo_put(&run->memo, key, place);
    }
    run->exhausted |= !place || run->memo.full;
    return place;
}

static struct value value_of_symbol(struct run *run, enum value_kind kind, struct symbol symbol)
{
    uint32_t place = run_intern(run, symbol);
    return place ? (struct value){.kind = (uint8_t)kind, .symbol = place} : (struct value){0};
}

struct value run_new_value(struct run *run, struct symbol symbol)
{
    return value_of_symbol(run, VALUE_SYMBOLIC, symbol);
}

struct value run_fresh_base(struct run *run, uint64_t address)
{
    return run_new_value(run, (struct symbol){.kind = SYMBOL_FRESH, .address = address});
}

static bool is_fresh(const struct run *run, uint32_t symbol)
{
    return symbol >= REGISTER_LIMIT && run_symbol(run, symbol)->kind == SYMBOL_FRESH;
}

struct value run_landed_value(struct run *run, unsigned reg)
{
    return run_new_value(run, (struct symbol){.kind = SYMBOL_LANDED, .base = reg});
}

static bool is_landed(const struct run *run, struct value value)
{
    return run_symbol_of(run, value, SYMBOL_LANDED) && !value.offset;
}

bool run_is_on_stack(const struct run *run, struct value value)
{
    const struct unspool_arch *arch = run->arch;
    if (value.kind != VALUE_SYMBOLIC)
        return false;
    if (value.symbol == arch->sp || value_based_on(run_sp(run), value.symbol) || is_fresh(run, value.symbol))
        return true;
    for (unsigned i = 0; run->kind == RUN_FORWARD && i < arch->frame_layout_count; i++)
        if (value.symbol == arch->frame_layouts[i].frame_pointer)
            return true;
    return false;
}

/* Distances do not wrap, or a small negative number would be near any code at a low address. */
static bool is_within(const struct run *run, uint64_t address, uint64_t reach)
{
    address = arch_wrap(run->arch, address);
    return MAX(address, run->address) - MIN(address, run->address) < reach;
}

bool run_is_near_code(const struct run *run, uint64_t constant)
{
    if (!run->module)
        return is_within(run, constant, LITERAL_REACH);
    const struct module_layout *layout = module_layout(run->module);
    return is_within(run, constant, MODULE_REACH) &&
           (!layout->segment_count || arch_wrap(run->arch, constant) >= layout->segments[0].range.start);
}

static const struct module_segment *segment_holding(const struct unspool_module *module, uint64_t address,
                                                    unsigned size)
{
    const struct module_segment *segment = module_segment_at(module, address);
    return segment && size <= segment->range.end - address ? segment : NULL;
}

static bool read_integer(struct run *run, struct unspool_memory memory, uint64_t address, unsigned size, bool is_signed,
                         uint64_t *result)
{
    if (!memory_read_integer(&memory, run->arch, address, size, result))
        return false;
    if (is_signed || size == run->arch->address_size)
        *result = (uint64_t)sign_extend(*result, size * 8);
    return true;
}

static bool is_constant(const struct run *run, uint64_t address, unsigned size)
{
    const struct unspool_module *module = code_module_at(run->emulator->code, address);
    if (!module)
        return !run->module && is_within(run, address, LITERAL_REACH);
    const struct module_layout *layout = module_layout(module);
    const struct module_segment *segment = segment_holding(module, address, size);
    /* Firmware and some PLTs put code and variables in one segment. */
    return segment && (!(segment->permissions & UNSPOOL_WRITE) ||
                       ((segment->permissions & UNSPOOL_EXECUTE) && range_holds(layout->text, address) &&
                        is_within(run, address, LITERAL_REACH)));
}

static bool is_linked(const struct run *run, uint64_t address, unsigned size)
{
    struct unspool_module *module = code_module_at(run->emulator->code, address);
    const struct module_layout *layout = module ? module_layout(module) : NULL;
    if (!layout || !segment_holding(module, address, size))
        return false;
    bool by_global_pointer =
        run->arch->global_pointer != REGISTER_NONE && layout->got && address - layout->got < GOT_REACH;
    return by_global_pointer || range_holds(layout->relro, address) ||
           address == linkage_resolver_slot(run->arch, module) || module_import_name(module, address) ||
           module_is_got_slot(module, address);
}

bool run_read_fixed(struct run *run, uint64_t address, unsigned size, bool is_signed, uint64_t *result)
{
    address = arch_wrap(run->arch, address);
    if (is_constant(run, address, size))
        return read_integer(run, code_as_memory(run->emulator->code), address, size, is_signed, result);
    /* Where the GOT is executable, reading it as code would give the file's words. */
    return is_linked(run, address, size) &&
           read_integer(run, *run->emulator->code->memory, address, size, is_signed, result);
}

struct value run_resolve(struct run *run, struct value value)
{
    uint64_t word;
    if (value.kind != VALUE_GLOBAL)
        return value;
    const struct symbol *global = run_symbol(run, value.symbol);
    if (!run_read_fixed(run, global->address, run->arch->address_size, false, &word) || word == 0)
        return value;
    return run_plus(run, value_constant(word), value.offset);
}

static struct value load_fixed_address(struct run *run, uint64_t address, unsigned size, bool is_signed)
{
    uint64_t constant;
    /* Only a literal pool can hold a frame's size, and reading other constants would touch pages for nothing. */
    if (size <= 8 && is_within(run, address, 16 * LITERAL_REACH) && is_constant(run, address, size) &&
        read_integer(run, code_as_memory(run->emulator->code), address, size, is_signed, &constant)) {
        for (unsigned i = 0; i < size && !run->stop_key; i += run->arch->instruction_alignment)
            run_mark(run, address + i, TAG_DATA);
        return value_constant(constant);
    }
    if (size != run->arch->address_size)
        return (struct value){0};
    return value_of_symbol(run, VALUE_GLOBAL, (struct symbol){.kind = SYMBOL_GLOBAL, .address = address});
}

static struct value load_stack(struct run *run, struct value address)
{
    const struct slot *slot = state_find_slot(&run->state, address.symbol, (int64_t)address.offset);
    if (slot)
        return slot->value;
    /* What a function finds above its entry SP is arguments. From further in, it is also what was saved. */
    if (run->kind != RUN_FORWARD || is_fresh(run, address.symbol))
        return (struct value){0};
    return value_of_symbol(run, VALUE_SYMBOLIC,
                           (struct symbol){.kind = SYMBOL_LOADED, .base = address.symbol, .address = address.offset});
}

/* A table of bytes may pick the entry of a second table, which is then as long as the largest byte says. */
static uint16_t count_picked_by(struct run *run, const struct symbol *picker)
{
    uint64_t largest = 0, byte;
    for (unsigned i = 0; i < picker->count; i++) {
        if (!run_read_fixed(run, picker->address + i, 1, false, &byte))
            return 0;
        largest = MAX(largest, byte);
    }
    return picker->count ? (uint16_t)(largest + 1) : 0;
}

struct value run_load(struct run *run, struct value address, unsigned size, bool is_signed)
{
    if (address.kind == VALUE_CONSTANT)
        return load_fixed_address(run, arch_wrap(run->arch, address.offset), size, is_signed);
    if (address.kind == VALUE_SYMBOLIC && size == run->arch->address_size)
        return load_stack(run, address);
    const struct symbol *picker =
        address.kind == VALUE_ENTRY && address.symbol ? run_symbol(run, address.symbol) : NULL;
    if (picker && (picker->size != 1 || BIT(address.shift) != size || size < 4))
        picker = NULL;
    if ((address.kind != VALUE_INDEX && !picker) || size > 8)
        return (struct value){0};
    if (!run_is_near_code(run, address.offset) || (address.shift && BIT(address.shift) != size))
        return (struct value){.kind = VALUE_ENTRY};
    uint16_t bound = run->state.history.bound;
    uint16_t count = address.count && (!bound || address.count < bound) ? address.count : bound;
    if (picker)
        count = count_picked_by(run, picker);
    return value_of_symbol(run, VALUE_ENTRY,
                           (struct symbol){.kind = SYMBOL_TABLE,
                                           .address = arch_wrap(run->arch, address.offset),
                                           .count = count,
                                           .size = (uint8_t)size,
                                           .is_signed = is_signed});
}

/* A caller's register, the return address, or a way back to the frame. */
static bool is_precious(const struct run *run, struct value value)
{
    const struct unspool_arch *arch = run->arch;
    if (value.kind != VALUE_SYMBOLIC)
        return false;
    return value.symbol >= REGISTER_LIMIT || (BIT(value.symbol) & (arch->preserved | BIT(arch->sp) | BIT(arch->pc) |
                                                                   BIT(arch->link) | BIT(run->function.link)));
}

static bool make_room_for_slot(struct run *run)
{
    struct state *state = &run->state;
    for (unsigned i = state->slot_count; state->slot_count == SLOT_LIMIT && i-- > 0;)
        if (!is_precious(run, state->slots[i].value) || state->slots[i].value.offset)
            state_remove_slot(state, i);
    return state->slot_count < SLOT_LIMIT;
}

/* Going forward, a word with no slot is taken to be unchanged, so even an unknown value needs one. And any register may
 * then be a frame's base, so a save through it is known by what it stores. */
static bool needs_slot(const struct run *run, struct value address, struct value value)
{
    if (run_symbol_of(run, address, SYMBOL_INDEXED))
        return value_based_on(value, run->arch->sp);
    if (run->kind != RUN_FORWARD)
        return value.kind != VALUE_UNKNOWN && run_is_on_stack(run, address);
    bool may_be_frame = address.symbol < REGISTER_LIMIT && (run->arch->preserved & BIT(address.symbol));
    return run_is_on_stack(run, address) || (value_is_some_initial(value) && (may_be_frame || is_precious(run, value)));
}

/* PowerPC can store its link only by way of r0, which a run from the middle of a prologue finds set. */
static bool may_hold_link(const struct run *run, unsigned reg)
{
    const struct unspool_arch *arch = run->arch;
    return run->kind == RUN_FORWARD && arch->frame_layout_count && arch->frame_layouts->back_chain && reg == 0;
}

static void note_early_save(struct run *run, struct value address, struct value value)
{
    struct history *history = &run->state.history;
    bool may_be_link = may_hold_link(run, value.symbol);
    history->stored |=
        (may_be_link ? BIT(run->arch->link) : 0) | (needs_slot(run, address, value) ? BIT(value.symbol) : 0);
    if (run->kind == RUN_FORWARD && !run_is_on_stack(run, address) &&
        (is_precious(run, value) ||
         (may_be_link && (int64_t)address.offset == run->arch->frame_layouts->return_offset)))
        history->marks |= MARK_SAVED_BY_OTHER_BASE;
}

/* Where arguments are pushed, such a word is more likely a pointer to a function. */
static bool is_label_at_top(const struct run *run, struct value address, struct value value)
{
    return value.kind == VALUE_CONSTANT && !run->arch->callee_pops && !instruction_is_call(&run->instruction) &&
           value.offset - run->address < LABEL_REACH && value_based_on(run_sp(run), address.symbol) &&
           run_sp(run).offset - address.offset <= run->arch->address_size;
}

void run_store(struct run *run, struct value address, unsigned size, struct value value)
{
    struct state *state = &run->state;
    int64_t offset = (int64_t)address.offset;
    int64_t word = run->arch->address_size;
    if (address.kind != VALUE_SYMBOLIC || offset != (int32_t)offset)
        return;
    for (unsigned i = state->slot_count; i-- > 0;) {
        const struct slot *slot = &state->slots[i];
        if (slot->base != address.symbol || slot->offset >= offset + size || offset >= slot->offset + word)
            continue;
        if (run->before_trial && is_landed(run, value) &&
            value_is_initial(slot->value, run_symbol(run, value.symbol)->base))
            run->resaved |= BIT(slot->value.symbol);
        state_remove_slot(state, i);
    }
    if (size != word)
        return;
    if (value_is_some_initial(value) && !(state->history.marks & MARK_HAS_CALLED))
        note_early_save(run, address, value);
    run->pushes_label |= is_label_at_top(run, address, value);
    if (needs_slot(run, address, value) && make_room_for_slot(run))
        state->slots[state->slot_count++] = (struct slot){address.symbol, (int32_t)offset, value};
}

void run_drop_slots_beyond(struct run *run, unsigned margin)
{
    for (unsigned i = run->state.slot_count; i-- > 0;)
        if (state_slot_is_beyond(&run->state, run->arch, &run->state.slots[i], margin))
            state_remove_slot(&run->state, i);
}

/* A callee may change a local through a pointer. It leaves saved registers alone, and spilled table addresses. */
void run_drop_exposed_slots(struct run *run)
{
    for (unsigned i = run->state.slot_count; i-- > 0;) {
        struct value value = run->state.slots[i].value;
        bool is_address = value.kind == VALUE_CONSTANT && run_is_near_code(run, value.offset);
        if (value.kind == VALUE_SYMBOLIC || is_address)
            continue;
        /* Going forward, a word with no slot would pass for what was there at the start. */
        if (run->kind == RUN_FORWARD)
            run->state.slots[i].value = (struct value){0};
        else
            state_remove_slot(&run->state, i);
    }
}
