/* The sweep and the writers, over a whole ELF file. What they write for a debugger must be an ELF file again. */
#include "tests/fuzz/fuzz.h"

#include "base/cleanup.h"
#include "tests/fuzz/made_up.h"
#include "tests/fuzz/tiny_elf.h"
#include "unwind/synthesis/formats.h"
#include "unwind/synthesis/gaps.h"

#include <elf.h>
#include <fcntl.h>

static int open_input(void *context, const struct unspool_mapping *mapping)
{
    return mapping->path[0] == 'i' ? made_up_file(*(const struct span *)context) : -1;
}

static void check_elf(enum status status, struct buffer *file)
{
    struct image *image = NULL;
    if (status == STATUS_OK)
        FUZZ_REQUIRE(image_adopt(TAKE(file->data, NULL), file->size, &image) == STATUS_OK);
    image_close(image);
    buffer_free(file);
}

static void write_each_format(struct synthesis *synthesis)
{
    AUTO_BUFFER struct buffer file = {0};
    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    struct coverage coverage = synthesis_coverage(synthesis);
    FUZZ_REQUIRE(coverage.tabled + coverage.synthesized <= coverage.code);
    check_elf(write_debug_file(synthesis, &file), &file);
    check_elf(write_companion(synthesis, MADE_UP_BASE, &file), &file);
    check_elf(write_stand_in(synthesis, &file), &file);
    FUZZ_REQUIRE(write_breakpad(synthesis, "input", &file) == STATUS_OK);
    FUZZ_REQUIRE(write_augmented_copy(synthesis, nowhere) != STATUS_NO_MEMORY);
}

static void check_chart(const struct chart *chart)
{
    for (size_t i = 0; i < chart->functions.count; i++) {
        const struct charted_function *function = &chart->functions.items[i];
        FUZZ_REQUIRE(function->change_count > 0 && (i == 0 || function[-1].range.end <= function->range.start));
        for (uint32_t n = 0; n < function->change_count; n++)
            FUZZ_REQUIRE(chart_change_range(chart, function, n).start < chart_change_range(chart, function, n).end);
    }
}

static void examine(const struct unspool_arch *arch, struct unspool_space *space)
{
    struct unspool_module_info info;
    unspool_module_describe(unspool_space_module(space, 0), &info);
    struct unspool_module *module = space_module_at(space, info.start);
    AUTO_SYNTHESIS struct synthesis synthesis = {0};
    if (!module || synthesis_make(space, module, &(struct synthesis_scope){0}, &synthesis) != STATUS_OK ||
        image_header(synthesis.image)->address_size != arch->address_size)
        return;
    module_lacks_tables(space, module);
    check_chart(&synthesis.chart);
    FUZZ_REQUIRE(synthesis_discover(&synthesis) == STATUS_OK);
    write_each_format(&synthesis);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < EI_NIDENT)
        return 0;
    struct span input = {data, size};
    const struct unspool_arch *arch = made_up_arch(data[EI_PAD]);
    struct unspool_accessors accessors = {.open_file = open_input, .context = &input};
    struct unspool_space *space;
    FUZZ_REQUIRE(unspool_space_create(arch, &accessors, NULL, &space) == UNSPOOL_OK);
    if (unspool_space_add_file(space, "input", 0) == UNSPOOL_OK && unspool_space_module(space, 0))
        examine(arch, space);
    unspool_space_destroy(space);
    return 0;
}

/* Random bytes that decode, and an .eh_frame with a personality and one entry. */
static void seed_for(unsigned choice, unsigned short random[3])
{
    static const char frames[] = "\x1c\0\0\0\0\0\0\0\1zPLR\0\1\x78\x10\7\x9b\x10\0\0\0\x1b\x1b\x0c\7\x08\x90\1\0\0"
                                 "\x14\0\0\0\x24\0\0\0\xd8\xfb\xff\xff\x10\0\0\0\4\x20\0\0\0\x41\x0e\x10\0\0\0\0";
    const struct unspool_arch *arch = made_up_arch(choice);
    struct code_point at = {MADE_UP_BASE, arch_code_pointer(arch, 1, 0).mode};
    uint8_t text[160] = {0};
    for (size_t size = 0; size + INSTRUCTION_MAX_LENGTH <= sizeof text;) {
        struct instruction instruction;
        for (size_t i = 0; i < INSTRUCTION_MAX_LENGTH; i++)
            text[size + i] = (uint8_t)nrand48(random);
        if (arch->decode(arch, (struct span){text + size, INSTRUCTION_MAX_LENGTH}, at, &instruction) == STATUS_OK)
            size += instruction.length;
    }
    AUTO_BUFFER struct buffer file = {0}, symbols = {0};
    tiny_elf_add_symbol(&symbols, arch, 1, STT_FUNC, MADE_UP_BASE + TINY_ELF_STRIDE + 0x20, 0x20);
    const struct tiny_section sections[] = {
        {".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, PT_NULL, {text, sizeof text}},
        {".eh_frame", SHT_PROGBITS, SHF_ALLOC, PT_NULL, SPAN_OF_TEXT(frames)},
        {".symtab", SHT_SYMTAB, 0, PT_NULL, SPAN_OF_BUFFER(symbols)},
        {".strtab", SHT_STRTAB, 0, PT_NULL, SPAN_OF_TEXT("\0loop\0")},
    };
    tiny_elf_write(&file, arch, MADE_UP_BASE, sections, COUNT_OF(sections));
    file.data[EI_PAD] = (char)choice;
    fuzz_seed(file.data, file.size);
}

void fuzz_make_seeds(void)
{
    unsigned short random[3] = {1};
    for (unsigned choice = 0; arch_registry[choice]; choice++)
        if (!arch_registry[choice]->big_endian)
            seed_for(choice, random);
}
