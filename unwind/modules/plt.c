/* PLT stubs have no symbols. Each is named after the slot that it jumps through, which running it shows. */
#include "unwind/modules/internal.h"

#include "arch/execute.h"
#include "base/sorted.h"

#include <elf.h>
#include <string.h>

enum {
    PLT_SIZE_LIMIT = 16 << 20,
};

/* Instructions up to the first that leaves. */
struct run {
    struct range range;
    uint64_t last_load;
    enum flow flow;
};

/* Empty unless the section is .plt, or one of its kin such as .plt.sec. */
static struct range plt_range(const struct unspool_module *module, const struct image_section *section)
{
    if (!(section->flags & SHF_EXECINSTR) || strncmp(section->name, ".plt", 4) != 0)
        return (struct range){0};
    uint64_t start = arch_wrap(module->access->arch, section->address + module->load_bias);
    return (struct range){start, start + MIN(section->size, PLT_SIZE_LIMIT)};
}

static bool note_load(void *context, uint64_t address, void *bytes, size_t size)
{
    (void)bytes, (void)size;
    ((struct run *)context)->last_load = address;
    return false;
}

static struct run run_from(const struct unspool_module *module, uint64_t start, uint64_t limit)
{
    const struct unspool_arch *arch = module->access->arch;
    struct unspool_registers registers = {0};
    FOR_EACH_BIT (reg, arch->stub_got_registers)
        registers_set(&registers, (unsigned)reg, module->layout.got);
    struct run run = {.range = {start, start}, .flow = FLOW_NEXT};
    while (run.flow == FLOW_NEXT && run.range.end < limit) {
        struct instruction instruction;
        if (!module_decode(module, (struct code_point){run.range.end, 0}, &instruction))
            return (struct run){.range = {start, run.range.end + arch->instruction_alignment}, .flow = FLOW_TRAP};
        /* No stub starts with padding. On ARM the word of data before the first one reads as predicated. */
        if (run.range.start == run.range.end && (instruction.traits & (TRAIT_PADDING | TRAIT_PREDICATED)))
            run.range.start += instruction.length;
        else
            execute_known(arch, &instruction, &(struct execute_memory){.read = note_load, .context = &run}, &registers);
        run.range.end += instruction.delay == DELAY_ALWAYS ? instruction_extent(&instruction) : instruction.length;
        run.flow = instruction.flow;
    }
    return run;
}

static bool add_stubs(struct unspool_module *module, struct range section)
{
    for (struct run run = {.range.end = section.start}; run.range.end < section.end;) {
        run = run_from(module, run.range.end, section.end);
        struct plt_stub *last = module->plt_stubs.count ? &module->plt_stubs.items[module->plt_stubs.count - 1] : NULL;
        const char *name = module_import_name(module, run.last_load);
        if (name) {
            if (!ARRAY_ADD(&module->plt_stubs, (struct plt_stub){run.range, module->plt_names.size}))
                return false;
            buffer_printf(&module->plt_names, "%s@plt%c", name, '\0');
        } else if (run.flow == FLOW_JUMP && last && last->range.end == run.range.start) {
            last->range.end = run.range.end; /* its way to the resolver */
        }
    }
    return !module->plt_names.failed;
}

enum status plt_prepare(struct unspool_module *module)
{
    if (module->plt_listed || !module->image || !module_has_true_headers(module))
        return STATUS_OK;
    module->plt_listed = true;
    TRY(imports_prepare(module));
    size_t count;
    const struct image_section *sections = image_sections(module->image, &count);
    bool is_whole = true;
    uint64_t done = 0;
    for (size_t i = 0; i < count && is_whole && module->imports.count > 0; i++) {
        struct range range = plt_range(module, &sections[i]);
        if (range.start >= done && range.start < range.end && module_file_bytes(module, range.end - 1, 1).size > 0) {
            is_whole = add_stubs(module, range);
            done = range.end;
        }
    }
    if (!is_whole)
        module->plt_stubs.count = 0;
    return is_whole ? STATUS_OK : STATUS_NO_MEMORY;
}

static bool is_in_plt(struct unspool_module *module, uint64_t address)
{
    size_t count = 0;
    const struct image_section *sections = module_image(module) ? image_sections(module->image, &count) : NULL;
    for (size_t i = 0; i < count; i++)
        if (range_holds(plt_range(module, &sections[i]), address))
            return true;
    return false;
}

bool plt_symbol_at(struct unspool_module *module, uint64_t address, struct unspool_symbol *symbol)
{
    if (!module->plt_listed && (!is_in_plt(module, address) || plt_prepare(module) != STATUS_OK))
        return false;
    size_t before = ARRAY_COUNT_UP_TO(&module->plt_stubs, address);
    const struct plt_stub *stub = before ? &module->plt_stubs.items[before - 1] : NULL;
    if (!stub || address >= stub->range.end)
        return false;
    *symbol = (struct unspool_symbol){.name = module->plt_names.data + stub->name, .start = stub->range.start};
    return true;
}
