/* Single-steps an x86 program, its threads and its vfork children by ptrace. */
#include "tests/truth/native.h"

#include <err.h>
#include <stdlib.h>

#ifdef __x86_64__
#include <signal.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

struct task {
    pid_t tid;
    struct machine_state state;
    struct step step;
    bool taking_signal;
    struct shadow shadow;
};

void native_request(int what, pid_t tid, void *data)
{
    if (ptrace((enum __ptrace_request)what, tid, NULL, data) < 0)
        err(1, "ptrace request %d", what);
}

struct machine_state native_state(const struct recorder *recorder, pid_t tid)
{
    struct user_regs_struct r;
    native_request(PTRACE_GETREGS, tid, &r);
    if (recorder->cpu->word_size == 8)
        return (struct machine_state){{r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11,
                                       r.r12, r.r13, r.r14, r.r15, r.rip, r.eflags}};
    struct machine_state state = {{r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.rip, r.eflags}};
    for (size_t i = 0; i < COUNT_OF(state.value); i++)
        state.value[i] = (uint32_t)state.value[i];
    return state;
}

pid_t native_launch(char **command)
{
    pid_t pid = fork();
    if (pid == 0) {
        native_request(PTRACE_TRACEME, 0, NULL);
        execv(command[0], command);
        err(127, "%s", command[0]);
    }
    int status;
    if (pid < 0 || waitpid(pid, &status, 0) != pid || !WIFSTOPPED(status))
        errx(1, "%s did not start", command[0]);
    native_request(PTRACE_SETOPTIONS, pid, (void *)(PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE | PTRACE_O_TRACEVFORK));
    return pid;
}

static void run_to_entry(struct recorder *recorder)
{
    off_t entry = (off_t)recorder_entry(recorder);
    uint8_t original;
    if (pread(recorder->memory, &original, 1, entry) != 1 || pwrite(recorder->memory, "\xcc", 1, entry) != 1)
        err(1, "the entry point");
    native_request(PTRACE_CONT, recorder->pid, NULL);
    waitpid(recorder->pid, NULL, 0);
    struct user_regs_struct registers;
    native_request(PTRACE_GETREGS, recorder->pid, &registers);
    if (--registers.rip != (uint64_t)entry || pwrite(recorder->memory, &original, 1, entry) != 1)
        errx(1, "the program did not reach its entry point");
    native_request(PTRACE_SETREGS, recorder->pid, &registers);
}

static void resume(struct recorder *recorder, struct task *task, int signal)
{
    recorder_visit(recorder, &task->state, &task->shadow);
    task->step = recorder_classify(recorder, &task->state);
    task->taking_signal = signal != 0;
    native_request(PTRACE_SINGLESTEP, task->tid, (void *)(intptr_t)signal);
}

/* A thread starts with no callers. A vfork child runs on in those of `parent`. */
static void add_task(struct recorder *recorder, struct map *tasks, pid_t tid, const struct task *parent)
{
    struct task *task = must_have(calloc(1, sizeof *task));
    if (!map_put(tasks, (uint64_t)tid, task))
        must_have(NULL);
    task->tid = tid;
    task->state = native_state(recorder, tid);
    if (parent)
        task->shadow = parent->shadow;
    resume(recorder, task, 0);
}

static void follow_birth(struct recorder *recorder, struct map *tasks, struct task *parent, int event)
{
    unsigned long child;
    native_request(PTRACE_GETEVENTMSG, parent->tid, &child);
    /* The child's first stop may have been collected already, and then it can be asked for its signal. */
    siginfo_t info;
    if (ptrace(PTRACE_GETSIGINFO, (pid_t)child, NULL, &info) < 0)
        waitpid((pid_t)child, NULL, __WALL);
    else
        waitpid((pid_t)child, NULL, __WALL | WNOHANG);
    add_task(recorder, tasks, (pid_t)child, event == PTRACE_EVENT_VFORK ? parent : NULL);
    native_request(PTRACE_SINGLESTEP, parent->tid, NULL);
}

static void follow_stop(struct recorder *recorder, struct task *task, int signal)
{
    struct machine_state after = native_state(recorder, task->tid);
    bool pushed = task->taking_signal || task->step.kind == STEP_PUSHING_CALL;
    uint64_t top_word = pushed ? recorder_top_word(recorder, &after) : 0;
    if (task->taking_signal)
        shadow_signal(&task->shadow, recorder->cpu, &task->state, &after, top_word, true);
    else if (signal == SIGTRAP)
        shadow_step(&task->shadow, recorder->cpu, task->step, &task->state, &after, top_word);
    task->state = after;
    /* Workloads handle every signal that they get, except that they ignore SIGCHLD. */
    resume(recorder, task, signal == SIGTRAP || signal == SIGCHLD ? 0 : signal);
}

int record_native(struct recorder *recorder, char **command)
{
    recorder_attach(recorder, native_launch(command), (struct range){0, INT64_MAX});
    run_to_entry(recorder);
    struct map tasks = {0};
    add_task(recorder, &tasks, recorder->pid, NULL);
    int status = 0;
    while (tasks.count) {
        pid_t tid = waitpid(-1, &status, __WALL);
        if (tid < 0)
            err(1, "waitpid");
        struct task *task = map_get(&tasks, (uint64_t)tid);
        if (!WIFSTOPPED(status))
            free(map_remove(&tasks, (uint64_t)tid));
        else if (task && status >> 16)
            follow_birth(recorder, &tasks, task, status >> 16);
        else if (task)
            follow_stop(recorder, task, WSTOPSIG(status));
    }
    map_free(&tasks);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
#else
int record_native(struct recorder *recorder, char **command)
{
    errx(1, "%s is for %s, which is recorded on an x86-64 host", command[0], recorder->cpu->name);
}
#endif
