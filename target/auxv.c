#include "target/auxv.h"

#include "base/cursor.h"

#include <elf.h>

enum {
    HIGHEST_TYPE = 255, /* past it, the words are of another size or order */
};

uint64_t auxv_value(const struct unspool_arch *arch, struct span auxv, uint64_t type)
{
    struct cursor cursor = cursor_make(auxv, arch->big_endian);
    for (uint64_t found; (found = cursor_unsigned(&cursor, arch->address_size)) != AT_NULL && found <= HIGHEST_TYPE;) {
        uint64_t value = cursor_unsigned(&cursor, arch->address_size);
        if (found == type)
            return value;
    }
    return 0;
}
