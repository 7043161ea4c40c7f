/* Agent expressions, as conditions and as commands. The input is also the target's memory. */
#include "tests/fuzz/fuzz.h"

#include "target/debug/agent/agent.h"

#include <string.h>

static size_t read_input(void *context, uint64_t address, void *bytes, size_t size)
{
    const struct span *input = context;
    if (address >= input->size)
        return 0;
    size = MIN(size, input->size - (size_t)address);
    memcpy(bytes, input->data + address, size);
    return size;
}

static bool read_register(__attribute__((unused)) void *context, unsigned number, uint64_t *value)
{
    *value = UINT64_C(1) << number % 64;
    return number < 64;
}

static bool use_variable(__attribute__((unused)) void *context, unsigned number, uint64_t *value, bool sets)
{
    static uint64_t variable;
    variable = sets ? *value : variable;
    *value = variable;
    return number % 2 == 0;
}

static bool record_variable(__attribute__((unused)) void *context, unsigned number)
{
    return number % 2 == 0;
}

static void record_memory(void *context, uint64_t address, uint64_t size, bool ends_at_zero)
{
    (void)context, (void)address, (void)size, (void)ends_at_zero;
}

static const struct agent_tracing tracing = {use_variable, record_variable, record_memory, NULL};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {data, size};
    AUTO_BUFFER struct buffer output = {0};
    struct agent_target target = {{read_input, &input},      read_register, NULL, size & 1 ? 4 : 8, size & 2, &output,
                                  size & 8 ? &tracing : NULL};
    uint64_t value;
    enum status status = agent_evaluate(input, &target, size & 4 ? &value : NULL);
    FUZZ_REQUIRE(status != STATUS_SYSTEM && output.size <= AGENT_OUTPUT_LIMIT + 2 * AGENT_STRING_LIMIT);
    return 0;
}

void fuzz_make_seeds(void)
{
    FUZZ_SEED_TEXT("\x26\x00\x01\x19\x16\x20\x22\x05\x05\x28\x04\x22\x03\x14\x20\x00\x13\x22\x00\x22\x01\x27");
    FUZZ_SEED_TEXT("\x22\x01\x22\x02\x25\x80\0\0\0\0\0\0\0\x33\x32\x02\x2b\x29\x0a\x07\x2a\x10\x27");
    FUZZ_SEED_TEXT("\x22\x41\x22\xfe\x22\x10\x22\x00\x22\x00\x34\x03\x00\x15%-6.3s|%#04llx|%c\\n.\0\x27");
}
