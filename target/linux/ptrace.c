#include "target/linux/ptrace.h"

#include "target/linux/host.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EVENT_STOP = 128, /* PTRACE_EVENT_STOP, which not every C library names */
    SYSTEM_CALL_TRAP = SIGTRAP | 0x80,
    KERNEL_MASK_SIZE = _NSIG / 8,
    COMPARE_MEMORY = 1,       /* KCMP_VM */
    GET_SYSTEM_CALL = 0x420e, /* PTRACE_GET_SYSCALL_INFO */
    FILTER_STOP = SIGTRAP | PTRACE_EVENT_SECCOMP << 8,
    SHOWN_FOR_FILTER = 3,
    GET_RSEQ_CONFIGURATION = 0x420f,
    PEEK_BATCH = 8,
    PEEK_LIMIT = 1 << 16,
};

static long request(int what, pid_t tid, uintptr_t address, void *data)
{
    return syscall(SYS_ptrace, (long)what, (long)tid, address, data);
}

static bool request_with_number(int what, pid_t tid, uintptr_t number)
{
    return request(what, tid, 0, (void *)number) == 0;
}

bool ptrace_interrupt(pid_t tid)
{
    host_before_interrupt(tid);
    return request_with_number(PTRACE_INTERRUPT, tid, 0);
}

bool ptrace_resume(pid_t tid, enum ptrace_resume how, int signal)
{
    static const int requests[] = {
        [TRACEE_CONTINUE] = PTRACE_CONT,
        [TRACEE_STEP] = PTRACE_SINGLESTEP,
        [TRACEE_TO_SYSTEM_CALL] = PTRACE_SYSCALL,
        [TRACEE_LISTEN] = PTRACE_LISTEN,
    };
    return request_with_number(requests[how], tid, (uintptr_t)signal);
}

bool ptrace_detach(pid_t tid, int signal)
{
    return request_with_number(PTRACE_DETACH, tid, (uintptr_t)signal);
}

static enum ptrace_event_kind kind_of_stop(int status)
{
    switch (status >> 16) {
    case PTRACE_EVENT_CLONE:
        return TRACEE_CLONE;
    case PTRACE_EVENT_FORK:
        return TRACEE_FORK;
    case PTRACE_EVENT_VFORK:
        return TRACEE_VFORK;
    case PTRACE_EVENT_VFORK_DONE:
        return TRACEE_VFORK_DONE;
    case PTRACE_EVENT_EXEC:
        return TRACEE_EXEC;
    case PTRACE_EVENT_EXIT:
        return TRACEE_EXITING;
    case EVENT_STOP:
        return WSTOPSIG(status) == SIGTRAP ? TRACEE_INTERRUPTED : TRACEE_GROUP_STOP;
    default:
        return WSTOPSIG(status) == SYSTEM_CALL_TRAP ? TRACEE_SYSTEM_CALL : TRACEE_SIGNAL;
    }
}

bool ptrace_wait(pid_t tid, bool block, struct ptrace_event *event)
{
    int status;
    pid_t found = waitpid(tid, &status, __WALL | __WNOTHREAD | (block ? 0 : WNOHANG));
    if (found == 0)
        errno = 0;
    if (found <= 0)
        return false;
    if (WIFEXITED(status))
        *event = (struct ptrace_event){found, TRACEE_EXITED, WEXITSTATUS(status)};
    else if (WIFSIGNALED(status))
        *event = (struct ptrace_event){found, TRACEE_KILLED, WTERMSIG(status)};
    else
        *event = (struct ptrace_event){found, kind_of_stop(status), WSTOPSIG(status)};
    return true;
}

bool ptrace_await_stop(pid_t tid, struct ptrace_event *event)
{
    siginfo_t info;
    while (waitid(P_PID, (id_t)tid, &info, WSTOPPED | WEXITED | WNOWAIT | __WALL) != 0)
        if (errno != EINTR)
            return false;
    bool has_stopped = ptrace_wait_for_stop(tid, event);
    errno = has_stopped ? 0 : ESRCH;
    return has_stopped;
}

bool ptrace_wait_for_stop(pid_t tid, struct ptrace_event *event)
{
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)tid, &info, WSTOPPED | WNOHANG | __WALL) != 0)
        return false;
    int status = info.si_status << 8;
    *event = (struct ptrace_event){tid, kind_of_stop(status), WSTOPSIG(status)};
    errno = 0;
    return info.si_pid != 0;
}

bool ptrace_event_message(pid_t tid, pid_t *message)
{
    unsigned long value = 0;
    bool read = request(PTRACE_GETEVENTMSG, tid, 0, &value) == 0;
    *message = (pid_t)value;
    return read;
}

bool ptrace_get_siginfo(pid_t tid, siginfo_t *info)
{
    if (request(PTRACE_GETSIGINFO, tid, 0, info) != 0)
        return false;
    if (info->si_code >> 8 == EVENT_STOP && info->si_signo == SIGTRAP) {
        info->si_signo = SIGSTOP;
        info->si_code = SI_TKILL;
    }
    return true;
}

bool ptrace_set_siginfo(pid_t tid, const siginfo_t *info)
{
    return request(PTRACE_SETSIGINFO, tid, 0, (void *)info) == 0;
}

/* The kernel shows arguments only at some stops, which it knows by their siginfo. */
bool ptrace_get_first_argument(pid_t tid, uint64_t *value)
{
    struct {
        uint8_t shown;
        _Alignas(8) uint64_t pc;
        uint64_t sp, number, first;
    } call = {0};
    siginfo_t own;
    if (request(PTRACE_GETSIGINFO, tid, 0, &own) != 0 ||
        !ptrace_set_siginfo(tid, &(siginfo_t){.si_signo = own.si_signo, .si_code = FILTER_STOP}))
        return false;
    request(GET_SYSTEM_CALL, tid, sizeof call, &call);
    *value = call.first;
    return ptrace_set_siginfo(tid, &own) && call.shown == SHOWN_FOR_FILTER;
}

bool ptrace_get_signal_mask(pid_t tid, struct ptrace_signal_mask *mask)
{
    return request(PTRACE_GETSIGMASK, tid, KERNEL_MASK_SIZE, mask) == 0;
}

bool ptrace_set_signal_mask(pid_t tid, const struct ptrace_signal_mask *mask)
{
    return request(PTRACE_SETSIGMASK, tid, KERNEL_MASK_SIZE, (void *)mask) == 0;
}

static struct ptrace_signal_mask all_but_faults(void)
{
    static const int raised_by_instructions[] = {SIGTRAP, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    struct ptrace_signal_mask mask;
    memset(&mask, 0xff, sizeof mask);
    for (size_t i = 0; i < COUNT_OF(raised_by_instructions); i++)
        mask.words[0] &= ~(1UL << (raised_by_instructions[i] - 1));
    return mask;
}

bool ptrace_block_signals(pid_t tid, struct ptrace_signal_mask *previous)
{
    struct ptrace_signal_mask mask = all_but_faults();
    return ptrace_get_signal_mask(tid, previous) && ptrace_set_signal_mask(tid, &mask);
}

bool ptrace_block_more_signals(pid_t tid, const struct ptrace_signal_mask *own)
{
    struct ptrace_signal_mask mask = all_but_faults();
    mask.words[0] |= own->words[0] & ~(1UL << (SIGTRAP - 1));
    return ptrace_set_signal_mask(tid, &mask);
}

static bool is_trap(pid_t tid, const siginfo_t *info)
{
    (void)tid;
    return (info->si_signo == SIGTRAP || info->si_signo == SIGILL) && info->si_code > 0;
}

static bool is_unblocked(pid_t tid, const siginfo_t *info)
{
    struct ptrace_signal_mask mask;
    unsigned bit = (unsigned)info->si_signo - 1;
    unsigned width = 8 * sizeof mask.words[0];
    return ptrace_get_signal_mask(tid, &mask) && !(mask.words[bit / width] >> bit % width & 1);
}

static bool is_fault(pid_t tid, const siginfo_t *info)
{
    int signal = info->si_signo;
    return (signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE) && info->si_code > 0 && is_unblocked(tid, info);
}

static bool has_queued(pid_t tid, bool (*matches)(pid_t tid, const siginfo_t *info))
{
    struct {
        uint64_t offset;
        uint32_t flags;
        int32_t count;
    } window = {.count = PEEK_BATCH};
    siginfo_t queued[PEEK_BATCH];
    for (; window.offset < PEEK_LIMIT; window.offset += PEEK_BATCH) {
        long count = request(PTRACE_PEEKSIGINFO, tid, (uintptr_t)&window, queued);
        for (long i = 0; i < count; i++)
            if (matches(tid, &queued[i]))
                return true;
        if (count < PEEK_BATCH)
            break;
    }
    return false;
}

bool ptrace_has_queued_trap(pid_t tid)
{
    return has_queued(tid, is_trap);
}

bool ptrace_has_queued_fault(pid_t tid)
{
    return has_queued(tid, is_fault);
}

bool ptrace_has_queued_signal(pid_t tid)
{
    return has_queued(tid, is_unblocked);
}

bool ptrace_get_rseq_area(pid_t tid, struct range *area)
{
    struct {
        uint64_t address;
        uint32_t size, signature, flags, padding;
    } registered = {0};
    bool is_told = request(GET_RSEQ_CONFIGURATION, tid, sizeof registered, &registered) > 0;
    *area = (struct range){registered.address, registered.address + registered.size};
#ifdef SYS_rseq
    return is_told || (syscall(SYS_rseq, NULL, 0L, 0L, 0L) != 0 && errno == ENOSYS);
#else
    return is_told;
#endif
}

bool ptrace_get_regset(pid_t tid, uint32_t note, void *bytes, size_t *size)
{
    struct iovec vector = {bytes, *size};
    if (request(PTRACE_GETREGSET, tid, note, &vector) != 0)
        return false;
    *size = vector.iov_len;
    return true;
}

bool ptrace_set_regset(pid_t tid, uint32_t note, const void *bytes, size_t size)
{
    struct iovec vector = {(void *)bytes, size};
    return request(PTRACE_SETREGSET, tid, note, &vector) == 0;
}

bool ptrace_get_user_word(pid_t tid, size_t offset, unsigned long *value)
{
    return request(PTRACE_PEEKUSER, tid, offset, value) == 0;
}

bool ptrace_set_user_word(pid_t tid, size_t offset, unsigned long value)
{
    return request(PTRACE_POKEUSER, tid, offset, (void *)value) == 0;
}

bool ptrace_peek(pid_t tid, uintptr_t address, unsigned long *word)
{
    return request(PTRACE_PEEKDATA, tid, address, word) == 0;
}

bool ptrace_poke(pid_t tid, uintptr_t address, unsigned long word)
{
    return request(PTRACE_POKEDATA, tid, address, (void *)word) == 0;
}

bool ptrace_signal_thread(pid_t pid, pid_t tid, int signal)
{
    return syscall(SYS_tgkill, pid, tid, signal) == 0;
}

void ptrace_resend_signal(pid_t pid, pid_t tid, const siginfo_t *info)
{
    if (syscall(SYS_rt_tgsigqueueinfo, pid, tid, info->si_signo, info) != 0)
        ptrace_signal_thread(pid, tid, info->si_signo);
}

bool ptrace_shares_memory(pid_t one, pid_t other, bool otherwise)
{
    long order = syscall(SYS_kcmp, one, other, COMPARE_MEMORY, 0, 0);
    return order < 0 ? otherwise : order == 0;
}
