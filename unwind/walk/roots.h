/* Every rule that calls a frame outermost. "Outermost" promises that nothing is missing, so each needs evidence of how
 * the stack was begun: that a walk cannot go on is none. */
#pragma once

#include "unwind/walk/walker.h"

/* A sentence for `--explain`. */
const char *root_text(enum root root);

/* The `applies` and `propose` of the rungs that know a root by its code. */
bool root_may_be_unstarted_thread(const struct unspool_arch *arch, const struct frame *frame);
rung_proposer root_propose_unstarted_thread, root_propose_new_thread, root_propose_planted;

/* These give ROOT_NONE if no rule applies. A row with no return address... */
enum root root_by_row(const struct rung_info *rung, const struct row *row);

/* ...one that leads off the stack... */
enum root root_by_unreadable_stack(struct unspool_walker *walker, const struct rung_info *rung,
                                   const struct frame *callee);

/* ...and one that gave `caller`, whose site is NULL if its return address is zero. */
enum root root_by_caller(struct unspool_walker *walker, const struct rung_info *rung, const struct frame *callee,
                         const struct frame *caller);

/* Whether `caller` is a planted root, which no call has to explain. */
bool root_is_planted(struct unspool_walker *walker, const struct rung_info *rung, const struct frame *callee,
                     const struct frame *caller);
