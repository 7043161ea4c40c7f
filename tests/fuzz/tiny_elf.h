/* Small little-endian ELF files, for seeds and for wrapping a fuzzer's input in. */
#pragma once

#include "arch/arch.h"
#include "base/buffer.h"

enum {
    TINY_ELF_STRIDE =
        0x400, /* the nth section lies at (n + 1) times this, in the file and in memory; the last may be longer */
};

struct tiny_section {
    const char *name;
    uint32_t type;
    uint32_t flags;
    uint32_t segment_type; /* of a segment that covers just this section, or PT_NULL */
    struct span bytes;
};

/* One segment loads the whole file at `address`. A symbol table's names are in the section after it. */
void tiny_elf_write(struct buffer *file, const struct unspool_arch *arch, uint64_t address,
                    const struct tiny_section *sections, size_t count);

void tiny_elf_add_integer(struct buffer *bytes, size_t size, uint64_t value);

/* Appends a global symbol of the first section, whose name is at offset `name`. */
void tiny_elf_add_symbol(struct buffer *table, const struct unspool_arch *arch, uint32_t name, unsigned type,
                         uint64_t value, uint64_t size);

#define SPAN_OF_TEXT(literal) ((struct span){(const uint8_t *)(literal), sizeof(literal) - 1})
#define SPAN_OF_BUFFER(buffer) ((struct span){(const uint8_t *)(buffer).data, (buffer).size})
