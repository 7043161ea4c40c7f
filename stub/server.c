#include "stub/server.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "stub/connection.h"
#include "stub/log.h"
#include "target/debug/wind_up.h"
#include "target/linux/front.h"
#include "target/linux/spawn.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

enum {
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
    server->exiting |= front_has_gone();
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
    if (!given)
        tracer_survive_crashes(server->tracer);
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
static void wait_for_signals(struct server *server)
{
    struct pollfd polled = {.fd = server->signals.fd, .events = POLLIN};
    int timeout = tracer_timeout(server->tracer);
    if (poll(&polled, 1, timeout == 0 ? 1 : timeout) > 0)
        take_signals(&server->signals, POLLIN);
    tracer_advance(server->tracer);
}

static void log_warnings(struct target *target)
{
    while (target->warnings_reported < target->warnings.count)
        log_error("warning: %s", target->warnings.items[target->warnings_reported++]);
}

/* A target that came with its client goes with it. */
static void reconcile_targets(struct server *server)
{
    for (size_t i = server->tracer->targets.count; i-- > 0;) {
        struct target *target = server->tracer->targets.items[i];
        log_warnings(target);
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
        tracer_advance(server->tracer);
        if (server->exiting)
            return 0;
        reconcile_targets(server);
        int timeout = serve_connections(server) ? 0 : tracer_timeout(server->tracer);
        if (timeout != 0)
            return timeout;
    }
}

/* One that we are leaving may have a transfer to finish, which a server with a front can do after its end. */
static bool has_program(const struct target *target)
{
    for (const struct process *process = target->processes; process; process = process->next)
        if (process->phase != PROCESS_LEAVING || !front_pid())
            return true;
    return false;
}

void server_run(struct server *server)
{
    for (;;) {
        int timeout = settle(server);
        if (!server->target->processes)
            spawn_reclaim_terminal();
        bool idle = !server->options.multi && !server->connections && !has_program(server->target);
        if (server->exiting || tracer_failure(server->tracer) || idle)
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
    server->command_is_shell_text = settings->shell_expands && settings->use_shell;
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
    for (struct target *target = server->target; !server->exiting && !tracer_failure(server->tracer);) {
        target->ops->run->reconcile(target);
        if (!target->ops->start->is_starting(target, pid))
            return server_announce_start(server, target, pid) != NULL;
        wait_for_signals(server);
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

/* Gives the signal that the server is to die of, or 0. */
static int finish_tracer(struct tracer *tracer)
{
    if (tracer_failure(tracer))
        log_error("%s", tracer_failure(tracer));
    tracer_wind_up(tracer);
    tracer_survive_crashes(NULL);
    for (size_t i = 0; i < tracer->targets.count; i++)
        log_warnings(tracer->targets.items[i]);
    tracer_free(tracer);
    return tracer->fatal_signal;
}

void server_finish(struct server *server)
{
    while (server->connections) {
        connection_flush(server->connections);
        connection_close(server->connections);
    }
    int fatal_signal = server->tracer ? finish_tracer(server->tracer) : 0;
    spawn_reclaim_terminal();
    if (fatal_signal != 0)
        die_of_signal(fatal_signal);
    cleanup_close(&server->signals.fd);
    free(server->tracer);
    free(server->command);
    free(server->directory);
    free(server->watches.items);
    free(server->polled.items);
    *server = (struct server){.signals = {.fd = -1}};
}
