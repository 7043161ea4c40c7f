/* Shared libraries and their thread-local variables. */
#include "base/text.h"
#include "stub/companions/announce.h"
#include "stub/packets/replaced.h"
#include "stub/packets/transfer.h"
#include "target/link_map.h"
#include "target/tls.h"

#include <errno.h>
#include <inttypes.h>

/* With an annex, gdb asks only for what follows an entry that it knows. */
static struct link_cursor parse_position(struct process *process, struct rsp_scan annex)
{
    struct link_cursor at = {.process = process};
    while (rsp_scan_left(&annex)) {
        struct rsp_scan field = rsp_scan_field(&annex, ';');
        if (rsp_scan_accept(&field, "start="))
            at.next = rsp_scan_hex(&field);
        else if (rsp_scan_accept(&field, "prev="))
            at.address = rsp_scan_hex(&field);
        else if (rsp_scan_accept(&field, "lmid="))
            at.rendezvous = rsp_scan_hex(&field);
    }
    return at;
}

static bool libraries_source(struct request *request, struct rsp_scan annex, struct buffer *object)
{
    struct process *process = request->process;
    struct link_cursor at = parse_position(process, annex);
    struct list_end end = {at.address, at.rendezvous, at.next != 0};
    uint64_t slot;
    bool has_list =
        at.next || (link_map_slot(process, &slot) == STATUS_OK && link_map_begin(&at, process, slot) == STATUS_OK);
    buffer_add_string(object, "<library-list-svr4 version=\"1.0\"");
    /* lldb takes "main-lm" for the address of something else, and then loads no library. */
    if (at.program && request->connection->dialect == DIALECT_GDB)
        buffer_printf(object, " main-lm=\"0x%" PRIx64 "\"", at.program);
    buffer_add_char(object, '>');
    if (program_list_if_disguised(request, object)) {
        buffer_add_string(object, "</library-list-svr4>");
        return true;
    }
    AUTO_BUFFER struct buffer path = {0};
    __attribute__((cleanup(library_check_end))) struct library_check check = {.request = request};
    for (struct link_entry entry; has_list && link_map_next(&at, &entry, &path);) {
        library_check_path(&check, entry.dynamic, &path);
        end.entry = at.address;
        end.rendezvous = at.rendezvous;
        buffer_add_string(object, "<library name=\"");
        text_escape_xml(object, path.data);
        buffer_printf(
            object, "\" lm=\"0x%" PRIx64 "\" l_addr=\"0x%" PRIx64 "\" l_ld=\"0x%" PRIx64 "\" lmid=\"0x%" PRIx64 "\"/>",
            at.address, entry.load_bias, entry.dynamic, at.rendezvous);
    }
    size_t size = object->size;
    announce_in_svr4_list(request, end, object);
    if (!has_list && object->size == size) {
        reply_error(request, ENOENT, "the program has no list of libraries");
        return false;
    }
    buffer_add_string(object, "</library-list-svr4>");
    return true;
}

static bool plain_libraries_source(struct request *request, struct rsp_scan annex, struct buffer *object)
{
    (void)annex;
    buffer_add_string(object, "<library-list>");
    announce_in_plain_list(request, object);
    buffer_add_string(object, "</library-list>");
    return true;
}

static void read_plain_libraries(struct request *request)
{
    if (announce_needs_plain_list(request->connection))
        transfer_reply(request, plain_libraries_source);
}

static void read_libraries(struct request *request)
{
    transfer_reply(request, libraries_source);
}

static void rendezvous_address(struct request *request)
{
    uint64_t slot;
    if (link_map_slot(request->process, &slot) == STATUS_OK)
        rsp_put_number(request->reply, slot);
    else
        reply_error(request, ENOENT, "the program has no list of libraries");
}

static void thread_local_address(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    struct thread_id id;
    thread_id_scan(&scan, &id);
    rsp_scan_expect(&scan, ",");
    uint64_t offset = rsp_scan_hex(&scan);
    rsp_scan_expect(&scan, ",");
    uint64_t link_map = rsp_scan_hex(&scan), block;
    if (!request_parsed(request, &scan))
        return;
    struct thread *thread = thread_id_find(request->target, id);
    enum status status = thread ? tls_block_address(thread, link_map, &block) : STATUS_ABSENT;
    if (status == STATUS_OK)
        rsp_put_number(request->reply, arch_wrap(thread->process->cpu.arch, block + offset));
    else if (status == STATUS_ABSENT)
        reply_error(request, ENOENT, "the thread has no storage for that module yet");
    else
        reply_error(request, EINVAL, "cannot find thread-local storage: %s", status_text(status));
}

const struct packet library_packets[] = {
    {"qXfer:libraries-svr4:read", read_libraries, NEEDS_PROCESS, false,
     "qXfer:libraries-svr4:read+;augmented-libraries-svr4-read+"},
    {"qXfer:libraries:read", read_plain_libraries, NEEDS_GDB | NEEDS_PROCESS, false, NULL},
    {"qShlibInfoAddr", rendezvous_address, NEEDS_PROCESS, false, NULL},
    {"qGetTLSAddr", thread_local_address, NEEDS_PROCESS, false, NULL},
    {"qSymbol", announce_inquire, 0, false, NULL},
    {0},
};
