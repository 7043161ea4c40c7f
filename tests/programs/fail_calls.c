/* Preloaded: fails the allocation or ptrace call whose number is in FAIL_ALLOCATION or FAIL_PTRACE, or crashes at the
 * ptrace call in CRASH_PTRACE. A ptrace failure lasts for FAIL_COUNT calls. Under FAIL_FORCED_WRITES, a memory file
 * takes no write, as it takes none to code under proc_mem.force_override=never. Under FAKE_SHADOW_STACK, each
 * thread has a shadow stack pointer, which is the word at that address in its memory, unless that is 0. At exit this
 * writes to FAIL_REPORT how many allocations and ptrace calls there were, and how many blocks are still allocated. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);

static _Atomic long allocations, live_blocks;
static _Atomic long *ptrace_calls; /* shared, since a child may do the tracing */
static long failing_allocation, failing_ptrace, failing_count, crashing_ptrace, refuses_writes, shadow_stack;
static long (*real_syscall)(long sysno, ...);

static long setting(const char *name)
{
    return getenv(name) ? strtol(getenv(name), NULL, 10) : 0;
}

__attribute__((constructor)) static void begin(void)
{
    ptrace_calls = mmap(NULL, sizeof *ptrace_calls, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    real_syscall = dlsym(RTLD_NEXT, "syscall");
    failing_allocation = setting("FAIL_ALLOCATION");
    failing_ptrace = setting("FAIL_PTRACE");
    failing_count = setting("FAIL_COUNT");
    crashing_ptrace = setting("CRASH_PTRACE");
    refuses_writes = setting("FAIL_FORCED_WRITES");
    shadow_stack = setting("FAKE_SHADOW_STACK");
    unsetenv("LD_PRELOAD");
}

__attribute__((destructor)) static void report(void)
{
    long live = live_blocks;
    if (!getenv("FAIL_REPORT"))
        return;
    failing_allocation = 0;
    dprintf(open(getenv("FAIL_REPORT"), O_WRONLY | O_CREAT | O_TRUNC, 0600), "%ld %ld %ld\n", allocations,
            *ptrace_calls, live);
}

static bool allocation_fails(void)
{
    if (++allocations != failing_allocation)
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    live_blocks += block != NULL;
    return block;
}

void *malloc(size_t size)
{
    return allocation_fails() ? NULL : counted(__libc_malloc(size));
}

void *calloc(size_t nmemb, size_t size)
{
    return allocation_fails() ? NULL : counted(__libc_calloc(nmemb, size));
}

void *realloc(void *ptr, size_t size)
{
    if (!ptr)
        return malloc(size);
    return allocation_fails() ? NULL : __libc_realloc(ptr, size);
}

void free(void *ptr)
{
    live_blocks -= ptr != NULL;
    __libc_free(ptr);
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset)
{
    if (!refuses_writes)
        return real_syscall(SYS_pwrite64, fd, buf, n, offset);
    errno = EIO;
    return -1;
}

static bool ptrace_fails(void)
{
    static int *volatile nowhere;
    long number = ++*ptrace_calls;
    if (number == crashing_ptrace && number % 2 == 0)
        abort();
    if (number == crashing_ptrace)
        *nowhere = 0; /* NOLINT: the crash */
    return failing_ptrace > 0 && number >= failing_ptrace && number - failing_ptrace < failing_count;
}

static long move_shadow_stack_pointer(bool writes, pid_t tid, struct iovec *ours)
{
    ours->iov_len = sizeof(long);
    struct iovec theirs = {(void *)shadow_stack, sizeof(long)};
    (writes ? process_vm_writev : process_vm_readv)(tid, ours, 1, &theirs, 1, 0);
    errno = ENODEV;
    return *(long *)ours->iov_base ? 0 : -1;
}

long syscall(long sysno, ...)
{
    long words[6];
    va_list arguments;
    va_start(arguments, sysno);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    if (sysno == SYS_ptrace && shadow_stack && words[2] == 0x204)
        return move_shadow_stack_pointer(words[0] == PTRACE_SETREGSET, (pid_t)words[1], (struct iovec *)words[3]);
    if (sysno != SYS_ptrace || !ptrace_fails())
        return real_syscall(sysno, words[0], words[1], words[2], words[3], words[4], words[5]);
    errno = EIO;
    return -1;
}
