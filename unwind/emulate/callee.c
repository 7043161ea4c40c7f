/* Summaries of callees. Each depends only on the callee's address and the depth, so it can be cached. */
#include "unwind/emulate/run.h"

#include <string.h>

enum {
    HELPER_LENGTH_LIMIT = 48,
};

/* An import that was never called is not yet bound, so only its name can say that it does not return. These are
 * declared so by the C, POSIX and C++ ABI standards, or by the C library's own headers. */
static bool is_named_never_to_return(const char *name)
{
    static const char names[][28] = {
        "abort",
        "exit",
        "_exit",
        "_Exit",
        "quick_exit",
        "thrd_exit",
        "pthread_exit",
        "longjmp",
        "_longjmp",
        "siglongjmp",
        "__longjmp_chk",
        "err",
        "errx",
        "verr",
        "verrx",
        "__assert",
        "__assert_fail",
        "__assert_perror_fail",
        "__stack_chk_fail",
        "__chk_fail",
        "__fortify_fail",
        "__libc_fatal",
        "__libc_start_main",
        "__pthread_unwind_next",
        "_Unwind_Resume",
        "__cxa_throw",
        "__cxa_rethrow",
        "__cxa_bad_cast",
        "__cxa_bad_typeid",
        "__cxa_call_unexpected",
        "__cxa_call_terminate",
        "__cxa_pure_virtual",
        "__cxa_end_cleanup",
        "_ZSt9terminatev",
        "_ZSt10unexpectedv",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    bool in_std = strncmp(name, "_ZSt", 4) == 0;
    const char *unqualified = in_std ? name + 4 + strspn(name + 4, "0123456789") : name;
    return strncmp(unqualified, "__throw_", in_std ? 8 : SIZE_MAX) == 0 || strncmp(name, "__cxa_throw_", 12) == 0;
}

struct value run_import(struct run *run, struct value target, enum callee_kind *kind)
{
    *kind = CALLEE_UNKNOWN;
    uint64_t slot = ((const struct symbol *)run_item(run, target.symbol))->address;
    struct unspool_module *module = space_module_at(run->emulator->code->space, slot);
    const char *name = module && !target.offset ? module_import_name(module, slot) : NULL;
    if (!name)
        return run_resolve(run, target);
    struct module_function own;
    if (is_named_never_to_return(name))
        *kind = CALLEE_NEVER_RETURNS;
    struct value bound = run_resolve(run, target);
    if (bound.kind == VALUE_CONSTANT &&
        space_module_at(run->emulator->code->space, arch_wrap(run->arch, bound.offset)) != module)
        return bound;
    return module_function_named(module, name, strlen(name), 0, &own) ? run_plus(run, value_constant(own.pointer), 0)
                                                                      : target;
}

/* Goes through a helper's instructions, and runs them if `operate` is set. False if it is no helper. */
static bool follow_helper(struct run *run, struct code_point at, bool operate, struct value *back)
{
    struct instruction *instruction = &run->other_instruction;
    for (unsigned count = 0; count < HELPER_LENGTH_LIMIT; count++) {
        if (code_decode(run->emulator->code, at, instruction) != STATUS_OK ||
            instruction->condition != CONDITION_ALWAYS)
            return false;
        enum flow flow = instruction->flow;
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
    /* A helper answers for its own conduct. */
    struct evidence evidence = run->evidence;
    struct value back = {0};
    follow_helper(run, start, true, &back);
    run->evidence = evidence;
    return back;
}

static struct callee summarize(struct run *caller, struct code_point start, unsigned link, bool goes_deeper)
{
    struct callee unknown = {CALLEE_UNKNOWN, 0};
    struct function function;
    if (caller->emulator->function_at(caller->emulator, start, &function) && function.name &&
        function.start.address == start.address && is_named_never_to_return(function.name))
        return (struct callee){CALLEE_NEVER_RETURNS, 0};
    struct run *run = run_create(caller->emulator, RUN_CALLEE, &(struct function){.start = start, .link = link});
    if (!run)
        return unknown;
    run->depth = caller->depth + 1;
    run_enter_function(run);
    if (follow_helper(run, start, false, NULL)) {
        /* One that moves to another stack, as longjmp does, has nothing to give its caller. */
        run_helper(run, start);
        bool stays = value_based_on(run->state.registers[run->arch->sp], run->arch->sp);
        run->summary.kind = stays ? CALLEE_HELPER : CALLEE_MAY_NOT_RETURN;
    } else if (goes_deeper) {
        run->summary.kind = CALLEE_NEVER_RETURNS;
        run_flow(run, (struct place){start, CONDITION_ALWAYS}, EDGE_PLAIN);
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
        enum callee_kind kind;
        target = run_import(run, target, &kind);
        if (kind == CALLEE_NEVER_RETURNS)
            return (struct callee){kind, 0};
        start = arch_code_pointer(run->arch, target.offset, target_mode);
    }
    if (target.kind != VALUE_CONSTANT)
        return (struct callee){CALLEE_UNKNOWN, 0};

    /* A path that runs off the end of a callee cannot return with its stack balanced, so the callee's own calls need no
     * summaries, except for what they pop. */
    bool goes_deeper = run->depth < (run->arch->callee_pops ? 2U : 1U);
    struct site_cache *cache = run->emulator->cache;
    uint64_t key = memo_mix(site_cache_key(cache, FACT_CALLEE, start), run->depth << 8 | link);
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
