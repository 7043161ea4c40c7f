/* ELF structures as raw bytes, for those that lie in a target's memory, where libelf cannot read them. */
#pragma once

#include "unwind/elf/image.h"

#include <unspool/target.h>

enum {
    ELF_SEGMENT_LIMIT = 64,
};

/* What the loader goes by. */
struct elf_headers {
    struct image_header header;
    struct range segment_table, section_table; /* in the file; only `elf_headers_read` sets them */
    unsigned count;
    struct image_segment segments[ELF_SEGMENT_LIMIT];
};

/* From an ELF header at `address`. STATUS_CORRUPT if something else is there. */
MUST_CHECK enum status elf_headers_read(const struct unspool_memory *memory, uint64_t address,
                                        struct elf_headers *headers);
void elf_headers_of_image(const struct image *image, struct elf_headers *headers);

/* The first segment of a type, or NULL. */
const struct image_segment *elf_headers_find(const struct elf_headers *headers, uint32_t type);

/* From the lowest loaded address to the highest. */
struct range elf_headers_extent(const struct elf_headers *headers);

/* The GNU build id in a run of notes, or an empty span. */
struct span elf_notes_build_id(struct span notes, uint64_t alignment, bool big_endian);

struct elf_symbols {
    const struct image_header *header;
    struct span entries;
    struct file_copy strings;
    size_t count;
};

static inline size_t elf_symbol_size(const struct image_header *header)
{
    return header->address_size == 8 ? 24 : 16;
}

struct elf_symbols elf_symbols_make(const struct image_header *header, struct span entries, struct span strings);

/* The image's SHT_SYMTAB or SHT_DYNSYM; empty if it has none, or `image` is NULL. */
struct elf_symbols elf_symbols_of_image(struct image *image, uint32_t type);

/* Each name is fetched as its symbol is got. Before getting most of them, it is faster to fetch them all. */
void elf_symbols_fetch_names(const struct elf_symbols *symbols);
struct image_symbol elf_symbols_get(const struct elf_symbols *symbols, size_t index);

/* The first index from `index` on whose symbol starts in `values` or reaches into it; else the count. It is many times
 * faster than getting each symbol. */
size_t elf_symbols_next_in(const struct elf_symbols *symbols, size_t index, struct range values);
bool elf_symbols_find(const struct elf_symbols *symbols, const char *name, struct image_symbol *symbol);
