/* LeakSanitizer, which is also part of AddressSanitizer, stops the program's threads with ptrace when it looks for
 * leaks, and fails if they already have a tracer. So a tracer watches such a program's system calls, and leaves in
 * time. */
#pragma once

#include "target/linux/regcache.h"

/* Whether the process's program, which may have only just been loaded, has it. */
bool leak_checker_is_in(pid_t pid);

/* At a system-call stop: whether the thread is starting the task that is to trace its process. */
bool leak_checker_is_starting(struct regcache *registers);
