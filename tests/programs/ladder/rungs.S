/* Each function calls its one argument. */
#define FUNCTION(name) .globl name; .type name, @function; .p2align 4; name:
#define END(name) .size name, . - name

    .text
FUNCTION(without_tables)
    push %rbp
    push %rbx
    sub $40, %rsp
    mov $-1, %rbp
    call *%rdi
    add $40, %rsp
    pop %rbx
    pop %rbp
    ret
END(without_tables)

/* 0x06 is no instruction in 64-bit mode. The program's SIGILL handler steps over it. */
FUNCTION(undecodable)
    .byte 0x06
    push %rbp
    .byte 0x06
    mov %rsp, %rbp
    .byte 0x06
    sub $32, %rsp
    .byte 0x06
    call *%rdi
    .byte 0x06
    leave
    .byte 0x06
    ret
END(undecodable)

/* The table forgets the frame, and so takes a number for the return address. */
FUNCTION(with_wrong_table)
    .cfi_startproc
    push %rbx
    push $1234
    push $1234
    call *%rdi
    add $16, %rsp
    pop %rbx
    ret
    .cfi_endproc
END(with_wrong_table)

/* The table forgets the frame, and finds there the second argument: the return address of a call that is long over. */
FUNCTION(with_stale_table)
    .cfi_startproc
    push %rbx
    push %rsi
    push %rsi
    call *%rdi
    add $16, %rsp
    pop %rbx
    ret
    .cfi_endproc
END(with_stale_table)

FUNCTION(long_gone)
    .cfi_startproc
    .globl after_small_call, after_large_call, after_library_call
    call does_nothing
after_small_call:
    call is_large
after_large_call:
    call getppid@PLT
after_library_call:
    nop
after_no_call:
    ret
    .cfi_endproc
END(long_gone)

FUNCTION(does_nothing)
    ret
END(does_nothing)

/* It has a switch and a tail call, and neither leads far. */
FUNCTION(is_large)
    .cfi_startproc
    push %rbx
    .cfi_adjust_cfa_offset 8
    and $1, %edi
    lea 3f(%rip), %rdx
    movslq (%rdx, %rdi, 4), %rax
    add %rdx, %rax
    jmp *%rax
1:  .rept 3000
    inc %eax
    .endr
2:  pop %rbx
    .cfi_adjust_cfa_offset -8
    jmp does_nothing
    .cfi_endproc
END(is_large)
    .pushsection .rodata
3:  .long 1b - 3b, 2b - 3b
    .popsection

/* The table is unusual, the frame pointer leads to no memory, and only the way on to the return is right. */
FUNCTION(with_three_opinions)
    .cfi_startproc
    push %rbp
    mov %rsp, %rbp
    lea after_no_call(%rip), %rax
    push %rax
    push %rax
    lea lose_frame_pointer(%rip), %rax
    call *%rax
    add $16, %rsp
    pop %rbp
    ret
    .cfi_endproc
END(with_three_opinions)

FUNCTION(lose_frame_pointer)
    mov $8, %ebp
    jmp *%rdi
END(lose_frame_pointer)

/* Its table is right, but what it calls overwrites the frame pointer that the table counts from. */
FUNCTION(with_lost_frame_pointer)
    .cfi_startproc
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    sub $32, %rsp
    lea lose_frame_pointer(%rip), %rax
    call *%rax
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
END(with_lost_frame_pointer)

/* It never returns, and leaves in its frame whatever earlier calls put there. */
FUNCTION(with_dead_buffer)
    sub $2056, %rsp
    call *%rdi
    ud2
END(with_dead_buffer)

    .section .note.GNU-stack, "", @progbits
