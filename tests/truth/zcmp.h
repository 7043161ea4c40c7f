/* RISC-V's Zcmp instructions, carried out for an emulator that is too old to know them. */
#pragma once

#include "tests/truth/recorder.h"

/* False if the instruction at the pc is not one. The corpus has no RV32 program with c.fsdsp, whose place they take. */
bool zcmp_execute(const struct recorder *recorder, struct machine_state *state);
