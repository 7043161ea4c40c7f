/* Dies in a coroutine, whose stack is littered with an old return address. */
#include <stdint.h>
#include <stdlib.h>
#include <ucontext.h>

static ucontext_t caller, callee;
static uintptr_t stack[1 << 13] __attribute__((aligned(64)));
static void *litter;
static int *volatile nowhere;

/* No call comes before these either. */
#ifdef SMASHED
extern const char smashed[];
__asm__(".pushsection .text; .fill 16, 1, 0x90; smashed: " SMASHED "; .popsection");
#endif

__attribute__((noipa)) static void note(void)
{
    litter = __builtin_return_address(0);
}

__attribute__((noipa)) static int long_gone(void)
{
    note();
    return 1;
}

__attribute__((noipa)) static int job(void)
{
    return *nowhere + 1;
}

__attribute__((noipa)) static void in_coroutine(void)
{
#ifdef SMASHED
    ((const char *volatile *)__builtin_frame_address(0))[1] = smashed;
#endif
    *nowhere = job();
}

int main(void)
{
    long_gone();
    for (size_t i = 0; i < sizeof stack / sizeof *stack; i++)
        stack[i] = (uintptr_t)litter;
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack - 512};
    callee.uc_link = &caller;
    makecontext(&callee, in_coroutine, 0);
    return swapcontext(&caller, &callee);
}
