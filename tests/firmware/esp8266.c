/* The exceptions of QEMU's lx106. A system call is interrupted, and then a load faults, whose handler never returns. As
 * in Espressif's SDK, the vector jumps with a call, a helper fills the frame, and interrupts have a stack of their own.
 */
#include "firmware.h"

#define SOFTWARE_INTERRUPT (1 << 7)

volatile uint32_t count;

FUNCTION void serve_irq(void)
{
    __asm__ volatile("wsr %0, intclear" ::"r"(SOFTWARE_INTERRUPT));
}

FUNCTION void serve_call(void)
{
    __asm__ volatile("wsr %0, intenable; wsr %0, intset; rsil a3, 0; nop; rsil a3, 1" ::"r"(SOFTWARE_INTERRUPT) : "a3");
    count++;
}

FUNCTION void halt(void)
{
    for (;;)
        count++;
}

FUNCTION void work(void)
{
    __asm__ volatile("syscall");
    __asm__ volatile("l32i a2, %0, 0" ::"r"(0x3ffc0001) : "a2");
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
        ENTRY(vectors) ".org vectors + 0x50; wsr a0, excsave1; call0 synchronous\n.org vectors + 0x80" END(vectors)
        ".literal_position"

        ENTRY(reset) "movi a0, vectors; wsr a0, vecbase; movi a0, 0x21; wsr a0, ps; movi a1, main_stack_top\n"
        "movi a0, 0; call0 main; 1: j 1b" END(reset)

        ENTRY(save) "s32i a12, a1, 20; mov a12, a0; s32i a2, a1, 12; s32i a3, a1, 16; rsr a2, epc1; s32i a2, a1, 4\n"
        "rsr a2, ps; s32i a2, a1, 8; ret" END(save)

        ENTRY(synchronous) "rsr a0, excsave1; addi a1, a1, -32; s32i a0, a1, 0; call0 save; rsr a2, exccause\n"
        "movi a3, 0x21; wsr a3, ps; beqi a2, 4, 1f; beqi a2, 1, 2f; call0 halt\n"
        "1: movi a2, process_stack_top - 16; s32i a1, a2, 0; mov a1, a2; movi a0, serve_irq; callx0 a0; l32i a1, a1, 0\n"
        "j 3f\n"
        "2: call0 serve_call; l32i a2, a1, 4; addi a2, a2, 3; s32i a2, a1, 4\n"
        "3: l32i a2, a1, 8; wsr a2, ps; l32i a2, a1, 4; wsr a2, epc1; l32i a12, a1, 20; l32i a3, a1, 16\n"
        "l32i a2, a1, 12; l32i a0, a1, 0; addi a1, a1, 32; rfe" END(synchronous) ".popsection");
/* clang-format on */
