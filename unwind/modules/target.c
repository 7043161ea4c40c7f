#include "unwind/modules/internal.h"

#include "base/cleanup.h"

#include <string.h>

static bool copy_options(struct unspool_space_options *copy, const struct unspool_space_options *options)
{
    size_t count = 0;
    while (options->debug_dirs && options->debug_dirs[count])
        count++;
    const char **directories = calloc(count + 1, sizeof *directories);
    *copy = (struct unspool_space_options){.flags = options->flags, .debug_dirs = directories};
    if (!directories)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!(directories[i] = strdup(options->debug_dirs[i])))
            return false;
    copy->sysroot = options->sysroot ? strdup(options->sysroot) : NULL;
    return copy->sysroot || !options->sysroot;
}

static size_t read_nothing(void *context, uint64_t address, void *buffer, size_t size)
{
    (void)context, (void)address, (void)buffer, (void)size;
    return 0;
}

struct target *target_create(const struct unspool_arch *arch, const struct unspool_accessors *accessors,
                             const struct unspool_space_options *options)
{
    struct target *target = malloc(sizeof *target);
    if (!target)
        return NULL;
    *target = (struct target){.references = 1, .arch = arch};
    if (accessors)
        target->accessors = *accessors;
    if (!target->accessors.memory.read)
        target->accessors.memory.read = read_nothing;
    if (copy_options(&target->options, options ? options : &(struct unspool_space_options){0}))
        return target;
    target_release(target);
    return NULL;
}

void target_release(struct target *target)
{
    if (!target || --target->references > 0)
        return;
    for (size_t i = 0; target->options.debug_dirs && target->options.debug_dirs[i]; i++)
        free((void *)target->options.debug_dirs[i]);
    free((void *)target->options.debug_dirs);
    free((void *)target->options.sysroot);
    free(target);
}

int target_open(const struct target *target, const struct unspool_mapping *mapping)
{
    errno = ENOENT;
    if (target->accessors.open_file)
        return target->accessors.open_file(target->accessors.context, mapping);
    if (!target->options.sysroot)
        return open_regular_file(mapping->path);
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "%s/%s", target->options.sysroot, mapping->path);
    return path.failed ? -1 : open_regular_file(path.data);
}

int target_open_path(const struct target *target, const char *path)
{
    return target_open(target, &(struct unspool_mapping){.path = path});
}

static void warn_with(const struct target *target, const char *format, va_list arguments)
{
    if (!target->accessors.warn)
        return;
    AUTO_BUFFER struct buffer message = {0};
    buffer_vprintf(&message, format, arguments);
    target->accessors.warn(target->accessors.context, message.failed ? "out of memory" : message.data);
}

void target_warn(const struct target *target, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    warn_with(target, format, arguments);
    va_end(arguments);
}

void module_warn(const struct unspool_module *module, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    warn_with(module->target, format, arguments);
    va_end(arguments);
}
