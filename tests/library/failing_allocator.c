/* Fails each allocation in turn while it sets up, refreshes and walks. It is linked with --wrap for each allocator, and
 * with LeakSanitizer. */
#include "check.h"

#include <string.h>
#include <unspool.h>
#include <unspool/jit.h>

static long allocations_left;

#define FAIL_IN_TURN(name, parameters, arguments)                        \
    void *__real_##name parameters;                                      \
    void *__wrap_##name parameters;                                      \
    void *__wrap_##name parameters                                       \
    {                                                                    \
        return allocations_left-- == 0 ? NULL : __real_##name arguments; \
    }
FAIL_IN_TURN(malloc, (size_t size), (size))
FAIL_IN_TURN(calloc, (size_t count, size_t size), (count, size))
FAIL_IN_TURN(realloc, (void *old, size_t size), (old, size))
FAIL_IN_TURN(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
FAIL_IN_TURN(strdup, (const char *text), (text))
FAIL_IN_TURN(strndup, (const char *text, size_t size), (text, size))

/* Whatever could be set up must still give a true trace, and allocate nothing for it. */
static FRAME void use_the_library(void)
{
    struct unspool_self *self;
    enum unspool_status status = unspool_self_create(&(struct unspool_self_options){.walkers = 1}, &self);
    CHECK(status == UNSPOOL_OK || (status == UNSPOOL_NO_MEMORY && !self));
    if (!self)
        return;
    status = unspool_self_refresh(self);
    CHECK(status == UNSPOOL_OK || status == UNSPOOL_NO_MEMORY);
    long before = allocations_left;
    uint64_t pcs[16];
    CHECK(unspool_self_backtrace(self, NULL, pcs, 16) > 2 && pcs[1] == (uintptr_t)__builtin_return_address(0));
    CHECK(allocations_left == before);
    unspool_self_destroy(self);
}

int main(void)
{
    static const struct unspool_jit_procedure procedure = {0, UNSPOOL_JIT_INFO(UNSPOOL_JIT_EMULATE, 0)};
    static struct unspool_jit_block block = {NULL, NULL, (void *)0x1000, &procedure, NULL, "name", 16, 1, 0, 5};
    unspool_jit_register(&block);
    long rounds = 0;
    do {
        allocations_left = rounds++;
        use_the_library();
    } while (allocations_left < 0);
    printf("%ld\n", rounds);
    return 0;
}
