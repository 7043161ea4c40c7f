/* What page protection keeps for each thread. */
#pragma once

#include "target/cpu.h"
#include "target/linux/ptrace.h"

enum page_place {
    PLACE_NONE,    /* run control has it stopped, or has resumed it with nothing watched */
    PLACE_WAITING, /* resumed, as far as run control knows */
    PLACE_IN_CODE,
    PLACE_IN_KERNEL, /* it will stop before it runs any code, and needs no watched page until then */
    PLACE_IN_PAGES,  /* the same, but the kernel may touch them */
    PLACE_ALONE,     /* it runs one instruction with pages open, and no other thread runs any */
};

struct page_hit {
    enum point_kind kind; /* of the point; 0 for none */
    uint64_t address;
};

/* What becomes of a call that blocks with the pages open, when another thread wants them closed. */
enum blocked_call {
    BLOCKED_STAYS,   /* a cut could show, so the other threads are stepped */
    BLOCKED_IS_DONE, /* it touches memory only before it sleeps */
    BLOCKED_IS_CUT,  /* and made again from time to time */
    BLOCKED_EXITS,   /* the thread's end writes to its robust futexes and its id */
};

/* What a system call may do to watched pages. */
struct page_call {
    bool reads;       /* a watched page */
    bool needs_pages; /* open */
    bool may_change_point;
    bool may_remap, may_set_handler;
    enum blocked_call blocked;
    int file;             /* that it reads from, or -1 */
    struct page_hit hit;  /* made by a transfer, */
    uint64_t count_to_it; /* if it moves more bytes than this */
};

struct page_turn {
    enum page_place place;
    enum ptrace_resume how; /* as run control asked, here and in the next */
    int signal;
    uint64_t ticket;     /* the oldest goes first */
    int64_t admitted_at; /* by `clock_ms` */
    bool in_call;
    bool is_at_return; /* in the system-call stop that ends a call */
    struct page_call call;
    bool is_called_back; /* we have interrupted it since it was admitted */
    bool may_be_cut;     /* by that interrupt, which came as it entered its call */
    bool was_cut, is_retry;
    bool is_stuck; /* in the pages */

    bool has_fault;
    uint64_t fault;                 /* its address, or 0 if the kernel gave none */
    struct ptrace_signal_mask mask; /* its own */
    bool is_masked;
    struct page_hit expected; /* of the instruction that it runs alone */
    struct page_hit hit;

    unsigned generation; /* of the points for which the next was found */
    bool pins_pages;     /* the kernel writes to one whenever it schedules the thread */
};
