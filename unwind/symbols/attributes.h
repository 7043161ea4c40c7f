/* The values of an entry's attributes. They are decoded here, because libdwarf sees too little to follow them. */
#pragma once

#include "unwind/symbols/die.h"

enum attribute_class {
    ATTRIBUTE_ABSENT,
    ATTRIBUTE_NUMBER, /* a constant, a flag, or an offset into another section */
    ATTRIBUTE_ADDRESS,
    ATTRIBUTE_LIST_INDEX,
    ATTRIBUTE_BLOCK,
    ATTRIBUTE_STRING,
    ATTRIBUTE_REFERENCE,
};

/* What it points to lives as long as the file is open. */
struct attribute {
    enum attribute_class class;
    unsigned form;
    uint64_t number; /* also an address, an index, and the offset of an entry */
    struct span block;
    const char *string;
    struct unit *unit; /* of the entry that is referred to */
};

struct attribute die_attribute(struct die die, unsigned name);

/* The same from the entry or, failing that, from the abstract instance or the declaration that it completes. */
struct attribute die_inherited(struct die die, unsigned name);

/* The entry that this one completes, or none. */
struct die die_origin(struct die die);

static inline struct die attribute_die(struct attribute attribute)
{
    return unit_die_at(attribute.unit, attribute.number);
}

static inline struct die die_reference(struct die die, unsigned name)
{
    return attribute_die(die_attribute(die, name));
}

static inline const char *die_string(struct die die, unsigned name)
{
    return die_attribute(die, name).string;
}

static inline uint64_t die_number(struct die die, unsigned name, uint64_t otherwise)
{
    struct attribute attribute = die_attribute(die, name);
    return attribute.class == ATTRIBUTE_NUMBER ? attribute.number : otherwise;
}

/* Sets the bases of the root's unit. */
void unit_read_bases(struct die root);

/* An entry of .debug_addr, or 0. */
uint64_t unit_indexed_address(const struct unit *unit, uint64_t index);
