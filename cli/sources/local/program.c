/* A program that we launch. Each stop may be of another of its processes, so each gets a new space. */
#include "cli/diagnostic.h"
#include "cli/sources/local/local.h"
#include "cli/sources/signals.h"
#include "target/observe/follow.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct program_source {
    struct process_view view;
    struct follow follow;
};

static bool take_state(struct source *source)
{
    struct program_source *program = source->context;
    const struct follow *follow = &program->follow;
    source->state = follow->state == FOLLOW_ENDED ? SOURCE_GONE : SOURCE_RUNNING;
    if (follow->state == FOLLOW_ENDED) {
        source->exit_status = follow->exit_status;
        source->pid = follow->root;
    }
    if (follow->state != FOLLOW_STOPPED)
        return true;

    source_drop_space(source);
    if (!local_take_stop(source, &program->view, &follow->halt)) {
        follow_resume(&program->follow); /* it was killed while stopped; the program as a whole may go on */
        return take_state(source);
    }
    const siginfo_t *fatal = &follow->fatal;
    thread_set_signal(source->threads.items, follow->halt.arch,
                      (struct signal_facts){fatal->si_signo, true, fatal->si_code, (uintptr_t)fatal->si_addr});
    return true;
}

static bool lose_track(const struct source *source)
{
    return complain("lost track of %s: %s", source->options->program[0], strerror(errno));
}

static bool resume(struct source *source)
{
    struct program_source *program = source->context;
    follow_resume(&program->follow);
    return take_state(source);
}

static bool interrupt(struct source *source)
{
    struct program_source *program = source->context;
    return follow_interrupt(&program->follow) ? take_state(source) : lose_track(source);
}

static bool wait_for_stop(struct source *source, int timeout_ms)
{
    struct program_source *program = source->context;
    return follow_wait(&program->follow, timeout_ms) ? take_state(source) : lose_track(source);
}

static void release(struct source *source)
{
    struct program_source *program = source->context;
    follow_finish(&program->follow, false);
}

static void abandon(struct source *source)
{
    struct program_source *program = source->context;
    follow_finish(&program->follow, true);
}

static void destroy(struct source *source)
{
    struct program_source *program = source->context;
    process_view_close(&program->view);
    free(program);
}

static const struct source_operations operations = {.resume = resume,
                                                    .interrupt = interrupt,
                                                    .wait = wait_for_stop,
                                                    .release = release,
                                                    .kill = abandon,
                                                    .destroy = destroy};

static bool refuse(struct source *source, bool cannot_execute, int error)
{
    const struct program_source *program = source->context;
    const char *name = source->options->program[0];
    if (cannot_execute) {
        source->exit_status = local_refuse_program(name, error);
        return false;
    }
    AUTO_BUFFER struct buffer cause = {0};
    ptrace_explain_refusal(program->follow.root, error, &cause);
    abandon(source);
    return complain("cannot trace %s: %s", name, buffer_string(&cause));
}

bool program_source_open(struct source *source)
{
    const struct options *options = source->options;
    struct program_source *program = calloc(1, sizeof *program);
    if (!program)
        return complain("out of memory");
    program->view.memory.fd = -1;
    source->context = program;
    source->operations = &operations;

    bool is_shell = options->command == COMMAND_SHELL;
    struct follow_options launch = {.command = options->program, .is_transparent = !is_shell};
    if (options->json && (!options->output || strcmp(options->output, "-") == 0))
        launch.streams |= HELD_OUTPUT_TO_STDERR;
    if (is_shell && !isatty(STDIN_FILENO))
        launch.streams |= HELD_NO_INPUT; /* our commands are there */
    bool cannot_execute;
    if (!follow_launch(&program->follow, &launch, &cannot_execute))
        return refuse(source, cannot_execute, errno);
    return is_shell || program->follow.state != FOLLOW_STOPPED ? take_state(source) : resume(source);
}
