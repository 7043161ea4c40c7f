/* The small parts of requests and replies that differ between the dialects. */
#include "base/text.h"
#include "rsp/fields.h"
#include "rsp/signals.h"
#include "stub/connection.h"
#include "stub/log.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>

void reply_ok(struct request *request)
{
    buffer_add_string(request->reply, "OK");
}

void reply_error(struct request *request, int code, const char *format, ...)
{
    const struct connection *connection = request->connection;
    AUTO_BUFFER struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    log_debug("%s", buffer_string(&text));
    buffer_truncate(request->reply, 0);
    if (connection->features.error_text && connection->dialect == DIALECT_GDB) {
        buffer_add_string(request->reply, "E.");
        text_escape_terminal(request->reply, buffer_string(&text));
        return;
    }
    buffer_printf(request->reply, "E%02x", (unsigned)(code > 0 && code <= UCHAR_MAX ? code : EPERM));
    if (connection->features.error_text) {
        buffer_add_char(request->reply, ';');
        rsp_put_hex_string(request->reply, buffer_string(&text));
    }
}

void reply_refusal(struct request *request, int code, const char *text)
{
    struct client_features *features = &request->connection->features;
    bool takes_text = features->error_text;
    features->error_text |= request->connection->dialect == DIALECT_GDB;
    reply_error(request, code, "%s", text);
    features->error_text = takes_text;
}

void reply_malformed(struct request *request)
{
    log_error("malformed %s packet", request->packet->name);
    reply_error(request, EINVAL, "malformed %s packet", request->packet->name);
}

void reply_put_text(struct buffer *out, const char *key, const char *text)
{
    buffer_printf(out, "%s:", key);
    rsp_put_hex_string(out, text);
    buffer_add_char(out, ';');
}

bool request_parsed(struct request *request, const struct rsp_scan *scan)
{
    if (!rsp_scan_done(scan))
        reply_malformed(request);
    return rsp_scan_done(scan);
}

struct process *request_shown_process(const struct request *request)
{
    return request->process ? target_find_process(request->target, request->process->shown_pid) : NULL;
}

struct thread *request_stopped_thread(const struct request *request)
{
    struct thread *thread = target_find_thread(request->target, request->connection->stopped_thread);
    return thread && thread->state == THREAD_STOPPED ? thread : request->thread;
}

bool request_flag(struct request *request, bool *flag)
{
    struct rsp_scan scan = request_scan(request);
    uint64_t value = rsp_scan_hex(&scan);
    scan.failed |= value > 1;
    if (!request_parsed(request, &scan))
        return false;
    *flag = value;
    reply_ok(request);
    return true;
}

bool request_pid(struct request *request, pid_t *pid)
{
    struct rsp_scan scan = request_scan(request);
    uint64_t number = rsp_scan_hex(&scan);
    scan.failed |= number > INT_MAX;
    *pid = (pid_t)number;
    return request_parsed(request, &scan);
}

void thread_id_write(struct buffer *out, const struct connection *connection, struct thread_id id)
{
    if (connection->features.multiprocess) {
        buffer_add_char(out, 'p');
        rsp_put_number(out, (uint64_t)id.pid);
        buffer_add_char(out, '.');
    }
    rsp_put_number(out, (uint64_t)id.tid);
}

static int64_t scan_id(struct rsp_scan *scan, int64_t limit)
{
    int64_t id = rsp_scan_signed_hex(scan);
    if (id == (int64_t)UINT32_MAX)
        return -1;
    /* gdb 13 writes an id as an int, and an RTOS task's is an address. */
    if (id < -1 && id >= INT32_MIN && limit > INT32_MAX)
        return (uint32_t)id;
    scan->failed |= id < -1 || id > limit;
    return id;
}

void thread_id_scan(struct rsp_scan *scan, struct thread_id *id)
{
    if (rsp_scan_accept(scan, "p")) {
        id->pid = (pid_t)scan_id(scan, INT_MAX);
        id->tid = rsp_scan_accept(scan, ".") ? scan_id(scan, INT64_MAX) : -1;
    } else {
        *id = (struct thread_id){.tid = scan_id(scan, INT64_MAX)};
    }
}

bool thread_id_matches(struct thread_id id, const struct thread *thread)
{
    return (id.pid <= 0 || id.pid == thread->process->shown_pid) && (id.tid <= 0 || (uint64_t)id.tid == thread->tid);
}

struct thread *thread_id_find(const struct target *target, struct thread_id id)
{
    if (id.tid > 0) {
        struct thread *thread = target_find_thread(target, (uint64_t)id.tid);
        return thread && thread_id_matches(id, thread) ? thread : NULL;
    }
    const struct process *process = target_find_process(target, id.pid);
    return process ? process_next_thread(process, NULL) : NULL;
}

/* NULL, for this machine's CPU, until there is a process. */
static const struct unspool_arch *arch_of(const struct connection *connection)
{
    return connection->target->processes ? connection->target->processes->cpu.arch : NULL;
}

int signal_for_client(const struct connection *connection, int rsp_signal)
{
    return connection->dialect == DIALECT_LLDB ? rsp_signal_to_linux(arch_of(connection), rsp_signal) : rsp_signal;
}

int signal_to_client(const struct connection *connection, int signal)
{
    return connection->dialect == DIALECT_LLDB ? signal : rsp_signal_from_linux(arch_of(connection), signal);
}

int signal_from_client(const struct connection *connection, int number)
{
    int signal = connection->dialect == DIALECT_LLDB ? number : rsp_signal_to_linux(arch_of(connection), number);
    return signal > 0 && signal < _NSIG ? signal : 0;
}
