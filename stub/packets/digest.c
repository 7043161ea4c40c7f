#include "stub/packets/digest.h"

#include "base/cursor.h"

#include <string.h>
#include <unistd.h>

enum {
    CRC_POLYNOMIAL = 0x04c11db7,
    MD5_BLOCK = 64,
};

uint32_t digest_crc(uint32_t crc, const uint8_t *bytes, size_t size)
{
    uint32_t table[256];
    for (uint32_t i = 0; i < COUNT_OF(table); i++) {
        table[i] = i << 24;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] << 1 ^ (table[i] >> 31 ? CRC_POLYNOMIAL : 0);
    }
    for (size_t i = 0; i < size; i++)
        crc = crc << 8 ^ table[crc >> 24 ^ bytes[i]];
    return crc;
}

/* RFC 1321, section 3.4. */
static void md5_block(uint32_t state[4], const uint8_t *block)
{
    static const uint32_t sines[64] = {
        0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613, 0xfd469501,
        0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193, 0xa679438e, 0x49b40821,
        0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d, 0x02441453, 0xd8a1e681, 0xe7d3fbc8,
        0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed, 0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a,
        0xfffa3942, 0x8771f681, 0x6d9d6122, 0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70,
        0x289b7ec6, 0xeaa127fa, 0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665,
        0xf4292244, 0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
        0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb, 0xeb86d391,
    };
    static const uint8_t shifts[4][4] = {{7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
    static const uint8_t first_word[4] = {0, 1, 5, 0}, word_step[4] = {1, 5, 3, 7};
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    for (unsigned i = 0; i < 64; i++) {
        unsigned round = i / 16, shift = shifts[round][i % 4], word = (first_word[round] + word_step[round] * i) % 16;
        uint32_t mixes[4] = {(b & c) | (~b & d), (b & d) | (c & ~d), b ^ c ^ d, c ^ (b | ~d)};
        uint32_t sum = a + mixes[round] + sines[i] + (uint32_t)bytes_load(block + 4 * word, 4, false);
        a = d;
        d = c;
        c = b;
        b += sum << shift | sum >> (32 - shift);
    }
    state[0] += a;
    state[1] += b;
    state[2] += c;
    state[3] += d;
}

/* Digests the whole blocks, moves the rest to the front and returns its size. */
static size_t md5_blocks(uint32_t state[4], uint8_t *bytes, size_t size)
{
    size_t done = 0;
    for (; size - done >= MD5_BLOCK; done += MD5_BLOCK)
        md5_block(state, bytes + done);
    memmove(bytes, bytes + done, size - done);
    return size - done;
}

bool digest_md5_file(int fd, uint8_t digest[MD5_SIZE])
{
    uint32_t state[4] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476};
    uint8_t bytes[16 << 10];
    uint64_t total = 0;
    size_t held = 0;
    for (ssize_t size; (size = read(fd, bytes + held, sizeof bytes - held)) != 0; total += (size_t)size) {
        if (size < 0)
            return false;
        held = md5_blocks(state, bytes, held + (size_t)size);
    }
    size_t padded = held + 9 > MD5_BLOCK ? 2 * MD5_BLOCK : MD5_BLOCK;
    memset(bytes + held, 0, padded - held);
    bytes[held] = 0x80;
    bytes_store(bytes + padded - 8, 8, false, total * 8);
    md5_blocks(state, bytes, padded);
    for (size_t i = 0; i < 4; i++)
        bytes_store(digest + 4 * i, 4, false, state[i]);
    return true;
}
