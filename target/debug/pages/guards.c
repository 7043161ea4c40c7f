/* Which pages are protected, whether that is safe, and opening and closing them. */
#include "target/debug/pages/watch.h"

#include "arch/abi.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "target/debug/inject.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum {
    HOLE_LIMIT = 16, /* an instruction that needs more gets every page */
    THREAD_BLOCK_REACH = 2560,
};

#define FOR_EACH_GUARD(guard, watch)                                                                                   \
    for (struct guard *guard = (watch)->guards.items; guard && guard != (watch)->guards.items + (watch)->guards.count; \
         guard++)

/* The first run of pages in `within` that the same points cover. */
static struct range first_watched(const struct page_watch *watch, struct range within, bool *hides)
{
    struct range run = {within.end, within.end};
    FOR_EACH_POINT (point, watch) {
        struct range pages = range_overlap(pages_around(point->range), within);
        run.start = range_is_empty(pages) ? run.start : MIN(run.start, pages.start);
    }
    *hides = watch->has_atomics;
    FOR_EACH_POINT (point, watch) {
        struct range pages = pages_around(point->range);
        if (pages.end > run.start)
            run.end = MIN(run.end, pages.start > run.start ? pages.start : pages.end);
        *hides |= range_holds(pages, run.start) && point->kind != POINT_WRITE;
    }
    return run;
}

static bool add_guard(struct page_watch *watch, struct guard guard)
{
    struct guard *last = watch->guards.count > 0 ? &watch->guards.items[watch->guards.count - 1] : NULL;
    if (!last || last->pages.end != guard.pages.start || last->own != guard.own || last->closed != guard.closed)
        return ARRAY_ADD(&watch->guards, guard);
    last->pages.end = guard.pages.end;
    return true;
}

static bool is_named(const struct unspool_mapping *mapping, const char *part)
{
    return mapping->path && strstr(mapping->path, part);
}

static bool ask_for_handler(struct process *process, uint64_t to)
{
    return helper_call(process, CALL_SIGACTION, (const uint64_t[6]){SIGSEGV, 0, to, _NSIG / 8});
}

/* A stack grows with the protection of its last page. So it is given another, by having the kernel write there. */
static bool keep_stack_growing(struct process *process, const struct unspool_mapping *mapping, struct range pages)
{
    return !is_named(mapping, "[stack]") || pages.start != mapping->start ||
           ask_for_handler(process, mapping->start - (uint64_t)getpagesize());
}

static const char *plan_mapping(struct process *process, const struct unspool_mapping *mapping)
{
    struct page_watch *watch = watch_of(process);
    int own = (mapping->permissions & UNSPOOL_READ ? PROT_READ : 0) |
              (mapping->permissions & UNSPOOL_WRITE ? PROT_WRITE : 0) |
              (mapping->permissions & UNSPOOL_EXECUTE ? PROT_EXEC : 0);
    if (is_named(mapping, "[io_uring]") || is_named(mapping, "/[aio]"))
        return "the program uses asynchronous I/O";
    bool hides;
    for (struct range run = {0, mapping->start};
         !range_is_empty(run = first_watched(watch, (struct range){run.end, mapping->end}, &hides));) {
        int closed = hides ? PROT_NONE : own & PROT_WRITE ? (own & ~PROT_WRITE) | PROT_READ : own;
        if (closed == own)
            continue;
        /* A security policy may not let them be executable again, and the kernel's own pages cannot be split. */
        if ((own & (PROT_WRITE | PROT_EXEC)) == PROT_EXEC || is_named(mapping, "[v"))
            return "the pages hold code";
        if (!keep_stack_growing(process, mapping, run))
            return "the stack is at its limit";
        if (!add_guard(watch, (struct guard){run, own, closed, 0}))
            return "out of memory";
    }
    return NULL;
}

static void plan(struct process *process)
{
    struct page_watch *watch = watch_of(process);
    struct proc_maps maps = {0};
    watch->guards.count = 0;
    watch->hazard = proc_read_maps(process_live_tid(process), &maps) ? NULL : "the mappings cannot be read";
    for (size_t i = 0; i < maps.mappings.count && !watch->hazard; i++)
        watch->hazard = plan_mapping(process, &maps.mappings.items[i]);
    watch->has_plan = true;
    proc_maps_free(&maps);
}

/* Where the kernel will not say, the area is taken to be near the thread pointer, as glibc's is. */
bool thread_pins_pages(struct thread *thread)
{
    const struct page_watch *watch = watch_of(thread->process);
    struct page_turn *turn = turn_of(thread);
    struct range area = {0};
    uint64_t pointer;
    if (TAKE(turn->generation, watch->generation) == watch->generation)
        return turn->pins_pages;
    if (!ptrace_get_rseq_area(lwp(thread), &area) && host_thread_pointer(registers_of(thread), &pointer) && pointer) {
        pointer -= thread->process->cpu.arch->linux_abi->tls.pointer_bias;
        area = (struct range){pointer - THREAD_BLOCK_REACH, pointer + THREAD_BLOCK_REACH};
    }
    turn->pins_pages = false;
    FOR_EACH_POINT (point, watch)
        turn->pins_pages |= !range_is_empty(range_overlap(pages_around(point->range), area));
    return turn->pins_pages;
}

const char *guards_hazard(struct process *process)
{
    struct page_watch *watch = watch_of(process);
    if (watch->helper.pid == 0)
        return watch->no_helper;
    if (watch->uses_io_uring)
        return "the program uses asynchronous I/O";
    if (traps_of(process)->users > 1 || traps_of(process)->vforks > 0)
        return "another process shares the memory";
    for (struct thread *thread = process->threads; thread; thread = thread->next)
        if (thread->state == THREAD_STOPPED ? thread_pins_pages(thread) : turn_of(thread)->pins_pages)
            return "a page holds a thread's area for restartable sequences";
    if (!watch->has_plan && !watch->is_closed)
        plan(process);
    return watch->hazard;
}

const struct guard *guards_find(const struct page_watch *watch, uint64_t address)
{
    FOR_EACH_GUARD (guard, watch)
        if (range_holds(guard->pages, address))
            return guard;
    return NULL;
}

static bool protect(struct process *process, struct range pages, int protection)
{
    return helper_call(process, CALL_MPROTECT,
                       (const uint64_t[6]){pages.start, pages.end - pages.start, (uint64_t)protection});
}

/* For want of the helper. A signal's stop would lose its siginfo. */
static bool protect_by_thread(struct process *process, const struct guard *guard)
{
    const uint64_t arguments[6] = {guard->pages.start, guard->pages.end - guard->pages.start, (uint64_t)guard->own};
    const struct call_site *site = &watch_of(process)->helper.site;
    uint64_t result;
    for (struct thread *thread = process->threads; thread; thread = thread->next) {
        const struct page_turn *turn = turn_of(thread);
        bool can_lend = turn->place == PLACE_WAITING && thread->state != THREAD_EXITING && !turn->in_call &&
                        !turn->is_at_return && turn->signal == 0 && thread_may_call_kernel(thread);
        if (thread_is_free_to_call(thread) && thread_call_kernel(thread, CALL_MPROTECT, arguments, &result))
            return true;
        if (can_lend && call_site_is_intact(site, &traps_of(process)->memory) &&
            tracee_call_aside(lwp(thread), &process->cpu, site, CALL_MPROTECT, arguments))
            return thread->state != THREAD_STOPPING || ptrace_interrupt(lwp(thread));
    }
    return false;
}

/* ENOMEM means that part of the range has gone, and the rest is open. */
bool guards_open(struct process *process)
{
    struct page_watch *watch = watch_of(process);
    if (!watch->is_closed)
        return true;
    FOR_EACH_GUARD (guard, watch) {
        if (!protect(process, guard->pages, guard->own) && errno != ENOMEM && !protect_by_thread(process, guard))
            return false;
        watcher_forget(&guard->note);
    }
    watch->is_closed = watch->has_copies = false;
    watch->holes.count = 0;
    return true;
}

static bool save_handler(struct process *process)
{
    struct page_watch *watch = watch_of(process);
    struct proc_status status;
    if (watch->has_saved_handler)
        return true;
    if (!proc_read_status(watch->helper.pid, &status) || !ask_for_handler(process, watch->helper.site.data))
        return false;
    watch->ignores_faults = proc_signals_hold(&status.ignored, SIGSEGV);
    watch->has_saved_handler = true;
    return true;
}

void guards_restore_handler(struct process *process)
{
    (void)!helper_call(process, CALL_SIGACTION,
                       (const uint64_t[6]){SIGSEGV, watch_of(process)->helper.site.data, 0, _NSIG / 8});
}

static bool close_guard(struct process *process, struct guard *guard)
{
    struct range pages = guard->pages;
    guard->note = helper_bequeath(process, CALL_MPROTECT,
                                  (const uint64_t[3]){pages.start, pages.end - pages.start, (uint64_t)guard->own});
    if (protect(process, pages, guard->closed))
        return true;
    /* Huge pages and sealed ones refuse both ways, so these are opened now or never. */
    protect(process, pages, guard->own);
    watcher_forget(&guard->note);
    watch_of(process)->guards.count = (size_t)(guard - watch_of(process)->guards.items);
    return false;
}

static bool close_all(struct process *process)
{
    struct page_watch *watch = watch_of(process);
    if (!save_handler(process))
        return false;
    watch->is_closed = true;
    watch->closed_at = clock_ms();
    FOR_EACH_GUARD (guard, watch)
        if (!close_guard(process, guard))
            return false;
    return true;
}

static bool close_holes(struct process *process)
{
    struct page_watch *watch = watch_of(process);
    for (; watch->holes.count > 0; watch->holes.count--) {
        struct range hole = watch->holes.items[watch->holes.count - 1];
        if (!protect(process, hole, guards_find(watch, hole.start)->closed))
            return false;
    }
    return true;
}

bool guards_close(struct process *process)
{
    struct page_watch *watch = watch_of(process);
    if (watch->is_closed ? close_holes(process) : close_all(process))
        return true;
    watch->hazard = "the kernel will not protect the pages";
    guards_open(process);
    return false;
}

bool guards_have_hole(const struct page_watch *watch, uint64_t address)
{
    for (size_t i = 0; i < watch->holes.count; i++)
        if (range_holds(watch->holes.items[i], address))
            return true;
    return false;
}

void guards_make_hole(struct process *process, uint64_t address)
{
    struct page_watch *watch = watch_of(process);
    const struct guard *guard = guards_find(watch, address);
    struct range page = pages_around((struct range){address, address + 1});
    if (guard && watch->holes.count < HOLE_LIMIT && ARRAY_ADD(&watch->holes, page) &&
        protect(process, page, guard->own))
        points_copy(process, page);
    else
        guards_open(process);
}
