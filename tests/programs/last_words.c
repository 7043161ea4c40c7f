/* Crashes with something in every place that a debugger can read from a core. Its arguments are a file to map, and
 * libraries from tls_library.c: one to load, and one for a namespace of its own. With a fourth it waits instead. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

__thread int in_program = -1;
const char constant[] = "only in the program's file";
const char *mapped;
char untouched[1 << 20];
static void (*set_loaded)(int);
static pthread_barrier_t ready;

static void settle(int value)
{
    in_program = value;
    if (set_loaded)
        set_loaded(value + 100);
    pthread_barrier_wait(&ready);
}

static void *worker(void *value)
{
    settle((int)(long)value);
    for (;;)
        pause();
}

__attribute__((noinline)) static void fault(volatile double *place, double value)
{
#ifdef __AVX__
    static const int lanes[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    __asm__ volatile("vmovdqu %0, %%ymm5" : : "m"(lanes) : "xmm5");
#endif
    *place = value;
}

int main(int argc, char **argv)
{
    mapped = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, open(argv[1], O_RDONLY), 0);
#ifndef STATIC
    set_loaded = (void (*)(int))dlsym(dlopen(argv[2], RTLD_NOW), "set_loaded");
    dlmopen(LM_ID_NEWLM, argv[3], RTLD_NOW);
#endif
    pthread_barrier_init(&ready, NULL, 3);
    pthread_t thread;
    pthread_create(&thread, NULL, worker, (void *)2L);
    pthread_create(&thread, NULL, worker, (void *)3L);
    settle(1);
    if (argc > 4) {
        puts("ready");
        fflush(stdout);
        pause();
    }
    fault((double *)(long)(argc * 8), argc + 0.25);
    return constant[argc] + untouched[argc];
}
