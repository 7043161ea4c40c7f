#include "cli/sources/source.h"

#include "cli/diagnostic.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WARNING_LIMIT = 1000,
};

bool source_open(struct source *source, const struct options *options)
{
    *source = (struct source){.options = options, .exit_status = -1};
    switch (options->target) {
    case TARGET_PROCESS:
        return process_source_open(source);
    case TARGET_PROGRAM:
        return program_source_open(source);
    case TARGET_CORE:
        return core_source_open(source);
    case TARGET_DUMP:
        return dump_source_open(source);
    case TARGET_REMOTE:
        return remote_source_open(source);
    default:
        return complain("there is no target");
    }
}

void source_release(struct source *source)
{
    if (!source->released && source->operations && source->operations->release)
        source->operations->release(source);
    source->released = true;
    source->state = SOURCE_GONE;
}

void source_release_after(struct source *source, enum source_need done)
{
    if (source->need != NEEDED_TO_THE_END && source->need <= done)
        source_release(source);
}

void source_drop_space(struct source *source)
{
    if (source->space)
        unspool_space_destroy(source->space);
    source->space = NULL;
}

void source_close(struct source *source)
{
    source_release(source);
    source_drop_space(source);
    if (source->operations && source->operations->destroy)
        source->operations->destroy(source);
    for (size_t i = 0; i < source->warnings.count; i++)
        free(source->warnings.items[i]);
    free(source->warnings.items);
    free(source->threads.items);
}

static int open_for_space(void *context, const struct unspool_mapping *mapping)
{
    const struct source *source = context;
    return source->accessors.open_file(source->accessors.context, mapping);
}

static void warn_for_space(void *context, const char *message)
{
    source_warn(context, "%s", message);
}

bool source_create_space(struct source *source, const struct unspool_arch *arch,
                         const struct unspool_accessors *accessors, unsigned flags)
{
    source_drop_space(source);
    source->accessors = *accessors;
    struct unspool_accessors forwarding = {.memory = accessors->memory,
                                           .open_file = accessors->open_file ? open_for_space : NULL,
                                           .warn = warn_for_space,
                                           .context = source};
    struct unspool_space_options options = {
        .flags = flags, .sysroot = source->options->sysroot, .debug_dirs = source->options->debug_dirs.items};
    enum unspool_status status = unspool_space_create(arch, &forwarding, &options, &source->space);
    return status == UNSPOOL_OK || complain("%s", unspool_status_text(status));
}

bool source_add_perf_map(struct source *source)
{
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", source->pid);
    return unspool_space_add_perf_map(source->space, path) == UNSPOOL_OK || complain("out of memory");
}

struct source_thread *source_add_thread(struct source *source, uint64_t tid)
{
    struct source_thread *thread = ARRAY_PUSH(&source->threads);
    if (thread)
        thread->tid = tid;
    else
        complain("out of memory");
    return thread;
}

void source_put_first(struct source *source, uint64_t tid)
{
    struct source_thread *threads = source->threads.items;
    for (size_t i = 0; i < source->threads.count; i++) {
        if (threads[i].tid != tid)
            continue;
        struct source_thread first = threads[i];
        memmove(threads + 1, threads, i * sizeof *threads);
        threads[0] = first;
        return;
    }
}

void source_warn(struct source *source, const char *format, ...)
{
    AUTO_BUFFER struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    if (message.failed || !message.data || source->warnings.count > WARNING_LIMIT)
        return;
    for (size_t i = 0; i < source->warnings.count; i++)
        if (strcmp(source->warnings.items[i], message.data) == 0)
            return;
    if (source->warnings.count == WARNING_LIMIT) {
        buffer_truncate(&message, 0);
        buffer_add_string(&message, "further warnings are left out");
    }
    if (ARRAY_ADD(&source->warnings, message.data))
        message = (struct buffer){0};
}

void source_report_warnings(struct source *source)
{
    for (; source->warnings_reported < source->warnings.count; source->warnings_reported++)
        complain("warning: %s", source->warnings.items[source->warnings_reported]);
}
