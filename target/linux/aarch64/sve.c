/* NT_ARM_SVE is a header and then one of two forms: the plain FP registers, until a thread uses SVE, or z0 to z31, p0
 * to p15, ffr, fpsr and fpcr. See Documentation/arm64/sve.rst in the kernel. */
#include "target/linux/aarch64/sve.h"

#include "arch/aarch64/aarch64.h"
#include "base/buffer.h"
#include "base/cursor.h"
#include "target/linux/ptrace.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum {
    VECTOR_COUNT = 32,
    PREDICATE_COUNT = 17, /* with ffr */
    PLAIN_VECTOR_SIZE = 16,
    CONTROL_SIZE = 8, /* fpsr and fpcr */
    IN_SVE_FORM = 1,
};

struct header {
    uint32_t size;
    uint32_t size_limit;
    uint16_t length; /* of a vector, in bytes */
    uint16_t length_limit;
    uint16_t flags;
    uint16_t reserved;
};

/* Where one form keeps things, after the header. */
struct form {
    size_t vector_size;
    size_t predicate_size;
    size_t control;
};

struct state {
    struct header header;
    uint8_t bytes[REGSET_SIZE_LIMIT - sizeof(struct header)];
};

static const struct form plain_form = {PLAIN_VECTOR_SIZE, 0, (size_t)VECTOR_COUNT *PLAIN_VECTOR_SIZE};

static struct form sve_form(size_t length)
{
    return (struct form){length, length / 8, (VECTOR_COUNT * length + PREDICATE_COUNT * length / 8 + 15) & ~15UL};
}

static struct form form_of(const struct header *header)
{
    return header->flags & IN_SVE_FORM ? sve_form(header->length) : plain_form;
}

static struct form described_form(const struct target_cpu *cpu)
{
    return sve_form(cpu->arch->features[AARCH64_FEATURE_SVE].registers[0].bits / 8U);
}

/* Copies what both forms hold, and leaves the rest of `to` alone. */
static void convert(uint8_t *to, struct form to_form, const uint8_t *from, struct form from_form)
{
    for (size_t i = 0; i < VECTOR_COUNT; i++)
        memcpy(to + i * to_form.vector_size, from + i * from_form.vector_size,
               MIN(to_form.vector_size, from_form.vector_size));
    for (size_t i = 0; i < PREDICATE_COUNT; i++)
        memcpy(to + VECTOR_COUNT * to_form.vector_size + i * to_form.predicate_size,
               from + VECTOR_COUNT * from_form.vector_size + i * from_form.predicate_size,
               MIN(to_form.predicate_size, from_form.predicate_size));
    memcpy(to + to_form.control, from + from_form.control, CONTROL_SIZE);
}

static bool state_read(pid_t tid, struct state *state)
{
    size_t size = sizeof *state;
    if (!ptrace_get_regset(tid, NOTE_ARM_SVE, state, &size) || state->header.length > AARCH64_MAX_GRANULES * 8)
        return false;
    /* In streaming mode there is only a header. */
    size = sizeof state->bytes;
    return state->header.size > sizeof state->header || ptrace_get_regset(tid, NT_PRFPREG, state->bytes, &size);
}

/* `vg` is served from the padding after fpcr. */
bool sve_read(const struct target_cpu *cpu, pid_t tid, uint8_t *bytes, size_t *size)
{
    struct state state;
    struct form described = described_form(cpu);
    if (!state_read(tid, &state))
        return false;
    *size = sizeof state.header + described.control + CONTROL_SIZE + sizeof(uint64_t);
    memset(bytes, 0, *size);
    convert(bytes + sizeof state.header, described, state.bytes, form_of(&state.header));
    bytes_store(bytes + *size - sizeof(uint64_t), sizeof(uint64_t), false, state.header.length / 8U);
    return true;
}

static bool fits_plain_form(const uint8_t *bytes, struct form form)
{
    for (size_t i = 0; i < form.control; i++)
        if (bytes[i] && (i >= VECTOR_COUNT * form.vector_size || i % form.vector_size >= PLAIN_VECTOR_SIZE))
            return false;
    return true;
}

/* A thread that has not used SVE is left that way if it can be. */
bool sve_write(const struct target_cpu *cpu, pid_t tid, const uint8_t *bytes)
{
    struct state state;
    struct form described = described_form(cpu);
    bytes += sizeof state.header;
    if (!state_read(tid, &state))
        return false;
    if (!(state.header.flags & IN_SVE_FORM)) {
        memset(state.bytes, 0, sizeof state.bytes);
        if (fits_plain_form(bytes, described)) {
            convert(state.bytes, plain_form, bytes, described);
            return ptrace_set_regset(tid, NT_PRFPREG, state.bytes, plain_form.control + 2 * CONTROL_SIZE);
        }
        state.header.flags |= IN_SVE_FORM;
    }
    struct form form = form_of(&state.header);
    convert(state.bytes, form, bytes, described);
    return ptrace_set_regset(tid, NOTE_ARM_SVE, &state, sizeof state.header + form.control + 2 * CONTROL_SIZE);
}

struct description {
    struct unspool_arch arch;
    struct register_feature features[AARCH64_FEATURE_COUNT];
    struct aarch64_sve_description sve;
};

static struct description *description_make(unsigned granules)
{
    struct description *made = malloc(sizeof *made);
    if (!made)
        return NULL;
    aarch64_describe_sve(granules, &made->sve);
    struct register_info *length = &made->sve.registers[AARCH64_SVE_REGISTER_COUNT - 1];
    length->note = NOTE_ARM_SVE;
    length->offset = (uint16_t)(sizeof(struct header) + sve_form(granules * 8UL).control + CONTROL_SIZE);
    memcpy(made->features, aarch64_features, sizeof made->features);
    made->features[AARCH64_FEATURE_SVE] = made->sve.feature;
    made->arch = arch_aarch64;
    made->arch.features = made->features;
    return made;
}

const struct unspool_arch *sve_describe(pid_t tid)
{
    static struct description *descriptions[AARCH64_MAX_GRANULES + 1];
    struct state state;
    if (!state_read(tid, &state))
        return NULL;
    struct description **description = &descriptions[state.header.length / 8];
    if (!*description)
        *description = description_make(state.header.length / 8U);
    return *description ? &(*description)->arch : NULL;
}

/* lldb needs v0 to return a floating-point value, and derives no view by itself unless it can derive them all. */
const char *sve_lldb_aliases(void)
{
    static const struct view {
        char letter;
        unsigned bits;
        const char *presentation;
    } views[] = {
        {'w', 32, "encoding=\"uint\" format=\"hex\" group=\"general\""},
        {'v', 128, "encoding=\"vector\" format=\"vector-uint8\" group=\"float\""},
        {'d', 64, "encoding=\"ieee754\" format=\"float\" group=\"float\""},
        {'s', 32, "encoding=\"ieee754\" format=\"float\" group=\"float\""},
    };
    enum {
        DWARF_V0 = 64
    };
    static struct buffer xml;
    if (xml.size > 0 && !xml.failed)
        return xml.data;
    buffer_truncate(&xml, 0);
    buffer_add_string(&xml, "<feature name=\"org.unspool.aarch64.views\">");
    for (const struct view *view = views; view < views + COUNT_OF(views); view++) {
        unsigned first = view->letter == 'w' ? 0 : aarch64_features[AARCH64_FEATURE_CORE].count;
        for (unsigned i = 0; i < (view->letter == 'w' ? (unsigned)AARCH64_SP : VECTOR_COUNT); i++) {
            buffer_printf(&xml, "<reg name=\"%c%u\" bitsize=\"%u\" value_regnums=\"%u\" %s", view->letter, i,
                          view->bits, first + i, view->presentation);
            if (view->letter == 'v')
                buffer_printf(&xml, " dwarf_regnum=\"%u\" ehframe_regnum=\"%u\"", DWARF_V0 + i, DWARF_V0 + i);
            buffer_add_string(&xml, "/>");
        }
    }
    buffer_add_string(&xml, "</feature>");
    return xml.failed ? NULL : xml.data;
}
