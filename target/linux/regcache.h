/* The registers of a stopped thread. Each register set is fetched on first use, and written back by a flush. */
#pragma once

#include "arch/register_sets.h"
#include "target/cpu.h"

#include <sys/types.h>

enum {
    REGCACHE_SET_LIMIT = 12,
    GENERAL_SET_ROOM = 80 * sizeof(long), /* PA-RISC's is the largest */
};

struct regset {
    uint32_t note;
    uint32_t size;
    uint32_t capacity;
    bool valid;
    bool dirty;
    uint8_t *bytes;
};

/* Set `tid` and `cpu`, and zero the rest. */
struct regcache {
    pid_t tid;
    const struct target_cpu *cpu;
    struct regset sets[REGCACHE_SET_LIMIT];
};

/* Makes room for the general registers now, so that getting past a trap cannot fail for want of memory. */
MUST_CHECK bool regcache_reserve(struct regcache *cache);

/* The set, fetched if need be, or NULL. Whoever changes its bytes sets `dirty`. */
struct regset *regcache_fetch(struct regcache *cache, uint32_t note);

/* `info->bits / 8` bytes in the CPU's order. False if the kernel does not give that register. One that is in no
 * set reads as zero, and ignores writes. */
MUST_CHECK bool regcache_read(struct regcache *cache, const struct register_info *info, void *bytes);
MUST_CHECK bool regcache_write(struct regcache *cache, const struct register_info *info, const void *bytes);

/* A register of up to 64 bits, by the unwinder's number. */
MUST_CHECK bool regcache_get(struct regcache *cache, unsigned number, uint64_t *value);
MUST_CHECK bool regcache_set(struct regcache *cache, unsigned number, uint64_t value);

/* Every register that has an unwinder's number. */
MUST_CHECK bool regcache_get_all(struct regcache *cache, struct unspool_registers *registers);

/* Where the thread is, without mode or privilege bits in the address. */
MUST_CHECK bool regcache_location(struct regcache *cache, struct code_point *at);

/* Call this before resuming or detaching. What the kernel refuses is still to be flushed, and gives false. */
bool regcache_flush(struct regcache *cache);

/* Forgets every value, once the thread has run. */
void regcache_invalidate(struct regcache *cache);

/* Replaces a whole set, as a change to be flushed. */
MUST_CHECK bool regcache_store(struct regcache *cache, uint32_t note, struct span bytes);

/* Copies the sets that `from` has fetched into `to`, as changes to be flushed: both saves and restores. */
MUST_CHECK bool regcache_copy(struct regcache *to, const struct regcache *from);
void regcache_free(struct regcache *cache);
