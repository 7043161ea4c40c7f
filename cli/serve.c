/* `unspool serve`: the debug server, over a target that is not a process of this machine. */
#include "cli/serve.h"

#include "arch/arm/cortex_m.h"
#include "base/cleanup.h"
#include "cli/diagnostic.h"
#include "cli/report.h"
#include "stub/log.h"
#include "stub/relay/relay.h"
#include "stub/service.h"
#include "target/inspect.h"
#include "target/open.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

/* COMM and its guards mean what they do to the server, so its parser reads them. */
static bool parse_link(const struct options *options, struct invocation *line)
{
    const string_list *given = &options->server_words;
    AUTO_FREE const char **words = calloc(given->count + 4, sizeof *words);
    if (!words)
        return complain("out of memory");
    const char **next = words;
    *next++ = "serve";
    for (size_t i = 0; i < given->count; i++)
        *next++ = given->items[i];
    *next++ = "--";
    *next = options->input;
    AUTO_BUFFER struct buffer message = {0};
    if (invocation_parse((char **)words, true, line, &message) != INVOCATION_SERVE)
        return complain("%s", buffer_string(&message));
    if (options->target.kind == TARGET_REMOTE && line->server.read_only)
        return complain("--read-only cannot be kept with --remote, which passes on requests that it does not know");
    const char *core = options->target.core;
    return line->address.transport != RSP_STDIO || !core || strcmp(core, "-") != 0 ||
           complain("standard input cannot bring both the core and the debugger; serve it at a port or a socket");
}

/* gdb does not say why a remote target was found stopped. */
static void announce(const struct target *target)
{
    const struct thread_snapshot *first = target->processes->threads->snapshot;
    if (first->signal[0])
        log_notice("Thread %" PRIu64 " received %s", first->tid, first->signal);
    if (first->note[0])
        log_notice("%s", first->note);
}

/* gdb needs both stack pointers to leave a Cortex-M's handler for a task, and once it has heard of them, for every
 * thread. */
static void show_stack_pointers(struct process *process)
{
    struct unspool_registers *cpu = &process->threads->snapshot->registers;
    if (!cortex_m_exception(cpu) || !registers_has(cpu, CORTEX_M_PSP))
        return;
    process->cpu.features |= 1U << CORTEX_M_FEATURE_SYSTEM;
    for (struct thread *thread = process->threads; thread; thread = thread->next) {
        struct unspool_registers *registers = &thread->snapshot->registers;
        if (thread != process->threads && registers_has(registers, ARM_SP))
            registers_set(registers, CORTEX_M_PSP, registers->value[ARM_SP]);
        registers_set(registers, CORTEX_M_MSP, cpu->value[ARM_SP]);
    }
}

/* A chip has no process, and gdb takes an id of 0 for none. */
static void present_as_process(struct process *process)
{
    const struct unspool_arch *arch = process->cpu.arch;
    process_set_pid(process, 1);
    for (unsigned i = 0; i < arch->feature_count; i++)
        process->cpu.features |= (uint32_t)!arch->features[i].optional << i;
    if (arch == &arch_cortex_m)
        show_stack_pointers(process);
    for (struct thread *thread = process->threads; thread; thread = thread->next)
        thread->stop = (struct stop){
            .kind = thread->previous ? STOP_NONE : STOP_SIGNAL, .pid = 1, .tid = thread->tid, .value = SIGTRAP};
}

static bool serve_dead_target(struct invocation *line, struct target *target)
{
    if (!target->processes->pid)
        present_as_process(target->processes);
    announce(target);
    return service_run(line, target);
}

int serve_main(const struct options *options)
{
    struct invocation line;
    if (!parse_link(options, &line))
        return EXIT_USAGE;
    log_set_error_prefix("unspool: ");
    struct options own = *options;
    own.target.is_relayed = own.target.kind == TARGET_REMOTE;
    if (own.target.is_relayed)
        relay_prepare(&own.target);
    struct target *target = command_create_target(&own);
    bool ok = target && report_failure(target, target_open(target));
    if (ok) {
        report_warnings(target);
        ok = own.target.is_relayed ? relay_run(&line, target, &own.target) : serve_dead_target(&line, target);
    }
    command_close_target(target);
    return ok ? 0 : EXIT_UNREADABLE;
}
