#include "target/debug/agent/agent.h"
#include "tests/unit/unit.h"

#include <string.h>

enum {
    BASE = 0x1000
};

static size_t read_memory(__attribute__((unused)) void *context, uint64_t address, void *bytes, size_t size)
{
    static const char memory[] = "\xfe\xff\x01\x02text";
    if (address < BASE || address >= BASE + sizeof memory)
        return 0;
    size = MIN(size, (size_t)(BASE + sizeof memory - address));
    memcpy(bytes, memory + (address - BASE), size);
    return size;
}

static bool read_register(__attribute__((unused)) void *context, unsigned number, uint64_t *value)
{
    *value = BASE;
    return number == 7;
}

static const struct agent_target target = {{read_memory, NULL}, read_register, NULL, 8, false, NULL, NULL};

#define CODE(text)                                \
    {                                             \
        (const uint8_t *)(text), sizeof(text) - 1 \
    }

TEST(expressions_give_their_values)
{
    static const struct {
        struct span code;
        int64_t value;
    } cases[] = {
        {CODE("\x22\x07\x22\x09\x03\x27"), -2},                        /* 7 - 9 */
        {CODE("\x26\x00\x07\x18\x16\x10\x27"), -2},                    /* *(short *)$7 */
        {CODE("\x26\x00\x07\x19\x2a\x18\x27"), 0x01fffe},              /* low 24 bits of an int */
        {CODE("\x22\xf9\x16\x08\x22\x02\x05\x27"), -3},                /* -7 / 2 */
        {CODE("\x22\xf9\x16\x08\x22\x02\x07\x27"), -1},                /* -7 % 2 */
        {CODE("\x22\x01\x22\x3f\x09\x22\x00\x12\x05\x27"), INT64_MIN}, /* INT64_MIN / -1 */
        {CODE("\x22\x00\x12\x22\xff\x0a\x27"), -1},                    /* -1 >> 255 */
        {CODE("\x22\x00\x12\x22\x01\x14\x27"), 1},                     /* -1 < 1 */
        {CODE("\x22\x00\x12\x22\x01\x15\x27"), 0},                     /* the same, unsigned */
        {CODE("\x22\x01\x20\x00\x08\x22\x05\x27\x22\x06\x27"), 6},     /* 1 ? 6 : 5 */
        {CODE("\x22\x01\x22\x02\x22\x03\x33\x32\x02\x27"), 3},         /* rot puts the top at the bottom */
        {CODE("\x22\x01\x22\x02\x22\x03\x33\x27"), 2},
        {CODE("\x22\x01\x22\x02\x2b\x28\x29\x27"), 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t value;
        assert_int_equal(agent_evaluate(cases[i].code, &target, &value), STATUS_OK);
        assert_int_equal(value, cases[i].value);
    }
}

TEST(bad_expressions_say_why)
{
    static const struct {
        struct span code;
        enum status status;
    } cases[] = {
        {CODE(""), STATUS_CORRUPT},
        {CODE("\x27"), STATUS_CORRUPT},
        {CODE("\x22\x01\x02\x27"), STATUS_CORRUPT},
        {CODE("\x22\x01\x22\x00\x06\x27"), STATUS_CORRUPT},
        {CODE("\x22\x01\x32\x01\x27"), STATUS_CORRUPT},
        {CODE("\x21\xff\xff"), STATUS_CORRUPT},
        {CODE("\x25\x01"), STATUS_CORRUPT},
        {CODE("\x21\x00\x00"), STATUS_OVER_BUDGET},
        {CODE("\x22\x01\x21\x00\x00"), STATUS_OVER_BUDGET},
        {CODE("\x22\x00\x17\x27"), STATUS_UNREADABLE},
        {CODE("\x26\x00\x08\x27"), STATUS_UNREADABLE},
        {CODE("\x01\x27"), STATUS_UNSUPPORTED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(agent_evaluate(cases[i].code, &target, &(uint64_t){0}), cases[i].status);
}

/* Prints with the arguments 0x1004, -2 and 'A'. */
static enum status print(const char *format, struct buffer *output)
{
    static const char start[] = "\x22\x41\x22\xfe\x16\x08\x23\x10\x04\x22\x00\x22\x00\x34\x03\x00";
    AUTO_BUFFER struct buffer code = {0};
    buffer_add(&code, start, sizeof start - 1);
    buffer_printf(&code, "%c%s%c\x27", (int)strlen(format) + 1, format, 0);
    struct agent_target printing = target;
    printing.output = output;
    return agent_evaluate((struct span){(uint8_t *)code.data, code.size}, &printing, NULL);
}

TEST(printf_formats_as_c_does)
{
    AUTO_BUFFER struct buffer output = {0};
    assert_int_equal(print("%-6.3s|%04d|%c%%\\n", &output), STATUS_OK);
    assert_int_equal(print("%p %#hhx %lu\\041", &output), STATUS_OK);
    assert_string_equal(output.data, "tex   |-002|A%\n0x1004 0xfe 65!");
    assert_int_equal(print("%n", &output), STATUS_UNSUPPORTED);
    assert_int_equal(print("%d%s", &output), STATUS_UNREADABLE);
    assert_int_equal(print("%d%d%d%d", &output), STATUS_CORRUPT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_give_their_values),
        cmocka_unit_test(bad_expressions_say_why),
        cmocka_unit_test(printf_formats_as_c_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
