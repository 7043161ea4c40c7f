/* turnover SCENE: work for a profiler, in code or threads that do not last. Each scene spends as much time under
 * `first` as under `second`. */
#include <dlfcn.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static volatile long sink;
static char **words;

static long cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

KEEP static void burn(long us)
{
    for (long end = cpu_us() + us; cpu_us() < end;)
        for (int i = 0; i < 5000; i++)
            sink++;
}

KEEP static void burn_long(void)
{
    burn(150000);
    sink++;
}

#ifdef PLUG
KEEP static void PLUG(void (*work)(void))
{
    volatile char room[ROOM];
    work();
    room[0] = 0;
}

void entry(void (*work)(void))
{
    PLUG(work);
    sink++;
}
#endif

/* The second build takes the name of the first, and its address. */
static void use_library(int which)
{
    void *library = rename(words[2 + which], words[4]) == 0 ? dlopen(words[4], RTLD_NOW) : NULL;
    ((void (*)(void (*)(void)))dlsym(library, "entry"))(burn_long);
    dlclose(library);
}

static void use_generated_code(int which)
{
    static const unsigned char call_argument[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
    static void *code;
    code = code ? code : mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, call_argument, sizeof call_argument);
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, which ? "a" : "w");
    fprintf(map, "%lx 8 %s\n", (unsigned long)code, which ? "in_later" : "in_early");
    fclose(map);
    ((void (*)(void (*)(void)))code)(burn_long);
    if (which)
        unlink(path);
}

static void (*use)(int which);

KEEP static void *first(void *us)
{
    us ? burn((long)us) : use(0);
    sink++;
    return NULL;
}

KEEP static void *second(void *us)
{
    us ? burn((long)us) : use(1);
    sink++;
    return NULL;
}

static int start_io_worker(void)
{
    struct io_uring_params parameters = {.flags = IORING_SETUP_SQPOLL, .sq_thread_idle = 1};
    puts(syscall(SYS_io_uring_setup, 4, &parameters) < 0 ? "absent" : "ready");
    fflush(stdout);
    return getchar();
}

int main(int argc, char **argv)
{
    const char *scene = argc > 1 ? argv[1] : "";
    words = argv;
    if (strcmp(scene, "io_uring") == 0)
        return start_io_worker();
    if (strcmp(scene, "threads") == 0) {
        for (pthread_t thread, i = 0; i < 500; i++) {
            first((void *)400);
            pthread_create(&thread, NULL, second, (void *)400);
            pthread_join(thread, NULL);
        }
        return 0;
    }
    if (strcmp(scene, "secret") == 0)
        prctl(PR_SET_DUMPABLE, 0);
    use = strcmp(scene, "generated") == 0 ? use_generated_code : use_library;
    first(NULL);
    second(NULL);
    if (strcmp(scene, "secret") == 0)
        abort();
    return 0;
}
