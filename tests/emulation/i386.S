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
