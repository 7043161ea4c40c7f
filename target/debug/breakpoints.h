/* The client's breakpoints and watchpoints. */
#pragma once

#include "target/debug/traced.h"

enum status breakpoint_insert(struct process *process, uint64_t address, unsigned kind,
                              struct breakpoint_script *script);
void breakpoint_remove(struct process *process, uint64_t address);

/* Evaluates conditions and runs commands. True if the client is to hear of the hit. */
bool breakpoint_judge(struct thread *thread, const struct trap *trap);

void process_change_points(struct process *process);
enum status hardware_point_insert(struct process *process, struct hardware_point point);
void hardware_point_remove(struct process *process, struct hardware_point point);
void process_clear_points(struct process *process);
