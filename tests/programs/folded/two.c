int peach(int n), apple(int n), fault(int n);

int peach(int n)
{
    return fault(n) + 7; /* line of peach */
}

int apple(int n)
{
    return fault(n) + 7; /* line of apple */
}
