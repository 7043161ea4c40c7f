/* The interpreter of call frame instructions. */
#include "arch/abi.h"
#include "unwind/tables/cfi.h"

#include <string.h>

enum action {
    ACTION_INVALID,
    ACTION_NOTHING,
    ACTION_ADVANCE,
    ACTION_SET_LOCATION,
    ACTION_SAVED,
    ACTION_VALUE,
    ACTION_IN_REGISTER,
    ACTION_SAME,
    ACTION_UNDEFINED,
    ACTION_SAVED_EXPRESSION,
    ACTION_VALUE_EXPRESSION,
    ACTION_RESTORE,
    ACTION_CFA,
    ACTION_CFA_REGISTER,
    ACTION_CFA_OFFSET,
    ACTION_CFA_EXPRESSION,
    ACTION_REMEMBER_STATE,
    ACTION_RESTORE_STATE,
    ACTION_NEGATE_SIGNED,
};

/* 1 to 8 stand for an integer of that size. */
enum operand {
    OPERAND_NONE,
    OPERAND_IN_OPCODE = 9,
    OPERAND_ULEB,
    OPERAND_FACTORED,
    OPERAND_SIGNED_FACTORED,
    OPERAND_NEGATED_FACTORED,
    OPERAND_POINTER,
    OPERAND_BLOCK,
};

struct opcode {
    uint8_t action;
    uint8_t column; /* enum operand */
    uint8_t value;  /* enum operand */
};

/* By the top two bits. */
static const struct opcode primary_opcodes[] = {
    [1] = {ACTION_ADVANCE, OPERAND_NONE, OPERAND_IN_OPCODE},   /* advance_loc */
    [2] = {ACTION_SAVED, OPERAND_IN_OPCODE, OPERAND_FACTORED}, /* offset */
    [3] = {ACTION_RESTORE, OPERAND_IN_OPCODE, OPERAND_NONE},   /* restore */
};

static const struct opcode extended_opcodes[64] = {
    [0x00] = {ACTION_NOTHING, OPERAND_NONE, OPERAND_NONE},               /* nop */
    [0x01] = {ACTION_SET_LOCATION, OPERAND_NONE, OPERAND_POINTER},       /* set_loc */
    [0x02] = {ACTION_ADVANCE, OPERAND_NONE, 1},                          /* advance_loc1 */
    [0x03] = {ACTION_ADVANCE, OPERAND_NONE, 2},                          /* advance_loc2 */
    [0x04] = {ACTION_ADVANCE, OPERAND_NONE, 4},                          /* advance_loc4 */
    [0x05] = {ACTION_SAVED, OPERAND_ULEB, OPERAND_FACTORED},             /* offset_extended */
    [0x06] = {ACTION_RESTORE, OPERAND_ULEB, OPERAND_NONE},               /* restore_extended */
    [0x07] = {ACTION_UNDEFINED, OPERAND_ULEB, OPERAND_NONE},             /* undefined */
    [0x08] = {ACTION_SAME, OPERAND_ULEB, OPERAND_NONE},                  /* same_value */
    [0x09] = {ACTION_IN_REGISTER, OPERAND_ULEB, OPERAND_ULEB},           /* register */
    [0x0a] = {ACTION_REMEMBER_STATE, OPERAND_NONE, OPERAND_NONE},        /* remember_state */
    [0x0b] = {ACTION_RESTORE_STATE, OPERAND_NONE, OPERAND_NONE},         /* restore_state */
    [0x0c] = {ACTION_CFA, OPERAND_ULEB, OPERAND_ULEB},                   /* def_cfa */
    [0x0d] = {ACTION_CFA_REGISTER, OPERAND_ULEB, OPERAND_NONE},          /* def_cfa_register */
    [0x0e] = {ACTION_CFA_OFFSET, OPERAND_NONE, OPERAND_ULEB},            /* def_cfa_offset */
    [0x0f] = {ACTION_CFA_EXPRESSION, OPERAND_NONE, OPERAND_BLOCK},       /* def_cfa_expression */
    [0x10] = {ACTION_SAVED_EXPRESSION, OPERAND_ULEB, OPERAND_BLOCK},     /* expression */
    [0x11] = {ACTION_SAVED, OPERAND_ULEB, OPERAND_SIGNED_FACTORED},      /* offset_extended_sf */
    [0x12] = {ACTION_CFA, OPERAND_ULEB, OPERAND_SIGNED_FACTORED},        /* def_cfa_sf */
    [0x13] = {ACTION_CFA_OFFSET, OPERAND_NONE, OPERAND_SIGNED_FACTORED}, /* def_cfa_offset_sf */
    [0x14] = {ACTION_VALUE, OPERAND_ULEB, OPERAND_FACTORED},             /* val_offset */
    [0x15] = {ACTION_VALUE, OPERAND_ULEB, OPERAND_SIGNED_FACTORED},      /* val_offset_sf */
    [0x16] = {ACTION_VALUE_EXPRESSION, OPERAND_ULEB, OPERAND_BLOCK},     /* val_expression */
    [0x1d] = {ACTION_ADVANCE, OPERAND_NONE, 8},                          /* MIPS_advance_loc8 */
    [0x2c] = {ACTION_NEGATE_SIGNED, OPERAND_NONE, OPERAND_NONE},         /* AARCH64_negate_ra_state_with_pc */
    [0x2d] = {ACTION_NEGATE_SIGNED, OPERAND_NONE, OPERAND_NONE},         /* AARCH64_negate_ra_state */
    [0x2e] = {ACTION_NOTHING, OPERAND_NONE, OPERAND_ULEB},               /* GNU_args_size */
    [0x2f] = {ACTION_SAVED, OPERAND_ULEB, OPERAND_NEGATED_FACTORED},     /* GNU_negative_offset_extended */
};

enum {
    SLOT_RETURN = REGISTER_LIMIT, /* the return-address column is kept apart from the register that it may name */
    SLOT_COUNT,
    RULE_UNUSABLE = 0xff, /* well formed, but it names a register that we do not track, or does not fit a rule */
    DW_OP_LIT0 = 0x30,
};

/* An expression's rule gives its place in the CIE's instructions (`base` 1) or the FDE's (`base` 0). */
struct state {
    struct rule cfa;
    struct rule cfa_expression; /* overrides `cfa`, which a later def_cfa_register brings back */
    uint64_t described;
    bool is_signed;
    struct rule rules[SLOT_COUNT];
};

struct machine {
    const struct table_query *query;
    const struct fde *fde;
    struct range locations; /* of the current row */
    bool in_cie;
    bool arrived;
    struct state state;
    struct state initial;
    unsigned depth;
    struct state *remembered[CFI_STATE_LIMIT];
};

struct decoded {
    enum action action;
    uint64_t column;
    uint64_t value;
    size_t block_offset;
};

static uint64_t read_operand(const struct cie *cie, struct cfi_bytes *bytes, unsigned operand, unsigned opcode)
{
    switch (operand) {
    case OPERAND_IN_OPCODE:
        return opcode & 0x3f;
    case OPERAND_ULEB:
    case OPERAND_BLOCK:
        return cursor_uleb(&bytes->cursor);
    case OPERAND_FACTORED:
        return cursor_uleb(&bytes->cursor) * (uint64_t)cie->data_alignment;
    case OPERAND_SIGNED_FACTORED:
        return (uint64_t)cursor_sleb(&bytes->cursor) * (uint64_t)cie->data_alignment;
    case OPERAND_NEGATED_FACTORED:
        return -(cursor_uleb(&bytes->cursor) * (uint64_t)cie->data_alignment);
    case OPERAND_POINTER:
        return cfi_read_pointer(bytes, cie->pointer_encoding);
    default:
        return cursor_unsigned(&bytes->cursor, operand);
    }
}

static struct decoded decode(const struct cie *cie, struct cfi_bytes *bytes)
{
    unsigned byte = cursor_u8(&bytes->cursor);
    struct opcode opcode = byte >> 6 ? primary_opcodes[byte >> 6] : extended_opcodes[byte];
    struct decoded decoded = {.action = opcode.action};
    decoded.column = read_operand(cie, bytes, opcode.column, byte);
    decoded.value = read_operand(cie, bytes, opcode.value, byte);
    decoded.block_offset = bytes->cursor.offset;
    if (opcode.value == OPERAND_BLOCK)
        cursor_take(&bytes->cursor, decoded.value);
    if (bytes->cursor.failed)
        decoded.action = ACTION_INVALID;
    return decoded;
}

/* A return-address column that is no register of ours, such as old PowerPC's 108, stands for the link register. */
static unsigned register_of(const struct machine *machine, uint64_t column)
{
    const struct unspool_arch *arch = machine->query->arch;
    unsigned number = arch_register_from_dwarf(arch, column);
    bool stands_for_link = column == machine->fde->cie.return_column && !machine->fde->cie.is_signal_frame;
    return number == REGISTER_NONE && stands_for_link ? arch->link : number;
}

static unsigned slot_of(const struct machine *machine, uint64_t column)
{
    return column == machine->fde->cie.return_column ? SLOT_RETURN
                                                     : arch_register_from_dwarf(machine->query->arch, column);
}

static struct rule offset_rule(const struct machine *machine, enum rule_kind kind, unsigned base, uint64_t value)
{
    int64_t offset = sign_extend(value, machine->query->arch->address_size * 8U);
    bool usable = base != REGISTER_NONE && offset == (int32_t)offset;
    return (struct rule){
        .kind = usable ? (uint8_t)kind : RULE_UNUSABLE, .base = (uint8_t)base, .offset = (int32_t)offset};
}

static struct rule expression_rule(const struct machine *machine, enum rule_kind kind, const struct decoded *decoded)
{
    bool usable = decoded->value <= ROW_EXPRESSION_BYTES && decoded->block_offset <= INT32_MAX;
    return (struct rule){.kind = usable ? (uint8_t)kind : RULE_UNUSABLE,
                         .base = machine->in_cie,
                         .addend = (int16_t)decoded->value,
                         .offset = (int32_t)decoded->block_offset};
}

static struct span expression_of(const struct machine *machine, struct rule rule)
{
    const struct cfi_bytes *bytes = rule.base ? &machine->fde->cie.instructions : &machine->fde->instructions;
    return (struct span){bytes->cursor.data + rule.offset, (size_t)rule.addend};
}

static struct rule rule_for(const struct machine *machine, const struct decoded *decoded)
{
    switch (decoded->action) {
    case ACTION_SAVED:
        return offset_rule(machine, RULE_SAVED, BASE_CFA,
                           decoded->value + (uint64_t)arch_low_half_offset(machine->query->arch));
    case ACTION_VALUE:
        return offset_rule(machine, RULE_VALUE, BASE_CFA, decoded->value);
    case ACTION_IN_REGISTER:
        return offset_rule(machine, RULE_VALUE, register_of(machine, decoded->value), 0);
    case ACTION_SAME:
        return offset_rule(machine, RULE_VALUE, register_of(machine, decoded->column), 0);
    case ACTION_SAVED_EXPRESSION:
        return expression_rule(machine, RULE_SAVED_EXPRESSION, decoded);
    case ACTION_VALUE_EXPRESSION:
        return expression_rule(machine, RULE_VALUE_EXPRESSION, decoded);
    default:
        return rule_undefined();
    }
}

static void set_rule(struct machine *machine, const struct decoded *decoded)
{
    struct state *state = &machine->state;
    unsigned slot = slot_of(machine, decoded->column);
    struct rule rule = rule_for(machine, decoded);
    unsigned sign_state = machine->query->arch->elf_abi->sign_state_column;
    if (sign_state && decoded->column == sign_state && rule.kind == RULE_VALUE_EXPRESSION)
        state->is_signed = rule.addend != 1 || expression_of(machine, rule).data[0] != DW_OP_LIT0;
    /* Some compilers list SP among the registers that keep their value, and mean the usual rule by it. */
    if (slot == REGISTER_NONE || (slot == machine->query->arch->sp && decoded->action == ACTION_SAME))
        return;
    state->described |= BIT(slot);
    state->rules[slot] = rule;
    if (decoded->action == ACTION_RESTORE) {
        state->rules[slot] = machine->initial.rules[slot];
        state->described &= machine->initial.described | ~BIT(slot);
    }
}

static void set_cfa(struct machine *machine, const struct decoded *decoded)
{
    struct state *state = &machine->state;
    if (decoded->action == ACTION_CFA_EXPRESSION) {
        state->cfa_expression = expression_rule(machine, RULE_VALUE_EXPRESSION, decoded);
        return;
    }
    unsigned base = decoded->action == ACTION_CFA_OFFSET ? state->cfa.base : register_of(machine, decoded->column);
    if (decoded->action == ACTION_CFA_REGISTER && state->cfa.kind == RULE_UNUSABLE && state->cfa.base != REGISTER_NONE)
        state->cfa.base = (uint8_t)base; /* it was the offset that did not fit */
    else
        state->cfa = offset_rule(machine, RULE_VALUE, base,
                                 decoded->action == ACTION_CFA_REGISTER ? (uint64_t)state->cfa.offset : decoded->value);
    if (decoded->action != ACTION_CFA_OFFSET)
        state->cfa_expression.kind = RULE_UNDEFINED;
}

static enum status move_to(struct machine *machine, uint64_t location)
{
    if (location < machine->locations.start)
        return STATUS_CORRUPT;
    machine->arrived = location > machine->query->address;
    if (machine->arrived)
        machine->locations.end = MIN(location, machine->locations.end);
    else
        machine->locations.start = location;
    return STATUS_OK;
}

static enum status remember(struct machine *machine)
{
    if (machine->depth == CFI_STATE_LIMIT)
        return STATUS_OVER_BUDGET;
    struct state **saved = &machine->remembered[machine->depth++];
    if (!*saved && !(*saved = ARENA_NEW(machine->query->scratch, struct state, 1)))
        return STATUS_OVER_BUDGET;
    **saved = machine->state;
    return STATUS_OK;
}

static enum status perform(struct machine *machine, const struct decoded *decoded)
{
    switch (decoded->action) {
    case ACTION_INVALID:
        return STATUS_CORRUPT;
    case ACTION_NOTHING:
        return STATUS_OK;
    case ACTION_ADVANCE:
        return move_to(machine, machine->locations.start + decoded->value * machine->fde->cie.code_alignment);
    case ACTION_SET_LOCATION:
        return move_to(machine, decoded->value);
    case ACTION_REMEMBER_STATE:
        return remember(machine);
    case ACTION_RESTORE_STATE:
        if (machine->depth == 0)
            return STATUS_CORRUPT;
        machine->state = *machine->remembered[--machine->depth];
        return STATUS_OK;
    case ACTION_NEGATE_SIGNED:
        machine->state.is_signed = !machine->state.is_signed;
        return machine->query->arch->elf_abi->sign_state_column ? STATUS_OK : STATUS_UNSUPPORTED;
    case ACTION_CFA:
    case ACTION_CFA_REGISTER:
    case ACTION_CFA_OFFSET:
    case ACTION_CFA_EXPRESSION:
        set_cfa(machine, decoded);
        return STATUS_OK;
    default:
        set_rule(machine, decoded);
        return STATUS_OK;
    }
}

static enum status run(struct machine *machine, struct cfi_bytes bytes)
{
    while (!machine->arrived && cursor_left(&bytes.cursor) > 0) {
        struct decoded decoded = decode(&machine->fde->cie, &bytes);
        TRY(perform(machine, &decoded));
    }
    return STATUS_OK;
}

/* Makes a rule independent of the entry's bytes: a plain one if it can be, or else with its expression in the row. */
static struct rule export_rule(const struct machine *machine, struct rule rule, struct row *row)
{
    if (rule.kind != RULE_VALUE_EXPRESSION && rule.kind != RULE_SAVED_EXPRESSION)
        return rule;
    struct span expression = expression_of(machine, rule);
    struct rule plain;
    uint32_t low_half = (uint32_t)arch_low_half_offset(machine->query->arch);
    if (cfi_simplify(machine->query->arch, expression, &plain)) {
        if (rule.kind == RULE_VALUE_EXPRESSION)
            return plain;
        if (plain.kind == RULE_VALUE)
            return rule_saved(plain.base, (int32_t)((uint32_t)plain.offset + low_half));
    }
    if ((rule.kind == RULE_SAVED_EXPRESSION && low_half) ||
        expression.size > sizeof row->expressions - row->expression_size)
        return (struct rule){.kind = RULE_UNUSABLE};
    memcpy(row->expressions + row->expression_size, expression.data, expression.size);
    rule.base = REGISTER_NONE;
    rule.offset = row->expression_size;
    row->expression_size = (uint16_t)(row->expression_size + expression.size);
    return rule;
}

static enum status export_row(const struct machine *machine, struct row *row)
{
    const struct unspool_arch *arch = machine->query->arch;
    const struct state *state = &machine->state;
    bool is_signal_frame = machine->fde->cie.is_signal_frame;
    unsigned holder = register_of(machine, machine->fde->cie.return_column);
    row_begin(row, state->cfa_expression.kind != RULE_UNDEFINED ? state->cfa_expression : state->cfa,
              offset_rule(machine, RULE_VALUE, holder == arch->pc ? REGISTER_NONE : holder, 0),
              (is_signal_frame ? ROW_SIGNAL_FRAME : 0) | (state->is_signed ? ROW_SIGNED_RETURN : 0));
    row->cfa = export_rule(machine, row->cfa, row);
    if (state->described & BIT(SLOT_RETURN))
        row->return_address = export_rule(machine, state->rules[SLOT_RETURN], row);
    if (row->cfa.kind == RULE_UNDEFINED || row->cfa.kind == RULE_UNUSABLE || row->return_address.kind == RULE_UNUSABLE)
        return STATUS_UNSUPPORTED;

    FOR_EACH_BIT (reg, state->described & ~BIT(SLOT_RETURN)) {
        struct rule rule = export_rule(machine, state->rules[reg], row);
        row_set(row, (unsigned)reg, rule.kind == RULE_UNUSABLE ? rule_undefined() : rule);
    }
    /* A helper that returns through another register leaves its caller's link register alone. */
    if (!is_signal_frame && arch->link != REGISTER_NONE && holder != arch->link && !(row->described & BIT(arch->link)))
        row_set(row, arch->link, rule_value(arch->link, 0));
    return STATUS_OK;
}

enum status cfi_run(const struct table_query *query, const struct fde *fde, struct row *row,
                    struct table_extent *extent)
{
    struct machine *machine = ARENA_NEW(query->scratch, struct machine, 1);
    if (!machine)
        return STATUS_OVER_BUDGET;
    *machine = (struct machine){
        .query = query, .fde = fde, .locations = fde->function, .in_cie = true, .state.cfa.base = REGISTER_NONE};
    TRY(run(machine, fde->cie.instructions));
    machine->initial = machine->state;
    machine->in_cie = false;
    TRY(run(machine, fde->instructions));
    *extent = (struct table_extent){.row = machine->locations, .function = fde->function};
    return export_row(machine, row);
}
