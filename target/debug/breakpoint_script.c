#include "target/debug/breakpoint_script.h"

#include <stdlib.h>

static void free_bytecode(bytecode_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        buffer_free(&list->items[i]);
    free(list->items);
}

void breakpoint_script_free(struct breakpoint_script *script)
{
    free_bytecode(&script->conditions);
    free_bytecode(&script->commands);
    *script = (struct breakpoint_script){0};
}
