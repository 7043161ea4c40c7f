/* deaths WAY [HANDLER]: dies in that way. */
#define _GLIBCXX_ASSERTIONS
#include <cassert>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <sys/mman.h>
#include <unistd.h>

#ifdef INSTALL
#include <unspool.h>
#endif

#define FRAME __attribute__((noipa))

static volatile int sink;
static volatile size_t overflow_size = 160;
static char data[64];

struct Literal : std::exception {
    const char *what() const noexcept override
    {
        return "a literal";
    }
};

struct Tag {
    virtual ~Tag() = default;
    long padding = 1;
};

struct Member : Tag, std::exception {
    std::string text = "a member that is too long to be kept inline";
    const char *what() const noexcept override
    {
        return text.c_str();
    }
};

struct Abstract {
    FRAME Abstract()
    {
        Abstract *volatile self = this;
        self->run();
    }
    virtual void run() = 0;
};

struct Concrete : Abstract {
    void run() override
    {
    }
};

typedef int vector __attribute__((vector_size(16)));

namespace shop
{
FRAME int recurse(int depth)
{
    volatile char locals[200];
    locals[0] = char(depth);
    return depth < 0 ? 0 : recurse(depth + 1) + locals[0];
}

FRAME void store(uintptr_t address)
{
    *reinterpret_cast<volatile int *>(address) = 1;
}

FRAME void call(uintptr_t address)
{
    reinterpret_cast<void (*)()>(address)();
    sink = 1;
}

FRAME void never_throws(void (*thrower)()) noexcept
{
    thrower();
}

FRAME void smash()
{
    char bytes[32];
    memset(bytes, 'A', overflow_size);
    __asm__ volatile("" : : "r"(bytes) : "memory");
}

template <int Depth> FRAME void intact()
{
    volatile char locals[56];
    locals[0] = 1;
    intact<Depth - 1>();
    sink = locals[0];
}

template <> FRAME void intact<0>()
{
    smash();
    sink = 1;
}
} // namespace shop

static void read_truncated()
{
    FILE *file = fopen("mapped", "w+");
    assert(file && ftruncate(fileno(file), 1 << 20) == 0);
    auto bytes = static_cast<volatile char *>(mmap(nullptr, 1 << 20, PROT_READ, MAP_SHARED, fileno(file), 0));
    assert(ftruncate(fileno(file), 0) == 0);
    sink = bytes[70000];
}

static void overflow_in_thread()
{
    pthread_t thread;
    pthread_create(
        &thread, nullptr, [](void *) -> void * { return data + shop::recurse(0); }, nullptr);
    pthread_join(thread, nullptr);
}

static void fault_in_thread()
{
    pthread_t thread;
    pthread_create(
        &thread, nullptr, [](void *) -> void * { return shop::store(8), nullptr; }, nullptr);
    pthread_join(thread, nullptr);
}

static void abort_after_catching()
{
    try {
        throw std::runtime_error("long over");
    } catch (const std::exception &) {
        sink = 1;
    }
    abort();
}

static const struct {
    const char *name;
    void (*die)();
} deaths[] = {
    {"assertion", [] { assert(sink == 17 && "need seventeen"); }},
    {"double-free",
     [] {
         void *volatile block = malloc(24);
         free(block);
         free(block);
     }},
    {"abort", abort_after_catching},
    {"standard", [] { throw std::out_of_range("no such \"order\"\033[2J"); }},
    {"literal", [] { throw Literal(); }},
    {"member", [] { shop::never_throws([] { throw Member(); }); }},
    {"rethrown", [] { std::rethrow_exception(std::make_exception_ptr(std::runtime_error("again"))); }},
    {"integer", [] { throw 5; }},
    {"overflow", [] { sink = shop::recurse(0); }},
    {"thread-overflow", overflow_in_thread},
    {"null", [] { shop::store(8); }},
    {"null-call", [] { shop::call(0); }},
    {"unmapped", [] { shop::store(0x123450); }},
    {"read-only", [] { shop::store(reinterpret_cast<uintptr_t>(L"constant")); }},
    {"data", [] { shop::call(reinterpret_cast<uintptr_t>(data)); }},
    {"non-canonical", [] { shop::store(uintptr_t(0xdead000000000100)); }},
    {"wild-string", [] { sink = int(strlen(reinterpret_cast<char *>(uintptr_t(0xdead000000000100) + sink))); }},
    {"misaligned", [] { *reinterpret_cast<volatile vector *>((uintptr_t(data) | 1) + sink) = vector{}; }},
    {"division", [] { sink = (sink + 7) / sink; }},
    {"pure-virtual", [] { Concrete object; }},
    {"terminate", std::terminate},
    {"bounds", [] { sink = std::string("short")[overflow_size]; }},
    {"thread-null", fault_in_thread},
    {"truncated", read_truncated},
    {"smash", shop::intact<6>},
    {"wait",
     [] {
         puts("ready");
         fflush(stdout);
         pause();
     }},
};

static void abort_from_handler(int, siginfo_t *, void *)
{
    abort();
}

static void raise_again(int number)
{
    raise(number);
}

static void send_to_process(int number)
{
    for (kill(getpid(), number);;)
        pause();
}

static void fault_again(int)
{
    shop::store(0x10);
}

/* Handlers as programs have them. Only the first asks the kernel for the signal's details. */
static void install_handler(const std::string &how)
{
    static char stack[1 << 16];
    stack_t alternate = {stack, 0, sizeof stack};
    struct sigaction action = {};
    action.sa_flags = int(SA_RESETHAND | SA_ONSTACK) | (how == "abort" ? SA_SIGINFO : how == "raise" ? SA_NODEFER : 0);
    action.sa_handler = how == "kill" ? send_to_process : how == "fault" ? fault_again : raise_again;
    if (how == "abort")
        action.sa_sigaction = abort_from_handler;
    sigaltstack(&alternate, nullptr);
    for (int number : {SIGSEGV, SIGBUS, SIGFPE})
        sigaction(number, &action, nullptr);
}

int main(int argc, char **argv)
{
    if (argc == 3)
        install_handler(argv[--argc]);
#ifdef INSTALL
    if (unspool_crash_install("trace-%p.json") != UNSPOOL_OK)
        return 1;
#endif
    for (const auto &death : deaths)
        if (argc == 2 && strcmp(argv[1], death.name) == 0)
            death.die();
    return sink;
}
