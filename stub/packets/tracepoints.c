/* Defining tracepoints and their variables, running them, and giving their definitions to a later client. */
#include "stub/packets/tracepoints.h"

#include "base/cleanup.h"
#include "stub/connection.h"
#include "stub/log.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void reply_to_scan(struct request *request, const struct rsp_scan *scan)
{
    if (request_parsed(request, scan))
        reply_ok(request);
}

/* gdb shows no text from these errors. */
static void reply_to_planting(struct request *request, bool planted, unsigned number)
{
    int error = errno;
    if (planted) {
        reply_ok(request);
        return;
    }
    log_error("cannot insert tracepoint %u: %s", number, strerror(error));
    reply_error(request, error, "cannot insert tracepoint %u: %s", number, strerror(error));
}

TRACE_HANDLER(reset)
{
    experiment_reset(experiment);
    reply_ok(request);
}

static struct tracepoint *scan_tracepoint(const struct experiment *experiment, struct rsp_scan *scan)
{
    uint64_t number = rsp_scan_hex(scan);
    rsp_scan_expect(scan, ":");
    struct tracepoint *found = experiment_find_tracepoint(experiment, number, rsp_scan_hex(scan));
    scan->failed |= !found;
    return scan->failed ? NULL : found;
}

static void scan_bytecode(struct rsp_scan *scan, struct buffer *code)
{
    uint64_t size = rsp_scan_hex(scan);
    rsp_scan_expect(scan, ",");
    char *room = size <= rsp_scan_left(scan) / 2 ? buffer_extend(code, (size_t)size) : NULL;
    scan->failed |= !room;
    if (room)
        rsp_scan_hex_bytes(scan, room, (size_t)size);
}

/* Keeps the text from `start` to the scan's place, as the line of an upload that begins with `letter`. */
static void keep_words(struct tracepoint *tracepoint, char letter, const char *start, struct rsp_scan *scan)
{
    char *line = NULL;
    if (scan->failed || tracepoint->definition.count == 4 * (size_t)TRACEPOINT_ACTION_LIMIT ||
        asprintf(&line, "%c%x:%" PRIx64 ":%.*s", letter, tracepoint->number, tracepoint->address,
                 (int)(scan->at - start), start) < 0) {
        scan->failed = true;
    } else if (!ARRAY_ADD(&tracepoint->definition, line)) {
        free(line);
        scan->failed = true;
    }
}

/* A fast tracepoint is an ordinary one here. */
static void scan_settings(struct rsp_scan *scan, struct tracepoint *tracepoint)
{
    const char *start = scan->at;
    tracepoint->is_enabled = rsp_scan_accept(scan, "E");
    rsp_scan_expect(scan, tracepoint->is_enabled ? ":" : "D:");
    tracepoint->step_count = rsp_scan_hex(scan);
    rsp_scan_expect(scan, ":");
    tracepoint->pass_count = rsp_scan_hex(scan);
    if (rsp_scan_accept(scan, ":F"))
        rsp_scan_hex(scan);
    if (rsp_scan_accept(scan, ":X"))
        scan_bytecode(scan, &tracepoint->condition);
    keep_words(tracepoint, 'T', start, scan);
}

static struct tracepoint *add_tracepoint(struct experiment *experiment, struct rsp_scan *scan)
{
    uint64_t number = rsp_scan_hex(scan);
    rsp_scan_expect(scan, ":");
    uint64_t address = rsp_scan_hex(scan);
    rsp_scan_expect(scan, ":");
    scan->failed |= number > UINT16_MAX;
    struct tracepoint *tracepoint = scan->failed ? NULL : experiment_define(experiment, (unsigned)number, address);
    scan->failed |= !tracepoint;
    if (!tracepoint)
        return NULL;
    scan_settings(scan, tracepoint);
    return tracepoint;
}

static void scan_action(struct rsp_scan *scan, struct trace_action *action)
{
    if (rsp_scan_accept(scan, "R")) {
        /* All are collected, whichever the mask names. */
        action->kind = COLLECT_REGISTERS;
        while (rsp_scan_left(scan) > 0 && rsp_hex_digit(*scan->at) >= 0)
            scan->at++;
    } else if (rsp_scan_accept(scan, "M")) {
        action->kind = COLLECT_MEMORY;
        action->base = (int32_t)rsp_scan_signed_hex(scan);
        rsp_scan_expect(scan, ",");
        action->offset = rsp_scan_hex(scan);
        rsp_scan_expect(scan, ",");
        action->size = rsp_scan_hex(scan);
    } else {
        action->kind = EVALUATE;
        rsp_scan_expect(scan, "X");
        scan_bytecode(scan, &action->code);
    }
}

/* From an S on, every action is for the steps. */
static struct tracepoint *add_actions(struct experiment *experiment, struct rsp_scan *scan)
{
    struct tracepoint *tracepoint = scan_tracepoint(experiment, scan);
    rsp_scan_expect(scan, ":");
    if (!tracepoint)
        return NULL;
    size_t count = tracepoint->actions.count;
    bool is_for_steps = rsp_scan_accept(scan, "S") || (count > 0 && tracepoint->actions.items[count - 1].is_for_steps);
    const char *start = scan->at;
    while (rsp_scan_left(scan) > 0 && *scan->at != '-') {
        struct trace_action *action =
            tracepoint->actions.count < TRACEPOINT_ACTION_LIMIT ? ARRAY_PUSH(&tracepoint->actions) : NULL;
        scan->failed |= !action;
        if (action) {
            action->is_for_steps = is_for_steps;
            scan_action(scan, action);
        }
    }
    keep_words(tracepoint, is_for_steps ? 'S' : 'A', start, scan);
    return tracepoint;
}

/* A dash at the end promises more actions, and gdb may promise them without sending any. */
TRACE_HANDLER(define)
{
    struct tracepoint *tracepoint =
        rsp_scan_accept(&scan, "-") ? add_actions(experiment, &scan) : add_tracepoint(experiment, &scan);
    rsp_scan_accept(&scan, "-");
    if (tracepoint)
        tracepoint->is_complete = rsp_scan_done(&scan);
    if (request_parsed(request, &scan) && tracepoint)
        reply_to_planting(request, experiment_update_trap(experiment, tracepoint), tracepoint->number);
}

TRACE_HANDLER(define_source)
{
    struct tracepoint *tracepoint = scan_tracepoint(experiment, &scan);
    rsp_scan_expect(&scan, ":");
    const char *start = scan.at;
    rsp_scan_rest(&scan);
    if (tracepoint)
        keep_words(tracepoint, 'Z', start, &scan);
    reply_to_scan(request, &scan);
}

TRACE_HANDLER(switch_tracepoint)
{
    struct tracepoint *tracepoint = scan_tracepoint(experiment, &scan);
    if (!request_parsed(request, &scan) || !tracepoint)
        return;
    tracepoint->is_enabled = strcmp(request->packet->name, "QTEnable") == 0;
    reply_to_planting(request, experiment_update_trap(experiment, tracepoint), tracepoint->number);
}

TRACE_HANDLER(define_variable)
{
    uint64_t number = rsp_scan_hex(&scan);
    rsp_scan_expect(&scan, ":");
    uint64_t value = rsp_scan_hex(&scan);
    rsp_scan_expect(&scan, ":");
    rsp_scan_hex(&scan);
    rsp_scan_expect(&scan, ":");
    AUTO_FREE char *name = rsp_scan_hex_string(&scan);
    struct trace_variable *variable = experiment_find_variable(experiment, number);
    if (!variable && rsp_scan_done(&scan) && number < TRACEPOINT_LIMIT)
        variable = ARRAY_PUSH(&experiment->variables);
    scan.failed |= !variable;
    if (rsp_scan_done(&scan) && variable) {
        free(variable->name);
        *variable = (struct trace_variable){(unsigned)number, name, strcmp(name, TRACE_CLOCK_NAME) == 0, value, value};
        name = NULL;
    }
    reply_to_scan(request, &scan);
}

TRACE_HANDLER(start)
{
    bool started = experiment_start(experiment, request_shown_process(request), request_register_count(request));
    reply_to_planting(request, started, experiment->culprit);
}

TRACE_HANDLER(stop)
{
    experiment_stop(experiment, TRACE_STOPPED, NULL);
    reply_ok(request);
}

TRACE_HANDLER(set_disconnected)
{
    request_flag(request, &experiment->survives_client);
}

TRACE_HANDLER(set_circular)
{
    request_flag(request, &experiment->buffer.is_circular);
}

TRACE_HANDLER(set_size)
{
    int64_t size = rsp_scan_signed_hex(&scan);
    if (!request_parsed(request, &scan))
        return;
    if (size > TRACE_BUFFER_LIMIT) {
        log_error("the trace buffer's limit is %d MiB", TRACE_BUFFER_LIMIT >> 20);
        reply_error(request, E2BIG, "the trace buffer's limit is %d MiB", TRACE_BUFFER_LIMIT >> 20);
        return;
    }
    experiment->buffer.limit = size < 0 ? TRACE_BUFFER_DEFAULT : (size_t)size;
    reply_ok(request);
}

TRACE_HANDLER(set_notes)
{
    while (rsp_scan_left(&scan) > 0) {
        char **note = rsp_scan_accept(&scan, "user:")    ? &experiment->user
                      : rsp_scan_accept(&scan, "notes:") ? &experiment->notes
                                                         : &experiment->reason;
        if (note == &experiment->reason)
            rsp_scan_expect(&scan, "tstop:");
        char *text = rsp_scan_hex_string(&scan);
        bool explains_failure = note == &experiment->reason && experiment->state == TRACE_FAILED;
        free(text && !explains_failure ? TAKE(*note, text) : text);
        rsp_scan_accept(&scan, ";");
    }
    reply_to_scan(request, &scan);
}

TRACE_HANDLER(report_status)
{
    static const char *const names[] = {
        [TRACE_NOT_RUN] = "tnotrun", [TRACE_RUNNING] = "tunknown",           [TRACE_STOPPED] = "tstop",
        [TRACE_FULL] = "tfull",      [TRACE_DISCONNECTED] = "tdisconnected", [TRACE_PASSED] = "tpasscount",
        [TRACE_FAILED] = "terror",
    };
    struct buffer *out = request->reply;
    const struct trace_buffer *buffer = &experiment->buffer;
    buffer_printf(out, "T%d;%s:", experiment->state == TRACE_RUNNING, names[experiment->state]);
    if (experiment->state == TRACE_STOPPED || experiment->state == TRACE_FAILED) {
        rsp_put_hex_string(out, experiment->reason ? experiment->reason : "");
        buffer_add_char(out, ':');
    }
    buffer_printf(out,
                  "%x;tframes:%zx;tcreated:%" PRIx64 ";tfree:%zx;tsize:%zx;circular:%d;disconn:%d;starttime:%" PRIx64
                  ";stoptime:%" PRIx64 ";",
                  experiment->culprit, trace_buffer_count(buffer), buffer->created,
                  buffer->limit - MIN(buffer->limit, trace_buffer_bytes(buffer).size), buffer->limit,
                  buffer->is_circular, experiment->survives_client, experiment->start_us, experiment->stop_us);
    reply_put_text(out, "username", experiment->user ? experiment->user : "");
    buffer_add_string(out, "notes:");
    rsp_put_hex_string(out, experiment->notes ? experiment->notes : "");
}

TRACE_HANDLER(report_usage)
{
    const struct tracepoint *tracepoint = scan_tracepoint(experiment, &scan);
    if (tracepoint)
        buffer_printf(request->reply, "V%" PRIx64 ":%" PRIx64, tracepoint->hits, tracepoint->usage);
    else
        reply_error(request, ENOENT, "there is no such tracepoint");
}

/* How far a client has read the lists. */
struct upload {
    size_t tracepoint, line, variable;
};

static void release_upload(void *state)
{
    (void)state;
}

/* A tracepoint's first line says whether it is enabled now. */
TRACE_HANDLER(upload_tracepoint)
{
    struct upload *upload = connection_state(request->connection, sizeof *upload, release_upload);
    if (upload && request->packet->name[2] == 'f')
        upload->tracepoint = upload->line = 0;
    for (; upload && upload->tracepoint < experiment->tracepoints.count; upload->tracepoint++, upload->line = 0) {
        const struct tracepoint *tracepoint = &experiment->tracepoints.items[upload->tracepoint];
        if (upload->line >= tracepoint->definition.count)
            continue;
        char *line = tracepoint->definition.items[upload->line++];
        if (*line == 'T')
            strchr(strchr(line, ':') + 1, ':')[1] = tracepoint->is_enabled ? 'E' : 'D';
        buffer_add_string(request->reply, line);
        return;
    }
    buffer_add_char(request->reply, 'l');
}

/* Newest first, since gdb reverses the list. */
TRACE_HANDLER(upload_variable)
{
    struct upload *upload = connection_state(request->connection, sizeof *upload, release_upload);
    if (upload && request->packet->name[2] == 'f')
        upload->variable = 0;
    if (!upload || upload->variable >= experiment->variables.count) {
        buffer_add_char(request->reply, 'l');
        return;
    }
    const struct trace_variable *variable =
        &experiment->variables.items[experiment->variables.count - ++upload->variable];
    buffer_printf(request->reply, "%x:%" PRIx64 ":%d:", variable->number, variable->initial, variable->is_clock);
    rsp_put_hex_string(request->reply, variable->name);
}

static void report_shortest_instruction(struct request *request)
{
    buffer_add_char(request->reply, '1');
}

const struct packet tracepoint_packets[] = {
    {"QTinit", reset, NEEDS_TRACING, true, NULL},
    {"QTDP", define, NEEDS_TRACING | NEEDS_PAUSE, true,
     "ConditionalTracepoints+;FastTracepoints+;InstallInTrace+;tracenz+"},
    {"QTDPsrc", define_source, NEEDS_TRACING, false, "TracepointSource+"},
    {"QTDV", define_variable, NEEDS_TRACING, false, "TraceStateVariables+"},
    {"QTEnable", switch_tracepoint, NEEDS_TRACING | NEEDS_PAUSE, true, "EnableDisableTracepoints+"},
    {"QTDisable", switch_tracepoint, NEEDS_TRACING, true, NULL},
    {"QTro", reply_ok, NEEDS_TRACING, false, NULL},
    {"QTStart", start, NEEDS_TRACING | NEEDS_PROCESS | NEEDS_PAUSE, true, NULL},
    {"QTStop", stop, NEEDS_TRACING, true, NULL},
    {"QTDisconnected", set_disconnected, NEEDS_TRACING, false, "DisconnectedTracing+"},
    {"QTBuffer:circular", set_circular, NEEDS_TRACING, false, NULL},
    {"QTBuffer:size", set_size, NEEDS_TRACING, false, "QTBuffer:size+"},
    {"QTNotes", set_notes, NEEDS_TRACING, false, NULL},
    {"qTStatus", report_status, NEEDS_TRACING, false, NULL},
    {"qTP", report_usage, NEEDS_TRACING, false, NULL},
    {"qTfP", upload_tracepoint, NEEDS_TRACING, false, NULL},
    {"qTsP", upload_tracepoint, NEEDS_TRACING, false, NULL},
    {"qTfV", upload_variable, NEEDS_TRACING, false, NULL},
    {"qTsV", upload_variable, NEEDS_TRACING, false, NULL},
    {"qTMinFTPILen", report_shortest_instruction, NEEDS_TRACING, false, NULL},
    {0},
};
