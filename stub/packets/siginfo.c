/* The details of a thread's signal, in the layout that its program would see. */
#include "stub/packets/transfer.h"

#include <errno.h>
#include <string.h>

enum {
    SIGINFO_SIZE = 128,
};

static bool siginfo_source(struct request *request, __attribute__((unused)) struct rsp_scan annex,
                           struct buffer *object)
{
    if (thread_siginfo(request->thread, object))
        return true;
    reply_error(request, errno, "the thread has no signal");
    return false;
}

static void read_siginfo(struct request *request)
{
    transfer_reply_afresh(request, siginfo_source);
}

static void write_siginfo(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    rsp_scan_expect(&scan, ":");
    uint64_t offset = rsp_scan_hex(&scan);
    rsp_scan_expect(&scan, ":");
    struct span bytes = rsp_scan_rest(&scan);
    AUTO_BUFFER struct buffer info = {0};
    if (scan.failed || offset > SIGINFO_SIZE || bytes.size > SIGINFO_SIZE - offset) {
        reply_malformed(request);
        return;
    }
    if (!siginfo_source(request, scan, &info))
        return;
    memcpy(info.data + offset, bytes.data, bytes.size);
    if (request->ops->write->siginfo(request->thread, buffer_span(&info)))
        rsp_put_number(request->reply, bytes.size);
    else
        reply_error(request, errno, "cannot change the signal: %s", strerror(errno));
}

const struct packet siginfo_packets[] = {
    {"qXfer:siginfo:read", read_siginfo, NEEDS_THREAD, false, "qXfer:siginfo:read+"},
    {"qXfer:siginfo:write", write_siginfo, NEEDS_THREAD | NEEDS_WRITE, true, "qXfer:siginfo:write+"},
    {0},
};
