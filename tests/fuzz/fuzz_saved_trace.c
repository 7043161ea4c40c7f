/* The JSON that `unspool symbolize` reads. */
#include "tests/fuzz/fuzz.h"

#include "cli/symbolize/saved_trace.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct json_reader reader = {.file = size ? fmemopen((void *)data, size, "r") : NULL};
    if (!reader.file)
        return 0;
    struct options options = {0};
    struct saved_trace saved = {.target = command_create_target(&options)};
    saved.trace = (struct trace){.target = saved.target, .options = &options};
    saved_trace_read(&saved, &reader);
    FUZZ_REQUIRE(json_has_failed(&reader) || saved.sites.count == saved.trace.sites.count);
    for (size_t i = 0; i < saved.trace.stacks.count; i++) {
        const struct trace_stack *stack = &saved.trace.stacks.items[i];
        FUZZ_REQUIRE(stack->first_frame + stack->frame_count <= saved.trace.frames.count);
    }
    saved_trace_free(&saved);
    buffer_free(&reader.error);
    fclose(reader.file);
    return 0;
}

void fuzz_make_seeds(void)
{
    FUZZ_SEED_TEXT(
        "{\"schema\": 1, \"arch\": \"x86_64\", \"pid\": 4, \"warnings\": [\"\\ud83d\\udd25\\n\"], \"x\": [{}, 1e3],"
        "\"modules\": [{\"path\": \"/a\", \"build_id\": \"80fb\", \"load_bias\": \"0x1000\"}],"
        "\"threads\": [{\"tid\": 4, \"tids\": [4, 5], \"name\": null, \"signal\": \"SIGSEGV\","
        "\"end\": \"loop\", \"frames\": [{\"pc\": \"0x1010\", \"inlined\": true, \"function\": \"f\"},"
        "{\"pc\": \"0x1010\", \"pc_kind\": \"exact\", \"method\": \"cfi\", \"module\": \"/a\","
        "\"offset\": \"0x10\", \"file\": \"a.c\", \"line\": 3}]}]}");
}
