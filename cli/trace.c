#include "cli/trace.h"

#include "base/cleanup.h"
#include "cli/diagnostic.h"
#include "cli/download.h"
#include "target/cause.h"
#include "target/waits/waits.h"
#include "unwind/elf/build_id.h"
#include "unwind/sweep/starts.h"

#include <inttypes.h>
#include <string.h>

static void *out_of_memory(void)
{
    complain("out of memory");
    return NULL;
}

struct unspool_walker *trace_walker(void)
{
    struct unspool_walker *walker = shared_walker();
    return walker ? walker : out_of_memory();
}

char *trace_explain(struct unspool_walker *walker)
{
    char usual[2048];
    size_t length = unspool_walk_explain(walker, usual, sizeof usual);
    if (length < sizeof usual)
        return strndup(usual, length);
    char *text = malloc(length + 1);
    if (text)
        unspool_walk_explain(walker, text, length + 1);
    return text;
}

struct trace_stack *trace_add_stack(struct trace *trace, const struct thread_snapshot *thread)
{
    struct trace_stack *stack = ARRAY_PUSH(&trace->stacks);
    if (!stack)
        return out_of_memory();
    *stack = (struct trace_stack){.thread = thread, .first_frame = trace->frames.count, .trace = trace};
    return stack;
}

static struct trace_site *site_of(struct trace *trace, const struct unspool_frame *frame)
{
    uint64_t key = frame->pc ^ (uint64_t)hash_u64(frame->pc - frame->lookup_pc) << 32;
    /* A collision takes the next key. */
    for (struct trace_site *site; (site = map_get(&trace->sites_by_address, key)); key++)
        if (site->pc == frame->pc && site->lookup_pc == frame->lookup_pc && site->exact_pc == frame->exact_pc)
            return site;

    struct trace_site *site = malloc(sizeof *site);
    if (!site || !ARRAY_ADD(&trace->sites, site)) {
        free(site);
        return NULL;
    }
    *site = (struct trace_site){.pc = frame->pc,
                                .lookup_pc = frame->lookup_pc,
                                .exact_pc = frame->exact_pc,
                                .is_trampoline = frame->is_trampoline,
                                .index = trace->sites.count - 1};
    return map_put(&trace->sites_by_address, key, site) ? site : NULL;
}

struct trace_site *trace_add_frame(struct trace *trace, const struct unspool_frame *frame)
{
    struct trace_site *site = site_of(trace, frame);
    struct trace_frame *slot = site ? ARRAY_PUSH(&trace->frames) : NULL;
    if (!slot)
        return out_of_memory();
    *slot = (struct trace_frame){site, frame->sp, frame->cfa, frame->method, frame->has_sp, frame->has_cfa};
    trace->stacks.items[trace->stacks.count - 1].frame_count++;
    return site;
}

static bool add_detail(struct trace *trace, struct unspool_walker *walker)
{
    struct trace_detail *detail = ARRAY_PUSH(&trace->details);
    if (!detail)
        return complain("out of memory");
    detail->registers = *unspool_walk_registers(walker);
    if (trace->options->explain && !(detail->explanation = trace_explain(walker)))
        return complain("out of memory");
    return true;
}

static bool copy_walk(struct trace *trace, struct trace_stack *stack, const struct finished_walk *walk)
{
    for (size_t i = 0; i < walk->frames.count; i++)
        if (!trace_add_frame(trace, &walk->frames.items[i]))
            return false;
    trace_mark_recovered(stack, walk->frames.count - walk->recovered_count);
    stack->damage = walk->damage;
    stack->end = walk->end;
    stack->end_detail = walk->end_detail ? strdup(walk->end_detail) : NULL;
    return true;
}

void trace_mark_recovered(struct trace_stack *stack, size_t certain_count)
{
    stack->recovered_count = stack->frame_count - certain_count;
    stack->frame_count = certain_count;
}

static bool add_tail_call(struct trace *trace, uint64_t start)
{
    const struct trace_site *site =
        site_of(trace, &(struct unspool_frame){.pc = start, .lookup_pc = start, .exact_pc = true});
    return (site &&
            ARRAY_ADD(&trace->tail_calls, (struct trace_tail_call){.frame = trace->frames.count - 1, .site = site})) ||
           complain("out of memory");
}

static bool add_steps(struct trace *trace, struct unspool_walker *walker)
{
    for (struct unspool_frame frame; unspool_walk_step(walker, &frame);) {
        uint64_t left = unspool_walk_tail_call(walker);
        if (!trace_add_frame(trace, &frame) || (left && !add_tail_call(trace, left)))
            return false;
        if ((trace->options->explain || trace->options->show_registers) && !add_detail(trace, walker))
            return false;
    }
    return true;
}

static bool walk_thread(struct trace *trace, struct unspool_walker *walker, struct thread_snapshot *thread)
{
    struct trace_stack *stack = trace_add_stack(trace, thread);
    if (!stack)
        return false;
    if (thread->walked)
        return copy_walk(trace, stack, thread->walked);
    snapshot_find_cause(thread, trace->target->processes);
    unspool_walk_begin(walker, target_space(trace->target), &thread->registers, &trace->options->target.walk);
    if (!add_steps(trace, walker))
        return false;
    const char *detail;
    stack->end = unspool_walk_end(walker, &detail);
    stack->end_detail = detail ? strdup(detail) : NULL;
    size_t certain_count = stack->frame_count;
    bool ok = !unspool_walk_recover(walker, &stack->damage) || add_steps(trace, walker);
    trace_mark_recovered(stack, certain_count);
    return ok;
}

bool trace_complain_of_thread(const struct options *options)
{
    return options->thread_name ? complain("there is no thread named '%s'", options->thread_name)
                                : complain("there is no thread %" PRIu64, options->target.thread.value);
}

bool trace_walk(struct trace *trace)
{
    const struct options *options = trace->options;
    struct unspool_walker *walker = trace_walker();
    if (!walker)
        return false;
    process_read_waits(trace->target->processes, 0);
    process_put_fault_first(trace->target->processes);
    for (const struct thread *thread = trace->target->processes->threads; thread; thread = thread->next)
        if (request_selects_thread(&options->target, thread->tid) &&
            options_select_name(options, thread->snapshot->name) && !walk_thread(trace, walker, thread->snapshot))
            return false;
    bool must_match =
        options->target.thread.is_given || (options->thread_name && !options_name_several_processes(options));
    return trace->stacks.count || !must_match || trace_complain_of_thread(options);
}

struct trace_module *trace_add_module(struct trace *trace, const char *path, const char *build_id, uint64_t load_bias)
{
    size_t path_size = strlen(path) + 1;
    size_t id_size = build_id ? strlen(build_id) + 1 : 0;
    AUTO_FREE struct trace_module *module = malloc(sizeof *module + path_size + id_size);
    struct trace_module **slot = module ? ARRAY_PUSH(&trace->modules) : NULL;
    if (!slot)
        return out_of_memory();
    module->path = memcpy(module + 1, path, path_size);
    module->build_id = build_id ? memcpy(module->path + path_size, build_id, id_size) : NULL;
    module->load_bias = load_bias;
    module->shift = 0;
    return *slot = TAKE(module, NULL);
}

static struct trace_module *module_of(struct trace *trace, struct unspool_module *handle)
{
    struct trace_module *module = map_get(&trace->modules_by_handle, (uintptr_t)handle);
    if (module)
        return module;
    struct unspool_module_info info;
    unspool_module_describe(handle, &info);
    AUTO_BUFFER struct buffer build_id = {0};
    build_id_add_hex(&build_id, (struct span){info.build_id, info.build_id_size});
    if (build_id.failed)
        return out_of_memory();
    module = trace_add_module(trace, info.path ? info.path : "[anonymous]", build_id.data, info.load_bias);
    return !module || map_put(&trace->modules_by_handle, (uintptr_t)handle, module) ? module : out_of_memory();
}

bool trace_list_modules(struct trace *trace)
{
    struct unspool_module *handle;
    for (size_t i = 0; (handle = unspool_space_module(target_space(trace->target), i)); i++)
        if (!module_of(trace, handle))
            return false;
    return true;
}

unsigned trace_names_flags(const struct target_request *request)
{
    return request->downloads ? UNSPOOL_NAMES_SOURCE | UNSPOOL_NAMES_FETCH | UNSPOOL_NAMES_ISOLATE : 0;
}

bool trace_find_modules(struct trace *trace)
{
    for (size_t i = 0; i < trace->sites.count; i++) {
        struct trace_site *site = trace->sites.items[i];
        struct unspool_module *handle =
            site->module ? NULL : unspool_space_module_at(target_space(trace->target), site->lookup_pc);
        if (handle && !(site->module = module_of(trace, handle)))
            return false;
    }
    return true;
}

/* Where the trace's `names` knows the site. */
static uint64_t named_at(const struct trace_site *site)
{
    return site->lookup_pc + (site->module ? site->module->shift : 0);
}

static void set_place(struct trace_site *site, const struct unspool_place *place)
{
    site->own_place = *place;
    site->own_place.symbol_start -= named_at(site) - site->lookup_pc;
    site->place = &site->own_place;
}

/* The site of the frame that called this one, or NULL. */
static const struct trace_site *caller_of(const struct trace_stack *stack, const struct trace_frame *frames, size_t i)
{
    const struct trace_site *caller = i + 1 < stack->frame_count ? frames[i + 1].site : NULL;
    return caller && !caller->exact_pc && !caller->is_trampoline ? caller : NULL;
}

static bool add_calls(struct trace *trace)
{
    bool is_whole = true;
    for (const struct trace_stack *stack = trace->stacks.items; stack < trace->stacks.items + trace->stacks.count;
         stack++) {
        const struct trace_frame *frames = trace_frames(trace, stack);
        const struct trace_site *caller;
        for (size_t i = 0; i < stack->frame_count; i++)
            if ((caller = caller_of(stack, frames, i)))
                is_whole &= !unspool_names_add_call(trace->names, named_at(frames[i].site), named_at(caller));
    }
    return is_whole;
}

static struct trace_site *site_under_call(struct trace *trace, struct map *by_call, const struct trace_site *plain,
                                          const struct unspool_call *call)
{
    uintptr_t key = (uintptr_t)call + plain->exact_pc;
    struct trace_site *site = map_get(by_call, key);
    if (site)
        return site;
    if (!(site = malloc(sizeof *site)) || !ARRAY_ADD(&trace->sites, site)) {
        free(site);
        return NULL;
    }
    *site = *plain;
    site->index = trace->sites.count - 1;
    set_place(site, call->callee);
    site->call = call;
    return map_put(by_call, key, site) ? site : NULL;
}

/* Gives a site of its own to each frame that was reached by tail calls, or in one of several folded functions. */
static bool split_sites_by_call(struct trace *trace)
{
    struct map by_call = {0};
    bool ok = true;
    for (const struct trace_stack *stack = trace->stacks.items; stack < trace->stacks.items + trace->stacks.count;
         stack++) {
        for (size_t i = 0; ok && i < stack->frame_count; i++) {
            struct trace_frame *frame = &trace->frames.items[stack->first_frame + i];
            const struct trace_site *caller = caller_of(stack, trace_frames(trace, stack), i);
            const struct unspool_call *call =
                caller ? unspool_names_call(trace->names, named_at(frame->site), named_at(caller)) : NULL;
            struct trace_site *site = call ? site_under_call(trace, &by_call, frame->site, call) : frame->site;
            if ((ok = site))
                frame->site = site;
        }
    }
    map_free(&by_call);
    return ok || complain("out of memory");
}

static void find_starts(struct trace *trace)
{
    struct start_finder *finder = NULL;
    for (size_t i = 0; i < trace->sites.count; i++) {
        struct trace_site *site = trace->sites.items[i];
        struct function function;
        if (!site->module || site->is_trampoline || site->has_start || site->place->has_symbol)
            continue;
        finder = finder ? finder : start_finder_create(target_space(trace->target), NULL);
        site->has_start = finder && start_finder_find(finder, site->lookup_pc, &function);
        site->function_start = site->has_start ? function.start.address : 0;
    }
    start_finder_destroy(finder);
}

static bool is_same_file(const struct trace_module *a, const struct trace_module *b)
{
    return strcmp(a->path, b->path) == 0 && strcmp(a->build_id ? a->build_id : "", b->build_id ? b->build_id : "") == 0;
}

static const struct trace_module *twin_in(const struct trace *trace, const struct trace_module *module)
{
    for (size_t i = 0; module && module->build_id && i < trace->modules.count; i++)
        if (is_same_file(trace->modules.items[i], module))
            return trace->modules.items[i];
    return NULL;
}

/* It takes that every frame lies in a file that the other process has too. */
static bool share_names(struct trace *trace, const struct trace *other)
{
    for (size_t i = 0; i < trace->sites.count; i++)
        if (!twin_in(other, trace->sites.items[i]->module))
            return false;
    for (size_t i = 0; i < trace->modules.count; i++) {
        struct trace_module *module = trace->modules.items[i];
        const struct trace_module *twin = twin_in(other, module);
        module->shift = twin ? twin->load_bias - module->load_bias : 0;
    }
    trace->names = other->names;
    return trace->shares_names = true;
}

static bool create_names(struct trace *trace)
{
    trace->names = unspool_names_create(target_space(trace->target), trace_names_flags(trace->target->request));
    if (!trace->names)
        return complain("out of memory");
    struct unspool_download_observer observer = download_observer(trace->target);
    unspool_names_observe(trace->names, &observer);
    return true;
}

static bool wants_calls(const struct trace *trace)
{
    return trace_names_flags(trace->target->request) & UNSPOOL_NAMES_SOURCE;
}

static void warn_of_missing_names(struct trace *trace)
{
    target_warn(trace->target, "some names are missing: out of memory");
}

static void ask_for_names(struct trace *trace)
{
    bool is_whole = !wants_calls(trace) || add_calls(trace);
    for (size_t i = 0; i < trace->sites.count; i++)
        is_whole &= unspool_names_add(trace->names, named_at(trace->sites.items[i])) == UNSPOOL_OK;
    if (!is_whole)
        warn_of_missing_names(trace);
}

static bool take_names(struct trace *trace)
{
    if (!trace->shares_names && unspool_names_resolve(trace->names) != UNSPOOL_OK)
        warn_of_missing_names(trace);
    for (size_t i = 0; i < trace->sites.count; i++)
        set_place(trace->sites.items[i], unspool_names_place(trace->names, named_at(trace->sites.items[i])));
    find_starts(trace);
    return !wants_calls(trace) || split_sites_by_call(trace);
}

bool trace_name_all(struct trace *const *traces, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!trace_find_modules(traces[i]))
            return false;
        size_t other = 0;
        while (other < i && (traces[other]->shares_names || !share_names(traces[i], traces[other])))
            other++;
        if (other == i && !create_names(traces[i]))
            return false;
        ask_for_names(traces[i]);
    }
    for (size_t i = 0; i < count; i++)
        if (!take_names(traces[i]))
            return false;
    return true;
}

bool trace_name(struct trace *trace)
{
    return trace_name_all(&trace, 1);
}

/* Wherever each process has loaded the file. */
static uint64_t offset_of(const struct trace_site *site)
{
    return site->pc - (site->module ? site->module->load_bias : 0);
}

static uint64_t hash_stack(const struct trace_stack *stack)
{
    uint64_t hash = stack->end;
    for (size_t i = 0; i < stack->frame_count; i++)
        hash = hash_bytes(hash, &(uint64_t){offset_of(trace_frames(stack->trace, stack)[i].site)}, sizeof(uint64_t));
    return hash;
}

/* Of two processes. Generated code is known only by its name. */
static bool sites_are_alike(const struct trace_site *a, const struct trace_site *b)
{
    const char *first = a->place->levels[0].function, *second = b->place->levels[0].function;
    return offset_of(a) == offset_of(b) && a->exact_pc == b->exact_pc &&
           strcmp(first ? first : "", second ? second : "") == 0 &&
           (a->module && b->module ? is_same_file(a->module, b->module) : a->module == b->module);
}

struct thread_condition trace_shared_condition(const struct trace_stack *stack)
{
    struct thread_condition shared = stack->thread->condition;
    struct thread_wait *wait = &shared.waits;
    while ((stack = stack->next_alike)) {
        const struct thread_wait *other = &stack->thread->condition.waits;
        wait->address = other->address == wait->address ? wait->address : 0;
        wait->owner = other->owner == wait->owner ? wait->owner : 0;
        wait->has_descriptor &= other->descriptor == wait->descriptor;
        if (strcmp(other->name, wait->name) != 0)
            wait->name[0] = '\0';
    }
    return shared;
}

/* Threads that each wait for an object of their own are alike, unless another holds it. */
static bool conditions_are_alike(const struct thread_condition *a, const struct thread_condition *b)
{
    return strcmp(a->state, b->state) == 0 && a->priority == b->priority && a->stack_size == b->stack_size &&
           a->stack_used == b->stack_used && a->stack_peak == b->stack_peak &&
           strcmp(a->cause.text, b->cause.text) == 0 && strcmp(a->waits.kind, b->waits.kind) == 0 &&
           (!a->is_task || a->waits.address == b->waits.address) &&
           (a->waits.owner == b->waits.owner || strcmp(a->waits.kind, "child") == 0);
}

static bool stacks_are_alike(const struct trace_stack *a, const struct trace_stack *b)
{
    if (a->trace->variables.list.count || b->trace->variables.list.count)
        return false;
    const struct thread_snapshot *first = a->thread;
    const struct thread_snapshot *second = b->thread;
    if (a->recovered_count || b->recovered_count || a->frame_count != b->frame_count || a->end != b->end ||
        strcmp(first->signal, second->signal) != 0 || first->fault_address != second->fault_address ||
        strcmp(first->note, second->note) != 0 || !conditions_are_alike(&first->condition, &second->condition))
        return false;
    const struct trace_frame *ours = trace_frames(a->trace, a), *theirs = trace_frames(b->trace, b);
    for (size_t i = 0; i < a->frame_count; i++)
        if (ours[i].site != theirs[i].site && (a->trace == b->trace || !sites_are_alike(ours[i].site, theirs[i].site)))
            return false;
    return true;
}

/* `latest` has the last stack seen of each kind; a collision takes the next key. */
static bool join_group(struct map *latest, struct trace_stack *stack)
{
    uint64_t key = hash_stack(stack);
    struct trace_stack *earlier;
    while ((earlier = map_get(latest, key)) && !stacks_are_alike(earlier, stack))
        key++;
    if (earlier) {
        earlier->next_alike = stack;
        stack->is_repeat = true;
    }
    return map_put(latest, key, stack);
}

bool trace_group_all(struct trace *const *traces, size_t count)
{
    struct map latest = {0};
    bool ok = true;
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; ok && k < traces[i]->stacks.count; k++)
            ok = join_group(&latest, &traces[i]->stacks.items[k]);
    map_free(&latest);
    return ok || complain("out of memory");
}

void trace_free(struct trace *trace)
{
    for (size_t i = 0; i < trace->stacks.count; i++)
        free(trace->stacks.items[i].end_detail);
    for (size_t i = 0; i < trace->details.count; i++)
        free(trace->details.items[i].explanation);
    for (size_t i = 0; i < trace->sites.count; i++)
        free(trace->sites.items[i]);
    for (size_t i = 0; i < trace->modules.count; i++)
        free(trace->modules.items[i]);
    for (size_t i = 0; i < trace->tail_calls.count; i++) {
        free(trace->tail_calls.items[i].function);
        free(trace->tail_calls.items[i].file);
    }
    free(trace->tail_calls.items);
    free(trace->stacks.items);
    free(trace->frames.items);
    free(trace->details.items);
    free(trace->sites.items);
    free(trace->modules.items);
    variables_free(&trace->variables);
    map_free(&trace->sites_by_address);
    map_free(&trace->modules_by_handle);
    buffer_free(&trace->command);
    if (!trace->shares_names)
        unspool_names_destroy(trace->names);
    *trace = (struct trace){.target = trace->target, .options = trace->options};
}
