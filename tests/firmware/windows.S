/* A program for the windowed ABI, laid out like an ESP32's. The ESP8266's assembler lacks these instructions. */
    .macro word24 value
    .byte (\value) & 0xff, (\value) >> 8 & 0xff, (\value) >> 16 & 0xff
    .endm
    .macro enter name, size
    .balign 4, 0
    .globl \name
    .type \name, @function
\name:
    word24 (0x136 | \size << 9)
    .endm
    .macro leave name
    word24 0x90
    .size \name, . - \name
    .endm
    .macro direct size, target
9:  word24 (0x5 | \size << 2 | (\target - _start - ((9b - _start) & ~3) - 4) << 4)
    .endm
    .macro far size, literal
    l32r a\size, \literal
    word24 (0xc0 | \size << 2 | \size << 8)
    .endm

    .section .rom, "ax"
    .balign 4
    enter rom_each, 48
    mov a8, a2
    word24 0x8e0 /* callx8 a8 */
    leave rom_each

    .text
    .balign 4
.Lstack: .word stack_top - 64
.Lrom: .word rom_each
.Lcallback: .word callback
.Lcall4: .word 0xc0000000

    .globl _start
    .type _start, @function
_start:
    l32r a1, .Lstack
    movi a0, 0
    addi a2, a1, 48 /* a spill finds room for a4 to a7 through the SP of the caller, so the root needs one */
    addi a3, a1, -12
    s32i a2, a3, 0
    .globl ready
ready:
    direct 8, task
    .globl done
done:
    ill
    .size _start, . - _start

    enter task, 64
    l32r a10, .Lcallback
    far 8, .Lrom
    leave task

    enter callback, 48
    movi a6, 5
    direct 4, descend
    leave callback

    enter descend, 48
    beqz a2, 1f
    addi a10, a2, -1
    direct 8, descend
    j 2f
1:  direct 12, leaf
2:  leave descend

    enter leaf, 32
    movi a2, 1
    leave leaf

/* This is never run. It ends an interrupt's frames as ESP-IDF's dispatcher does. */
    .balign 4, 0
    .type dispatcher, @function
dispatcher:
    rsr.epc1 a0
    l32r a4, .Lcall4
    or a0, a0, a4
    addx2 a0, a4, a0
    direct 4, leaf
    .globl dispatched
dispatched:
    rfe
    .size dispatcher, . - dispatcher

    .bss
    .balign 16
    .globl stack, stack_top
stack:
    .space 1024
stack_top:

#ifdef KERNEL
    .macro variable name, size
    .globl \name
    .type \name, @object
    .size \name, \size
\name:
    .space \size
    .endm
    variable pxCurrentTCB, 4
    variable pxReadyTasksLists, 20
    variable control_block, 96
#endif
