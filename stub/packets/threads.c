/* Listing and choosing threads. */
#include "stub/packets/dispatch.h"
#include "stub/packets/stop_reply.h"

#include <errno.h>

enum {
    OPTION_CLONE = 1,
    OPTION_EXIT = 2,
    THREAD_ID_ROOM = 32,
};

/* The thread that the arguments name. Without one, the reply is an error. */
static struct thread *named_thread(struct request *request, struct thread_id *id)
{
    struct rsp_scan scan = request_scan(request);
    thread_id_scan(&scan, id);
    struct thread *thread = rsp_scan_done(&scan) ? thread_id_find(request->target, *id) : NULL;
    if (!rsp_scan_done(&scan))
        reply_malformed(request);
    else if (!thread)
        reply_error(request, ESRCH, "there is no such thread");
    return thread;
}

static void choose(struct request *request)
{
    struct connection *connection = request->connection;
    struct thread_id id = {0};
    const struct thread *thread = named_thread(request, &id);
    if (!thread)
        return;
    if (request->packet->name[1] == 'c')
        connection->resume_thread = id;
    else if (id.tid > 0 || !request->thread || (id.pid > 0 && id.pid != request->process->shown_pid))
        connection->general_thread = thread_id_of(thread);
    reply_ok(request);
}

static void is_alive(struct request *request)
{
    struct thread_id id;
    if (named_thread(request, &id))
        reply_ok(request);
}

static void current(struct request *request)
{
    if (request_is_disabled(request, DISABLE_QC))
        return;
    const struct thread *thread = request->thread ? request->thread : target_next_thread(request->target, NULL);
    if (!thread) {
        reply_error(request, ESRCH, "there is no process");
        return;
    }
    buffer_add_string(request->reply, "QC");
    thread_id_write(request->reply, request->connection, thread_id_of(thread));
}

/* The whole list is taken at once, so that threads which come and go cannot disturb the paging. */
struct listing {
    struct buffer ids; /* each followed by a comma */
    size_t sent;
};

static void release_listing(void *state)
{
    buffer_free(&((struct listing *)state)->ids);
}

static void list(struct request *request)
{
    if (request_is_disabled(request, DISABLE_THREAD_INFO))
        return;
    /* lldb takes an empty list for a chip without an operating system, and so for a process. */
    if (request->connection->dialect == DIALECT_LLDB && !request->process) {
        reply_ok(request);
        return;
    }
    struct listing *listing = connection_state(request->connection, sizeof *listing, release_listing);
    if (listing && request->packet->name[1] == 'f') {
        buffer_truncate(&listing->ids, listing->sent = 0);
        for (const struct thread *thread = NULL; (thread = target_next_thread(request->target, thread));) {
            thread_id_write(&listing->ids, request->connection, thread_id_of(thread));
            buffer_add_char(&listing->ids, ',');
        }
    }
    if (!listing || listing->ids.failed) {
        reply_error(request, ENOMEM, "out of memory");
        return;
    }
    const char *rest = buffer_string(&listing->ids) + listing->sent;
    size_t size = MIN(listing->ids.size - listing->sent, connection_packet_size(request->connection) - THREAD_ID_ROOM);
    while (size > 0 && rest[size - 1] != ',')
        size++;
    buffer_add_char(request->reply, size > 0 ? 'm' : 'l');
    buffer_add(request->reply, rest, size - (size > 0));
    listing->sent += size;
}

static void stop_info(struct request *request)
{
    struct thread_id id;
    const struct thread *thread = named_thread(request, &id);
    if (thread)
        stop_reply_write(request->reply, request->connection, &thread->stop);
}

/* Later entries override earlier ones. */
static void set_options(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    do {
        uint64_t options = rsp_scan_hex(&scan);
        struct thread_id id = {-1, -1};
        if (rsp_scan_accept(&scan, ":"))
            thread_id_scan(&scan, &id);
        scan.failed |= options > (OPTION_CLONE | OPTION_EXIT);
        for (struct thread *thread = NULL; !scan.failed && (thread = target_next_thread(request->target, thread));) {
            if (thread_id_matches(id, thread)) {
                thread->report_clone = options & OPTION_CLONE;
                thread->report_exit = options & OPTION_EXIT;
            }
        }
    } while (rsp_scan_accept(&scan, ";"));
    (rsp_scan_done(&scan) ? reply_ok : reply_malformed)(request);
}

const struct packet thread_packets[] = {
    {"Hg", choose, NEEDS_NO_SEPARATOR, false, NULL},
    {"Hc", choose, NEEDS_NO_SEPARATOR, false, NULL},
    {"T", is_alive, NEEDS_NO_SEPARATOR, false, NULL},
    {"qC", current, 0, false, NULL},
    {"qfThreadInfo", list, 0, false, NULL},
    {"qsThreadInfo", list, 0, false, NULL},
    {"qThreadStopInfo", stop_info, NEEDS_LLDB | NEEDS_NO_SEPARATOR, false, NULL},
    {"QThreadOptions", set_options, NEEDS_GDB | NEEDS_RUN, false, "QThreadOptions=3"},
    {0},
};
