/* The ways that debugging ends: detach, kill, and the loss of the client. */
#pragma once

#include "target/debug/traced.h"

void process_release(struct process *process);
void process_advance_sharing(struct process *process);
void process_run_on(struct process *process);
bool target_forget_ended(struct target *target, pid_t pid);

/* The client no longer sees the process's clone children, or the process if it is one. */
void process_dismiss_clone_children(struct process *process);

void process_detach(struct process *process);
void process_kill(struct process *process);
void target_abandon(struct target *target);
