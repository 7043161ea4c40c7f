/* Creating, finding and destroying targets, processes and threads. */
#include "target/target.h"

#include "base/cleanup.h"
#include "target/ops.h"
#include "target/request.h"
#include "target/space.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    WARNING_LIMIT = 1000,
};

/* One block, with the context after its owner. */
static void *allocate(size_t owner_size, size_t context_size, void **context)
{
    size_t offset = (owner_size + sizeof(max_align_t) - 1) / sizeof(max_align_t) * sizeof(max_align_t);
    char *block = calloc(1, offset + context_size);
    *context = block && context_size ? block + offset : NULL;
    return block;
}

struct target *target_create(const struct target_ops *ops, const struct target_request *request, size_t context_size)
{
    static const struct target_ops no_ops;
    static const struct target_request defaults;
    void *context;
    struct target *target = allocate(sizeof *target, context_size, &context);
    if (target)
        *target = (struct target){.ops = ops ? ops : &no_ops,
                                  .request = request ? request : &defaults,
                                  .exit_status = -1,
                                  .print_fd = STDOUT_FILENO,
                                  .terminal = -1,
                                  .context = context};
    return target;
}

struct process *target_add_process(struct target *target, pid_t pid, size_t context_size)
{
    void *context;
    struct process *process = allocate(sizeof *process, context_size, &context);
    if (!process)
        return NULL;
    *process = (struct process){.pid = pid,
                                .shown_pid = pid,
                                .target = target,
                                .phase = PROCESS_DEBUGGED,
                                .attached = true,
                                .context = context};
    struct process **link = &target->processes;
    while (*link)
        link = &(*link)->next;
    return *link = process;
}

/* A damaged core can repeat an id, which then finds the first of its threads. */
struct thread *process_add_thread(struct process *process, uint64_t tid, size_t context_size)
{
    struct map *threads = &process->target->threads;
    void *context;
    struct thread *thread = allocate(sizeof *thread, context_size, &context);
    if (!thread || (!map_get(threads, tid) && !map_put(threads, tid, thread))) {
        free(thread);
        return NULL;
    }
    *thread = (struct thread){.tid = tid,
                              .process = process,
                              .previous = process->last_thread,
                              .stop = {.pid = process->shown_pid, .tid = tid},
                              .context = context};
    *(process->last_thread ? &process->last_thread->next : &process->threads) = thread;
    return process->last_thread = thread;
}

static void unlink_thread(struct thread *thread)
{
    struct process *process = thread->process;
    *(thread->previous ? &thread->previous->next : &process->threads) = thread->next;
    *(thread->next ? &thread->next->previous : &process->last_thread) = thread->previous;
}

void process_remove_thread(struct thread *thread)
{
    struct map *threads = &thread->process->target->threads;
    if (map_get(threads, thread->tid) == thread)
        map_remove(threads, thread->tid);
    unlink_thread(thread);
    free(thread->snapshot);
    free(thread);
}

void process_remove_threads(struct process *process)
{
    for (struct thread *thread = process->threads, *next; thread; thread = next) {
        next = thread->next;
        process_remove_thread(thread);
    }
}

/* The entry that is given up makes room for the new one. */
void thread_renumber(struct thread *thread, uint64_t tid)
{
    struct map *threads = &thread->process->target->threads;
    if (map_get(threads, thread->tid) == thread)
        map_remove(threads, thread->tid);
    if (map_put(threads, tid, thread))
        thread->tid = thread->stop.tid = thread->snapshot->tid = tid;
}

void process_put_first(struct process *process, uint64_t tid)
{
    struct thread *thread = map_get(&process->target->threads, tid);
    if (!thread || thread == process->threads)
        return;
    unlink_thread(thread);
    thread->previous = NULL;
    thread->next = process->threads;
    process->threads = process->threads->previous = thread;
}

void target_remove_process(struct process *process)
{
    process_remove_threads(process);
    struct process **link = &process->target->processes;
    while (*link != process)
        link = &(*link)->next;
    *link = process->next;
    process_drop_space(process);
    free(process->caught_calls.items);
    free(process);
}

void target_release(struct target *target)
{
    if (!TAKE(target->released, true) && target->ops->release)
        target->ops->release(target);
    target->state = TARGET_GONE;
}

void target_release_after(struct target *target, enum target_need done)
{
    if (target->need != NEEDED_TO_THE_END && target->need <= done)
        target_release(target);
}

void target_destroy(struct target *target)
{
    if (!target)
        return;
    target_release(target);
    for (struct process *process = target->processes; process; process = process->next)
        process_drop_space(process);
    if (target->ops->close)
        target->ops->close(target);
    for (struct process *process = target->processes, *next; process; process = next) {
        next = process->next;
        target_remove_process(process);
    }
    if (target->terminal >= 0)
        close(target->terminal);
    for (size_t i = 0; i < target->warnings.count; i++)
        free(target->warnings.items[i]);
    free(target->warnings.items);
    map_free(&target->threads);
    buffer_free(&target->failure);
    free(target);
}

bool target_fail(struct target *target, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (target->failure.size == 0)
        buffer_vprintf(&target->failure, format, arguments);
    va_end(arguments);
    return false;
}

void target_warn(struct target *target, const char *format, ...)
{
    AUTO_BUFFER struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    if (message.failed || !message.data || target->warnings.count > WARNING_LIMIT)
        return;
    for (size_t i = 0; i < target->warnings.count; i++)
        if (strcmp(target->warnings.items[i], message.data) == 0)
            return;
    if (target->warnings.count == WARNING_LIMIT) {
        buffer_truncate(&message, 0);
        buffer_add_string(&message, "further warnings are left out");
    }
    if (ARRAY_ADD(&target->warnings, message.data))
        message = (struct buffer){0};
}

struct process *target_find_process(const struct target *target, pid_t pid)
{
    struct process *process = target->processes;
    while (process &&
           (process->phase != PROCESS_DEBUGGED || process_is_clone_child(process) || (pid > 0 && process->pid != pid)))
        process = process->next;
    return process;
}

struct thread *target_find_thread(const struct target *target, uint64_t tid)
{
    struct thread *thread = map_get(&target->threads, tid);
    return thread && !thread->hidden && thread->process->phase == PROCESS_DEBUGGED ? thread : NULL;
}

struct thread *process_next_thread(const struct process *process, const struct thread *thread)
{
    struct thread *next = thread ? thread->next : process->threads;
    while (next && next->hidden)
        next = next->next;
    return next;
}

struct thread *target_next_thread(const struct target *target, const struct thread *thread)
{
    for (const struct process *process = thread ? thread->process : target->processes; process;
         process = process->next, thread = NULL) {
        struct thread *next = process->phase == PROCESS_DEBUGGED ? process_next_thread(process, thread) : NULL;
        if (next)
            return next;
    }
    return NULL;
}

bool target_has_phase(const struct target *target, enum process_phase phase)
{
    const struct process *process = target->processes;
    while (process && process->phase != phase)
        process = process->next;
    return process != NULL;
}

pid_t process_live_tid(const struct process *process)
{
    const struct thread *thread = process->threads;
    while (thread && thread->state == THREAD_EXITING)
        thread = thread->next;
    return thread ? (pid_t)thread->tid : process->pid;
}
