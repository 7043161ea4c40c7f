/* Puts together the parts of an ELF file that the writers add or replace. */
#pragma once

#include "unwind/synthesis/synthesis.h"

struct section_header {
    uint32_t name;
    uint32_t type;
    uint64_t flags, address, offset, size;
    uint32_t link, info;
    uint64_t alignment, entry_size;
};

enum {
    ELF_HEADER_LIMIT = 64,
};

struct elf_writer {
    const struct synthesis *synthesis;
    uint8_t header[ELF_HEADER_LIMIT]; /* the module's, until `elf_writer_finish` */
    ARRAY(struct section_header) sections;
    bool has_own_sections; /* or else they stand for its segments */
    uint64_t shift;        /* added to the addresses of symbols */
    struct buffer names;
    uint64_t body_offset; /* where `body` will lie in the file */
    struct buffer body;
};

/* Starts with the module's header and sections. Free the writer whatever the status. */
MUST_CHECK enum status elf_writer_begin(struct elf_writer *writer, const struct synthesis *synthesis);
void elf_writer_free(struct elf_writer *writer);

#define AUTO_ELF_WRITER __attribute__((cleanup(elf_writer_free)))

size_t elf_header_size(const struct unspool_arch *arch);
size_t elf_segment_size(const struct unspool_arch *arch);
void elf_encode_segment(const struct unspool_arch *arch, const struct image_segment *segment, struct buffer *out);

const char *elf_writer_name(const struct elf_writer *writer, const struct section_header *section);
void elf_writer_rename(struct elf_writer *writer, struct section_header *section, const char *name);

/* Adds to the body, and to the sections or in place of the one at `index`, if that is not 0. Gives the index. */
uint32_t elf_writer_put(struct elf_writer *writer, uint32_t index, const char *name, struct section_header section,
                        const struct buffer *contents);

/* Writes a .symtab of the module's own symbols and its discoveries. It replaces any that there was. */
void elf_writer_put_symbols(struct elf_writer *writer);
void elf_writer_put_symbol(struct elf_writer *writer, const struct image_symbol *only);

uint64_t elf_writer_segments_offset(const struct elf_writer *writer); /* by `header` */

/* Adds the section headers to the body, and brings `header` up to date. */
MUST_CHECK enum status elf_writer_finish(struct elf_writer *writer, uint64_t segments_offset, size_t segment_count);
