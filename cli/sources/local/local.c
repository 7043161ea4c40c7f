#include "cli/sources/local/local.h"

#include "cli/diagnostic.h"
#include "target/observe/held_program.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool local_create_space(struct source *source, struct process_view *view, pid_t tid, const struct unspool_arch *arch)
{
    source_drop_space(source);
    process_view_close(view);
    if (!process_view_open(view, tid))
        return complain("cannot read the memory of process %d: %s", tid, strerror(errno));
    view->sysroot = source->options->sysroot;
    struct unspool_accessors accessors = process_view_accessors(view);
    return source_create_space(source, arch, &accessors, UNSPOOL_SPACE_ALL_MAPPED);
}

static bool take_thread(struct source *source, const struct halted_thread *halted)
{
    struct source_thread *thread = source_add_thread(source, (uint64_t)halted->tid);
    if (!thread)
        return false;
    thread->registers = halted->registers;
    snprintf(thread->name, sizeof thread->name, "%s", halted->name);
    if (halted->state == HALT_STUCK)
        snprintf(thread->note, sizeof thread->note,
                 "it did not stop, as in uninterruptible sleep, so few of its registers are known");
    return true;
}

bool local_take_stop(struct source *source, struct process_view *view, const struct halt *halt)
{
    source->pid = halt->pid;
    source->threads.count = 0;
    for (size_t i = 0; i < halt->threads.count; i++)
        if (halted_thread_is_live(&halt->threads.items[i]) && !take_thread(source, &halt->threads.items[i]))
            return false;
    if (!source->threads.count)
        return complain("process %d has exited", halt->pid);
    if (!halt->arch)
        return complain("process %d is for a CPU that this build does not know", halt->pid);

    pid_t tid = (pid_t)source->threads.items[0].tid;
    if (!source->space && !local_create_space(source, view, tid, halt->arch))
        return false;
    view->memory.tid = tid;
    enum status status = process_view_update(view, source->space);
    if (status != STATUS_OK)
        return complain("cannot read the memory map of process %d: %s", halt->pid,
                        status == STATUS_ABSENT   ? "it has exited"
                        : status == STATUS_SYSTEM ? strerror(errno)
                                                  : status_text(status));
    source->state = SOURCE_STOPPED;
    return true;
}

int local_refuse_program(const char *name, int error)
{
    bool lacks_interpreter = error == ENOENT && strchr(name, '/') && access(name, F_OK) == 0;
    complain("cannot run %s: %s", name, lacks_interpreter ? "its interpreter is missing" : strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}
