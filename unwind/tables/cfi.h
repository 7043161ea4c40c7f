/* DWARF call frame information (DWARF 5, section 6.4), and the dialect of it in .eh_frame (LSB Core, chapter 10). */
#pragma once

#include "base/cursor.h"
#include "unwind/tables/tables.h"

enum {
    CFI_ENTRY_LIMIT = 1 << 20, /* bytes of one CIE or FDE that is fetched from a target */
    CFI_STATE_LIMIT = 64,      /* nested DW_CFA_remember_state */
};

/* How a pointer is stored: a format in the low four bits, and what it is relative to in the next three. */
enum pointer_encoding {
    POINTER_ABSOLUTE = 0x00,
    POINTER_ULEB = 0x01,
    POINTER_U16 = 0x02, /* and 0x03 for 32 bits */
    POINTER_U64 = 0x04,
    POINTER_SIGNED = 0x08,
    POINTER_FORMAT_MASK = 0x0f,
    POINTER_PC_RELATIVE = 0x10,
    POINTER_TEXT_RELATIVE = 0x20,
    POINTER_DATA_RELATIVE = 0x30,
    POINTER_ALIGNED = 0x50,
    POINTER_BASE_MASK = 0x70,
    POINTER_INDIRECT = 0x80,
};

/* A run of entries. Where `bytes` is empty they are fetched from the file or the target, each as it is needed. */
struct cfi_section {
    struct span bytes;
    uint64_t address;
    uint64_t size;
    uint64_t bias; /* what an absolute pointer lacks */
    uint64_t text_base;
    uint64_t data_base;
    bool is_in_file;
    bool is_debug_frame;
};

/* Bytes of a section, and where they lie, which relative pointers need. */
struct cfi_bytes {
    struct cursor cursor;
    uint64_t address; /* of the cursor's offset 0 */
    const struct cfi_section *section;
    uint8_t address_size;
};

struct cie {
    struct cfi_bytes instructions;
    uint64_t code_alignment;
    int64_t data_alignment;
    uint64_t return_column;
    uint64_t personality_place; /* the address of that pointer, or 0 */
    uint8_t personality_encoding;
    bool has_lsda;
    uint8_t lsda_encoding;
    uint8_t pointer_encoding;
    uint8_t segment_size;
    bool has_augmentation_data;
    bool is_signal_frame;
    bool valid;
    uint64_t offset;
};

struct fde {
    struct cie cie;
    struct cfi_bytes instructions;
    struct range function;
    uint64_t start_place, lsda_place; /* as `personality_place` */
};

/* Loaded bytes, which go on to `end` or else to the end of their segment. */
struct cfi_section cfi_loaded_section(const struct unspool_module *module, uint64_t address, uint64_t end);

/* Up to `size` bytes at an offset in a section: fewer at its end, and a failed cursor if they cannot be had. */
struct cfi_bytes cfi_fetch(const struct table_query *query, const struct cfi_section *section, uint64_t offset,
                           size_t size);

/* The loaded .eh_frame, which is empty if there is none. */
MUST_CHECK enum status cfi_eh_frame(const struct table_query *query, struct cfi_section *section);

/* The bytes that a pointer takes, or 0 if that varies. */
unsigned cfi_pointer_size(const struct unspool_arch *arch, unsigned encoding);

/* Fails the cursor on an encoding that cannot be resolved. */
uint64_t cfi_read_pointer(struct cfi_bytes *bytes, unsigned encoding);

/* Reads the entry at `offset`. STATUS_ABSENT if it is a CIE or the terminator. Whatever the result, `next` gets the
 * following entry's offset, or 0 if there is none. A valid `fde->cie` is reused, so start with it zeroed. */
MUST_CHECK enum status cfi_read_fde(const struct table_query *query, const struct cfi_section *section, uint64_t offset,
                                    struct fde *fde, uint64_t *next);

/* Runs an FDE's instructions as far as the query's address. */
MUST_CHECK enum status cfi_run(const struct table_query *query, const struct fde *fde, struct row *row,
                               struct table_extent *extent);

/* If an expression is a register plus a constant, or the word there plus a constant, the rule for its value. */
bool cfi_simplify(const struct unspool_arch *arch, struct span expression, struct rule *rule);
