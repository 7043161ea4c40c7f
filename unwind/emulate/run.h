/* One walk over a control-flow graph, and the parts of the engine that share it. */
#pragma once

#include "unwind/emulate/emulate.h"
#include "unwind/emulate/state.h"

enum run_kind {
    RUN_FROM_ENTRY, /* from a function's start to a fixed point, joining states */
    RUN_FORWARD,    /* from anywhere to the first good return; any one path will do, so nothing is joined */
    RUN_CALLEE,     /* likewise from a function's start, to learn whether and how it returns */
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
};

struct deferred_edge {
    struct deferred_edge *next;
    uint64_t source;
    struct code_point target;
    struct kept_state *state;
    enum edge edge;
};

enum symbol_kind {
    SYMBOL_LOADED, /* the word that was at `base` + `address` when the run began */
    SYMBOL_FRESH,  /* a new base for the stack, made at `address` by alloca, realignment or a join */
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

/* What a run from an entry has seen for and against its start being a function's. */
struct evidence {
    bool contradicted; /* it pops what it never pushed */
    bool suspect;      /* it breaks the ABI, or is not code */
    bool misaligned;   /* it calls with SP out of line, which a compiler does only to a callee that it has seen */
    bool unbalanced;   /* paths disagree about SP, or one returns with some stack still taken */
    bool returns;
    bool calls_soundly; /* it builds a frame, keeps its return address and makes a call */
    bool open;          /* some jump could not be followed */
};

enum callee_kind {
    CALLEE_UNKNOWN = 1, /* nothing says that it breaks the ABI */
    CALLEE_RETURNS,
    CALLEE_NEVER_RETURNS,
    CALLEE_MAY_NOT_RETURN, /* it moves to another stack, as longjmp does */
    CALLEE_FAR_JUMP,       /* it takes down its caller's frame: the call only serves to reach further than a jump */
    CALLEE_HELPER,         /* short and straight, so it is run in place: it need not keep to the ABI */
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
    unsigned depth; /* of callee runs */
    size_t arena_start;
    size_t graph_start;
    struct correction corrections[CORRECTION_LIMIT];
    unsigned correction_count;
    bool infers_pops;
    bool straight_only;

    /* Everything from here to `state` starts again with each attempt. */
    struct memo memo;
    struct node *queue;
    struct node *newest;
    struct node *node; /* the one that is executing */
    struct deferred_edge *deferred;
    struct deferred_edge *last_deferred;
    uint32_t round; /* nodes of earlier rounds are final, so an answer does not depend on how far the run has gone */
    uint32_t first_orphan_round; /* this and the next are 0 until there is one */
    uint32_t first_trailing_round;
    uint32_t node_count;
    int64_t fuel;
    int64_t distant_work;
    uint64_t address; /* of the instruction that is executing */
    uint64_t highest; /* the end of the code that plainly belongs to the function */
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
    bool lost_frameless_jump;
    struct value stub_slot;       /* the GOT slot that it jumps through, if that is all that it does */
    struct kept_state *body;      /* the state between calls, with the whole frame built */
    struct kept_state *lost_jump; /* the state at a jump, from inside the frame, that could not be followed */
    int64_t body_rank;
    struct code_point orphan_cursor;
    uint64_t stop_key; /* while a block is replayed, where to stop; else 0 */
    struct callee summary;
    bool has_row;
    bool row_is_sure;
    struct row *row;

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

/* Bytes that a call pushes. */
static inline int64_t run_pushed(const struct run *run)
{
    return run->arch->link == REGISTER_NONE ? run->arch->address_size : 0;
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

/* graph.c: nodes, edges and the order of work. */

/* A run at the top of the scratch arena, with its state at the start, or NULL. `run_destroy` frees all that followed.
 */
struct run *run_create(struct emulator *emulator, enum run_kind kind, const struct function *function);
void run_destroy(struct run *run);
void run_start_again(struct run *run);
void run_enter_function(struct run *run);
void run_correct(struct run *run, uint64_t call, bool never_returns);
const struct correction *run_correction(const struct run *run, uint64_t call);
struct node *run_node_at(const struct run *run, uint64_t address, unsigned tag);

/* Notes that the executing node covers a key. False if it is being replayed and this is where to stop. */
bool run_mark(struct run *run, uint64_t address, unsigned tag);

/* Whether the executing block goes on to `place`. If another block is there, the state flows into it. */
bool run_claim(struct run *run, struct place place);
void run_flow(struct run *run, struct place target, enum edge edge);
void run_drain(struct run *run);

/* Explores from `target` in a round of its own, and takes the round back unless it makes sense. */
bool run_try_round(struct run *run, struct code_point target);

/* Follows one deferred edge; false if there is none. */
bool run_follow_deferred(struct run *run);

/* operate.c: micro-operations. */

void run_operate(struct run *run, const struct instruction *instruction);
void run_set_register(struct run *run, unsigned reg, struct value value);
void run_clobber(struct run *run, uint64_t mask);
struct value run_plus(const struct run *run, struct value value, uint64_t addend);

/* Uses what it means for `condition` to hold of the comparison in `flags`. */
void run_assume(struct run *run, unsigned flags, enum condition condition);

/* memory.c: symbols, the stack, and constants. */

uint32_t run_intern(struct run *run, struct symbol symbol); /* 0 when out of room */
struct value run_fresh_base(struct run *run, uint64_t address);
struct value run_load(struct run *run, struct value address, unsigned size, bool is_signed);
void run_store(struct run *run, struct value address, unsigned size, struct value value);
void run_drop_slots_beyond(struct run *run, unsigned margin);
void run_drop_exposed_slots(struct run *run);
bool run_is_near_code(const struct run *run, uint64_t constant);
bool run_is_on_stack(const struct run *run, struct value value);

/* Reads what cannot change while the code runs: constants, and pointers that the dynamic linker filled in. */
bool run_read_fixed(struct run *run, uint64_t address, unsigned size, bool is_signed, uint64_t *result);

/* The constant that a VALUE_GLOBAL stands for, if it is fixed; otherwise the value itself. */
struct value run_resolve(struct run *run, struct value value);

/* block.c: the flow of control. */

void run_block(struct run *run, struct node *node);

/* Marks the path if the number of a system call that makes a thread is in place. */
void run_note_system_call(struct run *run);

/* Decodes at the cost of some fuel. */
bool run_decode(struct run *run, struct code_point at, struct instruction *out);

/* call.c */

/* The call's own operations have run. `after` is where it returns to. */
void run_call(struct run *run, struct value target, uint32_t target_mode, unsigned link, struct code_point after);

/* Whether a call to the very next instruction is there to read the pc, and not to a function that happens to follow. */
bool run_only_reads_pc(struct run *run, struct code_point after, unsigned link);

/* Whether there is filler at an address that follows a call. */
bool run_is_padded(struct run *run, struct code_point at);

/* callee.c */

struct callee run_callee(struct run *run, struct value target, uint32_t target_mode, unsigned link);

/* Runs a CALLEE_HELPER in place, and gives where its return goes. */
struct value run_helper(struct run *run, struct code_point start);

/* Where a jump through a GOT slot leads: a constant if that is known, and `*kind` if the name tells. */
struct value run_import(struct run *run, struct value target, enum callee_kind *kind);

/* jump.c */

void run_jump(struct run *run, struct code_point target, bool conditional);
void run_indirect_jump(struct run *run, struct value target, uint32_t mode, bool is_return, unsigned traits);

/* conduct.c: what the code's behaviour says about the start. */

bool run_is_as_on_entry(const struct run *run);
uint64_t conduct_saved_registers(const struct run *run);
void conduct_check_registers(struct run *run);
void conduct_check_sp(struct run *run);
void conduct_check_use(struct run *run, unsigned reg);
void conduct_check_call(struct run *run, struct callee callee);
void conduct_check_return(struct run *run, struct value target, unsigned traits);
void conduct_consider_body(struct run *run);

/* Compares SP with its place at the last call, from which it must differ by whole units of alignment. */
void conduct_check_alignment(struct run *run, struct value sp);

/* rows.c */

/* The row for `run->state` in a run from an entry. */
MUST_CHECK enum status run_invert(const struct run *run, struct row *row);

/* The row for the start of a forward run that now leaves for `return_address` with the stack at `cfa`. */
MUST_CHECK enum status run_conclude(const struct run *run, struct value cfa, struct value return_address,
                                    bool is_exception, struct row *row);

/* exits.c: what a forward or callee run makes of the ways out of a function. */

void exit_by_return(struct run *run, struct value target, unsigned traits);
void exit_by_jump(struct run *run, struct value target, bool is_tail_call);

/* entry.c */

/* The run from a function's start, taken far enough to form its `first_impression`. It lives until the next call. */
struct run *entry_run(struct emulator *emulator, const struct function *function);
void entry_forget(struct emulator *emulator);

enum effort {
    EFFORT_NEAR,     /* the function's own branches */
    EFFORT_JUMPS,    /* tail calls and guessed tables too */
    EFFORT_INTERIOR, /* and blocks inside the function that nothing is seen to reach */
    EFFORT_TRAILING, /* and such blocks just after it, where its end is not known */
};

bool entry_reaches(struct run *run, struct location location, enum effort effort);

/* Leaves the state at a location in `run->state`; false if the run has not reached it. */
bool entry_replay(struct run *run, struct location location);

/* The row at a location that the run has reached. */
MUST_CHECK enum status entry_row(struct run *run, struct location location, struct row *row);

/* A large function can have one odd path, as when it reads a variable that was never set. */
static inline bool evidence_is_odd(struct evidence evidence)
{
    return evidence.misaligned || (evidence.suspect && !(evidence.calls_soundly && evidence.returns));
}

static inline bool evidence_is_sound(struct evidence evidence)
{
    return !evidence.contradicted && !evidence_is_odd(evidence) && (evidence.returns || evidence.calls_soundly);
}

/* orphans.c */

/* Enters the next block that nothing is seen to reach; false when none is left at this effort. */
bool orphans_enter_next(struct run *run, enum effort effort);

/* Enters those that lead up to a location in a cold part: from the start of `part`, or if that is NULL, from the code
 * that was reached just before. */
void orphans_enter_near(struct run *run, struct location location, const struct function *part);

/* forward.c */

MUST_CHECK enum status forward_row(struct emulator *emulator, struct location location, enum forward_standard standard,
                                   struct row *row);

/* Whether the code from a location on can be seen never to return. */
bool forward_never_returns(struct emulator *emulator, struct location location);

/* emulate.c */

/* Refills the fuel. Each function of emulate.h does this first. */
void emulate_begin_question(struct emulator *emulator);

/* The run from a module's entry point, if that is a root; and the run from a call's target. Either may be NULL. */
struct run *emulate_entry_point(struct emulator *emulator, const struct unspool_module *module, uint32_t mode);
struct run *emulate_call(struct emulator *emulator, struct code_point target, unsigned link);

/* A run from the start, known or found, with its state at the location; or NULL. */
struct run *emulate_state_at(struct emulator *emulator, struct location location);
struct run *emulate_function(struct emulator *emulator, const struct function *function);

/* compare.c */

enum agreement {
    ROWS_AGREE,
    ROWS_INCOMPLETE, /* the emulated row lost a register */
    ROWS_DISAGREE,
};

/* `reference`, which may be NULL, has its state at the rows' location, and shows when two rules come to the same. */
enum agreement rows_compare(const struct unspool_arch *arch, const struct run *reference, const struct row *table,
                            const struct row *emulated);

/* Whether running from the start and running on to a return agree with each other, on `row`, and not with the table. */
bool compare_refutes_table(struct emulator *emulator, struct location location, const struct function *function,
                           const struct row *table, struct row *row);

/* search.c */

/* A run that reaches the location from a start that had to be found, or NULL. */
struct run *search_run(struct emulator *emulator, struct location location);

/* The same, only by way of a jump from elsewhere into `part`. */
struct run *search_parent_run(struct emulator *emulator, struct location location, const struct function *part);

/* candidates.c */

enum {
    CANDIDATE_LIMIT = 1024,
};

/* The places in `range` where a function could start, the last first. Returns how many. */
size_t candidates_find(struct emulator *emulator, struct range range, uint32_t mode, uint64_t *starts);

/* references.c */

struct reference {
    uint64_t source;
    uint16_t target; /* within the stretch */
    uint8_t link;
    bool is_call;
    uint32_t target_mode;
};

struct found_reference {
    struct code_point source;
    struct code_point target;
    unsigned link;
    bool is_call;
};

/* The direct calls and long jumps whose targets are nearest to `at`, one for each target: up to `capacity` at or before
 * it, nearest first, and then the nearest after it. Those from inside `ignored` do not count. Returns how many. */
size_t references_near(struct emulator *emulator, struct code_point at, struct range ignored,
                       struct found_reference *found, size_t capacity);
