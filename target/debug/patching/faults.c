#include "target/debug/patching/faults.h"

#include "target/debug/inject.h"
#include "target/debug/orders.h"

#include <string.h>

_Static_assert(sizeof(struct kernel_action) == ACTION_SIZE, "an action is transferred whole");

static const int fault_signals[FAULT_SIGNAL_COUNT] = {SIGSEGV, SIGBUS, SIGILL};

static bool is_default(const struct proc_status *status, int signal)
{
    return !proc_signals_hold(&status->caught, signal) && !proc_signals_hold(&status->ignored, signal);
}

bool faults_note(struct fault_actions *faults, struct thread *thread, const struct proc_status *status, bool may_call)
{
    traced(thread)->blocked_faults = status->blocked.words[0];
    if (proc_signals_hold(&status->blocked, SIGSEGV))
        faults->mask = status->blocked.words[0];
    for (size_t i = 0; i < FAULT_SIGNAL_COUNT; i++) {
        struct kernel_action *action = &faults->actions[i];
        if (is_default(status, fault_signals[i]))
            *action = (struct kernel_action){0};
        else if (may_call ? !thread_transfer_action(thread, fault_signals[i], action, false) : action->handler == 0)
            return false;
    }
    return true;
}

/* The kernel changes only the handler. If anything else differs, the program has changed the action itself. */
static bool restore_action(struct thread *thread, int signal, struct kernel_action noted)
{
    struct proc_status status;
    struct kernel_action found;
    if (noted.handler == 0 || !proc_read_status(lwp(thread), &status) || !is_default(&status, signal) ||
        !thread_transfer_action(thread, signal, &found, false))
        return false;
    found.handler = noted.handler;
    return memcmp(&found, &noted, sizeof found) == 0 && thread_transfer_action(thread, signal, &noted, true);
}

static void block(struct thread *thread, int signal)
{
    if (thread->state != THREAD_STOPPED || !thread_block_signals(thread))
        return;
    traced(thread)->own_mask.words[0] |= 1UL << (signal - 1);
    thread_unblock_signals(thread);
}

/* By the thread's last known mask if the rest of it is unchanged, or by another's that it seems to have inherited. */
static bool seems_blocked(const struct fault_actions *faults, struct thread *thread, int signal)
{
    struct ptrace_signal_mask now;
    if (!ptrace_get_signal_mask(lwp(thread), &now))
        return false;
    uint64_t own = traced(thread)->blocked_faults, bit = BIT(signal - 1), rest = ~(bit | BIT(SIGTRAP - 1));
    uint64_t found = now.words[0] & rest;
    return ((own & bit) && (own & rest) == found) || ((faults->mask & bit) && found && (faults->mask & rest) == found);
}

/* A handler is lost only if the signal was blocked. Without one, only the masks can tell. */
void faults_undo(const struct fault_actions *faults, struct thread *thread, int signal)
{
    for (size_t i = 0; i < FAULT_SIGNAL_COUNT; i++) {
        if (fault_signals[i] != signal)
            continue;
        bool was_lost = restore_action(thread, signal, faults->actions[i]);
        bool had_handler = faults->actions[i].handler > (uintptr_t)SIG_IGN;
        if (had_handler ? was_lost : seems_blocked(faults, thread, signal))
            block(thread, signal);
    }
}
