/* Each process is stopped alone, for its own walk. Names come afterwards, for all of them at once. */
#include "cli/service.h"

#include "base/cleanup.h"
#include "cli/backtrace_steps.h"
#include "cli/diagnostic.h"
#include "cli/output/output.h"
#include "cli/progress.h"
#include "cli/runtimes.h"
#include "target/linux/proc.h"
#include "target/open.h"

#include <string.h>
#include <sys/resource.h>

struct member {
    struct options options; /* with its own pid */
    struct trace trace;
};

struct service {
    const struct options *options;
    struct member *members;
    struct trace **traces; /* of the members that were read */
    size_t count;
};

/* Every process's files stay open until it has its names. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static bool holds(const int *pids, size_t count, pid_t pid)
{
    while (count && pids[count - 1] != pid)
        count--;
    return count;
}

/* Any thread's id stands for its process. One that does not exist is kept, to be refused where it is opened. */
static bool list_processes(const struct options *options, pid_array *pids)
{
    for (size_t i = 0; i < options->pids.count; i++) {
        struct proc_status status;
        pid_t pid = proc_read_status(options->pids.items[i], &status) ? status.process : options->pids.items[i];
        if (!holds(pids->items, pids->count, pid) && !ARRAY_ADD(pids, pid))
            return false;
    }
    return !options->tree || proc_add_descendants(pids);
}

static void drop(struct trace *trace)
{
    trace_free(trace);
    command_close_target(trace->target);
}

/* A descendant that has ended since it was listed is no failure. */
static bool add_member(struct service *service, pid_t pid)
{
    struct member *member = &service->members[service->count];
    member->options = *service->options;
    member->options.target.pid = pid;
    struct target *target = command_create_target(&member->options);
    if (!target)
        return false;
    struct trace *trace = &member->trace;
    *trace = (struct trace){.target = target, .options = &member->options};
    bool is_open = target_open(target);
    bool has_ended =
        !is_open && !holds(service->options->pids.items, service->options->pids.count, pid) && !proc_live_thread(pid);
    if (has_ended)
        buffer_free(&target->failure);
    bool ok = report_failure(target, is_open) && backtrace_capture(trace) && trace_find_modules(trace);
    if (ok && trace->stacks.count)
        service->traces[service->count++] = trace;
    else
        drop(trace);
    return ok || has_ended;
}

static bool print_json(const struct service *service, struct printer *printer)
{
    for (size_t i = 0; i < service->count; i++)
        if (!backtrace_print_line(printer, service->traces[i]))
            return false;
    return true;
}

/* Workers that share their files share their warnings too. */
static void report_distinct_warnings(const struct service *service)
{
    struct target *first = service->traces[0]->target;
    for (size_t i = 1; i < service->count; i++) {
        const struct target *target = service->traces[i]->target;
        for (size_t k = 0; k < target->warnings.count; k++)
            target_warn(first, "%s", target->warnings.items[k]);
    }
    report_warnings(first);
}

/* A group may span processes, so they are then all listed first. */
static bool print_text(const struct service *service, struct printer *printer)
{
    bool groups = service->options->group;
    if (groups && !trace_group_all(service->traces, service->count))
        return false;
    for (size_t i = 0; groups && i < service->count; i++)
        output_process_heading(printer, service->traces[i]);
    for (size_t i = 0; i < service->count; i++) {
        const struct trace *trace = service->traces[i];
        size_t repeats = 0;
        while (repeats < trace->stacks.count && trace->stacks.items[repeats].is_repeat)
            repeats++;
        if (repeats < trace->stacks.count && (i || groups))
            buffer_add_char(&printer->text, '\n');
        if (!groups)
            output_process_heading(printer, trace);
        runtimes_advise(trace);
        output_text(printer, trace);
    }
    printer_flush(printer);
    report_distinct_warnings(service);
    return true;
}

static int trace_members(struct service *service, const pid_array *pids, struct printer *printer)
{
    int status = 0;
    for (size_t i = 0; i < pids->count; i++) {
        progress_show("walking process %zu of %zu", i + 1, pids->count);
        status = add_member(service, pids->items[i]) ? status : EXIT_UNREADABLE;
    }
    if (!service->count) {
        if (!status)
            trace_complain_of_thread(service->options);
        return EXIT_UNREADABLE;
    }
    progress_show("looking up names");
    if (!trace_name_all(service->traces, service->count) ||
        !(service->options->json ? print_json : print_text)(service, printer))
        return EXIT_UNREADABLE;
    for (size_t i = 0; i < service->count && !status; i++)
        status = backtrace_status(service->traces[i]);
    return status;
}

int service_backtrace(const struct options *options, struct printer *printer)
{
    allow_many_files();
    pid_array pids = {0};
    bool is_listed = list_processes(options, &pids) || complain("cannot list the processes: %s", strerror(errno));
    AUTO_FREE struct member *members = calloc(pids.count + 1, sizeof *members);
    AUTO_FREE struct trace **traces = calloc(pids.count + 1, sizeof(struct trace *));
    struct service service = {options, members, traces, 0};
    int status = EXIT_UNREADABLE;
    if (is_listed && ((members && traces) || complain("out of memory")))
        status = trace_members(&service, &pids, printer);
    for (size_t i = 0; i < service.count; i++)
        drop(traces[i]);
    free(pids.items);
    return status;
}
