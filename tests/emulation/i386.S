/* Shapes with true CFI, which emulation has to agree with. */
    .text
    .type perhaps_fatal, @function
perhaps_fatal:
    .cfi_startproc
    cmpl $0, 4(%esp)
    je 1f
    ud2
1:  ret
    .cfi_endproc
    .size perhaps_fatal, . - perhaps_fatal

/* The compiler knows that these calls do not return, and leaves their arguments. The loop makes the first be met twice. */
    .balign 16
    .type failures_after_a_loop, @function
failures_after_a_loop:
    .cfi_startproc
    subl $28, %esp
    .cfi_def_cfa_offset 32
    movl $1, %ecx
    testl %edx, %edx
    js 3f
1:  cmpl %edx, %eax
    je 2f
    call perhaps_fatal
    movl %eax, %ecx
    testl %eax, %eax
    jne 1b
    addl $28, %esp
    .cfi_remember_state
    .cfi_def_cfa_offset 4
    ret
    .cfi_restore_state
2:  subl $16, %esp
    .cfi_def_cfa_offset 48
    call perhaps_fatal
    .cfi_def_cfa_offset 32
3:  testl %eax, %eax
    ud2
    .cfi_endproc
    .size failures_after_a_loop, . - failures_after_a_loop

/* It returns a structure, and so does its callee: each pops the pointer to it. */
    .balign 16
    .type forwards_a_structure, @function
forwards_a_structure:
    .cfi_startproc
    subl $24, %esp
    .cfi_def_cfa_offset 28
    pushl 28(%esp)
    .cfi_def_cfa_offset 32
    call *36(%esp)
    .cfi_def_cfa_offset 28
    addl $24, %esp
    .cfi_def_cfa_offset 4
    ret $4
    .cfi_endproc
    .size forwards_a_structure, . - forwards_a_structure

/* Only the head of the loop shows that the call popped a word. */
    .balign 16
    .type takes_structures_in_a_loop, @function
takes_structures_in_a_loop:
    .cfi_startproc
    subl $12, %esp
    .cfi_def_cfa_offset 16
1:  cmpl $0, (%eax)
    je 2f
    subl $12, %esp
    .cfi_def_cfa_offset 28
    pushl %eax
    .cfi_def_cfa_offset 32
    call *36(%esp)
    .cfi_def_cfa_offset 28
    addl $12, %esp
    .cfi_def_cfa_offset 16
    jmp 1b
2:  addl $12, %esp
    .cfi_def_cfa_offset 4
    ret
    .cfi_endproc
    .size takes_structures_in_a_loop, . - takes_structures_in_a_loop

/* The second call looks as if the first had run on into another function. */
    .balign 16
    .type takes_a_structure_and_calls, @function
takes_a_structure_and_calls:
    .cfi_startproc
    pushl %ebp
    .cfi_def_cfa_offset 8
    .cfi_offset %ebp, -8
    movl %esp, %ebp
    .cfi_def_cfa_register %ebp
    subl $20, %esp
    leal -8(%ebp), %eax
    pushl %eax
    call *8(%ebp)
    pushl %eax
    call *12(%ebp)
    leave
    .cfi_def_cfa %esp, 4
    .cfi_restore %ebp
    ret
    .cfi_endproc
    .size takes_a_structure_and_calls, . - takes_a_structure_and_calls
