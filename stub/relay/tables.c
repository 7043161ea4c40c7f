/* Synthesized tables for a debugger behind the relay: in its list of libraries, and as files beside the stub's own. */
#include "base/cleanup.h"
#include "stub/companions/announce.h"
#include "stub/companions/crossings.h"
#include "stub/companions/files.h"
#include "stub/relay/internal.h"

#include <inttypes.h>
#include <string.h>

enum {
    OWN_FILES = 1 << 30, /* added to our descriptors, to tell them from the stub's */
};

/* A stub that lists no libraries leaves gdb to read the link map, and to find their files by itself. */
void tables_offer(struct relay *relay, struct buffer *features)
{
    struct connection *connection = relay->connection;
    relay->gives_tables = companions_of(connection) &&
                          (relay->is_chip ? relay->remote->exe != NULL
                                          : rsp_client_offers(&relay->remote->client, "qXfer:libraries-svr4:read"));
    if (!relay->gives_tables || !relay->is_chip)
        return;
    buffer_add_string(features, ";qXfer:libraries-svr4:read+");
    if (connection->dialect == DIALECT_GDB)
        buffer_add_string(features, ";qXfer:libraries:read+");
}

/* gdb cannot be told of more at each stop for a single request, so it gets whole modules. */
static bool update(struct relay *relay)
{
    struct connection *connection = relay->connection;
    if (!relay_refresh(relay, TASKS_LISTED))
        return false;
    companions_update(connection, connection->target->processes, connection->dialect == DIALECT_GDB);
    return true;
}

/* The chip has been given the build that the tables are for. */
bool tables_precede_resume(struct relay *relay, struct request *request)
{
    struct connection *connection = relay->connection;
    const struct companions *companions = companions_of(connection);
    if (!relay->gives_tables || !relay->is_chip || connection->dialect != DIALECT_GDB || relay->has_tables ||
        (!relay->was_written && !relay->remote->firmware.exe))
        return false;
    size_t count = companions->list.count;
    relay->has_tables = update(relay) && relay->remote->firmware.exe;
    if (companions->list.count == count)
        return false;
    buffer_add_string(request->reply, "T05library:;");
    const char *thread = strstr(buffer_string(&relay->stop_reply), "thread:");
    if (thread)
        buffer_printf(request->reply, "%.*s;", (int)strcspn(thread, ";"), thread);
    return true;
}

void tables_follow_stop(struct relay *relay, bool is_first, struct buffer *reply)
{
    struct connection *connection = relay->connection;
    const struct companions *companions = companions_of(connection);
    if (!relay->gives_tables || connection->dialect != DIALECT_LLDB || buffer_string(reply)[0] != 'T')
        return;
    bool may_lack = companions->is_watching || (relay->is_chip && !relay->has_tables && relay->was_written);
    if (!is_first && may_lack && update(relay))
        relay->has_tables = relay->remote->firmware.exe;
    if (is_first ? relay->is_chip : may_lack && companions_take_news(connection, connection->target->processes))
        buffer_add_string(reply, "library:;");
}

static bool plain_list_source(struct request *request, struct rsp_scan annex, struct buffer *object)
{
    (void)annex;
    buffer_add_string(object, "<library-list>");
    if (update(relay_of(request)))
        announce_in_plain_list(request, object);
    buffer_add_string(object, "</library-list>");
    return true;
}

static bool read_plain_list(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    request->process = request->target->processes;
    return relay->gives_tables && relay->is_chip && relay_transfer(request, arguments, plain_list_source);
}

/* Of several processes, only the one that stopped has been read. */
static bool has_selected_another_process(const struct relay *relay)
{
    struct rsp_scan selection = rsp_scan_make(buffer_string(&relay->selection), relay->selection.size);
    return rsp_scan_accept(&selection, "Hgp") && (selection.at[0] != '0' || selection.at[1] != '.') &&
           rsp_scan_hex(&selection) != relay->remote->stop.thread.pid;
}

static bool read_list(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    (void)arguments;
    return relay->gives_tables && (relay->is_chip || !has_selected_another_process(relay)) && update(relay) &&
           relay_answer_here(request);
}

static bool inquire(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    (void)arguments;
    return relay->gives_tables && request->connection->dialect == DIALECT_LLDB && relay_refresh(relay, TASKS_LISTED) &&
           relay_answer_here(request);
}

/* gdb gives up on a stub's files, and so on ours, if the first request is not understood. A chip has none. */
static bool name_file(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    AUTO_FREE char *path = rsp_scan_hex_string(&arguments);
    AUTO_CLOSE int fd = -1;
    if (!relay->gives_tables || !path || (!relay->is_chip && !companion_file_open(request->connection, path, 0, &fd)))
        return false;
    return relay_answer_here(request);
}

static bool open_file(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    if (!name_file(relay, request, arguments))
        return false;
    struct rsp_scan reply = rsp_scan_make(buffer_string(request->reply), request->reply->size);
    rsp_scan_expect(&reply, "F");
    uint64_t fd = rsp_scan_hex(&reply);
    if (rsp_scan_done(&reply)) {
        buffer_truncate(request->reply, 0);
        buffer_printf(request->reply, "F%" PRIx64, fd + OWN_FILES);
    }
    return true;
}

/* Such a descriptor has eight digits, and without its first it is the server's own. */
static bool use_file(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    struct buffer *packet = connection_packet(request->connection);
    char *digits = packet->data + packet->size - rsp_scan_left(&arguments);
    if (!relay->gives_tables || rsp_scan_hex(&arguments) / OWN_FILES != 1)
        return false;
    digits[0] = '0';
    return relay_answer_here(request);
}

/* A waiting task's stack is read only if the slot is no CPU's. */
static bool read_crossing(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    if (!crossings_own(request->connection, rsp_scan_hex(&arguments)))
        return false;
    request->connection->general_thread = (struct thread_id){.tid = (int64_t)relay->selected};
    if (tasks_core_of(relay, relay->selected) >= 0 && relay_refresh(relay, TASKS_LISTED))
        relay_answer_here(request);
    if (request->reply->size == 0 || request->reply->data[0] == 'E') {
        buffer_truncate(request->reply, 0);
        relay_refresh(relay, TASKS_WHOLE);
        relay_answer_here(request);
    }
    return true;
}

/* `finish` from a handler would have the probe write there. */
static bool guard_crossing(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    (void)relay;
    rsp_scan_field(&arguments, ',');
    if (!crossings_own(request->connection, rsp_scan_hex(&arguments)))
        return false;
    reply_error(request, EFAULT, "there is no code between a handler and what it interrupted");
    return true;
}

const struct intercept table_intercepts[] = {
    {"m", read_crossing},
    {"x", read_crossing},
    {"Z", guard_crossing},
    {"qXfer:libraries:read:", read_plain_list},
    {"qXfer:libraries-svr4:read:", read_list},
    {"qSymbol:", inquire},
    {"vFile:open:", open_file},
    {"vFile:stat:", name_file},
    {"vFile:lstat:", name_file},
    {"vFile:pread:", use_file},
    {"vFile:fstat:", use_file},
    {"vFile:close:", use_file},
    {0},
};
