/* The compressed forms that ELF sections take. Each gives STATUS_UNSUPPORTED in a build without its library. */
#pragma once

#include "base/buffer.h"
#include "base/status.h"

/* These fill exactly `size` bytes, or give STATUS_CORRUPT. */
MUST_CHECK enum status decompress_zlib(struct span input, void *output, size_t size);
MUST_CHECK enum status decompress_zstd(struct span input, void *output, size_t size);

/* xz does not state its size beforehand. Past `limit` bytes this is STATUS_OVER_BUDGET. */
MUST_CHECK enum status decompress_xz(struct span input, size_t limit, struct buffer *output);
