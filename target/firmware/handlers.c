#include "target/firmware/handlers.h"

#include "arch/arm/cortex_m.h"
#include "target/firmware/process_stack.h"
#include "target/firmware/resume.h"
#include "target/firmware/rtos.h"
#include "unwind/modules/module.h"

enum {
    STACKED_R12 = 16,
    STACKED_LR = 20,
    STACKED_PC = 24,
    STACKED_XPSR = 28,
    BASIC_FRAME_SIZE = 32,
    FLOAT_FRAME_SIZE = 72,
    XPSR_RESERVED = 0x00f00000,
    RETURN_NO_FLOAT = 1 << 4,
    SEARCH_LIMIT = 64 << 10, /* bytes of a task's stack */
    TRIAL_LIMIT = 64,
    HANDLER_FRAME_LIMIT = 64,
};

#define RETURN_TO_HANDLER 0xfffffff1U
#define RETURN_TO_MAIN 0xfffffff9U
#define RETURN_TO_PROCESS 0xfffffffdU

static bool read_word(const struct firmware *firmware, uint64_t address, uint64_t *value)
{
    return memory_read_integer(space_memory(target_space(firmware->target)), firmware->arch, address, 4, value);
}

static bool is_code(const struct firmware *firmware, uint64_t address)
{
    return space_code_at(target_space(firmware->target), address, NULL) ==
           (firmware->exe ? CODE_PRESENT : CODE_POSSIBLE);
}

/* A wild jump leaves a pc outside the code, but then the link register is sound. */
static bool looks_like_frame(const struct firmware *firmware, uint64_t address, uint64_t *xpsr)
{
    uint64_t pc, lr;
    return read_word(firmware, address + STACKED_XPSR, xpsr) && *xpsr & CORTEX_M_XPSR_THUMB &&
           !(*xpsr & XPSR_RESERVED) && read_word(firmware, address + STACKED_PC, &pc) && pc % 2 == 0 &&
           read_word(firmware, address + STACKED_LR, &lr) &&
           (is_code(firmware, pc) || (lr % 2 && is_code(firmware, lr)));
}

static bool reaches_root(const struct firmware *firmware, const struct unspool_registers *registers)
{
    AUTO_SURVEY struct survey survey = survey_stack(firmware, registers);
    return survey.end == UNSPOOL_END_OUTERMOST && !survey_last(&survey)->exception;
}

static bool add_bridge(struct firmware *firmware, const struct survey_frame *from, const struct unspool_registers *to)
{
    return bridges_add(&firmware->bridges, &(struct bridge){from->frame.pc, from->frame.sp, *to, NULL});
}

static bool cross(const struct firmware *firmware, struct unspool_registers *registers, uint32_t exc_return)
{
    const char *why;
    registers_set(registers, ARM_PC, exc_return);
    return cortex_m_cross_exception(space_memory(target_space(firmware->target)), registers, &why) == CROSSING_DONE;
}

/* With lazy stacking, FPCAR keeps the address of the room that was left in the frame for s0. */
static uint32_t with_frame_type(const struct firmware *firmware, uint32_t exc_return, uint64_t frame)
{
    return firmware_status(firmware, CORTEX_M_FPCAR) == frame + BASIC_FRAME_SIZE
               ? exc_return & ~(uint32_t)RETURN_NO_FLOAT
               : exc_return;
}

static bool runs_tasks(const struct firmware *firmware, unsigned exception)
{
    return firmware->rtos ? exception == CORTEX_M_PENDSV || rtos_running(firmware->rtos, 0)
                          : switches_process_stacks(firmware);
}

/* The frame lies just above the handler's part of the main stack, or else on the process stack. A kernel starts its
 * first task by an exception, and that frame stays on the main stack for ever. 0 if there is no telling. */
static uint32_t infer_exc_return(const struct firmware *firmware, const struct unspool_registers *entry,
                                 unsigned exception)
{
    uint64_t xpsr, sp = entry->value[ARM_SP], psp = entry->value[CORTEX_M_PSP];
    if (!registers_has(entry, ARM_SP))
        return 0;
    bool is_on_main = looks_like_frame(firmware, sp, &xpsr);
    if (is_on_main && xpsr & CORTEX_M_XPSR_EXCEPTION)
        return with_frame_type(firmware, RETURN_TO_HANDLER, sp);
    bool is_starting = firmware->rtos && !runs_tasks(firmware, exception);
    if (!(is_on_main && is_starting) && registers_has(entry, CORTEX_M_PSP) && looks_like_frame(firmware, psp, &xpsr))
        return with_frame_type(firmware, RETURN_TO_PROCESS, psp);
    return is_on_main && !runs_tasks(firmware, exception) ? with_frame_type(firmware, RETURN_TO_MAIN, sp) : 0;
}

static struct unspool_registers registers_at_entry(const struct survey_frame *handler, struct handler_entry entry)
{
    struct unspool_registers registers = handler->registers;
    registers.known &= ~((uint64_t)entry.written | BIT(ARM_SP)) | BIT(CORTEX_M_PSP);
    if (entry.sp)
        registers_set(&registers, ARM_SP, entry.sp);
    return registers;
}

/* A context switch keeps EXC_RETURN with each task, and running on to its return shows what it resumes. A handler that
 * never returns need not keep it at all. */
static bool bridge_lost_return(struct firmware *firmware, const struct survey_frame *handler,
                               struct handler_entry entry, bool is_innermost)
{
    static const char why[] = "the handler has overwritten EXC_RETURN, and its frame was not found: give "
                              "--set-register psp=VALUE or exc_return=VALUE";
    struct unspool_space *space = target_space(firmware->target);
    struct unspool_registers registers, state = handler->registers;
    if (!handler->frame.exact_pc)
        state.known &= ~BIT(ARM_STATUS);
    if (resume_from_trap(space, space_memory(space), &state, &registers))
        return add_bridge(firmware, handler, &registers);
    registers = registers_at_entry(handler, entry);
    uint32_t exc_return = is_innermost && chip_registers_has(&firmware->given, CHIP_EXC_RETURN)
                              ? (uint32_t)firmware->given.value[CHIP_EXC_RETURN]
                              : infer_exc_return(firmware, &registers, handler->exception);
    return cross(firmware, &registers, exc_return)
               ? add_bridge(firmware, handler, &registers)
               : bridges_add(&firmware->bridges,
                             &(struct bridge){.pc = handler->frame.pc, .sp = handler->frame.sp, .why_not = why});
}

/* No rung describes this hand-written handler, though it still has its link register. */
static bool bridge_opaque_handler(struct firmware *firmware, const struct survey_frame *handler,
                                  struct handler_entry entry)
{
    struct unspool_registers registers = registers_at_entry(handler, entry);
    return registers_has(&registers, ARM_LR) && cross(firmware, &registers, (uint32_t)registers.value[ARM_LR]) &&
           add_bridge(firmware, handler, &registers);
}

/* What a walk makes of a link register that was overwritten is not to be trusted, even if it went on. */
static bool bridge_lost_returns(struct firmware *firmware, const struct survey *survey)
{
    bool is_innermost = true;
    for (size_t i = 0; i < MIN(survey->frames.count, (size_t)HANDLER_FRAME_LIMIT) && survey->frames.items[i].exception;
         i++) {
        const struct survey_frame *frame = &survey->frames.items[i];
        is_innermost &= frame->frame.method != UNSPOOL_METHOD_EXCEPTION;
        if (bridges_find(&firmware->bridges, frame->frame.pc, frame->frame.sp))
            continue;
        struct handler_entry entry = handler_entry_of(firmware, survey, i);
        if (entry.has_lost_link)
            return bridge_lost_return(firmware, frame, entry, is_innermost);
        if (entry.is_reached && !frame->frame.has_cfa && i + 1 == survey->frames.count)
            return bridge_opaque_handler(firmware, frame, entry);
    }
    return false;
}

/* If the walk finds psp by itself, the target below must know of that stack too. */
static bool supply_psp(struct firmware *firmware, const struct survey *survey, struct unspool_registers *registers)
{
    const struct survey_frame *last = survey_last(survey);
    if (registers_has(registers, CORTEX_M_PSP))
        return false;
    uint64_t psp = registers_has(&last->registers, CORTEX_M_PSP) ? last->registers.value[CORTEX_M_PSP]
                   : last->exception                             ? process_stack_in_handlers(firmware, survey)
                                                                 : 0;
    if (!psp)
        return false;
    registers_set(registers, CORTEX_M_PSP, psp);
    firmware->bridges.count = 0;
    return true;
}

void handlers_bridge(struct firmware *firmware, struct unspool_registers *registers)
{
    for (bool has_changed = firmware->arch == &arch_cortex_m && cortex_m_exception(registers); has_changed;) {
        AUTO_SURVEY struct survey survey = survey_stack(firmware, registers);
        const struct survey_frame *last = survey_last(&survey);
        if (!last)
            return;
        has_changed = supply_psp(firmware, &survey, registers) || bridge_lost_returns(firmware, &survey);
    }
}

/* A handler that has only just begun, or that does nothing, still has the registers that were stacked. */
static bool has_same_scratch(const struct firmware *firmware, const struct unspool_registers *registers, uint64_t frame)
{
    for (unsigned i = 0; i <= STACKED_R12 / 4; i++) {
        unsigned reg = i < 4 ? i : 12;
        uint64_t value;
        if (!registers_has(registers, reg) || !read_word(firmware, frame + 4 * i, &value) ||
            value != registers->value[reg])
            return false;
    }
    return true;
}

static bool leads_to_root(struct firmware *firmware, struct unspool_registers registers, uint64_t psp,
                          struct range stack)
{
    struct bridges before = firmware->bridges;
    registers_set(&registers, CORTEX_M_PSP, psp);
    firmware->bridges.count = 0;
    handlers_bridge(firmware, &registers);
    AUTO_SURVEY struct survey survey = survey_stack(firmware, &registers);
    firmware->bridges = before;
    return survey.end == UNSPOOL_END_OUTERMOST && !survey_last(&survey)->exception &&
           survey_last(&survey)->frame.sp - stack.start <= stack.end - stack.start;
}

/* The stack also holds the frames of earlier exceptions. Most no longer lead anywhere. */
void handlers_search_stack(struct firmware *firmware, struct unspool_registers *registers, struct range stack)
{
    if (firmware->arch != &arch_cortex_m || !cortex_m_exception(registers) || registers_has(registers, CORTEX_M_PSP) ||
        stack.end - stack.start > SEARCH_LIMIT || reaches_root(firmware, registers))
        return;
    uint64_t found[2] = {0}, xpsr;
    unsigned counts[2] = {0}, trials = 0; /* of all that lead to the root, and of those that match the CPU */
    for (uint64_t frame = (stack.start + 3) & ~UINT64_C(3); frame + BASIC_FRAME_SIZE <= stack.end; frame += 4) {
        if (!looks_like_frame(firmware, frame, &xpsr) || xpsr & CORTEX_M_XPSR_EXCEPTION)
            continue;
        if (++trials > TRIAL_LIMIT)
            return;
        if (!leads_to_root(firmware, *registers, frame, stack))
            continue;
        for (unsigned i = 0; i <= has_same_scratch(firmware, registers, frame); i++) {
            found[i] = frame;
            counts[i]++;
        }
    }
    if (counts[0] != 1 && counts[1] != 1)
        return;
    registers_set(registers, CORTEX_M_PSP, found[counts[1] == 1]);
    firmware->bridges.count = 0;
    handlers_bridge(firmware, registers);
}

static bool holds_registers(const struct firmware *firmware, const struct unspool_registers *registers, unsigned stack)
{
    uint64_t frame = registers->value[stack], pc, lr, xpsr;
    return registers_has(registers, stack) && read_word(firmware, frame + STACKED_PC, &pc) &&
           pc == (registers->value[ARM_PC] & ~UINT64_C(1)) && read_word(firmware, frame + STACKED_LR, &lr) &&
           (!registers_has(registers, ARM_LR) || lr == registers->value[ARM_LR]) &&
           looks_like_frame(firmware, frame, &xpsr);
}

/* Where nothing says whether the frame has floating-point state, the size that leads to a root is taken. */
static void pass_frame(const struct firmware *firmware, struct unspool_registers *registers, uint64_t frame)
{
    uint64_t xpsr = 0;
    bool is_given = chip_registers_has(&firmware->given, CHIP_EXC_RETURN);
    uint64_t exc_return =
        is_given ? firmware->given.value[CHIP_EXC_RETURN] : with_frame_type(firmware, RETURN_TO_MAIN, frame);
    if (read_word(firmware, frame + STACKED_XPSR, &xpsr))
        registers_set(registers, ARM_STATUS, xpsr);
    registers_set(registers, ARM_SP, frame + BASIC_FRAME_SIZE + (xpsr & CORTEX_M_XPSR_PADDED ? 4 : 0));
    struct unspool_registers extended = *registers;
    extended.value[ARM_SP] += FLOAT_FRAME_SIZE;
    if (!(exc_return & RETURN_NO_FLOAT) ||
        (!is_given && !reaches_root(firmware, registers) && reaches_root(firmware, &extended)))
        *registers = extended;
}

void handlers_settle_sp(struct firmware *firmware, struct unspool_registers *registers)
{
    static const uint8_t stacks[] = {ARM_SP, CORTEX_M_PSP, CORTEX_M_MSP};
    for (size_t i = 0; i < (registers_has(registers, ARM_SP) ? 1 : COUNT_OF(stacks)); i++) {
        if (holds_registers(firmware, registers, stacks[i])) {
            pass_frame(firmware, registers, registers->value[stacks[i]]);
            return;
        }
    }
    /* These are a handler's own registers, and a handler runs on the main stack. */
    if (!registers_has(registers, ARM_SP) && cortex_m_exception(registers) && registers_has(registers, CORTEX_M_MSP))
        registers_set(registers, ARM_SP, registers->value[CORTEX_M_MSP]);
}
