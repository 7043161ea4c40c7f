#include "target/debug/patching/compile.h"

#include "arch/register_table.h"
#include "base/cursor.h"

enum {
    BYTECODE_LIMIT = 4096, /* so that nothing that compiles can run into the interpreter's limit on steps */
};

/* A jump to bytecode that has yet to be compiled. */
struct label {
    size_t target;
    size_t depth;
    size_t end_of_branch;
};

struct compiler {
    struct pad *pad;
    const struct pad_cpu *cpu;
    const struct unspool_arch *arch;
    uint64_t pc;
    struct branch_list *to_trap;
    struct branch_list to_next; /* condition */
    struct cursor code;
    size_t depth;
    bool is_reached; /* from the instruction before */
    struct label labels[BRANCH_LIMIT];
    size_t label_count;
};

void branch_list_link(const struct branch_list *list, struct pad *pad)
{
    for (size_t i = 0; i < list->count && !pad->failed; i++)
        pad->cpu->link(pad, list->ends[i], pad->size);
}

static void add_branch(struct pad *pad, struct branch_list *list, enum pad_branch kind)
{
    pad->cpu->branch(pad, kind);
    pad->failed |= list->count == BRANCH_LIMIT;
    if (!pad->failed)
        list->ends[list->count++] = (uint16_t)pad->size;
}

static bool require(struct compiler *compiler, bool holds)
{
    compiler->pad->failed |= !holds;
    return !compiler->pad->failed;
}

/* The word of the frame for the value that has `above` others over it. */
static unsigned slot(const struct compiler *compiler, size_t above)
{
    return (unsigned)(PAD_FIRST_SLOT + compiler->depth - 1 - above);
}

/* Makes room for a new top. */
static void push(struct compiler *compiler)
{
    if (require(compiler, compiler->depth < PAD_DEPTH_LIMIT) && compiler->depth > 0)
        compiler->cpu->store_word(compiler->pad, PAD_TOP, slot(compiler, 0));
    compiler->depth++;
}

static void pop_to_right(struct compiler *compiler)
{
    if (!require(compiler, compiler->depth > 0))
        return;
    compiler->cpu->copy(compiler->pad, PAD_RIGHT, PAD_TOP);
    if (--compiler->depth > 0)
        compiler->cpu->load_word(compiler->pad, PAD_TOP, slot(compiler, 0));
}

static bool is_binary(unsigned opcode)
{
    return (opcode >= OP_ADD && opcode <= OP_RSH_UNSIGNED) || (opcode >= OP_BIT_AND && opcode <= OP_BIT_XOR) ||
           (opcode >= OP_EQUAL && opcode <= OP_LESS_UNSIGNED);
}

static void operate(struct compiler *compiler, enum opcode opcode)
{
    if (opcode >= OP_DIV_SIGNED && opcode <= OP_REM_UNSIGNED)
        add_branch(compiler->pad, compiler->to_trap, BRANCH_UNLESS_RIGHT);
    if (opcode >= OP_REF8 && opcode <= OP_REF64)
        add_branch(compiler->pad, compiler->to_trap, BRANCH_IF_BAD_ADDRESS);
    if (require(compiler, compiler->depth > 0))
        compiler->cpu->operate(compiler->pad, opcode);
}

static size_t nearest_label(const struct compiler *compiler)
{
    size_t nearest = SIZE_MAX;
    for (size_t i = 0; i < compiler->label_count; i++)
        nearest = MIN(nearest, compiler->labels[i].target);
    return nearest;
}

/* Most constants are the right operand of what follows, and need not pass through the stack. */
static void constant(struct compiler *compiler, uint64_t value)
{
    struct cursor ahead = compiler->code;
    uint8_t next = cursor_u8(&ahead);
    if (is_binary(next) && nearest_label(compiler) > compiler->code.offset) {
        compiler->code = ahead;
        compiler->cpu->constant(compiler->pad, PAD_RIGHT, value);
        operate(compiler, next);
    } else {
        push(compiler);
        compiler->cpu->constant(compiler->pad, PAD_TOP, value);
    }
}

/* The general registers are in the first feature, and the unwinder numbers them as instructions do. */
static void read_register(struct compiler *compiler, unsigned index)
{
    const struct unspool_arch *arch = compiler->arch;
    unsigned number = index < arch->features->count ? arch->features->registers[index].number : REGISTER_NONE;
    push(compiler);
    if (number == arch->pc)
        compiler->cpu->constant(compiler->pad, PAD_TOP, compiler->pc);
    else if (number == arch->sp)
        compiler->cpu->frame_end(compiler->pad);
    else if (number < PAD_SAVED_REGISTERS)
        compiler->cpu->load_word(compiler->pad, PAD_TOP, number);
    else if (require(compiler, number < arch->pc))
        compiler->cpu->copy(compiler->pad, PAD_TOP, number);
}

static void extend(struct compiler *compiler, unsigned bits, bool is_signed)
{
    require(compiler, compiler->depth > 0);
    if (bits == 0)
        compiler->cpu->constant(compiler->pad, PAD_TOP, 0);
    else if (bits < 64)
        compiler->cpu->extend(compiler->pad, bits, is_signed);
}

static void pick(struct compiler *compiler, size_t above)
{
    push(compiler);
    if (require(compiler, above + 1 < compiler->depth) && above > 0)
        compiler->cpu->load_word(compiler->pad, PAD_TOP, slot(compiler, above + 1));
}

/* The top goes under the `count` below it. */
static void rotate(struct compiler *compiler, size_t count)
{
    const struct pad_cpu *cpu = compiler->cpu;
    if (!require(compiler, count < compiler->depth))
        return;
    for (size_t above = count; above > 0; above--) {
        cpu->load_word(compiler->pad, PAD_RIGHT, slot(compiler, above));
        cpu->store_word(compiler->pad, PAD_TOP, slot(compiler, above));
        cpu->copy(compiler->pad, PAD_TOP, PAD_RIGHT);
    }
}

static void jump(struct compiler *compiler, bool is_conditional)
{
    size_t target = cursor_u16(&compiler->code);
    if (is_conditional)
        pop_to_right(compiler);
    compiler->cpu->branch(compiler->pad, is_conditional ? BRANCH_IF_RIGHT : BRANCH_ALWAYS);
    if (require(compiler, compiler->label_count < BRANCH_LIMIT))
        compiler->labels[compiler->label_count++] = (struct label){target, compiler->depth, compiler->pad->size};
    compiler->is_reached = is_conditional;
}

static void end(struct compiler *compiler)
{
    require(compiler, compiler->depth > 0);
    add_branch(compiler->pad, compiler->to_trap, BRANCH_IF_TOP);
    if (compiler->label_count > 0)
        add_branch(compiler->pad, &compiler->to_next, BRANCH_ALWAYS);
    compiler->is_reached = false;
}

static void compile_instruction(struct compiler *compiler, uint8_t opcode)
{
    struct cursor *code = &compiler->code;
    switch (opcode) {
    case OP_CONST8 ... OP_CONST64:
        constant(compiler, cursor_unsigned(code, (size_t)1 << (opcode - OP_CONST8)));
        break;
    case OP_REG:
        read_register(compiler, cursor_u16(code));
        break;
    case OP_EXT:
    case OP_ZERO_EXT:
        extend(compiler, cursor_u8(code), opcode == OP_EXT);
        break;
    case OP_DUP:
    case OP_PICK:
        pick(compiler, opcode == OP_PICK ? cursor_u8(code) : 0);
        break;
    case OP_SWAP:
    case OP_ROT:
        rotate(compiler, opcode == OP_ROT ? 2 : 1);
        break;
    case OP_POP:
        pop_to_right(compiler);
        break;
    case OP_IF_GOTO:
    case OP_GOTO:
        jump(compiler, opcode == OP_IF_GOTO);
        break;
    case OP_END:
        end(compiler);
        break;
    case OP_LOG_NOT:
    case OP_BIT_NOT:
    case OP_REF8 ... OP_REF64:
        operate(compiler, opcode);
        break;
    default:
        require(compiler, is_binary(opcode));
        pop_to_right(compiler);
        operate(compiler, opcode);
    }
}

/* A label that has been passed is a jump backwards, or into the middle of an instruction. */
static void land_jumps(struct compiler *compiler)
{
    size_t nearest = nearest_label(compiler);
    require(compiler, nearest >= compiler->code.offset);
    if (!compiler->is_reached)
        cursor_seek(&compiler->code, nearest);
    for (size_t i = compiler->label_count; i-- > 0;) {
        struct label label = compiler->labels[i];
        if (label.target != compiler->code.offset)
            continue;
        if (require(compiler, !compiler->is_reached || label.depth == compiler->depth))
            compiler->cpu->link(compiler->pad, label.end_of_branch, compiler->pad->size);
        compiler->depth = label.depth;
        compiler->is_reached = true;
        compiler->labels[i] = compiler->labels[--compiler->label_count];
    }
}

bool compile_conditions(struct pad *pad, const struct unspool_arch *arch, uint64_t pc, const bytecode_list *conditions,
                        struct branch_list *to_trap)
{
    if (conditions->count == 0)
        add_branch(pad, to_trap, BRANCH_ALWAYS);
    for (size_t i = 0; i < conditions->count && !pad->failed; i++) {
        struct compiler compiler = {pad, pad->cpu, arch, pc, to_trap, .is_reached = true};
        compiler.code = cursor_make(buffer_span(&conditions->items[i]), true);
        while (require(&compiler, !compiler.code.failed && compiler.code.size <= BYTECODE_LIMIT) &&
               (compiler.is_reached || compiler.label_count > 0)) {
            land_jumps(&compiler);
            compile_instruction(&compiler, cursor_u8(&compiler.code));
        }
        branch_list_link(&compiler.to_next, pad);
    }
    return !pad->failed;
}
