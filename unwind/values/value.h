/* What the parts of this folder share: types, values, and the frame in which they are read. */
#pragma once

#include "unwind/symbols/call_sites.h"
#include "unwind/values/values.h"

enum {
    CONTENTS_LIMIT = 512, /* bytes of a variable that is not in memory as a whole */
    MEMORY_BLOCK_SIZE = 1024,
    MEMORY_BLOCK_COUNT = 32,
};

struct reading {
    struct dwarf_set *set;
    const struct unspool_arch *arch;
    struct unspool_memory memory;
    struct unspool_module *const *modules; /* whose symbols may be read */
    size_t module_count;
    bool is_thorough;       /* for one expression: go deeper */
    bool skips_definitions; /* of structures that a unit only declares */
    bool met_thread_local;
    unsigned steps;   /* that the current variable may still take */
    struct map sites; /* of calls, by their address */
    struct map entered_once;
    struct map scopes; /* of types, as text */
    struct map definitions;
    struct memory_block {
        uint64_t address;
        size_t size;
        uint8_t bytes[MEMORY_BLOCK_SIZE];
    } blocks[MEMORY_BLOCK_COUNT];
};

/* A call of a function that has not returned. */
struct activation {
    struct reading *reading;
    const struct value_frame *frame;
    uint64_t address;
    struct module_dwarf *dwarf; /* NULL, like `unit`, if nothing describes the function */
    struct unit *unit;
    uint64_t function;
    uint64_t entry;
    /* Only for a function that was left by a jump, and so has no frame of its own. */
    bool was_left;
    struct call_site arrival;
    const struct activation *arrived_from;
};

/* With no unit, it is a plain long. */
struct type {
    struct unit *unit;
    uint64_t offset;
    unsigned dimension;   /* of an array: how many of its indexes have been given */
    unsigned indirection; /* how often its address has been taken */
};

/* A type without its typedefs and qualifiers. */
struct type_facts {
    struct type type;
    unsigned tag; /* 0 for void */
    uint64_t size;
    unsigned encoding;
    const char *name;
    const char *prefix; /* of a character's literals, such as "" or "L"; NULL if it is no character */
    bool is_volatile;
    bool is_incomplete;
    struct type target; /* what it points to, or its elements */
    bool has_target;
    uint64_t count; /* of those elements */
};

struct contents {
    uint8_t bytes[CONTENTS_LIMIT];
    uint8_t known[CONTENTS_LIMIT];     /* a mask for each */
    bool is_synthetic[CONTENTS_LIMIT]; /* part of a pointer to something that has no address */
};

struct value {
    struct type type;
    const struct contents *contents; /* NULL for one in memory */
    uint64_t address;                /* or its offset in `contents` */
    unsigned bit_offset;
    unsigned bit_size; /* 0 unless it is a bit field */
};

enum availability {
    AVAILABLE,
    OPTIMIZED_OUT,
    SYNTHETIC,
    UNREADABLE,
};

/* value.c */
size_t reading_read(struct reading *reading, uint64_t address, void *bytes, size_t size);
void reading_end(struct reading *reading);
struct activation activation_at(struct reading *reading, const struct value_frame *frame, uint64_t address);
enum availability value_read(struct reading *reading, const struct value *value, uint8_t *bytes, size_t size);
enum availability value_integer(struct reading *reading, const struct value *value, const struct type_facts *facts,
                                uint64_t *integer);

/* Bits are counted as DWARF counts them, from the high end of a byte on a big-endian CPU. */
void bits_copy(uint8_t *to, uint64_t to_bit, const uint8_t *from, uint64_t from_bit, uint64_t count, bool big_endian);

/* types.c. The activation is for arrays whose length is a variable. */
struct type type_of(struct die die);
struct type_facts type_describe(const struct activation *activation, struct type type);
bool tag_is_structure(unsigned tag);
bool type_is_signed(const struct type_facts *facts);
bool type_is_structure(const struct type_facts *facts);
bool type_is_reference(const struct type_facts *facts);

/* A member or base class of a structure. False for one that has no fixed place in it. */
bool value_member(const struct activation *activation, const struct value *whole, struct die member,
                  struct value *part);

/* type_names.c: a type's scopes, such as "std::" or "", and if it is to be whole, its own name too. */
const char *type_name(struct reading *reading, struct type type, bool is_whole);

/* definitions.c. The result has no unit if there is none. */
struct type type_definition(const struct activation *activation, const struct type_facts *declared);

/* location.c. `contents` is room for a variable that turns out to need it. */
struct value variable_locate(const struct activation *activation, struct die variable, struct contents *contents);

/* What an expression computes, with a register standing for what it holds. */
bool expression_number(const struct activation *activation, struct unit *unit, struct span expression,
                       uint64_t *number);

/* What an expression makes of an object's address. */
bool expression_from(const struct activation *activation, struct unit *unit, struct span expression, uint64_t object,
                     uint64_t *address);

/* entry_values.c: what a caller passed, in a DWARF register or for the parameter whose entry is at an offset. */
struct parameter {
    bool is_register;
    uint64_t key;
    bool wants_data; /* what it pointed to */
};

bool entry_value(const struct activation *activation, struct parameter parameter, uint64_t *bits);

/* scopes.c. A visit goes from the innermost inlined call outwards, and ends when `visit` gives false. */
typedef bool variable_visitor(void *context, struct die variable, unsigned level, bool is_argument);

void activation_visit_variables(const struct activation *activation, variable_visitor *visit, void *context);

/* By C's rules of scope, and then in every unit of the set. `owner` gets an activation to read it in. */
struct die variable_named(const struct activation *activation, const char *name, struct activation *owner);

/* format.c. Anything but AVAILABLE is about the whole value, and then nothing is written. */
enum availability format_value(const struct activation *activation, const struct value *value, struct buffer *out);

/* scalars.c */
void format_number(const struct unspool_arch *arch, const struct type_facts *facts, const uint8_t *bytes,
                   struct buffer *out);
void format_enumerator(struct reading *reading, const struct type_facts *facts, uint64_t number, struct buffer *out);

struct characters {
    struct span bytes;
    size_t width; /* of each */
    bool big_endian;
    const char *prefix;
};

void format_string(struct characters text, bool goes_on, struct buffer *out);

/* The x87's 80 bits. */
long double extended_float(const uint8_t bytes[10]);

/* expression.c */
bool expression_evaluate(const struct activation *activation, const char *text, struct evaluation *evaluation);
