/* Faults three calls below main, through a frame of variable size. It needs no C library. */
static int *volatile nowhere;
static volatile int sink = 24;

__attribute__((noipa)) static int inner(const volatile char *bytes)
{
    return *nowhere + *bytes;
}

__attribute__((noipa)) static int middle(int size)
{
    volatile char bytes[size];
    bytes[0] = 1;
    return inner(bytes) + bytes[size - 1];
}

__attribute__((noipa)) static int outer(int size)
{
    return middle(size) * sink + size;
}

int main(void)
{
    return outer(sink) + 1;
}
