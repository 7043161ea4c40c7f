/* Each call frame instruction and expression operation, and tables that are broken. */
#include "tests/unit/unit.h"

#include "base/buffer.h"
#include "unwind/tables/cfi.h"

#include <string.h>

#define BYTES(...) ((struct span){(const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})})

enum {
    START = 0x1000,
    SIZE = 0x20000,
    RBX = 3, /* the same for DWARF and for us */
    SP = 4,
    BP = 5,
};

static struct row row;
static struct table_extent extent;

static void add_entry(struct buffer *section, struct span head, struct span instructions)
{
    bytes_store(buffer_extend(section, 4), 4, false, head.size + instructions.size);
    buffer_add(section, head.data, head.size);
    buffer_add(section, instructions.data, instructions.size);
}

/* Runs a .debug_frame with one CIE, whose data alignment is -8, and one FDE for SIZE bytes at START. */
static enum status run_with(const char *cpu, struct span cie, struct span instructions, uint64_t offset)
{
    static uint8_t memory[1 << 16] __attribute__((aligned(16)));
    struct arena scratch = {memory, sizeof memory, 0};
    struct table_query query = {.arch = arch_by_name(cpu), .scratch = &scratch, .address = START + offset};
    AUTO_BUFFER struct buffer bytes = {0};
    add_entry(&bytes, BYTES(0xff, 0xff, 0xff, 0xff), cie);
    uint64_t fde_offset = bytes.size, next;
    add_entry(&bytes, BYTES(0, 0, 0, 0, 0, 0x10, 0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0), instructions);
    struct cfi_section section = {
        .bytes = {(const uint8_t *)bytes.data, bytes.size}, .size = bytes.size, .is_debug_frame = true};
    struct fde fde = {0};
    TRY(cfi_read_fde(&query, &section, fde_offset, &fde, &next));
    return cfi_run(&query, &fde, &row, &extent);
}

static enum status run(struct span instructions, uint64_t offset)
{
    return run_with("x86_64", BYTES(1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1), instructions, offset);
}

static void assert_rule(struct rule actual, struct rule expected)
{
    assert_memory_equal(&actual, &expected, sizeof actual);
}

TEST(keil_is_read_only_where_it_says_that_it_keeps_to_the_standard)
{
    assert_int_equal(run_with("x86_64", BYTES(3, 'a', 'r', 'm', 'c', 'c', '+', 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1),
                              BYTES(0x0e, 24), 0),
                     STATUS_OK);
    assert_rule(row.cfa, rule_value(SP, 24));
    assert_int_equal(
        run_with("x86_64", BYTES(3, 'a', 'r', 'm', 'c', 'c', 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1), BYTES(0x0e, 24), 0),
        STATUS_UNSUPPORTED);
}

TEST(each_way_to_describe_a_register)
{
    const struct {
        struct span instructions;
        struct rule rule;
    } cases[] = {
        {BYTES(0x80 | RBX, 2), rule_saved(BASE_CFA, -16)},
        {BYTES(0x05, RBX, 3), rule_saved(BASE_CFA, -24)},
        {BYTES(0x11, RBX, 0x7f), rule_saved(BASE_CFA, 8)},
        {BYTES(0x2f, RBX, 2), rule_saved(BASE_CFA, 16)},
        {BYTES(0x14, RBX, 1), rule_value(BASE_CFA, -8)},
        {BYTES(0x15, RBX, 0x7e), rule_value(BASE_CFA, 16)},
        {BYTES(0x09, RBX, 6), rule_value(BP, 0)},
        {BYTES(0x08, RBX), rule_value(RBX, 0)},
        {BYTES(0x07, RBX), {.kind = RULE_UNDEFINED}},
        {BYTES(0x09, RBX, 17), {.kind = RULE_UNDEFINED}}, /* in xmm0 */
        {BYTES(0x10, RBX, 2, 0x76, 0x70), rule_saved(BP, -16)},
        {BYTES(0x16, RBX, 2, 0x76, 8), rule_value(BP, 8)},
        {BYTES(0x16, RBX, 5, 0x77, 8, 0x06, 0x23, 4), {RULE_SAVED, SP, 4, 8}},
        {BYTES(0x10, RBX, 3, 0x77, 8, 0x06), {RULE_SAVED_EXPRESSION, REGISTER_NONE, 3, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(run(cases[i].instructions, 0), STATUS_OK);
        assert_int_equal(row.described, BIT(RBX));
        assert_rule(row.rules[RBX], cases[i].rule);
        assert_rule(row.return_address, rule_saved(BASE_CFA, -8));
    }
    assert_memory_equal(row.expressions, "\x77\x08\x06", 3);
}

TEST(each_way_to_define_the_cfa)
{
    const struct {
        struct span instructions;
        struct rule rule;
    } cases[] = {
        {BYTES(0x00, 0x2e, 0x10), rule_value(SP, 8)},
        {BYTES(0x0c, 6, 16), rule_value(BP, 16)},
        {BYTES(0x0d, 6), rule_value(BP, 8)},
        {BYTES(0x0e, 0x80, 1), rule_value(SP, 128)},
        {BYTES(0x12, 6, 0x7c), rule_value(BP, 32)},
        {BYTES(0x13, 0x7d), rule_value(SP, 24)},
        {BYTES(0x0f, 3, 0x76, 0x78, 0x06), rule_saved(BP, -8)},
        {BYTES(0x0f, 3, 0x76, 0x78, 0x06, 0x0d, 7), rule_value(SP, 8)},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(run(cases[i].instructions, 0), STATUS_OK);
        assert_rule(row.cfa, cases[i].rule);
    }
}

TEST(each_way_to_advance)
{
    struct span instructions = BYTES(0x41, 0x0e, 1, 0x02, 0x80, 0x0e, 2, 0x03, 0, 1, 0x0e, 3, 0x04, 0, 0, 1, 0, 0x0e, 4,
                                     0x1d, 1, 0, 0, 0, 0, 0, 0, 0, 0x0e, 5, 0x01, 0, 0, 2, 0, 0, 0, 0, 0, 0x0e, 6);
    const uint64_t starts[] = {0, 1, 0x81, 0x181, 0x10181, 0x10182, 0x20000 - START, SIZE};
    for (int i = 1; i < 7; i++) {
        assert_int_equal(run(instructions, starts[i + 1] - 1), STATUS_OK);
        assert_int_equal(row.cfa.offset, i);
        assert_int_equal(extent.row.start, START + starts[i]);
        assert_int_equal(extent.row.end, START + starts[i + 1]);
    }
}

TEST(restoring_rules_and_states)
{
    assert_int_equal(run(BYTES(0x80 | RBX, 2, 0x07, 16, 0xc0 | RBX, 0x06, 16), 0), STATUS_OK);
    assert_int_equal(row.described, 0);
    assert_rule(row.return_address, rule_saved(BASE_CFA, -8));
    assert_int_equal(run(BYTES(0x0e, 32, 0x0a, 0x0e, 48, 0x0a, 0x0b, 0x80 | RBX, 2, 0x0b), 0), STATUS_OK);
    assert_int_equal(row.described, 0);
    assert_rule(row.cfa, rule_value(SP, 32));
}

TEST(only_an_undefined_return_address_is_a_root)
{
    assert_int_equal(run(BYTES(0x07, 16), 0), STATUS_OK);
    assert_int_equal(row.return_address.kind, RULE_UNDEFINED);
    assert_int_equal(run(BYTES(0x09, 16, 17), 0), STATUS_UNSUPPORTED);
    assert_int_equal(run_with("x86_64", BYTES(1, 0, 1, 0x78, 16, 0x0c, 7, 8), BYTES(0), 0), STATUS_UNSUPPORTED);
}

TEST(signal_frames_and_signed_return_addresses)
{
    struct span signal_cie = BYTES(1, 'z', 'S', 0, 1, 0x78, 16, 0, 0x0c, 7, 8, 0x90, 1);
    assert_int_equal(run_with("x86_64", signal_cie, BYTES(0), 0), STATUS_OK);
    assert_int_equal(row.flags, ROW_SIGNAL_FRAME);

    struct span cie = BYTES(4, 0, 8, 0, 4, 0x78, 30, 0x0c, 31, 0);
    for (uint64_t offset = 0; offset < 12; offset += 4) {
        assert_int_equal(run_with("aarch64", cie, BYTES(0x41, 0x2d, 0x41, 0x2d), offset), STATUS_OK);
        assert_int_equal(row.flags, offset == 4 ? ROW_SIGNED_RETURN : 0);
        assert_rule(row.return_address, rule_value(arch_by_name("aarch64")->link, 0));
    }
    assert_int_equal(run(BYTES(0x2d), 0), STATUS_UNSUPPORTED);
}

TEST(broken_instructions_are_refused)
{
    uint8_t nested[CFI_STATE_LIMIT + 1];
    memset(nested, 0x0a, sizeof nested);
    assert_int_equal(run((struct span){nested, sizeof nested - 1}, 0), STATUS_OK);
    assert_int_equal(run((struct span){nested, sizeof nested}, 0), STATUS_OVER_BUDGET);
    assert_int_equal(run(BYTES(0x0b), 0), STATUS_CORRUPT);
    assert_int_equal(run(BYTES(0x3f), 0), STATUS_CORRUPT);
    assert_int_equal(run(BYTES(0x0c, 7), 0), STATUS_CORRUPT);
    assert_int_equal(run(BYTES(0x0f, 9, 0x77), 0), STATUS_CORRUPT);
    assert_int_equal(run(BYTES(0x01, 0, 0, 0, 0, 0, 0, 0, 0), 0), STATUS_CORRUPT);
    assert_int_equal(run(BYTES(0x0e, 0x80, 0x80, 0x80, 0x80, 0x10), 0), STATUS_UNSUPPORTED);
    assert_int_equal(run_with("x86_64", BYTES(2, 0, 1, 0x78, 16), BYTES(0), 0), STATUS_UNSUPPORTED);
}

static size_t read_counting_bytes(void *context, uint64_t address, void *buffer, size_t size)
{
    (void)context;
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)buffer)[i] = (uint8_t)(address + i);
    return address < 0x1000 ? size : 0;
}

static enum status evaluate(const char *cpu, struct span expression, uint64_t *result)
{
    struct unspool_registers registers = {0};
    registers_set(&registers, RBX, 100);
    const uint64_t cfa = 0x500;
    const struct unspool_memory memory = {read_counting_bytes, NULL};
    return cfi_evaluate(arch_by_name(cpu), expression, &registers, &memory, &cfa, result);
}

TEST(each_expression_operation)
{
    const struct {
        struct span expression;
        int64_t result;
    } cases[] = {
        {BYTES(0x96), 0x500},
        {BYTES(0x03, 1, 2, 0, 0, 0, 0, 0, 0), 0x201},
        {BYTES(0x08, 0xff), 255},
        {BYTES(0x09, 0xff), -1},
        {BYTES(0x0b, 0, 0x80), -32768},
        {BYTES(0x0c, 0, 0, 0, 0x80), 0x80000000},
        {BYTES(0x10, 0x80, 1), 128},
        {BYTES(0x11, 0x7e), -2},
        {BYTES(0x31, 0x12, 0x22), 2},
        {BYTES(0x31, 0x32, 0x13), 1},
        {BYTES(0x31, 0x32, 0x14), 1},
        {BYTES(0x31, 0x32, 0x15, 2), 0x500},
        {BYTES(0x31, 0x33, 0x16, 0x1c), 2},
        {BYTES(0x31, 0x32, 0x34, 0x17), 2},
        {BYTES(0x31, 0x32, 0x34, 0x17, 0x13, 0x13), 4},
        {BYTES(0x09, 0xfb, 0x19), 5},
        {BYTES(0x36, 0x33, 0x1a), 2},
        {BYTES(0x09, 0xf9, 0x32, 0x1b), -3},
        {BYTES(0x37, 0x34, 0x1d), 3},
        {BYTES(0x37, 0x34, 0x1e), 28},
        {BYTES(0x37, 0x1f), -7},
        {BYTES(0x37, 0x20), -8},
        {BYTES(0x36, 0x33, 0x21), 7},
        {BYTES(0x36, 0x33, 0x27), 5},
        {BYTES(0x23, 0x10), 0x510},
        {BYTES(0x31, 0x34, 0x24), 16},
        {BYTES(0x31, 0x08, 64, 0x24), 0},
        {BYTES(0x09, 0xff, 0x08, 60, 0x25), 15},
        {BYTES(0x09, 0xf0, 0x32, 0x26), -4},
        {BYTES(0x31, 0x31, 0x29), 1},
        {BYTES(0x09, 0xff, 0x31, 0x2a), 0},
        {BYTES(0x31, 0x09, 0xff, 0x2b), 1},
        {BYTES(0x31, 0x31, 0x2c), 1},
        {BYTES(0x31, 0x31, 0x2d), 0},
        {BYTES(0x31, 0x32, 0x2e), 1},
        {BYTES(0x2f, 1, 0, 0x31), 0x500},
        {BYTES(0x30, 0x28, 1, 0, 0x31), 1},
        {BYTES(0x35, 0x31, 0x1c, 0x12, 0x28, 0xfa, 0xff), 0},
        {BYTES(0x53), 100},
        {BYTES(0x73, 0x7f), 99},
        {BYTES(0x92, RBX, 2), 102},
        {BYTES(0x06), 0x0706050403020100},
        {BYTES(0x33, 0x94, 2), 0x0403},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t result;
        assert_int_equal(evaluate("x86_64", cases[i].expression, &result), STATUS_OK);
        assert_int_equal(result, cases[i].result);
    }
}

TEST(expressions_follow_the_cpu)
{
    uint64_t result;
    assert_int_equal(evaluate("i386", BYTES(0x09, 0xff, 0x4c, 0x25), &result), STATUS_OK);
    assert_int_equal(result, 15);
    assert_int_equal(evaluate("mips", BYTES(0x06), &result), STATUS_OK);
    assert_int_equal(result, 0x00010203);
}

TEST(expressions_fail_for_a_reason)
{
    const struct {
        struct span expression;
        enum status status;
    } cases[] = {
        {BYTES(0x76, 0), STATUS_ABSENT},
        {BYTES(0x12, 0x1e, 0x06), STATUS_UNREADABLE},
        {BYTES(0x30, 0x1b), STATUS_CORRUPT},
        {BYTES(0x22), STATUS_CORRUPT},
        {BYTES(0x17), STATUS_CORRUPT},
        {BYTES(0x0a, 1), STATUS_CORRUPT},
        {BYTES(0x94, 9), STATUS_CORRUPT},
        {BYTES(0x2f, 9, 0), STATUS_CORRUPT},
        {BYTES(0x2f, 0xfd, 0xff), STATUS_OVER_BUDGET},
        {BYTES(0x12, 0x2f, 0xfc, 0xff), STATUS_OVER_BUDGET},
        {BYTES(0x9c), STATUS_UNSUPPORTED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t result;
        assert_int_equal(evaluate("x86_64", cases[i].expression, &result), cases[i].status);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keil_is_read_only_where_it_says_that_it_keeps_to_the_standard),
        cmocka_unit_test(each_way_to_describe_a_register),
        cmocka_unit_test(each_way_to_define_the_cfa),
        cmocka_unit_test(each_way_to_advance),
        cmocka_unit_test(restoring_rules_and_states),
        cmocka_unit_test(only_an_undefined_return_address_is_a_root),
        cmocka_unit_test(signal_frames_and_signed_return_addresses),
        cmocka_unit_test(broken_instructions_are_refused),
        cmocka_unit_test(each_expression_operation),
        cmocka_unit_test(expressions_follow_the_cpu),
        cmocka_unit_test(expressions_fail_for_a_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
