#include "target/firmware/rtos.h"

#include "arch/xtensa/xtensa.h"
#include "target/firmware/resume.h"
#include "unwind/elf/elf_bytes.h"
#include "unwind/modules/module.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    STACK_REACH = 64 << 10, /* of a stack whose end is not known */
    HANDLE_LIMIT = 4096,    /* variables that are read in search of an object's name */
    FILL_BLOCK = 256,
};

static const struct kernel *const kernels[] = {&freertos_kernel, &threadx_kernel, &zephyr_kernel};

const struct kernel *kernel_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(kernels); i++)
        if (strcasecmp(kernels[i]->name, name) == 0)
            return kernels[i];
    return NULL;
}

/* Takes each name of "a|b" in turn. */
static bool next_name(const char **names, char name[64])
{
    int length = (int)strcspn(*names, "|");
    snprintf(name, 64, "%.*s", length, *names);
    *names += length + ((*names)[length] == '|');
    return length > 0;
}

static bool find_symbol(struct image *exe, const char *names, struct image_symbol *symbol)
{
    struct elf_symbols symbols = elf_symbols_of_image(exe, SHT_SYMTAB);
    for (char name[64]; next_name(&names, name);) {
        for (size_t i = 0; i < symbols.count; i++) {
            *symbol = elf_symbols_get(&symbols, i);
            if (symbol->section != SHN_UNDEF && symbol->type != STT_FILE && symbol_is_named(symbol->name, name))
                return true;
        }
    }
    return false;
}

const struct kernel *kernel_in(struct image *exe, const struct kernel *only)
{
    struct image_symbol symbol;
    for (size_t i = 0; i < COUNT_OF(kernels); i++)
        if ((!only || only == kernels[i]) && find_symbol(exe, kernels[i]->variables[0], &symbol) &&
            find_symbol(exe, kernels[i]->variables[1], &symbol))
            return kernels[i];
    return NULL;
}

static struct field find_field(struct debug_types *types, const struct field_spec *spec)
{
    struct field field = spec->usual;
    const char *paths = spec->path;
    char path[64];
    do
        next_name(&paths, path);
    while (debug_types_field(types, spec->type, path, &field) && !field.size && *paths);
    return field;
}

static uint64_t code_named(const struct rtos *rtos, const char *name, struct range *extent)
{
    struct image_symbol symbol;
    if (!find_symbol(rtos->exe, name, &symbol))
        return 0;
    uint64_t start = arch_code_pointer(rtos->arch, symbol.value + rtos->bias, 0).address;
    *extent = (struct range){start, start + symbol.size};
    return (symbol.value + rtos->bias) | rtos->arch->bare_metal_only; /* an assembler's label may lack the Thumb bit */
}

struct rtos *rtos_open(const struct kernel *kernel, const struct unspool_arch *arch, struct image *exe, uint64_t bias)
{
    struct rtos *rtos = calloc(1, sizeof *rtos);
    if (!rtos)
        return NULL;
    *rtos = (struct rtos){.kernel = kernel, .arch = arch, .exe = exe, .bias = bias, .types = debug_types_open(exe)};
    struct image_symbol symbol;
    for (unsigned i = 0; kernel->variables[i]; i++)
        if (find_symbol(exe, kernel->variables[i], &symbol))
            rtos->variables[i] = (struct range){symbol.value + bias, symbol.value + bias + symbol.size};
    for (unsigned i = 0; kernel->fields[i].type; i++)
        rtos->fields[i] = find_field(rtos->types, &kernel->fields[i]);
    if (kernel->object_types)
        debug_types_instances(rtos->types, kernel->object_types, &rtos->instances);
    for (size_t i = 0; i < rtos->instances.count; i++)
        rtos->instances.items[i].address += bias;
    for (unsigned i = 0; kernel->switches[i]; i++)
        rtos->switches[i] = code_named(rtos, kernel->switches[i], &(struct range){0});
    code_named(rtos, kernel->root, &rtos->root);
    rtos->global_base = find_symbol(exe, "__global_pointer$", &symbol) ? symbol.value + bias : 0;
    return rtos;
}

void rtos_close(struct rtos *rtos)
{
    if (!rtos)
        return;
    debug_types_close(rtos->types);
    free(rtos->instances.items);
    free(rtos->tasks.items);
    buffer_free(&rtos->problems);
    free(rtos);
}

void rtos_begin(struct rtos *rtos, struct unspool_space *space, uint64_t switch_handler)
{
    rtos->switches[KERNEL_SWITCH_LIMIT - 1] = switch_handler;
    rtos->space = space;
    rtos->tasks.count = 0;
    buffer_truncate(&rtos->problems, 0);
}

uint64_t rtos_running(struct rtos *rtos, unsigned core)
{
    return rtos->kernel->running(rtos, core);
}

static size_t count_stacks_in(const struct rtos *rtos, struct range range)
{
    size_t count = 0;
    for (size_t i = 0; i < rtos->tasks.count; i++)
        count +=
            range_holds(range, rtos->tasks.items[i].saved_sp) + 2U * range_holds(range, rtos->tasks.items[i].address);
    return count;
}

/* A variable that holds one task's stack, and no control block, is that stack. */
static void settle_stack(const struct rtos *rtos, struct task *task)
{
    struct image_symbol symbol;
    if (task->stack.end || !rtos_object_at(rtos, task->stack.start ? task->stack.start : task->saved_sp, &symbol))
        return;
    struct range variable = {symbol.value, symbol.value + symbol.size};
    if ((task->stack.start ? task->stack.start == variable.start : strcasestr(symbol.name, "stack") != NULL) &&
        count_stacks_in(rtos, variable) <= 1)
        task->stack = variable;
}

void rtos_list(struct rtos *rtos)
{
    if (rtos->kernel->needs_types && !rtos->types) {
        rtos_note_problem(rtos, "its threads can be listed only with the ELF file's DWARF");
        return;
    }
    rtos->kernel->list(rtos);
    for (unsigned core = 0; core < CORE_LIMIT; core++) {
        uint64_t running = rtos_running(rtos, core);
        if (running && !rtos_add_task(rtos, running) && rtos->tasks.count > 0)
            rtos_note_problem(rtos, "the running task's control block, at 0x%jx, is corrupt or cannot be read",
                              (uintmax_t)running);
    }
    for (size_t i = 0; i < rtos->tasks.count; i++)
        settle_stack(rtos, &rtos->tasks.items[i]);
}

/* An object is named by the variable that it is, or else by the one variable that points at it. */
static void name_object(const struct rtos *rtos, struct task_wait *wait)
{
    struct image_symbol symbol;
    bool is_variable = rtos_object_at(rtos, wait->address, &symbol) && symbol.value == wait->address;
    const char *name = is_variable ? symbol.name : NULL;
    struct elf_symbols symbols = elf_symbols_of_image(rtos->exe, SHT_SYMTAB);
    for (size_t i = 0, reads = 0; !is_variable && i < symbols.count && reads < HANDLE_LIMIT; i++) {
        symbol = elf_symbols_get(&symbols, i);
        const struct image_section *section = image_symbol_section(rtos->exe, &symbol);
        if (symbol.type != STT_OBJECT || symbol.size != rtos->arch->address_size || !section ||
            !(section->flags & SHF_WRITE))
            continue;
        reads++;
        if (rtos_word(rtos, symbol.value + rtos->bias) != wait->address)
            continue;
        if (name)
            return;
        name = symbol.name;
    }
    if (name)
        snprintf(wait->name, sizeof wait->name, "%.*s", (int)strcspn(name, "."), name);
}

void rtos_examine(struct rtos *rtos)
{
    for (size_t i = 0; i < rtos->tasks.count; i++) {
        struct task *task = &rtos->tasks.items[i];
        rtos->kernel->examine(rtos, task);
        if (task->wait.address && !task->wait.name[0])
            name_object(rtos, &task->wait);
        rtos_add_task(rtos, task->wait.owner);
    }
}

uint64_t rtos_stack_limit(const struct rtos *rtos, const struct task *task)
{
    uint64_t start = task->stack.start, limit = start + STACK_REACH;
    if (task->stack.end || !start)
        return task->stack.end;
    for (const struct task *other = rtos->tasks.items; other < rtos->tasks.items + rtos->tasks.count; other++) {
        limit = other->address > start ? MIN(limit, other->address) : limit;
        limit = other->stack.start > start ? MIN(limit, other->stack.start) : limit;
    }
    return limit;
}

/* An empty stack's pointer is at its end, which may be the start of the next. */
struct task *rtos_task_of_stack(const struct rtos *rtos, uint64_t address)
{
    for (struct task *task = rtos->tasks.items; task && task < rtos->tasks.items + rtos->tasks.count; task++)
        if (address > task->stack.start && address <= rtos_stack_limit(rtos, task))
            return task;
    return NULL;
}

bool rtos_saved_registers(struct rtos *rtos, const struct task *task, struct unspool_registers *registers,
                          const char **why)
{
    if (arch_windows(rtos->arch)) {
        *why = "the top of its stack cannot be read";
        return arch_windows(rtos->arch)->take_context(space_memory(rtos->space), task->saved_sp, registers);
    }
    /* The ESP8266's port has called the scheduler before it comes to its switch. */
    struct task_switch request = {.task = task->address,
                                  .variable = rtos->kernel->next_variable(rtos),
                                  .is_set_by_call =
                                      rtos->kernel->schedules_in_switch && rtos->arch != &arch_xtensa_call0,
                                  .global_base = rtos->global_base,
                                  .cpu_mode = rtos->cpu_mode};
    *why = "the kernel's context switch was not found";
    bool has_tried = false;
    for (unsigned i = 0; i < KERNEL_SWITCH_LIMIT; i++) {
        const char *reason;
        if (!(request.code = rtos->switches[i]))
            continue;
        if (resume_task(rtos->space, &request, registers, &reason))
            return true;
        *why = has_tried ? *why : reason;
        has_tried = true;
    }
    return false;
}

uint64_t rtos_untouched_stack(const struct rtos *rtos, const struct task *task)
{
    const struct unspool_memory *memory = space_memory(rtos->space);
    uint64_t address = task->stack.start, limit = rtos_stack_limit(rtos, task);
    for (size_t size = 1; size > 0 && address < limit;) {
        uint8_t bytes[FILL_BLOCK];
        size = memory->read(memory->context, address, bytes, (size_t)MIN(limit - address, sizeof bytes));
        for (size_t i = 0; i < size; i++, address++)
            if (bytes[i] != rtos->kernel->stack_fill)
                return address - task->stack.start;
    }
    return UINT64_MAX;
}
