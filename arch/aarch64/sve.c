#include "arch/aarch64/sve.h"

#include "base/buffer.h"
#include "base/cursor.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum {
    PREDICATE_COUNT = 17, /* with ffr */
};

const struct sve_form sve_plain_form = {SVE_PLAIN_VECTOR_SIZE, 0, (size_t)SVE_VECTOR_COUNT *SVE_PLAIN_VECTOR_SIZE};

struct sve_form sve_form_at(size_t length)
{
    return (struct sve_form){length, length / 8,
                             (SVE_VECTOR_COUNT * length + PREDICATE_COUNT * length / 8 + 15) & ~15UL};
}

struct sve_form sve_described_form(const struct unspool_arch *arch)
{
    return sve_form_at(arch->features[AARCH64_FEATURE_SVE].registers[0].bits / 8U);
}

void sve_convert(uint8_t *to, struct sve_form to_form, const uint8_t *from, struct sve_form from_form)
{
    for (size_t i = 0; i < SVE_VECTOR_COUNT; i++)
        memcpy(to + i * to_form.vector_size, from + i * from_form.vector_size,
               MIN(to_form.vector_size, from_form.vector_size));
    for (size_t i = 0; i < PREDICATE_COUNT; i++)
        memcpy(to + SVE_VECTOR_COUNT * to_form.vector_size + i * to_form.predicate_size,
               from + SVE_VECTOR_COUNT * from_form.vector_size + i * from_form.predicate_size,
               MIN(to_form.predicate_size, from_form.predicate_size));
    memcpy(to + to_form.control, from + from_form.control, SVE_CONTROL_SIZE);
}

size_t sve_length(struct span set)
{
    size_t length = set.size < SVE_HEADER_SIZE ? 0 : (size_t)bytes_load(set.data + SVE_LENGTH_OFFSET, 2, false);
    return length % 16 == 0 && length <= AARCH64_MAX_GRANULES * 8 ? length : 0;
}

/* `vg` is served from the padding after fpcr. */
size_t sve_arrange(const struct unspool_arch *arch, struct span set, struct span plain, uint8_t room[REGSET_SIZE_LIMIT])
{
    size_t length = sve_length(set);
    if (length == 0)
        return 0;
    bool has_body = bytes_load(set.data, 4, false) > SVE_HEADER_SIZE;
    struct span body = has_body ? (struct span){set.data + SVE_HEADER_SIZE, set.size - SVE_HEADER_SIZE} : plain;
    struct sve_form stored =
        has_body && (set.data[SVE_FLAGS_OFFSET] & SVE_IN_OWN_FORM) ? sve_form_at(length) : sve_plain_form;
    struct sve_form described = sve_described_form(arch);
    if (body.size < stored.control + SVE_CONTROL_SIZE)
        return 0;
    size_t size = SVE_HEADER_SIZE + described.control + SVE_CONTROL_SIZE + sizeof(uint64_t);
    memset(room, 0, size);
    sve_convert(room + SVE_HEADER_SIZE, described, body.data, stored);
    bytes_store(room + size - sizeof(uint64_t), sizeof(uint64_t), false, length / 8);
    return size;
}

/* lldb needs v0 to return a floating-point value, and derives no view by itself unless it can derive them all. */
static void write_lldb_aliases(struct buffer *xml)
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
    buffer_add_string(xml, "<feature name=\"org.unspool.aarch64.views\">");
    for (const struct view *view = views; view < views + COUNT_OF(views); view++) {
        unsigned first = view->letter == 'w' ? 0 : aarch64_features[AARCH64_FEATURE_CORE].count;
        for (unsigned i = 0; i < (view->letter == 'w' ? (unsigned)AARCH64_SP : SVE_VECTOR_COUNT); i++) {
            buffer_printf(xml, "<reg name=\"%c%u\" bitsize=\"%u\" value_regnums=\"%u\" %s", view->letter, i, view->bits,
                          first + i, view->presentation);
            if (view->letter == 'v')
                buffer_printf(xml, " dwarf_regnum=\"%u\" ehframe_regnum=\"%u\"", DWARF_V0 + i, DWARF_V0 + i);
            buffer_add_string(xml, "/>");
        }
    }
    buffer_add_string(xml, "</feature>");
}

struct description {
    struct unspool_arch arch;
    struct register_feature features[AARCH64_FEATURE_COUNT];
    struct aarch64_sve_description sve;
    char lldb_aliases[];
};

struct unspool_arch *aarch64_with_sve(size_t vector_size, const char **lldb_aliases)
{
    AUTO_BUFFER struct buffer xml = {0};
    write_lldb_aliases(&xml);
    struct description *made = xml.failed ? NULL : malloc(sizeof *made + xml.size + 1);
    if (!made)
        return NULL;
    *lldb_aliases = memcpy(made->lldb_aliases, xml.data, xml.size + 1);
    unsigned granules = (unsigned)vector_size / 8;
    aarch64_describe_sve(granules, &made->sve);
    struct register_info *length = &made->sve.registers[AARCH64_SVE_REGISTER_COUNT - 1];
    length->note = NOTE_ARM_SVE;
    length->offset = (uint16_t)(SVE_HEADER_SIZE + sve_form_at(granules * 8UL).control + SVE_CONTROL_SIZE);
    memcpy(made->features, aarch64_features, sizeof made->features);
    made->features[AARCH64_FEATURE_SVE] = made->sve.feature;
    made->arch = arch_aarch64;
    made->arch.features = made->features;
    return &made->arch;
}

static const struct unspool_arch *describe(const struct unspool_arch *arch, const struct register_sets *sets,
                                           uint32_t *features, const char **lldb_aliases)
{
    size_t length = sve_length(register_set(sets, NOTE_ARM_SVE));
    if (length == 0)
        return arch;
    *features = (*features & ~(1U << AARCH64_FEATURE_FPU)) | 1U << AARCH64_FEATURE_SVE;
    return aarch64_with_sve(length, lldb_aliases);
}

static struct span arrange(const struct unspool_arch *arch, const struct register_sets *sets, uint32_t note,
                           uint8_t room[REGSET_SIZE_LIMIT])
{
    struct span set = register_set(sets, note);
    return note == NOTE_ARM_SVE ? (struct span){room, sve_arrange(arch, set, register_set(sets, NT_PRFPREG), room)}
                                : set;
}

const struct register_set_quirks aarch64_register_sets = {describe, arrange, NULL};
