/* Which registers an x86 thread has, and where the kernel's sets differ from the register table. */
#include "arch/x86/x86.h"
#include "base/cursor.h"
#include "target/linux/host.h"
#include "target/linux/ptrace.h"

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <string.h>

enum {
    GENERAL_SET_SIZE_32 = 17 * 4,
    GENERAL_SET_SIZE_64 = 27 * 8,
    FXSAVE_STATUS = 2,
    FXSAVE_TAGS = 4,
    FXSAVE_STACK = 32,
    XSAVE_ENABLED = 464, /* the kernel's copy of XCR0 */
    XSAVE_IN_USE = 512,  /* XSTATE_BV: a component whose bit is clear is all zero, whatever its bytes say */
    XSAVE_HEADER_END = 576,
    XSAVE_TABLE_SIZE = XSAVE_PKRU + 8,
    CPUID_XSAVE_LEAF = 0xd,
};

/* The optional parts of the XSAVE area, by their bit in XCR0. */
static const struct component {
    unsigned bit;
    enum x86_feature feature;
    size_t table_offset;
    size_t size;
} components[] = {
    {2, X86_FEATURE_AVX, XSAVE_YMM_HIGH, 256},     {3, X86_FEATURE_MPX, XSAVE_BOUNDS, 64},
    {4, X86_FEATURE_MPX, XSAVE_BOUND_CONTROL, 16}, {5, X86_FEATURE_AVX512, XSAVE_OPMASK, 64},
    {6, X86_FEATURE_AVX512, XSAVE_ZMM_HIGH, 512},  {7, X86_FEATURE_AVX512, XSAVE_UPPER_ZMM, 1024},
    {9, X86_FEATURE_PKEYS, XSAVE_PKRU, 4},
};

struct xsave {
    _Alignas(8) uint8_t bytes[REGSET_SIZE_LIMIT];
    size_t size;
    uint64_t enabled;
    uint64_t in_use;
};

static bool xsave_read(pid_t tid, struct xsave *area)
{
    area->size = sizeof area->bytes;
    if (!ptrace_get_regset(tid, NT_X86_XSTATE, area->bytes, &area->size) || area->size < XSAVE_HEADER_END)
        return false;
    area->enabled = bytes_load(area->bytes + XSAVE_ENABLED, 8, false);
    area->in_use = bytes_load(area->bytes + XSAVE_IN_USE, 8, false);
    return true;
}

/* Where this CPU keeps a component, or NULL. CPUID is slow under a hypervisor, so each answer is kept. */
static uint8_t *xsave_find(struct xsave *area, const struct component *component)
{
    static unsigned offsets[COUNT_OF(components)];
    unsigned *offset = &offsets[component - components];
    unsigned ignored;
    if (!(area->enabled & BIT(component->bit)))
        return NULL;
    if (*offset == 0)
        __cpuid_count(CPUID_XSAVE_LEAF, component->bit, ignored, *offset, ignored, ignored);
    return *offset + component->size <= area->size ? area->bytes + *offset : NULL;
}

static bool read_extended(pid_t tid, uint8_t *bytes, size_t *size)
{
    struct xsave area;
    if (*size < XSAVE_TABLE_SIZE || !xsave_read(tid, &area))
        return false;
    *size = XSAVE_TABLE_SIZE;
    memset(bytes, 0, *size);
    for (const struct component *part = components; part < components + COUNT_OF(components); part++) {
        const uint8_t *stored = xsave_find(&area, part);
        if (stored && (area.in_use & BIT(part->bit)))
            memcpy(bytes + part->table_offset, stored, part->size);
    }
    return true;
}

/* The area is read afresh, because its x87 and SSE parts may have been written through their own set. */
static bool write_extended(pid_t tid, const uint8_t *bytes)
{
    struct xsave area;
    if (!xsave_read(tid, &area))
        return false;
    for (const struct component *part = components; part < components + COUNT_OF(components); part++) {
        uint8_t *stored = xsave_find(&area, part);
        if (stored && memcmp(stored, bytes + part->table_offset, part->size) != 0) {
            memcpy(stored, bytes + part->table_offset, part->size);
            area.in_use |= BIT(part->bit);
        }
    }
    bytes_store(area.bytes + XSAVE_IN_USE, 8, false, area.in_use);
    return ptrace_set_regset(tid, NT_X86_XSTATE, area.bytes, area.size);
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

/* FXSAVE says only which physical registers are empty; debuggers show the two bits for each that FSAVE gives. */
static void widen_tags(uint8_t *fxsave)
{
    unsigned top = bit_field((uint32_t)bytes_load(fxsave + FXSAVE_STATUS, 2, false), 13, 11);
    unsigned tags = 0;
    for (unsigned i = 0; i < 8; i++) {
        const uint8_t *value = fxsave + FXSAVE_STACK + 16 * ((i - top) % 8);
        tags |= (unsigned)((fxsave[FXSAVE_TAGS] >> i & 1) ? tag_of_value(value) : TAG_EMPTY) << 2 * i;
    }
    bytes_store(fxsave + FXSAVE_TAGS, 2, false, tags);
}

static void narrow_tags(uint8_t *fxsave)
{
    uint64_t tags = bytes_load(fxsave + FXSAVE_TAGS, 2, false);
    uint64_t occupied = 0;
    for (unsigned i = 0; i < 8; i++)
        occupied |= (tags >> 2 * i & 3) != TAG_EMPTY ? BIT(i) : 0;
    bytes_store(fxsave + FXSAVE_TAGS, 2, false, occupied);
}

static bool is_fxsave(uint32_t note)
{
    return note == NT_PRFPREG || note == NT_PRXFPREG;
}

bool host_regset_read(const struct target_cpu *cpu, pid_t tid, uint32_t note, void *bytes, size_t *size)
{
    (void)cpu;
    if (note == NT_X86_XSTATE)
        return read_extended(tid, bytes, size);
    if (!ptrace_get_regset(tid, note, bytes, size))
        return false;
    if (is_fxsave(note))
        widen_tags(bytes);
    return true;
}

bool host_regset_write(const struct target_cpu *cpu, pid_t tid, uint32_t note, const void *bytes, size_t size)
{
    (void)cpu;
    if (note == NT_X86_XSTATE)
        return write_extended(tid, bytes);
    if (!is_fxsave(note))
        return ptrace_set_regset(tid, note, bytes, size);
    uint8_t fxsave[512];
    size = MIN(size, sizeof fxsave);
    memcpy(fxsave, bytes, size);
    narrow_tags(fxsave);
    return ptrace_set_regset(tid, note, fxsave, size);
}

bool host_describe(pid_t tid, struct target_cpu *cpu)
{
    uint64_t general[GENERAL_SET_SIZE_64 / 8];
    size_t size = sizeof general;
    if (!ptrace_get_regset(tid, NT_PRSTATUS, general, &size))
        return false;
    bool is_64_bit = size != GENERAL_SET_SIZE_32;
    if (is_64_bit && sizeof(void *) < 8) {
        errno = ENOEXEC;
        return false;
    }
    unsigned missing = is_64_bit ? 0 : 1; /* the segment bases */
    *cpu = (struct target_cpu){.arch = is_64_bit ? &arch_x86_64 : &arch_i386,
                               .features = (1U << (X86_FEATURE_AVX - missing)) - 1,
                               .hardware_step = true,
                               .watch_slots = 4};
    struct xsave area;
    if (xsave_read(tid, &area))
        for (size_t i = 0; i < COUNT_OF(components); i++)
            if (area.enabled & BIT(components[i].bit))
                cpu->features |= 1U << (components[i].feature - missing);
    return true;
}

bool host_set_location(struct regcache *registers, struct code_point at)
{
    return regcache_set(registers, registers->cpu->arch->pc, at.address);
}

static bool read_named(struct regcache *registers, const char *name, uint64_t *value)
{
    *value = 0;
    return regcache_read(registers, arch_register_by_name(registers->cpu->arch, name), value);
}

/* A 32-bit program's thread pointer is the base of the descriptor that %gs selects. */
bool host_thread_pointer(struct regcache *registers, uint64_t *pointer)
{
    if (registers->cpu->arch == &arch_x86_64)
        return read_named(registers, "fs_base", pointer);
    struct {
        uint32_t entry, base, limit, flags;
    } descriptors[3];
    size_t size = sizeof descriptors;
    uint64_t selector;
    if (!read_named(registers, "gs", &selector) || !ptrace_get_regset(registers->tid, NT_386_TLS, descriptors, &size))
        return false;
    *pointer = 0;
    for (size_t i = 0; i < size / sizeof descriptors[0]; i++)
        if (descriptors[i].entry == selector >> 3)
            *pointer = descriptors[i].base;
    return true;
}
