#include "unwind/self/own_memory.h"

#include <errno.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    SMALLEST_PAGE = 4096,
    RED_ZONE_LIMIT = 512,
    STACK_SIZE_LIMIT = 256 << 20,
    KERNEL_SIGNAL_SET_SIZE = _NSIG / 8,
};

/* The kernel copies the set in before it looks at `how`, so a bad `how` makes this a test with no effect. */
static bool page_is_readable(uintptr_t address)
{
    uintptr_t probe = (address & ~(uintptr_t)(SMALLEST_PAGE - 1)) + KERNEL_SIGNAL_SET_SIZE;
    return syscall(SYS_rt_sigprocmask, -1L, probe, 0L, (long)KERNEL_SIGNAL_SET_SIZE) < 0 && errno == EINVAL;
}

/* A stack holds red zones, and other threads' data may be in reach: neither is a sanitizer's concern here. */
__attribute__((no_sanitize("address", "thread"))) static size_t read_after_probing(uintptr_t address, uint8_t *buffer,
                                                                                   size_t size)
{
    size_t done = 0;
    for (; done < size; done++, address++) {
        if ((done == 0 || address % SMALLEST_PAGE == 0) && !page_is_readable(address))
            break;
        buffer[done] = *(const volatile uint8_t *)address;
    }
    return done;
}

size_t own_memory_read(void *context, uint64_t address, void *buffer, size_t size)
{
    (void)context;
    if (address != (uintptr_t)address)
        return 0;
    int saved = errno;
    struct iovec local = {buffer, size}, remote = {(void *)(uintptr_t)address, size};
    long count = syscall(SYS_process_vm_readv, syscall(SYS_gettid), &local, 1L, &remote, 1L, 0L);
    /* Small kernels, qemu-user and some sandboxes lack the call. */
    size_t done = count >= 0        ? (size_t)count
                  : errno == EFAULT ? 0
                                    : read_after_probing((uintptr_t)address, buffer, size);
    errno = saved;
    return done;
}

size_t own_stack_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_STACK, &limit) == 0 ? (size_t)MIN(limit.rlim_cur, STACK_SIZE_LIMIT) : 0;
}

/* No signal-safe call gives a stack's bounds. But the kernel puts AT_RANDOM's bytes at the top of the main thread's,
 * and glibc and musl put a thread's descriptor at the top of its own, with a guard page at the other end. */
static void locate(struct own_stack *stack, size_t main_limit)
{
    bool is_main = syscall(SYS_gettid) == getpid();
    stack->top = stack->checked = is_main ? getauxval(AT_RANDOM) : (uintptr_t)stack->thread;
    stack->floor = stack->top - MIN(stack->top, is_main ? main_limit : STACK_SIZE_LIMIT);
}

static void check_down_to(struct own_stack *stack, uintptr_t address)
{
    while (stack->checked > address && page_is_readable(stack->checked - 1))
        stack->checked = (stack->checked - 1) & ~(uintptr_t)(SMALLEST_PAGE - 1);
}

struct unspool_stack_view own_stack_view(struct own_stack *stack, size_t main_limit, uintptr_t sp)
{
    pthread_t thread = pthread_self();
    clockid_t identity = 0;
    pthread_getcpuclockid(thread, &identity);
    uintptr_t low = sp - MIN(sp, RED_ZONE_LIMIT);
    bool known = stack->thread == thread && stack->identity == identity;
    if (!known || (low < stack->checked && low >= stack->floor)) {
        int saved = errno;
        if (!known) {
            *stack = (struct own_stack){.thread = thread, .identity = identity};
            locate(stack, main_limit);
        }
        if (low >= stack->floor)
            check_down_to(stack, low);
        errno = saved;
    }
    if (sp < stack->checked || sp >= stack->top)
        return (struct unspool_stack_view){0};
    low = MAX(low, stack->checked);
    return (struct unspool_stack_view){(const void *)low, low, stack->top - low};
}
