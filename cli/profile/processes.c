#include "cli/profile/processes.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/path.h"
#include "unwind/modules/files.h"

#include <string.h>
#include <unspool/names.h>

enum {
    HEADER_SIZE = 1024, /* which holds the build id, where there is one */
    VERIFIED_LIMIT = 16,
};

struct profiled_process *process_set_get(struct process_set *set, pid_t pid)
{
    struct profiled_process *found = map_get(&set->processes, (uint64_t)pid);
    AUTO_FREE struct profiled_process *fresh = found ? NULL : calloc(1, sizeof *fresh);
    if (!fresh || !map_put(&set->processes, (uint64_t)pid, fresh))
        return found;
    fresh->set = set;
    fresh->pid = pid;
    return TAKE(fresh, NULL);
}

static void forget_sites(struct profiled_process *process)
{
    map_free(&process->sites);
    process->sites = (struct map){0};
}

static void destroy(struct profiled_process *process)
{
    if (!process)
        return;
    if (process->space) {
        unspool_space_destroy(process->space);
        process_view_close(&process->view);
    }
    forget_sites(process);
    map_free(&process->headers);
    free(process->code.items);
    free(process);
}

void process_set_forget(struct process_set *set, pid_t pid)
{
    destroy(map_remove(&set->processes, (uint64_t)pid));
}

void process_set_free(struct process_set *set)
{
    size_t position = 0;
    for (struct profiled_process *process; (process = map_next(&set->processes, &position));)
        destroy(process);
    map_free(&set->processes);
}

/* Drops what the new mapping wholly replaces, so that reloading a library for ever takes no more room. */
static void remember_code(struct profiled_process *process, struct unspool_mapping mapping)
{
    struct string_set *strings = &process->set->tally->strings;
    size_t kept = 0;
    for (size_t i = 0; i < process->code.count; i++)
        if (process->code.items[i].start < mapping.start || process->code.items[i].end > mapping.end)
            process->code.items[kept++] = process->code.items[i];
    process->code.count = kept;
    mapping.path = string_set_get(strings, string_set_add(strings, mapping.path));
    struct unspool_mapping *slot = ARRAY_PUSH(&process->code);
    if (slot)
        *slot = mapping;
}

void process_set_fork(struct process_set *set, pid_t parent, pid_t child)
{
    process_set_forget(set, child);
    const struct profiled_process *original = process_set_get(set, parent);
    struct profiled_process *copy = process_set_get(set, child);
    for (size_t i = 0; original && copy && i < original->code.count; i++)
        if (ARRAY_PUSH(&copy->code))
            copy->code.items[copy->code.count - 1] = original->code.items[i];
}

/* perf's records may be read after their process has gone, and its /proc with it. */
static int open_file(void *context, const struct unspool_mapping *mapping)
{
    struct profiled_process *process = context;
    struct unspool_accessors view = process_view_accessors(&process->view);
    int fd = view.open_file(view.context, mapping);
    return fd < 0 && proc_is_dead(process->view.memory.tid) ? open_regular_file(mapping->path) : fd;
}

static void warn(void *context, const char *message)
{
    target_warn(((struct profiled_process *)context)->set->target, "%s", message);
}

bool profiled_process_open(struct profiled_process *process, pid_t tid, const struct unspool_arch *arch)
{
    const struct target_request *request = process->set->target->request;
    process->view.memory.tid = tid;
    if (process->space)
        return unspool_space_arch(process->space) == arch;
    /* A process that has exited can still be unwound from its files. */
    if (!process_view_open(&process->view, tid))
        process->view.memory.tid = tid;
    process->view.sysroot = request->sysroot;
    struct unspool_accessors accessors = {.memory = process_view_accessors(&process->view).memory,
                                          .open_file = open_file,
                                          .warn = warn,
                                          .context = process};
    struct unspool_space_options space_options = {
        .flags = UNSPOOL_SPACE_ALL_MAPPED, .sysroot = request->sysroot, .debug_dirs = request->debug_dirs.items};
    if (unspool_space_create(arch, &accessors, &space_options, &process->space) != UNSPOOL_OK) {
        process_view_close(&process->view);
        return false;
    }
    process_add_perf_map(process->pid, process->space);
    for (size_t i = 0; i < process->code.count; i++)
        unspool_space_add_mapping(process->space, &process->code.items[i]);
    return true;
}

void profiled_process_update(struct profiled_process *process)
{
    uint64_t generation = space_generation(process->space);
    process->updated_ns = clock_ns();
    if (process_view_update(&process->view, process->space) == STATUS_OK &&
        generation != space_generation(process->space))
        forget_sites(process);
}

/* A library may be closed and another, or another build of it, be loaded at the same address. */
static bool verify_module(struct profiled_process *process, struct unspool_module *module, uint64_t address)
{
    struct unspool_module_info info;
    unspool_module_describe(module, &info);
    uint8_t header[HEADER_SIZE];
    size_t size = tracee_memory_read(&process->view.memory, info.start, header, sizeof header);
    void *hash = (void *)(uintptr_t)(hash_bytes(0, header, size) | 1), *before = map_get(&process->headers, info.start);
    if (!info.path || info.path[0] != '/' ||
        ((!before || before == hash) && process_view_still_has(&process->view, address))) {
        (void)!map_put(&process->headers, info.start, hash);
        return true;
    }
    map_remove(&process->headers, info.start);
    process_view_distrust(&process->view, (struct range){info.start, info.end});
    return false;
}

bool profiled_process_verify(struct profiled_process *process, const uint64_t *addresses, size_t count)
{
    struct unspool_module *verified[VERIFIED_LIMIT] = {0};
    bool is_current = true;
    for (size_t i = 0, next = 0; i < count; i++) {
        struct unspool_module *module = unspool_space_module_at(process->space, addresses[i]);
        size_t known = 0;
        while (known < VERIFIED_LIMIT && verified[known] != module)
            known++;
        if (module && known == VERIFIED_LIMIT)
            is_current &= verify_module(process, verified[next++ % VERIFIED_LIMIT] = module, addresses[i]);
    }
    return is_current;
}

void profiled_process_adopt(struct profiled_process *process)
{
    pid_t tid = proc_live_thread(process->pid);
    const struct unspool_arch *arch = tid ? process_arch(tid) : NULL;
    if (!arch || !profiled_process_open(process, tid, arch))
        return;
    profiled_process_update(process);
    for (size_t i = 0; i < process->view.maps.mappings.count; i++)
        if (process->view.maps.mappings.items[i].permissions & UNSPOOL_EXECUTE)
            remember_code(process, process->view.maps.mappings.items[i]);
}

void profiled_process_map_code(struct profiled_process *process, const struct unspool_mapping *mapping)
{
    remember_code(process, *mapping);
    if (process->space && unspool_space_add_mapping(process->space, mapping) == UNSPOOL_OK)
        forget_sites(process);
}

/* Finds or adds the tally's module for a file; 0 when out of memory. */
static uint32_t module_number(struct profiled_process *process, const struct unspool_module_info *info)
{
    struct tally *tally = process->set->tally;
    size_t known = tally->modules.count;
    uint32_t number = tally_module(tally, info, unspool_space_arch(process->space));
    if (number > known)
        tally->modules.items[number - 1].fd =
            open_file(process, &(struct unspool_mapping){.start = info->start, .end = info->end, .path = info->path});
    return number;
}

/* Generated code comes and goes, so it is named at once and each time. */
static uint32_t unfiled_site(struct profiled_process *process, uint64_t address, const char *otherwise)
{
    struct unspool_symbol symbol;
    enum unspool_status status = unspool_space_symbol(process->space, address, &symbol);
    process->refresh_ns += !process->refresh_ns && !otherwise;
    return tally_named_site(process->set->tally, status == UNSPOOL_OK && symbol.name[0] ? symbol.name
                                                 : otherwise                            ? otherwise
                                                                                        : "[unknown]");
}

uint32_t profiled_process_site(struct profiled_process *process, uint64_t address)
{
    uint32_t site = (uint32_t)(uintptr_t)map_get(&process->sites, address);
    if (site)
        return site;
    struct unspool_module *module = unspool_space_module_at(process->space, address);
    struct unspool_module_info info = {0};
    if (module)
        unspool_module_describe(module, &info);
    bool is_vdso = info.path && strcmp(info.path, "[vdso]") == 0;
    if (!is_vdso && (!info.path || info.path[0] != '/'))
        return unfiled_site(process, address, NULL);
    uint32_t number = is_vdso || !module_image(module) ? 0 : module_number(process, &info);
    site = number ? tally_module_site(process->set->tally, number, address - info.load_bias)
                  : unfiled_site(process, address, path_base_name(info.path));
    return site && map_put(&process->sites, address, (void *)(uintptr_t)site) ? site : 0;
}

bool profiled_process_has_code_at(const struct profiled_process *process, uint64_t address)
{
    for (size_t i = 0; i < process->code.count; i++)
        if (address >= process->code.items[i].start && address < process->code.items[i].end)
            return true;
    return false;
}
