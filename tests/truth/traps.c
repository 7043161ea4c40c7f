#include "tests/truth/traps.h"

#include "unwind/code.h"
#include "unwind/tables/tables.h"

#include <err.h>
#include <stdlib.h>
#include <unistd.h>

static void write_byte(const struct recorder *recorder, uint64_t address, uint8_t byte)
{
    if (pwrite(recorder->memory, &byte, 1, (off_t)address) != 1)
        err(1, "the program's code");
}

void traps_plant_at(struct traps *traps, const struct recorder *recorder, uint64_t address)
{
    uint8_t *original = must_have(malloc(1));
    if (pread(recorder->memory, original, 1, (off_t)address) != 1 || !map_put(&traps->originals, address, original))
        err(1, "the program's code");
    write_byte(recorder, address, 0xcc);
}

/* By the offset in the file, so that the sample is the same wherever that is loaded. */
static bool is_chosen(const struct traps *traps, const struct region *region, uint64_t address)
{
    uint64_t mixed = hash_u64(address - region->range.start + region->offset + (traps->seed << 32));
    return hash_u64(mixed * mixed + traps->seed) % traps->one_in == 0;
}

static void plant_in_region(struct traps *traps, const struct recorder *recorder, struct unspool_space *space,
                            const struct region *region)
{
    static _Alignas(16) uint8_t memory[64 << 10];
    struct arena scratch = {memory, sizeof memory, 0};
    struct table_query query = {.arch = unspool_space_arch(space),
                                .module = unspool_space_module_at(space, region->range.start),
                                .memory = space_memory(space),
                                .scratch = &scratch,
                                .address = region->range.start};
    struct code_reader code;
    code_reader_begin(&code, space, space_memory(space));
    struct instruction instruction;
    struct range function;
    while (query.module && cfi_next_function(&query, &function) == STATUS_OK && function.end <= region->range.end) {
        for (struct code_point at = {function.start, 0};
             at.address < function.end && code_decode(&code, at, &instruction) == STATUS_OK;
             at.address += instruction.length)
            if (is_chosen(traps, region, at.address))
                traps_plant_at(traps, recorder, at.address);
        query.address = MAX(function.end, function.start + 1);
        scratch.used = 0;
    }
}

static struct unspool_space *make_space(const struct recorder *recorder)
{
    struct image *image = &recorder->recording->image;
    struct unspool_accessors accessors = {.memory = {image_read_memory, image}};
    struct unspool_space *space;
    bool is_made =
        unspool_space_create(unspool_arch_by_name(recorder->cpu->name), &accessors, NULL, &space) == UNSPOOL_OK;
    for (const struct region *region = image->regions.items;
         is_made && region < image->regions.items + image->regions.count; region++) {
        struct unspool_mapping mapping = region_as_mapping(region, region->path);
        is_made = !region_is_file(region) || unspool_space_add_mapping(space, &mapping) == UNSPOOL_OK;
    }
    if (!is_made)
        errx(1, "the program's files cannot be read");
    return space;
}

void traps_plant(struct traps *traps, const struct recorder *recorder)
{
    const struct image *image = &recorder->recording->image;
    for (const struct region *region = image->regions.items; region < image->regions.items + image->regions.count;
         region++) {
        if (!region_is_file(region) || !(region->permissions & UNSPOOL_EXECUTE) ||
            map_get(&traps->planted, region->range.start))
            continue;
        if (!map_put(&traps->planted, region->range.start, traps))
            must_have(NULL);
        struct unspool_space *space = make_space(recorder);
        plant_in_region(traps, recorder, space, region);
        unspool_space_destroy(space);
    }
}

/* The record stays, since another thread may have hit the same trap. */
bool traps_lift(struct traps *traps, const struct recorder *recorder, uint64_t address)
{
    const uint8_t *original = map_get(&traps->originals, address);
    if (original)
        write_byte(recorder, address, *original);
    return original != NULL;
}

void traps_forget(struct traps *traps)
{
    size_t position = 0;
    for (void *original; (original = map_next(&traps->originals, &position));)
        free(original);
    map_free(&traps->originals);
    map_free(&traps->planted);
}
