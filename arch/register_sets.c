#include "arch/register_sets.h"

#include <string.h>

static size_t stored_size(const struct register_info *info)
{
    return info->stored_size ? info->stored_size : info->bits / 8U;
}

/* Copies an unsigned integer between two widths. */
static void resize(uint8_t *to, size_t to_size, const uint8_t *from, size_t from_size, bool big_endian)
{
    size_t common = MIN(to_size, from_size);
    memset(to, 0, to_size);
    memcpy(big_endian ? to + to_size - common : to, big_endian ? from + from_size - common : from, common);
}

bool register_from_set(const struct unspool_arch *arch, const struct register_info *info, struct span set, void *bytes)
{
    if (info->offset + stored_size(info) > set.size)
        return false;
    resize(bytes, info->bits / 8U, set.data + info->offset, stored_size(info), arch->big_endian);
    return true;
}

bool register_into_set(const struct unspool_arch *arch, const struct register_info *info, uint8_t *set, size_t set_size,
                       const void *bytes)
{
    if (info->offset + stored_size(info) > set_size)
        return false;
    resize(set + info->offset, stored_size(info), bytes, info->bits / 8U, arch->big_endian);
    return true;
}
