/* blocking [MILLISECONDS]: a thread in each call that can block, named after it.
 *
 * With no argument they wait until a line arrives. Transfers are then served and their bytes checked, and other calls
 * are ended by a handler. With one, only calls that take a timeout are made, and left to it. Either way it prints those
 * whose outcome is not what it would be alone, and then "done". */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <mqueue.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SIZE = 1 << 20,
    EARLY = 10, /* bytes that a receiver finds waiting */
    ANY = 1,    /* in place of a result, for a call that has no timeout */
};

enum channel {
    NOTHING,
    PIPE_OUT,
    STREAM_OUT,
    STREAM_IN,
    DATAGRAMS_IN,
    QUIET_PIPE,
    QUIET_SOCKET,
    FULL_SOCKET,
};

struct call {
    const char *name;
    long (*make)(int fd, char *buffer);
    enum channel channel;
    long on_timeout; /* its result, or an errno below zero */
    int ends[2];
    pthread_t thread;
    char *buffer;
    long result;
    _Atomic bool has_returned;
    bool was_early;
};

static char pattern[SIZE];
static int limit_ms = 1000000, queue, full_queue, semaphores, locked_file, contents;
static struct timespec limit;
static _Atomic bool is_released;
static volatile size_t one = 1;
static pid_t child;

static struct timeval limit_as_timeval(void)
{
    return (struct timeval){limit.tv_sec, limit.tv_nsec / 1000};
}

static int with_timeouts(int fd)
{
    struct timeval value = limit_as_timeval();
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &value, sizeof value);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &value, sizeof value);
    return fd;
}

static int listener(struct sockaddr_in *address)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (bind(fd, (void *)address, sizeof *address) || listen(fd, 0) ||
        getsockname(fd, (void *)address, &(socklen_t){sizeof *address}))
        abort();
    return fd;
}

/* The first connection fills the backlog. */
static long connect_to_full_backlog(int fd)
{
    struct sockaddr_in address;
    int server = listener(&address);
    if (connect(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), (void *)&address, sizeof address) &&
        errno != EINPROGRESS)
        abort();
    poll(&(struct pollfd){server, POLLIN, 0}, 1, -1);
    return connect(fd, (void *)&address, sizeof address);
}

static sigset_t *only(int signal, sigset_t *set)
{
    sigemptyset(set);
    sigaddset(set, signal);
    return set;
}

static int reopened(int fd)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, O_RDWR);
}

static long await_events(void)
{
    unsigned long context = 0, event[8];
    syscall(SYS_io_setup, 1, &context);
    return syscall(SYS_io_getevents, context, 1, 1, event, &limit);
}

static long await_semaphore(void)
{
    sem_t semaphore;
    sem_init(&semaphore, 0, 0);
    return sem_wait(&semaphore);
}

static long await_message(char *buffer)
{
    char name[32];
    snprintf(name, sizeof name, "/blocking-%d", getpid());
    mqd_t messages = mq_open(name, O_RDWR | O_CREAT, 0600, &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = 8});
    mq_unlink(name);
    return mq_receive(messages, buffer, 8, NULL);
}

static long receive_three(int fd, char *buffer)
{
    struct iovec parts[] = {{buffer, EARLY}, {buffer + EARLY, EARLY}, {buffer + 2L * EARLY, EARLY}};
    struct mmsghdr messages[3] = {0};
    for (int i = 0; i < 3; i++)
        messages[i].msg_hdr = (struct msghdr){.msg_iov = &parts[i], .msg_iovlen = 1};
    return recvmmsg(fd, messages, 3, 0, NULL);
}

#define PARTS(base)                                                                       \
    (struct iovec[])                                                                      \
    {                                                                                     \
        {base, 7}, {(base) + 7, 300000}, {(base) + 300007, 0}, {(base) + 300007, 500000}, \
        {                                                                                 \
            (base) + 800007, SIZE - 800007                                                \
        }                                                                                 \
    }
#define MESSAGE(base)                           \
    &(struct msghdr)                            \
    {                                           \
        .msg_iov = PARTS(base), .msg_iovlen = 5 \
    }
#define EVENT             \
    &(struct epoll_event) \
    {                     \
        0                 \
    }
#define NO_SIGNAL only(SIGUSR2, &(sigset_t){0})
#define TAKE_ONE     \
    &(struct sembuf) \
    {                \
        0, -1, 0     \
    }
#define TIMEVAL            \
    (struct timeval[])     \
    {                      \
        limit_as_timeval() \
    }

#define CALLS(X)                                                                                                     \
    X(write, PIPE_OUT, ANY, write(fd, pattern, SIZE))                                                                \
    X(writev, PIPE_OUT, ANY, writev(fd, PARTS(pattern), 5))                                                          \
    X(send, STREAM_OUT, ANY, send(fd, pattern, SIZE, 0))                                                             \
    X(sendmsg, STREAM_OUT, ANY, sendmsg(fd, MESSAGE(pattern), MSG_NOSIGNAL))                                         \
    X(sendfile, STREAM_OUT, ANY, sendfile(fd, contents, &(off_t){0}, SIZE))                                          \
    X(recv_all, STREAM_IN, ANY, recv(fd, buffer, SIZE, MSG_WAITALL))                                                 \
    X(recvmsg_all, STREAM_IN, ANY, recvmsg(fd, MESSAGE(buffer), MSG_WAITALL))                                        \
    X(recvmmsg, DATAGRAMS_IN, ANY, receive_three(fd, buffer))                                                        \
    X(read, QUIET_PIPE, ANY, read(fd, buffer, 1))                                                                    \
    X(readv, QUIET_PIPE, ANY, readv(fd, PARTS(buffer), 5))                                                           \
    X(inotify, NOTHING, ANY, read(inotify_init(), buffer, 1000))                                                     \
    X(waitpid, NOTHING, ANY, waitpid(child, NULL, 0))                                                                \
    X(waitid, NOTHING, ANY, waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED))                                    \
    X(flock, NOTHING, ANY, flock(reopened(locked_file), LOCK_EX))                                                    \
    X(fcntl, NOTHING, ANY, fcntl(reopened(locked_file), F_OFD_SETLKW, &(struct flock){.l_type = F_WRLCK}))           \
    X(mq_receive, NOTHING, ANY, await_message(buffer))                                                               \
    X(sem_wait, NOTHING, ANY, await_semaphore())                                                                     \
    X(accept, NOTHING, ANY, accept(listener(&(struct sockaddr_in){0}), NULL, NULL))                                  \
    X(connect, NOTHING, ANY, connect_to_full_backlog(socket(AF_INET, SOCK_STREAM, 0)))                               \
    X(recv, QUIET_SOCKET, ANY, recv(fd, buffer, 1, 0))                                                               \
    X(pause, NOTHING, ANY, pause())                                                                                  \
    X(sigsuspend, NOTHING, ANY, sigsuspend(NO_SIGNAL))                                                               \
    X(sigwaitinfo, NOTHING, ANY, sigwaitinfo(NO_SIGNAL, NULL))                                                       \
    X(msgrcv, NOTHING, ANY, msgrcv(queue, buffer, 1, 0, 0))                                                          \
    X(msgsnd, NOTHING, ANY, msgsnd(full_queue, (long[1025]){1}, 1000, 0))                                            \
    X(semop, NOTHING, ANY, semop(semaphores, TAKE_ONE, 1))                                                           \
    X(timed_accept, NOTHING, -EAGAIN, accept(with_timeouts(listener(&(struct sockaddr_in){0})), NULL, NULL))         \
    X(timed_connect, NOTHING, -EINPROGRESS, connect_to_full_backlog(with_timeouts(socket(AF_INET, SOCK_STREAM, 0)))) \
    X(timed_recv, QUIET_SOCKET, -EAGAIN, recv(with_timeouts(fd), buffer, 1, 0))                                      \
    X(timed_recvmsg, QUIET_SOCKET, -EAGAIN, recvmsg(with_timeouts(fd), MESSAGE(buffer), 0))                          \
    X(timed_read, QUIET_SOCKET, -EAGAIN, read(with_timeouts(fd), buffer, 1))                                         \
    X(timed_send, FULL_SOCKET, -EAGAIN, send(with_timeouts(fd), pattern, SIZE, 0))                                   \
    X(sigtimedwait, NOTHING, -EAGAIN, sigtimedwait(NO_SIGNAL, NULL, &limit))                                         \
    X(semtimedop, NOTHING, -EAGAIN, semtimedop(semaphores, TAKE_ONE, 1, &limit))                                     \
    X(futex, NOTHING, -ETIMEDOUT, syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, &limit))                      \
    X(epoll_wait, NOTHING, 0, epoll_wait(epoll_create1(0), EVENT, 1, limit_ms))                                      \
    X(epoll_pwait, NOTHING, 0, epoll_pwait(epoll_create1(0), EVENT, 1, limit_ms, NO_SIGNAL))                         \
    X(poll, NOTHING, 0, poll(NULL, 0, limit_ms))                                                                     \
    X(ppoll, NOTHING, 0, ppoll(NULL, 0, &limit, NO_SIGNAL))                                                          \
    X(select, NOTHING, 0, select(0, NULL, NULL, NULL, TIMEVAL))                                                      \
    X(pselect, NOTHING, 0, pselect(0, NULL, NULL, NULL, &limit, NO_SIGNAL))                                          \
    X(io_getevents, NOTHING, 0, await_events())                                                                      \
    X(nanosleep, NOTHING, 0, nanosleep(&limit, NULL))                                                                \
    X(clock_sleep, NOTHING, 0, -((errno = clock_nanosleep(CLOCK_MONOTONIC, 0, &limit, NULL)) != 0))

/* Only its frame pointer leads out of a frame of varying size. */
#ifdef VARYING_FRAMES
#define FRAME_SIZE one
#else
#define FRAME_SIZE 1
#endif

#define DEFINE(name, channel, on_timeout, expression) \
    static long in_##name(int fd, char *buffer)       \
    {                                                 \
        volatile char room[FRAME_SIZE];               \
        room[0] = (char)(fd + *buffer);               \
        long result = expression;                     \
        return result + room[0] * 0L;                 \
    }
CALLS(DEFINE)

#define ROW(name, channel_, on_timeout_, expression) {#name, in_##name, channel_, .on_timeout = on_timeout_},
static struct call calls[] = {CALLS(ROW)};

static long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void *make_call(void *context)
{
    struct call *call = context;
    long start = now_ms(), result = call->make(call->ends[0], call->buffer);
    call->result = result < 0 ? -errno : result;
    call->was_early = !is_released && now_ms() - start < limit_ms - 20; /* a socket's timeout is in whole ticks */
    call->has_returned = true;
    if (call->channel == PIPE_OUT || call->channel == STREAM_OUT)
        close(call->ends[0]);
    while (!is_released)
        poll(NULL, 0, 10);
    return NULL;
}

static void begin(struct call *call)
{
    int *ends = call->ends;
    if (call->channel == PIPE_OUT || call->channel == QUIET_PIPE
            ? pipe(ends)
            : socketpair(AF_UNIX, call->channel == DATAGRAMS_IN ? SOCK_DGRAM : SOCK_STREAM, 0, ends))
        abort();
    if (call->channel == PIPE_OUT)
        memcpy(ends, (int[]){ends[1], ends[0]}, sizeof call->ends);
    if (call->channel == STREAM_IN || call->channel == DATAGRAMS_IN)
        send(ends[1], pattern, EARLY, 0);
    while (call->channel == FULL_SOCKET && send(ends[0], pattern, SIZE, MSG_DONTWAIT) > 0)
        continue;
    call->buffer = calloc(1, 2L * SIZE);
    pthread_create(&call->thread, NULL, make_call, call);
    pthread_setname_np(call->thread, call->name);
}

/* Gives the result that the call should have. */
static long serve(struct call *call, long *moved)
{
    *moved = SIZE;
    switch (call->channel) {
    case PIPE_OUT:
    case STREAM_OUT:
        *moved = 0;
        for (long count; (count = read(call->ends[1], call->buffer + *moved, 2L * SIZE - *moved)) > 0;)
            *moved += count;
        return SIZE;
    case STREAM_IN:
        for (long sent = EARLY; sent < SIZE && !call->has_returned;) {
            long count = send(call->ends[1], pattern + sent, SIZE - sent, MSG_DONTWAIT);
            sent += count > 0 ? count : poll(NULL, 0, 1);
        }
        return SIZE;
    case DATAGRAMS_IN:
        for (*moved = EARLY; *moved < 3L * EARLY; *moved += EARLY)
            send(call->ends[1], pattern + *moved, EARLY, 0);
        return 3;
    default:
        for (*moved = 0; !call->has_returned; poll(NULL, 0, 1))
            pthread_kill(call->thread, SIGUSR1);
        return -EINTR;
    }
}

static void do_nothing(int signal)
{
    (void)signal;
}

static void prepare(void)
{
    for (size_t i = 0; i < SIZE; i++)
        pattern[i] = (char)(i * 2654435761U >> 13);
    int lifeline[2];
    if (pipe(lifeline))
        abort();
    queue = msgget(IPC_PRIVATE, 0600);
    full_queue = msgget(IPC_PRIVATE, 0600);
    semaphores = semget(IPC_PRIVATE, 1, 0600);
    /* The child is there to be waited for, and removes what would outlive us. */
    if ((child = fork()) == 0) {
        close(lifeline[1]);
        setsid();
        _exit((int)read(lifeline[0], pattern, 1) + msgctl(queue, IPC_RMID, NULL) + msgctl(full_queue, IPC_RMID, NULL) +
              semctl(semaphores, 0, IPC_RMID));
    }
    while (msgsnd(full_queue, (long[1025]){1}, 1000, IPC_NOWAIT) == 0)
        continue;
    locked_file = contents = memfd_create("contents", 0);
    if (write(contents, pattern, SIZE) != SIZE || flock(locked_file, LOCK_EX) ||
        fcntl(locked_file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}))
        abort();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing}, NULL);
}

int main(int argc, char **argv)
{
    bool times_out = argc > 1;
    limit_ms = times_out ? (int)strtol(argv[1], NULL, 10) : limit_ms;
    limit = (struct timespec){limit_ms / 1000, limit_ms % 1000 * 1000000L};
    prepare();
    struct call *end = calls + sizeof calls / sizeof *calls;
    for (struct call *call = calls; call < end; call++)
        if (!times_out || call->on_timeout != ANY)
            begin(call);
    printf("ready %d\n", getpid());
    fflush(stdout);
    for (struct call *call = calls; times_out && call < end; call++)
        while (call->buffer && !call->has_returned)
            poll(NULL, 0, 10);
    is_released = times_out || getchar() != EOF;
    for (struct call *call = calls; call < end; call++) {
        if (!call->buffer)
            continue;
        long moved = 0, expected = times_out ? call->on_timeout : serve(call, &moved);
        pthread_join(call->thread, NULL);
        if (call->result != expected || call->was_early || moved > SIZE || memcmp(call->buffer, pattern, moved) != 0)
            printf("%s gave %ld%s for %ld, and moved %ld\n", call->name, call->result, call->was_early ? " early" : "",
                   expected, moved);
    }
    puts("done");
    return 0;
}
