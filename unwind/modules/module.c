/* A module's lifetime, and its plain accessors. */
#include "unwind/modules/internal.h"

#include "unwind/modules/function_table.h"
#include "unwind/tables/tables.h"

#include <stdlib.h>
#include <string.h>

/* The kernel marks the path of a file that was unlinked or replaced. */
static size_t length_without_mark(const char *path)
{
    static const char mark[] = " (deleted)";
    size_t length = strlen(path);
    size_t mark_length = sizeof mark - 1;
    return length > mark_length && strcmp(path + length - mark_length, mark) == 0 ? length - mark_length : length;
}

struct unspool_module *module_create(struct space_access *access, const struct unspool_mapping *first)
{
    struct unspool_module *module = calloc(1, sizeof *module);
    if (!module)
        return NULL;
    module->references = 1;
    module->access = access;
    access->references++;
    module->first = *first;
    module->first.path = strdup(first->path);
    size_t length = length_without_mark(first->path);
    module->path = first->path[length] ? strndup(first->path, length) : (char *)module->first.path;
    module->range = (struct range){first->start, first->end};
    if (module->first.path && module->path)
        return module;
    module_release(module);
    return NULL;
}

void module_release(struct unspool_module *module)
{
    if (!module || --module->references > 0)
        return;
    cfi_tables_free(module->cfi_tables);
    function_table_free(module->functions);
    free(module->imports.items);
    free(module->plt_stubs.items);
    buffer_free(&module->plt_names);
    free(module->dynamic_symbols);
    module_leave_pool(module);
    struct image *images[] = {module->embedded_image, module->debug_image, module->image};
    for (size_t i = 0; i < COUNT_OF(images); i++) {
        image_forget_user(images[i], module);
        image_close(images[i]);
    }
    free(module->debug_path);
    free(module->layout.segments);
    free(module->headers);
    if (module->path != module->first.path)
        free(module->path);
    free((void *)module->first.path);
    access_release(module->access);
    free(module);
}

/* A prepared module may be in use by a signal handler, where nothing can be said. */
static void warn_of_loss(void *context)
{
    struct unspool_module *module = context;
    if (module->prepared || module->lost_a_file)
        return;
    module->lost_a_file = true;
    module_warn(module, "a file was truncated or overwritten while it was being read, so names may be missing in %s",
                module->path);
}

void module_use_image(struct unspool_module *module, struct image *image)
{
    const struct unspool_memory *reader = module->access->reads_own_memory ? module_memory(module) : NULL;
    image_set_user(image, (struct file_user){reader, warn_of_loss, module});
}

enum status module_prepare(struct unspool_module *module)
{
    if (module->prepared)
        return STATUS_OK;
    module_lay_out(module);
    TRY(functions_prepare(module));
    TRY(imports_prepare(module));
    TRY(plt_prepare(module));
    TRY(cfi_prepare(module));
    module->prepared = true;
    return STATUS_OK;
}

const struct unspool_arch *module_arch(const struct unspool_module *module)
{
    return module->access->arch;
}

const struct unspool_memory *module_memory(const struct unspool_module *module)
{
    return &module->access->accessors.memory;
}

struct cfi_tables **module_cfi_tables(struct unspool_module *module)
{
    return &module->cfi_tables;
}

const struct elf_headers *module_headers(const struct unspool_module *module)
{
    return module_has_true_headers(module) ? module->headers : NULL;
}

int module_open_file(const struct unspool_module *module)
{
    return access_open(module->access, &module->first);
}

const char *module_path(const struct unspool_module *module)
{
    return module->path;
}

void unspool_module_describe(struct unspool_module *module, struct unspool_module_info *info)
{
    *info = (struct unspool_module_info){.path = module->path,
                                         .start = module->range.start,
                                         .end = module->range.end,
                                         .load_bias = module->load_bias,
                                         .build_id = module->build_id,
                                         .build_id_size = module->build_id_size};
}
