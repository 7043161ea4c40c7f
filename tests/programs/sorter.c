/* Calls itself back through the C library, and then through a signal, so that its stack has the library's frames. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void on_signal(int number)
{
    if (write(STDOUT_FILENO, "signal\n", 7) != 7)
        _exit(number);
}

static inline __attribute__((always_inline)) int difference(int left, int right)
{
    static int compared;
    if (compared++ == 0)
        raise(SIGUSR1);
    return left - right;
}

static int compare(const void *left, const void *right)
{
    return difference(*(const int *)left, *(const int *)right);
}

__attribute__((noinline)) static int smallest(int count)
{
    int numbers[] = {5, 3, 8, 4, 9, 7};
    volatile int marker = 1234;
    qsort(numbers, (size_t)count, sizeof *numbers, compare);
    return numbers[0] + marker - 1234;
}

__attribute__((noinline)) static int descend(int depth, int count)
{
    volatile int result = depth ? descend(depth - 1, count) : smallest(count);
    return result;
}

int main(int argc, __attribute__((unused)) char **argv)
{
    signal(SIGUSR1, on_signal);
    return descend(40, argc + 5);
}
