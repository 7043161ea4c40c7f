/* Recovery beyond damage, measured on a recorded stop. */
#pragma once

#include "tests/truth/recording.h"

#include <unspool/walk.h>

enum damage_kind {
    DAMAGE_FRAMES = 1, /* two frames are overwritten, with letters, zeros or noise */
    DAMAGE_SP,         /* SP points beyond the top of the stack, at what returned calls have left */
};

struct damage {
    enum damage_kind kind;
    uint64_t seed;
    bool explains; /* by listing the frames */
};

/* Prints the stop's number, how many true frames lie beyond the damage, how many of those were recovered, and how many
 * recovered frames are false. It prints nothing for a stack that is too short, or lies in several places. */
void damage_report(struct recording *recording, struct unspool_walker *walker, struct unspool_space *space,
                   struct unspool_registers registers, struct damage damage);
