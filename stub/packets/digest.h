/* The two digests by which clients compare their copy of something with ours. Neither is for security. */
#pragma once

#include "base/common.h"

enum {
    MD5_SIZE = 16,
};

/* gdb's CRC-32: most significant bit first, with no final inversion. Start with UINT32_MAX. */
uint32_t digest_crc(uint32_t crc, const uint8_t *bytes, size_t size);

/* Of the rest of a file. False with errno set. */
MUST_CHECK bool digest_md5_file(int fd, uint8_t digest[MD5_SIZE]);
