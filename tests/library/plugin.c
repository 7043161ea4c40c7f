/* A library to load and unload, which calls back into its host. */
#include "check.h"

void plugin_call(void (*callback)(void));

void plugin_call(void (*callback)(void))
{
#ifdef ROOM /* a frame of another size, full of what look like return addresses */
    void *volatile decoys[ROOM / 8];
    for (unsigned i = 0; i < ROOM / 8; i++)
        decoys[i] = __builtin_return_address(0);
    (void)decoys;
    __asm__ volatile(".rept %c0; nop; .endr" : : "i"(ROOM / 8)); /* so that the calls lie at different places */
#endif
    callback();
    KEEP_FRAME();
}
