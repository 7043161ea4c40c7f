/* Loads a library that takes the module number of one that was closed, while the thread still has the old block. */
#include <dlfcn.h>

__attribute__((noinline, weak)) void look(void)
{
    __asm__ volatile("");
}

int main(int argc, char **argv)
{
    void *first = dlopen(argv[argc - 2], RTLD_NOW);
    ((void (*)(int))dlsym(first, "set_closed"))(1);
    dlclose(first);
    void (*set)(int) = (void (*)(int))dlsym(dlopen(argv[argc - 1], RTLD_NOW), "set_loaded");
    look();
    set(2);
    look();
    return 0;
}
