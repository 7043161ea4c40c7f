/* many libraries COUNT DIRECTORY: waits below a call through each of 0.so, 1.so and so on.
 * many mappings COUNT FILE: waits with the first page of an ELF file mapped as code that many times.
 * With -DHOP it is one of those libraries. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef int hop_function(void **next);
hop_function hop;

#ifdef HOP
int hop(void **next)
{
    return ((hop_function *)*next)(next + 1) + 1;
}
#else
int hop(void **next)
{
    puts("ready");
    fflush(stdout);
    return getchar() + !next;
}

int main(int argc, char **argv)
{
    size_t count = strtoul(argv[argc - 2], NULL, 10);
    void **hops = calloc(count + 1, sizeof *hops);
    if (strcmp(argv[1], "mappings") == 0) {
        for (int fd = open(argv[3], O_RDONLY); count > 0; count--)
            if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
                abort();
    }
    for (size_t i = 0; i < count; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%zu.so", argv[3], i);
        hops[i] = dlsym(dlopen(path, RTLD_NOW), "hop");
    }
    hops[count] = (void *)hop;
    return ((hop_function *)hops[0])(hops + 1) + 1;
}
#endif
