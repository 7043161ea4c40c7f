#include "tests/decoders/workload.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t handled;
static _Thread_local volatile int per_thread;

static void plain_handler(int signal)
{
    (void)signal;
    kill(getpid(), WORKLOAD_MARKER);
    handled++;
}

static void informed_handler(int signal, siginfo_t *info, void *context)
{
    (void)info;
    (void)context;
    plain_handler(signal);
}

static bool take_signals(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = plain_handler}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = informed_handler, .sa_flags = SA_SIGINFO}, NULL);
    kill(getpid(), SIGUSR1);
    kill(getpid(), SIGUSR2);
    return handled == 2;
}

static bool use_atomics(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static int counter;
    int stale = 0, current = 5;
    pthread_mutex_lock(&mutex);
    __atomic_fetch_add(&counter, 5, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(&mutex);
    return !__atomic_compare_exchange_n(&counter, &stale, 1, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST) &&
           __atomic_compare_exchange_n(&counter, &current, 6, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static int compare_words(const void *one, const void *other)
{
    return strcasecmp(*(const char *const *)one, *(const char *const *)other);
}

static bool use_text(void)
{
    const char *words[] = {"pear", "Apple", "fig", "apricot", "Banana"};
    char text[80];
    qsort(words, sizeof words / sizeof words[0], sizeof words[0], compare_words);
    snprintf(text, sizeof text, "%s %-6s|%lld %#x %.3f", words[0], words[3], -1234567890123LL, 255,
             strtod("2.5", NULL));
    return strcmp(text, "Apple fig   |-1234567890123 0xff 2.500") == 0;
}

bool workload_run(void)
{
    jmp_buf back;
    kill(getpid(), WORKLOAD_MARKER);
    if (setjmp(back) == 0) {
        per_thread = 7;
        longjmp(back, 1);
    }
    return per_thread == 7 && take_signals() && use_atomics() && use_text();
}
