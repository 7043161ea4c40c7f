/* The dynamic loader: opening, searching and closing a library. */
#include "workload.h"

#include <dlfcn.h>

int exercise_loader(void)
{
    void *library = dlopen("libresolv.so.2", RTLD_LAZY);
    if (!library)
        return 1;
    unsigned (*get16)(const unsigned char *) = (unsigned (*)(const unsigned char *))dlsym(library, "ns_get16");
    int wrong = !get16 || get16((const unsigned char *)"\1\2") != 0x102 || dlsym(library, "no_such_symbol");
    return wrong | dlclose(library);
}
