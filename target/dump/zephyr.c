/* Zephyr's core dump: a header, and blocks that each start with a letter. It is printed in hex after "#CD:", or kept in
 * a flash partition behind a header of its own. */
#include "arch/riscv/riscv.h"
#include "target/dump/checksums.h"
#include "target/dump/crash.h"
#include "target/dump/register_block.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    FULL_LINE = 32,
    HEADER_SIZE = 12,
    HEADER_HAS_CRC = 1,
    CPU_CORTEX_M = 3,
    CPU_RISCV = 4,
    VERSION_LIMIT = 16,
    PARTITION_HEADER_SIZE = 16,
    WRITE_BLOCK_LIMIT = 4096,
    REASON_STACK_CHECK = 2,
    REPORT_DISTANCE = 128, /* lines, from the printed registers to the dump */
};

#define MARK "#CD:"
#define ARM_STACKED "r0 r1 r2 r3 r12 lr pc xpsr sp "
#define RISCV_STACKED "ra - t0 t1 t2 a0 a1 a2 a3 a4 a5 "

/* A block's size tells its layout, since that has changed within a version. */
static const struct layout {
    uint8_t cpu;
    uint8_t words;
    const char *names;
} layouts[] = {
    {CPU_CORTEX_M, 9, ARM_STACKED},
    {CPU_CORTEX_M, 17, ARM_STACKED "r4 r5 r6 r7 r8 r9 r10 r11"},
    {CPU_CORTEX_M, 19, ARM_STACKED "r4 r5 r6 r7 r8 r9 r10 r11"},
    {CPU_RISCV, 12, RISCV_STACKED "pc"},
    {CPU_RISCV, 13, RISCV_STACKED "pc sp"},
    {CPU_RISCV, 18, RISCV_STACKED "a6 a7 t3 t4 t5 t6 pc"},
    {CPU_RISCV, 19, RISCV_STACKED "a6 a7 t3 t4 t5 t6 pc sp"},
    {CPU_RISCV, 33,
     "- ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6 pc"},
};

struct reader {
    struct crash *crash;
    struct span bytes;
    const struct log_stream *lines; /* NULL for a binary file */
    unsigned cpu;
    bool needs_crc;
};

struct block {
    char kind; /* 0 if there is no block here */
    uint64_t address;
    uint64_t body;
    uint64_t end;
};

static struct block block_at(const struct reader *reader, uint64_t offset)
{
    unsigned word = reader->crash->arch->address_size;
    struct cursor cursor = cursor_make(reader->bytes, false);
    cursor_seek(&cursor, offset);
    struct block block = {.kind = (char)cursor_u8(&cursor)};
    unsigned version = cursor_u16(&cursor);
    uint64_t size = 4;
    if (block.kind == 'M') {
        block.address = cursor_unsigned(&cursor, word);
        size = cursor_unsigned(&cursor, word) - block.address;
    } else if (block.kind != 'C') {
        size = cursor_u16(&cursor);
    }
    if (block.kind == 'F') { /* another CPU's registers: its number, and its thread */
        cursor_u32(&cursor);
        block.address = cursor_unsigned(&cursor, word);
    }
    block.body = cursor.offset;
    block.end = block.body + size;
    bool is_known = !cursor.failed && block.kind && strchr("ATMFC", block.kind) && version - 1 < VERSION_LIMIT &&
                    size - 1 < INT32_MAX;
    return is_known ? block : (struct block){0};
}

/* The registers that a call preserves are left as zeros unless the firmware was built to collect them. */
static void forget_if_zero(struct chip_registers *registers, uint64_t group)
{
    FOR_EACH_BIT (number, group)
        if (registers->value[number])
            return;
    registers->known &= ~group;
}

static bool read_registers(const struct reader *reader, uint64_t task, struct span body)
{
    struct crash *crash = reader->crash;
    for (const struct layout *layout = layouts; layout < layouts + COUNT_OF(layouts); layout++) {
        if (layout->cpu != reader->cpu || (size_t)layout->words * crash->arch->address_size != body.size)
            continue;
        struct crash_thread *thread = crash_add_thread(crash, task);
        if (!thread)
            return false;
        struct cursor words = cursor_make(body, false);
        crash_take_registers(crash, &words, layout->names, &thread->registers);
        forget_if_zero(&thread->registers, crash->arch->preserved & ~(reader->cpu == CPU_RISCV ? BIT(RISCV_FP) : 0));
        return true;
    }
    return crash_fail(crash, "its block of registers has %zu bytes, which is no layout that unspool knows", body.size);
}

static bool read_block(struct reader *reader, struct block block, uint64_t start)
{
    struct crash *crash = reader->crash;
    bool is_whole = block.end <= reader->bytes.size;
    struct span body = {reader->bytes.data + block.body, (size_t)(MIN(block.end, reader->bytes.size) - block.body)};
    if (block.kind == 'M')
        return crash_add_memory(crash, block.address, body);
    if (is_whole && block.kind == 'T') {
        buffer_truncate(&crash->kernel_state, 0);
        buffer_add(&crash->kernel_state, body.data, body.size);
    } else if (is_whole && block.kind == 'C' && reader->needs_crc) {
        reader->needs_crc = false;
        if (!crash->damage.size &&
            !crc32_matches((struct span){reader->bytes.data, (size_t)start}, (uint32_t)bytes_load(body.data, 4, false)))
            crash_note_damage(crash, "its checksum is wrong, so any of its values may be");
    } else if (is_whole && block.kind != 'C') {
        return read_registers(reader, block.address, body);
    }
    return true;
}

/* The next block whose header is a line of its own. */
static uint64_t next_header_line(const struct reader *reader, uint64_t offset)
{
    for (; offset < reader->bytes.size; offset++) {
        struct block block = block_at(reader, offset);
        if (block.kind && log_stream_has_line(reader->lines, offset, (size_t)(block.body - offset)))
            break;
    }
    return MIN(offset, reader->bytes.size);
}

/* A lost line moves all that follows it, so in a log a block is sound only if the next one starts where it ends. */
static bool lost_lines(const struct reader *reader, struct block block)
{
    if (!reader->lines || block.end == reader->bytes.size)
        return false;
    if (block.end > reader->bytes.size)
        return reader->lines->has_end_mark || next_header_line(reader, block.body) < reader->bytes.size;
    /* A short last line proves the end, though the header after it may be the line that was lost. */
    size_t last_line = log_stream_line_before(reader->lines, block.end);
    bool has_own_end = last_line == (block.end - block.body) % FULL_LINE && last_line &&
                       next_header_line(reader, block.body) >= block.end;
    return !has_own_end && !block_at(reader, block.end).kind;
}

static bool read_blocks(struct reader *reader)
{
    struct crash *crash = reader->crash;
    uint64_t offset = HEADER_SIZE;
    while (offset < reader->bytes.size) {
        struct block block = block_at(reader, offset);
        if (block.kind && !lost_lines(reader, block)) {
            if (!read_block(reader, block, offset))
                return false;
            offset = block.end;
            continue;
        }
        if (block.kind == 'M')
            crash_note_damage(crash, "the memory at 0x%" PRIx64 " lost lines, and is left out", block.address);
        else
            crash_note_damage(crash, "the block at byte %" PRIu64 " is damaged, and is left out", offset);
        offset = reader->lines ? next_header_line(reader, offset + 1) : reader->bytes.size;
    }
    if (offset > reader->bytes.size || (reader->lines && !reader->lines->has_end_mark) || reader->needs_crc)
        crash_note_damage(crash, "it is cut short");
    return true;
}

/* enum k_fatal_error_reason. Reasons from 16 up belong to the CPU's port. */
static void describe_reason(struct crash *crash, uint32_t reason)
{
    static const char *const reasons[] = {"a CPU exception", "an unhandled interrupt", "a stack overflow",
                                          "a kernel oops", "a kernel panic"};
    snprintf(crash->cause, sizeof crash->cause, "Zephyr fatal error %" PRIu32 ": %s", reason,
             reason < COUNT_OF(reasons) ? reasons[reason]
             : reason < 16              ? "a kernel error"
                                        : reasons[0]);
    crash->stack_overflowed = reason == REASON_STACK_CHECK;
}

static bool has_header(struct span bytes)
{
    return bytes.size >= HEADER_SIZE && memcmp(bytes.data, "ZE", 2) == 0 &&
           bytes_load(bytes.data + 2, 2, false) - 1 < VERSION_LIMIT;
}

static bool read_dump(struct crash *crash, struct span bytes, const struct log_stream *lines)
{
    if (!has_header(bytes))
        return crash_fail(crash, "its header is lost");
    struct cursor header = cursor_make(bytes, false);
    cursor_seek(&header, 4);
    struct reader reader = {crash, bytes, lines, cursor_u16(&header), false};
    bool is_wide = cursor_u8(&header) == 6;
    reader.needs_crc = cursor_u8(&header) & HEADER_HAS_CRC;
    describe_reason(crash, cursor_u32(&header));
    if (reader.cpu != CPU_CORTEX_M && reader.cpu != CPU_RISCV)
        return crash_fail(crash, "it is for CPU number %u, and unspool reads those of Cortex-M and RISC-V", reader.cpu);
    crash->arch = arch_by_name(reader.cpu == CPU_CORTEX_M ? "cortex-m" : is_wide ? "riscv64" : "riscv32");
    return read_blocks(&reader);
}

/* The partition's header is padded to the flash's write block, a power of two. 0 if this is no partition. */
static size_t offset_in_partition(struct span bytes)
{
    if (bytes.size < PARTITION_HEADER_SIZE || memcmp(bytes.data, "CD", 2) != 0)
        return 0;
    for (size_t offset = PARTITION_HEADER_SIZE; offset <= WRITE_BLOCK_LIMIT && offset < bytes.size; offset *= 2)
        if (has_header((struct span){bytes.data + offset, bytes.size - offset}))
            return offset;
    return 0;
}

static bool starts_file(struct span bytes)
{
    return has_header(bytes) || offset_in_partition(bytes);
}

static bool read_file(struct crash *crash, struct span bytes)
{
    size_t offset = offset_in_partition(bytes);
    if (offset == 0)
        return read_dump(crash, bytes, NULL);
    size_t size = (size_t)bytes_load(bytes.data + 4, 4, false);
    struct span dump = {bytes.data + offset, MIN(size, bytes.size - offset)};
    uint16_t sum = 0;
    for (size_t i = 0; i < dump.size; i++)
        sum = (uint16_t)(sum + dump.data[i]);
    if (dump.size == size && sum != bytes_load(bytes.data + 10, 2, false))
        crash_note_damage(crash, "its checksum is wrong, so any of its values may be");
    else if (dump.size < size)
        crash_note_damage(crash, "the partition has %zu of its %zu bytes", dump.size, size);
    return read_dump(crash, dump, NULL);
}

static bool starts_line(const char *line)
{
    return strcasestr(line, MARK "5a450");
}

/* Most RISC-V dumps lack sp. The report before them prints it, two lines above mepc. */
static void find_printed_sp(struct crash *crash, const struct serial_log *log, size_t first)
{
    const struct unspool_arch *arch = crash->arch;
    struct chip_registers *registers = crash->threads.count ? &crash->threads.items[0].registers : NULL;
    if (!registers || chip_registers_has(registers, arch->sp))
        return;
    for (size_t i = first; i >= 2 && first - i < REPORT_DISTANCE; i--) {
        struct register_block block = {.arch = arch, .least_digits = 2U * arch->address_size};
        AUTO_BUFFER struct buffer error = {0};
        if (!strstr(log->lines.items[i].text, "mepc:"))
            continue;
        if (register_block_add_line(&block, &log->lines.items[i - 2], &error) &&
            register_block_add_line(&block, &log->lines.items[i], &error) &&
            chip_registers_has(&block.registers, arch->sp) &&
            block.registers.value[arch->trap_return_address] == registers->value[arch->pc])
            chip_registers_set(registers, arch->sp, block.registers.value[arch->sp]);
        return;
    }
}

static bool read_lines(struct crash *crash, const struct serial_log *log, size_t *index)
{
    AUTO_STREAM struct log_stream stream = {0};
    size_t first = *index;
    for (; *index < log->lines.count && !stream.has_end_mark; ++*index) {
        const char *line = log->lines.items[*index].text, *mark = strstr(line, MARK);
        if (*index > first && strstr(line, MARK "BEGIN#"))
            break;
        if (mark && !log_stream_add_hex(&stream, mark + strlen(MARK)))
            stream.has_end_mark = strstr(mark, MARK "END#");
    }
    if (stream.bytes.failed)
        return crash_fail(crash, "out of memory");
    if (!read_dump(crash, buffer_span(&stream.bytes), &stream))
        return false;
    if (crash->arch && crash->arch->trap_return_address != REGISTER_NONE)
        find_printed_sp(crash, log, first);
    return true;
}

const struct crash_format zephyr_format = {"Zephyr core dump", starts_file, read_file, starts_line, read_lines, false};
