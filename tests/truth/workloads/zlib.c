/* Debian's zlib. */
#include "workload.h"

#include <string.h>
#include <zlib.h>

static int round_trip(int level, int strategy, int window)
{
    static unsigned char text[400], packed[600], unpacked[400];
    for (unsigned i = 0; i < sizeof text; i++)
        text[i] = (unsigned char)"a frame is never invented; "[(i + i / 90) % 27];
    z_stream out = {.next_in = text, .avail_in = sizeof text, .next_out = packed, .avail_out = sizeof packed};
    deflateInit2(&out, level, Z_DEFLATED, window, 2, strategy);
    deflate(&out, Z_FINISH);
    z_stream in = {.next_in = packed, .avail_in = (uInt)out.total_out, .next_out = unpacked, .avail_out = sizeof text};
    inflateInit2(&in, window);
    inflate(&in, Z_FINISH);
    return deflateEnd(&out) | inflateEnd(&in) | (memcmp(text, unpacked, sizeof text) != 0);
}

int exercise_zlib(void)
{
    return round_trip(9, Z_DEFAULT_STRATEGY, 10) | round_trip(1, Z_FIXED, 16 + 10) |
           round_trip(0, Z_DEFAULT_STRATEGY, 10) | round_trip(6, Z_HUFFMAN_ONLY, -10);
}
