#include <assert.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (!argv[1])
        assert(argc == 17);
    abort();
}
