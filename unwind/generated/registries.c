/* Finds where a module keeps its lists of generated code. */
#include "unwind/generated/generator.h"

#include <elf.h>
#include <string.h>

enum {
    GETTER_STEP_LIMIT = 16,
    MADE_UP_SP = 0x1000,
};

/* Enough of a CPU to run a function that only returns the address of a variable. */
struct getter {
    struct unspool_module *module;
    uint64_t known;
    uint64_t values[REGISTER_NONE + 1];
    uint64_t stored_at; /* one word of stack, for a call that reads the pc */
    uint64_t stored;
    uint64_t result;
};

static bool compute(struct getter *getter, const struct operation *operation, uint64_t *value)
{
    const struct unspool_arch *arch = module_arch(getter->module);
    uint64_t inputs = BIT(operation->base) | BIT(operation->index);
    if ((getter->known & inputs) != inputs)
        return false;
    *value = arch_wrap(arch, getter->values[operation->base] + (getter->values[operation->index] << operation->shift) +
                                 (uint64_t)operation->immediate);
    if (operation->kind == OPERATION_STORE) {
        getter->stored_at = *value;
        getter->stored = getter->values[operation->reg];
    } else if (operation->kind == OPERATION_LOAD && *value == getter->stored_at) {
        *value = getter->stored;
    } else if (operation->kind == OPERATION_LOAD) {
        struct span constant = module_constant_bytes(getter->module, *value);
        if (constant.size < arch->address_size)
            return memory_read_integer(module_memory(getter->module), arch, *value, arch->address_size, value);
        *value = bytes_load(constant.data, arch->address_size, arch->big_endian);
    }
    return operation->kind == OPERATION_SET || operation->kind == OPERATION_ADD || operation->kind == OPERATION_LOAD;
}

static void perform(struct getter *getter, const struct operation *operation)
{
    uint64_t value;
    bool known = compute(getter, operation, &value);
    if (operation->kind == OPERATION_STORE || operation->reg == REGISTER_NONE)
        return;
    getter->known &= ~BIT(operation->reg);
    if (!known)
        return;
    getter->known |= BIT(operation->reg);
    getter->values[operation->reg] = value;
    const struct module_segment *segment = module_segment_at(getter->module, value);
    if (segment && (segment->permissions & UNSPOOL_WRITE))
        getter->result = value;
}

static void preset(struct getter *getter, unsigned reg, uint64_t value)
{
    getter->known |= BIT(reg);
    getter->values[reg] = reg == REGISTER_NONE ? 0 : value;
}

/* libunwind hides its list, and exports only a function that returns the list's address. That is the last address in
 * the module's data which the function computes. */
static uint64_t run_getter(struct unspool_module *module, uint64_t symbol)
{
    const struct unspool_arch *arch = module_arch(module);
    struct code_point at = arch_code_pointer(arch, module_function_pointer(module, symbol), 0);
    struct getter getter = {.module = module, .known = BIT(REGISTER_NONE), .stored_at = UINT64_MAX};
    preset(&getter, arch->sp, MADE_UP_SP);
    preset(&getter, arch->entry_address, at.address);
    preset(&getter, arch->global_pointer, module_layout(module)->got + arch->global_pointer_bias);
    uint64_t resume = 0;
    bool is_last = false;
    for (unsigned steps = 0; steps < GETTER_STEP_LIMIT; steps++) {
        uint8_t bytes[INSTRUCTION_MAX_LENGTH];
        struct instruction instruction;
        struct span code = {bytes, module_read(module, at.address, bytes, sizeof bytes)};
        if (arch->decode(arch, code, at, &instruction) != STATUS_OK)
            break;
        for (unsigned i = 0; i < instruction.operation_count; i++)
            perform(&getter, &instruction.operations[i]);
        at = (struct code_point){at.address + instruction.length, instruction.next_mode};
        if (instruction.flow == FLOW_CALL) {
            resume = at.address;
            at = (struct code_point){instruction.target, instruction.target_mode};
        } else if (instruction.flow == FLOW_RETURN && resume) {
            at.address = resume;
            resume = 0;
        } else if (is_last || (instruction.flow == FLOW_RETURN && instruction.delay != DELAY_ALWAYS)) {
            return getter.result;
        } else {
            is_last = instruction.flow == FLOW_RETURN;
        }
    }
    return 0;
}

static void search_symbols(struct unspool_module *module, struct elf_symbols symbols)
{
    struct registries *registries = &module->registries;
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
