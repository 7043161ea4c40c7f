/* Calls whose frames hold words that a guess would take for return addresses. */
#define FUNCTION __attribute__((noipa))

FUNCTION static int inner(const volatile long *words)
{
    return (int)words[3];
}

FUNCTION static int middle(const volatile long *above)
{
    volatile long words[9] = {1, 2, 3, above[1]};
    return inner(words) - 1;
}

FUNCTION static int outer(void)
{
    volatile long words[5] = {0, 2};
    return middle(words) - 1;
}

int main(void)
{
    return outer() != 0;
}
