/* gdb's agent expressions: the bytecode of breakpoint conditions and of dprintf. */
#pragma once

#include "base/buffer.h"
#include "base/status.h"

#include <unspool/target.h>

enum {
    AGENT_STACK_LIMIT = 1024,
    AGENT_STEP_LIMIT = 1 << 17,
    AGENT_STRING_LIMIT = 64 << 10, /* for one %s, and for a field's width or precision */
    AGENT_OUTPUT_LIMIT = 1 << 20,
};

/* What a tracepoint's expressions can do besides. The first two give false for a variable that does not exist. */
struct agent_tracing {
    bool (*variable)(void *context, unsigned number, uint64_t *value, bool sets);
    bool (*record_variable)(void *context, unsigned number);
    void (*record_memory)(void *context, uint64_t address, uint64_t size, bool ends_at_zero);
    void *context;
};

/* What an expression can see of the thread that hit the breakpoint. */
struct agent_target {
    struct unspool_memory memory;
    /* By the numbering of the `p` packet; of a wide register, the low 64 bits. */
    bool (*read_register)(void *context, unsigned number, uint64_t *value);
    void *context;
    uint8_t address_size;
    bool big_endian;
    struct buffer *output;               /* gets what the expression prints; may be NULL for a condition */
    const struct agent_tracing *tracing; /* NULL for a breakpoint */
};

/* `value` gets the top of the stack, which must exist; pass NULL for a command. On any failure, a condition must count
 * as true, so that the client evaluates it and reports the error. */
MUST_CHECK enum status agent_evaluate(struct span code, const struct agent_target *target, uint64_t *value);
