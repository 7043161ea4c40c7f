/* Reads and decodes a target's code: from its file if there is one, since that is fast and holds no breakpoint. */
#pragma once

#include "unwind/modules/module.h"

struct code_reader {
    const struct unspool_arch *arch;
    struct unspool_space *space;
    const struct unspool_memory *memory;
    struct range window; /* what `bytes` holds */
    const uint8_t *bytes;
    uint64_t refill_from; /* an instruction that starts here or later may run past the window */
    uint32_t file_mode;   /* of the module that the window lies in */
    uint8_t copy[128];
};

/* A place in a frame: an interrupted instruction, or a return address. */
struct location {
    struct code_point at;
    bool exact;
};

/* An address inside the instruction that a frame is running. A return address may lie past the end of its function. */
static inline uint64_t location_lookup_address(struct location location)
{
    /* What a taken branch skips is no part of it, and may be the next function. */
    const uint32_t skipped = MODE_IN_DELAY_SLOT | MODE_NULLIFIED;
    return location.at.address - (!location.exact || (location.at.mode & skipped) == skipped);
}

void code_reader_begin(struct code_reader *reader, struct unspool_space *space, const struct unspool_memory *memory);

static inline struct unspool_module *code_module_at(const struct code_reader *reader, uint64_t address)
{
    return space_module_at(reader->space, address);
}

static inline bool code_is_bare_metal(const struct code_reader *reader)
{
    return space_flags(reader->space) & UNSPOOL_SPACE_BARE_METAL;
}

/* As the port's decoder, and STATUS_UNREADABLE outside code. */
MUST_CHECK enum status code_decode(struct code_reader *reader, struct code_point at, struct instruction *out);

/* If the code at a place is of a kind that is not decoded, a constant sentence that names it; else NULL. A file's
 * table describes any code in that file, but not a state that the CPU has entered. */
const char *code_refusal(const struct code_reader *reader, struct location location, bool has_table);

/* Code or constant data as a memory accessor, which lives as long as the reader. */
struct unspool_memory code_as_memory(struct code_reader *reader);

/* How far `address` is from `sp` towards older frames; negative beyond the top of the stack. */
static inline int64_t stack_depth(const struct unspool_arch *arch, uint64_t sp, uint64_t address)
{
    return (int64_t)(arch->stack_grows_up ? sp - address : address - sp);
}

/* The address after an instruction and its delay slot, if it has one. */
static inline uint64_t instruction_end(uint64_t address, const struct instruction *instruction)
{
    return address + instruction_extent(instruction);
}

static inline bool instruction_is_call(const struct instruction *instruction)
{
    return instruction->flow == FLOW_CALL || instruction->flow == FLOW_CALL_INDIRECT;
}

/* Finds the call that returns to `after`. STATUS_ABSENT if there is none, STATUS_UNREADABLE if there is no telling. */
MUST_CHECK enum status code_call_before(struct code_reader *reader, struct code_point after, struct code_point *start,
                                        struct instruction *call);
