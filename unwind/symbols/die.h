/* Debugging information entries, through libdwarf, whose versions (20210528 to 2.x) differ only inside die.c. */
#pragma once

#include "unwind/symbols/debug_info.h"

/* `handle` is NULL for none. Every function here takes that, and finds nothing in it. */
struct die {
    struct unit *unit;
    struct Dwarf_Die_s *handle;
};

/* Stops libdwarf tracking its allocations, which is much of its time. This holds for the whole process. */
void die_skip_bookkeeping(void);

/* These take a NULL unit. An offset is from the start of the section. */
struct die unit_root(struct unit *unit);
struct die unit_die_at(struct unit *unit, uint64_t offset);
void unit_close(struct unit *unit);

void die_release(struct die *die);
#define AUTO_DIE __attribute__((cleanup(die_release)))

struct die die_first_child(struct die parent);

/* Replaces `die` with its next sibling, or with none. */
void die_advance(struct die *die);

/* Declares `child` and runs it over the children of an entry. */
#define FOR_EACH_CHILD(child, parent) \
    for (AUTO_DIE struct die child = die_first_child(parent); child.handle; die_advance(&child))

unsigned die_tag(struct die die);
uint64_t die_offset(struct die die);

static inline struct die die_copy(struct die die)
{
    return die.handle ? unit_die_at(die.unit, die_offset(die)) : die;
}

/* An attribute as it is stored. */
struct raw_attribute {
    unsigned form;       /* 0 if it is absent */
    struct cursor bytes; /* from its value on */
    int64_t constant;    /* with DW_FORM_implicit_const */
};

struct raw_attribute die_raw_attribute(struct die die, unsigned name);
