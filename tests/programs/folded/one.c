int zebra(int n), mango(int n), fault(int n);

int zebra(int n)
{
    return fault(n) + 7; /* line of zebra */
}

int mango(int n)
{
    return fault(n) + 7; /* line of mango */
}
