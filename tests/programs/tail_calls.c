/* Dies in a function that was reached by two jumps. */
#define FRAME __attribute__((noipa))

static int *volatile nowhere;

FRAME static int last(int number)
{
    return *nowhere + number;
}

FRAME static int second(int number)
{
    return last(number + 2);
}

FRAME int first(int number)
{
    return second(number * 3);
}

int main(int argc, char **argv)
{
    (void)argv;
    return first(argc) + 1;
}
