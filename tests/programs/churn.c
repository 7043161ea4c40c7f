/* Keeps creating threads, forking and signalling itself, and checks every result. It answers each line of input with a
 * line once it has made progress, and at the end of its input says whether everything was right. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    TERMS = 20,
    SUM_OF_SQUARES = (TERMS - 1) * TERMS * (2 * TERMS - 1) / 6,
    CHILD_CODE = 7,
    PAUSE_US = 300,
};

static atomic_long rounds[3], wrong, sent, received, sent_sum, received_sum;
static atomic_int finishing;

__attribute__((noinline, weak)) int square(int value)
{
    return value * value;
}

static int sum_is_right(void)
{
    int sum = 0;
    for (int i = 0; i < TERMS; i++)
        sum += square(i);
    return sum == SUM_OF_SQUARES;
}

static void *compute(void *unused)
{
    wrong += !sum_is_right();
    return unused;
}

static void start_thread(void)
{
    pthread_t thread;
    wrong += pthread_create(&thread, NULL, compute, NULL) != 0 || pthread_join(thread, NULL) != 0;
}

static void start_child(void)
{
    int status = 0;
    pid_t child = rounds[1] % 2 ? fork() : vfork(); /* NOLINT: a vfork child shares the debugger's traps */
    if (child == 0)
        _exit(sum_is_right() ? CHILD_CODE : 0);
    wrong += waitpid(child, &status, 0) != child || !WIFEXITED(status) || WEXITSTATUS(status) != CHILD_CODE;
}

static void count_signal(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    (void)context;
    received++;
    received_sum += info->si_value.sival_int;
}

/* Real-time signals queue, so none may go missing. */
static void send_signal(void)
{
    int value = (int)(sent % 1000) + 1;
    if (sigqueue(getpid(), SIGRTMIN + 1, (union sigval){.sival_int = value}) == 0) {
        sent++;
        sent_sum += value;
    }
    wrong += !sum_is_right();
}

static void *repeat(void *argument)
{
    static void (*const jobs[])(void) = {start_thread, start_child, send_signal};
    atomic_long *count = argument;
    for (; !finishing; ++*count) {
        jobs[count - rounds]();
        usleep(PAUSE_US);
    }
    return NULL;
}

int main(void)
{
    sigaction(SIGRTMIN + 1, &(struct sigaction){.sa_sigaction = count_signal, .sa_flags = SA_SIGINFO | SA_RESTART},
              NULL);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, repeat, &rounds[i]);
    char line[80];
    do {
        for (int i = 0; i < 3; i++)
            for (long before = rounds[i]; rounds[i] == before;)
                usleep(PAUSE_US);
        puts("running");
        fflush(stdout);
    } while (fgets(line, sizeof line, stdin));
    finishing = 1;
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    printf("wrong %ld, signals lost %ld, payload lost %ld\n", wrong, sent - received, sent_sum - received_sum);
    return 0;
}
