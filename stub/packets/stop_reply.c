#include "stub/packets/stop_reply.h"

#include "rsp/signals.h"
#include "stub/companions/announce.h"
#include "stub/log.h"
#include "stub/packets/lldb_threads.h"
#include "stub/packets/replaced.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

enum {
    WIDEST_ACCESS = 64,
};

int stop_signal(const struct connection *connection, const struct stop *stop)
{
    bool is_lldb = connection->dialect == DIALECT_LLDB;
    switch (stop->kind) {
    case STOP_NONE:
        return 0;
    case STOP_STARTED:
        return signal_for_client(connection, is_lldb ? RSP_SIGNAL_STOP : RSP_SIGNAL_TRAP);
    case STOP_ATTACHED:
        return is_lldb ? signal_for_client(connection, RSP_SIGNAL_STOP) : 0;
    case STOP_INTERRUPT:
        return signal_for_client(connection, is_lldb ? RSP_SIGNAL_STOP : RSP_SIGNAL_INT);
    case STOP_SIGNAL:
    case STOP_JOB_CONTROL:
    case STOP_KILLED:
        return signal_to_client(connection, stop->value);
    default:
        return signal_for_client(connection, RSP_SIGNAL_TRAP);
    }
}

static void describe_fault(const struct thread *thread, int signal, struct buffer *description)
{
    static const struct {
        int signal, code;
        const char *text;
    } causes[] = {
        {RSP_SIGNAL_SEGV, SEGV_MAPERR, "address not mapped to object"},
        {RSP_SIGNAL_SEGV, SEGV_ACCERR, "invalid permissions for mapped object"},
        {RSP_SIGNAL_BUS, BUS_ADRALN, "illegal alignment"},
        {RSP_SIGNAL_BUS, BUS_ADRERR, "illegal address"},
        {RSP_SIGNAL_FPE, FPE_INTDIV, "integer divide by zero"},
        {RSP_SIGNAL_ILL, ILL_ILLOPC, "illegal opcode"},
        {RSP_SIGNAL_ILL, ILL_ILLOPN, "illegal operand"},
    };
    struct signal_facts facts = thread_signal_facts(thread, signal);
    int rsp_signal = rsp_signal_from_linux(thread->process->cpu.arch, signal);
    char name[SIGNAL_NAME_SIZE];
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (causes[i].signal == rsp_signal && causes[i].code == facts.code)
            buffer_printf(description, "signal %s: %s (fault address: 0x%" PRIx64 ")",
                          rsp_signal_name(rsp_signal, name), causes[i].text, facts.address);
}

/* The point's own address, its slot, and the address that was touched. */
static void describe_watch(const struct process *process, uint64_t address, struct buffer *description)
{
    for (size_t i = 0; i < process->point_count && description->size == 0; i++)
        if (process->points[i].kind != POINT_EXECUTE &&
            address - process->points[i].address < process->points[i].length)
            buffer_printf(description, "%" PRIu64 " %zu %" PRIu64, process->points[i].address, i, address);
    if (description->size == 0)
        buffer_printf(description, "%" PRIu64, address);
}

const char *stop_reason_for_lldb(const struct thread *thread, const struct stop *stop, struct buffer *description)
{
    static const char *const reasons[STOP_NONE_RESUMED + 1] = {
        [STOP_STARTED] = "signal",
        [STOP_ATTACHED] = "signal",
        [STOP_INTERRUPT] = "signal",
        [STOP_SIGNAL] = "signal",
        [STOP_JOB_CONTROL] = "signal",
        [STOP_STEP] = "trace",
        [STOP_BREAKPOINT] = "breakpoint",
        [STOP_HARDWARE_BREAKPOINT] = "breakpoint",
        [STOP_WATCHPOINT] = "watchpoint",
        [STOP_FORK] = "fork",
        [STOP_VFORK] = "vfork",
        [STOP_VFORK_DONE] = "vforkdone",
        [STOP_EXEC] = "exec",
    };
    if (stop->kind == STOP_SIGNAL)
        describe_fault(thread, stop->value, description);
    else if (stop->kind == STOP_WATCHPOINT)
        describe_watch(thread->process, stop->address, description);
    else if (stop->kind == STOP_FORK || stop->kind == STOP_VFORK)
        buffer_printf(description, "%d %d", stop->value, stop->value);
    return reasons[stop->kind];
}

static void write_child(struct buffer *out, const struct connection *connection, const struct stop *stop)
{
    buffer_add_string(out, stop->kind == STOP_FORK ? "fork:" : stop->kind == STOP_VFORK ? "vfork:" : "clone:");
    thread_id_write(out, connection,
                    (struct thread_id){stop->kind == STOP_CLONE ? stop->pid : stop->value, stop->value});
    buffer_add_char(out, ';');
}

static void write_exec(struct buffer *out, const struct target *target, const struct stop *stop)
{
    AUTO_BUFFER struct buffer path = {0};
    const struct thread *thread = target_find_thread(target, stop->tid);
    if (thread && process_program_path(thread->process, &path))
        reply_put_text(out, "exec", buffer_string(&path));
}

/* One access can change several watched values, and some CPUs name only an address near it. gdb shows those that have
 * changed. */
static void write_nearby_watches(struct buffer *out, const struct target *target, const struct stop *stop)
{
    const struct thread *thread = target_find_thread(target, stop->tid);
    for (size_t i = 0; thread && i < thread->process->point_count; i++) {
        const struct hardware_point *point = &thread->process->points[i];
        uint64_t offset = stop->address - point->address;
        if (point->kind == POINT_WRITE && offset >= point->length &&
            offset + WIDEST_ACCESS < point->length + 2 * WIDEST_ACCESS)
            buffer_printf(out, "watch:%" PRIx64 ";", point->address);
    }
}

static void write_gdb_reason(struct buffer *out, const struct connection *connection, const struct stop *stop)
{
    static const char *const watches[] = {[POINT_WRITE] = "watch", [POINT_READ] = "rwatch", [POINT_ACCESS] = "awatch"};
    switch (stop->kind) {
    case STOP_BREAKPOINT:
        buffer_add_string(out, connection->features.software_break ? "swbreak:;" : "");
        break;
    case STOP_HARDWARE_BREAKPOINT:
        buffer_add_string(out, connection->features.hardware_break ? "hwbreak:;" : "");
        break;
    case STOP_WATCHPOINT:
        buffer_printf(out, "%s:%" PRIx64 ";", watches[stop->value], stop->address);
        if (connection->features.several_watches)
            write_nearby_watches(out, connection->target, stop);
        break;
    case STOP_SYSTEM_CALL_ENTRY:
    case STOP_SYSTEM_CALL_RETURN:
        buffer_printf(out, "syscall_%s:%x;", stop->kind == STOP_SYSTEM_CALL_ENTRY ? "entry" : "return",
                      (unsigned)stop->value);
        break;
    case STOP_FORK:
    case STOP_VFORK:
    case STOP_CLONE:
        write_child(out, connection, stop);
        break;
    case STOP_VFORK_DONE:
        buffer_add_string(out, "vforkdone:;");
        break;
    case STOP_EXEC:
        write_exec(out, connection->target, stop);
        break;
    case STOP_THREAD_CREATED:
        buffer_add_string(out, "create:;");
        break;
    default:
        break;
    }
}

static void write_thread_list(struct buffer *out, const struct process *process)
{
    AUTO_BUFFER struct buffer pcs = {0};
    bool all_known = true;
    const char *separator = "";
    buffer_add_string(out, "threads:");
    for (struct thread *thread = NULL; (thread = process_next_thread(process, thread)); separator = ",") {
        struct code_point at = {0};
        all_known = all_known && thread->state == THREAD_STOPPED && thread_location(thread, &at);
        buffer_add_string(out, separator);
        rsp_put_number(out, thread->tid);
        buffer_add_string(&pcs, separator);
        rsp_put_number(&pcs, at.address);
    }
    buffer_add_char(out, ';');
    if (all_known && !pcs.failed)
        buffer_printf(out, "thread-pcs:%s;", buffer_string(&pcs));
}

static void write_lldb_details(struct buffer *out, struct connection *connection, struct thread *thread,
                               const struct stop *stop)
{
    char name[THREAD_NAME_SIZE];
    thread_name(thread, name);
    reply_put_text(out, "hexname", name);
    if (connection->features.threads_in_stop_reply)
        write_thread_list(out, thread->process);
    AUTO_BUFFER struct buffer description = {0};
    const char *reason = stop_reason_for_lldb(thread, stop, &description);
    if (reason)
        buffer_printf(out, "reason:%s;", reason);
    if (description.size > 0)
        reply_put_text(out, "description", description.data);
    if (stop->kind == STOP_FORK || stop->kind == STOP_VFORK)
        write_child(out, connection, stop);
    lldb_stop_memory_write(out, connection, thread);
}

static bool finds_frames(const struct register_info *info)
{
    return info->generic && (strcmp(info->generic, "pc") == 0 || strcmp(info->generic, "sp") == 0 ||
                             strcmp(info->generic, "fp") == 0 || strcmp(info->generic, "ra") == 0);
}

/* After a step gdb only looks at where it is. After any other stop a client would ask for the rest. */
static void write_registers(struct buffer *out, struct thread *thread, bool all_general)
{
    const struct register_info *info;
    for (unsigned number = 0; (info = process_register(thread->process, number)); number++) {
        uint8_t bytes[sizeof(uint64_t)];
        bool wanted = finds_frames(info) || (all_general && info->number < REGISTER_LIMIT);
        if (!wanted || info->bits > 64 || !thread_read_register(thread, info, bytes))
            continue;
        if (number < 0x10)
            buffer_add_char(out, '0');
        rsp_put_number(out, number);
        buffer_add_char(out, ':');
        rsp_put_hex(out, bytes, info->bits / 8U);
        buffer_add_char(out, ';');
    }
}

static void write_ending(struct buffer *out, const struct connection *connection, const struct stop *stop)
{
    if (stop->kind == STOP_NONE_RESUMED) {
        buffer_add_char(out, 'N');
    } else if (stop->kind == STOP_THREAD_EXITED) {
        buffer_printf(out, "w%02x;", (unsigned)stop->value);
        thread_id_write(out, connection, thread_id_of_stop(stop));
    } else {
        bool killed = stop->kind == STOP_KILLED;
        buffer_printf(out, "%c%02x", killed ? 'X' : 'W',
                      (unsigned)(killed ? stop_signal(connection, stop) : stop->value));
        if (connection->features.multiprocess)
            buffer_printf(out, ";process:%x", (unsigned)stop->pid);
    }
}

void stop_reply_write(struct buffer *out, struct connection *connection, const struct stop *stop)
{
    unsigned disabled = connection->server->options.disabled_packets;
    bool is_lldb = connection->dialect == DIALECT_LLDB;
    if (!stop_has_thread(stop)) {
        write_ending(out, connection, stop);
        return;
    }
    buffer_printf(out, "%c%02x", disabled & DISABLE_T_REPLY ? 'S' : 'T', (unsigned)stop_signal(connection, stop));
    if (disabled & DISABLE_T_REPLY)
        return;
    if (!is_lldb)
        write_gdb_reason(out, connection, stop);
    if (!(disabled & DISABLE_STOP_THREAD)) {
        buffer_add_string(out, "thread:");
        thread_id_write(out, connection, thread_id_of_stop(stop));
        buffer_add_char(out, ';');
    }
    struct thread *thread = target_find_thread(connection->target, stop->tid);
    if (!thread)
        return;
    if (is_lldb)
        write_lldb_details(out, connection, thread, stop);
    /* gdb reads an exec's registers by the old program's description. */
    if (stop->kind != STOP_EXEC)
        write_registers(out, thread, is_lldb || stop->kind != STOP_STEP);
}

void stop_reply_select(struct buffer *out, struct connection *connection, const struct thread *thread)
{
    connection->general_thread = thread_id_of(thread);
    connection->stopped_thread = thread->tid;
    stop_reply_write(out, connection, &thread->stop);
    if (program_is_owed(connection))
        buffer_add_string(out, "library:;");
    else
        announce_with_first_stop(connection, thread->process, out);
}

/* A gdb that does not know `swbreak` moves the pc back over the trap itself. */
static void undo_rewind(const struct connection *connection, const struct stop *stop)
{
    struct thread *thread = target_find_thread(connection->target, stop->tid);
    if (!thread || connection->dialect != DIALECT_GDB || connection->features.software_break)
        return;
    unsigned advance = thread->process->cpu.arch->breakpoint_pc_advance;
    if (advance > 0)
        connection->target->ops->write->pc(thread, stop->address + advance);
}

void stop_reply_report(struct buffer *out, struct connection *connection, const struct stop *stop)
{
    if (stop->kind == STOP_BREAKPOINT)
        undo_rewind(connection, stop);
    else if (stop->kind == STOP_EXITED)
        log_notice("Child exited with status %d", stop->value);
    else if (stop->kind == STOP_KILLED)
        log_notice("Child terminated with signal = 0x%x (%s)", (unsigned)stop->value, strsignal(stop->value));
    connection->stopped_thread = stop->tid;
    if (connection->target->policy.non_stop) {
        connection->notified = *stop;
        connection->is_notified = true;
    } else {
        connection->general_thread = stop_has_thread(stop) ? thread_id_of_stop(stop) : (struct thread_id){0};
    }
    stop_reply_write(out, connection, stop);
}
