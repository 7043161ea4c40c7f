#include "arch/execute.h"

#include "base/cursor.h"

#include <string.h>

enum verdict {
    VERDICT_FALSE,
    VERDICT_TRUE,
    VERDICT_OPEN,
};

struct machine {
    const struct unspool_arch *arch;
    const struct execute_memory *memory;
    uint64_t known;
    uint64_t value[64];
    struct operation comparison; /* the instruction's own, of `left` with `right` */
    uint64_t left;
    uint64_t right;
    bool has_comparison;
    bool refused;
    access_listener *listener;
    void *listener_context;
};

static void machine_start(struct machine *machine, const struct unspool_arch *arch, const struct execute_memory *memory,
                          const struct unspool_registers *registers)
{
    *machine = (struct machine){.arch = arch, .memory = memory, .known = registers->known | BIT(REGISTER_NONE)};
    memcpy(machine->value, registers->value, sizeof registers->value);
}

static unsigned size_of(const struct machine *machine, const struct operation *operation)
{
    return operation->size ? operation->size : machine->arch->address_size;
}

uint64_t execute_alu(enum alu alu, uint64_t left, uint64_t right, unsigned bits)
{
    switch (alu) {
    case ALU_SUBTRACT:
        return left - right;
    case ALU_AND:
        return left & right;
    case ALU_OR:
        return left | right;
    case ALU_XOR:
        return left ^ right;
    case ALU_SHIFT_LEFT:
        return right < bits ? left << right : 0;
    case ALU_SHIFT_RIGHT:
        return right < bits ? zero_extend(left, bits) >> right : 0;
    case ALU_SHIFT_RIGHT_SIGNED:
        return (uint64_t)(sign_extend(left, bits) >> MIN(right, bits - 1U));
    case ALU_LESS_UNSIGNED:
        return zero_extend(left, bits) < zero_extend(right, bits);
    case ALU_MULTIPLY:
        return left * right;
    }
    return 0;
}

static void assign(struct machine *machine, const struct operation *operation, uint64_t value, bool known)
{
    unsigned bits = MIN(size_of(machine, operation), 8U) * 8;
    if (operation->reg == REGISTER_NONE)
        return;
    value = operation->is_signed ? (uint64_t)sign_extend(value, bits) : zero_extend(value, bits);
    machine->value[operation->reg] = arch_wrap(machine->arch, value);
    machine->known = known ? machine->known | BIT(operation->reg) : machine->known & ~BIT(operation->reg);
}

static void access_memory(struct machine *machine, const struct operation *operation, uint64_t address, bool known)
{
    const struct execute_memory *memory = machine->memory;
    uint8_t bytes[sizeof(uint64_t)] = {0};
    size_t size = MIN(size_of(machine, operation), sizeof bytes);
    bool done = known && size == size_of(machine, operation);
    if (operation->kind == OPERATION_LOAD) {
        done = done && memory->read(memory->context, address, bytes, size);
        assign(machine, operation, bytes_load(bytes, size, machine->arch->big_endian), done);
    } else {
        bytes_store(bytes, size, machine->arch->big_endian, machine->value[operation->reg]);
        done = done && !machine->refused && (machine->known & BIT(operation->reg)) && memory->write &&
               memory->write(memory->context, address, bytes, size);
    }
    machine->refused |= !done;
}

static void run_operation(struct machine *machine, const struct operation *operation)
{
    uint64_t left = machine->value[operation->base];
    uint64_t right = (machine->value[operation->index] << operation->shift) + (uint64_t)operation->immediate;
    bool known = (machine->known & BIT(operation->base)) && (machine->known & BIT(operation->index));
    uint64_t address = arch_wrap(machine->arch, left + right);
    if (machine->listener && known && operation->kind >= OPERATION_LOAD && operation->kind <= OPERATION_SCRIBBLE)
        machine->listener(machine->listener_context, (struct range){address, address + size_of(machine, operation)},
                          operation->kind != OPERATION_LOAD);
    switch (operation->kind) {
    case OPERATION_SET:
    case OPERATION_ADD:
        assign(machine, operation, left + right, known);
        break;
    case OPERATION_ALU:
        assign(machine, operation, execute_alu(operation->alu, left, right, size_of(machine, operation) * 8), known);
        break;
    case OPERATION_COMPARE:
        machine->comparison = *operation;
        machine->has_comparison = known;
        machine->left = left;
        machine->right = right;
        break;
    case OPERATION_LOAD:
    case OPERATION_STORE:
        access_memory(machine, operation, address, known);
        break;
    case OPERATION_CLOBBER:
        machine->known &= ~(uint64_t)operation->immediate | BIT(REGISTER_NONE);
        break;
    default:
        break;
    }
}

bool execute_comparison(enum condition condition, uint64_t first, uint64_t second, unsigned bits, bool is_signed)
{
    int64_t left = sign_extend(first, bits), right = sign_extend(second, bits);
    bool equal = left == right, below = (uint64_t)left < (uint64_t)right;
    bool less = is_signed ? left < right : below;
    bool negative = sign_extend((uint64_t)left - (uint64_t)right, bits) < 0;
    const bool holds[CONDITION_OTHER] = {
        [CONDITION_EQUAL] = equal,
        [CONDITION_BELOW] = below,
        [CONDITION_BELOW_OR_EQUAL] = below || equal,
        [CONDITION_LESS] = less,
        [CONDITION_LESS_OR_EQUAL] = less || equal,
        [CONDITION_NEGATIVE] = negative,
        [CONDITION_OVERFLOW] = negative != (left < right),
    };
    return holds[condition & ~1U] != (condition & 1);
}

static bool comparison_holds(const struct machine *machine, enum condition condition)
{
    return execute_comparison(condition, machine->left, machine->right, size_of(machine, &machine->comparison) * 8,
                              machine->comparison.is_signed);
}

static bool compares(const struct instruction *instruction)
{
    for (size_t i = 0; i < instruction->operation_count; i++)
        if (instruction->operations[i].kind == OPERATION_COMPARE)
            return true;
    return false;
}

static enum verdict judge(const struct machine *machine, const struct instruction *instruction, uint32_t mode)
{
    enum condition condition = instruction->condition;
    if (condition <= CONDITION_NEVER)
        return condition == CONDITION_ALWAYS;
    if (condition >= CONDITION_OTHER)
        return VERDICT_OPEN;
    if (!(instruction->traits & TRAIT_PREDICATED) && compares(instruction))
        return machine->has_comparison ? comparison_holds(machine, condition) : VERDICT_OPEN;
    if (instruction->flags == REGISTER_FLAGS && (mode & MODE_CONDITION_KNOWN) && machine->arch->condition_holds)
        return machine->arch->condition_holds(condition, mode >> MODE_CONDITION_SHIFT & 0xf);
    return VERDICT_OPEN;
}

static struct flow_forecast run(struct machine *machine, const struct instruction *instruction, struct code_point at)
{
    bool skipped = instruction->traits & TRAIT_PREDICATED && judge(machine, instruction, at.mode) == VERDICT_FALSE;
    for (size_t i = 0; i < instruction->operation_count && !skipped; i++)
        run_operation(machine, &instruction->operations[i]);
    if (instruction->flow == FLOW_NEXT || instruction->flow >= FLOW_SYSTEM_CALL)
        return (struct flow_forecast){.may_go_on = true};

    enum verdict verdict = judge(machine, instruction, at.mode);
    struct flow_forecast forecast = {
        .may_branch = verdict != VERDICT_FALSE,
        .may_go_on = verdict != VERDICT_TRUE,
        .has_target = true,
        .target = {instruction->target, instruction->target_mode},
    };
    if (instruction->flow != FLOW_JUMP && instruction->flow != FLOW_CALL) {
        forecast.has_target = machine->known & BIT(REGISTER_TARGET);
        forecast.target = arch_code_pointer(machine->arch, machine->value[REGISTER_TARGET], at.mode);
    }
    return forecast;
}

/* Whether every operation can be carried out on the registers that we hold. Flags are not among them. */
static bool is_executable(const struct machine *machine, const struct instruction *instruction, uint32_t mode)
{
    if (!(instruction->traits & TRAIT_COMPLETE) || instruction->delay != DELAY_NONE ||
        instruction->flow >= FLOW_SYSTEM_CALL || (mode & (MODE_IN_DELAY_SLOT | MODE_NULLIFIED)))
        return false;
    for (size_t i = 0; i < instruction->operation_count; i++) {
        const struct operation *operation = &instruction->operations[i];
        if (operation->kind == OPERATION_CLOBBER || operation->kind == OPERATION_SCRIBBLE ||
            (operation->kind == OPERATION_COMPARE && operation->reg != REGISTER_LOCAL_FLAGS))
            return false;
    }
    return compares(instruction) || judge(machine, instruction, mode) != VERDICT_OPEN;
}

enum status execute_instruction(const struct unspool_arch *arch, const struct instruction *instruction,
                                const struct execute_memory *memory, struct unspool_registers *registers,
                                struct code_point *next)
{
    struct code_point at = arch_interrupted_at(arch, registers);
    struct machine machine;
    machine_start(&machine, arch, memory, registers);
    if (!is_executable(&machine, instruction, at.mode))
        return STATUS_UNSUPPORTED;
    struct flow_forecast forecast = run(&machine, instruction, at);
    if (machine.refused)
        return STATUS_UNREADABLE;
    if ((registers->known & ~machine.known) || (forecast.may_branch && (forecast.may_go_on || !forecast.has_target)))
        return STATUS_UNSUPPORTED;

    memcpy(registers->value, machine.value, sizeof registers->value);
    *next = forecast.may_branch
                ? forecast.target
                : (struct code_point){arch_wrap(arch, at.address + instruction->length), instruction->next_mode};
    return STATUS_OK;
}

static bool read_nothing(void *context, uint64_t address, void *bytes, size_t size)
{
    (void)context, (void)address, (void)bytes, (void)size;
    return false;
}

void execute_list_accesses(const struct unspool_arch *arch, const struct instruction *instruction,
                           const struct unspool_registers *registers, access_listener *listener, void *context)
{
    static const struct execute_memory no_memory = {read_nothing, NULL, NULL};
    struct machine machine;
    machine_start(&machine, arch, &no_memory, registers);
    machine.listener = listener;
    machine.listener_context = context;
    run(&machine, instruction, arch_interrupted_at(arch, registers));
}

void execute_known(const struct unspool_arch *arch, const struct instruction *instruction,
                   const struct execute_memory *memory, struct unspool_registers *registers)
{
    struct machine machine;
    machine_start(&machine, arch, memory, registers);
    for (size_t i = 0; i < instruction->operation_count; i++)
        run_operation(&machine, &instruction->operations[i]);
    registers->known = zero_extend(machine.known, REGISTER_LIMIT);
    memcpy(registers->value, machine.value, sizeof registers->value);
}

static bool read_only(void *context, uint64_t address, void *bytes, size_t size)
{
    return memory_read(context, address, bytes, size);
}

struct flow_forecast execute_forecast(const struct unspool_arch *arch, const struct instruction *instruction,
                                      struct code_point at, const struct unspool_memory *memory,
                                      const struct unspool_registers *registers)
{
    if (instruction->flow == FLOW_NEXT) /* reading what it loads could disturb a device */
        return (struct flow_forecast){.may_go_on = true};
    struct unspool_memory reader = *memory;
    struct execute_memory access = {.read = read_only, .context = &reader};
    struct machine machine;
    machine_start(&machine, arch, &access, registers);
    return run(&machine, instruction, at);
}
