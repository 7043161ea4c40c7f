#include "tests/unit/unit.h"

#include "base/text.h"
#include "cli/output/shorten.h"

#include <string.h>

static void assert_shortened(const char *name, size_t width, const char *expected)
{
    AUTO_BUFFER struct buffer out = {0};
    shorten_function(&out, name, width);
    assert_string_equal(buffer_string(&out), expected);
}

TEST(the_innermost_lists_go_first)
{
    static const char name[] = "ns::map<int, std::less<long int> >::at(std::pair<int, int> const&) const";
    assert_shortened(name, strlen(name), name);
    assert_shortened(name, 70, "ns::map<int, std::less<...> >::at(std::pair<...> const&) const");
    assert_shortened(name, 50, "ns::map<...>::at(std::pair<...> const&) const");
    assert_shortened(name, 30, "ns::map<...>::at(...) const");
    assert_shortened(name, 20, "ns::map::at");
    assert_shortened("std::enable_if<true, bool>::type std::call<long int>(long int)", 20, "std::call");
    assert_int_equal(function_outline_width(name), strlen("ns::map<...>::at(...) const"));
}

TEST(brackets_that_are_part_of_a_name_stay)
{
    static const char *const names[][2] = {
        {"(anonymous namespace)::run(char const*)", "(anonymous namespace)::run(...)"},
        {"a::operator<<(std::ostream&)", "a::operator<<(...)"},
        {"f<long int>::operator()(long int)", "f<...>::operator()(...)"},
        {"p<long int>::operator->()", "p<...>::operator->()"},
        {"<alloc::vec::Vec<T, A> as Drop>::drop", "<alloc::vec::Vec<...> as Drop>::drop"},
        {"call<fn() -> u32, ()>", "call<...>"},
        {"net/http.(*conn).serve", "net/http.(*conn).serve"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_shortened(names[i][0], strlen(names[i][1]), names[i][1]);
}

TEST(any_text_fits_any_width_and_stays_utf8)
{
    static const char *const names[] = {"a_rather_long_name_with_no_lists",
                                        "\u4e2d\u6587\u00e9<\u4e2d\u6587>(\u00e9\u00e9\u00e9\u00e9)",
                                        ")>>)(<<(<unbalanced", "operator"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        for (size_t width = 3; width < 40; width++) {
            AUTO_BUFFER struct buffer out = {0}, escaped = {0};
            shorten_function(&out, names[i], width);
            assert_in_range(visible_width(out.data), 1, width);
            text_escape_terminal(&escaped, out.data);
            assert_string_equal(escaped.data, out.data);
        }
    }
    assert_shortened(names[0], 15, "a_ra...no_lists");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_innermost_lists_go_first),
        cmocka_unit_test(brackets_that_are_part_of_a_name_stay),
        cmocka_unit_test(any_text_fits_any_width_and_stays_utf8),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
