/* The client's breakpoints and watchpoints. Inserting one twice, or removing one that is not there, is no error. */
#pragma once

#include "target/debug/target.h"

typedef ARRAY(struct buffer) bytecode_list;

/* Agent expressions. With conditions, a hit counts if any is true; with commands, they run instead of a stop. */
struct breakpoint_script {
    bytecode_list conditions;
    bytecode_list commands;
};

void breakpoint_script_free(struct breakpoint_script *script);

/* Takes over the script on success. `kind` is the Z0 packet's. */
enum status breakpoint_insert(struct process *process, uint64_t address, unsigned kind,
                              struct breakpoint_script *script);
void breakpoint_remove(struct process *process, uint64_t address);

/* These apply to every thread, present and future. The target must be paused. */
enum status hardware_point_insert(struct process *process, struct hardware_point point);
void hardware_point_remove(struct process *process, struct hardware_point point);
