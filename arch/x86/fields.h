/* An x86 instruction split into its fields, and the micro-operations for its operands. */
#pragma once

#include "arch/emit.h"
#include "arch/x86/x86.h"

enum x86_encoding {
    ENCODING_LEGACY = 1 << 0,
    ENCODING_VEX = 1 << 1, /* XOP too, which differs only in its maps */
    ENCODING_EVEX = 1 << 2,
};

/* Numbered as VEX, EVEX and XOP encode them. */
enum x86_map {
    MAP_PRIMARY,
    MAP_0F,
    MAP_0F38,
    MAP_0F3A,
    MAP_HALF_5 = 5,
    MAP_HALF_6,
    MAP_XOP_8 = 8,
    MAP_XOP_9,
    MAP_XOP_A,
};

/* The prefix that picks among the instructions of one opcode, as 1 << VEX's `pp`. */
enum x86_prefix {
    PREFIX_NONE = 1 << 0,
    PREFIX_66 = 1 << 1,
    PREFIX_F3 = 1 << 2,
    PREFIX_F2 = 1 << 3,
    PREFIX_REPEAT = PREFIX_F3 | PREFIX_F2,
    PREFIX_ANY = 0xf,
};

struct x86_fields {
    uint64_t next; /* the address after the instruction */
    int64_t immediate;
    int64_t displacement; /* the whole address, if it is relative to the pc */
    uint8_t length;
    uint8_t word_size; /* 8 in 64-bit mode, else 4 */
    uint8_t operand_size;
    uint8_t address_size;
    uint8_t vector_size;
    uint8_t encoding; /* enum x86_encoding */
    uint8_t map;      /* enum x86_map */
    uint8_t prefix;   /* enum x86_prefix */
    uint8_t opcode;
    uint8_t rex; /* its W, R, X and B bits, also from VEX; 0x40 is set if there was a REX byte */
    uint8_t modrm;
    uint8_t reg;   /* ModRM's register, or with `& 7` more of the opcode */
    uint8_t rm;    /* the register in ModRM's other field, unless `has_memory`; or the one in the opcode */
    uint8_t third; /* VEX's `vvvv` */
    uint8_t base;
    uint8_t index;
    uint8_t scale;
    uint8_t pc_displacement_offset; /* 0 unless the memory operand is relative to the pc */
    bool has_memory;
    bool has_segment_base; /* fs or gs */
    bool is_locked;
    bool is_masked; /* EVEX: only some elements are written */
};

enum {
    REX_B = 1 << 0,
    REX_X = 1 << 1,
    REX_R = 1 << 2,
    REX_W = 1 << 3,
};

MUST_CHECK enum status x86_split(unsigned word_size, struct span code, uint64_t address, struct x86_fields *fields);

/* Whether the memory operand is base + index + displacement, with no segment base and no narrowing. */
static inline bool x86_has_plain_address(const struct x86_fields *fields)
{
    return !fields->has_segment_base && fields->address_size == fields->word_size;
}

/* Marks the memory operand as overwritten, if its address can be described. */
void x86_scribble(const struct x86_fields *fields, unsigned size, struct instruction *out);

/* Adds what an x87, MMX, SSE, VEX, EVEX or XOP instruction does to general registers, flags and memory. */
void x86_describe_vector(const struct x86_fields *fields, struct instruction *out);
void x86_describe_x87(const struct x86_fields *fields, struct instruction *out);
