/* What one instruction does, in terms that no CPU owns. A decoder never says what an instruction is for. */
#pragma once

#include "base/common.h"

/* Register numbers. Those below REGISTER_LIMIT are the port's own (see arch.h); the rest exist only here. */
enum {
    REGISTER_LIMIT = 40,
    REGISTER_TARGET = REGISTER_LIMIT, /* where an indirect jump, call or return goes, before `code_pointer` */
    REGISTER_TEMPORARY,               /* this and the next live for one instruction */
    REGISTER_TEMPORARY_2,
    REGISTER_VALUE_LIMIT,
    REGISTER_FLAGS = 48,       /* holds a comparison. A CPU with several condition fields uses FLAGS + 0 to 7 */
    REGISTER_LOCAL_FLAGS = 56, /* holds the comparison of a compare-and-branch, which leaves the real flags alone */
    REGISTER_NONE = 63,        /* reads as zero, so a hard-wired zero register is written as this; writes are dropped */
};

enum operation_kind {
    OPERATION_SET,      /* reg = immediate. A pc-relative address is given resolved */
    OPERATION_ADD,      /* reg = base + (index << shift) + immediate: also moves and extensions */
    OPERATION_ALU,      /* reg = base <alu> ((index << shift) + immediate) */
    OPERATION_COMPARE,  /* reg (a flags register) = how base compares with (index << shift) + immediate */
    OPERATION_LOAD,     /* reg = memory[base + (index << shift) + immediate] */
    OPERATION_STORE,    /* memory[base + (index << shift) + immediate] = reg */
    OPERATION_SCRIBBLE, /* as STORE, of a value that is not described (a vector register, a read-modify-write) */
    OPERATION_CLOBBER,  /* each register in the mask `immediate`, flags included, gets a value that is not described */
};

enum alu {
    ALU_SUBTRACT,
    ALU_AND,
    ALU_OR,
    ALU_XOR,
    ALU_SHIFT_LEFT,
    ALU_SHIFT_RIGHT,
    ALU_SHIFT_RIGHT_SIGNED,
    ALU_LESS_UNSIGNED, /* 1 or 0 */
    ALU_MULTIPLY,
};

struct operation {
    uint8_t kind; /* enum operation_kind */
    uint8_t alu;  /* enum alu */
    uint8_t reg;
    uint8_t base;
    uint8_t index;
    uint8_t shift;
    /* The bytes loaded, stored, compared or computed. A narrower result is extended to fill the register, with its sign
     * if `is_signed`; a write that keeps part of a register is a CLOBBER. 0 means the size of an address. */
    uint8_t size;
    bool is_signed;
    int64_t immediate;
};

enum flow {
    FLOW_NEXT,
    FLOW_JUMP,          /* to `target`. Skipping (nullifying) the next instruction is a conditional jump over it */
    FLOW_JUMP_INDIRECT, /* to REGISTER_TARGET */
    FLOW_RETURN,        /* an indirect jump in a form that the CPU's manual gives for returning */
    FLOW_CALL,          /* any jump that links, even one that only reads the pc; the operations include the link */
    FLOW_CALL_INDIRECT,
    FLOW_SYSTEM_CALL, /* goes on to the next instruction; the operations clobber what the kernel does */
    FLOW_TRAP,        /* does not go on: a breakpoint, a halt in user mode, or a permanently undefined instruction */
};

/* How the left side of a comparison stood to its right. `condition ^ 1` is the opposite. */
enum condition {
    CONDITION_ALWAYS,
    CONDITION_NEVER,
    CONDITION_EQUAL,
    CONDITION_NOT_EQUAL,
    CONDITION_BELOW, /* this and the next three are unsigned */
    CONDITION_ABOVE_OR_EQUAL,
    CONDITION_BELOW_OR_EQUAL,
    CONDITION_ABOVE,
    CONDITION_LESS, /* this and the next three are signed, unless the comparison's `is_signed` is false */
    CONDITION_GREATER_OR_EQUAL,
    CONDITION_LESS_OR_EQUAL,
    CONDITION_GREATER,
    CONDITION_NEGATIVE,
    CONDITION_NOT_NEGATIVE,
    CONDITION_OVERFLOW,
    CONDITION_NO_OVERFLOW,
    CONDITION_OTHER, /* parity, a counter, a single bit: either way is possible */
    CONDITION_NOT_OTHER,
};

/* Whether the instruction after a jump or call runs before control moves. With any delay slot, execution goes on (and
 * a call returns) after the slot. */
enum delay {
    DELAY_NONE,
    DELAY_ALWAYS,
    DELAY_IF_TAKEN,
    DELAY_IF_NOT_TAKEN,
    DELAY_SKIPPED, /* there is a slot, and it never runs */
};

enum instruction_trait {
    TRAIT_PADDING = 1 << 0,           /* a no-op or filler of a kind that assemblers put between functions */
    TRAIT_PREDICATED = 1 << 1,        /* `condition` governs the operations too, not only the flow */
    TRAIT_COMPLETE = 1 << 2,          /* the operations and flow are the whole effect, so it can be emulated exactly */
    TRAIT_USES_PC = 1 << 3,           /* it would do something else at another address */
    TRAIT_LOAD_LINKED = 1 << 4,       /* opens an atomic sequence, which fails if it is single-stepped */
    TRAIT_STORE_CONDITIONAL = 1 << 5, /* closes one */
    TRAIT_EXCEPTION_RETURN = 1 << 6,  /* a FLOW_RETURN to an interrupted instruction, with every register as it was */
    TRAIT_UNLIKELY = 1 << 7,          /* valid, but privileged or obsolete: more likely data than a program's code */
};

/* What an instruction does to the return address's authentication code. */
enum signing {
    SIGNING_UNCHANGED,
    SIGNING_ADDED,
    SIGNING_ADDED_BY_SECOND_KEY,
    SIGNING_REMOVED,
};

enum {
    INSTRUCTION_MAX_LENGTH = 15,
    INSTRUCTION_MAX_OPERATIONS = 36, /* a store of 32 registers, and its address */
};

struct instruction {
    uint64_t target;      /* of FLOW_JUMP and FLOW_CALL, as a plain address */
    uint32_t target_mode; /* the mode at `target` */
    uint32_t next_mode;   /* the mode of the instruction that follows */
    uint16_t table_entry; /* of an indirect flow by the program's one jump table: the index, plus one */
    uint8_t length;
    uint8_t flow;        /* enum flow */
    uint8_t condition;   /* enum condition, tested after this instruction's own COMPARE unless it is predicated */
    uint8_t flags;       /* the flags register that `condition` tests */
    uint8_t delay;       /* enum delay */
    uint8_t slot_length; /* 0 if it is as long as this instruction */
    uint8_t link;        /* the register that a call leaves its return address in; REGISTER_NONE if it is pushed */
    uint8_t traits;      /* enum instruction_trait */
    uint8_t signing;     /* enum signing */
    /* With TRAIT_USES_PC: the byte offset of a 32-bit displacement from the instruction's end, whose adjustment is all
     * that moving the instruction needs; 0 if there is none. */
    uint8_t displacement_offset;
    uint8_t operation_count;
    struct operation operations[INSTRUCTION_MAX_OPERATIONS]; /* they take effect in order */
};

/* With its delay slot, if it has one. */
static inline unsigned instruction_extent(const struct instruction *instruction)
{
    unsigned slot = instruction->slot_length ? instruction->slot_length : instruction->length;
    return instruction->length + (instruction->delay == DELAY_NONE ? 0 : slot);
}

/* Where an instruction is, and how the CPU would read it. The port defines the low 24 bits of `mode` (instruction set,
 * IT state, vector length), and 0 is its plain mode. */
struct code_point {
    uint64_t address;
    uint32_t mode;
};

/* Bits of the mode of an interrupted frame. A decoder never sees them. */
enum {
    MODE_DECODER_MASK = 0xffffff,
    MODE_CONDITION_SHIFT = 24, /* four bits of flags, for a port's `condition_holds` */
    MODE_CONDITION_KNOWN = 1 << 28,
    MODE_IN_DELAY_SLOT = 1 << 29, /* the instruction before was a jump or call, and it was taken */
    MODE_NULLIFIED = 1 << 30,     /* this instruction will be skipped */
};
