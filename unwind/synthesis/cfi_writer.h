/* Writes rows as DWARF call frame information, in either dialect. */
#pragma once

#include "unwind/synthesis/synthesis.h"

struct fde_place {
    uint64_t start;  /* of its function, in the file's own addresses */
    uint64_t offset; /* in the section */
};

/* Starts zeroed but for its settings. Entries go after whatever `bytes` holds. */
struct cfi_output {
    bool is_eh_frame;
    uint64_t address; /* of an .eh_frame */
    bool is_complete; /* it also gets the module's own entries that `index`, which must be sorted, lacks */
    bool is_loaded;   /* its addresses keep the load bias */
    struct buffer bytes;
    ARRAY(struct fde_place) index; /* of an .eh_frame */
};

/* A row that needs a register with no DWARF number is left out. */
MUST_CHECK enum status cfi_write(const struct synthesis *synthesis, struct cfi_output *output);
void cfi_output_free(struct cfi_output *output);

#define AUTO_CFI_OUTPUT __attribute__((cleanup(cfi_output_free)))

/* A register that a row does not describe keeps its value. */
static inline struct rule row_rule_for(const struct row *row, unsigned reg)
{
    return row->described & BIT(reg) ? row->rules[reg] : rule_value(reg, 0);
}

static inline bool rule_equal(struct rule a, struct rule b)
{
    return a.kind == b.kind && a.base == b.base && a.offset == b.offset && a.addend == b.addend;
}
