/* Z and z: breakpoints, with their conditions and commands, and watchpoints. */
#include "target/debug/breakpoint_script.h"

#include "arch/abi.h"
#include "base/build_size.h"
#include "base/cleanup.h"
#include "stub/companions/watched.h"
#include "stub/log.h"
#include "stub/packets/dispatch.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum {
    WATCH_LENGTH_LIMIT = 1 << 28,
    EXPRESSION_LIMIT = 1024, /* conditions, or commands, at one address */
};

static void scan_expressions(struct rsp_scan *scan, bytecode_list *list)
{
    while (rsp_scan_accept(scan, "X")) {
        uint64_t size = rsp_scan_hex(scan);
        rsp_scan_expect(scan, ",");
        struct buffer *bytecode =
            size <= rsp_scan_left(scan) / 2 && list->count < EXPRESSION_LIMIT ? ARRAY_PUSH(list) : NULL;
        char *room = bytecode ? buffer_extend(bytecode, (size_t)size) : NULL;
        scan->failed |= !room;
        if (room)
            rsp_scan_hex_bytes(scan, room, (size_t)size);
    }
}

/* Commands may ask to outlive the connection, but no trap does. */
static void scan_script(struct rsp_scan *scan, struct breakpoint_script *script)
{
    while (rsp_scan_accept(scan, ";")) {
        bool is_commands = rsp_scan_accept(scan, "cmds:");
        if (is_commands) {
            rsp_scan_hex(scan);
            rsp_scan_expect(scan, ",");
        }
        scan_expressions(scan, is_commands ? &script->commands : &script->conditions);
    }
}

static bool parse_point(struct request *request, struct hardware_point *point, struct breakpoint_script *script)
{
    struct rsp_scan scan = request_scan(request);
    point->kind = (enum point_kind)(request->packet->name[1] - '0');
    point->address = rsp_scan_hex(&scan);
    /* gdb leaves the mode bit in the address of a breakpoint in compressed MIPS code. */
    if (point->kind <= POINT_EXECUTE && request->process && request->process->cpu.arch->elf_abi->marks_compressed_code)
        point->address &= ~UINT64_C(1);
    rsp_scan_expect(&scan, ",");
    point->length = rsp_scan_hex(&scan);
    scan_script(&scan, script);
    scan.failed |= point->length > WATCH_LENGTH_LIMIT;
    return request_parsed(request, &scan);
}

#define AUTO_SCRIPT __attribute__((cleanup(breakpoint_script_free)))

/* Some kernels write code only through a stopped thread. */
static void insert_software(struct request *request)
{
    AUTO_SCRIPT struct breakpoint_script script = {0};
    struct hardware_point point;
    if (!parse_point(request, &point, &script))
        return;
    errno = ESRCH;
    enum status status = request->process
                             ? request->ops->points->insert_breakpoint(request_shown_process(request), point.address,
                                                                       (unsigned)point.length, &script)
                             : STATUS_SYSTEM;
    int error = errno;
    if (status == STATUS_OK)
        reply_ok(request);
    else if (error == EBUSY && request->ops->run && !request->ops->run->pause(request->target))
        request_defer(request, insert_software);
    else
        reply_error(request, error, "cannot insert a breakpoint at 0x%" PRIx64 ": %s", point.address, strerror(error));
}

static void remove_software(struct request *request)
{
    AUTO_SCRIPT struct breakpoint_script script = {0};
    struct hardware_point point;
    if (!parse_point(request, &point, &script))
        return;
    request->ops->points->remove_breakpoint(request_shown_process(request), point.address);
    reply_ok(request);
}

/* gdb shows no text from this error. */
static void refuse_watchpoint(struct request *request)
{
    AUTO_BUFFER struct buffer reason = TAKE(request->target->failure, (struct buffer){0});
    log_error("%s", buffer_string(&reason));
    reply_error(request, ENOSPC, "%s", buffer_string(&reason));
}

/* Where the CPU cannot watch reads alone, gdb falls back on watching every access by itself, and lldb expects us to.
 * The conditions of a hardware breakpoint are left to gdb, which evaluates them at each stop anyway. */
static void change_hardware(struct request *request)
{
    AUTO_SCRIPT struct breakpoint_script script = {0};
    struct hardware_point point;
    if (!parse_point(request, &point, &script))
        return;
    const struct point_ops *points = request->ops->points;
    if (request->connection->dialect == DIALECT_LLDB && point.kind == POINT_READ &&
        request->process->cpu.watch_slots > 0 &&
        points->check_hardware(&request->process->cpu, &point, 1) == STATUS_UNSUPPORTED)
        point.kind = POINT_ACCESS;
    enum status status = STATUS_OK;
    if (request->packet->name[0] == 'z')
        points->remove_hardware(request_shown_process(request), point);
    else
        status = points->insert_hardware(request_shown_process(request), point);
    if (status == STATUS_OK)
        watched_note(request->connection, request_shown_process(request), point, request->packet->name[0] == 'Z');
    if (status == STATUS_OK)
        reply_ok(request);
    else if (status == STATUS_OVER_BUDGET && request->target->failure.size > 0)
        refuse_watchpoint(request);
    else if (status == STATUS_OVER_BUDGET)
        reply_error(request, ENOSPC, "there are not enough debug registers");
    else if (status != STATUS_UNSUPPORTED)
        reply_error(request, errno, "cannot set the debug registers: %s", strerror(errno));
}

static void skip_blanks(struct rsp_scan *scan)
{
    while (rsp_scan_accept(scan, " ") || rsp_scan_accept(scan, "\n"))
        continue;
}

static bool accept_token(struct rsp_scan *scan, const char *token)
{
    skip_blanks(scan);
    return rsp_scan_accept(scan, token);
}

static void answer_in_batch(const struct request *batch, struct span packet)
{
    AUTO_BUFFER struct buffer text = {0}, reply = {0};
    struct request one = {.connection = batch->connection, .target = batch->target, .ops = batch->ops, .reply = &reply};
    buffer_add(&text, packet.data, packet.size);
    if (text.size && (text.data[0] == 'Z' || text.data[0] == 'z'))
        dispatch_packet(&one, text.data, text.size);
    if (reply.size == 0)
        reply_error(&one, EINVAL, "there is no such kind of breakpoint");
    buffer_printf(batch->reply, "\"%s\"", buffer_string(&reply));
}

/* Goes through {"breakpoint_requests":["Z0,...",...]}, in whose strings nothing needs an escape. */
static bool read_batch(struct request *request, bool acts)
{
    struct rsp_scan scan = request_scan(request);
    scan.failed = !accept_token(&scan, "{") || !accept_token(&scan, "\"breakpoint_requests\"") ||
                  !accept_token(&scan, ":") || !accept_token(&scan, "[");
    for (bool is_first = true; !scan.failed && !accept_token(&scan, "]"); is_first = false) {
        scan.failed = !(is_first || accept_token(&scan, ",")) || !accept_token(&scan, "\"");
        struct rsp_scan packet = rsp_scan_field(&scan, '"');
        if (acts) {
            buffer_add_string(request->reply, is_first ? "" : ",");
            answer_in_batch(request, rsp_scan_rest(&packet));
        }
    }
    scan.failed |= !accept_token(&scan, "}");
    return request_parsed(request, &scan);
}

static void change_several(struct request *request)
{
    if (!read_batch(request, false))
        return;
    buffer_add_string(request->reply, "{\"results\":[");
    read_batch(request, true);
    buffer_add_string(request->reply, "]}");
}

/* lldb sets no watchpoint where this is 0, and otherwise as many as it is asked for. */
static void count_watch_slots(struct request *request)
{
    buffer_printf(request->reply, "num:%d;", MAX(request->process->cpu.watch_slots, HAS_PAGE_WATCHPOINTS));
}

const struct packet breakpoint_packets[] = {
    {"Z0", insert_software, NEEDS_PROCESS | NEEDS_POINTS, true, "ConditionalBreakpoints+;BreakpointCommands+"},
    {"z0", remove_software, NEEDS_PROCESS | NEEDS_POINTS, true, NULL},
    {"Z1", change_hardware, NEEDS_PROCESS | NEEDS_PAUSE | NEEDS_POINTS, true, NULL},
    {"z1", change_hardware, NEEDS_PROCESS | NEEDS_PAUSE | NEEDS_POINTS, true, NULL},
    {"Z2", change_hardware, NEEDS_PROCESS | NEEDS_PAUSE | NEEDS_POINTS, true, NULL},
    {"z2", change_hardware, NEEDS_PROCESS | NEEDS_PAUSE | NEEDS_POINTS, true, NULL},
    {"Z3", change_hardware, NEEDS_PROCESS | NEEDS_PAUSE | NEEDS_POINTS, true, NULL},
    {"z3", change_hardware, NEEDS_PROCESS | NEEDS_PAUSE | NEEDS_POINTS, true, NULL},
    {"Z4", change_hardware, NEEDS_PROCESS | NEEDS_PAUSE | NEEDS_POINTS, true, NULL},
    {"z4", change_hardware, NEEDS_PROCESS | NEEDS_PAUSE | NEEDS_POINTS, true, NULL},
    {"jMultiBreakpoint", change_several, NEEDS_LLDB | NEEDS_PROCESS | NEEDS_PAUSE | NEEDS_POINTS, true,
     "jMultiBreakpoint+"},
    {"qWatchpointSupportInfo", count_watch_slots, NEEDS_LLDB | NEEDS_PROCESS | NEEDS_POINTS, false, NULL},
    {0},
};
