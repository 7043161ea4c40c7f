/* The registers that only values need, of threads that a tracer holds. */
#pragma once

#include "arch/register_table.h"
#include "target/observe/capture.h"

struct float_register {
    pid_t tid;
    int16_t dwarf;
    uint8_t bytes[16];
};

typedef ARRAY(struct float_register) float_register_array;

/* Adds a thread's, unless it is in a system call, whose caller keeps nothing in them. */
void float_registers_take(struct observer *observer, pid_t tid, float_register_array *all);

bool float_registers_find(const float_register_array *all, uint64_t tid, const struct register_info *info, void *bytes);

/* Stops a thread of which only /proc's registers are known, and adds the rest if it is still where it was. */
void capture_complete_thread(const struct capture *capture, struct thread *thread);
