/* glibc's own list of a program's threads, read by the descriptions that it publishes for libthread_db. */
#pragma once

#include "target/target.h"

/* A thread's pointer, for a core that has no register with it. */
MUST_CHECK enum status glibc_thread_pointer(struct thread *thread, uint64_t *pointer);
