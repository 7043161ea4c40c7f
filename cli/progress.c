/* A thread draws the line, since the work is mostly inside libraries and child processes that report nothing. */
#include "cli/progress.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/output/shorten.h"
#include "cli/terminal.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    CLOCK_WIDTH = sizeof " (1000 s)",
    DELAY_MS = 1000,
    REDRAW_NS = 200000000,
};

static const char clear_line[] = "\r\033[K";

static struct {
    pthread_mutex_t lock;
    bool has_thread;
    char work[256]; /* escaped; empty when there is none */
    int64_t start_ms;
    bool is_drawn;
} progress = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The thread neither allocates nor uses stdio, so the process can fork at any time. */
static void put(const char *text, size_t size)
{
    progress.is_drawn = write(STDERR_FILENO, text, size) > 0;
}

/* A job in the background leaves the terminal alone. */
static void draw(void)
{
    int64_t elapsed = clock_ms() - progress.start_ms;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (!progress.work[0] || elapsed < DELAY_MS || (foreground > 0 && foreground != getpgrp()))
        return;
    char line[sizeof progress.work + 32];
    put(line, (size_t)snprintf(line, sizeof line, "%s%s (%d s)", clear_line, progress.work, (int)(elapsed / 1000)));
}

static void *keep_drawing(void *unused)
{
    while (nanosleep(&(struct timespec){.tv_nsec = REDRAW_NS}, NULL) == 0) {
        pthread_mutex_lock(&progress.lock);
        draw();
        pthread_mutex_unlock(&progress.lock);
    }
    return unused;
}

/* Signals stay with the main thread. */
static bool start_thread(void)
{
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    pthread_t thread;
    bool has_started = pthread_create(&thread, NULL, keep_drawing, NULL) == 0 && pthread_detach(thread) == 0;
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return has_started;
}

void progress_show(const char *format, ...)
{
    if (!progress.has_thread && !(progress.has_thread = terminal_takes_escapes(STDERR_FILENO) && start_thread()))
        return;
    AUTO_BUFFER struct buffer text = {0}, escaped = {0}, fitted = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    text_escape_terminal(&escaped, buffer_string(&text));
    size_t width = terminal_width(STDERR_FILENO);
    shorten_text(&fitted, buffer_string(&escaped), width > CLOCK_WIDTH ? width - CLOCK_WIDTH : SIZE_MAX);

    pthread_mutex_lock(&progress.lock);
    if (!progress.work[0])
        progress.start_ms = clock_ms();
    snprintf(progress.work, sizeof progress.work, "%s", buffer_string(&fitted));
    pthread_mutex_unlock(&progress.lock);
}

void progress_suspend(void)
{
    pthread_mutex_lock(&progress.lock);
    if (progress.is_drawn)
        put(clear_line, sizeof clear_line - 1);
    progress.is_drawn = false;
}

void progress_resume(void)
{
    pthread_mutex_unlock(&progress.lock);
}

void progress_end(void)
{
    progress_suspend();
    progress.work[0] = '\0';
    progress_resume();
}
