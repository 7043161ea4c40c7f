/* Ways to use a page on which something is watched. Each checks that it sees what it would with no debugger, and says
 * in a comment how often it changes `*watched`, between `ready` and `done`. */
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/rseq.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__))
#define APART __attribute__((noinline))

enum {
    PAGE = 64 << 10, /* the largest */
    THREADS = 3,
    ROUNDS = 5,
    MSEAL = 462,
    TRAP_FLAG = 0x100,
};

struct area {
    volatile int words[128];
};

static struct {
    volatile int before[4];
    struct area area;
    volatile int after[4];
    int counter, status;
    char buffer[64];
    struct stat file;
    struct pollfd polled;
    struct epoll_event event;
    struct timespec pause;
    pthread_mutex_t mutex;
    pthread_cond_t condition;
    struct rseq sequence;
    char rest[PAGE];
} page __attribute__((aligned(PAGE)));

struct area *watched = &page.area;
static volatile int elsewhere, handled;
static int ends[2], polled_ends[2];

static void fail(int line)
{
    printf("failed at line %d, errno %d\n", line, errno);
    exit(1);
}

APART void ready(void)
{
    elsewhere = 1;
}

APART void done(void)
{
    elsewhere = 2;
}

/* Stepping through this would outlast any test. */
static void spin(void)
{
    for (volatile int i = 0; i < 10 * 1000 * 1000; i++) {
    }
}

APART void change(int index)
{
    watched->words[index]++;
}

APART int look(int index)
{
    return watched->words[index];
}

static void count_signal(int signal)
{
    (void)signal;
    handled++;
}

static pthread_t start(void *(*function)(void *), long argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, function, (void *)argument) == 0);
    return thread;
}

/* 2 changes, and 1 read besides. */
static void plain(void)
{
    ready();
    page.before[3] = page.after[0] + 1;
    spin();
    watched->words[0] = 7;
    page.after[0] = page.before[3];
    elsewhere = look(64);
    watched->words[127] = 9;
}

/* 2 */
static void heap(void)
{
    char *block = calloc(1, PAGE + PAGE / 2);
    watched = (struct area *)(block + PAGE + 4);
    ready();
    change(0);
    free(memset(malloc(100), 1, 100));
    CHECK(sbrk(PAGE) != (void *)-1);
    spin();
    change(127);
}

APART static int descend(int depth)
{
    volatile char filler[1024];
    filler[0] = (char)depth;
    return depth == 0 ? 0 : descend(depth - 1) + (filler[0] == (char)depth);
}

APART static void use_stack(void)
{
    struct area local = {{0}};
    struct timespec pause = {.tv_nsec = 1000};
    sigset_t one, none;
    watched = &local;
    sigemptyset(&none);
    sigemptyset(&one);
    sigaddset(&one, SIGUSR1);
    signal(SIGUSR1, count_signal);
    ready();
    change(1);
#ifdef __x86_64__
    CHECK((__builtin_ia32_readeflags_u64() & TRAP_FLAG) == 0);
#endif
    CHECK(raise(SIGUSR1) == 0 && handled == 1);
    CHECK(sigprocmask(SIG_BLOCK, &one, NULL) == 0 && raise(SIGUSR1) == 0 && handled == 1);
    CHECK(sigsuspend(&none) == -1 && errno == EINTR && handled == 2);
    CHECK(nanosleep(&pause, &pause) == 0 && descend(300) == 300);
    change(2);
    done();
}

/* 2, in the last page that the stack has grown to. */
static void stack(void)
{
    volatile char filler[4 * PAGE];
    for (size_t i = sizeof filler; i > 0; i -= 1024)
        filler[i - 1024] = 0;
    use_stack();
    CHECK(filler[0] == 0);
}

static void load_four(volatile int *words)
{
#if defined __arm__ && defined __ARM_FP
    __asm__ volatile("vldmia %0, {d6-d7}" : : "r"(words) : "d6", "d7", "memory");
#else
    typedef int __attribute__((vector_size(16), aligned(4))) vector;
    static volatile vector sum;
    sum = sum + *(volatile vector *)words;
#endif
}

/* None, and 1 read, by a load that starts before the area. Another ends just short of it. */
static void wide(void)
{
    ready();
    load_four(&page.before[0]);
    load_four(&page.before[2]);
}

static void *work(void *index)
{
    sigset_t all, after;
    sigfillset(&all);
    sigdelset(&all, SIGTRAP);
    CHECK(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
    for (int i = 0; i < ROUNDS; i++) {
        CHECK(pthread_mutex_lock(&page.mutex) == 0);
        change((int)(long)index);
        CHECK(pthread_mutex_unlock(&page.mutex) == 0);
        for (int j = 0; j < ROUNDS; j++)
            __atomic_fetch_add(&page.counter, 1, __ATOMIC_SEQ_CST);
    }
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &after) == 0 && sigismember(&after, SIGSEGV));
    return NULL;
}

/* 15, by threads that block SIGSEGV. */
static void threads(void)
{
    pthread_t workers[THREADS];
    signal(SIGSEGV, count_signal);
    ready();
    for (long i = 0; i < THREADS; i++)
        workers[i] = start(work, i);
    spin();
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(workers[i], NULL) == 0 && watched->words[i] == ROUNDS);
    CHECK(page.counter == THREADS * ROUNDS * ROUNDS && signal(SIGSEGV, SIG_DFL) == count_signal && handled == 0);
}

/* 2 */
static void atomics(void)
{
    int expected = 1;
    ready();
    __atomic_fetch_add(&watched->words[3], 1, __ATOMIC_SEQ_CST);
    while (!__atomic_compare_exchange_n(&watched->words[3], &expected, 2, 1, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        CHECK(expected == 1);
    spin();
}

/* 3, all by the kernel, and 1 read by it. A datagram that met a closed page would be lost. */
static void calls(void)
{
    struct iovec parts[] = {{page.buffer, 2}, {(void *)&watched->words[9], 2}};
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    ready();
    CHECK(write(ends[1], "next", 4) == 4 && read(ends[0], page.buffer, sizeof page.buffer) == 4);
    CHECK(write(ends[1], "into", 4) == 4 && read(ends[0], (void *)watched, sizeof *watched) == 4);
    CHECK(write(ends[1], "both", 4) == 4 && readv(ends[0], parts, 2) == 4 && memcmp(page.buffer, "boxt", 4) == 0);
    CHECK(write(ends[1], (void *)watched, 4) == 4 && recv(ends[0], (void *)page.before, 99, 0) == 4);
    CHECK(fstat(ends[0], &page.file) == 0 && S_ISSOCK(page.file.st_mode));
    CHECK(syscall(SYS_getcwd, &watched->words[32], 384) > 0);
    spin();
}

/* 2, one of them by the kernel, through a pointer whose top byte the CPU ignores. */
static void tagged(void)
{
    struct area *alias = watched;
#ifdef __aarch64__
    CHECK(prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0) == 0);
    alias = (struct area *)((unsigned long)alias | 0x5aUL << 56);
#endif
    CHECK(pipe(ends) == 0 && write(ends[1], "data", 4) == 4);
    ready();
    alias->words[1] = 1;
    CHECK(read(ends[0], (void *)alias, 4) == 4);
}

static void *wait_in_call(void *which)
{
    __atomic_fetch_add(&handled, 1, __ATOMIC_SEQ_CST);
    if (which == 0) {
        CHECK(read(ends[0], (void *)&watched->words[5], 4) == 4);
    } else if ((long)which == 1) {
        CHECK(poll(&page.polled, 1, 3600 * 1000) == 1 && page.polled.revents == POLLIN);
    } else if ((long)which == 2) {
        CHECK(epoll_wait(page.status, &page.event, 1, -1) == 1 && page.event.data.u32 == 42);
    } else {
        pthread_mutex_lock(&page.mutex);
        while (!page.counter)
            pthread_cond_wait(&page.condition, &page.mutex);
        pthread_mutex_unlock(&page.mutex);
    }
    return NULL;
}

/* 3: two while other threads wait in calls that will write to the page, and one by such a call. */
static void blocked(void)
{
    pthread_t waiters[4];
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0 && pipe(polled_ends) == 0);
    page.polled = (struct pollfd){polled_ends[0], POLLIN, 0};
    page.status = epoll_create1(0);
    CHECK(epoll_ctl(page.status, EPOLL_CTL_ADD, polled_ends[0], &(struct epoll_event){EPOLLIN, {.u32 = 42}}) == 0);
    for (long i = 0; i < 4; i++)
        waiters[i] = start(wait_in_call, i);
    while (handled < 4)
        usleep(1000);
    ready();
    change(0);
    spin();
    page.pause.tv_nsec = 20 * 1000 * 1000;
    CHECK(nanosleep(&page.pause, &page.pause) == 0);
    change(1);
    pthread_mutex_lock(&page.mutex);
    page.counter = 1;
    pthread_cond_signal(&page.condition);
    pthread_mutex_unlock(&page.mutex);
    CHECK(write(ends[1], "data", 4) == 4 && write(polled_ends[1], "", 1) == 1);
    for (int i = 0; i < 4; i++)
        CHECK(pthread_join(waiters[i], NULL) == 0);
}

static void *wait_in_unknown_call(void *unused)
{
    struct iovec part = {page.buffer, 4};
    struct mmsghdr message = {.msg_hdr = {.msg_iov = &part, .msg_iovlen = 1}};
    handled = 1;
    CHECK(recvmmsg(ends[0], &message, 1, 0, NULL) == 1 && memcmp(page.buffer, "data", 4) == 0);
    return unused;
}

/* 2, while another thread waits in a call that the server will not cut. */
static void stuck(void)
{
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    pthread_t waiter = start(wait_in_unknown_call, 0);
    while (!handled)
        usleep(1000);
    usleep(1000);
    ready();
    change(0);
    CHECK(write(ends[1], "data", 4) == 4 && pthread_join(waiter, NULL) == 0);
    spin();
    change(1);
}

static sigjmp_buf escape;

static void mend_fault(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    handled++;
    if (!info->si_addr)
        siglongjmp(escape, 1);
    CHECK(info->si_addr == &watched->words[4] && mprotect(watched, PAGE, PROT_READ | PROT_WRITE) == 0);
}

/* 3 */
static void mappings(void)
{
    const int usable = PROT_READ | PROT_WRITE, fresh = MAP_PRIVATE | MAP_ANONYMOUS;
    char *block = mmap(NULL, 3 * PAGE, usable, fresh, -1, 0), *moved = mmap(NULL, 3 * PAGE, usable, fresh, -1, 0);
    watched = (struct area *)(block + PAGE);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = mend_fault, .sa_flags = SA_SIGINFO}, NULL);
    ready();
    CHECK(mprotect(watched, PAGE, PROT_READ) == 0);
    watched->words[4] = 1;
    CHECK(handled == 1);
    if (!sigsetjmp(escape, 1))
        *(volatile int *)(long)page.status = 1;
    CHECK(handled == 2 && mprotect(block, 3 * PAGE, usable) == 0);
    watched->words[4] = 0;
    CHECK(mremap(block, 3 * PAGE, 3 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, moved) == moved);
    moved[PAGE] = 1;
    CHECK(mmap(block, 3 * PAGE, usable, fresh | MAP_FIXED, -1, 0) == block);
    spin();
    change(0);
    CHECK(munmap(moved, 3 * PAGE) == 0 && handled == 2);
}

/* 2 */
static void ignored(void)
{
    ready();
    signal(SIGSEGV, SIG_IGN);
    change(0);
    CHECK(signal(SIGSEGV, count_signal) == SIG_IGN);
    change(1);
    CHECK(raise(SIGSEGV) == 0 && handled == 1);
}

/* 1, under a timer whose handler writes to the page. */
static void tick(int signal)
{
    if ((page.after[0] += signal) >= 5 * SIGALRM)
        alarm(0);
}

static void timer(void)
{
    signal(SIGALRM, tick);
    ready();
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    while (page.after[0] < 5 * SIGALRM)
        page.before[0]++;
    signal(SIGALRM, SIG_IGN);
    change(0);
}

/* 2. The program has no child but its own, and no descriptor of its is held open. */
static void family(void)
{
    char *command[] = {"watched", "nothing", NULL};
    pid_t child;
    CHECK(pipe(ends) == 0);
    ready();
    if ((child = fork()) == 0) {
        change(0);
        _exit(write(ends[1], "", 1) == 1 && read(ends[0], (void *)watched, 1) == 1 ? 3 : 1);
    }
    CHECK(waitpid(child, &page.status, 0) == child && WEXITSTATUS(page.status) == 3);
    change(1);
    if ((child = vfork()) == 0) {
        page.after[0] = 5;
        _exit(0);
    }
    CHECK(wait(&page.status) == child && page.status == 0 && page.after[0] == 5);
    CHECK(posix_spawn(&child, "/proc/self/exe", NULL, NULL, command, environ) == 0);
    CHECK(wait(&page.status) == child && page.status == 0 && wait(NULL) == -1 && errno == ECHILD);
    CHECK(close(ends[1]) == 0 && read(ends[0], page.buffer, 1) == 0);
    spin();
    change(2);
}

static void *die_with_mutex(void *unused)
{
    CHECK(pthread_mutex_lock(&page.mutex) == 0);
    handled = 1;
    return unused;
}

/* 1 */
static void robust(void)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&page.mutex, &attributes);
    ready();
    start(die_with_mutex, 0);
    while (!handled) {
    }
    spin();
    CHECK(pthread_mutex_lock(&page.mutex) == EOWNERDEAD);
    change(0);
}

/* 2, the second after the program has begun to use asynchronous I/O. */
static void asynchronous(void)
{
    aio_context_t context = 0;
    struct io_event event;
    int file = open("/proc/self/exe", O_RDONLY);
    struct iocb request = {.aio_fildes = (unsigned)file, .aio_buf = (unsigned long)page.buffer, .aio_nbytes = 4};
    ready();
    change(0);
    CHECK(syscall(SYS_io_setup, 1, &context) == 0 &&
          syscall(SYS_io_submit, context, 1, &(struct iocb *){&request}) == 1);
    CHECK(syscall(SYS_io_getevents, context, 1, 1, &event, NULL) == 1 && event.res == 4);
    change(1);
}

/* 1, in a program that mmap, mprotect or clone would kill. */
static void filtered(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    ready();
    change(0);
}

/* 1, after the page has become one that the kernel writes to whenever it schedules the thread. */
static void sequences(void)
{
    ready();
#ifdef RSEQ_SIG
    syscall(SYS_rseq, (char *)__builtin_thread_pointer() + __rseq_offset, 32, RSEQ_FLAG_UNREGISTER, RSEQ_SIG);
    CHECK(syscall(SYS_rseq, &page.sequence, 32, 0, RSEQ_SIG) == 0);
#endif
    usleep(1);
    change(127);
}

/* 2, the second after the page's protection has been made final, which Linux can do from 6.10 on. */
static void sealed(void)
{
    ready();
    change(0);
    if (syscall(MSEAL, &page, PAGE, 0) == 0)
        puts("the page is sealed");
    change(1);
}

static void replace(void)
{
    strcpy(page.buffer, "childless");
    execl("/proc/self/exe", "watched", page.buffer, NULL);
    fail(__LINE__);
}

static void childless(void)
{
    CHECK(waitpid(-1, NULL, __WALL | WNOHANG) == -1 && errno == ECHILD);
}

/* Makes a change for each line, and answers with their count. "?" looks for a child, and "!" does after an exec. */
static void echo(void)
{
    for (puts("ready"); read(0, &page.rest[PAGE - 1], 1) == 1;) {
        if (page.rest[PAGE - 1] == '?')
            childless();
        if (page.rest[PAGE - 1] == '!')
            replace();
        if (page.rest[PAGE - 1] != '\n')
            continue;
        change(0);
        printf("%d\n", watched->words[0]);
    }
}

static void nothing(void)
{
    _exit(0);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        {"plain", plain},         {"heap", heap},           {"stack", stack},
        {"threads", threads},     {"atomics", atomics},     {"calls", calls},
        {"blocked", blocked},     {"stuck", stuck},         {"mappings", mappings},
        {"ignored", ignored},     {"timer", timer},         {"family", family},
        {"robust", robust},       {"filtered", filtered},   {"asynchronous", asynchronous},
        {"echo", echo},           {"sequences", sequences}, {"nothing", nothing},
        {"childless", childless}, {"wide", wide},           {"tagged", tagged},
        {"sealed", sealed},
    };
    setvbuf(stdout, NULL, _IONBF, 0);
    for (size_t i = 0; argc == 2 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) != 0)
            continue;
        modes[i].run();
        done();
        puts("all is well");
        return 0;
    }
    return 2;
}
