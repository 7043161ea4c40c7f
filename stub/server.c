#include "stub/server.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "stub/connection.h"
#include "stub/log.h"
#include "target/debug/tracer.h"
#include "target/linux/spawn.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

enum {
    WIND_UP_LIMIT_MS = 10000, /* for threads that the kernel cannot stop */
    WIND_UP_SLICE_MS = 50,
    SIGNAL_BATCH = 4,
};

bool server_watch(struct server *server, struct watch *watch)
{
    return ARRAY_ADD(&server->watches, watch);
}

/* The gap is closed before the next poll, since the list may be being walked. */
void server_unwatch(struct server *server, struct watch *watch)
{
    for (size_t i = 0; i < server->watches.count; i++)
        if (server->watches.items[i] == watch)
            server->watches.items[i] = NULL;
}

static void take_signals(struct watch *watch, short events)
{
    (void)events;
    struct server *server = watch->context;
    struct signalfd_siginfo signals[SIGNAL_BATCH];
    ssize_t size = read(watch->fd, signals, sizeof signals);
    for (ssize_t i = 0; i < size / (ssize_t)sizeof signals[0]; i++) {
        if (signals[i].ssi_signo == SIGCHLD)
            tracer_notice(server->tracer, (pid_t)signals[i].ssi_pid);
        else
            server->exiting = true;
    }
}

/* Signals are blocked rather than handled or ignored, so a program that we start has only its mask to reset. */
static int open_signals(void)
{
    static const int endings[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU};
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct sigaction action;
        if (sigaction(endings[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&wanted, endings[i]);
    }
    sigset_t blocked = wanted;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGTTOU);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    return signalfd(-1, &wanted, SFD_NONBLOCK | SFD_CLOEXEC);
}

bool server_init(struct server *server, const struct server_options *options, struct target *given)
{
    *server = (struct server){
        .options = *options,
        .tracer = calloc(1, sizeof *server->tracer),
        .signals = {.fd = open_signals(), .events = POLLIN, .ready = take_signals, .context = server},
    };
    server->target = !server->tracer ? NULL : given ? given : tracer_add_target(server->tracer);
    if (server->signals.fd >= 0 && server->target && server_watch(server, &server->signals))
        return true;
    int error = errno;
    server_finish(server);
    errno = error;
    return false;
}

static int sooner(int timeout, int64_t other)
{
    return timeout >= 0 && timeout < other ? timeout : (int)MIN(MAX(other, 0), INT_MAX);
}

static bool prepare_poll(struct server *server, int *timeout)
{
    size_t kept = 0;
    server->polled.count = 0;
    for (size_t i = 0; i < server->watches.count; i++)
        if (server->watches.items[i])
            server->watches.items[kept++] = server->watches.items[i];
    server->watches.count = kept;
    for (size_t i = 0; i < kept; i++) {
        const struct watch *watch = server->watches.items[i];
        if (!ARRAY_ADD(&server->polled, (struct pollfd){.fd = watch->events ? watch->fd : -1, .events = watch->events}))
            return false;
        if (watch->deadline != 0)
            *timeout = sooner(*timeout, watch->deadline - clock_ms());
    }
    return true;
}

static void wait_for_watches(struct server *server, int timeout)
{
    if (!prepare_poll(server, &timeout)) {
        server->tracer->out_of_memory = true;
        return;
    }
    if (poll(server->polled.items, server->polled.count, timeout) < 0)
        return;
    for (size_t i = 0; i < server->polled.count; i++) {
        struct watch *watch = server->watches.items[i];
        short events = server->polled.items[i].revents;
        if (watch && events) {
            watch->ready(watch, events);
        } else if (watch && watch->deadline != 0 && watch->deadline <= clock_ms()) {
            watch->deadline = 0;
            watch->ready(watch, 0);
        }
    }
}

/* Serves the kernel alone, while no client may be heard. */
static void wait_for_signals(struct server *server, int timeout)
{
    struct pollfd polled = {.fd = server->signals.fd, .events = POLLIN};
    if (poll(&polled, 1, server->tracer->sweep_owed ? 1 : timeout) > 0)
        take_signals(&server->signals, POLLIN);
    tracer_sweep(server->tracer, clock_ms());
}

/* A target that came with its client goes with it. */
static void reconcile_targets(struct server *server)
{
    for (size_t i = server->tracer->targets.count; i-- > 0;) {
        struct target *target = server->tracer->targets.items[i];
        if (target->has_client || target == server->target)
            target->ops->run->reconcile(target);
        else if (target_wind_up(target))
            target_destroy(target);
    }
}

static bool serve_connections(struct server *server)
{
    bool progress = false;
    for (struct connection *connection = server->connections, *next; connection; connection = next) {
        next = connection->next;
        if (connection_advance(connection)) {
            progress = true;
        } else if (!connection_flush(connection)) {
            connection_close(connection);
            server->exiting |= server->options.once && !server->connections;
            return true;
        }
    }
    return progress;
}

/* Does everything that can be done without waiting, and gives the time until more may be due. */
static int settle(struct server *server)
{
    for (;;) {
        int timeout = tracer_sweep(server->tracer, clock_ms());
        if (server->exiting)
            return 0;
        reconcile_targets(server);
        if (!serve_connections(server) && (timeout >= 0 || !server->tracer->sweep_owed))
            return timeout;
    }
}

void server_run(struct server *server)
{
    for (;;) {
        int timeout = settle(server);
        if (!server->target->processes)
            spawn_reclaim_terminal();
        if (server->tracer->out_of_memory)
            log_error("out of memory");
        bool idle = !server->options.multi && !server->connections && !server->target->processes;
        if (server->exiting || server->tracer->out_of_memory || idle)
            return;
        wait_for_watches(server, timeout);
    }
}

/* One block holds the pointers and then their strings. */
static char **copy_command(char *const *command)
{
    size_t count = 0;
    size_t size = sizeof(char *);
    for (; command[count]; count++)
        size += sizeof(char *) + strlen(command[count]) + 1;
    char **copy = calloc(1, size);
    char *text = copy ? (char *)(copy + count + 1) : NULL;
    for (size_t i = 0; copy && i < count; i++) {
        copy[i] = text;
        text = stpcpy(text, command[i]) + 1;
    }
    return copy;
}

pid_t server_start_program(struct server *server, struct target *target, const struct launch_settings *settings,
                           char *const *command)
{
    struct launch_settings completed = *settings;
    completed.directory = settings->directory ? settings->directory : server->directory;
    completed.spare_stdio = server->options.stdio_is_link;
    completed.wrapper = server->options.wrapper;
    pid_t pid = target->ops->start->launch(target, &completed, command);
    char **copy = copy_command(command);
    free(server->command);
    server->command = copy;
    return pid;
}

struct process *server_announce_start(const struct server *server, const struct target *target, pid_t pid)
{
    struct process *process = pid > 0 ? target_find_process(target, pid) : NULL;
    if (!process)
        log_error("%s", buffer_string(&target->failure));
    else if (process->attached)
        log_notice("Attached; pid = %d", pid);
    else
        log_notice("Process %s created; pid = %d", server->command ? server->command[0] : "", pid);
    return process;
}

static bool await_start(struct server *server, pid_t pid)
{
    for (struct target *target = server->target; !server->exiting;) {
        target->ops->run->reconcile(target);
        if (!target->ops->start->is_starting(target, pid))
            return server_announce_start(server, target, pid) != NULL;
        wait_for_signals(server, -1);
    }
    return false;
}

bool server_launch(struct server *server, char *const *command)
{
    struct launch_settings settings = {.disable_randomization = server->options.disable_randomization,
                                       .use_shell = server->options.startup_with_shell,
                                       .shell_expands = server->options.shell_expands};
    return await_start(server, server_start_program(server, server->target, &settings, command));
}

bool server_attach(struct server *server, pid_t pid)
{
    return await_start(server, server->target->ops->start->attach(server->target, pid));
}

static bool wind_up(struct server *server)
{
    bool done = true;
    for (size_t i = 0; i < server->tracer->targets.count; i++)
        done &= target_wind_up(server->tracer->targets.items[i]);
    return done;
}

void server_finish(struct server *server)
{
    while (server->connections) {
        connection_flush(server->connections);
        connection_close(server->connections);
    }
    if (server->tracer) {
        for (int64_t limit = clock_ms() + WIND_UP_LIMIT_MS; !wind_up(server) && clock_ms() < limit;)
            wait_for_signals(server, WIND_UP_SLICE_MS);
        tracer_free(server->tracer);
    }
    spawn_reclaim_terminal();
    cleanup_close(&server->signals.fd);
    free(server->tracer);
    free(server->command);
    free(server->directory);
    free(server->watches.items);
    free(server->polled.items);
    *server = (struct server){.signals = {.fd = -1}};
}
