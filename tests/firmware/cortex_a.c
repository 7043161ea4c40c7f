/* Every exception of a Cortex-A or Cortex-R, each entered in another way, on QEMU's Integrator board. A system call is
 * interrupted by an IRQ, and that by an FIQ. The last handler never returns. */
#include "firmware.h"

#define CONTROLLER 0x14000000
#define IRQ_ENABLE WORD_AT(CONTROLLER + 0x08)
#define RAISE WORD_AT(CONTROLLER + 0x10)
#define LOWER WORD_AT(CONTROLLER + 0x14)
#define FIQ_ENABLE WORD_AT(CONTROLLER + 0x28)
#define FIQ_DISABLE WORD_AT(CONTROLLER + 0x2c)

#ifdef __thumb__
#define INSTRUCTION_SET ".thumb"
#define UNDEFINED "udf.n #0"
#else
#define INSTRUCTION_SET ".arm"
#define UNDEFINED "udf #0"
#endif

volatile uint32_t count;

FUNCTION void serve_fiq(void)
{
    FIQ_DISABLE = 1;
    LOWER = 1;
}

__attribute__((interrupt("FIQ"), target("arm"))) void fiq_entry(void)
{
    serve_fiq();
}

FUNCTION void serve_irq(void)
{
    FIQ_ENABLE = 1;
    __asm__ volatile("cpsie f; isb; cpsid f");
    count++;
}

FUNCTION void serve_call(void)
{
    IRQ_ENABLE = 1;
    RAISE = 1;
    __asm__ volatile("cpsie i; isb; cpsid i");
    count++;
}

FUNCTION void serve_undefined(void)
{
    count++;
}

FUNCTION void halt(void)
{
    for (;;)
        count++;
}

FUNCTION void work(void)
{
    /* Nothing in the code says that these traps return, so there is a way round each. */
    __asm__ volatile("svc #0; cmp %0, #0; beq 1f; " UNDEFINED "; 1: beq 2f; bkpt #0; 2:" ::"r"(&count) : "cc");
    __asm__ volatile("ldm %0, {r0, r1}" ::"r"(1) : "r0", "r1");
}

FUNCTION void application(void)
{
    work();
    NO_TAIL_CALL();
}

FUNCTION int main(void)
{
    application();
    return 0;
}

/* clang-format off */
__asm__(".pushsection .start, \"ax\"\n.syntax unified\n.arm\n.globl reset"
        ENTRY(vectors) "b reset; ldr pc, =undefined_entry; ldr pc, =call_entry; b prefetch_entry; b abort_entry; nop\n"
        "ldr pc, =irq_entry; b fiq_entry" END(vectors) ".ltorg"

        ENTRY(reset) "cps #0x11; ldr sp, =process_stack_top - 0xc00; cps #0x12; ldr sp, =process_stack_top - 0x800\n"
        "cps #0x17; ldr sp, =process_stack_top - 0x400; cps #0x1b; ldr sp, =process_stack_top\n"
        "cps #0x13; ldr sp, =process_stack_top + 0x7fc; cps #0x1f; ldr sp, =main_stack_top\n"
        "mrc p15, 0, r0, c1, c0, 0; orr r0, r0, #2; mcr p15, 0, r0, c1, c0, 0; bl main; b ." END(reset) ".ltorg"

        /* It keeps the user's registers with ^, and works in system mode. */
        ENTRY(prefetch_entry) "sub sp, sp, #68; stm sp, {r0-r14}^; mrs r0, spsr; str r0, [sp, #60]; str lr, [sp, #64]\n"
        "tst r0, #0x20; subne lr, lr, #2; mov r4, lr; msr cpsr_c, #0xdf; bl serve_undefined; msr cpsr_c, #0xd7\n"
        "ldr r0, [sp, #60]; msr spsr_cxsf, r0; mov lr, r4; ldm sp, {r0-r14}^; add sp, sp, #68; movs pc, lr"
        END(prefetch_entry)

        /* It visits the interrupted mode for its SP and link register, and never returns. */
        ENTRY(abort_entry) "sub lr, lr, #8; push {r0-r12, lr}; mrs r0, spsr; mrs r4, cpsr; and r1, r0, #31\n"
        "orr r1, r1, #0xc0; msr cpsr_c, r1; mov r2, sp; mov r3, lr; msr cpsr_c, r4; push {r0-r3}; bl halt"
        END(abort_entry)

        ENTRY(undefined_entry) "push {r0-r3, r12, lr}; bl serve_undefined; ldm sp!, {r0-r3, r12, pc}^"
        END(undefined_entry)

        INSTRUCTION_SET
        ENTRY(call_entry) "push {r0-r3, r12, lr}; mrs r0, spsr; push {r0}; bl serve_call; pop {r0}\n"
        "msr spsr_cxsf, r0; pop {r0-r3, r12, lr}; subs pc, lr, #0" END(call_entry)

        /* It moves to supervisor mode, so that it could nest, and aligns the stack. */
        ENTRY(irq_entry) "sub lr, lr, #4; srsdb sp!, #0x13; cps #0x13; push {r0-r3, r12}; mov r1, sp; and r1, r1, #4\n"
        "sub sp, sp, r1; push {r1, lr}; bl serve_irq; pop {r1, lr}; add sp, sp, r1; pop {r0-r3, r12}; rfeia sp!"
        END(irq_entry) ".popsection");
/* clang-format on */
