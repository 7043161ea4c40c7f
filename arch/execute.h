/* Runs a decoded instruction's micro-operations on a stopped thread's real registers and memory. */
#pragma once

#include "arch/arch.h"

/* Both give false to refuse an access, as they should wherever the CPU would fault. */
struct execute_memory {
    bool (*read)(void *context, uint64_t address, void *bytes, size_t size);
    bool (*write)(void *context, uint64_t address, const void *bytes, size_t size);
    void *context;
};

/* Does what the instruction at `arch_interrupted_at(registers)` would do, and gives where the thread goes on from. The
 * caller moves the pc, which this leaves alone.
 *
 * STATUS_UNSUPPORTED unless it is TRAIT_COMPLETE, has no delay slot, and has a condition that the registers settle;
 * STATUS_UNREADABLE if an access was refused. On failure `registers` is unchanged, and memory holds at most some of
 * the instruction's own stores, so the CPU can still run it. */
MUST_CHECK enum status execute_instruction(const struct unspool_arch *arch, const struct instruction *instruction,
                                           const struct execute_memory *memory, struct unspool_registers *registers,
                                           struct code_point *next);

/* Carries out as much of any instruction as can be known. A register that depends on anything else becomes unknown. */
void execute_known(const struct unspool_arch *arch, const struct instruction *instruction,
                   const struct execute_memory *memory, struct unspool_registers *registers);

/* Tells of each load and store that the operations describe, and whose address the registers settle. */
typedef void access_listener(void *context, struct range access, bool writes);
void execute_list_accesses(const struct unspool_arch *arch, const struct instruction *instruction,
                           const struct unspool_registers *registers, access_listener *listener, void *context);

/* Where any instruction sends control, found without changing anything. */
struct flow_forecast {
    bool may_branch; /* both are set where the registers do not settle the condition */
    bool may_go_on;
    bool has_target;
    struct code_point target;
};

/* `at` is the instruction's place, with the MODE_CONDITION_ bits if the flags are known there. */
struct flow_forecast execute_forecast(const struct unspool_arch *arch, const struct instruction *instruction,
                                      struct code_point at, const struct unspool_memory *memory,
                                      const struct unspool_registers *registers);

/* The meaning of OPERATION_ALU, and of a condition other than CONDITION_ALWAYS or CONDITION_OTHER and their opposites.
 */
uint64_t execute_alu(enum alu alu, uint64_t left, uint64_t right, unsigned bits);
bool execute_comparison(enum condition condition, uint64_t first, uint64_t second, unsigned bits, bool is_signed);
