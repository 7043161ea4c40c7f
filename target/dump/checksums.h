/* The checks that dumps carry. A build that lacks the library for one lets everything pass it. */
#pragma once

#include "base/common.h"

/* The CRC-32 of zlib and Ethernet. */
bool crc32_matches(struct span bytes, uint32_t expected);

/* `expected` is the start of a digest, in hex of either case. */
bool sha256_matches(struct span bytes, const char *expected);
