/* Keeps a shadow stack in software, for machines that have none. A return that does not match it pops nothing, and
 * sends itself the signal that the kernel would, just before its instruction. It exits with the entries left.
 * With an argument it makes such a return of its own. */
#include <signal.h>
#include <unistd.h>

long shadow[16], *shadow_pointer = shadow + 8, own_pid;
siginfo_t fault = {.si_signo = SIGSEGV, .si_code = 10};

__asm__(".macro shadowed_call callee\n"
        "    subq $8, shadow_pointer; movq shadow_pointer, %rax; movq $1f, (%rax); call \\callee; 1:\n"
        ".endm\n"
        ".macro shadowed_return\n"
        "    movq shadow_pointer, %rcx; movq (%rcx), %rcx; cmpq %rcx, (%rsp); jne 2f; addq $8, shadow_pointer; ret\n"
        "2:  movq own_pid, %rdi; movq %rdi, %rsi; movl $11, %edx; movq $fault, %r10; movl $297, %eax; syscall; ret\n"
        ".endm\n"
        ".macro begin name; .type \\name, @function; \\name: .cfi_startproc; .endm\n"
        ".macro end name; .cfi_endproc; .size \\name, . - \\name; .endm\n"
        ".text\n"
        "begin inner; shadowed_return; end inner\n"
        "begin outer; shadowed_call inner; shadowed_return; end outer\n"
        "begin enter; shadowed_call outer; ret; end enter\n");

void enter(void), inner(void);

int main(int argc, char **argv)
{
    own_pid = getpid();
    if (argc > 1 && argv[1])
        inner();
    enter();
    return (int)(shadow + 8 - shadow_pointer);
}
