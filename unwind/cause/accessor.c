#include "unwind/cause/inquest.h"

#include "arch/execute.h"
#include "base/cursor.h"

#include <string.h>

enum {
    INSTRUCTION_LIMIT = 200,
    MADE_UP_STACK = 0x400, /* nothing real is mapped there */
    MADE_UP_STACK_SIZE = 512,
    MADE_UP_RETURN = 0x100,
};

struct scratch {
    const struct unspool_memory *memory;
    uint8_t stack[MADE_UP_STACK_SIZE];
};

static uint8_t *in_stack(struct scratch *scratch, uint64_t address, size_t size)
{
    return address - MADE_UP_STACK <= sizeof scratch->stack - size ? scratch->stack + (address - MADE_UP_STACK) : NULL;
}

static bool read_scratch(void *context, uint64_t address, void *bytes, size_t size)
{
    struct scratch *scratch = context;
    const uint8_t *place = in_stack(scratch, address, size);
    return place ? memcpy(bytes, place, size) != NULL : memory_read(scratch->memory, address, bytes, size);
}

static size_t read_as_memory(void *context, uint64_t address, void *bytes, size_t size)
{
    return read_scratch(context, address, bytes, size) ? size : 0;
}

static bool write_scratch(void *context, uint64_t address, const void *bytes, size_t size)
{
    uint8_t *place = in_stack(context, address, size);
    return place && memcpy(place, bytes, size);
}

static void make_call(const struct inquest *inquest, struct scratch *scratch, uint64_t function, uint64_t object,
                      struct unspool_registers *registers)
{
    const struct unspool_arch *arch = inquest->arch;
    uint8_t *top = scratch->stack + sizeof scratch->stack * 3 / 4;
    *registers = (struct unspool_registers){.known = arch->preserved};
    registers_set(registers, arch->sp, MADE_UP_STACK + (uint64_t)(top - scratch->stack));
    bytes_store(top, arch->address_size, arch->big_endian, MADE_UP_RETURN);
    bytes_store(top + arch->address_size, arch->address_size, arch->big_endian, object);
    const struct {
        unsigned number;
        uint64_t value;
    } given[] = {{arch->link, MADE_UP_RETURN}, {arch->entry_address, function}, {inquest_argument(inquest, 1), object}};
    for (size_t i = 0; i < COUNT_OF(given); i++)
        if (given[i].number != REGISTER_NONE)
            registers_set(registers, given[i].number, given[i].value);
}

uint64_t accessor_result(struct inquest *inquest, uint64_t function, uint64_t object)
{
    const struct unspool_arch *arch = inquest->arch;
    struct instruction *next = &inquest->walker->instruction;
    struct scratch scratch = {.memory = inquest->memory};
    struct execute_memory memory = {read_scratch, write_scratch, &scratch};
    struct unspool_registers registers;
    function = arch->function_descriptors ? inquest_word(inquest, function, 0) : function;
    make_call(inquest, &scratch, function, object, &registers);
    struct code_point at = arch_code_pointer(arch, function, 0);
    for (unsigned count = 0; at.address != MADE_UP_RETURN; count++) {
        if (count == INSTRUCTION_LIMIT || code_decode(&inquest->walker->code, at, next) != STATUS_OK ||
            next->condition != CONDITION_ALWAYS || next->flow >= FLOW_SYSTEM_CALL)
            return 0;
        struct flow_forecast forecast =
            execute_forecast(arch, next, at, &(struct unspool_memory){read_as_memory, &scratch}, &registers);
        struct code_point after = {at.address + next->length, next->next_mode};
        execute_known(arch, next, &memory, &registers);
        if (forecast.may_branch && !forecast.has_target)
            return 0;
        at = forecast.may_branch ? forecast.target : after;
        if (next->delay == DELAY_ALWAYS && code_decode(&inquest->walker->code, after, next) == STATUS_OK)
            execute_known(arch, next, &memory, &registers);
    }
    /* Every ABI returns a pointer where the kernel returns a result. */
    return registers_has(&registers, arch->system_call_result) ? registers.value[arch->system_call_result] : 0;
}
