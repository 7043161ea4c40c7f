/* The saved modules are laid out again in a space with no memory, from whatever files here have their build ids. */
#include "cli/symbolize/symbolize.h"

#include "base/cleanup.h"
#include "base/path.h"
#include "cli/backtrace_steps.h"
#include "cli/diagnostic.h"
#include "cli/output/output.h"
#include "cli/progress.h"
#include "cli/symbolize/catalogue.h"
#include "cli/symbolize/saved_trace.h"
#include "target/files/executable.h"
#include "target/files/finder.h"

#include <string.h>

#ifdef HAVE_JANSSON

struct session {
    const struct options *options;
    struct catalogue catalogue;
    bool catalogue_is_whole;
    int chosen; /* the file of the module that is being added, or -1 */
};

static int open_file(void *context, const struct unspool_mapping *mapping)
{
    struct session *session = context;
    if (session->chosen >= 0)
        return TAKE(session->chosen, -1);
    AUTO_BUFFER struct buffer path = {0};
    const char *sysroot = session->options->target.sysroot;
    buffer_printf(&path, "%s%s%s", sysroot ? sysroot : "", sysroot ? "/" : "", mapping->path);
    return path.failed ? -1 : open_regular_file(path.data);
}

/* --exe, if it has the module's name. */
static const char *namesake(const struct target_request *request, const struct trace_module *module)
{
    return request->exe && strcmp(path_base_name(request->exe), path_base_name(module->path)) == 0 ? request->exe
                                                                                                   : NULL;
}

/* With no build id nothing can be checked, so only the user's word will do. */
static int open_unchecked(struct target *target, const struct trace_module *module)
{
    const char *exe = namesake(target->request, module);
    if (!exe)
        target_warn(target, "%s has no build id, so it gets names only from an --exe of the same name", module->path);
    return exe ? open_regular_file(exe) : -1;
}

static int open_by_build_id(struct target *target, const struct trace_module *module, struct span id,
                            const char *listed)
{
    struct wanted_file wanted = {module->path, id, listed ? listed : namesake(target->request, module), NULL};
    AUTO_CLOSE int fd = file_finder_open_for_names(target, &wanted);
    if (fd >= 0 && file_has_build_id(fd, id))
        return TAKE(fd, -1);
    if (fd >= 0)
        target_warn(target, "the %s here does not match build id %s, so it is not used", module->path,
                    module->build_id);
    else if (module->path[0] != '[')
        target_warn(target, "no file was found for %s with build id %s", module->path, module->build_id);
    return -1;
}

static void add_module(struct session *session, struct target *target, const struct trace_module *module)
{
    struct build_id id =
        module->build_id ? build_id_from_hex(module->build_id, strlen(module->build_id)) : (struct build_id){0};
    const char *listed = catalogue_find(&session->catalogue, build_id_span(&id));
    session->chosen =
        id.size ? open_by_build_id(target, module, build_id_span(&id), listed) : open_unchecked(target, module);
    if (session->chosen < 0)
        return;
    /* Under its local path, a file's links lead to its neighbours. */
    enum unspool_status status =
        unspool_space_add_file(target_space(target), listed ? listed : module->path, module->load_bias);
    if (status != UNSPOOL_OK)
        target_warn(target, "cannot read the file for %s: %s", module->path, unspool_status_text(status));
    cleanup_close(&session->chosen);
    session->chosen = -1;
}

/* Only those that hold a frame are looked for. */
static bool add_modules(struct session *session, const struct trace *trace)
{
    struct map added = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < trace->sites.count; i++) {
        const struct trace_module *module = trace->sites.items[i]->module;
        if (module && !map_get(&added, (uintptr_t)module) && (ok = map_put(&added, (uintptr_t)module, &added)))
            add_module(session, trace->target, module);
    }
    map_free(&added);
    return ok || complain("out of memory");
}

static unsigned worth_of(const struct unspool_place *place)
{
    return (place->levels[0].file ? 2U : 0U) + (place->levels[place->level_count - 1].function != NULL);
}

static bool add_names(struct session *session, struct saved_trace *saved)
{
    struct trace *trace = &saved->trace;
    struct unspool_accessors accessors = {.open_file = open_file, .context = session};
    if (!process_create_space(saved->target->processes, saved->arch, &accessors, 0))
        return false;
    if (!session->catalogue_is_whole)
        target_warn(saved->target, "the debug directories hold too many files to search them all");
    progress_show("looking up names");
    if (!add_modules(session, trace) || !trace_name(trace))
        return false;
    /* The device knew names that we cannot, such as those of generated code. */
    for (size_t i = 0; i < saved->sites.count; i++)
        if (worth_of(&saved->sites.items[i].place) > worth_of(trace->sites.items[i]->place))
            trace->sites.items[i]->place = &saved->sites.items[i].place;
    return true;
}

/* Several processes' traces come one to a line, and are printed as such. */
static bool print(struct printer *printer, struct trace *trace, struct json_reader *reader, size_t first_line)
{
    bool is_one_line = reader->newlines == first_line;
    if (is_one_line && trace->options->json)
        return backtrace_print_line(printer, trace);
    if (is_one_line && trace->command.size && (reader->documents > 1 || !json_at_end(reader)))
        output_process_heading(printer, trace);
    return backtrace_print(printer, trace);
}

static int symbolize_one(struct session *session, struct json_reader *reader, const char *name, struct printer *printer)
{
    const struct options *options = session->options;
    struct saved_trace saved = {.target = command_create_target(options)};
    if (!saved.target)
        return EXIT_UNREADABLE;
    saved.trace = (struct trace){.target = saved.target, .options = options};
    size_t first_line = reader->newlines;
    saved_trace_read(&saved, reader);
    bool ok = false;
    if (ferror(reader->file))
        complain("cannot read %s: %s", name, strerror(errno));
    else if (reader->error.failed || strstr(buffer_string(&reader->error), json_no_memory))
        complain("cannot read %s: %s", name, json_no_memory);
    else if (json_has_failed(reader))
        complain("%s is not a JSON trace: %s", name, buffer_string(&reader->error));
    else if ((options->target.thread.is_given || options->thread_name) && !saved.trace.stacks.count)
        complain("%s has no such thread", name);
    else
        ok = (!saved.arch || add_names(session, &saved)) && print(printer, &saved.trace, reader, first_line);
    int status = ok ? backtrace_status(&saved.trace) : EXIT_UNREADABLE;
    saved_trace_free(&saved);
    return status;
}

/* A launched program gives one trace for each process that crashed. */
static int symbolize_all(struct session *session, FILE *file, const char *name)
{
    struct printer printer;
    if (!printer_open(&printer, session->options->output))
        return EXIT_UNREADABLE;
    struct json_reader reader = {.file = file};
    int status = 0;
    for (bool has_more = true; has_more;) {
        int latest = symbolize_one(session, &reader, name, &printer);
        status = latest ? latest : status;
        has_more = status != EXIT_UNREADABLE && !json_at_end(&reader);
        if (has_more && !session->options->json)
            buffer_add_char(&printer.text, '\n');
    }
    buffer_free(&reader.error);
    return printer_close(&printer) ? status : EXIT_UNREADABLE;
}

static bool check_executable(const struct options *options)
{
    if (!options->target.exe)
        return true;
    struct image *exe = NULL;
    struct target *target = command_create_target(options);
    bool is_readable = target && report_failure(target, executable_open(target, options->target.exe, &exe));
    image_close(exe);
    command_close_target(target);
    return is_readable;
}

int symbolize_main(const struct options *options)
{
    bool is_stdin = !options->input || strcmp(options->input, "-") == 0;
    const char *name = is_stdin ? "standard input" : options->input;
    if (!check_executable(options))
        return EXIT_UNREADABLE;
    FILE *file = is_stdin ? stdin : fopen(options->input, "re");
    if (!file) {
        complain("cannot read %s: %s", name, strerror(errno));
        return EXIT_UNREADABLE;
    }
    struct session session = {.options = options, .chosen = -1};
    progress_show("searching the debug directories");
    session.catalogue_is_whole = catalogue_fill(&session.catalogue, options);
    progress_end();
    int status = symbolize_all(&session, file, name);
    catalogue_free(&session.catalogue);
    if (!is_stdin)
        fclose(file);
    return status;
}

#else

int symbolize_main(const struct options *options)
{
    (void)options;
    complain("this build cannot read JSON: it was configured --without-jansson");
    return EXIT_UNREADABLE;
}

#endif
