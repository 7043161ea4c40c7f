/* The text that describes a chip's state: Intel HEX, S-records, and a pasted block of registers. */
#include "tests/fuzz/fuzz.h"

#include "target/dump/records.h"
#include "target/dump/register_block.h"

static void read_memory(struct span text)
{
    const struct record_format *format = records_format(text);
    struct regions regions = {0};
    AUTO_BUFFER struct buffer problem = {0};
    if (format)
        FUZZ_REQUIRE(records_read(format, text, &regions, &problem) ? regions.list.count > 0 : problem.size > 0);
    regions_free(&regions);
}

static void read_registers(struct span text, const char *cpu)
{
    struct register_block block = {.arch = arch_by_name(cpu)};
    AUTO_BUFFER struct buffer error = {0};
    FUZZ_REQUIRE(register_block_read(&block, text, &error) == (error.size == 0));
    FOR_EACH_BIT (number, block.registers.known)
        FUZZ_REQUIRE(number < CHIP_REGISTER_COUNT && block.registers.value[number] <= UINT32_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_memory((struct span){data, size});
    read_registers((struct span){data, size}, "cortex-m");
    read_registers((struct span){data, size}, "riscv32");
    return 0;
}

void fuzz_make_seeds(void)
{
    FUZZ_SEED_TEXT(
        ":020000042000DA\r\n:0400000001020304F2\r\n:020000021000EC\r\n:0400000001020304F2\r\n:00000001FF\r\n");
    FUZZ_SEED_TEXT("S0030000FC\nS3092000000001020304CC\nS107000001020304EE\nS70500000000FA\n");
    FUZZ_SEED_TEXT(
        "r0/a1: 0x1 LR [R14] = fffffff9\n(15) pc (/32): 0x000001a6\nsp  0x20000000  0x20000000\nSCB->CFSR=0");
    FUZZ_SEED_TEXT("MEPC    : 0x42000020  S0/FP   : 0x00000000\n x1/ra    80000010\n mcause: 11, Environment call");
}
