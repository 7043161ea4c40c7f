/* stopper PROGRAM [ARG]: runs programs/blocking.c under the observer's loop, and keeps sending its threads a signal
 * that they ignore, and stopping them. With no ARG it then gives the program its line. */
#include "base/clock.h"
#include "target/observe/observer.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    THREAD_LIMIT = 64,
    ROUNDS = 3,
    PAUSE_MS = 200,
};

static bool keeps(void *is_halting, struct observed_thread *thread)
{
    return *(bool *)is_halting && observed_thread_is_halted(thread);
}

static void serve_a_while(struct observer *observer)
{
    for (uint64_t end = clock_ns() + (uint64_t)PAUSE_MS * NS_PER_MS; clock_ns() < end && observer->exit_status < 0;)
        observer_serve(observer, end);
}

static size_t list_threads(pid_t pid, struct stopped_thread *threads)
{
    pid_array tids = {0};
    size_t count = proc_list_threads(pid, &tids) ? MIN(tids.count, THREAD_LIMIT) : 0;
    for (size_t i = 0; i < count; i++)
        threads[i].tid = tids.items[i];
    free(tids.items);
    return count;
}

static bool are_asleep(const struct stopped_thread *threads, size_t count)
{
    struct proc_thread thread;
    while (count && (!proc_read_thread(threads[count - 1].tid, &thread) || thread.state == 'S' || thread.state == 'Z'))
        count--;
    return !count;
}

static pid_t start(char **command, FILE **input, FILE **output)
{
    int in[2], out[2];
    pid_t pid = pipe(in) == 0 && pipe(out) == 0 ? fork() : -1;
    if (pid == 0) {
        dup2(in[0], STDIN_FILENO);
        dup2(out[1], STDOUT_FILENO);
        _exit(execv(command[0], command));
    }
    if (pid < 0)
        abort();
    close(out[1]);
    *input = fdopen(in[1], "w");
    *output = fdopen(out[0], "r");
    return pid;
}

int main(int argc, char **argv)
{
    static struct stopped_thread threads[THREAD_LIMIT];
    FILE *input, *output;
    char line[200];
    bool is_halting = false;
    struct observer observer;
    observer_init(&observer, (struct observer_client){.keeps = keeps, .context = &is_halting});
    observer.root = start(argv + 1, &input, &output);
    sigprocmask(SIG_BLOCK, &observer.awaited, NULL);
    if (!fgets(line, sizeof line, output) || !observer_attach(&observer, observer.root, NULL))
        return 1;
    for (int looks = 0; looks < 2; serve_a_while(&observer))
        looks = are_asleep(threads, list_threads(observer.root, threads)) ? looks + 1 : 0;
    for (int round = 0; observer.exit_status < 0 && (argc > 2 || round < ROUNDS); round++) {
        serve_a_while(&observer);
        size_t count = list_threads(observer.root, threads);
        for (size_t i = 0; i < count; i++)
            ptrace_signal_thread(observer.root, threads[i].tid, SIGWINCH);
        serve_a_while(&observer);
        is_halting = true;
        observer_halt(&observer, threads, count);
        is_halting = false;
        observer_resume_halted(&observer);
    }
    serve_a_while(&observer);
    fputs("\n", input);
    fflush(input);
    while (observer.exit_status < 0)
        observer_serve(&observer, UINT64_MAX);
    while (fgets(line, sizeof line, output) && printf("blocking: %s", line) > 0 && line[0] != 'd')
        continue;
    return observer.exit_status;
}
