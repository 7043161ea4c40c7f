/* Shapes with true CFI, which emulation has to agree with. */
    .text

/* The link is stored by way of SP, and loaded by way of a register that already points into the frame to come. */
    .balign 4
    .type large_frame, @function
large_frame:
    .cfi_startproc
    addil L%32768,%r30
    stw %rp,-20(%sp)
    .cfi_offset 2, -20
    ldo 0(%r1),%sp
    .cfi_def_cfa_offset -32768
    addil L%-32768,%r30
    copy %r1,%sp
    .cfi_def_cfa_offset 0
    ldw -20(%sp),%rp
    bv %r0(%rp)
    nop
    .cfi_endproc
    .size large_frame, . - large_frame
