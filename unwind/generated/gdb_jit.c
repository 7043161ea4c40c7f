/* GDB's JIT interface: a list of ELF files in the target's memory. Each becomes a module. */
#include "arch/abi.h"
#include "unwind/generated/generator.h"

#include <elf.h>
#include <stdlib.h>

enum {
    INTERFACE_VERSION = 1,
};

static void release(void *detail)
{
    module_release(detail);
}

/* An entry ends with a uint64_t. */
static size_t size_field_offset(const struct unspool_arch *arch)
{
    return arch->address_size == 8 ? 24 : arch->elf_abi->aligns_64_bits_to_4 ? 12 : 16;
}

static enum status add_sections(struct code_list *list, struct unspool_module *module, int64_t age)
{
    size_t count;
    const struct image_section *sections = image_sections(module->image, &count);
    module->range = (struct range){UINT64_MAX, 0};
    for (size_t i = 0; i < count; i++) {
        struct code_record record = {sections[i].address, sections[i].address + sections[i].size, age, module};
        if (!(sections[i].flags & SHF_EXECINSTR) || record.start == 0)
            continue;
        module->range = (struct range){MIN(module->range.start, record.start), MAX(module->range.end, record.end)};
        module->references++;
        TRY(code_list_add(list, record));
    }
    return STATUS_OK;
}

static enum status visit(struct code_list *list, struct cursor *entry, int64_t age)
{
    const struct unspool_arch *arch = list->access->arch;
    cursor_take(entry, arch->address_size);
    uint64_t address = cursor_unsigned(entry, arch->address_size);
    cursor_seek(entry, size_field_offset(arch));
    uint64_t size = cursor_u64(entry);
    TRY(code_list_spend(list, size));
    TRY(code_list_spend(list, sizeof(struct unspool_module)));

    /* What is not ELF is meant for a reader that is loaded into gdb. */
    void *bytes = code_list_copy(list, address, (size_t)size);
    struct image *image;
    if (!bytes || image_adopt(bytes, (size_t)size, &image) != STATUS_OK)
        return STATUS_OK;
    struct unspool_module *module = module_create(list->access, &(struct unspool_mapping){.path = "[jit]"});
    if (!module) {
        image_close(image);
        return STATUS_NO_MEMORY;
    }
    module->opened = true;
    module->image = image;
    enum status status = add_sections(list, module, age);
    module_release(module);
    return status;
}

static enum status collect(struct code_list *list, const struct registries *registries)
{
    const struct unspool_arch *arch = list->access->arch;
    if (!registries->gdb_descriptor)
        return STATUS_OK;
    uint8_t bytes[24];
    struct cursor descriptor = code_list_cursor(list, registries->gdb_descriptor, bytes, 8 + 2U * arch->address_size);
    uint32_t version = cursor_u32(&descriptor);
    cursor_take(&descriptor, 4 + arch->address_size); /* the last action, and its entry */
    uint64_t first = cursor_unsigned(&descriptor, arch->address_size);
    if (first != 0 && version != INTERFACE_VERSION)
        return STATUS_UNSUPPORTED;
    return code_list_follow(list, first, size_field_offset(arch) + 8, visit);
}

static enum status prepare(struct code_list *list, const struct code_record *record)
{
    (void)list;
    return module_prepare(record->detail);
}

const struct generator generator_gdb = {
    .title = "the list of GDB JIT objects", .collect_from_module = collect, .prepare = prepare, .release = release};
