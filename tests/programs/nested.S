/* Three x86-64 functions whose stack a test can write out by hand: each call is followed by a one-byte return. */
#define FUNCTION(name) .globl name; .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

    .text
FUNCTION(_start)
    .cfi_undefined %rip
    call again
    hlt
END(_start)

FUNCTION(again)
    call *%rax
    ret
END(again)

FUNCTION(leaf)
    ret
END(leaf)

    .section .note.GNU-stack, "", @progbits
