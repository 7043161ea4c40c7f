/* What ARM and Thumb code does that no other CPU's does. It stands in for shapes.c. */
    .syntax unified
    .fpu neon
    .text

    .macro function name, set=thumb
    .balign 4
    .\set
    .type \name, %function
\name:
    .endm

    .macro end name
    .size \name, . - \name
    .endm

    .macro with name, argument
    movs r0, #\argument
    bl \name
    .endm

/* Only the first visit to an instruction is judged, so each call has a callee of its own. */
    .macro to_leaf transfer:vararg
    \transfer leaf_\@
    .subsection 1
    .balign 4
    .type leaf_\@, %function
leaf_\@:
    adds r0, #1
    bx lr
    end leaf_\@
    .subsection 0
    .endm

    .global exercise_shapes
    function exercise_shapes
    push {r4, lr}
    .irp argument, 0, 1, 2, 3
    .irp name, byte_table, rebased_table, halfword_table, branch_table, address_table, epilogue_in_it_block, conditional_return, conditional_call, pool_after_call, interworking, vector_saves, variadic, old_style_call, apcs_frame
    with \name, \argument
    .endr
    .endr
    movs r0, #0
    pop {r4, pc}
    end exercise_shapes

    function leaf
    adds r0, #1
    bx lr
    end leaf

/* The byte that pads the table makes its end read as a pop. */
    function byte_table
    push {r4, r5, r6, lr}
    cmp r0, #2
    bhi 4f
    tbb [pc, r0]
0:  .byte (1f - 0b) / 2, (2f - 0b) / 2, (3f - 0b) / 2, 0xbd
1:  to_leaf bl
    pop {r4, r5, r6, pc}
2:  sub sp, #16
    to_leaf bl
    add sp, #16
4:  pop {r4, r5, r6, pc}
3:  pop {r4, r5, r6, lr}
    to_leaf b
    end byte_table

/* The index is masked before its lowest case is taken away. A table that is read that much early leads to the pop. */
    function rebased_table
    push {r4, r5, r6, lr}
    adds r0, #8
    and r0, r0, #127
    subs r0, #8
    cmp r0, #3
    bhi 3f
    tbb [pc, r0]
0:  .byte (1f - 0b) / 2, (2f - 0b) / 2, (1f - 0b) / 2, (2f - 0b) / 2
3:  udf #0
    pop {r3, r4, r5, pc}
1:  to_leaf bl
2:  pop {r4, r5, r6, pc}
    end rebased_table

    function halfword_table
    cmp r0, #2
    it hi
    bxhi lr
    push {r3, lr}
    tbh [pc, r0, lsl #1]
0:  .hword (1f - 0b) / 2, (2f - 0b) / 2, (3f - 0b) / 2
1:  to_leaf bl
2:  to_leaf bl
3:  pop {r3, pc}
    end halfword_table

    function branch_table, arm
    push {r4, lr}
    sub sp, #8
    cmp r0, #2
    addls pc, pc, r0, lsl #2
    b 4f
    b 1f
    b 2f
    b 3f
1:  to_leaf bl
4:  add sp, #8
    pop {r4, pc}
2:  mov r4, #0
    to_leaf bl
    b 4b
3:  add sp, #8
    pop {r4, lr}
    to_leaf b
    end branch_table

    function address_table, arm
    str lr, [sp, #-8]!
    cmp r0, #1
    ldrls pc, [pc, r0, lsl #2]
    b 2f
    .word 1f, 3f
1:  to_leaf bl
2:  ldr pc, [sp], #8
3:  to_leaf bl
    b 2b
    end address_table

    function epilogue_in_it_block
    push {r4, r5, lr}
    sub sp, #12
    cmp r0, #1
    ittt eq
    moveq r4, #0
    addeq sp, #12
    popeq {r4, r5, pc}
    cmp r0, #2
    itete eq
    subeq sp, #8
    subne sp, #16
    addeq sp, #8
    addne sp, #16
    to_leaf bl
    add sp, #12
    pop {r4, r5, pc}
    end epilogue_in_it_block

    function conditional_return, arm
    cmp r0, #0
    bxeq lr
    push {r4, r5, r6, lr}
    subs r4, r0, #1
    popeq {r4, r5, r6, pc}
    cmp r0, #2
    popeq {r4, r5, r6, lr}
    beq conditional_return_tail
    to_leaf bl
    pop {r4, r5, r6, pc}
    end conditional_return

    function conditional_return_tail, arm
    mov pc, lr
    end conditional_return_tail

    function conditional_call
    push {r4, lr}
    cmp r0, #1
    it eq
    to_leaf bleq
    pop {r4, pc}
    end conditional_call

/* The pool follows a call that never returns, and reads as pushes and pops. */
    function pool_after_call
    push {r4, lr}
    ldr r4, 1f
    vldr d0, 2f
    cmp r0, #9
    bne 3f
    bl abort
    .balign 4
1:  .word 0xb0a0b5f0
2:  .word 0xb082bcf0, 0xbf00b081
3:  to_leaf bl
    pop {r4, pc}
    end pool_after_call

    function interworking
    push {r3, lr}
    blx arm_middle
    movw r3, #:lower16:arm_middle
    movt r3, #:upper16:arm_middle
    blx r3
    pop {r3, lr}
    b.w arm_middle /* through the linker's veneer */
    end interworking

    function arm_middle, arm
    push {r4, r10, r11, lr}
    mov r11, #1
    blx leaf
    pop {r4, r10, r11, lr}
    bx lr
    end arm_middle

    function vector_saves
    strd r4, lr, [sp, #-8]!
    vpush {d8-d11}
    mov r4, sp
    sub r3, sp, #40
    bfc r3, #0, #4
    mov sp, r3
    vst1.64 {d8-d9}, [r3:128]!
    to_leaf bl
    mov sp, r4
    vpop {d8-d11}
    ldrd r4, lr, [sp], #8
    bx lr
    end vector_saves

/* Thumb-1 cannot pop lr, nor save a high register directly. */
    function variadic
    push {r0-r3}
    push {r4, r5, lr}
    mov r4, r8
    push {r4}
    ldr r4, =-1024
    add sp, r4
    mov r8, r0
    to_leaf bl
    movs r3, #1
    lsls r3, #10
    add sp, r3
    pop {r4}
    mov r8, r4
    pop {r4, r5}
    pop {r3}
    add sp, #16
    bx r3
    .ltorg
    end variadic

/* ARMv4 has no blx. */
    function old_style_call, arm
    push {r4, lr}
    to_leaf ldr r4, =
    mov lr, pc
    bx r4
    mov lr, pc
    ldr pc, =arm_middle
    pop {r4, pc}
    .ltorg
    end old_style_call

    function apcs_frame, arm
    mov r12, sp
    push {r4, r11, r12, lr, pc}
    sub r11, r12, #4
    sub sp, #4
    sub sp, sp, r0, lsl #3
    to_leaf bl
    ldmdb r11, {r4, r11, sp, pc}
    end apcs_frame

    .section .note.GNU-stack, "", %progbits
