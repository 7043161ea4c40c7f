#include "arch/opcode_table.h"

enum {
    WORD_SIZE = 4,
    SEQUENCE_WORD_LIMIT = 8,
};

enum status opcode_fetch_word(const struct unspool_arch *arch, struct span code, struct code_point at,
                              struct instruction *out, struct fetched *in)
{
    if (code.size < WORD_SIZE)
        return STATUS_UNREADABLE;
    emit_begin(out, WORD_SIZE, at.mode);
    *in = (struct fetched){arch, out, at.address, (uint32_t)bytes_load(code.data, WORD_SIZE, arch->big_endian)};
    return STATUS_OK;
}

enum status opcode_describe(const struct opcode *table, size_t count, const struct fetched *in)
{
    for (const struct opcode *row = table; row < table + count; row++) {
        if ((in->word & row->mask) != row->value || (row->address_size && row->address_size != in->arch->address_size))
            continue;
        if (!row->describe)
            break;
        in->out->traits |= row->traits;
        row->describe(in, row->argument);
        return STATUS_OK;
    }
    return STATUS_CORRUPT;
}

void describe_nothing(const struct fetched *in, unsigned argument)
{
    (void)in;
    (void)argument;
}

void describe_trap(const struct fetched *in, unsigned argument)
{
    (void)argument;
    in->out->flow = FLOW_TRAP;
}

void describe_exception_return(const struct fetched *in, unsigned argument)
{
    (void)argument;
    in->out->flow = FLOW_RETURN;
    in->out->traits |= TRAIT_EXCEPTION_RETURN;
    emit_clobber(in->out, REGISTER_TARGET);
}

bool memory_matches_words(const struct unspool_arch *arch, const struct unspool_memory *code, uint64_t address,
                          const uint32_t *words, unsigned count, unsigned *index)
{
    uint64_t found;
    if (count > SEQUENCE_WORD_LIMIT || !memory_read_integer(code, arch, address, WORD_SIZE, &found))
        return false;
    uint8_t bytes[SEQUENCE_WORD_LIMIT * WORD_SIZE];
    uint64_t starts = 0;
    for (unsigned i = 0; i < count; i++) {
        bytes_store(bytes + i * WORD_SIZE, WORD_SIZE, arch->big_endian, words[i]);
        if (words[i] == found)
            starts |= BIT(i * WORD_SIZE);
    }
    unsigned offset;
    if (!memory_matches_sequence(code, address, (struct span){bytes, count * WORD_SIZE}, starts, &offset))
        return false;
    *index = offset / WORD_SIZE;
    return true;
}
