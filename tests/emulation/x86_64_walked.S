/* Shapes that a walk gets out of, though some of their instructions have no row from any start. */
/* The CFA is 8 more than the word at SP plus an offset below 64, which is given in LEB128. */
#define CFA_BY_SLOT(offset) .cfi_escape 0x0f, 5, 0x77, offset, 0x06, 0x23, 8
#define DISPATCH movzbl (%rbx), %ebp; inc %rbx; jmp *(%r14, %rbp, 8)

    .text
/* As in OpenSSL's SHA-2: SP moves in an inner loop with a fixed count, and takes the caller's SP along. */
    .balign 16
    .globl moves_sp_in_a_loop
moves_sp_in_a_loop:
    .cfi_startproc
    mov %rsp, %rax
    .cfi_def_cfa_register %rax
    push %rbx
    .cfi_offset %rbx, -16
    sub $1024, %rsp
    and $-256, %rsp
    mov %rax, 24(%rsp)
    CFA_BY_SLOT(24)
2:  mov 24(%rsp), %rax
    mov %rax, -8(%rsp)
    xor %eax, %eax
    CFA_BY_SLOT(0x78)
    mov $3, %ebx
1:  lea -64(%rsp), %rsp
    CFA_BY_SLOT(56)
    push 56(%rsp)
    CFA_BY_SLOT(0)
    lea 8(%rsp), %rsp
    CFA_BY_SLOT(0x78)
    mov (%rdi), %ecx
    dec %ebx
    jnz 1b
    lea 192(%rsp), %rsp
    CFA_BY_SLOT(24)
    test %ecx, %ecx
    jnz 2b
    mov 24(%rsp), %rsi
    mov -8(%rsi), %rbx
    .cfi_restore %rbx
    mov %rsi, %rsp
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc

/* As in OpenSSL's Montgomery multiplication: the caller's SP lies beyond an array whose length stays in a register. */
    .balign 16
    .globl keeps_sp_beyond_an_array
keeps_sp_beyond_an_array:
    .cfi_startproc
    mov %rsp, %rax
    push %rbx
    .cfi_offset %rbx, -16
    mov %rdi, %r9
    or $5, %r9d
    mov %r9, %r10
    neg %r10
    lea -16(%rsp, %r10, 8), %rsp
    and $-1024, %rsp
    mov %rax, 8(%rsp, %r9, 8)
    .cfi_escape 0x0f, 10, 0x77, 8, 0x79, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 8 /* [rsp + 8 + r9 * 8] + 8 */
    xor %ebx, %ebx
1:  mov (%rdi, %rbx, 8), %rax
    mov %rax, (%rsp, %rbx, 8)
    inc %rbx
    cmp %r9, %rbx
    jne 1b
    mov 8(%rsp, %r9, 8), %rsi
    mov -8(%rsi), %rbx
    mov %rsi, %rsp
    ret
    .cfi_endproc

/* A function jumps to a variant of itself, over a subroutine that keeps to no ABI and is no block of that function. */
    .balign 16
    .globl jumps_over_a_subroutine
jumps_over_a_subroutine:
    .cfi_startproc
    test %rdi, %rdi
    {disp32} jz variant
    sub $24, %rsp
    call keeps_sp_beyond_an_array
    add $24, %rsp
    ret
    .cfi_endproc

    .balign 16
subroutine:
    .cfi_startproc
    lea 8(%rsp), %rbx
    jmp 1f
    .balign 16
1:  mov (%rdi), %eax
    mov %rbp, (%rbx)
    add %rax, %rbp
    jnz 1b
    {disp32} jmp shared_tail
    .cfi_endproc

    .balign 16
variant:
    .cfi_startproc
    push %rbx
    sub $16, %rsp
    .cfi_def_cfa_offset 32
    .cfi_offset %rbx, -16
    call subroutine
    add $16, %rsp
    pop %rbx
    ret
    .cfi_endproc

    .fill 8192, 1, 0xcc
shared_tail:
    ret

/* A threaded interpreter whose handlers lie before its entry, with nothing to show that it leads to them. */
    .balign 16
    .cfi_startproc
    .cfi_def_cfa_offset 32
    .cfi_offset %rbx, -16
    .cfi_offset %rbp, -24
    .cfi_offset %r14, -32
read:
    mov (%rdi), %eax
    DISPATCH
idle:
    DISPATCH
finish:
    pop %r14
    pop %rbp
    pop %rbx
    ret
    .cfi_endproc

    .balign 16
    .globl interprets
interprets:
    push %rbx
    push %rbp
    push %r14
    lea program(%rip), %rbx
    mov handlers_address(%rip), %r14
    DISPATCH

    .data
program:
    .byte 1, 0, 2
    .balign 8
handlers_address:
    .quad handlers
handlers:
    .quad read, idle, finish

    .section .note.GNU-stack, "", @progbits
