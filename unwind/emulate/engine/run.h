/* One walk over a control-flow graph, and the parts of the engine that share it. */
#pragma once

#include "unwind/emulate/engine/emulator.h"
#include "unwind/emulate/engine/evidence.h"
#include "unwind/emulate/engine/state.h"

enum run_kind {
    RUN_FROM_ENTRY, /* from a function's start to a fixed point, joining states */
    RUN_FORWARD,    /* from anywhere to the first good return; any one path will do, so nothing is joined */
    RUN_CALLEE,     /* likewise from a function's start, to learn whether and how it returns */
    RUN_SURVEY,     /* along every path from a function's start, to learn whether any leads out of sight */
};

/* An instruction, on a path that has already decided one predicate (or CONDITION_ALWAYS). */
struct place {
    struct code_point at;
    uint8_t assumed;
};

/* Besides an assumed condition, what the low bits of a key in the run's memo can say about an address. */
enum place_tag {
    TAG_DELAY_SLOT = 24,
    TAG_RETURN_ADDRESS, /* the call that returns here is in progress */
    TAG_DATA,           /* the code reads this as a constant or a table */
    TAG_CALLED,         /* the instruction before this one calls it, so it starts a function */
};

enum edge {
    EDGE_PLAIN,
    EDGE_AFTER_CALL, /* it loses to any other, since the call may never return */
    EDGE_DISTANT,    /* perhaps a tail call: followed only when everything nearer has failed */
    EDGE_GUESSED,    /* from a table with no known end: followed late, and taken back if it makes no sense */
};

struct node {
    struct place place;
    struct kept_state *state;
    struct node *children[2]; /* in the queue */
    struct node *previous;    /* in order of creation */
    uint64_t priority;
    uint64_t only_after_call; /* the call whose return is the only way here so far, or 0 */
    uint32_t round;
    bool queued;
    bool executed;
    bool withdrawn;
    bool awaits_stack; /* its state came by a path that had lost its frame, and gives way to the next */
};

struct deferred_edge {
    struct deferred_edge *next;
    uint64_t source;
    struct code_point target;
    struct kept_state *state;
    enum edge edge;
};

enum symbol_kind {
    SYMBOL_LOADED,  /* the word that was at `base` + `address` when the run began */
    SYMBOL_FRESH,   /* a new base for the stack, made at `address` by alloca, realignment or a join */
    SYMBOL_LANDED,  /* what the saved register `base` holds where an exception lands */
    SYMBOL_MOVE,    /* how far SP moved from the first SP + `address`, to make the fresh base `base` */
    SYMBOL_NAMED,   /* a number that is not known, but which the store at `address` used as an index */
    SYMBOL_INDEXED, /* the symbol `base` + as many words as the symbol `address` says */
    SYMBOL_GLOBAL,
    SYMBOL_TABLE,
};

struct symbol {
    uint64_t address;
    uint32_t base;
    uint16_t count; /* this and the next two describe a table's entries */
    uint8_t size;
    bool is_signed;
    bool made_odd; /* the code sets a mode bit in each entry */
    uint8_t kind;  /* enum symbol_kind */
};

/* How far a run from an entry is taken in search of a location. */
enum effort {
    EFFORT_NEAR,     /* the function's own branches */
    EFFORT_JUMPS,    /* tail calls and guessed tables too */
    EFFORT_INTERIOR, /* and blocks inside the function that nothing is seen to reach */
    EFFORT_TRAILING, /* and such blocks just after it, where its end is not known */
};

enum callee_kind {
    CALLEE_UNKNOWN = 1, /* nothing says that it breaks the ABI */
    CALLEE_RETURNS,
    CALLEE_NEVER_RETURNS,
    CALLEE_MAY_NOT_RETURN, /* it moves to another stack, as longjmp does */
    CALLEE_FAR_JUMP,       /* it takes down its caller's frame: the call only serves to reach further than a jump */
    CALLEE_HELPER,         /* short and straight, so it is run in place: it need not keep to the ABI */
    CALLEE_PROFILING_HOOK,
};

struct callee {
    enum callee_kind kind;
    unsigned popped; /* bytes of its arguments */
};

enum {
    CORRECTION_LIMIT = 48,
};

/* What an earlier attempt at the run learnt about one call. */
struct correction {
    uint64_t call;
    bool never_returns; /* or else it pops one word */
};

struct run {
    struct emulator *emulator;
    const struct unspool_arch *arch;
    enum run_kind kind;
    struct function function;
    struct unspool_module *module; /* of the start; may be NULL */
    bool is_root;
    bool is_profiling_hook;
    unsigned depth; /* of callee runs */
    size_t arena_start;
    size_t graph_start;
    struct correction corrections[CORRECTION_LIMIT];
    unsigned correction_count;
    bool infers_pops;
    bool doubts_tables;
    bool was_cut_short; /* in any attempt */
    enum forward_standard standard;

    /* Everything from here to `state` starts again with each attempt. */
    struct memo memo;
    struct node *queue;
    struct node *newest;
    struct node *node; /* the one that is executing */
    struct deferred_edge *deferred;
    struct deferred_edge *last_deferred;
    uint32_t round; /* nodes of earlier rounds are final, so an answer does not depend on how far the run has gone */
    uint32_t first_unreached_round; /* this and the next are 0 until there is one */
    uint32_t first_trailing_round;
    uint32_t node_count;
    int64_t fuel;
    int64_t distant_work;
    uint64_t address;      /* of the instruction that is executing */
    uint64_t first_switch; /* the address of the first jump through a table, or 0 */
    uint64_t highest;      /* the end of the code that plainly belongs to the function */
    bool exhausted;
    bool restart;
    bool finished;
    bool settled; /* the first round reached its fixed point */
    struct evidence evidence;
    struct evidence first_impression;    /* the evidence when it first sufficed */
    const struct evidence *before_trial; /* set while a round is on trial */
    unsigned other_link;                 /* the register that it returned through, if not `function.link` */
    bool returns_from_exception;
    bool has_clone;
    bool throws;
    bool pushes_label;      /* as OCaml does for a handler, which no branch then leads to */
    bool starts_thread;     /* after a clone, it calls through a pointer before it makes any other call */
    struct value stub_slot; /* the GOT slot that it jumps through, if that is all that it does */
    uint64_t stop_key;      /* while a block is replayed, where to stop; else 0 */
    struct visit *visit;    /* while a block is replayed for `visit_block`; else NULL */

    /* For entering blocks that nothing is seen to reach. */
    bool lost_frameless_jump;
    struct kept_state *body;      /* the state between calls, with the whole frame built */
    struct kept_state *lost_jump; /* the state at a jump, from inside the frame, that could not be followed */
    int64_t body_rank;
    uint64_t resaved; /* registers that a landing pad on trial saves, so that they were not saved where it began */
    struct code_point unreached_cursor;

    /* The answer of a callee run, and of a forward run. */
    struct callee summary;
    bool has_row;
    bool row_is_sure;
    bool row_is_weak;      /* it takes a jump through a table for a tail call */
    bool has_left_cases;   /* code that was taken for a case of a switch turned out to be a function */
    bool moves_sp_in_loop; /* a path came back to a block with another SP */
    struct row *row;       /* two: the best so far, and room for another */

    struct state state;
    struct state spare;
    struct instruction instruction;
    struct instruction other_instruction;
};

static inline uint64_t place_key(uint64_t address, unsigned tag)
{
    return address << 5 | tag;
}

static inline void *run_item(const struct run *run, uint32_t place)
{
    return run->emulator->scratch->memory + place;
}

static inline uint32_t run_place_of(const struct run *run, const void *item)
{
    return (uint32_t)((const uint8_t *)item - run->emulator->scratch->memory);
}

static inline const struct symbol *run_symbol(const struct run *run, uint32_t symbol)
{
    return run_item(run, symbol);
}

/* The symbol that a value is based on, if it is of that kind; or NULL. */
static inline const struct symbol *run_symbol_of(const struct run *run, struct value value, enum symbol_kind kind)
{
    bool is_made = value.kind == VALUE_SYMBOLIC && value.symbol >= REGISTER_LIMIT;
    return is_made && run_symbol(run, value.symbol)->kind == kind ? run_symbol(run, value.symbol) : NULL;
}

static inline const struct symbol *run_loaded_word(const struct run *run, struct value value)
{
    return run_symbol_of(run, value, SYMBOL_LOADED);
}

static inline struct value run_plus(const struct run *run, struct value value, uint64_t addend)
{
    if (value.kind != VALUE_UNKNOWN)
        value.offset = (uint64_t)sign_extend(value.offset + addend, run->arch->address_size * 8U);
    return value;
}

static inline struct value run_constant(const struct run *run, uint64_t constant)
{
    return run_plus(run, value_constant(0), constant);
}

static inline struct value run_sp(const struct run *run)
{
    return run->state.registers[run->arch->sp];
}

/* Bytes that a call pushes. */
static inline int64_t run_pushed(const struct run *run)
{
    return arch_call_pushes(run->arch);
}

/* How far a value based on the first SP lies from it, towards older frames. */
static inline int64_t run_outward(const struct run *run, struct value value)
{
    return (int64_t)(run->arch->stack_grows_up ? -value.offset : value.offset);
}

/* The symbol of the return address in a run from an entry. The pc's stands for one that the call pushed. */
static inline unsigned run_return_symbol(const struct run *run)
{
    return run->function.link == REGISTER_NONE ? run->arch->pc : run->function.link;
}
