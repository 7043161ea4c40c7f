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

struct space_access *access_create(const struct unspool_arch *arch, const struct unspool_accessors *accessors,
                                   const struct unspool_space_options *options)
{
    struct space_access *access = malloc(sizeof *access);
    if (!access)
        return NULL;
    *access = (struct space_access){.references = 1, .arch = arch};
    if (accessors)
        access->accessors = *accessors;
    if (!access->accessors.memory.read)
        access->accessors.memory.read = read_nothing;
    if (copy_options(&access->options, options ? options : &(struct unspool_space_options){0}))
        return access;
    access_release(access);
    return NULL;
}

void access_release(struct space_access *access)
{
    if (!access || --access->references > 0)
        return;
    for (size_t i = 0; access->options.debug_dirs && access->options.debug_dirs[i]; i++)
        free((void *)access->options.debug_dirs[i]);
    free((void *)access->options.debug_dirs);
    free((void *)access->options.sysroot);
    free(access);
}

int access_open(const struct space_access *access, const struct unspool_mapping *mapping)
{
    errno = ENOENT;
    if (access->accessors.open_file)
        return access->accessors.open_file(access->accessors.context, mapping);
    if (!access->options.sysroot)
        return open_regular_file(mapping->path);
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "%s/%s", access->options.sysroot, mapping->path);
    return path.failed ? -1 : open_regular_file(path.data);
}

int access_open_path(const struct space_access *access, const char *path)
{
    return access_open(access, &(struct unspool_mapping){.path = path});
}

static void warn_with(const struct space_access *access, const char *format, va_list arguments)
{
    if (!access->accessors.warn)
        return;
    AUTO_BUFFER struct buffer message = {0};
    buffer_vprintf(&message, format, arguments);
    access->accessors.warn(access->accessors.context, message.failed ? "out of memory" : message.data);
}

void access_warn(const struct space_access *access, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    warn_with(access, format, arguments);
    va_end(arguments);
}

void module_warn(const struct unspool_module *module, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    warn_with(module->access, format, arguments);
    va_end(arguments);
}
