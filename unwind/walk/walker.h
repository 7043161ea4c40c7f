/* The state of a walk, shared by its parts: the ladder proposes rows, the judge picks one, and the cursor moves on. */
#pragma once

#include "unwind/emulate/emulate.h"
#include "unwind/walk/apply.h"
#include "unwind/walk/sites.h"

/* What came of looking for one frame's caller. */
struct outcome {
    enum unspool_end end; /* UNSPOOL_END_NONE if there is a caller */
    const char *detail;
    const struct row *row;
    enum rung rung;
    uint64_t cfa;
    bool has_cfa;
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
    uint64_t trap_vector; /* 0 if it is not known */
    size_t frames_left;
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
    struct row proposed;            /* here rather than on a signal handler's stack */
    struct row table;               /* likewise */
    struct instruction instruction; /* likewise */
};

struct rung_info {
    const char *name;
    unsigned family; /* enum unspool_rung; 0 for one that is always tried */
    enum unspool_method method;
    bool is_guess;         /* its row has to pass every check */
    bool is_firm;          /* if its row meets unreadable memory, the trace ends there */
    const char *if_absent; /* NULL if that is not worth explaining */
                           /* For a rung that suits only some values of the registers; NULL for the others. */
    bool (*applies)(const struct unspool_arch *arch, const struct frame *frame);
    enum status (*propose)(struct unspool_walker *walker, const struct site *site, enum rung rung, struct row *row);
};

const struct rung_info *ladder_rung(enum rung rung);

/* The `propose` of the rungs that read a table, and of the one that overrules it. */
enum status table_rung_propose(struct unspool_walker *walker, const struct site *site, enum rung rung, struct row *row);
enum status table_rung_correct(struct unspool_walker *walker, const struct site *site, enum rung rung, struct row *row);

/* The site for a location, made if need be. */
struct site *ladder_site(struct unspool_walker *walker, struct location location);

/* The row that a rung proposes for a site, or NULL; the site's `status` then says why. */
const struct row *ladder_row(struct unspool_walker *walker, struct site *site, enum rung rung);

/* Goes down the ladder until a row passes, and fills in `caller` by it. */
void judge_find_caller(struct unspool_walker *walker, const struct frame *callee, struct frame *caller,
                       struct outcome *outcome);

/* The same for the current frame, after making room in the cache. */
void walk_judge_current(struct unspool_walker *walker, struct frame *caller, struct outcome *outcome);

/* Whether a direct call has to be able to lead to a frame that this row unwinds. */
bool judge_checks_reach(const struct unspool_arch *arch, enum rung rung, const struct row *row);

/* Whether an emulated row takes the stack from an argument and returns through the link register, as longjmp does once
 * it has loaded that. The row then tells where the code is going, and the caller is gone. */
bool judge_sees_context_switch(const struct unspool_arch *arch, const struct row *row);

/* Whether the code alone is already known to allow `caller` after a guess at `callee`. */
bool judge_remembers(const struct unspool_walker *walker, const struct site *callee, const struct site *caller);

/* Gives a site a shortcut if `outcome`, from its first proposal, suits one. */
void shortcut_learn(const struct unspool_walker *walker, struct site *site, const struct outcome *outcome);

/* Turns `frame` into its caller for as long as shortcuts serve, at most `capacity` times, and stores each new pc. The
 * result is the judge's. Returns the number of steps. */
size_t shortcut_follow(const struct unspool_walker *walker, struct frame *frame, uint64_t *pcs, size_t capacity);

/* The same without recovering registers, so it counts only if it reaches a root: otherwise it returns 0. */
size_t shortcut_skim(const struct unspool_walker *walker, const struct frame *frame, uint64_t *pcs, size_t capacity);
