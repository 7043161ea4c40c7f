/* The middle of every scene's stack: linked in, or built as a shared library. */
#include "scenes.h"

volatile int sink;

#ifdef OTHER_BUILD
#define library_hidden impostor_hidden
#endif

/* The branch splits this into several ranges of code. */
INLINE void library_inlined(void (*callback)(void))
{
    if (__builtin_expect(sink == -1, 0))
        for (int i = 0; i < sink + 9; i++)
            callback();
    callback(); /* line of library_inlined */
    sink++;
}

KEEP static void library_hidden(void (*callback)(void))
{
    library_inlined(callback); /* line of library_hidden */
    sink++;
}

KEEP void library_entry(void (*callback)(void))
{
    library_hidden(callback); /* line of library_entry */
    sink++;
}
