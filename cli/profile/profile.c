#include "cli/profile/profile.h"

#include "base/cleanup.h"
#include "cli/diagnostic.h"
#include "cli/output/profile_formats.h"
#include "cli/profile/naming.h"
#include "cli/profile/sampling.h"
#include "cli/trace.h"
#include "target/linux/front.h"
#include "target/observe/program.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <sys/wait.h>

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
    struct sampling sampling;
};

static profile_writer *choose_writer(const struct options *options)
{
    const char *suffix = options->output ? strrchr(options->output, '.') : NULL;
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (options->format == FORMAT_BY_SUFFIX ? suffix && strcasecmp(suffix, formats[i].suffix) == 0
                                                : options->format == formats[i].format)
            return formats[i].write;
    return output_folded;
}

static void summarise(const struct session *session)
{
    const struct tally *tally = &session->tally;
    uint64_t per_mille = 1000 * tally->rooted / MAX(tally->samples, 1); /* rounded down, so that 100% means all */
    char cut[64] = "";
    if (tally->cut > 0)
        snprintf(cut, sizeof cut, ", %" PRIu64 " were cut for depth", tally->cut);
    if (tally->samples == 0)
        complain("no samples in %.1f s by %s, %" PRIu64 " lost%s", (double)tally->duration_ns / 1e9,
                 session->sampling.mechanism, tally->lost,
                 tally->is_wall || session->sampling.has_ended
                     ? ""
                     : "; the target was idle, and --wall samples blocked threads");
    else
        complain("%" PRIu64 " samples in %.1f s at %u Hz by %s: %.1f%% reached a root%s, %" PRIu64 " lost",
                 tally->samples, (double)tally->duration_ns / 1e9, tally->rate, session->sampling.mechanism,
                 (double)per_mille / 10, cut, tally->lost);
}

/* A program that we started ends with its profile: by the signal that ended that, or by SIGTERM after --duration. */
static int await_program(struct sampling *sampling, int sent)
{
    for (size_t i = 0; i < ENDING_SIGNAL_COUNT; i++)
        signal(ending_signals[i], SIG_DFL);
    int status;
    if (waitpid(sampling->program.pid, &status, 0) < 0)
        status = MAX(sampling_finish(sampling), 0);
    else
        status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
    return sent == SIGTERM && !sampling->ending_signal && status == EXIT_SIGNAL_BASE + SIGTERM ? 0 : status;
}

static bool add_process(struct sampling *sampling, pid_t id)
{
    const struct optional_number *only = &sampling->options->target.thread;
    struct proc_status process, thread;
    if (!proc_read_status(id, &process))
        return complain("there is no process %d", id);
    if (only->is_given && (only->value > INT32_MAX || !proc_read_status((pid_t)only->value, &thread) ||
                           thread.process != process.process))
        return complain("there is no thread %" PRIu64, only->value);
    for (size_t i = 0; i < sampling->pids.count; i++)
        if (sampling->pids.items[i] == process.process)
            return true;
    return ARRAY_ADD(&sampling->pids, process.process) || complain("out of memory");
}

static bool find_target(struct sampling *sampling, bool writes_to_stdout)
{
    const struct target_request *request = &sampling->options->target;
    for (size_t i = 0; i < sampling->options->pids.count; i++)
        if (!add_process(sampling, sampling->options->pids.items[i]))
            return false;
    if (request->kind != TARGET_PROGRAM)
        return true;
    struct spawn_plan plan = {.command = request->program, .spare_output = writes_to_stdout, .shares_our_job = true};
    return (spawn_held(&plan, &sampling->program) && ARRAY_ADD(&sampling->pids, sampling->program.pid)) ||
           complain("cannot start %s: %s", request->program[0], strerror(errno));
}

static int run_session(struct session *session, struct printer *printer, profile_writer *write_profile)
{
    struct sampling *sampling = &session->sampling;
    if (!find_target(sampling, printer->file == stdout) || !sampling_run(sampling) || front_has_gone())
        return EXIT_UNREADABLE;
    pid_t program = sampling->program.pid;
    int failure = program ? spawn_finish(&sampling->program) : 0;
    if (failure) {
        int status = program_refuse(session->target, session->options->target.program[0], failure);
        report_failure(session->target, false);
        return status;
    }
    int sent = sampling->has_ended || sampling->came_from_terminal ? 0
               : sampling->ending_signal                           ? sampling->ending_signal
                                                                   : SIGTERM;
    if (program && sent)
        kill(program, sent);
    bool ok = (tally_name_sites(&session->tally, session->target) && write_profile(printer, &session->tally)) ||
              complain("out of memory");
    if (ok)
        printer_drop_old_text(printer);
    else
        printer->error = ENOMEM;
    report_warnings(session->target);
    summarise(session);
    int status = program ? await_program(sampling, sent) : 0;
    return ok && !session->target->lacks_exe ? status : EXIT_UNREADABLE;
}

int profile_main(const struct options *options)
{
    profile_writer *write_profile = choose_writer(options);
    struct printer printer;
    if (!sampling_split()) {
        complain("cannot start a process: %s", strerror(errno));
        return EXIT_UNREADABLE;
    }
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
        session->collector.thread_name = options->thread_name;
        session->tally.is_wall = options->wall;
        session->collector.processes = (struct process_set){&session->tally, session->target, {0}};
        session->sampling = (struct sampling){.options = options, .collector = &session->collector};
        status = run_session(session, &printer, write_profile);
        process_set_free(&session->collector.processes);
        command_close_target(session->target);
        tally_free(&session->tally);
    }
    status = printer_close(&printer) || status ? status : EXIT_UNREADABLE;
    if (session && session->sampling.is_lingering)
        front_dismiss(front_exit_with(status));
    if (session) {
        sampling_finish(&session->sampling);
        free(session->sampling.pids.items);
    }
    return status;
}
