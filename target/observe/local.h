/* What the two observed targets on this machine share: a live process and a launched program. */
#pragma once

#include "target/inspect.h"
#include "target/linux/process_view.h"
#include "target/observe/halt.h"
#include "target/ops.h"
#include "target/request.h"
#include "target/space.h"

/* Gives the source a new space, with nothing in it, over `view`. The view must be open or have a descriptor of -1. */
MUST_CHECK bool local_create_space(struct target *target, struct process_view *view, pid_t tid,
                                   const struct unspool_arch *arch);

/* Takes the stopped threads and the current map, and sets TARGET_STOPPED. It makes a space if there is none. */
MUST_CHECK bool local_take_stop(struct target *target, struct process_view *view, const struct halt *halt);

/* Records that exec failed with `error`, and gives the exit status for that. */
int local_refuse_program(struct target *target, const char *name, int error);
