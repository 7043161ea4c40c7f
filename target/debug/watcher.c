#include "target/debug/watcher.h"

#include "base/build_size.h"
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
    uint8_t size;      /* 0 for hardware points */
    uint8_t trap_size; /* less than that for a jump over several instructions */
    uint8_t code[COVER_LIMIT], saved[COVER_LIMIT], trap[TRAP_SIZE_LIMIT];
    enum linux_call_kind call; /* that the program is to make, in place of all that, unless it is CALL_OTHER */
    uint64_t arguments[3];
    struct call_site site;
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

/* The server may have died while it was turning a trap into a jump, or back. */
static bool holds_our_code(const struct note *note)
{
    uint8_t bytes[COVER_LIMIT];
    if (tracee_memory_read(&note->memory, note->address, bytes, note->size) != note->size)
        return false;
    for (size_t at = 0, size = note->trap_size; at < note->size; at += size)
        if (memcmp(bytes + at, note->code + at, size) != 0 && memcmp(bytes + at, note->trap, size) != 0 &&
            memcmp(bytes + at, note->saved + at, size) != 0)
            return false;
    return memcmp(bytes, note->saved, note->size) != 0;
}

/* False if our code is still there. */
static bool restore_code(const struct note *note)
{
    return !holds_our_code(note) || tracee_memory_write(&note->memory, note->address, note->saved, note->size);
}

/* A fault that is the program's own happens again. */
static bool may_be_ours(const siginfo_t *info)
{
    return host_classify_trap(info, false) == HOST_TRAP_DEBUG ||
           (info->si_signo == SIGSEGV && info->si_code == SEGV_ACCERR);
}

/* Gives the signal that the thread is to go on with, or -1 if it has not stopped. */
static int stop_thread(pid_t tid)
{
    struct ptrace_event event;
    siginfo_t info;
    if (!ptrace_seize(tid, 0) || !ptrace_interrupt(tid) || !ptrace_wait(tid, true, &event))
        return -1;
    if (event.kind == TRACEE_INTERRUPTED && (ptrace_has_queued_trap(tid) || ptrace_has_queued_fault(tid)) &&
        !(ptrace_resume(tid, TRACEE_CONTINUE, 0) && ptrace_wait(tid, true, &event)))
        return -1;
    bool has_signal = event.kind == TRACEE_SIGNAL && !(ptrace_get_siginfo(tid, &info) && may_be_ours(&info));
    return has_signal ? event.value : 0;
}

static void release_thread(pid_t tid, int signal, bool clears_points)
{
    struct target_cpu cpu;
    if (signal < 0 || !host_describe(tid, &cpu))
        return;
    if (clears_points)
        (void)!host_points_apply(&cpu, tid, NULL, 0);
    struct regcache registers = {.tid = tid, .cpu = &cpu};
    struct restart restart = {0};
    restart_take_stop(&restart, &registers, TRACEE_INTERRUPTED);
    restart_before_resume(&restart, &registers, signal, false);
    regcache_flush(&registers);
    regcache_free(&registers);
    ptrace_detach(tid, signal);
}

static void visit_thread(pid_t tid, const struct note *note)
{
    int signal = stop_thread(tid);
    if (signal >= 0 && note->size > 0)
        restore_code(note);
    release_thread(tid, signal, note->size == 0);
}

typedef ARRAY(struct held_thread {
    pid_t tid;
    int signal;
}) held_threads;

/* A thread that is running may start another, so this looks until it finds none that is new. */
static bool hold_every_thread(pid_t pid, held_threads *held)
{
    pid_array tids = {0};
    bool holds_all = true;
    for (size_t before = SIZE_MAX; holds_all && TAKE(before, held->count) != held->count;) {
        holds_all = proc_list_threads(pid, &tids);
        for (size_t i = 0; holds_all && i < tids.count; i++) {
            struct proc_status status;
            if (!proc_read_status(tids.items[i], &status) || status.tracer == getpid())
                continue;
            int signal = stop_thread(tids.items[i]);
            holds_all = signal >= 0 ? ARRAY_ADD(held, (struct held_thread){tids.items[i], signal})
                                    : proc_is_dead(tids.items[i]);
        }
    }
    free(tids.items);
    return holds_all;
}

/* Several instructions cannot be put back under a running thread. The jump's pad is harmless by now, so the jump can
 * stay if need be. */
static void remove_jump(const struct note *note)
{
    held_threads held = {0};
    if (holds_our_code(note) && hold_every_thread(note->memory.tid, &held))
        restore_code(note);
    for (size_t i = 0; i < held.count; i++)
        release_thread(held.items[i].tid, held.items[i].signal, false);
    free(held.items);
}

static void make_call(pid_t tid, const struct note *note)
{
    const uint64_t arguments[6] = {note->arguments[0], note->arguments[1], note->arguments[2]};
    struct target_cpu cpu;
    struct tracee_memory memory;
    if (tracee_memory_open(&memory, tid) && host_describe(tid, &cpu) && call_site_is_intact(&note->site, &memory))
        tracee_call_aside(tid, &cpu, &note->site, note->call, arguments);
    tracee_memory_close(&memory);
}

/* Makes all of one program's calls. Any thread that ran meanwhile could fault on a page that is still protected. */
static void make_calls(struct note *first, const struct note *end)
{
    pid_t pid = first->memory.tid;
    held_threads held = {0};
    hold_every_thread(pid, &held);
    const struct held_thread *caller = held.items;
    for (size_t i = 0; i < held.count; i++)
        caller = held.items[i].signal == 0 ? &held.items[i] : caller;
    for (struct note *note = first; note < end; note++) {
        if (note->memory.tid != pid || note->call == CALL_OTHER)
            continue;
        if (held.count > 0)
            make_call(caller->tid, note);
        note->memory.tid = 0;
    }
    for (size_t i = 0; i < held.count; i++)
        release_thread(held.items[i].tid, held.items[i].signal, false);
    free(held.items);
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

static bool is_sound(const struct note *note)
{
    return note->memory.tid != 0 && note->size <= COVER_LIMIT && note->trap_size <= TRAP_SIZE_LIMIT &&
           (note->size == 0 || (note->trap_size > 0 && note->size % note->trap_size == 0));
}

/* The server's files close a moment before the kernel lets go of its tracees, and it is our parent until then. */
static void clean_up(pid_t server)
{
    struct note *notes = watcher.ledger->notes, *end = notes + MIN(watcher.ledger->count, (unsigned)WATCHER_NOTE_LIMIT);
    for (struct note *note = notes; note < end; note++)
        if (is_sound(note) && note->size > 0 && note->size == note->trap_size && restore_code(note))
            note->memory.tid = 0;
    for (struct note *note = notes; note < end; note++) {
        if (!is_sound(note))
            continue;
        while (getppid() == server)
            nanosleep(&(struct timespec){.tv_nsec = RELEASE_POLL_NS}, NULL);
        if (HAS_PAGE_WATCHPOINTS && note->call != CALL_OTHER)
            make_calls(note, end);
        else if (HAS_COMPILED_CONDITIONS && note->size > note->trap_size)
            remove_jump(note);
        else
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

unsigned watcher_note_jump(const struct tracee_memory *memory, uint64_t address, struct span code, const uint8_t *saved,
                           struct span trap)
{
    struct note note = {address, *memory, .size = (uint8_t)code.size, .trap_size = (uint8_t)trap.size};
    memcpy(note.code, code.data, code.size);
    memcpy(note.saved, saved, code.size);
    memcpy(note.trap, trap.data, trap.size);
    return keep(note);
}

unsigned watcher_note_trap(const struct tracee_memory *memory, uint64_t address, struct span code, const uint8_t *saved)
{
    return watcher_note_jump(memory, address, code, saved, code);
}

unsigned watcher_note_points(pid_t pid)
{
    return keep((struct note){.memory = {pid, -1}});
}

unsigned watcher_note_call(pid_t pid, const struct call_site *site, enum linux_call_kind which,
                           const uint64_t arguments[3])
{
    return keep((struct note){
        .memory = {pid, -1}, .call = which, .arguments = {arguments[0], arguments[1], arguments[2]}, .site = *site});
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
