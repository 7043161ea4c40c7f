#include "target/observe/freeze.h"

#include "base/cleanup.h"
#include "base/clock.h"

#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    RELEASE_SIGNAL = SIGTERM,
    TRANSFER_PATIENCE_MS = 50, /* after which the command does not wait for its tracer */
    REFUSAL_SIZE = 256,
};

static bool keeps(void *context, struct observed_thread *thread)
{
    (void)context;
    return observed_thread_is_halted(thread);
}

static void note_release(void *is_released, const siginfo_t *info)
{
    (void)info;
    *(bool *)is_released = true;
}

static bool attach(struct observer *observer, pid_t pid, const struct stopped_thread *threads, size_t count)
{
    pid_array tids = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = ARRAY_ADD(&tids, threads[i].tid);
    ok = ok && observer_attach(observer, pid, &tids);
    cleanup_free(&tids.items);
    return ok;
}

/* A pipe that we wrote to must end when we do. */
static void close_all_but(int kept)
{
    pid_array fds = {0};
    (void)!proc_list_descriptors(getpid(), &fds);
    for (size_t i = 0; i < fds.count; i++)
        if (fds.items[i] != kept)
            close(fds.items[i]);
    close(STDIN_FILENO);
    free(fds.items);
}

static void send_floats(int channel, struct observer *observer, const struct stopped_thread *threads, size_t count)
{
    float_register_array floats = {0};
    for (size_t i = 0; i < count; i++)
        float_registers_take(observer, threads[i].tid, &floats);
    send(channel, &floats.count, sizeof floats.count, MSG_NOSIGNAL);
    send(channel, floats.items, floats.count * sizeof *floats.items, MSG_NOSIGNAL);
    free(floats.items);
}

/* It sends a refusal, which is empty if there is none, then the threads, then a count of floating-point registers and
 * those, and then what its errand has found. One more byte says that it stays behind. */
static _Noreturn void run_tracer(int channel, const struct freeze *freeze, pid_t parent, pid_t pid,
                                 struct stopped_thread *threads, size_t count)
{
    prctl(PR_SET_NAME, PTRACE_PASSING_TRACER);
    prctl(PR_SET_PDEATHSIG, RELEASE_SIGNAL);
    signal(SIGCHLD, SIG_DFL);
    setsid();
    bool is_released = getppid() != parent;
    struct observer observer;
    observer_init(&observer, (struct observer_client){keeps, NULL, note_release, &is_released});
    sigaddset(&observer.awaited, RELEASE_SIGNAL);
    char refusal[REFUSAL_SIZE] = "";
    if (attach(&observer, pid, threads, count)) {
        observer_halt(&observer, threads, count);
    } else {
        AUTO_BUFFER struct buffer cause = {0};
        ptrace_explain_refusal(observer.refused ? observer.refused : pid, errno, &cause);
        snprintf(refusal, sizeof refusal, "%s", cause.size ? cause.data : "out of memory");
    }
    const struct errand *errand = refusal[0] ? NULL : freeze->errand;
    if (errand) {
        errand->perform(errand->context, threads);
        observer_leave(&observer, 0);
        is_released = true;
    }
    send(channel, refusal, sizeof refusal, MSG_NOSIGNAL);
    send(channel, threads, count * sizeof *threads, MSG_NOSIGNAL);
    if (freeze->wants_floats)
        send_floats(channel, &observer, threads, count);
    if (errand)
        errand->carry(errand->context, threads, (struct courier){channel, true});
    while (!is_released && !observer.error)
        observer_serve(&observer, UINT64_MAX);
    if (!observer_leave(&observer, clock_ns() + (uint64_t)TRANSFER_PATIENCE_MS * NS_PER_MS)) {
        close_all_but(channel);
        send(channel, "", 1, MSG_NOSIGNAL);
        observer_leave(&observer, UINT64_MAX);
    }
    _exit(0);
}

static bool receive(int channel, void *bytes, size_t size)
{
    ssize_t count = 0;
    for (size_t done = 0; done < size; done += (size_t)MAX(count, 0))
        if ((count = read(channel, (char *)bytes + done, size - done)) <= 0 && (count == 0 || errno != EINTR))
            return false;
    return true;
}

bool courier_carry(struct courier courier, void *bytes, size_t size)
{
    return courier.is_sending ? send(courier.channel, bytes, size, MSG_NOSIGNAL) == (ssize_t)size
                              : receive(courier.channel, bytes, size);
}

static bool receive_floats(struct freeze *freeze)
{
    size_t count;
    if (!receive(freeze->channel, &count, sizeof count))
        return false;
    for (struct float_register one; count > 0; count--)
        if (!receive(freeze->channel, &one, sizeof one) || !ARRAY_ADD(&freeze->floats, one))
            return false;
    return true;
}

static bool start_tracer(struct freeze *freeze, pid_t pid, struct stopped_thread *threads, size_t count)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    sigset_t all, usual;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &usual);
    pid_t parent = getpid();
    freeze->tracer = fork();
    if (freeze->tracer == 0) {
        close(ours);
        run_tracer(theirs, freeze, parent, pid, threads, count);
    }
    sigprocmask(SIG_SETMASK, &usual, NULL);
    freeze->channel = freeze->tracer > 0 ? TAKE(ours, -1) : -1;
    return freeze->tracer > 0;
}

bool freeze_begin(struct freeze *freeze, pid_t pid, struct stopped_thread *threads, size_t count,
                  struct buffer *refusal)
{
    if (!start_tracer(freeze, pid, threads, count)) {
        buffer_printf(refusal, "cannot start its tracer: %s", strerror(errno));
        return false;
    }
    char answer[REFUSAL_SIZE];
    bool is_answered = receive(freeze->channel, answer, sizeof answer) &&
                       receive(freeze->channel, threads, count * sizeof *threads) &&
                       (!freeze->wants_floats || receive_floats(freeze));
    if (is_answered && !answer[0] && freeze->errand)
        is_answered = freeze->errand->carry(freeze->errand->context, threads, (struct courier){freeze->channel, false});
    if (is_answered && !answer[0])
        return true;
    buffer_add_string(refusal, is_answered ? answer : "its tracer was killed");
    freeze_end(freeze);
    return false;
}

/* The kernel lets go of a thread that never stopped only when the tracer has gone altogether. */
void freeze_end(struct freeze *freeze)
{
    char stays;
    kill(freeze->tracer, RELEASE_SIGNAL);
    if (!receive(freeze->channel, &stays, 1))
        while (waitpid(freeze->tracer, NULL, 0) < 0 && errno == EINTR)
            continue;
    close(freeze->channel);
    free(freeze->floats.items);
}
