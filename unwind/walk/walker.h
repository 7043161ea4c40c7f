/* The state of a walk, shared by its parts: the ladder proposes rows, the judge picks one, and the cursor moves on. */
#pragma once

#include "unwind/emulate/emulate.h"
#include "unwind/walk/apply.h"
#include "unwind/walk/sites.h"

/* The rules of roots.h. */
enum root {
    ROOT_NONE,
    ROOT_TABLE,
    ROOT_FIRST_CODE,
    ROOT_UNSTARTED_THREAD,
    ROOT_NEW_THREAD,
    ROOT_PLANTED,
    ROOT_TASK,
    ROOT_UNDER_ENTRY_POINT,
    ROOT_BACK_CHAIN,
    ROOT_TASK_STACK,
    ROOT_RESET,
};

/* From the mildest to the gravest. */
enum ruling {
    RULING_ACCEPT,
    RULING_UNUSUAL,  /* a table's row that stands unless a later rung passes every check */
    RULING_UNPROVEN, /* one that also needs emulation to give the same caller */
    RULING_REJECT,
    RULING_END,
};

/* What the judge makes of one row. */
struct verdict {
    enum ruling ruling;
    enum unspool_end end; /* with RULING_END */
    const char *reason;   /* the objection, or the end's detail */
    enum root root;       /* with UNSPOOL_END_OUTERMOST */
    bool blames_return_address;
    bool has_cfa;
    const struct rung_info *rung; /* this and `row` are NULL if every rung failed */
    const struct row *row;
    uint64_t cfa;
    uint64_t return_address;
};

/* What came of looking for one frame's caller. */
struct outcome {
    struct verdict verdict;             /* its `end` is UNSPOOL_END_NONE if there is a caller */
    struct verdict firmest;             /* on the first firm rung that lost, if its `rung` is not NULL */
    const char *objections[RUNG_COUNT]; /* why each row that was proposed lost; NULL for a rung that had none */
};

/* Brent's method: a repeat of the frame that was last marked is a cycle. */
struct cycle_guard {
    uint64_t pc;
    uint64_t sp;
    uint64_t steps;
    unsigned steps_without_memory;
};

struct unspool_walker {
    const struct unspool_arch *arch;
    struct unspool_space *space;
    unsigned rungs;
    uint64_t trap_vector;  /* 0 if it is not known */
    size_t frames_allowed; /* when the walk began */
    size_t frames_left;
    bool admits_no_doubt; /* beyond damage, where a call that cannot lead to a frame is the sign of an old one */
    /* Beyond damage, gives the current frame the lost registers that a row needs, if it can. NULL elsewhere. */
    bool (*mend)(struct unspool_walker *walker, const struct row *row);
    /* For the tables of code that the space does not know. The module lives until the next call. NULL for most. */
    struct unspool_module *(*late_module_at)(void *context, uint64_t address);
    void *late_context;
    struct stack stack;
    struct unspool_memory memory; /* reads through `stack` */
    struct frame frames[2];
    struct frame *current; /* the frame that the last step gave */
    struct frame *next;
    enum unspool_end end;
    const char *detail;
    struct cycle_guard cycle;
    struct site_cache cache;
    struct arena scratch;
    struct code_reader code;
    struct emulator emulator;
    /* The rest is here rather than on a signal handler's stack. */
    struct row proposed;
    struct row compared; /* a second row for the same site */
    struct instruction instruction;
    struct frame placed; /* a frame with the SP that its rung found */
    struct frame beyond; /* the caller of a caller that is in doubt */
};

typedef enum status rung_proposer(struct unspool_walker *walker, struct site *site, struct row *row);

/* Where a rung's rows hold. */
enum rung_scope {
    HOLDS_ANYWHERE,
    HOLDS_AT_CALLS,
    HOLDS_AT_EXACT_PC,
    HOLDS_OUTSIDE_CODE, /* at an exact pc; no other scope takes in what is known not to be code */
};

struct rung_info {
    const char *name;
    unsigned family; /* enum unspool_rung; 0 for one that is always tried */
    enum unspool_method method;
    rung_proposer *propose; /* NULL for the frame pointer, which has a rung for each layout */
    enum rung_scope scope;
    const char *if_absent; /* NULL if that is not worth explaining */

    bool is_table;             /* it sets the site's `table_start`, and its row may do what no compiled call would */
    bool is_guess;             /* its row has to pass every check */
    bool is_firm;              /* if its row meets unreadable memory or a bad address, the stack is at fault */
    bool is_last_resort;       /* it is tried on any frame, so that it failed says little */
    bool refutes_table;        /* it has a row only where the table's is wrong */
    bool marks_roots;          /* a pointer to a function that its row finds is there on purpose */
    bool knows_whole_frame;    /* it is sure enough of the slot to believe an address that an interpreter pushed */
    bool reads_no_code;        /* it is as good where code cannot be read, and no better where it can */
    bool needs_direct_call;    /* the return address must follow a direct call that is seen to lead here */
    bool needs_pointer_call;   /* the return address must follow an indirect call in known code */
    bool doubts_frame_pointer; /* it is heard even after a firm row has met unreadable memory */
    enum root root;            /* the rule behind its rows, if they all mark roots */
    const char *barrier;       /* if its rows only say that no later rung can be right, the reason */

    /* For a rung that suits only some values of the registers; NULL for the others. */
    bool (*applies)(const struct unspool_arch *arch, const struct frame *frame);

    /* For one whose row counts from a place that only the stack can show. False if it is not found. */
    bool (*find_sp)(struct unspool_walker *walker, const struct frame *frame, const struct row *row, uint64_t *sp);
};

const struct rung_info *ladder_rung(enum rung rung);

/* The rungs that read a table, and the one that overrules it. */
rung_proposer table_rung_propose_cfi, table_rung_propose_exidx, table_rung_correct;

struct location ladder_interrupted_at(struct unspool_walker *walker, const struct unspool_registers *registers);

/* The site for a location, made if need be. */
struct site *ladder_site(struct unspool_walker *walker, struct location location);

/* The row that a rung proposes for a site, or NULL; the site's `status` then says why. */
const struct row *ladder_row(struct unspool_walker *walker, struct site *site, enum rung rung);

bool ladder_is_trampoline(struct unspool_walker *walker, struct site *site);
bool ladder_has_left_stack(struct unspool_walker *walker, struct site *site);

/* Goes down the ladder until a row passes, and fills in `caller` by it. */
void judge_find_caller(struct unspool_walker *walker, const struct frame *callee, struct frame *caller,
                       struct outcome *outcome);

/* The same for the current frame, after making room in the cache. */
void walk_judge_current(struct unspool_walker *walker, struct frame *caller, struct outcome *outcome);

/* Makes `frame` the one that the next step gives. */
void walk_resume(struct unspool_walker *walker, const struct frame *frame, size_t max_frames);

/* Moves the next step past some of the frames that shortcuts lead through, and returns how many. */
size_t walk_pass_warm_frames(struct unspool_walker *walker);

/* Whether a row is refused outright unless a call can lead to the very location. */
bool judge_is_strict(const struct unspool_arch *arch, const struct rung_info *rung, const struct row *row);

/* Whether an emulated row takes the stack from an argument and returns through the link register, as longjmp does once
 * it has loaded that. The row then tells where the code is going, and the caller is gone. */
bool judge_sees_context_switch(const struct unspool_arch *arch, const struct row *row);

/* Gives a site a shortcut if `verdict`, on its first proposal, suits one. */
void shortcut_learn(const struct unspool_walker *walker, struct site *site, const struct verdict *verdict);

/* Turns `frame` into its caller for as long as shortcuts serve, at most `capacity` times, and stores each new pc. The
 * result is the judge's. Returns the number of steps. */
size_t shortcut_follow(const struct unspool_walker *walker, struct frame *frame, uint64_t *pcs, size_t capacity);

/* The same without recovering registers, so it counts only if it reaches a root: otherwise it returns 0. */
size_t shortcut_skim(const struct unspool_walker *walker, const struct frame *frame, uint64_t *pcs, size_t capacity);
