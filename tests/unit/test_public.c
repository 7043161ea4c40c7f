/* The small public functions: registers and demangling. */
#include "tests/unit/unit.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/cursor.h"

#include <unspool.h>

static uint64_t value_of(const struct unspool_arch *arch, const struct unspool_registers *registers, const char *name)
{
    int number = unspool_register_number(arch, name);
    assert_true(number >= 0 && (registers->known & BIT(number)));
    return registers->value[number];
}

TEST(registers_are_set_by_name)
{
    const struct unspool_arch *arch = unspool_arch_by_name("ARM");
    struct unspool_registers registers = {0};
    assert_false(unspool_registers_set(arch, &registers, "d0", 1));
    assert_int_equal(registers.known, 0);
    assert_true(unspool_registers_set(arch, &registers, "LR", 0xffffffff80001234));
    assert_int_equal(value_of(arch, &registers, "lr"), 0x80001234);
}

TEST(registers_come_from_a_register_set_in_the_targets_byte_order)
{
    const struct unspool_arch *arch = unspool_arch_by_name("ppc64");
    uint8_t set[48][8];
    for (size_t i = 0; i < COUNT_OF(set); i++)
        bytes_store(set[i], 8, true, 100 + i);
    struct unspool_registers registers;
    unspool_registers_from_regset(arch, &registers, set, sizeof set);
    assert_int_equal(value_of(arch, &registers, "sp"), 101);
    assert_int_equal(value_of(arch, &registers, "pc"), 132);
    assert_int_equal(value_of(arch, &registers, "lr"), 136);
    unspool_registers_from_regset(arch, &registers, set, 8);
    assert_int_equal(registers.known, 1);
}

#ifdef HAVE_LIBIBERTY

static void assert_demangles(const char *name, const char *expected)
{
    AUTO_FREE char *readable = unspool_demangle(name);
    assert_string_equal(readable ? readable : "(none)", expected);
}

TEST(a_version_or_stub_keeps_its_suffix)
{
    assert_demangles("_Znwm@plt", "operator new(unsigned long)@plt");
    assert_demangles("_ZNSt6thread4joinEv@@GLIBCXX_3.4.11", "std::thread::join()@@GLIBCXX_3.4.11");
    assert_demangles("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write");
    assert_demangles("_Rubbish", "(none)");
    assert_demangles("read@plt", "(none)");
}

/* Each parameter is a pair of the one before it. */
TEST(a_name_that_stands_for_gigabytes_is_left_mangled)
{
    AUTO_BUFFER struct buffer name = {0};
    buffer_add_string(&name, "_Z1f1PIiiES_IS0_S0_E");
    assert_demangles(name.data, "f(P<int, int>, P<P<int, int>, P<int, int> >)");
    for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
        buffer_printf(&name, "S_IS%c_S%c_E", *digit, *digit);
    assert_demangles(name.data, "(none)");
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(registers_are_set_by_name),
        cmocka_unit_test(registers_come_from_a_register_set_in_the_targets_byte_order),
#ifdef HAVE_LIBIBERTY
        cmocka_unit_test(a_version_or_stub_keeps_its_suffix),
        cmocka_unit_test(a_name_that_stands_for_gigabytes_is_left_mangled),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
