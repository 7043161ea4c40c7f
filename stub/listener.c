#include "stub/listener.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "rsp/framer.h"
#include "stub/connection.h"
#include "stub/log.h"

#include <poll.h>
#include <string.h>

enum {
    ACCEPT_RETRY_MS = 100,
};

enum opening {
    OPENING_INCOMPLETE,
    OPENING_GOOD,
    OPENING_FOREIGN,
};

/* Only acknowledgements and interrupts may come before the first packet. So a web page, which cannot choose the first
 * bytes of its request, cannot smuggle a packet in after them. */
static enum opening judge_opening(const struct buffer *opening)
{
    size_t skipped = strspn(opening->data, "+-\003");
    if (opening->size >= OPENING_LIMIT || (skipped < opening->size && opening->data[skipped] != '$'))
        return OPENING_FOREIGN;
    struct span input = {(const uint8_t *)opening->data + skipped, opening->size - skipped};
    struct rsp_framer framer = {0};
    enum rsp_event event = rsp_framer_feed(&framer, &input);
    rsp_framer_free(&framer);
    return event == RSP_NOTHING ? OPENING_INCOMPLETE : event == RSP_PACKET ? OPENING_GOOD : OPENING_FOREIGN;
}

/* Frees the slot, and gives up its descriptor. */
static int release(struct stranger *stranger)
{
    const struct listener *listener = stranger->watch.context;
    server_unwatch(listener->server, &stranger->watch);
    buffer_free(&stranger->name);
    buffer_free(&stranger->opening);
    return TAKE(stranger->watch.fd, -1);
}

static void drop(struct stranger *stranger, const char *why)
{
    log_error("dropped %s: %s", buffer_string(&stranger->name), why);
    close(release(stranger));
}

/* Under --once only lldb may be joined by others, because its platform mode comes back for each process. */
static const char *why_full(const struct server *server)
{
    size_t count = 0;
    for (const struct connection *each = server->connections; each; each = each->next, count++)
        if (server->options.once && each->dialect != DIALECT_LLDB)
            return "--once has been used";
    return count < CLIENT_LIMIT ? NULL : "there are too many clients";
}

static void admit(struct stranger *stranger)
{
    struct server *server = ((struct listener *)stranger->watch.context)->server;
    const char *refusal = why_full(server);
    if (refusal) {
        drop(stranger, refusal);
        return;
    }
    log_notice("Remote debugging from %s", buffer_string(&stranger->name));
    AUTO_BUFFER struct buffer opening = TAKE(stranger->opening, (struct buffer){0});
    int fd = release(stranger);
    if (!connection_open(server, fd, fd, (struct span){(const uint8_t *)opening.data, opening.size}, false))
        log_error("cannot take a client: %s", strerror(errno));
}

static void hear_stranger(struct watch *watch, short events)
{
    struct stranger *stranger = (struct stranger *)watch;
    char bytes[OPENING_LIMIT];
    ssize_t size = events ? read(watch->fd, bytes, MIN(sizeof bytes, OPENING_LIMIT - stranger->opening.size)) : 0;
    if (size < 0 && errno == EAGAIN)
        return;
    if (size <= 0) {
        drop(stranger, events ? "it left without sending a packet" : "it sent no packet in time");
        return;
    }
    buffer_add(&stranger->opening, bytes, (size_t)size);
    enum opening opening = stranger->opening.failed ? OPENING_FOREIGN : judge_opening(&stranger->opening);
    if (opening == OPENING_GOOD)
        admit(stranger);
    else if (opening == OPENING_FOREIGN)
        drop(stranger, "it does not speak the GDB remote protocol");
}

static struct stranger *take_slot(struct listener *listener)
{
    struct stranger *oldest = listener->strangers;
    for (struct stranger *each = oldest; each < listener->strangers + STRANGER_LIMIT; each++) {
        if (each->watch.fd < 0)
            return each;
        if (each->watch.deadline < oldest->watch.deadline)
            oldest = each;
    }
    drop(oldest, "too many peers have yet to speak");
    return oldest;
}

static void accept_peer(struct watch *watch, __attribute__((unused)) short events)
{
    struct listener *listener = watch->context;
    AUTO_CLOSE int fd = rsp_accept(watch->fd);
    /* Out of descriptors, the socket stays ready; pause rather than spin. */
    bool starved = fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS);
    watch->events = starved ? 0 : POLLIN;
    watch->deadline = starved ? clock_ms() + ACCEPT_RETRY_MS : 0;
    if (fd < 0)
        return;
    AUTO_BUFFER struct buffer name = {0};
    if (!admission_judge(&listener->admission, fd, &name)) {
        log_error("refused %s", buffer_string(&name));
        return;
    }
    struct stranger *stranger = take_slot(listener);
    stranger->watch = (struct watch){TAKE(fd, -1), POLLIN, clock_ms() + STRANGER_SILENCE_MS, hear_stranger, listener};
    stranger->name = TAKE(name, (struct buffer){0});
    if (!server_watch(listener->server, &stranger->watch))
        drop(stranger, "out of memory");
}

bool listener_open(struct listener *listener, struct server *server, const struct rsp_address *address,
                   const struct admission *admission)
{
    *listener = (struct listener){.server = server, .admission = *admission};
    for (size_t i = 0; i < STRANGER_LIMIT; i++)
        listener->strangers[i].watch.fd = -1;
    AUTO_BUFFER struct buffer error = {0};
    bool open =
        admission_read_environment(&listener->admission, &error) && rsp_listen(address, &listener->sockets, &error);
    for (size_t i = 0; open && i < listener->sockets.count; i++) {
        listener->watches[i] = (struct watch){listener->sockets.fds[i], POLLIN, 0, accept_peer, listener};
        open = server_watch(server, &listener->watches[i]);
    }
    if (!open)
        log_error("%s", error.size ? error.data : "out of memory");
    return open;
}

void listener_close(struct listener *listener)
{
    for (size_t i = 0; listener->server && i < STRANGER_LIMIT; i++)
        if (listener->strangers[i].watch.fd >= 0)
            close(release(&listener->strangers[i]));
    for (size_t i = 0; i < listener->sockets.count; i++)
        server_unwatch(listener->server, &listener->watches[i]);
    rsp_listener_close(&listener->sockets);
}
