/* The build ids by which a target's files are recognised here. */
#pragma once

#include "unwind/elf/image.h"

#include <unspool/target.h>

struct build_id {
    uint8_t bytes[IMAGE_BUILD_ID_LIMIT];
    size_t size; /* 0 if it is not known */
};

static inline struct span build_id_span(const struct build_id *id)
{
    return (struct span){id->bytes, id->size};
}

/* Of the ELF file whose header lies at `address` in the target. */
struct build_id build_id_of_loaded(const struct unspool_memory *memory, uint64_t address);
struct build_id build_id_from_hex(const char *digits, size_t length);

bool file_has_build_id(int fd, struct span build_id);
