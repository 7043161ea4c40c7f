/* Scope guards: `AUTO_FREE char *path = ...;` and `AUTO_CLOSE int fd = open(...);`. Both keep errno. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static inline void cleanup_free(void *variable)
{
    int saved = errno;
    free(*(void **)variable);
    errno = saved;
}

static inline void cleanup_close(const int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    errno = saved;
}

#define AUTO_FREE __attribute__((cleanup(cleanup_free)))
#define AUTO_CLOSE __attribute__((cleanup(cleanup_close)))

/* Moves a guarded pointer or descriptor out of its variable. */
#define TAKE(variable, empty)                  \
    ({                                         \
        __typeof__(variable) taken = variable; \
        (variable) = (empty);                  \
        taken;                                 \
    })
