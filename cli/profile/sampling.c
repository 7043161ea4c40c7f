#include "cli/profile/sampling.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/diagnostic.h"
#include "cli/profile/chip_sampler.h"
#include "target/linux/front.h"
#include "target/linux/ptrace.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

enum {
    PERF_RATE = 997, /* not a round number, so that it does not keep step with the program's timers */
    PTRACE_RATE = 100,
    CHIP_RATE = 50,
    TURN_MS = 25,
    FLEETING_WORTH_A_WARNING = 100,
    PROGRESS_NS = 200 * NS_PER_MS,
};

const int ending_signals[ENDING_SIGNAL_COUNT] = {SIGINT, SIGTERM, SIGHUP};

static volatile sig_atomic_t ending_signal;
static volatile sig_atomic_t came_from_terminal;

bool sampling_split(void)
{
    sigset_t relayed;
    sigemptyset(&relayed);
    for (size_t i = 0; i < ENDING_SIGNAL_COUNT; i++)
        sigaddset(&relayed, ending_signals[i]);
    return front_split(&relayed);
}

static void note_ending_signal(int signal_number, siginfo_t *info, void *context)
{
    (void)context;
    came_from_terminal = front_signal_is_from_terminal(info);
    ending_signal = signal_number;
}

/* One that was ignored when we started, as under nohup, stays so; but a script's `&` ignores SIGINT unasked. */
static void catch_ending_signals(void)
{
    for (size_t i = 0; i < ENDING_SIGNAL_COUNT; i++) {
        struct sigaction before;
        if (sigaction(ending_signals[i], NULL, &before) == 0 &&
            (before.sa_handler != SIG_IGN || ending_signals[i] == SIGINT))
            sigaction(ending_signals[i],
                      &(struct sigaction){.sa_sigaction = note_ending_signal, .sa_flags = SA_SIGINFO | SA_RESTART},
                      NULL);
    }
}

/* A descendant that cannot be sampled, as one that runs as another user, is no reason to fail. */
static bool attach_all(struct sampling *sampling, struct sampler *sampler, const pid_array *pids, bool is_last_resort)
{
    struct target *target = sampling->collector->processes.target;
    for (size_t i = 0; i < pids->count; i++) {
        bool is_named = i < sampling->pids.count;
        if (sampler->operations->attach(sampler, pids->items[i]) || (!is_named && proc_is_dead(pids->items[i])))
            continue;
        AUTO_BUFFER struct buffer cause = {0};
        ptrace_explain_refusal(sampler->refused ? sampler->refused : pids->items[i], errno, &cause);
        if (is_named)
            return is_last_resort && complain("cannot sample process %d: %s", pids->items[i], buffer_string(&cause));
        target_warn(target, "cannot sample process %d: %s", pids->items[i], buffer_string(&cause));
    }
    return true;
}

static struct sampler *try_sampler(struct sampling *sampling, const pid_array *pids, bool uses_perf)
{
    const struct options *options = sampling->options;
    struct sample_sink sink = collector_sink(sampling->collector);
    struct sampler_options wanted = {(pid_t)options->target.thread.value,
                                     options->rate ? options->rate
                                     : uses_perf   ? PERF_RATE
                                                   : PTRACE_RATE,
                                     options->wall, sampling->program.pid != 0};
    struct sampler *sampler = (uses_perf ? perf_sampler_open : ptrace_sampler_open)(&wanted, &sink);
    if (!sampler && !uses_perf)
        complain("out of memory");
    if (sampler && !attach_all(sampling, sampler, pids, !uses_perf)) {
        sampler->operations->stop(sampler);
        sampler->operations->destroy(sampler);
        return NULL;
    }
    for (size_t i = 0; sampler && uses_perf && !sampling->program.pid && i < pids->count; i++) {
        struct profiled_process *process = process_set_get(&sampling->collector->processes, pids->items[i]);
        if (process)
            profiled_process_adopt(process);
    }
    sampling->mechanism = !sampler ? NULL : uses_perf ? "perf" : "ptrace";
    return sampler;
}

/* Descendants are listed first, since one that is born later is followed from its parent. */
static struct sampler *open_sampler(struct sampling *sampling)
{
    const struct options *options = sampling->options;
    if (options->target.kind == TARGET_REMOTE) {
        struct sampler *sampler =
            chip_sampler_open(&options->target, options->rate ? options->rate : CHIP_RATE, sampling->collector);
        sampling->mechanism = sampler ? "halting the chip" : NULL;
        return sampler;
    }
    pid_array pids = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < sampling->pids.count; i++)
        ok = ARRAY_ADD(&pids, sampling->pids.items[i]);
    ok = (ok && (sampling->program.pid || options->target.thread.is_given || proc_add_descendants(&pids))) ||
         complain("cannot list the processes: %s", strerror(errno));
    struct sampler *sampler = ok && !options->wall && !options->no_perf ? try_sampler(sampling, &pids, true) : NULL;
    if (ok && !sampler)
        sampler = try_sampler(sampling, &pids, false);
    free(pids.items);
    return sampler;
}

static bool has_ended(const struct sampling *sampling)
{
    for (size_t i = 0; i < sampling->pids.count; i++)
        if (proc_live_thread(sampling->pids.items[i]))
            return false;
    return sampling->pids.count > 0;
}

static void take_samples(struct sampling *sampling, struct sampler *sampler)
{
    struct tally *tally = sampling->collector->processes.tally;
    uint64_t limit = sampling->options->duration > 0 ? (uint64_t)(sampling->options->duration * 1e9) : UINT64_MAX;
    bool shows_progress = isatty(STDERR_FILENO);
    tally->rate = sampler->options.rate;
    for (uint64_t start = clock_ns(), shown = 0; !sampling->has_ended && !sampler->error && !ending_signal &&
                                                 !front_has_gone() && tally->duration_ns < limit;) {
        /* The first samples show what is missing from the later ones, so they are fetched soon. */
        uint64_t turn_ms = MIN((uint64_t)TURN_MS, tally->duration_ns / 10000000 + 1);
        sampler->operations->serve(sampler, (int)MIN(turn_ms, (limit - tally->duration_ns) / NS_PER_MS + 1));
        tally->duration_ns = clock_ns() - start;
        sampling->has_ended = sampler->exit_status >= 0 || has_ended(sampling);
        if (shows_progress && tally->duration_ns - shown >= PROGRESS_NS && !front_is_in_background()) {
            shown = tally->duration_ns;
            fprintf(stderr, "\033[K%" PRIu64 " samples in %.1f s; Ctrl-C ends the profile\r", tally->samples,
                    (double)shown / 1e9);
        }
    }
    if (shows_progress && !front_is_in_background())
        fputs("\r\033[K", stderr);
    sampling->has_ended |= sampler->error != 0;
    if (sampler->error)
        target_warn(sampling->collector->processes.target, "sampling ended early: %s", strerror(sampler->error));
}

/* This is a thread because a tracer lets go of its tracees, without waking them, by exiting. */
static void *sample(void *context)
{
    struct sampling *sampling = context;
    struct sampler *sampler = open_sampler(sampling);
    if (sampling->program.pid)
        spawn_release(&sampling->program, sampler != NULL);
    if (sampler) {
        take_samples(sampling, sampler);
        sampling->is_lingering = !sampler->operations->stop(sampler);
        sampling->collector->processes.tally->lost += sampler->lost;
        if (sampler->fleeting >= FLEETING_WORTH_A_WARNING)
            target_warn(sampling->collector->processes.target,
                        "%" PRIu64 " threads lived too briefly for perf to sample them; --no-perf does",
                        sampler->fleeting);
    }
    sem_post(&sampling->stopped);
    sampling->exit_status = sampler ? sampler->operations->destroy(sampler) : -1;
    return NULL;
}

bool sampling_run(struct sampling *sampling)
{
    sigset_t samplers;
    sigemptyset(&samplers);
    sigaddset(&samplers, SIGCHLD);
    sigaddset(&samplers, SIGALRM);
    signal(SIGCHLD, SIG_DFL);
    pthread_sigmask(SIG_BLOCK, &samplers, NULL);
    catch_ending_signals();
    prctl(PR_SET_NAME, "unspool-sampler");
    signal(SIGTTOU, SIG_IGN);
    front_leave_job();
    sampler_raise_file_limit();
    sampling->exit_status = -1;
    sem_init(&sampling->stopped, 0, 0);
    int error = pthread_create(&sampling->thread, NULL, sample, sampling);
    sampling->has_thread = !error;
    if (error && sampling->program.pid)
        spawn_release(&sampling->program, false);
    if (error)
        return complain("cannot start a thread: %s", strerror(error));
    while (sem_wait(&sampling->stopped) != 0)
        continue;
    if (!sampling->is_lingering)
        sampling_finish(sampling);
    sampling->ending_signal = ending_signal;
    sampling->came_from_terminal = came_from_terminal;
    return sampling->mechanism;
}

int sampling_finish(struct sampling *sampling)
{
    if (TAKE(sampling->has_thread, false))
        pthread_join(sampling->thread, NULL);
    return sampling->exit_status;
}
