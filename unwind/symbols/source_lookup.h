/* Lines and inlined calls for addresses of one module. */
#pragma once

#include "unwind/symbols/jobs.h"
#include "unwind/symbols/module_dwarf.h"

enum {
    INLINE_DEPTH_LIMIT = 256,
};

/* Each answer starts with its kind, in one byte. Addresses in them are the target's. */
enum answer_kind {
    /* u64 address, u32 level count; then for each level, innermost first, u32 line and column, function, file */
    ANSWER_PLACE,
    ANSWER_TWIN,          /* the same, for the latest call's callee */
    ANSWER_CALL,          /* u64 addresses of the callee and caller, u32 count, u64 address of each tail call */
    ANSWER_MISSING_SPLIT, /* the name of a .dwo file */
};

/* Answers for those that it can of some of the file's own addresses, which ascend. */
void source_lookup(struct module_dwarf *dwarf, const uint64_t *addresses, size_t count, struct answers *answers);

/* The same for one address of code that a linker has folded, as part of the function of this readable name. */
void source_lookup_twin(struct module_dwarf *dwarf, uint64_t address, const char *name, struct answers *answers);
