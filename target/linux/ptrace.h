/* ptrace and wait, one thread at a time. A function that gives false leaves the cause in errno; ESRCH means that the
 * thread is not stopped, or has died, which it may do between any two calls. */
#pragma once

#include "target/linux/proc.h"

#include <signal.h>
#include <sys/types.h>

enum ptrace_option {
    TRACEE_FOLLOW_THREADS = 1 << 0, /* new threads are traced from their first instruction */
    TRACEE_FOLLOW_FORKS = 1 << 1,
    TRACEE_FOLLOW_EXEC = 1 << 2,
    TRACEE_FOLLOW_EXITS = 1 << 3, /* TRACEE_EXITING: the only prompt sign of a leader that exits first */
    TRACEE_KILL_WITH_US = 1 << 4,
};

enum ptrace_event_kind {
    TRACEE_EXITED,      /* `value` is the exit code */
    TRACEE_KILLED,      /* `value` is the signal, here and in the next two */
    TRACEE_SIGNAL,      /* about to be delivered: it is lost unless the resume or detach passes it on */
    TRACEE_GROUP_STOP,  /* as TRACEE_INTERRUPTED, while job control has the process stopped */
    TRACEE_INTERRUPTED, /* by `ptrace_interrupt`, by SIGCONT, or because the thread is new */
    TRACEE_SYSTEM_CALL, /* entry or exit */
    TRACEE_CLONE,       /* `ptrace_event_message` gives the child, here and in the next two */
    TRACEE_FORK,
    TRACEE_VFORK,
    TRACEE_VFORK_DONE,
    TRACEE_EXEC, /* reported under the leader's id; `ptrace_event_message` gives the thread's former id */
    TRACEE_EXITING,
};

struct ptrace_event {
    pid_t tid;
    enum ptrace_event_kind kind;
    int value;
};

enum ptrace_resume {
    TRACEE_CONTINUE,
    TRACEE_STEP,
    TRACEE_TO_SYSTEM_CALL,
    TRACEE_LISTEN, /* from TRACEE_GROUP_STOP: stay stopped until SIGCONT */
};

/* Attaches without stopping the thread or sending it a signal. `options` is a set of `enum ptrace_option`. A zombie
 * gives ESRCH. */
MUST_CHECK bool ptrace_seize(pid_t tid, unsigned options);
bool ptrace_set_options(pid_t tid, unsigned options); /* in a stop */
bool ptrace_interrupt(pid_t tid);

/* Seizes each of `tids`, and leaves there those that are now ours, as some may have been. Gives 0; EAGAIN if an exec is
 * waiting for events to be collected, after which the caller looks again; or the errno with which `refused` was. It
 * borrows SIGALRM, which other threads of ours must have blocked. */
MUST_CHECK int ptrace_seize_threads(pid_array *tids, unsigned options, pid_t *refused);

/* `signal` counts only at a TRACEE_SIGNAL stop. A process that job control had stopped stays stopped after detach. */
bool ptrace_resume(pid_t tid, enum ptrace_resume how, int signal);
bool ptrace_detach(pid_t tid, int signal);

/* The next event of `tid`, or of any tracee or child for -1. False with errno 0 if `block` is off and there is none. */
MUST_CHECK bool ptrace_wait(pid_t tid, bool block, struct ptrace_event *event);

/* The same without blocking, for stops only: an exit is left to be collected later. */
MUST_CHECK bool ptrace_wait_for_stop(pid_t tid, struct ptrace_event *event);

/* Blocks until it stops or dies, and leaves a death in the same way. */
MUST_CHECK bool ptrace_await_stop(pid_t tid, struct ptrace_event *event);

MUST_CHECK bool ptrace_event_message(pid_t tid, pid_t *message);

/* An interrupted thread shows SIGSTOP, as debuggers expect of one that they stopped. */
MUST_CHECK bool ptrace_get_siginfo(pid_t tid, siginfo_t *info);
bool ptrace_set_siginfo(pid_t tid, const siginfo_t *info);

/* The kernel's own copy of it, from the thread's last system call. Needs Linux 5.3. */
MUST_CHECK bool ptrace_get_first_argument(pid_t tid, uint64_t *value);

/* The thread's blocked signals; bit n - 1 stands for signal n. Signals above 64 (MIPS) are in the second word. */
struct ptrace_signal_mask {
    unsigned long words[128 / (8 * sizeof(long))];
};
MUST_CHECK bool ptrace_get_signal_mask(pid_t tid, struct ptrace_signal_mask *mask);
bool ptrace_set_signal_mask(pid_t tid, const struct ptrace_signal_mask *mask);

/* Blocks all but the signals that an instruction can raise, whose handlers the kernel would reset if they were. */
MUST_CHECK bool ptrace_block_signals(pid_t tid, struct ptrace_signal_mask *previous);

/* The same, but of those only SIGTRAP is unblocked if the thread's own mask has it. */
bool ptrace_block_more_signals(pid_t tid, const struct ptrace_signal_mask *own);

/* Whether the thread has run into a trap that it has yet to report: an interrupt can overtake one. */
bool ptrace_has_queued_trap(pid_t tid);
bool ptrace_has_queued_fault(pid_t tid);

/* Whether it would take a signal of its own before running any code. */
bool ptrace_has_queued_signal(pid_t tid);

/* What the thread has registered for restartable sequences. False if it may have, and the kernel is before 5.13. */
MUST_CHECK bool ptrace_get_rseq_area(pid_t tid, struct range *area);

/* The kernel's register sets, as they are; `host_regset_read` knows each CPU's quirks. `size` is updated. */
MUST_CHECK bool ptrace_get_regset(pid_t tid, uint32_t note, void *bytes, size_t *size);
MUST_CHECK bool ptrace_set_regset(pid_t tid, uint32_t note, const void *bytes, size_t size);

/* A word of the kernel's `struct user`. */
MUST_CHECK bool ptrace_get_user_word(pid_t tid, size_t offset, unsigned long *value);
bool ptrace_set_user_word(pid_t tid, size_t offset, unsigned long value);

/* A word of memory, whatever its protection. */
MUST_CHECK bool ptrace_peek(pid_t tid, uintptr_t address, unsigned long *word);
MUST_CHECK bool ptrace_poke(pid_t tid, uintptr_t address, unsigned long word);

/* Sends a signal to one thread. Signal 0 tests whether `tid` belongs to `pid`. */
bool ptrace_signal_thread(pid_t pid, pid_t tid, int signal);

/* Sends a signal with its own siginfo where the kernel allows that (as from sigqueue or a timer), and else bare. */
void ptrace_resend_signal(pid_t pid, pid_t tid, const siginfo_t *info);

/* Whether two processes have one address space; `otherwise` where the kernel will not say. */
bool ptrace_shares_memory(pid_t one, pid_t other, bool otherwise);

/* Appends why `ptrace_seize` failed with `error`, such as "it is already traced by process 12 (gdb)". */
void ptrace_explain_refusal(pid_t pid, int error, struct buffer *out);

/* The name that a child of the command takes when it traces threads only to look at them. */
#define PTRACE_PASSING_TRACER "unspool-tracer"
bool ptrace_is_passing_tracer(pid_t tracer);

/* Whether a thread has a tracer. If so, the explanation of EPERM names it, even if it has let go by then. */
bool ptrace_is_held(pid_t tid, bool counts_passing);
