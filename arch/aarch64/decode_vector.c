/* A64 floating point, Advanced SIMD and SVE: the few instructions that write a general register or the flags. */
#include "arch/aarch64/decoder.h"

const struct a64_encoding a64_float_encodings[] = {
    {0xfffffc00, 0x1e7e0000, a64_writes_rd_and_flags}, /* fjcvtzs */
    {0x7f22fc00, 0x1e200000, a64_writes_rd},           /* fcvt to an integer */
    {0x7f27fc00, 0x1e260000, a64_writes_rd},           /* fmov */
    {0x7f3e0000, 0x1e180000, a64_writes_rd},           /* fcvtz to fixed point */
    {0xbfe0ec00, 0x0e002c00, a64_writes_rd},           /* smov, umov */
    {0xff203c00, 0x1e202000, a64_writes_flags},        /* fcmp */
    {0xff200c00, 0x1e200400, a64_writes_flags},        /* fccmp */
    {0, 0, a64_no_effect},
};

/* rd = base + granules * bytes_per_granule. Not complete, since a thread may change its vector length. */
static bool add_scaled(struct instruction *out, struct code_point at, unsigned rd, unsigned base, int64_t per_granule)
{
    unsigned granules = at.mode & AARCH64_MODE_GRANULES;
    if (granules)
        emit_add(out, rd, base, per_granule * granules);
    else
        a64_clobber(out, rd);
    return true;
}

/* addvl and addpl. Their streaming forms use another length, which the mode does not hold. */
static A64_DECODER(add_length)
{
    if (a64_bit(word, 11))
        at.mode = 0;
    return add_scaled(out, at, a64_register_or_sp(word, 0), a64_register_or_sp(word, 16),
                      sign_extend(word >> 5, 6) * (a64_bit(word, 22) ? 1 : 8));
}

static A64_DECODER(read_length)
{
    return add_scaled(out, at, a64_register(word, 0), REGISTER_NONE, sign_extend(word >> 5, 6) * 8);
}

/* cnt, inc and dec, over all of a vector's elements. */
static A64_DECODER(count_elements)
{
    unsigned rd = a64_register(word, 0);
    int64_t per_granule = (int64_t)(8U >> bit_field(word, 23, 22)) * (bit_field(word, 19, 16) + 1);
    return add_scaled(out, at, rd, a64_bit(word, 20) ? rd : REGISTER_NONE,
                      a64_bit(word, 10) ? -per_granule : per_granule);
}

const struct a64_encoding a64_sve_encodings[] = {
    {0xffa0f000, 0x04205000, add_length},
    {0xfffff800, 0x04bf5000, read_length},
    {0xfffff800, 0x04bf5800, a64_writes_rd}, /* rdsvl */
    {0xff20fbe0, 0x0420e3e0, count_elements},
    {0xff20e000, 0x0420e000, a64_writes_rd},    /* other counts, and the saturating forms */
    {0xff2ee000, 0x0520a000, a64_writes_rd},    /* lasta, clasta */
    {0xff3cc000, 0x25208000, a64_writes_rd},    /* cntp */
    {0xff38f800, 0x25288800, a64_writes_rd},    /* incp */
    {0x9e000000, 0x04000000, a64_writes_flags}, /* among the rest, comparisons and predicate logic */
    {0, 0, a64_no_effect},
};
