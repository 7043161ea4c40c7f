/* Opening a live process, a launched program, a core, a remote stub or a dump. */
#pragma once

#include "target/request.h"
#include "target/target.h"

/* A target with one process that has no space and no threads yet; NULL when out of memory. */
struct target *target_create_empty(const struct target_request *request);

/* Makes that process the one that the request names, stopped, with the faulting or current thread first. */
MUST_CHECK bool target_open(struct target *target);
