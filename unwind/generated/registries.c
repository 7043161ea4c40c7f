/* Finds where a module keeps its lists of generated code. */
#include "unwind/generated/generator.h"

#include "arch/execute.h"

#include <elf.h>
#include <string.h>

enum {
    GETTER_STEP_LIMIT = 16,
    MADE_UP_SP = 0x1000,
};

/* The memory of a function that only returns the address of a variable. */
struct getter {
    struct unspool_module *module;
    uint64_t stored_at; /* one word of stack, for a call that reads the pc */
    uint8_t stored[sizeof(uint64_t)];
};

static bool getter_read(void *context, uint64_t address, void *bytes, size_t size)
{
    const struct getter *getter = context;
    struct span held = address == getter->stored_at ? (struct span){getter->stored, sizeof getter->stored}
                                                    : module_constant_bytes(getter->module, address, size);
    if (held.size < size)
        return memory_read(module_memory(getter->module), address, bytes, size);
    memcpy(bytes, held.data, size);
    return true;
}

static bool getter_write(void *context, uint64_t address, const void *bytes, size_t size)
{
    struct getter *getter = context;
    getter->stored_at = address;
    memcpy(getter->stored, bytes, size);
    return true;
}

/* Runs an instruction. If that leaves an address of the module's data in a register, it is the new `result`. */
static void getter_step(struct getter *getter, const struct instruction *instruction,
                        struct unspool_registers *registers, uint64_t *result)
{
    struct unspool_registers before = *registers;
    execute_known(module_arch(getter->module), instruction, &(struct execute_memory){getter_read, getter_write, getter},
                  registers);
    FOR_EACH_BIT (reg, registers->known) {
        const struct module_segment *segment = module_segment_at(getter->module, registers->value[reg]);
        if (registers->value[reg] != before.value[reg] && segment && (segment->permissions & UNSPOOL_WRITE))
            *result = registers->value[reg];
    }
}

/* A descriptor holds it in its second word. */
static uint64_t global_pointer_of(const struct unspool_module *module, uint64_t symbol)
{
    const struct unspool_arch *arch = module_arch(module);
    uint64_t value;
    bool is_described =
        module_function_pointer(module, symbol) != symbol &&
        memory_read_integer(module_memory(module), arch, symbol + arch->address_size, arch->address_size, &value);
    return is_described ? value : module_layout(module)->got + arch->global_pointer_bias;
}

/* libunwind hides its list, and exports only a function that returns the list's address. That is the last address in
 * the module's data which the function computes. */
static uint64_t run_getter(struct unspool_module *module, uint64_t symbol)
{
    const struct unspool_arch *arch = module_arch(module);
    struct code_point at = arch_code_pointer(arch, module_function_pointer(module, symbol), 0);
    struct getter getter = {.module = module, .stored_at = UINT64_MAX};
    struct unspool_registers registers = {0};
    registers_set(&registers, arch->sp, MADE_UP_SP);
    if (arch->entry_address != REGISTER_NONE)
        registers_set(&registers, arch->entry_address, arch_pointer_to(arch, at));
    if (arch->global_pointer != REGISTER_NONE)
        registers_set(&registers, arch->global_pointer, global_pointer_of(module, symbol));
    uint64_t resume = 0, result = 0;
    bool is_last = false;
    struct instruction instruction;
    for (unsigned steps = 0; steps < GETTER_STEP_LIMIT && module_decode(module, at, &instruction); steps++) {
        getter_step(&getter, &instruction, &registers, &result);
        at = (struct code_point){at.address + instruction.length, instruction.next_mode};
        if (instruction.flow == FLOW_CALL) {
            resume = at.address;
            at = (struct code_point){instruction.target, instruction.target_mode};
        } else if (instruction.flow == FLOW_RETURN && resume) {
            at.address = resume;
            resume = 0;
        } else if (is_last || (instruction.flow == FLOW_RETURN && instruction.delay != DELAY_ALWAYS)) {
            return result;
        } else {
            is_last = instruction.flow == FLOW_RETURN;
        }
    }
    return 0;
}

static void search_symbols(struct unspool_module *module, struct elf_symbols symbols)
{
    struct registries *registries = &module->registries;
    elf_symbols_fetch_names(&symbols);
    for (size_t i = 1; i < symbols.count; i++) {
        struct image_symbol symbol = elf_symbols_get(&symbols, i);
        uint64_t address = arch_wrap(module_arch(module), symbol.value + module->load_bias);
        if (symbol.section == SHN_UNDEF)
            continue;
        if (symbol.type == STT_FUNC) {
            if (strcmp(symbol.name, "_U_dyn_info_list_addr") == 0 && !registries->libunwind_list)
                registries->libunwind_list = run_getter(module, address);
        } else if (strcmp(symbol.name, "_U_dyn_info_list") == 0) {
            registries->libunwind_list = address;
        } else if (strcmp(symbol.name, "__jit_debug_descriptor") == 0) {
            registries->gdb_descriptor = address;
        } else if (strcmp(symbol.name, "unspool_jit_registry") == 0) {
            registries->ours = (struct range){address, address + 1};
        }
    }
}

const struct registries *module_registries(struct unspool_module *module)
{
    struct registries *registries = &module->registries;
    if (registries->searched)
        return registries;
    registries->searched = true;
    module_lay_out(module);
    const struct image_section *section = module->image ? image_section_named(module->image, ".unspool_jit") : NULL;
    if (section) {
        uint64_t start = arch_wrap(module_arch(module), section->address + module->load_bias);
        registries->ours = (struct range){start, start + section->size};
    }
    search_symbols(module, module_dynamic_symbols(module));
    search_symbols(module, elf_symbols_of_image(module->image, SHT_SYMTAB));
    return registries;
}
