/* Aborts in a coroutine. */
#include <stdlib.h>
#include <ucontext.h>

static ucontext_t caller, callee;
static char stack[1 << 16];

static void in_coroutine(void)
{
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
