/* Dies under a small frame, one whose size varies, and a large one. */
static int *volatile nowhere;

__attribute__((noipa)) static int inner(const volatile char *bytes)
{
    return *nowhere + *bytes;
}

__attribute__((noipa)) static int with_array(int size)
{
    volatile char bytes[size];
    bytes[0] = 1;
    return inner(bytes) + 1;
}

__attribute__((noipa)) static int outer(int size)
{
    volatile char bytes[40000];
    bytes[size] = 1;
    return with_array(size) + bytes[1];
}

int main(int argc, char **argv)
{
    (void)argv;
    return outer(argc) + 1;
}
