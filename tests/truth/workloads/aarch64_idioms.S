/* What AArch64 code does that no other CPU's does. It stands in for shapes.c. */
    .arch armv8.5-a
    .text

    .macro function name
    .type \name, %function
\name:
    .endm

    .macro end name
    .size \name, . - \name
    .endm

/* Only the first visit to an instruction is judged, so each call has a callee of its own. */
    .macro to_leaf transfer:vararg
    \transfer leaf_\@
    .subsection 1
    function leaf_\@
    bti c
    add x0, x0, 1
    ret
    end leaf_\@
    .subsection 0
    .endm

    .global exercise_shapes
    function exercise_shapes
    stp x29, x30, [sp, -16]!
    .irp argument, 0, 1, 2
    .irp name, signed_return, signed_with_b_key, block_after_epilogue, outlining, byte_table, huge_frame
    mov x0, \argument
    bl \name
    .endr
    .endr
    mov x0, 0
    ldp x29, x30, [sp], 16
    ret
    end exercise_shapes

    function signed_return
    paciasp
    stp x29, x30, [sp, -32]!
    mov x29, sp
    to_leaf adr x1,
    paciza x1
    blraaz x1
    ldp x29, x30, [sp], 32
    autiasp
    ret
    end signed_return

    function signed_with_b_key
    pacibsp
    str x30, [sp, -16]!
    bl signed_return
    ldr x30, [sp], 16
    retab
    end signed_with_b_key

    function block_after_epilogue
    stp x19, x30, [sp, -48]!
    mov x19, x0
    b 2f
1:  ldp x19, x30, [sp], 48
    ret
3:  to_leaf bl
    b 1b
2:  cbnz x19, 3b
    b 1b
    end block_after_epilogue

/* The ways in which clang calls a fragment: with lr kept in a register or on the stack, as a thunk, and as a tail. */
    function outlining
    mov x9, x30
    bl fragment
    mov x30, x9
    str x30, [sp, -16]!
    bl fragment
    ldr x30, [sp], 16
    sub sp, sp, 48
    stp x20, x19, [sp, 16]
    stp x29, x30, [sp, 32]
    mov x19, x0
    bl thunk_fragment
    b epilogue_fragment
    end outlining

    function fragment
    add x1, x0, 2
    add x2, x0, 3
    ret
    end fragment

    function thunk_fragment
    mov x2, x0
    to_leaf b
    end thunk_fragment

    function epilogue_fragment
    ldp x29, x30, [sp, 32]
    ldp x20, x19, [sp, 16]
    add sp, sp, 48
    ret
    end epilogue_fragment

    function byte_table
    stp x29, x30, [sp, -16]!
    cmp w0, 2
    b.hi 1f
    adrp x1, 4f
    add x1, x1, :lo12:4f
    ldrb w1, [x1, w0, uxtw]
    adr x2, 0f
    add x1, x2, w1, sxtb 2
    b 5f
2:  bti j
    to_leaf bl
    b 1f
5:  br x1
0:  bti j
    to_leaf bl
1:  ldp x29, x30, [sp], 16
    ret
3:  bti j
    ldp x29, x30, [sp], 16
    to_leaf b
    end byte_table
    .pushsection .rodata
4:  .byte 0, (2b - 0b) / 4, (3b - 0b) / 4
    .popsection

    function huge_frame
    mov x12, 0x2340
    movk x12, 1, lsl 16
    sub sp, sp, x12
    stp x29, x30, [sp]
    to_leaf bl
    ldp x29, x30, [sp]
    add sp, sp, 0x340
    add sp, sp, 0x12, lsl 12
    ret
    end huge_frame

    .section .note.GNU-stack, "", %progbits
