/* libunspool-crash.so, for LD_PRELOAD: installs the crash handler, and gives each new thread a stack for it. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unspool/crash.h>

struct start {
    void *(*function)(void *);
    void *argument;
};

__attribute__((constructor)) static void install(void)
{
    enum unspool_status status = unspool_crash_install(secure_getenv("UNSPOOL_CRASH_JSON"));
    if (status != UNSPOOL_OK)
        fprintf(stderr, "unspool: cannot install the crash handler: %s\n", unspool_status_text(status));
}

static void *start_thread(void *context)
{
    struct start start = *(struct start *)context;
    free(context);
    unspool_crash_prepare_thread();
    return start.function(start.argument);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names are reserved ones
UNSPOOL_API int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *),
                               void *argument)
{
    __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
    struct start *start = create ? malloc(sizeof *start) : NULL;
    if (!start)
        return EAGAIN;
    *start = (struct start){function, argument};
    int error = create(thread, attributes, start_thread, start);
    if (error)
        free(start);
    return error;
}
