/* All of DWARF that libdwarf does not read: address tables, range and location lists, location expressions, types, and
 * the shell's expressions. The entries keep a fixed shape, since libdwarf is not hardened, but the input sets their
 * numbers and references. It is also each of those sections, and the target's memory. */
#include "tests/fuzz/fuzz.h"

#include "tests/fuzz/made_up.h"
#include "tests/fuzz/tiny_elf.h"
#include "unwind/values/values.h"

#include <elf.h>
#include <string.h>

enum {
    CHOICES = 24,
    CODE = MADE_UP_BASE + TINY_ELF_STRIDE,
    SECTION_LIMIT = TINY_ELF_STRIDE,
};

/* In order from 1: a unit, a base type, a pointer, a structure, a member, an array, its bounds, a function, a variable,
 * and an inlined call. */
#define ABBREVIATIONS                                                                                  \
    "\1\x11\1\x11\x01\x12\x05\0\0\2\x24\0\x0b\x0b\x3e\x0b\0\0\3\x0f\0\x49\x11\0\0\4\x13\1\x0b\x0b\0\0" \
    "\5\x0d\0\x03\x08\x49\x11\x0d\x0b\x6b\x0b\0\0\6\x01\1\x49\x11\0\0\7\x21\0\x37\x0b\0\0"             \
    "\x08\x2e\1\x03\x08\x11\x01\x12\x05\x40\x17\0\0\x09\x34\0\x03\x08\x49\x11\x02\x17\0\0"             \
    "\x0a\x1d\0\x55\x17\0\0\0"

static void add_bytes(struct buffer *out, const uint8_t *bytes, size_t count)
{
    buffer_add(out, bytes, count);
}

#define ADD(out, ...) add_bytes(out, (const uint8_t[]){__VA_ARGS__}, sizeof(const uint8_t[]){__VA_ARGS__})

static void make_entries(struct buffer *info, size_t word, const uint8_t choice[CHOICES])
{
    bool is_new = choice[1] % 2;
    tiny_elf_add_integer(info, 4, 0);
    if (is_new)
        ADD(info, 5, 0, 1, (uint8_t)word, 0, 0, 0, 0);
    else
        ADD(info, 4, 0, 0, 0, 0, 0, (uint8_t)word);
    ADD(info, 1);
    tiny_elf_add_integer(info, word, CODE);
    ADD(info, 0, 1);
    const uint8_t base = (uint8_t)info->size,
                  types[] = {base, (uint8_t)(base + 3), (uint8_t)(base + 5), (uint8_t)(base + 20)};
    ADD(info, 2, choice[2], choice[3], 3, types[choice[4] % 4]);
    ADD(info, 4, choice[5], 5, 'a', 0, types[choice[6] % 4], choice[7], choice[8], 5, 'b', 0, types[choice[9] % 4], 0,
        choice[10], 0);
    ADD(info, 6, types[choice[11] % 4], 7, choice[12], 0);
    ADD(info, 8, 'f', 0);
    tiny_elf_add_integer(info, word, CODE);
    ADD(info, 0, 1, choice[13], 0, 0, 0);
    ADD(info, 9, 'v', 0, types[choice[14] % 4], 0, 0, 0, 0, 10, choice[15], 0, 0, 0, 0, 0);
    info->data[0] = (char)(info->size - 4);
}

static int open_input(void *context, const struct unspool_mapping *mapping)
{
    return mapping->path[0] == 'i' ? made_up_file(buffer_span(context)) : -1;
}

static void examine(struct unspool_space *space, struct span *memory, const char *expression)
{
    struct unspool_names *names = unspool_names_create(space, UNSPOOL_NAMES_SOURCE);
    FUZZ_REQUIRE(names && !unspool_names_add_call(names, CODE + 4, CODE + 8) && !unspool_names_resolve(names));
    unspool_names_destroy(names);

    struct value_frame frames[2] = {
        {CODE + 4, MADE_UP_BASE + 32, true, true, true, .registers = made_up_registers(unspool_space_arch(space))}};
    frames[1] = frames[0];
    frames[1].has_caller = false;
    struct values_request request = {space, {made_up_read, memory}, 0, frames, COUNT_OF(frames), true, true};
    struct variables variables = {0};
    FUZZ_REQUIRE(values_read(&request, &variables) != STATUS_NO_MEMORY);
    for (size_t i = 0; i < variables.list.count; i++)
        FUZZ_REQUIRE(!variables.list.items[i].value || !strpbrk(variables.list.items[i].value, "\n\r\033"));
    variables_free(&variables);
    struct evaluation evaluation = {0};
    FUZZ_REQUIRE(values_evaluate(&request, expression, &evaluation) || evaluation.text.size > 0);
    buffer_free(&evaluation.text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint8_t text[0x100];
    const struct unspool_arch *arch = size > CHOICES ? made_up_arch(data[0]) : NULL;
    if (!arch || arch->big_endian)
        return 0;
    size_t length = strnlen((const char *)data + CHOICES, size - CHOICES - 1);
    AUTO_BUFFER struct buffer info = {0}, file = {0}, expression = {0};
    buffer_add(&expression, data + CHOICES, length);
    struct span rest = {data + CHOICES + length + 1, MIN(size - CHOICES - length - 1, SECTION_LIMIT)};
    make_entries(&info, arch->address_size, data);
    const struct tiny_section sections[] = {
        {".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, PT_NULL, {text, sizeof text}},
        {".debug_info", SHT_PROGBITS, 0, PT_NULL, SPAN_OF_BUFFER(info)},
        {".debug_abbrev", SHT_PROGBITS, 0, PT_NULL, SPAN_OF_TEXT(ABBREVIATIONS)},
        {data[16] % 2 ? ".debug_aranges" : ".debug_addr", SHT_PROGBITS, 0, PT_NULL, rest},
        {data[1] % 2 ? ".debug_rnglists" : ".debug_ranges", SHT_PROGBITS, 0, PT_NULL, rest},
        {data[1] % 2 ? ".debug_loclists" : ".debug_loc", SHT_PROGBITS, 0, PT_NULL, rest},
    };
    tiny_elf_write(&file, arch, MADE_UP_BASE, sections, COUNT_OF(sections));
    struct unspool_space *space;
    FUZZ_REQUIRE(!unspool_space_create(arch, &(struct unspool_accessors){.open_file = open_input, .context = &file},
                                       NULL, &space));
    if (unspool_space_add_file(space, "input", 0) == UNSPOOL_OK)
        examine(space, &rest, buffer_string(&expression));
    unspool_space_destroy(space);
    return 0;
}

/* DWARF 5, a four-byte int, and a structure with a bit field and a pointer. The byte that follows picks `v`'s type. */
#define TYPES "\0\1\4\5\0\x10\0\3\1\1\x40\0\3\0"
#define SPARE "\0\0\0\0\0\0\0\0\0"

void fuzz_make_seeds(void)
{
    FUZZ_SEED_TEXT(TYPES "\0" SPARE "v * 2 + -1\0\4\0\x20\6\x70\x08\x33\x1e\x9f\x96\0");
    FUZZ_SEED_TEXT(TYPES "\2" SPARE "*(&v.b[0] + 1)\0\4\0\x20\x0b\x50\x93\x08\xa3\1\x55\x9f\x93\x08\x96\x96\0");
    FUZZ_SEED_TEXT("\0\1\4\5\0\2\2\0\2\0\0\3\x5f\xff\3\0\0\0\0v\0\4\0\x20\2\x70\0\0"); /* an array of itself */
    FUZZ_SEED_TEXT(TYPES "\3" SPARE "v[$sp % 3]\0\4\0\x20\2\x9c\x06\0");
}
