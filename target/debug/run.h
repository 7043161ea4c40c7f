/* Running and stopping a target. All-stop and non-stop are two policies over the same intents and stops. */
#pragma once

#include "target/debug/target.h"

/* NULL when out of memory. A target is destroyed once its processes have been killed or detached. */
struct target *target_new(struct tracer *tracer);
void target_free(struct target *target);

/* Records what the client wants of a thread that it knows to be stopped. `signal` is delivered first, unless 0. */
void thread_resume(struct thread *thread, struct intent intent, int signal);

/* Lets every thread go on as if there were no debugger: with its signals, and subject to job control. */
void process_run_on(struct process *process);

/* Non-stop mode: stops a thread that the client has resumed, which then reports `reason`. */
void thread_request_stop(struct thread *thread, enum stop_kind reason);

/* The user's ^C. It works whatever the program does with SIGINT, which is never sent. */
void target_interrupt(struct target *target);

/* Stops and resumes threads until their states agree with their intents. Call it on every turn of the loop. */
void target_reconcile(struct target *target);

/* The next stop to tell the client of. In all-stop mode there is none until every thread has stopped, and taking it
 * ends every intent. */
MUST_CHECK bool target_take_stop(struct target *target, struct stop *stop);

/* Whether a stop is queued, or can come without the client resuming anything more. */
bool target_expects_stop(const struct target *target);

/* Non-stop mode: queues again the stop of every thread that the client is meant to know as stopped. */
void target_repeat_stops(struct target *target);

/* Non-stop mode: in a process that has not run since the attach, resumes the threads that have nothing to report. */
void target_resume_bystanders(struct target *target);

/* Stops every thread without changing its intent, until `target_unpause`. True once they have all stopped. */
bool target_pause(struct target *target);
void target_unpause(struct target *target);

/* In a paused target: ends every intent, as taking a stop would. */
void target_stay(struct target *target);

/* Takes back the traps, debug registers and scratch pages of a process in a paused target, and lets it go with the
 * signals that it is owed. */
void process_detach(struct process *process);

/* If that process (any, for 0) has ended and the client has yet to hear of it, it now never will. */
bool target_forget_ended(struct target *target, pid_t pid);

/* The process goes away later, without a stop. */
void process_kill(struct process *process);
bool target_has_phase(const struct target *target, enum process_phase phase);

/* The client has gone: every breakpoint goes too, and whatever was running or attached runs on. */
void target_abandon(struct target *target);

/* Works towards having no process: kills the launched and detaches from the attached. True when none is left. */
bool target_wind_up(struct target *target);

/* Maps and unmaps anonymous memory by making a stopped thread call the kernel. `protection` is as for mmap, and
 * `hint` may be 0. False with errno set. */
MUST_CHECK bool thread_map_memory(struct thread *thread, uint64_t hint, uint64_t size, int protection,
                                  uint64_t *address);
bool thread_unmap_memory(struct thread *thread, uint64_t address, uint64_t size);
