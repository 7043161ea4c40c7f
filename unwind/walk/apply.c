#include "unwind/walk/apply.h"

#include "unwind/tables/tables.h"

struct application {
    const struct unspool_arch *arch;
    const struct row *row;
    const struct unspool_memory *memory;
    const struct frame *callee;
    const uint64_t *cfa; /* NULL until it is found */
};

/* A live stack holds other functions' redzones and other threads' data, which sanitizers would object to. */
__attribute__((no_sanitize("address", "thread"))) static size_t read_stack(void *context, uint64_t address,
                                                                           void *buffer, size_t size)
{
    const struct stack *stack = context;
    uint64_t offset = address - stack->view.address;
    if (offset >= stack->view.size || size > stack->view.size - offset)
        return stack->memory->read(stack->memory->context, address, buffer, size);
    const volatile uint8_t *bytes = (const uint8_t *)stack->view.bytes + offset;
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)buffer)[i] = bytes[i];
    return size;
}

struct unspool_memory stack_as_memory(struct stack *stack)
{
    return stack->view.size ? (struct unspool_memory){read_stack, stack} : *stack->memory;
}

static enum status evaluate_expression(const struct application *application, struct rule rule, uint64_t *result)
{
    struct unspool_registers registers = application->callee->registers;
    registers.known = application->callee->usable;
    struct span expression = {application->row->expressions + rule.offset, (size_t)rule.addend};
    return cfi_evaluate(application->arch, expression, &registers, application->memory, application->cfa, result);
}

/* The rule's value, or the address that it is saved at. */
static enum status evaluate_place(const struct application *application, struct rule rule, uint64_t *place)
{
    if (rule.kind == RULE_VALUE_EXPRESSION || rule.kind == RULE_SAVED_EXPRESSION)
        return evaluate_expression(application, rule, place);
    uint64_t base = 0;
    if (rule.kind == RULE_UNDEFINED)
        return STATUS_ABSENT;
    if (rule.base == BASE_CFA && application->cfa)
        base = *application->cfa;
    else if (rule.base < REGISTER_LIMIT && (application->callee->usable & BIT(rule.base)))
        base = application->callee->registers.value[rule.base];
    else if (rule.base != REGISTER_NONE)
        return STATUS_ABSENT;
    *place = arch_wrap(application->arch, base + (uint64_t)(int64_t)rule.offset);
    return STATUS_OK;
}

/* On STATUS_UNREADABLE, `value` is the address that could not be read. */
static enum status evaluate(const struct application *application, struct rule rule, uint64_t *value)
{
    const struct unspool_arch *arch = application->arch;
    TRY(evaluate_place(application, rule, value));
    if (rule.kind != RULE_SAVED && rule.kind != RULE_SAVED_EXPRESSION)
        return STATUS_OK;
    if (!memory_read_integer(application->memory, arch, *value, arch->address_size, value))
        return STATUS_UNREADABLE;
    if (rule.kind == RULE_SAVED)
        *value = arch_wrap(arch, *value + (uint64_t)(int64_t)rule.addend);
    return STATUS_OK;
}

/* With no exact SP, a row that counts from SP is of no use, unless the frame pointer addresses its own saved value. */
static enum status cfa_from_frame_record(const struct application *application, uint64_t *cfa)
{
    const struct unspool_arch *arch = application->arch;
    const struct row *row = application->row;
    for (unsigned i = 0; i < arch->frame_layout_count; i++) {
        const struct frame_layout *layout = &arch->frame_layouts[i];
        unsigned pointer = layout->frame_pointer;
        if ((application->callee->location.at.mode & layout->mode_mask) != layout->mode ||
            !(row->described & BIT(pointer)))
            continue;
        struct rule saved = row->rules[pointer];
        if (saved.kind == RULE_SAVED && saved.base == BASE_CFA && row->return_address.kind == RULE_SAVED &&
            (int64_t)row->return_address.offset - saved.offset == layout->return_offset - layout->saved_pointer_offset)
            return evaluate(application,
                            rule_value(pointer, (int32_t)(layout->saved_pointer_offset - (int64_t)saved.offset)), cfa);
    }
    return STATUS_ABSENT;
}

static void recover_register(const struct application *application, unsigned reg, struct frame *caller)
{
    const struct unspool_arch *arch = application->arch;
    uint64_t value = 0;
    enum status status = evaluate(application, application->row->rules[reg], &value);
    if (status == STATUS_OK) {
        registers_set(&caller->registers, reg, value);
        caller->usable |= BIT(reg);
        return;
    }
    /* Tables go on naming a slot after it is popped, and a copy of the stack starts at SP. */
    int64_t depth = stack_depth(arch, application->callee->registers.value[arch->sp], value);
    if (status == STATUS_UNREADABLE && depth < 0 && depth >= -(int64_t)arch->red_zone)
        return;
    caller->registers.known &= ~BIT(reg);
    caller->usable &= ~BIT(reg);
}

enum status row_apply(const struct unspool_arch *arch, const struct row *row, const struct unspool_memory *memory,
                      const struct frame *callee, struct frame *caller, uint64_t *cfa)
{
    struct application application = {arch, row, memory, callee, NULL};
    bool counts_from_sp = row->cfa.kind <= RULE_SAVED && row->cfa.base == arch->sp;
    TRY(callee->inexact_sp && counts_from_sp ? cfa_from_frame_record(&application, cfa)
                                             : evaluate(&application, row->cfa, cfa));
    application.cfa = cfa;
    if (row->return_address.kind == RULE_UNDEFINED)
        return STATUS_OK;
    uint64_t return_address;
    TRY(evaluate(&application, row->return_address, &return_address));

    caller->registers = callee->registers;
    caller->registers.known &= arch->preserved | arch->ambient;
    caller->usable = callee->usable;
    /* The call overwrote whichever register it linked through. */
    bool is_held = row->return_address.kind == RULE_VALUE && row->return_address.base < REGISTER_LIMIT;
    caller->usable &= ~BIT(is_held ? row->return_address.base : arch->link) | caller->registers.known;
    registers_set(&caller->registers, arch->sp, *cfa);
    FOR_EACH_BIT (reg, row->described)
        recover_register(&application, (unsigned)reg, caller);
    registers_set(&caller->registers, arch->pc, return_address);
    caller->usable |= caller->registers.known;
    caller->inexact_sp = row->flags & ROW_INEXACT_CFA;
    return registers_has(&caller->registers, arch->sp) ? STATUS_OK : STATUS_ABSENT;
}
