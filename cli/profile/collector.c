#include "cli/profile/collector.h"

#include "base/clock.h"
#include "cli/options.h"
#include "target/observe/blocked.h"
#include "unwind/modules/module.h"

#include <unspool/sample.h>

enum {
    MAP_LIFETIME_NS = 1000000000,
    MAP_RETRY_NS = 20000000, /* after a walk that failed inside known code, once reading it again stops helping */
    FIRST_MAP_RETRY_NS = 100000,
    REFRESH_SHARE = 20, /* reading generated code again takes at most a twentieth of the time */
    SHORTEST_REFRESH_NS = 2000000,
    STACK_COPY_REACH = 64 << 10,
    SMALLEST_PAGE = 4096,
    CUT_FLAG = 1, /* in a handle, below the node */
};

struct walk_result {
    size_t depth;
    enum unspool_end end;
    bool lacks_registers;
    uint64_t last_sp; /* 0 if a frame lay outside the copy, or its code has changed */
    bool used_frame_pointer;
};

static struct unspool_walk_options walk_options(const struct collector *collector)
{
    struct unspool_walk_options options = collector->processes.target->request->walk;
    options.max_frames = options.max_frames ? MIN(options.max_frames, PROFILE_DEPTH_LIMIT) : PROFILE_DEPTH_LIMIT;
    return options;
}

static struct walk_result walk_once(struct collector *collector, struct profiled_process *process,
                                    const struct sampled_thread *thread)
{
    struct unspool_walk_options options = walk_options(collector);
    struct unspool_sample sample = {.space = process->space,
                                    .stack_address = thread->registers.value[thread->arch->sp],
                                    .stack = thread->stack.data,
                                    .stack_size = thread->stack.size};
    if (thread->is_copied)
        unspool_sample_options(&sample, &options);
    struct range copy = {thread->stack_address, thread->stack_address + thread->stack.size};
    if (thread->has_gone_on)
        options.stack = (struct unspool_stack_view){thread->stack.data, copy.start, thread->stack.size};
    process_view_forget(&process->view);
    unspool_walk_begin(collector->walker, process->space, &thread->registers, &options);
    struct walk_result result = {0};
    for (struct unspool_frame frame; unspool_walk_step(collector->walker, &frame);) {
        result.last_sp = (result.last_sp || !result.depth) && range_holds(copy, frame.sp) ? frame.sp : 0;
        collector->addresses[result.depth++] = frame.lookup_pc;
        result.used_frame_pointer |= frame.method == UNSPOOL_METHOD_FRAME_POINTER;
        result.lacks_registers =
            !thread->is_copied &&
            blocked_walk_lacks_registers(thread->arch, unspool_walk_registers(collector->walker)->known, result.depth);
    }
    result.end = unspool_walk_end(collector->walker, NULL);
    return result;
}

static bool is_in_code(struct profiled_process *process, const struct sampled_thread *thread)
{
    return space_code_at(process->space, arch_interrupted_at(thread->arch, &thread->registers).address, NULL) !=
           CODE_ABSENT;
}

static bool is_whole(struct walk_result result)
{
    return result.end == UNSPOOL_END_OUTERMOST || result.end == UNSPOOL_END_FRAME_LIMIT;
}

/* A frame pointer leads past a caller whose code is not yet in the map. */
static bool confirms_map(struct walk_result result)
{
    return is_whole(result) && !result.used_frame_pointer;
}

/* Nothing tells a tracer of new code, so a walk that casts doubt is a reason to read the map again. */
static struct walk_result walk_stopped_thread(struct collector *collector, struct profiled_process *process,
                                              const struct sampled_thread *thread)
{
    uint64_t age = clock_ns() - process->updated_ns;
    if (age < MAP_LIFETIME_NS && is_in_code(process, thread)) {
        struct walk_result result = walk_once(collector, process, thread);
        if (profiled_process_verify(process, collector->addresses, result.depth) &&
            (confirms_map(result) || age < process->retry_ns))
            return result;
    }
    profiled_process_update(process);
    struct walk_result result = walk_once(collector, process, thread);
    if (!profiled_process_verify(process, collector->addresses, result.depth)) {
        profiled_process_update(process);
        result = walk_once(collector, process, thread);
        result.last_sp = 0;
    }
    process->retry_ns =
        confirms_map(result) ? 0 : MIN(2 * process->retry_ns + FIRST_MAP_RETRY_NS, (uint64_t)MAP_RETRY_NS);
    return result;
}

/* The kernel's copy of a stack ends at the first page that was never touched, as inside a large buffer. Reading such a
 * page from outside maps the shared page of zeros there, so that later copies go on past it. */
static void map_untouched_stack(const struct sampled_thread *thread)
{
    const struct tracee_memory memory = {thread->tid, -1};
    uint64_t sp = thread->registers.value[thread->arch->sp];
    uint8_t byte;
    for (uint64_t offset = 0; offset < STACK_COPY_REACH; offset += SMALLEST_PAGE)
        if (!tracee_memory_load(&memory, sp + offset, &byte, 1))
            break;
    for (uint64_t offset = SMALLEST_PAGE; offset < STACK_COPY_REACH / 2; offset += SMALLEST_PAGE)
        if (!tracee_memory_load(&memory, sp - offset, &byte, 1))
            break;
}

static struct walk_result walk_copied_stack(struct collector *collector, struct profiled_process *process,
                                            const struct sampled_thread *thread)
{
    struct walk_result result = walk_once(collector, process, thread);
    if (result.end == UNSPOOL_END_UNREADABLE && !thread->is_cut)
        map_untouched_stack(thread);
    return result;
}

static uint32_t descend(struct tally *tally, uint32_t node, uint32_t site)
{
    return site ? call_tree_child(&tally->tree, node, site) : 0;
}

static uint32_t thread_node(struct tally *tally, const char *name)
{
    return descend(tally, 0, tally_named_site(tally, name[0] ? name : "[unnamed]"));
}

/* Puts the addresses of the last walk in the tree. */
static struct walked_stack place(struct collector *collector, const char *name, struct walk_result result, bool is_cut,
                                 site_finder *find_site, void *context)
{
    struct tally *tally = collector->processes.tally;
    bool is_complete = result.end == UNSPOOL_END_OUTERMOST;
    uint32_t node = thread_node(tally, name);
    if (node && !is_complete)
        node = descend(tally, node, tally_named_site(tally, is_cut ? "[cut]" : "[incomplete]"));
    for (size_t i = result.depth; node && i-- > 0;)
        node = descend(tally, node, find_site(context, collector->addresses[i]));
    tally->lost += !node;
    return (struct walked_stack){node ? node << 1 | (is_cut ? CUT_FLAG : 0) : 0, is_complete,
                                 !is_whole(result) && result.lacks_registers, is_complete ? result.last_sp : 0};
}

static uint32_t site_in_process(void *process, uint64_t address)
{
    return profiled_process_site(process, address);
}

static struct walked_stack walk_and_tally(struct collector *collector, struct profiled_process *process,
                                          const struct sampled_thread *thread)
{
    struct walk_result result =
        (thread->is_copied ? walk_copied_stack : walk_stopped_thread)(collector, process, thread);
    bool is_cut = result.end == UNSPOOL_END_FRAME_LIMIT || (thread->is_cut && result.end == UNSPOOL_END_UNREADABLE);
    return place(collector, thread->name, result, is_cut, site_in_process, process);
}

static uint64_t cpu_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * NS_PER_SECOND + (uint64_t)used.tv_nsec;
}

/* Nothing says when a runtime has put other code at an address, so it is read again as often as we can afford. */
static struct walked_stack walk_afresh(struct collector *collector, struct profiled_process *process,
                                       const struct sampled_thread *thread)
{
    uint64_t start = cpu_ns();
    unspool_space_refresh_generated(process->space);
    struct walked_stack stack = walk_and_tally(collector, process, thread);
    process->refresh_ns = clock_ns() + MAX(REFRESH_SHARE * (cpu_ns() - start), SHORTEST_REFRESH_NS);
    return stack;
}

static struct walked_stack walk(void *context, const struct sampled_thread *thread)
{
    struct collector *collector = context;
    struct tally *tally = collector->processes.tally;
    if (collector->thread_name && !thread_name_matches(thread->name, collector->thread_name))
        return (struct walked_stack){0};
    if (thread->has_no_stack) {
        uint32_t node = descend(tally, thread_node(tally, thread->name), tally_named_site(tally, "[no user stack]"));
        return (struct walked_stack){node << 1, .is_complete = true};
    }
    struct profiled_process *process = process_set_get(&collector->processes, thread->pid);
    /* While the kernel is still loading a program, the registers are those of the one before. */
    if (!process || (thread->is_copied && !process->has_run &&
                     !profiled_process_has_code_at(process, thread->registers.value[thread->arch->pc])))
        return (struct walked_stack){0};
    if (thread->is_copied && !process->has_run)
        map_untouched_stack(thread);
    process->has_run = true;
    if (!profiled_process_open(process, thread->tid, thread->arch)) {
        tally->lost++;
        return (struct walked_stack){0};
    }
    bool is_due = !thread->is_held && process->refresh_ns && clock_ns() >= process->refresh_ns;
    return (is_due ? walk_afresh : walk_and_tally)(collector, process, thread);
}

static void count(void *context, struct walked_stack stack, uint64_t samples)
{
    struct tally *tally = ((struct collector *)context)->processes.tally;
    if (!stack.handle)
        return;
    tally->tree.nodes.items[stack.handle >> 1].samples += samples;
    tally->samples += samples;
    tally->rooted += stack.is_complete ? samples : 0;
    tally->cut += stack.handle & CUT_FLAG ? samples : 0;
}

void collector_take_chip(struct collector *collector, struct unspool_space *space, const struct thread_snapshot *thread,
                         site_finder *find_site, void *context)
{
    struct unspool_walk_options options = walk_options(collector);
    struct walk_result result = {0};
    unspool_walk_begin(collector->walker, space, &thread->registers, &options);
    for (struct unspool_frame frame; unspool_walk_step(collector->walker, &frame);)
        collector->addresses[result.depth++] = frame.lookup_pc;
    result.end = unspool_walk_end(collector->walker, NULL);
    count(collector, place(collector, thread->name, result, result.end == UNSPOOL_END_FRAME_LIMIT, find_site, context),
          1);
}

static void map_code(void *context, pid_t pid, const struct unspool_mapping *mapping)
{
    struct profiled_process *process = process_set_get(&((struct collector *)context)->processes, pid);
    if (process)
        profiled_process_map_code(process, mapping);
}

static void fork_process(void *context, pid_t parent, pid_t child)
{
    process_set_fork(&((struct collector *)context)->processes, parent, child);
}

static void forget(void *context, pid_t pid)
{
    process_set_forget(&((struct collector *)context)->processes, pid);
}

struct sample_sink collector_sink(struct collector *collector)
{
    return (struct sample_sink){walk, count, map_code, fork_process, forget, collector};
}
