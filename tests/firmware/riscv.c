/* Traps on QEMU's virt board, prints a line, and waits in the handler.
 *
 * The handler is the compiler's, and could return. NEVER_RETURNS leaves it with no mret. NESTED has an assembly entry
 * that saves mepc, and faults while serving an ecall. SHARED has one that calls a function, or else jumps to it. */
#include "firmware.h"

#define UART (*(volatile char *)0x10000000)

#ifndef FAULT
#define FAULT __asm__ volatile("unimp")
#endif

volatile uint32_t resume;

FUNCTION void crash(void)
{
    FAULT;
}

#ifdef NEVER_RETURNS
__attribute__((noreturn))
#endif
FUNCTION void
halt(void)
{
    UART = '0';
    UART = '\n';
    while (!resume)
        __asm__ volatile("wfi");
#ifdef NEVER_RETURNS
    __builtin_trap();
#endif
}

#ifdef NESTED
FUNCTION void dispatch(uint32_t cause)
{
    if (cause == 11)
        crash();
    else
        halt();
    NO_TAIL_CALL();
}

__attribute__((naked, aligned(4))) void trap(void)
{
    __asm__("addi sp, sp, -32; sw ra, 0(sp); sw t0, 4(sp); sw a0, 8(sp); csrr t0, mepc; sw t0, 12(sp)\n"
            "csrr a0, mcause; call dispatch\n"
            "lw t0, 12(sp); csrw mepc, t0; lw ra, 0(sp); lw t0, 4(sp); lw a0, 8(sp); addi sp, sp, 32; mret");
}
#elif defined SHARED
FUNCTION void dispatch(void)
{
    halt();
    NO_TAIL_CALL();
}

__attribute__((naked, aligned(4))) void trap(void)
{
    __asm__("addi sp, sp, -16; sw ra, 0(sp); csrr t0, mcause; addi t0, t0, -11; bnez t0, 1f; tail halt\n"
            "1: call dispatch; lw ra, 0(sp); addi sp, sp, 16; mret");
}
#else
__attribute__((interrupt("machine"), aligned(4))) void trap(void)
{
    halt();
}
#endif

FUNCTION void work(void)
{
#ifdef NESTED
    __asm__ volatile("ecall");
#else
    crash();
    NO_TAIL_CALL();
#endif
}

FUNCTION void application(void)
{
    CALL(work);
    NO_TAIL_CALL();
}

FUNCTION int main(void)
{
    __asm__ volatile("csrw mtvec, %0" ::"r"(trap));
    application();
    return 0;
}

__attribute__((naked, section(".start"))) void reset(void)
{
    __asm__("la sp, main_stack_top; call main; 1: j 1b");
}
