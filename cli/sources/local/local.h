/* What the two sources on this machine share: a live process and a launched program. */
#pragma once

#include "cli/sources/source.h"
#include "target/linux/process_view.h"
#include "target/observe/halt.h"

/* Gives the source a new space, with nothing in it, over `view`. The view must be open or have a descriptor of -1. */
MUST_CHECK bool local_create_space(struct source *source, struct process_view *view, pid_t tid,
                                   const struct unspool_arch *arch);

/* Takes the stopped threads and the current map, and sets SOURCE_STOPPED. It makes a space if there is none. */
MUST_CHECK bool local_take_stop(struct source *source, struct process_view *view, const struct halt *halt);

/* Complains that exec failed with `error`, and gives the exit status for that. */
int local_refuse_program(const char *name, int error);
