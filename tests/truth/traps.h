/* One-shot traps at a seeded sample of the instructions that an x86 program's tables cover. */
#pragma once

#include "tests/truth/recorder.h"

struct traps {
    uint64_t seed;
    uint64_t one_in;
    struct map originals; /* by address: the byte that a trap replaced */
    struct map planted;   /* the starts of the regions that have their traps */
};

void traps_plant_at(struct traps *traps, const struct recorder *recorder, uint64_t address);

/* Plants them in the code that has been mapped since the last call. */
void traps_plant(struct traps *traps, const struct recorder *recorder);

/* Puts back the instruction at `address`; false if it never had a trap. */
bool traps_lift(struct traps *traps, const struct recorder *recorder, uint64_t address);

/* After an exec. */
void traps_forget(struct traps *traps);
