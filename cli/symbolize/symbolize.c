/* The saved modules are laid out again in a space with no memory, from whatever files here have their build ids. */
#include "cli/symbolize/symbolize.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "cli/backtrace.h"
#include "cli/diagnostic.h"
#include "cli/path.h"
#include "cli/sources/file_finder.h"
#include "cli/symbolize/catalogue.h"
#include "cli/symbolize/saved_trace.h"

#include <string.h>

struct session {
    const struct options *options;
    struct catalogue catalogue;
    bool catalogue_is_whole;
    int chosen; /* the file of the module that is being added, or -1 */
};

static size_t read_nothing(void *context, uint64_t address, void *buffer, size_t size)
{
    (void)context;
    (void)address;
    (void)buffer;
    (void)size;
    return 0;
}

static int open_file(void *context, const struct unspool_mapping *mapping)
{
    struct session *session = context;
    if (session->chosen >= 0)
        return TAKE(session->chosen, -1);
    AUTO_BUFFER struct buffer path = {0};
    const char *sysroot = session->options->sysroot;
    buffer_printf(&path, "%s%s%s", sysroot ? sysroot : "", sysroot ? "/" : "", mapping->path);
    return path.failed ? -1 : open_regular_file(path.data);
}

static struct span parse_build_id(const char *hex, uint8_t bytes[IMAGE_BUILD_ID_LIMIT])
{
    size_t size = hex ? strlen(hex) / 2 : 0;
    for (size_t i = 0; i < size; i++) {
        uint64_t byte;
        if (i == IMAGE_BUILD_ID_LIMIT || !text_parse_number((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, 16, &byte))
            return (struct span){0};
        bytes[i] = (uint8_t)byte;
    }
    return (struct span){bytes, size};
}

/* With no build id nothing can be checked, so only the user's word will do. */
static int open_unchecked(struct source *source, const struct trace_module *module)
{
    const char *exe = source->options->exe;
    if (exe && strcmp(path_base_name(exe), path_base_name(module->path)) == 0)
        return open_regular_file(exe);
    source_warn(source, "%s has no build id, so it gets names only from an --exe of the same name", module->path);
    return -1;
}

static void add_module(struct session *session, struct source *source, const struct trace_module *module)
{
    uint8_t bytes[IMAGE_BUILD_ID_LIMIT];
    struct wanted_file wanted = {.path = module->path, .build_id = parse_build_id(module->build_id, bytes)};
    const char *exe = session->options->exe;
    const char *listed = wanted.build_id.size ? catalogue_find(&session->catalogue, wanted.build_id) : NULL;
    wanted.preferred = listed                                                                  ? listed
                       : exe && strcmp(path_base_name(exe), path_base_name(module->path)) == 0 ? exe
                                                                                               : NULL;
    AUTO_CLOSE int fd =
        wanted.build_id.size ? file_finder_open_for_names(source, &wanted) : open_unchecked(source, module);
    if (wanted.build_id.size && (fd < 0 || !file_has_build_id(fd, wanted.build_id))) {
        if (fd >= 0)
            source_warn(source, "the %s here does not match build id %s, so it is not used", module->path,
                        module->build_id);
        else if (module->path[0] != '[')
            source_warn(source, "no file was found for %s with build id %s", module->path, module->build_id);
        return;
    }
    if (fd < 0)
        return;
    session->chosen = TAKE(fd, -1);
    /* Under its local path, a file's links lead to its neighbours. */
    enum unspool_status status =
        unspool_space_add_file(source->space, listed ? listed : module->path, module->load_bias);
    if (status != UNSPOOL_OK)
        source_warn(source, "cannot read the file for %s: %s", module->path, unspool_status_text(status));
    cleanup_close(&session->chosen);
    session->chosen = -1;
}

static bool has_frames(const struct trace *trace, const struct trace_module *module)
{
    for (size_t i = 0; i < trace->sites.count; i++)
        if (trace->sites.items[i]->module == module)
            return true;
    return false;
}

static unsigned worth_of(const struct unspool_place *place)
{
    return (place->levels[0].file ? 2U : 0U) + (place->levels[place->level_count - 1].function != NULL);
}

static bool add_names(struct session *session, struct saved_trace *saved)
{
    struct trace *trace = &saved->trace;
    struct unspool_accessors accessors = {.memory.read = read_nothing, .open_file = open_file, .context = session};
    if (!source_create_space(&saved->source, saved->arch, &accessors, 0))
        return false;
    if (!session->catalogue_is_whole)
        source_warn(&saved->source, "the debug directories hold too many files to search them all");
    for (size_t i = 0; i < trace->modules.count; i++)
        if (has_frames(trace, trace->modules.items[i]))
            add_module(session, &saved->source, trace->modules.items[i]);
    if (!trace_name(trace))
        return false;
    /* The device knew names that we cannot, such as those of generated code. */
    for (size_t i = 0; i < trace->sites.count; i++)
        if (worth_of(&saved->sites.items[i].place) > worth_of(trace->sites.items[i]->place))
            trace->sites.items[i]->place = &saved->sites.items[i].place;
    return true;
}

static int symbolize_one(struct session *session, struct json_reader *reader, const char *name, struct printer *printer)
{
    const struct options *options = session->options;
    struct saved_trace saved = {.source = {.options = options, .exit_status = -1}};
    saved.trace = (struct trace){.source = &saved.source, .options = options};
    saved_trace_read(&saved, reader);
    bool ok = false;
    if (ferror(reader->file))
        complain("cannot read %s: %s", name, strerror(errno));
    else if (reader->error)
        complain("%s is not a JSON trace: line %zu: %s", name, reader->newlines + 1, reader->error);
    else if (options->has_thread && !saved.trace.stacks.count)
        complain("%s has no such thread", name);
    else
        ok = (!saved.arch || add_names(session, &saved)) && backtrace_print(printer, &saved.trace);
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
    do {
        int latest = symbolize_one(session, &reader, name, &printer);
        status = latest ? latest : status;
    } while (status != EXIT_UNREADABLE && !json_at_end(&reader));
    buffer_free(&reader.text);
    return printer_close(&printer) ? status : EXIT_UNREADABLE;
}

int symbolize_main(const struct options *options)
{
    bool is_stdin = !options->input || strcmp(options->input, "-") == 0;
    const char *name = is_stdin ? "standard input" : options->input;
    AUTO_CLOSE int exe = options->exe ? open_regular_file(options->exe) : -1;
    if (options->exe && exe < 0) {
        complain("cannot read %s: %s", options->exe, strerror(errno));
        return EXIT_UNREADABLE;
    }
    FILE *file = is_stdin ? stdin : fopen(options->input, "re");
    if (!file) {
        complain("cannot read %s: %s", name, strerror(errno));
        return EXIT_UNREADABLE;
    }
    struct session session = {.options = options, .chosen = -1};
    session.catalogue_is_whole = catalogue_fill(&session.catalogue, options);
    int status = symbolize_all(&session, file, name);
    catalogue_free(&session.catalogue);
    if (!is_stdin)
        fclose(file);
    return status;
}
