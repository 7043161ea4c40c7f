#include "target/linux/regcache.h"

#include "arch/host.h"
#include "base/build_size.h"
#include "base/cursor.h"
#include "target/linux/host.h"

#include <elf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static struct regset *slot_for(struct regcache *cache, uint32_t note)
{
    for (size_t i = 0; note != NOTE_NONE && i < REGCACHE_SET_LIMIT; i++) {
        struct regset *set = &cache->sets[i];
        if (set->note == NOTE_NONE)
            set->note = note;
        if (set->note == note)
            return set;
    }
    errno = EINVAL;
    return NULL;
}

static bool make_room(struct regset *set, size_t size)
{
    uint8_t *room = size > set->capacity ? realloc(set->bytes, size) : set->bytes;
    if (!room)
        return false;
    set->bytes = room;
    set->capacity = MAX(set->capacity, (uint32_t)size);
    return true;
}

bool regcache_reserve(struct regcache *cache)
{
    struct regset *set = slot_for(cache, NT_PRSTATUS);
    return set && make_room(set, GENERAL_SET_ROOM);
}

static bool fill(struct regset *set, const void *bytes, size_t size)
{
    if (!make_room(set, size))
        return false;
    set->size = (uint32_t)size;
    memcpy(set->bytes, bytes, size);
    set->valid = true;
    return true;
}

struct regset *regcache_fetch(struct regcache *cache, uint32_t note)
{
    struct regset *set = slot_for(cache, note);
    if (!set || set->valid)
        return set;
    uint64_t bytes[REGSET_SIZE_LIMIT / sizeof(uint64_t)];
    size_t size = sizeof bytes;
    return host_regset_read(cache->cpu, cache->tid, note, bytes, &size) && fill(set, bytes, size) ? set : NULL;
}

bool regcache_read(struct regcache *cache, const struct register_info *info, void *bytes)
{
    if (info && info->note == NOTE_NONE) {
        memset(bytes, 0, info->bits / 8U);
        return true;
    }
    const struct regset *set = info ? regcache_fetch(cache, info->note) : NULL;
    return set && register_from_set(cache->cpu->arch, info, (struct span){set->bytes, set->size}, bytes);
}

bool regcache_write(struct regcache *cache, const struct register_info *info, const void *bytes)
{
    uint8_t current[REGISTER_SIZE_LIMIT];
    if (!regcache_read(cache, info, current))
        return false;
    if (info->note == NOTE_NONE || memcmp(current, bytes, info->bits / 8U) == 0)
        return true;
    struct regset *set = regcache_fetch(cache, info->note);
    set->dirty = true;
    return register_into_set(cache->cpu->arch, info, set->bytes, set->size, bytes);
}

bool regcache_get(struct regcache *cache, unsigned number, uint64_t *value)
{
    const struct register_info *info = arch_register_by_number(cache->cpu->arch, number);
    uint8_t bytes[sizeof *value];
    if (!info || info->bits > 64 || !regcache_read(cache, info, bytes))
        return false;
    *value = bytes_load(bytes, info->bits / 8U, cache->cpu->arch->big_endian);
    return true;
}

bool regcache_set(struct regcache *cache, unsigned number, uint64_t value)
{
    const struct register_info *info = arch_register_by_number(cache->cpu->arch, number);
    uint8_t bytes[sizeof value];
    if (!info || info->bits > 64)
        return false;
    bytes_store(bytes, info->bits / 8U, cache->cpu->arch->big_endian, value);
    return regcache_write(cache, info, bytes);
}

/* No register set has RISC-V's vector length until the thread has used a vector, but it is the same for us. */
static void add_host_facts(const struct unspool_arch *arch, struct unspool_registers *registers)
{
    static struct host_layout host;
    if (!host.in_context)
        host_layout_make(&host);
    if (host.vector_size && arch == host_arch())
        host_add_ambient(&host, registers);
}

bool regcache_get_all(struct regcache *cache, struct unspool_registers *registers)
{
    const struct unspool_arch *arch = cache->cpu->arch;
    registers->known = 0;
    if (!regcache_fetch(cache, NT_PRSTATUS))
        return false;
    FOR_EACH_BIT (index, cache->cpu->features) {
        const struct register_feature *feature = &arch->features[index];
        for (const struct register_info *info = feature->registers; info < feature->registers + feature->count;
             info++) {
            uint8_t bytes[sizeof(uint64_t)];
            if (info->number < REGISTER_LIMIT && info->bits <= 64 && regcache_read(cache, info, bytes))
                registers_set(registers, info->number,
                              arch_wrap(arch, bytes_load(bytes, info->bits / 8U, arch->big_endian)));
        }
    }
    if (!IS_SMALL_BUILD)
        add_host_facts(arch, registers);
    return true;
}

bool regcache_location(struct regcache *cache, struct code_point *at)
{
    struct unspool_registers registers;
    if (!regcache_get_all(cache, &registers))
        return false;
    *at = arch_interrupted_at(cache->cpu->arch, &registers);
    return true;
}

bool regcache_flush(struct regcache *cache)
{
    for (struct regset *set = cache->sets; set < cache->sets + REGCACHE_SET_LIMIT; set++) {
        if (set->dirty && !host_regset_write(cache->cpu, cache->tid, set->note, set->bytes, set->size))
            return false;
        set->dirty = false;
    }
    return true;
}

void regcache_invalidate(struct regcache *cache)
{
    for (size_t i = 0; i < REGCACHE_SET_LIMIT; i++)
        cache->sets[i].valid = cache->sets[i].dirty = false;
}

bool regcache_store(struct regcache *cache, uint32_t note, struct span bytes)
{
    struct regset *set = slot_for(cache, note);
    if (!set || !fill(set, bytes.data, bytes.size))
        return false;
    set->dirty = true;
    return true;
}

bool regcache_copy(struct regcache *to, const struct regcache *from)
{
    for (const struct regset *set = from->sets; set < from->sets + REGCACHE_SET_LIMIT; set++)
        if (set->valid && !regcache_store(to, set->note, (struct span){set->bytes, set->size}))
            return false;
    return true;
}

void regcache_free(struct regcache *cache)
{
    for (size_t i = 0; i < REGCACHE_SET_LIMIT; i++) {
        free(cache->sets[i].bytes);
        cache->sets[i] = (struct regset){0};
    }
}
