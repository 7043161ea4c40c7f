#include "target/debug/agent/agent.h"

#include "base/cursor.h"
#include "target/debug/agent/format.h"
#include "target/debug/agent/opcodes.h"

enum {
    /* A memory read and a printf are charged as many steps, so that a loop over either ends soon too. */
    READ_COST = 16,
    PRINTF_COST = 4096,
};

struct machine {
    const struct agent_target *target;
    struct cursor code;
    size_t depth;
    size_t steps;
    uint64_t stack[AGENT_STACK_LIMIT];
};

/* One instruction. The stack has been checked and resized; its inputs, and its outputs, start at `slots`. */
struct step {
    enum opcode opcode;
    uint64_t operand;
    uint64_t *slots;
};

static enum status divide(__attribute__((unused)) struct machine *machine, struct step step)
{
    uint64_t a = step.slots[0], b = step.slots[1];
    if (b == 0)
        return STATUS_CORRUPT;
    bool is_signed = step.opcode == OP_DIV_SIGNED || step.opcode == OP_REM_SIGNED;
    uint64_t quotient = !is_signed ? a / b : b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
    step.slots[0] = step.opcode >= OP_REM_SIGNED ? a - quotient * b : quotient;
    return STATUS_OK;
}

static uint64_t combine(enum opcode opcode, uint64_t a, uint64_t b)
{
    switch (opcode) {
    case OP_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_LSH:
        return b < 64 ? a << b : 0;
    case OP_RSH_SIGNED:
        return (uint64_t)((int64_t)a >> MIN(b, 63U));
    case OP_RSH_UNSIGNED:
        return b < 64 ? a >> b : 0;
    case OP_BIT_AND:
        return a & b;
    case OP_BIT_OR:
        return a | b;
    case OP_BIT_XOR:
        return a ^ b;
    case OP_LESS_SIGNED:
        return (int64_t)a < (int64_t)b;
    case OP_LESS_UNSIGNED:
        return a < b;
    default:
        return a == b;
    }
}

static enum status binary(__attribute__((unused)) struct machine *machine, struct step step)
{
    step.slots[0] = combine(step.opcode, step.slots[0], step.slots[1]);
    return STATUS_OK;
}

static enum status invert(__attribute__((unused)) struct machine *machine, struct step step)
{
    step.slots[0] = step.opcode == OP_LOG_NOT ? !step.slots[0] : ~step.slots[0];
    return STATUS_OK;
}

static enum status extend(__attribute__((unused)) struct machine *machine, struct step step)
{
    unsigned bits = (unsigned)MIN(step.operand, 64U);
    if (bits == 0)
        step.slots[0] = 0;
    else if (step.opcode == OP_EXT)
        step.slots[0] = (uint64_t)sign_extend(step.slots[0], bits);
    else
        step.slots[0] = zero_extend(step.slots[0], bits);
    return STATUS_OK;
}

static enum status fetch(struct machine *machine, struct step step)
{
    const struct agent_target *target = machine->target;
    uint8_t bytes[8];
    size_t size = (size_t)1 << (step.opcode - OP_REF8);
    uint64_t address = zero_extend(step.slots[0], target->address_size * 8U);
    machine->steps += READ_COST;
    if (target->memory.read(target->memory.context, address, bytes, size) != size)
        return STATUS_UNREADABLE;
    step.slots[0] = bytes_load(bytes, size, target->big_endian);
    return STATUS_OK;
}

static enum status jump(struct machine *machine, struct step step)
{
    if (step.opcode == OP_GOTO || step.slots[0])
        cursor_seek(&machine->code, step.operand);
    return STATUS_OK;
}

static enum status constant(__attribute__((unused)) struct machine *machine, struct step step)
{
    step.slots[0] = step.operand;
    return STATUS_OK;
}

static enum status read_register(struct machine *machine, struct step step)
{
    const struct agent_target *target = machine->target;
    return target->read_register(target->context, (unsigned)step.operand, step.slots) ? STATUS_OK : STATUS_UNREADABLE;
}

/* `dup` is `pick 0`. */
static enum status pick(struct machine *machine, struct step step)
{
    if (step.operand + 2 > machine->depth)
        return STATUS_CORRUPT;
    step.slots[0] = *(step.slots - 1 - step.operand);
    return STATUS_OK;
}

/* The top goes under the one or two below it. */
static enum status rotate(__attribute__((unused)) struct machine *machine, struct step step)
{
    size_t last = step.opcode == OP_ROT ? 2 : 1;
    uint64_t top = step.slots[last];
    for (; last; last--)
        step.slots[last] = step.slots[last - 1];
    step.slots[0] = top;
    return STATUS_OK;
}

static enum status nothing(__attribute__((unused)) struct machine *machine, __attribute__((unused)) struct step step)
{
    return STATUS_OK;
}

/* Its two inputs, a function and a channel, are always zero. The arguments lie below them, the first on top. */
static enum status print(struct machine *machine, struct step step)
{
    uint64_t arguments[UINT8_MAX];
    struct span format = cursor_take(&machine->code, cursor_u16(&machine->code));
    if (step.operand > machine->depth || format.size == 0 || format.data[format.size - 1] != 0)
        return STATUS_CORRUPT;
    if (!machine->target->output)
        return STATUS_UNSUPPORTED;
    for (size_t i = 0; i < step.operand; i++)
        arguments[i] = machine->stack[--machine->depth];
    machine->steps += PRINTF_COST;
    return agent_format(machine->target, (const char *)format.data, arguments, (size_t)step.operand);
}

static enum status record(struct machine *machine, struct step step)
{
    const struct agent_tracing *tracing = machine->target->tracing;
    if (!tracing)
        return STATUS_UNSUPPORTED;
    uint64_t size = step.opcode == OP_TRACE || step.opcode == OP_TRACENZ ? step.slots[1] : step.operand;
    machine->steps += READ_COST;
    tracing->record_memory(tracing->context, zero_extend(step.slots[0], machine->target->address_size * 8U), size,
                           step.opcode == OP_TRACENZ);
    return STATUS_OK;
}

static enum status use_variable(struct machine *machine, struct step step)
{
    const struct agent_tracing *tracing = machine->target->tracing;
    if (!tracing)
        return STATUS_UNSUPPORTED;
    unsigned number = (unsigned)step.operand;
    bool exists = step.opcode == OP_TRACEV
                      ? tracing->record_variable(tracing->context, number)
                      : tracing->variable(tracing->context, number, step.slots, step.opcode == OP_SETV);
    return exists ? STATUS_OK : STATUS_ABSENT;
}

/* Left out: floating point, which gdb never emits. */
static const struct operation {
    enum status (*run)(struct machine *machine, struct step step);
    uint8_t inputs;
    uint8_t outputs;
    uint8_t operand_size;
} operations[] = {
    [OP_ADD] = {binary, 2, 1, 0},
    [OP_SUB] = {binary, 2, 1, 0},
    [OP_MUL] = {binary, 2, 1, 0},
    [OP_DIV_SIGNED] = {divide, 2, 1, 0},
    [OP_DIV_UNSIGNED] = {divide, 2, 1, 0},
    [OP_REM_SIGNED] = {divide, 2, 1, 0},
    [OP_REM_UNSIGNED] = {divide, 2, 1, 0},
    [OP_LSH] = {binary, 2, 1, 0},
    [OP_RSH_SIGNED] = {binary, 2, 1, 0},
    [OP_RSH_UNSIGNED] = {binary, 2, 1, 0},
    [OP_TRACE] = {record, 2, 0, 0},
    [OP_TRACE_QUICK] = {record, 1, 1, 1},
    [OP_LOG_NOT] = {invert, 1, 1, 0},
    [OP_BIT_AND] = {binary, 2, 1, 0},
    [OP_BIT_OR] = {binary, 2, 1, 0},
    [OP_BIT_XOR] = {binary, 2, 1, 0},
    [OP_BIT_NOT] = {invert, 1, 1, 0},
    [OP_EQUAL] = {binary, 2, 1, 0},
    [OP_LESS_SIGNED] = {binary, 2, 1, 0},
    [OP_LESS_UNSIGNED] = {binary, 2, 1, 0},
    [OP_EXT] = {extend, 1, 1, 1},
    [OP_REF8] = {fetch, 1, 1, 0},
    [OP_REF16] = {fetch, 1, 1, 0},
    [OP_REF32] = {fetch, 1, 1, 0},
    [OP_REF64] = {fetch, 1, 1, 0},
    [OP_IF_GOTO] = {jump, 1, 0, 2},
    [OP_GOTO] = {jump, 0, 0, 2},
    [OP_CONST8] = {constant, 0, 1, 1},
    [OP_CONST16] = {constant, 0, 1, 2},
    [OP_CONST32] = {constant, 0, 1, 4},
    [OP_CONST64] = {constant, 0, 1, 8},
    [OP_REG] = {read_register, 0, 1, 2},
    [OP_DUP] = {pick, 0, 1, 0},
    [OP_POP] = {nothing, 1, 0, 0},
    [OP_ZERO_EXT] = {extend, 1, 1, 1},
    [OP_SWAP] = {rotate, 2, 2, 0},
    [OP_GETV] = {use_variable, 0, 1, 2},
    [OP_SETV] = {use_variable, 1, 1, 2},
    [OP_TRACEV] = {use_variable, 0, 0, 2},
    [OP_TRACENZ] = {record, 2, 0, 0},
    [OP_TRACE16] = {record, 1, 1, 2},
    [OP_PICK] = {pick, 0, 1, 1},
    [OP_ROT] = {rotate, 3, 3, 0},
    [OP_PRINTF] = {print, 2, 0, 1},
};

static enum status execute(struct machine *machine, uint8_t opcode)
{
    if (opcode >= COUNT_OF(operations) || !operations[opcode].run)
        return machine->code.failed ? STATUS_CORRUPT : STATUS_UNSUPPORTED;
    const struct operation *operation = &operations[opcode];
    uint64_t operand = cursor_unsigned(&machine->code, operation->operand_size);
    if (machine->code.failed || machine->depth < operation->inputs)
        return STATUS_CORRUPT;
    size_t base = machine->depth - operation->inputs;
    machine->depth = base + operation->outputs;
    if (machine->depth > AGENT_STACK_LIMIT || ++machine->steps > AGENT_STEP_LIMIT)
        return STATUS_OVER_BUDGET;
    return operation->run(machine, (struct step){opcode, operand, machine->stack + base});
}

enum status agent_evaluate(struct span code, const struct agent_target *target, uint64_t *value)
{
    /* The stack is left uninitialised: this runs at every hit of a conditional breakpoint. */
    struct machine machine;
    machine.target = target;
    machine.code = cursor_make(code, true);
    machine.depth = machine.steps = 0;
    for (uint8_t opcode; (opcode = cursor_u8(&machine.code)) != OP_END;)
        TRY(execute(&machine, opcode));
    if (value && machine.depth == 0)
        return STATUS_CORRUPT;
    if (value)
        *value = machine.stack[machine.depth - 1];
    return STATUS_OK;
}
