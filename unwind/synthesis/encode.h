/* Numbers into a buffer, as ELF and DWARF store them. */
#pragma once

#include "base/buffer.h"

void encode_integer(struct buffer *out, uint64_t value, size_t size, bool big_endian);
void encode_uleb(struct buffer *out, uint64_t value);
void encode_sleb(struct buffer *out, int64_t value);

/* Adds zeros up to a multiple of `alignment`. */
void encode_padding(struct buffer *out, size_t alignment);

/* Replaces an integer that was added before. */
void encode_patch(struct buffer *out, size_t offset, uint64_t value, size_t size, bool big_endian);
