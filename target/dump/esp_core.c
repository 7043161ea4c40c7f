/* ESP-IDF's core dump: a header, an ELF core or an older list of tasks, and a checksum. It is kept in a flash
 * partition, or printed in base64. */
#include "arch/xtensa/xtensa.h"
#include "rsp/fields.h"
#include "target/dump/checksums.h"
#include "target/dump/crash.h"
#include "target/dump/esp_xtensa.h"

#include <ctype.h>
#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    FULL_LINE = 48, /* bytes; each write ends its last line early, unless it happens to fill it */
    CRC_SIZE = 4,
    SHA256_SIZE = 32,
    SIZE_LIMIT = 64 << 20,
    CHIP_LIMIT = 256,
    SEGMENT_LIMIT = 4096,
    TASK_HEADER_SIZE = 12,
    STATUS_TASK_OFFSET = 24, /* in NT_PRSTATUS */
    STATUS_REGISTERS_OFFSET = 72,
    TRAP_FRAME_WORDS = 36, /* mepc, x1 to x31, mstatus, mtvec, mcause, mtval */
    NOTE_APPLICATION = 8266,
    NOTE_CRASHED_TASK = 677,
    NOTE_PANIC_TEXT = 679,
};

static const char general_registers[] = "pc ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 "
                                        "s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6";

static const struct container {
    uint16_t version;
    uint8_t header_size;
    uint8_t checksum_size;
    bool is_elf;
} containers[] = {
    {0x001, 16, CRC_SIZE, false},   {0x002, 20, CRC_SIZE, false},   {0x003, 24, CRC_SIZE, false},
    {0x100, 20, CRC_SIZE, true},    {0x101, 20, SHA256_SIZE, true}, {0x102, 24, CRC_SIZE, true},
    {0x103, 24, SHA256_SIZE, true}, {0x104, 12, SHA256_SIZE, true},
};

struct header {
    const struct container *container; /* NULL if this is no dump */
    uint32_t size;                     /* of everything */
    uint16_t chip;
    uint32_t task_count, task_size, segment_count; /* for the list of tasks */
};

struct reader {
    struct crash *crash;
    struct header header;
    struct span bytes;
    const struct log_stream *lines; /* set if some were lost or added, and where lines end can tell which */
    uint64_t sound_until;           /* bytes before this offset lie where the header says */
    uint64_t sound_from;            /* and so do those after this one, but for `shift` */
    uint64_t shift;
    uint64_t crashed_task;
};

static struct header header_of(struct span bytes)
{
    struct cursor cursor = cursor_make(bytes, false);
    struct header header = {.size = cursor_u32(&cursor)};
    uint16_t version = cursor_u16(&cursor);
    header.chip = cursor_u16(&cursor);
    for (const struct container *known = containers; known < containers + COUNT_OF(containers); known++)
        if (known->version == version && bytes.size >= known->header_size && header.chip < CHIP_LIMIT &&
            header.size > (unsigned)known->header_size + known->checksum_size && header.size <= SIZE_LIMIT)
            header.container = known;
    header.task_count = cursor_u32(&cursor);
    header.task_size = cursor_u32(&cursor);
    header.segment_count = version > 1 ? cursor_u32(&cursor) : 0;
    if (header.container && !header.container->is_elf &&
        (header.task_count - 1 >= CRASH_THREAD_LIMIT || header.task_size - 1 >= header.size))
        header.container = NULL;
    return header;
}

static bool checksum_matches(struct header header, struct span bytes)
{
    if (bytes.size < header.size)
        return false;
    struct span covered = {bytes.data, header.size - header.container->checksum_size};
    if (header.container->checksum_size == CRC_SIZE)
        return crc32_matches(covered, (uint32_t)bytes_load(bytes.data + covered.size, CRC_SIZE, false));
    AUTO_BUFFER struct buffer digest = {0};
    rsp_put_hex(&digest, bytes.data + covered.size, SHA256_SIZE);
    return sha256_matches(covered, buffer_string(&digest));
}

/* As much of a piece of the dump as is sound. */
static struct span piece_at(const struct reader *reader, uint64_t offset, uint64_t size)
{
    uint64_t end = reader->sound_until;
    if (offset >= reader->sound_from) {
        offset += reader->shift;
        end = reader->bytes.size;
    }
    return offset < end ? (struct span){reader->bytes.data + offset, (size_t)MIN(size, end - offset)}
                        : (struct span){0};
}

struct piece {
    uint64_t end;
    uint32_t last_line; /* its size, for a piece that was written at once; else 0 */
};

/* The size of the line that ends a piece; 0 if none does, or not the right one. */
static size_t closing_line(const struct reader *reader, const struct piece *piece, uint64_t shift)
{
    size_t line = log_stream_line_before(reader->lines, piece->end + shift);
    return piece->last_line && line != piece->last_line ? 0 : line;
}

/* Each piece ends a line. Counting from the start of the dump, that holds up to the first line that was lost, and
 * counting from its end it holds back to the last. Only a short line is proof, since a full one is like any other. */
static void locate_damage(struct reader *reader, const struct piece *pieces, size_t count)
{
    size_t first_bad = 0;
    reader->sound_until = 0;
    for (size_t line; first_bad < count && (line = closing_line(reader, &pieces[first_bad], 0)); first_bad++)
        if (line < FULL_LINE)
            reader->sound_until = pieces[first_bad].end;
    bool has_checksum =
        log_stream_line_before(reader->lines, reader->bytes.size) == reader->header.container->checksum_size;
    if (!has_checksum && !reader->lines->has_end_mark &&
        (first_bad == count || pieces[first_bad].end > reader->bytes.size)) {
        reader->sound_until = reader->bytes.size;
        crash_note_damage(reader->crash, "it is cut short, after %zu of its %" PRIu32 " bytes", reader->bytes.size,
                          reader->header.size);
        return;
    }
    reader->shift = reader->bytes.size - (uint64_t)reader->header.size;
    for (size_t line; has_checksum && count > 0 && (line = closing_line(reader, &pieces[count - 1], reader->shift));
         count--)
        if (line < FULL_LINE && pieces[count - 1].end > reader->sound_until)
            reader->sound_from = pieces[count - 1].end;
    crash_note_damage(reader->crash,
                      "lines were lost or garbled (it has %zu bytes for %" PRIu32
                      "), and the parts that held them are left out",
                      reader->bytes.size, reader->header.size);
}

static void copy_text(char *out, size_t capacity, struct span text)
{
    snprintf(out, capacity, "%.*s", (int)MIN(text.size, capacity), text.size ? (const char *)text.data : "");
}

static bool read_note(struct reader *reader, uint32_t type, struct cursor body)
{
    struct crash *crash = reader->crash;
    if (type == NT_PRSTATUS) {
        cursor_seek(&body, STATUS_TASK_OFFSET);
        struct crash_thread *thread = crash_add_thread(crash, cursor_u32(&body));
        if (!thread)
            return false;
        cursor_seek(&body, STATUS_REGISTERS_OFFSET);
        if (crash->arch == &arch_xtensa)
            esp_xtensa_take_note(crash, &body, &thread->registers);
        else
            crash_take_registers(crash, &body, general_registers, &thread->registers);
    } else if (type == NOTE_APPLICATION) {
        cursor_u32(&body);
        copy_text(crash->exe_sha256, sizeof crash->exe_sha256, cursor_take(&body, cursor_left(&body)));
    } else if (type == NOTE_CRASHED_TASK) {
        reader->crashed_task = cursor_u32(&body);
    } else if (type == NOTE_PANIC_TEXT) {
        copy_text(crash->cause, sizeof crash->cause, cursor_take(&body, cursor_left(&body)));
    }
    return true;
}

static bool read_notes(struct reader *reader, struct span bytes)
{
    for (struct cursor notes = cursor_make(bytes, false); cursor_left(&notes) > 0;) {
        uint64_t name_size = cursor_u32(&notes), size = cursor_u32(&notes);
        uint32_t type = cursor_u32(&notes);
        cursor_take(&notes, name_size + -name_size % 4);
        struct span body = cursor_take(&notes, size);
        if (!notes.failed && !read_note(reader, type, cursor_make(body, false)))
            return false;
        cursor_take(&notes, -size % 4);
    }
    return true;
}

static uint32_t segment_field(const uint8_t *table, size_t index, size_t offset)
{
    return (uint32_t)bytes_load(table + index * sizeof(Elf32_Phdr) + offset, 4, false);
}

#define SEGMENT(field) segment_field(table.data, i, offsetof(Elf32_Phdr, field))
#define ELF_FIELD(field) bytes_load(elf.data + offsetof(Elf32_Ehdr, field), sizeof(((Elf32_Ehdr *)0)->field), false)

/* A note says less than the frame that it was made from, and nothing true of a task that yielded. */
static void take_xtensa_stacks(struct reader *reader, uint64_t start, struct span table)
{
    struct crash *crash = reader->crash;
    for (size_t index = 0; index < crash->threads.count; index++) {
        struct chip_registers *registers = &crash->threads.items[index].registers;
        for (size_t i = 0; i < table.size / sizeof(Elf32_Phdr) && !registers->file.known; i++) {
            struct span stack = piece_at(reader, start + SEGMENT(p_offset), SEGMENT(p_filesz));
            if (SEGMENT(p_type) == PT_LOAD && esp_xtensa_owns_stack(registers, stack)) {
                esp_xtensa_take_stack(crash, SEGMENT(p_vaddr), stack, registers);
                break;
            }
        }
    }
}

static bool read_elf(struct reader *reader, uint64_t start)
{
    struct span elf = piece_at(reader, start, sizeof(Elf32_Ehdr));
    if (elf.size < sizeof(Elf32_Ehdr) || memcmp(elf.data, ELFMAG, SELFMAG) != 0)
        return crash_fail(reader->crash, "its ELF header is lost");
    if (!reader->header.container && ELF_FIELD(e_machine) == arch_xtensa.elf_machine)
        reader->crash->arch = &arch_xtensa;
    if (ELF_FIELD(e_machine) != reader->crash->arch->elf_machine)
        return crash_fail(reader->crash, "its ELF header is not for %s", reader->crash->arch->name);
    size_t count = (size_t)ELF_FIELD(e_phnum);
    struct span table = piece_at(reader, start + ELF_FIELD(e_phoff), count * sizeof(Elf32_Phdr));
    if (count > SEGMENT_LIMIT)
        return crash_fail(reader->crash, "it has more than %d segments", SEGMENT_LIMIT);
    struct piece pieces[SEGMENT_LIMIT + 1] = {{start + ELF_FIELD(e_phoff) + count * sizeof(Elf32_Phdr), 0}};
    for (size_t i = 0; i < table.size / sizeof(Elf32_Phdr); i++)
        pieces[i + 1] = (struct piece){
            start + SEGMENT(p_offset) + SEGMENT(p_filesz),
            SEGMENT(p_type) == PT_LOAD && SEGMENT(p_filesz) ? (SEGMENT(p_filesz) - 1) % FULL_LINE + 1 : 0};
    if (reader->lines)
        locate_damage(reader, pieces, count + 1);
    if (table.size < count * sizeof(Elf32_Phdr) || reader->sound_until < pieces[0].end)
        return crash_fail(reader->crash, "its list of segments is cut short or has lost a line");
    uint64_t room = reader->bytes.size; /* segments that share their bytes could fill the host's memory */
    for (size_t i = 0; i < count; i++) {
        struct span bytes = piece_at(reader, start + SEGMENT(p_offset), MIN(SEGMENT(p_filesz), room));
        room -= bytes.size;
        if ((SEGMENT(p_type) == PT_NOTE && !read_notes(reader, bytes)) ||
            (SEGMENT(p_type) == PT_LOAD && !crash_add_memory(reader->crash, SEGMENT(p_vaddr), bytes)))
            return false;
    }
    if (reader->crash->arch == &arch_xtensa)
        take_xtensa_stacks(reader, start, table);
    return true;
}

/* Where lines are lost, a task is sound if the header that follows it is in its place. */
static bool read_task(struct reader *reader, struct cursor *body)
{
    uint32_t task = cursor_u32(body), top = cursor_u32(body), end = cursor_u32(body);
    struct span block = cursor_take(body, reader->header.task_size);
    cursor_take(body, -body->offset % 4);
    struct span stack = cursor_take(body, MIN(end - top, cursor_left(body)));
    cursor_take(body, MIN(-body->offset % 4, cursor_left(body)));
    if (reader->lines && (cursor_left(body) || reader->lines->has_end_mark) &&
        !log_stream_has_line(reader->lines, body->offset, TASK_HEADER_SIZE))
        body->failed = true;
    if (body->failed)
        return true;
    struct cursor frame = cursor_make(stack, false);
    struct crash_thread *thread = crash_add_thread(reader->crash, task);
    if (thread && reader->crash->arch == &arch_xtensa)
        esp_xtensa_take_stack(reader->crash, top, stack, &thread->registers);
    else if (thread)
        crash_take_registers(reader->crash, &frame, general_registers, &thread->registers);
    return thread && crash_add_memory(reader->crash, task, block) && crash_add_memory(reader->crash, top, stack);
}

static bool read_task_list(struct reader *reader)
{
    struct cursor body = cursor_make(piece_at(reader, 0, reader->header.size - CRC_SIZE), false);
    cursor_seek(&body, reader->header.container->header_size);
    if (reader->lines)
        crash_note_damage(reader->crash, "it has %zu bytes for %" PRIu32 ", and is read as far as it is sound",
                          reader->bytes.size, reader->header.size);
    for (uint32_t i = 0; i < reader->header.task_count && !body.failed; i++)
        if (!read_task(reader, &body))
            return false;
    for (uint32_t i = 0; i < reader->header.segment_count && !body.failed && !reader->lines; i++) {
        uint32_t address = cursor_u32(&body), size = cursor_u32(&body);
        if (!crash_add_memory(reader->crash, address, cursor_take(&body, size)))
            return false;
    }
    return true;
}

/* The crashed task's stack starts with the trap's own frame, which also holds its cause. */
static void take_trap_cause(struct crash *crash)
{
    struct chip_registers *registers = &crash->threads.items[0].registers;
    for (size_t i = 0; i < crash->memory.list.count; i++) {
        struct span bytes = crash->memory.list.items[i].bytes;
        struct cursor frame = cursor_make(bytes, false);
        struct chip_registers saved = {0};
        crash_take_registers(crash, &frame, general_registers, &saved);
        if (bytes.size >= TRAP_FRAME_WORDS * 4 && memcmp(&saved, registers, sizeof saved) == 0)
            crash_take_registers(crash, &frame, "- - mcause mtval", registers);
    }
}

static bool read_body(struct reader *reader)
{
    static const uint8_t xtensa_chips[] = {0, 2, 9};
    struct crash *crash = reader->crash;
    const struct container *container = reader->header.container;
    bool is_xtensa = container && memchr(xtensa_chips, reader->header.chip, sizeof xtensa_chips);
    crash->arch = is_xtensa ? &arch_xtensa : arch_by_name("riscv32");
    reader->sound_until = reader->bytes.size;
    reader->sound_from = UINT64_MAX;
    if (container && !container->is_elf ? !read_task_list(reader)
                                        : !read_elf(reader, container ? container->header_size : 0))
        return false;
    for (size_t i = 1; i < crash->threads.count; i++) {
        struct crash_thread thread = crash->threads.items[i];
        if (thread.task == reader->crashed_task) {
            memmove(crash->threads.items + 1, crash->threads.items, i * sizeof thread);
            crash->threads.items[0] = thread;
        }
    }
    if (crash->threads.count && crash->arch != &arch_xtensa)
        take_trap_cause(crash);
    crash->stack_overflowed = strstr(crash->cause, "stack overflow");
    return true;
}

static bool read_container(struct crash *crash, struct span bytes, const struct log_stream *lines)
{
    struct reader reader = {.crash = crash, .header = header_of(bytes), .bytes = bytes};
    if (checksum_matches(reader.header, bytes))
        return read_body(&reader);
    if (bytes.size != reader.header.size && lines &&
        log_stream_has_line(lines, 0, reader.header.container->header_size))
        reader.lines = lines;
    else if (bytes.size < reader.header.size)
        crash_note_damage(crash, "it is cut short, after %zu of its %" PRIu32 " bytes", bytes.size, reader.header.size);
    else
        crash_note_damage(crash, "its checksum is wrong, so any of its values may be");
    return read_body(&reader);
}

bool esp_may_have_written(struct span elf)
{
    if (elf.size < sizeof(Elf32_Ehdr) || memcmp(elf.data, ELFMAG "\1\1", SELFMAG + 2) != 0 ||
        ELF_FIELD(e_type) != ET_CORE)
        return false;
    const struct unspool_arch *arch = arch_by_elf((unsigned)ELF_FIELD(e_machine), 4, false);
    return arch == &arch_xtensa || arch == arch_by_name("riscv32");
}

/* Espressif's tools also save the ELF core alone. */
static bool is_bare_core(struct span bytes)
{
    static const char note[] = "ESP_CORE_DUMP_INFO";
    return esp_may_have_written(bytes) && bytes.size <= SIZE_LIMIT && memmem(bytes.data, bytes.size, note, sizeof note);
}

static bool starts_file(struct span bytes)
{
    return is_bare_core(bytes) || header_of(bytes).container;
}

static bool read_file(struct crash *crash, struct span bytes)
{
    return is_bare_core(bytes) ? read_body(&(struct reader){.crash = crash, .bytes = bytes})
                               : read_container(crash, bytes, NULL);
}

static bool starts_line(const char *line)
{
    AUTO_STREAM struct log_stream first = {0};
    return log_stream_add_base64(&first, log_payload(line, BASE64_DIGITS)) &&
           header_of(buffer_span(&first.bytes)).container;
}

/* Such a line is more likely some other code's than base64. */
static bool is_word(const char *text)
{
    return isalpha(text[0]) && text[1 + strspn(text + 1, "abcdefghijklmnopqrstuvwxyz")] == '\0';
}

/* Gives the index of the line after the dump. */
static size_t decode(const struct serial_log *log, size_t first, bool with_words, struct log_stream *stream)
{
    const char *model = log->lines.items[first].text;
    size_t index = first;
    for (; index < log->lines.count && !stream->has_end_mark; index++) {
        const char *line = log->lines.items[index].text, *payload = log_payload_like(line, model, BASE64_DIGITS);
        /* Data can look like a header, so that ends only a dump which has all its bytes. */
        if (index > first && (strstr(line, "CORE DUMP START") ||
                              (starts_line(line) && header_of(buffer_span(&stream->bytes)).size <= stream->bytes.size)))
            break;
        stream->has_end_mark = strstr(line, "CORE DUMP END");
        if (payload && (index == first || with_words || !is_word(payload)))
            log_stream_add_base64(stream, payload);
    }
    return index;
}

static bool read_lines(struct crash *crash, const struct serial_log *log, size_t *index)
{
    AUTO_STREAM struct log_stream all = {0};
    AUTO_STREAM struct log_stream likely = {0};
    size_t first = *index;
    *index = decode(log, first, true, &all);
    if (all.bytes.failed)
        return crash_fail(crash, "out of memory");
    if (checksum_matches(header_of(buffer_span(&all.bytes)), buffer_span(&all.bytes)))
        return read_container(crash, buffer_span(&all.bytes), &all);
    *index = decode(log, first, false, &likely);
    return likely.bytes.failed ? crash_fail(crash, "out of memory")
                               : read_container(crash, buffer_span(&likely.bytes), &likely);
}

const struct crash_format esp_core_format = {"ESP-IDF core dump", starts_file, read_file,
                                             starts_line,         read_lines,  false};
