/* ARM's exception index (.ARM.exidx and .ARM.extab), as the Exception Handling ABI defines it. */
#include "arch/arm/arm.h"
#include "base/cursor.h"
#include "unwind/tables/tables.h"

enum {
    ENTRY_SIZE = 8,
    CANNOT_UNWIND = 1,
    OPCODE_LIMIT = 3 + 4 * 255, /* an entry counts its further words in one byte */
    FINISH = 0xb0,
    FRAME_SIZE_LIMIT = 1 << 30,
};

#define COMPACT_MODEL 0x80000000U

/* The opcodes move a virtual stack pointer, which is `base` + `offset`. Once SP itself was popped, it is the word
 * there, and nothing more can be described. */
struct unwinding {
    struct cursor opcodes;
    struct row *row;
    unsigned base;
    int64_t offset;
    bool popped_sp;
};

static bool read_word(const struct table_query *query, uint64_t address, uint32_t *word)
{
    struct span bytes = module_constant_bytes(query->module, address, 4);
    uint64_t value = 0;
    if (bytes.size >= 4)
        value = bytes_load(bytes.data, 4, query->arch->big_endian);
    else if (!memory_read_integer(query->memory, query->arch, address, 4, &value))
        return false;
    *word = (uint32_t)value;
    return true;
}

static uint64_t relative_address(uint64_t place, uint32_t word)
{
    return (uint32_t)(place + (uint64_t)sign_extend(word, 31));
}

/* The index is sorted, and an entry reaches to the next one. */
static enum status find_entry(const struct table_query *query, uint64_t *entry, struct range *function)
{
    const struct module_layout *layout = module_layout(query->module);
    uint64_t low = 0, high = (layout->exidx.end - layout->exidx.start) / ENTRY_SIZE;
    *function = (struct range){0, layout->text.end};
    while (low < high) {
        uint64_t middle = low + (high - low) / 2, place = layout->exidx.start + middle * ENTRY_SIZE;
        uint32_t word;
        if (!read_word(query, place, &word))
            return STATUS_UNREADABLE;
        uint64_t start = relative_address(place, word) & ~UINT64_C(1);
        if (start <= query->address) {
            *entry = place;
            function->start = start;
            low = middle + 1;
        } else {
            function->end = start;
            high = middle;
        }
    }
    return low > 0 && range_holds(*function, query->address) ? STATUS_OK : STATUS_ABSENT;
}

/* Opcodes fill words from the top byte down. The personality routines of gcc and clang, which have no index, are
 * followed by a count and opcodes too. */
static enum status read_opcodes(const struct table_query *query, uint64_t place, uint8_t *opcodes, size_t *size)
{
    uint32_t word;
    if (!read_word(query, place, &word))
        return STATUS_UNREADABLE;
    if (word == CANNOT_UNWIND)
        return STATUS_ABSENT;
    if (!(word & COMPACT_MODEL) && !read_word(query, place = relative_address(place, word), &word))
        return STATUS_UNREADABLE;
    unsigned personality = bit_field(word, 30, 24), more_words = 0;
    *size = 3;
    if (!(word & COMPACT_MODEL)) {
        if (!read_word(query, place += 4, &word))
            return STATUS_UNREADABLE;
        more_words = word >> 24;
    } else if (personality == 1 || personality == 2) {
        more_words = bit_field(word, 23, 16);
        *size = 2;
    } else if (personality != 0) {
        return STATUS_UNSUPPORTED;
    }
    bytes_store(opcodes, *size, true, word);
    for (; more_words > 0; more_words--, *size += 4) {
        if (!read_word(query, place += 4, &word))
            return STATUS_UNREADABLE;
        bytes_store(opcodes + *size, 4, true, word);
    }
    return STATUS_OK;
}

static enum status advance(struct unwinding *state, int64_t bytes)
{
    state->offset += bytes;
    return state->offset > -FRAME_SIZE_LIMIT && state->offset < FRAME_SIZE_LIMIT ? STATUS_OK : STATUS_CORRUPT;
}

static enum status pop(struct unwinding *state, uint32_t registers)
{
    FOR_EACH_BIT (reg, registers) {
        row_set(state->row, (unsigned)reg, rule_saved(state->base, (int32_t)state->offset));
        TRY(advance(state, 4));
    }
    state->popped_sp = registers & BIT(ARM_SP);
    return STATUS_OK;
}

static enum status set_from_register(struct unwinding *state, unsigned reg)
{
    if (reg == ARM_SP || reg == ARM_PC)
        return STATUS_CORRUPT;
    if (state->row->described & BIT(reg)) { /* a realigning function pushes the register that holds its old SP */
        row_set(state->row, ARM_SP, state->row->rules[reg]);
        state->popped_sp = true;
    }
    state->base = reg;
    state->offset = 0;
    return STATUS_OK;
}

/* Floating-point and iWMMXt registers, which only take room. The form that fstmx wrote has a word more. */
static enum status skip_registers(struct unwinding *state, unsigned opcode)
{
    bool has_operand = opcode == 0xb3 || (opcode >= 0xc6 && opcode <= 0xc9);
    if (!has_operand && (opcode < 0xb8 || (opcode > 0xc9 && opcode < 0xd0) || opcode > 0xd7))
        return STATUS_CORRUPT;
    unsigned last = has_operand ? cursor_u8(&state->opcodes) & 15U : opcode & 7;
    if (opcode == 0xc7)
        return advance(state, 4 * __builtin_popcount(last));
    return advance(state, 8 * (last + 1) + (opcode < 0xc0 ? 4 : 0));
}

static enum status run_opcode(struct unwinding *state, unsigned opcode)
{
    if (opcode < 0x80)
        return advance(state, (int64_t)(4 * (opcode & 0x3f) + 4) * (opcode & 0x40 ? -1 : 1));
    if (opcode < 0x90) {
        uint32_t registers = ((opcode & 15) << 8 | cursor_u8(&state->opcodes)) << 4;
        return registers ? pop(state, registers) : STATUS_ABSENT; /* "refuse to unwind" */
    }
    if (opcode < 0xa0)
        return set_from_register(state, opcode & 15);
    if (opcode < 0xb0)
        return pop(state, ((2U << (opcode & 7)) - 1) << 4 | (opcode & 8 ? 1U << ARM_LR : 0));
    if (opcode == 0xb1) {
        uint32_t registers = cursor_u8(&state->opcodes);
        return registers > 0 && registers < 16 ? pop(state, registers) : STATUS_CORRUPT;
    }
    if (opcode == 0xb2) {
        uint64_t words = cursor_uleb(&state->opcodes);
        return advance(state, 0x204 + 4 * (int64_t)MIN(words, FRAME_SIZE_LIMIT));
    }
    if (opcode == 0xb4 || opcode == 0xb5) /* the return address's authentication code, and its modifier */
        return advance(state, opcode == 0xb4 ? 4 : 0);
    return skip_registers(state, opcode);
}

/* A popped pc is the return address, and otherwise the link register is. */
static void finish_row(const struct unwinding *state)
{
    struct row *row = state->row;
    unsigned link = row->described & BIT(ARM_PC) ? ARM_PC : ARM_LR;
    row->cfa = state->popped_sp ? row->rules[ARM_SP] : rule_value(state->base, (int32_t)state->offset);
    row->return_address = row->described & BIT(link) ? row->rules[link] : rule_value(ARM_LR, 0);
    row->described &= ~(BIT(ARM_SP) | BIT(link));
}

static enum status run_opcodes(struct span opcodes, struct row *row)
{
    struct unwinding state = {.opcodes = cursor_make(opcodes, true), .row = row, .base = ARM_SP};
    row_begin(row, rule_value(ARM_SP, 0), rule_value(ARM_LR, 0), 0);
    while (cursor_left(&state.opcodes) > 0) {
        unsigned opcode = cursor_u8(&state.opcodes);
        if (opcode == FINISH)
            break;
        if (state.popped_sp)
            return STATUS_UNSUPPORTED;
        TRY(run_opcode(&state, opcode));
    }
    finish_row(&state);
    return state.opcodes.failed ? STATUS_CORRUPT : STATUS_OK;
}

enum status exidx_find_row(const struct table_query *query, struct row *row, struct table_extent *extent)
{
    uint8_t opcodes[OPCODE_LIMIT];
    uint64_t entry = 0;
    size_t size;
    TRY(find_entry(query, &entry, &extent->function));
    TRY(read_opcodes(query, entry + 4, opcodes, &size));
    extent->row = extent->function;
    return run_opcodes((struct span){opcodes, size}, row);
}
