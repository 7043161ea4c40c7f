/* Reading all of a chip's flash through a probe would take many seconds. A change of size moves everything after it, so
 * a few samples find nearly any other build. The functions in the running trace are compared whole. */
#include "target/firmware/code_check.h"

#include "target/firmware/survey.h"
#include "unwind/modules/module.h"

#include <elf.h>
#include <inttypes.h>
#include <string.h>

enum {
    SAMPLE_SIZE = 256,
    SAMPLES_IN_SECTION = 4,
    SECTION_LIMIT = 8,
    FUNCTION_LIMIT = 16,
    FUNCTION_SIZE_LIMIT = 1024,
    PATCHED_BYTES = 8, /* a tool may write a length and a checksum into the image after linking */
};

struct comparison {
    const struct firmware *firmware;
    size_t differences;
    uint64_t first;
};

/* Code that start-up copies to RAM may not be there yet. */
static bool runs_in_place(const struct image *exe, uint64_t address)
{
    size_t count;
    const struct image_segment *segments = image_segments(exe, &count);
    for (size_t i = 0; i < count; i++)
        if (segments[i].type == PT_LOAD && segments[i].flags & PF_X &&
            address - segments[i].address < segments[i].file_size)
            return segments[i].load_address == segments[i].address;
    return false;
}

static bool is_code(const struct image *exe, const struct image_section *section)
{
    return section->type == SHT_PROGBITS &&
           (section->flags & (SHF_ALLOC | SHF_EXECINSTR | SHF_WRITE)) == (SHF_ALLOC | SHF_EXECINSTR) &&
           section->size > 0 && runs_in_place(exe, section->address);
}

/* Another debugger may have left a breakpoint. */
static size_t breakpoint_at(const struct unspool_arch *arch, const uint8_t *bytes, size_t size)
{
    for (unsigned kind = 4; kind >= 2; kind -= 2) {
        struct span trap = arch->breakpoint(arch, kind, 0);
        if (trap.size && trap.size <= size && memcmp(bytes + 1, trap.data + 1, trap.size - 1) == 0 &&
            (bytes[0] == trap.data[0] || arch->bare_metal_only))
            return trap.size;
    }
    return 0;
}

/* `range` is in the file's addresses. Flash that is not mapped yet reads as zeros. */
static void compare(struct comparison *comparison, const struct image_section *section, struct range range)
{
    const struct firmware *firmware = comparison->firmware;
    const struct unspool_memory *memory = space_memory(target_space(firmware->target));
    static const uint8_t zeros[FUNCTION_SIZE_LIMIT];
    uint8_t theirs[FUNCTION_SIZE_LIMIT];
    struct span ours;
    uint64_t start = MAX(range.start, section->address) & ~UINT64_C(1),
             end = MIN(range.end, section->address + section->size);
    if (start < section->address || start >= end || image_section_bytes(firmware->exe, section, &ours) != STATUS_OK ||
        ours.size < section->size)
        return;
    size_t size =
        memory->read(memory->context, start + firmware->bias, theirs, (size_t)MIN(end - start, sizeof theirs));
    ours.data += start - section->address;
    for (size_t i = 0, trap; i < size && memcmp(theirs, zeros, size) != 0; i += MAX(trap, 1U)) {
        trap = i % 2 ? 0 : breakpoint_at(firmware->arch, theirs + i, size - i);
        if (!trap && theirs[i] != ours.data[i] && !comparison->differences++)
            comparison->first = start + firmware->bias + i;
    }
}

static void compare_samples(struct comparison *comparison)
{
    size_t count, sampled = 0;
    const struct image_section *sections = image_sections(comparison->firmware->exe, &count);
    for (const struct image_section *section = sections; section < sections + count && sampled < SECTION_LIMIT;
         section++) {
        if (!is_code(comparison->firmware->exe, section))
            continue;
        sampled++;
        uint64_t step = MAX(section->size / SAMPLES_IN_SECTION, (uint64_t)SAMPLE_SIZE);
        for (uint64_t end = section->size; end > 0; end -= MIN(step, end))
            compare(comparison, section,
                    (struct range){section->address + end - MIN(end, (uint64_t)SAMPLE_SIZE), section->address + end});
    }
}

static void compare_function(struct comparison *comparison, uint64_t pc)
{
    const struct firmware *firmware = comparison->firmware;
    struct unspool_module *module = space_module_at(target_space(firmware->target), pc);
    struct module_function function;
    uint64_t next;
    if (!module || !module_function_before(module, pc, &function, &next))
        return;
    uint64_t start = arch_code_pointer(firmware->arch, function.pointer, 0).address - firmware->bias;
    size_t count;
    const struct image_section *sections = image_sections(firmware->exe, &count);
    for (size_t i = 0; i < count; i++)
        if (is_code(firmware->exe, &sections[i]))
            compare(comparison, &sections[i], (struct range){start, start + function.size});
}

bool code_matches_chip(const struct firmware *firmware, const struct unspool_registers *running)
{
    struct comparison comparison = {.firmware = firmware};
    compare_samples(&comparison);
    if (comparison.differences <= PATCHED_BYTES) {
        AUTO_SURVEY struct survey survey = survey_stack(firmware, running);
        comparison.differences = 0;
        for (size_t i = 0; i < MIN(survey.frames.count, (size_t)FUNCTION_LIMIT); i++)
            compare_function(&comparison, survey.frames.items[i].frame.lookup_pc);
    }
    if (comparison.differences)
        target_warn(
            firmware->target,
            "%s does not match the target and is ignored: it is another build, whose code differs at 0x%" PRIx64,
            firmware->target->request->exe, comparison.first);
    return !comparison.differences;
}
