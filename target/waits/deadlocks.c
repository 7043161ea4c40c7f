#include "target/waits/deadlocks.h"

const struct thread *thread_waited_for(const struct thread *thread)
{
    uint64_t owner = thread->snapshot ? thread->snapshot->condition.waits.owner : 0;
    return owner ? target_find_thread(thread->process->target, owner) : NULL;
}

/* Each thread waits for one other at most. So a chain that comes back to a thread which it marked itself is a cycle,
 * and one that meets an earlier chain holds no new one. */
deadlock_list process_deadlocks(const struct process *process)
{
    deadlock_list found = {0};
    struct map marks = {0};
    for (const struct thread *start = process->threads; start; start = start->next) {
        const struct thread *thread = thread_waited_for(start) ? start : NULL;
        while (thread && !map_get(&marks, (uintptr_t)thread) && map_put(&marks, (uintptr_t)thread, (void *)start))
            thread = thread_waited_for(thread);
        if (thread && map_get(&marks, (uintptr_t)thread) == start && !ARRAY_ADD(&found, thread))
            break;
    }
    map_free(&marks);
    return found;
}
