/* Stacks through any gdb stub: connecting, threads, running and stopping, and leaving the target as it was found. */
#include "target/remote/remote.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "rsp/signals.h"
#include "target/kinds.h"
#include "target/rescue.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
    DEFAULT_TIMEOUT_MS = 10000,
};

bool remote_fail(struct remote *remote, const char *what, enum status status)
{
    const char *address = remote->request->remote;
    remote->has_reported_loss = true;
    if (rsp_client_is_lost(&remote->client))
        return target_fail(remote->target, "%s: %s", address, buffer_string(&remote->client.error));
    const char *cause = status == STATUS_UNREADABLE    ? "the stub answered with an error"
                        : status == STATUS_UNSUPPORTED ? "the stub does not know the request"
                        : status == STATUS_CORRUPT     ? "the stub's reply is malformed"
                        : status == STATUS_OVER_BUDGET ? remote->client.excess
                                                       : status_text(status);
    return target_fail(remote->target, "%s: cannot %s: %s", address, what, cause);
}

void remote_report_loss(struct remote *remote)
{
    if (rsp_client_is_lost(&remote->client) && !TAKE(remote->has_reported_loss, true))
        target_warn(remote->target, "%s: %s", remote->request->remote, buffer_string(&remote->client.error));
}

bool remote_create_space(struct remote *remote, unsigned flags)
{
    struct unspool_accessors accessors = {
        .memory = remote_memory(remote), .open_file = remote_open_file, .context = remote};
    if (!process_create_space(remote->target->processes, remote->arch, &accessors, flags))
        return false;
    remote_forget_modules(remote);
    return !remote->target->processes->pid || process_name_generated_code(remote->target->processes);
}

void remote_do_without_files(struct remote *remote)
{
    remote->lacks_file_access = true;
    remote->target->need = NEEDED_FOR_MODULES;
}

/* Examining the chip finds more stacks. */
static bool examine_firmware(struct remote *remote)
{
    process_set_pid(remote->target->processes, 0);
    remote->firmware.bridges.count = 0;
    return remote_guard_follow_threads(remote) && firmware_examine(&remote->firmware) &&
           remote_guard_follow_threads(remote);
}

static bool read_firmware(struct remote *remote)
{
    process_set_pid(remote->target->processes, 0);
    remote_do_without_files(remote);
    return remote_guard_begin(remote) && remote_find_modules(remote) && examine_firmware(remote);
}

static bool read_description(struct remote *remote)
{
    rsp_description_free(&remote->description);
    buffer_truncate(&remote->auxv, 0);
    enum status status = rsp_description_read(&remote->client, &remote->description);
    if (status != STATUS_OK)
        return remote_fail(remote, "read the target description", status);
    if (rsp_read_object(&remote->client, "auxv", "", &remote->auxv) != STATUS_OK)
        buffer_truncate(&remote->auxv, 0);
    return !rsp_client_is_lost(&remote->client) || remote_fail(remote, "", STATUS_SYSTEM);
}

/* Everything about a process is read afresh at each stop, since it may have run another program meanwhile. */
bool remote_read_stopped_target(struct remote *remote)
{
    struct target *target = remote->target;
    target->state = TARGET_STOPPED;
    remote->core_count = 0;
    process_remove_threads(target->processes);
    process_set_pid(target->processes, (int)MIN(remote->stop.thread.pid, INT_MAX));
    remote_memory_forget(remote);
    if (remote->is_bare_metal)
        return remote_read_threads(remote) && examine_firmware(remote);
    bool is_done;
    if (!remote_take_backtraces(remote, &is_done))
        return false;
    if (is_done)
        return true;
    if (!read_description(remote) || !remote_choose_cpu(remote))
        return false;
    remote_offer_symbols(remote);
    if (!remote_read_threads(remote))
        return false;
    return remote->is_bare_metal ? read_firmware(remote) : remote_find_modules(remote);
}

static bool resume_target(struct target *target)
{
    struct remote *remote = target->context;
    /* The signal that the program stopped for is still its own to take. */
    struct thread_snapshot stopped = {0};
    remote_name_signal(&stopped, remote->is_bare_metal ? 0 : remote->stop.signal);
    char request[8] = "c";
    if (stopped.signal[0])
        snprintf(request, sizeof request, "C%02x", remote->stop.signal & 0xff);
    bool is_addressed = stopped.signal[0] && remote->stop.thread.tid;
    if ((is_addressed && rsp_select_thread(&remote->client, remote->stop.thread) == STATUS_SYSTEM) ||
        !rsp_client_resume(&remote->client, request))
        return remote_fail(remote, "resume the target", STATUS_SYSTEM);
    target->state = TARGET_RUNNING;
    return true;
}

static enum status await_stop(struct remote *remote, int timeout_ms, bool interrupts, struct rsp_scan *reply)
{
    for (int64_t deadline = clock_ms() + timeout_ms, left = timeout_ms;;
         left = timeout_ms < 0 ? -1 : MAX(deadline - clock_ms(), 0)) {
        TRY(rsp_client_await_stop(&remote->client, (int)left, reply));
        if (!rsp_scan_accept(reply, "F"))
            return STATUS_OK;
        if (!remote_serve_semihosting(remote, *reply, interrupts))
            return STATUS_SYSTEM;
        if (left == 0)
            return STATUS_ABSENT;
    }
}

static bool take_stop(struct target *target, int timeout_ms, bool interrupts)
{
    struct remote *remote = target->context;
    struct rsp_scan reply;
    enum status status = await_stop(remote, timeout_ms, interrupts, &reply);
    if (status == STATUS_ABSENT)
        return true;
    if (status == STATUS_OK)
        status = rsp_parse_stop(&remote->client, reply, &remote->stop);
    if (status == STATUS_OK && !remote->stop.has_exited)
        return remote_read_stopped_target(remote);
    target->state = TARGET_GONE;
    if (status != STATUS_OK)
        return remote_fail(remote, "run the target", status);
    target->exit_status =
        remote->stop.signal ? 128 + rsp_signal_to_linux(remote->arch, remote->stop.signal) : remote->stop.exit_status;
    return true;
}

static bool await_target(struct target *target, int timeout_ms)
{
    return take_stop(target, timeout_ms, false);
}

static bool interrupt_target(struct target *target)
{
    struct remote *remote = target->context;
    if (!rsp_client_interrupt(&remote->client))
        return remote_fail(remote, "stop the target", STATUS_SYSTEM);
    return take_stop(target, remote->client.timeout_ms, true) &&
           (target->state != TARGET_RUNNING ||
            target_fail(remote->target, "%s: the target does not stop", remote->request->remote));
}

static void note_release(struct remote *remote)
{
    rescue_set(NULL, NULL);
    remote->has_reported_loss = true;
    rsp_client_fail(&remote->client, "the target was released");
}

/* A stub holds its target stopped when a client just leaves, so only one that we found running is detached from. */
static void release_target(struct target *target)
{
    struct remote *remote = target->context;
    struct rsp_client *client = &remote->client;
    struct rsp_scan reply;
    if (!client->farewell[0] || remote->stop.has_exited)
        return;
    if (remote_leaves_by_continuing(remote)) {
        if (target->state != TARGET_RUNNING)
            rsp_client_take_leave(client);
        note_release(remote);
        return;
    }
    if (target->state == TARGET_RUNNING && rsp_client_interrupt(client) &&
        await_stop(remote, client->timeout_ms, true, &reply) == STATUS_OK &&
        rsp_parse_stop(client, reply, &remote->stop) == STATUS_OK && remote->stop.has_exited)
        return;
    target->state = TARGET_STOPPED;
    enum status status = rsp_client_ask(client, &reply, "%s", client->farewell);
    if (status == STATUS_SYSTEM)
        rsp_client_take_leave(client); /* to no effect if the stub closed the connection instead of answering */
    else if (status != STATUS_OK)
        target_warn(target, "%s refused to detach, so the target may still be stopped", remote->request->remote);
    note_release(remote);
}

void remote_hand_over(struct remote *remote)
{
    rescue_set(NULL, NULL);
    remote->client.farewell[0] = '\0';
}

/* A running target needs nothing, and some stubs would stop it at any byte. */
static void release_in_haste(void *context)
{
    const struct remote *remote = context;
    if (remote->target->state == TARGET_STOPPED && remote->client.farewell[0])
        rsp_client_take_leave(&remote->client);
}

/* `pid` is 0 if it is not known, or the stub has no notion of processes. */
static void plan_to_detach(struct remote *remote, uint64_t pid)
{
    if (remote_leaves_by_continuing(remote))
        strcpy(remote->client.farewell, "c");
    else
        snprintf(remote->client.farewell, sizeof remote->client.farewell, pid ? "D;%" PRIx64 : "D", pid);
    rescue_set(release_in_haste, remote);
}

static void destroy_remote(struct target *target)
{
    struct remote *remote = target->context;
    rescue_set(NULL, NULL);
    rsp_client_close(&remote->client);
    rsp_description_free(&remote->description);
    remote_memory_forget(remote);
    remote_forget_backtraces(remote);
    remote_forget_modules(remote);
    remote_guard_free(&remote->guard);
    buffer_free(&remote->auxv);
    firmware_end(&remote->firmware);
    image_close(remote->exe);
    free(remote->modules.items);
    free(remote->walks.items);
    free(remote);
}

static void forward_console_output(void *context, const char *text)
{
    const struct remote *remote = context;
    if (remote->request->console)
        remote->request->console(text);
}

static bool read_auxv(const struct process *process, struct buffer *out)
{
    const struct remote *remote = process->target->context;
    buffer_add(out, remote->auxv.data, remote->auxv.size);
    errno = ENOENT;
    return remote->auxv.size > 0;
}

static bool prepare_stub(struct remote *remote)
{
    const struct target_request *request = remote->request;
    struct rsp_scan reply;
    if (request->attach.is_given)
        rsp_client_ask(&remote->client, &reply, "!");
    for (size_t i = 0; i < request->monitor.count; i++) {
        enum status status = rsp_monitor(&remote->client, request->monitor.items[i]);
        if (status != STATUS_OK)
            return remote_fail(remote, "run the monitor command", status);
    }
    return true;
}

/* The stub may have attached even if its reply never reaches us. */
static enum status attach(struct remote *remote, struct rsp_scan *reply)
{
    struct rsp_client *client = &remote->client;
    uint64_t target = remote->request->attach.value;
    if (!rsp_client_is_lost(client))
        plan_to_detach(remote, rsp_client_offers(client, "multiprocess") ? target : 0);
    enum status status = rsp_client_ask_stop(client, reply, "vAttach;%" PRIx64, target);
    if (status == STATUS_UNREADABLE || status == STATUS_UNSUPPORTED)
        client->farewell[0] = '\0';
    return status;
}

static bool find_stop(struct remote *remote)
{
    const struct target_request *request = remote->request;
    struct rsp_client *client = &remote->client;
    struct rsp_scan reply;
    enum status status = request->attach.is_given ? attach(remote, &reply) : rsp_client_ask_stop(client, &reply, "?");
    if (status == STATUS_OK)
        status = rsp_parse_stop(client, reply, &remote->stop);
    if (status != STATUS_OK)
        return remote_fail(remote, request->attach.is_given ? "attach" : "learn why the target stopped", status);
    if (request->attach.is_given || request->detach || client->announced_stop || remote_probe_may_have_halted(remote))
        plan_to_detach(remote, remote->stop.thread.pid);
    else
        client->farewell[0] = '\0';
    return !remote->stop.has_exited || request->is_relayed ||
           target_fail(remote->target, "%s: the stub has no process or target; name one with --attach",
                       request->remote);
}

bool remote_target_open(struct target *target)
{
    static const struct follow_ops follow_ops = {
        .resume = resume_target, .interrupt = interrupt_target, .wait = await_target};
    static const struct target_ops ops = {.noun = "a stub's target",
                                          .auxv = read_auxv,
                                          .release = release_target,
                                          .close = destroy_remote,
                                          .follow = &follow_ops};
    const struct target_request *request = target->request;
#ifndef HAVE_EXPAT
    return target_fail(target, "this build cannot read %s: --remote needs expat", request->remote);
#endif
    struct remote *remote = target->context = calloc(1, sizeof *remote);
    if (!remote)
        return target_fail(target, "out of memory");
    target->ops = &ops;
    target->need = NEEDED_FOR_NAMES;
    remote->target = target;
    remote->request = request;
    remote->client.fd = -1;
    remote->client.console = forward_console_output;
    remote->client.context = remote;
    remote->client.timeout_ms =
        request->timeout > 0 ? (int)MIN(request->timeout * 1000 + 0.999, INT_MAX) : DEFAULT_TIMEOUT_MS;
    if (request->exe && !executable_open(target, request->exe, &remote->exe))
        return false;
    if (!rsp_client_open(&remote->client, request->remote, request->baud))
        return remote->client.fd < 0 ? target_fail(remote->target, "%s", buffer_string(&remote->client.error))
                                     : remote_fail(remote, "connect", STATUS_SYSTEM);
    remote->probe = remote_identify_probe(remote);
    if (!request->attach.is_given && (request->detach || remote->client.announced_stop || remote->probe != PROBE_NONE))
        plan_to_detach(remote, 0);
    return prepare_stub(remote) && find_stop(remote) && (remote->stop.has_exited || remote_read_stopped_target(remote));
}
