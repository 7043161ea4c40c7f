#pragma once

#include <string.h>

/* What follows the last slash. The C libraries' basename functions disagree, and one changes its argument. */
static inline const char *path_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
