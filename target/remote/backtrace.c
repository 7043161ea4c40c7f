/* unspool-server's backtrace object, which brings every thread's frames in one exchange (docs/packets.md). */
#include "target/remote/remote.h"

#include "base/cleanup.h"
#include "target/spellings.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
    HEADER_BYTES = 4096,
};

/* The value of `key` in a line; failed if it has none. */
static struct rsp_scan value_of(struct rsp_scan line, const char *key)
{
    while (rsp_scan_left(&line)) {
        struct rsp_scan field = rsp_scan_field(&line, ' ');
        if (rsp_scan_accept(&field, key) && rsp_scan_accept(&field, "="))
            return field;
    }
    return (struct rsp_scan){.at = line.end, .end = line.end, .failed = true};
}

static bool take_number(struct rsp_scan line, const char *key, uint64_t *number)
{
    struct rsp_scan value = value_of(line, key);
    *number = rsp_scan_hex(&value);
    return !value.failed;
}

static uint64_t number_of(struct rsp_scan line, const char *key)
{
    uint64_t number;
    take_number(line, key, &number);
    return number;
}

/* For the caller to free; NULL if there is none. */
static char *string_of(struct rsp_scan line, const char *key)
{
    struct rsp_scan value = value_of(line, key);
    return value.failed ? NULL : rsp_scan_hex_string(&value);
}

/* Moves to the next line of a kind. */
static bool next_line(struct rsp_scan *document, const char *kind, struct rsp_scan *line)
{
    while (rsp_scan_left(document)) {
        *line = rsp_scan_field(document, '\n');
        if (rsp_scan_accept(line, kind))
            return true;
    }
    return false;
}

static enum status take_thread(struct remote *remote, struct rsp_scan line)
{
    if (remote->walks.count == TARGET_THREAD_LIMIT)
        return STATUS_OVER_BUDGET;
    uint64_t tid;
    if (!take_number(line, "tid", &tid))
        return STATUS_CORRUPT;
    struct thread_snapshot *thread =
        ARRAY_PUSH(&remote->walks) ? process_add_snapshot(remote->target->processes, tid) : NULL;
    if (!thread)
        return STATUS_NO_MEMORY;
    AUTO_FREE char *name = string_of(line, "name");
    snprintf(thread->name, sizeof thread->name, "%s", name ? name : "");
    remote_name_signal(thread, (int)(number_of(line, "signal") & 0xff));
    thread->has_fault_address = thread->signal[0] && take_number(line, "fault", &thread->fault_address);
    struct rsp_scan kind = value_of(line, "cause");
    AUTO_FREE char *because = string_of(line, "because");
    struct thread_cause *cause = &thread->condition.cause;
    snprintf(cause->kind, sizeof cause->kind, "%.*s", (int)MIN(rsp_scan_left(&kind), sizeof cause->kind), kind.at);
    snprintf(cause->text, sizeof cause->text, "%s", because ? because : "");
    return STATUS_OK;
}

static enum status take_frame(struct finished_walk *walk, struct rsp_scan line)
{
    struct unspool_frame *frame = ARRAY_PUSH(&walk->frames);
    if (!frame)
        return STATUS_NO_MEMORY;
    if (!take_number(line, "pc", &frame->pc))
        return STATUS_CORRUPT;
    frame->exact_pc = number_of(line, "exact");
    frame->is_trampoline = number_of(line, "trampoline");
    frame->has_sp = take_number(line, "sp", &frame->sp);
    frame->has_cfa = take_number(line, "cfa", &frame->cfa);
    if (!take_number(line, "lookup", &frame->lookup_pc))
        frame->lookup_pc = frame->pc - !frame->exact_pc;
    struct rsp_scan method = value_of(line, "method");
    return method_named(method.at, rsp_scan_left(&method), &frame->method) ? STATUS_OK : STATUS_UNSUPPORTED;
}

static enum status take_end(struct finished_walk *walk, struct rsp_scan line)
{
    struct rsp_scan reason = value_of(line, "reason");
    free(walk->end_detail);
    walk->end_detail = string_of(line, "detail");
    return end_named(reason.at, rsp_scan_left(&reason), &walk->end) ? STATUS_OK : STATUS_UNSUPPORTED;
}

static enum status take_walks(struct remote *remote, struct rsp_scan document)
{
    for (struct rsp_scan line; next_line(&document, "", &line);) {
        struct finished_walk *walk = remote->walks.count ? &remote->walks.items[remote->walks.count - 1] : NULL;
        if (rsp_scan_accept(&line, "thread "))
            TRY(take_thread(remote, line));
        else if (walk && rsp_scan_accept(&line, "frame "))
            TRY(take_frame(walk, line));
        else if (walk && rsp_scan_accept(&line, "end "))
            TRY(take_end(walk, line));
        else if (walk && rsp_scan_accept(&line, "damage "))
            walk->damage = (struct unspool_damage){number_of(line, "value"), number_of(line, "start"),
                                                   number_of(line, "end"), number_of(line, "pointer") != 0, 0};
        else if (walk && walk->frames.count && rsp_scan_accept(&line, "recovered ") && ++walk->recovered_count)
            TRY(take_frame(walk, line));
    }
    return remote->walks.count ? STATUS_OK : STATUS_ABSENT;
}

/* A board's files are often stripped, so the user's may lead on where the server had to stop. */
static bool walks_will_do(const struct remote *remote)
{
    const struct target_request *request = remote->request;
    bool has_own_files = request->exe || request->sysroot || request->debug_dirs.count;
    for (size_t i = 0; i < remote->walks.count; i++) {
        enum unspool_end end = remote->walks.items[i].end;
        if (end == UNSPOOL_END_NONE || (end == UNSPOOL_END_NO_METHOD && has_own_files))
            return false;
    }
    return true;
}

/* With the first page of a copy that has the module's build id, nothing need be read to identify it. */
static void take_module(struct remote *remote, struct remote_module *module, struct rsp_scan line)
{
    struct rsp_scan id = value_of(line, "build-id");
    module->build_id = build_id_from_hex(id.at, rsp_scan_left(&id));
    AUTO_CLOSE int fd = remote_open_local_copy(remote, module);
    uint8_t header[HEADER_BYTES];
    ssize_t got = fd < 0 ? -1 : pread(fd, header, sizeof header, 0);
    if (got > 0)
        remote_memory_preload(remote, module->header_address, (struct span){header, (size_t)got});
}

static bool is_within(const rsp_ranges *ranges, struct range range)
{
    for (size_t i = 0; i < ranges->count; i++)
        if (range.start < ranges->items[i].end && ranges->items[i].start < range.end)
            return true;
    return false;
}

static bool has_frame_outside(const struct remote *remote, const rsp_ranges *modules)
{
    for (const struct finished_walk *walk = remote->walks.items; walk < remote->walks.items + remote->walks.count;
         walk++)
        for (size_t i = 0; i < walk->frames.count; i++)
            if (!is_within(modules,
                           (struct range){walk->frames.items[i].lookup_pc, walk->frames.items[i].lookup_pc + 1}))
                return true;
    return false;
}

/* Only the files that hold a frame are needed, unless one is in generated code, which any file may have registered. */
static bool take_mappings(struct remote *remote, struct rsp_scan document)
{
    rsp_ranges used = {0};
    struct rsp_scan line;
    bool ok = true;
    for (struct rsp_scan rest = document; ok && next_line(&rest, "module ", &line);)
        ok = ARRAY_ADD(&used, (struct range){number_of(line, "start"), number_of(line, "end")}) ||
             target_fail(remote->target, "out of memory");
    bool needs_all = has_frame_outside(remote, &used);
    for (struct rsp_scan rest = document; ok && next_line(&rest, "map ", &line);) {
        AUTO_FREE char *path = string_of(line, "path");
        struct unspool_mapping mapping = {number_of(line, "start"), number_of(line, "end"), number_of(line, "offset"),
                                          (unsigned)number_of(line, "permissions") & 7, path};
        ok = (path && !needs_all && !is_within(&used, (struct range){mapping.start, mapping.end})) ||
             remote_add_mapping(remote, &mapping);
    }
    free(used.items);
    for (struct rsp_scan rest = document; ok && next_line(&rest, "module ", &line);) {
        struct remote_module *module = remote_module_at(remote, number_of(line, "start"));
        if (module)
            take_module(remote, module, line);
    }
    return ok;
}

static const struct unspool_arch *take_process(struct remote *remote, struct rsp_scan document)
{
    struct rsp_scan line;
    if (!next_line(&document, "process ", &line))
        return NULL;
    process_set_pid(remote->target->processes, (int)MIN(number_of(line, "pid"), INT_MAX));
    struct rsp_scan name = value_of(line, "arch");
    for (const struct unspool_arch *const *arch = arch_registry; *arch; arch++)
        if (rsp_scan_is(&name, (*arch)->name))
            return *arch;
    return NULL;
}

void remote_forget_backtraces(struct remote *remote)
{
    for (; remote->walks.count > 0; remote->walks.count--) {
        free(remote->walks.items[remote->walks.count - 1].frames.items);
        free(remote->walks.items[remote->walks.count - 1].end_detail);
    }
    process_remove_threads(remote->target->processes);
}

static enum status read_backtraces(struct remote *remote, struct buffer *document)
{
    const struct target_request *request = remote->request;
    AUTO_BUFFER struct buffer annex = {0};
    if (request->thread.is_given)
        buffer_printf(&annex, "%" PRIx64 ";maps", request->thread.value);
    else
        buffer_add_string(&annex, "all;maps");
    buffer_printf(&annex, ";frames=%zx", request->walk.max_frames);
    if (request->walk.rungs)
        buffer_printf(&annex, ";rungs=%x", request->walk.rungs);
    return rsp_read_object(&remote->client, "unspool-backtrace", buffer_string(&annex), document);
}

bool remote_take_backtraces(struct remote *remote, bool *is_done)
{
    const struct target_request *request = remote->request;
    *is_done = false;
    AUTO_BUFFER struct buffer document = {0};
    if (request->is_interactive || request->needs_registers || request->needs_values || request->registers.count ||
        read_backtraces(remote, &document) != STATUS_OK)
        return true;
    struct rsp_scan lines = rsp_scan_make(buffer_string(&document), document.size);
    const struct unspool_arch *arch = take_process(remote, lines);
    if (!arch || take_walks(remote, lines) != STATUS_OK || !walks_will_do(remote)) {
        remote_forget_backtraces(remote);
        return true;
    }
    *is_done = true;
    const struct finished_walk *walk = remote->walks.items;
    for (struct thread *thread = remote->target->processes->threads; thread; thread = thread->next)
        thread->snapshot->walked = walk++;
    return remote_accept_cpu(remote, arch) && remote_create_space(remote, UNSPOOL_SPACE_ALL_MAPPED) &&
           take_mappings(remote, lines);
}
