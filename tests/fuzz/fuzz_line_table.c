/* DWARF line programs. The input is also each section of strings. */
#include "tests/fuzz/fuzz.h"

#include "unwind/symbols/line_table.h"

static const uint64_t addresses[] = {0, 0x1000, 0x1003, 0x1004, 0x2000, UINT64_MAX};

static void take_row(void *table, size_t index, struct line_row row, struct line_sequence sequence)
{
    (void)sequence;
    FUZZ_REQUIRE(index < COUNT_OF(addresses));
    AUTO_BUFFER struct buffer path = {0};
    line_table_path(table, row.file, "/build", &path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span bytes = {data, size};
    struct file_copy strings = file_copy_of_memory(bytes);
    for (int big_endian = 0; big_endian <= 1; big_endian++) {
        struct line_table table;
        if (line_table_open(&table, &(struct line_sections){bytes, strings, strings, strings, big_endian}) == STATUS_OK)
            FUZZ_REQUIRE(line_table_run(&table, addresses, COUNT_OF(addresses), take_row, &table) != STATUS_NO_MEMORY);
        line_table_free(&table);
    }
    return 0;
}

/* The line base and range, the opcode base, and each standard opcode's count of operands. */
#define OPCODES "\xfb\x0e\x0d\0\1\1\1\1\0\0\0\1\0\0\1"
/* Start at 0x1000, two special opcodes, advance, and end. */
#define PROGRAM "\0\x09\x02\0\x10\0\0\0\0\0\0\x13\x4b\x02\x04\0\x01\x01"

void fuzz_make_seeds(void)
{
    FUZZ_SEED_TEXT("\x35\0\0\0\4\0\x1d\0\0\0\1\1\1" OPCODES "d\0\0x.c\0\1\0\0\0" PROGRAM);
    FUZZ_SEED_TEXT("\x44\0\0\0\5\0\x08\0\x2a\0\0\0\1\1\1" OPCODES "\1\1\x1f\1\4\0\0\0"
                   "\2\1\x08\2\x0b\2x.c\0\0y.c\0\0" PROGRAM);
}
