/* What a Cortex-M's handlers did on their way to where a walk found them. */
#pragma once

#include "target/firmware/survey.h"

enum {
    CORTEX_M_PENDSV = 14,
};

/* A code pointer from the vector table, or 0. */
uint64_t handler_of_exception(const struct firmware *firmware, unsigned exception);

struct handler_entry {
    bool is_reached;    /* the frame is in the handler's own function, or in one that it jumped to */
    bool has_lost_link; /* it has overwritten its link register, and did not push it first */
    uint32_t sp;        /* as the handler found it; 0 if it has moved to another stack */
    uint32_t written;   /* the registers that it may have changed since */
};

struct handler_entry handler_entry_of(const struct firmware *firmware, const struct survey *survey, size_t frame);

/* Whether PendSV sets the process stack pointer, as a kernel's does. */
bool switches_process_stacks(const struct firmware *firmware);

/* The process stack pointer, for a stub or a dump that lacks it, if a handler still holds what `mrs psp` read; or 0. */
uint64_t process_stack_in_handlers(const struct firmware *firmware, const struct survey *survey);
