/* Four no-ops for compare.c to copy, and writable room for its code and data. */
#if _CALL_ELF == 2
    .abiversion 2
#endif
    .section .room, "awx", %progbits
    .balign 16
    .globl _start
#ifdef __thumb__
    .thumb_func
#endif
_start:
    nop
    nop
    nop
    nop
    .space 0x40000
