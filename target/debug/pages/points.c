/* The client's points, and what is kept in a process for them. */
#include "target/debug/pages/watch.h"

#include "base/cleanup.h"

#include <stdlib.h>

static struct page_point *find(const struct page_watch *watch, struct hardware_point wanted)
{
    FOR_EACH_POINT (point, watch)
        if (point->kind == wanted.kind && point->range.start == wanted.address &&
            point->range.end - point->range.start == wanted.length)
            return point;
    return NULL;
}

static void change_points(struct process *process)
{
    struct page_watch *watch = watch_of(process);
    guards_open(process);
    watch->generation++;
    watch->has_plan = watch->has_copies = watch->has_saved_handler = false;
    /* A thread that was on its way out before anything was watched is still to write to its futexes. */
    for (struct thread *thread = process->threads; thread && watch->points.count > 0; thread = thread->next) {
        if (thread->state == THREAD_EXITING && turn_of(thread)->place == PLACE_NONE) {
            turn_of(thread)->place = PLACE_IN_PAGES;
            turn_of(thread)->call = (struct page_call){.needs_pages = true, .blocked = BLOCKED_EXITS};
        }
    }
}

static enum status refuse(struct process *process, const char *reason)
{
    target_fail(process->target, "there are not enough debug registers, and pages cannot be protected: %s", reason);
    return STATUS_OVER_BUDGET;
}

/* Stepping finds every write that changes something, but only the reads that our decoder describes. */
enum status pages_insert(struct process *process, struct hardware_point point)
{
    struct range range = {point.address, point.address + point.length};
    if (!HAS_PAGE_WATCHPOINTS)
        return STATUS_UNSUPPORTED;
    if (!watch_of(process))
        traced_process(process)->pages = calloc(1, sizeof(struct page_watch));
    struct page_watch *watch = watch_of(process);
    if (watch && find(watch, point))
        return STATUS_OK;
    if (range_is_empty(range) || pages_around(range).end < range.end ||
        arch_wrap(process->cpu.arch, range.end - 1) != range.end - 1)
        return refuse(process, "the range is empty or out of reach");
    if (watch && watch->points.count == PAGE_POINT_LIMIT)
        return refuse(process, "there are too many watchpoints");
    uint8_t *copy = point.kind == POINT_READ ? NULL : calloc((size_t)point.length, 1);
    if (!watch || (!copy && point.kind != POINT_READ) ||
        !ARRAY_ADD(&watch->points, (struct page_point){range, point.kind, .copy = copy})) {
        free(copy);
        return refuse(process, "out of memory");
    }
    change_points(process);
    helper_start(process);
    const char *hazard = point.kind == POINT_WRITE ? NULL : guards_hazard(process);
    if (!hazard)
        return STATUS_OK;
    pages_remove(process, point);
    return refuse(process, hazard);
}

void pages_remove(struct process *process, struct hardware_point point)
{
    struct page_watch *watch = watch_of(process);
    struct page_point *found = watch ? find(watch, point) : NULL;
    if (!found)
        return;
    free(found->copy);
    *found = watch->points.items[--watch->points.count];
    change_points(process);
}

static void free_points(struct page_watch *watch)
{
    while (watch->points.count > 0)
        free(watch->points.items[--watch->points.count].copy);
}

/* The guards are kept, to know the faults of threads that are still running. */
void pages_clear(struct process *process)
{
    if (!pages_are_watched(process))
        return;
    free_points(watch_of(process));
    change_points(process);
    pages_advance(process);
}

void pages_inherit(struct process *child, const struct process *parent)
{
    for (size_t i = 0; watch_of(parent) && i < watch_of(parent)->points.count; i++) {
        const struct page_point *point = &watch_of(parent)->points.items[i];
        pages_insert(child,
                     (struct hardware_point){point->kind, point->range.start, point->range.end - point->range.start});
    }
    buffer_truncate(&child->target->failure, 0);
}

bool pages_are_watched(const struct process *process)
{
    return watch_of(process) && watch_of(process)->points.count > 0;
}

const struct page_point *points_find(const struct page_watch *watch, struct page_hit hit)
{
    FOR_EACH_POINT (point, watch)
        if (point->kind == hit.kind && range_holds(point->range, hit.address))
            return point;
    return NULL;
}

bool pages_have_point(const struct process *process, enum point_kind kind, uint64_t address)
{
    return watch_of(process) && points_find(watch_of(process), (struct page_hit){kind, address});
}

void pages_park(struct process *process)
{
    if (pages_are_watched(process) && process_is_still(process))
        guards_open(process);
}

void pages_note_write(struct process *process)
{
    if (watch_of(process))
        watch_of(process)->has_copies = false;
}

void pages_withdraw(struct process *process)
{
    if (!watch_of(process))
        return;
    pages_clear(process);
    helper_end(process, true);
    watch_of(process)->helper.site = (struct call_site){0};
}

pid_t pages_free(struct process *process)
{
    struct page_watch *watch = watch_of(process);
    if (!watch)
        return 0;
    pid_t leftover = watch->helper.child_pid;
    for (struct thread *thread = process->threads; thread; thread = thread->next)
        *turn_of(thread) = (struct page_turn){.in_call = turn_of(thread)->in_call};
    helper_end(process, false);
    for (size_t i = 0; i < watch->guards.count; i++)
        watcher_forget(&watch->guards.items[i].note);
    free_points(watch);
    free(watch->points.items);
    free(watch->guards.items);
    free(watch->holes.items);
    free(TAKE(traced_process(process)->pages, NULL));
    return leftover;
}
