/* Code that a target generated at run time. */
#include "unwind/modules/internal.h"

struct unspool_module *generated_module_at(struct unspool_space *space, uint64_t address)
{
    (void)space, (void)address;
    return NULL;
}

bool generated_symbol_at(struct unspool_space *space, uint64_t address, struct unspool_symbol *symbol)
{
    (void)space, (void)address, (void)symbol;
    return false;
}

enum status generated_prepare(struct unspool_space *space)
{
    (void)space;
    return STATUS_OK;
}

void generated_invalidate(struct generated *generated)
{
    (void)generated;
}

void generated_free(struct generated *generated)
{
    (void)generated;
}
