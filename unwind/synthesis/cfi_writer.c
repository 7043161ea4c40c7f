#include "unwind/synthesis/cfi_writer.h"

#include "arch/abi.h"
#include "base/sorted.h"
#include "unwind/synthesis/encode.h"
#include "unwind/tables/cfi.h"

#include <stdlib.h>

/* DWARF 5, sections 7.24 and 7.7.1. */
enum {
    CFA_ADVANCE = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
    CFA_SHORT_LIMIT = 0x40, /* of the operand inside those three */
    CFA_ADVANCE_1 = 0x02,
    CFA_ADVANCE_2 = 0x03,
    CFA_ADVANCE_4 = 0x04,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_DEFINE = 0x0c,
    CFA_DEFINE_OFFSET = 0x0e,
    CFA_DEFINE_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_SIGNED = 0x11,
    CFA_DEFINE_SIGNED = 0x12,
    CFA_VALUE_EXPRESSION = 0x16,
    CFA_NEGATE_SIGN_STATE = 0x2d, /* AArch64's */

    OP_DEREFERENCE = 0x06,
    OP_SIGNED_CONSTANT = 0x11,
    OP_PLUS = 0x22,
    OP_REGISTER_0 = 0x70,
    OP_REGISTER_LIMIT = 32,
    OP_ANY_REGISTER = 0x92,

    ALTERNATE_RETURN_COLUMN = 64, /* RISC-V's, whose pc has no number */
    POINTER_S32 = POINTER_SIGNED | 0x03,
};

struct writer {
    const struct unspool_arch *arch;
    struct cfi_output *output;
    struct buffer *out;
    uint64_t bias;
    size_t old_count;               /* of the index */
    int columns[REGISTER_LIMIT];    /* DWARF's numbers, or DWARF_NONE */
    size_t cies[REGISTER_LIMIT][2]; /* one more than the offset, by return column and whether for signals */
    struct buffer expression;

    /* The FDE that is open. */
    bool is_open;
    size_t offset;
    struct range covered;
    uint64_t location;
    unsigned returner; /* the register whose column holds the return address */
    struct row row;
};

static void put(struct writer *writer, unsigned byte)
{
    buffer_add_char(writer->out, (char)byte);
}

static void put_integer(struct writer *writer, uint64_t value, size_t size)
{
    encode_integer(writer->out, value, size, writer->arch->big_endian);
}

static int data_alignment(const struct writer *writer)
{
    return writer->arch->stack_grows_up ? 4 : -4;
}

static bool is_expression(struct rule rule)
{
    return rule.kind == RULE_VALUE_EXPRESSION || rule.kind == RULE_SAVED_EXPRESSION;
}

static bool is_writable(const struct writer *writer, struct rule rule)
{
    return rule.kind == RULE_UNDEFINED || is_expression(rule) || rule.base >= REGISTER_LIMIT ||
           writer->columns[rule.base] != DWARF_NONE;
}

static void add_constant(struct buffer *expression, int64_t value, bool is_added)
{
    if (is_added && value == 0)
        return;
    buffer_add_char(expression, OP_SIGNED_CONSTANT);
    encode_sleb(expression, value);
    if (is_added)
        buffer_add_char(expression, OP_PLUS);
}

/* The rule's address, or with `as_value`, what it yields. A register's expression starts with the CFA pushed. */
static void put_expression(struct writer *writer, const struct row *row, struct rule rule, bool as_value)
{
    struct buffer *expression = &writer->expression;
    buffer_truncate(expression, 0);
    if (is_expression(rule)) {
        buffer_add(expression, row->expressions + rule.offset, (size_t)rule.addend);
    } else if (rule.base >= REGISTER_LIMIT) {
        add_constant(expression, rule.offset, rule.base == BASE_CFA);
    } else {
        int column = writer->columns[rule.base];
        buffer_add_char(expression, (char)(column < OP_REGISTER_LIMIT ? OP_REGISTER_0 + column : OP_ANY_REGISTER));
        if (column >= OP_REGISTER_LIMIT)
            encode_uleb(expression, (uint64_t)column);
        encode_sleb(expression, rule.offset);
    }
    if (as_value && (rule.kind == RULE_SAVED || rule.kind == RULE_SAVED_EXPRESSION))
        buffer_add_char(expression, OP_DEREFERENCE);
    if (as_value && rule.kind == RULE_SAVED)
        add_constant(expression, rule.addend, true);
    encode_uleb(writer->out, expression->size);
    buffer_add(writer->out, buffer_string(expression), expression->size);
    writer->out->failed |= expression->failed;
}

static void put_cfa_expression(struct writer *writer, const struct row *row)
{
    put(writer, CFA_DEFINE_EXPRESSION);
    put_expression(writer, row, row->cfa, true);
}

static void put_cfa(struct writer *writer, const struct row *row, struct rule before)
{
    struct rule cfa = row->cfa;
    if (cfa.kind != RULE_VALUE || cfa.base >= REGISTER_LIMIT || (cfa.offset < 0 && cfa.offset % 4)) {
        put_cfa_expression(writer, row);
    } else if (cfa.offset < 0) {
        put(writer, CFA_DEFINE_SIGNED);
        encode_uleb(writer->out, (uint64_t)writer->columns[cfa.base]);
        encode_sleb(writer->out, cfa.offset / data_alignment(writer));
    } else {
        bool keeps_base = before.kind == RULE_VALUE && before.base == cfa.base && before.offset >= 0;
        put(writer, keeps_base ? CFA_DEFINE_OFFSET : CFA_DEFINE);
        if (!keeps_base)
            encode_uleb(writer->out, (uint64_t)writer->columns[cfa.base]);
        encode_uleb(writer->out, (uint64_t)cfa.offset);
    }
}

static void put_operation(struct writer *writer, unsigned operation, unsigned reg)
{
    put(writer, operation);
    encode_uleb(writer->out, (uint64_t)writer->columns[reg]);
}

static void put_offset(struct writer *writer, unsigned reg, int factored)
{
    if (writer->columns[reg] < CFA_SHORT_LIMIT && factored >= 0) {
        put(writer, CFA_OFFSET | (unsigned)writer->columns[reg]);
        encode_uleb(writer->out, (uint64_t)factored);
    } else {
        put_operation(writer, CFA_OFFSET_SIGNED, reg);
        encode_sleb(writer->out, factored);
    }
}

static void put_rule(struct writer *writer, const struct row *row, unsigned reg, struct rule rule)
{
    bool is_plain_save = rule.kind == RULE_SAVED && rule.addend == 0;
    if (is_plain_save)
        rule.offset -= arch_low_half_offset(writer->arch);
    if (rule.kind == RULE_UNDEFINED || !is_writable(writer, rule)) {
        put_operation(writer, CFA_UNDEFINED, reg);
    } else if (rule_equal(rule, rule_value(reg, 0))) {
        if (writer->columns[reg] < CFA_SHORT_LIMIT)
            put(writer, CFA_RESTORE | (unsigned)writer->columns[reg]);
        else
            put_operation(writer, CFA_SAME_VALUE, reg); /* lldb ignores DW_CFA_restore_extended */
    } else if (rule.kind == RULE_VALUE && rule.base < REGISTER_LIMIT && rule.offset == 0) {
        put_operation(writer, CFA_REGISTER, reg);
        encode_uleb(writer->out, (uint64_t)writer->columns[rule.base]);
    } else if (is_plain_save && rule.base == BASE_CFA && rule.offset % 4 == 0) {
        put_offset(writer, reg, rule.offset / data_alignment(writer));
    } else {
        bool is_address = is_plain_save || rule.kind == RULE_SAVED_EXPRESSION;
        put_operation(writer, is_address ? CFA_EXPRESSION : CFA_VALUE_EXPRESSION, reg);
        put_expression(writer, row, rule, !is_address);
    }
}

static bool differs(struct rule now, struct rule before)
{
    return is_expression(now) || !rule_equal(now, before);
}

/* The row at a function's first instruction, which each CIE states. */
static void begin_row(const struct writer *writer, struct row *row)
{
    int32_t pushed = arch_call_pushes(writer->arch);
    row_begin(row, rule_value(writer->arch->sp, pushed),
              pushed ? rule_saved(BASE_CFA, -pushed) : rule_value(writer->returner, 0), 0);
}

static void end_entry(struct writer *writer, size_t offset)
{
    while ((writer->out->size - offset) % writer->arch->address_size && !writer->out->failed)
        put(writer, 0);
    encode_patch(writer->out, offset, writer->out->size - offset - 4, 4, writer->arch->big_endian);
}

static size_t cie_for(struct writer *writer, bool is_signal)
{
    size_t *known = &writer->cies[writer->returner][is_signal];
    if (*known)
        return *known - 1;
    bool is_eh_frame = writer->output->is_eh_frame;
    size_t offset = writer->out->size;
    put_integer(writer, 0, 4);
    put_integer(writer, is_eh_frame ? 0 : UINT32_MAX, 4);
    put(writer, 1);
    buffer_printf(writer->out, "%s%s", is_eh_frame ? "zR" : is_signal ? "z" : "", is_signal ? "S" : "");
    put(writer, 0);
    /* A call's last byte can have a row of its own, so addresses are not factored. */
    encode_uleb(writer->out, 1);
    encode_sleb(writer->out, data_alignment(writer));
    put(writer, (unsigned)writer->columns[writer->returner]);
    if (is_eh_frame || is_signal)
        put(writer, is_eh_frame);
    if (is_eh_frame)
        put(writer, POINTER_PC_RELATIVE | POINTER_S32);
    put_cfa(writer, &writer->row, rule_undefined());
    if (arch_call_pushes(writer->arch))
        put_rule(writer, &writer->row, writer->returner, writer->row.return_address);
    end_entry(writer, offset);
    *known = offset + 1;
    return offset;
}

/* Millicode returns through a register of its own, and leaves the usual one to its caller. */
static unsigned returner_of(const struct writer *writer, const struct row *row)
{
    const struct unspool_arch *arch = writer->arch;
    struct rule place = row->return_address;
    if (arch->link == REGISTER_NONE || (row->flags & ROW_SIGNAL_FRAME))
        return arch->pc;
    bool is_in_scratch = place.kind == RULE_VALUE && place.base < REGISTER_LIMIT && place.offset == 0 &&
                         !(arch->preserved & BIT(place.base));
    return is_in_scratch ? place.base : arch->link;
}

static size_t pointer_size(const struct writer *writer)
{
    return writer->output->is_eh_frame ? 4 : writer->arch->address_size;
}

static void close_fde(struct writer *writer)
{
    if (!writer->is_open)
        return;
    writer->is_open = false;
    encode_patch(writer->out, writer->offset + 8 + pointer_size(writer), writer->covered.end - writer->covered.start,
                 pointer_size(writer), writer->arch->big_endian);
    end_entry(writer, writer->offset);
}

static void open_fde(struct writer *writer, uint64_t start, const struct row *row)
{
    struct cfi_output *output = writer->output;
    bool is_signal = row->flags & ROW_SIGNAL_FRAME;
    writer->returner = returner_of(writer, row);
    begin_row(writer, &writer->row);
    size_t cie = cie_for(writer, is_signal);
    writer->is_open = true;
    writer->offset = writer->out->size;
    writer->covered.start = writer->location = start;
    start = arch_wrap(writer->arch, start - writer->bias);
    put_integer(writer, 0, 4);
    put_integer(writer, output->is_eh_frame ? writer->offset + 4 - cie : cie, 4);
    put_integer(writer, output->is_eh_frame ? start - (output->address + writer->out->size) : start,
                pointer_size(writer));
    put_integer(writer, 0, pointer_size(writer));
    if (output->is_eh_frame || is_signal)
        put(writer, 0);
    if (output->is_eh_frame)
        writer->out->failed |= !ARRAY_ADD(&output->index, (struct fde_place){start, writer->offset});
}

static void advance(struct writer *writer, uint64_t address)
{
    uint64_t step = address - writer->location;
    size_t size = step > UINT16_MAX ? 4 : step > UINT8_MAX ? 2 : 1;
    if (step >= CFA_SHORT_LIMIT) {
        put(writer, size == 4 ? CFA_ADVANCE_4 : size == 2 ? CFA_ADVANCE_2 : CFA_ADVANCE_1);
        put_integer(writer, step, size);
    } else if (step) {
        put(writer, CFA_ADVANCE | (unsigned)step);
    }
    writer->location = address;
}

/* A row that was found by running on to a return knows nothing of signing. A debugger only strips a signature, which
 * does no harm where there is none, but a runtime checks it. */
static unsigned sign_state(const struct writer *writer, const struct row *row)
{
    bool is_assumed = !writer->output->is_eh_frame && writer->arch->elf_abi->sign_state_column;
    return is_assumed ? ROW_SIGNED_RETURN : row->flags & ROW_SIGNED_RETURN;
}

static void put_changes(struct writer *writer, const struct row *row)
{
    const struct row *before = &writer->row;
    if (differs(row->cfa, before->cfa) && row->cfa.kind != RULE_UNDEFINED)
        put_cfa(writer, row, before->cfa);
    if (differs(row->return_address, before->return_address))
        put_rule(writer, row, writer->returner, row->return_address);
    FOR_EACH_BIT (reg, (row->described | before->described) & ~BIT(writer->returner)) {
        struct rule rule = row_rule_for(row, (unsigned)reg);
        if (writer->columns[reg] != DWARF_NONE && differs(rule, row_rule_for(before, (unsigned)reg)))
            put_rule(writer, row, (unsigned)reg, rule);
    }
    if (sign_state(writer, row) != before->flags)
        put(writer, CFA_NEGATE_SIGN_STATE);
    writer->row = *row;
    writer->row.flags = (uint16_t)sign_state(writer, row);
}

/* Except on x86, lldb prefers its own emulation of the innermost frame to a table, unless the table's first row differs
 * from the ABI's. The same CFA, spelt as an expression, counts as different. */
static void mark_as_unusual(struct writer *writer, const struct row *row)
{
    put_cfa_expression(writer, row);
    writer->row.cfa = rule_undefined();
}

static void take_row(void *context, struct range bytes, const struct row *row, bool begins)
{
    struct writer *writer = context;
    if (begins || bytes.start != writer->covered.end)
        close_fde(writer);
    bool needs_key = writer->output->is_eh_frame && (row->flags & ROW_SECOND_KEY);
    if (needs_key || !is_writable(writer, row->cfa) || !is_writable(writer, row->return_address) ||
        (unsigned)writer->columns[returner_of(writer, row)] > UINT8_MAX)
        return;
    bool is_first = !writer->is_open;
    if (is_first)
        open_fde(writer, bytes.start, row);
    advance(writer, bytes.start);
    put_changes(writer, row);
    if (is_first && !arch_call_pushes(writer->arch) && row->cfa.kind == RULE_VALUE)
        mark_as_unusual(writer, row);
    writer->covered.end = bytes.end;
}

static bool is_unindexed(void *context, uint64_t start)
{
    const struct writer *writer = context;
    const struct fde_place *index = writer->output->index.items;
    size_t count = count_up_to_key(index, writer->old_count, sizeof *index, start - writer->bias);
    return count == 0 || index[count - 1].start != start - writer->bias;
}

enum status cfi_write(const struct synthesis *synthesis, struct cfi_output *output)
{
    struct writer writer = {.arch = synthesis->arch,
                            .output = output,
                            .out = &output->bytes,
                            .bias = output->is_loaded ? 0 : synthesis->bias};
    for (unsigned reg = 0; reg < REGISTER_LIMIT; reg++) {
        const struct register_info *info = arch_register_by_number(synthesis->arch, reg);
        writer.columns[reg] = info ? info->dwarf : DWARF_NONE;
    }
    if (synthesis->given && writer.columns[synthesis->arch->pc] == DWARF_NONE)
        writer.columns[synthesis->arch->pc] = ALTERNATE_RETURN_COLUMN;
    writer.old_count = output->index.count;
    synthesis_list_rows(synthesis, (struct row_sink){take_row, output->is_complete ? is_unindexed : NULL, &writer});
    close_fde(&writer);
    buffer_free(&writer.expression);
    return output->bytes.failed ? STATUS_NO_MEMORY : STATUS_OK;
}

void cfi_output_free(struct cfi_output *output)
{
    buffer_free(&output->bytes);
    free(output->index.items);
}
