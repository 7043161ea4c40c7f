/* Launching a program, and bringing a launch or an attach to its first stop. */
#pragma once

#include "target/debug/launch.h"
#include "target/debug/traced.h"

pid_t target_launch(struct target *target, const struct launch_settings *settings, char *const *command);
bool target_is_starting(const struct target *target, pid_t pid);
void process_advance_start(struct process *process);
void process_fail_start(struct process *process, struct ptrace_event end);
