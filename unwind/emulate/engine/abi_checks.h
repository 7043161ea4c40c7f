/* What the behaviour of the code says about whether a run began at a function's start. */
#pragma once

#include "unwind/emulate/engine/run.h"

/* Whether SP and the link register are as the function found them, which they are at a tail call. */
bool run_is_as_on_entry(const struct run *run);

/* The registers whose value on entry is in a stack slot. */
uint64_t abi_saved_registers(const struct run *run);

/* Each of these adds to `run->evidence`: at a way out, after SP moves, at a use of a register as an address or in a
 * comparison, at a call, and at a return. */
bool abi_holds_return_address(const struct run *run);
unsigned abi_call_alignment(const struct run *run); /* 0 where it is not checked */
uint64_t abi_owed_registers(const struct run *run);
bool abi_is_aligned_for_call(const struct run *run);
void abi_check_registers(struct run *run);
void abi_check_sp(struct run *run);
void abi_check_use(struct run *run, unsigned reg);
void abi_check_call(struct run *run, struct callee callee);
void abi_check_return(struct run *run, struct value target, unsigned traits);

/* Compares SP with its place at the last call, from which it must differ by whole units of alignment. */
void abi_check_alignment(struct run *run, struct value sp);

/* At a way out. A throw restores every register, and then moves SP on to another frame. */
void abi_check_throw(struct run *run);

bool abi_is_go(const struct run *run);
