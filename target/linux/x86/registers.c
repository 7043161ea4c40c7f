/* Which registers an x86 thread has, and where the kernel's sets differ from the register table. */
#include "arch/x86/xsave.h"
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
    CPUID_FEATURE_LEAF = 7,
    HAS_SHADOW_STACK = 1 << 7,
    CPUID_XSAVE_LEAF = 0xd,
};

struct xsave {
    _Alignas(8) uint8_t bytes[REGSET_SIZE_LIMIT];
    size_t size;
};

/* Empty if the thread has none. */
static struct span xsave_read(pid_t tid, struct xsave *area)
{
    area->size = sizeof area->bytes;
    bool is_read = ptrace_get_regset(tid, NT_X86_XSTATE, area->bytes, &area->size) && area->size >= XSAVE_HEADER_END;
    return (struct span){area->bytes, is_read ? area->size : 0};
}

/* Where this CPU keeps each component. CPUID is slow under a hypervisor, so the answers are kept. */
static const size_t *component_offsets(void)
{
    static size_t offsets[XSAVE_COMPONENT_COUNT];
    static bool are_known;
    for (size_t i = 0; i < XSAVE_COMPONENT_COUNT && !are_known; i++) {
        unsigned offset, ignored;
        __cpuid_count(CPUID_XSAVE_LEAF, xsave_components[i].bit, ignored, offset, ignored, ignored);
        offsets[i] = offset;
    }
    are_known = true;
    return offsets;
}

static bool read_extended(pid_t tid, uint8_t *bytes, size_t *size)
{
    struct xsave area;
    struct span found = xsave_read(tid, &area);
    if (*size < XSAVE_TABLE_SIZE || !found.size)
        return false;
    *size = XSAVE_TABLE_SIZE;
    xsave_arrange(found, component_offsets(), bytes);
    return true;
}

/* The area is read afresh, because its x87 and SSE parts may have been written through their own set. */
static bool write_extended(pid_t tid, const uint8_t *bytes)
{
    struct xsave area;
    struct span found = xsave_read(tid, &area);
    if (!found.size)
        return false;
    uint64_t in_use = bytes_load(area.bytes + XSAVE_IN_USE, 8, false);
    for (size_t i = 0; i < XSAVE_COMPONENT_COUNT; i++) {
        const struct xsave_component *part = &xsave_components[i];
        size_t offset = component_offsets()[i];
        if (xsave_holds(found, part, offset) &&
            memcmp(area.bytes + offset, bytes + part->table_offset, part->size) != 0) {
            memcpy(area.bytes + offset, bytes + part->table_offset, part->size);
            in_use |= BIT(part->bit);
        }
    }
    bytes_store(area.bytes + XSAVE_IN_USE, 8, false, in_use);
    return ptrace_set_regset(tid, NT_X86_XSTATE, area.bytes, area.size);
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
        fxsave_widen_tags(bytes);
    return true;
}

bool host_regset_write(const struct target_cpu *cpu, pid_t tid, uint32_t note, const void *bytes, size_t size)
{
    (void)cpu;
    if (note == NT_X86_XSTATE)
        return write_extended(tid, bytes);
    if (!is_fxsave(note))
        return ptrace_set_regset(tid, note, bytes, size);
    uint8_t fxsave[FXSAVE_SIZE];
    size = MIN(size, sizeof fxsave);
    memcpy(fxsave, bytes, size);
    fxsave_narrow_tags(fxsave);
    return ptrace_set_regset(tid, note, fxsave, size);
}

/* The C library turns it on only after the program has been described. */
static bool may_have_shadow_stack(pid_t tid)
{
    static unsigned abilities, ignored;
    uint64_t pointer;
    size_t size = sizeof pointer;
    if (ptrace_get_regset(tid, NOTE_X86_SHADOW_STACK, &pointer, &size))
        return true;
    if (errno == ENODEV && !abilities)
        __cpuid_count(CPUID_FEATURE_LEAF, 0, ignored, ignored, abilities, ignored);
    return errno == ENODEV && abilities & HAS_SHADOW_STACK;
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
    const struct unspool_arch *arch = is_64_bit ? &arch_x86_64 : &arch_i386;
    struct xsave area;
    *cpu = (struct target_cpu){.arch = arch,
                               .features = xsave_features(arch, xsave_read(tid, &area)),
                               .hardware_step = true,
                               .watch_slots = 4};
    cpu->features |= is_64_bit && may_have_shadow_stack(tid) ? 1U << X86_FEATURE_SHADOW_STACK : 0;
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

bool host_thread_pointer(struct regcache *registers, uint64_t *pointer)
{
    if (registers->cpu->arch == &arch_x86_64)
        return read_named(registers, "fs_base", pointer);
    const struct regset *descriptors = regcache_fetch(registers, NT_386_TLS);
    uint64_t selector;
    if (!descriptors || !read_named(registers, "gs", &selector))
        return false;
    *pointer = i386_thread_pointer((struct span){descriptors->bytes, descriptors->size}, selector);
    return true;
}
