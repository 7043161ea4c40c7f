/* Seizing every thread of a process that goes on creating them, ending them and even calling exec. */
#pragma once

#include "target/debug/traced.h"

pid_t target_attach(struct target *target, pid_t pid);

/* True once every thread is ours, and stopped. */
bool process_advance_attach(struct process *process);
