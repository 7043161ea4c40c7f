/* Aborts in a coroutine. */
#include <stdlib.h>
#include <ucontext.h>

static ucontext_t caller, callee;
static char stack[1 << 16];

#ifdef SMASHED
/* No call comes before this either, but it is not code. */
extern const char not_code[];
__asm__(".pushsection .text; .fill 16, 1, 0x90; not_code: .byte 0xff, 0xff; .popsection");
#endif

static void in_coroutine(void)
{
#ifdef SMASHED
    ((const char *volatile *)__builtin_frame_address(0))[1] = not_code;
#endif
    abort();
}

int main(void)
{
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    callee.uc_link = &caller;
    makecontext(&callee, in_coroutine, 0);
    return swapcontext(&caller, &callee);
}
