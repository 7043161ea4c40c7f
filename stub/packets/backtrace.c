/* The server's own backtraces for programs to read. docs/packets.md gives the format. */
#include "stub/packets/backtrace.h"

#include "base/build_size.h"
#include "rsp/signals.h"
#include "stub/connection.h"
#include "stub/packets/transfer.h"
#include "target/cause.h"
#include "target/linux/proc.h"
#include "target/space.h"

#include <errno.h>
#include <string.h>

enum {
    DOCUMENT_LIMIT = 64 << 20, /* past it, each thread gets one frame and ends with "frame-limit" */
    MAILBOX_ADDRESS = 0x756e7370,
};

struct report {
    struct buffer *out;
    struct process *process;
    struct unspool_walker *walker;
    struct thread *only; /* or NULL for all */
    struct unspool_walk_options options;
    bool maps;
    bool lists_modules;
    bool registers;
    bool names;
    struct map modules; /* those that a frame lies in, by address */
};

static void put_number(struct buffer *out, const char *key, uint64_t value)
{
    buffer_add_string(out, key);
    rsp_put_number(out, value);
}

static void put_text(struct buffer *out, const char *key, const char *text)
{
    if (!text)
        return;
    buffer_add_string(out, key);
    rsp_put_hex_string(out, text);
}

static void write_registers(const struct report *report)
{
    const struct unspool_arch *arch = report->process->cpu.arch;
    const struct unspool_registers *registers = unspool_walk_registers(report->walker);
    FOR_EACH_BIT (number, registers->known) {
        const char *name = unspool_register_name(arch, (unsigned)number);
        if (!name)
            continue;
        buffer_add_string(report->out, " r.");
        buffer_add_string(report->out, name);
        put_number(report->out, "=", registers->value[number]);
    }
}

static void write_frame(struct report *report, const char *kind, const struct unspool_frame *frame)
{
    struct buffer *out = report->out;
    buffer_add_string(out, kind);
    put_number(out, " pc=", frame->pc);
    if (frame->lookup_pc != frame->pc - !frame->exact_pc)
        put_number(out, " lookup=", frame->lookup_pc);
    if (frame->has_sp)
        put_number(out, " sp=", frame->sp);
    if (frame->has_cfa)
        put_number(out, " cfa=", frame->cfa);
    buffer_printf(out, " method=%s%s%s", unspool_method_name(frame->method), frame->exact_pc ? " exact=1" : "",
                  frame->is_trampoline ? " trampoline=1" : "");
    if (report->registers)
        write_registers(report);
    struct unspool_symbol symbol;
    if (report->names && unspool_space_symbol(report->process->space, frame->lookup_pc, &symbol) == UNSPOOL_OK) {
        put_text(out, " function=", symbol.name);
        put_number(out, " offset=", frame->pc - symbol.start);
    }
    buffer_add_char(out, '\n');
    struct unspool_module *module =
        report->lists_modules ? unspool_space_module_at(report->process->space, frame->lookup_pc) : NULL;
    if (module && !map_put(&report->modules, (uintptr_t)module, module))
        out->failed = true;
}

static void write_recovered(struct report *report)
{
    struct unspool_damage damage;
    if (!unspool_walk_recover(report->walker, &damage))
        return;
    put_number(report->out, "damage value=", damage.value);
    put_number(report->out, " start=", damage.start);
    put_number(report->out, " end=", damage.end);
    buffer_add_string(report->out, damage.is_frame_pointer ? " pointer=1\n" : "\n");
    for (struct unspool_frame frame; report->out->size <= DOCUMENT_LIMIT && unspool_walk_step(report->walker, &frame);)
        write_frame(report, "recovered", &frame);
}

static void write_thread(struct report *report, struct thread *thread)
{
    struct buffer *out = report->out;
    struct thread_snapshot snapshot;
    thread_describe(thread, &snapshot);
    put_number(out, "thread tid=", thread->tid);
    put_text(out, " name=", snapshot.name);
    if (thread->stop.kind == STOP_SIGNAL)
        put_number(out, " signal=", (uint64_t)rsp_signal_from_linux(report->process->cpu.arch, thread->stop.value));
    if (snapshot.has_fault_address)
        put_number(out, " fault=", snapshot.fault_address);
    if (!IS_SMALL_BUILD)
        snapshot_find_cause(&snapshot, report->process);
    if (snapshot.condition.cause.kind[0]) {
        buffer_printf(out, " cause=%s", snapshot.condition.cause.kind);
        put_text(out, " because=", snapshot.condition.cause.text);
    }
    buffer_add_char(out, '\n');
    enum unspool_end end = UNSPOOL_END_UNREADABLE;
    const char *detail = "the thread is not stopped";
    if (thread->state == THREAD_STOPPED) {
        unspool_walk_begin(report->walker, report->process->space, &snapshot.registers, &report->options);
        for (struct unspool_frame frame; unspool_walk_step(report->walker, &frame);) {
            write_frame(report, "frame", &frame);
            if (out->size > DOCUMENT_LIMIT)
                break;
        }
        end = unspool_walk_end(report->walker, &detail);
    }
    buffer_printf(out, "end reason=%s", unspool_end_name(end == UNSPOOL_END_NONE ? UNSPOOL_END_FRAME_LIMIT : end));
    put_text(out, " detail=", detail);
    buffer_add_char(out, '\n');
    if (!IS_SMALL_BUILD && thread->state == THREAD_STOPPED)
        write_recovered(report);
}

static void write_maps(const struct report *report)
{
    const struct target_ops *ops = report->process->target->ops;
    const struct proc_maps *maps = ops->mappings ? ops->mappings(report->process) : NULL;
    for (size_t i = 0; maps && i < maps->mappings.count; i++) {
        const struct unspool_mapping *mapping = &maps->mappings.items[i];
        if (!(mapping->permissions & UNSPOOL_EXECUTE) && (!mapping->path || mapping->path[0] != '/'))
            continue;
        put_number(report->out, "map start=", mapping->start);
        put_number(report->out, " end=", mapping->end);
        put_number(report->out, " offset=", mapping->offset);
        put_number(report->out, " permissions=", mapping->permissions);
        put_text(report->out, " path=", mapping->path);
        buffer_add_char(report->out, '\n');
    }
}

static void write_modules(const struct report *report)
{
    size_t position = 0;
    for (struct unspool_module *module; (module = map_next(&report->modules, &position));) {
        struct unspool_module_info info;
        unspool_module_describe(module, &info);
        put_number(report->out, "module start=", info.start);
        put_number(report->out, " end=", info.end);
        put_number(report->out, " bias=", info.load_bias);
        if (info.build_id_size) {
            buffer_add_string(report->out, " build-id=");
            rsp_put_hex(report->out, info.build_id, info.build_id_size);
        }
        put_text(report->out, " path=", info.path);
        buffer_add_char(report->out, '\n');
    }
}

/* Options that are not known are skipped, so that newer clients work. */
static bool parse_annex(const struct request *request, struct rsp_scan annex, struct report *report)
{
    if (!rsp_scan_accept(&annex, "all")) {
        struct thread_id id;
        thread_id_scan(&annex, &id);
        report->only = annex.failed ? NULL : thread_id_find(request->target, id);
        if (!report->only)
            return false;
    }
    while (rsp_scan_left(&annex)) {
        struct rsp_scan option = rsp_scan_field(&annex, ';');
        report->maps |= rsp_scan_is(&option, "maps");
        report->lists_modules |= report->maps || rsp_scan_is(&option, "modules");
        report->registers |= rsp_scan_is(&option, "registers");
        report->names |= rsp_scan_is(&option, "names");
        if (rsp_scan_accept(&option, "frames=")) {
            uint64_t frames = rsp_scan_hex(&option);
            report->options.max_frames = (size_t)MIN(frames, SIZE_MAX);
        } else if (rsp_scan_accept(&option, "rungs=")) {
            report->options.rungs = rsp_scan_hex(&option) & UNSPOOL_RUNG_ALL;
        }
    }
    return true;
}

static bool backtrace_source(struct request *request, struct rsp_scan annex, struct buffer *object)
{
    struct report report = {.out = object, .walker = shared_walker(), .options.max_frames = TARGET_FRAME_LIMIT};
    if (!parse_annex(request, annex, &report)) {
        reply_error(request, ESRCH, "there is no such thread");
        return false;
    }
    struct process *process = report.process = report.only ? report.only->process : request->process;
    if (!report.walker || !process_update_space(process)) {
        reply_error(request, EIO, "cannot read the process's memory map");
        return false;
    }
    buffer_printf(object, "process pid=%x arch=%s\n", (unsigned)process->pid, process->cpu.arch->name);
    if (report.maps)
        write_maps(&report);
    struct thread *first = report.only ? report.only : request_stopped_thread(request);
    first = first && first->process == process ? first : request->thread;
    if (first)
        write_thread(&report, first);
    for (struct thread *thread = NULL; !report.only && (thread = process_next_thread(process, thread));)
        if (thread != first)
            write_thread(&report, thread);
    write_modules(&report);
    map_free(&report.modules);
    return true;
}

static void read_backtrace(struct request *request)
{
    transfer_reply(request, backtrace_source);
}

/* It hides the program's own memory only from the very next reads, and only if they take it in order. */
struct mailbox {
    struct buffer document;
    size_t taken;
};

static void empty_mailbox(void *state)
{
    struct mailbox *mailbox = state;
    buffer_free(&mailbox->document);
    mailbox->taken = 0;
}

bool backtrace_answer_search(struct request *request, uint64_t address, struct span pattern)
{
    struct rsp_scan annex = rsp_scan_make(pattern.data, pattern.size);
    if (address != MAILBOX_ADDRESS || !rsp_scan_accept(&annex, "unspool-backtrace:"))
        return false;
    struct mailbox *mailbox = connection_state(request->connection, sizeof *mailbox, empty_mailbox);
    if (mailbox)
        empty_mailbox(mailbox);
    if (mailbox && !backtrace_source(request, annex, &mailbox->document))
        return true;
    if (mailbox && !mailbox->document.failed)
        buffer_printf(request->reply, "1,%zx", MAILBOX_ADDRESS + mailbox->document.size);
    else
        reply_error(request, ENOMEM, "out of memory");
    return true;
}

size_t backtrace_or_memory_read(struct request *request, uint64_t address, void *bytes, size_t size)
{
    struct mailbox *mailbox = connection_state(request->connection, sizeof *mailbox, empty_mailbox);
    if (mailbox && (address != MAILBOX_ADDRESS + mailbox->taken || mailbox->taken == mailbox->document.size))
        empty_mailbox(mailbox);
    if (!mailbox || mailbox->document.size == 0)
        return process_read(request->process, address, bytes, size);
    size = MIN(size, mailbox->document.size - mailbox->taken);
    memcpy(bytes, mailbox->document.data + mailbox->taken, size);
    mailbox->taken += size;
    return size;
}

const struct packet backtrace_packets[] = {
    {"qXfer:unspool-backtrace:read", read_backtrace, NEEDS_PROCESS, false, "qXfer:unspool-backtrace:read+"},
    {0},
};
