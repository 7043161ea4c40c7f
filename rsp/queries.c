#include "rsp/queries.h"

#include "base/cleanup.h"
#include "rsp/signals.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    THREAD_LIMIT = 1 << 18,
    LIST_LIMIT = 1 << 14, /* libraries, or regions of memory */
    OBJECT_LIMIT = 4 << 20,
    LONG_OBJECT_LIMIT = 128 << 20, /* for one that grows with the threads or libraries */
    FILE_LIMIT = INT32_MAX,
    REPLY_OVERHEAD = 16, /* framing, and the prefix of a reply that carries data */
};

/* "TID", or "pPID.TID". */
static struct rsp_thread_id scan_thread(struct rsp_scan *scan)
{
    struct rsp_thread_id id = {0};
    if (rsp_scan_accept(scan, "p")) {
        id.pid = rsp_scan_hex(scan);
        if (!rsp_scan_accept(scan, "."))
            return id;
    }
    id.tid = rsp_scan_accept(scan, "-1") ? 0 : rsp_scan_hex(scan);
    return id;
}

enum status rsp_parse_stop(const struct rsp_client *client, struct rsp_scan reply, struct rsp_stop *stop)
{
    *stop = (struct rsp_stop){0};
    if (rsp_scan_accept(&reply, "W") || rsp_scan_accept(&reply, "X")) {
        int *number = reply.at[-1] == 'W' ? &stop->exit_status : &stop->signal;
        *number = (int)(rsp_scan_hex(&reply) & 0xff);
        stop->has_exited = true;
    } else if (rsp_scan_accept(&reply, "T") || rsp_scan_accept(&reply, "S")) {
        uint8_t signal = 0;
        rsp_scan_hex_bytes(&reply, &signal, 1);
        stop->signal = signal;
    } else {
        return STATUS_CORRUPT;
    }
    if (rsp_client_offers(client, "native-signals"))
        stop->signal = rsp_signal_from_linux(NULL, stop->signal);
    while (rsp_scan_left(&reply)) {
        struct rsp_scan field = rsp_scan_field(&reply, ';');
        if (rsp_scan_accept(&field, "thread:"))
            stop->thread = scan_thread(&field);
    }
    return reply.failed ? STATUS_CORRUPT : STATUS_OK;
}

struct thread_listing {
    struct rsp_client *client;
    rsp_threads *threads;
    uint64_t pid; /* the process whose threads are wanted, or 0 for the first that is listed */
    size_t listed;
    bool awaits_name;
};

static enum status add_thread(struct thread_listing *listing, struct rsp_scan text, const char *name)
{
    struct rsp_thread_id id = scan_thread(&text);
    listing->awaits_name = false;
    if (text.failed)
        return STATUS_CORRUPT;
    if (++listing->listed > THREAD_LIMIT)
        return rsp_client_exceed(listing->client, "there are more than 262144");
    listing->pid = listing->pid ? listing->pid : id.pid;
    if (id.pid && id.pid != listing->pid)
        return STATUS_OK;
    struct rsp_thread *thread = ARRAY_PUSH(listing->threads);
    if (!thread)
        return STATUS_NO_MEMORY;
    thread->id = id;
    snprintf(thread->name, sizeof thread->name, "%s", name ? name : "");
    listing->awaits_name = !name;
    return STATUS_OK;
}

static enum status start_thread_element(void *context, const char *element, const char **attributes)
{
    const char *id = rsp_xml_attribute(attributes, "id");
    if (strcmp(element, "thread") != 0)
        return STATUS_OK;
    return id ? add_thread(context, rsp_scan_make(id, strlen(id)), rsp_xml_attribute(attributes, "name"))
              : STATUS_CORRUPT;
}

/* A probe that knows an RTOS may give a task's name only as the element's text. */
static enum status end_thread_element(void *context, const char *element, const char *text)
{
    struct thread_listing *listing = context;
    if (listing->awaits_name && strcmp(element, "thread") == 0) {
        struct rsp_thread *thread = &listing->threads->items[listing->threads->count - 1];
        snprintf(thread->name, sizeof thread->name, "%s", text);
    }
    return STATUS_OK;
}

static enum status list_threads_by_packets(struct thread_listing *listing)
{
    AUTO_BUFFER struct buffer previous = {0};
    for (const char *request = "qfThreadInfo";; request = "qsThreadInfo") {
        struct rsp_scan reply;
        TRY(rsp_client_ask(listing->client, &reply, "%s", request));
        /* A stub that does not tell the two requests apart would repeat itself for ever. */
        if (!rsp_scan_accept(&reply, "m") || strcmp(reply.at, buffer_string(&previous)) == 0)
            return STATUS_OK;
        buffer_truncate(&previous, 0);
        buffer_add_string(&previous, reply.at);
        do
            TRY(add_thread(listing, rsp_scan_field(&reply, ','), ""));
        while (rsp_scan_left(&reply));
    }
}

enum status rsp_list_threads(struct rsp_client *client, const struct rsp_stop *stop, rsp_threads *threads)
{
    static const struct rsp_xml_handlers handlers = {start_thread_element, end_thread_element};
    const struct thread_listing start = {.client = client, .threads = threads, .pid = stop->thread.pid};
    struct thread_listing listing = start;
    enum status status = rsp_parse_object(client, "threads", "", &handlers, &listing);
    if (status != STATUS_OVER_BUDGET && (status != STATUS_OK || threads->count == 0)) {
        threads->count = 0;
        listing = start;
        status = list_threads_by_packets(&listing);
    }
    if (status != STATUS_OK && status != STATUS_UNSUPPORTED && status != STATUS_UNREADABLE)
        return status;
    return threads->count > 0 || ARRAY_ADD(threads, (struct rsp_thread){.id = stop->thread}) ? STATUS_OK
                                                                                             : STATUS_NO_MEMORY;
}

void rsp_current_thread(struct rsp_client *client, struct rsp_thread_id *thread)
{
    struct rsp_scan reply;
    if (rsp_client_ask(client, &reply, "qC") != STATUS_OK || !rsp_scan_accept(&reply, "QC"))
        return;
    struct rsp_thread_id said = scan_thread(&reply);
    if (!reply.failed && said.tid)
        *thread = said;
}

enum status rsp_select_thread(struct rsp_client *client, struct rsp_thread_id thread)
{
    struct rsp_scan reply;
    return thread.pid ? rsp_client_ask(client, &reply, "Hgp%" PRIx64 ".%" PRIx64, thread.pid, thread.tid)
                      : rsp_client_ask(client, &reply, "Hg%" PRIx64, thread.tid);
}

size_t rsp_read_limit(const struct rsp_client *client)
{
    return (client->packet_size - REPLY_OVERHEAD) / 2;
}

size_t rsp_read_memory(struct rsp_client *client, uint64_t address, void *bytes, size_t size)
{
    bool is_binary = rsp_client_offers(client, "binary-upload");
    struct rsp_scan reply;
    size = MIN(size, rsp_read_limit(client));
    if (rsp_client_ask(client, &reply, "%c%" PRIx64 ",%zx", is_binary ? 'x' : 'm', address, size) != STATUS_OK)
        return 0;
    if (is_binary) {
        rsp_scan_expect(&reply, "b");
        size = MIN(size, rsp_scan_left(&reply));
        memcpy(bytes, reply.at, size);
        return size;
    }
    /* Bytes that are not available are written as x. */
    size = MIN(size, strspn(reply.at, "0123456789abcdefABCDEF") / 2);
    rsp_scan_hex_bytes(&reply, bytes, size);
    return size;
}

enum status rsp_read_object(struct rsp_client *client, const char *object, const char *annex, struct buffer *out)
{
    char feature[64];
    snprintf(feature, sizeof feature, "qXfer:%s:read", object);
    if (!rsp_client_offers(client, feature))
        return STATUS_UNSUPPORTED;
    bool is_long = strcmp(object, "threads") == 0 || strcmp(object, "libraries-svr4") == 0 ||
                   strcmp(object, "unspool-backtrace") == 0;
    for (size_t offset = 0; offset < (is_long ? LONG_OBJECT_LIMIT : OBJECT_LIMIT);) {
        struct rsp_scan reply;
        TRY(rsp_client_ask(client, &reply, "%s:%s:%zx,%zx", feature, annex, offset,
                           client->packet_size - REPLY_OVERHEAD));
        bool is_last = rsp_scan_accept(&reply, "l");
        if (!is_last && !(rsp_scan_accept(&reply, "m") && rsp_scan_left(&reply)))
            return STATUS_CORRUPT;
        offset += rsp_scan_left(&reply);
        buffer_add(out, reply.at, rsp_scan_left(&reply));
        if (is_last || out->failed)
            return out->failed ? STATUS_NO_MEMORY : STATUS_OK;
    }
    return rsp_client_exceed(client, is_long ? "it is longer than 128 MiB" : "it is longer than 4 MiB");
}

enum status rsp_parse_object(struct rsp_client *client, const char *object, const char *annex,
                             const struct rsp_xml_handlers *handlers, void *context)
{
    AUTO_BUFFER struct buffer document = {0};
    TRY(rsp_read_object(client, object, annex, &document));
    client->excess = "its XML is nested more than 64 deep"; /* unless a handler names a limit of its own */
    return rsp_xml_parse(&document, handlers, context);
}

static enum status start_library_element(void *context, const char *element, const char **attributes)
{
    rsp_libraries *libraries = context;
    const char *name = rsp_xml_attribute(attributes, "name");
    uint64_t bias;
    if (strcmp(element, "library") != 0 || !name || !rsp_xml_number(attributes, "l_addr", &bias))
        return STATUS_OK;
    if (libraries->count == LIST_LIMIT)
        return STATUS_OVER_BUDGET;
    AUTO_FREE char *path = strdup(name);
    if (!path || !ARRAY_ADD(libraries, (struct rsp_library){path, bias}))
        return STATUS_NO_MEMORY;
    path = NULL;
    return STATUS_OK;
}

enum status rsp_list_libraries(struct rsp_client *client, rsp_libraries *libraries)
{
    static const struct rsp_xml_handlers handlers = {.start = start_library_element};
    enum status status = rsp_parse_object(client, "libraries-svr4", "", &handlers, libraries);
    return status == STATUS_OVER_BUDGET && libraries->count == LIST_LIMIT
               ? rsp_client_exceed(client, "there are more than 16384")
               : status;
}

static enum status start_memory_element(void *context, const char *element, const char **attributes)
{
    rsp_ranges *ram = context;
    const char *type = rsp_xml_attribute(attributes, "type");
    uint64_t start, length;
    if (strcmp(element, "memory") != 0 || !type || strcmp(type, "ram") != 0 ||
        !rsp_xml_number(attributes, "start", &start) || !rsp_xml_number(attributes, "length", &length))
        return STATUS_OK;
    if (ram->count == LIST_LIMIT)
        return STATUS_OVER_BUDGET;
    return ARRAY_ADD(ram, (struct range){start, start + length}) ? STATUS_OK : STATUS_NO_MEMORY;
}

enum status rsp_list_ram(struct rsp_client *client, rsp_ranges *ram)
{
    return rsp_parse_object(client, "memory-map", "", &(struct rsp_xml_handlers){.start = start_memory_element}, ram);
}

enum status rsp_text_offset(struct rsp_client *client, uint64_t *value, bool *is_address)
{
    struct rsp_scan reply;
    TRY(rsp_client_ask(client, &reply, "qOffsets"));
    *is_address = rsp_scan_accept(&reply, "TextSeg=");
    if (!*is_address)
        rsp_scan_expect(&reply, "Text=");
    *value = rsp_scan_hex(&reply);
    return reply.failed ? STATUS_CORRUPT : STATUS_OK;
}

enum status rsp_monitor(struct rsp_client *client, const char *command)
{
    AUTO_BUFFER struct buffer text = {0};
    rsp_put_hex_string(&text, command);
    struct rsp_scan reply;
    TRY(rsp_client_ask(client, &reply, "qRcmd,%s", buffer_string(&text)));
    buffer_truncate(&text, 0);
    rsp_scan_hex_buffer(&reply, &text);
    if (text.size && client->console)
        client->console(client->context, text.data);
    return STATUS_OK;
}

/* Passes "F" and a result that is not negative. */
static enum status scan_file_result(struct rsp_scan *reply, uint64_t *result)
{
    rsp_scan_expect(reply, "F");
    if (rsp_scan_accept(reply, "-"))
        return STATUS_ABSENT;
    *result = rsp_scan_hex(reply);
    return reply->failed ? STATUS_CORRUPT : STATUS_OK;
}

static enum status copy_file(struct rsp_client *client, uint64_t file, int copy)
{
    for (uint64_t offset = 0, size; offset < FILE_LIMIT; offset += size) {
        struct rsp_scan reply;
        TRY(rsp_client_ask(client, &reply, "vFile:pread:%" PRIx64 ",%zx,%" PRIx64, file,
                           client->packet_size - REPLY_OVERHEAD, offset));
        TRY(scan_file_result(&reply, &size));
        if (size == 0)
            return STATUS_OK;
        rsp_scan_expect(&reply, ";");
        if (size != rsp_scan_left(&reply))
            return STATUS_CORRUPT;
        if (write(copy, reply.at, (size_t)size) != (ssize_t)size)
            return STATUS_NO_MEMORY;
    }
    return rsp_client_exceed(client, "it is larger than 2 GiB");
}

enum status rsp_fetch_file(struct rsp_client *client, const char *path, int copy)
{
    AUTO_BUFFER struct buffer name = {0};
    rsp_put_hex_string(&name, path);
    struct rsp_scan reply;
    uint64_t file;
    TRY(rsp_client_ask(client, &reply, "vFile:open:%s,0,0", buffer_string(&name)));
    TRY(scan_file_result(&reply, &file));
    enum status status = copy_file(client, file, copy);
    rsp_client_ask(client, &reply, "vFile:close:%" PRIx64, file);
    return status;
}

void rsp_use_files_of(struct rsp_client *client, uint64_t pid)
{
    struct rsp_scan reply;
    rsp_client_ask(client, &reply, "vFile:setfs:%" PRIx64, pid);
}
