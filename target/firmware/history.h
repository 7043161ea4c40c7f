/* What code did on one path from a trap's entry, in terms of the registers that it began with. Given the state that the
 * path has led to, this is solved for those registers. */
#pragma once

#include "target/firmware/privileged.h"

enum {
    HISTORY_NODE_LIMIT = 1024,
    HISTORY_STORE_LIMIT = 256,
    HISTORY_TEST_LIMIT = 64,
};

/* Node 0 is zero, and each register's first value follows. */
enum {
    NODE_ZERO,
    NODE_INITIAL,
    NODE_FIRST_MADE = NODE_INITIAL + SYSTEM_END,
    NODE_UNNAMED = HISTORY_NODE_LIMIT, /* an unknown value, which gets a node when it is first used */
};

struct term {
    uint32_t node;
    uint64_t offset;
};

enum node_kind {
    NODE_OPAQUE,
    NODE_SUM,
    NODE_ALU,
};

struct node {
    enum node_kind kind;
    enum alu alu;
    struct term left, right;
};

/* One of size 0 stands for a call, which may write anything below `address`. */
struct past_store {
    struct term address, value;
    unsigned size;
    bool is_on_stack;
};

/* A condition that held. */
struct past_test {
    struct term left, right;
    enum condition condition;
    unsigned size;
    bool is_signed;
};

/* It only grows along a path, so going back to a fork is restoring the counts. */
struct history_counts {
    unsigned nodes, stores, tests;
};

struct history {
    const struct unspool_arch *arch;
    struct history_counts counts;
    struct node nodes[HISTORY_NODE_LIMIT];
    struct past_store stores[HISTORY_STORE_LIMIT];
    struct past_test tests[HISTORY_TEST_LIMIT];
};

static inline struct term term_constant(uint64_t value)
{
    return (struct term){NODE_ZERO, value};
}

static inline bool term_equal(struct term a, struct term b)
{
    return a.node == b.node && a.offset == b.offset;
}

/* These need room for one more node. */
struct term history_opaque(struct history *history);
struct term history_sum(struct history *history, struct term left, struct term right);
struct term history_alu(struct history *history, enum alu alu, struct term left, struct term right);

/* The store that still holds these bytes, or NULL. */
const struct past_store *history_find_store(const struct history *history, struct term address, unsigned size);

/* `registers` are the terms at the path's end, by their homes, and `now` is what they really hold. Gives the registers
 * of `initial` that follow, and counts the facts that contradict the path. */
unsigned history_solve(const struct history *history, const struct term *registers, const struct cpu_state *now,
                       const struct unspool_memory *memory, struct cpu_state *initial);
