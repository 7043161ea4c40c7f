/* The pipe between the debugger and the stub, and what the two are told of each other. */
#include "stub/relay/relay.h"

#include "base/cleanup.h"
#include "stub/log.h"
#include "stub/packets/dispatch.h"
#include "stub/relay/internal.h"
#include "stub/service.h"
#include "target/firmware/rtos.h"
#include "unwind/synthesis/synthesis.h"

#include <string.h>
#include <strings.h>

static void log_trouble(struct target *target)
{
    while (target->warnings_reported < target->warnings.count)
        log_error("warning: %s", target->warnings.items[target->warnings_reported++]);
    if (target->failure.size)
        log_error("%s", target->failure.data);
    buffer_free(&target->failure);
}

/* Reading the threads has moved the stub's selection. */
static void restore_selection(struct relay *relay)
{
    struct remote *remote = relay->remote;
    struct rsp_scan reply;
    relay->stub_core = -1;
    buffer_truncate(&relay->registers, 0);
    if (relay->selection.size)
        rsp_client_ask(&remote->client, &reply, "%s", relay->selection.data);
    else if (!relay->shows_tasks && remote->stop.thread.tid &&
             rsp_select_thread(&remote->client, remote->stop.thread) != STATUS_OK)
        log_debug("the stub cannot select the thread that stopped");
}

bool relay_refresh(struct relay *relay, enum task_detail detail)
{
    struct remote *remote = relay->remote;
    if (remote->stop.has_exited)
        return false;
    if (relay->staleness == FRESH && (detail == TASKS_LISTED || relay->wishes->task_detail == detail))
        return remote->target->processes->threads;
    relay->wishes->task_detail = detail;
    /* The chip ran another build, and may have been given this one since. */
    if (TAKE(relay->was_written, false) && remote->exe && !remote->firmware.exe)
        remote->is_bare_metal = false;
    bool is_read = remote_read_stopped_target(remote);
    log_trouble(remote->target);
    restore_selection(relay);
    relay->staleness = is_read ? FRESH : STALE;
    if (is_read)
        relay->connection->stopped_thread = remote->target->processes->threads->tid;
    return is_read;
}

bool relay_answer_here(struct request *request)
{
    struct buffer *packet = connection_packet(request->connection);
    dispatch_packet(request, packet->data, packet->size);
    return true;
}

bool relay_transfer(struct request *request, struct rsp_scan arguments, transfer_source *source)
{
    struct buffer *packet = connection_packet(request->connection);
    request->size = rsp_scan_left(&arguments);
    request->arguments = packet->data + packet->size - request->size;
    transfer_reply(request, source);
    return true;
}

/* Having no reply to wait for, it also serves the packets that get none, or several. */
bool relay_forward(struct relay *relay, struct request *request, const struct buffer *packet, enum awaited awaited)
{
    request->silent = true;
    relay->awaited = awaited;
    if (!rsp_client_forward(&relay->remote->client, packet))
        relay->stub.deadline = 1;
    return true;
}

static void take_stop(struct relay *relay, struct rsp_scan packet, const struct rsp_stop *stop)
{
    AUTO_BUFFER struct buffer original = {0};
    buffer_add(&original, packet.at, rsp_scan_left(&packet));
    bool is_first = relay->stop_reply.size == 0, has_stepped = TAKE(relay->awaited, AWAITS_REPLY) == AWAITS_STEP;
    if (relay->remote->stop.has_exited)
        relay->staleness = STALE;
    relay->remote->stop = *stop;
    buffer_truncate(&relay->selection, 0);
    buffer_truncate(&relay->stop_reply, 0);
    if (relay->shows_tasks && !stop->has_exited)
        tasks_tell_stop(relay, rsp_scan_make(original.data, original.size), has_stepped, &relay->stop_reply);
    else
        buffer_add(&relay->stop_reply, original.data, original.size);
    if (!stop->has_exited && !has_stepped)
        tables_follow_stop(relay, is_first, &relay->stop_reply);
    connection_send(relay->connection, &relay->stop_reply);
}

static void hear_stub(struct watch *watch, short events)
{
    (void)events;
    struct relay *relay = watch->context;
    struct rsp_client *client = &relay->remote->client;
    struct rsp_scan packet;
    while (rsp_client_receive(client, &packet) == STATUS_OK) {
        struct rsp_stop stop;
        if (relay->awaited != AWAITS_REPLY && rsp_parse_stop(client, packet, &stop) == STATUS_OK)
            take_stop(relay, packet, &stop);
        else
            connection_send(relay->connection, &client->reply);
    }
    if (rsp_client_is_lost(client)) {
        log_notice("%s: %s", relay->wishes->remote, buffer_string(&client->error));
        relay->remote->has_reported_loss = relay->connection->closing = true;
        watch->events = 0;
    }
}

static bool is_ours_to_offer(const struct relay *relay, struct rsp_scan feature)
{
    return rsp_scan_accept(&feature, "QNonStop") || rsp_scan_accept(&feature, "QStartNoAckMode") ||
           (relay->shows_tasks && (rsp_scan_accept(&feature, "qXfer:threads:") ||
                                   rsp_scan_accept(&feature, "QThread") || rsp_scan_accept(&feature, "QListThreads")));
}

/* A stub's limit stands, since each packet reaches it whole. */
static bool negotiate(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    (void)arguments;
    struct connection *connection = request->connection;
    struct rsp_client *client = &relay->remote->client;
    struct rsp_scan offered;
    relay_answer_here(request); /* to learn who the debugger is */
    buffer_truncate(request->reply, 0);
    buffer_printf(request->reply, "PacketSize=%zx", MIN(client->packet_size, connection_packet_size(connection)));
    bool has_answered = rsp_client_ask(client, &offered, "%s", connection_packet(connection)->data) == STATUS_OK;
    while (has_answered && rsp_scan_left(&offered)) {
        struct rsp_scan feature = rsp_scan_field(&offered, ';');
        if (!is_ours_to_offer(relay, feature) && !rsp_scan_accept(&feature, "PacketSize="))
            buffer_printf(request->reply, ";%.*s", (int)rsp_scan_left(&feature), feature.at);
    }
    connection->features.multiprocess &= strstr(buffer_string(request->reply), ";multiprocess+") != NULL;
    if (!connection_is_lossy(connection))
        buffer_add_string(request->reply, ";QStartNoAckMode+");
    if (relay->shows_tasks)
        buffer_add_string(request->reply, ";qXfer:threads:read+");
    tables_offer(relay, request->reply);
    return true;
}

static bool answer_here(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    (void)relay, (void)arguments;
    return relay_answer_here(request);
}

static bool monitor(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    AUTO_FREE char *line = rsp_scan_hex_string(&arguments);
    if (!line || strcspn(line, " ") != strlen("bt") || strncmp(line, "bt", strlen("bt")) != 0)
        return false;
    if (relay_refresh(relay, TASKS_WHOLE))
        return relay_answer_here(request);
    reply_error(request, ESRCH, "the stub has no target that can be read");
    return true;
}

static const struct intercept link_intercepts[] = {
    {"qSupported", negotiate},
    {"QStartNoAckMode", answer_here},
    {"qRcmd,", monitor},
    {0},
};

static bool intercept(struct relay *relay, struct request *request, struct rsp_scan packet,
                      const struct intercept *table)
{
    while (table->prefix && !rsp_scan_accept(&packet, table->prefix))
        table++;
    relay->entry.name = table->prefix;
    request->packet = &relay->entry;
    return table->prefix && table->take(relay, request, packet);
}

static bool changes_target(struct rsp_scan packet)
{
    static const char *const prefixes[] = {"M", "X", "P", "G", "R", "r", "vFlash", "qRcmd", "QRestoreRegisterState"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (rsp_scan_accept(&packet, prefixes[i]))
            return true;
    return false;
}

static void pass_on(struct relay *relay, struct request *request, const struct buffer *packet)
{
    if (relay->shows_tasks)
        tasks_select_core(relay);
    if (changes_target(rsp_scan_make(packet->data, packet->size))) {
        relay->staleness = STALE;
        relay->was_written = true;
        buffer_truncate(&relay->registers, 0);
    } else if (strncmp(buffer_string(packet), "Hg", 2) == 0) {
        buffer_truncate(&relay->selection, 0);
        buffer_add_string(&relay->selection, packet->data);
    }
    relay_forward(relay, request, packet, AWAITS_REPLY);
}

/* From its first word on, it is the debugger's business how the target is left. */
static bool admit(struct relay *relay, struct connection *connection)
{
    if (!relay->connection && server_watch(connection->server, &relay->stub)) {
        relay->connection = connection;
        remote_hand_over(relay->remote);
    }
    return relay->connection == connection;
}

static void take_packet(void *context, struct request *request)
{
    struct relay *relay = context;
    const struct buffer *packet = connection_packet(request->connection);
    struct rsp_scan scan = rsp_scan_make(buffer_string(packet), packet->size);
    if (!admit(relay, request->connection)) {
        log_error("refused a second debugger");
        request->silent = request->connection->closing = true;
    } else if (!intercept(relay, request, scan, link_intercepts) && !relay_resume(relay, request, scan) &&
               !intercept(relay, request, scan, table_intercepts) &&
               !(relay->shows_tasks && (intercept(relay, request, scan, task_intercepts) ||
                                        intercept(relay, request, scan, register_intercepts)))) {
        pass_on(relay, request, packet);
    }
}

static void interrupt(void *context, struct connection *connection)
{
    struct relay *relay = context;
    if (relay->connection == connection && !rsp_client_interrupt(&relay->remote->client))
        relay->stub.deadline = 1;
}

static void part(void *context, struct connection *connection)
{
    struct relay *relay = context;
    if (relay->connection != connection)
        return;
    server_unwatch(connection->server, &relay->stub);
    connection->server->exiting = true;
}

void relay_prepare(struct target_request *wishes)
{
    wishes->needs_registers = true;
    wishes->task_detail = TASKS_LISTED;
}

bool relay_run(struct invocation *line, struct target *target, struct target_request *wishes)
{
    struct remote *remote = target->context;
    struct relay relay = {
        .front = {take_packet, interrupt, part, &relay},
        .remote = remote,
        .wishes = wishes,
        .stub = {.fd = remote->client.fd, .events = POLLIN, .ready = hear_stub, .context = &relay},
        .is_chip = remote->stop.has_exited ? remote->exe && image_is_firmware(remote->exe) : remote->is_bare_metal,
        .stub_core = -1,
    };
    relay.shows_tasks = relay.is_chip && remote->exe && kernel_in(remote->exe, NULL) &&
                        !(wishes->rtos && strcasecmp(wishes->rtos, "none") == 0);
    line->server.front = &relay.front;
    bool served = service_run(line, target);
    line->server.front = NULL;
    buffer_free(&relay.selection);
    buffer_free(&relay.stop_reply);
    buffer_free(&relay.registers);
    return served;
}
