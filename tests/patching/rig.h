/* Runs pads in this process, on the CPU that it was built for, and aborts with a message at the first difference. */
#pragma once

#include "base/common.h"

enum rig_outcome {
    RIG_REFUSED, /* by the compiler */
    RIG_STRAYED, /* it reads memory that the rig knows nothing about */
    RIG_FAILED,  /* in the interpreter, and the pad gave up too */
    RIG_AGREED,
    RIG_OUTCOME_COUNT,
};

void rig_seed(uint64_t seed);
uint64_t rig_random(void);

/* A number of the kind at which arithmetic goes wrong, or an address. */
uint64_t rig_value(void);

/* An address in the rig's data. An unreadable page follows that. */
uint64_t rig_address(void);

/* Runs a condition in the interpreter and in a pad, with random registers. It is also stopped at a random place. */
enum rig_outcome rig_check_condition(struct span code);

/* The same for an expression with no `end`, whose whole value must agree. */
enum rig_outcome rig_check_value(struct span code);

/* Runs instructions in place and from a pad, and tries each guard. Gives the number of ways in which they can move. */
unsigned rig_check_move(struct span instructions, uint8_t lead);
