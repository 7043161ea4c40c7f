#include "target/firmware/kernel.h"

#include "base/sorted.h"
#include "unwind/elf/elf_bytes.h"
#include "unwind/modules/module.h"

#include <elf.h>
#include <string.h>

enum {
    PROBLEM_TEXT_LIMIT = 2000,
};

/* No kernel keeps anything in the first page, where a null pointer would find the vector table. */
static bool read_integer(const struct rtos *rtos, uint64_t address, unsigned size, uint64_t *value)
{
    return address >= 256 && size > 0 && address % MIN(size, 4U) == 0 &&
           memory_read_integer(space_memory(rtos->space), rtos->arch, address, size, value);
}

bool rtos_read_word(const struct rtos *rtos, uint64_t address, uint64_t *value)
{
    return read_integer(rtos, address, rtos->arch->address_size, value);
}

bool rtos_read_field(const struct rtos *rtos, uint64_t object, unsigned field, uint64_t *value)
{
    return object && read_integer(rtos, object + rtos->fields[field].offset, rtos->fields[field].size, value);
}

uint64_t rtos_word(const struct rtos *rtos, uint64_t address)
{
    uint64_t value;
    return rtos_read_word(rtos, address, &value) ? value : 0;
}

uint64_t rtos_field(const struct rtos *rtos, uint64_t object, unsigned field)
{
    uint64_t value;
    return rtos_read_field(rtos, object, field, &value) ? value : 0;
}

void rtos_read_name(const struct rtos *rtos, uint64_t address, size_t limit, char name[TASK_NAME_SIZE])
{
    const struct unspool_memory *memory = space_memory(rtos->space);
    struct unspool_module *module = space_module_at(rtos->space, address);
    const struct module_segment *segment = module ? module_segment_at(module, address) : NULL;
    limit = address ? MIN(limit, TASK_NAME_SIZE - 1U) : 0;
    size_t size =
        segment && !(segment->permissions & UNSPOOL_WRITE) ? 0 : memory->read(memory->context, address, name, limit);
    struct span constant = segment && size == 0 ? module_constant_bytes(module, address, limit) : (struct span){0};
    if (constant.size)
        memcpy(name, constant.data, size = MIN(constant.size, limit));
    name[size] = '\0';
}

bool rtos_object_at(const struct rtos *rtos, uint64_t address, struct image_symbol *symbol)
{
    struct elf_symbols symbols = elf_symbols_of_image(rtos->exe, SHT_SYMTAB);
    struct range place = {address - rtos->bias, address - rtos->bias + 1};
    for (size_t i = 0; (i = elf_symbols_next_in(&symbols, i, place)) < symbols.count; i++) {
        *symbol = elf_symbols_get(&symbols, i);
        symbol->value += rtos->bias;
        if (symbol->type == STT_OBJECT && address - symbol->value < symbol->size)
            return true;
    }
    return false;
}

const struct instance *rtos_instance_before(const struct rtos *rtos, uint64_t address)
{
    size_t count = ARRAY_COUNT_UP_TO(&rtos->instances, address);
    return count ? &rtos->instances.items[count - 1] : NULL;
}

struct task *rtos_find_task(const struct rtos *rtos, uint64_t address)
{
    for (size_t i = 0; i < rtos->tasks.count; i++)
        if (rtos->tasks.items[i].address == address)
            return &rtos->tasks.items[i];
    return NULL;
}

struct task *rtos_add_task(struct rtos *rtos, uint64_t address)
{
    struct task *known = rtos_find_task(rtos, address), task = {.address = address};
    if (known || !address)
        return known;
    if (rtos->tasks.count == TASK_LIMIT) {
        rtos_note_problem(rtos, "only the first %d tasks are listed", TASK_LIMIT);
        return NULL;
    }
    if (!rtos->kernel->describe(rtos, &task))
        return NULL;
    if (task.stack.end <= task.stack.start || task.stack.end - task.stack.start > STACK_SIZE_LIMIT)
        task.stack.end = 0;
    return ARRAY_ADD(&rtos->tasks, task) ? &rtos->tasks.items[rtos->tasks.count - 1] : NULL;
}

void rtos_note_problem(struct rtos *rtos, const char *format, ...)
{
    if (rtos->problems.size > PROBLEM_TEXT_LIMIT)
        return;
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&rtos->problems, format, arguments);
    buffer_add_char(&rtos->problems, '\n');
    va_end(arguments);
}
