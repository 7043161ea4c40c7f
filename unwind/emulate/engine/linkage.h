/* Imports: GOT slots, PLT stubs and the lazy resolver. */
#pragma once

#include "unwind/emulate/engine/run.h"

/* The GOT slot that a lazy PLT jumps through to reach the dynamic linker's resolver. */
uint64_t linkage_resolver_slot(const struct unspool_arch *arch, const struct unspool_module *module);

/* What a function's name alone says of it, or 0. The name may be NULL. */
enum callee_kind linkage_kind_by_name(const struct unspool_arch *arch, const char *name);
bool linkage_names_profiling_hook(const struct unspool_arch *arch, const char *name);

/* Where a transfer through a VALUE_GLOBAL leads: a constant if that is known. `named` gets the kind by its name. */
struct value linkage_follow_slot(struct run *run, struct value target, enum callee_kind *named);

/* A jump through a VALUE_GLOBAL, which is a tail call, and most often a PLT stub's. */
void linkage_jump(struct run *run, struct value target, uint32_t mode);

/* Some stubs leave by a call, which goes on to the function and never comes back to them. False for any other call. */
bool linkage_leave_by_call(struct run *run, struct value target, uint32_t mode, unsigned link);

/* What a lazy PLT has left on the stack, if `target` is the resolver. */
unsigned linkage_bytes_pushed_for(const struct run *run, struct value target);

/* If the run is of a PLT stub that is bound, and `goal` cannot be a part of binding it, moves
 * `target` to where the stub leads. */
bool linkage_follow_stub(struct run *run, struct location goal, struct code_point *target);
