/* A chain is the frames that follow from taking one word beyond damage for a return address. Calls that have returned
 * leave chains too, among the locals of live functions; rivals.h tells them apart. */
#pragma once

#include "unwind/emulate/call_values.h"
#include "unwind/walk/walker.h"

/* The words in which a function has saved preserved registers. */
struct saves {
    uint64_t start;
    uint64_t words; /* a bit for each */
};

struct chain {
    struct frame first;
    uint64_t slot;       /* that holds its pc */
    struct saves saves;  /* where its callee saved the registers that `first` knows */
    size_t length;       /* in frames */
    uint64_t broke_at;   /* 0, or where a long chain met more damage */
    bool may_be_pointer; /* to a function, which seems to follow a call if the function before it ends with one */
    bool has_weak_root;  /* zeros or a pointer in old data are enough to make it, and few frames bear it out */
};

/* Whether `word`, found at `slot`, begins a chain that passes the judge up to a root. `last` is the outermost frame
 * that is certain. */
bool chain_try(struct unspool_walker *walker, const struct frame *last, uint64_t slot, uint64_t word,
               struct chain *chain);

/* The function that a frame's call leads to, past any stub; false if that is not known. */
bool chain_callee(struct unspool_walker *walker, struct location call, struct code_point *callee);

/* Whether it leads to a stub, or to the first instructions of a function, that holds the location. */
bool chain_calls_stub_at(struct unspool_walker *walker, struct location call, struct location location);

/* The most stack that this function takes. */
bool chain_callee_size(struct unspool_walker *walker, struct location call, struct deepest_frame *frame);

struct saves chain_saves(const struct unspool_arch *arch, const struct row *row, uint64_t cfa);

/* A walker's `mend`. */
bool chain_mend(struct unspool_walker *walker, const struct row *row);
