/* A trace is jumped into, and runs in the interpreter's frame with some more stack below it. Nothing in its code says
 * how much. But that frame holds the running Lua thread, whose state points back at the frame. */
#include "unwind/walk/luajit.h"

#include "unwind/generated/generated.h"
#include "unwind/modules/files.h"

#include <string.h>

enum {
    FRAME_SIZE = 80, /* the interpreter's on x86-64, return address included */
    SPILL_LIMIT = 2048,
    THREAD_TYPE = 6,
    FRAME_FLAGS = 3, /* in the low bits of the pointer back */
};

/* With 64-bit references, and with 32-bit ones. */
static const struct layout {
    uint8_t reference_size;
    uint8_t thread_in_frame;
    uint8_t type_in_thread;
    uint8_t frame_in_thread;
} layouts[] = {{8, 16, 9, 80}, {4, 24, 5, 48}};

static bool has_luajit(struct unspool_walker *walker)
{
    uint64_t key = site_cache_key(&walker->cache, FACT_HAS_LUAJIT, (struct code_point){0});
    uint32_t known = memo_get(&walker->cache.memo, key);
    struct unspool_module *module;
    for (size_t i = 0; !known && (module = unspool_space_module(walker->space, i)); i++)
        if (!module_is_code_list(module) && module_exported_address(module, "luaJIT_setmode"))
            known = 2;
    memo_put(&walker->cache.memo, key, MAX(known, 1U));
    return known > 1;
}

enum status luajit_propose(struct unspool_walker *walker, struct site *site, struct row *row)
{
    static const char saved[][4] = {"rbp", "rbx", "r15", "r14"};
    const struct unspool_arch *arch = walker->arch;
    const struct unspool_module *module = code_module_at(&walker->code, site->location.at.address);
    if ((module && !module_is_code_list(module)) || strcmp(arch->name, "x86_64") != 0 || !has_luajit(walker))
        return STATUS_ABSENT;
    row_begin(row, rule_value(arch->sp, FRAME_SIZE), rule_saved(BASE_CFA, -8), 0);
    FOR_EACH_BIT (reg, arch->preserved)
        row_set(row, (unsigned)reg, rule_undefined());
    for (int i = 0; i < (int)COUNT_OF(saved); i++)
        row_set(row, arch_register_by_name(arch, saved[i])->number, rule_saved(BASE_CFA, -16 - 8 * i));
    return STATUS_OK;
}

static bool is_interpreter_frame(const struct unspool_walker *walker, const struct layout *layout, uint64_t address)
{
    const struct unspool_memory *memory = &walker->memory;
    uint64_t thread, type, back;
    return memory_read_integer(memory, walker->arch, address + layout->thread_in_frame, layout->reference_size,
                               &thread) &&
           thread && thread % 8 == 0 &&
           memory_read_integer(memory, walker->arch, thread + layout->frame_in_thread, 8, &back) &&
           (back & ~(uint64_t)FRAME_FLAGS) == address &&
           memory_read_integer(memory, walker->arch, thread + layout->type_in_thread, 1, &type) && type == THREAD_TYPE;
}

bool luajit_find_frame(struct unspool_walker *walker, const struct frame *frame, const struct row *row, uint64_t *sp)
{
    (void)row;
    uint64_t start = frame->registers.value[walker->arch->sp];
    for (*sp = start + -start % 16; *sp - start <= SPILL_LIMIT; *sp += 16)
        for (size_t i = 0; i < COUNT_OF(layouts); i++)
            if (is_interpreter_frame(walker, &layouts[i], *sp))
                return true;
    return false;
}
