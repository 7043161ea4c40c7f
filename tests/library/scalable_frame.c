/* AArch64: walks out of a frame whose size is a multiple of the vector length, and from a pc that is still signed. */
#include "check.h"

#ifdef __ARM_FEATURE_SVE
#include <arm_sve.h>
#include <ucontext.h>
#include <unspool.h>

static struct unspool_self *self;
static int numbers[256];
static uintptr_t in_main;

static void walk_to_main(const void *context)
{
    struct unspool_self_walk walk;
    CHECK(unspool_self_begin(self, context, &walk));
    for (struct unspool_frame frame = {0}; frame.pc != in_main;)
        CHECK(unspool_walk_step(walk.walker, &frame));
    unspool_self_finish(&walk);
}

__attribute__((noipa)) static void leaf(void)
{
    ucontext_t context;
    walk_to_main(NULL);
    getcontext(&context);
    context.uc_mcontext.pc = context.uc_mcontext.regs[30] | UINT64_C(0x2a) << 48;
    walk_to_main(&context);
}

__attribute__((noipa)) static void spill(void)
{
    svint32_t vector = svld1_s32(svptrue_b32(), numbers);
    in_main = (uintptr_t)__builtin_return_address(0);
    leaf();
    svst1_s32(svptrue_b32(), numbers + 64, vector);
}

int main(void)
{
    CHECK(unspool_self_create(&(struct unspool_self_options){.rungs = UNSPOOL_RUNG_TABLES}, &self) == UNSPOOL_OK);
    spill();
    puts("done");
    return 0;
}
#endif
