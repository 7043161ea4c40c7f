/* The ELF file that --exe names, and the CPU that a file or a target is for. */
#pragma once

#include "arch/abi.h"
#include "target/inspect.h"
#include "target/ops.h"
#include "target/request.h"
#include "target/space.h"
#include "unwind/elf/image.h"

enum {
    SMALLEST_PAGE = 4096, /* of any CPU's Linux */
};

/* Why `image_open` has just failed. */
const char *image_failure_text(enum status status);

MUST_CHECK bool executable_open(struct target *target, const char *path, struct image **image);

/* The address that --load-address replaces: the first segment's, or under an operating system its page's. */
uint64_t executable_start(const struct image *image, bool is_bare_metal);

struct cpu cpu_of_image(const struct image *image);
