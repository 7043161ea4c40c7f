/* What a run knows of memory: its symbols, the stack slots that it wrote, and the module's constants. */
#pragma once

#include "unwind/emulate/engine/run.h"

uint32_t run_intern(struct run *run, struct symbol symbol); /* 0 when out of room */
struct value run_new_value(struct run *run, struct symbol symbol);
struct value run_fresh_base(struct run *run, uint64_t address);
struct value run_landed_value(struct run *run, unsigned reg);
struct value run_load(struct run *run, struct value address, unsigned size, bool is_signed);
void run_store(struct run *run, struct value address, unsigned size, struct value value);
void run_drop_slots_beyond(struct run *run, unsigned margin);
void run_drop_exposed_slots(struct run *run);
bool run_is_near_code(const struct run *run, uint64_t constant);
bool run_is_on_stack(const struct run *run, struct value value);

/* Reads what cannot change while the code runs: constants, and pointers that the dynamic linker filled in. */
bool run_read_fixed(struct run *run, uint64_t address, unsigned size, bool is_signed, uint64_t *result);

/* The constant that a VALUE_GLOBAL stands for, if it is fixed; otherwise the value itself. */
struct value run_resolve(struct run *run, struct value value);
