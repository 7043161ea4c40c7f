/* A task's stack holds, from its saved SP up: two spare words, the pc, and x31 down to x1. The trap handler moves to a
 * stack of its own. With SWITCH_IS_CALLED there is no trap, and a function saves only what a call preserves. */
#pragma once

#define EACH_REGISTER(list, instruction) ".irp n," list "\n" instruction " x\\n, (34 - \\n) * 4(sp)\n.endr\n"
#define PRESERVED "1,8,9,18,19,20,21,22,23,24,25,26,27"
#define ALL PRESERVED ",5,6,7,10,11,12,13,14,15,16,17,28,29,30,31"

#ifdef TWO_CORES
#define RUNNING pxCurrentTCBs
#define LOAD_CURRENT "csrr t1, mhartid; slli t1, t1, 2; la t0, %0; add t0, t0, t1; lw t0, 0(t0)\n"
#else
#define RUNNING &CURRENT
#define LOAD_CURRENT "lw t0, %0\n"
#endif

uint32_t handler_stack[64] __attribute__((aligned(16)));
uint32_t *handler_stack_top;

FUNCTION static void task_returned(void)
{
    for (;;)
        continue;
}

#ifdef SWITCH_IS_CALLED
__attribute__((naked, noipa)) void SWITCH(struct task *to, struct task *from)
{
    __asm__("addi sp, sp, -144\n" EACH_REGISTER(PRESERVED, "sw") "sw sp, %0(a1); lw sp, %0(a0)\n" EACH_REGISTER(
        PRESERVED, "lw") "addi sp, sp, 144; ret" ::"i"(offsetof(struct task, SAVED_SP)));
}

__attribute__((naked, noipa)) void z_thread_entry(void)
{
    __asm__("nop; jalr s1; j task_returned");
}

static inline __attribute__((always_inline)) void port_switch(void)
{
    struct task *from = CURRENT;
    schedule();
    SWITCH(CURRENT = NEXT, from);
    NO_TAIL_CALL();
}

static uint32_t *port_first_context(uint32_t *top, void (*entry)(void))
{
    top[-3] = (uint32_t)z_thread_entry;
    top[-11] = (uint32_t)entry;
    return top - 36;
}
#else
FUNCTION void dispatch(uint32_t cause)
{
    if (cause == 11)
        schedule();
    else
        settled();
    NO_TAIL_CALL();
}

__attribute__((naked, aligned(4))) void SWITCH(void)
{
    /* clang-format off */
    __asm__("addi sp, sp, -144\n" EACH_REGISTER(ALL, "sw") LOAD_CURRENT
            "sw sp, %1(t0); csrr t0, mepc; addi t0, t0, 4; sw t0, 8(sp)\n"
            "lw sp, handler_stack_top; csrr a0, mcause; call dispatch\n" LOAD_CURRENT
            "lw sp, %1(t0); lw t0, 8(sp); csrw mepc, t0; li t0, 0x1800; csrs mstatus, t0\n"
            EACH_REGISTER(ALL, "lw") "addi sp, sp, 144; mret" ::"i"(RUNNING), "i"(offsetof(struct task, SAVED_SP)));
    /* clang-format on */
}

static inline __attribute__((always_inline)) void port_switch(void)
{
    __asm__ volatile("ecall; nop" ::: "memory");
}

static uint32_t *port_first_context(uint32_t *top, void (*entry)(void))
{
    top[-34] = (uint32_t)entry;
    top[-3] = (uint32_t)task_returned;
    return top - 36;
}
#endif

static inline __attribute__((always_inline)) void port_start(uint32_t *spare_stack)
{
    (void)spare_stack;
    handler_stack_top = handler_stack + 64;
    __asm__ volatile("csrw mtvec, %0" ::"r"(SWITCH));
}

static inline __attribute__((always_inline)) void port_fault(void)
{
    WORD_AT(8) = 1;
}

__attribute__((naked, section(".start"))) void reset(void)
{
#ifdef TWO_CORES
    __asm__("csrr t0, mhartid; beqz t0, 1f; la sp, main_stack_top - 0x400; j join; 1:");
#endif
    __asm__("la sp, main_stack_top; call main; 1: j 1b");
}
