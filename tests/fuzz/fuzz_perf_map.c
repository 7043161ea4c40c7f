/* Perf maps. */
#include "tests/fuzz/fuzz.h"

#include "tests/fuzz/made_up.h"

static int open_input(void *context, const struct unspool_mapping *mapping)
{
    (void)mapping;
    return made_up_file(*(const struct span *)context);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct unspool_accessors accessors = {.open_file = open_input, .context = &(struct span){data, size}};
    struct unspool_space *space;
    FUZZ_REQUIRE(unspool_space_create(made_up_arch((unsigned)size), &accessors, NULL, &space) == UNSPOOL_OK);
    FUZZ_REQUIRE(unspool_space_add_perf_map(space, "map") == UNSPOOL_OK);
    for (uint64_t address = 0; address < 0x400; address += 0x3f)
        made_up_inquire(space, address);
    made_up_inquire(space, UINT64_MAX - 1);
    unspool_space_destroy(space);
    return 0;
}

void fuzz_make_seeds(void)
{
    FUZZ_SEED_TEXT("100 80 JS:*hot /app/index.js:3:12\n180 2c Builtin:JSEntry\n100 40 JS:^warm\n");
    FUZZ_SEED_TEXT("0x0000000000000200 0x00000000000000F0 long Hot.spin(long, int)\r\n\r\nffffffffffffff00 ff last");
}
