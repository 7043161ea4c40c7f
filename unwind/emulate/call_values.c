#include "unwind/emulate/call_values.h"

#include "unwind/emulate/engine/entry.h"
#include "unwind/emulate/engine/graph.h"
#include "unwind/emulate/engine/memory.h"

#include <string.h>
#include <unspool/names.h>

enum {
    STUB_LENGTH_LIMIT = 8,
};

/* A delay slot often sets an argument: to a constant, or to a register plus one. */
static struct value value_after_slot(struct run *run, const struct instruction *slot, unsigned reg)
{
    struct value value = run_resolve(run, run->state.registers[reg]);
    for (const struct operation *next = slot->operations; next < slot->operations + slot->operation_count; next++) {
        bool writes = next->kind == OPERATION_CLOBBER ? (uint64_t)next->immediate & BIT(reg)
                                                      : next->kind <= OPERATION_LOAD && next->reg == reg;
        if (!writes)
            continue;
        if (next > slot->operations || next->kind > OPERATION_ADD ||
            (next->kind == OPERATION_ADD &&
             (next->index != REGISTER_NONE || (next->base >= REGISTER_LIMIT && next->base != REGISTER_NONE))))
            return (struct value){0};
        value = next->kind == OPERATION_SET || next->base == REGISTER_NONE
                    ? (struct value){.kind = VALUE_CONSTANT}
                    : run_resolve(run, run->state.registers[next->base]);
        value.offset += (uint64_t)next->immediate;
    }
    return value;
}

struct call_value emulate_value_at_call(struct emulator *emulator, struct location location, unsigned reg)
{
    struct instruction call;
    struct code_point start;
    struct run *run = reg != REGISTER_NONE && code_call_before(emulator->code, location.at, &start, &call) == STATUS_OK
                          ? emulate_state_at(emulator, (struct location){start, true})
                          : NULL;
    struct instruction slot = {0};
    if (!run || ((call.delay == DELAY_ALWAYS || call.delay == DELAY_IF_TAKEN) &&
                 code_decode(emulator->code, (struct code_point){start.address + call.length, call.next_mode}, &slot) !=
                     STATUS_OK))
        return (struct call_value){CALL_VALUE_UNKNOWN, 0};
    struct value value = value_after_slot(run, &slot, reg);
    if (value.kind == VALUE_CONSTANT)
        return (struct call_value){CALL_VALUE_CONSTANT, arch_wrap(run->arch, value.offset)};
    if (value_based_on(value, run->arch->sp))
        return (struct call_value){CALL_VALUE_FROM_CFA, value.offset - (uint64_t)run_pushed(run)};
    return (struct call_value){CALL_VALUE_UNKNOWN, 0};
}

bool emulate_registers_at_call(struct emulator *emulator, struct location location, uint64_t sp,
                               struct call_registers *registers)
{
    const struct run *run = emulate_state_at(emulator, location);
    registers->fixed.known = registers->unchanged = registers->rebased_sp = 0;
    if (!run)
        return false;
    registers->is_certain = !run->evidence.open && !run->first_unreached_round;
    struct value stack = run_sp(run);
    if (stack.kind == VALUE_SYMBOLIC && stack.symbol != run->arch->sp)
        registers->rebased_sp = arch_wrap(run->arch, sp - stack.offset);
    for (unsigned reg = 0; reg < run->arch->register_count; reg++) {
        if (reg == run->arch->sp || !(run->arch->preserved & BIT(reg)))
            continue;
        struct value value = run->state.registers[reg];
        if (value.kind == VALUE_CONSTANT)
            registers_set(&registers->fixed, reg, arch_wrap(run->arch, value.offset));
        else if (stack.kind == VALUE_SYMBOLIC && value_based_on(value, stack.symbol))
            registers_set(&registers->fixed, reg, arch_wrap(run->arch, sp + value.offset - stack.offset));
        else if (value_is_initial(value, reg))
            registers->unchanged |= BIT(reg);
    }
    return true;
}

bool emulate_deepest_frame(struct emulator *emulator, struct code_point start, struct deepest_frame *frame)
{
    struct run *run =
        emulate_function(emulator, &(struct function){.start = start, .link = emulator->code->arch->link});
    if (!run || !run->settled)
        return false;
    while (run_follow_deferred(run))
        continue;
    int64_t deepest = 0;
    for (const struct node *node = run->newest; node; node = node->previous) {
        if (node->withdrawn || !node->state ||
            (run->first_unreached_round && node->round >= run->first_unreached_round))
            continue;
        struct value sp = node->state->registers[run->arch->sp];
        if (!value_based_on(sp, run->arch->sp))
            return false;
        deepest = MAX(deepest, -run_outward(run, sp));
    }
    *frame = (struct deepest_frame){(uint64_t)(deepest + run_pushed(run)), run->evidence.open};
    return true;
}

static bool read_slot(struct emulator *emulator, uint64_t slot, struct code_point *target)
{
    const struct unspool_arch *arch = emulator->code->arch;
    uint64_t pointer;
    if (arch->function_descriptors ||
        !memory_read_integer(emulator->code->memory, arch, slot, arch->address_size, &pointer))
        return false;
    *target = arch_code_pointer(arch, pointer, target->mode);
    return space_code_at(emulator->code->space, target->address, NULL) == CODE_PRESENT;
}

/* A variable may have been set to another function since the call. */
static bool read_import(struct emulator *emulator, uint64_t slot, struct code_point *target)
{
    struct unspool_module *module = code_module_at(emulator->code, slot);
    return module && module_import_name(module, slot) && read_slot(emulator, slot, target);
}

static bool loads_fixed_slot(const struct instruction *instruction)
{
    const struct operation *first = instruction->operations;
    return first->kind == OPERATION_LOAD && first->base == REGISTER_NONE && first->index == REGISTER_NONE;
}

bool emulate_call_target(struct emulator *emulator, struct location location, struct code_point *target)
{
    const struct unspool_arch *arch = emulator->code->arch;
    struct instruction call;
    if (code_call_before(emulator->code, location.at, target, &call) != STATUS_OK)
        return false;
    const struct operation *first = call.operations;
    if (loads_fixed_slot(&call))
        return read_import(emulator, arch_wrap(arch, (uint64_t)first->immediate), target);
    struct call_value pointer = emulate_value_at_call(emulator, location, arch->entry_address);
    *target = arch_code_pointer(arch, pointer.value, location.at.mode);
    return pointer.kind == CALL_VALUE_CONSTANT && first->base == arch->entry_address;
}

/* A stub is one short block that ends in a jump through a pointer. */
static bool find_stub_jump(struct code_reader *code, struct code_point at, struct instruction *jump)
{
    for (unsigned count = 0; count < STUB_LENGTH_LIMIT && code_decode(code, at, jump) == STATUS_OK; count++) {
        if (jump->flow != FLOW_NEXT)
            return jump->flow == FLOW_JUMP_INDIRECT ||
                   (jump->flow == FLOW_CALL_INDIRECT && jump->link != code->arch->link);
        at = (struct code_point){at.address + jump->length, jump->next_mode};
    }
    return false;
}

/* 0 if it is not known. A run is a last resort, since it sorts the module's symbols. */
static uint64_t stub_slot(struct emulator *emulator, struct code_point start, const struct instruction *jump)
{
    const struct unspool_arch *arch = emulator->code->arch;
    if (loads_fixed_slot(jump))
        return arch_wrap(arch, (uint64_t)jump->operations->immediate);
    if (arch->link == REGISTER_NONE && !arch->stub_got_registers)
        return 0;
    const struct run *run = emulate_function(emulator, &(struct function){.start = start, .link = arch->link});
    return run && run->stub_slot.kind == VALUE_GLOBAL ? run_symbol(run, run->stub_slot.symbol)->address : 0;
}

bool emulate_peek_through_stub(struct emulator *emulator, struct code_point *target)
{
    struct instruction jump;
    uint64_t slot = find_stub_jump(emulator->code, *target, &jump) ? stub_slot(emulator, *target, &jump) : 0;
    return slot && read_slot(emulator, slot, target);
}

/* A library calls its own exported functions through the PLT too. A slot that is not yet bound leads back into that. */
static bool is_named_start(const struct emulator *emulator, uint64_t address)
{
    struct unspool_symbol symbol;
    return unspool_space_symbol(emulator->code->space, address, &symbol) == UNSPOOL_OK && symbol.start == address &&
           !strstr(symbol.name, "plt") && !strstr(symbol.name, "link");
}

bool emulate_follow_stub(struct emulator *emulator, struct code_point *target)
{
    struct instruction jump;
    struct unspool_symbol symbol;
    if (!find_stub_jump(emulator->code, *target, &jump) ||
        (!loads_fixed_slot(&jump) &&
         unspool_space_symbol(emulator->code->space, target->address, &symbol) == UNSPOOL_OK &&
         !strstr(symbol.name, "plt")))
        return true;
    const struct unspool_module *module = code_module_at(emulator->code, target->address);
    return read_import(emulator, stub_slot(emulator, *target, &jump), target) &&
           (code_module_at(emulator->code, target->address) != module || is_named_start(emulator, target->address));
}

bool emulate_sound_start(struct emulator *emulator, struct location location, struct code_point *start)
{
    const struct run *run = emulate_state_at(emulator, location);
    if (run)
        *start = run->function.start;
    return run && evidence_is_sound(run->first_impression);
}

bool emulate_runs_into(struct emulator *emulator, struct code_point start, struct location location)
{
    struct run *run =
        emulate_function(emulator, &(struct function){.start = start, .link = emulator->code->arch->link});
    return !run || !run->settled || run->evidence.open || entry_reaches(run, location, EFFORT_NEAR);
}
