/* Unwind tables: .eh_frame with and without its header, .debug_frame, EXIDX and SFrame. The first byte picks the kind,
 * and whether it is read from a file or from memory; the rest is the section. */
#include "tests/fuzz/fuzz.h"

#include "tests/fuzz/made_up.h"
#include "tests/fuzz/tiny_elf.h"

#include <elf.h>

static const struct {
    const char *cpu;
    const char *name;
    uint32_t segment_type;
} kinds[] = {
    {"x86_64", ".eh_frame_hdr", PT_GNU_EH_FRAME}, {"x86_64", ".eh_frame", PT_NULL},  {"i386", ".debug_frame", PT_NULL},
    {"arm", ".ARM.exidx", PT_ARM_EXIDX},          {"aarch64", ".eh_frame", PT_NULL}, {"x86_64", ".sframe", 0x6474e554},
    {"aarch64", ".sframe", 0x6474e554},
};

static int open_input(void *context, const struct unspool_mapping *mapping)
{
    (void)mapping;
    return context ? made_up_file(*(const struct span *)context) : -1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint8_t text[0x100];
    if (size == 0)
        return 0;
    size_t kind = (data[0] & 0x7fU) % COUNT_OF(kinds);
    const struct unspool_arch *arch = arch_by_name(kinds[kind].cpu);
    const struct tiny_section sections[] = {
        {".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, PT_NULL, {text, sizeof text}},
        {kinds[kind].name, SHT_PROGBITS, SHF_ALLOC, kinds[kind].segment_type, {data + 1, size - 1}},
    };
    AUTO_BUFFER struct buffer file = {0};
    tiny_elf_write(&file, arch, MADE_UP_BASE, sections, COUNT_OF(sections));
    struct span bytes = SPAN_OF_BUFFER(file);
    struct unspool_accessors accessors = {
        .memory = {made_up_read, &bytes}, .open_file = open_input, .context = data[0] & 0x80 ? NULL : &bytes};
    struct unspool_space *space;
    FUZZ_REQUIRE(unspool_space_create(arch, &accessors, NULL, &space) == UNSPOOL_OK);
    FUZZ_REQUIRE(unspool_space_add_loaded(space, "input", MADE_UP_BASE) == UNSPOOL_OK);
    for (uint64_t offset = 0; offset < sizeof text; offset += offset / 2 + 1)
        made_up_inquire(space, MADE_UP_BASE + TINY_ELF_STRIDE + offset);
    unspool_space_destroy(space);
    return 0;
}

/* The table is at 0x10800, and the function at 0x10400. */
#define CIE "\x14\0\0\0\0\0\0\0\1zR\0\1\x78\x10\1\x03\x0c\7\x08\x90\1\0\0"
#define PROGRAM "\x41\x0e\x10\x86\2\x43\x0d\6\x0a\x50\x0f\3\x76\x78\6\x10\3\3\x77\x08\6\x41\x0b"
#define FDE "\x24\0\0\0\x1c\0\0\0\0\4\1\0\x80\0\0\0\0" PROGRAM
#define HEADER "\1\3\3\3\x14\x08\1\0\1\0\0\0\0\4\1\0\x2c\x08\1\0"
#define EXIDX "\0\xfc\xff\x7f\xb0\xab\2\x80\x18\xfc\xff\x7f\x0c\0\0\0\x50\xfc\xff\x7f\1\0\0\0\7\xb1\1\x81\xb0\0\x84\x97"
#define SFRAME_HEADER(version, return_offset, rows) \
    "\xe2\xde" version "\1\3\0" return_offset "\0\1\0\0\0\2\0\0\0\x20\0\0\0\0\0\0\0" rows "\0\0\0"
#define SFRAME_FUNCTION "\0\xfc\xff\xff\x80\0\0\0\0\0\0\0\2\0\0\0\0"
#define SFRAME_ROWS "\0\3\x08\4\6\x10\xf8\xf0"
#define SFRAME_FLEXIBLE                                \
    "\0\xfc\xff\xff\xff\xff\xff\xff\x80\0\0\0\0\0\0\0" \
    "\2\0\0\1\0"                                       \
    "\0\4\x39\x08\4\x0a\x33\xf8\0\x33\0"

void fuzz_make_seeds(void)
{
    FUZZ_SEED_TEXT("\x00" HEADER CIE FDE);
    FUZZ_SEED_TEXT("\x80" HEADER CIE FDE);
    FUZZ_SEED_TEXT("\x01" CIE FDE);
    FUZZ_SEED_TEXT(
        "\x02\x0c\0\0\0\xff\xff\xff\xff\1\0\1\x7c\x08\x0c\4\4\x25\0\0\0\0\0\0\0\0\4\1\0\x80\0\0\0\x88\1" PROGRAM);
    FUZZ_SEED_TEXT("\x03" EXIDX);
    FUZZ_SEED_TEXT("\x83" EXIDX);
    FUZZ_SEED_TEXT("\x04" CIE FDE);
    FUZZ_SEED_TEXT("\x05" SFRAME_HEADER("\1", "\xf8", "\x11") SFRAME_FUNCTION SFRAME_ROWS);
    FUZZ_SEED_TEXT("\x86" SFRAME_HEADER("\2", "\0", "\x14") SFRAME_FUNCTION "\0\0\0" SFRAME_ROWS);
    FUZZ_SEED_TEXT("\x05" SFRAME_HEADER("\3", "\xf8", "\x10") SFRAME_FLEXIBLE);
}
