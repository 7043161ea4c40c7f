/* The ARM instruction set (A32). */
#include "arch/arm/decoder.h"

static struct arm_operand shifted_register(struct arm_decoder *decoder)
{
    return arm_shifted(decoder, arm_register(decoder, 0), arm_field(decoder, 6, 5), arm_field(decoder, 11, 7));
}

static void data_processing(struct arm_decoder *decoder)
{
    struct arm_operand operand;
    if (arm_bit(decoder, 25))
        operand = arm_constant(arm_rotate_right(arm_field(decoder, 7, 0), 2 * arm_field(decoder, 11, 8)));
    else
        operand = arm_bit(decoder, 4) ? arm_unknown(decoder) : shifted_register(decoder);
    arm_compute(decoder, arm_field(decoder, 24, 21), arm_register(decoder, 12), arm_register(decoder, 16), operand,
                arm_bit(decoder, 20));
}

static void move_half(struct arm_decoder *decoder)
{
    arm_move_half(decoder, arm_register(decoder, 12), arm_field(decoder, 19, 16) << 12 | arm_field(decoder, 11, 0),
                  arm_bit(decoder, 22));
}

static void extend(struct arm_decoder *decoder)
{
    arm_extend(decoder, arm_register(decoder, 12), arm_register(decoder, 0), arm_bit(decoder, 20) ? 2 : 1,
               !arm_bit(decoder, 22));
}

static void extract(struct arm_decoder *decoder)
{
    arm_extract(decoder, arm_register(decoder, 12), arm_register(decoder, 0), arm_field(decoder, 11, 7),
                arm_field(decoder, 20, 16) + 1);
}

static struct arm_transfer transfer_fields(const struct arm_decoder *decoder)
{
    return (struct arm_transfer){.rt = arm_register(decoder, 12),
                                 .rt2 = arm_register(decoder, 12) | 1,
                                 .rn = arm_register(decoder, 16),
                                 .load = arm_bit(decoder, 20),
                                 .write_back = arm_bit(decoder, 21),
                                 .subtract = !arm_bit(decoder, 23),
                                 .post_index = !arm_bit(decoder, 24)};
}

static void word_or_byte(struct arm_decoder *decoder)
{
    struct arm_transfer transfer = transfer_fields(decoder);
    transfer.size = arm_bit(decoder, 22) ? 1 : 4;
    transfer.offset = arm_bit(decoder, 25) ? shifted_register(decoder) : arm_constant(arm_field(decoder, 11, 0));
    arm_transfer(decoder, transfer);
}

/* Halfwords and signed bytes. What would be a signed store is ldrd or strd. */
static void other_sizes(struct arm_decoder *decoder)
{
    struct arm_transfer transfer = transfer_fields(decoder);
    transfer.size = arm_bit(decoder, 5) ? 2 : 1;
    transfer.is_signed = arm_bit(decoder, 6) && transfer.load;
    if (arm_bit(decoder, 6) && !transfer.load) {
        transfer.size = 8;
        transfer.load = !arm_bit(decoder, 5);
    }
    transfer.offset = arm_bit(decoder, 22) ? arm_constant(arm_field(decoder, 11, 8) << 4 | arm_field(decoder, 3, 0))
                                           : arm_plain(decoder, arm_register(decoder, 0));
    arm_transfer(decoder, transfer);
    decoder->invalid |= transfer.size == 8 && transfer.rt == transfer.rt2;
}

static void synchronize(struct arm_decoder *decoder)
{
    static const uint8_t sizes[] = {4, 8, 1, 2};
    bool load = arm_bit(decoder, 20);
    unsigned rt = arm_register(decoder, load ? 12 : 0);
    struct arm_transfer transfer = {
        rt, rt | 1, arm_register(decoder, 16), arm_constant(0), sizes[arm_field(decoder, 22, 21)], .load = load};
    arm_synchronize(decoder, transfer, arm_bit(decoder, 9) ? arm_register(decoder, 12) : REGISTER_NONE);
}

static void swap(struct arm_decoder *decoder)
{
    emit_scribble(decoder->out, arm_register(decoder, 16), 0, arm_bit(decoder, 22) ? 1 : 4);
}

static void block(struct arm_decoder *decoder)
{
    arm_block(decoder, (struct arm_block){arm_register(decoder, 16), arm_field(decoder, 15, 0), arm_bit(decoder, 20),
                                          .decrement = !arm_bit(decoder, 23), .before = arm_bit(decoder, 24),
                                          .write_back = arm_bit(decoder, 21)});
}

static int64_t branch_offset(const struct arm_decoder *decoder)
{
    return sign_extend(decoder->word, 24) * 4;
}

static void branch(struct arm_decoder *decoder)
{
    if (arm_bit(decoder, 24))
        arm_call(decoder, branch_offset(decoder), false);
    else
        arm_branch(decoder, branch_offset(decoder));
}

static void call_thumb(struct arm_decoder *decoder)
{
    arm_call(decoder, branch_offset(decoder) + 2 * arm_field(decoder, 24, 24), true);
}

static void exchange(struct arm_decoder *decoder)
{
    arm_exchange(decoder, arm_register(decoder, 0), arm_field(decoder, 5, 4) == 3);
}

const struct arm_encoding arm_encodings[] = {
    {0xffffffff, 0x00000000, arm_padding, 0}, /* andeq r0, r0, r0 */
    {0xffffffff, 0xe1a00000, arm_padding, 0}, /* mov r0, r0 */
    {0x0e000000, 0x04000000, word_or_byte, 0},
    {0x0e000010, 0x06000000, word_or_byte, 0},
    {0x0e000000, 0x0a000000, branch, 0},
    {0x0e400000, 0x08000000, block, 0},
    {0x0e400000, 0x08400000, block, IS_UNLIKELY}, /* with the user's registers, or leaving an exception */
    {0x0f000000, 0x0f000000, arm_system_call, 0},
    {0x0c000000, 0x0c000000, arm_coprocessor, 0},

    {0x0fc000f0, 0x00000090, NULL, WRITES_16 | WRITES_FLAGS_IF_S},             /* mul, mla */
    {0x0ff000f0, 0x00400090, NULL, WRITES_12 | WRITES_16},                     /* umaal */
    {0x0ff000f0, 0x00600090, NULL, WRITES_16},                                 /* mls */
    {0x0f8000f0, 0x00800090, NULL, WRITES_12 | WRITES_16 | WRITES_FLAGS_IF_S}, /* umull, smlal */
    {0x0fb00ff0, 0x01000090, swap, WRITES_12},
    {0x0f800cf0, 0x01800c90, synchronize, 0},
    {0x0e0000f0, 0x00000090, NULL, IS_INVALID},
    {0x0e000090, 0x00000090, other_sizes, 0},

    {0x0fffffd0, 0x012fff10, exchange, 0},
    {0x0ffffff0, 0x012fff20, exchange, IS_UNLIKELY}, /* bxj */
    {0x0fffffff, 0x0160006e, arm_exception_return, 0},
    {0xfff000f0, 0xe1200070, arm_trap, 0},                  /* bkpt */
    {0xfff000f0, 0xe1000070, arm_trap, 0},                  /* hlt */
    {0x0fd000f0, 0x01400070, arm_system_call, IS_UNLIKELY}, /* hvc, smc */
    {0x0fff0ff0, 0x016f0f10, NULL, WRITES_12},              /* clz */
    {0x0fb00cff, 0x01000000, NULL, WRITES_12},              /* mrs */
    {0x0fb0fcf0, 0x0120f000, NULL, WRITES_FLAGS},           /* msr */
    {0x0f900de0, 0x01000040, NULL, WRITES_12},              /* qadd, crc32 */
    {0x0ff00090, 0x01400080, NULL, WRITES_12 | WRITES_16},  /* smlalxy */
    {0x0f900090, 0x01000080, NULL, WRITES_16},              /* smulxy */
    {0x0f900000, 0x01000000, NULL, IS_INVALID},
    {0x0fb00000, 0x03000000, move_half, 0},
    {0x0fffffff, 0x0320f000, arm_padding, 0},
    {0x0fffff00, 0x0320f000, NULL, 0},            /* hints */
    {0x0fb0f000, 0x0320f000, NULL, WRITES_FLAGS}, /* msr */
    {0x0f900000, 0x03000000, NULL, IS_INVALID},
    {0x0c000000, 0x00000000, data_processing, 0},

    {0x0ff000f0, 0x07f000f0, arm_trap, 0}, /* udf */
    {0x0faf0ff0, 0x06af0070, extend, 0},
    {0x0fe00070, 0x07e00050, extract, 0},
    {0x0ff00000, 0x07400000, NULL, WRITES_12 | WRITES_16}, /* smlald */
    {0x0f800000, 0x07000000, NULL, WRITES_16},             /* signed multiplications, divisions */
    {0x0ff000f0, 0x07800010, NULL, WRITES_16},             /* usad8 */
    {0, 0, NULL, WRITES_12},                               /* the other media instructions */
};

const struct arm_encoding arm_unconditional_encodings[] = {
    {0xfe000000, 0xfa000000, call_thumb, 0},
    {0xfe000000, 0xf2000000, NULL, 0}, /* Advanced SIMD */
    {0xff100000, 0xf4000000, arm_vector_structure, 0},
    {0xffffff00, 0xf57ff000, NULL, 0}, /* barriers, clrex */
    {0xfc30f000, 0xf410f000, arm_preload, 0},
    {0xfff3fe20, 0xf1020000, arm_change_mode, 0},
    {0xffe0fc00, 0xf1000000, NULL, IS_UNLIKELY}, /* cps, setend, setpan */
    {0xfe50ffff, 0xf8100a00, arm_exception_return, 0},
    {0xfe5fffe0, 0xf84d0500, NULL, WRITES_16}, /* srs */
    {0xff000000, 0xff000000, NULL, IS_INVALID},
    {0xfc000000, 0xfc000000, arm_coprocessor, 0},
    {0, 0, NULL, IS_INVALID},
};
