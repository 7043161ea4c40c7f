/* lldb's `process attach --name`, with or without waiting for the program to start. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "rsp/fields.h"
#include "stub/connection.h"
#include "stub/host/system.h"
#include "stub/packets/launch.h"

#include <string.h>

enum {
    SCAN_INTERVAL_MS = 5,
};

struct search {
    char *name;
    pid_array passed_over; /* they were running before the wait began */
    pid_array found;
};

static void release_search(void *state)
{
    struct search *search = state;
    free(search->name);
    free(search->passed_over.items);
    free(search->found.items);
    *search = (struct search){0};
}

static struct search *begin_search(struct request *request)
{
    struct search *search = connection_state(request->connection, sizeof *search, release_search);
    struct rsp_scan scan = request_scan(request);
    if (search) {
        release_search(search);
        search->name = rsp_scan_hex_string(&scan);
    }
    if (search && rsp_scan_done(&scan) && system_find_processes(search->name, &search->found))
        return search;
    if (search && !rsp_scan_done(&scan))
        reply_malformed(request);
    else
        reply_error(request, errno, "cannot list processes: %s", strerror(errno));
    return NULL;
}

static void attach_to(struct request *request, pid_t pid)
{
    request->memo = request->ops->start->attach(request->target, pid);
    launch_await(request);
}

static pid_t newcomer(const struct search *search)
{
    for (size_t i = 0; i < search->found.count; i++) {
        size_t old = 0;
        while (old < search->passed_over.count && search->passed_over.items[old] != search->found.items[i])
            old++;
        if (old == search->passed_over.count)
            return search->found.items[i];
    }
    return 0;
}

/* `memo` is the time of the next scan. */
static void await_newcomer(struct request *request)
{
    struct search *search = connection_state(request->connection, sizeof *search, release_search);
    if (connection_take_interrupt(request->connection)) {
        reply_error(request, EINTR, "stopped waiting for %s", search->name);
        return;
    }
    if (clock_ms() >= request->memo) {
        pid_t pid = system_find_processes(search->name, &search->found) ? newcomer(search) : 0;
        if (pid) {
            attach_to(request, pid);
            return;
        }
        request->memo = clock_ms() + SCAN_INTERVAL_MS;
    }
    connection_wake_at(request->connection, request->memo);
    request_defer(request, await_newcomer);
}

static void attach_now(struct request *request)
{
    const struct search *search = begin_search(request);
    if (search && search->found.count == 1)
        attach_to(request, search->found.items[0]);
    else if (search)
        reply_error(request, ESRCH, "%s process is named %s", search->found.count ? "more than one" : "no",
                    search->name);
}

static void attach_to_next(struct request *request)
{
    struct search *search = begin_search(request);
    if (!search)
        return;
    search->passed_over = TAKE(search->found, (pid_array){0});
    await_newcomer(request);
}

static void attach_now_or_later(struct request *request)
{
    if (begin_search(request))
        await_newcomer(request);
}

const struct packet attach_by_name_packets[] = {
    {"vAttachName", attach_now, NEEDS_LLDB | NEEDS_START, false, NULL},
    {"vAttachWait", attach_to_next, NEEDS_LLDB | NEEDS_START, false, NULL},
    {"vAttachOrWait", attach_now_or_later, NEEDS_LLDB | NEEDS_START, false, NULL},
    {"qVAttachOrWaitSupported", reply_ok, NEEDS_LLDB | NEEDS_START, false, NULL},
    {0},
};
