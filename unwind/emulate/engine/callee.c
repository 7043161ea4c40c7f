#include "unwind/emulate/engine/callee.h"

#include "unwind/emulate/engine/graph.h"
#include "unwind/emulate/engine/linkage.h"
#include "unwind/emulate/engine/memory.h"
#include "unwind/emulate/engine/operate.h"

enum {
    HELPER_LENGTH_LIMIT = 48,
    SURVEY_DEPTH_LIMIT = 3,
};

/* Goes through a helper's instructions, and runs them if `operate` is set. False if it is no helper. */
static bool follow_helper(struct run *run, struct code_point at, bool operate, struct value *back)
{
    struct instruction *instruction = &run->other_instruction;
    for (unsigned count = 0; count < HELPER_LENGTH_LIMIT; count++) {
        if (code_decode(run->emulator->code, at, instruction) != STATUS_OK ||
            instruction->condition != CONDITION_ALWAYS)
            return false;
        /* A call through the link register that is all of a function returns, and leaves its own address there. */
        bool is_swap = count == 0 && instruction->flow == FLOW_CALL_INDIRECT && instruction->link == run->arch->link &&
                       instruction->operations->reg == REGISTER_TARGET &&
                       instruction->operations->base == run->arch->link;
        enum flow flow = is_swap ? FLOW_RETURN : instruction->flow;
        struct code_point next = {at.address + instruction->length, instruction->next_mode};
        at = flow == FLOW_JUMP ? (struct code_point){instruction->target, instruction->target_mode} : next;
        if (flow != FLOW_NEXT && flow != FLOW_JUMP && flow != FLOW_RETURN)
            return false;
        if (operate) {
            run_operate(run, instruction);
            *back = run->state.registers[REGISTER_TARGET];
            bool has_slot = instruction->delay == DELAY_ALWAYS || instruction->delay == DELAY_IF_TAKEN;
            if (has_slot && code_decode(run->emulator->code, next, instruction) == STATUS_OK)
                run_operate(run, instruction);
        }
        if (flow == FLOW_RETURN)
            return true;
    }
    return false;
}

struct value run_helper(struct run *run, struct code_point start)
{
    /* A helper answers for its own breaches of the ABI. */
    struct evidence evidence = run->evidence;
    struct value back = {0};
    follow_helper(run, start, true, &back);
    run->evidence = evidence;
    return back;
}

struct value run_link_for_profiling_hook(struct run *run)
{
    struct profiling_hook hook = run->arch->profiling_hook;
    if (hook.link_from != REGISTER_NONE)
        return run->state.registers[hook.link_from];
    return run_load(run, run_plus(run, run_sp(run), hook.link_slot), run->arch->address_size, false);
}

static bool may_be_calling_hook(struct run *run)
{
    return run->arch->profiling_hook.name && run->depth == 1 &&
           value_is_initial(run_link_for_profiling_hook(run), run->arch->link);
}

static struct callee summarize(struct run *caller, struct code_point start, unsigned link, bool goes_deeper)
{
    struct callee unknown = {CALLEE_UNKNOWN, 0};
    struct function function;
    bool is_start =
        caller->emulator->function_at(caller->emulator, start, &function) && function.start.address == start.address;
    enum callee_kind named = linkage_kind_by_name(caller->arch, is_start ? function.name : NULL);
    if (named)
        return (struct callee){named, 0};
    struct run *run = run_create(caller->emulator, RUN_CALLEE, &(struct function){.start = start, .link = link});
    if (!run)
        return unknown;
    run->depth = caller->depth + 1;
    run_enter_function(run);
    if (follow_helper(run, start, false, NULL)) {
        /* One that moves to another stack, as longjmp does, has nothing to give its caller. */
        run_helper(run, start);
        bool stays = value_based_on(run_sp(run), run->arch->sp);
        run->summary.kind = stays ? CALLEE_HELPER : CALLEE_MAY_NOT_RETURN;
    } else if (goes_deeper) {
        run->summary.kind = CALLEE_NEVER_RETURNS;
        run_flow_to(run, start, EDGE_PLAIN);
        run_drain(run);
    }
    bool is_complete =
        run->finished || run->summary.kind == CALLEE_FAR_JUMP || (!run->exhausted && !run->evidence.open);
    struct callee summary = run->summary.kind && is_complete ? run->summary : unknown;
    run_destroy(run);
    return summary;
}

struct callee run_callee(struct run *run, struct value target, uint32_t target_mode, unsigned link)
{
    struct code_point start = {arch_wrap(run->arch, target.offset), target_mode};
    bool is_direct = target.kind == VALUE_CONSTANT;
    if (target.kind == VALUE_GLOBAL) {
        enum callee_kind named;
        target = linkage_follow_slot(run, target, &named);
        if (named)
            return (struct callee){named, 0};
        start = arch_code_pointer(run->arch, target.offset, target_mode);
    }
    if (target.kind != VALUE_CONSTANT)
        return (struct callee){CALLEE_UNKNOWN, 0};

    /* A path that runs off the end of a callee cannot return with its stack balanced, so the callee's own calls need no
     * summaries, except for what they pop. */
    bool goes_deeper = run->depth < (run->arch->callee_pops ? 2U : 1U) || may_be_calling_hook(run);
    struct site_cache *cache = run->emulator->cache;
    uint64_t key = memo_mix(site_cache_key(cache, FACT_CALLEE, start), (run->depth << 1 | goes_deeper) << 8 | link);
    uint32_t known = memo_get(&cache->memo, key);
    if (!known) {
        struct callee summary = summarize(run, start, link, goes_deeper);
        known = summary.popped << 8 | summary.kind;
        if (run->emulator->fuel >= 0)
            memo_put(&cache->memo, key, known);
    }
    struct callee callee = {known & 0xff, known >> 8};
    if (callee.kind == CALLEE_HELPER && !is_direct)
        callee.kind = run->arch->callee_pops ? CALLEE_UNKNOWN : CALLEE_RETURNS;
    return callee;
}

bool run_survey_transfer(struct run *run, struct value target)
{
    const struct instruction *instruction = &run->instruction;
    if (instruction->flow == FLOW_RETURN || instruction->flow == FLOW_TRAP)
        return false;
    struct code_point callee = {instruction->target, instruction->target_mode};
    if (instruction->flow == FLOW_CALL)
        run->finished = callee.address != run->function.start.address &&
                        !run_callee_is_self_contained(run, callee, instruction->link);
    else if (instruction->flow != FLOW_JUMP)
        run->finished = instruction->flow != FLOW_JUMP_INDIRECT || target.kind != VALUE_ENTRY || !target.symbol;
    return !run->finished;
}

static bool survey(struct run *caller, struct code_point start, unsigned link)
{
    struct run *run = run_create(caller->emulator, RUN_SURVEY, &(struct function){.start = start, .link = link});
    if (!run)
        return false;
    run->depth = caller->depth + 1;
    run_enter_function(run);
    run_flow_to(run, start, EDGE_PLAIN);
    run_drain(run);
    bool is_self_contained = !run->finished && !run->exhausted && !run->evidence.open;
    run_destroy(run);
    return is_self_contained;
}

bool run_callee_is_self_contained(struct run *run, struct code_point target, unsigned link)
{
    if (run->depth >= SURVEY_DEPTH_LIMIT)
        return false;
    struct site_cache *cache = run->emulator->cache;
    uint64_t key = memo_mix(site_cache_key(cache, FACT_CALLEE, target), RUN_SURVEY << 16 | run->depth << 8 | link);
    uint32_t known = memo_get(&cache->memo, key);
    if (!known) {
        known = 1U + survey(run, target, link);
        if (run->emulator->fuel >= 0)
            memo_put(&cache->memo, key, known);
    }
    return known > 1;
}
