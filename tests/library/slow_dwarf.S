/* A program whose DWARF takes for ever to read: 100,000 functions, each with the same list of 100,000 ranges. */
    .text
    .globl main
    .type main, @function
main:
    ud2
.Lend:
    .size main, . - main

    .section .debug_abbrev
    .byte 1, 0x11, 1, 0x11, 0x01, 0x12, 0x01, 0, 0 /* a unit with children, low_pc and high_pc */
    .byte 2, 0x2e, 0, 0x55, 0x17, 0, 0             /* a function with ranges */
    .byte 0

    .section .debug_info
    .long 2f - 1f
1:  .short 4
    .long 0
    .byte 8, 1
    .quad main, .Lend
    .rept 100000
    .byte 2, 0, 0, 0, 0
    .endr
    .byte 0
2:
    .section .debug_ranges
    .rept 100000
    .quad 16, 17
    .endr
    .quad 0, 0

    .section .note.GNU-stack
