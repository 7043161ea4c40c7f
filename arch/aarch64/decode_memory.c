/* A64 loads and stores. */
#include "arch/aarch64/decoder.h"

enum access_kind {
    STORE,
    LOAD,
    STORE_OTHER,
    LOAD_OTHER,
    PREFETCH
};

/* Numbered as in the instructions. */
enum indexing {
    OFFSET_UNSCALED,
    POST_INDEX,
    OFFSET,
    PRE_INDEX
};

struct access {
    enum access_kind kind;
    unsigned size;
    unsigned signed_to; /* the size that a load's sign is extended to; else 0 */
};

/* `address` has the base, index, shift and immediate. */
static void transfer(struct instruction *out, struct access access, unsigned reg, struct operation address)
{
    static const uint8_t kinds[] = {OPERATION_STORE, OPERATION_LOAD, OPERATION_SCRIBBLE};
    if (access.kind > STORE_OTHER)
        return;
    struct operation *operation = emit(out, kinds[access.kind], access.kind == STORE_OTHER ? REGISTER_NONE : reg,
                                       address.base, address.immediate);
    with_size(with_index(operation, address.index, address.shift), access.size, access.signed_to != 0);
    if (access.signed_to == 4)
        with_size(emit_add(out, reg, reg, 0), 4, false);
}

static struct operation at_offset(unsigned base, int64_t offset)
{
    return (struct operation){.base = (uint8_t)base, .index = REGISTER_NONE, .immediate = offset};
}

static bool finish(struct instruction *out, struct access access)
{
    if (access.kind <= LOAD && !(out->traits & TRAIT_UNLIKELY))
        out->traits |= TRAIT_COMPLETE;
    return true;
}

/* Moves Rt, and Rt2 if `count` is 2. A load of the base register comes last. */
static void transfer_indexed(uint32_t word, struct instruction *out, struct access access, unsigned count,
                             enum indexing indexing, int64_t offset)
{
    unsigned base = a64_register_or_sp(word, 5), regs[] = {a64_register(word, 0), a64_register(word, 10)};
    bool writes_back = indexing == PRE_INDEX || indexing == POST_INDEX;
    if (indexing == PRE_INDEX)
        emit_add(out, base, base, offset);
    for (unsigned step = 0; step < count; step++) {
        unsigned i = regs[0] == base ? count - 1 - step : step;
        transfer(out, access, regs[i], at_offset(base, (writes_back ? 0 : offset) + i * access.size));
        if (writes_back && access.kind <= LOAD && regs[i] == base)
            out->traits |= TRAIT_UNLIKELY;
    }
    if (indexing == POST_INDEX)
        emit_add(out, base, base, offset);
}

/* What the size, V and opc fields of a one-register access mean. */
static bool single_access(uint32_t word, struct access *access)
{
    unsigned scale = word >> 30, opc = bit_field(word, 23, 22);
    if (a64_bit(word, 26)) {
        *access = (struct access){opc & 1 ? LOAD_OTHER : STORE_OTHER, opc >= 2 ? 16 : 1U << scale, 0};
        return opc < 2 || scale == 0;
    }
    *access = (struct access){opc == 0 ? STORE : LOAD, 1U << scale, opc == 2 ? 8 : opc == 3 ? 4 : 0};
    if (scale == 3 && opc == 2)
        access->kind = PREFETCH;
    return opc != 3 || scale < 2;
}

static A64_DECODER(scaled_offset)
{
    struct access access;
    if (!single_access(word, &access))
        return false;
    transfer_indexed(word, out, access, 1, OFFSET, (int64_t)bit_field(word, 21, 10) * access.size);
    return finish(out, access);
}

/* Leaves the instruction incomplete, as one that also orders memory must be. */
static A64_DECODER(ordered_offset)
{
    struct access access;
    if (!single_access(word, &access))
        return false;
    transfer_indexed(word, out, access, 1, bit_field(word, 11, 10), sign_extend(word >> 12, 9));
    return true;
}

static A64_DECODER(unscaled_offset)
{
    struct access access;
    return single_access(word, &access) && ordered_offset(word, at, out) && finish(out, access);
}

static A64_DECODER(register_offset)
{
    struct access access;
    if (!single_access(word, &access) || !a64_bit(word, 14))
        return false;
    struct operation address = at_offset(a64_register_or_sp(word, 5), 0);
    with_index(&address, a64_extended_rm(word, out), a64_bit(word, 12) ? (unsigned)__builtin_ctz(access.size) : 0);
    transfer(out, access, a64_register(word, 0), address);
    return finish(out, access);
}

static A64_DECODER(pair)
{
    unsigned opc = word >> 30;
    bool loads = a64_bit(word, 22), stores_tag = opc == 1 && !loads && !a64_bit(word, 26);
    struct access access = {loads ? LOAD : STORE, opc == 2 || stores_tag ? 8 : 4, opc == 1 && loads ? 8 : 0};
    if (opc == 3)
        return false;
    if (a64_bit(word, 26))
        access = (struct access){loads ? LOAD_OTHER : STORE_OTHER, 4U << opc, 0};
    if (access.kind == LOAD && a64_register(word, 0) == a64_register(word, 10))
        out->traits |= TRAIT_UNLIKELY;
    transfer_indexed(word, out, access, 2, bit_field(word, 24, 23),
                     sign_extend(word >> 15, 7) * (stores_tag ? 16 : access.size));
    return stores_tag || finish(out, access);
}

/* A load into a vector register is described too, because it shows that its bytes are data. */
static A64_DECODER(literal)
{
    unsigned opc = word >> 30;
    bool vector = a64_bit(word, 26);
    struct access access = {LOAD, opc == 1 || (vector && opc == 2) ? 8 : 4, opc == 2 && !vector ? 8 : 0};
    out->traits |= TRAIT_USES_PC;
    if (opc == 3)
        return !vector;
    emit_set(out, REGISTER_TEMPORARY, at.address + (uint64_t)(sign_extend(word >> 5, 19) * 4));
    transfer(out, access, vector ? REGISTER_NONE : a64_register(word, 0), at_offset(REGISTER_TEMPORARY, 0));
    return vector || finish(out, access);
}

/* The exclusive and the ordered accesses. */
static A64_DECODER(exclusive)
{
    bool loads = a64_bit(word, 22), ordered_only = a64_bit(word, 23);
    struct access access = {loads ? LOAD : ordered_only ? STORE : STORE_OTHER, 1U << (word >> 30), 0};
    transfer_indexed(word, out, access, a64_bit(word, 21) ? 2 : 1, OFFSET, 0);
    if (ordered_only)
        return true;
    out->traits |= loads ? TRAIT_LOAD_LINKED : TRAIT_STORE_CONDITIONAL;
    if (!loads)
        a64_clobber(out, a64_register(word, 16));
    return true;
}

static A64_DECODER(compare_and_swap)
{
    bool is_pair = !a64_bit(word, 23);
    emit_scribble(out, a64_register_or_sp(word, 5), 0, (is_pair ? 8U : 1U) << (word >> 30));
    a64_clobber(out, a64_register(word, 16));
    if (is_pair)
        a64_clobber(out, a64_register(word | 1 << 16, 16));
    return true;
}

static A64_DECODER(atomic)
{
    emit_scribble(out, a64_register_or_sp(word, 5), 0, 1U << (word >> 30));
    return a64_writes_rd(word, at, out);
}

/* ld64b fills eight registers, st64bv reports in Rs, and st64b writes none. */
static A64_DECODER(whole_line)
{
    if (bit_field(word, 14, 12) == 5)
        emit_clobber_mask(out, (UINT64_C(0xff) << (word & 31)) & (BIT(AARCH64_SP) - 1));
    a64_clobber(out, a64_register(word, 16));
    return true;
}

static A64_DECODER(authenticated_load)
{
    if (a64_bit(word, 11))
        emit_clobber(out, a64_register_or_sp(word, 5));
    return a64_writes_rd(word, at, out);
}

static A64_DECODER(copy_or_set)
{
    a64_clobber(out, a64_register(word, 5));
    a64_clobber(out, a64_register(word, 16));
    return a64_writes_rd_and_flags(word, at, out);
}

static A64_DECODER(memory_tag)
{
    enum indexing indexing = bit_field(word, 11, 10);
    if (indexing == OFFSET_UNSCALED)
        return !a64_bit(word, 22) || a64_writes_rd(word, at, out);
    transfer_indexed(word, out, (struct access){PREFETCH, 0, 0}, 1, indexing, sign_extend(word >> 12, 9) * 16);
    return true;
}

/* The bytes that ld1 to ld4, or st1 to st4, move; 0 if the encoding is unallocated. */
static unsigned structure_size(uint32_t word)
{
    static const uint8_t vectors[16] = {[0] = 4, [2] = 4, [4] = 3, [6] = 3, [7] = 1, [8] = 2, [10] = 2};
    if (!a64_bit(word, 24))
        return a64_bit(word, 21) ? 0 : vectors[bit_field(word, 15, 12)] * (a64_bit(word, 30) ? 16U : 8U);
    unsigned lanes = (bit_field(word, 13, 13) << 1 | bit_field(word, 21, 21)) + 1, scale = bit_field(word, 15, 14);
    if (scale == 3)
        return lanes << bit_field(word, 11, 10);
    return lanes << (scale == 2 ? scale + bit_field(word, 10, 10) : scale);
}

static A64_DECODER(structure)
{
    unsigned size = structure_size(word), base = a64_register_or_sp(word, 5), step = a64_register(word, 16);
    if (!a64_bit(word, 22))
        emit_scribble(out, base, 0, size);
    if (a64_bit(word, 23))
        with_index(emit_add(out, base, base, step == REGISTER_NONE ? size : 0), step, 0);
    return size != 0 && (a64_bit(word, 23) || step == 0);
}

const struct a64_encoding a64_memory_encodings[] = {
    {0x3b000000, 0x39000000, scaled_offset},
    {0x3a000000, 0x28000000, pair},
    {0x3b200000, 0x38000000, unscaled_offset},
    {0x3b200c00, 0x38200800, register_offset},
    {0x3b000000, 0x18000000, literal},
    {0x3fa00000, 0x08a00000, compare_and_swap},
    {0xbfa00000, 0x08200000, compare_and_swap},
    {0x3f000000, 0x08000000, exclusive},
    {0x3fe0fc00, 0x38a0c000, a64_writes_rd}, /* ldapr */
    {0xffe0fc00, 0xf8208000, atomic},        /* swp */
    {0xffe08c00, 0xf8208000, whole_line},
    {0x3f200c00, 0x38200000, atomic},
    {0xff200400, 0xf8200400, authenticated_load},
    {0x3f200c00, 0x19000000, ordered_offset},
    {0x3b200c00, 0x19000400, copy_or_set},
    {0xff200000, 0xd9200000, memory_tag},
    {0xbe000000, 0x0c000000, structure},
    {0, 0, a64_unallocated},
};
