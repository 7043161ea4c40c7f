/* Tells unspool about generated code. This header stands alone: a program that uses it need not link libunspool.
 *
 * The structures are read as data from outside the program, so their layout is fixed for each version: members in the
 * order given, pointers of the program's own size, and no padding between them. */
#ifndef UNSPOOL_JIT_H
#define UNSPOOL_JIT_H

#include <sched.h>
#include <stdint.h>

#define UNSPOOL_JIT_VERSION 1

/* How to unwind any number of procedures: DWARF call frame instructions, with a code alignment of 1 and no initial
 * state. The first `body_size` bytes apply from a procedure's start. The `epilogue_size` bytes after them take over
 * `epilogue_length` bytes before its end, so that procedures of any length can share them. */
struct unspool_jit_description {
    const uint8_t *instructions;
    uint16_t body_size;
    uint16_t epilogue_size;
    uint16_t epilogue_length;
    uint8_t return_address_column;
    int8_t data_alignment;
};

/* A procedure reaches to the next one, or to the end of its block. */
struct unspool_jit_procedure {
    uint32_t offset; /* from the start of the block; ascending */
    uint32_t info;   /* UNSPOOL_JIT_INFO */
};

/* `description` is an index. With one past the block's count, such as UNSPOOL_JIT_EMULATE, the procedure is unwound by
 * reading its code. `name` is the offset, below 16 MiB, of a string in the block's names. */
#define UNSPOOL_JIT_INFO(description, name) ((uint32_t)(name) << 8 | (uint8_t)(description))
#define UNSPOOL_JIT_EMULATE 255

/* Consecutive procedures. Nothing in it, or that it points to, may change or be freed while it is registered. */
struct unspool_jit_block {
    struct unspool_jit_block *next;  /* set by unspool_jit_register */
    struct unspool_jit_block **link; /* likewise; readers ignore it */
    const void *code;                /* with the Thumb bit, for Thumb code */
    const struct unspool_jit_procedure *procedures;
    const struct unspool_jit_description *descriptions;
    const char *names; /* strings, each ending in a NUL; may be NULL */
    uint32_t code_size;
    uint32_t procedure_count;
    uint32_t description_count;
    uint32_t names_size;
};

struct unspool_jit_registry {
    uint32_t version;
    uint32_t lock; /* between writers; readers ignore it */
    struct unspool_jit_block *first;
};

#ifdef __cplusplus
extern "C" {
#endif

/* A reader finds this by its symbol or, in a stripped program, by its section. */
extern struct unspool_jit_registry unspool_jit_registry;
__attribute__((weak, visibility("default"),
               section(".unspool_jit"))) struct unspool_jit_registry unspool_jit_registry = {UNSPOOL_JIT_VERSION, 0, 0};

#ifdef __cplusplus
}
#endif

static inline void unspool_jit_lock(void)
{
    while (__atomic_exchange_n(&unspool_jit_registry.lock, 1, __ATOMIC_ACQUIRE))
        sched_yield();
}

static inline void unspool_jit_unlock(void)
{
    __atomic_store_n(&unspool_jit_registry.lock, 0, __ATOMIC_RELEASE);
}

/* Both take constant time, and may be called from any thread but not from a signal handler. Each changes what a reader
 * sees with a single store, so the list is whole wherever the program is stopped. */
static inline void unspool_jit_register(struct unspool_jit_block *block)
{
    unspool_jit_lock();
    block->next = unspool_jit_registry.first;
    block->link = &unspool_jit_registry.first;
    if (block->next)
        block->next->link = &block->next;
    __atomic_store_n(block->link, block, __ATOMIC_RELEASE);
    unspool_jit_unlock();
}

static inline void unspool_jit_cancel(struct unspool_jit_block *block)
{
    unspool_jit_lock();
    __atomic_store_n(block->link, block->next, __ATOMIC_RELEASE);
    if (block->next)
        block->next->link = block->link;
    unspool_jit_unlock();
}

#endif
