#include "cli/profile/profile.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/diagnostic.h"
#include "cli/output/profile_formats.h"
#include "cli/profile/collector.h"
#include "cli/profile/naming.h"
#include "cli/trace.h"
#include "target/linux/ptrace.h"
#include "target/observe/held_program.h"
#include "target/observe/local.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <strings.h>
#include <sys/wait.h>

enum {
    PERF_RATE = 997, /* not a round number, so that it does not keep step with the program's timers */
    PTRACE_RATE = 100,
    TURN_MS = 25,
    PROGRESS_NS = 200000000,
};

typedef bool profile_writer(struct printer *printer, const struct tally *tally);

static const struct {
    const char *suffix;
    enum profile_format format;
    profile_writer *write;
} formats[] = {
    {".folded", FORMAT_FOLDED, output_folded},
    {".svg", FORMAT_SVG, output_flame_graph},
    {".pprof", FORMAT_PPROF, output_pprof},
    {".pb", FORMAT_PPROF, output_pprof},
};

struct session {
    const struct options *options;
    struct tally tally;
    struct target *target;
    struct collector collector;
    struct held_program program; /* `pid` is 0 if we did not start it */
    pid_t pid;
    const char *mechanism; /* NULL if sampling could not start */
    bool has_ended;
    int exit_status;
};

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t ending_signal;
static volatile sig_atomic_t came_from_terminal;

static void note_ending_signal(int signal_number, siginfo_t *info, void *context)
{
    (void)context;
    came_from_terminal = info->si_code == SI_KERNEL;
    ending_signal = signal_number;
}

/* One that was ignored when we started, as under nohup, stays so; but a script's `&` ignores SIGINT unasked. */
static void catch_ending_signals(void)
{
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++) {
        struct sigaction before;
        if (sigaction(ending_signals[i], NULL, &before) == 0 &&
            (before.sa_handler != SIG_IGN || ending_signals[i] == SIGINT))
            sigaction(ending_signals[i],
                      &(struct sigaction){.sa_sigaction = note_ending_signal, .sa_flags = SA_SIGINFO | SA_RESTART},
                      NULL);
    }
}

static profile_writer *choose_writer(const struct options *options)
{
    const char *suffix = options->output ? strrchr(options->output, '.') : NULL;
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (options->format == FORMAT_BY_SUFFIX ? suffix && strcasecmp(suffix, formats[i].suffix) == 0
                                                : options->format == formats[i].format)
            return formats[i].write;
    return output_folded;
}

static struct sampler *open_sampler(struct session *session)
{
    const struct options *options = session->options;
    struct sample_sink sink = collector_sink(&session->collector);
    struct sampler_options sampling = {session->pid, (pid_t)options->target.thread.value,
                                       options->rate ? options->rate : PERF_RATE, options->wall,
                                       session->program.pid != 0};
    struct sampler *sampler = options->wall || options->no_perf ? NULL : perf_sampler_open(&sampling, &sink);
    if (sampler) {
        struct profiled_process *process =
            session->program.pid ? NULL : process_set_get(&session->collector.processes, session->pid);
        if (process)
            profiled_process_adopt(process);
        session->mechanism = "perf";
        return sampler;
    }
    sampling.rate = options->rate ? options->rate : PTRACE_RATE;
    if ((sampler = ptrace_sampler_open(&sampling, &sink))) {
        session->mechanism = "ptrace";
        return sampler;
    }
    AUTO_BUFFER struct buffer cause = {0};
    ptrace_explain_refusal(session->pid, errno, &cause);
    complain("cannot sample process %d: %s", session->pid, buffer_string(&cause));
    return NULL;
}

static void take_samples(struct session *session, struct sampler *sampler)
{
    struct tally *tally = &session->tally;
    uint64_t limit = session->options->duration > 0 ? (uint64_t)(session->options->duration * 1e9) : UINT64_MAX;
    bool shows_progress = isatty(STDERR_FILENO);
    for (uint64_t start = clock_ns(), shown = 0; !sampler->has_ended && !ending_signal && tally->duration_ns < limit;) {
        /* The first samples show what is missing from the later ones, so they are fetched soon. */
        uint64_t turn_ms = MIN((uint64_t)TURN_MS, tally->duration_ns / 10000000 + 1);
        sampler->operations->serve(sampler, (int)MIN(turn_ms, (limit - tally->duration_ns) / 1000000 + 1));
        tally->duration_ns = clock_ns() - start;
        if (shows_progress && tally->duration_ns - shown >= PROGRESS_NS) {
            shown = tally->duration_ns;
            fprintf(stderr, "\033[K%" PRIu64 " samples in %.1f s; Ctrl-C ends the profile\r", tally->samples,
                    (double)shown / 1e9);
        }
    }
    if (shows_progress)
        fputs("\r\033[K", stderr);
}

/* This is a thread because a tracer lets go of its tracees, without waking them, by exiting. */
static void *sample(void *context)
{
    struct session *session = context;
    struct sampler *sampler = open_sampler(session);
    if (session->program.pid)
        held_program_release(&session->program, sampler != NULL);
    if (!sampler)
        return NULL;
    session->tally.rate = sampler->options.rate;
    take_samples(session, sampler);
    if (sampler->error)
        target_warn(session->target, "sampling ended early: %s", strerror(sampler->error));
    session->has_ended = sampler->has_ended;
    session->exit_status = sampler->exit_status;
    uint64_t lost = sampler->operations->finish(sampler); /* which may itself add to the tally's */
    session->tally.lost += lost;
    return NULL;
}

static bool run_sampler(struct session *session)
{
    sigset_t samplers;
    sigemptyset(&samplers);
    sigaddset(&samplers, SIGCHLD);
    sigaddset(&samplers, SIGALRM);
    signal(SIGCHLD, SIG_DFL);
    pthread_sigmask(SIG_BLOCK, &samplers, NULL);
    catch_ending_signals();
    sampler_raise_file_limit();
    pthread_t thread;
    int error = pthread_create(&thread, NULL, sample, session);
    if (error && session->program.pid)
        held_program_release(&session->program, false);
    return error ? complain("cannot start a thread: %s", strerror(error))
                 : pthread_join(thread, NULL) == 0 && session->mechanism;
}

static void summarise(const struct session *session)
{
    const struct tally *tally = &session->tally;
    uint64_t per_mille = 1000 * tally->rooted / MAX(tally->samples, 1); /* rounded down, so that 100% means all */
    char cut[64] = "";
    if (tally->cut > 0)
        snprintf(cut, sizeof cut, ", %" PRIu64 " were cut for depth", tally->cut);
    if (tally->samples == 0)
        complain("no samples in %.1f s by %s, %" PRIu64 " lost%s", (double)tally->duration_ns / 1e9, session->mechanism,
                 tally->lost,
                 tally->is_wall || session->has_ended ? ""
                                                      : "; the target was idle, and --wall samples blocked threads");
    else
        complain("%" PRIu64 " samples in %.1f s at %u Hz by %s: %.1f%% reached a root%s, %" PRIu64 " lost",
                 tally->samples, (double)tally->duration_ns / 1e9, tally->rate, session->mechanism,
                 (double)per_mille / 10, cut, tally->lost);
}

/* A program that we started ends with its profile: by the signal that ended that, or by SIGTERM after --duration. */
static int await_program(struct session *session, int sent)
{
    int status = 0;
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        signal(ending_signals[i], SIG_DFL);
    if (session->exit_status < 0 && waitpid(session->pid, &status, 0) == session->pid)
        session->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
    return sent == SIGTERM && !ending_signal && session->exit_status == EXIT_SIGNAL_BASE + SIGTERM
               ? 0
               : MAX(session->exit_status, 0);
}

static bool find_target(struct session *session, bool writes_to_stdout)
{
    const struct options *options = session->options;
    if (options->target.kind == TARGET_PROGRAM) {
        if (!held_program_start(&session->program, options->target.program,
                                writes_to_stdout ? HELD_OUTPUT_TO_STDERR : 0))
            return complain("cannot start %s: %s", options->target.program[0], strerror(errno));
        session->pid = session->program.pid;
        return true;
    }
    struct proc_status process, thread;
    if (!proc_read_status(options->target.pid, &process))
        return complain("there is no process %d", options->target.pid);
    session->pid = process.process;
    return !options->target.thread.is_given ||
           (options->target.thread.value <= INT32_MAX &&
            proc_read_status((pid_t)options->target.thread.value, &thread) && thread.process == session->pid) ||
           complain("there is no thread %" PRIu64, options->target.thread.value);
}

static int run_session(struct session *session, struct printer *printer, profile_writer *write_profile)
{
    if (!find_target(session, printer->file == stdout) || !run_sampler(session))
        return EXIT_UNREADABLE;
    int failure = session->program.pid ? held_program_finish(&session->program) : 0;
    if (failure) {
        int status = local_refuse_program(session->target, session->options->target.program[0], failure);
        report_failure(session->target, false);
        return status;
    }
    int sent = session->has_ended || came_from_terminal ? 0 : ending_signal ? ending_signal : SIGTERM;
    if (session->program.pid && sent)
        kill(session->pid, sent);
    bool ok = (tally_name_sites(&session->tally, session->target) && write_profile(printer, &session->tally)) ||
              complain("out of memory");
    if (ok)
        printer_drop_old_text(printer);
    printer_flush(printer);
    report_warnings(session->target);
    summarise(session);
    int status = session->program.pid ? await_program(session, sent) : 0;
    return ok ? status : EXIT_UNREADABLE;
}

int profile_main(const struct options *options)
{
    profile_writer *write_profile = choose_writer(options);
    struct printer printer;
    if (!printer_open(&printer, options->output))
        return EXIT_UNREADABLE;
    AUTO_FREE struct session *session = calloc(1, sizeof *session);
    int status = EXIT_UNREADABLE;
    if (write_profile == output_pprof && isatty(fileno(printer.file))) {
        complain("pprof is a binary format: give a file with -o");
        status = EXIT_USAGE;
    } else if (!session) {
        complain("out of memory");
    } else if ((session->collector.walker = trace_walker()) && (session->target = command_create_target(options))) {
        session->options = options;
        session->tally.is_wall = options->wall;
        session->collector.processes = (struct process_set){&session->tally, session->target, {0}};
        status = run_session(session, &printer, write_profile);
        process_set_free(&session->collector.processes);
        command_close_target(session->target);
        tally_free(&session->tally);
    }
    return printer_close(&printer) || status ? status : EXIT_UNREADABLE;
}
