/* What the client and the server agree on. */
#include "stub/companions/announce.h"
#include "stub/packets/dispatch.h"
#include "stub/packets/replaced.h"

#include <string.h>

static bool offers(const struct request *request, const char *feature)
{
    struct rsp_scan scan = request_scan(request);
    while (rsp_scan_left(&scan) > 0) {
        struct rsp_scan field = rsp_scan_field(&scan, ';');
        if (rsp_scan_is(&field, feature))
            return true;
    }
    return false;
}

/* A feature that counts only if both sides have it. */
static bool agree(struct request *request, const char *feature)
{
    bool offered = offers(request, feature);
    if (offered)
        buffer_printf(request->reply, ";%s", feature);
    return offered;
}

/* Every gdb offers one of these two, and no lldb; lldb lists CPUs where gdb names one. */
static void recognise_dialect(struct request *request)
{
    if (offers(request, "qRelocInsn+") || offers(request, "vContSupported+"))
        request->connection->dialect = DIALECT_GDB;
    else if (strstr(request->arguments, "xmlRegisters=i386,arm,mips"))
        request->connection->dialect = DIALECT_LLDB;
}

static void list_features(struct request *request)
{
    const struct connection *connection = request->connection;
    for (const struct packet *const *family = packet_families; *family; family++)
        for (const struct packet *entry = *family; entry->name; entry++)
            if (entry->feature && dispatch_offers(connection, entry))
                buffer_printf(request->reply, ";%s", entry->feature);
    if (announce_needs_plain_list(request->connection))
        buffer_add_string(request->reply, ";qXfer:libraries:read+");
    if (!connection_is_lossy(connection))
        buffer_add_string(request->reply, ";QStartNoAckMode+");
}

static void supported(struct request *request)
{
    struct connection *connection = request->connection;
    struct client_features *features = &connection->features;
    struct target_policy *policy = &request->target->policy;
    recognise_dialect(request);
    features->is_real_gdb = offers(request, "qRelocInsn+");
    bool is_lldb = connection->dialect == DIALECT_LLDB;
    buffer_printf(request->reply, "PacketSize=%zx", connection_packet_size(connection));
    list_features(request);
    features->multiprocess = !program_disguise(request) && agree(request, "multiprocess+");
    policy->report_forks = features->multiprocess && agree(request, "fork-events+");
    policy->report_vforks = features->multiprocess && agree(request, "vfork-events+");
    policy->report_execs = agree(request, "exec-events+") || is_lldb;
    policy->report_together = is_lldb;
    policy->children_inherit_points = policy->shows_clone_children = !is_lldb;
    if (is_lldb) {
        buffer_add_string(request->reply, ";native-signals+");
        return;
    }
    features->software_break = agree(request, "swbreak+");
    features->hardware_break = agree(request, "hwbreak+");
    features->several_watches = agree(request, "multi-wp-addr+");
    features->error_text = agree(request, "error-message+");
    features->single_argument = agree(request, "single-inf-arg+");
    features->names_no_xml_cpu = features->is_real_gdb && !strstr(request->arguments, "xmlRegisters=");
    policy->report_signal_at_attach = features->is_real_gdb;
    features->one_initial_stop = features->is_real_gdb && !offers(request, "QThreadOptions+");
    policy->report_none_resumed = agree(request, "no-resumed+");
}

static void stop_acknowledging(struct request *request)
{
    if (connection_is_lossy(request->connection))
        return;
    connection_stop_acks(request->connection);
    reply_ok(request);
}

/* As with gdbserver, a client in extended mode keeps the server alive after its programs have gone. */
static void extend(struct request *request)
{
    request->connection->server->options.multi = true;
    reply_ok(request);
}

static void enable_error_text(struct request *request)
{
    request->connection->features.error_text = true;
    reply_ok(request);
}

static void enable_thread_list(struct request *request)
{
    request->connection->features.threads_in_stop_reply = true;
    reply_ok(request);
}

static void set_non_stop(struct request *request)
{
    if (request_flag(request, &request->target->policy.non_stop) && !request->target->policy.non_stop) {
        request->connection->is_notified = false;
        request->ops->run->stay(request->target);
    }
}

static void set_thread_events(struct request *request)
{
    request_flag(request, &request->target->policy.report_threads);
}

/* Sets the entries of the listed signals to `listed`, and the rest to the opposite. */
static void take_signal_list(struct request *request, bool table[SIGNAL_LIMIT], bool listed)
{
    bool parsed[SIGNAL_LIMIT];
    memset(parsed, !listed, sizeof parsed);
    struct rsp_scan scan = request_scan(request);
    while (rsp_scan_left(&scan) > 0) {
        uint64_t number = rsp_scan_hex(&scan);
        rsp_scan_accept(&scan, ";");
        /* gdb has two numbers for SIGIO, and only the one that we report speaks for it. */
        int signal = signal_from_client(request->connection, (int)MIN(number, UINT8_MAX));
        if ((uint64_t)signal_to_client(request->connection, signal) == number)
            parsed[signal] = listed;
    }
    if (scan.failed) {
        reply_malformed(request);
        return;
    }
    memcpy(table, parsed, sizeof parsed);
    reply_ok(request);
}

static void pass_signals(struct request *request)
{
    take_signal_list(request, request->target->policy.pass_signal, true);
}

static void program_signals(struct request *request)
{
    take_signal_list(request, request->target->policy.discard_signal, false);
}

const struct packet negotiation_packets[] = {
    {"qSupported", supported, 0, false, NULL},
    {"QStartNoAckMode", stop_acknowledging, 0, false, NULL},
    {"!", extend, 0, false, NULL},
    {"QNonStop", set_non_stop, NEEDS_GDB | NEEDS_PAUSE | NEEDS_RUN, false, "QNonStop+"},
    {"QThreadEvents", set_thread_events, NEEDS_GDB | NEEDS_RUN, false, "QThreadEvents+"},
    {"QPassSignals", pass_signals, NEEDS_RUN, false, "QPassSignals+"},
    {"QProgramSignals", program_signals, NEEDS_GDB | NEEDS_RUN, false, "QProgramSignals+"},
    {"QThreadSuffixSupported", reply_ok, NEEDS_LLDB, false, "QThreadSuffixSupported+"},
    {"QListThreadsInStopReply", enable_thread_list, NEEDS_LLDB, false, "QListThreadsInStopReply+"},
    {"QEnableErrorStrings", enable_error_text, NEEDS_LLDB, false, NULL},
    {0},
};
