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

/* It never returns, and leaves in its frame whatever earlier calls put there. */
FUNCTION(with_dead_buffer)
    sub $2056, %rsp
    call *%rdi
    ud2
END(with_dead_buffer)

    .section .note.GNU-stack, "", @progbits
