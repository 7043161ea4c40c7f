#include "unwind/crash/report.h"

#include "base/fixed_text.h"
#include "base/text.h"
#include "unwind/symbols/demangle.h"
#include "unwind/walk/damage_text.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <unspool/names.h>

enum {
    INNER_FRAMES = 48, /* text leaves out what lies between these and the outer ones */
    OUTER_FRAMES = 16,
    JSON_FRAME_LIMIT = 4096,
};

/* What is known of a frame's code. A string is NULL if it is not. */
struct place {
    const char *function;
    uint64_t function_start;
    const char *module;
    uint64_t load_bias;
};

PRINTF_LIKE(2) static void put(struct report *report, const char *format, ...)
{
    char text[256];
    struct fixed_text line = fixed_text_begin(text, sizeof text);
    va_list arguments;
    va_start(arguments, format);
    fixed_text_add_list(&line, format, arguments);
    va_end(arguments);
    buffer_add_string(&report->out, text);
}

static void flush(struct report *report)
{
    for (size_t done = 0; done < report->out.size;) {
        ssize_t count = write(report->fd, report->out.data + done, report->out.size - done);
        if (count <= 0 && errno != EINTR)
            break;
        done += (size_t)MAX(count, 0);
    }
    buffer_truncate(&report->out, 0);
}

struct unspool_module *report_late_module_at(void *context, uint64_t address)
{
    struct report *report = context;
    struct own_mapping *found = &report->found;
    struct unspool_module *module = late_module_at(report->late, address);
    if (module || !own_mapping_find(address, found) || found->path[0] != '/')
        return module;
    memcpy(report->late_path, found->path, sizeof report->late_path);
    late_module_read(report->late, found->file_start, report->late_path);
    return late_module_at(report->late, address);
}

static struct place find_place(struct report *report, struct unspool_space *space, uint64_t address)
{
    struct place place = {0};
    struct unspool_symbol symbol;
    struct unspool_module *known = unspool_space_module_at(space, address);
    struct unspool_module *module = known ? known : report_late_module_at(report, address);
    bool is_named = unspool_space_symbol(space, address, &symbol) == UNSPOOL_OK;
    if (!is_named && module && !known) {
        symbol.name = report->symbol;
        is_named = late_module_symbol(report->late, address, report->symbol, sizeof report->symbol, &symbol.start);
    }
    if (is_named) {
        if (!demangle_into(symbol.name, false, report->name, sizeof report->name)) {
            struct fixed_text name = fixed_text_begin(report->name, sizeof report->name);
            fixed_text_add(&name, "%s", symbol.name);
        }
        place = (struct place){.function = report->name, .function_start = symbol.start};
    }
    struct unspool_module_info info = {0};
    if (module)
        unspool_module_describe(module, &info);
    place.module = info.path;
    place.load_bias = info.load_bias;
    return place;
}

void report_write_line(struct report *report, const char *before, const char *text)
{
    put(report, "%s", before);
    text_escape_terminal(&report->out, text);
    put(report, "\n");
    flush(report);
}

static void put_text_frame(struct report *report, struct unspool_space *space, const struct unspool_frame *frame,
                           uint64_t number)
{
    struct place place = find_place(report, space, frame->lookup_pc);
    put(report, "  #%" PRIu64 "%s 0x%012" PRIx64 "  ", number, number < 10 ? " " : "", frame->pc);
    text_escape_terminal(&report->out, place.function         ? place.function
                                       : frame->is_trampoline ? "<signal trampoline>"
                                                              : "??");
    if (place.function)
        put(report, "+0x%" PRIx64, frame->pc - place.function_start);
    if (place.module) {
        const char *slash = strrchr(place.module, '/');
        put(report, "  ");
        text_escape_terminal(&report->out, slash ? slash + 1 : place.module);
        put(report, "+0x%" PRIx64, frame->pc - place.load_bias);
    }
    report_write_line(report, "", "");
}

static void put_text_frames(struct report *report, const struct unspool_self_walk *walk)
{
    struct unspool_frame outer[OUTER_FRAMES];
    uint64_t count = 0;
    for (struct unspool_frame frame; unspool_walk_step(walk->walker, &frame); count++) {
        outer[count % OUTER_FRAMES] = frame;
        if (count < INNER_FRAMES)
            put_text_frame(report, walk->space, &frame, count);
    }
    uint64_t resume = count > INNER_FRAMES + OUTER_FRAMES ? count - OUTER_FRAMES : INNER_FRAMES;
    if (resume > INNER_FRAMES)
        put(report, "  ... %" PRIu64 " frames are left out\n", resume - INNER_FRAMES);
    for (; resume < count; resume++)
        put_text_frame(report, walk->space, &outer[resume % OUTER_FRAMES], resume);
}

void report_write_text(struct report *report)
{
    put(report, "Thread %u \"", report->tid);
    text_escape_terminal(&report->out, report->thread_name);
    put(report, "\" (%s", report->death.signal_name);
    if (report->has_fault_address)
        put(report, " at 0x%" PRIx64, report->death.address);
    report_write_line(report, ")", "");
    if (report->cause.kind)
        report_write_line(report, "  ", report->cause.text);
    if (report->note[0])
        report_write_line(report, "  ", report->note);
    struct unspool_self_walk walk;
    if (!unspool_self_begin(report->self, report->context, &walk))
        return;
    put_text_frames(report, &walk);
    const char *detail;
    enum unspool_end end = unspool_walk_end(walk.walker, &detail);
    put(report, "  end: %s", end == UNSPOOL_END_OUTERMOST ? "outermost frame" : unspool_end_name(end));
    report_write_line(report, detail ? ": " : "", detail ? detail : "");
    struct unspool_damage damage;
    if (unspool_walk_recover(walk.walker, &damage)) {
        put(report, "  " DAMAGE_FORMAT "\n", DAMAGE_ARGUMENTS(damage));
        put_text_frames(report, &walk);
    }
    unspool_self_finish(&walk);
}

static void put_string(struct report *report, const char *key, const char *text)
{
    if (!text)
        return;
    put(report, ", \"%s\": \"", key);
    text_escape_json(&report->out, text);
    put(report, "\"");
}

static void put_json_frame(struct report *report, struct unspool_space *space, const struct unspool_frame *frame)
{
    struct place place = find_place(report, space, frame->lookup_pc);
    put(report, "\n  {\"pc\": \"0x%" PRIx64 "\", \"lookup_pc\": \"0x%" PRIx64 "\", \"inlined\": false", frame->pc,
        frame->lookup_pc);
    put_string(report, "pc_kind", frame->exact_pc ? "exact" : "return");
    put_string(report, "method", unspool_method_name(frame->method));
    put_string(report, "module", place.module);
    if (place.module)
        put(report, ", \"offset\": \"0x%" PRIx64 "\"", frame->pc - place.load_bias);
    put_string(report, "function", place.function);
    if (place.function)
        put(report, ", \"function_offset\": \"0x%" PRIx64 "\"", frame->pc - place.function_start);
    put(report, "%s}", frame->is_trampoline ? ", \"trampoline\": true" : "");
    flush(report);
}

static void put_json_frames(struct report *report, const struct unspool_self_walk *walk, const char *key)
{
    struct unspool_frame frame;
    put(report, ", \"%s\": [", key);
    for (size_t count = 0; count < JSON_FRAME_LIMIT && unspool_walk_step(walk->walker, &frame); count++) {
        put(report, "%s", count ? "," : "");
        put_json_frame(report, walk->space, &frame);
    }
    put(report, "]");
}

static void put_json_module(struct report *report, const struct unspool_module_info *info, bool is_first)
{
    put(report, "%s\n  {\"load_bias\": \"0x%" PRIx64 "\"", is_first ? "" : ",", info->load_bias);
    put_string(report, "path", info->path);
    for (size_t i = 0; i < info->build_id_size; i++)
        put(report, "%s%02x%s", i ? "" : ", \"build_id\": \"", (unsigned)info->build_id[i],
            i + 1 < info->build_id_size ? "" : "\"");
    put(report, "}");
    flush(report);
}

/* A library that was opened since the handler was installed is listed for each run of frames in it. */
static void put_json_modules(struct report *report, const struct unspool_self_walk *walk)
{
    struct unspool_module_info info;
    size_t count = 0;
    for (struct unspool_module *module; (module = unspool_space_module(walk->space, count)); count++) {
        unspool_module_describe(module, &info);
        put_json_module(report, &info, count == 0);
    }
    struct unspool_frame frame;
    for (size_t i = 0, last = 0; i < JSON_FRAME_LIMIT && unspool_walk_step(walk->walker, &frame); i++) {
        struct unspool_module *late = unspool_space_module_at(walk->space, frame.lookup_pc)
                                          ? NULL
                                          : report_late_module_at(report, frame.lookup_pc);
        if (!late)
            continue;
        unspool_module_describe(late, &info);
        if (info.load_bias != last)
            put_json_module(report, &info, count++ == 0);
        last = (size_t)info.load_bias;
    }
}

static void put_json_thread(struct report *report, const struct unspool_self_walk *walk)
{
    put(report, "{\"tid\": %u", report->tid);
    put_string(report, "name", report->thread_name);
    put_string(report, "signal", report->death.signal_name);
    if (report->has_fault_address)
        put(report, ", \"fault_address\": \"0x%" PRIx64 "\"", report->death.address);
    if (report->cause.kind) {
        put(report, ", \"cause\": {\"kind\": \"%s\"", report->cause.kind);
        put_string(report, "text", report->cause.text);
        put(report, "}");
    }
    put_string(report, "note", report->note[0] ? report->note : NULL);
    put_json_frames(report, walk, "frames");
    const char *detail;
    enum unspool_end end = unspool_walk_end(walk->walker, &detail);
    put_string(report, "end", unspool_end_name(end == UNSPOOL_END_NONE ? UNSPOOL_END_FRAME_LIMIT : end));
    put_string(report, "end_detail", detail);
    struct unspool_damage damage;
    if (unspool_walk_recover(walk->walker, &damage)) {
        put(report, ", " DAMAGE_JSON_FORMAT, DAMAGE_JSON_ARGUMENTS(damage));
        put_json_frames(report, walk, "recovered");
    }
    put(report, "}");
}

void report_write_json(struct report *report)
{
    struct unspool_self_walk walk;
    put(report, "{\"schema\": 1, \"pid\": %u", report->death.pid);
    put_string(report, "arch", unspool_arch_name(unspool_self_arch()));
    put(report, ", \"warnings\": [], \"modules\": [");
    if (unspool_self_begin(report->self, report->context, &walk)) {
        put_json_modules(report, &walk);
        unspool_self_finish(&walk);
    }
    put(report, "],\n \"threads\": [");
    if (unspool_self_begin(report->self, report->context, &walk)) {
        put_json_thread(report, &walk);
        unspool_self_finish(&walk);
    }
    put(report, "]}\n");
    flush(report);
}
