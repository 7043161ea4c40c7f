/* Shared libraries and their thread-local variables. */
#include "stub/inspect/libraries.h"

#include "base/text.h"
#include "stub/connection.h"
#include "stub/inspect/tls.h"
#include "stub/packets/transfer.h"

#include <errno.h>
#include <inttypes.h>

/* A place in one of the dynamic linker's lists. */
struct list_position {
    uint64_t entry;
    uint64_t previous;
    uint64_t rendezvous; /* names the namespace */
};

/* Stops where the list is unreadable or its links disagree, as they do while it is being changed. The program's own
 * entry, at `program`, and nameless ones are left out. */
static void write_list(struct request *request, struct list_position at, uint64_t program, size_t *budget,
                       struct buffer *out)
{
    struct link_entry entry;
    for (; at.entry && *budget; --*budget, at.previous = at.entry, at.entry = entry.next) {
        if (libraries_read_entry(request->process, at.entry, &entry) != STATUS_OK || entry.previous != at.previous)
            return;
        AUTO_BUFFER struct buffer name = {0};
        if (at.entry == program || process_read_path(request->process, entry.name, &name) != STATUS_OK || !name.size)
            continue;
        buffer_add_string(out, "<library name=\"");
        text_escape_xml(out, name.data);
        buffer_printf(
            out, "\" lm=\"0x%" PRIx64 "\" l_addr=\"0x%" PRIx64 "\" l_ld=\"0x%" PRIx64 "\" lmid=\"0x%" PRIx64 "\"/>",
            at.entry, entry.load_bias, entry.dynamic, at.rendezvous);
    }
}

static enum status write_namespaces(struct request *request, struct buffer *out)
{
    uint64_t slot, rendezvous;
    struct link_namespace list = {0};
    TRY(libraries_rendezvous_slot(request->process, &slot));
    TRY(process_read_words(request->process, slot, &rendezvous, 1));
    if (rendezvous)
        TRY(libraries_read_namespace(request->process, rendezvous, &list));
    /* lldb takes "main-lm" for the address of something else, and then loads no library. */
    uint64_t program = list.first;
    if (program && request->connection->dialect == DIALECT_GDB)
        buffer_printf(out, " main-lm=\"0x%" PRIx64 "\"", program);
    buffer_add_char(out, '>');
    size_t budget = LIBRARY_LIMIT;
    for (unsigned count = 0; count < LIBRARY_NAMESPACE_LIMIT; count++) {
        write_list(request, (struct list_position){list.first, 0, rendezvous}, program, &budget, out);
        rendezvous = list.next;
        if (!rendezvous || libraries_read_namespace(request->process, rendezvous, &list) != STATUS_OK)
            break;
    }
    return STATUS_OK;
}

/* With an annex, gdb asks only for what follows an entry that it knows. */
static struct list_position parse_position(struct rsp_scan annex)
{
    struct list_position at = {0};
    while (rsp_scan_left(&annex)) {
        struct rsp_scan field = rsp_scan_field(&annex, ';');
        if (rsp_scan_accept(&field, "start="))
            at.entry = rsp_scan_hex(&field);
        else if (rsp_scan_accept(&field, "prev="))
            at.previous = rsp_scan_hex(&field);
        else if (rsp_scan_accept(&field, "lmid="))
            at.rendezvous = rsp_scan_hex(&field);
    }
    return at;
}

static bool libraries_source(struct request *request, struct rsp_scan annex, struct buffer *object)
{
    struct list_position start = parse_position(annex);
    buffer_add_string(object, "<library-list-svr4 version=\"1.0\"");
    if (start.entry) {
        buffer_add_char(object, '>');
        write_list(request, start, 0, &(size_t){LIBRARY_LIMIT}, object);
    } else if (write_namespaces(request, object) != STATUS_OK) {
        reply_error(request, ENOENT, "the program has no list of libraries");
        return false;
    }
    buffer_add_string(object, "</library-list-svr4>");
    return true;
}

static void read_libraries(struct request *request)
{
    transfer_reply(request, libraries_source);
}

static void rendezvous_address(struct request *request)
{
    uint64_t slot;
    if (libraries_rendezvous_slot(request->process, &slot) == STATUS_OK)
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

/* The server needs no symbol from the client. */
static void offer_symbols(struct request *request)
{
    reply_ok(request);
}

const struct packet library_packets[] = {
    {"qXfer:libraries-svr4:read", read_libraries, NEEDS_PROCESS, false,
     "qXfer:libraries-svr4:read+;augmented-libraries-svr4-read+"},
    {"qShlibInfoAddr", rendezvous_address, NEEDS_PROCESS, false, NULL},
    {"qGetTLSAddr", thread_local_address, NEEDS_PROCESS, false, NULL},
    {"qSymbol", offer_symbols, 0, false, NULL},
    {0},
};
