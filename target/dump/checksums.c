#include "target/dump/checksums.h"

#include "rsp/fields.h"

#include <string.h>
#include <strings.h>

#ifdef HAVE_ZLIB
#include <zlib.h>
#endif
#ifdef HAVE_NETTLE
#include <nettle/sha2.h>
#endif

bool crc32_matches(struct span bytes, uint32_t expected)
{
#ifdef HAVE_ZLIB
    return crc32_z(0, bytes.data, bytes.size) == expected;
#else
    (void)bytes, (void)expected;
    return true;
#endif
}

bool sha256_matches(struct span bytes, const char *expected)
{
#ifdef HAVE_NETTLE
    struct sha256_ctx state;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&state);
    sha256_update(&state, bytes.size, bytes.data);
    sha256_digest(&state, sizeof digest, digest);
    AUTO_BUFFER struct buffer hex = {0};
    rsp_put_hex(&hex, digest, sizeof digest);
    return strncasecmp(buffer_string(&hex), expected, strlen(expected)) == 0;
#else
    (void)bytes, (void)expected;
    return true;
#endif
}
