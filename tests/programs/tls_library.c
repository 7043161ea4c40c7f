/* Built once for each NAME, with a variable of that name. */
__thread long padding[3] __attribute__((visibility("hidden"))) = {1, 2, 3};
__thread int NAME __attribute__((aligned(32))) = -1;

void SETTER(int value);
void SETTER(int value)
{
    NAME = value;
}
