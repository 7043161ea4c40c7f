/* A program or library as it lies in its file, before the dynamic linker has run. */
#pragma once

#include "unwind/elf/image.h"
#include "unwind/modules/module.h"

struct linked_file {
    struct image *image;
    struct unspool_space *space;
    struct unspool_module *module;
};

/* False after a complaint. Close the file either way. */
MUST_CHECK bool linked_file_open(struct linked_file *file, const char *path);
void linked_file_close(struct linked_file *file);

#define AUTO_LINKED_FILE __attribute__((cleanup(linked_file_close)))
