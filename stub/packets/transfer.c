#include "stub/packets/transfer.h"

#include "stub/connection.h"

#include <errno.h>

struct snapshot {
    transfer_source *source; /* NULL if there is none */
    struct buffer object;
};

static void release_snapshot(void *state)
{
    struct snapshot *snapshot = state;
    snapshot->source = NULL;
    buffer_free(&snapshot->object);
}

void transfer_reply(struct request *request, transfer_source *source)
{
    struct rsp_scan scan = request_scan(request);
    struct rsp_scan annex = rsp_scan_field(&scan, ':');
    uint64_t offset = rsp_scan_hex(&scan);
    rsp_scan_expect(&scan, ",");
    uint64_t length = rsp_scan_hex(&scan);
    if (!request_parsed(request, &scan))
        return;
    struct snapshot *snapshot = connection_state(request->connection, sizeof *snapshot, release_snapshot);
    if (snapshot && (offset == 0 || snapshot->source != source)) {
        release_snapshot(snapshot);
        if (!source(request, annex, &snapshot->object))
            return;
        snapshot->source = source;
    }
    if (!snapshot || snapshot->object.failed) {
        reply_error(request, ENOMEM, "out of memory");
        return;
    }
    size_t start = (size_t)MIN(offset, snapshot->object.size), left = snapshot->object.size - start;
    size_t size = (size_t)MIN(MIN(length, left), connection_packet_size(request->connection));
    buffer_add_char(request->reply, size < left ? 'm' : 'l');
    buffer_add(request->reply, buffer_string(&snapshot->object) + start, size);
    if (size == left)
        release_snapshot(snapshot);
}

void transfer_reply_afresh(struct request *request, transfer_source *source)
{
    struct snapshot *snapshot = connection_state(request->connection, sizeof *snapshot, release_snapshot);
    if (snapshot)
        release_snapshot(snapshot);
    transfer_reply(request, source);
}
