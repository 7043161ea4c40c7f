#include "stub/companions/announce.h"

#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/text.h"
#include "stub/companions/files.h"
#include "target/link_map.h"
#include "target/space.h"

#include <elf.h>
#include <inttypes.h>

enum {
    DISPLACED_STEP_ROOM = 256, /* after the entry point, where gdb runs an instruction out of line */
};

/* Until the dynamic linker has made its list, gdb makes one up, and would drop that for any other. */
static bool awaits_linker(struct process *process)
{
    struct link_cursor cursor;
    uint64_t slot;
    return process_auxv_value(process, AT_BASE) &&
           (link_map_slot(process, &slot) != STATUS_OK || link_map_begin(&cursor, process, slot) != STATUS_OK ||
            !cursor.program);
}

/* Where the dynamic linker has probes, gdb reads the list only as they fire. */
static bool linker_has_probes(struct process *process)
{
    uint64_t base = process_auxv_value(process, AT_BASE);
    struct unspool_module *linker =
        base && process_update_space(process) ? space_module_at(process->space, base) : NULL;
    return linker && module_names_section(linker, ".note.stapsdt");
}

/* In non-stop mode gdb steps out of line, and cannot be told of a library in the middle of that. */
static bool can_tell_later(const struct connection *connection, struct process *process)
{
    return connection->dialect == DIALECT_LLDB ||
           (!connection->target->policy.non_stop && !linker_has_probes(process) &&
            !(connection->server->options.disabled_packets & (DISABLE_T_REPLY | DISABLE_STOP_THREAD)));
}

static struct companions *update_for_list(struct request *request)
{
    struct connection *connection = request->connection;
    struct process *process = request_shown_process(request);
    if (!companions_of(connection) || awaits_linker(process))
        return NULL;
    struct companions *companions = companions_of(connection);
    companions->can_tell_later = can_tell_later(connection, process);
    companions_update(connection, process, request->ops->run && !companions->can_tell_later);
    return companions;
}

static void put_name(struct buffer *list, const struct request *request, const struct companion *companion)
{
    /* With this prefix gdb fetches the file, whatever its sysroot. */
    buffer_printf(list, "<library name=\"%s", request->connection->dialect == DIALECT_GDB ? "target:" : "");
    text_escape_xml(list, companion->path);
}

/* Companions come last, so that a real debug file's tables win. gdb asks for what follows the last entry that it knows,
 * so they pass for the last real one. */
void announce_in_svr4_list(struct request *request, struct list_end end, struct buffer *list)
{
    struct companions *companions = update_for_list(request);
    struct process *process = request_shown_process(request);
    size_t position = 0;
    while (companions && end.is_partial && position < companions->list.count &&
           companions->list.items[position].is_listed)
        position++;
    uint64_t entry = request->connection->dialect == DIALECT_GDB ? end.entry : 0;
    for (const struct companion *companion; (companion = companions_next(companions, process, &position));) {
        put_name(list, request, companion);
        buffer_printf(list, "\" lm=\"0x%" PRIx64 "\" l_addr=\"0x%" PRIx64 "\" l_ld=\"0x0\" lmid=\"0x%" PRIx64 "\"/>",
                      entry, companion->load_bias, end.rendezvous);
    }
}

/* gdb adds a section's "address" to the one in the file. */
void announce_in_plain_list(struct request *request, struct buffer *list)
{
    struct companions *companions = update_for_list(request);
    size_t position = 0;
    for (const struct companion *companion;
         (companion = companions_next(companions, request_shown_process(request), &position));) {
        put_name(list, request, companion);
        buffer_printf(list, "\"><section address=\"0x%" PRIx64 "\"/></library>", companion->load_bias);
    }
}

bool announce_needs_plain_list(struct connection *connection)
{
    struct process *process = connection->target->processes;
    return connection->dialect == DIALECT_GDB && !connection->target->ops->start && process &&
           !process_auxv_value(process, AT_BASE) && companions_program_lacks_tables(connection, process);
}

/* A step changes only the innermost frame, and seldom the memory map. */
static bool is_covered_step(struct companions *companions, struct thread *thread, const struct stop *stop)
{
    struct process *process = thread->process;
    struct code_point at;
    return stop->kind == STOP_STEP && process->threads == thread && !thread->next && process->space &&
           thread_location(thread, &at) && unspool_space_module_at(process->space, at.address) &&
           companions_cover(companions, process, at.address);
}

/* The thread of a stop at which there are new companions to tell of, or NULL. */
static struct thread *update_for_stop(struct connection *connection, const struct stop *stop)
{
    struct companions *companions = companions_of(connection);
    bool is_plain = stop->kind < STOP_FORK;
    struct thread *thread = is_plain ? target_find_thread(connection->target, stop->tid) : NULL;
    if (!companions || !(companions->is_watching || companions->directory) || !thread ||
        thread->process->shown_pid != thread->process->pid || is_covered_step(companions, thread, stop) ||
        !companions->can_tell_later || awaits_linker(thread->process))
        return NULL;
    companions_update(connection, thread->process, false);
    return companions_take_news(connection, thread->process) ? thread : NULL;
}

static void put_registers(struct buffer *reply, const struct process *process,
                          const struct unspool_registers *registers)
{
    const struct register_info *info;
    for (unsigned number = 0; (info = process_register(process, number)); number++) {
        uint8_t bytes[sizeof(uint64_t)];
        if (info->number >= REGISTER_LIMIT || info->bits > 64 || !registers_has(registers, info->number))
            continue;
        bytes_store(bytes, info->bits / 8U, process->cpu.arch->big_endian, registers->value[info->number]);
        buffer_printf(reply, "%02x:", number);
        rsp_put_hex(reply, bytes, info->bits / 8U);
        buffer_add_char(reply, ';');
    }
}

/* gdb takes its watchpoints out to step past such an access, so we cannot know which bytes it is about to compare. */
static bool passes_hit(struct connection *connection, const struct stop *stop)
{
    struct companions *companions = companions_of(connection);
    const struct process *process = target_find_process(connection->target, stop->pid);
    bool is_early_hit = stop->kind == STOP_WATCHPOINT && process && process->cpu.watch_before_access;
    return companions && TAKE(companions->follows_hit, is_early_hit) && stop->kind == STOP_STEP;
}

/* After a library event gdb resumes the thread just as it did before, and asserts that it is still inside the range
 * that it is stepping through. So the event is placed before the thread moved. But old registers may no longer fit the
 * stack, and gdb deletes a watchpoint whose frame it cannot find. */
bool announce_before_stop(struct connection *connection, const struct stop *stop, struct buffer *reply)
{
    bool may_announce = connection->dialect == DIALECT_GDB && !passes_hit(connection, stop);
    struct thread *thread = may_announce ? update_for_stop(connection, stop) : NULL;
    if (!thread)
        return false;
    struct companions *companions = companions_of(connection);
    struct process *process = thread->process;
    const struct unspool_registers *before = map_get(&companions->resumed, thread->tid);
    if (before && stop->kind == STOP_STEP &&
        before->value[process->cpu.arch->pc] - process_auxv_value(process, AT_ENTRY) < DISPLACED_STEP_ROOM)
        return false;
    companions->held = *stop;
    connection->general_thread = thread_id_of(thread);
    buffer_add_string(reply, "T05library:;thread:");
    thread_id_write(reply, connection, thread_id_of(thread));
    buffer_add_char(reply, ';');
    if (before && (companions->was_stepped || companions->watched.count == 0))
        put_registers(reply, process, before);
    return true;
}

void announce_with_stop(struct connection *connection, const struct stop *stop, struct buffer *reply)
{
    if (connection->dialect == DIALECT_LLDB && update_for_stop(connection, stop))
        buffer_add_string(reply, "library:;");
}

/* lldb reads no list for a program that has no dynamic linker, unless it is told to. */
void announce_with_first_stop(struct connection *connection, struct process *process, struct buffer *reply)
{
    if (connection->dialect == DIALECT_LLDB && !process_auxv_value(process, AT_BASE) &&
        companions_program_lacks_tables(connection, process))
        buffer_add_string(reply, "library:;");
}

static void remember_registers(struct companions *companions, const struct target *target)
{
    size_t position = 0;
    for (void *registers; (registers = map_next(&companions->resumed, &position));)
        free(registers);
    map_free(&companions->resumed);
    for (struct thread *thread = NULL; (thread = target_next_thread(target, thread));) {
        struct unspool_registers *registers = malloc(sizeof *registers);
        if (!registers || !thread_registers(thread, registers) ||
            !map_put(&companions->resumed, thread->tid, registers))
            free(registers);
    }
}

bool announce_holds_stop(struct connection *connection, bool steps)
{
    struct companions *companions = connection->dialect == DIALECT_GDB ? companions_of(connection) : NULL;
    if (!companions || companions->held.kind != STOP_NONE)
        return companions;
    companions->was_stepped = steps;
    if (companions->is_watching && !connection->target->policy.non_stop) {
        remember_registers(companions, connection->target);
        watched_remember(&companions->watched, connection->target);
    }
    return false;
}

bool announce_take_held_stop(struct connection *connection, struct stop *stop)
{
    struct companions *companions = companions_of(connection);
    if (!companions || companions->held.kind == STOP_NONE)
        return false;
    *stop = TAKE(companions->held, (struct stop){0});
    return true;
}

/* A stand-in would hide a copy of the program that only lldb has, and such a copy knows `main`. */
void announce_inquire(struct request *request)
{
    struct connection *connection = request->connection;
    struct companions *companions = connection->dialect == DIALECT_LLDB ? companions_of(connection) : NULL;
    struct rsp_scan scan = request_scan(request);
    bool is_known = !rsp_scan_accept(&scan, ":");
    if (companions && companions->inquiry == INQUIRY_MADE && rsp_scan_left(&scan) > 0) {
        companions->inquiry = is_known ? INQUIRY_CLIENT_HAS_MORE : INQUIRY_CLIENT_HAS_NO_MORE;
    } else if (companions && companions->inquiry == INQUIRY_NOT_MADE && request->process &&
               companions_program_lacks_tables(connection, request->process)) {
        companions->inquiry = INQUIRY_MADE;
        buffer_add_string(request->reply, "qSymbol:");
        rsp_put_hex_string(request->reply, "main");
        return;
    }
    reply_ok(request);
}
