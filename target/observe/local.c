#include "target/observe/local.h"

#include "target/observe/held_program.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool local_create_space(struct target *target, struct process_view *view, pid_t tid, const struct unspool_arch *arch)
{
    process_drop_space(target->processes);
    process_view_close(view);
    if (!process_view_open(view, tid))
        return target_fail(target, "cannot read the memory of process %d: %s", tid, strerror(errno));
    view->sysroot = target->request->sysroot;
    struct unspool_accessors accessors = process_view_accessors(view);
    return process_create_space(target->processes, arch, &accessors, UNSPOOL_SPACE_ALL_MAPPED);
}

static bool take_thread(struct target *target, const struct halted_thread *halted)
{
    struct thread_snapshot *thread = process_add_snapshot(target->processes, (uint64_t)halted->tid);
    if (!thread)
        return false;
    thread->registers = halted->registers;
    snprintf(thread->name, sizeof thread->name, "%s", halted->name);
    if (halted->state == HALT_STUCK)
        snprintf(thread->note, sizeof thread->note,
                 "it did not stop, as in uninterruptible sleep, so few of its registers are known");
    return true;
}

bool local_take_stop(struct target *target, struct process_view *view, const struct halt *halt)
{
    target->processes->pid = halt->pid;
    process_remove_threads(target->processes);
    for (size_t i = 0; i < halt->threads.count; i++)
        if (halted_thread_is_live(&halt->threads.items[i]) && !take_thread(target, &halt->threads.items[i]))
            return false;
    if (!target->processes->threads)
        return target_fail(target, "process %d has exited", halt->pid);
    if (!halt->arch)
        return target_fail(target, "process %d is for a CPU that this build does not know", halt->pid);

    pid_t tid = (pid_t)target->processes->threads->tid;
    if (!target_space(target) && !local_create_space(target, view, tid, halt->arch))
        return false;
    view->memory.tid = tid;
    enum status status = process_view_update(view, target_space(target));
    if (status != STATUS_OK)
        return target_fail(target, "cannot read the memory map of process %d: %s", halt->pid,
                           status == STATUS_ABSENT   ? "it has exited"
                           : status == STATUS_SYSTEM ? strerror(errno)
                                                     : status_text(status));
    target->state = TARGET_STOPPED;
    return true;
}

int local_refuse_program(struct target *target, const char *name, int error)
{
    bool lacks_interpreter = error == ENOENT && strchr(name, '/') && access(name, F_OK) == 0;
    target_fail(target, "cannot run %s: %s", name, lacks_interpreter ? "its interpreter is missing" : strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}
