/* Letting every program go: because a client has left, the server ends, or it has crashed. */
#pragma once

#include "target/debug/tracer.h"

/* Works towards having no process: kills the launched and detaches from the attached. True when none is left, and the
 * target may be destroyed. */
bool target_wind_up(struct target *target);

/* Does that for every target, and waits for it. A process that cannot be let go in time gets a warning in its target.
 * The server must then exit. If it has a front, that ends sooner, and a transfer is finished however long it takes. */
void tracer_wind_up(struct tracer *tracer);

/* From now on a signal that would kill the server first winds this tracer up, unless it is NULL. One that another
 * process sends only becomes the tracer's `fatal_signal`, for the loop to notice. */
void tracer_survive_crashes(struct tracer *tracer);
_Noreturn void die_of_signal(int signal);
