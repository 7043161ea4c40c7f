/* Lists of generated code. The input is the data of a program whose three registries lie at its start. */
#include "tests/fuzz/fuzz.h"

#include "tests/fuzz/made_up.h"
#include "tests/fuzz/tiny_elf.h"

#include <elf.h>

enum {
    DATA = MADE_UP_BASE + 3 * TINY_ELF_STRIDE,
    CODE = 0x80000, /* outside the program */
};

static const struct unspool_arch *arch_for(size_t size)
{
    return arch_by_name(size % 2 ? "i386" : "x86_64");
}

static int open_program(void *context, const struct unspool_mapping *mapping)
{
    return mapping->path[0] == 'p' ? made_up_file(*(const struct span *)context) : -1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct unspool_arch *arch = arch_for(size);
    AUTO_BUFFER struct buffer file = {0}, symbols = {0};
    tiny_elf_add_symbol(&symbols, arch, 1, STT_OBJECT, DATA, 0);
    tiny_elf_add_symbol(&symbols, arch, 22, STT_OBJECT, DATA + 16, 0);
    tiny_elf_add_symbol(&symbols, arch, 39, STT_OBJECT, DATA + 32, 0);
    const struct tiny_section sections[] = {
        {".symtab", SHT_SYMTAB, 0, PT_NULL, SPAN_OF_BUFFER(symbols)},
        {".strtab", SHT_STRTAB, 0, PT_NULL,
         SPAN_OF_TEXT("\0unspool_jit_registry\0_U_dyn_info_list\0__jit_debug_descriptor\0")},
        {".data", SHT_PROGBITS, SHF_ALLOC, PT_NULL, {data, size}},
    };
    tiny_elf_write(&file, arch, MADE_UP_BASE, sections, COUNT_OF(sections));
    struct span bytes = SPAN_OF_BUFFER(file);
    struct unspool_accessors accessors = {
        .memory = {made_up_read, &bytes}, .open_file = open_program, .context = &bytes};
    struct unspool_space *space;
    FUZZ_REQUIRE(unspool_space_create(arch, &accessors, NULL, &space) == UNSPOOL_OK);
    FUZZ_REQUIRE(unspool_space_add_loaded(space, "program", MADE_UP_BASE) == UNSPOOL_OK);
    for (uint64_t address = CODE; address < CODE + 0x500; address += 0x3f)
        made_up_inquire(space, address);
    FUZZ_REQUIRE(unspool_space_prepare(space) == UNSPOOL_OK);
    unspool_space_destroy(space);
    return 0;
}

void fuzz_make_seeds(void)
{
    const uint64_t words[] = {/* 0: the registries */
                              1, DATA + 56, 0, DATA + 168, 1, 0, DATA + 336,
                              /* 56: a block, its procedures, its description, the instructions and the names */
                              0, 0, CODE, DATA + 120, DATA + 136, DATA + 160, 0x100 | 2ULL << 32, 1 | 8ULL << 32, 0,
                              0x40 | 0x4ffULL << 32, DATA + 152, 0xf810000100020005, 0x080e019008070c, 0x6f777400656e6f,
                              /* 168: a libunwind table, its pair, a CIE and an FDE */
                              0, 0, CODE + 0x100, CODE + 0x200, 0, 4, 0, DATA + 160, DATA, 1, DATA + 256, 288ULL << 32,
                              0x14, 0x08070c1078010001, 0x0190, 0x1c0000002c, CODE + 0x100, 0x100, 0x100e41, 0, 0,
                              /* 336: a GDB entry, whose file follows */
                              0, 0, DATA + 368, 0xe00};
    static const uint8_t text[0x100];
    AUTO_BUFFER struct buffer seed = {0}, object = {0}, symbols = {0};
    tiny_elf_add_symbol(&symbols, arch_for(0), 1, STT_FUNC, CODE + TINY_ELF_STRIDE, 0x80);
    const struct tiny_section sections[] = {
        {".text", SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, PT_NULL, {text, sizeof text}},
        {".symtab", SHT_SYMTAB, 0, PT_NULL, SPAN_OF_BUFFER(symbols)},
        {".strtab", SHT_STRTAB, 0, PT_NULL, SPAN_OF_TEXT("\0hot\0")},
    };
    tiny_elf_write(&object, arch_for(0), CODE, sections, COUNT_OF(sections));
    for (size_t i = 0; i < COUNT_OF(words); i++)
        tiny_elf_add_integer(&seed, 8, words[i]);
    buffer_add(&seed, object.data, object.size);
    while (seed.size < 368 + 0xe00)
        buffer_add_char(&seed, '\0');
    fuzz_seed(seed.data, seed.size);
}
