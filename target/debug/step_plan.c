#include "target/debug/step_plan.h"

#include "arch/abi.h"
#include "arch/execute.h"
#include "unwind/walk/apply.h"

enum {
    ATOMIC_SEQUENCE_LIMIT = 32, /* instructions; the manuals promise progress only to shorter ones */
    PREDICATED_BLOCK_LIMIT = 4,
    LONGEST_TRAP_KIND = 4,
};

struct planner {
    const struct unspool_arch *arch;
    const struct unspool_registers *registers;
    const struct unspool_memory *memory;
    struct step_plan *plan;
    bool is_full;
};

static enum status decode_at(const struct planner *planner, struct code_point at, struct instruction *instruction)
{
    uint8_t bytes[INSTRUCTION_MAX_LENGTH];
    size_t size = planner->memory->read(planner->memory->context, at.address, bytes, sizeof bytes);
    at.mode &= MODE_DECODER_MASK;
    return planner->arch->decode(planner->arch, (struct span){bytes, size}, at, instruction);
}

/* Where control goes on from, past any delay slot. */
static struct code_point after(const struct planner *planner, struct code_point at,
                               const struct instruction *instruction)
{
    return (struct code_point){arch_wrap(planner->arch, at.address + instruction_extent(instruction)),
                               instruction->next_mode};
}

static void add_trap(struct planner *planner, struct code_point at, unsigned kind)
{
    struct step_plan *plan = planner->plan;
    for (size_t i = 0; i < plan->count; i++)
        if (plan->next[i].address == at.address)
            return;
    planner->is_full |= plan->count == STEP_PLAN_LIMIT;
    if (planner->is_full)
        return;
    plan->next[plan->count] = at;
    plan->kinds[plan->count++] = kind;
}

static unsigned kind_of_length(const struct unspool_arch *arch, struct code_point at, size_t length)
{
    for (unsigned kind = 1; kind <= LONGEST_TRAP_KIND; kind++)
        if (arch->breakpoint(arch, kind, at.mode).size == length)
            return kind;
    return 0;
}

/* In an IT block a trap takes on the condition of its place, and may be skipped. So each must be just as long as the
 * instruction that it replaces, and the instruction after it needs one too. */
static void add_stop(struct planner *planner, struct code_point at)
{
    struct instruction instruction;
    at.mode &= MODE_DECODER_MASK;
    for (unsigned i = 0; i < PREDICATED_BLOCK_LIMIT && at.mode != 0; i++) {
        if (decode_at(planner, at, &instruction) != STATUS_OK || !(instruction.traits & TRAIT_PREDICATED) ||
            instruction.next_mode == at.mode)
            break;
        add_trap(planner, at, kind_of_length(planner->arch, at, instruction.length));
        at = after(planner, at, &instruction);
    }
    add_trap(planner, at, 0);
}

/* An interrupted PA-RISC thread already knows its next instruction. */
static bool add_queued_stop(struct planner *planner, const struct unspool_registers *registers, struct code_point at)
{
    if (!(at.mode & (MODE_IN_DELAY_SLOT | MODE_NULLIFIED)))
        return false;
    const struct register_info *queue_back = arch_register_by_name(planner->arch, "pcoqt");
    if (!queue_back || !registers_has(registers, queue_back->number))
        return false;
    add_stop(planner, arch_code_pointer(planner->arch, registers->value[queue_back->number], 0));
    return true;
}

/* A trap inside the sequence would make its store fail for ever, so traps go after the store and at each way out. */
static bool plan_atomic_sequence(struct planner *planner, struct code_point start)
{
    struct code_point at = start, exits[STEP_PLAN_LIMIT];
    size_t exit_count = 0;
    struct instruction instruction;
    for (unsigned i = 0; i < ATOMIC_SEQUENCE_LIMIT && decode_at(planner, at, &instruction) == STATUS_OK; i++) {
        if (instruction.flow == FLOW_JUMP && exit_count < COUNT_OF(exits))
            exits[exit_count++] = (struct code_point){instruction.target, instruction.target_mode};
        else if (instruction.flow != FLOW_NEXT)
            return false;
        at = after(planner, at, &instruction);
        if (!(instruction.traits & TRAIT_STORE_CONDITIONAL))
            continue;
        add_stop(planner, at);
        for (size_t exit = 0; exit < exit_count; exit++)
            if (!range_holds((struct range){start.address, at.address}, exits[exit].address))
                add_stop(planner, exits[exit]);
        return true;
    }
    return false;
}

/* sigreturn goes on from wherever the signal came. */
static void add_signal_return(struct planner *planner, struct code_point at)
{
    const struct unspool_arch *arch = planner->arch;
    struct row row;
    struct frame trampoline = {.registers = *planner->registers, .usable = planner->registers->known}, interrupted;
    uint64_t cfa;
    at.mode &= MODE_DECODER_MASK;
    if (!arch->signal_row || !arch->signal_row(arch, planner->memory, at, &row) ||
        row_apply(arch, &row, planner->memory, &trampoline, &interrupted, &cfa) != STATUS_OK)
        return;
    struct code_point resumed = arch_interrupted_at(arch, &interrupted.registers);
    if (!(resumed.mode & MODE_NULLIFIED) || !add_queued_stop(planner, &interrupted.registers, resumed))
        add_stop(planner, resumed);
}

/* The kernel lends ARM and PA-RISC programs helper routines, in pages that cannot hold a trap. */
static bool is_kernel_helper(const struct planner *planner, uint64_t address)
{
    uint8_t byte;
    return (planner->arch->address_size == 4 && address >= 0xffff0000) ||
           !memory_read(planner->memory, address, &byte, sizeof byte);
}

static void add_branch_target(struct planner *planner, struct code_point at, const struct instruction *instruction,
                              struct code_point target)
{
    const struct unspool_arch *arch = planner->arch;
    if (!is_kernel_helper(planner, target.address))
        add_stop(planner, target);
    else if (instruction->flow == FLOW_CALL || instruction->flow == FLOW_CALL_INDIRECT)
        add_stop(planner, after(planner, at, instruction));
    else if (arch->link != REGISTER_NONE)
        add_stop(planner, arch_code_pointer(arch, planner->registers->value[arch->link], at.mode));
}

static enum status plan_instruction(struct planner *planner, struct code_point at,
                                    const struct instruction *instruction)
{
    struct flow_forecast flow = execute_forecast(planner->arch, instruction, at, planner->memory, planner->registers);
    /* Low halves do not settle a comparison. */
    if (planner->arch->elf_abi->has_wide_registers && instruction->condition > CONDITION_NEVER)
        flow.may_branch = flow.may_go_on = true;
    if (instruction->flow == FLOW_SYSTEM_CALL)
        add_signal_return(planner, at);

    /* A trap on a loop of one branch would keep it from running, so a loop that can end is run to its end. */
    bool loops = flow.may_branch && flow.has_target && flow.target.address == at.address &&
                 instruction->condition != CONDITION_ALWAYS && (instruction->delay != DELAY_NONE || flow.may_go_on);
    if (flow.may_branch && flow.has_target && !loops)
        add_branch_target(planner, at, instruction, flow.target);
    /* A target that cannot be loaded means a fault, which ends the step just as well. */
    if (flow.may_go_on || loops || planner->plan->count == 0)
        add_stop(planner, after(planner, at, instruction));
    return planner->is_full ? STATUS_OVER_BUDGET : STATUS_OK;
}

enum status step_plan_make(const struct unspool_arch *arch, const struct unspool_registers *registers,
                           const struct unspool_memory *memory, struct step_plan *plan)
{
    struct planner planner = {arch, registers, memory, plan, false};
    struct code_point at = arch_interrupted_at(arch, registers);
    struct instruction instruction;
    plan->count = 0;
    if (add_queued_stop(&planner, registers, at))
        return STATUS_OK;
    if (is_kernel_helper(&planner, at.address) && arch->link != REGISTER_NONE) {
        add_stop(&planner, arch_code_pointer(arch, registers->value[arch->link], at.mode));
        return STATUS_OK;
    }
    TRY(decode_at(&planner, at, &instruction));
    if ((instruction.traits & TRAIT_LOAD_LINKED) && plan_atomic_sequence(&planner, at))
        return planner.is_full ? STATUS_OVER_BUDGET : STATUS_OK;
    return plan_instruction(&planner, at, &instruction);
}
