/* Whole ELF files, as a local file and as a target's memory. */
#include "tests/fuzz/fuzz.h"

#include "tests/fuzz/made_up.h"
#include "tests/fuzz/tiny_elf.h"

#include <elf.h>

static int open_input(void *context, const struct unspool_mapping *mapping)
{
    return context && mapping->path[0] == 'i' ? made_up_file(*(const struct span *)context) : -1;
}

static void examine(const struct unspool_arch *arch, struct span *memory, struct span *file)
{
    struct unspool_accessors accessors = {
        .memory = {memory ? made_up_read : NULL, memory}, .open_file = open_input, .context = file};
    struct unspool_mapping mapping = {MADE_UP_BASE, MADE_UP_BASE + 0x3000, 0, UNSPOOL_READ | UNSPOOL_EXECUTE, "input"};
    struct unspool_space *space;
    FUZZ_REQUIRE(unspool_space_create(arch, &accessors, NULL, &space) == UNSPOOL_OK);
    if (memory)
        FUZZ_REQUIRE(unspool_space_add_mapping(space, &mapping) == UNSPOOL_OK);
    else
        unspool_space_add_file(space, "input", 0);
    for (uint64_t offset = 0; offset < 0x100; offset += 0x18)
        made_up_inquire(space, MADE_UP_BASE + TINY_ELF_STRIDE + offset);
    FUZZ_REQUIRE(unspool_space_prepare(space) == UNSPOOL_OK);
    unspool_space_destroy(space);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < EI_NIDENT)
        return 0;
    struct span input = {data, size};
    const struct unspool_arch *arch = made_up_arch(data[EI_PAD]);
    examine(arch, &input, &input);
    examine(arch, &input, NULL);
    examine(arch, NULL, &input);
    return 0;
}

static void seed_for(unsigned choice)
{
    static const uint8_t text[0x100];
    const struct unspool_arch *arch = made_up_arch(choice);
    const uint64_t at = MADE_UP_BASE, step = TINY_ELF_STRIDE;
    const uint64_t tags[][2] = {{DT_SYMTAB, at + 2 * step},
                                {DT_STRTAB, at + 3 * step},
                                {DT_STRSZ, 13},
                                {choice % 2 ? DT_HASH : DT_GNU_HASH, at + 4 * step},
                                {DT_JMPREL, at + 4 * step},
                                {DT_PLTRELSZ, 24},
                                {DT_INIT, at + step}};
    AUTO_BUFFER struct buffer file = {0}, symbols = {0}, dynamic = {0};
    tiny_elf_add_symbol(&symbols, arch, 1, STT_FUNC, at + step, 0x40);
    tiny_elf_add_symbol(&symbols, arch, 3, STT_FUNC, at + step, 0x40);
    tiny_elf_add_symbol(&symbols, arch, 8, STT_NOTYPE, at + step + 0x60, 0);
    for (size_t i = 0; i < 2 * COUNT_OF(tags); i++)
        tiny_elf_add_integer(&dynamic, arch->address_size, tags[i / 2][i % 2]);
    const struct tiny_section sections[] = {
        {".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, PT_NULL, {text, sizeof text}},
        {".dynsym", SHT_DYNSYM, SHF_ALLOC, PT_NULL, SPAN_OF_BUFFER(symbols)},
        {".dynstr", SHT_STRTAB, SHF_ALLOC, PT_NULL, SPAN_OF_TEXT("\0__read\0loop\0")},
        {".hash", SHT_HASH, SHF_ALLOC, PT_NULL, SPAN_OF_TEXT("\1\0\0\0\4\0\0\0")},
        {".dynamic", SHT_DYNAMIC, SHF_ALLOC, PT_DYNAMIC, SPAN_OF_BUFFER(dynamic)},
        {".note", SHT_NOTE, SHF_ALLOC, PT_NOTE, SPAN_OF_TEXT("\4\0\0\0\4\0\0\0\3\0\0\0GNU\0abcd")},
        {".zdebug_frame", SHT_PROGBITS, 0, PT_NULL, SPAN_OF_TEXT("ZLIB\0\0\0\0\0\0\0\1\x78\x9c\x63\0\0\0\1\0\1")},
    };
    tiny_elf_write(&file, arch, at, sections, COUNT_OF(sections));
    file.data[EI_PAD] = (char)choice;
    fuzz_seed(file.data, file.size);
}

void fuzz_make_seeds(void)
{
    for (unsigned choice = 0; arch_registry[choice]; choice++)
        if (!arch_registry[choice]->big_endian)
            seed_for(choice);
}
