#include "base/arena.h"
#include "base/cursor.h"
#include "base/map.h"
#include "base/text.h"
#include "tests/unit/unit.h"

TEST(cursor_failure_sticks)
{
    struct cursor cursor = cursor_make((struct span){(const uint8_t *)"\x01\x02\xe5\x8e\x26\x7f\x09", 7}, true);
    assert_int_equal(cursor_u16(&cursor), 0x0102);
    assert_int_equal(cursor_uleb(&cursor), 624485);
    assert_int_equal(cursor_sleb(&cursor), -1);
    assert_int_equal(cursor_u16(&cursor), 0);
    assert_true(cursor.failed);
    assert_int_equal(cursor_u8(&cursor), 0);
}

TEST(map_keeps_entries_across_removals)
{
    static int values[1000];
    struct map map = {0};
    for (uint64_t key = 0; key < COUNT_OF(values); key++)
        assert_true(map_put(&map, key * 4096, &values[key]));
    for (uint64_t key = 0; key < COUNT_OF(values); key += 3)
        assert_ptr_equal(map_remove(&map, key * 4096), &values[key]);
    for (uint64_t key = 0; key < COUNT_OF(values); key++)
        assert_ptr_equal(map_get(&map, key * 4096), key % 3 ? &values[key] : NULL);
    map_free(&map);
}

TEST(arena_refuses_what_does_not_fit)
{
    _Alignas(16) uint8_t memory[64];
    struct arena arena = {memory, sizeof memory, 0};
    assert_ptr_equal(arena_take(&arena, 1, 1), memory);
    assert_null(arena_take(&arena, SIZE_MAX / 2, 4));
    assert_null(arena_take(&arena, 49, 1));
    assert_ptr_equal(arena_take(&arena, 48, 1), memory + 16);
}

static void assert_escapes(void (*escape)(struct buffer *, const char *), const char *text, const char *expected)
{
    AUTO_BUFFER struct buffer out = {0};
    escape(&out, text);
    assert_string_equal(buffer_string(&out), expected);
}

TEST(foreign_text_stays_text)
{
    assert_escapes(text_escape_terminal, "é\033[2J\xc2\x9b\xff", "é\\x1b[2J\\xc2\\x9b\\xff");
    assert_escapes(text_escape_json, "a\"\\\n\xed\xa0\x80", "a\\\"\\\\\\u000a\uFFFD\uFFFD\uFFFD");
    assert_escapes(text_escape_xml, "f<T>&\001", "f&#60;T&#62;&#38;\uFFFD");
}

TEST(numbers_are_read_as_users_type_them)
{
    uint64_t value;
    assert_true(text_parse_number("0XFf", 10, &value) && value == 255);
    assert_true(text_parse_number("010", 10, &value) && value == 10);
    assert_true(text_parse_number("beef", 16, &value) && value == 0xbeef);
    assert_true(text_parse_number(" \t12\r\n", 10, &value) && value == 12);
    assert_false(text_parse_number("1 2", 10, &value));
    assert_false(text_parse_number(" -1", 10, &value));
    assert_false(text_parse_number("0x", 16, &value));
    assert_false(text_parse_number("10000000000000000", 16, &value));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cursor_failure_sticks),
        cmocka_unit_test(map_keeps_entries_across_removals),
        cmocka_unit_test(arena_refuses_what_does_not_fit),
        cmocka_unit_test(foreign_text_stays_text),
        cmocka_unit_test(numbers_are_read_as_users_type_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
