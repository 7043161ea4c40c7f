/* Shapes with true CFI, which emulation has to agree with. Each reads through its first argument, so that it can be made
 * to crash in its hardest place. */
#define FUNCTION(name) .balign 16; .globl name; .hidden name; .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
#define PUSH(reg) push reg; .cfi_adjust_cfa_offset 8; .cfi_rel_offset reg, 0
#define POP(reg) pop reg; .cfi_adjust_cfa_offset -8; .cfi_restore reg

    .text
FUNCTION(needs_no_alignment)
1:  mov (%rdi), %eax
    test %eax, %eax
    jne 1b
    ret
END(needs_no_alignment)

/* gcc leaves the stack out of line for a callee that it has seen. */
FUNCTION(calls_misaligned)
    PUSH(%rbx)
    PUSH(%rbp)
    mov %rdi, %rbx
    call needs_no_alignment
    mov %rbx, %rdi
    call needs_no_alignment
    POP(%rbp)
    POP(%rbx)
    ret
END(calls_misaligned)

/* The only way back to the frame is a scratch register, which the callee is known to leave alone. */
FUNCTION(keeps_its_frame_in_scratch)
    mov %rsp, %r11
    .cfi_def_cfa_register %r11
    and $-64, %rsp
    mov %rdi, %rsi
    lea zero(%rip), %rdi
    call needs_no_alignment
1:  mov (%rsi), %eax
    test %eax, %eax
    jne 1b
    mov %r11, %rsp
    .cfi_def_cfa_register %rsp
    ret
END(keeps_its_frame_in_scratch)

/* A switch with no default has no range check. The comparison before it is of something else, and what follows the
 * table leads into the middle of an epilogue. */
FUNCTION(switches_unchecked)
    PUSH(%rbx)
    PUSH(%rbp)
    PUSH(%r12)
    cmp $2, %rdi
    ja 3f
    .rept 8
    movabs $1, %rbx
    .endr
    mov (%rdi), %eax
    lea cases(%rip), %rcx
    movslq (%rcx, %rax, 4), %rax
    add %rcx, %rax
    jmp *%rax
1:  inc %ebx
2:  inc %ebx
3:  POP(%r12)
4:  POP(%rbp)
    POP(%rbx)
    ret
END(switches_unchecked)

    .section .rodata
    .balign 4
zero:
    .long 0
cases:
    .long 1b - cases, 2b - cases, 4b - cases

    .section .note.GNU-stack, "", @progbits
