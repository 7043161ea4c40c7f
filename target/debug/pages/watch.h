/* What the files of this folder share. */
#pragma once

#include "target/debug/pages/pages.h"
#include "target/linux/tracee_call.h"

#include <unistd.h>

struct page_point {
    struct range range;
    enum point_kind kind;
    uint8_t *copy;                   /* of the bytes, from when their pages were opened; NULL for POINT_READ */
    uint64_t changed_by, changed_at; /* a thread and an address, until that is reported */
};

/* Pages of one mapping that are closed together. */
struct guard {
    struct range pages;
    int own, closed; /* their protection */
    unsigned note;   /* the watcher's, while they are closed */
};

/* A process that shares the program's memory and signal handlers, and runs only to make our calls. So no thread of the
 * program ever has our registers or our signal mask, or loses its vector state to a call. */
struct page_helper {
    pid_t pid;       /* or 0 */
    pid_t child_pid; /* its id for the program, if that is its parent and must reap it */
    unsigned note;
    struct call_site site;
    struct regcache registers;
};

struct page_watch {
    ARRAY(struct page_point) points;
    unsigned generation;
    bool has_copies; /* of all the points, and every change since has been looked for */

    ARRAY(struct guard) guards;
    ARRAY(struct range) holes; /* closed pages that are open for one instruction */
    bool is_closed;
    int64_t closed_at;
    bool has_plan;      /* the guards fit the points and the mappings */
    const char *hazard; /* why that plan must not be carried out, or NULL */
    bool has_atomics;   /* so pages are closed to reads too: a store-conditional that faults can never succeed */
    bool uses_io_uring;

    struct page_helper helper;
    const char *no_helper; /* why there is none */
    bool has_saved_handler, ignores_faults;
    uint64_t tickets;
};

#define FOR_EACH_POINT(point, watch)                       \
    for (struct page_point *point = (watch)->points.items; \
         point && point != (watch)->points.items + (watch)->points.count; point++)

#define ALL_MEMORY ((struct range){0, UINT64_MAX})

/* NULL until the process has had a point. */
static inline struct page_watch *watch_of(const struct process *process)
{
    return HAS_PAGE_WATCHPOINTS ? traced_process(process)->pages : NULL;
}

static inline struct page_turn *turn_of(const struct thread *thread)
{
    return &traced(thread)->turn;
}

static inline struct range range_overlap(struct range one, struct range other)
{
    return (struct range){MAX(one.start, other.start), MIN(one.end, other.end)};
}

static inline bool range_is_empty(struct range range)
{
    return range.start >= range.end;
}

/* A CPU may ignore the top byte of a pointer, and the kernel shows it to a tracer as it was. */
static inline uint64_t without_tag(uint64_t address)
{
    return address & UINT64_MAX >> 8;
}

static inline struct range pages_around(struct range range)
{
    uint64_t mask = (uint64_t)getpagesize() - 1;
    return (struct range){range.start & ~mask, (range.end + mask) & ~mask};
}

/* helper.c. The first leaves any failure in `no_helper`. */
void helper_start(struct process *process);
MUST_CHECK bool helper_call(struct process *process, enum linux_call_kind which, const uint64_t arguments[6]);
/* Has the watcher make that call in an attached program, if we are killed. */
unsigned helper_bequeath(struct process *process, enum linux_call_kind which, const uint64_t arguments[3]);
void helper_end(struct process *process, bool reaps);

/* guards.c */

/* Why the pages cannot be closed now, or NULL. */
const char *guards_hazard(struct process *process);
const struct guard *guards_find(const struct page_watch *watch, uint64_t address);

/* Closes the pages, or the holes in them. A failure becomes the hazard. */
MUST_CHECK bool guards_close(struct process *process);
bool guards_open(struct process *process);

/* Opens the page of that address, or all of them if it is in none. */
void guards_make_hole(struct process *process, uint64_t address);
bool guards_have_hole(const struct page_watch *watch, uint64_t address);

/* Puts back the SIGSEGV handler, which the kernel resets at a fault if the signal is blocked or ignored. */
void guards_restore_handler(struct process *process);
bool thread_pins_pages(struct thread *thread);

/* points.c */
const struct page_point *points_find(const struct page_watch *watch, struct page_hit hit);

/* hits.c */
struct page_hit points_hit_by(const struct page_watch *watch, struct range access, bool writes);
void points_copy(struct process *process, struct range part);

/* Brings the copies up to date. */
struct page_hit points_find_change(struct thread *thread, struct range part);

struct next_instruction {
    bool is_call;
    bool reveals_step;
    bool stores_conditionally;
    struct page_hit hit;
};

/* What the thread is about to do, by its code and by the address at which that faulted. */
struct next_instruction thread_next_instruction(struct thread *thread);

/* calls.c. The thread is entering the call. */
struct page_call page_call_read(struct thread *thread);
struct page_call page_call_unknown(void);
bool page_call_can_be_cut(const struct thread *thread);

/* turns.c */
void turn_wait(struct thread *thread);

/* Opens what the thread has faulted on, and has it run that instruction. */
void turn_pass_fault(struct thread *thread);
