/* A connection's input and output: requests in, and replies, stops and the program's output out. */
#include "stub/connection.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "rsp/fields.h"
#include "rsp/link.h"
#include "stub/companions/announce.h"
#include "stub/host/peer.h"
#include "stub/log.h"
#include "stub/packets/dispatch.h"
#include "stub/packets/stop_reply.h"
#include "target/debug/tracer.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

enum {
    READ_SIZE = 64 << 10,
    BACKLOG_LIMIT = 8 << 20, /* of either direction, past which the client must wait */
    CONSOLE_CHUNK = 512,
    TERMINAL_READ_SIZE = 4096,
    TERMINAL_DRAIN_LIMIT = 64,
    INTERRUPT_BYTE = 3,
};

struct link {
    struct rsp_link protocol;
    struct watch input, output, terminal, alarm;
    int input_flags, output_flags; /* as we found them */
    struct buffer received;
    size_t consumed; /* of `received` */
    size_t written;  /* of the protocol's output */
    struct buffer reply;
    bool heard;  /* a packet has come, so the dialect is settled */
    bool at_end; /* of the input */
    bool broken;
};

static bool read_some(struct link *link)
{
    size_t before = link->received.size;
    char *room = buffer_extend(&link->received, READ_SIZE);
    ssize_t count = room ? read(link->input.fd, room, READ_SIZE) : 0;
    link->at_end = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
    buffer_truncate(&link->received, before + (size_t)MAX(count, 0));
    return count > 0;
}

/* A client that has hung up is read to its end at once, so that its target is free before the next one is heard. */
static void receive(struct watch *watch, short events)
{
    struct link *link = watch->context;
    buffer_consume(&link->received, TAKE(link->consumed, 0));
    for (bool more = events != 0; more;)
        more = read_some(link) && (events & POLLRDHUP);
}

/* Waking the loop is enough. */
static void wake(struct watch *watch, short events)
{
    (void)watch;
    (void)events;
}

/* The pty gives an error once its last user has gone. */
static bool forward_output(struct connection *connection)
{
    struct target *target = connection->target;
    char text[TERMINAL_READ_SIZE];
    ssize_t count = target->terminal < 0 ? 0 : read(target->terminal, text, sizeof text);
    if (count > 0) {
        connection_print(connection, text, (size_t)count);
    } else if (target->terminal >= 0 && (count == 0 || errno != EAGAIN)) {
        close(target->terminal);
        target->terminal = -1;
    }
    return count > 0;
}

static void terminal_ready(struct watch *watch, short events)
{
    (void)events;
    forward_output(watch->context);
}

/* Gives the flags that it had. Others may share them, as a shell does those of its terminal. */
static int stop_blocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    fcntl(fd, F_SETFL, flags | O_NONBLOCK);
    return flags;
}

static void close_descriptors(int input, int output)
{
    close(input);
    if (output != input)
        close(output);
}

static void take_target(struct connection *connection, struct target *target)
{
    connection->target = target;
    target->has_client = true;
    target->policy.discard_signal[SIGTRAP] = target->policy.discard_signal[SIGINT] = true;
    target->print_fd = connection->server->options.stdio_is_link ? STDERR_FILENO : STDOUT_FILENO;
}

struct connection *connection_open(struct server *server, int input, int output, struct span opening, bool lossy)
{
    struct {
        struct connection connection;
        struct link link;
    } *block = calloc(1, sizeof *block);
    struct target *target = block && server->target->has_client && server->target->ops->start
                                ? tracer_add_target(server->tracer)
                                : server->target;
    if (!block || !target) {
        free(block);
        close_descriptors(input, output);
        return NULL;
    }
    struct connection *connection = &block->connection;
    struct link *link = &block->link;
    *connection = (struct connection){.server = server,
                                      .next = server->connections,
                                      .launch = {.disable_randomization = server->options.disable_randomization,
                                                 .use_shell = server->options.startup_with_shell},
                                      .link = link};
    *link = (struct link){.protocol = {.lossy = lossy},
                          .input = {.fd = input, .ready = receive, .context = link},
                          .output = {.fd = output, .ready = wake},
                          .terminal = {.fd = -1, .ready = terminal_ready, .context = connection},
                          .alarm = {.fd = -1, .ready = wake}};
    server->connections = connection;
    take_target(connection, target);
    link->input_flags = stop_blocking(input);
    link->output_flags = stop_blocking(output);
    buffer_add(&link->received, opening.data, opening.size);
    if (server_watch(server, &link->input) && server_watch(server, &link->output) &&
        server_watch(server, &link->terminal) && server_watch(server, &link->alarm))
        return connection;
    connection_close(connection);
    return NULL;
}

void connection_close(struct connection *connection)
{
    struct server *server = connection->server;
    struct link *link = connection->link;
    struct connection **place = &server->connections;
    while (*place != connection)
        place = &(*place)->next;
    *place = connection->next;
    if (server->options.front)
        server->options.front->part(server->options.front->context, connection);
    for (size_t i = 0; i < connection->attachments.count; i++) {
        connection->attachments.items[i].release(connection->attachments.items[i].state);
        free(connection->attachments.items[i].state);
    }
    if (connection->target->ops->run)
        connection->target->ops->run->abandon(connection->target);
    server_unwatch(server, &link->input);
    server_unwatch(server, &link->output);
    server_unwatch(server, &link->terminal);
    server_unwatch(server, &link->alarm);
    fcntl(link->output.fd, F_SETFL, link->output_flags);
    fcntl(link->input.fd, F_SETFL, link->input_flags);
    close_descriptors(link->input.fd, link->output.fd);
    rsp_link_free(&link->protocol);
    buffer_free(&link->received);
    buffer_free(&link->reply);
    launch_settings_free(&connection->launch);
    free(connection->attachments.items);
    free(connection);
}

void *connection_state(struct connection *connection, size_t size, void (*release)(void *state))
{
    for (size_t i = 0; i < connection->attachments.count; i++)
        if (connection->attachments.items[i].release == release)
            return connection->attachments.items[i].state;
    void *state = calloc(1, size);
    struct attachment *attachment = state ? ARRAY_PUSH(&connection->attachments) : NULL;
    if (!attachment) {
        free(state);
        return NULL;
    }
    *attachment = (struct attachment){release, state};
    return state;
}

size_t connection_packet_size(const struct connection *connection)
{
    return rsp_link_packet_size(&connection->link->protocol);
}

bool connection_is_lossy(const struct connection *connection)
{
    return connection->link->protocol.lossy;
}

bool connection_is_local(const struct connection *connection)
{
    struct peer peer;
    return peer_identify(connection->link->input.fd, &peer) ? peer.is_local : !connection_is_lossy(connection);
}

void connection_ask_for_patience(struct connection *connection)
{
    const struct link *link = connection->link;
    if (connection->dialect == DIALECT_GDB && !connection->awaits_stop && link->written == 0 &&
        write(link->output.fd, "+", 1) < 0)
        log_debug("cannot write to the client: %s", strerror(errno));
}

void connection_stop_acks(struct connection *connection)
{
    rsp_link_stop_acks(&connection->link->protocol);
}

void connection_wake_at(struct connection *connection, int64_t deadline)
{
    connection->link->alarm.deadline = deadline;
}

bool connection_take_interrupt(struct connection *connection)
{
    struct link *link = connection->link;
    size_t at = link->consumed + strspn(buffer_string(&link->received) + link->consumed, "+");
    if (at == link->received.size || link->received.data[at] != INTERRUPT_BYTE)
        return false;
    link->consumed = at + 1;
    return true;
}

struct buffer *connection_packet(struct connection *connection)
{
    return &connection->link->protocol.framer.packet;
}

void connection_send(struct connection *connection, const struct buffer *payload)
{
    log_packet("->", buffer_string(payload), payload->size);
    connection->link->broken |= payload->failed;
    rsp_link_send(&connection->link->protocol, buffer_string(payload), payload->size);
}

void connection_print(struct connection *connection, const char *text, size_t size)
{
    AUTO_BUFFER struct buffer packet = {0};
    for (size_t done = 0; done < size; done += CONSOLE_CHUNK) {
        buffer_truncate(&packet, 0);
        buffer_add_char(&packet, 'O');
        rsp_put_hex(&packet, text + done, MIN(size - done, (size_t)CONSOLE_CHUNK));
        connection_send(connection, &packet);
    }
}

/* True once the request has been answered. */
static bool conclude(struct connection *connection)
{
    struct request *request = &connection->request;
    if (request->continuation)
        return false;
    if (request->ops->run)
        request->ops->run->unpause(connection->target);
    if (request->reply->failed)
        reply_error(request, ENOMEM, "out of memory");
    if (!request->silent)
        connection_send(connection, request->reply);
    return true;
}

static struct request *begin_request(struct connection *connection)
{
    buffer_truncate(&connection->link->reply, 0);
    connection->request = (struct request){.connection = connection,
                                           .target = connection->target,
                                           .ops = connection->target->ops,
                                           .reply = &connection->link->reply};
    return &connection->request;
}

/* lldb turns acknowledgements off before anything else, and gdb only after `qSupported`. */
static void handle_packet(struct connection *connection)
{
    struct link *link = connection->link;
    struct buffer *packet = connection_packet(connection);
    log_packet("<-", buffer_string(packet), packet->size);
    if (!link->heard && strcmp(buffer_string(packet), "QStartNoAckMode") == 0)
        connection->dialect = DIALECT_LLDB;
    link->heard = true;
    const struct front *front = connection->server->options.front;
    if (front)
        front->take_packet(front->context, begin_request(connection));
    else
        dispatch_packet(begin_request(connection), packet->data, packet->size);
    conclude(connection);
}

/* gdb may send one just as a stop is on its way, and still expects the program to stop for the user. */
static void handle_interrupt(struct connection *connection)
{
    const struct front *front = connection->server->options.front;
    log_debug("<- interrupt");
    if (front)
        front->interrupt(front->context, connection);
    else if (connection->target->ops->run && (connection->awaits_stop || connection->dialect == DIALECT_GDB))
        connection->target->ops->run->interrupt(connection->target);
}

static bool take_input(struct connection *connection)
{
    struct link *link = connection->link;
    struct span input = {(const uint8_t *)buffer_string(&link->received) + link->consumed,
                         link->received.size - link->consumed};
    enum rsp_event event = input.size > 0 ? rsp_link_receive(&link->protocol, &input) : RSP_NOTHING;
    link->consumed = link->received.size - input.size;
    if (event == RSP_PACKET) {
        handle_packet(connection);
    } else if (event == RSP_INTERRUPT) {
        handle_interrupt(connection);
    } else if (event == RSP_TOO_LONG) {
        log_error("refused a packet that is longer than %d bytes", RSP_PACKET_LIMIT);
        reply_error(begin_request(connection), E2BIG, "the packet is too long");
        conclude(connection);
    } else if (event == RSP_DAMAGED) {
        log_error("ignored a malformed packet: bad checksum or framing");
    }
    return event != RSP_NOTHING;
}

static bool report_stop(struct connection *connection)
{
    struct target *target = connection->target;
    struct buffer *reply = &connection->link->reply;
    struct stop stop;
    if (target->policy.non_stop ? connection->is_notified : !connection->awaits_stop)
        return false;
    bool was_held = announce_take_held_stop(connection, &stop);
    if (!was_held && !target->ops->run->take_stop(target, &stop))
        return false;
    buffer_truncate(reply, 0);
    if (target->policy.non_stop) {
        buffer_add_string(reply, "Stop:");
        stop_reply_report(reply, connection, &stop);
        log_packet("->", buffer_string(reply), reply->size);
        rsp_link_notify(&connection->link->protocol, buffer_string(reply), reply->size);
        return true;
    }
    for (unsigned reads = 0; reads < TERMINAL_DRAIN_LIMIT && forward_output(connection);)
        reads++;
    if (was_held || !announce_before_stop(connection, &stop, reply)) {
        stop_reply_report(reply, connection, &stop);
        announce_with_stop(connection, &stop, reply);
    }
    connection->awaits_stop = false;
    connection_send(connection, reply);
    return true;
}

static bool is_backed_up(const struct link *link)
{
    return link->protocol.output.size - link->written >= BACKLOG_LIMIT;
}

bool connection_advance(struct connection *connection)
{
    if (connection->closing || connection->link->broken || is_backed_up(connection->link))
        return false;
    if (connection->request.continuation) {
        dispatch_continue(&connection->request);
        return conclude(connection);
    }
    return take_input(connection) || report_stop(connection);
}

/* A serial line never closes, so the end of its last program must end it. */
static bool is_finished_line(const struct connection *connection)
{
    const struct rsp_link *protocol = &connection->link->protocol;
    const struct target *target = connection->target;
    return protocol->lossy && !connection->server->options.multi && !target->processes && !connection->awaits_stop &&
           !connection->is_notified && !connection->request.continuation && !target->ops->run->expects_stop(target) &&
           protocol->unacknowledged.size == 0;
}

bool connection_flush(struct connection *connection)
{
    struct link *link = connection->link;
    struct buffer *output = &link->protocol.output;
    int retransmit_in = rsp_link_tick(&link->protocol);
    bool was_backed_up = is_backed_up(link);
    if (link->written < output->size) {
        ssize_t count = write(link->output.fd, output->data + link->written, output->size - link->written);
        link->broken |= count < 0 && errno != EAGAIN && errno != EINTR;
        link->written += (size_t)MAX(count, 0);
    }
    link->broken |= output->failed || link->received.failed;
    if (link->written == output->size || link->written >= BACKLOG_LIMIT)
        buffer_consume(output, TAKE(link->written, 0));
    link->input.events = !link->at_end && link->received.size - link->consumed < BACKLOG_LIMIT ? POLLIN | POLLRDHUP : 0;
    link->input.deadline = retransmit_in < 0 ? 0 : clock_ms() + retransmit_in;
    link->output.events = output->size > 0 || was_backed_up ? POLLOUT : 0;
    link->terminal.fd = connection->target->terminal;
    link->terminal.events = connection->awaits_stop && output->size == 0 ? POLLIN : 0;
    connection->closing |= is_finished_line(connection);
    return !link->broken && (link->output.events || !(connection->closing || link->at_end));
}
