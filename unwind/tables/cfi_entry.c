/* The framing of CIEs and FDEs. */
#include "unwind/tables/cfi.h"

#include <string.h>

enum {
    LENGTH_FIELD_LIMIT = 12,
};

struct entry {
    struct cfi_bytes body; /* positioned after the id */
    uint64_t next;
    uint64_t cie_offset;
    bool is_cie;
};

struct cfi_bytes cfi_fetch(const struct table_query *query, const struct cfi_section *section, uint64_t offset,
                           size_t size)
{
    struct cfi_bytes bytes = {.cursor = {.big_endian = query->arch->big_endian, .failed = true},
                              .address = section->address + offset,
                              .section = section,
                              .address_size = query->arch->address_size};
    if (offset >= section->size)
        return bytes;
    size = (size_t)MIN(size, section->size - offset);
    if (section->bytes.size > 0) {
        bytes.cursor.data = section->bytes.data + offset;
    } else if (!section->is_in_file ||
               !(bytes.cursor.data = module_file_bytes(query->module, bytes.address, size).data)) {
        uint8_t *copy = size <= CFI_ENTRY_LIMIT ? ARENA_NEW(query->scratch, uint8_t, size) : NULL;
        size = copy ? query->memory->read(query->memory->context, bytes.address, copy, size) : 0;
        bytes.cursor.data = copy;
    }
    bytes.cursor.size = size;
    bytes.cursor.failed = size == 0;
    return bytes;
}

static uint64_t read_formatted(struct cfi_bytes *bytes, unsigned encoding)
{
    struct cursor *cursor = &bytes->cursor;
    unsigned format = encoding & POINTER_FORMAT_MASK & ~(unsigned)POINTER_SIGNED;
    if (format == POINTER_ULEB)
        return encoding & POINTER_SIGNED ? (uint64_t)cursor_sleb(cursor) : cursor_uleb(cursor);
    if (format > POINTER_U64) {
        cursor->failed = true;
        return 0;
    }
    size_t size = format == POINTER_ABSOLUTE ? bytes->address_size : (size_t)1 << (format - 1);
    return encoding & POINTER_SIGNED ? (uint64_t)cursor_signed(cursor, size) : cursor_unsigned(cursor, size);
}

uint64_t cfi_read_pointer(struct cfi_bytes *bytes, unsigned encoding)
{
    uint64_t base = bytes->address + bytes->cursor.offset;
    switch (encoding & (POINTER_BASE_MASK | POINTER_INDIRECT)) {
    case POINTER_PC_RELATIVE:
        break;
    case POINTER_ALIGNED:
        cursor_take(&bytes->cursor, -base & (bytes->address_size - 1U));
        base = bytes->section->bias;
        break;
    case POINTER_ABSOLUTE:
        base = bytes->section->bias;
        break;
    case POINTER_TEXT_RELATIVE:
        base = bytes->section->text_base;
        break;
    case POINTER_DATA_RELATIVE:
        base = bytes->section->data_base;
        break;
    default:
        bytes->cursor.failed = true;
    }
    return zero_extend(base + read_formatted(bytes, encoding), bytes->address_size * 8U);
}

/* Only a target's memory can be missing; bytes that a file lacks were promised by a bad length. */
static enum status fetch_failure(const struct cfi_section *section)
{
    return section->bytes.size > 0 || section->is_in_file ? STATUS_CORRUPT : STATUS_UNREADABLE;
}

static enum status read_entry(const struct table_query *query, const struct cfi_section *section, uint64_t offset,
                              struct entry *entry)
{
    entry->next = 0;
    struct cursor head = cfi_fetch(query, section, offset, LENGTH_FIELD_LIMIT).cursor;
    uint64_t length = cursor_u32(&head);
    bool wide = length == UINT32_MAX;
    if (wide)
        length = cursor_u64(&head);
    if (head.failed)
        return fetch_failure(section);
    uint64_t body = offset + head.offset;
    if (length > section->size - body)
        return STATUS_CORRUPT;
    /* Zero ends .eh_frame, and is only padding in .debug_frame. */
    if (length > 0 || section->is_debug_frame)
        entry->next = body + length < section->size ? body + length : 0;
    if (length == 0)
        return STATUS_ABSENT;

    entry->body = cfi_fetch(query, section, body, (size_t)length);
    if (entry->body.cursor.size != length)
        return fetch_failure(section);
    size_t id_size = wide && section->is_debug_frame ? 8 : 4;
    uint64_t id = cursor_unsigned(&entry->body.cursor, id_size);
    entry->is_cie = id == (section->is_debug_frame ? zero_extend(UINT64_MAX, (unsigned)id_size * 8) : 0);
    entry->cie_offset = section->is_debug_frame ? id : body - id;
    return entry->body.cursor.failed ? STATUS_CORRUPT : STATUS_OK;
}

static enum status read_augmentation(const char *letters, struct cie *cie)
{
    struct cursor *cursor = &cie->instructions.cursor;
    /* By the plus, Arm's compiler 5 says that its CFA rules mean what the standard says. Older ones did not. */
    if (letters[0] != 'z')
        return letters[0] == '\0' || strcmp(letters, "armcc+") == 0 ? STATUS_OK : STATUS_UNSUPPORTED;
    cie->has_augmentation_data = true;
    uint64_t size = cursor_uleb(cursor);
    struct cfi_bytes data = cie->instructions;
    cursor_take(cursor, size);
    /* 'B' and 'G' are AArch64's second signing key and tagged stacks. Data after an unknown letter cannot be found. */
    for (letters++; *letters && strchr("RPLSBG", *letters); letters++) {
        cie->is_signal_frame |= *letters == 'S';
        cie->has_lsda |= *letters == 'L';
        if (*letters == 'R') {
            cie->pointer_encoding = cursor_u8(&data.cursor);
        } else if (*letters == 'L') {
            cie->lsda_encoding = cursor_u8(&data.cursor);
        } else if (*letters == 'P') {
            cie->personality_encoding = cursor_u8(&data.cursor);
            cie->personality_place = data.address + data.cursor.offset;
            cfi_read_pointer(&data, cie->personality_encoding & ~(unsigned)POINTER_INDIRECT);
        }
    }
    return data.cursor.failed ? STATUS_CORRUPT : STATUS_OK;
}

static enum status read_cie(const struct table_query *query, const struct cfi_section *section, uint64_t offset,
                            struct cie *cie)
{
    struct entry entry;
    *cie = (struct cie){.offset = offset};
    enum status status = read_entry(query, section, offset, &entry);
    if (status != STATUS_OK || !entry.is_cie)
        return status == STATUS_UNREADABLE ? status : STATUS_CORRUPT;
    cie->instructions = entry.body;
    struct cursor *cursor = &cie->instructions.cursor;
    unsigned version = cursor_u8(cursor);
    const char *augmentation = cursor_string(cursor);
    if (version != 1 && version != 3 && version != 4)
        return STATUS_UNSUPPORTED;
    if (version == 4) {
        cie->instructions.address_size = cursor_u8(cursor);
        cie->segment_size = cursor_u8(cursor);
        if (cie->instructions.address_size != 4 && cie->instructions.address_size != 8)
            return STATUS_CORRUPT;
    }
    cie->code_alignment = cursor_uleb(cursor);
    cie->data_alignment = cursor_sleb(cursor);
    cie->return_column = version == 1 ? cursor_u8(cursor) : cursor_uleb(cursor);
    TRY(read_augmentation(augmentation, cie));
    cie->valid = !cursor->failed;
    return cie->valid ? STATUS_OK : STATUS_CORRUPT;
}

enum status cfi_read_fde(const struct table_query *query, const struct cfi_section *section, uint64_t offset,
                         struct fde *fde, uint64_t *next)
{
    struct entry entry;
    enum status status = read_entry(query, section, offset, &entry);
    *next = entry.next;
    TRY(status);
    if (entry.is_cie)
        return STATUS_ABSENT;
    if (!fde->cie.valid || fde->cie.offset != entry.cie_offset)
        TRY(read_cie(query, section, entry.cie_offset, &fde->cie));

    struct cfi_bytes *bytes = &fde->instructions;
    *bytes = entry.body;
    bytes->address_size = fde->cie.instructions.address_size;
    cursor_take(&bytes->cursor, fde->cie.segment_size);
    fde->start_place = bytes->address + bytes->cursor.offset;
    fde->function.start = cfi_read_pointer(bytes, fde->cie.pointer_encoding);
    fde->function.end = fde->function.start + read_formatted(bytes, fde->cie.pointer_encoding);
    uint64_t data_size = fde->cie.has_augmentation_data ? cursor_uleb(&bytes->cursor) : 0;
    fde->lsda_place = fde->cie.has_lsda && data_size ? bytes->address + bytes->cursor.offset : 0;
    cursor_take(&bytes->cursor, data_size);
    return bytes->cursor.failed || fde->function.end < fde->function.start ? STATUS_CORRUPT : STATUS_OK;
}
