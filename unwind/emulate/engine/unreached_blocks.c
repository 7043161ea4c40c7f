#include "unwind/emulate/engine/unreached_blocks.h"

#include "unwind/emulate/engine/abi_checks.h"
#include "unwind/emulate/engine/block.h"
#include "unwind/emulate/engine/call.h"
#include "unwind/emulate/engine/entry.h"
#include "unwind/emulate/engine/graph.h"
#include "unwind/emulate/engine/memory.h"
#include "unwind/emulate/engine/operate.h"

enum {
    TRAILING_REACH = 64 << 10,
    COLD_REACH = 4096,
};

static void resume_from(struct run *run, const struct kept_state *kept)
{
    state_restore(&run->state, run->arch, kept);
    run->state.history = (struct history){0};
}

/* What is known to hold wherever the frame is whole: where things are saved, and which registers point into it. The
 * registers in `unsaved` are taken still to hold their caller's values. */
static void generalize(struct run *run, uint64_t unsaved)
{
    const struct unspool_arch *arch = run->arch;
    struct state *state = &run->state;
    resume_from(run, run->body);
    uint64_t saved = arch->preserved & abi_saved_registers(run);
    uint64_t pointers = BIT(arch->sp) | (arch->frame_layout_count ? 0 : arch->preserved);
    for (unsigned i = 0; i < arch->frame_layout_count; i++)
        pointers |= BIT(arch->frame_layouts[i].frame_pointer);
    for (unsigned reg = 0; reg < arch->register_count; reg++) {
        struct value *value = &state->registers[reg];
        if (unsaved & BIT(reg))
            *value = value_symbolic(reg, 0);
        else if ((pointers & BIT(reg)) && run_is_on_stack(run, *value))
            continue;
        else if (saved & BIT(reg))
            *value = run_landed_value(run, reg);
        else if (!(arch->preserved & BIT(reg)) || !value_is_initial(*value, reg))
            *value = (struct value){0};
    }
    for (unsigned i = state->slot_count; i-- > 0;)
        if (value_is_some_initial(state->slots[i].value) && (unsaved & BIT(state->slots[i].value.symbol)))
            state_remove_slot(state, i);
}

/* A function may save some registers only on the paths that need them. A pad for the other paths then saves them. */
static bool enter_as_landing_pad(struct run *run, struct code_point at)
{
    uint64_t unsaved = 0;
    do {
        generalize(run, unsaved);
        if (run_try_round(run, at))
            return true;
        unsaved |= run->resaved;
    } while (run->resaved && !run->exhausted);
    return false;
}

bool unreached_enter(struct run *run, struct code_point at, bool is_trailing)
{
    if (run_node_at(run, at.address, TAG_CALLED))
        return false;
    uint32_t *first = is_trailing ? &run->first_trailing_round : &run->first_unreached_round;
    *first = *first ? *first : run->round + 1;
    run->first_unreached_round = run->first_unreached_round ? run->first_unreached_round : *first;
    if (run->lost_jump && !run->exhausted) {
        resume_from(run, run->lost_jump);
        if (run_try_round(run, at))
            return true;
    }
    if (run->body && !run->exhausted && enter_as_landing_pad(run, at))
        return true;
    if (is_trailing || !run->lost_frameless_jump || run->exhausted)
        return false;
    run_enter_function(run);
    run_clobber(run,
                arch_all_registers(run->arch) & ~run->arch->preserved & ~BIT(run->arch->sp) & ~BIT(run->function.link));
    return run_try_round(run, at);
}

static bool is_covered(const struct run *run, uint64_t address, const struct instruction *instruction)
{
    if (run_node_at(run, address, CONDITION_ALWAYS) || run_node_at(run, address, TAG_DELAY_SLOT))
        return true;
    return (instruction->traits & TRAIT_PREDICATED) && run_node_at(run, address, instruction->condition);
}

/* Moves `at` to the next instruction before `end` that is neither covered, data nor padding. */
static bool find_unreached(struct run *run, struct code_point *at, uint64_t end, bool stops_at_padding)
{
    const struct instruction *instruction = &run->instruction;
    while (at->address < end && !run->exhausted) {
        if (run_node_at(run, at->address, TAG_DATA) || !run_decode(run, *at, &run->instruction)) {
            at->address += run->arch->instruction_alignment;
            continue;
        }
        if (!is_covered(run, at->address, instruction)) {
            if (!(instruction->traits & (TRAIT_PADDING | TRAIT_UNLIKELY)))
                return true;
            /* Landing pads are not aligned, so padding marks where other code begins. */
            if (stops_at_padding && run_is_padded(run, *at))
                return false;
        }
        *at = (struct code_point){at->address + instruction->length, instruction->next_mode};
    }
    return false;
}

/* Moves `at` past the block that starts there. */
static void skip_block(struct run *run, struct code_point *at, uint64_t end)
{
    const struct instruction *instruction = &run->instruction;
    bool goes_on = true;
    while (goes_on && at->address < end && run_decode(run, *at, &run->instruction) &&
           !is_covered(run, at->address, instruction)) {
        goes_on = instruction->flow == FLOW_NEXT || instruction->condition != CONDITION_ALWAYS;
        *at = (struct code_point){instruction_end(at->address, instruction), instruction->next_mode};
    }
}

bool unreached_enter_next(struct run *run, enum effort effort)
{
    struct code_point *at = &run->unreached_cursor;
    uint64_t end = run->function.end ? run->function.end : run->highest;
    if (run->is_root && !run->function.end)
        return false;
    while (find_unreached(run, at, end, false)) {
        if (unreached_enter(run, *at, false))
            return true;
        uint64_t refused = at->address;
        skip_block(run, at, end);
        at->address = MAX(at->address, refused + run->arch->instruction_alignment);
    }
    if (run->function.end || effort < EFFORT_TRAILING || !find_unreached(run, at, end + TRAILING_REACH, true))
        return false;
    /* The first block that does not fit the frame is the next function. */
    if (unreached_enter(run, *at, true))
        return true;
    at->address = UINT64_MAX;
    return false;
}

void unreached_enter_near(struct run *run, struct location location, const struct function *part)
{
    const struct unspool_arch *arch = run->arch;
    uint64_t goal = location_lookup_address(location);
    struct code_point at = {goal - goal % arch->instruction_alignment, run->function.start.mode};
    while (goal - at.address < COLD_REACH && !run_node_at(run, at.address, CONDITION_ALWAYS))
        at.address -= arch->instruction_alignment;
    const struct node *reached = run_node_at(run, at.address, CONDITION_ALWAYS);
    if (part && (!reached || at.address < part->start.address)) {
        for (at.address = goal; at.address < part->end && !run_node_at(run, at.address, CONDITION_ALWAYS);)
            at.address++;
        reached = run_node_at(run, at.address, CONDITION_ALWAYS);
        at = part->start;
    }
    /* Code that is entered with no frame is a function of its own. */
    if (!reached || value_is_initial(reached->state->registers[arch->sp], arch->sp))
        return;
    /* What this adds depends on the question, so the next question must not find it. */
    run->emulator->kept_key = 0;
    while (find_unreached(run, &at, goal + 1, !part) && unreached_enter(run, at, true))
        continue;
}
