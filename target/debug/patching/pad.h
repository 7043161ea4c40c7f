/* A pad is the code that a patch jumps to. It saves three registers and the flags below the red zone, evaluates the
 * conditions, puts everything back and runs the instructions that the jump replaced. If a condition is true or cannot
 * be evaluated, it traps instead, and the interpreter has the last word. Nothing here touches a process. */
#pragma once

#include "arch/arch.h"
#include "arch/instruction.h"
#include "target/debug/agent/opcodes.h"
#include "target/debug/breakpoint_script.h"
#include "target/debug/watcher.h"

enum {
    PAD_SIZE_LIMIT = 4096,
    PAD_MARK_LIMIT = 32,
    COVER_LEAD_LIMIT = 12,

    /* The frame, in words from the stack pointer. The saved registers are those numbered 0 to 2. */
    PAD_SAVED_REGISTERS = 3,
    PAD_FLAGS_WORD = PAD_SAVED_REGISTERS,
    PAD_FIRST_SLOT,
    PAD_DEPTH_LIMIT = 12,
    PAD_RED_ZONE = 128,
    PAD_FRAME_SIZE = (PAD_FIRST_SLOT + PAD_DEPTH_LIMIT) * 8 + PAD_RED_ZONE,

    PAD_LOWEST_LOAD = 64 << 10, /* below this a load is left to the interpreter, so that a null pointer is no fault */
};

/* The bytes that a jump replaces, and what that asks of the distance to the pad. */
struct cover {
    uint64_t address;
    uint8_t bytes[COVER_LIMIT];
    uint8_t size;
    uint8_t lead;   /* bytes before the breakpoint, where those after it are too few */
    uint8_t live;   /* the rest is padding after a jump or return */
    uint32_t inner; /* bit n is set if an instruction other than the first begins n bytes in */
    uint64_t origin;
    uint64_t reach;
    uint32_t distance_mask, distance_bits; /* of the pad's address less `origin` */
};

static inline struct range cover_range(const struct cover *cover)
{
    return (struct range){cover->address, cover->address + cover->size};
}

static inline bool cover_has_inner(const struct cover *cover, uint64_t address)
{
    return range_holds(cover_range(cover), address) && (cover->inner >> (address - cover->address) & 1);
}

/* How the registers differ from the program's. */
enum pad_stage {
    PAD_UNTOUCHED,
    PAD_FRAMED,  /* the stack pointer has moved */
    PAD_SAVED,   /* and the three registers are in the frame */
    PAD_TESTING, /* and so are the flags */
    PAD_MOVED,   /* among the program's own instructions */
    PAD_PUSHED,  /* in the middle of a call, whose return address is on the stack */
};

/* From `offset` to the next mark, the program is at `pc`. */
struct pad_mark {
    uint16_t offset;
    uint8_t stage;
    uint64_t pc;
};

struct pad {
    const struct pad_cpu *cpu;
    uint64_t address;
    size_t size;
    bool failed;
    bool makes_call;
    size_t entry; /* the offset of the conditions, after the moved lead */
    size_t trap;  /* of the breakpoint, which may be replaced by a no-op */
    size_t moved; /* and of the breakpoint's own moved instruction */
    struct pad_mark marks[PAD_MARK_LIMIT];
    size_t mark_count;
    uint8_t jump[COVER_LIMIT]; /* what replaces the cover's bytes */
    uint8_t code[PAD_SIZE_LIMIT];
};

/* The top of an expression's stack is in a register, and so is the right operand. */
enum pad_register {
    PAD_TOP,
    PAD_RIGHT,
};

enum pad_branch {
    BRANCH_ALWAYS,
    BRANCH_IF_TOP,
    BRANCH_IF_RIGHT,
    BRANCH_UNLESS_RIGHT,
    BRANCH_IF_BAD_ADDRESS,
};

/* One byte after the entry, whose change sends every thread straight to the moved instructions. */
struct pad_bypass {
    uint8_t offset, value;
};

/* A code generator. */
struct pad_cpu {
    unsigned flags;       /* the register's number */
    unsigned cover_kinds; /* the ways in which `plan` can cover one place, the best first */
    struct span trap, no_op;
    const struct pad_bypass *bypass; /* NULL where the jump itself can be taken out of running code at once */

    bool (*plan)(const struct unspool_arch *arch, struct span code, unsigned kind, struct cover *cover);
    bool (*is_landing_pad)(const struct cover *cover); /* for indirect branches, where the CPU checks them */
    void (*write_jump)(struct pad *pad, const struct cover *cover);
    uint64_t (*restore_flags)(uint64_t current, uint64_t saved);

    void (*enter)(struct pad *pad, uint64_t pc);
    void (*leave)(struct pad *pad);
    /* Appends a moved instruction, and says whether the code goes on after it. */
    bool (*move)(struct pad *pad, uint64_t pc, const uint8_t *bytes, const struct instruction *instruction);
    void (*jump_to)(struct pad *pad, uint64_t address);

    void (*constant)(struct pad *pad, enum pad_register to, uint64_t value);
    void (*load_word)(struct pad *pad, enum pad_register to, unsigned word);
    void (*store_word)(struct pad *pad, enum pad_register from, unsigned word);
    void (*copy)(struct pad *pad, enum pad_register to, unsigned number);
    void (*frame_end)(struct pad *pad);
    void (*operate)(struct pad *pad, enum opcode opcode);
    void (*extend)(struct pad *pad, unsigned bits, bool is_signed); /* from 1 to 63 */
    void (*branch)(struct pad *pad, enum pad_branch kind);
    void (*link)(struct pad *pad, size_t end_of_branch, size_t target);
};

extern const struct pad_cpu pad_x86_64, pad_aarch64;

/* These set `failed` when there is no room. */
void pad_add(struct pad *pad, const void *bytes, size_t size);
void pad_add_integer(struct pad *pad, size_t size, uint64_t value);
void pad_mark(struct pad *pad, enum pad_stage stage, uint64_t pc);

static inline uint64_t pad_here(const struct pad *pad)
{
    return pad->address + pad->size;
}

/* The highest address in `room` at which the cover's pad can begin, or 0. */
uint64_t pad_place(const struct cover *cover, struct range room);

/* Set `cpu` and `address`, and zero the rest. No conditions count as a true one. Gives why it failed, or NULL. */
const char *pad_generate(struct pad *pad, const struct unspool_arch *arch, const struct cover *cover,
                         const bytecode_list *conditions);

/* The mark that holds at `pc`, or NULL if that is not in the pad. */
const struct pad_mark *pad_mark_at(const struct pad *pad, uint64_t pc);

/* Makes the registers of a thread at that mark the program's own. False if the frame cannot be read. */
MUST_CHECK bool pad_roll_back(const struct pad *pad, const struct unspool_arch *arch, const struct pad_mark *mark,
                              const struct unspool_memory *memory, struct unspool_registers *registers);
