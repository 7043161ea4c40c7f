#include "arch/x86/xsave.h"

#include "base/cursor.h"

#include <elf.h>
#include <string.h>

enum {
    FXSAVE_STATUS = 2,
    FXSAVE_TAGS = 4,
    FXSAVE_STACK = 32,
    DESCRIPTOR_SIZE = 16,
};

const struct xsave_component xsave_components[XSAVE_COMPONENT_COUNT] = {
    {2, X86_FEATURE_AVX, XSAVE_YMM_HIGH, 256},     {3, X86_FEATURE_MPX, XSAVE_BOUNDS, 64},
    {4, X86_FEATURE_MPX, XSAVE_BOUND_CONTROL, 16}, {5, X86_FEATURE_AVX512, XSAVE_OPMASK, 64},
    {6, X86_FEATURE_AVX512, XSAVE_ZMM_HIGH, 512},  {7, X86_FEATURE_AVX512, XSAVE_UPPER_ZMM, 1024},
    {9, X86_FEATURE_PKEYS, XSAVE_PKRU, 4},
};

static uint64_t enabled_in(struct span area)
{
    return area.size < XSAVE_HEADER_END ? 0 : bytes_load(area.data + XSAVE_ENABLED, 8, false);
}

uint32_t xsave_features(const struct unspool_arch *arch, struct span area)
{
    unsigned missing = arch->address_size == 8 ? 0 : 1; /* the segment bases */
    uint32_t features = (1U << (X86_FEATURE_AVX - missing)) - 1;
    for (size_t i = 0; i < XSAVE_COMPONENT_COUNT; i++)
        if (enabled_in(area) & BIT(xsave_components[i].bit))
            features |= 1U << (xsave_components[i].feature - missing);
    return features;
}

bool xsave_holds(struct span area, const struct xsave_component *component, size_t offset)
{
    return (enabled_in(area) & BIT(component->bit)) && offset <= area.size && component->size <= area.size - offset;
}

void xsave_arrange(struct span area, const size_t offsets[XSAVE_COMPONENT_COUNT], uint8_t table[XSAVE_TABLE_SIZE])
{
    memset(table, 0, XSAVE_TABLE_SIZE);
    for (size_t i = 0; i < XSAVE_COMPONENT_COUNT; i++) {
        const struct xsave_component *part = &xsave_components[i];
        if (xsave_holds(area, part, offsets[i]) && (bytes_load(area.data + XSAVE_IN_USE, 8, false) & BIT(part->bit)))
            memcpy(table + part->table_offset, area.data + offsets[i], part->size);
    }
}

enum x87_tag {
    TAG_VALID,
    TAG_ZERO,
    TAG_SPECIAL,
    TAG_EMPTY,
};

static enum x87_tag tag_of_value(const uint8_t *value)
{
    uint64_t significand = bytes_load(value, 8, false);
    uint64_t exponent = bytes_load(value + 8, 2, false) & 0x7fff;
    if (exponent == 0)
        return significand == 0 ? TAG_ZERO : TAG_SPECIAL;
    return exponent != 0x7fff && significand >> 63 ? TAG_VALID : TAG_SPECIAL;
}

void fxsave_widen_tags(uint8_t fxsave[FXSAVE_SIZE])
{
    unsigned top = bit_field((uint32_t)bytes_load(fxsave + FXSAVE_STATUS, 2, false), 13, 11);
    unsigned tags = 0;
    for (unsigned i = 0; i < 8; i++) {
        const uint8_t *value = fxsave + FXSAVE_STACK + 16 * ((i - top) % 8);
        tags |= (unsigned)((fxsave[FXSAVE_TAGS] >> i & 1) ? tag_of_value(value) : TAG_EMPTY) << 2 * i;
    }
    bytes_store(fxsave + FXSAVE_TAGS, 2, false, tags);
}

void fxsave_narrow_tags(uint8_t fxsave[FXSAVE_SIZE])
{
    uint64_t tags = bytes_load(fxsave + FXSAVE_TAGS, 2, false);
    uint64_t occupied = 0;
    for (unsigned i = 0; i < 8; i++)
        occupied |= (tags >> 2 * i & 3) != TAG_EMPTY ? BIT(i) : 0;
    bytes_store(fxsave + FXSAVE_TAGS, 2, false, occupied);
}

uint64_t i386_thread_pointer(struct span descriptors, uint64_t selector)
{
    for (size_t at = 0; at + DESCRIPTOR_SIZE <= descriptors.size; at += DESCRIPTOR_SIZE)
        if (bytes_load(descriptors.data + at, 4, false) == selector >> 3)
            return bytes_load(descriptors.data + at + 4, 4, false);
    return 0;
}

/* Without a note that says, the size tells the makers apart: AMD leaves no room for MPX. */
static void find_components(const struct register_sets *sets, size_t area_size, size_t offsets[XSAVE_COMPONENT_COUNT])
{
    enum {
        MPX_ROOM = XSAVE_OPMASK - (XSAVE_YMM_HIGH + 256)
    };
    for (size_t i = 0; i < XSAVE_COMPONENT_COUNT; i++) {
        size_t offset = xsave_components[i].table_offset;
        bool is_packed = area_size == XSAVE_TABLE_SIZE - MPX_ROOM || area_size == XSAVE_PKRU - MPX_ROOM;
        offsets[i] = is_packed && offset >= XSAVE_OPMASK ? offset - MPX_ROOM : offset;
    }
    for (struct cursor layout = cursor_make(register_set(sets, NOTE_MACHINE_LAYOUT), false); cursor_left(&layout);) {
        uint32_t bit = cursor_u32(&layout);
        cursor_u32(&layout); /* its size */
        uint32_t offset = cursor_u32(&layout);
        cursor_u32(&layout); /* flags */
        for (size_t i = 0; i < XSAVE_COMPONENT_COUNT && !layout.failed; i++)
            if (xsave_components[i].bit == bit)
                offsets[i] = offset;
    }
}

static const struct unspool_arch *describe(const struct unspool_arch *arch, const struct register_sets *sets,
                                           uint32_t *features, const char **lldb_aliases)
{
    *features = xsave_features(arch, register_set(sets, NT_X86_XSTATE));
    *lldb_aliases = NULL;
    return arch;
}

/* gcore writes no separate FXSAVE area for a 32-bit program that has an XSAVE one, which begins with the same. */
static struct span arrange(const struct unspool_arch *arch, const struct register_sets *sets, uint32_t note,
                           uint8_t room[REGSET_SIZE_LIMIT])
{
    struct span set = register_set(sets, note);
    if (note == NT_X86_XSTATE && set.size) {
        size_t offsets[XSAVE_COMPONENT_COUNT];
        find_components(sets, set.size, offsets);
        xsave_arrange(set, offsets, room);
        return (struct span){room, XSAVE_TABLE_SIZE};
    }
    if (note != (arch->address_size == 8 ? NT_PRFPREG : NT_PRXFPREG))
        return set;
    set = set.size ? set : register_set(sets, NT_X86_XSTATE);
    if (set.size < FXSAVE_SIZE)
        return (struct span){0};
    memcpy(room, set.data, FXSAVE_SIZE);
    fxsave_widen_tags(room);
    return (struct span){room, FXSAVE_SIZE};
}

static uint64_t thread_pointer(const struct register_sets *sets)
{
    uint8_t selector[4];
    if (!register_from_set(&arch_i386, arch_register_by_name(&arch_i386, "gs"), register_set(sets, NT_PRSTATUS),
                           selector))
        return 0;
    return i386_thread_pointer(register_set(sets, NT_386_TLS), bytes_load(selector, sizeof selector, false));
}

const struct register_set_quirks x86_register_sets = {describe, arrange, thread_pointer};
