/* Register names and values as crash handlers, debuggers and probes print them. Other text between them is passed over.
 */
#pragma once

#include "target/dump/serial_log.h"
#include "target/firmware/chip_registers.h"

struct register_block {
    const struct unspool_arch *arch;
    unsigned least_digits; /* where the writer is known to pad its values: a shorter one was cut, and is left out */
    struct chip_registers registers;
    unsigned lines[CHIP_FIRST_PHYSICAL]; /* where each was given */
};

/* False, with the reason, for a value that is too wide or that differs from the register's earlier one. */
MUST_CHECK bool register_block_add_line(struct register_block *block, const struct log_line *line,
                                        struct buffer *error);

/* A whole file. One that names no register is an error too. */
MUST_CHECK bool register_block_read(struct register_block *block, struct span text, struct buffer *error);
