/* NT_ARM_SVE, by ptrace or in a core, is a header and then one of two forms: the plain FP registers, until a thread
 * uses SVE, or z0 to z31, p0 to p15, ffr, fpsr and fpcr. See Documentation/arm64/sve.rst in the kernel. */
#pragma once

#include "arch/aarch64/aarch64.h"
#include "arch/register_sets.h"

enum {
    NOTE_ARM_SVE = 0x405,
    SVE_HEADER_SIZE = 16,
    SVE_LENGTH_OFFSET = 8, /* in the header: of a vector, in bytes */
    SVE_FLAGS_OFFSET = 12,
    SVE_IN_OWN_FORM = 1,
    SVE_VECTOR_COUNT = 32,
    SVE_PLAIN_VECTOR_SIZE = 16,
    SVE_CONTROL_SIZE = 8, /* fpsr and fpcr */
};

/* Where one form keeps things, after the header. */
struct sve_form {
    size_t vector_size;
    size_t predicate_size;
    size_t control;
};

extern const struct sve_form sve_plain_form;
struct sve_form sve_form_at(size_t length);
struct sve_form sve_described_form(const struct unspool_arch *arch);

/* Copies what both forms hold, and leaves the rest of `to` alone. */
void sve_convert(uint8_t *to, struct sve_form to_form, const uint8_t *from, struct sve_form from_form);

/* The vector length in a set's header, in bytes; 0 if there is no valid one. */
size_t sve_length(struct span set);

/* The set as `arch`'s table has it, whatever its own form and length. In streaming mode there is only a header, and
 * `plain` has the registers. Gives the size, or 0 if the sets are too short. */
size_t sve_arrange(const struct unspool_arch *arch, struct span set, struct span plain,
                   uint8_t room[REGSET_SIZE_LIMIT]);

/* AArch64 with SVE at that vector length, in one block with the views of its registers that lldb needs. The caller
 * frees it. NULL when out of memory. */
struct unspool_arch *aarch64_with_sve(size_t vector_size, const char **lldb_aliases);

extern const struct register_set_quirks aarch64_register_sets;
