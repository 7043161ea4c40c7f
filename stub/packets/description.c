/* target.xml, from the register table. */
#include "arch/abi.h"
#include "stub/packets/dispatch.h"
#include "stub/packets/transfer.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

enum {
    LINE_LENGTH = 700,
};

static const char gdb_feature_prefix[] = "org.gnu.gdb.";

/* lldb takes gdb's names and types, and adds its own attributes. It lists registers by group. */
static void write_lldb_attributes(struct buffer *out, const struct register_info *info)
{
    if (!info->group)
        buffer_printf(out, " group=\"%s\"", info->note == NT_PRSTATUS ? "general" : "float");
    if (info->generic)
        buffer_printf(out, " generic=\"%s\"", info->generic);
    if (info->dwarf != DWARF_NONE)
        buffer_printf(out, " dwarf_regnum=\"%d\" ehframe_regnum=\"%d\"", info->dwarf, info->dwarf);
}

static void write_registers(struct buffer *out, const struct register_feature *feature, unsigned first_number,
                            enum dialect dialect)
{
    for (unsigned i = 0; i < feature->count; i++) {
        const struct register_info *info = &feature->registers[i];
        buffer_printf(out, "<reg name=\"%s\" bitsize=\"%u\"", info->name, info->bits);
        if (i == 0 || dialect == DIALECT_LLDB)
            buffer_printf(out, " regnum=\"%u\"", first_number + i);
        if (info->type)
            buffer_printf(out, " type=\"%s\"", info->type);
        if (info->group)
            buffer_printf(out, " group=\"%s\"", info->group);
        if (dialect == DIALECT_LLDB)
            write_lldb_attributes(out, info);
        buffer_add_string(out, "/>");
    }
}

/* Where gdb's register order interleaves features, the table has several entries of one name, and gdb wants them as
 * one element. lldb numbers registers as they come. Gives the entries that were written. */
static uint32_t write_feature(struct buffer *out, const struct target_cpu *cpu, size_t first, enum dialect dialect)
{
    const struct register_feature *features = cpu->arch->features;
    uint32_t written = 0;
    unsigned number = 0;
    buffer_printf(out, "<feature name=\"%s\">", features[first].name);
    FOR_EACH_BIT (index, cpu->features) {
        if (index == first || (dialect == DIALECT_GDB && strcmp(features[index].name, features[first].name) == 0)) {
            buffer_add_string(out, features[index].types ? features[index].types : "");
            write_registers(out, &features[index], number, dialect);
            written |= 1U << index;
        }
        number += features[index].count;
    }
    buffer_add_string(out, "</feature>");
    return written;
}

static void write_description(struct buffer *out, const struct target_cpu *cpu, enum dialect dialect)
{
    buffer_printf(out,
                  "<?xml version=\"1.0\"?><target version=\"1.0\"><architecture>%s</architecture>"
                  "<osabi>%s</osabi>",
                  cpu->arch->gdb_name, cpu->arch->linux_abi ? "GNU/Linux" : "none");
    /* For some CPUs gdb takes no register descriptions, and warns if it gets any. */
    bool describable = dialect == DIALECT_LLDB ||
                       strncmp(cpu->arch->features[0].name, gdb_feature_prefix, strlen(gdb_feature_prefix)) == 0;
    for (uint32_t left = describable ? cpu->features : 0; left;)
        left &= ~write_feature(out, cpu, (size_t)__builtin_ctz(left), dialect);
    if (dialect == DIALECT_LLDB && cpu->lldb_aliases)
        buffer_add_string(out, cpu->lldb_aliases);
    buffer_add_string(out, "</target>");
}

/* gdb copies the description into a trace file, whose lines it can read only if they are short. */
static void add_in_lines(struct buffer *out, const struct buffer *text)
{
    size_t line = 0;
    for (size_t i = 0; i < text->size; i++) {
        if (text->data[i] == '<' && i - line > LINE_LENGTH && text->data[i + 1] != '/') {
            buffer_add_char(out, '\n');
            line = i;
        }
        buffer_add_char(out, text->data[i]);
    }
    out->failed |= text->failed;
}

static bool make_description(struct request *request, struct rsp_scan annex, struct buffer *xml)
{
    rsp_scan_expect(&annex, "target.xml");
    if (!rsp_scan_done(&annex)) {
        reply_malformed(request);
        return false;
    }
    AUTO_BUFFER struct buffer text = {0};
    write_description(&text, &request->process->cpu, request->connection->dialect);
    add_in_lines(xml, &text);
    /* A gdb that was built without XML fetches the description all the same. Only on x86 does it give itself away. */
    struct client_features *features = &request->connection->features;
    features->read_description = !features->names_no_xml_cpu || !request->process->cpu.arch->gdb->announces_xml;
    return true;
}

static void read_description(struct request *request)
{
    transfer_reply_afresh(request, make_description);
}

const struct packet description_packets[] = {
    {"qXfer:features:read", read_description, NEEDS_PROCESS, false, "qXfer:features:read+"},
    {0},
};
