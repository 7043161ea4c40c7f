/* sample OUTPUT CPU SEED STOPS ONE_IN COMMAND...
 * Lets COMMAND run at full speed, and keeps up to STOPS distinct stops of it. With ONE_IN zero they come at random
 * times, and so fall where the program spends its time. Otherwise they come the first time that it reaches one in so
 * many of its instructions, which does not depend on the machine's load. COMMAND may exec, but must not fork. */
#include "base/cleanup.h"
#include "base/cursor.h"
#include "tests/truth/native.h"
#include "tests/truth/traps.h"

#include <err.h>
#include <stdlib.h>

#ifdef __x86_64__
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LONGEST_PAUSE = 2000000, /* nanoseconds */
};

struct sampler {
    struct recorder recorder;
    struct traps traps;
    ARRAY(pid_t) threads;
    sigset_t child_signal;
    bool is_loaded;
};

static void keep(struct sampler *sampler, pid_t tid)
{
    static const struct true_stack unknown;
    struct recorder *recorder = &sampler->recorder;
    struct machine_state state = native_state(recorder, tid);
    uint64_t key = cpu_pc(recorder->cpu, &state) ^ cpu_sp(recorder->cpu, &state) << 32;
    if (!sampler->is_loaded || map_get(&recorder->seen, key))
        return;
    if (!map_put(&recorder->seen, key, recorder))
        must_have(NULL);
    recorder_keep(recorder, &state, &unknown);
}

static uint64_t entry_point(const struct recorder *recorder)
{
    AUTO_CLOSE int file = recorder_open_proc(recorder->pid, "auxv", O_RDONLY);
    uint8_t pair[16];
    unsigned size = recorder->cpu->word_size;
    while (read(file, pair, 2 * size) == 2 * size)
        if (bytes_load(pair, size, false) == AT_ENTRY)
            return bytes_load(pair + size, size, false);
    errx(1, "the program has no entry point");
}

/* Loading is no part of a program's work, so stops count from its entry point. */
static void begin_program(struct sampler *sampler, pid_t pid)
{
    recorder_attach(&sampler->recorder, pid, (struct range){0, INT64_MAX});
    sampler->is_loaded = false;
    traps_forget(&sampler->traps);
    traps_plant_at(&sampler->traps, &sampler->recorder, entry_point(&sampler->recorder));
}

static bool take_trap(struct sampler *sampler, pid_t tid)
{
    struct user_regs_struct registers;
    native_request(PTRACE_GETREGS, tid, &registers);
    if (!traps_lift(&sampler->traps, &sampler->recorder, --registers.rip))
        return false;
    native_request(PTRACE_SETREGS, tid, &registers);
    sampler->is_loaded = true;
    keep(sampler, tid);
    if (sampler->traps.one_in)
        traps_plant(&sampler->traps, &sampler->recorder);
    return true;
}

/* Gives the signal that the thread goes on with. */
static int follow_stop(struct sampler *sampler, pid_t tid, int status)
{
    unsigned long child;
    if (status >> 16 == PTRACE_EVENT_EXEC) {
        begin_program(sampler, tid);
    } else if (status >> 16 == PTRACE_EVENT_CLONE) {
        native_request(PTRACE_GETEVENTMSG, tid, &child);
        *(pid_t *)must_have(ARRAY_PUSH(&sampler->threads)) = (pid_t)child;
    } else if (WSTOPSIG(status) == SIGSTOP) {
        keep(sampler, tid);
    } else if (WSTOPSIG(status) != SIGTRAP || !take_trap(sampler, tid)) {
        return WSTOPSIG(status);
    }
    return 0;
}

/* Interrupts some thread whenever nothing has happened for a random while. */
static pid_t wait_for_thread(struct sampler *sampler, int *status)
{
    pid_t tid;
    while ((tid = waitpid(-1, status, __WALL | (sampler->traps.one_in ? 0 : WNOHANG))) == 0)
        if (sigtimedwait(&sampler->child_signal, NULL, &(struct timespec){0, random() % LONGEST_PAUSE}) < 0)
            tgkill(sampler->recorder.pid, sampler->threads.items[(size_t)random() % sampler->threads.count], SIGSTOP);
    if (tid < 0)
        err(1, "waitpid");
    return tid;
}

/* False if the program failed. */
static bool sample(struct sampler *sampler, char **command, size_t stops)
{
    pid_t pid = native_launch(command);
    native_request(PTRACE_SETOPTIONS, pid, (void *)(PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC));
    *(pid_t *)must_have(ARRAY_PUSH(&sampler->threads)) = pid;
    sigaddset(&sampler->child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &sampler->child_signal, NULL);
    begin_program(sampler, pid);
    native_request(PTRACE_CONT, pid, NULL);
    while (sampler->recorder.recording->stop_count < stops) {
        int status;
        pid_t tid = wait_for_thread(sampler, &status);
        if (WIFSTOPPED(status))
            ptrace(PTRACE_CONT, tid, NULL, (void *)(intptr_t)follow_stop(sampler, tid, status));
        else if (tid == pid)
            return status == 0;
    }
    return true; /* the program ends with its tracer */
}

int main(int count, char **arguments)
{
    static struct sampler sampler;
    struct recorder *recorder = &sampler.recorder;
    if (count < 7 || !(recorder->cpu = cpu_by_name(arguments[2])))
        errx(2, "usage: sample OUTPUT CPU SEED STOPS ONE_IN COMMAND...");
    char **command = arguments + 6;
    struct recording_header header = {.native = true, .is_sampled = true};
    snprintf(header.cpu, sizeof header.cpu, "%s", arguments[2]);
    snprintf(header.program, sizeof header.program, "%s", command[0]);
    recorder->recording = recording_create(arguments[1], &header);
    sampler.traps.seed = strtoull(arguments[3], NULL, 0);
    sampler.traps.one_in = strtoull(arguments[5], NULL, 0);
    srandom((unsigned)sampler.traps.seed);
    if (!sample(&sampler, command, strtoull(arguments[4], NULL, 0)))
        errx(1, "%s failed", header.program);
    fprintf(stderr, "%zu stops\n", recorder->recording->stop_count);
    recording_close(recorder->recording);
    return 0;
}
#else
int main(void)
{
    errx(1, "programs are sampled on an x86-64 host");
}
#endif
