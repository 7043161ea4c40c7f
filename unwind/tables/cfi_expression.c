/* DWARF expressions (DWARF 5, section 2.5), less the operations that section 6.4.2 bars from call frame information. */
#include "unwind/tables/cfi.h"

#include <string.h>

enum {
    EXPRESSION_STACK_LIMIT = 32,
    EXPRESSION_STEP_LIMIT = 4096,
};

enum {
    OP_ADDR = 0x03,
    OP_DEREF = 0x06,
    OP_CONST1U = 0x08, /* then signed and unsigned in turn, for 1, 2, 4 and 8 bytes */
    OP_CONST1S,
    OP_CONST8S = 0x0f,
    OP_CONSTU,
    OP_CONSTS,
    OP_DUP,
    OP_DROP,
    OP_OVER,
    OP_PICK,
    OP_SWAP,
    OP_ROT,
    OP_ABS = 0x19,
    OP_AND,
    OP_DIV,
    OP_MINUS,
    OP_MOD,
    OP_MUL,
    OP_NEG,
    OP_NOT,
    OP_OR,
    OP_PLUS,
    OP_PLUS_UCONST,
    OP_SHL,
    OP_SHR,
    OP_SHRA,
    OP_XOR,
    OP_BRA,
    OP_EQ,
    OP_GE,
    OP_GT,
    OP_LE,
    OP_LT,
    OP_NE,
    OP_SKIP,
    OP_LIT0 = 0x30,
    OP_REG0 = 0x50,
    OP_BREG0 = 0x70,
    OP_REGX = 0x90,
    OP_BREGX = 0x92,
    OP_DEREF_SIZE = 0x94,
    OP_NOP = 0x96,
};

struct evaluator {
    const struct unspool_arch *arch;
    const struct unspool_registers *registers;
    const struct unspool_memory *memory;
    struct cursor code;
    enum status status; /* the first failure */
    unsigned depth;
    uint64_t stack[EXPRESSION_STACK_LIMIT];
};

static uint64_t fail(struct evaluator *evaluator, enum status status)
{
    if (evaluator->status == STATUS_OK)
        evaluator->status = status;
    return 0;
}

static void push(struct evaluator *evaluator, uint64_t value)
{
    if (evaluator->depth < EXPRESSION_STACK_LIMIT)
        evaluator->stack[evaluator->depth++] = arch_wrap(evaluator->arch, value);
    else
        fail(evaluator, STATUS_OVER_BUDGET);
}

static uint64_t peek(struct evaluator *evaluator, unsigned index)
{
    return index < evaluator->depth ? evaluator->stack[evaluator->depth - 1 - index] : fail(evaluator, STATUS_CORRUPT);
}

static uint64_t pop(struct evaluator *evaluator)
{
    return evaluator->depth > 0 ? evaluator->stack[--evaluator->depth] : fail(evaluator, STATUS_CORRUPT);
}

static int64_t as_signed(const struct evaluator *evaluator, uint64_t value)
{
    return sign_extend(value, evaluator->arch->address_size * 8U);
}

static bool is_register_operation(unsigned op)
{
    return (op >= OP_REG0 && op <= OP_REGX) || op == OP_BREGX;
}

/* Reads the operands of a reg or breg operation. */
static unsigned read_register_operands(const struct unspool_arch *arch, struct cursor *code, unsigned op,
                                       int64_t *offset)
{
    uint64_t column = op >= OP_REGX ? cursor_uleb(code) : (op - OP_REG0) % 32;
    *offset = op >= OP_BREG0 && op != OP_REGX ? cursor_sleb(code) : 0;
    return arch_register_from_dwarf(arch, column);
}

static uint64_t register_value(struct evaluator *evaluator, unsigned op)
{
    int64_t offset;
    unsigned number = read_register_operands(evaluator->arch, &evaluator->code, op, &offset);
    if (number == REGISTER_NONE || !registers_has(evaluator->registers, number))
        return fail(evaluator, STATUS_ABSENT);
    return evaluator->registers->value[number] + (uint64_t)offset;
}

static uint64_t load(struct evaluator *evaluator, unsigned size)
{
    uint64_t address = pop(evaluator), value;
    if (size == 0 || size > evaluator->arch->address_size || evaluator->status != STATUS_OK)
        return fail(evaluator, STATUS_CORRUPT);
    if (!memory_read_integer(evaluator->memory, evaluator->arch, address, size, &value))
        return fail(evaluator, STATUS_UNREADABLE);
    return value;
}

static uint64_t divide(struct evaluator *evaluator, unsigned op, uint64_t left, uint64_t right)
{
    if (right == 0)
        return fail(evaluator, STATUS_CORRUPT);
    if (op == OP_MOD)
        return left % right;
    int64_t divisor = as_signed(evaluator, right);
    return divisor == -1 ? -left : (uint64_t)(as_signed(evaluator, left) / divisor);
}

static uint64_t binary(struct evaluator *evaluator, unsigned op)
{
    uint64_t right = pop(evaluator), left = pop(evaluator);
    int64_t signed_left = as_signed(evaluator, left), signed_right = as_signed(evaluator, right);
    /* clang-format off */
    switch (op) {
    case OP_AND: return left & right;
    case OP_OR: return left | right;
    case OP_XOR: return left ^ right;
    case OP_PLUS: return left + right;
    case OP_MINUS: return left - right;
    case OP_MUL: return left * right;
    case OP_SHL: return right < 64 ? left << right : 0;
    case OP_SHR: return right < 64 ? left >> right : 0;
    case OP_SHRA: return (uint64_t)(signed_left >> MIN(right, 63));
    case OP_EQ: return left == right;
    case OP_NE: return left != right;
    case OP_GE: return signed_left >= signed_right;
    case OP_GT: return signed_left > signed_right;
    case OP_LE: return signed_left <= signed_right;
    case OP_LT: return signed_left < signed_right;
    default: return divide(evaluator, op, left, right);
    }
    /* clang-format on */
}

/* The result of an operation that pushes one value. */
static uint64_t compute(struct evaluator *evaluator, unsigned op)
{
    struct cursor *code = &evaluator->code;
    if (op >= OP_LIT0 && op < OP_REG0)
        return op - OP_LIT0;
    if (is_register_operation(op))
        return register_value(evaluator, op);
    if (op >= OP_CONST1U && op <= OP_CONST8S) {
        size_t size = (size_t)1 << ((op - OP_CONST1U) / 2);
        return op & 1 ? (uint64_t)cursor_signed(code, size) : cursor_unsigned(code, size);
    }
    /* clang-format off */
    switch (op) {
    case OP_ADDR: return cursor_unsigned(code, evaluator->arch->address_size);
    case OP_CONSTU: return cursor_uleb(code);
    case OP_CONSTS: return (uint64_t)cursor_sleb(code);
    case OP_DUP: return peek(evaluator, 0);
    case OP_OVER: return peek(evaluator, 1);
    case OP_PICK: return peek(evaluator, cursor_u8(code));
    case OP_DEREF: return load(evaluator, evaluator->arch->address_size);
    case OP_DEREF_SIZE: return load(evaluator, cursor_u8(code));
    case OP_ABS: return as_signed(evaluator, peek(evaluator, 0)) < 0 ? -pop(evaluator) : pop(evaluator);
    case OP_NEG: return -pop(evaluator);
    case OP_NOT: return ~pop(evaluator);
    case OP_PLUS_UCONST: return pop(evaluator) + cursor_uleb(code);
    default: return op >= OP_AND && op <= OP_NE ? binary(evaluator, op) : fail(evaluator, STATUS_UNSUPPORTED);
    }
    /* clang-format on */
}

/* Moves the top of the stack below the next `count` entries. */
static void sink(struct evaluator *evaluator, unsigned count)
{
    uint64_t top = peek(evaluator, 0);
    peek(evaluator, count);
    if (evaluator->status != STATUS_OK)
        return;
    unsigned place = evaluator->depth - 1;
    for (; count > 0; count--, place--)
        evaluator->stack[place] = evaluator->stack[place - 1];
    evaluator->stack[place] = top;
}

static void step(struct evaluator *evaluator)
{
    unsigned op = cursor_u8(&evaluator->code);
    if (op == OP_SKIP || op == OP_BRA) {
        int64_t distance = cursor_signed(&evaluator->code, 2);
        if (op == OP_SKIP || pop(evaluator) != 0)
            cursor_seek(&evaluator->code, evaluator->code.offset + (uint64_t)distance);
    } else if (op == OP_SWAP || op == OP_ROT) {
        sink(evaluator, op == OP_SWAP ? 1 : 2);
    } else if (op == OP_DROP) {
        pop(evaluator);
    } else if (op != OP_NOP) {
        push(evaluator, compute(evaluator, op));
    }
}

enum status cfi_evaluate(const struct unspool_arch *arch, struct span expression,
                         const struct unspool_registers *registers, const struct unspool_memory *memory,
                         const uint64_t *cfa, uint64_t *result)
{
    struct evaluator evaluator = {
        .arch = arch, .registers = registers, .memory = memory, .code = cursor_make(expression, arch->big_endian)};
    if (cfa)
        push(&evaluator, *cfa);
    for (unsigned steps = 0; evaluator.status == STATUS_OK && cursor_left(&evaluator.code) > 0; steps++) {
        if (steps == EXPRESSION_STEP_LIMIT)
            return STATUS_OVER_BUDGET;
        step(&evaluator);
    }
    *result = pop(&evaluator);
    return evaluator.code.failed ? STATUS_CORRUPT : evaluator.status;
}

static bool accept(struct cursor *code, unsigned op)
{
    return cursor_left(code) > 0 && code->data[code->offset] == op && cursor_u8(code);
}

bool cfi_simplify(const struct unspool_arch *arch, struct span expression, struct rule *rule)
{
    struct cursor code = cursor_make(expression, arch->big_endian);
    unsigned op = cursor_u8(&code);
    if (!is_register_operation(op))
        return false;
    int64_t offset;
    unsigned base = read_register_operands(arch, &code, op, &offset);
    bool loads = accept(&code, OP_DEREF);
    uint64_t addend = loads && accept(&code, OP_PLUS_UCONST) ? cursor_uleb(&code) : 0;
    *rule = (struct rule){.kind = loads ? RULE_SAVED : RULE_VALUE,
                          .base = (uint8_t)base,
                          .addend = (int16_t)addend,
                          .offset = (int32_t)offset};
    return !code.failed && cursor_left(&code) == 0 && base != REGISTER_NONE && offset == rule->offset &&
           addend <= INT16_MAX;
}

struct rule cfi_indexed_word(const struct unspool_arch *arch, struct indexed_word word, struct row *row)
{
    int base = arch_register_by_number(arch, word.base)->dwarf,
        index = arch_register_by_number(arch, word.index)->dwarf;
    if (base < 0 || base >= 32 || index < 0 || index >= 32 || word.offset != (int8_t)word.offset ||
        word.addend != (int8_t)word.addend)
        return rule_undefined();
    const uint8_t code[] = {(uint8_t)(OP_BREG0 + base),
                            0,
                            (uint8_t)(OP_BREG0 + index),
                            0,
                            (uint8_t)(OP_LIT0 + arch->address_size),
                            OP_MUL,
                            OP_PLUS,
                            OP_CONST1S,
                            (uint8_t)word.offset,
                            OP_PLUS,
                            OP_DEREF,
                            OP_CONST1S,
                            (uint8_t)word.addend,
                            OP_PLUS};
    memcpy(row->expressions, code, sizeof code);
    return (struct rule){.kind = RULE_VALUE_EXPRESSION, .addend = sizeof code};
}
