/* A DWARF package (.dwp). One unit's parts are cut out of it and read as a .dwo file would be, because each version of
 * libdwarf fails on some packages. */
#pragma once

#include "unwind/symbols/debug_info.h"

bool image_is_package(const struct image *image);

/* Sets the `parts` of a file that is not yet open to those of the unit with this id. False if there is none. */
MUST_CHECK bool package_select_unit(struct debug_info *file, uint64_t id);
