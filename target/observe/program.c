/* A program that we launch. Each stop may be of another of its processes, so each gets a new space. */
#include "target/kinds.h"
#include "target/observe/follow.h"
#include "target/observe/local.h"
#include "target/signals.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct observed_program {
    struct process_view view;
    struct follow follow;
};

static bool take_state(struct target *target)
{
    struct observed_program *program = target->context;
    const struct follow *follow = &program->follow;
    target->state = follow->state == FOLLOW_ENDED ? TARGET_GONE : TARGET_RUNNING;
    if (follow->state == FOLLOW_ENDED) {
        target->exit_status = follow->exit_status;
        target->processes->pid = follow->root;
    }
    if (follow->state != FOLLOW_STOPPED)
        return true;

    process_drop_space(target->processes);
    if (!local_take_stop(target, &program->view, &follow->halt)) {
        follow_resume(&program->follow); /* it was killed while stopped; the program as a whole may go on */
        return take_state(target);
    }
    const siginfo_t *fatal = &follow->fatal;
    snapshot_set_signal(target->processes->threads->snapshot, follow->halt.arch,
                        (struct signal_facts){fatal->si_signo, true, fatal->si_code, (uintptr_t)fatal->si_addr});
    return true;
}

static bool lose_track(struct target *target)
{
    return target_fail(target, "lost track of %s: %s", target->request->program[0], strerror(errno));
}

static bool resume(struct target *target)
{
    struct observed_program *program = target->context;
    follow_resume(&program->follow);
    return take_state(target);
}

static bool interrupt(struct target *target)
{
    struct observed_program *program = target->context;
    return follow_interrupt(&program->follow) ? take_state(target) : lose_track(target);
}

static bool wait_for_stop(struct target *target, int timeout_ms)
{
    struct observed_program *program = target->context;
    return follow_wait(&program->follow, timeout_ms) ? take_state(target) : lose_track(target);
}

static void release(struct target *target)
{
    struct observed_program *program = target->context;
    follow_finish(&program->follow, false);
}

static void abandon(struct target *target)
{
    struct observed_program *program = target->context;
    follow_finish(&program->follow, true);
}

static void destroy(struct target *target)
{
    struct observed_program *program = target->context;
    process_view_close(&program->view);
    free(program);
}

static const struct follow_ops follow_ops = {
    .resume = resume, .interrupt = interrupt, .wait = wait_for_stop, .kill = abandon};
static const struct target_ops ops = {.noun = "a program", .release = release, .close = destroy, .follow = &follow_ops};

static bool refuse(struct target *target, bool cannot_execute, int error)
{
    const struct observed_program *program = target->context;
    const char *name = target->request->program[0];
    if (cannot_execute) {
        target->exit_status = local_refuse_program(target, name, error);
        return false;
    }
    AUTO_BUFFER struct buffer cause = {0};
    ptrace_explain_refusal(program->follow.root, error, &cause);
    abandon(target);
    return target_fail(target, "cannot trace %s: %s", name, buffer_string(&cause));
}

bool program_target_open(struct target *target)
{
    const struct target_request *request = target->request;
    struct observed_program *program = calloc(1, sizeof *program);
    if (!program)
        return target_fail(target, "out of memory");
    program->view.memory.fd = -1;
    target->context = program;
    target->ops = &ops;

    bool is_shell = request->is_interactive;
    struct follow_options launch = {.command = request->program, .is_transparent = !is_shell};
    if (request->reserves_output)
        launch.streams |= HELD_OUTPUT_TO_STDERR;
    if (is_shell && !isatty(STDIN_FILENO))
        launch.streams |= HELD_NO_INPUT; /* our commands are there */
    bool cannot_execute;
    if (!follow_launch(&program->follow, &launch, &cannot_execute))
        return refuse(target, cannot_execute, errno);
    return is_shell || program->follow.state != FOLLOW_STOPPED ? take_state(target) : resume(target);
}
