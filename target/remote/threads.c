/* The threads of a stopped target, with their registers and signal. */
#include "target/remote/remote.h"

#include "base/cursor.h"
#include "rsp/signals.h"
#include "target/signals.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void remote_name_signal(struct thread_snapshot *thread, int rsp_signal)
{
    char name[SIGNAL_NAME_SIZE];
    if (rsp_signal != RSP_SIGNAL_INT && rsp_signal != RSP_SIGNAL_TRAP && rsp_signal != RSP_SIGNAL_STOP &&
        rsp_signal_name(rsp_signal, name))
        snprintf(thread->signal, sizeof thread->signal, "%s", name);
}

static void read_fault_address(struct remote *remote, struct thread_snapshot *thread)
{
    AUTO_BUFFER struct buffer info = {0};
    if (!thread->signal[0] || !remote->arch->linux_abi ||
        rsp_read_object(&remote->client, "siginfo", "", &info) != STATUS_OK)
        return;
    struct thread_snapshot told = {0};
    snapshot_set_signal(&told, remote->arch, signal_facts_parse(remote->arch, buffer_span(&info)));
    if (strcmp(told.signal, thread->signal) == 0) {
        thread->fault_address = told.fault_address;
        thread->has_fault_address = told.has_fault_address;
        thread->signal_facts = told.signal_facts;
    }
}

static bool add_thread(struct remote *remote, const struct rsp_thread *listed, bool is_only)
{
    bool has_stopped =
        listed->id.tid == remote->stop.thread.tid || (!remote->stop.thread.tid && !remote->target->processes->threads);
    struct thread_snapshot *thread =
        process_add_snapshot(remote->target->processes, listed->id.tid ? listed->id.tid : 1);
    if (!thread)
        return false;
    snprintf(thread->name, sizeof thread->name, "%s", listed->name);
    /* A CPU's registers say which of a kernel's tasks it is running. A waiting task's are read only if they are shown.
     */
    bool is_cpu = remote->is_bare_metal && (has_stopped || thread->tid < LOWEST_TASK_ID);
    bool is_wanted = request_selects_thread(remote->request, thread->tid) &&
                     (!remote->is_bare_metal || remote->request->task_detail == TASKS_WHOLE);
    if (is_cpu && remote->core_count < CORE_LIMIT)
        remote->cores[remote->core_count++] = (struct remote_core){listed->id, remote->target->processes->last_thread};
    if (!is_cpu && !is_wanted)
        return true;
    enum status status = is_only && !listed->id.tid ? STATUS_OK : rsp_select_thread(&remote->client, listed->id);
    if (status == STATUS_OK || is_only)
        status = rsp_read_registers(&remote->client, &remote->description, remote->arch, &thread->registers);
    if (status == STATUS_CORRUPT)
        return remote_fail_of_registers(remote);
    if (status != STATUS_OK && (is_only || rsp_client_is_lost(&remote->client)))
        return remote_fail(remote, "read the registers", status);
    if (status != STATUS_OK)
        snprintf(thread->note, sizeof thread->note, "the stub cannot read this thread's registers");
    if (has_stopped) {
        remote_name_signal(thread, remote->stop.signal);
        read_fault_address(remote, thread);
    }
    return true;
}

static bool is_listed(const rsp_threads *threads, uint64_t tid)
{
    for (size_t i = 0; i < threads->count; i++)
        if (threads->items[i].id.tid == tid)
            return true;
    return false;
}

/* OpenOCD's stop replies name no thread, and the running task is not the first that it lists. */
static bool list_threads(struct remote *remote)
{
    rsp_threads threads = {0};
    enum status status = rsp_list_threads(&remote->client, &remote->stop, &threads);
    bool ok = status == STATUS_OK || remote_fail(remote, "list the threads", status);
    if (ok && threads.count > 1 && !is_listed(&threads, remote->stop.thread.tid))
        rsp_current_thread(&remote->client, &remote->stop.thread);
    if (remote->is_bare_metal && !is_listed(&threads, remote->stop.thread.tid))
        remote->stop.thread.tid = 0;
    for (size_t i = 0; ok && i < threads.count; i++)
        ok = add_thread(remote, &threads.items[i], threads.count == 1);
    if (ok && !remote->target->processes->pid)
        process_set_pid(remote->target->processes, (int)MIN(threads.items[0].id.pid, INT_MAX));
    free(threads.items);
    process_put_first(remote->target->processes, remote->stop.thread.tid);
    return ok;
}

/* --set-register is for the thread that --thread names, or else the one that stopped. */
static struct thread *chosen_thread(const struct remote *remote)
{
    const struct optional_number *wanted = &remote->request->thread;
    struct thread *thread = wanted->is_given ? target_find_thread(remote->target, wanted->value) : NULL;
    return thread ? thread : remote->target->processes->threads;
}

static void take_system_register(struct system_registers *system, unsigned reg, struct rsp_scan digits, size_t size)
{
    uint8_t bytes[sizeof(uint64_t)];
    rsp_scan_hex_bytes(&digits, bytes, size);
    if (digits.failed)
        return;
    system->value[reg - SYSTEM_FIRST] = bytes_load(bytes, size, false);
    system->known |= system_bit(reg);
}

static void read_undescribed(struct remote *remote, const uint8_t *places, uint64_t wanted,
                             struct system_registers *system)
{
    size_t size = remote->arch->address_size;
    struct rsp_scan reply;
    if (rsp_client_ask(&remote->client, &reply, "g") != STATUS_OK)
        return;
    FOR_EACH_BIT (index, wanted & (BIT(SYSTEM_LIMIT) - 1))
        if (places[index] && 2 * size * (places[index] + 1U) <= rsp_scan_left(&reply))
            take_system_register(system, SYSTEM_FIRST + (unsigned)index,
                                 rsp_scan_make(reply.at + 2 * size * places[index], 2 * size), size);
}

static void read_system_registers(const struct thread *cpu, uint64_t wanted, struct system_registers *system)
{
    struct remote *remote = cpu->process->target->context;
    const struct rsp_description *description = &remote->description;
    const struct privileged_cpu *privileged = privileged_cpu_of(remote->arch);
    for (unsigned core = 0; core < remote->core_count && cpu->process->threads->next; core++)
        if (remote->cores[core].thread == cpu &&
            rsp_select_thread(&remote->client, remote->cores[core].id) != STATUS_OK)
            return;
    if (privileged->places_in_reply && !description->features.size)
        read_undescribed(remote, privileged->places_in_reply, wanted, system);
    for (size_t i = 0; i < description->registers.count; i++) {
        const struct rsp_register *described = &description->registers.items[i];
        unsigned reg = privileged_register_named(privileged, described->name);
        struct rsp_scan reply;
        if (wanted & system_bit(reg) && described->size && described->size <= sizeof(uint64_t) &&
            rsp_client_ask(&remote->client, &reply, "p%" PRIx64, described->number) == STATUS_OK)
            take_system_register(system, reg, reply, (size_t)described->size);
    }
}

bool remote_read_threads(struct remote *remote)
{
    if (!list_threads(remote) || !firmware_begin(&remote->firmware, remote->target, remote->arch))
        return false;
    remote->firmware.read_system = read_system_registers;
    chip_registers_apply(remote->arch, &chosen_thread(remote)->snapshot->registers, &remote->firmware.given);
    return true;
}
