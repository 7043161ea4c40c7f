/* The row at every instruction of a block, from one replay of it. */
#pragma once

#include "unwind/emulate/engine/run.h"

enum sighting_kind {
    SIGHTING_PLAIN,
    SIGHTING_PREDICATED, /* on a path that has decided a predicate; the other path may have another row */
    SIGHTING_CALL,       /* the last byte of a call, where a return address is looked up; `run->instruction` is it */
};

struct sighting {
    enum sighting_kind kind;
    struct range bytes;
    uint32_t mode;
    const struct row *row; /* NULL if there is none */
    bool is_as_before;     /* the row is that of this block's last sighting */
};

struct visit {
    /* While this runs, `run->state` is the state at the sighting. */
    void (*see)(void *context, struct run *run, const struct sighting *sighting);
    void *context;

    /* The rest is the visit's own. */
    struct sighting sighting;
    uint32_t next_mode;
    bool has_row;
    uint64_t watched; /* the registers that the row may rest on */
    struct instruction instruction;
    struct row row;
};

void visit_block(struct run *run, struct node *node, struct visit *visit);

/* `run_mark` during a visit. */
bool visit_mark(struct run *run, uint64_t address, unsigned tag);
