/* replaced_library known|unknown FIRST SECOND: two libraries take the same address in turn, with no refresh between.
 * Every walk must give what glibc's own unwinder does. */
#include "check.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <string.h>
#include <unspool.h>

static struct unspool_self *self;
static bool may_be_named;

static FRAME void compare_walks(void)
{
    void *expected[32];
    uint64_t pcs[32];
    size_t count = (size_t)backtrace(expected, 32), index = 0;
    struct unspool_self_walk walk;
    CHECK(unspool_self_begin(self, NULL, &walk));
    for (struct unspool_frame frame; unspool_walk_step(walk.walker, &frame); index++) {
        struct unspool_symbol symbol;
        CHECK(index == 0 || (index < count && frame.pc == (uintptr_t)expected[index]));
        CHECK(index != 1 || (unspool_space_symbol(walk.space, frame.lookup_pc, &symbol) == UNSPOOL_OK) == may_be_named);
    }
    unspool_self_finish(&walk);
    CHECK(index == count && unspool_self_backtrace(self, NULL, pcs, 32) == count);
    while (--index > 0)
        CHECK(pcs[index] == (uintptr_t)expected[index]);
}

static FRAME void *call_through(const char *path, bool refreshes)
{
    void *library = dlopen(path, RTLD_NOW);
    void (*call)(void (*)(void)) = (void (*)(void (*)(void)))dlsym(library, "plugin_call");
    CHECK(!(may_be_named = refreshes) || unspool_self_refresh(self) == UNSPOOL_OK);
    call(compare_walks);
    dlclose(library);
    return (void *)call;
}

int main(int argc, char **argv)
{
    CHECK(argc == 4 && backtrace(&(void *){0}, 1) == 1 && unspool_self_create(NULL, &self) == UNSPOOL_OK);
    void *place = call_through(argv[2], strcmp(argv[1], "known") == 0);
    CHECK(call_through(argv[3], false) == place);
    CHECK(call_through(argv[2], false) == place);
    call_through(argv[3], true);
    puts("done");
    return 0;
}
