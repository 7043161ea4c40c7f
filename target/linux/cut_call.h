/* What a system call that a stop has cut short still owes its caller: the rest of a transfer, or the rest of a wait. */
#pragma once

#include "arch/linux_calls.h"

#include <sys/types.h>

struct cut_call {
    pid_t tid;
    const struct unspool_arch *arch;
    struct linux_call call;
};

struct cut_call cut_call_decode(pid_t tid, const struct unspool_arch *arch, uint64_t number, const uint64_t *arguments);

/* For a call that has returned the count `done`: the call that transfers what comes next. False if it was complete, or
 * is not one that waits until it is. */
MUST_CHECK bool cut_call_remainder(const struct cut_call *cut, uint64_t done, struct linux_call *next);

struct call_timeout {
    uint64_t ns;    /* 0 if there is none */
    int64_t result; /* what the call gives once that has passed */
};

/* The timeout that the call would begin afresh if it were made again. */
struct call_timeout cut_call_timeout(const struct cut_call *cut);
