/* Dies in the handler of a signal. */
#include <signal.h>

static int *volatile nowhere;

__attribute__((noipa)) static int value(void)
{
    return 1;
}

__attribute__((noipa, used)) static void handler(int number)
{
    volatile int locals[8] = {number};
    *nowhere = value() + locals[0];
    value();
}

#ifdef LANDING_PAD
/* Returns through a copy of the trampoline that RISC-V's vDSO has where indirect jumps are checked. */
void enter(int number);
__asm__(".text; .option push; .option norvc\n"
        "enter: lla ra, trampoline; j handler; .word 0\n"
        "trampoline: .cfi_startproc; .cfi_signal_frame; auipc x0, 0; li a7, 139; ecall; .cfi_endproc; .option pop");
#else
#define enter handler
#endif

__attribute__((noipa)) static void victim(void)
{
    value();
    __asm__ volatile(".word 0");
    value();
}

int main(void)
{
    signal(SIGILL, enter);
    victim();
    return value() + 1;
}
