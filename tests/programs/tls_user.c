/* Thread-local variables in the program, in a library that it links, and in one that it loads after another. */
#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>

__thread char odd_size[5] = "abcd";
__thread int in_program __attribute__((aligned(64)));
static void (*set_loaded)(int);

void set_linked(int value);

__attribute__((noinline, weak)) void all_set(void)
{
    __asm__ volatile("");
}

static void *set_all(void *base)
{
    in_program = (int)(long)base + 1;
    set_linked((int)(long)base + 2);
    if (set_loaded)
        set_loaded((int)(long)base + 3);
    all_set();
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc > 2) {
        /* Closing the first leaves a gap in the module numbers. */
        void *first = dlopen(argv[1], RTLD_NOW);
        set_loaded = (void (*)(int))dlsym(dlopen(argv[2], RTLD_NOW), "set_loaded");
        dlclose(first);
    }
    set_all((void *)10);
    pthread_t thread;
    pthread_create(&thread, NULL, set_all, (void *)20);
    return pthread_join(thread, NULL);
}
