/* libdwarf is not hardened against hostile files, so it can be run where a crash or an endless loop costs little. */
#include "unwind/symbols/source_lookup.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum {
    CPU_SECONDS_BASE = 5,
    BYTES_PER_CPU_SECOND = 4 << 20,
    ADDRESSES_PER_CPU_SECOND = 100,
    MEMORY_BASE = 512 << 20,
    MEMORY_PER_BYTE = 4,
    ANSWER_SIZE_LIMIT = 1 << 30,
    STATM_DATA_FIELD = 6,
    READ_SIZE = 16 << 10,
    EXIT_STATUS_BASE = 64, /* the child exits with this plus its status, which sets that apart from a library's exit */
};

static uint64_t debug_bytes(const struct image *image)
{
    size_t count = 0;
    const struct image_section *sections = image ? image_sections(image, &count) : NULL;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        if (strncmp(sections[i].name, ".debug_", strlen(".debug_")) == 0)
            total += MIN(sections[i].size, IMAGE_DECOMPRESSED_LIMIT);
    return total;
}

/* C libraries differ in whether a resource is signed. */
static void lower_limit(uint8_t resource, uint64_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0 && value < limit.rlim_cur)
        setrlimit(resource, &(struct rlimit){value, value});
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

static void confine(const struct source_request *request)
{
    uint64_t size = debug_bytes(request->image) + debug_bytes(request->supplement);
    lower_limit(RLIMIT_CPU, CPU_SECONDS_BASE + size / BYTES_PER_CPU_SECOND + request->count / ADDRESSES_PER_CPU_SECOND);
    uint64_t inherited = data_size();
    if (inherited > 0)
        lower_limit(RLIMIT_DATA, inherited + MEMORY_BASE + MEMORY_PER_BYTE * size);
    /* A core of ours would be unwelcome anywhere, and in core_pattern it would start us again. */
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        signal(faults[i], SIG_DFL);

    /* Some versions of libdwarf print debugging lines. */
    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
}

static void read_answers(int fd, struct buffer *bytes)
{
    char chunk[READ_SIZE];
    while (bytes->size < ANSWER_SIZE_LIMIT && !bytes->failed) {
        ssize_t count = read(fd, chunk, sizeof chunk);
        if (count > 0)
            buffer_add(bytes, chunk, (size_t)count);
        else if (count == 0 || errno != EINTR)
            return;
    }
}

static enum status await_outcome(pid_t child)
{
    int outcome = EXIT_STATUS_BASE << 8; /* a program that reaps every child may take it first */
    while (waitpid(child, &outcome, 0) < 0 && errno == EINTR)
        continue;
    if (WIFSIGNALED(outcome)) /* the limit on time ends it with SIGKILL, and that on answers with SIGPIPE */
        return WTERMSIG(outcome) == SIGKILL || WTERMSIG(outcome) == SIGPIPE ? STATUS_OVER_BUDGET : STATUS_CORRUPT;
    return WEXITSTATUS(outcome) >= EXIT_STATUS_BASE ? (enum status)(WEXITSTATUS(outcome) - EXIT_STATUS_BASE)
                                                    : STATUS_CORRUPT;
}

enum status source_lookup_isolated(const struct source_request *request, struct answers *answers)
{
    int ends[2] = {-1, -1};
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    AUTO_CLOSE int reader = ends[0];
    if (child == 0) {
        answers->fd = fcntl(ends[1], F_DUPFD, STDERR_FILENO + 1);
        close(reader);
        confine(request);
        image_touch_directly(request->image);
        image_touch_directly(request->supplement);
        _exit(EXIT_STATUS_BASE + (int)(answers->fd < 0 ? STATUS_SYSTEM : source_lookup(request, answers)));
    }
    cleanup_close(&ends[1]);
    if (child < 0)
        return STATUS_SYSTEM;
    read_answers(reader, &answers->bytes);
    close(TAKE(reader, -1));
    return await_outcome(child);
}
