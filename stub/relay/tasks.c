/* A kernel's tasks as the debugger's threads. A CPU goes by the id of the task that it runs. */
#include "base/cleanup.h"
#include "base/text.h"
#include "stub/companions/crossings.h"
#include "stub/relay/internal.h"
#include "target/firmware/rtos.h"

#include <inttypes.h>
#include <string.h>

enum {
    FRAME_SIZE_LIMIT = 1024, /* a greater move of SP may be to the stack of a task that is not known yet */
};

int tasks_core_of(const struct relay *relay, uint64_t id)
{
    for (unsigned core = 0; id && core < CORE_LIMIT; core++)
        if (relay->shown[core] == id)
            return (int)core;
    return id ? -1 : (int)relay->stopped_core;
}

void tasks_put_id(const struct relay *relay, uint64_t id, struct buffer *out)
{
    pid_t pid = (pid_t)relay->remote->cores[0].id.pid;
    thread_id_write(out, relay->connection, (struct thread_id){pid ? pid : 1, (int64_t)id});
}

void tasks_select_core(struct relay *relay)
{
    struct remote *remote = relay->remote;
    int core = tasks_core_of(relay, relay->selected);
    core = core < 0 ? (int)relay->stopped_core : core;
    if (remote->core_count <= 1 || core == relay->stub_core || relay->awaited != AWAITS_REPLY)
        return;
    buffer_truncate(&relay->registers, 0);
    relay->stub_core = rsp_select_thread(&remote->client, remote->cores[core].id) == STATUS_OK ? core : -1;
}

static const struct thread_snapshot *snapshot_of(const struct relay *relay, uint64_t id)
{
    static const struct thread_snapshot unknown;
    const struct thread *thread = target_find_thread(relay->remote->target, id);
    return thread ? thread->snapshot : &unknown;
}

/* This much takes one request, since a debugger asks for the registers anyway. */
static bool is_same_task(struct relay *relay, bool has_stepped)
{
    struct rtos *rtos = relay->remote->firmware.rtos;
    if (!rtos || relay->remote->core_count != 1 || !relay->shown[0] || relay->was_written)
        return false;
    remote_memory_forget(relay->remote);
    uint64_t sp = registers_read_sp(relay), before = TAKE(relay->sp, sp);
    const struct task *owner = rtos_task_of_stack(rtos, sp);
    return sp && owner == rtos_task_of_stack(rtos, before) &&
           (owner || MAX(sp, before) - MIN(sp, before) <= FRAME_SIZE_LIMIT) &&
           (has_stepped || rtos_running(rtos, 0) == relay->running);
}

/* Where the debugger cannot leave a handler, the CPU is a thread of its own, and the task is shown as it was
 * interrupted. */
static void identify_cores(struct relay *relay)
{
    struct remote *remote = relay->remote;
    memset(relay->shown, 0, sizeof relay->shown);
    relay->shown[relay->stopped_core = 0] = 1;
    if (!relay_refresh(relay, TASKS_LISTED))
        return;
    for (unsigned core = 0; core < remote->core_count; core++) {
        bool is_split = crossings_strand(relay->connection, remote->cores[core].thread, &(struct unspool_registers){0});
        relay->shown[core] = is_split ? core + 1 : remote->cores[core].thread->tid;
        if (remote->cores[core].thread == remote->target->processes->threads)
            relay->stopped_core = core;
    }
    relay->sp = remote->target->processes->threads->snapshot->registers.value[remote->arch->sp];
    relay->running = remote->firmware.rtos ? rtos_running(remote->firmware.rtos, 0) : 0;
}

static void put_thread(const struct relay *relay, uint64_t id, struct buffer *out)
{
    buffer_add_string(out, "thread:");
    tasks_put_id(relay, id, out);
    buffer_add_char(out, ';');
    if (relay->connection->dialect == DIALECT_LLDB)
        reply_put_text(out, "hexname", snapshot_of(relay, id)->name);
}

/* gdb lists the threads again for any command that shows them, and lldb only once for each stop. */
void tasks_tell_stop(struct relay *relay, struct rsp_scan stop, bool has_stepped, struct buffer *out)
{
    relay->selected = relay->resumed = 0;
    relay->stub_core = -1;
    relay->lists_unchanged = relay->staleness != FRESH && (has_stepped || relay->connection->dialect == DIALECT_GDB) &&
                             is_same_task(relay, has_stepped);
    if (!relay->lists_unchanged)
        identify_cores(relay);
    buffer_printf(out, "T%.2s", stop.at + 1);
    for (stop.at += strlen("T00"); rsp_scan_left(&stop);) {
        struct rsp_scan field = rsp_scan_field(&stop, ';');
        if (rsp_scan_left(&field) && !rsp_scan_accept(&field, "thread"))
            buffer_printf(out, "%.*s;", (int)rsp_scan_left(&field), field.at);
    }
    put_thread(relay, relay->shown[relay->stopped_core], out);
}

static void put_condition(const struct relay *relay, uint64_t id, struct buffer *out)
{
    const struct thread_condition *condition = &snapshot_of(relay, id)->condition;
    const char *state = tasks_core_of(relay, id) >= 0 ? "running" : relay->staleness == FRESH ? condition->state : "";
    if (condition->is_task)
        buffer_printf(out, "%s%spriority %" PRId32, state, state[0] ? ", " : "", condition->priority);
    else
        buffer_add_string(out, "no task");
}

static void list_each(struct relay *relay, void (*put)(const struct relay *, uint64_t, struct buffer *),
                      struct buffer *out)
{
    if (!TAKE(relay->lists_unchanged, false) && !relay_refresh(relay, TASKS_LISTED) && relay->remote->stop.has_exited)
        return;
    if (!relay->shown[0])
        identify_cores(relay);
    for (unsigned core = 0; core < CORE_LIMIT && relay->shown[core]; core++)
        put(relay, relay->shown[core], out);
    for (struct thread *thread = NULL; (thread = target_next_thread(relay->remote->target, thread));)
        if (thread->snapshot->condition.is_task && tasks_core_of(relay, thread->tid) < 0)
            put(relay, thread->tid, out);
}

static void put_element(const struct relay *relay, uint64_t id, struct buffer *out)
{
    buffer_add_string(out, "<thread id=\"");
    tasks_put_id(relay, id, out);
    buffer_add_string(out, "\" name=\"");
    text_escape_xml(out, snapshot_of(relay, id)->name);
    buffer_add_string(out, "\">");
    put_condition(relay, id, out);
    buffer_add_string(out, "</thread>");
}

static bool threads_source(struct request *request, struct rsp_scan annex, struct buffer *object)
{
    (void)annex;
    buffer_add_string(object, "<threads>");
    list_each(relay_of(request), put_element, object);
    buffer_add_string(object, "</threads>");
    return true;
}

static bool read_threads(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    (void)relay;
    return relay_transfer(request, arguments, threads_source);
}

static void put_listed(const struct relay *relay, uint64_t id, struct buffer *out)
{
    buffer_add_char(out, out->size ? ',' : 'm');
    tasks_put_id(relay, id, out);
}

static bool list(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    (void)arguments;
    list_each(relay, put_listed, request->reply);
    return request->reply->size > 0;
}

static bool end_list(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    (void)relay, (void)arguments;
    buffer_add_char(request->reply, 'l');
    return true;
}

/* 0 for any. False, with an error in the reply, if there is no such thread. */
static bool scan_thread(struct relay *relay, struct request *request, struct rsp_scan arguments, uint64_t *task)
{
    struct thread_id id = {0};
    thread_id_scan(&arguments, &id);
    uint64_t named = id.tid > 0 ? (uint64_t)id.tid : 0;
    if (!request_parsed(request, &arguments))
        return false;
    if (tasks_core_of(relay, named) < 0 && relay->staleness == STALE)
        relay_refresh(relay, TASKS_LISTED);
    if (tasks_core_of(relay, named) < 0 && !snapshot_of(relay, named)->condition.is_task) {
        reply_error(request, ESRCH, "there is no such task");
        return false;
    }
    *task = named;
    return true;
}

static bool select_general(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    if (scan_thread(relay, request, arguments, &relay->selected))
        reply_ok(request);
    return true;
}

static bool select_resumed(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    if (scan_thread(relay, request, arguments, &relay->resumed))
        reply_ok(request);
    return true;
}

static bool is_alive(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    if (scan_thread(relay, request, arguments, &(uint64_t){0}))
        reply_ok(request);
    return true;
}

/* It is also the start of qCRC. */
static bool current(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    if (rsp_scan_left(&arguments) || relay->remote->stop.has_exited)
        return false;
    if (!relay->shown[0])
        identify_cores(relay);
    buffer_add_string(request->reply, "QC");
    tasks_put_id(relay, relay->selected ? relay->selected : relay->shown[relay->stopped_core], request->reply);
    return true;
}

static bool describe(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    uint64_t task;
    if (!scan_thread(relay, request, arguments, &task))
        return true;
    AUTO_BUFFER struct buffer text = {0};
    text_escape_terminal(&text, snapshot_of(relay, task)->name);
    buffer_add_string(&text, text.size ? ", " : "");
    put_condition(relay, task, &text);
    rsp_put_hex_string(request->reply, buffer_string(&text));
    return true;
}

static bool stop_info(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    uint64_t task;
    if (!scan_thread(relay, request, arguments, &task))
        return true;
    if (tasks_core_of(relay, task) == (int)relay->stopped_core && relay->stop_reply.size) {
        buffer_add_string(request->reply, relay->stop_reply.data);
    } else {
        buffer_add_string(request->reply, "T00");
        put_thread(relay, task, request->reply);
    }
    return true;
}

/* These would have the stub name its own threads. */
static bool know_nothing(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    (void)relay, (void)request, (void)arguments;
    return true;
}

const struct intercept task_intercepts[] = {
    {"Hg", select_general},
    {"Hc", select_resumed},
    {"T", is_alive},
    {"qC", current},
    {"qfThreadInfo", list},
    {"qsThreadInfo", end_list},
    {"qXfer:threads:read:", read_threads},
    {"qThreadExtraInfo,", describe},
    {"qThreadStopInfo", stop_info},
    {"QThreadSuffixSupported", know_nothing},
    {"QListThreadsInStopReply", know_nothing},
    {"jThread", know_nothing},
    {0},
};
