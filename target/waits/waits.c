#include "target/waits/waits.h"

#include "base/cleanup.h"
#include "base/cursor.h"
#include "target/inspect.h"
#include "target/linux/descriptor.h"
#include "target/linux/proc.h"
#include "target/waits/futex.h"
#include "target/waits/identity.h"
#include "unwind/modules/module.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    BY_PID = 1, /* waitid's P_PID */
    FUTEX_WAIT_FOR_BITS = 9,
    FUTEX_FLAGS = 128 | 256,
    SELECT_LIMIT = 1024, /* descriptors */
};

struct blocked_call {
    struct wait_reader *reader;
    struct thread_snapshot *snapshot;
    struct thread_wait *wait;
    struct linux_call call;
};

static void set_kind(const struct blocked_call *blocked, const char *kind)
{
    snprintf(blocked->wait->kind, sizeof blocked->wait->kind, "%s", kind);
}

static void set_name(const struct blocked_call *blocked, const struct buffer *name)
{
    snprintf(blocked->wait->name, sizeof blocked->wait->name, "%s", buffer_string(name));
}

static void take_descriptor(const struct blocked_call *blocked, const char *kind, uint64_t descriptor)
{
    set_kind(blocked, kind);
    blocked->wait->descriptor = (int)descriptor;
    blocked->wait->has_descriptor = blocked->wait->descriptor >= 0;
    AUTO_BUFFER struct buffer name = {0};
    if (blocked->reader->live_tid && descriptor_name((pid_t)blocked->snapshot->tid, (int)descriptor, &name))
        set_name(blocked, &name);
}

static void take_path(const struct blocked_call *blocked, uint64_t address)
{
    set_kind(blocked, "file");
    AUTO_BUFFER struct buffer path = {0};
    if (process_read_path(blocked->reader->process, address, &path) == STATUS_OK)
        set_name(blocked, &path);
}

/* `pid` is not positive if any child will do, and then it is named only if there is just one. */
static void take_child(const struct blocked_call *blocked, int pid)
{
    struct wait_reader *reader = blocked->reader;
    set_kind(blocked, "child");
    if (reader->live_tid && (pid <= 0 || !wait_ids_are_ours(reader)))
        pid = proc_only_child(reader->live_tid);
    blocked->wait->owner = (uint64_t)MAX(pid, 0);
    if (reader->live_tid && pid > 0)
        proc_thread_name(pid, pid, blocked->wait->name);
}

static void take_poll(const struct blocked_call *blocked)
{
    struct process *process = blocked->reader->process;
    struct unspool_memory memory = process_memory(process);
    uint64_t count = (uint32_t)blocked->call.arguments[1], descriptor;
    if (count == 0)
        set_kind(blocked, "sleep");
    else if (count == 1 && memory_read_integer(&memory, process->cpu.arch, blocked->call.arguments[0], 4, &descriptor))
        take_descriptor(blocked, "file", descriptor);
}

/* Each of its three sets is an array of longs. */
static void take_select(const struct blocked_call *blocked)
{
    const struct unspool_arch *arch = blocked->reader->process->cpu.arch;
    struct unspool_memory memory = process_memory(blocked->reader->process);
    const uint64_t *given = blocked->call.arguments;
    uint64_t count = (uint32_t)given[0], bits = arch->address_size * 8U, found = 0, descriptor = 0;
    for (uint64_t first = 0; first < count && count <= SELECT_LIMIT && found < 2; first += bits) {
        uint64_t wanted = 0, word;
        for (int set = 1; set <= 3; set++) {
            if (given[set] && !memory_read_integer(&memory, arch, given[set] + first / 8, arch->address_size, &word))
                return;
            wanted |= given[set] ? zero_extend(word, (unsigned)MIN(bits, count - first)) : 0;
        }
        found += (uint64_t)__builtin_popcountll(wanted);
        descriptor = wanted ? first + (uint64_t)__builtin_ctzll(wanted) : descriptor;
    }
    if (count == 0)
        set_kind(blocked, "sleep");
    else if (found == 1)
        take_descriptor(blocked, "file", descriptor);
}

/* After a stop, the kernel resumes a futex's timed wait, a poll or a sleep by a call of its own, and leaves their
 * arguments. The second is an operation, a count, or else nothing or an address. */
static enum linux_call_kind resumed_kind(const struct blocked_call *blocked)
{
    struct process *process = blocked->reader->process;
    struct unspool_memory memory = process_memory(process);
    const uint64_t *given = blocked->call.arguments;
    uint64_t operation = given[1] & ~(uint64_t)FUTEX_FLAGS, value;
    bool may_be_futex = (operation == 0 || operation == FUTEX_WAIT_FOR_BITS) && given[3] &&
                        memory_read_integer(&memory, process->cpu.arch, given[0], 4, &value);
    if (may_be_futex)
        return value == (uint32_t)given[2] ? CALL_FUTEX : CALL_RESTART;
    return given[1] && given[1] <= UINT16_MAX ? CALL_POLL : CALL_NANOSLEEP;
}

static void take_call(const struct blocked_call *blocked)
{
    const uint64_t *given = blocked->call.arguments;
    enum linux_call_kind kind = blocked->call.kind == CALL_RESTART ? resumed_kind(blocked) : blocked->call.kind;
    set_kind(blocked, "call");
    if (kind == CALL_FUTEX)
        wait_read_futex(blocked->reader, blocked->snapshot, given);
    else if (kind == CALL_OPEN || kind == CALL_OPENAT)
        take_path(blocked, given[kind == CALL_OPENAT]);
    else if (kind >= CALL_FIRST_ON_FILE && kind <= CALL_LAST_ON_FILE)
        take_descriptor(blocked, "file", given[0]);
    else if (kind == CALL_MQ_SEND || kind == CALL_MQ_RECEIVE)
        take_descriptor(blocked, "queue", given[0]);
    else if (kind == CALL_MSGRCV || kind == CALL_MSGSND)
        set_kind(blocked, "queue");
    else if (kind == CALL_POLL)
        take_poll(blocked);
    else if (kind == CALL_SELECT)
        take_select(blocked);
    else if (kind == CALL_NANOSLEEP || kind == CALL_PAUSE)
        set_kind(blocked, "sleep");
    else if (kind == CALL_WAITPID || kind == CALL_WAITID || kind == CALL_VFORK)
        take_child(blocked, kind == CALL_WAITPID                        ? (int)given[0]
                            : kind == CALL_WAITID && given[0] == BY_PID ? (int)given[1]
                                                                        : 0);
}

static void describe(struct wait_reader *reader, struct thread_snapshot *snapshot, struct linux_call call)
{
    struct thread_wait *wait = &snapshot->condition.waits;
    *wait = (struct thread_wait){0};
    snprintf(wait->call, sizeof wait->call, "%s", linux_call_name(call.kind));
    take_call(&(struct blocked_call){reader, snapshot, wait, call});
}

void wait_read_call(struct wait_reader *reader, struct thread_snapshot *snapshot, uint64_t number,
                    const uint64_t *arguments)
{
    struct unspool_memory memory = process_memory(reader->process);
    struct linux_call call = linux_call_decode(reader->process->cpu.arch, &memory, number, arguments);
    describe(reader, snapshot, call);
    if (call.kind == CALL_OTHER)
        snprintf(snapshot->condition.waits.call, sizeof snapshot->condition.waits.call, "system call %" PRIu32,
                 (uint32_t)number);
}

bool wait_read_stopped(struct wait_reader *reader, struct thread_snapshot *snapshot, struct kept_call kept)
{
    struct unspool_memory memory = process_memory(reader->process);
    struct linux_call call = stopped_call_recover(reader->process->cpu.arch, &memory, &snapshot->registers, kept);
    if (call.kind == CALL_OTHER || call.kind == CALL_CLOSE || call.kind == CALL_CLONE || call.kind == CALL_CLONE3 ||
        call.kind > CALL_RESTART)
        return false;
    describe(reader, snapshot, call);
    return true;
}

void wait_reader_free(struct wait_reader *reader)
{
    map_free(&reader->outer_ids);
}

static bool read_kept(struct thread *thread, const char *name, uint64_t *value)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    const struct register_info *info = name ? arch_register_by_name(arch, name) : NULL;
    uint8_t bytes[sizeof *value];
    if (!info || !thread_read_register(thread, info, bytes))
        return false;
    *value = bytes_load(bytes, info->bits / 8U, arch->big_endian);
    return true;
}

void process_read_waits(struct process *process, pid_t live_tid)
{
    if (!process->space || space_flags(process->space) & UNSPOOL_SPACE_BARE_METAL)
        return;
    struct wait_reader reader = {.process = process, .live_tid = live_tid};
    struct kept_call_names names = stopped_call_names(process->cpu.arch);
    for (struct thread *thread = process->threads; thread; thread = thread->next) {
        struct thread_snapshot *snapshot = thread->snapshot;
        if (!snapshot || snapshot->condition.state[0] || !snapshot->registers.known)
            continue;
        struct kept_call kept = {0};
        kept.has_number = read_kept(thread, names.number, &kept.number);
        kept.has_first = read_kept(thread, names.first, &kept.first);
        if (wait_read_stopped(&reader, snapshot, kept))
            snprintf(snapshot->condition.state, sizeof snapshot->condition.state, "blocked");
    }
    wait_reader_free(&reader);
}
