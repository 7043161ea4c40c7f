/* The DWARF of some modules, and the way from an address to its unit and function. The files are found beforehand, so
 * that the reading can be done in a child process. */
#pragma once

#include "unwind/modules/files.h"
#include "unwind/symbols/lists.h"

#include <unspool/names.h>

struct module_dwarf {
    struct unspool_module *module;
    struct debug_info main_file;
    struct debug_info supplement;
    enum status trouble;
    bool is_broken;              /* it has ended a child process, and is not read again */
    struct buffer missing_files; /* the names of .dwo files, each with its NUL */

    /* The rest is private. */
    ARRAY(struct debug_info *) split_files;
    struct range_index units;
    struct map listed_units;
    unsigned searches_begun;
    ARRAY(struct unit *) unplaced_units;
    struct module_function function_at_zero;
};

/* Set `space`, and zero the rest. */
struct dwarf_set {
    struct unspool_space *space;
    ARRAY(struct module_dwarf *) modules;
    struct map by_module;
};

/* The image that has a module's DWARF, or NULL. `flags` is of enum unspool_names_flag. */
struct image *module_dwarf_image(struct unspool_module *module, unsigned flags);

/* Finds a module's files, unless the set has them. NULL if it has no DWARF, or when out of memory. */
struct module_dwarf *dwarf_set_add(struct dwarf_set *set, struct unspool_module *module, unsigned flags);
void dwarf_set_free(struct dwarf_set *set);

/* Gives up copying and bookkeeping, in a process that can afford to crash and is about to exit. */
void dwarf_set_read_recklessly(struct dwarf_set *set);

/* The size of all of the DWARF, once decompressed. */
uint64_t module_dwarf_size(const struct module_dwarf *dwarf);

/* Decompresses it now, for child processes to inherit. Locations are wanted only for values. */
void module_dwarf_decompress(struct module_dwarf *dwarf, bool with_locations);

/* NULL unless the set has the module at an address of the target. */
struct module_dwarf *dwarf_set_at(const struct dwarf_set *set, uint64_t address);

/* From the target's addresses to the file's own, which all that follows takes, and back. */
uint64_t module_dwarf_file_address(const struct module_dwarf *dwarf, uint64_t address);
uint64_t module_dwarf_target_address(const struct module_dwarf *dwarf, uint64_t address);

/* The ways to find an address's units, from the cheapest. */
enum unit_search {
    UNITS_LISTED,   /* by .debug_aranges */
    UNITS_PLACED,   /* also by their roots */
    UNITS_POSSIBLE, /* also those that do not say where their code is */
    UNIT_SEARCH_COUNT,
};

typedef ARRAY(uint64_t) offset_array;

/* Appends the offsets of the units that may hold `address`. */
void module_dwarf_units_at(struct module_dwarf *dwarf, enum unit_search search, uint64_t address, offset_array *units);

/* Visits the functions of a unit or its split unit, until `visit` gives false. Lambdas and nested functions lie inside
 * other entries, and only a thorough visit finds them. */
void unit_visit_functions(struct module_dwarf *dwarf, struct unit *unit, bool is_thorough,
                          bool (*visit)(void *context, struct die function), void *context);

/* The function that holds `address`, or none. Where a linker has folded several, it is one of them. */
struct die unit_function_at(struct module_dwarf *dwarf, struct unit *unit, uint64_t address);
struct die module_dwarf_function_at(struct module_dwarf *dwarf, uint64_t address);

/* The unit that has the entries: the same one, or the split unit behind a skeleton. NULL if that is missing. */
struct unit *unit_body(struct module_dwarf *dwarf, struct unit *unit);
