/* Agent expressions, compiled and run on this CPU. A pad must agree with the interpreter, and change no register. */
#include "tests/fuzz/fuzz.h"

#include "tests/patching/rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rig_seed(size);
    rig_check_condition((struct span){data, size});
    return 0;
}

void fuzz_make_seeds(void)
{
    FUZZ_SEED_TEXT(
        "\x26\x00\x01\x19\x16\x20\x22\x05\x05\x28\x04\x22\x03\x14\x20\x00\x16\x22\x00\x21\x00\x18\x22\x01\x27");
    FUZZ_SEED_TEXT("\x22\x01\x22\x02\x25\x80\0\0\0\0\0\0\0\x33\x32\x02\x2b\x29\x0a\x07\x2a\x10\x27");
    FUZZ_SEED_TEXT("\x26\x00\x03\x26\x00\x07\x09\x26\x00\x10\x08\x0e\x20\x00\x12\x22\x00\x27\x26\x00\x02\x1a\x12\x27");
}
