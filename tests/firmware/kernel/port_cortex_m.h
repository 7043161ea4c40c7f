/* A task's stack holds, from its saved SP up: EXC_RETURN, a spare word, r4 to r11, s16 to s31 if it used the FPU, and
 * the frame that the hardware stacked. With GIVES_UP_FIRST no task is current while one is saved, as in ThreadX. */
#pragma once

extern char main_stack_top[];

__attribute__((naked)) void SWITCH(void)
{
    __asm__(".syntax unified; ldr r2, =%c0; ldr r1, [r2]\n"
#ifdef GIVES_UP_FIRST
            "movs r0, #0; str r0, [r2]\n"
#endif
            "mrs r0, psp\n"
#ifdef __ARM_FP
            "tst lr, #16; it eq; vstmdbeq r0!, {s16-s31}\n"
#endif
            "subs r0, #40; str r0, [r1, %2]\n"
            "mov r2, lr; stmia r0!, {r2-r7}; mov r4, r8; mov r5, r9; mov r6, r10; mov r7, r11; stmia r0!, {r4-r7}\n"
            "bl schedule\n"
            "ldr r1, =%c1; ldr r1, [r1]; ldr r2, =%c0; str r1, [r2]; ldr r0, [r1, %2]\n"
            "mov r1, r0; adds r1, #24; ldmia r1!, {r4-r7}; mov r8, r4; mov r9, r5; mov r10, r6; mov r11, r7\n"
            "ldmia r0!, {r2-r7}\n"
#ifdef __ARM_FP
            "tst r2, #16; it eq; vldmiaeq r1!, {s16-s31}\n"
#endif
            "msr psp, r1; bx r2; .ltorg" ::"i"(&CURRENT),
            "i"(&NEXT), "i"(offsetof(struct task, SAVED_SP)));
}

static inline __attribute__((always_inline)) void port_switch(void)
{
    WORD_AT(0xe000ed04) = 1 << 28;
    __asm__ volatile("dsb; isb; nop" ::: "memory");
}

FUNCTION static void task_returned(void)
{
    for (;;)
        continue;
}

static uint32_t *port_first_context(uint32_t *top, void (*entry)(void))
{
    top[-1] = 1 << 24;
    top[-2] = (uint32_t)entry & ~1U;
    top[-3] = (uint32_t)task_returned;
    top[-18] = 0xfffffffd;
    return top - 18;
}

static inline __attribute__((always_inline)) void port_start(uint32_t *spare_stack)
{
#ifdef __ARM_FP
    WORD_AT(0xe000ed88) = 0xf << 20;
#endif
    __asm__ volatile("msr psp, %0" ::"r"(spare_stack));
}

static inline __attribute__((always_inline)) void port_fault(void)
{
    __asm__ volatile("udf #0");
}

/* With LOSES_RETURN it does not keep its link register, as hand-written entries often do not. */
#ifdef LOSES_RETURN
__attribute__((naked)) void fault_handler(void)
{
    __asm__("bl settled; b .");
}
#else
FUNCTION void fault_handler(void)
{
    settled();
    NO_TAIL_CALL();
}
#endif

void reset(void);
__attribute__((section(".start"), used)) static void *const vectors[16] = {main_stack_top,
                                                                           reset, [3] = fault_handler, [14] = SWITCH};

FUNCTION void reset(void)
{
    main();
    NO_TAIL_CALL();
}
