/* For lli to compile as it runs. The test knows these lines by number. */
#include <unistd.h>

static inline __attribute__((always_inline)) int await_input(void)
{
    char byte;
    return read(STDIN_FILENO, &byte, 1) < 0;
}

int main(void)
{
    if (write(STDOUT_FILENO, "ready\n", 6) != 6)
        return 1;
    return await_input();
}
