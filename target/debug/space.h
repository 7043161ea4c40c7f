/* The unwinder's view of a process that is being debugged: its memory without our traps, its map and its files. */
#pragma once

#include "target/debug/traced.h"

void traced_process_forget_space(struct process *process);
bool traced_process_update_space(struct process *process);
const struct proc_maps *traced_process_mappings(struct process *process);
