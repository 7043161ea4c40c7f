/* Pads for x86-64. The top is rax and the right operand rcx; rdx is spare.
 *
 * A jump takes five bytes, so it may replace several instructions. No sweep can see a signal's frame or a debugger that
 * will send a thread to one of them. So the pad is placed where the jump's own bytes trap at the start of each: these
 * are the guards. */
#include "arch/x86/x86.h"
#include "base/cursor.h"
#include "target/debug/patching/pad.h"

#include <string.h>

enum {
    JUMP_SIZE = 5,
    INT3 = 0xcc,
    UNDEFINED = 0xff, /* when another follows it */
    REACH = 1 << 30,  /* leaves half of a 32-bit displacement for the module's own size */
    ENTRY_SIZE = 2 + JUMP_SIZE,

    STATUS_FLAGS = 0xd5, /* those that lahf copies */
    OVERFLOW_SHIFT = 11,
    RESUME_FLAG = 1 << 16, /* set by a fault */
};

/* An int3 in the jump's last byte puts the pad 816 MB down, where a program at a fixed address has no room. */
enum cover_kind {
    GUARDED_BY_INT3,
    GUARDED_BY_UNDEFINED,
    COVER_KINDS,
};

#define CODE(bytes)                                 \
    {                                               \
        (const uint8_t *)(bytes), sizeof(bytes) - 1 \
    }
#define EMIT(pad, bytes) pad_add(pad, bytes, sizeof(bytes) - 1)

static bool goes_on(const struct instruction *instruction)
{
    return instruction->flow == FLOW_NEXT ||
           (instruction->flow == FLOW_JUMP && instruction->condition != CONDITION_ALWAYS);
}

static bool is_call(const struct instruction *instruction)
{
    return instruction->flow == FLOW_CALL || instruction->flow == FLOW_CALL_INDIRECT;
}

static bool plan(const struct unspool_arch *arch, struct span code, unsigned kind, struct cover *cover)
{
    struct instruction instruction = {.flow = FLOW_NEXT};
    bool has_ended = false;
    while (cover->size < MAX(JUMP_SIZE, cover->lead + 1) ||
           (kind == GUARDED_BY_UNDEFINED && cover->inner >> (cover->size - 1))) {
        struct span rest = {code.data + cover->size, MIN(code.size, (size_t)COVER_LIMIT) - cover->size};
        if (is_call(&instruction) ||
            arch->decode(arch, rest, (struct code_point){cover->address + cover->size, 0}, &instruction) != STATUS_OK ||
            (has_ended && !(instruction.traits & TRAIT_PADDING)))
            return false;
        if (!has_ended) {
            cover->inner |= (uint32_t)BIT(cover->size) & ~1U;
            cover->live = cover->size + instruction.length;
        }
        cover->size += instruction.length;
        has_ended |= !goes_on(&instruction);
    }
    memcpy(cover->bytes, code.data, cover->size);
    cover->origin = cover->address + JUMP_SIZE;
    cover->reach = REACH;
    FOR_EACH_BIT (offset, cover->inner & (BIT(JUMP_SIZE) - 1)) {
        uint32_t guard = kind == GUARDED_BY_UNDEFINED && offset == JUMP_SIZE - 1 ? UNDEFINED : INT3;
        cover->distance_mask |= 0xffU << 8 * (offset - 1);
        cover->distance_bits |= guard << 8 * (offset - 1);
    }
    return ((cover->inner | 1) & BIT(cover->lead)) && (kind == GUARDED_BY_INT3 || (cover->inner & BIT(JUMP_SIZE - 1)));
}

static bool is_landing_pad(const struct cover *cover)
{
    return memcmp(cover->bytes, "\xf3\x0f\x1e\xfa", 4) == 0;
}

static void write_jump(struct pad *pad, const struct cover *cover)
{
    memset(pad->jump, cover->distance_bits >> 24 == UNDEFINED ? UNDEFINED : INT3, cover->size);
    pad->jump[0] = 0xe9;
    bytes_store(pad->jump + 1, 4, false, pad->address - cover->origin);
    pad->cpu->link(pad, pad->entry + ENTRY_SIZE, pad->moved);
}

static uint64_t restore_flags(uint64_t current, uint64_t saved)
{
    return (current & ~(STATUS_FLAGS | BIT(OVERFLOW_SHIFT) | RESUME_FLAG)) | (saved >> 8 & STATUS_FLAGS) |
           (saved & 1) << OVERFLOW_SHIFT;
}

static void access_word(struct pad *pad, uint8_t opcode, unsigned number, unsigned word)
{
    pad_add(pad, (uint8_t[]){0x48, opcode, (uint8_t)(0x44 | number << 3), 0x24, (uint8_t)(8 * word)}, 5);
}

static void load_word(struct pad *pad, enum pad_register to, unsigned word)
{
    access_word(pad, 0x8b, to, word);
}

static void store_word(struct pad *pad, enum pad_register from, unsigned word)
{
    access_word(pad, 0x89, from, word);
}

/* lea, which leaves the flags alone. */
static void add_to_sp(struct pad *pad, unsigned to, int32_t amount)
{
    pad_add(pad, (uint8_t[]){0x48, 0x8d, (uint8_t)(0x84 | to << 3), 0x24}, 4);
    pad_add_integer(pad, 4, (uint64_t)amount);
}

/* The first jump passes over the second, until the bypass shortens it. lahf is several times as fast as pushf. */
static void enter(struct pad *pad, uint64_t pc)
{
    pad_mark(pad, PAD_UNTOUCHED, pc);
    EMIT(pad, "\xeb\x05\xe9\0\0\0\0");
    add_to_sp(pad, X86_SP, -PAD_FRAME_SIZE);
    pad_mark(pad, PAD_FRAMED, pc);
    for (unsigned number = 0; number < PAD_SAVED_REGISTERS; number++)
        access_word(pad, 0x89, number, number);
    pad_mark(pad, PAD_SAVED, pc);
    EMIT(pad, "\x9f\x0f\x90\xc0"); /* lahf; seto al */
    store_word(pad, PAD_TOP, PAD_FLAGS_WORD);
    pad_mark(pad, PAD_TESTING, pc);
}

static void leave(struct pad *pad)
{
    load_word(pad, PAD_TOP, PAD_FLAGS_WORD);
    EMIT(pad, "\x04\x7f\x9e"); /* add al, 127, which overflows if it was 1; sahf */
    for (unsigned number = 0; number < PAD_SAVED_REGISTERS; number++)
        access_word(pad, 0x8b, number, number);
    add_to_sp(pad, X86_SP, PAD_FRAME_SIZE);
}

static void add_displacement(struct pad *pad, uint64_t target)
{
    int64_t displacement = (int64_t)(target - (pad_here(pad) + 4));
    pad->failed |= displacement != (int32_t)displacement;
    pad_add_integer(pad, 4, (uint64_t)displacement);
}

static void jump_to(struct pad *pad, uint64_t address)
{
    EMIT(pad, "\xe9");
    add_displacement(pad, address);
}

/* `field` is the offset of a displacement from the instruction's end, or 0. */
static void copy_instruction(struct pad *pad, uint64_t pc, struct span bytes, size_t field)
{
    int64_t distance = (int64_t)(pc - pad_here(pad));
    pad_add(pad, bytes.data, bytes.size);
    if (field == 0 || pad->failed)
        return;
    uint8_t *copy = pad->code + pad->size - bytes.size + field;
    int64_t displacement = sign_extend(bytes_load(copy, 4, false), 32) + distance;
    pad->failed |= displacement != (int32_t)displacement;
    bytes_store(copy, 4, false, (uint64_t)displacement);
}

/* loop, jrcxz and xbegin have no long form. */
static void move_jump(struct pad *pad, const uint8_t *bytes, const struct instruction *instruction)
{
    size_t field = instruction->displacement_offset;
    uint8_t opcode = bytes[field ? field - 1 : instruction->length - 2U];
    if (instruction->condition == CONDITION_ALWAYS) {
        jump_to(pad, instruction->target);
        return;
    }
    pad->failed |= (opcode & 0xf0) != (field ? 0x80 : 0x70) || (!field && instruction->length > 3);
    pad_add(pad, (uint8_t[]){0x0f, 0x80 | (opcode & 0xf)}, 2);
    add_displacement(pad, instruction->target);
}

/* The same operand, as a jump. The push has moved the stack pointer, so it must not depend on that. */
static void jump_for_call(struct pad *pad, uint64_t pc, const uint8_t *bytes, const struct instruction *instruction)
{
    uint8_t jump[INSTRUCTION_MAX_LENGTH];
    memcpy(jump, bytes, instruction->length);
    uint8_t *modrm = (uint8_t *)memchr(jump, 0xff, instruction->length) + 1;
    pad->failed |= !(instruction->traits & TRAIT_COMPLETE) || instruction->operations->base == X86_SP;
    *modrm = (uint8_t)((*modrm & 0xc7) | 4 << 3);
    bool is_relative = (*modrm & 0xc7) == 0x05;
    copy_instruction(pad, pc, (struct span){jump, instruction->length}, is_relative ? (size_t)(modrm + 1 - jump) : 0);
}

/* The callee must see the program's own return address, so that is pushed from a constant after the jump. */
static void move_call(struct pad *pad, uint64_t pc, const uint8_t *bytes, const struct instruction *instruction)
{
    bool is_direct = instruction->flow == FLOW_CALL;
    pad->makes_call = true;
    EMIT(pad, "\xff\x35");
    pad_add_integer(pad, 4, is_direct ? JUMP_SIZE : instruction->length);
    pad_mark(pad, PAD_PUSHED, pc);
    if (is_direct)
        jump_to(pad, instruction->target);
    else
        jump_for_call(pad, pc, bytes, instruction);
    pad_add_integer(pad, 8, pc + instruction->length);
}

static bool move(struct pad *pad, uint64_t pc, const uint8_t *bytes, const struct instruction *instruction)
{
    if (instruction->flow == FLOW_JUMP) {
        move_jump(pad, bytes, instruction);
    } else if (is_call(instruction)) {
        move_call(pad, pc, bytes, instruction);
    } else {
        bool is_relative = instruction->traits & TRAIT_USES_PC;
        pad->failed |= (is_relative && !instruction->displacement_offset) || instruction->flow >= FLOW_SYSTEM_CALL;
        copy_instruction(pad, pc, (struct span){bytes, instruction->length},
                         is_relative ? instruction->displacement_offset : 0);
    }
    return goes_on(instruction);
}

static void constant(struct pad *pad, enum pad_register to, uint64_t value)
{
    if (value > UINT32_MAX)
        EMIT(pad, "\x48");
    pad_add_integer(pad, 1, 0xb8 | to);
    pad_add_integer(pad, value > UINT32_MAX ? 8 : 4, value);
}

static void copy(struct pad *pad, enum pad_register to, unsigned number)
{
    pad_add(pad, (uint8_t[]){(uint8_t)(0x48 | number >> 3), 0x8b, (uint8_t)(0xc0 | to << 3 | (number & 7))}, 3);
}

static void frame_end(struct pad *pad)
{
    add_to_sp(pad, PAD_TOP, PAD_FRAME_SIZE);
}

#define SET_IF(condition) "\x0f" condition "\xc0\x0f\xb6\xc0" /* setcc al; movzx eax, al */
#define COMPARE "\x48\x39\xc8"
#define ZERO_IF_ALL_SHIFTED_OUT "\x48\x83\xf9\x40\x48\x19\xd2\x48\x21\xd0" /* cmp rcx, 64; sbb rdx, rdx; and */
#define DIVIDE "\x31\xd2\x48\xf7\xf1"
#define DIVIDE_SIGNED "\x48\x99\x48\xf7\xf9"
#define TAKE_REMAINDER "\x48\x89\xd0"
#define UNLESS_MINUS_ONE_SKIP "\x48\x83\xf9\xff\x75" /* by which idiv would fault on the lowest number */

static void operate(struct pad *pad, enum opcode opcode)
{
    static const struct span operations[] = {
        [OP_ADD] = CODE("\x48\x01\xc8"),
        [OP_SUB] = CODE("\x48\x29\xc8"),
        [OP_MUL] = CODE("\x48\x0f\xaf\xc1"),
        [OP_DIV_SIGNED] = CODE(UNLESS_MINUS_ONE_SKIP "\x05\x48\xf7\xd8\xeb\x05" DIVIDE_SIGNED), /* neg rax */
        [OP_DIV_UNSIGNED] = CODE(DIVIDE),
        [OP_REM_SIGNED] = CODE(UNLESS_MINUS_ONE_SKIP "\x04\x31\xc0\xeb\x08" DIVIDE_SIGNED TAKE_REMAINDER),
        [OP_REM_UNSIGNED] = CODE(DIVIDE TAKE_REMAINDER),
        [OP_LSH] = CODE("\x48\xd3\xe0" ZERO_IF_ALL_SHIFTED_OUT),
        [OP_RSH_SIGNED] = CODE("\xba\x3f\0\0\0\x48\x39\xd1\x48\x0f\x47\xca\x48\xd3\xf8"), /* by at most 63 */
        [OP_RSH_UNSIGNED] = CODE("\x48\xd3\xe8" ZERO_IF_ALL_SHIFTED_OUT),
        [OP_LOG_NOT] = CODE("\x48\x85\xc0" SET_IF("\x94")),
        [OP_BIT_AND] = CODE("\x48\x21\xc8"),
        [OP_BIT_OR] = CODE("\x48\x09\xc8"),
        [OP_BIT_XOR] = CODE("\x48\x31\xc8"),
        [OP_BIT_NOT] = CODE("\x48\xf7\xd0"),
        [OP_EQUAL] = CODE(COMPARE SET_IF("\x94")),
        [OP_LESS_SIGNED] = CODE(COMPARE SET_IF("\x9c")),
        [OP_LESS_UNSIGNED] = CODE(COMPARE SET_IF("\x92")),
        [OP_REF8] = CODE("\x0f\xb6\x00"),
        [OP_REF16] = CODE("\x0f\xb7\x00"),
        [OP_REF32] = CODE("\x8b\x00"),
        [OP_REF64] = CODE("\x48\x8b\x00"),
    };
    pad_add(pad, operations[opcode].data, operations[opcode].size);
}

static void extend(struct pad *pad, unsigned bits, bool is_signed)
{
    uint8_t shift = (uint8_t)(64 - bits);
    pad_add(pad, (uint8_t[]){0x48, 0xc1, 0xe0, shift, 0x48, 0xc1, is_signed ? 0xf8 : 0xe8, shift}, 8);
}

/* The comparison of an address is signed, which takes in the kernel's half. */
static void branch(struct pad *pad, enum pad_branch kind)
{
    static const struct span branches[] = {
        [BRANCH_ALWAYS] = CODE("\xe9"),
        [BRANCH_IF_TOP] = CODE("\x48\x85\xc0\x0f\x85"),
        [BRANCH_IF_RIGHT] = CODE("\x48\x85\xc9\x0f\x85"),
        [BRANCH_UNLESS_RIGHT] = CODE("\x48\x85\xc9\x0f\x84"),
        [BRANCH_IF_BAD_ADDRESS] = CODE("\x0f\x8c"),
    };
    if (kind == BRANCH_IF_BAD_ADDRESS) {
        EMIT(pad, "\x48\x3d");
        pad_add_integer(pad, 4, PAD_LOWEST_LOAD);
    }
    pad_add(pad, branches[kind].data, branches[kind].size);
    pad_add_integer(pad, 4, 0);
}

static void link_branch(struct pad *pad, size_t end_of_branch, size_t target)
{
    bytes_store(pad->code + end_of_branch - 4, 4, false, target - end_of_branch);
}

const struct pad_cpu pad_x86_64 = {
    .flags = X86_64_EFLAGS,
    .cover_kinds = COVER_KINDS,
    .trap = CODE("\xcc"),
    .no_op = CODE("\x90"),
    .bypass = &(const struct pad_bypass){.offset = 1, .value = 0},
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
