/* Crash dumps of every format, as files and inside logs. */
#include "tests/fuzz/fuzz.h"

#include "target/dump/formats.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct crash crash;
    struct crash_origin origin;
    enum status status = crash_read(&crash, (struct span){data, size}, &origin);
    FUZZ_REQUIRE((status == STATUS_CORRUPT) == (crash.error.size > 0));
    FUZZ_REQUIRE(status != STATUS_OK || (crash.arch && crash.threads.count > 0 && origin.number <= origin.count));
    uint64_t end = 0, total = 0;
    for (size_t i = 0; status == STATUS_OK && i < crash.memory.list.count; i++) {
        const struct region *region = &crash.memory.list.items[i];
        FUZZ_REQUIRE(region->address >= end && regions_at(&crash.memory, region->address).size == region->bytes.size);
        end = region->address + region->bytes.size;
        total += region->bytes.size;
    }
    FUZZ_REQUIRE(total <= size && strlen(crash.cause) < sizeof crash.cause);
    crash_free(&crash);
    return 0;
}

/* Both as it stands, and as the bytes that its lines spell. */
static void seed_both_ways(const char *text, const char *alphabet, bool (*decode)(struct log_stream *, const char *))
{
    AUTO_LOG struct serial_log log = {0};
    AUTO_STREAM struct log_stream stream = {0};
    FUZZ_REQUIRE(serial_log_read(&log, (struct span){(const uint8_t *)text, strlen(text)}));
    for (size_t i = 0; i < log.lines.count; i++)
        decode(&stream, log_payload(log.lines.items[i].text, alphabet));
    fuzz_seed(text, strlen(text));
    fuzz_seed(stream.bytes.data, stream.bytes.size);
}

#define ZEROS_48 "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\n"

void fuzz_make_seeds(void)
{
    /* An ELF core with one task and a segment of memory, and then the older list of tasks. */
    seed_both_ways("= CORE DUMP START =\r\neAEAAAIBBQAAAAAAAAAAAAAAAAADAAAA\n"
                   "f0VMRgEBAQAAAAAAAAAAAAQA8wABAAAAAAAAADQAAAAAAAAAAAAAADQAIAACACgA\nAAAAAA==\n"
                   "BAAAAHQAAAAAAAAAAAAAAOAAAADgAAAABgAAAAAAAAA=\nAQAAAFQBAAAAAMg/AADIPwgAAAAIAAAABgAAAAAAAAA=\n"
                   "CAAAAMwAAAABAAAA\nQ09SRQAAAAA=\n" ZEROS_48 ZEROS_48 ZEROS_48 ZEROS_48 "AAAAAAAAAAAAAAAA\n"
                   "AQIDBAUGBwg=\nAAAAAA==\n= CORE DUMP END =\r\n",
                   BASE64_DIGITS, log_stream_add_base64);
    seed_both_ways("uAAAAAIABQABAAAABAAAAAAAAAA=\nAADIPwABxz+QAcc/\nAAAAAA==\n" ZEROS_48 ZEROS_48 ZEROS_48 "AAAAAA==\n",
                   BASE64_DIGITS, log_stream_add_base64);
    seed_both_ways(
        "E: #CD:BEGIN#\nE: #CD:5a4502000300050100000000\nE: #CD:4101002400\n"
        "E: #CD:0000000001000000020000000300000004000000050000000600000007000000\nE: #CD:00000020\n"
        "E: #CD:5401000400\nE: #CD:01020304\n\x1b[1;31mE: #CD:4d01000000002004000020\x1b[0m\nE: #CD:01020304\n"
        "E: #CD:43010000000000\nE: #CD:END#\n",
        HEX_DIGITS, log_stream_add_hex);
    seed_both_ways("63430300\n00000000\n00000000010000000200000003000000\n04000000050000000600000007000000\n"
                   "08000000090000000A0000000B000000\n0C000000\n00000020\nFFFFFFFF0003000000000001\n"
                   "000000200000002003000000\n0000002004000020\n01020304\nEnd of dump\n",
                   HEX_DIGITS, log_stream_add_hex);
    /* The two again from an Xtensa chip, and its panic text. */
    seed_both_ways("eAEAAAIBAAAAAAAAAAAAAAAAAAADAAAA\n"
                   "f0VMRgEBAQAAAAAAAAAAAAQAXgABAAAAAAAAADQAAAAAAAAAAAAAADQAIAACACgA\nAAAAAA==\n"
                   "BAAAAHQAAAAAAAAAAAAAAOAAAADgAAAABgAAAAAAAAA=\nAQAAAMQAAAAAAMg/AADIP2AAAABgAAAABgAAAAAAAAA=\n"
                   "CAAAAMwAAAABAAAA\nQ09SRQAAAAA=\n" ZEROS_48 ZEROS_48 ZEROS_48 ZEROS_48 "AAAAAAAAAAAAAAAA\n"
                   "AQIDBAUGBwg=\nAAAAAA==\n",
                   BASE64_DIGITS, log_stream_add_base64);
    seed_both_ways("uAAAAAIAAAABAAAABAAAAAAAAAA=\nAADIPwABxz+QAcc/\nAAAAAA==\n" ZEROS_48 ZEROS_48 ZEROS_48 "AAAAAA==\n",
                   BASE64_DIGITS, log_stream_add_base64);
    FUZZ_SEED_TEXT("Core  0 register dump:\nPC      : 0x400d0020  PS      : 0x00060830  AR12 : 0x00000000\n"
                   "Backtrace: 0x400d001d:0x3ffb0000 0x400d0100:0x3ffb0020 0x400d0200:0x3ffb0040 |<-CORRUPTED\n");
    FUZZ_SEED_TEXT("CD\1\0\14\0\0\0\0\0\0\0\0\0\0\0ZE\1\0\4\0\5\0\0\0\0\0");
    FUZZ_SEED_TEXT("Guru Meditation Error: Core  0 panic'ed\nCore  0 register dump:\nMEPC    : 0x42000020  S0/FP   : "
                   "0x00000000\nStack memory:\n3fc80000: 0x00000000 0x00000001 0x00000002 0x00000003 0x00000004 "
                   "0x00000005 0x00000006 0x00000007\nELF file SHA256: 7d946a8e8\nRebooting...\n");
}
