#include "target/firmware/fault.h"

#include "arch/aarch64/aarch64.h"
#include "arch/arm/cortex_m.h"
#include "arch/xtensa/xtensa.h"
#include "target/firmware/survey.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    EXCEPTION_HARD_FAULT = 3,
    EXCEPTION_SECURE_FAULT = 7,
    FIRST_ECALL = 8,
    LAST_ECALL = 11,
    CFSR_STACK_LIMIT = 1 << 20,
    HFSR_FORCED = 1 << 30,
};

/* One bit of a status register. Its address register counts only while bit `address_valid` is set too. */
static const struct cause {
    uint32_t status;
    uint8_t bit;
    uint8_t address_valid;
    uint32_t address;
    const char *fault;
    const char *text;
} causes[] = {
    {CORTEX_M_CFSR, 0, 0, 0, "MemManage", "an instruction fetch from memory that may not be executed"},
    {CORTEX_M_CFSR, 1, 7, CORTEX_M_MMFAR, "MemManage", "a data access that the MPU forbids"},
    {CORTEX_M_CFSR, 3, 0, 0, "MemManage", "an MPU violation while returning from an exception"},
    {CORTEX_M_CFSR, 4, 0, 0, "MemManage", "an MPU violation while stacking an exception frame"},
    {CORTEX_M_CFSR, 5, 0, 0, "MemManage", "an MPU violation while saving floating-point state"},
    {CORTEX_M_CFSR, 8, 0, 0, "BusFault", "a bus error on an instruction fetch"},
    {CORTEX_M_CFSR, 9, 15, CORTEX_M_BFAR, "BusFault", "a bus error on a data access"},
    {CORTEX_M_CFSR, 10, 0, 0, "BusFault", "an imprecise bus error, from a store before the interrupted instruction"},
    {CORTEX_M_CFSR, 11, 0, 0, "BusFault", "a bus error while returning from an exception"},
    {CORTEX_M_CFSR, 12, 0, 0, "BusFault", "a bus error while stacking an exception frame"},
    {CORTEX_M_CFSR, 13, 0, 0, "BusFault", "a bus error while saving floating-point state"},
    {CORTEX_M_CFSR, 16, 0, 0, "UsageFault", "an undefined instruction"},
    {CORTEX_M_CFSR, 17, 0, 0, "UsageFault", "a jump to an address without the Thumb bit"},
    {CORTEX_M_CFSR, 18, 0, 0, "UsageFault", "an invalid exception return"},
    {CORTEX_M_CFSR, 19, 0, 0, "UsageFault", "an instruction for an FPU or coprocessor that is off"},
    {CORTEX_M_CFSR, 20, 0, 0, "UsageFault", "a stack overflow past the stack limit register"},
    {CORTEX_M_CFSR, 24, 0, 0, "UsageFault", "an unaligned access"},
    {CORTEX_M_CFSR, 25, 0, 0, "UsageFault", "a division by zero"},
    {CORTEX_M_HFSR, 1, 0, 0, "HardFault", "a bus error while reading the vector table"},
    {CORTEX_M_HFSR, 31, 0, 0, "HardFault", "a breakpoint with no debugger attached"},
    {CORTEX_M_SFSR, 0, 0, 0, "SecureFault", "a call into secure code that missed its entry point"},
    {CORTEX_M_SFSR, 1, 0, 0, "SecureFault", "an exception frame with a bad integrity signature"},
    {CORTEX_M_SFSR, 2, 0, 0, "SecureFault", "an invalid exception return from non-secure code"},
    {CORTEX_M_SFSR, 3, 6, CORTEX_M_SFAR, "SecureFault", "a non-secure access to secure memory"},
    {CORTEX_M_SFSR, 4, 0, 0, "SecureFault", "a plain branch from secure to non-secure code"},
    {CORTEX_M_SFSR, 5, 0, 0, "SecureFault", "a security violation while saving floating-point state"},
    {CORTEX_M_SFSR, 7, 0, 0, "SecureFault", "an error in the lazy saving of floating-point state"},
};

static void add_address(struct buffer *text, struct thread_snapshot *thread, uint64_t address)
{
    buffer_printf(text, " at 0x%" PRIx64, address);
    thread->fault_address = address;
    thread->has_fault_address = true;
}

/* Lists the causes that one register records, and gives the name of the first one's fault. */
static const char *add_causes(const struct firmware *firmware, uint32_t address, struct thread_snapshot *thread,
                              struct buffer *text)
{
    const char *fault = NULL;
    uint32_t status = firmware_status(firmware, address);
    for (const struct cause *cause = causes; cause < causes + COUNT_OF(causes); cause++) {
        if (cause->status != address || !(status & BIT(cause->bit)))
            continue;
        buffer_printf(text, "%s%s", text->size ? ", and " : "", cause->text);
        if (cause->address && status & BIT(cause->address_valid))
            add_address(text, thread, firmware_status(firmware, cause->address));
        fault = fault ? fault : cause->fault;
    }
    return fault;
}

/* These two give whether the chip has faulted. Status bits stay set until software clears them, so outside a fault
 * handler they may be old. */
static bool describe_cortex_m(const struct firmware *firmware, struct thread_snapshot *thread, struct buffer *note)
{
    static const char *const handlers[] = {"HardFault", "MemManage", "BusFault", "UsageFault", "SecureFault"};
    unsigned exception = firmware->exception ? firmware->exception : cortex_m_exception(&thread->registers);
    bool in_handler = exception >= EXCEPTION_HARD_FAULT && exception <= EXCEPTION_SECURE_FAULT;
    AUTO_BUFFER struct buffer text = {0};
    const char *fault = add_causes(firmware, CORTEX_M_CFSR, thread, &text);
    const char *hard_fault = add_causes(firmware, CORTEX_M_HFSR, thread, &text);
    bool forced = firmware_status(firmware, CORTEX_M_HFSR) & HFSR_FORCED;
    if (exception == EXCEPTION_SECURE_FAULT || (forced && !fault))
        fault = add_causes(firmware, CORTEX_M_SFSR, thread, &text);
    if (in_handler && exception == EXCEPTION_HARD_FAULT && forced && fault)
        buffer_printf(note, "HardFault, escalated from a %s: ", fault);
    else if (in_handler)
        buffer_printf(note, "%s: ", handlers[exception - EXCEPTION_HARD_FAULT]);
    else if (text.size)
        buffer_printf(note, "the status registers record a %s: ", fault ? fault : hard_fault);
    buffer_add_string(note, text.size || !in_handler ? buffer_string(&text) : "no status register gives the cause");
    return in_handler;
}

static bool named_value(const struct unspool_arch *arch, const struct thread_snapshot *thread, const char *name,
                        uint64_t *value)
{
    int number = unspool_register_number(arch, name);
    if (number < 0 || !registers_has(&thread->registers, (unsigned)number))
        return false;
    *value = thread->registers.value[number];
    return true;
}

/* mcause outlives its handler, and is zero, like mepc, until the first trap. */
static struct trap_taken last_machine_trap(const struct unspool_arch *arch, const struct thread_snapshot *thread)
{
    struct trap_taken trap = {0};
    uint64_t pc;
    trap.has_cause = named_value(arch, thread, "mcause", &trap.cause) &&
                     (trap.cause || (named_value(arch, thread, "mepc", &pc) && pc));
    trap.has_address = named_value(arch, thread, "mtval", &trap.address);
    return trap;
}

static bool describe_riscv(const struct firmware *firmware, struct thread_snapshot *thread, struct buffer *note)
{
    static const struct {
        const char *text;
        bool has_address;
    } exceptions[] = {
        {"a jump to a misaligned address", true},
        {"an instruction access fault", true},
        {"an illegal instruction", false},
        {"a breakpoint", false},
        {"a misaligned load", true},
        {"a load access fault", true},
        {"a misaligned store", true},
        {"a store access fault", true},
        {"an ecall from user mode", false},
        {"an ecall from supervisor mode", false},
        [11] = {"an ecall from machine mode", false},
        {"an instruction page fault", true},
        {"a load page fault", true},
        [15] = {"a store page fault", true},
    };
    const struct unspool_arch *arch = firmware->arch;
    struct trap_taken trap = firmware->trap.has_cause ? firmware->trap : last_machine_trap(arch, thread);
    uint64_t cause = trap.cause;
    if (!trap.has_cause)
        return false;
    unsigned code = cause & 0xfff; /* with a CLIC, the bits above hold saved state */
    buffer_add_string(note, "the last trap was ");
    if (cause >> (arch->address_size * 8 - 1)) {
        buffer_printf(note, "interrupt %u", code);
    } else if (code >= COUNT_OF(exceptions) || !exceptions[code].text) {
        buffer_printf(note, "exception %u", code);
    } else {
        buffer_add_string(note, exceptions[code].text);
        if (exceptions[code].has_address && trap.has_address)
            add_address(note, thread, trap.address);
    }
    return !(cause >> (arch->address_size * 8 - 1)) && (code < FIRST_ECALL || code > LAST_ECALL);
}

/* The class of an exception is in the top six bits of its syndrome. A call to a higher level is no fault. */
static struct trap_taken classify_syndrome(struct trap_taken trap)
{
    static const struct {
        uint8_t first, last;
        bool has_address;
        const char *text;
    } classes[] = {
        {0x00, 0x00, false, "an undefined instruction"},
        {0x07, 0x07, false, "a floating-point instruction with the FPU off"},
        {0x0d, 0x0d, false, "a branch to an instruction that is no landing pad"},
        {0x0e, 0x0e, false, "an illegal execution state"},
        {0x1c, 0x1c, false, "a pointer that failed authentication"},
        {0x20, 0x21, true, "an instruction abort"},
        {0x22, 0x22, true, "a jump to a misaligned address"},
        {0x24, 0x25, true, "a data abort"},
        {0x26, 0x26, false, "a misaligned stack pointer"},
        {0x2c, 0x2c, false, "a floating-point exception"},
        {0x2f, 0x2f, false, "a system error"},
        {0x3c, 0x3c, false, "a breakpoint"},
    };
    unsigned class = (trap.cause >> 26) & 63;
    for (size_t i = 0; trap.has_cause && i < COUNT_OF(classes); i++)
        if (class >= classes[i].first && class <= classes[i].last)
            return (struct trap_taken){classes[i].text, .has_address = trap.has_address && classes[i].has_address,
                                       .address = trap.address};
    return (struct trap_taken){0};
}

static bool describe_arm(const struct firmware *firmware, struct thread_snapshot *thread, struct buffer *note)
{
    struct trap_taken trap = firmware->trap.name ? firmware->trap : classify_syndrome(firmware->trap);
    if (trap.name)
        buffer_printf(note, "the exception was %s", trap.name);
    if (trap.name && trap.has_address)
        add_address(note, thread, trap.address);
    return trap.name;
}

static bool reported_value(const struct firmware *firmware, const struct thread_snapshot *thread, const char *name,
                           uint64_t *value)
{
    return chip_registers_get(&firmware->given, chip_register_named(firmware->arch, name), value) ||
           named_value(firmware->arch, thread, name, value);
}

/* EXCCAUSE outlives its handler, so it is told only within one, or of a crash. From 64 on, the causes are ESP-IDF's. */
static bool describe_xtensa(const struct firmware *firmware, struct thread_snapshot *thread, struct buffer *note)
{
    static const struct {
        uint8_t cause;
        bool has_address;
        const char *text;
    } exceptions[] = {
        {0, false, "an illegal instruction"},
        {2, true, "an error on an instruction fetch"},
        {3, true, "an error on a load or store"},
        {6, false, "a division by zero"},
        {9, true, "a misaligned load or store"},
        {20, true, "a prohibited instruction fetch"},
        {28, true, "a prohibited load"},
        {29, true, "a prohibited store"},
        {65, false, "a breakpoint or watchpoint"},
        {66, false, "a double exception"},
        {69, false, "the interrupt watchdog of core 0"},
        {70, false, "the interrupt watchdog of core 1"},
        {71, false, "an access to cached memory with the cache off"},
    };
    struct trap_taken trap = firmware->trap;
    if (!trap.has_cause) {
        trap.has_cause = reported_value(firmware, thread, "exccause", &trap.cause);
        trap.has_address = reported_value(firmware, thread, "excvaddr", &trap.address);
    }
    for (size_t i = 0; i < COUNT_OF(exceptions) && trap.has_cause; i++) {
        if (exceptions[i].cause != trap.cause)
            continue;
        buffer_printf(note, "the exception was %s", exceptions[i].text);
        if (exceptions[i].has_address && trap.has_address)
            add_address(note, thread, trap.address);
        return true;
    }
    return false;
}

static const char *kind_of_report(const struct firmware *firmware)
{
    if (firmware->stack_overflowed)
        return "stack-overflow";
    if (firmware->report && strstr(firmware->report, "assert"))
        return "assertion";
    return firmware->report && strstr(firmware->report, "abort()") ? "abort" : NULL;
}

static bool is_in_trap(const struct firmware *firmware, const struct thread_snapshot *thread)
{
    AUTO_SURVEY struct survey survey = survey_stack(firmware, &thread->registers);
    return survey_last_interrupted(&survey) > 0;
}

/* Software that gives up raises some trap to do so, and then only its own words are worth having. A kernel takes traps
 * all the time, so its last one is of interest only while it is being handled. */
void firmware_describe_fault(const struct firmware *firmware, struct thread_snapshot *thread)
{
    const char *kind = kind_of_report(firmware), *report = firmware->report ? firmware->report : "";
    AUTO_BUFFER struct buffer told = {0};
    bool has_faulted = firmware->report;
    if (!kind && firmware->arch == &arch_cortex_m) {
        has_faulted |= describe_cortex_m(firmware, thread, &told);
    } else if (!kind && (firmware->arch == &arch_arm || firmware->arch == &arch_aarch64)) {
        has_faulted |= describe_arm(firmware, thread, &told);
    } else if (!kind && firmware->arch == &arch_xtensa_call0) {
        /* A whole CPU's registers hold a cause of 0, an illegal instruction, from reset on. */
        if (firmware->trap.has_cause || !chip_registers_has(&firmware->given, XTENSA_PS) ||
            firmware->given.value[XTENSA_PS] & XTENSA_PS_EXCEPTION)
            has_faulted |= describe_xtensa(firmware, thread, &told);
    } else if (!kind && firmware->report && arch_windows(firmware->arch)) {
        /* A printed report has ESP-IDF's own causes without their offset, and names them itself. */
        if (!strstr(report, "panic'ed") || strstr(report, "Prohibited") || strstr(report, "LoadStore"))
            describe_xtensa(firmware, thread, &told);
    } else if (!kind) {
        bool was_fault = describe_riscv(firmware, thread, &told);
        has_faulted |= was_fault && is_in_trap(firmware, thread);
        if (firmware->rtos && !has_faulted)
            buffer_truncate(&told, 0);
    }
    snprintf(thread->note, sizeof thread->note, "%s%s%s", report, *report && told.size ? "; " : "",
             buffer_string(&told));
    if (!has_faulted)
        return;
    if (!kind && firmware->arch == &arch_cortex_m && firmware_status(firmware, CORTEX_M_CFSR) & CFSR_STACK_LIMIT)
        kind = "stack-overflow";
    snprintf(thread->condition.cause.kind, sizeof thread->condition.cause.kind, "%s", kind ? kind : "fault");
    snprintf(thread->condition.cause.text, sizeof thread->condition.cause.text, "%s", thread->note);
}
