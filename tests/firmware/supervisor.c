/* Traps on QEMU's RISC-V virt board. User code calls the supervisor, which takes an interrupt and calls machine mode.
 * Then it faults, and that handler never returns. Both entries swap stacks with their scratch register. */
#include "firmware.h"

#if __riscv_xlen == 64
#define STORE "sd "
#define LOAD "ld "
#else
#define STORE "sw "
#define LOAD "lw "
#endif

volatile uint32_t count;

FUNCTION void serve_machine(void)
{
    count++;
}

FUNCTION void serve_irq(void)
{
    __asm__ volatile("csrci sip, 2; ecall");
}

__attribute__((interrupt("supervisor"), aligned(4))) void irq_entry(void)
{
    serve_irq();
}

FUNCTION void serve_call(void)
{
    __asm__ volatile("csrsi sie, 2; csrsi sip, 2; csrsi sstatus, 2; nop; csrci sstatus, 2");
    count++;
}

FUNCTION void halt(void)
{
    for (;;)
        count++;
}

FUNCTION void work(void)
{
    __asm__ volatile("ecall");
    count = WORD_AT(0x0b000000);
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
        ENTRY(reset) "li t0, -1; csrw pmpaddr0, t0; csrwi pmpcfg0, 31; li t0, 0x120; csrw medeleg, t0; csrwi mideleg, 2\n"
        "la t0, machine_entry; csrw mtvec, t0; la t0, vectors + 1; csrw stvec, t0\n"
        "la t0, process_stack_top; csrw sscratch, t0; addi t0, t0, -0x800; csrw mscratch, t0\n"
        "la t0, 2f; csrw mepc, t0; mret\n"
        "2: la sp, main_stack_top; li ra, 0; call main; 1: j 1b" END(reset)

        ENTRY(vectors) ".option push; .option norvc; j synchronous; j irq_entry; .option pop" END(vectors)

        ENTRY(synchronous) "csrrw sp, sscratch, sp; addi sp, sp, -64;" STORE "ra, 0(sp);" STORE "t0, 8(sp)\n"
        "csrr t0, sepc;" STORE "t0, 16(sp); csrr t0, sstatus;" STORE "t0, 24(sp); csrr t0, sscratch;" STORE "t0, 32(sp)\n"
        "csrr t0, scause; addi t0, t0, -8; beqz t0, 1f; call halt\n"
        "1: call serve_call;" LOAD "t0, 16(sp); addi t0, t0, 4; csrw sepc, t0;" LOAD "t0, 24(sp); csrw sstatus, t0\n"
        "addi t0, sp, 64; csrw sscratch, t0;" LOAD "ra, 0(sp);" LOAD "t0, 8(sp);" LOAD "sp, 32(sp); sret" END(synchronous)

        ENTRY(machine_entry) "csrrw sp, mscratch, sp; addi sp, sp, -16;" STORE "ra, 0(sp); call serve_machine\n"
        "csrr ra, mepc; addi ra, ra, 4; csrw mepc, ra;" LOAD "ra, 0(sp); addi sp, sp, 16; csrrw sp, mscratch, sp; mret"
        END(machine_entry) ".popsection");
/* clang-format on */
