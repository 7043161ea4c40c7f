/* Finds a module's separate debug file by its build id. */
#include "base/buffer.h"
#include "unwind/modules/files.h"

#include <string.h>

struct image *debug_file_find(struct unspool_module *module, bool download)
{
    (void)download;
    struct unspool_module_info info;
    unspool_module_describe(module, &info);
    AUTO_BUFFER struct buffer path = {0};
    buffer_add_string(&path, "/usr/lib/debug/.build-id/");
    for (size_t i = 0; i < info.build_id_size; i++)
        buffer_printf(&path, i == 0 ? "%02x/" : "%02x", info.build_id[i]);
    buffer_add_string(&path, ".debug");
    struct image *image = NULL;
    return !path.failed && image_open_path(path.data, &image) == STATUS_OK ? image : NULL;
}
