/* Faults inside two nested interrupts, prints the process stack pointer, and waits in the HardFault handler.
 *
 * PROCESS_STACK runs thread mode on PSP. IN_THREAD faults there, with no interrupts. READS_PSP has the usual assembly
 * entry that hands the stacked frame to C. FAULT is the statement that faults. TASK enters `application` as an
 * RTOS enters a task, with the start of an exit function for its return address. */
#include "firmware.h"

#define NVIC_ENABLE WORD_AT(0xe000e100)
#define NVIC_PEND WORD_AT(0xe000e200)
#define NVIC_PRIORITIES WORD_AT(0xe000e400)
#define CCR WORD_AT(0xe000ed14)
#define CPACR WORD_AT(0xe000ed88)
#define FPCCR WORD_AT(0xe000ef34)

#ifndef FAULT
#define FAULT __asm__ volatile("udf #0")
#endif

#ifdef __ARM_FP
#define USE_FPU() __asm__ volatile("vmov.f32 s0, #1.0" ::: "s0")
#else
#define USE_FPU() ((void)0)
#endif

/* A leaf that pushes one word, so that the hardware must pad the frame. */
#define PEND_MISALIGNED(bit) __asm__ volatile("str %1, [%0]; dsb; isb" ::"l"(&NVIC_PEND), "l"(bit) : "r4", "memory")

extern char process_stack_top[], main_stack_top[];
volatile uint32_t sink;

FUNCTION static void report(void)
{
    char line[10];
    uint32_t psp;
    __asm__ volatile("mrs %0, psp" : "=r"(psp));
    for (int i = 7; i >= 0; i--, psp >>= 4)
        line[i] = "0123456789abcdef"[psp & 15];
    line[8] = '\n';
    line[9] = 0;
    __asm__ volatile("mov r1, %0; movs r0, #4; bkpt 0xab" ::"r"(line) : "r0", "r1", "memory");
}

#ifdef READS_PSP
FUNCTION void examine(const uint32_t *frame)
{
    report();
    for (;;) {
        sink = frame[6];
        __asm__ volatile("wfi");
    }
}

__attribute__((naked)) void hard_fault(void)
{
#if __ARM_ARCH_ISA_THUMB == 2
    __asm__("tst lr, #4; ite eq; mrseq r0, msp; mrsne r0, psp; b examine");
#else
    __asm__(".syntax unified; movs r0, #4; mov r1, lr; tst r0, r1; beq 1f; mrs r0, psp; b examine\n"
            "1: mrs r0, msp; b examine");
#endif
}
#else
void hard_fault(void)
{
    report();
    for (;;)
        __asm__ volatile("wfi");
}
#endif

FUNCTION void crash(void)
{
    FAULT;
}

void inner_interrupt(void)
{
    crash();
    NO_TAIL_CALL();
}

FUNCTION void outer_work(void)
{
    volatile uint32_t buffer[9];
    buffer[0] = 2;
    NVIC_PEND = buffer[0];
    __asm__ volatile("dsb; isb");
}

void outer_interrupt(void)
{
    outer_work();
    NO_TAIL_CALL();
}

FUNCTION void wait_for_work(void)
{
    USE_FPU();
#ifdef IN_THREAD
    crash();
    NO_TAIL_CALL();
#else
    PEND_MISALIGNED(1);
#endif
}

FUNCTION void application(void)
{
    CALL(wait_for_work);
    NO_TAIL_CALL();
}

#ifdef TASK
FUNCTION void task_exit(void)
{
    for (;;)
        sink++;
}
#endif

FUNCTION int main(void)
{
    NVIC_PRIORITIES = 0x4080;
    NVIC_ENABLE = 3;
#if __ARM_ARCH_ISA_THUMB == 2
    CCR |= 1 << 4; /* division by zero traps */
#endif
#ifdef __ARM_FP
    CPACR = 0xf << 20;
#if __ARM_ARCH >= 8
    FPCCR |= 1 << 26; /* s16 to s31 are stacked too */
#endif
    __asm__ volatile("dsb; isb");
#endif
#ifdef TASK
    __asm__ volatile("mov lr, %0; bx %1" ::"r"(task_exit), "r"(application) : "lr", "memory");
#endif
    application();
    return 0;
}

__attribute__((naked)) void reset(void)
{
#ifdef PROCESS_STACK
    __asm__(".syntax unified; ldr r0, =process_stack_top; msr psp, r0; movs r0, #2; msr control, r0; isb");
#endif
    __asm__("bl main; 1: b 1b; .ltorg");
}

__attribute__((section(".start")))
const void *const vectors[] = {main_stack_top, reset, [3] = hard_fault, [16] = outer_interrupt, inner_interrupt};
