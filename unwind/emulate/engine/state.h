/* What the emulator knows at one instruction. A value may be vague, but it is never wrong. */
#pragma once

#include "arch/arch.h"
#include "base/arena.h"

enum value_kind {
    VALUE_UNKNOWN,
    VALUE_CONSTANT, /* offset */
    VALUE_SYMBOLIC, /* symbol + offset. A symbol below REGISTER_LIMIT is that register where the run began */
    VALUE_GLOBAL,   /* the word at the symbol's fixed address, which may change, + offset */
    VALUE_INDEX,    /* (some number below count << shift) + offset; a count of 0 is no bound */
    VALUE_ENTRY,    /* (an entry of the symbol's table << shift) + offset; symbol 0 is a table that was not located */
};

struct value {
    uint64_t offset; /* sign-extended from the size of an address */
    uint32_t symbol;
    uint16_t count;
    uint8_t shift;
    uint8_t kind; /* enum value_kind */
};

/* A word of stack whose contents are known. */
struct slot {
    uint32_t base; /* a symbol */
    int32_t offset;
    struct value value;
};

struct comparison {
    uint8_t flags; /* the register that holds it, or 0 for none */
    uint8_t left;
    uint8_t right;
    bool is_signed;
    bool has_limit; /* one side is the small constant `limit` */
    bool limit_is_left;
    uint16_t limit;
};

enum state_mark {
    MARK_UNSURE = 1 << 0,              /* the path crossed something that may not really lead here */
    MARK_AFTER_CLONE = 1 << 1,         /* this may be a new thread, on a stack of its own */
    MARK_HAS_CALLED = 1 << 2,          /* the `last_call` fields are set */
    MARK_LOST = 1 << 3,                /* it has run off the end of the function */
    MARK_SAVED_BY_OTHER_BASE = 1 << 4, /* registers were saved through a base other than SP, or by a helper */
    MARK_PASSED_LOCAL = 1 << 5, /* the last call's first argument pointed into the stack, as for a structure's return */
    MARK_SIGNED = 1 << 6,       /* the return address carries an authentication code */
    MARK_SECOND_KEY = 1 << 7,
};

enum {
    SLOT_LIMIT = 56,
};

/* What a path has passed through. */
struct history {
    struct comparison comparison;
    uint64_t last_call;  /* the address of the latest call whose effect on SP was assumed */
    uint64_t outer_call; /* the latest sound call that was made with SP furthest out, or 0 */
    int64_t outer_call_offset;
    uint64_t stored;         /* registers whose first value was stored on the stack before any call */
    uint32_t last_call_base; /* SP at that call */
    int32_t last_call_offset;
    uint16_t bound;    /* how many values the latest unsigned range check let through; 0 if there was none */
    uint16_t bound_at; /* the low bits of that check's address */
    uint8_t marks;     /* enum state_mark */
};

struct state {
    struct history history;
    unsigned slot_count;
    struct value registers[REGISTER_VALUE_LIMIT];
    struct slot slots[SLOT_LIMIT]; /* oldest first */
};

/* A state with only the room that it needs. */
struct kept_state {
    struct history history;
    unsigned slot_count;
    unsigned slot_capacity;
    struct value registers[]; /* the port's, followed by the slots */
};

static inline struct value value_constant(uint64_t constant)
{
    return (struct value){.kind = VALUE_CONSTANT, .offset = constant};
}

static inline struct value value_symbolic(uint32_t symbol, int64_t offset)
{
    return (struct value){.kind = VALUE_SYMBOLIC, .symbol = symbol, .offset = (uint64_t)offset};
}

static inline bool value_equal(struct value a, struct value b)
{
    return a.offset == b.offset && a.symbol == b.symbol && a.kind == b.kind && a.count == b.count && a.shift == b.shift;
}

static inline bool value_based_on(struct value value, uint32_t symbol)
{
    return value.kind == VALUE_SYMBOLIC && value.symbol == symbol;
}

/* Whether it is exactly what a register held where the run began. */
static inline bool value_is_initial(struct value value, unsigned reg)
{
    return value_based_on(value, reg) && value.offset == 0;
}

static inline bool value_is_some_initial(struct value value)
{
    return value.symbol < REGISTER_LIMIT && value_is_initial(value, value.symbol);
}

/* Each register holds its own symbol, and the stack nothing. */
void state_begin(struct state *state, const struct unspool_arch *arch);

/* Copies a state into `kept` if that has the room, or else into the arena. NULL when the arena is full. */
struct kept_state *state_keep(const struct state *state, const struct unspool_arch *arch, struct kept_state *kept,
                              struct arena *arena);
void state_restore(struct state *state, const struct unspool_arch *arch, const struct kept_state *kept);

/* Leaves in `kept` only what `state` agrees with, and says whether that changed it. `sp` stands for both states' SP. */
bool state_join(struct kept_state *kept, const struct unspool_arch *arch, const struct state *state, struct value sp);

/* The same for the registers other than SP, with the stack left as `kept` has it. */
bool state_join_registers(struct kept_state *kept, const struct unspool_arch *arch, const struct state *state);

/* Whether the first SP can still be found from some of the registers. */
bool state_holds_frame(const struct state *state, const struct unspool_arch *arch, uint64_t registers);

/* The registers whose first value each state holds, but in no one place, so that a join would lose it. */
uint64_t state_join_losses(const struct kept_state *kept, const struct unspool_arch *arch, const struct state *state);

const struct slot *state_find_slot(const struct state *state, uint32_t base, int64_t offset);
void state_remove_slot(struct state *state, unsigned index);

/* Whether a slot lies more than `margin` bytes beyond the top of the stack. */
bool state_slot_is_beyond(const struct state *state, const struct unspool_arch *arch, const struct slot *slot,
                          unsigned margin);
