#include "unwind/modules/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#ifndef HAVE_LIBDWARF
int debuginfod_fetch(enum debuginfod_kind kind, struct span build_id, const char *name,
                     const struct unspool_download_observer *observer)
{
    (void)kind;
    (void)build_id;
    (void)name;
    (void)observer;
    return -1;
}
#else
struct client;

struct library {
    struct client *(*begin)(void);
    void (*end)(struct client *client);
    int (*find)(struct client *client, const unsigned char *build_id, int size, char **path);
    void (*set_progressfn)(struct client *client, int (*report)(struct client *client, long done, long total));
};

struct download {
    const char *name;
    const struct unspool_download_observer *observer;
    bool has_begun;
};

/* The callback has no context of its own in older versions of the library. */
static _Thread_local struct download *current;

static int report_progress(struct client *client, long done, long total)
{
    (void)client;
    current->has_begun = true;
    return !current->observer->progress(current->observer->context, current->name, (uint64_t)MAX(done, 0),
                                        (uint64_t)MAX(total, 0));
}

/* It brings in some thirty libraries, which take longer to load than a whole trace, so it is not linked. */
static bool load_library(struct library *library, enum debuginfod_kind kind)
{
    static const char *const finders[] = {"debuginfod_find_debuginfo", "debuginfod_find_executable"};
    void *handle = dlopen("libdebuginfod.so.1", RTLD_LAZY);
    return handle && (library->begin = dlsym(handle, "debuginfod_begin")) &&
           (library->end = dlsym(handle, "debuginfod_end")) && (library->find = dlsym(handle, finders[kind])) &&
           (library->set_progressfn = dlsym(handle, "debuginfod_set_progressfn"));
}

int debuginfod_fetch(enum debuginfod_kind kind, struct span build_id, const char *name,
                     const struct unspool_download_observer *observer)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (!servers || !*servers || !build_id.size)
        return -1;
    struct library library;
    struct client *client = load_library(&library, kind) ? library.begin() : NULL;
    if (!client) {
        if (observer)
            observer->finish(observer->context, name, ELIBACC);
        return -1;
    }
    struct download download = {name, observer, false};
    current = &download;
    if (observer)
        library.set_progressfn(client, report_progress);
    int fd = library.find(client, build_id.data, (int)build_id.size, NULL);
    library.end(client);
    current = NULL;
    if (observer && (download.has_begun || (fd < 0 && fd != -ENOENT)))
        observer->finish(observer->context, name, fd < 0 ? -fd : 0);
    return MAX(fd, -1);
}
#endif
