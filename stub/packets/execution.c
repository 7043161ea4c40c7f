/* Resuming, interrupting, and asking why the target stopped. */
#include "base/cleanup.h"
#include "stub/companions/announce.h"
#include "stub/packets/dispatch.h"
#include "stub/packets/stop_reply.h"

struct action {
    struct thread_id threads;
    struct intent intent;
    int signal;
};

static int scan_signal(const struct connection *connection, struct rsp_scan *scan)
{
    uint64_t number = rsp_scan_hex(scan);
    scan->failed |= number > UINT8_MAX;
    return signal_from_client(connection, (int)(uint8_t)number);
}

static void scan_action(const struct connection *connection, struct rsp_scan *scan, struct action *action)
{
    *action = (struct action){.threads = {-1, -1}, .intent = {.kind = INTENT_STEP}};
    if (rsp_scan_accept(scan, "c")) {
        action->intent.kind = INTENT_CONTINUE;
    } else if (rsp_scan_accept(scan, "C")) {
        action->intent.kind = INTENT_CONTINUE;
        action->signal = scan_signal(connection, scan);
    } else if (rsp_scan_accept(scan, "S")) {
        action->signal = scan_signal(connection, scan);
    } else if (rsp_scan_accept(scan, "t")) {
        action->intent.kind = INTENT_STOP;
    } else if (rsp_scan_accept(scan, "r")) {
        action->intent.range.start = rsp_scan_hex(scan);
        rsp_scan_expect(scan, ",");
        action->intent.range.end = rsp_scan_hex(scan);
    } else {
        rsp_scan_expect(scan, "s");
    }
    if (rsp_scan_accept(scan, ":"))
        thread_id_scan(scan, &action->threads);
}

/* Until gdb acknowledges a stop it thinks that the thread is running, and has not heard of any child. */
static bool is_unacknowledged(const struct connection *connection, const struct thread *thread)
{
    const struct stop *stop = &connection->notified;
    return connection->is_notified && stop_has_thread(stop) &&
           (stop->tid == thread->tid || (stop_names_child(stop) && (uint64_t)stop->value == thread->tid));
}

static void apply_first_match(const struct request *request, struct thread *thread, const struct action *actions,
                              size_t count)
{
    const struct action *action = actions;
    while (action < actions + count && !thread_id_matches(action->threads, thread))
        action++;
    if (action == actions + count)
        return;
    /* On MIPS, gdb's addresses in compressed code are odd. */
    struct intent intent = action->intent;
    intent.range = (struct range){arch_code_pointer(thread->process->cpu.arch, intent.range.start, 0).address,
                                  arch_code_pointer(thread->process->cpu.arch, intent.range.end, 0).address};
    if (intent.kind == INTENT_STOP)
        request->ops->run->request_stop(thread, STOP_NONE);
    else if (thread->intent.kind == INTENT_STAY && !is_unacknowledged(request->connection, thread))
        request->ops->run->resume(thread, intent, action->signal);
}

static void apply(struct request *request, const struct action *actions, size_t count)
{
    struct connection *connection = request->connection;
    struct target *target = request->target;
    if (announce_holds_stop(connection, count > 0 && actions->intent.kind == INTENT_STEP)) {
        connection->awaits_stop = request->silent = true;
        return;
    }
    for (struct thread *thread = NULL; (thread = target_next_thread(target, thread));)
        apply_first_match(request, thread, actions, count);
    if (target->policy.non_stop)
        reply_ok(request);
    else if (request->ops->run->expects_stop(target))
        connection->awaits_stop = request->silent = true;
    else if (target->policy.report_none_resumed && target_find_process(target, 0))
        buffer_add_char(request->reply, 'N');
    else
        reply_error(request, ESRCH, "there is no such thread to resume");
}

static void resume_threads(struct request *request)
{
    if (request_is_disabled(request, DISABLE_VCONT))
        return;
    ARRAY(struct action) actions = {0};
    struct rsp_scan scan = request_scan(request);
    do {
        struct action *action = ARRAY_PUSH(&actions);
        scan.failed |= !action;
        if (action)
            scan_action(request->connection, &scan, action);
    } while (rsp_scan_accept(&scan, ";"));
    if (request_parsed(request, &scan))
        apply(request, actions.items, actions.count);
    free(actions.items);
}

static void list_actions(struct request *request)
{
    if (!request_is_disabled(request, DISABLE_VCONT))
        buffer_add_string(request->reply,
                          request_is_disabled(request, DISABLE_VCONT_STEP) ? "vCont;c;C;t" : "vCont;c;C;s;S;t;r");
}

/* c, C, s and S act on the thread that Hc chose. If it chose none, they act on the current one, and the rest go on. */
static void resume_plainly(struct request *request)
{
    char letter = request->packet->name[0];
    struct thread_id chosen = request->connection->resume_thread;
    struct thread *thread = chosen.tid > 0 ? thread_id_find(request->target, chosen) : request->thread;
    struct action actions[2] = {{.intent = {.kind = letter == 's' || letter == 'S' ? INTENT_STEP : INTENT_CONTINUE}},
                                {.threads = {-1, -1}, .intent = {.kind = INTENT_CONTINUE}}};
    struct rsp_scan scan = request_scan(request);
    if (letter == 'C' || letter == 'S') {
        actions[0].signal = scan_signal(request->connection, &scan);
        rsp_scan_accept(&scan, ";");
    }
    bool has_address = rsp_scan_left(&scan) > 0;
    uint64_t address = has_address ? rsp_scan_hex(&scan) : 0;
    if (!rsp_scan_done(&scan)) {
        reply_malformed(request);
    } else if (!thread) {
        apply(request, &actions[1], chosen.tid <= 0);
    } else if (has_address && !request->ops->write->pc(thread, address)) {
        reply_error(request, EIO, "cannot set the pc");
    } else {
        actions[0].threads = thread_id_of(thread);
        apply(request, actions, chosen.tid > 0 ? 1 : 2);
    }
}

static void next_stop(struct request *request)
{
    struct stop stop;
    request->connection->is_notified = false;
    if (!TAKE(request->connection->ends_sequence, false) && request->target->policy.non_stop &&
        request->ops->run->take_stop(request->target, &stop))
        stop_reply_report(request->reply, request->connection, &stop);
    else
        reply_ok(request);
}

/* The selected thread if it has a reason to be stopped, else any that has, else the first. */
static struct thread *thread_to_blame(const struct request *request)
{
    if (request->thread && request->thread->stop.kind != STOP_NONE)
        return request->thread;
    struct thread *first = target_next_thread(request->target, NULL);
    for (struct thread *thread = first; thread; thread = target_next_thread(request->target, thread))
        if (thread->stop.kind != STOP_NONE)
            return thread;
    if (first)
        first->stop.kind = STOP_ATTACHED;
    return first;
}

static void why_stopped(struct request *request)
{
    struct connection *connection = request->connection;
    if (request->target->policy.non_stop) {
        if (connection->features.one_initial_stop)
            request->ops->run->resume_bystanders(request->target);
        request->ops->run->repeat_stops(request->target);
        next_stop(request);
        connection->ends_sequence = connection->is_notified && connection->features.one_initial_stop;
        return;
    }
    connection->awaits_stop = false;
    if (request->ops->run)
        request->ops->run->stay(request->target);
    const struct thread *thread = thread_to_blame(request);
    if (thread) {
        stop_reply_select(request->reply, connection, thread);
    } else if (connection->dialect == DIALECT_GDB) {
        buffer_add_string(request->reply, "W00");
    } else {
        reply_error(request, ENOENT, "there is no process");
    }
}

static void interrupt(struct request *request)
{
    request->ops->run->interrupt(request->target);
    reply_ok(request);
}

/* Threads that are running take the change as they come out of the pause. */
static void catch_system_calls(struct request *request)
{
    struct process *process = request_shown_process(request);
    struct rsp_scan scan = request_scan(request);
    uint64_t enable = rsp_scan_hex(&scan);
    process->caught_calls.count = 0;
    while (rsp_scan_accept(&scan, ";"))
        if (!ARRAY_ADD(&process->caught_calls, rsp_scan_hex(&scan)))
            scan.failed = true;
    bool valid = rsp_scan_done(&scan) && enable <= 1;
    process->catch_system_calls = valid && enable;
    (valid ? reply_ok : reply_malformed)(request);
}

const struct packet execution_packets[] = {
    {"vCont", resume_threads, NEEDS_RUN, true, "vContSupported+"},
    {"vCont?", list_actions, NEEDS_RUN, false, NULL},
    {"c", resume_plainly, NEEDS_NO_SEPARATOR | NEEDS_RUN, true, NULL},
    {"C", resume_plainly, NEEDS_NO_SEPARATOR | NEEDS_RUN, true, NULL},
    {"s", resume_plainly, NEEDS_NO_SEPARATOR | NEEDS_RUN, true, NULL},
    {"S", resume_plainly, NEEDS_NO_SEPARATOR | NEEDS_RUN, true, NULL},
    {"?", why_stopped, NEEDS_PAUSE, false, NULL},
    {"vStopped", next_stop, NEEDS_RUN, false, NULL},
    {"vCtrlC", interrupt, NEEDS_RUN, false, NULL},
    {"QCatchSyscalls", catch_system_calls, NEEDS_GDB | NEEDS_PROCESS | NEEDS_PAUSE | NEEDS_RUN, false,
     "QCatchSyscalls+"},
    {0},
};
