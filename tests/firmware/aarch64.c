/* AArch64's exceptions on QEMU's virt board. Code at level 0, or with AT_LEVEL_1 at level 1 on SP_EL0, makes a system
 * call, which an IRQ interrupts. Then it faults, and that handler never returns. */
#include "firmware.h"

#define DISTRIBUTOR 0x08000000UL
#define INTERFACE 0x08010000UL
#define INTERRUPT_SELF (2U << 24)

#ifdef AT_LEVEL_1
#define FIRST_STATUS "0x3c4"
#else
#define FIRST_STATUS "0x3c0"
#endif

volatile uint32_t count;

FUNCTION void serve_irq(void)
{
    WORD_AT(INTERFACE + 0x10) = WORD_AT(INTERFACE + 0x0c);
}

FUNCTION void serve_call(void)
{
    WORD_AT(DISTRIBUTOR) = 1;
    WORD_AT(INTERFACE) = 1;
    WORD_AT(INTERFACE + 4) = 0xff;
    WORD_AT(DISTRIBUTOR + 0xf00) = INTERRUPT_SELF;
    __asm__ volatile("msr daifclr, #2; isb; msr daifset, #2");
    count++;
}

FUNCTION void halt(void)
{
    for (;;)
        count++;
}

FUNCTION void work(void)
{
    __asm__ volatile("svc #0");
    count = WORD_AT(0x0b000000UL);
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
__asm__(".pushsection .start, \"ax\"\n.globl reset"
        ENTRY(reset) "ldr x0, =process_stack_top; mov sp, x0; adr x0, vectors; msr vbar_el1, x0; adr x0, 1f\n"
        "msr elr_el1, x0; mov x0, #" FIRST_STATUS "; msr spsr_el1, x0; eret\n"
        "1: ldr x0, =main_stack_top; mov sp, x0; mov x30, #0; bl main; b ." END(reset) ".ltorg"

        "\n.balign 0x800" ENTRY(vectors) "b synchronous\n.org vectors + 0x280; b irq_entry\n"
        ".org vectors + 0x400; b synchronous\n.org vectors + 0x800" END(vectors)

        /* It lets interrupts in once it has saved what they would overwrite. */
        ENTRY(synchronous) "stp x0, x1, [sp, #-64]!; stp x2, x30, [sp, #16]; mrs x0, elr_el1; mrs x1, spsr_el1\n"
        "stp x0, x1, [sp, #32]; mrs x0, esr_el1; lsr x0, x0, #26; cmp x0, #0x15; b.eq 1f; bl halt\n"
        "1: bl serve_call; ldp x0, x1, [sp, #32]; msr elr_el1, x0; msr spsr_el1, x1; ldp x2, x30, [sp, #16]\n"
        "ldp x0, x1, [sp], #64; eret" END(synchronous)

        /* It works on the other stack. */
        ENTRY(irq_entry) "stp x0, x1, [sp, #-32]!; stp x2, x30, [sp, #16]; msr spsel, #0; sub sp, sp, #64; bl serve_irq\n"
        "add sp, sp, #64; msr spsel, #1; ldp x2, x30, [sp, #16]; ldp x0, x1, [sp], #32; eret" END(irq_entry)
        ".popsection");
/* clang-format on */
