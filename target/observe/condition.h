/* The state of each thread of a capture, and what the blocked ones wait for. */
#pragma once

#include "target/observe/subject.h"
#include "target/target.h"

/* `are_held` says that those which were stopped still are. A subject with no snapshot is passed over. */
void subjects_read_conditions(struct process *process, struct process_view *view, struct subject *subjects,
                              size_t count, bool are_held);
