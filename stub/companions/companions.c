/* Which modules need tables, and which parts of them. */
#include "stub/companions/companions.h"

#include "arch/abi.h"
#include "base/cleanup.h"
#include "base/sorted.h"
#include "stub/companions/crossings.h"
#include "stub/companions/files.h"
#include "stub/log.h"
#include "target/space.h"
#include "unwind/memo.h"
#include "unwind/modules/files.h"
#include "unwind/synthesis/gaps.h"

#include <elf.h>
#include <string.h>

enum {
    REACH = 16 << 10, /* on either side of a frame, so that a stop costs a few milliseconds in a module of any size */
    SMALL_MODULE = 64 << 10,
    WHOLE_MODULE_LIMIT = 16 << 20,
    COMPANION_LIMIT = 1024,
    FRAME_LIMIT = 1 << 16,
};

static char lacking, complete, tried;

static void release_companions(void *state)
{
    struct companions *companions = state;
    companion_files_remove(companions);
    for (size_t i = 0; i < companions->list.count; i++)
        companion_free(&companions->list.items[i]);
    size_t position = 0;
    for (void *registers; (registers = map_next(&companions->resumed, &position));)
        free(registers);
    free(companions->list.items);
    map_free(&companions->verdicts);
    map_free(&companions->resumed);
    watched_free(&companions->watched);
}

struct companions *companions_of(struct connection *connection)
{
    /* Any other client would take a companion for one of the program's own libraries. */
    bool is_debugger = connection->features.is_real_gdb || connection->dialect == DIALECT_LLDB;
    if (!is_debugger || !connection->server->options.synthesis)
        return NULL;
    return connection_state(connection, sizeof(struct companions), release_companions);
}

/* The same file in the same place has the same key. */
static uint64_t key_of(struct unspool_module *module)
{
    struct unspool_module_info info;
    unspool_module_describe(module, &info);
    uint64_t key = hash_bytes(memo_mix(info.start, info.end), info.build_id, info.build_id_size);
    return info.path ? hash_bytes(key, info.path, strlen(info.path)) : key;
}

/* A space's modules, loaded. */
static struct unspool_module *module_number(struct unspool_space *space, size_t index)
{
    struct unspool_module *module = unspool_space_module(space, index);
    struct unspool_module_info info;
    if (module) {
        unspool_module_describe(module, &info);
        space_module_at(space, info.start);
    }
    return module;
}

static bool lacks_tables(struct companions *companions, struct process *process, struct unspool_module *module)
{
    uint64_t key = key_of(module);
    void *verdict = map_get(&companions->verdicts, key);
    if (verdict)
        return verdict == &lacking;
    /* The few gaps in the kernel's code would otherwise set every program to be watched. */
    const char *path = module_path(module);
    verdict = path && strcmp(path, "[vdso]") != 0 && module_lacks_tables(process->space, module) ? &lacking : &complete;
    if (verdict == &lacking)
        log_debug("%s lacks unwind tables", path);
    return map_put(&companions->verdicts, key, verdict) && verdict == &lacking;
}

static bool covers(const struct companion *companion, uint64_t address)
{
    size_t count = ARRAY_COUNT_UP_TO(&companion->covered, address);
    return count && address < companion->covered.items[count - 1].end;
}

bool companions_have_row(const struct companions *companions, struct process *process, uint64_t address)
{
    for (size_t i = 0; i < companions->list.count; i++)
        if (companions->list.items[i].pid == process->pid && covers(&companions->list.items[i], address))
            return true;
    struct unspool_module *module = space_module_at(process->space, address);
    return module && module_tables_cover(process->space, module, address);
}

/* Whether there is a companion for all of a module, or for 0 any that covers the address. */
static bool is_provided(const struct companions *companions, const struct process *process, uint64_t key,
                        uint64_t address)
{
    for (size_t i = 0; i < companions->list.count; i++) {
        const struct companion *companion = &companions->list.items[i];
        if (companion->pid == process->pid && companion->module == key &&
            (companion->is_whole || covers(companion, address)))
            return true;
    }
    return false;
}

static uint64_t attempt_key(const struct process *process, uint64_t key, uint64_t address)
{
    return memo_mix(memo_mix(key, (uint64_t)process->pid), address);
}

bool companions_cover(struct companions *companions, struct process *process, uint64_t address)
{
    struct unspool_module *module = space_module_at(process->space, address);
    if (!module || !lacks_tables(companions, process, module))
        return true;
    uint64_t key = key_of(module);
    return is_provided(companions, process, key, address) ||
           map_get(&companions->verdicts, attempt_key(process, key, address)) ||
           module_tables_cover(process->space, module, address);
}

typedef ARRAY(uint64_t) address_array;

static void find_needs(struct companions *companions, struct thread *thread, address_array *needs)
{
    struct process *process = thread->process;
    struct unspool_walker *walker = shared_walker();
    struct unspool_registers registers;
    if (!walker || thread->state != THREAD_STOPPED || !thread_registers(thread, &registers))
        return;
    unspool_walk_begin(walker, process->space, &registers, &(struct unspool_walk_options){.max_frames = FRAME_LIMIT});
    uint64_t last = 0;
    for (struct unspool_frame frame; unspool_walk_step(walker, &frame); last = frame.lookup_pc) {
        /* A trampoline may be the first thing after a function with a table. */
        uint64_t address = frame.is_trampoline ? frame.pc : frame.lookup_pc;
        if (frame.lookup_pc != last && !companions_cover(companions, process, address) && !ARRAY_ADD(needs, address))
            return;
    }
}

static uint64_t text_size(const struct unspool_module *module)
{
    return module_layout(module)->text.end - module_layout(module)->text.start;
}

/* `scope` is NULL for the whole module, and `debug_path` for a library. */
static void make(struct connection *connection, struct process *process, struct unspool_module *module,
                 const struct synthesis_scope *scope, const char *debug_path)
{
    struct companions *companions = companions_of(connection);
    struct companion companion = {.pid = process->pid, .module = key_of(module), .is_whole = !scope};
    if (companions->list.count == COMPANION_LIMIT ||
        !companion_file_make(connection, process, module, scope, debug_path, &companion) ||
        !ARRAY_ADD(&companions->list, companion))
        companion_free(&companion);
}

/* The code around each address, and the start of its function, which a cold part lies far from. */
static void make_around(struct connection *connection, struct process *process, struct unspool_module *module,
                        const uint64_t *addresses, size_t count)
{
    struct start_finder *finder = start_finder_create(process->space, space_memory(process->space));
    range_array ranges = {0};
    ARRAY(struct function) seeds = {0};
    bool is_listed = true;
    for (size_t i = 0; is_listed && i < count; i++) {
        struct function seed;
        struct range *last = ranges.count ? &ranges.items[ranges.count - 1] : NULL;
        struct range range = {addresses[i] - MIN(addresses[i], (uint64_t)REACH), addresses[i] + REACH};
        if (last && range.start <= last->end)
            last->end = range.end;
        else
            is_listed = ARRAY_ADD(&ranges, range);
        if (finder && (i == 0 || addresses[i] != addresses[i - 1]) && start_finder_find(finder, addresses[i], &seed))
            is_listed &= ARRAY_ADD(&seeds, seed);
    }
    start_finder_destroy(finder);
    if (is_listed)
        make(connection, process, module,
             &(struct synthesis_scope){ranges.items, ranges.count, seeds.items, seeds.count, NULL, NULL}, NULL);
    free(ranges.items);
    free(seeds.items);
}

static void provide(struct connection *connection, struct process *process, struct unspool_module *module,
                    const uint64_t *addresses, size_t count)
{
    struct companions *companions = companions_of(connection);
    /* lldb takes a frame's tables from the module that holds its pc, so it needs one that stands in for all of it. */
    bool is_lldb = connection->dialect == DIALECT_LLDB;
    if (is_lldb && !companion_suits_lldb(connection, process, module, text_size(module) <= WHOLE_MODULE_LIMIT))
        return;
    if (is_lldb || text_size(module) <= SMALL_MODULE)
        make(connection, process, module, NULL, NULL);
    else
        make_around(connection, process, module, addresses, count);
    for (size_t i = 0; i < count; i++)
        if (!map_put(&companions->verdicts, attempt_key(process, key_of(module), addresses[i]), &tried))
            return;
}

static void provide_for_stacks(struct connection *connection, struct process *process)
{
    address_array needs = {0};
    for (struct thread *thread = NULL; (thread = process_next_thread(process, thread));)
        find_needs(companions_of(connection), thread, &needs);
    for (size_t first = 0, end = 0, count = ARRAY_SORT(&needs) ? needs.count : 0; first < count; first = end) {
        struct unspool_module *module = space_module_at(process->space, needs.items[first]);
        while (end < count && space_module_at(process->space, needs.items[end]) == module)
            end++;
        provide(connection, process, module, needs.items + first, end - first);
    }
    free(needs.items);
}

/* It comes last, since gdb takes the first row that it finds. */
static void provide_crossings(struct connection *connection, struct process *process)
{
    struct companions *companions = companions_of(connection);
    struct unspool_module *program = crossings_are_needed(connection, process) ? program_module(process) : NULL;
    if (!program || companions->has_crossings)
        return;
    struct companion companion = {.pid = process->pid, .module = key_of(program)};
    companions->has_crossings =
        crossings_make_file(connection, program, &companion) && ARRAY_ADD(&companions->list, companion);
    if (!companions->has_crossings)
        companion_free(&companion);
}

void companions_update(struct connection *connection, struct process *process, bool is_last_chance)
{
    struct companions *companions = companions_of(connection);
    if (!companions || !process_update_space(process))
        return;
    bool is_lacking = false;
    struct unspool_module *module;
    for (size_t i = 0; (module = module_number(process->space, i)); i++) {
        if (!lacks_tables(companions, process, module) || is_provided(companions, process, key_of(module), 0))
            continue;
        if (is_last_chance && text_size(module) <= WHOLE_MODULE_LIMIT)
            make(connection, process, module, NULL, NULL);
        else
            is_lacking = true;
    }
    bool is_alone = process->target->processes == process && !process->next;
    companions->is_watching = is_lacking || (companions->is_watching && !is_alone);
    if (is_lacking)
        provide_for_stacks(connection, process);
    provide_crossings(connection, process);
}

/* gdb tries /usr/lib/debug after its own folders, each on its own machine first, so this hides no real file. */
static bool is_debug_path(struct unspool_module *module, const char *path)
{
    struct unspool_module_info info;
    unspool_module_describe(module, &info);
    if (info.build_id_size < 2)
        return false;
    AUTO_BUFFER struct buffer own = {0};
    buffer_printf(&own, "/usr/lib/debug/.build-id/%02x/", info.build_id[0]);
    rsp_put_hex(&own, info.build_id + 1, info.build_id_size - 1);
    buffer_add_string(&own, ".debug");
    return strcmp(buffer_string(&own), path) == 0;
}

void companions_make_debug_file(struct connection *connection, struct process *process, const char *path)
{
    bool lacks_xml = process && connection->features.names_no_xml_cpu && process->cpu.arch->gdb->announces_xml;
    struct companions *companions = lacks_xml && strstr(path, "/.build-id/") ? companions_of(connection) : NULL;
    if (!companions || !process_update_space(process))
        return;
    struct unspool_module *module;
    for (size_t i = 0; (module = module_number(process->space, i)); i++)
        if (is_debug_path(module, path) && lacks_tables(companions, process, module) &&
            text_size(module) <= WHOLE_MODULE_LIMIT && !module_debug_image(module, false) &&
            !is_provided(companions, process, key_of(module), 0))
            make(connection, process, module, NULL, path);
}

static bool is_current(const struct companion *companion, const struct process *process)
{
    if (companion->pid != process->pid || !process->space)
        return false;
    struct unspool_module *module = unspool_space_module_at(process->space, companion->text_address);
    return module && key_of(module) == companion->module;
}

bool companions_take_news(struct connection *connection, const struct process *process)
{
    struct companions *companions = companions_of(connection);
    bool is_news = false;
    for (size_t i = 0; i < companions->list.count; i++) {
        struct companion *companion = &companions->list.items[i];
        if ((connection->dialect == DIALECT_GDB ? companion->is_listed : companion->is_announced) ||
            !is_current(companion, process))
            continue;
        is_news = companion->is_announced = true;
    }
    return is_news;
}

const struct companion *companions_next(struct companions *companions, struct process *process, size_t *position)
{
    while (companions && *position < companions->list.count) {
        struct companion *companion = &companions->list.items[(*position)++];
        companion->is_listed |= companion->pid == process->pid;
        if (is_current(companion, process))
            return companion;
    }
    return NULL;
}

bool companions_program_lacks_tables(struct connection *connection, struct process *process)
{
    struct companions *companions = companions_of(connection);
    struct unspool_module *program = companions && process_update_space(process) ? program_module(process) : NULL;
    return program && (lacks_tables(companions, process, program) || crossings_are_needed(connection, process));
}
