/* The process runs on while its locks are read. So an owner is believed only if the waiter has lain still from before
 * the first lock was read until after its own was, and a cycle of such waits is a deadlock. */
#include "target/observe/condition.h"

#include "base/cleanup.h"
#include "target/waits/waits.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    RETURN_POLL_LIMIT = 100, /* in all */
    RETURN_POLL_NS = 500000,
};

static uint64_t count_turns(pid_t tid)
{
    AUTO_CLOSE int schedule = proc_open_schedule(tid);
    return proc_count_turns(tid, schedule);
}

/* One that we woke takes a moment to block again. */
static void await_return(struct subject *subject, int *polls)
{
    struct proc_call call;
    for (;; nanosleep(&(struct timespec){.tv_nsec = RETURN_POLL_NS}, NULL)) {
        subject->turns = count_turns(subject->tid);
        if (proc_read_call(subject->tid, &call))
            break;
        if (errno != EBUSY || ++*polls > RETURN_POLL_LIMIT) {
            subject->turns = 0;
            return;
        }
    }
    if (call.sp != subject->call.sp || call.pc != subject->call.pc || call.arguments[0] != subject->call.arguments[0])
        subject->turns = 0;
}

static const char *state_of(const struct subject *subject)
{
    return subject->state == 'T'                                                         ? "stopped"
           : subject->state == 't'                                                       ? "running"
           : subject->state == 'D'                                                       ? "uninterruptible"
           : subject->is_blocked || (subject->snapshot->walked && subject->state != 'R') ? "blocked"
                                                                                         : "running";
}

/* The channel adds nothing for a sleep or a futex, in which most threads of a large process are. */
static bool is_channel_telling(const struct subject *subject, const struct thread_wait *wait)
{
    return !subject->was_stopped &&
           (subject->state == 'D' || strcmp(wait->kind, "call") == 0 || strcmp(wait->kind, "file") == 0);
}

/* Gives true if an owner was found and could not be believed, only because the turns had not been counted. */
static bool read_condition(struct wait_reader *reader, const struct subject *subject, bool are_held)
{
    struct thread_snapshot *snapshot = subject->snapshot;
    struct thread_condition *condition = &snapshot->condition;
    struct thread_wait *wait = &condition->waits;
    const struct proc_call *call = &subject->call;
    snprintf(condition->state, sizeof condition->state, "%s", state_of(subject));
    if (subject->state == 'D' && !subject->was_stopped && !snapshot->note[0])
        snprintf(snapshot->note, sizeof snapshot->note,
                 "it is in uninterruptible sleep, so few of its registers are known");
    if (!subject->is_blocked)
        return false;
    if (subject->state == 'T' || subject->state == 't') {
        struct kept_call kept = {call->in_call, call->in_call, call->number, call->arguments[0]};
        if (wait_read_stopped(reader, snapshot, kept) && subject->state == 't')
            snprintf(condition->state, sizeof condition->state, "blocked");
        return false;
    }
    if (call->in_call)
        wait_read_call(reader, snapshot, call->number, call->arguments);
    else
        *wait = (struct thread_wait){.kind = "page"};
    if (is_channel_telling(subject, wait))
        proc_wait_channel(subject->tid, wait->channel, sizeof wait->channel);
    if (!wait->owner || (subject->was_stopped && are_held) ||
        (subject->turns && count_turns(subject->tid) == subject->turns))
        return false;
    wait->owner = 0;
    return !subject->turns;
}

void subjects_read_conditions(struct process *process, struct process_view *view, struct subject *subjects,
                              size_t count, bool are_held)
{
    int polls = 0;
    for (struct subject *subject = subjects; !are_held && subject < subjects + count; subject++)
        if (subject->snapshot && subject->was_stopped && subject->is_blocked && subject->state != 'T')
            await_return(subject, &polls);
    for (int reading = 0, readings = 1; reading < readings; reading++) {
        process_view_forget(view);
        struct wait_reader reader = {.process = process, .live_tid = view->memory.tid};
        for (struct subject *subject = subjects; subject < subjects + count; subject++) {
            if (subject->snapshot && read_condition(&reader, subject, are_held)) {
                await_return(subject, &polls);
                readings = 2;
            }
        }
        wait_reader_free(&reader);
    }
}
