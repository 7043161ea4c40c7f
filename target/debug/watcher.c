#include "target/debug/watcher.h"

#include "base/cleanup.h"
#include "target/linux/host.h"
#include "target/linux/proc.h"
#include "target/linux/ptrace.h"
#include "target/linux/restart.h"

#include <dirent.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

enum {
    LINK = 0, /* the watcher's descriptor for its end of the socket */
    HIGHEST_PRIORITY = -20,
    PATIENCE_SECONDS = 10, /* for threads that the kernel cannot stop */
    RELEASE_POLL_NS = 50 * 1000,
};

struct note {
    uint64_t address;
    struct tracee_memory memory; /* a `tid` of 0 marks a free note */
    unsigned next_free;
    uint8_t size; /* 0 for hardware points */
    uint8_t code[TRAP_SIZE_LIMIT], saved[TRAP_SIZE_LIMIT];
};

struct ledger {
    unsigned count; /* a handle is an index plus one */
    struct note notes[WATCHER_NOTE_LIMIT];
};

static struct {
    bool has_started;
    struct ledger *ledger; /* NULL if there is no watcher */
    int link;
    pid_t pid;
    unsigned first_free, used;
} watcher;

/* A descriptor, and the number that it is to have in the watcher. */
struct handover {
    int number;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
};

static struct cmsghdr *handover_prepare(struct handover *handover)
{
    memset(handover, 0, sizeof *handover);
    handover->data = (struct iovec){&handover->number, sizeof handover->number};
    handover->message.msg_iov = &handover->data;
    handover->message.msg_iovlen = 1;
    handover->message.msg_control = handover->control;
    handover->message.msg_controllen = sizeof handover->control;
    return (struct cmsghdr *)handover->control;
}

/* False once the server has gone. */
static bool receive_memory(void)
{
    struct handover handover;
    struct cmsghdr *header = handover_prepare(&handover);
    if (recvmsg(LINK, &handover.message, 0) <= 0)
        return false;
    int fd;
    memcpy(&fd, CMSG_DATA(header), sizeof fd);
    if (header->cmsg_type == SCM_RIGHTS && fd != handover.number && dup2(fd, handover.number) >= 0)
        close(fd);
    return true;
}

/* False if the trap is still there. */
static bool restore_code(const struct note *note)
{
    uint8_t bytes[TRAP_SIZE_LIMIT];
    return tracee_memory_read(&note->memory, note->address, bytes, note->size) != note->size ||
           memcmp(bytes, note->code, note->size) != 0 ||
           tracee_memory_write(&note->memory, note->address, note->saved, note->size);
}

/* Gives the signal that the thread is to go on with, or -1 if it has not stopped. */
static int stop_thread(pid_t tid)
{
    struct ptrace_event event;
    siginfo_t info;
    if (!ptrace_seize(tid, 0) || !ptrace_interrupt(tid) || !ptrace_wait(tid, true, &event))
        return -1;
    if (event.kind == TRACEE_INTERRUPTED && ptrace_has_queued_trap(tid) &&
        !(ptrace_resume(tid, TRACEE_CONTINUE, 0) && ptrace_wait(tid, true, &event)))
        return -1;
    bool has_signal = event.kind == TRACEE_SIGNAL &&
                      !(ptrace_get_siginfo(tid, &info) && host_classify_trap(&info, false) == HOST_TRAP_DEBUG);
    return has_signal ? event.value : 0;
}

static void visit_thread(pid_t tid, const struct note *note)
{
    struct target_cpu cpu;
    int signal = stop_thread(tid);
    if (signal < 0 || !host_describe(tid, &cpu))
        return;
    if (note->size > 0)
        restore_code(note);
    else
        (void)!host_points_apply(&cpu, tid, NULL, 0);
    struct regcache registers = {.tid = tid, .cpu = &cpu};
    struct restart restart = {0};
    restart_take_stop(&restart, &registers, TRACEE_INTERRUPTED);
    restart_before_resume(&restart, &registers, signal, false);
    regcache_flush(&registers);
    regcache_free(&registers);
    ptrace_detach(tid, signal);
}

/* Debug registers need each thread stopped, and code needs one where the memory file refuses to write it. */
static void visit_process(const struct note *note)
{
    pid_array tids = {0};
    if (proc_list_threads(note->memory.tid, &tids))
        for (size_t i = 0; i < tids.count && (note->size == 0 || !restore_code(note)); i++)
            visit_thread(tids.items[i], note);
    free(tids.items);
}

/* The server's files close a moment before the kernel lets go of its tracees, and it is our parent until then. */
static void clean_up(pid_t server)
{
    struct note *notes = watcher.ledger->notes, *end = notes + MIN(watcher.ledger->count, (unsigned)WATCHER_NOTE_LIMIT);
    for (struct note *note = notes; note < end; note++)
        if (note->memory.tid != 0 && note->size > 0 && note->size <= TRAP_SIZE_LIMIT && restore_code(note))
            note->memory.tid = 0;
    for (const struct note *note = notes; note < end; note++) {
        if (note->memory.tid == 0 || note->size > TRAP_SIZE_LIMIT)
            continue;
        while (getppid() == server)
            nanosleep(&(struct timespec){.tv_nsec = RELEASE_POLL_NS}, NULL);
        visit_process(note);
    }
}

/* A client would otherwise never see its connection close. */
static void close_all_but_link(void)
{
    DIR *directory = opendir("/proc/self/fd");
    if (!directory)
        _exit(1);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd != LINK && fd != dirfd(directory))
            close(fd);
    }
    closedir(directory);
}

/* Its own session and name keep it from what is aimed at the server's. */
static _Noreturn void watch(int link, pid_t server)
{
    sigset_t blocked;
    sigfillset(&blocked);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    setsid();
    prctl(PR_SET_NAME, "unspool-watcher");
    setpriority(PRIO_PROCESS, 0, HIGHEST_PRIORITY);
    dup2(link, LINK);
    close_all_but_link();
    while (receive_memory()) {
    }
    signal(SIGALRM, SIG_DFL);
    sigdelset(&blocked, SIGALRM);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    alarm(PATIENCE_SECONDS);
    clean_up(server);
    _exit(0);
}

static bool start(void)
{
    int ends[2];
    if (TAKE(watcher.has_started, true) || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return watcher.ledger != NULL;
    pid_t server = getpid();
    void *shared = mmap(NULL, sizeof *watcher.ledger, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    watcher.ledger = shared;
    watcher.link = ends[0];
    watcher.pid = shared == MAP_FAILED ? -1 : fork();
    if (watcher.pid == 0)
        watch(ends[1], server);
    close(ends[1]);
    if (watcher.pid < 0) {
        close(ends[0]);
        watcher.ledger = NULL;
    }
    return watcher.ledger != NULL;
}

void watcher_share_memory(const struct tracee_memory *memory)
{
    struct handover handover;
    struct cmsghdr *header = handover_prepare(&handover);
    handover.number = memory->fd;
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &memory->fd, sizeof(int));
    if (memory->fd != LINK && start())
        sendmsg(watcher.link, &handover.message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static unsigned keep(struct note note)
{
    if (!start() || (watcher.first_free == 0 && watcher.ledger->count == WATCHER_NOTE_LIMIT))
        return 0;
    unsigned handle = watcher.first_free ? watcher.first_free : ++watcher.ledger->count;
    watcher.first_free = watcher.ledger->notes[handle - 1].next_free;
    watcher.ledger->notes[handle - 1] = note;
    watcher.used++;
    return handle;
}

unsigned watcher_note_trap(const struct tracee_memory *memory, uint64_t address, struct span code, const uint8_t *saved)
{
    struct note note = {.address = address, .memory = *memory, .size = (uint8_t)code.size};
    memcpy(note.code, code.data, code.size);
    memcpy(note.saved, saved, code.size);
    return keep(note);
}

unsigned watcher_note_points(pid_t pid)
{
    return keep((struct note){.memory = {pid, -1}});
}

void watcher_forget(unsigned *handle)
{
    if (*handle != 0 && watcher.ledger) {
        watcher.ledger->notes[*handle - 1].memory.tid = 0;
        watcher.ledger->notes[*handle - 1].next_free = TAKE(watcher.first_free, *handle);
        watcher.used--;
    }
    *handle = 0;
}

void watcher_dismiss(void)
{
    if (TAKE(watcher.ledger, NULL) && watcher.used == 0) {
        close(watcher.link);
        waitpid(watcher.pid, NULL, 0);
    }
}
