/* Compares emulation with a module's own CFI at every instruction that the CFI covers. */
#pragma once

#include "unwind/modules/module.h"

enum finding {
    FINDING_AGREE,
    FINDING_DECLINED, /* emulation gave no row, or lost a register */
    FINDING_DISAGREE,
    FINDING_TABLE_WRONG, /* running from the start and running on to a return agree with each other against it */
    FINDING_SET_ASIDE,   /* padding, data, or a signal trampoline */
    FINDING_COUNT,
};

struct audited_instruction {
    uint64_t address;
    struct range function;
    enum finding finding;
    const struct row *table;
    const struct row *emulated; /* NULL if there is none */
};

struct audit_options {
    bool starts_known;  /* the table's own function bounds are given to the emulator; if not, nothing is */
    struct range range; /* only the functions that overlap it */
    unsigned one_in;    /* a sample of the functions, picked by `seed`; 1 for all */
    uint64_t seed;
    void (*report)(void *context, const struct audited_instruction *instruction);
    void *context;
};

/* Whether the CFI covers anything in `range`. */
bool audit_has_tables(struct unspool_space *space, struct unspool_module *module, struct range range);
MUST_CHECK enum status audit_module(struct unspool_space *space, struct unspool_module *module,
                                    const struct audit_options *options);
