/* The entry point, and what a compiler may call, for CPUs that have no Linux C library. */
#include <stddef.h>

#if defined __riscv || defined __powerpc__ || defined __mips__
#ifdef __mips64
__asm__(".globl __start\n.ent __start\n.type __start, @function\n__start:\n"
        "jal main\nmove $4, $2\nli $2, 5058\nsyscall\n1: b 1b\n.end __start");
#elif defined __mips__
__asm__(".globl __start\n.ent __start\n.type __start, @function\n__start:\n"
        "addiu $sp, -16\njal main\nmove $4, $2\nli $2, 4001\nsyscall\n1: b 1b\n.end __start");
#elif defined __powerpc__
__asm__(".globl _start\n.type _start, @function\n_start:\n"
#ifdef __powerpc64__
        "lis 2, .TOC.@ha\naddi 2, 2, .TOC.@l\nli 0, 0\nstdu 0, -32(1)\n"
#else
        "li 0, 0\nstwu 0, -16(1)\n"
#endif
        "bl main\nnop\nli 0, 1\nsc\n1: b 1b\n.size _start, . - _start");
#else
#ifdef __riscv_32e
#define CALL_NUMBER "t0"
#else
#define CALL_NUMBER "a7"
#endif
__asm__(".globl _start\n.type _start, @function\n_start:\n"
        ".option push\n.option norelax\nla gp, __global_pointer$\n.option pop\n"
        "call main\nli " CALL_NUMBER ", 93\necall\n1: j 1b\n.size _start, . - _start");
#endif

void *memset(void *to, int byte, size_t size);
void *memcpy(void *to, const void *from, size_t size);

void *memset(void *to, int byte, size_t size)
{
    for (volatile char *at = to; size--;)
        *at++ = (char)byte;
    return to;
}

void *memcpy(void *to, const void *from, size_t size)
{
    const char *source = from;
    for (volatile char *at = to; size--;)
        *at++ = *source++;
    return to;
}
#elif defined(__thumb__)
__asm__(".text\n.globl _start\n.thumb_func\n.type _start, %function\n_start:\n"
        "bl main\nmov r7, #1\nsvc 0\n1: b 1b\n.size _start, . - _start");
#endif

#if defined __riscv && defined __clang__
#define MOVE_ALL(verb)                                                                                           \
    "la a0, escape\n.irp reg, s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11, ra, sp\n" verb " \\reg, 0(a0)\n" \
    "addi a0, a0, 4\n.endr\n"
#define FUNCTION(name, body) \
    ".globl " name "\n.type " name ", @function\n" name ":\n" body "ret\n.size " name ", . - " name "\n"
__asm__(".comm escape, 56, 4\n" FUNCTION("bare_setjmp", MOVE_ALL("sw") "li a0, 0\n")
            FUNCTION("bare_longjmp", MOVE_ALL("lw") "mv a0, a1\n"));
#endif
