#include "target/debug/patching/build.h"

#include "base/cleanup.h"
#include "target/debug/inject.h"
#include "target/debug/patching/proof.h"
#include "target/debug/space.h"

#include <string.h>
#include <sys/mman.h>

enum {
    LOWEST_ADDRESS = 512 << 10, /* so that a null pointer with an offset still faults */
    HEAP_ROOM = 1 << 30,
};

const struct pad_cpu *patch_cpu_of(const struct process *process)
{
#ifdef __aarch64__
    const struct pad_cpu *cpu = &pad_aarch64;
#else
    const struct pad_cpu *cpu = &pad_x86_64;
#endif
    return process->cpu.arch->address_size == 8 ? cpu : NULL;
}

static void join_conditions(const bytecode_list *conditions, struct buffer *out)
{
    for (size_t i = 0; i < conditions->count; i++) {
        const struct buffer *condition = &conditions->items[i];
        buffer_add(out, &condition->size, sizeof condition->size);
        buffer_add(out, condition->data, condition->size);
    }
}

/* Gives how much there is from the address on. */
static size_t read_code(const struct trap_table *table, uint64_t address, uint8_t code[COVER_LEAD_LIMIT + COVER_LIMIT])
{
    memset(code, 0, COVER_LEAD_LIMIT + COVER_LIMIT);
    trap_table_read(table, address - COVER_LEAD_LIMIT, code, COVER_LEAD_LIMIT);
    return trap_table_read(table, address, code + COVER_LEAD_LIMIT, COVER_LIMIT);
}

struct patch *patch_find(const struct trap_table *table, uint64_t address, const bytecode_list *conditions)
{
    AUTO_BUFFER struct buffer joined = {0};
    uint8_t code[COVER_LEAD_LIMIT + COVER_LIMIT];
    join_conditions(conditions, &joined);
    for (size_t i = 0; i < table->patches->list.count && !joined.failed; i++) {
        struct patch *patch = table->patches->list.items[i];
        if (patch->address == address && patch->conditions.size == joined.size &&
            memcmp(buffer_string(&patch->conditions), buffer_string(&joined), joined.size) == 0 &&
            read_code(table, address, code) > 0 && memcmp(code, patch->code, sizeof code) == 0)
            return patch;
    }
    return NULL;
}

/* Code that can be written may be, by a JIT compiler that expects its own instructions there. */
static bool is_fixed_code(const struct proc_maps *maps, uint64_t address)
{
    for (size_t i = 0; i < maps->mappings.count; i++) {
        const struct unspool_mapping *mapping = &maps->mappings.items[i];
        if (address >= mapping->start && address < mapping->end)
            return mapping->path && !(mapping->permissions & UNSPOOL_WRITE);
    }
    return false;
}

static bool is_named(const struct unspool_mapping *mapping, const char *name)
{
    return mapping->path && strcmp(mapping->path, name) == 0;
}

/* The nearest place below the code, which leaves the heap and the stack room to grow. */
static uint64_t find_room(const struct proc_maps *maps, const struct cover *cover)
{
    uint64_t found = 0, floor = LOWEST_ADDRESS;
    for (size_t i = 0; i < maps->mappings.count && maps->mappings.items[i].start <= cover->address; i++) {
        const struct unspool_mapping *mapping = &maps->mappings.items[i];
        if (mapping->start >= floor + PAD_SIZE_LIMIT && !is_named(mapping, "[stack]"))
            found = MAX(found, pad_place(cover, (struct range){floor, mapping->start - PAD_SIZE_LIMIT + 1}));
        floor = MAX(floor, mapping->end + (is_named(mapping, "[heap]") ? HEAP_ROOM : 0));
    }
    return found;
}

struct site {
    const struct unspool_arch *arch;
    const struct proc_maps *maps;
    struct survey survey;
    size_t code_size;
};

static const char *cover_with_lead(struct patch *patch, const struct site *site, uint8_t lead)
{
    struct span code = {patch->code + COVER_LEAD_LIMIT - lead, site->code_size + lead};
    const char *obstacle = "its instructions leave no room for a jump";
    for (unsigned kind = 0; obstacle && kind < patch->pad.cpu->cover_kinds; kind++) {
        patch->cover = (struct cover){.address = patch->address - lead, .lead = lead};
        if (!patch->pad.cpu->plan(site->arch, code, kind, &patch->cover))
            continue;
        obstacle = proof_find_obstacle(&site->survey, &patch->cover);
        if (!obstacle && (patch->pad.address = find_room(site->maps, &patch->cover)) == 0)
            obstacle = "no free memory is within reach of a jump";
    }
    return obstacle;
}

static const char *choose_cover(struct patch *patch, const struct site *site)
{
    const char *obstacle = cover_with_lead(patch, site, 0);
    for (uint8_t lead = 1; obstacle && lead <= COVER_LEAD_LIMIT; lead++)
        if (survey_has_start(&site->survey, patch->address - lead) && !cover_with_lead(patch, site, lead))
            return NULL;
    return obstacle;
}

/* Another thread may have taken the place since we read the map. */
static bool map_pad(struct thread *thread, struct patch *patch)
{
    const struct pad *pad = &patch->pad;
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), start = pad->address & -page;
    uint64_t size = (pad->address + pad->size - start + page - 1) & -page, address;
    if (!thread_map_memory(thread, start, size, PROT_READ | PROT_EXEC, &address))
        return false;
    if (address != start ||
        !tracee_memory_write(&traps_of(thread->process)->memory, pad->address, pad->code, pad->size)) {
        thread_unmap_memory(thread, address, size);
        return false;
    }
    patch->mapping = (struct range){start, start + size};
    return true;
}

static const char *make(struct thread *thread, const bytecode_list *conditions, struct patch *patch)
{
    struct process *process = thread->process;
    struct site site = {process->cpu.arch, .code_size = read_code(traps_of(process), patch->address, patch->code)};
    if (!thread_may_call_kernel(thread))
        return "a seccomp filter may forbid mapping memory";
    site.maps = traced_process_mappings(process);
    if (!site.maps || !is_fixed_code(site.maps, patch->address))
        return "its code may be rewritten";
    const char *obstacle = proof_survey(process, patch->address, &site.survey);
    obstacle = obstacle ?: choose_cover(patch, &site);
    obstacle = obstacle ?: pad_generate(&patch->pad, site.arch, &patch->cover, conditions);
    return obstacle || map_pad(thread, patch) ? obstacle : "the program cannot map executable memory";
}

/* A running thread may still be in a pad that nothing leads to any more. */
void patches_drop_outdated(struct thread *thread, uint64_t address)
{
    const struct trap_table *table = traps_of(thread->process);
    const struct patches *patches = table->patches;
    for (size_t i = patches->list.count; i-- > 0 && patches_are_still(table);)
        if (patches->list.items[i]->address == address || patches->list.count == PATCH_LIMIT)
            patch_drop(thread, i);
}

struct patch *patch_build(struct thread *thread, uint64_t address, const bytecode_list *conditions)
{
    struct patches *patches = traps_of(thread->process)->patches;
    patches_drop_outdated(thread, address);
    bool has_room = patches->list.count < PATCH_LIMIT && thread->state == THREAD_STOPPED;
    struct patch *patch = has_room ? calloc(1, sizeof *patch) : NULL;
    if (!patch || !ARRAY_ADD(&patches->list, patch)) {
        free(patch);
        return NULL;
    }
    patch->address = address;
    patch->pad.cpu = patch_cpu_of(thread->process);
    join_conditions(conditions, &patch->conditions);
    patch->obstacle = patch->conditions.failed ? "the server is out of memory" : make(thread, conditions, patch);
    return patch;
}
