/* self_walk PLUGIN: walks its own stack in each way that the library offers, and compares with the calls that it made.
 * It is linked with --wrap for each allocator, to show that no walk allocates. */
#include "check.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unspool.h>

enum {
    DEPTH = 5,
    CAPACITY = 64,
    STACK_USE_LIMIT = 12 << 10,
    PAINT = 0xa5,
};

static struct unspool_self *self;
static uint64_t expected[DEPTH + 1]; /* innermost first */
static bool may_allocate = true;
static sigjmp_buf recovery;
static _Alignas(16) unsigned char alternate_stack[128 << 10];

#define WRAP(name, parameters, arguments) \
    void *__real_##name parameters;       \
    void *__wrap_##name parameters;       \
    void *__wrap_##name parameters        \
    {                                     \
        CHECK(may_allocate);              \
        return __real_##name arguments;   \
    }
WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))

/* The low bits hold the instruction set on ARM, and the privilege level on PA-RISC. */
static uint64_t plain(uint64_t address)
{
    return address & ~(uint64_t)3;
}

static FRAME void descend(unsigned depth, void (*action)(void))
{
    volatile char padding[depth * 40 + 1];
    padding[0] = 0;
    expected[depth] = (uintptr_t)__builtin_return_address(0);
    if (depth > 0)
        descend(depth - 1, action);
    else
        action();
    (void)padding[0];
}

static void run(void (*action)(void))
{
    descend(DEPTH, action);
    KEEP_FRAME();
}

/* The number of frames before the chain of `descend`'s callers, or -1 if the trace does not have it. */
static int chain_position(const uint64_t *pcs, size_t count)
{
    for (size_t start = 0; start + DEPTH < count; start++) {
        size_t same = 0;
        while (same <= DEPTH && plain(pcs[start + same]) == plain(expected[same]))
            same++;
        if (same > DEPTH)
            return (int)start;
    }
    return -1;
}

static void print_frame(struct unspool_space *space, uint64_t pc, enum unspool_method method)
{
    struct unspool_module_info info = {.path = "?"};
    struct unspool_module *module = unspool_space_module_at(space, pc);
    if (module)
        unspool_module_describe(module, &info);
    fprintf(stderr, "%s+%#llx %s\n", info.path, (unsigned long long)(pc - info.load_bias), unspool_method_name(method));
}

static size_t step_to_the_root(struct unspool_self_walk *walk, uint64_t *pcs, enum unspool_method *methods)
{
    size_t count = 0;
    for (struct unspool_frame frame; count < CAPACITY && unspool_walk_step(walk->walker, &frame); count++) {
        pcs[count] = frame.pc;
        methods[count] = frame.method;
    }
    const char *detail;
    if (unspool_walk_end(walk->walker, &detail) != UNSPOOL_END_OUTERMOST) {
        for (size_t i = 0; i < count; i++)
            print_frame(walk->space, pcs[i], methods[i]);
        static char explanation[2048];
        unspool_walk_explain(walk->walker, explanation, sizeof explanation);
        fprintf(stderr, "%s\n%s", detail, explanation);
        CHECK(!"the walk reached a root");
    }
    return count;
}

static FRAME void walk_from_here(void)
{
    uint64_t pcs[CAPACITY], stepped[CAPACITY];
    enum unspool_method methods[CAPACITY];
    struct unspool_self_walk walk;
    may_allocate = false;
    errno = EDOM;
    size_t count = unspool_self_backtrace(self, NULL, pcs, CAPACITY);
    CHECK(chain_position(pcs, count) == 2);
    CHECK(unspool_self_backtrace(self, NULL, stepped, 3) == 3 && stepped[2] == pcs[2]);
    CHECK(unspool_self_begin(self, NULL, &walk));
    CHECK(step_to_the_root(&walk, stepped, methods) == count);
    CHECK(memcmp(pcs + 1, stepped + 1, (count - 1) * sizeof *pcs) == 0);
    unspool_self_finish(&walk);
    CHECK(errno == EDOM);
    may_allocate = true;
}

static void *run_thread(void *unused)
{
    run(walk_from_here);
    return unused;
}

static FRAME void check_handler(const void *context)
{
    uint64_t pcs[CAPACITY], through[CAPACITY];
    enum unspool_method methods[CAPACITY];
    struct unspool_self_walk walk;
    size_t count = unspool_self_backtrace(self, context, pcs, CAPACITY);
    CHECK(chain_position(pcs, count) >= 2);
    CHECK(unspool_self_begin(self, NULL, &walk));
    size_t total = step_to_the_root(&walk, through, methods);
    unspool_self_finish(&walk);
    CHECK(total > count && methods[total - count] == UNSPOOL_METHOD_SIGNAL);
    CHECK(memcmp(through + total - count, pcs, count * sizeof *pcs) == 0);
}

static size_t stack_used_beyond(const unsigned char *mark)
{
    size_t low = 0, high = sizeof alternate_stack - 1;
    while (alternate_stack[low] == PAINT)
        low++;
    while (alternate_stack[high] == PAINT)
        high--;
    bool grows_up = strcmp(unspool_arch_name(unspool_self_arch()), "hppa") == 0;
    return (size_t)(grows_up ? alternate_stack + high - mark : mark - (alternate_stack + low));
}

static void handle(int number, siginfo_t *info, void *context)
{
    (void)info;
    may_allocate = false;
    check_handler(context);
    may_allocate = true;
    size_t used = stack_used_beyond(__builtin_frame_address(0));
    printf("a handler's walks took %zu bytes of stack\n", used);
    CHECK(used < STACK_USE_LIMIT);
    if (number == SIGSEGV)
        siglongjmp(recovery, 1);
}

static FRAME void send_signal(void)
{
    raise(SIGUSR1);
    KEEP_FRAME();
}

static FRAME void fault(void)
{
    static int *volatile nowhere;
    *nowhere = 1;
}

static void check_signals(void)
{
    memset(alternate_stack, PAINT, sizeof alternate_stack);
    CHECK(sigaltstack(&(stack_t){.ss_sp = alternate_stack, .ss_size = sizeof alternate_stack}, NULL) == 0);
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && sigaction(SIGSEGV, &action, NULL) == 0);
    run(send_signal);
    if (sigsetjmp(recovery, 1) == 0)
        run(fault);
    signal(SIGSEGV, SIG_DFL);
}

/* Contexts full of code addresses, stack addresses, a page that cannot be read, and noise. */
static void check_bad_pointers(void)
{
    char *forbidden = mmap(NULL, 1 << 16, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint32_t random = 1;
    may_allocate = false;
    for (int round = 0; round < 300; round++) {
        uintptr_t context[sizeof(ucontext_t) / sizeof(uintptr_t) + 1];
        const uintptr_t choices[] = {0, (uintptr_t)expected[round % DEPTH], (uintptr_t)context, (uintptr_t)forbidden};
        for (size_t i = 0; i < sizeof context / sizeof *context; i++) {
            random = random * 1664525 + 1013904223;
            context[i] = random >> 29 == 0 ? random : choices[(random >> 24) % 4] + ((random >> 16) & 0x18);
        }
#if defined __powerpc__ && !defined __powerpc64__
        /* Here a context only points to its registers. */
        context[offsetof(ucontext_t, uc_mcontext) / sizeof *context] = (uintptr_t)&context[16];
#endif
        uint64_t pcs[CAPACITY];
        CHECK(unspool_self_backtrace(self, context, pcs, CAPACITY) >= 1);
    }
    may_allocate = true;
}

static const char *plugin_path;
static uint64_t plugin_pc;

static bool is_in_plugin(uint64_t pc)
{
    struct unspool_self_walk walk;
    struct unspool_symbol symbol;
    CHECK(unspool_self_begin(self, NULL, &walk));
    bool found = unspool_space_symbol(walk.space, pc - 1, &symbol) == UNSPOOL_OK;
    CHECK(!found || strcmp(symbol.name, "plugin_call") == 0);
    unspool_self_finish(&walk);
    return found;
}

static FRAME void walk_from_plugin(void)
{
    uint64_t pcs[CAPACITY];
    CHECK(chain_position(pcs, unspool_self_backtrace(self, NULL, pcs, CAPACITY)) == 4);
    plugin_pc = pcs[1];
}

static FRAME void call_plugin(void)
{
    void *library = dlopen(plugin_path, RTLD_NOW);
    CHECK(library && unspool_self_refresh(self) == UNSPOOL_OK);
    ((void (*)(void (*)(void)))dlsym(library, "plugin_call"))(walk_from_plugin);
    CHECK(is_in_plugin(plugin_pc));
    CHECK(dlclose(library) == 0 && unspool_self_refresh(self) == UNSPOOL_OK);
#ifdef __GLIBC__ /* musl never unloads a library */
    CHECK(!is_in_plugin(plugin_pc));
#endif
}

/* Copies the stack as a profiler would, so that it can be walked after its frames are gone. */
static struct unspool_registers sampled_registers;
static unsigned char sampled_stack[32 << 10];
static struct unspool_sample sample = {.stack = sampled_stack};

static FRAME void take_sample(void)
{
    struct unspool_self_walk walk;
    struct unspool_frame frame;
    CHECK(unspool_self_begin(self, NULL, &walk) && unspool_walk_step(walk.walker, &frame));
    sampled_registers = *unspool_walk_registers(walk.walker);
#ifdef __thumb__ /* a real sample has the status register to say so */
    sampled_registers.value[unspool_register_number(unspool_self_arch(), "pc")] |= 1;
#endif
    uint64_t low = frame.sp, high = frame.sp;
    while (unspool_walk_step(walk.walker, &frame))
        *(frame.sp < low ? &low : &high) = frame.sp;
    CHECK(high - low <= sizeof sampled_stack);
    struct unspool_accessors accessors;
    unspool_self_accessors(&accessors);
    sample.stack_address = low;
    sample.stack_size = accessors.memory.read(NULL, low, sampled_stack, (size_t)(high - low));
    unspool_self_finish(&walk);
}

static void check_sample(void)
{
    static unsigned char memory[1 << 20];
    struct unspool_walker *walker = unspool_walker_create(memory, sizeof memory);
    struct unspool_walk_options options = {.return_pc = true};
    uint64_t pcs[CAPACITY];
    run(take_sample);
    struct unspool_accessors accessors;
    unspool_self_accessors(&accessors);
    CHECK(unspool_space_create(unspool_self_arch(), &accessors, NULL, &sample.space) == UNSPOOL_OK);
    CHECK(unspool_self_add_modules(sample.space) == UNSPOOL_OK);
    unspool_sample_options(&sample, &options);
    CHECK(chain_position(pcs, unspool_backtrace(walker, sample.space, &sampled_registers, &options, pcs, CAPACITY)) ==
          2);
    sample.stack_size = 0;
    unspool_sample_options(&sample, &options);
    CHECK(unspool_backtrace(walker, sample.space, &sampled_registers, &options, pcs, CAPACITY) == 1);
    CHECK(unspool_walk_end(walker, NULL) == UNSPOOL_END_UNREADABLE);
    unspool_space_destroy(sample.space);
}

/* libunwind exports only this function, whose code has to be run to find its list. The link exports it here. */
static struct {
    uint32_t version, generation;
    const void *first;
} libunwind_list;

void *_U_dyn_info_list_addr(void);
void *_U_dyn_info_list_addr(void)
{
    return &libunwind_list;
}

static void check_libunwind_list(void)
{
    static const struct {
        uintptr_t next, previous, start, end, global_pointer;
        uint32_t format, padding;
        uintptr_t load_offset;
        const char *name;
        uintptr_t table[3];
    } registration = {.start = 0x1000, .end = 0x1010, .name = "generated"};
    struct unspool_self_walk walk;
    struct unspool_symbol symbol;
    libunwind_list.first = &registration;
    CHECK(unspool_self_refresh(self) == UNSPOOL_OK && unspool_self_begin(self, NULL, &walk));
    CHECK(unspool_space_symbol(walk.space, 0x1008, &symbol) == UNSPOOL_OK && strcmp(symbol.name, "generated") == 0);
    unspool_self_finish(&walk);
}

static void check_exhaustion(void)
{
    struct unspool_self *small;
    struct unspool_self_walk walk;
    uint64_t pcs[CAPACITY];
    CHECK(unspool_self_create(&(struct unspool_self_options){.walkers = 1}, &small) == UNSPOOL_OK);
    CHECK(unspool_self_begin(small, NULL, &walk));
    CHECK(unspool_self_backtrace(small, NULL, pcs, CAPACITY) == 0);
    unspool_self_finish(&walk);
    CHECK(unspool_self_backtrace(small, NULL, pcs, CAPACITY) > 2);
    unspool_self_destroy(small);
}

int main(int argc, char **argv)
{
    CHECK(unspool_self_create(NULL, &self) == UNSPOOL_OK);
    check_signals(); /* first, so that its walks are cold */
    run(walk_from_here);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
    check_bad_pointers();
    check_sample();
    check_libunwind_list();
    check_exhaustion();
    plugin_path = argv[1];
    if (argc > 1)
        run(call_plugin);
    unspool_self_destroy(self);
    puts("done");
    return 0;
}
