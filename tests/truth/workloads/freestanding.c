/* The entry point, and what a compiler may call, for CPUs that have no Linux C library. */
#include <stddef.h>

#if defined __riscv || defined __powerpc__
#ifdef __powerpc__
__asm__(".globl _start\n.type _start, @function\n_start:\n"
#ifdef __powerpc64__
        "lis 2, .TOC.@ha\naddi 2, 2, .TOC.@l\nli 0, 0\nstdu 0, -32(1)\n"
#else
        "li 0, 0\nstwu 0, -16(1)\n"
#endif
        "bl main\nnop\nli 0, 1\nsc\n1: b 1b\n.size _start, . - _start");
#else
__asm__(".globl _start\n.type _start, @function\n_start:\n"
        ".option push\n.option norelax\nla gp, __global_pointer$\n.option pop\n"
        "call main\nli a7, 93\necall\n1: j 1b\n.size _start, . - _start");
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
