#include "target/debug/patching/patch.h"

#include "base/cleanup.h"
#include "target/debug/inject.h"

#include <string.h>
#include <sys/syscall.h>
#include <time.h>

enum {
    BARRIER_ON_EVERY_CPU = 1, /* MEMBARRIER_CMD_GLOBAL */
    LONGEST_TICK_NS = 10 * 1000 * 1000,
};

static size_t count_of(const struct trap_table *table)
{
    return table->patches ? table->patches->list.count : 0;
}

bool patches_are_still(const struct trap_table *table)
{
    for (const struct process *process = table->patches->target->processes; process; process = process->next)
        if (traps_of(process) == table && !process_is_still(process))
            return false;
    return table->vforks == 0;
}

/* Every CPU passes through the kernel meanwhile, and so drops the instructions that it had fetched. */
static void wait_for_other_cpus(void)
{
    if (syscall(SYS_membarrier, BARRIER_ON_EVERY_CPU, 0, 0) != 0)
        nanosleep(&(struct timespec){.tv_nsec = LONGEST_TICK_NS}, NULL);
}

/* Only a single byte can be changed under a running thread. So each instruction's first byte becomes a trap, then the
 * others change, and then the first bytes do. An undefined guard needs the byte after it, which decides the order. */
static bool rewrite_while_running(const struct trap_table *table, const struct patch *patch, const uint8_t *bytes)
{
    const struct cover *cover = &patch->cover;
    const uint8_t *trap = patch->pad.cpu->trap.data;
    uint32_t starts = cover->inner | 1;
    uint8_t guarded[COVER_LIMIT];
    memcpy(guarded, bytes, cover->size);
    FOR_EACH_BIT (offset, starts) {
        guarded[offset] = *trap;
        if (!tracee_memory_write(&table->memory, cover->address + (unsigned)offset, trap, 1))
            return false;
    }
    wait_for_other_cpus();
    bool written = tracee_memory_write(&table->memory, cover->address, guarded, cover->size);
    wait_for_other_cpus();
    for (size_t offset = cover->size; written && offset-- > 0;)
        written = bytes[offset] == guarded[offset] ||
                  tracee_memory_write(&table->memory, cover->address + offset, bytes + offset, 1);
    return written;
}

static bool rewrite(const struct trap_table *table, const struct patch *patch, const uint8_t *bytes)
{
    const struct cover *cover = &patch->cover;
    if (cover->size == patch->pad.cpu->trap.size || patches_are_still(table))
        return tracee_memory_write(&table->memory, cover->address, bytes, cover->size);
    return rewrite_while_running(table, patch, bytes);
}

bool patch_is_in_memory(const struct trap_table *table, const struct patch *patch)
{
    uint8_t bytes[COVER_LIMIT];
    return patch->is_in &&
           tracee_memory_read(&table->memory, patch->cover.address, bytes, patch->cover.size) == patch->cover.size &&
           memcmp(bytes, patch->pad.jump, patch->cover.size) == 0;
}

/* The watcher first makes the pad harmless, which is quick, and then takes the jump out. */
static void tell_watcher(const struct trap_table *table, struct patch *patch)
{
    const struct pad *pad = &patch->pad;
    const struct pad_bypass *bypass = pad->cpu->bypass;
    if (!table->outlives_us)
        return;
    if (patch->trap_note == 0)
        patch->trap_note =
            watcher_note_trap(&table->memory, pad->address + pad->trap, pad->cpu->trap, pad->cpu->no_op.data);
    if (patch->bypass_note == 0 && bypass)
        patch->bypass_note =
            watcher_note_trap(&table->memory, pad->address + pad->entry + bypass->offset,
                              (struct span){pad->code + pad->entry + bypass->offset, 1}, &bypass->value);
    patch->jump_note =
        watcher_note_jump(&table->memory, patch->cover.address, (struct span){pad->jump, patch->cover.size},
                          patch->cover.bytes, pad->cpu->trap);
}

static bool put_trap_back(struct trap_table *table, struct patch *patch)
{
    struct span trap = patch->pad.cpu->trap;
    uint8_t bytes[COVER_LIMIT];
    memcpy(bytes, patch->cover.bytes, patch->cover.size);
    memcpy(bytes + patch->cover.lead, trap.data, trap.size);
    return rewrite(table, patch, bytes);
}

static void count_as_out(struct trap_table *table, struct patch *patch)
{
    patch->is_in = false;
    patch->withdrawn_at = ++table->patches->withdrawals;
    trap_tell_watcher(table, trap_table_find(table, patch->address));
    watcher_forget(&patch->jump_note);
}

/* The trap's own note goes, as the watcher must never put back only the first byte. */
bool patch_install(struct trap_table *table, struct patch *patch)
{
    struct trap *trap = trap_table_find(table, patch->address);
    tell_watcher(table, patch);
    watcher_forget(&trap->note);
    trap->passes = 0;
    patch->is_in = true;
    if (rewrite(table, patch, patch->pad.jump))
        return true;
    put_trap_back(table, patch);
    count_as_out(table, patch);
    return false;
}

static bool overlaps(const struct patch *patch, uint64_t address, uint64_t size)
{
    return patch->is_in && size > 0 &&
           (range_holds(cover_range(&patch->cover), address) || patch->cover.address - address < size);
}

bool patches_withdraw(struct trap_table *table, uint64_t address, uint64_t size)
{
    for (size_t i = 0; i < count_of(table); i++) {
        struct patch *patch = table->patches->list.items[i];
        if (!overlaps(patch, address, size))
            continue;
        if (patch_is_in_memory(table, patch) && !put_trap_back(table, patch))
            return false;
        count_as_out(table, patch);
    }
    return true;
}

void patches_hide(const struct trap_table *table, uint64_t address, uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < count_of(table); i++) {
        const struct patch *patch = table->patches->list.items[i];
        if (!overlaps(patch, address, size) || !patch_is_in_memory(table, patch))
            continue;
        for (size_t offset = 0; offset < patch->cover.size; offset++)
            if (patch->cover.address + offset - address < size)
                bytes[patch->cover.address + offset - address] = patch->cover.bytes[offset];
    }
}

/* The fork may have come before or after any of our writes, so each byte is judged by itself. A trap among the covered
 * bytes is left to the trap table. */
static void clean_child(const struct trap_table *parent, const struct tracee_memory *child, const struct patch *patch)
{
    const struct cover *cover = &patch->cover;
    struct span trap = patch->pad.cpu->trap;
    uint8_t found[COVER_LIMIT], wanted[COVER_LIMIT];
    if (tracee_memory_read(child, cover->address, found, cover->size) != cover->size)
        return;
    for (size_t at = 0; at < cover->size; at += trap.size) {
        bool is_trap = memcmp(found + at, trap.data, trap.size) == 0;
        bool is_original = memcmp(found + at, cover->bytes + at, trap.size) == 0;
        if (!is_trap && !is_original && memcmp(found + at, patch->pad.jump + at, trap.size) != 0)
            return;
        const struct trap *other = trap_table_find(parent, cover->address + at);
        bool traps = at == cover->lead ? !is_original || memcmp(found, patch->pad.jump, cover->size) == 0
                                       : is_trap && other && other->for_client;
        memcpy(wanted + at, traps ? trap.data : cover->bytes + at, trap.size);
    }
    if (memcmp(found, wanted, cover->size) != 0)
        (void)!tracee_memory_write(child, cover->address, wanted, cover->size);
}

void patches_clean_child(const struct trap_table *parent, const struct tracee_memory *child)
{
    for (size_t i = 0; i < count_of(parent); i++)
        if (patch_has_pad(parent->patches->list.items[i]))
            clean_child(parent, child, parent->patches->list.items[i]);
}

bool patch_pad_is_in_memory(const struct trap_table *table, const struct patch *patch)
{
    uint8_t code[PAD_SIZE_LIMIT];
    const struct pad *pad = &patch->pad;
    return patch_has_pad(patch) && tracee_memory_read(&table->memory, pad->address, code, pad->size) == pad->size &&
           memcmp(code, pad->code, pad->size) == 0;
}

void patches_inherit(struct trap_table *table, const struct trap_table *parent)
{
    if (count_of(parent) == 0 || !(table->patches = calloc(1, sizeof *table->patches)))
        return;
    table->patches->target = parent->patches->target;
    for (size_t i = 0; i < count_of(parent); i++) {
        const struct patch *original = parent->patches->list.items[i];
        struct patch *patch = patch_pad_is_in_memory(table, original) ? malloc(sizeof *patch) : NULL;
        if (!patch || !ARRAY_ADD(&table->patches->list, patch)) {
            free(patch);
            continue;
        }
        *patch = (struct patch){original->address, .cover = original->cover, .mapping = original->mapping,
                                .pad = original->pad};
        memcpy(patch->code, original->code, sizeof patch->code);
        buffer_add(&patch->conditions, original->conditions.data, original->conditions.size);
    }
}

static void patch_free(struct patch *patch)
{
    watcher_forget(&patch->jump_note);
    watcher_forget(&patch->trap_note);
    watcher_forget(&patch->bypass_note);
    buffer_free(&patch->conditions);
    free(patch);
}

bool patch_drop(struct thread *thread, size_t index)
{
    struct patches *patches = traps_of(thread->process)->patches;
    struct patch *patch = patches->list.items[index];
    if (patch->is_in || thread->state != THREAD_STOPPED ||
        (patch_pad_is_in_memory(traps_of(thread->process), patch) &&
         !thread_unmap_memory(thread, patch->mapping.start, patch->mapping.end - patch->mapping.start)))
        return false;
    patches->list.items[index] = patches->list.items[--patches->list.count];
    patch_free(patch);
    return true;
}

void patches_unmap(struct process *process)
{
    const struct trap_table *table = traps_of(process);
    for (struct thread *thread = process->threads; thread && count_of(table) > 0; thread = thread->next)
        while (count_of(table) > 0 && patch_drop(thread, count_of(table) - 1)) {
        }
}

void patches_free(struct trap_table *table)
{
    for (size_t i = 0; i < count_of(table); i++)
        patch_free(table->patches->list.items[i]);
    if (table->patches)
        free(table->patches->list.items);
    free(TAKE(table->patches, NULL));
}
