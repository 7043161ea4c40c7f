/* Questions about one call: what it was given, and where it went. */
#pragma once

#include "unwind/emulate/emulate.h"

struct call_value {
    enum {
        CALL_VALUE_UNKNOWN,
        CALL_VALUE_CONSTANT,
        CALL_VALUE_FROM_CFA, /* an address in the function's own frame */
    } kind;
    uint64_t value;
};

/* `location` is the call's return address. `reg` may be REGISTER_NONE. */
struct call_value emulate_value_at_call(struct emulator *emulator, struct location location, unsigned reg);

/* What the code says of the preserved registers while a call is in progress, given SP at the call. */
struct call_registers {
    struct unspool_registers fixed; /* constants, and addresses in the frame */
    uint64_t unchanged;             /* since the function was entered */
    bool is_certain;                /* no jump whose target is unknown may lead to the call with other values */
    uint64_t rebased_sp;            /* what realignment or alloca last made SP, or 0 */
};

bool emulate_registers_at_call(struct emulator *emulator, struct location location, uint64_t sp,
                               struct call_registers *registers);

/* The most stack that a function, or one that it jumps to, takes at any point; false if that is not a constant. */
struct deepest_frame {
    uint64_t size;
    bool may_be_more; /* beyond a jump whose target is unknown */
};

bool emulate_deepest_frame(struct emulator *emulator, struct code_point start, struct deepest_frame *frame);

/* Where an indirect call goes, if it is through a slot of the GOT or a register that was loaded from one. */
bool emulate_call_target(struct emulator *emulator, struct location location, struct code_point *target);

/* Moves a call's target past a PLT stub. False for a stub that is not yet bound, or whose slot is not known. */
bool emulate_follow_stub(struct emulator *emulator, struct code_point *target);

/* Moves it past any short block that jumps through a fixed slot, and says whether it did. That spares reading the
 * module's relocations, but the slot may be a variable that has changed since. */
bool emulate_peek_through_stub(struct emulator *emulator, struct code_point *target);

/* The start of the function that holds a location, if one is found that behaves like a function's. */
bool emulate_sound_start(struct emulator *emulator, struct location location, struct code_point *start);

/* Whether a function's own branches, rather than its tail calls, may lead to a location. */
bool emulate_runs_into(struct emulator *emulator, struct code_point start, struct location location);
