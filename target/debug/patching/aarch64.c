/* Pads for AArch64. The top is x0 and the right operand x1; x2 is spare. A jump replaces one instruction. */
#include "arch/aarch64/aarch64.h"

#include "base/cursor.h"
#include "target/debug/patching/pad.h"

#include <string.h>

enum {
    REACH = 127 << 20,
    SHORT_BITS = 19, /* of the distance in a conditional branch or a literal load */
    LONG_BITS = 26,
    CONDITION_SHIFT = 28,
};

#define BRANCH 0x14000000U
#define LOAD_LITERAL 0x58000000U
#define LOAD 0xf94003e0U /* from sp */
#define STORE 0xf90003e0U
#define ADD_TO_SP 0x910003e0U
#define SUBTRACT_FROM_SP 0xd10003e0U

static void emit(struct pad *pad, uint32_t word)
{
    pad_add_integer(pad, 4, word);
}

static bool plan(const struct unspool_arch *arch, struct span code, unsigned kind, struct cover *cover)
{
    (void)kind;
    if (code.size < 4 || cover->address % 4 != 0 || cover->lead > 0 || arch->big_endian)
        return false;
    memcpy(cover->bytes, code.data, 4);
    cover->size = cover->live = 4;
    cover->origin = cover->address;
    cover->reach = REACH;
    cover->distance_mask = 3;
    return true;
}

/* bti, paciasp or pacibsp. */
static bool is_landing_pad(const struct cover *cover)
{
    uint64_t word = bytes_load(cover->bytes, 4, false);
    return (word & ~0xc0U) == 0xd503241f || (word & ~0x40U) == 0xd503233f;
}

static uint32_t words_between(struct pad *pad, uint64_t from, uint64_t to, unsigned bits)
{
    int64_t words = (int64_t)(to - from) / 4;
    pad->failed |= words != sign_extend((uint64_t)words, bits);
    return (uint32_t)zero_extend((uint64_t)words, bits);
}

static void write_jump(struct pad *pad, const struct cover *cover)
{
    bytes_store(pad->jump, 4, false, BRANCH | words_between(pad, cover->address, pad->address, LONG_BITS));
}

static uint64_t restore_flags(uint64_t current, uint64_t saved)
{
    uint64_t mask = UINT64_C(0xf) << CONDITION_SHIFT;
    return (current & ~mask) | (saved & mask);
}

static void load_word(struct pad *pad, enum pad_register to, unsigned word)
{
    emit(pad, LOAD | word << 10 | to);
}

static void store_word(struct pad *pad, enum pad_register from, unsigned word)
{
    emit(pad, STORE | word << 10 | from);
}

static void enter(struct pad *pad, uint64_t pc)
{
    pad_mark(pad, PAD_UNTOUCHED, pc);
    emit(pad, SUBTRACT_FROM_SP | PAD_FRAME_SIZE << 10 | AARCH64_SP);
    pad_mark(pad, PAD_FRAMED, pc);
    for (unsigned number = 0; number < PAD_SAVED_REGISTERS; number++)
        emit(pad, STORE | number << 10 | number);
    pad_mark(pad, PAD_SAVED, pc);
    emit(pad, 0xd53b4200); /* mrs x0, nzcv */
    store_word(pad, PAD_TOP, PAD_FLAGS_WORD);
    pad_mark(pad, PAD_TESTING, pc);
}

static void leave(struct pad *pad)
{
    load_word(pad, PAD_TOP, PAD_FLAGS_WORD);
    emit(pad, 0xd51b4200); /* msr nzcv, x0 */
    for (unsigned number = 0; number < PAD_SAVED_REGISTERS; number++)
        emit(pad, LOAD | number << 10 | number);
    emit(pad, ADD_TO_SP | PAD_FRAME_SIZE << 10 | AARCH64_SP);
}

static void jump_to(struct pad *pad, uint64_t address)
{
    emit(pad, BRANCH | words_between(pad, pad_here(pad), address, LONG_BITS));
}

static void go_on_at(struct pad *pad, uint64_t address)
{
    pad_mark(pad, PAD_MOVED, address);
    jump_to(pad, address);
}

/* One instruction sets the register, so no thread can stop with half of the value. */
static void set_and_go(struct pad *pad, unsigned number, uint64_t value, uint64_t next)
{
    emit(pad, LOAD_LITERAL | 2 << 5 | number);
    go_on_at(pad, next);
    pad_add_integer(pad, 8, value);
}

static uint32_t with_distance(uint32_t word, unsigned bits, uint32_t words)
{
    return (word & ~(uint32_t)((BIT(bits) - 1) << 5)) | words << 5;
}

static uint64_t address_formed(uint32_t word, uint64_t pc)
{
    uint64_t offset = (uint64_t)sign_extend(bit_field(word, 23, 5) << 2 | bit_field(word, 30, 29), 21);
    return word >> 31 ? (pc & ~UINT64_C(0xfff)) + (offset << 12) : pc + offset;
}

static bool move(struct pad *pad, uint64_t pc, const uint8_t *bytes, const struct instruction *instruction)
{
    uint32_t word = (uint32_t)bytes_load(bytes, 4, false);
    if (instruction->flow == FLOW_CALL) {
        pad->makes_call = true;
        set_and_go(pad, AARCH64_LR, pc + 4, instruction->target);
    } else if (instruction->flow == FLOW_JUMP && (word & 0xfc000000) == BRANCH) {
        jump_to(pad, instruction->target);
    } else if (instruction->flow == FLOW_JUMP) {
        bool tests_bit = (word & 0x7e000000) == 0x36000000;
        emit(pad, with_distance(word, tests_bit ? 14 : SHORT_BITS, 2));
        go_on_at(pad, pc + 4);
        go_on_at(pad, instruction->target);
    } else if ((word & 0x1f000000) == 0x10000000) { /* adr and adrp */
        set_and_go(pad, word & 31, address_formed(word, pc), pc + 4);
    } else if ((word & 0x3b000000) == 0x18000000) { /* a literal load, which may still reach */
        uint64_t literal = pc + (uint64_t)(sign_extend(word >> 5, SHORT_BITS) * 4);
        emit(pad, with_distance(word, SHORT_BITS, words_between(pad, pad_here(pad), literal, SHORT_BITS)));
        return true;
    } else {
        pad->failed |= (instruction->traits & (TRAIT_USES_PC | TRAIT_LOAD_LINKED | TRAIT_STORE_CONDITIONAL)) ||
                       instruction->flow >= FLOW_SYSTEM_CALL;
        emit(pad, word);
        return instruction->flow == FLOW_NEXT;
    }
    return false;
}

static void constant(struct pad *pad, enum pad_register to, uint64_t value)
{
    emit(pad, 0xd2800000 | (uint32_t)(value & 0xffff) << 5 | to); /* movz, and then movk */
    for (uint32_t part = 1; (value >>= 16) != 0; part++)
        if (value & 0xffff)
            emit(pad, 0xf2800000 | part << 21 | (uint32_t)(value & 0xffff) << 5 | to);
}

static void copy(struct pad *pad, enum pad_register to, unsigned number)
{
    emit(pad, 0xaa0003e0 | number << 16 | to);
}

static void frame_end(struct pad *pad)
{
    emit(pad, ADD_TO_SP | PAD_FRAME_SIZE << 10 | PAD_TOP);
}

#define COMPARE 0xeb01001f
#define SET_IF_EQUAL 0x9a9f17e0
#define ZERO_IF_ALL_SHIFTED_OUT 0xf101003f, 0x9a9f3000 /* cmp x1, 64; csel x0, x0, xzr, lo */
#define TAKE_REMAINDER 0x9b018040                      /* msub x0, x2, x1, x0 */

static void operate(struct pad *pad, enum opcode opcode)
{
    static const uint32_t operations[][4] = {
        [OP_ADD] = {0x8b010000},
        [OP_SUB] = {0xcb010000},
        [OP_MUL] = {0x9b017c00},
        [OP_DIV_SIGNED] = {0x9ac10c00},
        [OP_DIV_UNSIGNED] = {0x9ac10800},
        [OP_REM_SIGNED] = {0x9ac10c02, TAKE_REMAINDER},
        [OP_REM_UNSIGNED] = {0x9ac10802, TAKE_REMAINDER},
        [OP_LSH] = {0x9ac12000, ZERO_IF_ALL_SHIFTED_OUT},
        [OP_RSH_SIGNED] = {0xd28007e2, 0xeb02003f, 0x9a823021, 0x9ac12800}, /* by at most 63 */
        [OP_RSH_UNSIGNED] = {0x9ac12400, ZERO_IF_ALL_SHIFTED_OUT},
        [OP_LOG_NOT] = {0xf100001f, SET_IF_EQUAL},
        [OP_BIT_AND] = {0x8a010000},
        [OP_BIT_OR] = {0xaa010000},
        [OP_BIT_XOR] = {0xca010000},
        [OP_BIT_NOT] = {0xaa2003e0},
        [OP_EQUAL] = {COMPARE, SET_IF_EQUAL},
        [OP_LESS_SIGNED] = {COMPARE, 0x9a9fa7e0},
        [OP_LESS_UNSIGNED] = {COMPARE, 0x9a9f27e0},
        [OP_REF8] = {0x39400000},
        [OP_REF16] = {0x79400000},
        [OP_REF32] = {0xb9400000},
        [OP_REF64] = {0xf9400000},
    };
    for (size_t i = 0; i < COUNT_OF(operations[opcode]) && operations[opcode][i]; i++)
        emit(pad, operations[opcode][i]);
}

static void extend(struct pad *pad, unsigned bits, bool is_signed)
{
    emit(pad, (is_signed ? 0x93400000 : 0xd3400000) | (bits - 1) << 10); /* sbfx or ubfx */
}

static void branch(struct pad *pad, enum pad_branch kind)
{
    static const uint32_t branches[] = {
        [BRANCH_ALWAYS] = 0x5400000e,         /* b.al, so that all have one form */
        [BRANCH_IF_TOP] = 0xb5000000,         /* cbnz */
        [BRANCH_IF_RIGHT] = 0xb5000001,       /* cbnz */
        [BRANCH_UNLESS_RIGHT] = 0xb4000001,   /* cbz */
        [BRANCH_IF_BAD_ADDRESS] = 0x54000003, /* b.lo, as the top byte may hold a tag */
    };
    if (kind == BRANCH_IF_BAD_ADDRESS)
        emit(pad, 0xf140001f | (PAD_LOWEST_LOAD >> 12) << 10);
    emit(pad, branches[kind]);
}

static void link_branch(struct pad *pad, size_t end_of_branch, size_t target)
{
    uint8_t *word = pad->code + end_of_branch - 4;
    uint32_t words = words_between(pad, end_of_branch - 4, target, SHORT_BITS);
    bytes_store(word, 4, false, with_distance((uint32_t)bytes_load(word, 4, false), SHORT_BITS, words));
}

const struct pad_cpu pad_aarch64 = {
    .flags = AARCH64_CPSR,
    .cover_kinds = 1,
    .trap = {(const uint8_t[]){0x00, 0x00, 0x20, 0xd4}, 4},
    .no_op = {(const uint8_t[]){0x1f, 0x20, 0x03, 0xd5}, 4},
    .plan = plan,
    .is_landing_pad = is_landing_pad,
    .write_jump = write_jump,
    .restore_flags = restore_flags,
    .enter = enter,
    .leave = leave,
    .move = move,
    .jump_to = jump_to,
    .constant = constant,
    .load_word = load_word,
    .store_word = store_word,
    .copy = copy,
    .frame_end = frame_end,
    .operate = operate,
    .extend = extend,
    .branch = branch,
    .link = link_branch,
};
