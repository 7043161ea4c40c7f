/* waiters [abort]: threads that wait for one thing each, after which they are named. Two of them are deadlocked. It
 * says "ready", and then reads a line or, if asked, aborts. */
#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef SYS_futex
#define SYS_futex SYS_futex_time64
#endif

pthread_mutex_t left_lock, right_lock, plain_lock = PTHREAD_MUTEX_INITIALIZER, inheriting_lock, robust_lock;
pthread_mutex_t orphan_lock;
pthread_rwlock_t written_lock = PTHREAD_RWLOCK_INITIALIZER, read_lock = PTHREAD_RWLOCK_INITIALIZER;
pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER;
sem_t tickets;
struct {
    long before[4];
    pthread_mutex_t lock;
} ledger;
int decoy[16];

static pthread_barrier_t both_hold;
static pthread_t sleeper;
static int quiet[2];
static _Atomic int started;

static void make_mutex(pthread_mutex_t *mutex, int type, int protocol, int robustness)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    pthread_mutexattr_setrobust(&attributes, robustness);
    pthread_mutex_init(mutex, &attributes);
}

static void lock_both(pthread_mutex_t *first, pthread_mutex_t *second)
{
    pthread_mutex_lock(first);
    pthread_barrier_wait(&both_hold);
    pthread_mutex_lock(second);
}

static void await_work(void)
{
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&own);
    pthread_cond_wait(&work_ready, &own);
}

/* It has all the shape of a mutex that the main thread holds. */
static void await_decoy(void)
{
    memcpy(decoy, (int[]){2, 0, getpid(), sizeof(long) == 8, sizeof(long) == 4}, 5 * sizeof(int));
    syscall(SYS_futex, decoy, 128, 2, NULL);
}

static void await_client(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (bind(fd, (void *)&address, sizeof address) == 0 && listen(fd, 1) == 0)
        accept(fd, NULL, NULL);
}

static pid_t child;

#define WAITERS(X)                                                                                   \
    X(sleep, sleep(1000))                                                                            \
    X(left, lock_both(&left_lock, &right_lock))                                                      \
    X(right, lock_both(&right_lock, &left_lock))                                                     \
    X(plain, pthread_mutex_lock(&plain_lock))                                                        \
    X(timed, pthread_mutex_timedlock(&ledger.lock, &(struct timespec){.tv_sec = time(NULL) + 1000})) \
    X(inheriting, pthread_mutex_lock(&inheriting_lock))                                              \
    X(robust, pthread_mutex_lock(&robust_lock))                                                      \
    X(orphan, pthread_mutex_lock(&orphan_lock))                                                      \
    X(reader, pthread_rwlock_rdlock(&written_lock))                                                  \
    X(writer, pthread_rwlock_wrlock(&written_lock))                                                  \
    X(after_readers, pthread_rwlock_wrlock(&read_lock))                                              \
    X(condition, await_work())                                                                       \
    X(semaphore, sem_wait(&tickets))                                                                 \
    X(join, pthread_join(sleeper, NULL))                                                             \
    X(decoy, await_decoy())                                                                          \
    X(pipe, (void)!read(quiet[0], &(char){0}, 1))                                                    \
    X(socket, await_client())                                                                        \
    X(child, waitpid(child, NULL, 0))

#define DEFINE(name, wait)                 \
    static void *wait_##name(void *unused) \
    {                                      \
        prctl(PR_SET_NAME, #name);         \
        started++;                         \
        wait;                              \
        started--;                         \
        return unused;                     \
    }
WAITERS(DEFINE)

static void *lock_and_leave(void *unused)
{
    pthread_mutex_lock(&orphan_lock);
    return unused;
}

static bool others_sleep(void)
{
    DIR *tasks = opendir("/proc/self/task");
    int awake = 0;
    for (struct dirent *entry; (entry = readdir(tasks));) {
        char path[300], text[100] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", entry->d_name);
        int fd = entry->d_name[0] == '.' ? -1 : open(path, O_RDONLY);
        awake += fd >= 0 && read(fd, text, sizeof text - 1) > 0 && !strstr(text, ") S ");
        close(fd);
    }
    closedir(tasks);
    return awake <= 1;
}

int main(int argc, char **argv)
{
    (void)argv;
    if (pipe(quiet) != 0 || (child = fork()) == 0)
        return close(quiet[1]) + (int)read(quiet[0], &(char){0}, 1);
    /* musl records an owner only in a mutex that is not plain. */
    make_mutex(&left_lock, PTHREAD_MUTEX_ERRORCHECK, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED);
    make_mutex(&right_lock, PTHREAD_MUTEX_RECURSIVE, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED);
    make_mutex(&ledger.lock, PTHREAD_MUTEX_ERRORCHECK, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED);
    make_mutex(&orphan_lock, PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED);
    make_mutex(&inheriting_lock, PTHREAD_MUTEX_ERRORCHECK, PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_STALLED);
    make_mutex(&robust_lock, PTHREAD_MUTEX_ERRORCHECK, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_t *held[] = {&plain_lock, &ledger.lock, &inheriting_lock, &robust_lock};
    for (size_t i = 0; i < sizeof held / sizeof *held; i++)
        pthread_mutex_lock(held[i]);
    pthread_rwlock_wrlock(&written_lock);
    pthread_rwlock_rdlock(&read_lock);
    sem_init(&tickets, 0, 0);
    pthread_barrier_init(&both_hold, NULL, 2);

#define NAME(name, wait) wait_##name,
    void *(*const functions[])(void *) = {WAITERS(NAME)};
    int count = sizeof functions / sizeof *functions;
    pthread_t thread;
    pthread_create(&thread, NULL, lock_and_leave, NULL);
    pthread_join(thread, NULL);
    for (int i = 0; i < count; i++)
        pthread_create(i ? &thread : &sleeper, NULL, functions[i], NULL);
    for (int looks = 0; looks < 3; usleep(1000))
        looks = started == count && others_sleep() ? looks + 1 : 0;
    puts("ready");
    fflush(stdout);
    if (argc > 1)
        abort();
    return getchar() == EOF;
}
