#include "unwind/crash/report.h"

#include "base/fixed_text.h"
#include "unwind/walk/walker.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <unspool/crash.h>

enum {
    HANDLER_STACK_SIZE = 512 << 10, /* the demangler works on the stack; pages are touched only as they are needed */
    GUARD_SIZE = 64 << 10,
    WAIT_STEP_NS = 10000000,
    WAIT_STEP_LIMIT = 1000,
};

static const struct {
    int number;
    enum fatal_signal signal;
    char name[8];
} signals[] = {
    {SIGSEGV, FATAL_SEGV, "SIGSEGV"}, {SIGBUS, FATAL_BUS, "SIGBUS"},    {SIGILL, FATAL_ILL, "SIGILL"},
    {SIGFPE, FATAL_FPE, "SIGFPE"},    {SIGABRT, FATAL_ABRT, "SIGABRT"}, {SIGTRAP, FATAL_OTHER, "SIGTRAP"},
};

struct handler {
    struct report report;
    struct sigaction earlier[COUNT_OF(signals)];
    atomic_bool is_reporting;
    char json_path[PATH_MAX];
};

/* The library's only global state, since a signal handler is given no context of its own. */
static struct {
    pthread_mutex_t lock;
    struct handler *handler;
    pthread_key_t stack_key;
    bool has_stack_key;
} crash_state = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void find_cause(struct report *report)
{
    struct unspool_self_walk walk;
    struct unspool_registers registers;
    report->cause.kind = NULL;
    report->note[0] = '\0';
    if (!unspool_self_begin(report->self, report->context, &walk))
        return;
    unspool_self_registers(report->context, &registers);
    if (report->has_fault_address && own_mapping_find(report->death.address, &report->faulted))
        report->death.region = &report->faulted.mapping;
    if (!cause_find(walk.walker, walk.space, &registers, &report->death, &report->cause))
        report->cause.kind = NULL;
    unspool_self_finish(&walk);
    const struct death *first = &report->cause.first;
    if (!first->signal_name)
        return;
    struct fixed_text note = fixed_text_begin(report->note, sizeof report->note);
    fixed_text_add(&note, FIRST_FAULT_NOTE, report->death.signal_name);
    report->death.signal_name = first->signal_name;
    report->death.address = first->address;
    report->has_fault_address = death_has_address(first);
}

static void save_json(struct handler *handler)
{
    struct report *report = &handler->report;
    char path[PATH_MAX];
    struct fixed_text line = fixed_text_begin(path, sizeof path);
    for (const char *next = handler->json_path; *next; next++) {
        if (next[0] == '%' && next[1] == 'p' && next++)
            fixed_text_add(&line, "%u", report->death.pid);
        else
            fixed_text_add(&line, "%c", *next);
    }
    int fd = report->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    const char *outcome = fd >= 0           ? "For source lines, run: unspool symbolize "
                          : errno == EEXIST ? "The trace is not saved, since this file exists: "
                                            : "The trace is not saved, since this file cannot be made: ";
    if (fd >= 0) {
        report_write_json(report);
        close(fd);
    }
    report->fd = STDERR_FILENO;
    report_write_line(report, outcome, path);
}

static void write_report(struct handler *handler, size_t index, const siginfo_t *info, const void *context)
{
    struct report *report = &handler->report;
    report->context = context;
    report->death = (struct death){.signal = signals[index].signal,
                                   .signal_name = signals[index].name,
                                   .has_details = true,
                                   .code = info->si_code,
                                   .address = (uintptr_t)info->si_addr,
                                   .sender = (uint32_t)info->si_pid,
                                   .sender_user = info->si_uid,
                                   .pid = (uint32_t)getpid()};
    report->has_fault_address = death_has_address(&report->death);
    report->tid = (uint32_t)syscall(SYS_gettid);
    prctl(PR_GET_NAME, report->thread_name);
    late_module_forget(report->late);
    find_cause(report);
    report->fd = STDERR_FILENO;
    report_write_text(report);
    if (handler->json_path[0])
        save_json(handler);
}

/* If standard error is a closed pipe, the program must still die of its own signal. */
static void discard_broken_pipe(void)
{
    sigset_t pipe_only;
    sigemptyset(&pipe_only);
    sigaddset(&pipe_only, SIGPIPE);
    sigtimedwait(&pipe_only, NULL, &(struct timespec){0});
}

/* The signal is sent again with its own details, and comes as soon as this returns, at the place where it came first.
 */
static void handle(int number, siginfo_t *info, void *context)
{
    struct handler *handler = crash_state.handler;
    int saved = errno;
    size_t index = 0;
    while (signals[index].number != number)
        index++;
    unsigned waits = 0;
    while (waits < WAIT_STEP_LIMIT && atomic_exchange(&handler->is_reporting, true) && ++waits)
        nanosleep(&(struct timespec){.tv_nsec = WAIT_STEP_NS}, NULL);
    if (waits < WAIT_STEP_LIMIT)
        write_report(handler, index, info, context);
    discard_broken_pipe();
    sigaction(number, &handler->earlier[index], NULL);
    /* Another thread's report would only be cut short, unless an earlier handler lets the program live. */
    if (handler->earlier[index].sa_handler != SIG_DFL)
        atomic_store(&handler->is_reporting, false);
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), number, info) != 0)
        raise(number);
    errno = saved;
}

static void free_stack(void *memory)
{
    stack_t current;
    if (sigaltstack(NULL, &current) == 0 && current.ss_sp == (char *)memory + GUARD_SIZE &&
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) != 0)
        return;
    munmap(memory, GUARD_SIZE + HANDLER_STACK_SIZE);
}

static bool make_stack_key(void)
{
    pthread_mutex_lock(&crash_state.lock);
    bool has_key = crash_state.has_stack_key || pthread_key_create(&crash_state.stack_key, free_stack) == 0;
    crash_state.has_stack_key = has_key;
    pthread_mutex_unlock(&crash_state.lock);
    return has_key;
}

enum unspool_status unspool_crash_prepare_thread(void)
{
    if (!make_stack_key())
        return UNSPOOL_NO_MEMORY;
    char *memory = pthread_getspecific(crash_state.stack_key);
    if (!memory) {
        memory = mmap(NULL, GUARD_SIZE + HANDLER_STACK_SIZE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory == MAP_FAILED)
            return UNSPOOL_NO_MEMORY;
        mprotect(memory, GUARD_SIZE, PROT_NONE);
        pthread_setspecific(crash_state.stack_key, memory);
    }
    stack_t stack = {.ss_sp = memory + GUARD_SIZE, .ss_size = HANDLER_STACK_SIZE};
    return sigaltstack(&stack, NULL) == 0 ? UNSPOOL_OK : UNSPOOL_SYSTEM;
}

static void set_json_path(struct handler *handler, const char *json_path)
{
    const char *directory = secure_getenv("TMPDIR");
    struct fixed_text path = fixed_text_begin(handler->json_path, sizeof handler->json_path);
    if (json_path)
        fixed_text_add(&path, "%s", json_path);
    else
        fixed_text_add(&path, "%s/unspool-crash-%s.json", directory && *directory ? directory : "/tmp", "%p");
}

/* There is only the one walker. */
static enum unspool_status expect_late_modules(struct report *report)
{
    struct unspool_self_walk walk;
    if (!unspool_self_begin(report->self, NULL, &walk))
        return UNSPOOL_NO_MEMORY;
    if ((report->late = late_module_create(walk.space))) {
        walk.walker->late_module_at = report_late_module_at;
        walk.walker->late_context = report;
    }
    unspool_self_finish(&walk);
    return report->late ? UNSPOOL_OK : UNSPOOL_NO_MEMORY;
}

static enum unspool_status install(const char *json_path)
{
    struct handler *handler = calloc(1, sizeof *handler);
    if (!handler)
        return UNSPOOL_NO_MEMORY;
    struct unspool_self_options options = {.walkers = 1, .walker_size = UNSPOOL_WALKER_DEFAULT_SIZE};
    enum unspool_status status = buffer_extend(&handler->report.out, REPORT_BUFFER_SIZE)
                                     ? unspool_self_create(&options, &handler->report.self)
                                     : UNSPOOL_NO_MEMORY;
    if (status != UNSPOOL_OK || (status = expect_late_modules(&handler->report)) != UNSPOOL_OK) {
        unspool_self_destroy(handler->report.self);
        buffer_free(&handler->report.out);
        free(handler);
        return status;
    }
    buffer_truncate(&handler->report.out, 0);
    set_json_path(handler, json_path);
    crash_state.handler = handler;
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (sigaction(signals[i].number, NULL, &handler->earlier[i]) == 0 && handler->earlier[i].sa_handler != SIG_IGN)
            sigaction(signals[i].number, &action, NULL);
    return UNSPOOL_OK;
}

enum unspool_status unspool_crash_install(const char *json_path)
{
    enum unspool_status status = unspool_crash_prepare_thread();
    if (status != UNSPOOL_OK)
        return status;
    pthread_mutex_lock(&crash_state.lock);
    if (crash_state.handler)
        set_json_path(crash_state.handler, json_path);
    status = crash_state.handler ? unspool_self_refresh(crash_state.handler->report.self) : install(json_path);
    pthread_mutex_unlock(&crash_state.lock);
    return status;
}
