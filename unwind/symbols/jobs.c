/* libdwarf is not hardened against hostile files, so it can be run where a crash or an endless loop costs little. */
#include "unwind/symbols/jobs.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

enum {
    CPU_SECONDS_BASE = 5,
    BYTES_PER_CPU_SECOND = 4 << 20,
    QUESTIONS_PER_CPU_SECOND = 100,
    MEMORY_BASE = 512 << 20,
    MEMORY_PER_BYTE = 4,
    ANSWER_SIZE_LIMIT = 1 << 30,
    STATM_DATA_FIELD = 6,
    READ_LIMIT = 4096, /* of the target's memory, for one message */
};

/* What the child says. Only a read is answered, with a count and that many bytes. */
struct message {
    enum {
        MESSAGE_ANSWERS,
        MESSAGE_DONE, /* with the last answers */
        MESSAGE_READ,
    } kind;
    uint32_t size;  /* of the answers that follow, or of the read */
    uint64_t value; /* the job's status, or the address */
};

void answers_add_number(struct answers *answers, size_t size, uint64_t value)
{
    char *room = buffer_extend(&answers->bytes, size);
    if (room)
        bytes_store(room, size, false, value);
}

void answers_add_string(struct answers *answers, const char *text)
{
    buffer_add(&answers->bytes, text ? text : "", text ? strlen(text) + 1 : 1);
}

const char *answers_take_string(struct cursor *cursor)
{
    const char *text = cursor_string(cursor);
    return *text ? text : NULL;
}

static bool transfer(int fd, void *bytes, size_t size, bool is_sent)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = is_sent ? send(fd, (char *)bytes + done, size - done, MSG_NOSIGNAL)
                                : recv(fd, (char *)bytes + done, size - done, 0);
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        done += (size_t)MAX(count, 0);
    }
    return true;
}

static void tell_parent(int fd, struct message message)
{
    if (!transfer(fd, &message, sizeof message, true))
        _exit(EXIT_FAILURE);
}

/* With one call, which wakes the parent once. */
static void send_answers(struct answers *answers, struct message message)
{
    struct buffer *bytes = &answers->bytes;
    message.size = bytes->failed ? 0 : (uint32_t)MIN(bytes->size, UINT32_MAX);
    struct iovec parts[] = {{&message, sizeof message}, {bytes->data, message.size}};
    ssize_t count = sendmsg(answers->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
    size_t sent = (size_t)count - sizeof message;
    if (count < (ssize_t)sizeof message ||
        (sent < message.size && !transfer(answers->fd, bytes->data + sent, message.size - sent, true)))
        _exit(EXIT_FAILURE);
    buffer_truncate(bytes, 0);
}

void answers_flush(struct answers *answers)
{
    if (answers->fd >= 0 && !answers->bytes.failed && answers->bytes.size > 0)
        send_answers(answers, (struct message){.kind = MESSAGE_ANSWERS});
}

/* The parent may be the only process that is allowed to read the target, or that knows the state of a link to it. */
static size_t read_through_parent(void *context, uint64_t address, void *buffer, size_t size)
{
    int fd = ((const struct answers *)context)->fd;
    size_t done = 0;
    for (uint32_t count = READ_LIMIT; count == READ_LIMIT && done < size; done += count) {
        tell_parent(fd, (struct message){MESSAGE_READ, (uint32_t)MIN(size - done, READ_LIMIT), address + done});
        if (!transfer(fd, &count, sizeof count, false) || !transfer(fd, (char *)buffer + done, count, false))
            _exit(EXIT_FAILURE);
    }
    return done;
}

/* What RLIMIT_DATA counts, which includes room that was never touched; 0 if /proc does not say. */
static uint64_t data_size(void)
{
    char text[128] = "", *field = text;
    AUTO_CLOSE int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, text, sizeof text - 1) < 0)
        return 0;
    uint64_t pages = 0;
    for (int i = 0; i < STATM_DATA_FIELD; i++)
        pages = strtoull(field, &field, 10);
    return pages * (uint64_t)sysconf(_SC_PAGESIZE);
}

static void confine(uint64_t dwarf_size)
{
    uint64_t inherited = data_size(), allowed = inherited + MEMORY_BASE + MEMORY_PER_BYTE * dwarf_size;
    struct rlimit limit;
    if (inherited > 0 && getrlimit(RLIMIT_DATA, &limit) == 0 && allowed < limit.rlim_cur)
        setrlimit(RLIMIT_DATA, &(struct rlimit){allowed, allowed});
    /* A core of ours would be unwelcome anywhere, and in core_pattern it would start us again. */
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    static const int endings[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGPROF};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        signal(endings[i], SIG_DFL);
        sigaddset(&set, endings[i]);
    }
    sigprocmask(SIG_UNBLOCK, &set, NULL);

    /* Some versions of libdwarf print debugging lines. */
    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
}

static enum status run_one(const struct dwarf_jobs *jobs, size_t job, struct answers *answers)
{
    enum status status = jobs->run(jobs->context, job, answers);
    return answers->bytes.failed ? STATUS_NO_MEMORY : status;
}

static _Noreturn void work_as_child(const struct dwarf_jobs *jobs, size_t first, int fd)
{
    struct answers answers = {.memory = {read_through_parent, &answers}, .fd = fcntl(fd, F_DUPFD, STDERR_FILENO + 1)};
    confine(jobs->total_size);
    jobs->begin_child(jobs->context);
    for (size_t job = first, questions; job < jobs->count; job++) {
        uint64_t size = jobs->weigh(jobs->context, job, &questions);
        uint64_t seconds = CPU_SECONDS_BASE + size / BYTES_PER_CPU_SECOND + questions / QUESTIONS_PER_CPU_SECOND;
        setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = (time_t)seconds}, NULL);
        send_answers(&answers, (struct message){MESSAGE_DONE, 0, run_one(jobs, job, &answers)});
    }
    _exit(EXIT_SUCCESS);
}

static void serve_read(const struct dwarf_jobs *jobs, int fd, const struct message *message)
{
    struct {
        uint32_t count;
        uint8_t bytes[READ_LIMIT];
    } reply = {0};
    if (jobs->memory.read && message->size <= READ_LIMIT)
        reply.count = (uint32_t)jobs->memory.read(jobs->memory.context, message->value, reply.bytes, message->size);
    transfer(fd, &reply, sizeof reply.count + reply.count, true);
}

/* False if the child did not finish the job. Then `status` is set only if the parent gave up first. */
static bool follow_job(const struct dwarf_jobs *jobs, int fd, struct buffer *bytes, enum status *status)
{
    for (struct message message; transfer(fd, &message, sizeof message, false);) {
        if (message.kind == MESSAGE_READ) {
            serve_read(jobs, fd, &message);
            continue;
        }
        size_t size = bytes->size;
        char *room = size + (uint64_t)message.size <= ANSWER_SIZE_LIMIT ? buffer_extend(bytes, message.size) : NULL;
        if (!room)
            *status = bytes->failed ? STATUS_NO_MEMORY : STATUS_OVER_BUDGET;
        if (!room || !transfer(fd, room, message.size, false)) {
            buffer_truncate(bytes, size);
            break;
        }
        if (message.kind == MESSAGE_DONE) {
            *status = (enum status)message.value;
            return true;
        }
    }
    return false;
}

static enum status cause_of_end(pid_t child)
{
    int outcome = 0; /* a program that reaps every child may take it first */
    while (waitpid(child, &outcome, 0) < 0 && errno == EINTR)
        continue;
    int number = WIFSIGNALED(outcome) ? WTERMSIG(outcome) : 0;
    return number == SIGPROF || number == SIGKILL || number == SIGXCPU ? STATUS_OVER_BUDGET : STATUS_CORRUPT;
}

/* Gives the first job that is still to be done. */
static size_t run_in_child(const struct dwarf_jobs *jobs, size_t job)
{
    int ends[2] = {-1, -1};
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (child == 0) {
        close(ends[0]);
        work_as_child(jobs, job, ends[1]);
    }
    cleanup_close(&ends[1]);
    struct buffer bytes = {0};
    enum status status = child < 0 ? STATUS_SYSTEM : STATUS_OK;
    for (; child > 0 && job < jobs->count && follow_job(jobs, ends[0], &bytes, &status); job++) {
        jobs->take(jobs->context, job, &bytes, TAKE(status, STATUS_OK), false);
        bytes = (struct buffer){0};
    }
    cleanup_close(&ends[0]);
    enum status cause = child > 0 ? cause_of_end(child) : status;
    if (job < jobs->count)
        jobs->take(jobs->context, job++, &bytes, status == STATUS_OK ? cause : status, true);
    return job;
}

void dwarf_jobs_run(const struct dwarf_jobs *jobs, bool is_isolated)
{
    for (size_t job = 0; job < jobs->count;) {
        if (is_isolated) {
            job = run_in_child(jobs, job);
            continue;
        }
        struct answers answers = {.memory = jobs->memory, .fd = -1};
        enum status status = run_one(jobs, job, &answers);
        jobs->take(jobs->context, job++, &answers.bytes, status, false);
    }
}
