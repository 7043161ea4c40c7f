#include "unwind/modules/internal.h"

#include <string.h>
#include <unspool/sample.h>

static size_t copy_from(struct span bytes, void *buffer, size_t size)
{
    size = MIN(size, bytes.size);
    memcpy(buffer, bytes.data, size);
    return size;
}

/* Anything writable may be a stack, whose present contents would give frames that never existed. */
static size_t read_constant(const struct unspool_sample *sample, uint64_t address, void *buffer, size_t size)
{
    const struct mapping *mapping = space_mapping_at(sample->space, address);
    if (!mapping || range_holds((struct range){mapping->start, mapping->end}, sample->stack_address))
        return 0;
    const struct unspool_module *module = space_module_at(sample->space, address);
    struct span bytes = module ? module_constant_bytes(module, address, size) : (struct span){0};
    if (bytes.size > 0)
        return copy_from(bytes, buffer, size);
    bool constant =
        module && (!(mapping->permissions & UNSPOOL_WRITE) || range_holds(module_layout(module)->relro, address));
    if (!constant && !(mapping->permissions & UNSPOOL_EXECUTE))
        return 0;
    const struct unspool_memory *memory = space_memory(sample->space);
    return memory->read(memory->context, address, buffer, (size_t)MIN(size, mapping->end - address));
}

static size_t read_sample(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct unspool_sample *sample = context;
    uint64_t offset = address - sample->stack_address;
    if (offset >= sample->stack_size)
        return read_constant(sample, address, buffer, size);
    return copy_from((struct span){(const uint8_t *)sample->stack + offset, sample->stack_size - (size_t)offset},
                     buffer, size);
}

void unspool_sample_options(struct unspool_sample *sample, struct unspool_walk_options *options)
{
    sample->memory = (struct unspool_memory){read_sample, sample};
    options->memory = &sample->memory;
    options->stack = (struct unspool_stack_view){sample->stack, sample->stack_address, sample->stack_size};
}
