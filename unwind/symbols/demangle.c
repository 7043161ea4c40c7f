#include <unspool/names.h>

#include <stdlib.h>
#include <string.h>

#ifdef HAVE_LIBIBERTY
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

char *unspool_demangle(const char *name)
{
    if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
        return NULL;
    /* A legacy Rust name is also a valid C++ one, so Rust goes first. */
    char *readable = rust_demangle(name, 0);
    return readable ? readable : cplus_demangle_v3(name, DMGL_PARAMS | DMGL_ANSI);
}
#else
char *unspool_demangle(const char *name)
{
    (void)name;
    return NULL;
}
#endif
