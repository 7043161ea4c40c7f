#include "tests/truth/shadow.h"

#include <err.h>

enum {
    MIPS_T7 = 15,
    MIPS_T9 = 25,
    OTHER_STACK_DISTANCE = 96 << 10, /* no workload uses this much of one stack */
};

static const struct true_frame *top(const struct shadow *shadow)
{
    return shadow->stack.depth ? &shadow->stack.frames[shadow->stack.depth - 1] : NULL;
}

static void push(struct shadow *shadow, uint64_t pc, unsigned flags, const struct machine_state *state)
{
    if (shadow->stack.depth == TRUE_DEPTH_LIMIT)
        errx(1, "the shadow stack is full");
    shadow->stack.frames[shadow->stack.depth++] = (struct true_frame){pc, flags, *state};
}

/* Pushes the caller of the function that `entry` is the first instruction of. */
static void push_caller(struct shadow *shadow, const struct cpu *cpu, uint64_t return_address, unsigned flags,
                        struct machine_state entry)
{
    if (cpu->model->family == FAMILY_X86)
        entry.value[cpu->model->sp] += cpu->word_size;
    push(shadow, return_address, flags, &entry);
}

static bool on_other_stack(uint64_t a, uint64_t b)
{
    return (a > b ? a - b : b - a) > OTHER_STACK_DISTANCE;
}

static bool any_register_holds(const struct cpu *cpu, const struct machine_state *state, uint64_t address)
{
    for (int i = 0; i < CPU_REGISTER_LIMIT; i++)
        if (cpu_address(cpu, state->value[i]) == address)
            return true;
    return false;
}

static void leave_signal_handlers(struct shadow *shadow, const struct cpu *cpu, uint64_t sp)
{
    for (size_t i = shadow->stack.depth; i-- > 1;) {
        if (!(shadow->stack.frames[i].flags & FRAME_TRAMPOLINE))
            continue;
        uint64_t handler = cpu_sp(cpu, &shadow->stack.frames[i].state);
        uint64_t interrupted = cpu_sp(cpu, &shadow->stack.frames[i - 1].state);
        /* An alternate stack may lie just beyond the base of the one that was interrupted. */
        bool is_beyond = cpu_is_inner(cpu, interrupted, handler);
        if (!on_other_stack(sp, handler) &&
            (on_other_stack(handler, interrupted) ||
             cpu_is_inner(cpu, sp, is_beyond ? interrupted / 2 + handler / 2 : interrupted) != is_beyond))
            return;
        shadow->stack.depth = i - 1;
    }
}

/* A jump that is no plain return may be a longjmp or a throw. With SP just where a caller left it, it may as well be a
 * tail call, which still has the return address in a register. */
static void leave_dead_frames(struct shadow *shadow, const struct cpu *cpu, const struct machine_state *state)
{
    uint64_t sp = cpu_sp(cpu, state);
    leave_signal_handlers(shadow, cpu, sp);
    for (const struct true_frame *frame; (frame = top(shadow)); shadow->stack.depth--) {
        uint64_t caller_sp = cpu_sp(cpu, &frame->state);
        if ((frame->flags & (FRAME_TRAMPOLINE | FRAME_INTERRUPTED)) || cpu_is_inner(cpu, sp, caller_sp))
            return;
        if (sp == caller_sp && frame->pc != cpu_pc(cpu, state) && any_register_holds(cpu, state, frame->pc))
            return;
    }
}

/* Recursion can jump to its own return address, so SP must agree as well as the pc. */
static bool is_return(const struct true_frame *frame, const struct cpu *cpu, const struct machine_state *state)
{
    /* An outlined fragment may take stack for its caller, but like any callee it returns through the link. */
    bool is_linked = cpu->model->family == FAMILY_AARCH64 && state->value[cpu->model->links[0]] == cpu_pc(cpu, state);
    return frame && frame->pc == cpu_pc(cpu, state) &&
           (is_linked || (frame->flags & (FRAME_MILLICODE | FRAME_PC_ONLY)) ||
            !cpu_is_inner(cpu, cpu_sp(cpu, state), cpu_sp(cpu, &frame->state)));
}

/* A call can land on its own return address, when a function that never returns happens to come next. MIPS also reads
 * its pc that way, but passes a function its address. */
static bool calls_next_function(const struct cpu *cpu, struct step step, const struct machine_state *after)
{
    return step.kind == STEP_PUSHING_CALL || step.kind == STEP_LINKING_CALL ||
           (cpu->model->family == FAMILY_MIPS && cpu_address(cpu, after->value[MIPS_T9]) == cpu_pc(cpu, after));
}

/* MIPS's lazy stub links only to mark its place. The resolver never returns there: it has the true address in t7. */
static bool enters_lazy_resolver(const struct shadow *shadow, const struct cpu *cpu, const struct machine_state *after)
{
    const struct true_frame *frame = top(shadow);
    return cpu->model->family == FAMILY_MIPS && frame && cpu_address(cpu, after->value[MIPS_T7]) == frame->pc &&
           cpu_sp(cpu, after) == cpu_sp(cpu, &frame->state);
}

/* A call is a transfer that leaves the address after itself in a link register. */
static bool follow_call(struct shadow *shadow, const struct cpu *cpu, struct step step, uint64_t from,
                        const struct machine_state *after, uint64_t top_word)
{
    uint64_t end = step.kind == STEP_PUSHING_CALL ? top_word : from + step.length + step.slot;
    uint64_t pc = cpu_pc(cpu, after);
    if (pc == end ? !calls_next_function(cpu, step, after) : pc == from + step.length)
        return false;
    if (range_holds(cpu->model->gateway, pc) || enters_lazy_resolver(shadow, cpu, after))
        return false;
    /* Thumb-1's switch helpers leave lr pointing at a case, which may follow any jump. */
    if (cpu->model->family == FAMILY_ARM && step.length == 2 && step.kind != STEP_LINKING_CALL)
        return false;
    if (step.kind == STEP_PUSHING_CALL) {
        push_caller(shadow, cpu, end, 0, *after);
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(cpu->model->links); i++) {
        int link = cpu->model->links[i];
        if (link != CPU_NO_REGISTER && cpu_address(cpu, after->value[link]) == end) {
            bool moves_sp = i > 0 && cpu->model->family == FAMILY_RISCV;
            push_caller(shadow, cpu, end, moves_sp ? FRAME_MILLICODE : 0, *after);
            return true;
        }
    }
    return false;
}

static void follow_transfer(struct shadow *shadow, const struct cpu *cpu, struct step step, uint64_t from,
                            const struct machine_state *after, uint64_t top_word)
{
    /* PowerPC's old way to find the GOT is to call a `blrl` that lies just before it. */
    bool returns_and_links =
        cpu->model->family == FAMILY_POWERPC && is_return(top(shadow), cpu, after) && step.kind == STEP_INDIRECT;
    if ((!returns_and_links && follow_call(shadow, cpu, step, from, after, top_word)) || step.kind != STEP_INDIRECT)
        return;
    uint64_t pc = cpu_pc(cpu, after);
    size_t depth = shadow->stack.depth;
    struct landing *landing = &shadow->landings[hash_u64(pc) % COUNT_OF(shadow->landings)];
    if (is_return(top(shadow), cpu, after)) {
        *landing = (struct landing){pc, cpu_sp(cpu, after), --shadow->stack.depth};
        if (cpu->model->family == FAMILY_X86 && top(shadow) && cpu_sp(cpu, &top(shadow)->state) == landing->sp)
            shadow->sigsetjmp_caller = *top(shadow);
    } else if (pc != from + step.length && !range_holds(cpu->model->gateway, pc)) {
        leave_dead_frames(shadow, cpu, after);
    }
    if (shadow->stack.depth == depth || landing->pc != pc || landing->sp != cpu_sp(cpu, after))
        return;
    /* musl's sigsetjmp pops its return address before it calls setjmp, and so is landed in with its caller's SP. */
    if (shadow->stack.depth + 1 == landing->depth && cpu_sp(cpu, &shadow->sigsetjmp_caller.state) == landing->sp)
        shadow->stack.frames[shadow->stack.depth++] = shadow->sigsetjmp_caller;
    /* Where arguments are pushed, setjmp's SP can lie inside the frame of a later callee. */
    shadow->stack.depth = MIN(shadow->stack.depth, landing->depth);
}

void shadow_step(struct shadow *shadow, const struct cpu *cpu, struct step step, const struct machine_state *before,
                 const struct machine_state *after, uint64_t top_word)
{
    uint64_t from = cpu_pc(cpu, before);
    uint64_t pc = cpu_pc(cpu, after);
    const struct true_frame *resumable = shadow_resumable(shadow);
    if (resumable && resumable->pc == pc && cpu_sp(cpu, &resumable->state) == cpu_sp(cpu, after)) {
        shadow->stack.depth--;
    } else if (shadow->in_delay_slot) {
        shadow->in_delay_slot = false;
        follow_transfer(shadow, cpu, shadow->branch, shadow->branch_pc, after, top_word);
    } else if (cpu->model->family == FAMILY_PARISC && pc == from + 4) {
        /* A nullified branch queues nothing. */
        shadow->in_delay_slot = cpu_queued_pc(cpu, after) != pc + 4;
        shadow->branch = step;
        shadow->branch_pc = from;
    } else if (cpu->model->family == FAMILY_MIPS && pc == from + step.length) {
        /* QEMU may stop in a slot, and no register says so. */
        shadow->in_delay_slot = step.slot && (step.kind == STEP_INDIRECT ||
                                              cpu_address(cpu, after->value[cpu->model->links[0]]) == pc + step.slot);
        shadow->branch = step;
        shadow->branch_pc = from;
    } else {
        follow_transfer(shadow, cpu, step, from, after, top_word);
    }
}

void shadow_signal(struct shadow *shadow, const struct cpu *cpu, const struct machine_state *before,
                   const struct machine_state *after, uint64_t top_word, bool at_entry)
{
    int link = cpu->model->links[0];
    uint64_t trampoline = link == CPU_NO_REGISTER ? top_word : cpu_address(cpu, after->value[link]);
    /* MIPS resumes at the branch. */
    bool repeats = shadow->in_delay_slot && cpu->model->family == FAMILY_MIPS;
    shadow->in_delay_slot = false;
    push(shadow, repeats ? shadow->branch_pc : cpu_pc(cpu, before), FRAME_INTERRUPTED, before);
    push_caller(shadow, cpu, trampoline, FRAME_TRAMPOLINE | (at_entry ? 0 : FRAME_PC_ONLY), *after);
}

const struct true_frame *shadow_resumable(const struct shadow *shadow)
{
    const struct true_frame *frame = top(shadow);
    return frame && (frame->flags & FRAME_INTERRUPTED) ? frame : NULL;
}

bool shadow_is_defined(const struct shadow *shadow, const struct cpu *cpu, const struct machine_state *state)
{
    const struct true_frame *frame = top(shadow);
    if (!frame || (frame->flags & (FRAME_INTERRUPTED | FRAME_PC_ONLY)))
        return true;
    uint64_t sp = cpu_sp(cpu, state);
    return !cpu_is_inner(cpu, cpu_sp(cpu, &frame->state), sp) && !on_other_stack(cpu_sp(cpu, &frame->state), sp);
}
