/* hot MODE [NUMBER]: passes `site` very often, and checks that it cannot tell what a debugger does there. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTION(name, body)                                                                                       \
    ".globl " #name "\n.type " #name ", %function\n" #name ":\n.cfi_startproc\n" body ".cfi_endproc\n.size " #name \
    ", . - " #name "\n"
#define LABEL(name) ".globl " #name "\n" #name ":\n"

/* `mix` gives 5 * id + 6 + (id & 1), from the flags, scratch registers, a vector register and the red zone. `load`
 * reads memory just after its breakpoint, `relay` has one on a call, and `twice` jumps to just after its own.
 * There is no room for a jump at `last_site`. */
/* clang-format off */
#ifdef __aarch64__
#define PC(context) (context)->uc_mcontext.pc
#define FIRST_ARGUMENT(context) (context)->uc_mcontext.regs[0]
#define IS_JUMP(code) (((code)[3] & 0xfc) == 0x14)
__asm__(".text\n"
        FUNCTION(mix, "fmov d3, x0\n add x1, x0, 1\n add x2, x0, 2\n add x3, x0, 3\n and x4, x0, 1\n cmp x4, 1\n"
                 LABEL(site) "adc x0, x0, x1\n"
                 LABEL(after_site) "fmov x4, d3\n add x0, x0, x2\n add x0, x0, x3\n add x0, x0, x4\n ret\n")
        FUNCTION(load, LABEL(load_site) LABEL(loading) "ldr x0, [x0]\n ret\n")
        FUNCTION(relay, "stp x29, x30, [sp, -16]!\n .cfi_def_cfa_offset 16\n .cfi_offset 29, -16\n .cfi_offset 30, -8\n"
                 LABEL(call_site) "bl callee\n"
                 LABEL(after_call) "ldp x29, x30, [sp], 16\n .cfi_def_cfa_offset 0\n ret\n")
        FUNCTION(twice, LABEL(landing_site) "hint 34\n ret\n"));
#else
#define PC(context) (context)->uc_mcontext.gregs[REG_RIP]
#define FIRST_ARGUMENT(context) (context)->uc_mcontext.gregs[REG_RDI]
#define IS_JUMP(code) ((code)[0] == 0xe9)
__asm__(".text\n"
        FUNCTION(mix, "mov %rdi, -128(%rsp)\n movq %rdi, %xmm3\n lea 1(%rdi), %rax\n lea 2(%rdi), %rcx\n"
                 "lea 3(%rdi), %rdx\n bt $0, %rdi\n"
                 LABEL(site) "push %rbx\n .cfi_adjust_cfa_offset 8\n .cfi_offset %rbx, -16\n"
                 LABEL(after_site) "adc %rcx, %rax\n add %rdx, %rax\n movq %xmm3, %rbx\n add %rbx, %rax\n"
                 LABEL(lead) "add -120(%rsp), %rax\n"
                 LABEL(last_site) "pop %rbx\n .cfi_adjust_cfa_offset -8\n .cfi_restore %rbx\n ret\n")
        FUNCTION(load, LABEL(load_site) "xor %eax, %eax\n" LABEL(loading) "add (%rdi), %rax\n ret\n")
        FUNCTION(relay, "push %rax\n .cfi_adjust_cfa_offset 8\n"
                 LABEL(call_site) "call callee\n"
                 LABEL(after_call) "pop %rcx\n .cfi_adjust_cfa_offset -8\n ret\n")
        FUNCTION(twice, LABEL(landing_site) "endbr64\n mov $2, %ecx\n jmp 2f\n 2:\n"
                 LABEL(entered_site) "xor %eax, %eax\n 1: add %rdi, %rax\n dec %ecx\n jnz 1b\n ret\n"));
#endif
/* clang-format on */

long mix(long id), load(const long *address), relay(long id), twice(long id);
extern const volatile unsigned char site[], loading[], after_call[];
extern const char __executable_start[], etext[];

long values[8];
long *volatile pointer = values;
static long number = 1000;
static volatile bool is_over;
static _Atomic long started;
static _Thread_local bool is_mixing;

#define REQUIRE(holds) ((holds) ? (void)0 : (printf("failed: %s\n", #holds), _exit(1)))

__attribute__((noipa)) void done(void)
{
}

static void pass(long count)
{
    for (long id = 0; id < count; id++)
        REQUIRE(mix(id) == 5 * id + 6 + (id & 1));
}

static void say_how(void)
{
    puts(IS_JUMP(site) ? "jump" : "no jump");
}

static bool is_own(unsigned long pc)
{
    return pc >= (unsigned long)__executable_start && pc < (unsigned long)etext;
}

static void count(void)
{
    pass(number);
    for (long id = 0; id < number; id++)
        twice(id);
    say_how();
}

static long interruptions;

/* The trace runs from the interrupted code to `spin`'s caller, in the C library. */
static void on_timer(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info;
    void *frames[16];
    if (!is_mixing)
        return;
    REQUIRE(is_own(PC((ucontext_t *)context)) && backtrace(frames, 16) >= 5);
    __atomic_fetch_add(&interruptions, 1, __ATOMIC_RELAXED);
}

static void *spin(void *unused)
{
    is_mixing = true;
    started++;
    while (!is_over)
        pass(1000);
    is_mixing = false;
    return unused;
}

static void spin_while(void (*body)(void))
{
    pthread_t threads[64];
    for (long i = 0; i < number; i++)
        pthread_create(&threads[i], NULL, spin, NULL);
    while (started < number)
        poll(NULL, 0, 1);
    body();
    is_over = true;
    for (long i = 0; i < number; i++)
        pthread_join(threads[i], NULL);
}

static void answer_lines(void)
{
    puts("ready");
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        pass(10);
        say_how();
    }
}

static void serve(void)
{
    spin_while(answer_lines);
}

static void await_jump(void)
{
    while (!IS_JUMP(site))
        poll(NULL, 0, 1);
}

static void ring_often(void)
{
    sigset_t alarm;
    backtrace((void *[1]){0}, 1);
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO}, NULL);
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    await_jump();
    while (__atomic_load_n(&interruptions, __ATOMIC_RELAXED) < 300) {
        kill(getpid(), SIGALRM);
        poll(NULL, 0, 1);
    }
}

static void signals(void)
{
    spin_while(ring_often);
}

static void on_fault(int signal, siginfo_t *info, void *argument)
{
    ucontext_t *context = argument;
    REQUIRE(signal == SIGSEGV && info->si_addr == (void *)8 && PC(context) == (long)loading);
    FIRST_ARGUMENT(context) = (long)values;
    puts("handled");
}

static void fault(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    values[0] = 7;
    for (long id = 0; id < number; id++)
        REQUIRE(load(id == number - 2 ? (long *)8 : values) == 7);
}

/* A condition reads through `pointer`, which is in turn unreadable only to the program, null, and dangling. */
static void dangle(void)
{
    sigset_t mask;
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    sigfillset(&mask);
    sigdelset(&mask, SIGTRAP);
    sigprocmask(SIG_BLOCK, &mask, NULL);
    pass(number);
    long *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pointer = page;
    pass(3);
    pointer = NULL;
    pass(1);
    munmap(page, 1);
    pointer = page;
    pass(1);
    sigaction(SIGSEGV, NULL, &action);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    REQUIRE(action.sa_sigaction == on_fault && sigismember(&mask, SIGSEGV));
    say_how();
}

static void *read_closed_page(void *unused)
{
    sigset_t mask;
    struct sigaction action;
    pointer = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pass(3);
    sigaction(SIGSEGV, NULL, &action);
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    REQUIRE(action.sa_handler == SIG_IGN && sigismember(&mask, SIGSEGV));
    return unused;
}

/* The condition faults in a thread that the server has never seen at the breakpoint. */
static void deaf(void)
{
    sigset_t mask;
    pthread_t thread;
    signal(SIGSEGV, SIG_IGN);
    sigfillset(&mask);
    sigprocmask(SIG_BLOCK, &mask, NULL);
    pass(number);
    pthread_create(&thread, NULL, read_closed_page, NULL);
    pthread_join(thread, NULL);
    say_how();
}

long callee(long id)
{
    REQUIRE(__builtin_return_address(0) == after_call);
    if (id == number)
        pthread_exit(NULL);
    return id;
}

static void clean_up(int *unused)
{
    (void)unused;
    puts("unwound");
}

/* With -fexceptions, only an exception that passes through `relay` runs the cleanup. */
static void *call_until_thrown(void *unused)
{
    __attribute__((cleanup(clean_up))) int guard = 0;
    for (long id = 0;; id++)
        REQUIRE(relay(id) == id);
    return unused;
}

static void throw(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, call_until_thrown, NULL);
    pthread_join(thread, NULL);
}

static void family(void)
{
    int status;
    pass(number);
    say_how();
    for (int shares = 0; shares < 2; shares++) {
        pid_t child = shares ? vfork() : fork();
        if (child == 0) {
            pass(2 * number);
            _exit(IS_JUMP(site));
        }
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
    pass(number);
    say_how();
    execl("/proc/self/exe", "hot", "count", NULL);
}

/* The libraries differ, but have their function at one address. */
static void reload(void)
{
    for (long round = 0; round < 4; round++) {
        void *library = dlopen(getenv(round % 2 ? "SECOND" : "FIRST"), RTLD_NOW);
        long (*scale)(long) = dlsym(library, "scale");
        for (long id = 0; id < number; id++)
            REQUIRE(scale(id) == (3 + round % 2) * id + 1000);
        dlclose(library);
    }
}

static void confined(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_munmap, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, filter}) == 0);
    count();
}

/* It waits for a server to attach and make the jump, and kills that server. */
static void outlive(void)
{
    char status[4096] = "";
    puts("ready");
    while (!IS_JUMP(site))
        pass(10);
    REQUIRE(fread(status, 1, sizeof status - 1, fopen("/proc/self/status", "r")) > 0);
    pid_t server = (pid_t)strtol(strstr(status, "TracerPid:") + strlen("TracerPid:"), NULL, 10);
    REQUIRE(server > 0 && kill(server, SIGKILL) == 0);
    while (IS_JUMP(site))
        pass(10);
    count();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {{"count", count},       {"serve", serve},     {"signals", signals}, {"fault", fault},
                 {"dangle", dangle},     {"throw", throw},     {"family", family},   {"reload", reload},
                 {"confined", confined}, {"outlive", outlive}, {"deaf", deaf}};
    setvbuf(stdout, NULL, _IONBF, 0);
    number = argc > 2 ? strtol(argv[2], NULL, 10) : number;
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++)
        if (strcmp(argv[1], modes[i].name) == 0)
            modes[i].run();
    done();
    puts("sound");
    return 0;
}
