#include "target/waits/text.h"

#include "base/text.h"
#include "target/waits/deadlocks.h"

#include <inttypes.h>
#include <string.h>

void wait_put_id(struct buffer *out, const struct thread_snapshot *thread)
{
    buffer_printf(out, thread->condition.is_task ? "0x%" PRIx64 : "%" PRIu64, thread->tid);
}

void wait_put_name(struct buffer *out, const char *name)
{
    if (!*name)
        return;
    buffer_add_string(out, " \"");
    text_escape_terminal(out, name);
    buffer_add_char(out, '"');
}

static void put_thread(struct buffer *out, const struct target *target, uint64_t tid)
{
    const struct thread *thread = target_find_thread(target, tid);
    buffer_add_string(out, " thread ");
    if (thread && thread->snapshot) {
        wait_put_id(out, thread->snapshot);
        wait_put_name(out, thread->snapshot->name);
    } else {
        buffer_printf(out, "%" PRIu64, tid);
    }
}

static void put_object(struct buffer *out, const struct thread_wait *wait)
{
    text_escape_terminal(out, wait->kind);
    if (wait->owner && strcmp(wait->kind, "child") == 0)
        buffer_printf(out, " %" PRIu64, wait->owner);
    wait_put_name(out, wait->name);
}

/* A call that waits for an object of the program's says no more than the object does. */
void wait_put_line(struct buffer *out, const struct target *target, const struct thread_condition *condition)
{
    const struct thread_wait *wait = &condition->waits;
    bool is_join = strcmp(wait->kind, "join") == 0, is_bare = strcmp(wait->kind, "call") == 0;
    bool has_state =
        *condition->state && !condition->is_task && (!*wait->kind || strcmp(condition->state, "blocked") != 0);
    if (!*wait->kind && !has_state)
        return;
    buffer_add_string(out, "  ");
    text_escape_terminal(out, has_state ? condition->state : "");
    buffer_add_string(out, !*wait->kind ? "" : has_state ? "; waits: " : "waits: ");
    if (!is_bare)
        put_object(out, wait);
    if (wait->address)
        buffer_printf(out, " at 0x%" PRIx64, wait->address);
    if (wait->has_descriptor)
        buffer_printf(out, " (descriptor %d)", wait->descriptor);
    if (wait->owner && strcmp(wait->kind, "child") != 0) {
        buffer_add_string(out, is_join ? " with" : ", held by");
        put_thread(out, target, wait->owner);
    }
    if (*wait->call && !wait->address && !is_join) {
        buffer_add_string(out, is_bare ? "in " : ", in ");
        text_escape_terminal(out, wait->call);
    }
    if (*wait->channel) {
        buffer_add_string(out, " [");
        text_escape_terminal(out, wait->channel);
        buffer_add_char(out, ']');
    }
    buffer_add_char(out, '\n');
}

void wait_put_deadlock(struct buffer *out, const struct thread *first)
{
    const struct target *target = first->process->target;
    const struct thread *thread = first;
    put_thread(out, target, first->tid);
    do {
        const struct thread_wait *wait = &thread->snapshot->condition.waits;
        buffer_add_string(out, thread == first ? " waits " : ",\n  which waits ");
        if (strcmp(wait->kind, "join") == 0) {
            buffer_add_string(out, "to join");
        } else {
            buffer_add_string(out, "for ");
            put_object(out, wait);
            if (!*wait->name)
                buffer_printf(out, " 0x%" PRIx64, wait->address);
            buffer_add_string(out, ", held by");
        }
        put_thread(out, target, (thread = thread_waited_for(thread))->tid);
    } while (thread != first);
    buffer_add_char(out, '\n');
}
