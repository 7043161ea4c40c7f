/* A library to load and unload, which calls back into its host. */
#include "check.h"

void plugin_call(void (*callback)(void));

void plugin_call(void (*callback)(void))
{
    callback();
    KEEP_FRAME();
}
