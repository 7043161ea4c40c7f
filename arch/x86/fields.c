/* The x86 instruction format: prefixes, opcode, ModRM, SIB, displacement and immediate (Intel SDM volume 2, chapter 2
 * and appendix A). */
#include "arch/x86/fields.h"

#include "base/cursor.h"

/* What follows each opcode, sixteen opcodes to a row:
 *   .  nothing           m  ModRM                       r  a ModRM that names a register whatever its mode
 *   b  1 byte            B  ModRM and 1 byte            t  ModRM, and 1 byte if it selects `test`
 *   z  2 or 4 bytes      Z  ModRM and 2 or 4 bytes      T  ModRM, and 2 or 4 bytes if it selects `test`
 *   w  2 bytes           W  ModRM and 2 bytes           D  ModRM and 4 bytes
 *   v  a whole operand   a  an address                  f  a far pointer
 *   e  3 bytes           x  no such instruction         -  a prefix or an escape */
static const char primary_formats[] = "mmmmbz..mmmmbz.-"
                                      "mmmmbz..mmmmbz.."
                                      "mmmmbz-.mmmmbz-."
                                      "mmmmbz-.mmmmbz-."
                                      "................"
                                      "................"
                                      "..mm----zZbB...."
                                      "bbbbbbbbbbbbbbbb"
                                      "BZBBmmmmmmmmmmmm"
                                      "..........f....."
                                      "aaaa....bz......"
                                      "bbbbbbbbvvvvvvvv"
                                      "BBw.mmBZe.w..b.."
                                      "mmmmbbx.mmmmmmmm"
                                      "bbbbbbbbzzfb...."
                                      "-.--..tT......mm";

static const char escaped_formats[] = "mmmmx.....x.xm.B"
                                      "mmmmmmmmmmmmmmmm"
                                      "rrrrxxxxmmmmmmmm"
                                      "......x.-x-xxxxx"
                                      "mmmmmmmmmmmmmmmm"
                                      "mmmmmmmmmmmmmmmm"
                                      "mmmmmmmmmmmmmmmm"
                                      "BBBBmmm.mmxxmmmm"
                                      "zzzzzzzzzzzzzzzz"
                                      "mmmmmmmmmmmmmmmm"
                                      "...mBmmm...mBmmm"
                                      "mmmmmmmmmmBmmmmm"
                                      "mmBmBBBm........"
                                      "mmmmmmmmmmmmmmmm"
                                      "mmmmmmmmmmmmmmmm"
                                      "mmmmmmmmmmmmmmmm";

_Static_assert(sizeof primary_formats == 257 && sizeof escaped_formats == 257, "one letter for each opcode");

/* Returns the first byte that is no legacy or REX prefix. */
static uint8_t take_prefixes(struct cursor *bytes, struct x86_fields *fields)
{
    for (;;) {
        uint8_t byte = cursor_u8(bytes);
        if (fields->word_size == 8 && (byte & 0xf0) == 0x40) {
            fields->rex = byte;
            continue;
        }
        if (primary_formats[byte] != '-' || byte == 0x0f)
            return byte;
        fields->rex = 0; /* REX counts only just before the opcode */
        if (byte == 0x66) {
            fields->operand_size = 2;
            fields->prefix = fields->prefix & PREFIX_REPEAT ? fields->prefix : PREFIX_66;
        } else if (byte == 0x67) {
            fields->address_size = fields->word_size / 2;
        } else if (byte == 0xf2 || byte == 0xf3) {
            fields->prefix = byte == 0xf2 ? PREFIX_F2 : PREFIX_F3;
        }
        fields->has_segment_base |= byte == 0x64 || byte == 0x65;
        fields->is_locked |= byte == 0xf0;
    }
}

/* These bytes are also older instructions, which the byte after them tells apart. */
static bool starts_vector_prefix(const struct cursor *bytes, const struct x86_fields *fields, uint8_t byte)
{
    uint8_t next = cursor_left(bytes) ? bytes->data[bytes->offset] : 0;
    if (byte == 0x8f)
        return (next & 0x1f) >= MAP_XOP_8;
    return (byte == 0xc4 || byte == 0xc5 || byte == 0x62) && (fields->word_size == 8 || next >= 0xc0);
}

static bool vector_map_exists(uint8_t escape, unsigned map)
{
    if (escape == 0x8f)
        return map <= MAP_XOP_A;
    return (map >= MAP_0F && map <= MAP_0F3A) || (escape == 0x62 && (map == MAP_HALF_5 || map == MAP_HALF_6));
}

static bool take_vector_prefix(struct cursor *bytes, struct x86_fields *fields, uint8_t escape)
{
    bool valid = fields->prefix == PREFIX_NONE && !fields->rex && !fields->is_locked;
    unsigned first = cursor_u8(bytes), second = first & 0x7f;
    if (escape == 0xc5)
        first = (first & 0x80) | 0x60 | MAP_0F;
    else
        second = cursor_u8(bytes);

    fields->encoding = ENCODING_VEX;
    fields->map = first & 0x1f;
    fields->prefix = (uint8_t)(1U << (second & 3));
    fields->vector_size = second & 4 ? 32 : 16;
    fields->third = (uint8_t)(~second >> 3 & (fields->word_size == 8 ? 15 : 7));
    if (fields->word_size == 8)
        fields->rex = (uint8_t)((~first >> 5 & 7) | (second & 0x80 ? REX_W : 0));
    if (escape == 0x62) {
        unsigned last = cursor_u8(bytes);
        fields->encoding = ENCODING_EVEX;
        fields->map = first & 0xf;
        fields->vector_size = (uint8_t)(16U << (last >> 5 & 3));
        fields->is_masked = last & 7;
        valid = valid && (second & 4);
    }
    return valid && vector_map_exists(escape, fields->map);
}

static char format_of(const struct x86_fields *fields)
{
    switch (fields->map) {
    case MAP_PRIMARY:
        return primary_formats[fields->opcode];
    case MAP_0F:
        break;
    case MAP_0F3A:
    case MAP_XOP_8:
        return 'B';
    case MAP_XOP_A:
        return 'D';
    default:
        return 'm';
    }
    char format = escaped_formats[fields->opcode];
    if (fields->encoding == ENCODING_LEGACY) /* extrq and insertq share an opcode with vmread */
        return (char)(fields->opcode == 0x78 && fields->prefix != PREFIX_NONE ? 'W' : format);
    if (fields->opcode == 0x7a || fields->opcode == 0x7b)
        return 'm';
    return (char)(format == 'm' || format == 'B' || fields->opcode == 0x77 ? format : 'x');
}

/* Returns the format of what follows the opcode. */
static char take_opcode(struct cursor *bytes, struct x86_fields *fields)
{
    uint8_t byte = take_prefixes(bytes, fields);
    if (starts_vector_prefix(bytes, fields, byte)) {
        if (!take_vector_prefix(bytes, fields, byte))
            return 'x';
        byte = cursor_u8(bytes);
    } else if (byte == 0x0f) {
        byte = cursor_u8(bytes);
        fields->map = byte == 0x38 ? MAP_0F38 : byte == 0x3a ? MAP_0F3A : MAP_0F;
        if (fields->map != MAP_0F)
            byte = cursor_u8(bytes);
    }
    fields->opcode = byte;
    fields->rm = (uint8_t)((byte & 7) | (fields->rex & REX_B ? 8 : 0));
    if (fields->rex & REX_W)
        fields->operand_size = 8;
    return format_of(fields);
}

static void take_address(struct cursor *bytes, struct x86_fields *fields)
{
    unsigned mode = fields->modrm >> 6, low = fields->modrm & 7;
    fields->has_memory = true;
    if (fields->address_size == 2) {
        cursor_take(bytes, mode == 0 && low == 6 ? 2 : mode);
        return;
    }
    fields->base = fields->rm;
    if (low == X86_SP) {
        unsigned sib = cursor_u8(bytes), index = (sib >> 3 & 7) | (fields->rex & REX_X ? 8 : 0);
        fields->base = (uint8_t)((sib & 7) | (fields->rm & 8));
        fields->index = index == X86_SP ? REGISTER_NONE : (uint8_t)index;
        fields->scale = index == X86_SP ? 0 : (uint8_t)(sib >> 6);
    }
    bool has_no_base = mode == 0 && (fields->base & 7) == X86_BP;
    if (has_no_base) {
        fields->base = REGISTER_NONE;
        if (low == X86_BP && fields->word_size == 8)
            fields->pc_displacement_offset = (uint8_t)bytes->offset;
    }
    if (mode != 0 || has_no_base)
        fields->displacement = cursor_signed(bytes, mode == 1 ? 1 : 4);
}

static void take_modrm(struct cursor *bytes, struct x86_fields *fields, char format)
{
    if (format != 'm' && format != 'r' && format != 't' && (format < 'A' || format > 'Z'))
        return;
    fields->modrm = cursor_u8(bytes);
    fields->reg = (uint8_t)((fields->modrm >> 3 & 7) | (fields->rex & REX_R ? 8 : 0));
    fields->rm = (uint8_t)((fields->modrm & 7) | (fields->rex & REX_B ? 8 : 0));
    if (fields->modrm < 0xc0 && format != 'r')
        take_address(bytes, fields);
}

static unsigned immediate_size(const struct x86_fields *fields, char format)
{
    unsigned narrow = MIN(fields->operand_size, 4U);
    bool is_test = (fields->reg & 7) < 2;
    switch (format) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
    case 'W':
        return 2;
    case 'e':
        return 3;
    case 'D':
        return 4;
    case 'z':
    case 'Z':
        return narrow;
    case 't':
        return is_test;
    case 'T':
        return is_test ? narrow : 0;
    case 'v':
        return fields->operand_size;
    case 'f':
        return narrow + 2;
    default:
        return 0;
    }
}

enum status x86_split(unsigned word_size, struct span code, uint64_t address, struct x86_fields *fields)
{
    struct cursor bytes = cursor_make((struct span){code.data, MIN(code.size, (size_t)INSTRUCTION_MAX_LENGTH)}, false);
    *fields = (struct x86_fields){.word_size = (uint8_t)word_size,
                                  .operand_size = 4,
                                  .address_size = (uint8_t)word_size,
                                  .vector_size = 16,
                                  .encoding = ENCODING_LEGACY,
                                  .prefix = PREFIX_NONE,
                                  .base = REGISTER_NONE,
                                  .index = REGISTER_NONE};
    char format = take_opcode(&bytes, fields);
    take_modrm(&bytes, fields, format);
    if (format == 'a') {
        fields->has_memory = true;
        fields->displacement = cursor_signed(&bytes, fields->address_size);
    }
    unsigned size = immediate_size(fields, format);
    if (size)
        fields->immediate = cursor_signed(&bytes, size);

    if (bytes.failed)
        return code.size < INSTRUCTION_MAX_LENGTH ? STATUS_UNREADABLE : STATUS_CORRUPT;
    fields->length = (uint8_t)bytes.offset;
    fields->next = zero_extend(address + bytes.offset, word_size * 8);
    if (fields->pc_displacement_offset)
        fields->displacement = (int64_t)((uint64_t)fields->displacement + fields->next);
    else if (word_size == 4 && fields->base == REGISTER_NONE)
        fields->displacement = (uint32_t)fields->displacement;
    return format == 'x' ? STATUS_CORRUPT : STATUS_OK;
}

void x86_scribble(const struct x86_fields *fields, unsigned size, struct instruction *out)
{
    enum {
        PIECE = 128
    }; /* an operation's size is one byte */
    if (!fields->has_memory || !x86_has_plain_address(fields))
        return;
    for (unsigned done = 0; done < size; done += PIECE) {
        int64_t offset = (int64_t)((uint64_t)fields->displacement + done);
        with_index(emit_scribble(out, fields->base, offset, MIN(size - done, (unsigned)PIECE)), fields->index,
                   fields->scale);
    }
}
