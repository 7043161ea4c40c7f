/* The locks and other objects of glibc and musl, behind a wait on a futex. */
#pragma once

#include "target/waits/waits.h"

/* `arguments` are the call's. False, and nothing is set, if they are not those of a wait. */
bool wait_read_futex(struct wait_reader *reader, struct thread_snapshot *snapshot, const uint64_t *arguments);
