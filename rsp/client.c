#include "rsp/client.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "rsp/transport.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    DEFAULT_PACKET_SIZE = 399, /* what gdb assumes of a stub that names none */
    SMALLEST_PACKET_SIZE = 32,
    LARGEST_PACKET_SIZE = 1 << 20,
    RETRY_LIMIT = 30,
    RETRY_MS = 1000,
    QUIET_MS = 200,
    STRAY_PACKET_LIMIT = 100000,
    INPUT_LIMIT = 8 * RSP_PACKET_LIMIT, /* bytes that may arrive while one reply is awaited */
    COMMAND_GRACE_MS = 2000,
};

/* One wait for a reply. */
struct exchange {
    bool wants_stop;
    bool wants_output;
    bool is_acknowledged;
    bool may_be_answered_twice;
    unsigned retries;
    unsigned strays;
    size_t received;
    int64_t deadline;
};

bool rsp_client_fail(struct rsp_client *client, const char *format, ...)
{
    if (rsp_client_is_lost(client))
        return false;
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&client->error, format, arguments);
    va_end(arguments);
    return false;
}

static ssize_t write_some(const struct rsp_client *client, const char *bytes, size_t size)
{
    return client->is_serial ? write(client->fd, bytes, size)
                             : send(client->fd, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static bool write_all(struct rsp_client *client, const char *bytes, size_t size)
{
    while (size > 0) {
        ssize_t sent = write_some(client, bytes, size);
        if (sent < 0 && errno == EAGAIN && poll(&(struct pollfd){client->fd, POLLOUT, 0}, 1, client->timeout_ms) == 0)
            return rsp_client_fail(client, "the stub has read nothing for %g s", client->timeout_ms / 1000.0);
        if (sent < 0 && (errno == EINTR || errno == EAGAIN))
            continue;
        if (sent < 0)
            return errno == EPIPE || errno == ECONNRESET
                       ? rsp_client_fail(client, "the stub closed the connection")
                       : rsp_client_fail(client, "cannot write to the stub: %s", strerror(errno));
        bytes += sent;
        size -= (size_t)sent;
    }
    return true;
}

/* False if nothing came in time, a signal handler ran, or the connection was lost. */
static bool fill_input(struct rsp_client *client, int timeout_ms)
{
    if (poll(&(struct pollfd){client->fd, POLLIN, 0}, 1, timeout_ms) <= 0)
        return false;
    ssize_t got = read(client->fd, client->input, sizeof client->input);
    if (got == 0 || (got < 0 && errno == ECONNRESET))
        return rsp_client_fail(client, "the stub closed the connection");
    if (got < 0)
        return errno != EINTR && rsp_client_fail(client, "cannot read from the stub: %s", strerror(errno));
    client->unread = (struct span){client->input, (size_t)got};
    return true;
}

/* The packet's name, without the arguments that could be long. */
static int request_name_length(const struct rsp_client *client)
{
    return (int)MIN(strcspn(client->request.data + 1, "#:;,"), 24);
}

static void retry(struct rsp_client *client, struct exchange *exchange, const char *bytes, size_t size)
{
    if (++exchange->retries > RETRY_LIMIT)
        rsp_client_fail(client, "the line damages too many packets");
    else
        write_all(client, bytes, size);
}

static bool is_hex_from(const struct buffer *packet, size_t start, size_t end)
{
    for (size_t i = start; i < end; i++)
        if (i >= packet->size || rsp_hex_digit(packet->data[i]) < 0)
            return false;
    return true;
}

/* Returns whether the packet was console output. */
static bool take_console_output(struct rsp_client *client, const struct buffer *packet)
{
    if (buffer_string(packet)[0] != 'O' || !is_hex_from(packet, 1, packet->size))
        return false;
    struct rsp_scan digits = rsp_scan_make(packet->data + 1, packet->size - 1);
    AUTO_BUFFER struct buffer text = {0};
    rsp_scan_hex_buffer(&digits, &text);
    if (client->console && text.size)
        client->console(client->context, text.data);
    return true;
}

/* A stub that missed our acknowledgement repeats its last reply before it acknowledges the next request. */
static bool is_repeat(const struct rsp_client *client, const struct exchange *exchange, const struct buffer *packet)
{
    return client->acknowledges && client->peer_acknowledges && !exchange->is_acknowledged &&
           packet->size == client->reply.size &&
           memcmp(buffer_string(packet), buffer_string(&client->reply), packet->size) == 0;
}

/* Returns whether the framer's packet is the reply. */
static bool take_packet(struct rsp_client *client, struct exchange *exchange)
{
    const struct buffer *packet = &client->framer.packet;
    /* The last reply of a stub that then closes the connection still counts. */
    if (client->acknowledges && !write_all(client, "+", 1) && errno != EAGAIN)
        buffer_truncate(&client->error, 0);
    char kind = buffer_string(packet)[0];
    bool is_unasked_stop = !exchange->wants_stop && (kind == 'T' || kind == 'S') && is_hex_from(packet, 1, 3);
    client->announced_stop |= is_unasked_stop;
    bool is_output = !exchange->wants_output && take_console_output(client, packet);
    /* A probe shows that it is busy with an empty line of output, or with that of a monitor command. */
    if (is_output && (packet->size == 1 || strncmp(client->request.data, "$qRcmd", strlen("$qRcmd")) == 0))
        exchange->deadline = clock_ms() + client->timeout_ms;
    if (is_unasked_stop || is_output || is_repeat(client, exchange, packet)) {
        if (++exchange->strays > STRAY_PACKET_LIMIT)
            rsp_client_fail(client, "the stub talks without end and does not answer");
        return false;
    }
    buffer_truncate(&client->reply, 0);
    buffer_add(&client->reply, buffer_string(packet), packet->size);
    return !client->reply.failed || rsp_client_fail(client, "out of memory");
}

/* Works through the input so far, and returns whether it held the reply. */
static bool take_input(struct rsp_client *client, struct exchange *exchange)
{
    for (enum rsp_event event;
         !rsp_client_is_lost(client) && (event = rsp_framer_feed(&client->framer, &client->unread)) != RSP_NOTHING;) {
        if (event == RSP_PACKET && take_packet(client, exchange))
            return true;
        if (event == RSP_ACK)
            exchange->is_acknowledged = client->peer_acknowledges = true;
        else if (event == RSP_NAK && client->acknowledges && !exchange->is_acknowledged)
            retry(client, exchange, client->request.data, client->request.size);
        else if (event == RSP_DAMAGED && client->acknowledges)
            retry(client, exchange, "-", 1);
        else if (event == RSP_DAMAGED)
            rsp_client_fail(client, "the stub sent a damaged packet");
        else if (event == RSP_TOO_LONG)
            rsp_client_fail(client, "the stub sent a packet of more than %d bytes", RSP_PACKET_LIMIT);
    }
    return false;
}

/* Only a serial line loses bytes. On any other a silent stub is slow, and asking again would get two replies. */
static void prod_silent_stub(struct rsp_client *client, struct exchange *exchange)
{
    rsp_framer_settle(&client->framer);
    exchange->may_be_answered_twice = true;
    if (exchange->is_acknowledged)
        write_all(client, "-", 1);
    else
        write_all(client, client->request.data, client->request.size);
}

static void discard_second_replies(struct rsp_client *client)
{
    for (unsigned i = 0; i < RETRY_LIMIT && (client->unread.size > 0 || fill_input(client, QUIET_MS)); i++)
        for (enum rsp_event event; (event = rsp_framer_feed(&client->framer, &client->unread)) != RSP_NOTHING;)
            if (event == RSP_PACKET)
                write_all(client, "+", 1);
}

static void await_input(struct rsp_client *client, struct exchange *exchange)
{
    int64_t left = exchange->deadline - clock_ms();
    if (exchange->received > INPUT_LIMIT) {
        rsp_client_fail(client, "the stub talks without end and does not answer");
    } else if (left <= 0) {
        rsp_client_fail(client, "no reply to '%.*s' within %g s%s", request_name_length(client),
                        client->request.data + 1, client->timeout_ms / 1000.0,
                        client->round_trips > 1 ? ""
                        : exchange->received && !exchange->is_acknowledged
                            ? "; what it sends is not the gdb remote protocol"
                            : "; is it a gdb stub, and is another debugger connected to it?");
    } else if (fill_input(client, (int)(client->is_serial ? MIN(left, RETRY_MS) : left))) {
        exchange->received += client->unread.size;
        /* A long packet on a slow line is progress; noise is not. */
        if (client->framer.state == RSP_IN_PAYLOAD)
            exchange->deadline = clock_ms() + client->timeout_ms;
    } else if (client->is_serial && !rsp_client_is_lost(client)) {
        prod_silent_stub(client, exchange);
    }
}

static enum status classify_reply(const struct rsp_client *client, struct rsp_scan *reply)
{
    const struct buffer *packet = &client->reply;
    *reply = rsp_scan_make(buffer_string(packet), packet->size);
    if (packet->size == 0)
        return STATUS_UNSUPPORTED;
    /* Memory that starts with the byte 0xe1 has an even number of digits. */
    bool is_numbered = is_hex_from(packet, 1, 3) && (packet->size == 3 || packet->data[3] == ';');
    return packet->data[0] == 'E' && (is_numbered || packet->data[1] == '.') ? STATUS_UNREADABLE : STATUS_OK;
}

static bool send_request(struct rsp_client *client, const struct buffer *payload)
{
    if (rsp_client_is_lost(client))
        return false;
    buffer_truncate(&client->request, 0);
    rsp_frame(&client->request, payload->data, payload->size, 0);
    if (payload->failed || client->request.failed)
        return rsp_client_fail(client, "out of memory");
    client->round_trips++;
    return write_all(client, client->request.data, client->request.size);
}

static enum status ask(struct rsp_client *client, bool wants_stop, struct rsp_scan *reply, const char *format,
                       va_list arguments)
{
    *reply = rsp_scan_make("", 0);
    AUTO_BUFFER struct buffer payload = {0};
    buffer_vprintf(&payload, format, arguments);
    if (!send_request(client, &payload))
        return STATUS_SYSTEM;
    struct exchange exchange = {.wants_stop = wants_stop, .deadline = clock_ms() + client->timeout_ms};
    while (!take_input(client, &exchange)) {
        if (rsp_client_is_lost(client))
            return STATUS_SYSTEM;
        await_input(client, &exchange);
    }
    if (exchange.may_be_answered_twice)
        discard_second_replies(client);
    return classify_reply(client, reply);
}

enum status rsp_client_ask(struct rsp_client *client, struct rsp_scan *reply, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    enum status status = ask(client, false, reply, format, arguments);
    va_end(arguments);
    return status;
}

enum status rsp_client_ask_stop(struct rsp_client *client, struct rsp_scan *reply, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    enum status status = ask(client, true, reply, format, arguments);
    va_end(arguments);
    return status;
}

bool rsp_client_resume(struct rsp_client *client, const char *request)
{
    AUTO_BUFFER struct buffer payload = {0};
    buffer_add_string(&payload, request);
    buffer_truncate(&client->reply, 0);
    return send_request(client, &payload);
}

bool rsp_client_interrupt(struct rsp_client *client)
{
    return !rsp_client_is_lost(client) && write_all(client, "\3", 1);
}

enum status rsp_client_await_stop(struct rsp_client *client, int timeout_ms, struct rsp_scan *reply)
{
    int64_t deadline = clock_ms() + timeout_ms;
    for (;;) {
        struct exchange exchange = {.wants_stop = true};
        if (take_input(client, &exchange))
            return classify_reply(client, reply);
        int64_t left = deadline - clock_ms();
        if (rsp_client_is_lost(client) || (timeout_ms > 0 && left <= 0) ||
            !fill_input(client, timeout_ms < 0 ? -1 : (int)MAX(left, 0)))
            return rsp_client_is_lost(client) ? STATUS_SYSTEM : STATUS_ABSENT;
    }
}

bool rsp_client_forward(struct rsp_client *client, const struct buffer *packet)
{
    client->has_taken_forwarded = false;
    return send_request(client, packet);
}

enum status rsp_client_receive(struct rsp_client *client, struct rsp_scan *packet)
{
    struct exchange exchange = {
        .wants_stop = true, .wants_output = true, .is_acknowledged = client->has_taken_forwarded};
    bool has_come = take_input(client, &exchange);
    while (!has_come && !rsp_client_is_lost(client) && fill_input(client, 0))
        has_come = take_input(client, &exchange);
    client->has_taken_forwarded = has_come || exchange.is_acknowledged;
    *packet = rsp_scan_make(buffer_string(&client->reply), client->reply.size);
    return has_come ? STATUS_OK : rsp_client_is_lost(client) ? STATUS_SYSTEM : STATUS_ABSENT;
}

/* The acknowledgements are for a reply that may be on its way, and for the one to this. Closing with a reply unread
 * would reset the connection, and the stub might then never read the request. */
void rsp_client_take_leave(const struct rsp_client *client)
{
    char bytes[4096] = "+$";
    size_t size = strlen(bytes);
    unsigned sum = 0;
    for (const char *c = client->farewell; *c; c++)
        sum += (uint8_t)(bytes[size++] = *c);
    bytes[size++] = '#';
    bytes[size++] = "0123456789abcdef"[sum >> 4 & 15];
    bytes[size++] = "0123456789abcdef"[sum & 15];
    bytes[size++] = '+';
    bool continues = client->farewell[0] == 'c'; /* that has no reply, and the stub closes its end in turn */
    if (write_some(client, bytes, size - continues) < 0)
        return;
    if (continues)
        shutdown(client->fd, SHUT_WR);
    for (int64_t deadline = clock_ms() + RETRY_MS, left; (left = deadline - clock_ms()) > 0;) {
        ssize_t got =
            poll(&(struct pollfd){client->fd, POLLIN, 0}, 1, (int)left) > 0 ? read(client->fd, bytes, sizeof bytes) : 0;
        if (got <= 0 || (!continues && memmem(bytes, (size_t)got, "$OK#", strlen("$OK#"))))
            return;
    }
}

bool rsp_client_offers(const struct rsp_client *client, const char *feature)
{
    const char *features = buffer_string(&client->features);
    size_t length = strlen(feature);
    for (const char *found = features; (found = strstr(found, feature)); found++)
        if (found > features && found[-1] == ';' && found[length] == '+')
            return true;
    return false;
}

static void read_packet_size(struct rsp_client *client)
{
    static const char key[] = ";PacketSize=";
    const char *found = strstr(buffer_string(&client->features), key);
    uint64_t size = found ? strtoull(found + strlen(key), NULL, 16) : DEFAULT_PACKET_SIZE;
    client->packet_size = (size_t)MAX(SMALLEST_PACKET_SIZE, MIN(size, LARGEST_PACKET_SIZE));
}

static bool agree_on_features(struct rsp_client *client)
{
    client->acknowledges = client->framer.reads_replies = true;
    struct rsp_scan reply;
    /* The first byte settles a reply that an earlier client left unacknowledged. */
    if (write_all(client, "+", 1) &&
        rsp_client_ask(client, &reply, "qSupported:multiprocess+;swbreak+;xmlRegisters=i386") == STATUS_OK)
        buffer_printf(&client->features, ";%s;", reply.at);
    if (client->features.failed)
        return rsp_client_fail(client, "out of memory");
    read_packet_size(client);
    if (!client->is_serial && rsp_client_offers(client, "QStartNoAckMode") &&
        rsp_client_ask(client, &reply, "QStartNoAckMode") == STATUS_OK && rsp_scan_is(&reply, "OK")) {
        client->acknowledges = false;
        client->framer.ignore_checksums = true;
    }
    return !rsp_client_is_lost(client);
}

/* The command's standard input and output are the connection, as for gdb's `target remote | COMMAND`. */
static int start_command(struct rsp_client *client, const char *command)
{
    int ends[2];
    posix_spawn_file_actions_t actions;
    int error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? errno : 0;
    AUTO_CLOSE int ours = error ? -1 : ends[0];
    AUTO_CLOSE int theirs = error ? -1 : ends[1];
    if (!error && !(error = posix_spawn_file_actions_init(&actions))) {
        char *arguments[] = {"sh", "-c", (char *)command, NULL};
        if (!(error = posix_spawn_file_actions_adddup2(&actions, theirs, STDIN_FILENO)) &&
            !(error = posix_spawn_file_actions_adddup2(&actions, theirs, STDOUT_FILENO)))
            error = posix_spawn(&client->command, "/bin/sh", &actions, NULL, arguments, environ);
        posix_spawn_file_actions_destroy(&actions);
    }
    if (error)
        rsp_client_fail(client, "cannot run the command: %s", strerror(error));
    return error ? -1 : TAKE(ours, -1);
}

static int connect_to(struct rsp_client *client, const char *text, unsigned baud)
{
    struct rsp_address address;
    if (!rsp_address_parse(text, &address, &client->error))
        return -1;
    if (address.transport == RSP_STDIO) {
        rsp_client_fail(client,
                        "standard output is for the trace; to reach a stub through a command, give '| COMMAND'");
        return -1;
    }
    address.baud = baud;
    client->is_serial = address.transport == RSP_SERIAL;
    return rsp_connect(&address, client->timeout_ms, &client->error);
}

bool rsp_client_open(struct rsp_client *client, const char *address, unsigned baud)
{
    client->fd = address[0] == '|' ? start_command(client, address + 1) : connect_to(client, address, baud);
    return client->fd >= 0 && agree_on_features(client);
}

/* A stub needs a moment to let go of its target once its input ends. */
static void end_command(pid_t command)
{
    for (int64_t deadline = clock_ms() + COMMAND_GRACE_MS; clock_ms() < deadline; poll(NULL, 0, 2))
        if (waitpid(command, NULL, WNOHANG) != 0)
            return;
    kill(command, SIGTERM);
}

void rsp_client_close(struct rsp_client *client)
{
    if (client->fd >= 0)
        close(TAKE(client->fd, -1));
    if (client->command)
        end_command(TAKE(client->command, 0));
    rsp_framer_free(&client->framer);
    buffer_free(&client->error);
    buffer_free(&client->features);
    buffer_free(&client->request);
    buffer_free(&client->reply);
}
