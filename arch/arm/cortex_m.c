/* Crosses the frame that a Cortex-M stacks on entry to an exception, as the v6-M, v7-M and v8-M manuals lay it out. */
#include "arch/arm/cortex_m.h"

/* The bits of EXC_RETURN. Before v8-M, those that concern security are always set. */
enum {
    RETURN_SECURE_HANDLER = 1 << 0,
    RETURN_RESERVED = 1 << 1,
    RETURN_PROCESS_STACK = 1 << 2,
    RETURN_THREAD_MODE = 1 << 3,
    RETURN_NO_FLOAT = 1 << 4,
    RETURN_NO_CALLEE_REGISTERS = 1 << 5,
    RETURN_SECURE_STACK = 1 << 6,
};

enum {
    BASIC_FRAME_SIZE = 32,  /* r0 to r3, r12, lr, pc, xpsr */
    CALLEE_FRAME_SIZE = 40, /* the integrity signature, a reserved word, r4 to r11 */
    FLOAT_FRAME_SIZE = 72,  /* s0 to s15, fpscr, a reserved word */
    SECURE_FLOAT_SIZE = 64, /* s16 to s31 */
    FPCCR_THREAD = 1 << 3,
    FPCCR_TREAT_AS_SECURE = 1 << 26,
    FPCCR_LAZY = 1 << 30,
};

#define RESET_LINK 0xffffffffU
#define EXC_RETURN_PREFIX 0xffffff80U
#define FNC_RETURN 0xfeffffffU
#define INTEGRITY_SIGNATURE 0xfefa125bU

static enum crossing fail(const char **why, const char *sentence)
{
    *why = sentence;
    return CROSSING_FAILED;
}

static bool load_registers(const struct unspool_memory *memory, uint64_t address, const uint8_t numbers[8],
                           struct unspool_registers *registers)
{
    for (unsigned i = 0; i < 8; i++) {
        uint64_t value;
        if (!memory_read_integer(memory, &arch_cortex_m, address + 4 * i, 4, &value))
            return false;
        registers_set(registers, numbers[i], value);
    }
    return true;
}

/* The register that points at the frame. A handler runs on the main stack of its own security state, and `psp` is the
 * process stack of that state. */
static unsigned stack_of(uint32_t link, const struct unspool_registers *registers)
{
    bool secure = link & RETURN_SECURE_STACK, same_state = secure == (bool)(link & RETURN_SECURE_HANDLER);
    bool process = link & RETURN_PROCESS_STACK && link & RETURN_THREAD_MODE;
    unsigned banked = (secure ? CORTEX_M_MSP_SECURE : CORTEX_M_MSP_NONSECURE) + (process ? 1U : 0U);
    if (!same_state)
        return banked;
    if (!process)
        return ARM_SP;
    return registers_has(registers, banked) ? banked : CORTEX_M_PSP;
}

static const char *missing_stack(unsigned stack)
{
    static const char *const sentences[CORTEX_M_REGISTER_COUNT] = {
#define NEEDS(which, name)                                                                                          \
    "the interrupted code ran on the " which " stack, and " name " is not known: give it with --set-register " name \
    "=VALUE"
        [ARM_SP] = "the handler's stack pointer is not known",
        [CORTEX_M_PSP] = NEEDS("process", "psp"),
        [CORTEX_M_MSP_NONSECURE] = NEEDS("non-secure main", "msp_ns"),
        [CORTEX_M_PSP_NONSECURE] = NEEDS("non-secure process", "psp_ns"),
        [CORTEX_M_MSP_SECURE] = NEEDS("secure main", "msp_s"),
        [CORTEX_M_PSP_SECURE] = NEEDS("secure process", "psp_s"),
    };
    return sentences[stack];
}

/* Leaving a security state: its main stack resumes here if the walk comes back to it, and `psp` changes meaning. */
static void leave_state(struct unspool_registers *registers, bool secure)
{
    registers_set(registers, secure ? CORTEX_M_MSP_SECURE : CORTEX_M_MSP_NONSECURE, registers->value[ARM_SP]);
    if (registers_has(registers, CORTEX_M_PSP))
        registers_set(registers, secure ? CORTEX_M_PSP_SECURE : CORTEX_M_PSP_NONSECURE, registers->value[CORTEX_M_PSP]);
    registers->known &= ~(BIT(CORTEX_M_PSP) | BIT(CORTEX_M_MSP));
}

static unsigned float_size(const struct unspool_memory *memory, uint32_t link)
{
    uint64_t fpccr;
    if (link & RETURN_NO_FLOAT)
        return 0;
    bool whole_bank = link & RETURN_SECURE_STACK &&
                      memory_read_integer(memory, &arch_cortex_m, CORTEX_M_FPCCR, 4, &fpccr) &&
                      fpccr & FPCCR_TREAT_AS_SECURE;
    return FLOAT_FRAME_SIZE + (whole_bank ? SECURE_FLOAT_SIZE : 0);
}

/* Secure code's r4 to r11 are stacked too before a non-secure handler runs, and stay there through tail chaining. */
static bool has_callee_registers(uint32_t link)
{
    return link & RETURN_SECURE_STACK && !(link & RETURN_SECURE_HANDLER && link & RETURN_NO_CALLEE_REGISTERS);
}

static enum crossing unstack(const struct unspool_memory *memory, uint32_t link, uint64_t frame,
                             struct unspool_registers *registers, const char **why)
{
    static const uint8_t basic[] = {0, 1, 2, 3, 12, ARM_LR, ARM_PC, ARM_STATUS}, callee[] = {4, 5, 6, 7, 8, 9, 10, 11};
    static const char unreadable[] = "the exception frame cannot be read";
    if (has_callee_registers(link)) {
        uint64_t signature;
        if (!memory_read_integer(memory, &arch_cortex_m, frame, 4, &signature) ||
            !load_registers(memory, frame + 8, callee, registers))
            return fail(why, unreadable);
        if ((signature | 1) != INTEGRITY_SIGNATURE)
            return fail(why, "the secure exception frame lacks its integrity signature");
        frame += CALLEE_FRAME_SIZE;
    }
    if (!load_registers(memory, frame, basic, registers))
        return fail(why, unreadable);
    uint64_t xpsr = registers->value[ARM_STATUS];
    if (registers->value[ARM_PC] & 1 || !(xpsr & CORTEX_M_XPSR_EXCEPTION) != (bool)(link & RETURN_THREAD_MODE) ||
        (xpsr == 0 && registers->value[ARM_PC] == 0 && registers->value[ARM_LR] == 0))
        return fail(why, "the stack does not hold the exception frame that the handler's return value describes");
    frame += BASIC_FRAME_SIZE + float_size(memory, link) + (xpsr & CORTEX_M_XPSR_PADDED ? 4 : 0);
    registers_set(registers, ARM_SP, arch_wrap(&arch_cortex_m, frame));
    return CROSSING_DONE;
}

/* With lazy stacking, FPCAR keeps the address of the room that the last extended frame left for s0. */
static bool locate_by_float_state(const struct unspool_memory *memory, uint32_t link, uint64_t *frame)
{
    uint64_t fpccr, fpcar;
    if (link & RETURN_NO_FLOAT || !memory_read_integer(memory, &arch_cortex_m, CORTEX_M_FPCCR, 4, &fpccr) ||
        !(fpccr & FPCCR_LAZY && fpccr & FPCCR_THREAD) ||
        !memory_read_integer(memory, &arch_cortex_m, CORTEX_M_FPCAR, 4, &fpcar))
        return false;
    *frame = fpcar - BASIC_FRAME_SIZE - (has_callee_registers(link) ? CALLEE_FRAME_SIZE : 0);
    return true;
}

enum crossing cortex_m_cross_exception(const struct unspool_memory *memory, struct unspool_registers *registers,
                                       const char **why)
{
    uint32_t link = (uint32_t)registers->value[ARM_PC];
    if (link == RESET_LINK)
        return CROSSING_OUTERMOST;
    if ((link | 1) == FNC_RETURN)
        return fail(why, "secure code called this function, and keeps the return address on its own stack");
    if ((link & EXC_RETURN_PREFIX) != EXC_RETURN_PREFIX || link & RETURN_RESERVED)
        return CROSSING_NONE;
    unsigned stack = stack_of(link, registers);
    uint64_t frame = registers->value[stack];
    if (!registers_has(registers, stack) && !(stack == CORTEX_M_PSP && locate_by_float_state(memory, link, &frame)))
        return fail(why, missing_stack(stack));
    struct unspool_registers interrupted = *registers;
    registers_set(&interrupted, stack, frame);
    if ((bool)(link & RETURN_SECURE_STACK) != (bool)(link & RETURN_SECURE_HANDLER))
        leave_state(&interrupted, link & RETURN_SECURE_HANDLER);
    enum crossing crossing = unstack(memory, link, frame, &interrupted, why);
    if (crossing == CROSSING_DONE)
        *registers = interrupted;
    return crossing;
}
