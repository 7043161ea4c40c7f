/* The compressed forms that ELF sections take. Each gives STATUS_UNSUPPORTED in a build without its library. */
#pragma once

#include "base/buffer.h"
#include "base/status.h"

/* For a stream of exactly `size` bytes; any other is STATUS_CORRUPT. zlib may stop once it has the first `wanted`, and
 * sets that to how many it has. */
MUST_CHECK enum status decompress_zlib(struct span input, void *output, size_t size, size_t *wanted);
MUST_CHECK enum status decompress_zstd(struct span input, void *output, size_t size);

/* xz does not state its size beforehand. Past `limit` bytes this is STATUS_OVER_BUDGET. */
MUST_CHECK enum status decompress_xz(struct span input, size_t limit, struct buffer *output);
