/* Getting at the bytes of a value. */
#include "unwind/values/value.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"

#include <string.h>

/* On bare metal even a neighbouring byte may be a peripheral's, so nothing is read that was not asked for. */
static size_t read_some(struct reading *reading, uint64_t address, void *bytes, size_t size)
{
    const struct unspool_memory *memory = &reading->memory;
    uint64_t start = address - address % MEMORY_BLOCK_SIZE;
    size_t offset = (size_t)(address - start);
    size = MIN(size, MEMORY_BLOCK_SIZE - offset);
    if (space_is_device(reading->set->space, address))
        return 0;
    struct memory_block *block = &reading->blocks[hash_u64(start) % MEMORY_BLOCK_COUNT];
    if ((block->size == 0 || block->address != start) &&
        !(space_flags(reading->set->space) & UNSPOOL_SPACE_BARE_METAL)) {
        block->address = start;
        block->size = memory->read(memory->context, start, block->bytes, sizeof block->bytes);
    }
    if (block->address != start || offset + size > block->size)
        return memory->read(memory->context, address, bytes, size);
    memcpy(bytes, block->bytes + offset, size);
    return size;
}

size_t reading_read(struct reading *reading, uint64_t address, void *bytes, size_t size)
{
    size_t done = 0;
    for (size_t count = 1; done < size && count > 0; done += count)
        count = read_some(reading, arch_wrap(reading->arch, address + done), (uint8_t *)bytes + done, size - done);
    return done;
}

void reading_end(struct reading *reading)
{
    struct map *owners[] = {&reading->sites, &reading->scopes, &reading->definitions};
    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        void *item;
        for (size_t position = 0; (item = map_next(owners[i], &position));)
            free(item);
        map_free(owners[i]);
    }
    map_free(&reading->entered_once);
}

struct activation activation_at(struct reading *reading, const struct value_frame *frame, uint64_t address)
{
    struct activation activation = {reading, frame, address, .dwarf = dwarf_set_at(reading->set, address)};
    if (!activation.dwarf)
        return activation;
    AUTO_DIE struct die function =
        module_dwarf_function_at(activation.dwarf, module_dwarf_file_address(activation.dwarf, address));
    if (die_entry_address(function, &activation.entry)) {
        activation.entry = module_dwarf_target_address(activation.dwarf, activation.entry);
        activation.unit = function.unit;
        activation.function = die_offset(function);
    }
    return activation;
}

void bits_copy(uint8_t *to, uint64_t to_bit, const uint8_t *from, uint64_t from_bit, uint64_t count, bool big_endian)
{
    unsigned flip = big_endian ? 7 : 0;
    for (; count > 0; count--, to_bit++, from_bit++) {
        unsigned bit = from[from_bit / 8] >> (from_bit % 8 ^ flip) & 1, place = to_bit % 8 ^ flip;
        to[to_bit / 8] = (uint8_t)((to[to_bit / 8] & ~(1U << place)) | bit << place);
    }
}

static enum availability read_bits(struct reading *reading, const struct value *value, uint8_t *bytes, size_t size,
                                   uint64_t bit_count)
{
    const struct contents *contents = value->contents;
    if (!contents)
        return reading_read(reading, value->address, bytes, size) == size ? AVAILABLE : UNREADABLE;
    if (value->address > CONTENTS_LIMIT || size > CONTENTS_LIMIT - value->address)
        return OPTIMIZED_OUT;
    if (size > 0 && contents->is_synthetic[value->address])
        return SYNTHETIC;
    for (uint64_t bit = 0; bit < bit_count; bit++) {
        uint8_t is_known = 0;
        bits_copy(&is_known, 0, contents->known + value->address, value->bit_offset + bit, 1,
                  reading->arch->big_endian);
        if (!is_known)
            return OPTIMIZED_OUT;
    }
    memcpy(bytes, contents->bytes + value->address, size);
    return AVAILABLE;
}

enum availability value_read(struct reading *reading, const struct value *value, uint8_t *bytes, size_t size)
{
    return read_bits(reading, value, bytes, size, (uint64_t)size * 8);
}

enum availability value_integer(struct reading *reading, const struct value *value, const struct type_facts *facts,
                                uint64_t *integer)
{
    bool big_endian = reading->arch->big_endian;
    uint64_t bit_count = value->bit_size ? value->bit_size : facts->size * 8;
    uint8_t stored[sizeof *integer + 1], aligned[sizeof *integer] = {0};
    if (bit_count == 0 || bit_count > 64)
        return OPTIMIZED_OUT;
    enum availability found =
        read_bits(reading, value, stored, (size_t)(value->bit_offset + bit_count + 7) / 8, bit_count);
    if (found != AVAILABLE)
        return found;
    bits_copy(aligned, big_endian ? 64 - bit_count : 0, stored, value->bit_offset, bit_count, big_endian);
    *integer = bytes_load(aligned, sizeof aligned, big_endian);
    if (type_is_signed(facts))
        *integer = (uint64_t)sign_extend(*integer, (unsigned)bit_count);
    return AVAILABLE;
}
#endif
