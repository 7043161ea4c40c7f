/* ARM and Thumb functions that call each other. It exits with 0 only if it was not disturbed. */
volatile int sink;

__attribute__((noipa, target("arm"))) int arm_leaf(int value)
{
    sink = value;
    return value + 1;
}

__attribute__((noipa, target("thumb"))) int thumb_middle(int value)
{
    int result = arm_leaf(value);
    return 2 * (sink > 1 ? result + 3 : result + 5);
}

__attribute__((noipa, target("arm"))) int arm_top(int value)
{
    return thumb_middle(value) + 1;
}

int main(void)
{
    return arm_top(2) != 13;
}
