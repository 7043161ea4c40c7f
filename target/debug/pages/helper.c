/* Starting, using and ending the process that changes protections for us. */
#include "target/debug/pages/watch.h"

#include "base/cleanup.h"
#include "target/debug/await.h"
#include "target/debug/inject.h"
#include "target/debug/orders.h"
#include "target/debug/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* One that the client was told about is the least likely to be in the middle of a wait. */
static struct thread *choose_caller(const struct process *process)
{
    struct thread *chosen = NULL;
    for (struct thread *thread = process->threads; thread; thread = thread->next)
        if (thread_is_free_to_call(thread) && (!chosen || thread->stop.kind > chosen->stop.kind))
            chosen = thread;
    return chosen;
}

/* After unshare(CLONE_NEWPID) the next child is the namespace's init, whose end would close it. */
static bool has_children_in_own_namespace(pid_t tid)
{
    AUTO_BUFFER struct buffer own = {0}, theirs = {0};
    AUTO_CLOSE int link = proc_open(tid, "ns/pid_for_children", O_PATH | O_NOFOLLOW);
    return link < 0 || (proc_read_link(tid, "ns/pid", &own) && proc_read_link(tid, "ns/pid_for_children", &theirs) &&
                        strcmp(buffer_string(&own), buffer_string(&theirs)) == 0);
}

static bool make_site(struct thread *caller, struct call_site *site)
{
    return (site->data || scratch_reserve(caller, PROT_READ | PROT_WRITE, &site->data)) &&
           (site->code || scratch_reserve(caller, PROT_READ | PROT_EXEC, &site->code)) &&
           call_site_write(site, &traps_through(caller->process)->memory, registers_of(caller));
}

/* Its copies would keep the program's pipes and sockets open. */
static bool close_descriptors(struct process *process)
{
    pid_array fds = {0};
    bool listed = proc_list_descriptors(watch_of(process)->helper.pid, &fds) && ARRAY_ADD(&fds, 0);
    for (size_t i = 0; listed && i < fds.count; i++)
        (void)!helper_call(process, CALL_CLOSE, (const uint64_t[6]){(uint64_t)fds.items[i]});
    free(fds.items);
    return listed;
}

/* A program that is our child gets a sibling. Any other gets a child that sends no signal, which `wait` ignores. */
static bool clone_helper(struct thread *caller, struct page_helper *helper)
{
    struct process *process = caller->process;
    struct proc_status status;
    struct ptrace_event event;
    pid_t child_pid;
    bool is_ours = proc_read_status(process->pid, &status) && status.parent == getpid();
    if (!thread_clone(caller, CLONE_VM | CLONE_SIGHAND | (is_ours ? CLONE_PARENT : 0), &helper->pid, &child_pid))
        return false;
    helper->child_pid = is_ours ? 0 : child_pid;
    helper->registers = (struct regcache){.tid = helper->pid, .cpu = &process->cpu};
    if (!tracer_await(tracer_of(process->target), helper->pid, &event) ||
        !ptrace_set_options(helper->pid, TRACEE_KILL_WITH_US))
        return false;
    if (!is_ours)
        helper->note = helper_bequeath(process, CALL_WAITPID, (const uint64_t[3]){(uint64_t)child_pid, 0, __WCLONE});
    return close_descriptors(process);
}

static const char *start(struct process *process, struct page_helper *helper)
{
    struct thread *caller = choose_caller(process);
    if (!caller)
        return "every thread is inside a system call";
    if (!thread_may_call_kernel(caller))
        return "the program has a seccomp filter";
    if (!has_children_in_own_namespace(lwp(caller)))
        return "the program has a new namespace for its children";
    if (make_site(caller, &helper->site) && clone_helper(caller, helper))
        return NULL;
    helper_end(process, true);
    return "no process could be started to change the protection";
}

void helper_start(struct process *process)
{
    struct page_watch *watch = watch_of(process);
    if (watch->helper.pid != 0)
        return;
    helper_end(process, true);
    watch->no_helper = process->cpu.kernel_does_atomics ? "atomic operations on this CPU fail on a protected page"
                                                        : start(process, &watch->helper);
}

/* The program may have unmapped or rewritten the code. */
bool helper_call(struct process *process, enum linux_call_kind which, const uint64_t arguments[6])
{
    struct page_helper *helper = &watch_of(process)->helper;
    errno = ESRCH;
    return helper->pid != 0 && call_site_is_intact(&helper->site, &traps_of(process)->memory) &&
           tracee_call(&helper->registers, &helper->site, which, arguments);
}

unsigned helper_bequeath(struct process *process, enum linux_call_kind which, const uint64_t arguments[3])
{
    return process->attached ? watcher_note_call(process->pid, &watch_of(process)->helper.site, which, arguments) : 0;
}

void helper_end(struct process *process, bool reaps)
{
    struct page_helper *helper = &watch_of(process)->helper;
    pid_t pid = TAKE(helper->pid, 0), child_pid = TAKE(helper->child_pid, 0);
    struct ptrace_event event;
    if (pid != 0 && kill(pid, SIGKILL) == 0)
        while (ptrace_wait(pid, true, &event) && event.kind != TRACEE_KILLED && event.kind != TRACEE_EXITED)
            ptrace_resume(pid, TRACEE_CONTINUE, 0);
    struct thread *caller = reaps && child_pid != 0 ? choose_caller(process) : NULL;
    if (caller)
        thread_reap(caller, child_pid);
    watcher_forget(&helper->note);
    regcache_free(&helper->registers);
    helper->registers = (struct regcache){0};
}

/* Only a thread that is outside any call can open the pages in its place, so all are stopped. */
void pages_take_stranger(struct tracer *tracer, pid_t tid)
{
    for (size_t i = 0; HAS_PAGE_WATCHPOINTS && i < tracer->targets.count; i++) {
        for (struct process *process = tracer->targets.items[i]->processes; process; process = process->next) {
            struct page_watch *watch = watch_of(process);
            if (!watch || watch->helper.pid != tid)
                continue;
            watch->helper.pid = 0;
            watch->no_helper = "the process that changes the protection was killed";
            process_halt(process);
        }
    }
}
