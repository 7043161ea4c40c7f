/* Our own registration: <unspool/jit.h> gives the layout. Procedures are searched where they lie in the target, so a
 * block of a million costs no more to take in than a block of one. */
#include "unwind/generated/generator.h"

#include "unwind/tables/cfi.h"

#include <stdlib.h>
#include <string.h>

enum {
    LAYOUT_VERSION = 1,
    REGISTRY_SECTION_LIMIT = 64 << 10,
    PROCEDURE_SIZE = 8,
    WINDOW = 32,            /* of procedures that are read at once */
    NAMES_LIMIT = 17 << 20, /* offsets have 24 bits, and the last name goes on from there */
    DW_CFA_SET_LOC = 0x01,
};

struct block {
    uint64_t pointer;
    uint64_t procedures;
    uint64_t descriptions;
    uint64_t names_address;
    uint32_t procedure_count;
    uint32_t description_count;
    uint32_t names_size;
    bool names_tried;
    char *names;
};

struct procedure {
    struct range range;
    uint32_t description;
    uint32_t name;
};

static void release(void *detail)
{
    struct block *block = detail;
    free(block->names);
    free(block);
}

static enum status visit(struct code_list *list, struct cursor *entry, int64_t age)
{
    const struct unspool_arch *arch = list->access->arch;
    struct block *block = calloc(1, sizeof *block);
    if (!block)
        return STATUS_NO_MEMORY;
    cursor_take(entry, arch->address_size);
    block->pointer = cursor_unsigned(entry, arch->address_size);
    block->procedures = cursor_unsigned(entry, arch->address_size);
    block->descriptions = cursor_unsigned(entry, arch->address_size);
    block->names_address = cursor_unsigned(entry, arch->address_size);
    uint32_t code_size = cursor_u32(entry);
    block->procedure_count = cursor_u32(entry);
    block->description_count = cursor_u32(entry);
    block->names_size = cursor_u32(entry);
    uint64_t start = arch_code_pointer(arch, block->pointer, 0).address;
    return code_list_add(list, (struct code_record){start, start + code_size, age, block});
}

static enum status collect(struct code_list *list, const struct registries *registries)
{
    size_t word = list->access->arch->address_size;
    uint64_t size = MIN(registries->ours.end - registries->ours.start, REGISTRY_SECTION_LIMIT);
    /* Compilers may pad between the copies, and padding reads as version 0. */
    for (uint64_t offset = 0; offset < size; offset += word) {
        uint8_t bytes[16];
        struct cursor registry = code_list_cursor(list, registries->ours.start + offset, bytes, 8 + word);
        uint32_t version = cursor_u32(&registry);
        cursor_u32(&registry);
        if (version == 0)
            continue;
        if (version != LAYOUT_VERSION)
            return STATUS_UNSUPPORTED;
        TRY(code_list_follow(list, cursor_unsigned(&registry, word), 6 * word + 16, visit));
        offset += 8;
    }
    return STATUS_OK;
}

/* Each read is a system call, so it takes a window, around where the address would lie among procedures of one size.
 * Every other one bisects instead, which bounds the search. */
static enum status find_procedure(const struct code_list *list, const struct code_record *record, uint64_t address,
                                  struct procedure *procedure)
{
    const struct block *block = record->detail;
    struct range *range = &procedure->range;
    *range = (struct range){record->start, record->end};
    uint64_t low = 0, high = block->procedure_count;
    for (bool bisects = false; low < high; bisects = !bisects) {
        uint64_t ahead =
            bisects ? (high - low) / 2 : (high - low) * (address - range->start) / (range->end - range->start);
        uint64_t index = low + ahead - MIN(ahead, (uint64_t)WINDOW / 2);
        uint8_t bytes[WINDOW * PROCEDURE_SIZE];
        struct cursor window = code_list_cursor(list, block->procedures + index * PROCEDURE_SIZE, bytes,
                                                (size_t)MIN(high - index, (uint64_t)WINDOW) * PROCEDURE_SIZE);
        if (window.failed)
            return STATUS_UNREADABLE;
        for (; index < high && cursor_left(&window); index++) {
            uint64_t start = record->start + cursor_u32(&window);
            uint32_t info = cursor_u32(&window);
            if (start <= address) {
                *procedure = (struct procedure){{start, range->end}, info & 0xff, info >> 8};
                low = index + 1;
            } else {
                range->end = MIN(start, range->end);
                high = index;
            }
        }
    }
    return low > 0 ? STATUS_OK : STATUS_ABSENT;
}

static enum status copy_names(struct code_list *list, const struct code_record *record)
{
    struct block *block = record->detail;
    if (block->names_tried)
        return STATUS_OK;
    block->names_tried = true;
    block->names_size = MIN(block->names_size, NAMES_LIMIT);
    if (block->names_size > 0 && code_list_spend(list, block->names_size) == STATUS_OK &&
        (block->names = code_list_copy(list, block->names_address, block->names_size)))
        block->names[block->names_size - 1] = '\0';
    return STATUS_OK;
}

static bool function_at(struct code_list *list, const struct code_record *record, uint64_t address,
                        struct generated_function *function)
{
    const struct block *block = record->detail;
    struct procedure procedure;
    if (find_procedure(list, record, address, &procedure) != STATUS_OK)
        return false;
    copy_names(list, record);
    *function = (struct generated_function){
        .range = procedure.range,
        .pointer = block->pointer + (procedure.range.start - record->start),
        .name = block->names && procedure.name < block->names_size ? block->names + procedure.name : NULL,
        .is_entry = true};
    return true;
}

/* Puts a description together as an FDE: its body, then a move to where this procedure's epilogue starts, then that. */
static enum status read_description(const struct table_query *query, uint64_t address, struct fde *fde)
{
    const struct unspool_arch *arch = query->arch;
    size_t word = arch->address_size;
    uint8_t bytes[16];
    struct cursor description = code_list_cursor(query->module->code_list, address, bytes, word + 8);
    uint64_t source = cursor_unsigned(&description, word);
    size_t body_size = cursor_u16(&description), epilogue_size = cursor_u16(&description);
    uint64_t epilogue_length = cursor_u16(&description);
    fde->cie.return_column = cursor_u8(&description);
    fde->cie.data_alignment = cursor_signed(&description, 1);
    fde->cie.code_alignment = 1;
    if (epilogue_length > fde->function.end - fde->function.start)
        return STATUS_CORRUPT;

    size_t size = body_size + 1 + word + epilogue_size;
    uint8_t *instructions = ARENA_NEW(query->scratch, uint8_t, size);
    if (!instructions)
        return STATUS_OVER_BUDGET;
    if (description.failed || !memory_read(query->memory, source, instructions, body_size + epilogue_size))
        return STATUS_UNREADABLE;
    memmove(instructions + size - epilogue_size, instructions + body_size, epilogue_size);
    instructions[body_size] = DW_CFA_SET_LOC;
    bytes_store(instructions + body_size + 1, word, arch->big_endian, fde->function.end - epilogue_length);
    fde->instructions.cursor = cursor_make((struct span){instructions, size}, arch->big_endian);
    fde->instructions.address_size = arch->address_size;
    return STATUS_OK;
}

static enum status find_row(const struct table_query *query, const struct code_record *record, struct row *row,
                            struct table_extent *extent)
{
    static const struct cfi_section absolute;
    const struct block *block = record->detail;
    struct procedure procedure;
    TRY(find_procedure(query->module->code_list, record, query->address, &procedure));
    if (procedure.description >= block->description_count)
        return STATUS_ABSENT;
    struct fde fde = {.function = procedure.range, .instructions.section = &absolute};
    TRY(read_description(query, block->descriptions + procedure.description * (query->arch->address_size + 8U), &fde));
    return cfi_run(query, &fde, row, extent);
}

const struct generator generator_blocks = {.title = "the list of registered blocks",
                                           .collect_from_module = collect,
                                           .function_at = function_at,
                                           .find_row = find_row,
                                           .prepare = copy_names,
                                           .release = release};
