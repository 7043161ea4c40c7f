/* restless SCENE: keeps doing something that a stop could spoil until a line arrives, and then prints how often it went
 * wrong. */
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    SIZE = 1 << 20,
    WAITERS = 4,
    DEPTH = 5000,
};

static _Atomic bool is_over;
static _Atomic long faults, received;
static unsigned numbers[SIZE / sizeof(unsigned)];
static int ends[2];

static void *await_line(void *unused)
{
    is_over = getchar() != 0;
    return unused;
}

static pthread_t start(void *(*function)(void *))
{
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, NULL) != 0)
        abort();
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return thread;
}

static void say_ready(void)
{
    start(await_line);
    puts("ready");
    fflush(stdout);
}

static void *check_stream(void *unused)
{
    static char part[1 << 14];
    size_t offset = 0;
    for (long count; (count = read(ends[0], part, SIZE - offset < sizeof part ? SIZE - offset : sizeof part)) > 0;) {
        faults += memcmp(part, (char *)numbers + offset, (size_t)count) != 0;
        offset = (offset + (size_t)count) % SIZE;
    }
    faults += offset != 0;
    return unused;
}

__attribute__((noinline)) static void write_for_ever(void)
{
    for (unsigned i = 0; i < SIZE / sizeof(unsigned); i++)
        numbers[i] = i;
    if (pipe(ends) != 0)
        abort();
    pthread_t reader = start(check_stream);
    for (say_ready(); !is_over;)
        faults += write(ends[1], numbers, SIZE) != SIZE;
    close(ends[1]);
    pthread_join(reader, NULL);
}

static void count_signal(int signal)
{
    (void)signal;
    received++;
}

static void *wait_briefly(void *unused)
{
    for (int fd = epoll_create1(0); !is_over;)
        faults += epoll_wait(fd, &(struct epoll_event){0}, 1, 1) != 0;
    return unused;
}

__attribute__((noinline)) static void signal_for_ever(void)
{
    signal(SIGRTMIN, count_signal);
    for (int i = 0; i < WAITERS; i++)
        start(wait_briefly);
    long sent = 0;
    for (say_ready(); !is_over;)
        sent += pthread_kill(pthread_self(), SIGRTMIN) == 0;
    faults += sent != received;
}

static void *do_nothing(void *unused)
{
    return unused;
}

static void start_threads_for_ever(void)
{
    for (say_ready(); !is_over; usleep(100))
        faults += pthread_join(start(do_nothing), NULL) != 0;
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

/* Each number that arrives adds so many threads. */
static void gather_crowd(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 << 10);
    for (char line[20]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        pthread_t thread;
        for (long count = strtol(line, NULL, 10); count > 0; count--)
            faults += pthread_create(&thread, &attributes, idle, NULL) != 0;
        puts("ready");
    }
}

static void spin(int signal)
{
    (void)signal;
    for (say_ready(); !is_over;) // NOLINT(bugprone-signal-handler,cert-sig30-c)
        continue;
}

/* Then it spins on another stack. */
__attribute__((noipa)) static int descend(int depth)
{
    volatile char room[100] = {0};
    return (depth ? descend(depth - 1) : raise(SIGUSR1)) + room[0];
}

static void *leak(void *count)
{
    for (long i = 0; i < (long)count; i++)
        *(void *volatile *)numbers = malloc(100);
    *(void *volatile *)numbers = NULL;
    return NULL;
}

int main(int argc, char **argv)
{
    const char *scene = argc > 1 ? argv[1] : "";
    if (strcmp(scene, "write") == 0) {
        write_for_ever();
    } else if (strcmp(scene, "signal") == 0) {
        signal_for_ever();
    } else if (strcmp(scene, "threads") == 0) {
        start_threads_for_ever();
    } else if (strcmp(scene, "crowd") == 0) {
        gather_crowd();
    } else if (strcmp(scene, "spin") == 0) {
        spin(0);
    } else if (strcmp(scene, "deep") == 0) {
        sigaltstack(&(stack_t){.ss_sp = numbers, .ss_size = SIZE}, NULL);
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = spin, .sa_flags = SA_ONSTACK}, NULL);
        descend(DEPTH);
    } else if (strcmp(scene, "leak") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, leak, (void *)(100 * strtol(argv[2], NULL, 10)));
        return pthread_join(thread, NULL) + 3;
    } else {
        abort();
    }
    printf("{\"faults\": %ld}\n", faults);
    return 0;
}
