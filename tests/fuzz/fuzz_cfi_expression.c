/* DWARF expressions. The first byte picks the CPU. Where one can be made a plain rule, both must give one value. */
#include "tests/fuzz/fuzz.h"

#include "tests/fuzz/made_up.h"
#include "unwind/tables/cfi.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    const struct unspool_arch *arch = made_up_arch(data[0]);
    struct span expression = {data + 1, size - 1};
    struct unspool_registers registers = made_up_registers(arch);
    const struct unspool_memory memory = {made_up_read, NULL};
    uint64_t cfa = 0x8000, result;
    enum status status = cfi_evaluate(arch, expression, &registers, &memory, &cfa, &result);

    struct rule rule;
    if (!cfi_simplify(arch, expression, &rule))
        return 0;
    uint64_t plain = arch_wrap(arch, registers.value[rule.base] + (uint64_t)rule.offset);
    bool readable = rule.kind == RULE_VALUE || memory_read_integer(&memory, arch, plain, arch->address_size, &plain);
    FUZZ_REQUIRE(status == (readable ? STATUS_OK : STATUS_UNREADABLE));
    FUZZ_REQUIRE(!readable || result == arch_wrap(arch, plain + (uint64_t)rule.addend));
    return 0;
}

void fuzz_make_seeds(void)
{
    FUZZ_SEED_TEXT("\x00\x77\x08\x80\x00\x3f\x1a\x3b\x2a\x33\x24\x22"); /* the CFA in an x86-64 PLT */
    FUZZ_SEED_TEXT("\x00\x77\xa0\x01\x06\x23\x08");
    FUZZ_SEED_TEXT("\x01\x35\x31\x1c\x12\x28\xfa\xff\x17\x94\x02");
    FUZZ_SEED_TEXT("\x02\x92\x2e\x00\x38\x1e\x22");
}
