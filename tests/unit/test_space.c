/* Address spaces: the memory map, how it becomes modules, and which files are believed. The target is this program. */
#include "tests/unit/unit.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/map.h"
#include "base/sorted.h"
#include "unwind/elf/decompress.h"
#include "unwind/modules/files.h"

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unspool.h>
#ifdef HAVE_ZLIB
#include <zlib.h>
#endif

enum {
    CODE = UNSPOOL_READ | UNSPOOL_EXECUTE,
};

#ifdef __x86_64__
__asm__(".pushsection .text\n"
        ".globl __awkward_name, plain_name, sizeless\n"
        ".type __awkward_name, @function; .type plain_name, @function; .type a, @function; .type nested, @function\n"
        "__awkward_name: plain_name: a: .skip 4; inner_label: .skip 4; nested: .skip 4; .skip 4\n"
        ".size __awkward_name, 16; .size plain_name, 16; .size a, 16; .size nested, 4\n"
        ".skip 16\n"
        "sizeless: .skip 8; local_label: .skip 8\n"
        ".popsection");
extern const char plain_name[];
#endif

static struct unspool_space *space;
static struct buffer warnings;
static const char *file_to_give;

static void note_warning(void *context, const char *message)
{
    (void)context;
    buffer_printf(&warnings, "%s\n", message);
}

static int open_given_file(void *context, const struct unspool_mapping *mapping)
{
    (void)context;
    return file_to_give && mapping->start != mapping->end ? open(file_to_give, O_RDONLY) : -1;
}

static int set_up(void **state)
{
    (void)state;
    struct unspool_accessors accessors;
    unspool_self_accessors(&accessors);
    accessors.open_file = open_given_file;
    accessors.warn = note_warning;
    file_to_give = "/proc/self/exe";
    return unspool_space_create(unspool_self_arch(), &accessors,
                                &(struct unspool_space_options){.flags = UNSPOOL_SPACE_ALL_MAPPED}, &space);
}

static int tear_down(void **state)
{
    (void)state;
    unspool_space_destroy(space);
    buffer_free(&warnings);
    warnings = (struct buffer){0};
    return 0;
}

static void add(uint64_t start, uint64_t end, uint64_t offset, unsigned permissions, const char *path)
{
    assert_int_equal(unspool_space_add_mapping(space, &(struct unspool_mapping){start, end, offset, permissions, path}),
                     UNSPOOL_OK);
}

static uint64_t own_bias;

/* Maps the first object, which is this program; only its code if `only_code` points to true. */
static int add_segments(struct dl_phdr_info *info, size_t size, void *only_code)
{
    (void)size;
    own_bias = info->dlpi_addr;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        uint64_t start = own_bias + segment->p_vaddr, skew = start % 4096;
        if (segment->p_type == PT_LOAD && (!*(bool *)only_code || (segment->p_flags & PF_X)))
            add(start - skew, (start + segment->p_filesz + 4095) & ~UINT64_C(4095), segment->p_offset - skew,
                segment->p_flags & PF_X ? CODE : UNSPOOL_READ, "/bin/program (deleted)");
    }
    return 1;
}

static void add_program(bool only_code)
{
    dl_iterate_phdr(add_segments, &only_code);
}

static const char *name_at(uintptr_t address)
{
    struct unspool_symbol symbol;
    return unspool_space_symbol(space, address, &symbol) == UNSPOOL_OK ? symbol.name : "";
}

static void assert_program_is_the_only_module(void)
{
    struct unspool_module_info info;
    unspool_module_describe(unspool_space_module_at(space, (uintptr_t)set_up), &info);
    assert_string_equal(info.path, "/bin/program");
    assert_int_equal(info.load_bias, own_bias);
    assert_non_null(unspool_space_module(space, 0));
    assert_null(unspool_space_module(space, 1));
}

TEST(mappings_replace_and_split_one_another)
{
    struct range range;
    add(0x1000, 0x9000, 0, CODE, NULL);
    uint64_t generation = space_generation(space);
    add(0xa000, 0xb000, 0, CODE, "[anon:jit]");
    assert_int_equal(space_generation(space), generation);
    add(0x3000, 0x4000, 0, UNSPOOL_READ, NULL);
    assert_int_not_equal(space_generation(space), generation);
    assert_int_equal(unspool_space_remove(space, 0x8000, 0xa800), UNSPOOL_OK);
    assert_int_equal(space_code_at(space, 0x3000, NULL), CODE_ABSENT);
    assert_int_equal(space_code_at(space, 0x8000, NULL), CODE_ABSENT);
    const struct range expected[] = {{0x1000, 0x3000}, {0x4000, 0x8000}, {0xa800, 0xb000}};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_int_equal(space_code_at(space, expected[i].end - 1, &range), CODE_PRESENT);
        assert_memory_equal(&range, &expected[i], sizeof range);
    }
    assert_null(unspool_space_module(space, 0));
    assert_int_equal(unspool_space_add_mapping(space, &(struct unspool_mapping){.start = 2, .end = 1}),
                     UNSPOOL_CORRUPT);
}

/* A core lists its memory and then its files, so it replaces many lines of a long map. */
TEST(a_full_map_takes_replacements_but_no_more_lines)
{
    const uint64_t limit = 1 << 20;
    for (uint64_t page = 0; page < 2 * limit; page++)
        add(page % limit << 12, (page % limit + 1) << 12, 0, page < limit ? UNSPOOL_READ : CODE, NULL);
    assert_int_equal(space_code_at(space, 0x5000, NULL), CODE_PRESENT);
    struct unspool_mapping another = {.start = limit << 12, .end = limit << 13};
    assert_int_equal(unspool_space_add_mapping(space, &another), UNSPOOL_OVER_BUDGET);
}

TEST(the_vdso_needs_no_file)
{
    if (getauxval(AT_SYSINFO_EHDR) == 0)
        skip();
    assert_int_equal(unspool_space_add_loaded(space, "[vdso]", getauxval(AT_SYSINFO_EHDR)), UNSPOOL_OK);
    struct module_function function;
    uint64_t next;
    assert_true(module_function_before(unspool_space_module(space, 0), UINT64_MAX / 2, &function, &next));
    assert_string_equal(name_at((uintptr_t)function.pointer), function.name);
    assert_string_equal(buffer_string(&warnings), "");
}

TEST(a_missing_file_leaves_what_memory_shows)
{
    file_to_give = NULL;
    add_program(false);
    assert_program_is_the_only_module();
    struct unspool_module *module = space_module_at(space, (uintptr_t)set_up);
    assert_true(range_holds(module_layout(module)->text, module_layout(module)->entry));
    assert_int_not_equal(module_layout(module)->eh_frame_header.end, 0);
    assert_string_equal(name_at((uintptr_t)set_up), "");
}

#ifdef HAVE_LIBELF

TEST(a_file_mapped_as_data_is_no_module)
{
    add_program(false);
    uint64_t header = getauxval(AT_PHDR) & ~UINT64_C(4095);
    /* A mapping of a whole file is at least as long as what is loaded of it, sanitizers and all. */
    add(header - (64 << 20), header, 0, UNSPOOL_READ, "/bin/program (deleted)");
    assert_program_is_the_only_module();
    assert_null(unspool_space_module_at(space, header - 1));
    assert_string_equal(name_at((uintptr_t)set_up), "set_up");
    assert_string_equal(buffer_string(&warnings), "");
}

TEST(the_calling_process_is_known_by_its_files_where_memory_cannot_be_read)
{
    unspool_space_destroy(space);
    assert_int_equal(unspool_space_create(unspool_self_arch(), NULL, NULL, &space), UNSPOOL_OK);
    assert_int_equal(unspool_self_add_modules(space), UNSPOOL_OK);
    assert_string_equal(name_at((uintptr_t)set_up), "set_up");
}

TEST(spaces_with_one_pool_open_a_file_once)
{
    struct map pool = {0};
    space_share_files(space, &pool);
    add_program(false);
    const struct image *image = module_image(space_module_at(space, (uintptr_t)set_up));
    struct unspool_space *first = space;
    set_up(NULL);
    space_share_files(space, &pool);
    file_to_give = NULL;
    add_program(false);
    assert_ptr_equal(module_image(space_module_at(space, (uintptr_t)set_up)), image);
    unspool_space_destroy(first);
    assert_string_equal(name_at((uintptr_t)set_up), "set_up");
    assert_int_equal(pool.count, 0);
    map_free(&pool);
}

/* A profiler hears of new mappings, but not of those that have gone. */
TEST(new_code_where_a_module_was_is_not_taken_for_it)
{
    const size_t size = 1 << 20;
    uint8_t *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    AUTO_CLOSE int fd = open(file_to_give, O_RDONLY);
    assert_true(read(fd, copy, size) > 0);
    uint64_t start = (uintptr_t)copy, code = start + (uintptr_t)set_up - getauxval(AT_PHDR) / 4096 * 4096;
    uint64_t page = code - code % 4096;
    add(start, page, 0, UNSPOOL_READ, "/lib/closed.so");
    add(page, page + 4096, page - start, CODE, "/lib/closed.so");
    assert_string_equal(name_at((uintptr_t)code), "set_up");
    add(page, page + 4096, 0, CODE, NULL);
    assert_string_equal(name_at((uintptr_t)code), "set_up");
    munmap(copy, size);
    add(page, page + 4096, 0, CODE, NULL);
    assert_null(unspool_space_module_at(space, code));
}

TEST(the_code_mapping_alone_is_enough)
{
    add_program(true);
    assert_program_is_the_only_module();
    assert_string_equal(name_at((uintptr_t)set_up), "set_up");
}

TEST(an_excerpt_of_the_code_has_names_and_claims_nothing_around_it)
{
    add_program(true);
    struct range text;
    assert_int_equal(space_code_at(space, (uintptr_t)unspool_space_create, &text), CODE_PRESENT);
    uintptr_t page = (uintptr_t)unspool_space_create & ~(uintptr_t)4095;
    assert_true(page > text.start);
    uint64_t offset = page - (getauxval(AT_PHDR) & ~UINT64_C(4095));
    uint8_t *zeros = calloc(2, (size_t)offset + 4096);
    assert_true(memory_read(space_memory(space), page, zeros + offset, 4096));
    uintptr_t copy = (uintptr_t)(zeros + offset);
    add(copy, copy + 4096, offset, CODE, "/bin/again");
    add(copy + 4096, copy + 8192, 0, CODE, NULL);
    assert_string_equal(name_at(copy + ((uintptr_t)unspool_space_create - page)), "unspool_space_create");
    assert_null(unspool_space_module_at(space, copy + 4096));
    assert_string_equal(buffer_string(&warnings), "");
    free(zeros);
}

TEST(another_file_is_named_in_a_warning_and_never_used)
{
    file_to_give = "/bin/sh";
    add_program(false);
    struct unspool_module *module = space_module_at(space, (uintptr_t)set_up);
    assert_null(module_image(module));
    assert_int_equal(module_constant_bytes(module, (uintptr_t)set_up, 1).size, 0);
    assert_string_equal(name_at((uintptr_t)set_up), "");
    assert_non_null(strstr(buffer_string(&warnings), "/bin/program does not match the target"));
}

TEST(imports_are_known_by_their_slots)
{
    add_program(false);
    struct unspool_module *module = space_module_at(space, (uintptr_t)set_up);
    const struct module_layout *layout = module_layout(module);
    struct range data = layout->segments[layout->segment_count - 1].range;
    size_t found = 0;
    for (uint64_t slot = data.start; slot < data.end; slot++)
        found += module_import_name(module, slot) && strcmp(module_import_name(module, slot), "getauxval") == 0;
    assert_int_equal(found, 1);
}

/* It asks often enough to get answers both from scans and from the sorted table. */
TEST(symbols_are_chosen_sensibly)
{
#ifdef __x86_64__
    const char *const names[] = {"plain_name", "plain_name", "nested",   "plain_name", "",           "",
                                 "",           "",           "sizeless", "sizeless",   "local_label"};
    add_program(false);
    for (size_t i = 0; i < 5 * COUNT_OF(names); i++)
        assert_string_equal(name_at((uintptr_t)plain_name + i % COUNT_OF(names) * 4), names[i % COUNT_OF(names)]);
    struct unspool_module *module = space_module_at(space, (uintptr_t)plain_name);
    struct module_function function;
    uint64_t next;
    assert_true(module_function_before(module, (uintptr_t)plain_name + 44, &function, &next));
    assert_string_equal(function.name, "sizeless");
    assert_true(module_function_named(module, "a.cold", 1, 0, &function));
    assert_int_equal(function.pointer, (uintptr_t)plain_name);
    assert_false(module_function_named(module, "plain_name", 10, 1, &function));
#endif
}

#endif

TEST(sorting_is_stable)
{
    uint64_t items[500][2];
    for (uint64_t i = 0; i < COUNT_OF(items); i++) {
        items[i][0] = (i * 7919 % 97) * UINT64_C(0x0100000000010001);
        items[i][1] = i;
    }
    assert_true(sort_by_key(items, COUNT_OF(items), sizeof *items));
    for (size_t i = 1; i < COUNT_OF(items); i++)
        assert_true(items[i - 1][0] < items[i][0] || (items[i - 1][0] == items[i][0] && items[i - 1][1] < items[i][1]));
}

#ifdef HAVE_ZLIB
/* The library promises nothing of its output when room runs out, so this shows that ours gives a right start. */
TEST(the_start_of_a_zlib_stream_can_be_had_by_itself)
{
    enum {
        SIZE = 1 << 20,
    };
    AUTO_FREE uint8_t *plain = malloc(SIZE), *packed = malloc(2 * (size_t)SIZE), *start = malloc(SIZE);
    for (uint32_t i = 0; i < SIZE; i++)
        plain[i] = (uint8_t)(i / 100000 % 2 ? hash_u64((uint64_t)i * i) : i / 300);
    for (int level = 0; level <= 6; level += 6) {
        uLongf size = 2 * (uLongf)SIZE;
        assert_int_equal(compress2(packed, &size, plain, SIZE, level), Z_OK);
        for (size_t asked = 1; asked < SIZE; asked += 65521) {
            size_t got = asked;
            assert_int_equal(decompress_zlib((struct span){packed, size}, memset(start, 0xa5, SIZE), SIZE, &got),
                             STATUS_OK);
            assert_in_range(got, asked, SIZE);
            assert_memory_equal(start, plain, got);
        }
    }
}
#endif

#define WITH_SPACE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorting_is_stable),
        WITH_SPACE(mappings_replace_and_split_one_another),
        WITH_SPACE(a_full_map_takes_replacements_but_no_more_lines),
        WITH_SPACE(the_vdso_needs_no_file),
        WITH_SPACE(a_missing_file_leaves_what_memory_shows),
#ifdef HAVE_LIBELF
        WITH_SPACE(a_file_mapped_as_data_is_no_module),
        WITH_SPACE(the_calling_process_is_known_by_its_files_where_memory_cannot_be_read),
        WITH_SPACE(spaces_with_one_pool_open_a_file_once),
        WITH_SPACE(new_code_where_a_module_was_is_not_taken_for_it),
        WITH_SPACE(the_code_mapping_alone_is_enough),
        WITH_SPACE(an_excerpt_of_the_code_has_names_and_claims_nothing_around_it),
        WITH_SPACE(another_file_is_named_in_a_warning_and_never_used),
        WITH_SPACE(imports_are_known_by_their_slots),
        WITH_SPACE(symbols_are_chosen_sensibly),
#endif
#ifdef HAVE_ZLIB
        cmocka_unit_test(the_start_of_a_zlib_stream_can_be_had_by_itself),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
