/* A live process. While it runs it is not traced at all. */
#include "cli/diagnostic.h"
#include "cli/sources/local/local.h"
#include "cli/trace.h"
#include "target/observe/freeze.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

enum {
    REHEARSAL_FRAMES = 256,
};

struct process_source {
    struct process_view view;
    struct freeze freeze;
};

static bool refuse(pid_t pid, pid_t tid, int error)
{
    AUTO_BUFFER struct buffer cause = {0};
    ptrace_explain_refusal(tid, error, &cause);
    return complain("cannot attach to process %d: %s", pid, buffer_string(&cause));
}

/* Walks a blocked thread while the process still runs, and discards the result. That opens the files and fills the row
 * cache, which is most of the work that would otherwise be done with the process stopped. */
static void rehearse(struct source *source, pid_t tid)
{
    struct process_source *process = source->context;
    const struct unspool_arch *arch = process_arch(tid);
    struct unspool_walker *walker = trace_walker();
    struct unspool_registers registers;
    if (!arch || !walker || !halt_peek_registers(tid, arch, &registers) ||
        !local_create_space(source, &process->view, tid, arch) ||
        process_view_update(&process->view, source->space) != STATUS_OK)
        return;
    uint64_t pcs[REHEARSAL_FRAMES];
    unspool_backtrace(walker, source->space, &registers, &source->options->walk, pcs, COUNT_OF(pcs));
}

static bool stop(struct source *source)
{
    const struct options *options = source->options;
    struct process_source *process = source->context;
    pid_t only_tid = options->command == COMMAND_BT ? (pid_t)options->thread.value : 0;
    if (!freeze_begin(&process->freeze, source->pid, only_tid))
        return refuse(source->pid, process->freeze.halt.refused ? process->freeze.halt.refused : source->pid, errno);
    if (source->space && process_memory_is_stale(process->view.memory.fd))
        source_drop_space(source);
    if (!local_take_stop(source, &process->view, &process->freeze.halt))
        return false;
    source_put_first(source, (uint64_t)options->pid);
    return true;
}

static bool resume(struct source *source)
{
    struct process_source *process = source->context;
    freeze_end(&process->freeze);
    source->state = SOURCE_RUNNING;
    return true;
}

static bool interrupt(struct source *source)
{
    if (!halt_live_thread(source->pid)) {
        source->state = SOURCE_GONE;
        return true;
    }
    if (source->space)
        unspool_space_refresh_generated(source->space);
    if (stop(source))
        return true;
    resume(source);
    return false;
}

static void release(struct source *source)
{
    struct process_source *process = source->context;
    freeze_end(&process->freeze);
}

static void destroy(struct source *source)
{
    struct process_source *process = source->context;
    process_view_close(&process->view);
    free(process);
}

static const struct source_operations operations = {
    .resume = resume, .interrupt = interrupt, .release = release, .destroy = destroy};

bool process_source_open(struct source *source)
{
    const struct options *options = source->options;
    struct proc_status status;
    if (!proc_read_status(options->pid, &status))
        return refuse(options->pid, options->pid, errno == ENOENT ? ESRCH : errno);
    source->pid = status.process;
    pid_t tid = status.state == 'Z' ? halt_live_thread(source->pid) : options->pid;
    if (!tid)
        return refuse(source->pid, source->pid, EPERM);
    if (options->thread.is_given) {
        tid = (pid_t)MIN(options->thread.value, INT_MAX);
        if (!proc_read_status(tid, &status) || status.process != source->pid)
            return complain("process %d has no thread %" PRIu64, source->pid, options->thread.value);
    }

    struct process_source *process = calloc(1, sizeof *process);
    if (!process)
        return complain("out of memory");
    process->view.memory.fd = -1;
    source->context = process;
    source->operations = &operations;
    source->need = NEEDED_FOR_WALK;
    rehearse(source, tid);
    return stop(source);
}
