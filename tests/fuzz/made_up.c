#include "tests/fuzz/made_up.h"

#include "tests/fuzz/fuzz.h"
#include "unwind/tables/tables.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unspool/names.h>

const struct unspool_arch *made_up_arch(unsigned choice)
{
    unsigned count = 1;
    while (arch_registry[count])
        count++;
    return arch_registry[choice % count];
}

struct unspool_registers made_up_registers(const struct unspool_arch *arch)
{
    struct unspool_registers registers = {0};
    for (unsigned i = 0; i < arch->register_count; i++)
        registers_set(&registers, i, MADE_UP_BASE + 16 * i);
    return registers;
}

size_t made_up_read(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct span *bytes = context;
    if (!bytes) {
        for (size_t i = 0; i < size; i++)
            ((uint8_t *)buffer)[i] = (uint8_t)((address + i) * 37);
        return address < BIT(20) ? size : 0;
    }
    uint64_t offset = address - MADE_UP_BASE;
    if (offset >= bytes->size)
        return 0;
    size = MIN(size, bytes->size - (size_t)offset);
    memcpy(buffer, bytes->data + offset, size);
    return size;
}

int made_up_file(struct span bytes)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    FUZZ_REQUIRE(fd >= 0 && write(fd, bytes.data, bytes.size) == (ssize_t)bytes.size && lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}

static void check_rule(const struct row *row, struct rule rule)
{
    if (rule.kind == RULE_VALUE_EXPRESSION || rule.kind == RULE_SAVED_EXPRESSION)
        FUZZ_REQUIRE(rule.offset >= 0 && rule.addend >= 0 && rule.offset + rule.addend <= row->expression_size);
    else
        FUZZ_REQUIRE(rule.kind <= RULE_SAVED && (rule.base <= BASE_CFA || rule.base == REGISTER_NONE));
}

static void check_row(const struct row *row, const struct table_extent *extent, uint64_t address)
{
    FUZZ_REQUIRE(range_holds(extent->row, address) && row->expression_size <= ROW_EXPRESSION_BYTES);
    FUZZ_REQUIRE(row->described < BIT(REGISTER_LIMIT));
    check_rule(row, row->cfa);
    check_rule(row, row->return_address);
    FOR_EACH_BIT (reg, row->described)
        check_rule(row, row->rules[reg]);
}

void made_up_inquire(struct unspool_space *space, uint64_t address)
{
    struct unspool_symbol symbol;
    if (unspool_space_symbol(space, address, &symbol) == UNSPOOL_OK)
        FUZZ_REQUIRE(symbol.start <= address && strlen(symbol.name) > 0);
    struct range range;
    if (space_code_at(space, address, &range) == CODE_PRESENT)
        FUZZ_REQUIRE(range_holds(range, address));

    static uint8_t memory[1 << 18] __attribute__((aligned(16)));
    struct arena scratch = {memory, sizeof memory, 0};
    struct table_query query = {.arch = unspool_space_arch(space),
                                .module = space_module_at(space, address),
                                .memory = space_memory(space),
                                .scratch = &scratch,
                                .address = address};
    if (!query.module)
        return;
    struct row row;
    struct table_extent extent;
    if (cfi_find_row(&query, &row, &extent) == STATUS_OK)
        check_row(&row, &extent, address);
    if (sframe_find_row(&query, &row, &extent) == STATUS_OK)
        check_row(&row, &extent, address);
    if (exidx_find_row(&query, &row, &extent) == STATUS_OK)
        check_row(&row, &extent, address);
    if (cfi_next_function(&query, &range) == STATUS_OK)
        FUZZ_REQUIRE(range.start >= address);
    unsigned link;
    if (parisc_find_function(&query, &range, &link) == STATUS_OK)
        FUZZ_REQUIRE(range_holds(range, address));
    struct module_function function;
    uint64_t next;
    if (module_function_before(query.module, address, &function, &next)) {
        FUZZ_REQUIRE(next > address);
        module_function_named(query.module, function.name, strlen(function.name), 0, &function);
    }
    module_import_name(query.module, address);
}
