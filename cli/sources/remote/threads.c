/* The threads of a stopped target, with their registers and signal. */
#include "cli/sources/remote/remote.h"

#include "cli/sources/firmware/firmware.h"
#include "cli/sources/signals.h"
#include "rsp/signals.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    RSP_SIGNAL_STOP = 17,
};

void remote_name_signal(struct source_thread *thread, int rsp_signal)
{
    char name[RSP_SIGNAL_NAME_SIZE];
    if (rsp_signal != RSP_SIGNAL_INT && rsp_signal != RSP_SIGNAL_TRAP && rsp_signal != RSP_SIGNAL_STOP &&
        rsp_signal_name(rsp_signal, name))
        snprintf(thread->signal, sizeof thread->signal, "%s", name);
}

static void read_fault_address(struct remote *remote, struct source_thread *thread)
{
    AUTO_BUFFER struct buffer info = {0};
    if (!thread->signal[0] || rsp_read_object(&remote->client, "siginfo", "", &info) != STATUS_OK)
        return;
    struct source_thread told = {0};
    thread_set_signal(&told, remote->arch,
                      signal_facts_parse(remote->arch, (struct span){(const uint8_t *)info.data, info.size}));
    if (strcmp(told.signal, thread->signal) == 0) {
        thread->fault_address = told.fault_address;
        thread->has_fault_address = told.has_fault_address;
    }
}

static bool add_thread(struct remote *remote, const struct rsp_thread *listed, bool is_only)
{
    bool has_stopped =
        listed->id.tid == remote->stop.thread.tid || (!remote->stop.thread.tid && !remote->source->threads.count);
    struct source_thread *thread = source_add_thread(remote->source, listed->id.tid ? listed->id.tid : 1);
    if (!thread)
        return false;
    snprintf(thread->name, sizeof thread->name, "%s", listed->name);
    if (!options_select_thread(remote->options, thread->tid))
        return true;
    enum status status = is_only && !listed->id.tid ? STATUS_OK : rsp_select_thread(&remote->client, listed->id);
    if (status == STATUS_OK || is_only)
        status = rsp_read_registers(&remote->client, &remote->description, remote->arch, &thread->registers);
    if (status == STATUS_CORRUPT)
        return remote_complain_of_registers(remote);
    if (status != STATUS_OK && (is_only || rsp_client_is_lost(&remote->client)))
        return remote_complain(remote, "read the registers", status);
    if (status != STATUS_OK)
        snprintf(thread->note, sizeof thread->note, "the stub cannot read this thread's registers");
    if (has_stopped) {
        remote_name_signal(thread, remote->stop.signal);
        read_fault_address(remote, thread);
    }
    return true;
}

static bool list_threads(struct remote *remote)
{
    rsp_threads threads = {0};
    enum status status = rsp_list_threads(&remote->client, &remote->stop, &threads);
    bool ok = status == STATUS_OK || remote_complain(remote, "list the threads", status);
    for (size_t i = 0; ok && i < threads.count; i++)
        ok = add_thread(remote, &threads.items[i], threads.count == 1);
    if (ok && !remote->source->pid)
        remote->source->pid = (int)MIN(threads.items[0].id.pid, INT_MAX);
    free(threads.items);
    source_put_first(remote->source, remote->stop.thread.tid);
    return ok;
}

/* --set-register is for the thread that --thread names, or else the one that stopped. */
static struct source_thread *chosen_thread(const struct remote *remote)
{
    struct source *source = remote->source;
    for (size_t i = 0; i < source->threads.count; i++)
        if (options_select_thread(remote->options, source->threads.items[i].tid))
            return &source->threads.items[i];
    return &source->threads.items[0];
}

bool remote_read_threads(struct remote *remote)
{
    return list_threads(remote) &&
           firmware_set_registers(remote->options, remote->arch, &chosen_thread(remote)->registers);
}
