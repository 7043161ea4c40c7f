/* ELF files of any class and byte order. Addresses here are the file's own, with no load bias. */
#pragma once

#include "unwind/elf/file_copy.h"

struct image_header {
    uint16_t type; /* ET_ */
    uint16_t machine;
    uint8_t address_size;
    bool big_endian;
    uint32_t flags;
    uint64_t entry;
};

struct image_segment {
    uint32_t type;  /* PT_ */
    uint32_t flags; /* PF_ */
    uint64_t offset;
    uint64_t address;
    uint64_t load_address; /* p_paddr: where firmware keeps the initial bytes */
    uint64_t file_size;
    uint64_t memory_size;
    uint64_t alignment;
};

struct image_section {
    const char *name; /* never NULL; a legacy ".zdebug_x" is given as ".debug_x" */
    size_t index;
    uint32_t type; /* SHT_ */
    uint32_t link;
    uint32_t info;
    uint64_t flags; /* SHF_ */
    uint64_t address;
    uint64_t size; /* after decompression */
    uint64_t entry_size;
};

struct image_symbol {
    const char *name;
    uint64_t value;
    uint64_t size;
    uint16_t section;
    uint8_t type;    /* STT_ */
    uint8_t binding; /* STB_ */
};

enum {
    IMAGE_DECOMPRESSED_LIMIT = INT32_MAX,
    IMAGE_BUILD_ID_LIMIT = 64,
};

/* Everything that an image hands out lives until it is closed. */
struct image;

/* Each gives STATUS_CORRUPT for what is not ELF, and STATUS_UNSUPPORTED in a build without libelf. A descriptor stays
 * the caller's. `image_open_inside` is for a file that an archive stores at `offset`. `image_adopt` takes memory from
 * malloc, and frees it even on failure. */
MUST_CHECK enum status image_open(int fd, struct image **image);
MUST_CHECK enum status image_open_inside(int fd, uint64_t offset, struct image **image);
MUST_CHECK enum status image_open_path(const char *path, struct image **image);
MUST_CHECK enum status image_adopt(void *bytes, size_t size, struct image **image);

/* These five take NULL. An image is closed once more for each time that it is retained. */
struct image *image_retain(struct image *image);
void image_close(struct image *image);
void image_set_user(struct image *image, struct file_user user);
void image_forget_user(struct image *image, const void *context);
void image_touch_directly(struct image *image); /* saves copying, in a process that can afford to die of SIGBUS */

/* Opens a path for reading only if it is a regular file: a target may name a FIFO or a device. -1 with errno if not. */
int open_regular_file(const char *path);

/* Counts a reading of its DWARF, and gives how many came before. */
unsigned image_count_reading(struct image *image);

const struct image_header *image_header(const struct image *image);
uint64_t image_file_size(const struct image *image);
MUST_CHECK bool image_read(const struct image *image, uint64_t offset, void *buffer, size_t size); /* all or none */
struct span image_build_id(const struct image *image); /* empty if it has none */
uint64_t image_build_id_offset(const struct image *image);

/* The program headers, and as much of the contents of one of them as the file really holds: all at once, or as a copy
 * that is filled as needed (NULL when out of memory). */
const struct image_segment *image_segments(const struct image *image, size_t *count);
struct span image_segment_bytes(const struct image *image, const struct image_segment *segment);
const struct file_copy *image_segment_copy(const struct image *image, const struct image_segment *segment);

/* The sections, with the null section at index 0. The searches give NULL for one that is absent or SHT_NOBITS. */
const struct image_section *image_sections(const struct image *image, size_t *count);
const struct image_section *image_section_named(const struct image *image, const char *name);
const struct image_section *image_section_of_type(const struct image *image, uint32_t type);

/* A section's contents, decompressed (and relocated, for DWARF) on first use. STATUS_ABSENT for NULL or SHT_NOBITS;
 * STATUS_UNSUPPORTED if this build lacks the decompressor; STATUS_OVER_BUDGET past IMAGE_DECOMPRESSED_LIMIT. */
MUST_CHECK enum status image_section_bytes(struct image *image, const struct image_section *section,
                                           struct span *bytes);

/* The same for a reader that wants only parts. The copy reaches at least to `end`, or to the section's own. */
MUST_CHECK enum status image_section_copy(struct image *image, const struct image_section *section, uint64_t end,
                                          const struct file_copy **copy);

bool image_section_is_compressed(const struct image *image, const struct image_section *section);

/* The section that a symbol lies in, or NULL; and its address. `image` may be NULL. */
const struct image_section *image_symbol_section(const struct image *image, const struct image_symbol *symbol);
uint64_t image_symbol_address(const struct image *image, const struct image_symbol *symbol);

/* A defined symbol of any type, by a linear search of .dynsym and then .symtab. */
bool image_symbol_named(struct image *image, const char *name, struct image_symbol *symbol);

/* The ELF file inside .gnu_debugdata (MiniDebugInfo), for the caller to close. */
MUST_CHECK enum status image_open_embedded(struct image *image, struct image **embedded);
