/* Detaching, killing and restarting. */
#include "base/clock.h"
#include "stub/log.h"
#include "stub/packets/launch.h"
#include "stub/packets/stop_reply.h"

#include <errno.h>
#include <signal.h>

enum {
    DETACH_PATIENCE_MS = 1000,
};

/* The process that the arguments name, or else the selected one. Without one, the request has been answered. For a
 * client that `is_leaving` it, a process that has just ended by itself is no error. */
static struct process *named_process(struct request *request, bool is_leaving)
{
    pid_t pid = 0;
    if (request->size > 0 && !request_pid(request, &pid))
        return NULL;
    pid = request->connection->features.multiprocess ? pid : 0;
    struct process *process = pid ? target_find_process(request->target, pid) : request_shown_process(request);
    if (!process && is_leaving && request->ops->run && request->ops->run->forget_ended(request->target, pid))
        reply_ok(request);
    else if (!process)
        reply_error(request, ESRCH, "there is no such process");
    return process;
}

static void was_attached(struct request *request)
{
    const struct process *process = named_process(request, false);
    if (process)
        buffer_add_char(request->reply, process->attached ? '1' : '0');
}

static void deselect(struct connection *connection, const struct process *process)
{
    if (connection->general_thread.pid <= 0 || connection->general_thread.pid == process->pid)
        connection->general_thread = (struct thread_id){0};
}

static void close_if_done(struct request *request)
{
    struct connection *connection = request->connection;
    connection->closing |= !connection->server->options.multi && !target_find_process(request->target, 0);
}

/* A thread that is waiting for the child of its vfork is usually free in a moment, but may never be. */
static void await_detach(struct request *request)
{
    if (target_has_phase(request->target, PROCESS_LEAVING) && clock_ms() < request->memo) {
        connection_wake_at(request->connection, request->memo);
        request_defer(request, await_detach);
        return;
    }
    close_if_done(request);
    reply_ok(request);
}

/* Detaching from a program that cannot run, or killing it, only ends the session. */
static bool hangs_up(struct request *request)
{
    if (request->ops->run)
        return false;
    request->connection->closing = true;
    reply_ok(request);
    return true;
}

static void detach(struct request *request)
{
    struct process *process = named_process(request, true);
    if (!process || hangs_up(request))
        return;
    log_notice("Detaching from process %d", process->pid);
    deselect(request->connection, process);
    request->ops->run->detach(process);
    request->memo = clock_ms() + DETACH_PATIENCE_MS;
    await_detach(request);
}

static void await_kill(struct request *request)
{
    if (target_has_phase(request->target, PROCESS_DYING))
        request_defer(request, await_kill);
    else
        reply_ok(request);
}

static void kill_one(struct request *request)
{
    struct process *process = named_process(request, true);
    if (!process || hangs_up(request))
        return;
    deselect(request->connection, process);
    request->ops->run->kill(process);
    await_kill(request);
}

/* lldb waits to hear of the death, and gdb expects no reply. */
static void await_kill_all(struct request *request)
{
    if (target_has_phase(request->target, PROCESS_DYING)) {
        request_defer(request, await_kill_all);
        return;
    }
    struct stop stop = {.kind = STOP_KILLED, .pid = (pid_t)request->memo, .value = SIGKILL};
    stop_reply_write(request->reply, request->connection, &stop);
    request->silent = request->connection->dialect == DIALECT_GDB;
    if (request->silent)
        close_if_done(request);
}

static void kill_processes(struct request *request)
{
    request->connection->general_thread = (struct thread_id){0};
    request->connection->awaits_stop = false;
    for (struct process *process; (process = target_find_process(request->target, 0));)
        request->ops->run->kill(process);
}

static void kill_all(struct request *request)
{
    request->memo = request->process ? request->process->shown_pid : 0;
    if (request->ops->run)
        kill_processes(request);
    else
        request->connection->closing = true;
    await_kill_all(request);
}

/* There is no reply: the client asks with `?` how it went. */
static void restart(struct request *request)
{
    struct server *server = request->connection->server;
    kill_processes(request);
    request->silent = true;
    if (server->command) {
        request->memo = server_start_program(server, request->target, &request->connection->launch, server->command);
        launch_await(request);
    }
}

const struct packet leave_packets[] = {
    {"R", restart, NEEDS_GDB | NEEDS_NO_SEPARATOR | NEEDS_START, true, NULL},
    {"qAttached", was_attached, 0, false, NULL},
    {"D", detach, NEEDS_PAUSE, false, NULL},
    {"vKill", kill_one, 0, true, NULL},
    {"k", kill_all, 0, true, NULL},
    {0},
};
