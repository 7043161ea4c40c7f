/* What a system call may do to watched pages. One that is not described here may do anything. */
#include "target/debug/pages/watch.h"

#include "arch/linux_calls.h"
#include "base/cleanup.h"
#include "target/inspect.h"
#include "target/linux/descriptor.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/socket.h>
#include <termios.h>

enum {
    STRUCTURE_REACH = 256, /* no structure that these calls take by itself is larger */
    VECTOR_LIMIT = 1024,
    DESCRIPTOR_LIMIT = 1 << 20,
    POLL_ENTRY_SIZE = 8,
};

enum layout {
    UNKNOWN,
    PLAIN,
    BYTES, /* the result counts them, here and in the next two */
    VECTOR,
    MESSAGE,
};

#define ARGUMENT(index) (1U << (index))

static const struct shape {
    uint8_t layout;
    bool fills;
    uint8_t blocked;    /* enum blocked_call */
    uint8_t structures; /* a mask of arguments */
    uint8_t array;      /* this argument, whose count is the next, */
    uint8_t item_size;  /* unless this is 0 */
} shapes[CALL_RESTART + 1] = {
    [CALL_READ] = {BYTES, true, BLOCKED_IS_CUT, 0, 1, 1},
    [CALL_WRITE] = {BYTES, false, BLOCKED_STAYS, 0, 1, 1},
    [CALL_READV] = {VECTOR, true, BLOCKED_IS_CUT, 0, 0, 0},
    [CALL_WRITEV] = {VECTOR, false, BLOCKED_STAYS, 0, 0, 0},
    [CALL_PREAD] = {BYTES, true, BLOCKED_IS_CUT, 0, 1, 1},
    [CALL_PWRITE] = {BYTES, false, BLOCKED_STAYS, 0, 1, 1},
    [CALL_CLOSE] = {PLAIN, false, BLOCKED_STAYS, 0, 0, 0},
    [CALL_FCNTL] = {PLAIN, true, BLOCKED_IS_DONE, ARGUMENT(2), 0, 0},
    [CALL_FLOCK] = {PLAIN, false, BLOCKED_STAYS, 0, 0, 0},
    [CALL_FSYNC] = {PLAIN, false, BLOCKED_STAYS, 0, 0, 0},
    [CALL_SENDFILE] = {PLAIN, true, BLOCKED_STAYS, ARGUMENT(2), 0, 0},
    [CALL_SPLICE] = {PLAIN, true, BLOCKED_STAYS, ARGUMENT(1) | ARGUMENT(3), 0, 0},
    [CALL_ACCEPT] = {PLAIN, true, BLOCKED_IS_CUT, ARGUMENT(1) | ARGUMENT(2), 0, 0},
    [CALL_CONNECT] = {PLAIN, false, BLOCKED_IS_DONE, ARGUMENT(1), 0, 0},
    [CALL_SEND] = {BYTES, false, BLOCKED_STAYS, ARGUMENT(4), 1, 1},
    [CALL_RECV] = {BYTES, true, BLOCKED_IS_CUT, ARGUMENT(4) | ARGUMENT(5), 1, 1},
    [CALL_SENDMSG] = {MESSAGE, false, BLOCKED_STAYS, ARGUMENT(1), 0, 0},
    [CALL_RECVMSG] = {MESSAGE, true, BLOCKED_IS_CUT, ARGUMENT(1), 0, 0},
    [CALL_OPEN] = {PLAIN, false, BLOCKED_IS_DONE, ARGUMENT(0), 0, 0},
    [CALL_OPENAT] = {PLAIN, false, BLOCKED_IS_DONE, ARGUMENT(1), 0, 0},
    [CALL_GETRANDOM] = {BYTES, true, BLOCKED_STAYS, 0, 0, 1},
    [CALL_POLL] = {PLAIN, true, BLOCKED_IS_CUT, ARGUMENT(2) | ARGUMENT(3), 0, POLL_ENTRY_SIZE},
    [CALL_SELECT] = {PLAIN, true, BLOCKED_IS_CUT, 0x3e, 0, 0},
    [CALL_EPOLL_WAIT] = {PLAIN, true, BLOCKED_IS_CUT, ARGUMENT(4), 1, 16},
    [CALL_EPOLL_PWAIT2] = {PLAIN, true, BLOCKED_IS_CUT, ARGUMENT(3) | ARGUMENT(4), 1, 16},
    [CALL_NANOSLEEP] = {PLAIN, true, BLOCKED_IS_CUT, 0x0f, 0, 0},
    [CALL_PAUSE] = {PLAIN, false, BLOCKED_STAYS, 0, 0, 0},
    [CALL_SIGSUSPEND] = {PLAIN, false, BLOCKED_IS_DONE, ARGUMENT(0), 0, 0},
    [CALL_SIGTIMEDWAIT] = {PLAIN, true, BLOCKED_IS_CUT, 0x07, 0, 0},
    [CALL_FUTEX] = {PLAIN, true, BLOCKED_IS_CUT, ARGUMENT(0) | ARGUMENT(3) | ARGUMENT(4), 0, 0},
    [CALL_WAITPID] = {PLAIN, true, BLOCKED_IS_CUT, ARGUMENT(1) | ARGUMENT(3), 0, 0},
    [CALL_WAITID] = {PLAIN, true, BLOCKED_IS_CUT, ARGUMENT(2) | ARGUMENT(4), 0, 0},
    [CALL_MSGRCV] = {PLAIN, true, BLOCKED_IS_CUT, ARGUMENT(1), 1, 2}, /* twice the text, for the type before it */
    [CALL_MSGSND] = {PLAIN, false, BLOCKED_IS_DONE, ARGUMENT(1), 1, 2},
    [CALL_SEMOP] = {PLAIN, false, BLOCKED_IS_DONE, 0, 1, 6},
    [CALL_SEMTIMEDOP] = {PLAIN, false, BLOCKED_IS_DONE, ARGUMENT(3), 1, 6},
    [CALL_MQ_SEND] = {PLAIN, false, BLOCKED_IS_DONE, ARGUMENT(4), 1, 1},
    [CALL_MQ_RECEIVE] = {BYTES, true, BLOCKED_IS_CUT, ARGUMENT(3) | ARGUMENT(4), 1, 1},
    [CALL_RESTART] = {PLAIN, true, BLOCKED_IS_CUT, 0x0f, 0, 0}, /* of a sleep, a futex or a poll, with its arguments */
};

struct reader {
    struct process *process;
    struct page_call call;
    uint64_t transferred;
};

static uint64_t word(const struct reader *reader, uint64_t address, uint64_t index)
{
    const struct unspool_arch *arch = reader->process->cpu.arch;
    struct unspool_memory memory = process_memory(reader->process);
    uint64_t value;
    address = without_tag(address) + index * arch->address_size;
    return memory_read_integer(&memory, arch, address, arch->address_size, &value) ? value : 0;
}

static struct range extent(uint64_t address, uint64_t size)
{
    address = without_tag(address);
    return (struct range){address, size > UINT64_MAX - address ? UINT64_MAX : address + size};
}

static void touch(struct reader *reader, uint64_t address, uint64_t size, bool writes)
{
    struct page_call *call = &reader->call;
    FOR_EACH_POINT (point, watch_of(reader->process)) {
        if (range_is_empty(range_overlap(pages_around(point->range), extent(address, size))))
            continue;
        call->reads = true;
        call->needs_pages |= writes || point->kind != POINT_WRITE;
        call->may_change_point |= writes && !range_is_empty(range_overlap(point->range, extent(address, size)));
    }
}

static void transfer(struct reader *reader, uint64_t address, uint64_t size, bool writes)
{
    struct page_hit hit = points_hit_by(watch_of(reader->process), extent(address, size), writes);
    touch(reader, address, size, writes);
    if (hit.kind && !reader->call.hit.kind) {
        reader->call.hit = hit;
        reader->call.count_to_it = reader->transferred + (hit.address - without_tag(address));
    }
    reader->transferred += size;
}

static void transfer_vector(struct reader *reader, uint64_t vector, uint64_t count, bool writes)
{
    count = count <= VECTOR_LIMIT ? count : 0;
    touch(reader, vector, 2 * count * reader->process->cpu.arch->address_size, false);
    for (uint64_t i = 0; i < count; i++)
        transfer(reader, word(reader, vector, 2 * i), word(reader, vector, 2 * i + 1), writes);
}

/* The words of a struct msghdr are a name, a vector and control data, each with its size. */
static void transfer_message(struct reader *reader, uint64_t message, bool writes)
{
    touch(reader, word(reader, message, 0), STRUCTURE_REACH, writes);
    transfer_vector(reader, word(reader, message, 2), word(reader, message, 3), writes);
    touch(reader, word(reader, message, 4), word(reader, message, 5), writes);
}

/* The kernel wants to be able to write even to a shared futex that it only reads. */
static struct shape shape_of_futex(struct shape shape, uint64_t operation)
{
    int command = (int)operation & FUTEX_CMD_MASK;
    bool waits = command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET;
    if (waits || command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET)
        return (struct shape){PLAIN,
                              !(operation & FUTEX_PRIVATE_FLAG),
                              BLOCKED_IS_DONE,
                              (uint8_t)(ARGUMENT(0) | (waits ? ARGUMENT(3) : 0)),
                              0,
                              0};
    return shape;
}

static struct shape shape_of(const struct unspool_arch *arch, const struct linux_call *call, uint64_t number)
{
    struct shape shape = call->kind < COUNT_OF(shapes) ? shapes[call->kind] : shapes[CALL_OTHER];
    const uint64_t *arguments = call->arguments;
    switch (call->kind) {
    case CALL_PREAD:
    case CALL_PWRITE:
        shape.layout = number == (uint64_t)linux_call_number(arch, call->kind) ? BYTES : VECTOR;
        return call->was_carried ? shapes[CALL_OTHER] : shape;
    case CALL_RECV:
    case CALL_RECVMSG:
        shape.blocked = arguments[call->kind == CALL_RECV ? 3 : 2] & MSG_WAITALL ? BLOCKED_STAYS : BLOCKED_IS_CUT;
        return shape;
    case CALL_FUTEX:
        return shape_of_futex(shape, arguments[1]);
    case CALL_RESTART:
        shape.item_size = arguments[1] <= DESCRIPTOR_LIMIT ? POLL_ENTRY_SIZE : 0;
        return shape;
    case CALL_SELECT: /* the oldest takes its arguments in a structure */
        return (uint32_t)arguments[0] <= DESCRIPTOR_LIMIT ? shape : shapes[CALL_OTHER];
    case CALL_MSGRCV:
        return call->was_carried ? shapes[CALL_OTHER] : shape;
    default:
        return shape;
    }
}

static void read_shape(struct reader *reader, const struct linux_call *call, struct shape shape)
{
    const uint64_t *arguments = call->arguments;
    uint64_t reach = call->kind == CALL_SELECT ? STRUCTURE_REACH + (uint32_t)arguments[0] / 8
                     : call->kind == CALL_OPEN || call->kind == CALL_OPENAT ? PATH_MAX
                                                                            : STRUCTURE_REACH;
    FOR_EACH_BIT (index, shape.structures)
        touch(reader, arguments[index], reach, shape.fills);
    if (call->kind == CALL_SELECT)
        touch(reader, word(reader, arguments[5], 0), STRUCTURE_REACH, false);
    if (shape.layout == VECTOR)
        transfer_vector(reader, arguments[1], arguments[2], shape.fills);
    else if (shape.layout == MESSAGE)
        transfer_message(reader, arguments[1], shape.fills);
    else if (shape.layout == BYTES)
        transfer(reader, arguments[shape.array], arguments[shape.array + 1], shape.fills);
    else
        touch(reader, arguments[shape.array], (uint64_t)shape.item_size * (uint32_t)arguments[shape.array + 1],
              shape.fills);
}

struct page_call page_call_unknown(void)
{
    return (struct page_call){.reads = true,
                              .needs_pages = true,
                              .may_change_point = true,
                              .may_remap = true,
                              .may_set_handler = true,
                              .file = -1};
}

struct page_call page_call_read(struct thread *thread)
{
    struct process *process = thread->process;
    const struct unspool_arch *arch = process->cpu.arch;
    struct unspool_memory memory = process_memory(process);
    struct proc_call made;
    struct reader reader = {process, page_call_unknown(), 0};
    if (!proc_read_call(lwp(thread), &made) || !made.in_call)
        return reader.call;
    for (size_t i = 0; i < COUNT_OF(made.arguments); i++)
        made.arguments[i] = arch_wrap(arch, made.arguments[i]);
    struct linux_call call = linux_call_decode(arch, &memory, made.number, made.arguments);
    struct shape shape = shape_of(arch, &call, made.number);
    watch_of(process)->uses_io_uring |= call.kind == CALL_IO_URING_ENTER;
    if (shape.layout == UNKNOWN) {
        reader.call.may_remap =
            call.was_carried || (call.kind >= CALL_FIRST_ON_MEMORY && call.kind <= CALL_LAST_ON_MEMORY);
        reader.call.may_set_handler = (uint32_t)call.arguments[0] == SIGSEGV;
        return reader.call;
    }
    bool reads_file = call.kind == CALL_READ || call.kind == CALL_READV || call.kind == CALL_PREAD;
    reader.call = (struct page_call){.blocked = shape.blocked, .file = reads_file ? (int)call.arguments[0] : -1};
    if (call.was_carried)
        touch(&reader, made.arguments[1], STRUCTURE_REACH, false);
    read_shape(&reader, &call, shape);
    return reader.call;
}

/* A device may have a timer of its own, which would start again at each cut. A terminal says whether it has. */
bool page_call_can_be_cut(const struct thread *thread)
{
    const struct page_turn *turn = turn_of(thread);
    struct stat file;
    struct termios settings;
    int flags;
    if (turn->call.blocked != BLOCKED_IS_CUT || turn->how == TRACEE_STEP)
        return false;
    if (turn->call.file < 0 ||
        (descriptor_describe(lwp(thread), turn->call.file, &file, &flags) && !S_ISCHR(file.st_mode)))
        return true;
    AUTO_CLOSE int copy = descriptor_copy(lwp(thread), turn->call.file);
    return copy >= 0 && tcgetattr(copy, &settings) == 0 &&
           (settings.c_lflag & ICANON || (settings.c_cc[VTIME] == 0 && settings.c_cc[VMIN] <= 1));
}
