/* The details of a thread's signal, in the layout that its program would see. */
#include "base/cursor.h"
#include "stub/packets/transfer.h"
#include "target/linux/ptrace.h"

#include <errno.h>
#include <string.h>

enum {
    HEADER_SIZE = 12, /* the number, the error and the code, before a union that is aligned to a word */
};

/* The members of the union that is in use: 'i' for an int, 'w' for a long or a pointer. */
static const char *union_members(const siginfo_t *info)
{
    if (info->si_code == SI_SIGIO || (info->si_code > 0 && info->si_signo == SIGPOLL))
        return "wi";
    if (info->si_code <= 0 || info->si_code == SI_KERNEL)
        return "iiw";
    return info->si_signo == SIGCHLD ? "iiiww" : info->si_signo == SIGSYS ? "wii" : "w";
}

static size_t align_to(size_t offset, size_t size)
{
    return (offset + size - 1) / size * size;
}

/* The kernel gives a tracer the tracer's own layout, even for a 32-bit program. */
static siginfo_t convert(const siginfo_t *from, size_t from_word, size_t to_word)
{
    if (from_word == to_word)
        return *from;
    const bool big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
    siginfo_t to = {0};
    memcpy(&to, from, HEADER_SIZE);
    size_t source = align_to(HEADER_SIZE, from_word), destination = align_to(HEADER_SIZE, to_word);
    for (const char *member = union_members(from); *member; member++) {
        size_t from_size = *member == 'w' ? from_word : 4, to_size = *member == 'w' ? to_word : 4;
        source = align_to(source, from_size);
        destination = align_to(destination, to_size);
        uint64_t value = bytes_load((const uint8_t *)from + source, from_size, big_endian);
        bytes_store((uint8_t *)&to + destination, to_size, big_endian, value);
        source += from_size;
        destination += to_size;
    }
    return to;
}

static bool fetch(struct request *request, siginfo_t *info)
{
    if (!ptrace_get_siginfo(request->thread->tid, info)) {
        reply_error(request, errno, "the thread has no signal");
        return false;
    }
    *info = convert(info, sizeof(long), request->process->cpu.arch->address_size);
    return true;
}

static bool siginfo_source(struct request *request, __attribute__((unused)) struct rsp_scan annex,
                           struct buffer *object)
{
    siginfo_t info;
    if (!fetch(request, &info))
        return false;
    buffer_add(object, &info, sizeof info);
    return true;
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
    siginfo_t info;
    if (scan.failed || offset > sizeof info || bytes.size > sizeof info - offset) {
        reply_malformed(request);
        return;
    }
    if (!fetch(request, &info))
        return;
    memcpy((uint8_t *)&info + offset, bytes.data, bytes.size);
    info = convert(&info, request->process->cpu.arch->address_size, sizeof(long));
    if (ptrace_set_siginfo(request->thread->tid, &info))
        rsp_put_number(request->reply, bytes.size);
    else
        reply_error(request, errno, "cannot change the signal: %s", strerror(errno));
}

const struct packet siginfo_packets[] = {
    {"qXfer:siginfo:read", read_siginfo, NEEDS_THREAD, false, "qXfer:siginfo:read+"},
    {"qXfer:siginfo:write", write_siginfo, NEEDS_THREAD, true, "qXfer:siginfo:write+"},
    {0},
};
