#include "target/linux/cut_call.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "target/linux/descriptor.h"
#include "target/linux/memory.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

enum {
    TRANSFER_LIMIT = 0x7ffff000, /* the kernel moves no more in one call */
    VECTOR_LIMIT = 1024,
    MEMORY_DEVICES = 1, /* the major number of /dev/zero and /dev/urandom, whose reads are whole */
    LONGEST_TIMEOUT_S = 1 << 30,
    /* A second call would change what these mean. The last two are MSG_ZEROCOPY and MSG_FASTOPEN. */
    ONE_CALL_FLAGS = MSG_DONTWAIT | MSG_OOB | MSG_PEEK | MSG_ERRQUEUE | 0x4000000 | 0x20000000,
};

/* Words of a struct msghdr, and the size of a struct mmsghdr. */
enum {
    MESSAGE_VECTOR = 2,
    MESSAGE_VECTOR_COUNT,
    MESSAGE_CONTROL,
    MESSAGE_ENTRY_WORDS = 8,
};

static size_t load(void *context, uint64_t address, void *bytes, size_t size)
{
    const struct cut_call *cut = context;
    return tracee_memory_load(&(struct tracee_memory){cut->tid, -1}, address, bytes, size) ? size : 0;
}

/* Member `index` of an array or structure of integers; 0 if it cannot be read. */
static uint64_t member(const struct cut_call *cut, uint64_t address, uint64_t index, unsigned size)
{
    const struct unspool_memory memory = {load, (void *)cut};
    uint64_t value;
    return memory_read_integer(&memory, cut->arch, address + index * size, size, &value) ? value : 0;
}

static uint64_t word(const struct cut_call *cut, uint64_t address, uint64_t index)
{
    return member(cut, address, index, cut->arch->address_size);
}

struct cut_call cut_call_decode(pid_t tid, const struct unspool_arch *arch, uint64_t number, const uint64_t *arguments)
{
    struct cut_call cut = {.tid = tid, .arch = arch};
    cut.call = linux_call_decode(arch, &(struct unspool_memory){load, &cut}, number, arguments);
    return cut;
}

static int descriptor_of(const struct cut_call *cut)
{
    return (int)cut->call.arguments[0];
}

/* False for a descriptor that does not block, too. */
static bool describe_blocking_file(const struct cut_call *cut, struct stat *file)
{
    int flags;
    return descriptor_describe(cut->tid, descriptor_of(cut), file, &flags) && !(flags & O_NONBLOCK);
}

static bool socket_option(const struct cut_call *cut, int option, void *value, socklen_t size)
{
    struct stat file;
    AUTO_CLOSE int copy = describe_blocking_file(cut, &file) && S_ISSOCK(file.st_mode)
                              ? descriptor_copy(cut->tid, descriptor_of(cut))
                              : -1;
    return copy >= 0 && getsockopt(copy, SOL_SOCKET, option, value, &size) == 0;
}

static bool is_stream(const struct cut_call *cut, bool wanted)
{
    int type;
    return socket_option(cut, SO_TYPE, &type, sizeof type) && (type == SOCK_STREAM) == wanted;
}

static uint64_t flags_of(const struct linux_call *call)
{
    return call->arguments[call->kind == CALL_SENDMSG || call->kind == CALL_RECVMSG ? 2 : 3];
}

/* Whether only a signal, an error or a timeout makes the call return before it has moved everything. */
static bool waits_for_all(const struct cut_call *cut)
{
    const struct linux_call *call = &cut->call;
    uint64_t flags = flags_of(call);
    struct stat file;
    if (call->kind == CALL_GETRANDOM)
        return true;
    if (!describe_blocking_file(cut, &file))
        return false;
    switch (call->kind) {
    case CALL_READ:
    case CALL_READV:
        return S_ISCHR(file.st_mode) && major(file.st_rdev) == MEMORY_DEVICES;
    case CALL_WRITE:
    case CALL_WRITEV:
        return S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode) || S_ISCHR(file.st_mode);
    case CALL_SENDFILE:
        return !S_ISFIFO(file.st_mode);
    case CALL_RECVMSG:
    case CALL_RECV:
        /* Descriptors that arrive end a read of their own accord. */
        return (flags & (ONE_CALL_FLAGS | MSG_WAITALL)) == MSG_WAITALL && is_stream(cut, true) &&
               (call->kind == CALL_RECV || !word(cut, call->arguments[1], MESSAGE_CONTROL));
    case CALL_SENDMMSG:
    case CALL_RECVMMSG:
        return !(flags & (ONE_CALL_FLAGS | MSG_WAITFORONE)) && is_stream(cut, false);
    default:
        return !(flags & ONE_CALL_FLAGS);
    }
}

/* A vector lies in the program's memory, which is not ours to change, so the part that was begun goes by itself. */
static bool remainder_of_vector(const struct cut_call *cut, enum linux_call_kind plain, uint64_t done,
                                struct linux_call *next)
{
    const uint64_t *given = cut->call.arguments;
    bool is_message = plain == CALL_SEND || plain == CALL_RECV;
    uint64_t vector = is_message ? word(cut, given[1], MESSAGE_VECTOR) : given[1];
    uint64_t count = is_message ? word(cut, given[1], MESSAGE_VECTOR_COUNT) : given[2];
    for (uint64_t i = 0, size; i < MIN(count, VECTOR_LIMIT); i++, done -= size) {
        size = word(cut, vector, 2 * i + 1);
        if (done >= size)
            continue;
        if (done == 0 && !is_message)
            *next = (struct linux_call){cut->call.kind,
                                        .arguments = {given[0], vector + 2 * i * cut->arch->address_size, count - i}};
        else
            *next = (struct linux_call){plain, .arguments = {given[0], word(cut, vector, 2 * i) + done, size - done,
                                                             is_message ? given[2] : 0}};
        return true;
    }
    return false;
}

/* Moves the argument `data` on by `step` bytes, and takes `done` from the argument `count`. */
static bool advance(struct linux_call *call, unsigned data, uint64_t step, unsigned count, uint64_t done)
{
    bool is_short = done < call->arguments[count];
    call->arguments[data] += step;
    call->arguments[count] -= done;
    return is_short;
}

static bool find_remainder(const struct cut_call *cut, uint64_t done, struct linux_call *next)
{
    *next = cut->call;
    switch (cut->call.kind) {
    case CALL_SEND:
    case CALL_RECV:
        next->arguments[4] = next->arguments[5] = 0; /* the peer's address */
        return advance(next, 1, done, 2, done);
    case CALL_READ:
    case CALL_WRITE:
        return advance(next, 1, done, 2, done);
    case CALL_GETRANDOM:
        return advance(next, 0, done, 1, done);
    case CALL_SENDFILE:
        return advance(next, 0, 0, 3, done);
    case CALL_SENDMMSG:
    case CALL_RECVMMSG:
        return done < VECTOR_LIMIT && advance(next, 1, done * MESSAGE_ENTRY_WORDS * cut->arch->address_size, 2, done);
    case CALL_READV:
        return remainder_of_vector(cut, CALL_READ, done, next);
    case CALL_WRITEV:
        return remainder_of_vector(cut, CALL_WRITE, done, next);
    case CALL_SENDMSG:
        return remainder_of_vector(cut, CALL_SEND, done, next);
    case CALL_RECVMSG:
        return remainder_of_vector(cut, CALL_RECV, done, next);
    default:
        return false;
    }
}

bool cut_call_remainder(const struct cut_call *cut, uint64_t done, struct linux_call *next)
{
    return done < TRANSFER_LIMIT && find_remainder(cut, done, next) && waits_for_all(cut);
}

static struct call_timeout timeout_of(uint64_t seconds, uint64_t ns, int64_t result)
{
    return (struct call_timeout){seconds < LONGEST_TIMEOUT_S ? seconds * NS_PER_SECOND + ns : 0, result};
}

static struct call_timeout timespec_at(const struct cut_call *cut, uint64_t address, int64_t result)
{
    unsigned size = cut->call.time_size;
    return timeout_of(member(cut, address, 0, size), (uint32_t)member(cut, address, 1, size), result);
}

static struct call_timeout socket_timeout(const struct cut_call *cut, int option, int64_t result)
{
    struct timeval limit;
    return socket_option(cut, option, &limit, sizeof limit)
               ? timeout_of((uint64_t)limit.tv_sec, (uint64_t)limit.tv_usec * 1000, result)
               : (struct call_timeout){0};
}

/* io_uring_enter(fd, to_submit, min_complete, flags, argument, size) */
static struct call_timeout ring_timeout(const struct cut_call *cut)
{
    enum {
        GETS_EVENTS = 1,
        EXTENDED_ARGUMENT = 8,
        LATER_TIME_FLAGS = 32 | 64, /* an absolute time, or an argument that was registered */
        TIME_MEMBER = 2,
    };
    const uint64_t *given = cut->call.arguments;
    return (given[3] & (GETS_EVENTS | EXTENDED_ARGUMENT | LATER_TIME_FLAGS)) == (GETS_EVENTS | EXTENDED_ARGUMENT)
               ? timespec_at(cut, member(cut, given[4], TIME_MEMBER, 8), -ETIME)
               : (struct call_timeout){0};
}

struct call_timeout cut_call_timeout(const struct cut_call *cut)
{
    const uint64_t *given = cut->call.arguments;
    int domain = 0;
    switch (cut->call.kind) {
    case CALL_EPOLL_WAIT:
        return timeout_of(0, (uint64_t)MAX((int)given[3], 0) * NS_PER_MS, 0);
    case CALL_EPOLL_PWAIT2:
        return timespec_at(cut, given[3], 0);
    case CALL_IO_GETEVENTS:
        return timespec_at(cut, given[4], 0);
    case CALL_IO_URING_ENTER:
        return ring_timeout(cut);
    case CALL_SIGTIMEDWAIT:
        return timespec_at(cut, given[2], -EAGAIN);
    case CALL_SEMTIMEDOP:
        return timespec_at(cut, given[3], -EAGAIN);
    case CALL_CONNECT:
        socket_option(cut, SO_DOMAIN, &domain, sizeof domain);
        return socket_timeout(cut, SO_SNDTIMEO, domain == AF_UNIX ? -EAGAIN : -EINPROGRESS);
    case CALL_ACCEPT:
    case CALL_READ:
    case CALL_READV:
    case CALL_RECV:
    case CALL_RECVMSG:
    case CALL_RECVMMSG:
        return socket_timeout(cut, SO_RCVTIMEO, -EAGAIN);
    case CALL_WRITE:
    case CALL_WRITEV:
    case CALL_SENDFILE:
    case CALL_SEND:
    case CALL_SENDMSG:
    case CALL_SENDMMSG:
        return socket_timeout(cut, SO_SNDTIMEO, -EAGAIN);
    default:
        return (struct call_timeout){0};
    }
}
