/* Crashes below the one of four identical functions that its argument names. */
#include <string.h>

int apple(int n), mango(int n), peach(int n), zebra(int n), fault(int n);

__attribute__((noinline)) int fault(int n)
{
    return *(volatile int *)8 + n;
}

int main(int argc, char **argv)
{
    if (strcmp(argv[1], "apple") == 0)
        return apple(argc) + 1;
    if (strcmp(argv[1], "mango") == 0)
        return mango(argc) * 3;
    if (strcmp(argv[1], "peach") == 0)
        return peach(argc) * 5;
    if (strcmp(argv[1], "zebra") == 0)
        return zebra(argc) * 7;
    int (*volatile pointer)(int) = peach;
    return pointer(argc) * 9;
}
