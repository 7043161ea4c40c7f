/* For the call0 ABI. A task's stack holds, from its saved SP up: the routine that leaves the frame, the pc, a0, and a2
 * to a15. */
#pragma once

#define EACH_REGISTER(instruction) \
    ".irp n,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" instruction " a\\n, a1, 4 + 4 * \\n\n.endr\n"

void leave_frame(void);

FUNCTION static void task_returned(void)
{
    for (;;)
        continue;
}

/* clang-format off */
__asm__(".pushsection .start, \"ax\"\n.globl reset"
        ENTRY(vectors) ".org vectors + 0x50; wsr a0, excsave1; call0 exception\n.org vectors + 0x80" END(vectors)
        ".literal_position"

        ENTRY(reset) "movi a0, vectors; wsr a0, vecbase; movi a0, 0x20; wsr a0, ps; movi a1, main_stack_top\n"
        "movi a0, 0; call0 main; 1: j 1b" END(reset)

        ENTRY(exception) "rsr a0, excsave1; addi a1, a1, -80; s32i a0, a1, 8\n" EACH_REGISTER("s32i")
        "rsr a0, epc1; addi a0, a0, 3; s32i a0, a1, 4; movi a0, leave_frame; s32i a0, a1, 0\n"
        "movi a2, pxCurrentTCB; l32i a2, a2, 0; s32i a1, a2, 0; movi a2, main_stack_top - 0x400; s32i a1, a2, 0\n"
        "mov a1, a2; call0 schedule; j _xt_int_exit" END(exception)

        ENTRY(_xt_int_exit) "movi a1, pxCurrentTCB; l32i a1, a1, 0; l32i a1, a1, 0\n" EACH_REGISTER("l32i")
        "l32i a0, a1, 0; ret" END(_xt_int_exit)

        ENTRY(leave_frame) "l32i a0, a1, 4; wsr a0, epc1; l32i a0, a1, 8; addi a1, a1, 80; rfe" END(leave_frame)
        ".popsection");
/* clang-format on */

static inline __attribute__((always_inline)) void port_switch(void)
{
    __asm__ volatile("syscall; nop" ::: "memory");
}

static uint32_t *port_first_context(uint32_t *top, void (*entry)(void))
{
    top[-20] = (uint32_t)leave_frame;
    top[-19] = (uint32_t)entry;
    top[-18] = (uint32_t)task_returned;
    return top - 20;
}

static inline __attribute__((always_inline)) void port_start(uint32_t *spare_stack)
{
    (void)spare_stack;
}
