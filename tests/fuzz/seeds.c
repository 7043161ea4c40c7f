/* Writes a target's seeds into the corpus directory that UNSPOOL_FUZZ_CORPUS names, before libFuzzer reads it. */
#include "tests/fuzz/fuzz.h"

#include "base/buffer.h"

#include <stdio.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);

static const char *corpus;

void fuzz_seed(const void *bytes, size_t size)
{
    static unsigned count;
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "%s/seed-%u", corpus, count++);
    FILE *file = fopen(buffer_string(&path), "wb");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0) {
        perror(buffer_string(&path));
        exit(1);
    }
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    corpus = getenv("UNSPOOL_FUZZ_CORPUS");
    if (corpus)
        fuzz_make_seeds();
    return 0;
}
