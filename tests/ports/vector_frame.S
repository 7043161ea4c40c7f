/* RISC-V: a frame with room for four vector registers, described as clang does. */
#define FUNCTION(name) .globl name; .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

    .text
FUNCTION(_start)
    .cfi_undefined ra
    call spills
    unimp
END(_start)

FUNCTION(spills)
    addi sp, sp, -16
    .cfi_def_cfa_offset 16
    sd ra, 8(sp)
    .cfi_offset ra, -8
    csrr a0, vlenb
    li a1, 4
    mul a0, a0, a1
    sub sp, sp, a0
    /* sp + 16 + 4 * vlenb */
    .cfi_escape 0x0f, 0x0d, 0x72, 0x00, 0x11, 0x10, 0x22, 0x11, 0x04, 0x92, 0xa2, 0x38, 0x00, 0x1e, 0x22
    call leaf
    unimp
END(spills)

FUNCTION(leaf)
    sd zero, 8(zero)
    ret
END(leaf)
