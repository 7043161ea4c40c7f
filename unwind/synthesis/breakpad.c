/* Breakpad's symbol file, as that project's symbol_files.md describes. Addresses count from the first segment. */
#include "base/cleanup.h"
#include "base/text.h"
#include "unwind/elf/elf_bytes.h"
#include "unwind/synthesis/cfi_writer.h"
#include "unwind/synthesis/formats.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/names.h>

enum {
    ID_SIZE = 16,
    HASHED_TEXT_SIZE = 4096,
};

static const char *const mips_names[32] = {"zero", "at", "v0", "v1", "a0", "a1", "a2", "a3", "t0", "t1", "t2",
                                           "t3",   "t4", "t5", "t6", "t7", "s0", "s1", "s2", "s3", "s4", "s5",
                                           "s6",   "s7", "t8", "t9", "k0", "k1", "gp", "sp", "fp", "ra"};
static const char *const riscv_names[32] = {[8] = "s0"};

/* Breakpad's words, where they are not ours and gdb's. */
static const struct dialect {
    const char *arch;
    const char *name;
    const char *prefix;
    const char *const *registers; /* by DWARF number */
} dialects[] = {
    {"x86_64", "x86_64", "$", NULL},         {"i386", "x86", "$", NULL},
    {"aarch64", "arm64", "", NULL},          {"mips", "mips", "$", mips_names},
    {"mipsel", "mips", "$", mips_names},     {"mips64", "mips64", "$", mips_names},
    {"mips64el", "mips64", "$", mips_names}, {"mipsn32", "mips", "$", mips_names},
    {"mipsn32el", "mips", "$", mips_names},  {"ppc64le", "ppc64", "", NULL},
    {"riscv32", "riscv", "", riscv_names},   {"riscv64", "riscv64", "", riscv_names},
};

struct writer {
    const struct synthesis *synthesis;
    struct dialect dialect;
    uint64_t base;
    struct buffer *out;
    struct buffer record; /* what follows the address and size of the record that is open */
    struct range covered;
    struct row row;
};

static struct dialect dialect_of(const struct unspool_arch *arch)
{
    for (size_t i = 0; i < COUNT_OF(dialects); i++)
        if (strcmp(dialects[i].arch, arch->name) == 0)
            return dialects[i];
    return (struct dialect){arch->name, arch->name, "", NULL};
}

/* A build id is read as a little-endian GUID. A file with none is known by the start of its text. */
static void put_module(struct writer *writer, const char *name)
{
    static const uint8_t order[ID_SIZE] = {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15};
    const struct synthesis *synthesis = writer->synthesis;
    uint8_t id[ID_SIZE] = {0};
    struct span build_id = image_build_id(synthesis->image), text = {0};
    const struct image_section *section = image_section_named(synthesis->image, ".text");
    if (build_id.size)
        memcpy(id, build_id.data, MIN(build_id.size, sizeof id));
    else if (section)
        text = module_file_bytes(synthesis->module, section->address + synthesis->bias, HASHED_TEXT_SIZE);
    for (size_t i = 0; i < MIN(text.size, (size_t)HASHED_TEXT_SIZE) && i - i % ID_SIZE < section->size; i++)
        id[i % ID_SIZE] ^= text.data[i];
    buffer_printf(writer->out, "MODULE Linux %s ", writer->dialect.name);
    for (size_t i = 0; i < ID_SIZE; i++)
        buffer_printf(writer->out, "%02X", id[order[i]]);
    buffer_add_string(writer->out, "0 ");
    text_escape_terminal(writer->out, name);
    buffer_add_string(writer->out, build_id.size ? "\nINFO CODE_ID " : "");
    for (size_t i = 0; i < build_id.size; i++)
        buffer_printf(writer->out, "%02X", build_id.data[i]);
    buffer_add_char(writer->out, '\n');
}

static void put_function(struct writer *writer, uint64_t start, uint64_t size, const char *name)
{
    AUTO_FREE char *readable = unspool_demangle(name);
    if (size)
        buffer_printf(writer->out, "FUNC %" PRIx64 " %" PRIx64 " 0 ", start - writer->base, size);
    else
        buffer_printf(writer->out, "PUBLIC %" PRIx64 " 0 ", start - writer->base);
    text_escape_terminal(writer->out, readable ? readable : name);
    buffer_add_char(writer->out, '\n');
}

static void put_functions(struct writer *writer, bool sized)
{
    const struct synthesis *synthesis = writer->synthesis;
    struct module_function symbol;
    uint64_t next;
    for (uint64_t address = 0; address != UINT64_MAX; address = next)
        if (module_function_before(synthesis->module, address, &symbol, &next) && symbol.name[0] &&
            (symbol.size != 0) == sized)
            put_function(writer, arch_code_pointer(synthesis->arch, symbol.pointer, 0).address, symbol.size,
                         symbol.name);
    for (size_t i = 0; sized && i < synthesis->discoveries.count; i++) {
        const struct discovery *discovery = &synthesis->discoveries.items[i];
        char name[DISCOVERED_NAME_SIZE];
        discovery_name(synthesis, discovery, name);
        put_function(writer, discovery->range.start, discovery->range.end - discovery->range.start, name);
    }
}

static void put_register(struct writer *writer, unsigned reg)
{
    const struct register_info *info = arch_register_by_number(writer->synthesis->arch, reg);
    const char *const *names = writer->dialect.registers;
    const char *name = names && info->dwarf >= 0 && info->dwarf < 32 ? names[info->dwarf] : NULL;
    buffer_printf(&writer->record, " %s%s", writer->dialect.prefix, name ? name : info->name);
}

static bool is_plain(struct rule rule)
{
    return rule.kind == RULE_VALUE || rule.kind == RULE_SAVED;
}

/* A postfix expression. A return address of zero ends a stack. */
static void put_rule(struct writer *writer, struct rule rule, bool is_cfa)
{
    struct buffer *record = &writer->record;
    if (!is_plain(rule) || rule.base == REGISTER_NONE)
        buffer_add_string(record, " 0");
    else if (rule.base == BASE_CFA)
        buffer_add_string(record, " .cfa");
    else
        put_register(writer, rule.base);
    if (rule.offset || is_cfa)
        buffer_printf(record, " %d +", rule.offset);
    if (rule.kind == RULE_SAVED)
        buffer_add_string(record, " ^");
    if (rule.kind == RULE_SAVED && rule.addend)
        buffer_printf(record, " %d +", rule.addend);
}

static void close_record(struct writer *writer)
{
    if (writer->record.size)
        buffer_printf(writer->out, "STACK CFI INIT %" PRIx64 " %" PRIx64 "%s\n", writer->covered.start - writer->base,
                      writer->covered.end - writer->covered.start, buffer_string(&writer->record));
    writer->out->failed |= writer->record.failed;
    buffer_truncate(&writer->record, 0);
}

/* The format has no word for a register that is lost, so such a one is said to keep its value. */
static struct rule plain_rule(const struct row *row, unsigned reg)
{
    return is_plain(row_rule_for(row, reg)) ? row_rule_for(row, reg) : rule_value(reg, 0);
}

static void put_changes(struct writer *writer, const struct row *row, bool is_first)
{
    const struct row *before = &writer->row;
    if (is_first || !rule_equal(row->cfa, before->cfa)) {
        buffer_add_string(&writer->record, " .cfa:");
        put_rule(writer, is_plain(row->cfa) ? row->cfa : rule_value(writer->synthesis->arch->sp, 0), true);
    }
    if (is_first || !rule_equal(row->return_address, before->return_address)) {
        buffer_add_string(&writer->record, " .ra:");
        put_rule(writer, row->return_address, false);
    }
    FOR_EACH_BIT (reg, row->described | before->described) {
        if (rule_equal(plain_rule(row, (unsigned)reg), plain_rule(before, (unsigned)reg)))
            continue;
        put_register(writer, (unsigned)reg);
        buffer_add_char(&writer->record, ':');
        put_rule(writer, plain_rule(row, (unsigned)reg), false);
    }
}

static void take_row(void *context, struct range bytes, const struct row *row, bool begins)
{
    struct writer *writer = context;
    if (begins || bytes.start != writer->covered.end)
        close_record(writer);
    if (row->return_address.kind != RULE_UNDEFINED && !(is_plain(row->cfa) && is_plain(row->return_address)))
        return;
    size_t size = writer->record.size;
    if (size == 0) {
        writer->covered.start = bytes.start;
        writer->row.described = 0;
    } else {
        buffer_printf(&writer->record, "\nSTACK CFI %" PRIx64, bytes.start - writer->base);
    }
    size_t heading_end = writer->record.size;
    put_changes(writer, row, size == 0);
    if (writer->record.size == heading_end)
        buffer_truncate(&writer->record, size);
    writer->row = *row;
    writer->covered.end = bytes.end;
}

static bool wants_all(void *context, uint64_t start)
{
    (void)context, (void)start;
    return true;
}

enum status write_breakpad(const struct synthesis *synthesis, const char *name, struct buffer *out)
{
    struct elf_headers headers;
    elf_headers_of_image(synthesis->image, &headers);
    struct writer writer = {synthesis, dialect_of(synthesis->arch),
                            elf_headers_extent(&headers).start + synthesis->bias, .out = out};
    put_module(&writer, name);
    put_functions(&writer, true);
    put_functions(&writer, false);
    synthesis_list_rows(synthesis, (struct row_sink){take_row, wants_all, &writer});
    close_record(&writer);
    buffer_free(&writer.record);
    return out->failed ? STATUS_NO_MEMORY : STATUS_OK;
}
