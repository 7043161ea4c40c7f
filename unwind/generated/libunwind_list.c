/* What _U_dyn_register records, in the layout of libunwind 1.6's <libunwind-dynamic.h>. */
#include "unwind/generated/generator.h"

#include "unwind/tables/cfi.h"

#include <stdlib.h>
#include <string.h>

enum {
    FORMAT_PROCEDURE = 0, /* its operations describe IA-64 frames only, so the code is read instead */
    FORMAT_REMOTE_TABLE = 2,
    FORMAT_IP_OFFSET = 4,
    PAIR_SIZE = 8, /* two 32-bit offsets: of a function, and of its FDE */
    NAME_LIMIT = 1024,
    NAME_PIECE = 64,
};

struct registration {
    uint64_t pointer;
    uint32_t format;
    uint64_t segment_base;
    uint64_t table;
    uint64_t pair_count;
    char name[];
};

/* In aligned pieces, because a stub may refuse the whole of a read that runs off a mapping. */
static size_t read_name(const struct code_list *list, uint64_t address, char name[NAME_LIMIT])
{
    size_t length = 0;
    while (length + NAME_PIECE <= NAME_LIMIT) {
        size_t size = NAME_PIECE - (size_t)((address + length) % NAME_PIECE);
        size_t found =
            strnlen(name + length, list->memory.read(list->memory.context, address + length, name + length, size));
        length += found;
        if (found < size)
            break;
    }
    return length;
}

static enum status visit(struct code_list *list, struct cursor *entry, int64_t age)
{
    const struct unspool_arch *arch = list->access->arch;
    size_t word = arch->address_size;
    struct registration fields = {0};
    cursor_take(entry, word); /* prev */
    fields.pointer = cursor_unsigned(entry, word);
    uint64_t end = cursor_unsigned(entry, word);
    cursor_take(entry, word); /* gp */
    fields.format = cursor_u32(entry);
    cursor_take(entry, 4 + word); /* pad and load_offset */
    uint64_t name_address = cursor_unsigned(entry, word);
    fields.segment_base = cursor_unsigned(entry, word);
    fields.pair_count = cursor_unsigned(entry, word) * word / PAIR_SIZE;
    fields.table = cursor_unsigned(entry, word);

    char name[NAME_LIMIT];
    size_t length = name_address ? read_name(list, name_address, name) : 0;
    TRY(code_list_spend(list, sizeof fields + length));
    struct registration *registration = calloc(1, sizeof fields + length + 1);
    if (!registration)
        return STATUS_NO_MEMORY;
    *registration = fields;
    memcpy(registration->name, name, length);
    uint64_t start = arch_code_pointer(arch, fields.pointer, 0).address;
    return code_list_add(list, (struct code_record){start, end, age, registration});
}

static enum status collect(struct code_list *list, const struct registries *registries)
{
    const struct unspool_arch *arch = list->access->arch;
    uint64_t first;
    if (!registries->libunwind_list ||
        !memory_read_integer(&list->memory, arch, registries->libunwind_list + 8, arch->address_size, &first))
        return STATUS_OK;
    return code_list_follow(list, first, 10U * arch->address_size + 8, visit);
}

static bool function_at(struct code_list *list, const struct code_record *record, uint64_t address,
                        struct generated_function *function)
{
    (void)list, (void)address;
    const struct registration *registration = record->detail;
    *function = (struct generated_function){.range = {record->start, record->end},
                                            .pointer = registration->pointer,
                                            .name = registration->name,
                                            .is_entry = registration->format == FORMAT_PROCEDURE};
    return true;
}

static enum status find_fde(const struct table_query *query, const struct code_record *record, uint64_t *address)
{
    const struct registration *registration = record->detail;
    uint64_t base = registration->format == FORMAT_IP_OFFSET ? record->start : registration->segment_base;
    enum status status = STATUS_ABSENT;
    for (uint64_t low = 0, high = registration->pair_count; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        uint8_t bytes[PAIR_SIZE];
        struct cursor pair =
            code_list_cursor(query->module->code_list, registration->table + middle * PAIR_SIZE, bytes, sizeof bytes);
        uint64_t start = arch_wrap(query->arch, base + (uint64_t)cursor_signed(&pair, 4));
        if (pair.failed)
            return STATUS_UNREADABLE;
        if (start <= query->address) {
            *address = arch_wrap(query->arch, registration->segment_base + (uint64_t)cursor_signed(&pair, 4));
            status = STATUS_OK;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return status;
}

static enum status find_row(const struct table_query *query, const struct code_record *record, struct row *row,
                            struct table_extent *extent)
{
    /* An FDE and its CIE may lie anywhere, so the section is all of memory. */
    static const struct cfi_section everywhere = {.size = UINT64_MAX};
    const struct registration *registration = record->detail;
    if (registration->format != FORMAT_REMOTE_TABLE && registration->format != FORMAT_IP_OFFSET)
        return STATUS_ABSENT;
    uint64_t address = 0, next;
    struct fde fde = {0};
    TRY(find_fde(query, record, &address));
    TRY(cfi_read_fde(query, &everywhere, address, &fde, &next));
    return range_holds(fde.function, query->address) ? cfi_run(query, &fde, row, extent) : STATUS_ABSENT;
}

const struct generator generator_libunwind = {.title = "libunwind's list of generated code",
                                              .collect_from_module = collect,
                                              .function_at = function_at,
                                              .find_row = find_row,
                                              .release = free};
