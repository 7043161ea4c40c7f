#include "stub/packets/dispatch.h"

#include "base/cleanup.h"
#include "stub/log.h"
#include "stub/packets/stop_reply.h"
#include "target/debug/tracing/experiment.h"

#include <string.h>

static const char thread_suffix[] = ";thread:";

static bool suits_dialect(const struct connection *connection, const struct packet *packet)
{
    return !(packet->needs & (connection->dialect == DIALECT_GDB ? NEEDS_LLDB : NEEDS_GDB));
}

/* What the target would have to be able to do for the packet, and cannot; or NULL. */
static const char *missing_ability(const struct target_ops *ops, const struct packet *packet)
{
    if ((packet->needs & NEEDS_WRITE) && !ops->write)
        return "be changed";
    if (((packet->needs & NEEDS_RUN) && !ops->run) || ((packet->needs & NEEDS_POINTS) && !ops->points))
        return "run";
    return (packet->needs & NEEDS_START) && !ops->start ? "start programs or change files" : NULL;
}

bool dispatch_offers(const struct connection *connection, const struct packet *packet)
{
    return suits_dialect(connection, packet) && !missing_ability(connection->target->ops, packet);
}

/* The length of the name and its separator, or 0 if the packet is another. */
static size_t match(const struct packet *entry, const char *packet, size_t size)
{
    if (entry->name[0] != packet[0])
        return 0;
    size_t length = strlen(entry->name);
    if (length > size || memcmp(entry->name, packet, length) != 0)
        return 0;
    if (length == size)
        return length;
    char next = packet[length];
    if (next == ':' || next == ';' || next == ',')
        return length + 1;
    /* A capital and then a word is some newer packet, such as "MultiBreakpoint", and no broken "M". */
    bool is_word = packet[0] == 'M' && next == 'u';
    return (entry->needs & NEEDS_NO_SEPARATOR) && !is_word ? length : 0;
}

static bool suits_view(const struct connection *connection, const struct packet *packet)
{
    if (!(packet->needs & NEEDS_TRACE_FRAME))
        return true;
    const struct experiment *experiment = connection->target->ops->start ? experiment_of(connection->target) : NULL;
    return experiment && experiment->selected >= 0;
}

static const struct packet *find(const struct connection *connection, const char *packet, size_t size, size_t *skip)
{
    const struct packet *found = NULL;
    *skip = 0;
    for (const struct packet *const *family = packet_families; size > 0 && *family; family++) {
        for (const struct packet *entry = *family; entry->name; entry++) {
            size_t length = match(entry, packet, size);
            if (length > *skip && suits_dialect(connection, entry) && suits_view(connection, entry)) {
                found = entry;
                *skip = length;
            }
        }
    }
    return found;
}

static void select_thread(struct request *request)
{
    struct thread_id id = request->selection;
    request->thread = thread_id_find(request->target, id);
    request->process = request->thread ? request->thread->process : target_find_process(request->target, id.pid);
}

/* The suffix may be all of the arguments, in which case its semicolon was taken for the separator. */
static bool take_thread_suffix(struct request *request)
{
    char *suffix = request->size > 0 ? strstr(request->arguments - 1, thread_suffix) : NULL;
    if (!suffix)
        return true;
    struct rsp_scan scan = rsp_scan_make(suffix, strlen(suffix));
    rsp_scan_expect(&scan, thread_suffix);
    thread_id_scan(&scan, &request->selection);
    request->size = suffix < request->arguments ? 0 : (size_t)(suffix - request->arguments);
    request->arguments[request->size] = '\0';
    return !scan.failed;
}

static void run_handler(struct request *request)
{
    unsigned needs = request->packet->needs;
    if ((needs & NEEDS_PAUSE) && request->ops->run && !request->ops->run->pause(request->target))
        request_defer(request, run_handler);
    else if ((needs & (NEEDS_PROCESS | NEEDS_THREAD)) && !request->process)
        reply_error(request, ESRCH, "there is no process");
    else if ((needs & NEEDS_THREAD) && !request->thread)
        reply_error(request, ESRCH, "the thread has exited");
    else if ((needs & NEEDS_THREAD) && request->thread->state != THREAD_STOPPED)
        reply_error(request, EBUSY, "the thread is running");
    else
        request->packet->handler(request);
}

/* lldb takes an error in reply to a resume for the end of the process, so it is told that it has stopped again. gdb
 * blames memory for a refused breakpoint, and would never come to the resume, so one that cannot be hit is accepted. */
static void refuse(struct request *request, const char *ability)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "%s cannot %s", request->ops->noun, ability);
    const struct thread *thread = request_stopped_thread(request);
    if ((request->packet->needs & NEEDS_POINTS) && !request->ops->run && strchr("Zz", request->packet->name[0])) {
        reply_ok(request);
    } else if (request->connection->dialect == DIALECT_LLDB && (request->packet->needs & NEEDS_RUN) && thread) {
        buffer_add_char(&text, '\n');
        connection_print(request->connection, text.data, text.size);
        stop_reply_write(request->reply, request->connection, &thread->stop);
    } else {
        reply_refusal(request, EROFS, buffer_string(&text));
    }
}

void dispatch_packet(struct request *request, char *packet, size_t size)
{
    struct connection *connection = request->connection;
    size_t skip;
    request->packet = find(connection, packet, size, &skip);
    if (!request->packet)
        return;
    request->arguments = packet + skip;
    request->size = size - skip;
    request->selection = connection->general_thread;
    const char *missing = missing_ability(request->ops, request->packet);
    if (missing) {
        if (request->packet->changes_target)
            refuse(request, missing);
    } else if (request->packet->changes_target && connection->server->options.read_only) {
        log_error("refused %s: the server is read-only", request->packet->name);
        reply_error(request, EACCES, "the server is read-only");
    } else if ((request->packet->needs & NEEDS_THREAD) && !take_thread_suffix(request)) {
        reply_malformed(request);
    } else {
        select_thread(request);
        run_handler(request);
    }
}

/* Threads and processes may have gone since the last turn. */
void dispatch_continue(struct request *request)
{
    select_thread(request);
    TAKE(request->continuation, NULL)(request);
}

void request_defer(struct request *request, void (*continuation)(struct request *request))
{
    request->continuation = continuation;
}
