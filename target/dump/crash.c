#include "target/dump/crash.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DAMAGE_TEXT_LIMIT = 400,
};

bool crash_fail(struct crash *crash, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_truncate(&crash->error, 0);
    buffer_vprintf(&crash->error, format, arguments);
    va_end(arguments);
    return false;
}

void crash_note_damage(struct crash *crash, const char *format, ...)
{
    if (crash->damage.size > DAMAGE_TEXT_LIMIT)
        return;
    va_list arguments;
    va_start(arguments, format);
    buffer_add_string(&crash->damage, crash->damage.size ? "; " : "");
    buffer_vprintf(&crash->damage, format, arguments);
    buffer_add_string(&crash->damage, crash->damage.size > DAMAGE_TEXT_LIMIT ? "; and perhaps more" : "");
    va_end(arguments);
}

struct crash_thread *crash_add_thread(struct crash *crash, uint64_t task)
{
    if (crash->threads.count == CRASH_THREAD_LIMIT) {
        crash_fail(crash, "it has more than %d tasks", CRASH_THREAD_LIMIT);
        return NULL;
    }
    struct crash_thread *thread = ARRAY_PUSH(&crash->threads);
    if (thread)
        thread->task = task;
    else
        crash_fail(crash, "out of memory");
    return thread;
}

bool crash_add_memory(struct crash *crash, uint64_t address, struct span bytes)
{
    enum status status = address + bytes.size < address ? STATUS_OK : regions_copy(&crash->memory, address, bytes);
    if (status == STATUS_OVER_BUDGET)
        return crash_fail(crash, "it has more than %d pieces of memory", REGION_LIMIT);
    return status == STATUS_OK || crash_fail(crash, "out of memory");
}

void crash_take_registers(const struct crash *crash, struct cursor *words, const char *names,
                          struct chip_registers *registers)
{
    char name[16];
    for (int length; sscanf(names, "%15s%n", name, &length) == 1; names += length) {
        uint64_t value = cursor_unsigned(words, crash->arch->address_size);
        if (!words->failed)
            chip_registers_set(registers, chip_register_named(crash->arch, name), value);
    }
}

void crash_free(struct crash *crash)
{
    free(crash->threads.items);
    regions_free(&crash->memory);
    buffer_free(&crash->kernel_state);
    buffer_free(&crash->damage);
    buffer_free(&crash->error);
    *crash = (struct crash){0};
}
