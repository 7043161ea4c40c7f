/* These are declared never to return by the C, POSIX and C++ ABI standards, or by the C library's own headers. */
#include "unwind/emulate/engine/noreturn.h"

#include <string.h>

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* libstdc++'s std::__throw_* family, mangled as _ZSt, the name's length and the name. */
static bool is_std_throw(const char *name)
{
    if (!starts_with(name, "_ZSt"))
        return false;
    name += strlen("_ZSt");
    return starts_with(name + strspn(name, "0123456789"), "__throw_");
}

bool noreturn_is_named(const char *name)
{
    static const char names[][28] = {
        "abort",
        "exit",
        "_exit",
        "_Exit",
        "quick_exit",
        "thrd_exit",
        "pthread_exit",
        "longjmp",
        "_longjmp",
        "siglongjmp",
        "__longjmp_chk",
        "err",
        "errx",
        "verr",
        "verrx",
        "__assert",
        "__assert_fail",
        "__assert_perror_fail",
        "__stack_chk_fail",
        "__chk_fail",
        "__fortify_fail",
        "__libc_fatal",
        "__libc_start_main",
        "__pthread_unwind_next",
        "_Unwind_Resume",
        "__cxa_throw",
        "__cxa_rethrow",
        "__cxa_bad_cast",
        "__cxa_bad_typeid",
        "__cxa_call_unexpected",
        "__cxa_call_terminate",
        "__cxa_pure_virtual",
        "__cxa_end_cleanup",
        "_ZSt9terminatev",
        "_ZSt10unexpectedv",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return is_std_throw(name) || starts_with(name, "__cxa_throw_");
}
